"""Diagnostics for Markov chains.

They agree with ArviZ's, which take longer to import than many of the samplers take to run.
"""

import attrs
import numpy as np
from scipy import special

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
    chains, length = draws.shape[:2]
    series = np.moveaxis(np.asarray(draws, dtype=float).reshape(chains, length, -1), 2, 0)
    series = series[np.ptp(series, axis=(1, 2)) > 0]
    if not len(series):
        return Convergence(1.0, float(chains * length))
    if length < 4:  # Half a chain has no variance.
        return Convergence(1.0, np.nan)
    # R-hat needs two chains, and a single chain's halves serve.
    compared = series if chains > 1 else series[..., length % 2 :].reshape(len(series), 2, -1)
    r_hat = max(_r_hat(_halves(each)) for each in compared)
    return Convergence(
        r_hat, min(_effective_size(_normal_scores(_halves(each))) for each in series)
    )


def _halves(draws: Array) -> Array:
    """``[chain, draw]`` with each chain split in two, so that a drift shows as disagreement."""
    half = draws.shape[1] // 2
    return np.vstack([draws[:, :half], draws[:, -half:]])


def _normal_scores(draws: Array) -> Array:
    """Blom's, from ranks over all chains. Ties share their mean rank."""
    _, place, counts = np.unique(draws, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    return special.ndtri((ranks - 3 / 8) / (draws.size + 1 / 4))[place].reshape(draws.shape)


def _variances(draws: Array) -> tuple[float, float]:
    """Within chains, and the estimate that adds the variance between them."""
    within = draws.var(axis=1, ddof=1).mean()
    return within, within * (1 - 1 / draws.shape[1]) + draws.mean(axis=1).var(ddof=1)


def _r_hat(draws: Array) -> float:
    """The worse of those for the chains' locations and for their spreads."""
    if draws.shape[1] < 2:
        return 1.0
    with np.errstate(all="ignore"):
        folded = np.abs(draws - np.median(draws))
        within, total = np.transpose([_variances(_normal_scores(x)) for x in (draws, folded)])
        ratio = np.fmax(*total / within)
    return 1.0 if np.isnan(ratio) else float(np.sqrt(ratio))


def _effective_size(draws: Array) -> float:
    """By the initial monotone sequence (Geyer 1992) of autocorrelations summed in pairs."""
    length, (within, total) = draws.shape[1], _variances(draws)
    if not np.ptp(draws):
        return float(draws.size)
    spectrum = np.fft.rfft(draws - draws.mean(axis=1, keepdims=True), 2 * length)
    autocovariance = np.fft.irfft((np.abs(spectrum) ** 2).mean(axis=0))[:length] / length
    correlation = np.r_[1, 1 - (within - autocovariance[1:]) / total]
    pairs = correlation[: 2 * max((length - 1) // 2, 1)].reshape(-1, 2).sum(axis=1)
    stop = np.argmax(np.r_[pairs[:-1] <= 0, True])
    # The next even lag steadies the estimate for chains whose draws alternate.
    last = correlation[2 * stop] if pairs[stop] >= 0 else max(correlation[2 * stop], 0)
    time = 2 * np.minimum.accumulate(pairs[:stop]).sum() + last - 1
    return float(draws.size / max(time, 1 / np.log10(draws.size)))
