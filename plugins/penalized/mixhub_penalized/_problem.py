"""One design, shared by every fold and penalty.

For coefficients b of the standardised terms, in groups g, a fit minimises

    loss / total weight + lambda * (sum lasso_g |b_g| + sum ridge_j b_j^2 / 2),

with the intercept and covariates free (Friedman, Hastie and Tibshirani 2010; Yuan and Lin 2006).
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np

from mixhub.numerics import (
    Adjustment,
    Array,
    IntArray,
    Likelihood,
    Mask,
    Terms,
    is_nearly_quadratic,
    likelihood,
    newton,
    require_size,
)

from ._newton_path import newton_path
from ._quadratic import quadratic_path
from ._reader import Reader

if TYPE_CHECKING:
    from collections.abc import Sequence

    from mixhub import MixtureData

# Up to this width a gaussian fit forms its whole Gram matrix once, and never revisits the rows.
_WIDE_COLUMNS = 600
_COSTLY_COLUMNS = 150
_BLOCK = 200_000  # Cells worked on at a time, so that they stay in the cache.


@attrs.frozen(eq=False)
class Penalty:
    """Multiples of lambda: ``lasso [group]`` and ``ridge [term]``."""

    lasso: Array
    ridge: Array


class Solved(NamedTuple):
    coefficients: Array  # [penalty, column], of the problem's own columns
    losses: Array  # [penalty], per unit of weight
    converged: bool

    def first(self, count: int) -> Solved:
        return Solved(self.coefficients[:count], self.losses[:count], self.converged)


class Quadratic(NamedTuple):
    """A loss to second order about ``anchor [column]``, in the problem's own columns."""

    anchor: Array
    loss: float
    slope: Array
    hessian: Array

    def at(self, coefficients: Array) -> Array:
        """``[penalty]``."""
        moved = coefficients - self.anchor
        return self.loss + np.einsum("ij,ij->i", moved, self.slope + moved @ self.hessian / 2)


@attrs.frozen(eq=False, slots=False)
class PathProblem:
    """The model's columns, rearranged for coordinate descent.

    ``columns [column, row]`` are an orthonormal basis of the ``fixed`` unpenalised columns, then
    the terms in ``order``, which makes groups adjacent, less their ``projection`` on that basis.
    This changes no penalised coefficient, and collinear covariates no longer slow the descent.
    """

    loss: Likelihood
    columns: Array
    fixed: int
    order: IntArray
    starts: IntArray  # [group + 1], among the terms
    projection: Array  # [term, constant + covariate]
    adjustment: Adjustment  # Gives the basis.
    null: Array  # [column]: the fit without exposures
    squares: Array  # [term]: weighted sums of squares about the mean
    has_gram: bool
    standardize: bool
    nearly_quadratic: bool
    rough: bool = False  # Whether the Gram matrix is summed in single precision.

    @classmethod
    def of(
        cls, terms: Terms, groups: IntArray, data: MixtureData, ties: str, standardize: bool
    ) -> PathProblem:
        """``groups [term]`` are labels."""
        require_size(len(data), len(data.covariate_names) + len(terms.names))
        loss, share = likelihood(data, ties), data.weights / data.weights.sum()
        adjustment = Adjustment.orthonormal(data, loss.has_intercept, data.weights)
        basis = attrs.evolve(adjustment, intercept=True)(data).T.copy()
        unpenalised = basis[0 if loss.has_intercept else 1 :]
        fixed, order = len(unpenalised), np.argsort(groups, kind="stable")
        columns = np.empty((fixed + len(order), len(data)))
        columns[:fixed] = unpenalised
        in_order = slice(None) if (np.diff(order) > 0).all() else order
        for rows, batch in terms.batches(data):
            columns[fixed:, rows] = terms(batch).T[in_order]
        projection, squares = np.empty((len(order), len(basis))), np.empty(len(order))
        weighted = (basis * share).T
        for part in _blocks(len(order), len(data)):
            block = columns[fixed:][part]
            origin = block[:, 0].copy()
            block -= origin[:, None]  # Makes a constant exactly zero.
            projection[part] = block @ weighted
            block -= projection[part, :1]
            squares[part] = block**2 @ data.weights
            block -= projection[part, 1:] @ basis[1:]
            projection[part, 0] += origin
        null = loss.start(len(columns))
        if fixed > loss.has_intercept:
            null[:fixed] = newton(loss, unpenalised.T, start=null[:fixed]).coefficients
        has_gram = loss.quadratic and len(columns) <= _WIDE_COLUMNS
        starts = np.r_[0, np.flatnonzero(np.diff(groups[order])) + 1, len(order)]
        return cls(
            loss, columns, fixed, order, starts, projection, adjustment,
            null, squares, has_gram, standardize, is_nearly_quadratic(data, len(columns)),
        )  # fmt: skip

    def original(self, coefficients: Array) -> Array:
        """``[penalty, column]`` for the intercept (if any), the covariates and the terms."""
        own, penalised = np.hsplit(coefficients, [self.fixed])
        absorbed = penalised @ self.projection[:, 0 if self.loss.has_intercept else 1 :]
        adjusting = self.adjustment.original(own - absorbed)
        return np.hstack([adjusting, penalised[:, np.argsort(self.order)]])

    @property
    def costly(self) -> bool:
        """Whether a fit that keeps every column is slow. A Gram matrix makes it cheap."""
        return not self.has_gram and len(self.columns) > _COSTLY_COLUMNS

    @property
    def wide(self) -> bool:
        """Whether even reading every column at every penalty is slow."""
        return len(self.columns) > _WIDE_COLUMNS

    def reader(self, rough: bool) -> Reader:
        return self._single if rough else Reader(self.columns, np.ones(len(self.columns)))

    @functools.cached_property
    def gram(self) -> Array:
        return self.reader(self.rough).gram(self.loss.weights)

    @functools.cached_property
    def _single(self) -> Reader:
        sd = np.sqrt(self.squares / self.loss.weights.sum())
        return Reader.single(self.columns, np.r_[np.ones(self.fixed), np.where(sd > 0, sd, 1)])

    @functools.cached_property
    def steepest(self) -> tuple[Array, Array]:
        """Roughly, the leading principal ``[term, direction]`` of the terms as they are penalised,
        and their ascending variances. Nystrom's method, as in Frangella, Tropp and Udell (2023)."""
        (whole,), reader, terms = self.samples([]), self._single, slice(self.fixed, None)
        scale, root_share = whole.scale.copy(), np.sqrt(whole.loss.weights)
        scale[: self.fixed] = 0
        # The products of p correlated exposures have about p steep directions.
        count = max(min(int(2 * np.sqrt(len(self.order))), len(root_share) // 4), 1)
        # Seeded, since it affects only the speed.
        probes = np.random.default_rng(0).standard_normal((count, len(root_share)))
        probes = np.linalg.qr((scale * reader.project(probes * root_share)).T)[0].T
        scores = np.linalg.qr((reader.predict(scale * probes) * root_share).T)[0].T
        image = (scale * reader.project(scores * root_share))[:, terms].T
        directions, sds, _ = np.linalg.svd(image, full_matrices=False)
        return directions[:, ::-1].copy(), sds[::-1] ** 2

    def narrowed(self, groups: Mask, rough: bool) -> tuple[PathProblem, Mask]:
        """The problem in these groups alone, and which ``[column]`` it keeps."""
        sizes = np.diff(self.starts)
        terms = np.repeat(groups, sizes)
        kept = np.r_[np.ones(self.fixed, bool), terms]
        narrow = attrs.evolve(
            self,
            columns=self.columns[kept],
            order=self.order[terms],
            starts=np.r_[0, np.cumsum(sizes[groups])],
            projection=self.projection[terms],
            null=self.null[kept],
            squares=self.squares[terms],
            has_gram=self.loss.quadratic,
            rough=rough,
        )
        return narrow, kept

    def group_norms(self, values: Array) -> Array:
        """``[..., group]`` from ``values [..., column]``."""
        squares = values[..., self.fixed :] ** 2
        return np.sqrt(np.add.reduceat(squares, self.starts[:-1], axis=-1))

    def samples(self, folds: Sequence[Mask]) -> list[Sample]:
        """All rows, and then all but each fold's, with the terms standardised afresh."""
        weights, masks = self.loss.weights, [np.zeros(len(self.loss.weights), bool), *folds]
        covariates = self.columns[int(self.loss.has_intercept) : self.fixed]
        held = np.array(masks)[1:].T * weights[:, None]
        sums, squares = np.zeros((2, len(self.order), len(masks)))
        for part in _blocks(len(self.order) if folds else 0, len(weights)):
            centred = self.projection[part, 1:] @ covariates
            centred += self.columns[self.fixed :][part]
            sums[part, 1:] = centred @ held
            squares[part, 1:] = np.square(centred, out=centred) @ held
        found = []
        for held_out, held_sums, held_squares in zip(masks, sums.T, squares.T, strict=True):
            total = weights[~held_out].sum()
            variance = (self.squares - held_squares) / total - (held_sums / total) ** 2
            varies = variance > 1e-10 * self.squares / total
            sd = np.sqrt(np.where(varies, variance, 0))
            scale = varies / np.where(varies & self.standardize, sd, 1)
            loss = self.loss.reweighted(weights * ~held_out / total)
            found.append(Sample(self, held_out, loss, sd, np.r_[np.ones(self.fixed), scale]))
        return found


def _blocks(terms: int, rows: int) -> list[slice]:
    size = max(_BLOCK // rows, 8)
    return [slice(first, first + size) for first in range(0, terms, size)]


@attrs.frozen(eq=False)
class Sample:
    """A problem's training rows. ``loss`` has weights that sum to 1 and are 0 if ``held_out``.

    The penalty applies to the coefficients of ``columns * scale``. A term that does not vary in
    these rows has a scale of 0.
    """

    problem: PathProblem
    held_out: Mask
    loss: Likelihood
    sd: Array  # [term]
    scale: Array  # [column]

    @property
    def outcome_sd(self) -> float:
        """What glmnet divides the ridge term by; 1 unless the outcome is continuous."""
        if not self.loss.quadratic:
            return 1.0
        outcome, share = self.loss.state.outcome, self.loss.weights
        return float(np.sqrt(share @ (outcome - share @ outcome) ** 2)) or 1.0

    def null(self) -> tuple[float, Array]:
        """The loss and its gradient ``[column]`` at the problem's fit without exposures."""
        problem = self.problem
        eta = problem.null[: problem.fixed] @ problem.columns[: problem.fixed]
        loss, gradient, _ = self.loss.derivatives(eta)
        return loss, problem.columns @ gradient

    def scaled(self, coefficients: Array) -> Array:
        """Coefficients of the problem's columns, as those that the penalty applies to."""
        return np.divide(
            coefficients, self.scale, out=np.zeros(len(self.scale)), where=self.scale > 0
        )

    def ridges(self, penalty: Penalty, tolerance: float) -> tuple[Array, Array]:
        """``[column]``: the ridge that lambda multiplies, and a floor that is added to it.

        A rare category can lose all its cases to the held-out fold. A floor below the tolerance
        stops its coefficient from drifting along the path.
        """
        ridge, floor = np.zeros((2, len(self.scale)))
        ridge[self.problem.fixed :] = penalty.ridge / self.outcome_sd
        if not self.loss.quadratic:
            floor[int(self.loss.has_intercept) : self.problem.fixed] = 10 * tolerance
        return ridge, floor

    def solve(
        self,
        penalty: Penalty,
        penalties: Array,
        start: Array,
        tolerance: float,
        quadratic: Quadratic | None = None,
    ) -> Solved:
        """The fits at descending ``penalties``. ``tolerance`` is in deviance per unit of weight.
        A ``quadratic`` stands in for the loss."""
        problem, fixed = self.problem, self.problem.fixed
        starts = np.r_[np.arange(fixed), fixed + problem.starts]
        lasso, b = np.r_[np.zeros(fixed), penalty.lasso], self.scaled(start)
        multiples = starts, lasso, *self.ridges(penalty, tolerance)
        penalties = np.array(penalties, dtype=float)
        if (quadratic := quadratic or self._gaussian()) is None:
            path, losses, converged = newton_path(
                self.loss.state, problem.columns, self.scale, multiples, penalties, b, tolerance
            )
            return Solved(path * self.scale, losses, converged)
        slope = quadratic.slope + quadratic.hessian @ (b * self.scale - quadratic.anchor)
        hessian = quadratic.hessian * self.scale * self.scale[:, None]
        path, converged = quadratic_path(
            hessian, slope * self.scale, multiples, penalties, b, tolerance
        )
        return Solved(path * self.scale, quadratic.at(path * self.scale), converged)

    def _gaussian(self) -> Quadratic | None:
        """The loss itself, from the Gram matrix of all rows less that of those held out."""
        problem, weights = self.problem, self.problem.loss.weights
        if not problem.has_gram:
            return None
        held = problem.reader(problem.rough).gram(weights * self.held_out)
        hessian = (problem.gram - held) / weights[~self.held_out].sum()
        return Quadratic(problem.null, *self.null(), hessian)
