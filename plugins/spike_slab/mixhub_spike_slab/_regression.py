"""The likelihood in the coefficients of a design, of which some may change with time.

Follow-up is cut into episodes, each with its own partial likelihood, whose linear predictor is

    eta = steady columns @ b + clock * timed columns @ c.

Any other outcome has one episode, and no timed columns.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np
from scipy.linalg import blas

from mixhub import MixtureData
from mixhub.numerics import (
    Adjustment,
    Array,
    IntArray,
    Likelihood,
    PairedColumns,
    descend,
    invert,
    likelihood,
    solve,
    time_bins,
)
from mixhub_spike_slab._dictionary import Columns

_EPISODES = 12


@attrs.frozen(eq=False)
class Clock:
    """Standardised log time, by which time terms are multiplied."""

    shift: float
    mean: float
    sd: float

    def __call__(self, times: Array) -> Array:
        return (np.log(times + self.shift) - self.mean) / self.sd


class Episode(NamedTuple):
    """The events of one bin of follow-up, and the clock's mean reading at them."""

    likelihood: Likelihood
    clock: float


def episodes(
    data: MixtureData, timed: bool, rows: MixtureData | None = None
) -> tuple[tuple[Episode, ...], Clock]:
    """The likelihood in parts that sum to it; one part unless effects may change with time.

    It is that of the data, or of other ``rows`` in the data's episodes.
    """
    rows = data if rows is None else rows
    if not timed or data.time is None or rows.time is None:
        return (Episode(likelihood(rows), 0.0),), Clock(1.0, 0.0, np.inf)
    events = data.time[data.outcome > 0]
    shift = 0.01 * events.mean()  # Keeps the first few events from dominating log time.
    logs = np.log(events + shift)
    clock = Clock(shift, logs.mean(), logs.std() if np.ptp(logs) else np.inf)
    edges = time_bins(events, _EPISODES)
    event_bin, row_bin = np.searchsorted(edges, events), np.searchsorted(edges, rows.time)
    parts = []
    for k in np.unique(event_bin):
        part = likelihood(attrs.evolve(rows, outcome=rows.outcome * (row_bin == k)))
        parts.append(Episode(part, float(clock(events[event_bin == k]).mean())))
    return tuple(parts), clock


@attrs.frozen(eq=False)
class AllRows:
    """The rows of which a ``Regression`` has a subsample. Their design is never made whole.

    ``uncut`` is the sum of the ``parts``, which is quicker where nothing changes with time.
    """

    data: MixtureData
    parts: tuple[Episode, ...]
    uncut: Episode
    adjustment: Adjustment
    columns: Columns

    def regression(self, kept: IntArray, steady: int) -> "Regression":
        """On the ``kept`` columns, which begin with the adjustment's; ``steady`` of them are."""
        fixed = self.adjustment.width
        design = self.columns.take(kept[fixed:] - fixed)(self.data, self.adjustment(self.data))
        return Regression(self.parts if steady < len(kept) else (self.uncut,), design, steady)


class Swept(NamedTuple):
    """The ``information`` with the first columns integrated out of the others' block, the inverse
    of their own penalised block, and their ``response [first column, other]``."""

    information: Array
    inverse: Array
    response: Array


@attrs.frozen(eq=False, slots=False)
class Regression:
    """``design [row, column]``, whose columns from ``steady`` on are multiplied by the clock.

    If the rows are a subsample, each had its ``chance`` of being drawn from ``all_rows``. They
    give the information, and all rows give the loss and the score.
    """

    parts: tuple[Episode, ...]
    design: Array
    steady: int
    chance: Array | float = 1.0
    all_rows: AllRows | None = None
    paired: PairedColumns | None = None
    _swept: dict[bytes, Swept] = attrs.field(factory=dict, init=False)

    @property
    def likelihood(self) -> Likelihood:
        """For what all episodes have in common."""
        return self.parts[0].likelihood

    def take(self, columns: IntArray) -> "Regression":
        """These columns, of the rows in hand."""
        return Regression(self.parts, self.design[:, columns], int((columns < self.steady).sum()))

    def exact(self, columns: IntArray) -> "Regression":
        """These columns, of all rows."""
        if self.all_rows is None:
            return self.take(columns)
        return self.all_rows.regression(columns, int((columns < self.steady).sum()))

    def etas(self, point: Array) -> list[Array]:
        """``[episode][row]``."""
        level = self.design[:, : self.steady] @ point[: self.steady]
        trend = self.design[:, self.steady :] @ point[self.steady :]
        return [level + part.clock * trend for part in self.parts]

    def loss(self, point: Array) -> float:
        by_episode = zip(self.parts, self.etas(point), strict=True)
        return sum(part.likelihood.loss(eta) for part, eta in by_episode)

    def by_row(self, point: Array) -> tuple[Array, Array]:
        """Summed over episodes: the residuals ``[2, row]`` times 1 and the clock, and the
        curvatures ``[3, row]`` times 1, the clock and its square."""
        residual, curvature = np.zeros((2, len(self.design))), np.zeros((3, len(self.design)))
        for (part, clock), eta in zip(self.parts, self.etas(point), strict=True):
            _, own_gradient, own_curvature = part.derivatives(eta)
            for power in range(3 if clock else 1):
                curvature[power] += clock**power * own_curvature
            for power in range(2 if clock else 1):
                residual[power] -= clock**power * own_gradient
        return residual, curvature

    def score(self, point: Array) -> Array:
        if self.all_rows is None:
            residual, (steady, timed) = self.by_row(point)[0], np.hsplit(self.design, [self.steady])
            return np.r_[residual[0] @ steady, residual[1] @ timed]
        whole, fixed = self.all_rows, self.all_rows.adjustment.width
        kept = np.union1d(np.arange(fixed), np.flatnonzero(point))
        residual = attrs.evolve(self.exact(kept), parts=whole.parts).by_row(point[kept])[0]
        timed = np.arange(fixed, len(point)) >= self.steady
        adjusting = residual[0] @ whole.adjustment(whole.data)
        return np.r_[adjusting, whole.columns.totals(whole.data, residual, timed)]

    def information(self, point: Array) -> Array:
        if self.likelihood.quadratic:
            return self._constant_information
        return self._information(point)

    def swept(self, point: Array, ridge: Array) -> Swept:
        """With the first columns, which have this ``ridge``, integrated out."""
        if (known := self._swept.get(ridge.tobytes())) is not None:
            return known
        whole, fixed = self._information(point), len(ridge)
        inverse = invert(whole[:fixed, :fixed] + np.diag(ridge))
        cross = np.pad(whole[:fixed, fixed:], [(0, 0), (fixed, 0)])
        response = inverse @ cross
        if fixed:  # In place, for the matrix can be large.
            whole = blas.dgemm(-1.0, cross.T, response, 1.0, whole.T, overwrite_c=True).T
        found = Swept(whole, inverse, response[:, fixed:])
        if self.likelihood.quadratic:
            self._swept[ridge.tobytes()] = found
        return found

    @functools.cached_property
    def _constant_information(self) -> Array:
        return self._information(np.zeros(self.design.shape[1]))

    def _information(self, point: Array) -> Array:
        split, curvature = self.steady, self.by_row(point)[1]
        if self.paired is None:
            scaled = self.design * np.sqrt(curvature[0])[:, None]
            information = scaled.T @ scaled
        else:
            information = self.paired.cross_products(self.design, curvature[0])
        timed = self.design[:, split:].T
        information[split:, :split] = (timed * curvature[1]) @ self.design[:, :split]
        information[:split, split:] = information[split:, :split].T
        information[split:, split:] = (timed * curvature[2]) @ timed.T
        if self.likelihood.profiled:
            by_rows, risk_means = np.ascontiguousarray(self.design), []
            for (part, clock), eta in zip(self.parts, self.etas(point), strict=True):
                risk_means.append(part.risk_set_means(eta, by_rows))
                risk_means[-1][:, split:] *= clock
            means = np.vstack(risk_means)
            information -= means.T @ means
        return information

    def mode(self, penalty: Array, start: Array | None = None) -> tuple[Array, float]:
        """The minimum of the loss plus ``penalty @ b**2 / 2``, and the loss there. An infinite
        penalty leaves its column at zero."""
        kept, point = np.flatnonzero(np.isfinite(penalty)), np.zeros(len(penalty))
        reduced = self.take(kept)
        exact = reduced if self.all_rows is None else self.exact(kept)
        if len(kept):
            begin = self.likelihood.start(len(kept)) if start is None else start[kept]
            point[kept] = exact.minimum(penalty[kept], begin, reduced.information)
        return point, exact.loss(point[kept])

    def minimum(self, ridge: Array, start: Array, information: Callable[[Array], Array]) -> Array:
        """By Newton's method, for which the ``information`` at a point need only be close."""

        def evaluate(at: Array) -> tuple[float]:
            return (self.loss(at) + ridge @ at**2 / 2,)

        def step(at: Array, local: tuple[float]) -> tuple[Array, float]:
            slope = self.score(at) - ridge * at
            move = solve(information(at) + np.diag(ridge), slope)
            # Squared errors are in the outcome's units, and the gain must not be.
            unit = 2 * local[0] / len(self.design) if self.likelihood.quadratic else 1.0
            return move, slope @ move / max(unit, 1e-300)

        found = descend(evaluate, step, start, tolerance=0.01)
        return found.point + found.move if found.converged else found.point
