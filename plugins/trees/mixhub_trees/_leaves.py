"""The leaves' prior, whose precision is either fixed or learned.

A normal leaf has mean 0. A log-gamma leaf has shape ``precision + 1/2`` and rate ``precision``,
which from ten trees on gives it the same mean and variance to within a hundredth.
"""

import math

import numpy as np

from mixhub.numerics import Array

from ._likelihoods import OutcomeModel
from ._moves import Prior, Trees, leaf_sums

_STEPS = 0.3, 0.1, 0.03  # In the log of the trees' size. Which one suits depends on the data.


def with_precision(prior: Prior, precision: float) -> Prior:
    return prior._replace(shape=precision + 0.5, rate=precision)


def _log_density(sums: tuple[int, float, float, float], precision: float, log_gamma: bool) -> float:
    """Of leaves with these `leaf_sums`, up to a constant."""
    count, total, squares, exponentials = sums
    if not log_gamma:
        return (count * math.log(precision) - precision * squares) / 2
    shape = precision + 0.5
    constant = count * (shape * math.log(precision) - math.lgamma(shape))
    return constant + shape * total - precision * exponentials


def redraw_precision(
    prior: Prior, trees: Trees, bounds: tuple[float, float], rng: np.random.Generator
) -> Prior:
    """Update the precision given the leaves, under a prior that is log-uniform within ``bounds``.

    The proposal is the exact conditional of normal leaves, and nearly that of log-gamma ones.
    """
    count, _, squares, _ = sums = leaf_sums(trees, 1.0, 0.0)

    def log_gamma_over_normal(precision: float) -> float:
        return _log_density(sums, precision, True) - _log_density(sums, precision, False)

    proposal = rng.chisquare(count) / squares
    if not bounds[0] <= proposal <= bounds[1]:
        return prior
    if prior.log_gamma:
        log_ratio = log_gamma_over_normal(proposal) - log_gamma_over_normal(prior.rate)
        if log_ratio < -rng.standard_exponential():
            return prior
    return with_precision(prior, proposal)


def rescale(
    prior: Prior,
    trees: Trees,
    fit: Array,
    likelihood: OutcomeModel,
    bounds: tuple[float, float],
    rng: np.random.Generator,
) -> Prior:
    """Try to stretch the leaves and their prior together. ``fit [row]`` is the sum of trees.

    Hundreds of leaves all but fix their precision, and it in turn fixes those that the data say
    little about, so `redraw_precision` alone takes thousands of sweeps to cross its range. The mean
    of ``fit``, which the data do fix, is kept; so the stretch has one dimension fewer than leaves.
    """
    departures = (fit - fit.mean()).astype(np.float32)
    centre = float(fit.mean()) / len(trees.rule)

    def log_posterior(factor: float) -> float:
        sums = leaf_sums(trees, factor, centre)
        leaves = _log_density(sums, prior.rate / factor**2, prior.log_gamma)
        jacobian = (sums[0] - 1) * math.log(factor)
        return leaves + jacobian + likelihood.gain((factor - 1) * departures)

    factor, current = 1.0, log_posterior(1.0)
    for step in _STEPS:
        proposal = factor * math.exp(step * rng.standard_normal())
        if bounds[0] <= prior.rate / proposal**2 <= bounds[1]:
            proposed = log_posterior(proposal)
            if proposed - current > -rng.standard_exponential():
                factor, current = proposal, proposed
    trees.value[:] *= factor
    trees.value[:] += (1 - factor) * centre
    fit += (factor - 1) * departures
    likelihood.add((factor - 1) * departures)
    return with_precision(prior, prior.rate / factor**2)
