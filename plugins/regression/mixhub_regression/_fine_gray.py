"""Fine and Gray's (1999) regression of the subdistribution hazard, in linear time.

    cumulative incidence by t = 1 - exp(-baseline(t) * exp(x' b))

Someone with a competing event at s stays in the risk set at a later t, with the weight
G(t-) / G(s-), where G is the Kaplan-Meier curve of censoring. That is a factor of t times a factor
of s, so running sums replace the row for each person and time (Kawaguchi et al. 2021).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np

from mixhub import NotApplicable, SurvivalCurves
from mixhub.numerics import (
    BasisModel,
    CentredDesign,
    LifeTable,
    Likelihood,
    center_columns,
    identified_fit,
    require_enough_rows,
)

from ._linear import linear_terms

if TYPE_CHECKING:
    from collections.abc import Callable

    from mixhub import MixtureData, Rows
    from mixhub.numerics import Array, IntArray


def _totals(values: Array, place: IntArray, places: int) -> Array:
    """``[place, column]`` from ``values [row, column]``."""
    return np.column_stack([np.bincount(place, column, places) for column in values.T])


def _running(values: Array) -> Array:
    """``[k, column]``: the sum of the first k rows."""
    return np.vstack([np.zeros(values.shape[1]), np.cumsum(values, axis=0)])


def _remaining(values: Array) -> Array:
    """``[k, column]``: the sum of all but the first k rows."""
    return _running(values[::-1])[::-1]


class Censoring(NamedTuple):
    """The life ``table`` of censoring, how many of its times each row ``reached``, and the weight
    of each row that was ``censored``. An event at a tie is still at risk of censoring."""

    table: LifeTable
    reached: IntArray
    censored: Array


@attrs.frozen(eq=False)
class SubdistributionLikelihood(Likelihood):
    """The weighted partial likelihood, with Breslow's rule for ties."""

    link = "log"
    has_intercept = False
    profiled = True

    times: Array  # [time]: of the events
    events: Array  # [time]: their weight
    followed: Array  # [time]: G(t-)
    reached: IntArray  # [row]: how many of the times it was seen at
    lingering: Array  # [row]: 1 / G(s-) after a competing event, and otherwise 0
    censoring: Censoring

    @classmethod
    def of_data(cls, data: MixtureData) -> SubdistributionLikelihood:
        assert data.time is not None and data.competing is not None
        time, event, weights = data.time, data.outcome > 0, data.weights
        censored = ~event & (data.competing == 0)
        lost = LifeTable.of(time, censored, weights=weights)
        times, which = np.unique(time[event], return_inverse=True)
        followed = lost.kaplan_meier()
        return cls(
            Likelihood.of("binary", data.outcome, weights).state,
            times,
            np.bincount(which, weights[event]),
            followed[lost.times.searchsorted(times)],
            times.searchsorted(time, "right"),
            (data.competing > 0) / followed[lost.times.searchsorted(time)],
            Censoring(lost, lost.times.searchsorted(time, "right"), weights * censored),
        )

    def risk_totals(self, values: Array) -> Array:
        """``[time, column]``: sums of ``values [row, column]`` over the weighted risk sets."""
        places = len(self.times) + 1
        seen = _remaining(_totals(values, self.reached, places))[1:-1]
        gone = _running(_totals(values * self.lingering[:, None], self.reached, places))[1:-1]
        return seen + gone * self.followed[:, None]

    def exposed(self, rises: Array) -> Array:
        """``[row, column]``: ``rises [time, column]`` summed over its weighted time at risk."""
        later = _remaining(rises * self.followed[:, None])
        return _running(rises)[self.reached] + self.lingering[:, None] * later[self.reached]

    def risks(self, eta: Array) -> tuple[Array, Array]:
        """Each row's weighted risk, relative to the greatest, and each risk set's total."""
        risk = self.weights * np.exp(eta - eta.max())
        return risk, self.risk_totals(risk[:, None])[:, 0].clip(1e-300)

    def means(self, eta: Array, design: Array) -> Array:
        risk, total = self.risks(eta)
        return self.risk_totals(risk[:, None] * design) / total[:, None]

    def derivatives(self, eta: Array) -> tuple[float, Array, Array]:
        (risk, total), events = self.risks(eta), self.weights * self.state.outcome
        expected = risk * self.exposed((self.events / total)[:, None])[:, 0]
        loss = self.events @ np.log(total) - events @ (eta - eta.max())
        return float(loss), expected - events, expected

    def risk_set_means(self, eta: Array, design: Array) -> Array:
        return self.means(eta, design) * np.sqrt(self.events)[:, None]

    def scores(self, eta: Array, design: Array) -> Array:
        means = self.means(eta, design)
        return self.influence(eta, design, np.ones_like(means)) - self.influence(
            eta, np.ones_like(design), means
        )

    def influence(self, eta: Array, by_row: Array, by_time: Array) -> Array:
        """``[row, column]``: each row's part in the sum of ``by_row`` times the integral of
        ``by_time`` against the martingales, directly and through the estimate of G."""
        risk, total = self.risks(eta)
        rises = by_time * (self.events / total)[:, None]
        events = (self.weights * self.state.outcome)[:, None] * by_time[self.reached - 1]
        direct = by_row * (events - risk[:, None] * self.exposed(rises))
        # A censoring at u lowers the weights, from u on, of the competing events before u.
        table, reached, censored = self.censoring
        lingering = by_row * (risk * self.lingering)[:, None]
        earlier = _running(_totals(lingering, reached, len(table.times) + 1))[1:-1]
        later = _remaining(rises * self.followed[:, None])[self.times.searchsorted(table.times)]
        change = earlier * later / table.at_risk[:, None]
        expected = _running(change * (table.events / table.at_risk)[:, None])[reached]
        own = np.vstack([np.zeros(change.shape[1]), change])[reached]
        return direct + censored[:, None] * own - self.weights[:, None] * expected


@attrs.frozen(eq=False, kw_only=True)
class FineGrayModel(BasisModel):
    """``design`` holds the fitted rows, for the baseline."""

    design: CentredDesign

    def survival(
        self, rows: Rows, times: Array, directions: Callable[[Array], Array]
    ) -> SurvivalCurves:
        """One minus the cumulative incidence. ``directions`` turns influence into tangents."""
        loss, columns = self.design.loss, self.design.columns
        assert isinstance(loss, SubdistributionLikelihood)
        eta = columns @ self.coefficients
        per_event = (loss.times[:, None] <= times) / loss.risks(eta)[1][:, None]
        baseline, terms = loss.events @ per_event, self.gradient(rows) - self.design.center
        risk = np.exp(terms @ self.coefficients - eta.max())[:, None]
        log_hazard = self.predict(rows)[:, None] + np.zeros(len(times))
        spared = np.exp(-risk * baseline)
        if self.influence is None:
            return SurvivalCurves(log_hazard[None], spared[None])
        own = loss.influence(eta, np.ones((len(eta), len(times))), per_event)
        own -= self.influence @ (loss.means(eta, columns).T * loss.events @ per_event)
        slopes, levels = np.hsplit(directions(np.hstack([self.influence, own])), [terms.shape[1]])
        changes = (slopes @ terms.T)[..., None] + np.zeros(len(times))
        falls = spared * risk * (changes * baseline + levels[:, None])
        return SurvivalCurves(
            np.concatenate([log_hazard[None], changes]),
            np.concatenate([spared[None], -falls]),
            linearised=bool(len(slopes)),
        )


def fit_fine_gray(data: MixtureData, *, intervals: bool) -> FineGrayModel:
    if data.competing is None:
        raise NotApplicable(
            "'fine_gray' is for competing risks. Name the competing events in competing=, or use "
            "'cox' if there are none."
        )
    terms = linear_terms(data)
    columns = terms.design(data, intercept=False)
    require_enough_rows(data, columns.shape[1])
    loss = SubdistributionLikelihood.of_data(data)
    design = CentredDesign(data, loss, columns, center_columns(columns, intercept=False))
    model, solution = identified_fit(terms, design, ties="breslow")
    if intervals:
        errors = design.errors(solution.eta, solution.inverse(), 1.0, robust=True)
        model = attrs.evolve(model, **errors)
    return FineGrayModel(**attrs.asdict(model, recurse=False), design=design)
