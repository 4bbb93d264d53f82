"""The likelihoods of many resamples at once, where a call for each would cost more than its sums.

The resamples are laid end to end as one long sample, in which each has a Cox baseline of its own.
"""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub.numerics import CoxLikelihood, Likelihood

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from mixhub.numerics import Array

    # The total loss, its gradient [sample, row], and what gives the information [sample, ...].
    Expansions = tuple[float, Array, Callable[[], Array]]

_CACHED_CELLS = 100_000


def most_together(loss: Likelihood, design: Array) -> int:
    """How many samples are best fitted at once. Ordinal ones would share their thresholds."""
    if loss.profiled and type(loss) is not CoxLikelihood:
        return 1
    return max(_CACHED_CELLS // design.size, 1)


def batches(multipliers: Iterable[Array], size: int) -> Iterator[Array]:
    """``[sample, row]``, for up to ``size`` samples at a time."""
    remaining = iter(multipliers)
    while some := list(itertools.islice(remaining, size)):
        yield np.array(some, dtype=float)


def expansions(
    loss: Likelihood, design: Array, multipliers: Array | None
) -> Callable[[Array], Expansions]:
    """What expands the samples' losses about their coefficients ``[sample, column]``."""
    if multipliers is not None and len(multipliers) > 1:
        return _EndToEnd.of(loss, design, multipliers)
    own = loss if multipliers is None else loss.reweighted(loss.weights * multipliers[0])

    def alone(coefficients: Array) -> Expansions:
        total, gradient, information = own.expansion(design @ coefficients[0], design)
        return total, gradient[None], lambda: information()[None]

    return alone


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

        def information() -> Array:
            found = (np.ascontiguousarray(design.T) * curvature.reshape(count, 1, -1)) @ design
            if not loss.profiled:
                return found
            steps = loss.state.steps.reshape(count, -1).sum(axis=1)
            means = np.zeros((count, steps.max(), design.shape[1]))
            long = loss.risk_set_means(eta.ravel(), np.tile(design, (count, 1)))
            means[np.arange(steps.max()) < steps[:, None]] = long
            return found - means.mT @ means

        return total, gradient.reshape(eta.shape), information
