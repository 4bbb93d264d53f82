"""Multinomial logistic regression, seen from one category against the reference.

    log(P(category k) / P(reference)) = x' b_k        (McCullagh and Nelder 1989, chapter 5)

Every category is fitted at once. One category's coefficients then make a logistic model of it
against the reference, whose information and scores have the other categories profiled out.
statsmodels' MNLogit takes no weights, which surveys and resamples need.
"""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub.numerics.descent import descend
from mixhub.numerics.likelihoods import BinomialLikelihood, Likelihood
from mixhub.numerics.limits import require_at_most
from mixhub.numerics.linear import independent_columns, invert, solve
from mixhub.numerics.newton import Solution

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, Mask
    from mixhub.data.mixture import MixtureData

MAX_COEFFICIENTS = 2000
_LONGEST_MOVE = 10.0  # Of a linear predictor, in one step.


@attrs.frozen(eq=False)
class CategoryLikelihood(BinomialLikelihood):
    """The rows of one category and the reference, given that they are in one of the two.

    It judges that category's predictions. ``fit_basis`` maximises the joint likelihood instead.
    """

    joint = True
    firth_weight = 0

    @classmethod
    def of_category(cls, data: MixtureData) -> CategoryLikelihood:
        own = data.outcome == data.compared_category
        weights = data.weights * (own | (data.outcome == data.reference))
        return cls(Likelihood.of("binary", 1.0 * own, weights).state)


def fit_categories(data: MixtureData, design: Array) -> Solution:
    """The compared category's part of the joint fit, for a centred ``design`` with an intercept."""
    first = [data.reference, data.compared_category]
    others = np.setdiff1d(data.outcome, first)
    observed: Mask = data.outcome == np.r_[first, others][:, None]
    weights, count, width = data.weights, len(observed) - 1, design.shape[1]
    require_at_most(count * width, MAX_COEFFICIENTS, "coefficients", "Merge some categories")
    totals, observed = observed @ weights, observed[1:]

    def evaluate(point: Array) -> tuple[float, Array]:
        """The loss and the chances ``[category, row]``, from ``point [category, column]``."""
        eta = point @ design.T
        top = eta.max(axis=0).clip(0)
        odds = np.exp(eta - top)
        total = odds.sum(axis=0) + np.exp(-top)
        return weights @ (np.log(total) + top - (observed * eta).sum(axis=0)), odds / total

    def information_at(chances: Array) -> Array:
        blocks = np.empty((count, width, count, width))
        for a, b in itertools.combinations_with_replacement(range(count), 2):
            covariance = weights * chances[a] * ((a == b) - chances[b])
            blocks[a, :, b] = blocks[b, :, a] = (design.T * covariance) @ design
        return blocks.reshape(count * width, -1)

    def step(point: Array, local: tuple[float, Array]) -> tuple[Array, float]:
        score = ((weights * (observed - local[1])) @ design).ravel()
        move = solve(information_at(local[1]), score).reshape(point.shape)
        return move / max(np.abs(move @ design.T).max() / _LONGEST_MOVE, 1), score @ move.ravel()

    start, none = np.zeros((count, width)), np.arange(0)
    start[:, 0] = np.log(totals[1:] / totals[0])
    aliased = np.setdiff1d(np.arange(width), independent_columns(design.T @ design))
    if len(aliased):
        return Solution(start[0], design @ start[0], np.nan, np.eye(width), False, aliased, none)
    # Under separation the gain dwindles while the predictions keep moving by whole units.
    found, diverging = descend(evaluate, step, start, tolerance=1e-7), none
    if np.abs(found.move @ design.T).max() > 0.25:
        diverging = np.flatnonzero(np.abs(found.move[0]) * np.ptp(design, axis=0) > 0.05)
    point = found.point + found.move
    loss, chances = evaluate(point)
    inverse = invert(information_at(chances))
    information = invert(inverse[:width, :width])
    # [category, column, column]: how much of each category's score counts as the compared one's.
    shares = (inverse[:, :width] @ information).reshape(count, width, width)
    scores = np.zeros_like(design)
    for residual, share in zip(weights * (observed - chances), shares, strict=True):
        scores += residual[:, None] * (design @ share)
    eta = design @ point[0]
    return Solution(point[0], eta, loss, information, found.converged, none, diverging, scores)
