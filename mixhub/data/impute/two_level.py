"""Chained equations for people with several rows (van Buuren 2018, chapter 7).

Imputing each row alone gives a person's rows differences that they do not have, and a model that
compares those rows takes that noise for evidence of no effect. So a variable that never changes
within a person is imputed once for each, from the means of their rows. A number that does change is

    the regression of the person's mean on the others' means  +  a random intercept
    +  the regression of the row's departure from that mean on the others' departures  +  noise.

The members of a site or a family are treated as the rows of a subject are.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import numpy as np
from scipy import sparse

from mixhub.data.impute.chain import Chain, Column, Records, State, others_mean
from mixhub.data.impute.conditionals import Line, below, draw_line, match

if TYPE_CHECKING:
    from collections.abc import Sequence

    from mixhub.contract.arrays import Array, IntArray, Mask


class _Lines(NamedTuple):
    """A number's model. ``offered`` are the donors' predictions, if values are borrowed."""

    between: Line
    within: Line
    intercept_variance: float
    offered: Array | None = None


def subjects_by_side(subject: IntArray, training: Mask) -> tuple[IntArray, IntArray, IntArray]:
    """Each subject's first row, each row's subject, and each subject's count of rows.

    One who is on both sides of a split counts as two, or held-out rows would enter training means.
    """
    return np.unique(
        2 * subject + training, return_index=True, return_inverse=True, return_counts=True
    )[1:]


class SubjectChain(Chain):
    """``means [row, column]`` holds, in each row, the working matrix's means over its subject."""

    def __init__(
        self,
        columns: Sequence[Column],
        design: Array,
        outcome: Array,
        groupings: Sequence[IntArray],
        training: Mask,
        rng: np.random.Generator,
        subject: IntArray,
    ) -> None:
        self.first, self.code, self.sizes = subjects_by_side(subject, training)
        self.members = sparse.csr_array(
            (1 / self.sizes[self.code], (self.code, range(len(subject))))
        )
        self.learned = training[self.first]
        self.constant = {each.name for each in columns if self._is_constant(each, training)}
        columns = [self._carried(each) if each.name in self.constant else each for each in columns]
        super().__init__(columns, design, outcome, groupings, training, rng)
        means = self.members @ self.matrix
        self.means, seen = means[self.code], means[self.learned]
        self.between, self.between_by_row = (
            seen.T @ seen,
            (seen.T * self.sizes[self.learned]) @ seen,
        )
        for state in self.states:
            if state.column.name in self.constant:
                state.donors = np.intersect1d(state.donors, self.first)
                for side in True, False:
                    rows = state.rows[side] = np.intersect1d(state.rows[side], self.first)
                    self._store(state, rows, state.values[rows], side)

    def draw(self) -> Array:
        drawn = super().draw()
        constant = [state.column.name in self.constant for state in self.states]
        return np.where(constant, drawn[self.first[self.code]], drawn)

    def _measured_row(self, column: Column) -> IntArray:
        """``[row]``: one of its subject's rows that has a value, if any has."""
        chosen, seen = self.first.copy(), np.flatnonzero(~np.isnan(column.values))
        chosen[self.code[seen]] = seen
        return chosen[self.code]

    def _is_constant(self, column: Column, training: Mask) -> bool:
        seen = training & ~np.isnan(column.values)
        return bool((column.values == column.values[self._measured_row(column)])[seen].all())

    def _carried(self, column: Column) -> Column:
        """With each subject's value in all their rows, and any record in the first alone."""
        source, records = self._measured_row(column), column.records
        values = column.values[source]
        if records is not None:
            rows = self.first[~np.isnan(values[self.first])]
            records = Records(values[rows], _limits(column)[source][rows], rows)
        return attrs.evolve(column, values=values, records=records)

    def _has_two_levels(self, state: State) -> bool:
        return not state.column.levels and state.column.name not in self.constant

    def _group_means(
        self, state: State, own: Array, groupings: Sequence[IntArray], training: Mask
    ) -> list[Array]:
        if state.column.levels and state.column.name not in self.constant:
            return super()._group_means(state, own, [*groupings, self.code], training)
        share = self.members[:, state.donors].sum(axis=1)
        means = self.members[:, state.donors] @ own[state.donors] / share.clip(1e-12)[:, None]
        donors = np.flatnonzero(share)
        return [
            others_mean(means, donors, codes[self.first], self.learned)[self.code]
            for codes in groupings
        ]

    def _regression(self, state: State) -> tuple[Array, Array]:
        if state.column.name in self.constant:
            return self.means, self.between
        return super()._regression(state)

    def _model(self, state: State, training: bool) -> Any:
        if not self._has_two_levels(state):
            return super()._model(state, training)
        predictors, rng = state.predictors if training else state.blind, self.rng[training]
        departures = self.gram - self.between_by_row
        departures[0, 0] = (self.sizes[self.learned] - 1).sum()
        between = draw_line(self.between, state.block[0], predictors, rng)
        within = draw_line(departures, state.block[0], predictors, rng)
        noise_in_means = within.sd**2 * np.mean(1 / self.sizes[self.learned])
        lines = _Lines(between, within, max(between.sd**2 - noise_in_means, between.sd**2 / 100))
        if state.column.normal:
            return lines
        return lines._replace(offered=self._predicted(state, lines, True, rng)[state.donors])

    def _predicted(
        self, state: State, lines: _Lines, side: bool, rng: np.random.Generator
    ) -> Array:
        """``[row]``, standardised, with a draw of the random intercept of each subject on one
        ``side`` of the split."""
        between, within, variance, _ = lines
        fixed = self.means @ (between.drawn - within.drawn) + self.matrix @ within.drawn
        known, residuals = ~state.absent, self.matrix[:, state.block[0]] - fixed
        precision = 1 / variance + np.bincount(self.code, known) / within.sd**2
        intercepts = np.bincount(self.code, known * residuals) / within.sd**2 / precision
        drawn = self.learned == side
        intercepts[drawn] += rng.standard_normal(drawn.sum()) / np.sqrt(precision[drawn])
        return fixed + intercepts[self.code]

    def _fill(self, state: State, model: Any, training: bool) -> None:
        if not self._has_two_levels(state):
            return super()._fill(state, model, training)
        rows, target, rng = state.rows[training], state.block[0], self.rng[training]
        predicted = self._predicted(state, model, training, rng)[rows]
        if model.offered is not None:
            values = state.values[state.donors[match(predicted, model.offered, rng)]]
        else:
            mean = self.centre[target] + self.scale[target] * predicted
            limit = np.nan_to_num(_limits(state.column)[rows], nan=np.inf, posinf=np.inf)
            values = below(mean, self.scale[target] * model.within.sd, limit, rng)
        self._store(state, rows, values, training)
        if state.column.records is not None:
            state.logs = state.values[state.column.records.row]

    def _store(self, state: State, rows: IntArray, values: Array, training: bool) -> None:
        if state.column.name in self.constant:
            by_subject = np.full(len(self.first), np.nan)
            by_subject[self.code[rows]] = values
            rows = np.flatnonzero(~np.isnan(by_subject[self.code]))
            values = by_subject[self.code[rows]]
        super()._store(state, rows, values, training)
        block = state.block
        self.means[:, block] = (self.members @ self.matrix[:, block])[self.code]
        if training:
            seen = self.means[self.first[self.learned]]
            for gram, weights in (self.between, 1), (self.between_by_row, self.sizes[self.learned]):
                gram[block] = (seen[:, block].T * weights) @ seen
                gram[:, block] = gram[block].T


def _limits(column: Column) -> Array:
    """``[row]``: the log limit of a non-detect, and NaN for any other."""
    limits = np.full(len(column.values), np.nan)
    if column.records is not None:
        limits[column.records.row] = column.records.limit
    return limits
