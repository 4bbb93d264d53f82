"""Splits and resamples of a large study, from sums over blocks of its rows.

About the fit to all rows, the loss of block k is x' H_k x / 2 - r_k' x + c_k in the coefficients x.
Splits and resamples take whole blocks, so each is a weighted sum of these, whose cost does not grow
with the rows. That is exact for a continuous outcome. For the others it is one Newton step from
nearby, which is as good as the maximum if cases are many (van der Vaart 1998, section 5.7).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub import Unidentified
from mixhub.numerics import (
    CoxLikelihood,
    has_few_cases,
    independent_columns,
    invert,
    nonnegative_quadratic,
    root,
)

from ._together import batches
from ._weights import Constrained, Samples

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from mixhub import Context, MixtureData
    from mixhub.numerics import Array, IntArray, Likelihood, Mask

    from ._weights import IndexProblem

BLOCKS = 400  # A variance from so many is good to 7%.
MANY_ROWS = 4000
_UNITS_A_BASELINE = 30  # With fewer, a split's own baseline is far from that of all rows.
_MOST_COLUMNS = 250  # The blocks' matrices then take 200 MB.


def suits_blocks(problem: IndexProblem) -> bool:
    data, loss, columns = problem.data, problem.loss, problem.design.shape[1]
    if len(data) < MANY_ROWS or columns > _MOST_COLUMNS:
        return False
    if data.design.replicates is not None:  # They may hide clusters, which blocks would cut.
        return False
    baselines = len(np.unique(data.baseline_codes()))
    if loss.profiled and len(np.unique(data.unit)) < _UNITS_A_BASELINE * baselines:
        return False
    # Late entry can leave risk sets so small that training and validation rows share their scores.
    if isinstance(loss, CoxLikelihood) and loss.typical_risk_set() < _UNITS_A_BASELINE:
        return False
    return loss.quadratic or not has_few_cases(data, columns)


@attrs.frozen(eq=False)
class Blocks:
    """``data`` has one row for each block, and the design under which they are sampling units.

    Blocks are the clusters if those are few, and else random folds. The coefficients are ``fixed``
    adjusting ones, less their values in the fit to all rows, and then the members' own times the
    first of ``signs``. ``dispersion`` is None if each sample estimates its own.
    """

    data: MixtureData
    of_row: IntArray
    information: Array  # [block, column, column]
    right: Array  # [block, column]
    constant: Array  # [block]
    start: Array  # [column]
    fixed: int
    signs: tuple[int, ...]
    dispersion: float | None

    @classmethod
    def of(cls, problem: IndexProblem, signs: tuple[int, ...], context: Context) -> Blocks:
        data, of_row = _blocks(problem.data, context)
        loss, design, fixed = problem.loss, problem.oriented(signs)[0], problem.fixed
        whole = problem.fit(signs).coefficients[0]
        eta = design @ whole
        _, gradient, curvature = loss.derivatives(eta)
        scores, slopes = loss.scores(eta, design), whole[fixed:]
        if loss.profiled:
            design = _about_baseline(loss, eta, design, curvature)
        if not loss.has_intercept:  # One stands for the baseline, which each split would refit.
            design, scores = np.c_[np.ones(len(eta)), design], np.c_[-gradient, scores]
            fixed += 1
        start, information, right = np.r_[np.zeros(fixed), slopes], [], []
        for rows in np.split(np.argsort(of_row, kind="stable"), np.bincount(of_row).cumsum()[:-1]):
            scaled = design[rows] * np.sqrt(curvature[rows, None])
            information.append(scaled.T @ scaled)
            right.append(scores[rows].sum(axis=0) + information[-1] @ start)
        squares = np.bincount(of_row, gradient**2 / curvature.clip(1e-300))
        constant = np.array(right) @ start + (squares - information @ start @ start) / 2
        dispersion = None if loss.quadratic else loss.dispersion(eta, int((whole != 0).sum()))
        sums = np.array(information), np.array(right), constant
        return cls(data, of_row, *sums, start, fixed, signs, dispersion)

    def fit_samples(self, training: Mask, multipliers: Iterable[Array] | None) -> Samples:
        """Fit each resample of the ``training`` blocks, or with None those blocks themselves."""
        counts = [np.ones(training.sum())] if multipliers is None else multipliers
        rows = int(np.bincount(self.of_row) @ training)
        fits = self._fits(counts, training)
        return Samples.of(fits, self.fixed, self.signs, rows, self.dispersion)

    def _fits(self, counts: Iterable[Array], used: Mask) -> Iterator[Constrained]:
        free = self.fixed if len(self.signs) == 1 else len(self.start)
        sums = self.information[used], self.right[used], self.constant[used]
        for some in batches(counts, 100):
            information, right, constant = (np.tensordot(some, each, 1) for each in sums)
            found = np.tile(self.start, (len(some), 1))
            nonnegative_quadratic(information, right, free, found)
            yield Constrained(found, constant - np.vecdot(right, found) / 2, information)

    def validate(self, held_out: Mask, weights: Array) -> tuple[Array, Array]:
        """The slopes of the indices with ``weights [index, member]``, and their covariance."""
        fixed = self.fixed
        basis = np.zeros((len(self.start), fixed + len(weights)))
        basis[:fixed, :fixed], basis[fixed:, fixed:] = np.eye(fixed), self.signs[0] * weights.T
        gram = basis.T @ np.tensordot(held_out, self.information, 1) @ basis
        kept = independent_columns(gram)  # A split may lack a rare category.
        if (kept >= fixed).sum() < len(weights):
            raise Unidentified("The index cannot be told apart from the covariates there.")
        basis, inverse = basis[:, kept], invert(gram[np.ix_(kept, kept)])
        found = inverse @ (held_out @ self.right @ basis)
        scores = (self.right - self.information @ (basis @ found))[held_out]
        own = slice(-len(weights), None)
        return found[own], self.data.take(held_out).sandwich(scores @ (basis @ inverse[:, own]))


def _blocks(data: MixtureData, context: Context) -> tuple[MixtureData, IntArray]:
    """A row that stands for each block, and each row's block."""
    _, first, of_row = np.unique(data.unit, return_index=True, return_inverse=True)
    if len(first) <= BLOCKS:
        # Splits spread the cases evenly, by the outcomes of each cluster.
        outcome = np.bincount(of_row, data.outcome) / np.bincount(of_row)
        return attrs.evolve(data.take(first), outcome=outcome), of_row
    design = attrs.evolve(
        data.design, stratum=np.zeros(BLOCKS, int), stratified=False, clustered=True
    )
    each = np.arange(BLOCKS)
    folds = attrs.evolve(data.take(each), outcome=np.zeros(BLOCKS), unit=each, design=design)
    return folds, context.folds(BLOCKS, data)


def _about_baseline(loss: Likelihood, eta: Array, design: Array, curvature: Array) -> Array:
    """``design`` less what the baseline absorbs, such that rows' shares of the information,
    ``curvature`` times their outer products, sum to it exactly."""
    times, centred = loss.hessian_product(eta), np.empty(design.shape[::-1])
    for column, values in zip(centred, design.T, strict=True):
        column[:] = times(np.ascontiguousarray(values))
    information = centred @ design
    centred /= np.sqrt(curvature.clip(1e-300))
    kept = independent_columns(information)
    block, stretch = np.ix_(kept, kept), np.zeros(information.shape)
    shares = root((centred @ centred.T)[block])
    stretch[block] = np.linalg.lstsq(shares, root(information[block]))[0]
    centred /= np.sqrt(curvature.clip(1e-300))
    centred[:, curvature == 0] = 0
    return centred.T @ stretch
