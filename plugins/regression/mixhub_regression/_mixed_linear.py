"""The linear mixed model, from each group's cross products.

With V = I + Z G Z' for a group, the coefficients and the residual variance have closed forms, and
REML (Patterson and Thompson 1971) chooses G to minimise

    sum of log det V + log det (X' V^-1 X) + (rows - columns) log (r' V^-1 r).

Since Z' V^-1 = (I + Z'Z G)^-1 Z', the search never returns to the rows. On 2,000 people with five
visits, statsmodels' MixedLM takes 2 s, and R's lme4 0.09 s.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mixhub.numerics import invert

from ._random_effects import MixedFit, RandomEffects, determinants, inverses, minimise

if TYPE_CHECKING:
    from mixhub.numerics import Array


class _Profile(NamedTuple):
    """The best fit for one G, with each group's predicted random ``effects [group, effect]``."""

    loss: float
    gradient: Array
    coefficients: Array
    inverse: Array
    dispersion: float
    effects: Array


def fit_linear_mixed(
    design: Array, outcome: Array, random: RandomEffects, start: Array, *, reml: bool
) -> MixedFit:
    groups, width = random.groups, design.shape[1]
    weights = groups.row_weights
    # Sums of squares lose no digits if the ``start`` has taken out most of the outcome.
    both = np.column_stack([design, outcome - design @ start])
    own, crossed, whole = random.products(both, np.ones(len(both)))
    freedom = weights.sum() - width if reml else weights.sum()

    def profile(entries: Array) -> _Profile:
        factor = random.factor(entries)
        relative = factor @ factor.T
        inflation = np.eye(random.count) + own @ relative
        shrinking = inverses(inflation)
        shrunken = shrinking @ crossed
        gram = whole - random.summed(crossed, relative @ shrunken)
        inverse = invert(gram[:width, :width])
        coefficients = inverse @ gram[:width, width]
        residual = np.r_[-coefficients, 1]
        dispersion = residual @ gram @ residual / freedom
        deviance = groups.weights @ np.log(determinants(inflation))
        deviance += freedom * (1 + np.log(2 * np.pi * dispersion))
        explained = np.outer(residual, residual) / dispersion
        if reml:
            deviance += np.linalg.slogdet(gram[:width, :width])[1]
            explained[:width, :width] += inverse
        spread = (shrunken.reshape(-1, width + 1) @ explained).reshape(shrunken.shape)
        slope = np.tensordot(groups.weights, shrinking @ own - spread @ shrunken.mT, 1)
        gradient = (slope @ factor)[random.lower]
        effects = shrunken @ residual @ relative
        return _Profile(deviance / 2, gradient, coefficients, inverse, dispersion, effects)

    first = random.first_factor[random.lower]
    directions = np.eye(len(first)) / np.sqrt(len(groups))
    entries, converged = minimise(lambda at: profile(at)[:2], first, directions)
    best, factor = profile(entries), random.factor(entries)
    residuals = both[:, width] - design @ best.coefficients
    residuals -= (random.columns * best.effects[groups.code]).sum(axis=1)
    return MixedFit(
        start + best.coefficients,
        factor @ factor.T,
        best.dispersion,
        np.ones(len(design)),
        -best.loss,
        converged,
        best.dispersion * best.inverse,
        (design * (weights * residuals)[:, None]) @ best.inverse,
    )
