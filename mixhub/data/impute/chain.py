"""Chained equations, run as one Gibbs sampler over a standardised working matrix.

The matrix's cross products over the training rows are kept up to date, so a step costs time in
proportion to the cells that it fills. Held-out rows follow the training rows' models, refitted
without the outcome, and use their own random stream: nothing flows from them to training.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from mixhub.contract.errors import MixhubError
from mixhub.data.impute.conditionals import below, draw_levels, draw_line, draw_logits, match

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from mixhub.contract.arrays import Array, IntArray, Mask

BURN_IN, THINNING, HELD_OUT_CYCLES = 30, 5, 10


@attrs.frozen(eq=False)
class Records:
    """The logs ``[record]`` behind a censored exposure; ``limit`` is NaN where it was detected."""

    logs: Array
    limit: Array
    row: IntArray

    def where(self, keep: Mask) -> Records:
        mine = keep[self.row]
        return Records(self.logs[mine], self.limit[mine], (np.cumsum(keep) - 1)[self.row[mine]])


@attrs.frozen(eq=False)
class Column:
    """A variable ``[row]`` with NaN where missing, and the ``expand`` that makes it predictors.

    A category has ``levels``. A number is its expansion's first column, and is drawn from a
    normal distribution if ``normal``, else borrowed from a row with a like prediction. With
    ``records`` it is their mean, which is reported without logs if ``unlog``.
    """

    name: str
    values: Array
    expand: Callable[[Array], Array] = lambda values: values[:, None]
    levels: int = 0
    normal: bool = False
    records: Records | None = None
    unlog: bool = False

    def where(self, keep: Mask) -> Column:
        records = self.records and self.records.where(keep)
        return attrs.evolve(self, values=self.values[keep], records=records)

    def donors(self, training: Mask) -> IntArray:
        """The training rows that have a value."""
        rows = np.flatnonzero(training & ~np.isnan(self.values))
        if not len(rows):
            raise MixhubError(f"The training rows have no value of {self.name!r}. Leave it out.")
        return rows

    def uncertain(self) -> Mask:
        """The rows to fill."""
        rows = np.isnan(self.values)
        if self.records is not None:
            rows[self.records.row[~np.isnan(self.records.limit)]] = True
        return rows


class State:
    """A column's current values, and its place in the working matrix."""

    def __init__(self, column: Column, training: Mask, rng: np.random.Generator) -> None:
        self.column, self.values = column, column.values.copy()
        self.absent, uncertain = np.isnan(column.values), column.uncertain()
        self.donors = column.donors(training)
        self.rows = {side: np.flatnonzero(uncertain & (training == side)) for side in (True, False)}
        observed = column.values[self.donors]
        self.values[self.absent & ~training] = observed[0]
        self.values[self.absent & training] = rng.choice(observed, (self.absent & training).sum())
        # The more is unknown, the more slowly the parameters forget the last imputation.
        known = 1 - len(self.rows[True]) / training.sum()
        self.steps = 1 if column.levels else int(np.ceil(0.4 / max(known, 0.1) ** 2))
        self.block = self.predictors = self.blind = np.arange(0)
        self.logits = np.empty(0)
        if (records := column.records) is not None:
            self.logs, self.training = records.logs.copy(), training
            self.visits = np.bincount(records.row, minlength=len(training))
            self.turns = {side: _turns(records, training == side) for side in (True, False)}

    def result(self) -> Array:
        if self.column.records is None or not self.column.unlog:
            return self.values.copy()
        totals = np.bincount(self.column.records.row, np.exp(self.logs), len(self.values))
        return np.where(self.absent, np.exp(self.values), totals / self.visits.clip(1))

    def censor(self, side: bool, mean: Array, sd: float, rng: np.random.Generator) -> Array:
        """New means of the records of ``rows[side]``, whose prediction is ``mean``.

        A subject's mean follows the regression, and their visits scatter normally about it.
        """
        records, rows = self.column.records, self.rows[side]
        assert records is not None
        values, scatter = self.values[rows], 1.0
        if self.visits.max() > 1:
            mine = self.training[records.row]
            deviations = self.logs[mine] - self.values[records.row[mine]]
            if df := int((self.visits[self.training] - 1).clip(0).sum()):
                scatter = max(deviations @ deviations / rng.chisquare(df), 1e-12)
        for turn in self.turns[side]:
            at, visits = np.searchsorted(rows, records.row[turn]), self.visits[records.row[turn]]
            others = visits * values[at] - self.logs[turn]
            between, within = 1 / (visits * sd) ** 2, 1 / (visits * scatter)
            precision = between + (visits - 1) * within
            centre = ((visits * mean[at] - others) * between + others * within) / precision
            self.logs[turn] = below(centre, precision**-0.5, records.limit[turn], rng)
            values[at] = (others + self.logs[turn]) / visits
        absent = self.absent[rows]
        values[absent] = mean[absent] + sd * rng.standard_normal(absent.sum())
        return values


def _turns(records: Records, rows: Mask) -> list[IntArray]:
    """These rows' censored records, in sets that hold no subject twice."""
    left, turns = np.flatnonzero(~np.isnan(records.limit) & rows[records.row]), []
    while len(left):
        first = np.unique(records.row[left], return_index=True)[1]
        turns.append(left[first])
        left = np.delete(left, first)
    return turns


class Chain:
    """Imputes ``columns`` from each other and from ``design`` and ``outcome [row, column]``.

    ``groupings`` are codes ``[row]`` such as clusters. Each variable is also predicted from its
    mean among other rows of the group, which costs one column however many groups there are.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        design: Array,
        outcome: Array,
        groupings: Sequence[IntArray],
        training: Mask,
        rng: np.random.Generator,
    ) -> None:
        self.rng = dict(zip((True, False), rng.spawn(2), strict=True))
        self.states = [State(column, training, self.rng[True]) for column in columns]
        blocks = [np.ones((len(training), 1)), design, outcome * training[:, None]]
        blocks += [state.column.expand(state.values) for state in self.states]
        shared = len(blocks)
        for state, own in zip(self.states, blocks[3:], strict=True):
            own = own if state.column.levels else own[:, :1]
            means = (
                self._group_means(state, own, groupings, training) if len(state.rows[True]) else []
            )
            blocks.append(np.hstack([own[:, :0], *means]))
        edges = np.cumsum([0, *(block.shape[1] for block in blocks)])
        places = [np.arange(edges[k], edges[k + 1]) for k in range(len(blocks))]
        matrix = np.ascontiguousarray(np.hstack(blocks))
        seen = matrix[training]
        varies = np.ptp(seen, axis=0) > 0
        self.centre, self.scale = seen.mean(axis=0), np.where(varies, seen.std(axis=0), 1.0)
        self.centre[0], varies[0] = 0.0, True
        self.matrix, seen = (matrix - self.centre) / self.scale, (seen - self.centre) / self.scale
        self.gram = seen.T @ seen
        for k, state in enumerate(self.states):
            state.block = places[3 + k]
            offered = np.r_[np.setdiff1d(np.arange(edges[shared]), state.block), places[shared + k]]
            state.predictors = offered[varies[offered]]
            state.blind = np.setdiff1d(state.predictors, places[2])
            state.logits = np.zeros((max(state.column.levels - 1, 0), len(self.gram)))
        self.wait = BURN_IN

    def draw(self) -> Array:
        """The next imputation, ``[row, column]``."""
        self._cycle(self.wait)
        self.wait = THINNING
        waiting = [state for state in self.states if len(state.rows[False])]
        models = [self._model(state, False) for state in waiting]
        for _ in range(HELD_OUT_CYCLES):
            for state, model in zip(waiting, models, strict=True):
                self._fill(state, model, False)
        return np.column_stack([state.result() for state in self.states])

    def _cycle(self, times: int) -> None:
        for _ in range(times):
            for state in self.states:
                for _ in range(state.steps if len(state.rows[True]) else 0):
                    self._fill(state, self._model(state, True), True)

    def _group_means(
        self, state: State, own: Array, groupings: Sequence[IntArray], training: Mask
    ) -> list[Array]:
        return [others_mean(own, state.donors, codes, training) for codes in groupings]

    def _regression(self, state: State) -> tuple[Array, Array]:
        """The matrix ``[row, column]`` from which a column is predicted, and its cross products."""
        return self.matrix, self.gram

    def _model(self, state: State, training: bool) -> Any:
        predictors, rng = state.predictors if training else state.blind, self.rng[training]
        matrix, gram = self._regression(state)
        if not state.column.levels:
            line = draw_line(gram, state.block[0], predictors, rng)
            return line, None if state.column.normal else (matrix @ line.best)[state.donors]
        design = matrix[state.donors][:, predictors]
        logits = np.zeros_like(state.logits)
        start = state.logits[:, predictors]
        logits[:, predictors] = draw_logits(design, state.values[state.donors], start, rng)
        if training:
            state.logits = logits
        return logits

    def _fill(self, state: State, model: Any, training: bool) -> None:
        rows, block, rng = state.rows[training], state.block, self.rng[training]
        before = self._regression(state)[0][rows]
        if state.column.levels:
            values = draw_levels(before, model, rng)
        elif not state.column.normal:
            line, offered = model
            values = state.values[state.donors[match(before @ line.drawn, offered, rng)]]
        else:
            line, scale = model[0], self.scale[block[0]]
            mean, sd = self.centre[block[0]] + scale * (before @ line.drawn), scale * line.sd
            if state.column.records is None:
                values = mean + sd * rng.standard_normal(len(rows))
            else:
                values = state.censor(training, mean, sd, rng)
        self._store(state, rows, values, training)

    def _store(self, state: State, rows: IntArray, values: Array, training: bool) -> None:
        block, before = state.block, self.matrix[rows]
        state.values[rows] = values
        new = (state.column.expand(values) - self.centre[block]) / self.scale[block]
        self.matrix[rows[:, None], block] = new
        if training:
            change = new - before[:, block]
            cross = change.T @ before
            self.gram[block] += cross
            self.gram[:, block] += cross.T
            self.gram[block[:, None], block] += change.T @ change


def others_mean(values: Array, donors: IntArray, codes: IntArray, training: Mask) -> Array:
    """``[row, column]``: the donors' shrunken mean deviation in the rest of each row's group.

    A row leaves out a fifth of its group and not just itself. Otherwise the donors that match a
    prediction best would be those nearest the group's mean, and imputations would vary too little.
    """
    order = np.lexsort((~training, codes))
    part = np.empty_like(codes)
    part[order] = (
        5 * codes[order] + (np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])) % 5
    )
    deviations, counted = np.zeros_like(values), np.zeros(len(codes))
    deviations[donors], counted[donors] = values[donors] - values[donors].mean(axis=0), 1

    def rest(column: Array) -> Array:
        return np.bincount(codes, column)[codes] - np.bincount(part, column)[part]

    return np.column_stack([rest(column) for column in deviations.T]) / (rest(counted) + 1)[:, None]
