"""The likelihoods of many resamples at once.

A call for each small resample would cost more than its sums. So those are laid end to end as one
long sample, in which each has a Cox baseline of its own.
"""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from mixhub.numerics import CoxLikelihood, Likelihood

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from mixhub.numerics import Array, Mask

    # The total loss, its gradient [sample, row], and what gives some samples' information.
    Expansions = tuple[float, Array, Callable[[Mask], Array]]

_CELLS_AT_ONCE = 200_000
_SMALL = 8000  # Cells of a design.


def most_together(design: Array) -> int:
    """How many samples are best fitted at once."""
    return max(_CELLS_AT_ONCE // (design.size + design.shape[1] ** 2), 1)


def batches(multipliers: Iterable[Array], size: int) -> Iterator[Array]:
    """``[sample, row]``, for up to ``size`` samples at a time."""
    remaining = iter(multipliers)
    while some := list(itertools.islice(remaining, size)):
        yield np.array(some, dtype=float)


def expansions(
    loss: Likelihood, design: Array, multipliers: Array | None
) -> Callable[[Array], Expansions]:
    """What expands the samples' losses about their coefficients ``[sample, column]``."""
    if multipliers is None:
        return _Apart([loss], design)
    # End to end, ordinal samples would share their thresholds.
    if design.size > _SMALL or (loss.profiled and type(loss) is not CoxLikelihood):
        return _Apart([loss.reweighted(loss.weights * each) for each in multipliers], design)
    return _EndToEnd.of(loss, design, multipliers)


@attrs.frozen(eq=False)
class _Apart:
    """``known`` holds each sample's latest coefficients and expansion, for those that rest."""

    losses: list[Likelihood]
    design: Array
    known: dict[int, tuple[bytes, Any]] = attrs.field(factory=dict)

    def __call__(self, coefficients: Array) -> Expansions:
        for k, (loss, own) in enumerate(zip(self.losses, coefficients, strict=True)):
            if k not in self.known or self.known[k][0] != own.tobytes():
                self.known[k] = own.tobytes(), loss.expansion(self.design @ own, self.design)
        totals, gradients, lazy = zip(*(each[1] for each in self.known.values()), strict=True)

        def information(wanted: Mask) -> Array:
            return np.array([each() for each in itertools.compress(lazy, wanted)])

        return sum(totals), np.array(gradients), information


@attrs.frozen(eq=False)
class _EndToEnd:
    loss: Likelihood
    design: Array

    @classmethod
    def of(cls, loss: Likelihood, design: Array, multipliers: Array) -> _EndToEnd:
        state, count = loss.state, len(multipliers)
        outcome, weights = np.tile(state.outcome, count), (multipliers * state.weights).ravel()
        if not isinstance(loss, CoxLikelihood):
            return cls(Likelihood.of(loss.kind, outcome, weights), design)
        earlier = len(state.steps) * np.arange(count)[:, None]
        state = state._replace(
            outcome=outcome,
            first=(state.first + earlier).ravel(),
            stop=(state.stop + earlier).ravel(),
            opens=np.tile(state.opens, count),
        )
        long = attrs.evolve(loss, state=state, event_times=np.tile(loss.event_times, count))
        return cls(long.reweighted(weights), design)

    def __call__(self, coefficients: Array) -> Expansions:
        loss, design, count = self.loss, self.design, len(coefficients)
        eta = coefficients @ design.T
        if loss.profiled:  # Else one sample's large risks would make another's underflow.
            counted = loss.weights.reshape(eta.shape) > 0
            eta -= eta.max(axis=1, keepdims=True, where=counted, initial=eta.min())
        total, gradient, curvature = loss.derivatives(eta.ravel())

        def information(wanted: Mask) -> Array:
            own = curvature.reshape(count, 1, -1)[wanted]
            found = (np.ascontiguousarray(design.T) * own) @ design
            if not loss.profiled:
                return found
            steps = loss.state.steps.reshape(count, -1).sum(axis=1)
            means = np.zeros((count, steps.max(), design.shape[1]))
            long = loss.risk_set_means(eta.ravel(), np.tile(design, (count, 1)))
            means[np.arange(steps.max()) < steps[:, None]] = long
            return found - (means.mT @ means)[wanted]

        return total, gradient.reshape(eta.shape), information
