"""Diagnostics for Markov chains."""

import attrs
import numpy as np

from mixhub.contract.arrays import Array


@attrs.frozen
class Convergence:
    """The worst rank-normalised R-hat and bulk effective sample size over some quantities."""

    r_hat: float
    ess: float

    def meets(self, standard: "Convergence") -> bool:
        return self.r_hat <= standard.r_hat and self.ess >= standard.ess


# With 100 effective draws, a posterior mean's Monte Carlo error is a tenth of its standard error.
CONVERGED = Convergence(r_hat=1.05, ess=100)


def convergence(draws: Array) -> Convergence:
    """Diagnose ``draws [chain, draw, ...]`` (Vehtari et al. 2021), ignoring constant quantities."""
    from arviz_stats.base import array_stats

    chains, length = draws.shape[:2]
    series = np.moveaxis(np.asarray(draws, dtype=float).reshape(chains, length, -1), 2, 0)
    series = series[np.ptp(series, axis=(1, 2)) > 0]
    if not len(series):
        return Convergence(1.0, float(chains * length))
    # R-hat needs two chains, and a single chain's halves serve.
    compared = series if chains > 1 else series[..., length % 2 :].reshape(len(series), 2, -1)
    with np.errstate(all="ignore"):
        r_hat = np.nan_to_num(array_stats.rhat(compared), nan=1.0, posinf=np.inf)
        return Convergence(float(r_hat.max()), float(np.nanmin(array_stats.ess(series))))
