"""Survival from any learner of binary outcomes, through person-period rows.

The default recipe, ``at_risk``, gives each subject a row with outcome 0 for each bin, weighted by
the share of the bin spent at risk, and each event a row with outcome 1. The odds of those rows are
events over time at risk, so the learner's odds are a hazard and their ratios are hazard ratios,
whatever the bins' width, censoring or entry (the case-base idea of Hanley and Miettinen 2009).

With delayed entry, people are at risk in different parts of a bin, and on the scale of age an
exposure that rises with age would take the credit for the hazard's rise within it. Time at risk is
then measured by a Cox model's baseline hazard and not by the clock, as in the Poisson form of that
model (Whitehead 1980). Being a weight, this adjusts every learner alike.

The ``published`` recipe is that of Mayer et al. (2025).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

import attrs
import numpy as np
from scipy import special

from mixhub.contract.errors import MixhubError, NotApplicable
from mixhub.contract.records import Note
from mixhub.estimands.score import default_score
from mixhub.estimands.spread import Spread, Tangents
from mixhub.estimands.survival import SurvivalCurves, widths_before
from mixhub.fitting.subset import Wrapped
from mixhub.numerics import CoxLikelihood, center_columns, likelihood, newton
from mixhub.numerics.follow_up import time_bins
from mixhub.numerics.limits import require_memory, require_size
from mixhub.numerics.links import LINKS

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, IntArray
    from mixhub.data.mixture import MixtureData, Rows

AnyRows = TypeVar("AnyRows", bound="Rows")

_PARTS_OF_A_BIN = 4


@attrs.frozen(eq=False)
class Periods:
    """Bins ``(lower, upper]`` of follow-up, from ``origin``, the first entry.

    ``steps [column, 2]`` are the baseline stratum and bin at which each of time's columns turns on.
    ``final`` says that time stops at the last edge. ``baseline [2, step]`` holds the event times
    and the cumulative hazard by which time is measured, if there is delayed entry.
    """

    origin: float
    upper: Array
    steps: IntArray
    published: bool
    final: bool
    baseline: Array | None

    @classmethod
    def of(
        cls, data: MixtureData, bins: int | tuple[float, ...] | None, published: bool
    ) -> Periods:
        assert data.time is not None
        events = data.time[data.outcome > 0]
        if isinstance(bins, tuple):
            upper = np.array(bins)
        elif published:
            upper = time_bins(data.time, bins or 5)
        else:
            # A hazard ratio is constant within a bin, so more events earn narrower bins.
            bins = bins or int(np.clip(np.cbrt(len(events)), 10, 20))
            upper = time_bins(events, bins, method="inverted_cdf")
            upper[-1] = data.time.max()
        origin = 0.0 if data.entry is None else float(data.entry.min())
        upper = np.unique(upper[upper > origin])
        if not len(upper):
            raise MixhubError(f"time_bins needs an edge after the first entry, at {origin:g}.")
        baseline = None if data.entry is None else _baseline_hazard(data)
        periods = cls(
            origin, upper, np.empty((0, 2), int), published, isinstance(bins, tuple), baseline
        )
        return attrs.evolve(periods, steps=periods._steps(data))

    def _steps(self, data: MixtureData) -> IntArray:
        """A bin in which one stratum has no events shares that stratum's level in the next or
        last bin that has some, or its hazard there would be zero."""
        assert data.time is not None
        strata, bins = data.baseline_codes(), len(self.upper)
        events = np.zeros((strata.max() + 1, bins + 1))
        np.add.at(events, (strata, self.holding(data.time)), data.outcome)
        seen = (events[:, :bins] > 0) | self.published
        if self.final and not seen.any(axis=0).all():
            empty = seen.any(axis=0).argmin()
            raise MixhubError(
                f"No event falls between times {self.lower[empty]:g} and {self.upper[empty]:g}. "
                "Give fewer or wider time_bins."
            )
        starts = seen & (np.cumsum(seen, axis=1) > 1)
        starts[np.unique(strata), 0] = True
        return np.argwhere(starts)[1:]  # The first is the intercept.

    @property
    def lower(self) -> Array:
        return np.r_[self.origin, self.upper[:-1]]

    def share(self, start: Array, end: Array, period: IntArray | slice = slice(None)) -> Array:
        """How much of a bin lies between these times; not positive if none does."""
        lower, upper = self.lower[period], self.upper[period]
        start, end = np.maximum(lower, start), np.minimum(upper, end)
        if self.baseline is not None:
            times, cumulative = self.baseline[0], np.r_[0, self.baseline[1]]
            start, end, lower, upper = (
                cumulative[np.searchsorted(times, each * (1 + 1e-12), side="right")]
                for each in (start, end, lower, upper)
            )
        return (end - start) / (upper - lower)

    def holding(self, times: Array) -> IntArray:
        """The bin of each time, allowing for rounding in a time that is meant to be an edge."""
        return np.searchsorted(self.upper * (1 + 1e-12), times)

    def grid(self, end: float) -> Array:
        """The bins' edges before ``end``, and more where the hazard changes within a bin."""
        parts = 1 if self.baseline is None else _PARTS_OF_A_BIN
        edges = np.linspace(self.lower, self.upper, parts + 1).ravel()
        return np.union1d(edges[edges < end], [self.origin])

    def at(self, rows: AnyRows, subject: IntArray, period: IntArray) -> AnyRows:
        """These subjects in these bins. Time enters as steps, which span the same space as
        indicators and also keep their order for a tree or a hinge."""
        stratum, first = self.steps.T
        steps = (period[:, None] >= first) & (rows.baseline_codes()[subject, None] == stratum)
        return attrs.evolve(
            rows.take(subject),
            covariates=np.hstack([rows.covariates[subject], steps], dtype=float),
            period=self.upper[period],
            baseline_strata=None,
        )

    def expand(self, data: MixtureData, rng: np.random.Generator | None = None) -> MixtureData:
        """Binary person-period data. With ``rng``, for a learner that takes no weights, a partial
        bin is kept whole with probability equal to its share, which has the same expectation."""
        assert data.time is not None
        bins = len(self.upper)
        width = (data.covariates.shape[1] + len(self.steps)) // 2
        require_size(len(data) * bins, width, "Give fewer time_bins")
        last = self.holding(data.time)
        event = (data.outcome > 0) & (last < bins)
        if self.published:
            if data.entry is not None:
                raise NotApplicable(
                    "time_recipe='published' ignores delayed entry. Use the default recipe."
                )
            subject, period = np.nonzero(np.arange(bins) <= last[:, None])
            outcome, share = event[subject] & (period == last[subject]), np.ones(len(subject))
        else:
            entry = np.zeros(len(data)) if data.entry is None else data.entry
            at_risk = self.share(entry[:, None], data.time[:, None])
            if rng is not None:
                chance = rng.random((data.position.max() + 1, bins))[data.position]
                at_risk = (chance < at_risk).astype(float)
            # Each bin has two places, at risk and event, so that a subject's rows stay in order.
            shares = np.stack([at_risk, event[:, None] & (np.arange(bins) == last[:, None])], 2)
            subject, period, outcome = np.nonzero(shares > 0)
            share = shares[subject, period, outcome]
        columns = data.exposures.shape[1] + data.covariates.shape[1] + len(self.steps)
        require_memory(
            len(subject) * columns,
            f"{len(subject):,} person-periods by {columns:,} columns",
            "Give fewer time_bins, or choose exposures first with screen=.",
        )
        expanded = self.at(data, subject, period)
        where = "" if data.baseline_strata is None else " in stratum {}"
        names = [f"time>{self.lower[k]:.6g}{where.format(stratum)}" for stratum, k in self.steps]
        return attrs.evolve(
            expanded,
            kind="binary",
            outcome=outcome.astype(float),
            weights=data.weights[subject] * share,
            time=None,
            entry=None,
            covariate_names=(*data.covariate_names, *names),
            typical=np.r_[data.typical, np.zeros(len(names))],
            period_columns=len(names),
        )


def _baseline_hazard(data: MixtureData) -> Array:
    """Breslow's estimate from a Cox model with a line in every column, if the events can carry it.

    Without the exposures, it would absorb that part of their effect which goes with time.
    """
    cox = likelihood(attrs.evolve(data, baseline_strata=None), "breslow")
    assert isinstance(cox, CoxLikelihood)
    design = np.hstack([data.covariates, data.exposures])
    if design.shape[1] > data.outcome.sum() / 2:
        design = data.covariates.copy()
    center_columns(design, intercept=False)
    eta = np.zeros(len(data))
    if design.shape[1]:
        # A unit ridge on standardised columns, which only keeps a separated one finite.
        eta = newton(cox, design, penalty=np.diag(design.var(axis=0))).eta
    steps = cox.steps(eta, design[:, :0])
    return np.array([cox.event_times, np.cumsum(steps.weight / steps.total)])


@attrs.frozen(eq=False, slots=False)
class DiscreteTimeFit(Wrapped):
    """A survival fit made of a binary one."""

    periods: Periods

    @property
    def link(self) -> str:
        return "log"

    @property
    def notes(self) -> tuple[str, ...]:
        notes = *super().notes, f"Fitted through {len(self.periods.upper)} bins of time."
        if self.periods.published:
            caveat = "Under the published recipe its hazard ratio is a ratio of probabilities."
            return *notes, Note(caveat, "caution")
        return notes

    @property
    def proportional(self) -> bool:
        return False

    def _crossed(self, rows: Rows, bins: int) -> Rows:
        subject, period = np.divmod(np.arange(len(rows) * bins), bins)
        return self.periods.at(rows.as_rows(), subject, period)

    def _hazards(self, eta: Spread) -> tuple[Spread, Spread]:
        """The log hazard that is reported, and the cumulative hazard of a whole bin."""
        link = LINKS[self.inner.link]
        risk = eta.map(link.inverse, link.slope)
        if not self.periods.published:
            log_odds = eta if self.inner.link == "logit" else risk.logit()
            return log_odds, log_odds.exp()
        whole = risk.map(
            lambda p: -np.log1p(-p.clip(0, 1 - 1e-15)), lambda p: 1 / (1 - p.clip(0, 1 - 1e-15))
        )
        return risk.log(), whole

    def predict(self, rows: Rows) -> Array:
        """The log cumulative hazard over all bins."""
        bins = len(self.periods.upper)
        eta = self.inner.predict(self._crossed(rows, bins)).reshape(1, len(rows), bins)
        return self._hazards(Spread(eta))[1].linear(lambda v: v.sum(axis=2)).log().estimate

    def score(self, rows: Rows, part: str = "total") -> Array:
        return default_score(self, self.data, rows, part)

    def survival(
        self, rows: Rows, times: Array, tangents: Tangents = Tangents.NONE
    ) -> SurvivalCurves:
        upper = self.periods.upper
        holding = self.periods.holding(times)
        if self.periods.final and holding.max() == len(upper):
            raise MixhubError(
                f"time={max(times):g} is beyond the last of the time_bins, {upper[-1]:g}. "
                "Ask for an earlier time, or add an edge."
            )
        # A resample may end a little before the time that was asked of the full data.
        holding = np.minimum(holding, len(upper) - 1)
        bins = int(holding.max()) + 1
        eta = self.inner.link_values(self._crossed(rows, bins), tangents)
        log_hazard, whole = self._hazards(eta.linear(lambda v: v.reshape(len(v), len(rows), bins)))
        # The hazard is taken as constant within each of these intervals.
        edges = np.union1d(self.periods.grid(times.max()), times.clip(self.periods.origin))
        period = np.minimum(self.periods.holding(edges[1:]), bins - 1)
        share = self.periods.share(edges[:-1], edges[1:], period).clip(0)
        gained = whole.linear(lambda v: v[..., period] * share)
        before = edges[1:, None] <= times
        entering = gained.linear(lambda v: v - np.cumsum(v, axis=2)).exp()
        restricted = (entering * mean_survival(gained)).values @ widths_before(edges, times)
        # Nobody is at risk before the first entry.
        restricted[: 1 if eta.linearised else None] += np.minimum(times, self.periods.origin)
        return SurvivalCurves(
            log_hazard.values[..., holding],
            gained.linear(lambda v: -v @ before).exp().values,
            restricted,
            eta.linearised,
        )


def mean_survival(cumulative: Spread) -> Spread:
    """Mean survival over an interval of constant hazard, from the hazard that it accumulates."""
    return cumulative.map(
        lambda h: special.exprel(-h),
        lambda h: np.where(h > 1e-6, (np.exp(-h) - special.exprel(-h)) / h.clip(1e-6), -0.5),
    )
