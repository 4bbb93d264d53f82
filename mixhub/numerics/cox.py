"""Cox's (1972) partial likelihood. With each row's weighted risk r = w exp(eta),

    loss = sum over steps of weight * log(the risk set's total r) - sum over events of w eta.

An event time is one step under Breslow's (1974) rule. Under Efron's (1977), d tied events make d
steps, and at step j = 0 .. d - 1 each has lost j / d of its risk.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Self

import attrs
import numpy as np
from scipy import special

from mixhub.numerics import cox_kernels
from mixhub.numerics.likelihood_kernels import COX, State
from mixhub.numerics.likelihoods import Likelihood, _dots, _floats, weighted_gram

if TYPE_CHECKING:
    from collections.abc import Callable

    from mixhub.contract.arrays import Array, IntArray
    from mixhub.numerics.likelihoods import Expansion

_CELLS_AT_ONCE = 4_000_000


def _column_blocks(design: Array) -> list[slice]:
    """Few enough columns at a time that a biobank's design is not held once more."""
    width = max(_CELLS_AT_ONCE // max(len(design), 1), 8)
    return [slice(first, first + width) for first in range(0, design.shape[1], width)]


class Steps(NamedTuple):
    """The steps of a Cox baseline hazard, for risks relative to ``exp(shift)``."""

    shift: float
    risk: Array  # [row], weighted
    time: IntArray  # [step]: which event time
    weight: Array  # [step]: the events' weight
    total: Array  # [step]: the risk set's total risk
    means: Array  # [step, column]: the risk set's mean


@attrs.frozen(eq=False)
class CoxLikelihood(Likelihood):
    """The partial likelihood, with delayed entry and strata. At risk means entry < u <= time."""

    kind = "survival"
    code = COX
    link = "log"
    has_intercept = False
    profiled = True
    firth_weight = 2  # Set by simulation: Firth's own removes half a partial likelihood's bias.
    _kernel = staticmethod(cox_kernels.cox_derivatives)

    ties: str
    event_times: Array  # [time], ascending within stratum
    event_strata: IntArray  # [time]

    @classmethod
    def of_times(
        cls,
        time: Array,
        event: Array,
        weights: Array,
        entry: Array | None = None,
        strata: IntArray | None = None,
        ties: str = "efron",
    ) -> Self:
        moments, key, begins = None, _floats(time), entry
        if strata is not None:
            # One key orders the rows by stratum and then by time, however many strata there are.
            every = time if entry is None else np.r_[time, entry]
            moments, rank = np.unique(_floats(every), return_inverse=True)
            origin = strata * float(len(moments))
            key, begins = origin + rank[: len(time)], origin - 1
            if entry is not None:
                begins = origin + rank[len(time) :]
        times, stop = cox_kernels.number_times(key, _floats(event), key.argsort())
        first = np.zeros_like(stop) if begins is None else times.searchsorted(begins, "right")
        event_strata = np.zeros(len(times), dtype=np.int64)
        if moments is not None:
            event_strata, place = np.divmod(times.astype(np.int64), len(moments))
            times = moments[place]
        opens = np.diff(event_strata, prepend=-1) != 0
        # The steps and event weights are placeholders, which reweighted fills in.
        state = State(COX, _floats(event), weights, first, stop, stop, time, opens)
        return cls(state, ties, times, event_strata).reweighted(weights)

    def reweighted(self, weights: Array) -> Self:
        counted = (self.state.outcome > 0) & (weights > 0)
        time, times = self.state.stop[counted] - 1, len(self.event_times)
        tied = np.bincount(time, minlength=times)
        state = self.state._replace(
            weights=_floats(weights),
            steps=tied if self.ties == "efron" else np.minimum(tied, 1),
            event_weight=_floats(np.bincount(time, weights[counted], minlength=times)),
        )
        return attrs.evolve(self, state=state)

    def saturated_loss(self) -> float:
        """Breslow's, under either rule; only differences in deviance matter."""
        return float(special.xlogy(self.state.event_weight, self.state.event_weight).sum())

    @property
    def _step_events(self) -> Array:
        """``[step]``: its share of the weight of its time's events."""
        return np.repeat(self.state.event_weight / self.state.steps.clip(1), self.state.steps)

    def typical_risk_set(self) -> float:
        """The harmonic mean over events of the rows at risk, counted as by Kish (1965) if weighted.
        Rows' scores are correlated by about one over this."""
        totals, squares, _ = cox_kernels.sweep(self.state, self.weights, self.weights[:, None])
        events = self._step_events
        return float(events.sum() / max(events @ (squares[:, 0] / totals**2), 1e-300))

    def hazard_steps(self, totals: Array, rng: np.random.Generator | None) -> Array:
        """The baseline's steps, from their risk sets' ``totals [..., step]``: a draw from their
        gamma posterior, or without ``rng`` its mean."""
        events = self._step_events
        return (rng.gamma(events, size=totals.shape) if rng else events) / totals

    def steps(self, eta: Array, design: Array) -> Steps:
        state, risk = self.state, np.empty(len(eta))
        shift = cox_kernels.relative_risks(state, _floats(eta), risk)
        total, means, _ = cox_kernels.sweep(state, risk, _floats(design))
        means /= total[:, None]
        time = np.repeat(np.arange(len(state.steps)), state.steps)
        return Steps(shift, risk, time, self._step_events, total, means)

    def expansion(self, eta: Array, design: Array) -> Expansion:
        if design.size > _CELLS_AT_ONCE:  # One sweep would hold several copies of it.
            return super().expansion(eta, design)
        gradient, curvature = np.empty(len(eta)), np.empty(len(eta))
        loss, means = cox_kernels.expand(
            self.state, _floats(eta), _floats(design), gradient, curvature
        )
        return loss, gradient, lambda: weighted_gram(design, curvature) - means.T @ means

    def risk_set_means(self, eta: Array, design: Array) -> Array:
        return cox_kernels.risk_set_means(self.state, _floats(eta), _floats(design))

    def hessian_product(self, eta: Array) -> Callable[[Array], Array]:
        curvature, steps = self.derivatives(eta)[2], self.steps(eta, np.empty((len(eta), 0)))

        def times(change: Array) -> Array:
            totals = cox_kernels.risk_totals(self.state, steps.risk, change.reshape(-1, 1))
            return curvature * change - self.expected(steps, totals / steps.total[:, None])[:, 0]

        return times

    def martingale(self, steps: Steps, values: Array) -> Array:
        """``[row, column]``: the integral of ``values [step, column]`` against each row's
        weighted martingale, its event less its expected events."""
        hazard = steps.weight / steps.total
        return cox_kernels.compensated(self.state, steps.risk, hazard, _floats(values), 1.0)

    def expected(self, steps: Steps, values: Array) -> Array:
        """``[row, column]``: ``values [step, column]`` summed over each row's expected events."""
        hazard = -steps.weight / steps.total
        return cox_kernels.compensated(self.state, steps.risk, hazard, _floats(values), 0.0)

    def trace_gradient(self, eta: Array, design: Array) -> Array:
        # The sum over steps of each row's excess squared distance from the risk set's mean.
        steps, squares = self.steps(eta, design), _dots(design, design)
        mean_square = self.steps(eta, squares[:, None]).means[:, 0]
        shared = 2 * _dots(steps.means, steps.means) - mean_square
        counts, offsets = self.expected(steps, np.column_stack([np.ones(len(shared)), shared])).T
        crossed = sum(
            _dots(design[:, some], self.expected(steps, steps.means[:, some]))
            for some in _column_blocks(design)
        )
        return counts * squares + offsets - 2 * crossed

    def scores(self, eta: Array, design: Array) -> Array:
        steps, scores = self.steps(eta, design), super().scores(eta, design)
        for some in _column_blocks(design):
            scores[:, some] -= self.martingale(steps, steps.means[:, some])
        return scores
