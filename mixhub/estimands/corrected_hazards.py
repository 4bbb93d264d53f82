"""The doubly robust correction of a policy's effect on survival, made on the learner's hazard.

Follow-up to the time asked is cut into periods ``k``. With ``m_k`` the learner's cumulative hazard
in each, fitted without the row's fold, and ``b`` the columns of ``doubly_robust``,

    hazard_k(a, w) = m_k(a, w) exp(baseline_k + b(a, w)' slopes + trend * k * r(a, w))

is fitted by Poisson likelihood, and its curves are averaged under the policy and as observed.
``r`` is the weight that the policy gives a row, so the trend restores an effect that changes with
time. This is a targeted estimate (van der Laan and Rubin 2006) whose Riesz representer lies among
those columns. The residuals are those of the people at risk, so censoring and delayed entry need
no model and no inverse weights. Competing events have a hazard of their own, corrected likewise.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np
from scipy import sparse

from mixhub.estimands import population
from mixhub.numerics.descent import descend
from mixhub.numerics.follow_up import LifeTable
from mixhub.numerics.linear import invert, solve

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, Mask
    from mixhub.data.mixture import MixtureData, Rows
    from mixhub.fitting.fitted import Fitted

_MOST_PERIODS, _EVENTS_A_PERIOD = 10, 10
_STEPS = 40  # Of the sums over time that give a restricted mean and an incidence.
_FLOOR = 0.01  # Of a period's mean hazard. A learner's may be zero, which no factor could correct.


def period_ends(data: MixtureData, time: float) -> Array:
    """``[period]``, with equal shares of the events up to ``time``."""
    assert data.time is not None
    events = data.time[(data.outcome > 0) & (data.time <= time)]
    count = min(len(events) // _EVENTS_A_PERIOD, _MOST_PERIODS)
    inner = np.quantile(events, np.arange(1, count) / count, method="inverted_cdf")
    return np.union1d(inner[inner < events.max()], [time])


def cumulative_hazards(fitted: Fitted, rows: Rows, times: Array) -> Array:
    """``[cause, row, time]``: of the event, and of any competing events together."""
    alive = [fitted.survival(rows, times).survival.mean(axis=0)]
    if fitted.data.competing is not None:
        alive.append(fitted.incidence(rows, times, rough=True)["survival"].estimate)
    return np.diff(-np.log(np.clip(alive, 1e-300, 1)), axis=0, prepend=0)


def corrected_change(
    data: MixtureData, ends: Array, cumulative: Array, columns: Array
) -> dict[str, tuple[float, Array]]:
    """Each quantity's change under a policy, with each row's influence on it.

    ``cumulative [cause, arm, row, period]`` are the learner's hazards up to the periods' ``ends``,
    and ``columns [arm, row, column]`` end with ``r``. The arms are observed, and under the policy.
    """
    events = [data.outcome > 0] + ([] if data.competing is None else [data.competing > 0])
    learned = np.diff(cumulative, prepend=0).clip(0)
    learned += _FLOOR * learned[:, :1].mean(axis=2, keepdims=True) + 1e-12
    causes = [
        _Cause.of(data, event, ends, own, columns)
        for event, own in zip(events, learned, strict=True)
    ]
    share, found = population.shares(data), {}
    for name, (values, slopes) in _quantities(causes).items():
        means = values @ share
        logged = name.startswith("log_")
        signs = np.array([-1.0, 1.0]) / (means if logged else 1)
        influence = share * (signs @ (values - means[:, None]))
        for cause, slope in zip(causes, slopes, strict=True):
            influence += cause.influence(np.outer(signs, share)[..., None] * slope)
        found[name] = np.diff(np.log(means) if logged else means)[0], influence
    # A population's hazard is its density over its survival.
    (density, of_density), (alive, of_alive) = found.pop("log_density"), found.pop("log_alive")
    return found | {"log_hazard": (density - alive, of_density - of_alive)}


def _quantities(causes: list[_Cause]) -> dict[str, tuple[Array, list[Array]]]:
    """Each as ``[arm, row]``, with its slopes ``[arm, row, period]`` in each cause's log hazard.
    Those named for a log are logged once they have been averaged."""
    hazards, (own, *others) = [each.hazards for each in causes], causes
    alive = np.exp(-np.sum(hazards, axis=(0, -1)))
    density = alive * own.hazards[..., -1]
    of_density = [-density[..., None] * each for each in hazards]
    of_density[0][..., -1] += density
    found = {"log_density": (density, of_density)}
    found["log_alive"] = found["survival"] = alive, [-alive[..., None] * each for each in hazards]

    # The shares of each period's hazard that have gone by at the steps' ends, and in their middles.
    steps = np.union1d(np.linspace(0, own.clock.ends[-1], _STEPS + 1), own.clock.ends)
    gone = [each.clock.gone(np.r_[-np.inf, steps[1:]]) for each in causes]
    middle = [(each[1:] + each[:-1]) / 2 for each in gone]
    if not others:  # Survival is flat between the times that are recorded, if those are few.
        middle = [own.clock.gone((steps[1:] + steps[:-1]) / 2)]
    summands = np.exp(-sum(h @ m.T for h, m in zip(hazards, middle, strict=True)))
    rise = np.diff(gone[0], axis=0)
    direct = summands @ rise * own.hazards
    summands *= own.hazards @ rise.T if others else np.diff(steps)
    slopes = [-(summands @ m) * h for h, m in zip(hazards, middle, strict=True)]
    if others:
        slopes[0] += direct
    return found | {"incidence" if others else "restricted_mean": (summands.sum(axis=-1), slopes)}


class _Clock(NamedTuple):
    """Time within a period, measured by everyone's cumulative hazard. On the scale of age, an
    exposure that rises with age would otherwise take the credit for the hazard's rise within it."""

    table: LifeTable
    ends: Array

    def gone(self, times: Array) -> Array:
        """``[time, period]``: the share of each that lies up to and including these times."""
        edges = np.r_[0, self.table.nelson_aalen(self.ends)]
        passed = self.table.nelson_aalen(times)[:, None] - edges[:-1]
        return (passed / np.diff(edges).clip(1e-300)).clip(0, 1)


@attrs.frozen(eq=False, slots=False)
class _Cause:
    """One cause's corrected hazards at given ``coefficients``, with the baseline profiled out.

    ``learned`` is ``[arm, row, period]``, and ``events`` and ``at_risk`` are weighted ``[row,
    period]``. ``members [stratum, row]`` sums over baseline strata.
    """

    clock: _Clock
    learned: Array
    columns: Array
    events: Array
    at_risk: Array
    members: sparse.csr_array
    coefficients: Array

    @classmethod
    def of(
        cls, data: MixtureData, event: Mask, ends: Array, learned: Array, columns: Array
    ) -> _Cause:
        assert data.time is not None
        clock = _Clock(LifeTable.of(data.time, event, data.entry, data.weights), ends)
        # Those who fail at a tied time are at risk for half of it.
        left = np.where(event, np.nextafter(data.time, -np.inf), data.time)
        at_risk = (clock.gone(left) + clock.gone(data.time)) / 2
        if data.entry is not None:
            at_risk -= clock.gone(data.entry)
        events = event[:, None] & (ends.searchsorted(data.time)[:, None] == np.arange(len(ends)))
        weights, rows = data.weights[:, None] / data.weights.mean(), np.arange(len(data))
        members = sparse.csr_array((np.ones(len(data)), (data.baseline_codes(), rows)))
        columns = (columns - columns[0].mean(axis=0)) / columns[0].std(axis=0).clip(1e-12)
        start = np.zeros(columns.shape[-1])
        return cls(
            clock, learned, columns, weights * events, weights * at_risk, members, start
        ).maximised()

    def maximised(self) -> _Cause:
        def evaluate(point: Array) -> tuple[float, Array, _Cause]:
            there = attrs.evolve(self, coefficients=point)
            return *there.loss(), there

        def step(_: Array, local: tuple[float, Array, _Cause]) -> tuple[Array, float]:
            move = -solve(local[2].information, local[1])
            return move, -float(local[1] @ move)

        return descend(evaluate, step, self.coefficients, tolerance=1e-10).local[2]

    @functools.cached_property
    def over_time(self) -> Array:
        """``[period, column]``: what multiplies each column. Only the last changes with time."""
        factors = np.ones((self.events.shape[1], len(self.coefficients)))
        factors[:, -1] = np.linspace(-1, 1, len(factors))
        return factors

    @functools.cached_property
    def hazards(self) -> Array:
        """``[arm, row, period]``: the cumulative hazard of each whole period."""
        eta = self.columns @ (self.over_time * self.coefficients).T
        relative = self.learned * np.exp(eta.clip(-50, 50))
        total = (self.members @ (relative[0] * self.at_risk)).clip(1e-300)
        return relative * (self.members.T @ (self.members @ self.events / total))

    @functools.cached_property
    def expected(self) -> Array:
        return self.hazards[0] * self.at_risk

    @functools.cached_property
    def counts(self) -> Array:
        """``[stratum, period]`` of events; never zero, so that it can divide."""
        return (self.members @ self.events).clip(1e-300)

    @functools.cached_property
    def risk_set_means(self) -> Array:
        """``[stratum, period, column]``."""
        sums = [self.members.multiply(each) @ self.columns[0] for each in self.expected.T]
        return np.stack(sums, axis=1) * self.over_time / self.counts[..., None]

    def loss(self) -> tuple[float, Array]:
        """With its gradient. A unit ridge only keeps a separated column's slope finite."""
        fit = np.vdot(self.events, np.log(self.hazards[0].clip(1e-300)))
        score = ((self.events - self.expected) @ self.over_time * self.columns[0]).sum(axis=0)
        return self.coefficients @ self.coefficients / 2 - fit, self.coefficients - score

    @functools.cached_property
    def information(self) -> Array:
        columns, trend = self.columns[0], self.over_time[:, -1]
        total = (self.expected @ self.over_time * columns).T @ columns
        total[:, -1] = ((self.expected * trend) @ self.over_time * columns).T @ columns[:, -1]
        means = (self.risk_set_means * np.sqrt(self.counts)[..., None]).reshape(-1, len(total))
        return total - means.T @ means + np.eye(len(total))

    @functools.cached_property
    def left_out(self) -> Array:
        """``[row, period]``: each residual as it would be were its row left out."""
        pull = self.expected @ self.over_time * self.columns[0]
        for period, expected in enumerate(self.expected.T):
            pull -= expected[:, None] * (self.members.T @ self.risk_set_means[:, period])
        square = np.einsum("ij,ij->i", pull @ invert(self.information), pull)
        leverage = square / self.expected.sum(axis=1).clip(1e-300)
        return (self.events - self.expected) / (1 - leverage[:, None]).clip(1e-6)

    def influence(self, slopes: Array) -> Array:
        """``[row]``, on a sum whose ``slopes [arm, row, period]`` in the log hazards are given."""
        in_baseline = self.members @ slopes.sum(axis=0)
        gradient = (slopes @ self.over_time * self.columns).sum(axis=(0, 1))
        gradient -= np.tensordot(in_baseline, self.risk_set_means)
        direction = invert(self.information) @ gradient
        shared = in_baseline / self.counts - self.risk_set_means @ direction
        representer = self.columns[0] @ (self.over_time * direction).T + self.members.T @ shared
        return (representer * self.left_out).sum(axis=1)
