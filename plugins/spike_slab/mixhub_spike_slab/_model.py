"""The averaged model, and its survival curves when effects change with time."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import attrs
import numpy as np
import xarray as xr
from scipy import sparse

from mixhub import Model, Rows, SurvivalCurves
from mixhub.numerics import Adjustment, Array, CoxLikelihood, Mask, risk_totals
from mixhub_spike_slab._dictionary import Columns
from mixhub_spike_slab._regression import Clock, Episode

# Draws are taken a few at a time, so that memory does not grow as draws times rows times times.
_CELLS_AT_ONCE = 500_000
# The restricted mean is a midpoint sum over this many intervals of time.
_INTERVALS = 50

# Each episode's likelihood, and its baseline hazard [draw, event time], summed within strata.
_Steps = list[tuple[CoxLikelihood, Array]]


class Training(NamedTuple):
    """For the baseline hazard: the rows and episodes of a subsample, and those of all rows."""

    rows: Rows
    parts: tuple[Episode, ...]
    all_rows: Rows
    all_parts: tuple[Episode, ...]


@attrs.frozen(eq=False, slots=False, kw_only=True)
class AveragedModel:
    """Coefficients of the adjustment and of ``columns``, as posterior means and draws.

    ``timed`` columns are multiplied by the clock, so predictions are for its zero: the typical
    log time of an event.
    """

    link: str
    adjustment: Adjustment
    columns: Columns
    timed: Mask
    mean: tuple[Array, Array]
    draws: tuple[Array, sparse.csr_array]
    clock: Clock
    training: Training | None = None
    selection: xr.Dataset | None = None
    description: xr.Dataset = attrs.field(factory=xr.Dataset)
    inference: Model | None = None
    withheld: str | None = None
    converged: bool = True
    notes: tuple[str, ...] = ()
    additive = True

    def predict(self, rows: Rows) -> Array:
        return self._at_mean(rows, ~self.timed) + self.adjustment(rows) @ self.mean[0]

    def _at_mean(self, rows: Rows, columns: Mask) -> Array:
        """``[row]``: what these columns add at their posterior means."""
        return self.columns.take(np.flatnonzero(columns)).combine(rows, self.mean[1][columns])

    def at_mean(self) -> "AveragedModel":
        """With the posterior mean as its only draw."""
        adjusting, own = self.mean
        return attrs.evolve(self, draws=(adjusting[None], sparse.csr_array(own[None])))

    def predict_draws(self, rows: Rows) -> Array:
        return np.vstack([level for _, level, _ in self._levels_and_trends(rows)])

    def summary(self) -> xr.Dataset:
        return self.description

    def _levels_and_trends(
        self, rows: Rows, cells: int = 1
    ) -> Iterator[tuple[slice, Array, Array]]:
        """Runs of draws, and for each ``[draw, row]``: the linear predictor at the clock's zero,
        and its slope. ``cells`` is how many values the caller will make of each."""
        (adjusting, own), adjusted = self.draws, self.adjustment(rows).T
        if len(adjusting) == 1:
            yield slice(0, 1), self.predict(rows)[None], self._at_mean(rows, self.timed)[None]
            return
        columns = self.columns(rows).T
        steady, changing = np.split(columns, [np.count_nonzero(~self.timed)])
        levels, trends = own[:, ~self.timed], own[:, self.timed]
        step = max(_CELLS_AT_ONCE // max(len(rows) * cells, 1), 1)
        for start in range(0, len(adjusting), step):
            run = slice(start, min(start + step, len(adjusting)))
            yield run, adjusting[run] @ adjusted + levels[run] @ steady, trends[run] @ changing

    def _hazard_steps(self, rows: Rows, parts: tuple[Episode, ...]) -> _Steps:
        """Drawn from their gamma posterior given each draw, or estimated if there is only one."""
        rng = np.random.default_rng(0)  # Fixed: a draw must mean the same in every call.
        count, baselines = len(self.draws[0]), []
        for cox, _ in parts:
            assert isinstance(cox, CoxLikelihood)
            baselines.append((cox, np.empty((count, len(cox.event_times)))))
        for run, level, trend in self._levels_and_trends(rows):
            level, trend = np.ascontiguousarray(level.T), np.ascontiguousarray(trend.T)
            steady, changes = np.exp(level), np.flatnonzero(trend.any(axis=0))
            for (cox, steps), part in zip(baselines, parts, strict=True):
                risk = steady.copy() if len(changes) else steady
                risk[:, changes] *= np.exp(part.clock * trend[:, changes])
                totals, tied = risk_totals(cox.state, cox.weights, risk), cox.state.steps
                rises = cox.hazard_steps(totals.T, rng if count > 1 else None)
                steps[run] = np.add.reduceat(rises, np.cumsum(tied) - tied, axis=1)
        for cox, steps in baselines:
            for own in np.split(steps, np.flatnonzero(np.diff(cox.event_strata)) + 1, axis=1):
                np.cumsum(own, axis=1, out=own)
        return baselines

    @functools.cached_property
    def _baselines(self) -> list[_Steps]:
        """The draws'. If those are a subsample's, then at the posterior mean also the subsample's
        and that of all rows."""
        assert self.training is not None
        rows, parts, all_rows, all_parts = self.training
        if len(self.draws[0]) == 1 or len(rows) == len(all_rows):
            return [self._hazard_steps(all_rows, all_parts)]
        mean = self.at_mean()
        centres = mean._hazard_steps(rows, parts), mean._hazard_steps(all_rows, all_parts)
        return [self._hazard_steps(rows, parts), *centres]

    def _cumulative_baseline(self, stratum: int, times: Array) -> Array:
        """``[draw, episode, time]``."""
        drawn, *centres = (_cumulated(each, stratum, times) for each in self._baselines)
        if not centres:
            return drawn
        # The subsample's weighted events give the draws their spread, and all rows their centre.
        rough, exact = centres
        return exact * np.divide(drawn, rough, out=np.ones_like(drawn), where=rough > 0)

    def survival(self, rows: Rows, times: Array) -> SurvivalCurves:
        edges = np.union1d(np.linspace(0, times.max(), _INTERVALS + 1), times)
        widths = np.diff(edges)[:, None] * (edges[1:, None] <= times)
        asked, count = np.r_[times, (edges[:-1] + edges[1:]) / 2], len(times)
        assert self.training is not None
        clocks = np.array([part.clock for part in self.training.parts])
        strata = rows.baseline_codes()
        log_hazard, survival, restricted = np.empty((3, len(self.draws[0]), len(rows), count))
        for stratum in np.unique(strata):
            own, baseline = strata == stratum, self._cumulative_baseline(stratum, asked)
            # Strata are compared by their cumulative baselines, when averaging over them.
            offset = np.log(baseline[..., :count].sum(axis=1, keepdims=True).clip(1e-300))
            for run, level, trend in self._levels_and_trends(rows.take(own), len(asked)):
                level, trend = level[..., None], trend[..., None]
                alive = np.exp(np.exp(level + trend * clocks) @ -baseline[run])
                log_hazard[run, own] = level + trend * self.clock(times) + offset[run]
                survival[run, own] = alive[..., :count]
                restricted[run, own] = alive[..., count:] @ widths
        return SurvivalCurves(log_hazard, survival, restricted)


def _cumulated(baseline: _Steps, stratum: int, times: Array) -> Array:
    """``[draw, episode, time]``."""
    by_episode = []
    for cox, totals in baseline:
        first, stop = np.searchsorted(cox.event_strata, [stratum, stratum + 1])
        passed = np.searchsorted(cox.event_times[first:stop], times, "right")
        by_episode.append(np.where(passed > 0, totals[:, first + passed - 1], 0))
    return np.stack(by_episode, axis=1)
