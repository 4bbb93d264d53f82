"""The weights of an index, from bootstrap samples of the training rows.

The model is eta = covariates + beta sum_j w_j q_j, for scores q and weights w >= 0 that sum to 1
(Carrico et al. 2015). With the sign of beta fixed, the products beta w_j are the coefficients of a
regression that keeps them non-negative, which is a convex problem.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np
from scipy import special

from mixhub.numerics import (
    Adjustment,
    center_columns,
    descend,
    likelihood,
    nonnegative_quadratic,
)

from ._together import batches, expansions, most_together

if TYPE_CHECKING:
    from collections.abc import Iterable

    from mixhub import MixtureData
    from mixhub.numerics import Array, Likelihood, Mask, Terms

    from ._together import Expansions

# In log likelihood. Newton's last step squares the error, far below the samples' own spread.
_SAMPLE_TOLERANCE = 1e-2


class Constrained(NamedTuple):
    """Fits ``[sample, ...]``. ``information`` is from before the last step, which was negligible.
    Unless the likelihood is quadratic, ``loss`` is only the samples' mean."""

    coefficients: Array
    loss: Array
    information: Array


def fit_constrained(
    loss: Likelihood,
    design: Array,
    free: int,
    start: Array,
    multipliers: Array | None = None,
    tolerance: float = 1e-10,
    iterations: int = 30,
) -> Constrained:
    """The fits whose coefficients after the first ``free`` are not negative, for ``multipliers
    [sample, row]`` of the weights. The samples move in step, and each rests once it is done.

    Under separation there is no optimum, and the fit stops at the limit of ``iterations``.
    """
    count, width = 1 if multipliers is None else len(multipliers), len(start)
    evaluate, going = expansions(loss, design, multipliers), np.ones(count, bool)
    information, moves = np.empty((count, width, width)), np.empty((count, width))
    gains = np.empty(count)

    def step(point: Array, local: Expansions) -> tuple[Array, float]:
        own, slope, target = local[2](going), local[1][going] @ design, point[going]
        nonnegative_quadratic(own, np.vecdot(own, target[:, None]) - slope, free, target)
        move = target - point[going]
        information[going], moves[going] = own, move
        gains[going] = -np.vecdot(move, slope + np.vecdot(own, move[:, None]) / 2)
        going[:] = (gains >= tolerance) & (not loss.quadratic)
        return moves * going[:, None], np.inf if going.any() else 0.0

    point = np.tile(start, (count, 1))
    local = evaluate(point)
    if not math.isfinite(local[0]):  # A separated fit to other rows can be out of range in these.
        point[:] = loss.start(width)
        local = evaluate(point)
    point, local, *_ = descend(
        evaluate, step, point, tolerance=tolerance, iterations=iterations, local=local
    )
    losses = local[0] / count
    if loss.quadratic:
        losses = np.vecdot(local[1], start @ design.T - loss.state.outcome) / 2
    return Constrained(point + moves * ~going[:, None], losses - gains * ~going, information)


@attrs.frozen(eq=False)
class IndexProblem:
    """Rows with their centred ``design``: ``fixed`` adjusting columns, then the members' scores."""

    data: MixtureData
    design: Array
    fixed: int
    loss: Likelihood
    ties: str
    _fits: dict[tuple[int, ...], Constrained] = attrs.field(factory=dict, init=False)

    @classmethod
    def of(cls, data: MixtureData, members: Terms, ties: str) -> IndexProblem:
        loss = likelihood(data, ties)
        adjustment = Adjustment.standardised(data, loss.has_intercept)
        design = members.design(data, intercept=loss.has_intercept)
        design[:, : adjustment.width] = adjustment(data)
        center_columns(design, loss.has_intercept)
        return cls(data, design, adjustment.width, loss, ties)

    def take(self, rows: Mask) -> IndexProblem:
        data = self.data.take(rows)
        return IndexProblem(
            data, self.design[rows], self.fixed, likelihood(data, self.ties), self.ties
        )

    def oriented(self, signs: tuple[int, ...]) -> tuple[Array, int]:
        """The design in which these directions are positive, and how many columns are free."""
        design = self.design
        if signs[0] < 0:
            design = design * np.where(np.arange(design.shape[1]) < self.fixed, 1.0, -1.0)
        return design, self.fixed if len(signs) == 1 else design.shape[1]

    def fit(self, signs: tuple[int, ...]) -> Constrained:
        if signs not in self._fits:
            start = self.loss.start(self.design.shape[1])
            self._fits[signs] = fit_constrained(self.loss, *self.oriented(signs), start)
        return self._fits[signs]


@attrs.frozen(eq=False)
class Samples:
    """``slopes [sample, index, member]``, as magnitudes, and ``t_squared [sample, index]``."""

    slopes: Array
    t_squared: Array
    df: float

    @classmethod
    def of(
        cls,
        fits: Iterable[Constrained],
        fixed: int,
        signs: tuple[int, ...],
        rows: int,
        dispersion: float | None,
    ) -> Samples:
        """Without a ``dispersion``, each fit's own is its mean squared residual."""
        orientation, found = signs[0] * np.array(signs, dtype=float)[:, None], []
        for coefficients, loss, information in fits:
            own = np.maximum(orientation * coefficients[:, None, fixed:], 0.0)
            adjusting = information[:, :fixed, :fixed].copy()
            found.append((own, own @ information[:, fixed:], adjusting, loss))
        slopes, crossed, adjusting, losses = map(np.concatenate, zip(*found, strict=True))
        # What is known of each index once the adjusting columns are fitted. The ridge passes over
        # a category that a sample lacks.
        diagonal = np.einsum("sii->si", adjusting)
        diagonal += 1e-10 * (np.abs(diagonal) + 0.01)
        absorbed = np.linalg.solve(adjusting, crossed[..., :fixed].mT).mT
        known = (crossed * np.concatenate([-absorbed, slopes], axis=2)).sum(axis=2).clip(min=0)
        if dispersion is not None:
            return cls(slopes, known / dispersion, np.inf)
        df = max(rows - fixed - len(signs), 1)
        variance = 2 * np.maximum(losses, 1e-12 * losses.max() + 1e-100) / df
        return cls(slopes, known / variance[:, None], df)

    @property
    def weights(self) -> Array:
        """``[sample, index, member]``; all zero where no member points in the index's direction."""
        return shares(self.slopes)

    def counts(self, averaging: str) -> Array:
        """``[sample, index]``: how much each sample counts in the average."""
        if averaging == "t_squared":
            return self.t_squared
        significant = self.t_squared >= special.stdtrit(self.df, 0.975) ** 2
        wanted = significant.any(axis=0) & (averaging == "significant")
        return np.where(wanted, significant, self.t_squared > 0).astype(float)

    def average(self, averaging: str) -> Array:
        """``[index, member]``."""
        return shares((self.counts(averaging)[..., None] * self.weights).sum(axis=0))


def shares(values: Array) -> Array:
    """``values`` scaled to sum to 1 along the last axis, unless all are zero."""
    total = values.sum(axis=-1, keepdims=True)
    return np.divide(values, total, out=np.zeros_like(values), where=total > 0)


def fit_samples(
    training: IndexProblem, signs: tuple[int, ...], multipliers: Iterable[Array] | None
) -> Samples:
    """Fit each resample, or with None the rows themselves.

    Two indices together constrain nothing, so they are the parts of the ordinary regression with
    either sign: the one solution in which no member is in both.
    """
    (design, free), loss, whole = training.oriented(signs), training.loss, training.fit(signs)
    fits: Iterable[Constrained] = [whole]
    start = whole.coefficients[0]
    if multipliers is not None:
        fits = (
            fit_constrained(loss, design, free, start, some, _SAMPLE_TOLERANCE, iterations=10)
            for some in batches(multipliers, most_together(design))
        )
    dispersion = None
    if not loss.quadratic:
        dispersion = loss.dispersion(design @ start, int(np.count_nonzero(start)))
    return Samples.of(fits, training.fixed, signs, len(design), dispersion)
