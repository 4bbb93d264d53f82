"""The chains' draws, and whether there are enough of them."""

import math

import attrs
import numpy as np

from mixhub.numerics import Array, Convergence, convergence

from ._chain import Draw, Trace, Tuning, approximation_error

LARGEST_ERROR = 0.5  # A low-rank log likelihood that errs by more has not converged.
ROUGH_ERROR = 0.005  # Predictions' Monte Carlo variance, as a share of the residual variance.


@attrs.frozen(eq=False)
class KernelPosterior:
    """The parameters at every kept iteration, and the function at some of them."""

    scales: Array  # [chain, iteration, input]
    signal: Array  # [chain, iteration]
    cluster_signal: Array
    deviation: Array
    coefficients: Array  # [chain, iteration, covariate]
    contrasts: Array  # [chain, iteration, contrast]
    draws: list[Draw]
    exact: bool
    averaged: bool  # The coefficients and functions are conditional means, with no spread.
    approximation_error: float  # NaN in a rough run, which does not check it


def collect(traces: list[Trace], tuning: Tuning, most: int, rough: bool) -> KernelPosterior:
    """Join one trace from each chain, keeping at ``most`` so many functions."""
    scales, signal, cluster_signal = (
        np.array([[state[field] for state in part.states] for part in traces]) for field in range(3)
    )
    draws = [draw for part in traces for draw in part.draws]
    kept = np.linspace(0, len(draws) - 1, min(most, len(draws))).round().astype(int)
    return KernelPosterior(
        scales,
        signal,
        cluster_signal,
        np.array([part.deviations for part in traces]),
        np.array([part.coefficients for part in traces]),
        np.array([part.contrasts for part in traces]),
        [draws[place] for place in kept],
        tuning.target is None,
        tuning.averaged,
        math.nan if rough else approximation_error(traces),
    )


def diagnose(posterior: KernelPosterior, clustered: bool) -> Convergence:
    """Of the mixture's and the likely exposures' contrasts, the doubtful inclusions and the
    variance ratios. Draws that are nearly all the same say nothing about mixing."""
    included = posterior.scales > 0
    inclusion = included.mean(axis=(0, 1))
    likely = np.append(True, inclusion > 0.5)[: posterior.contrasts.shape[2]]
    watched = [
        posterior.contrasts[..., likely],
        included[..., abs(inclusion - 0.5) < 0.4],
        posterior.signal,
    ]
    if clustered:
        watched.append(posterior.cluster_signal)
    return convergence(np.dstack(watched))


def diagnose_rough(posterior: KernelPosterior, tuning: Tuning, aim: int) -> Convergence:
    """A rough run needs only precise means. Its effective size is stated so that it reaches the
    ``aim`` when both the predictions and the inclusion probabilities are precise enough."""
    noise = float(np.mean(posterior.deviation**2) / tuning.responses.precision.mean())
    # A contrast has the variance of two predictions.
    predictions = _monte_carlo_variance(posterior.contrasts) / 2 / (ROUGH_ERROR * noise)
    inclusions = _monte_carlo_variance(posterior.scales > 0) / (2 / aim)
    ess = aim / max(predictions, inclusions, 1e-3)
    return attrs.evolve(convergence(posterior.contrasts[..., 0]), ess=ess)


def _monte_carlo_variance(draws: Array) -> float:
    """Of the means of ``draws`` [chain, iteration, quantity], averaged over the quantities."""
    means = np.concatenate([half.mean(axis=1) for half in np.array_split(draws, 2, axis=1)])
    return float(means.var(axis=0, ddof=1).mean() / len(means))
