"""A likelihood's data as kernels take them, and the kernel of those that are a sum over rows."""

import math
from typing import NamedTuple

from mixhub.contract.arrays import Array, IntArray, Mask
from mixhub.numerics.compiled import kernel

GAUSSIAN, BINOMIAL, POISSON, COX, ORDINAL = range(5)


class State(NamedTuple):
    """A likelihood's data, with the same types for every kind so that kernels compile once.

    For Cox, the distinct event times of each stratum are numbered in order, and a row is at risk
    at ``first <= time < stop``. An event time takes one step under Breslow's rule and one per
    tied event under Efron's. For an ordinal outcome, ``first`` is the row's level, ``stop`` the
    threshold that is held at zero, and ``event_weight`` each level's weight. The last five fields
    are empty for the other kinds.
    """

    code: int
    outcome: Array
    weights: Array
    first: IntArray  # [row]
    stop: IntArray  # [row]
    steps: IntArray  # [time]
    event_weight: Array  # [time]
    opens: Mask  # [time]: the first of its stratum


@kernel
def rowwise_derivatives(state: State, eta: Array, gradient: Array, curvature: Array) -> float:
    code, outcome, weights = state.code, state.outcome, state.weights
    loss = 0.0
    for i in range(len(eta)):
        weight = weights[i]
        if weight == 0:
            gradient[i] = curvature[i] = 0.0
            continue
        if code == GAUSSIAN:
            mean, variance = eta[i], 1.0
            loss += weight * 0.5 * (outcome[i] - mean) ** 2
        elif code == BINOMIAL:
            odds = math.exp(-abs(eta[i]))
            likelier = 1 / (1 + odds)
            mean, variance = likelier if eta[i] > 0 else odds * likelier, odds * likelier**2
            loss += weight * (max(eta[i], 0.0) - math.log(likelier) - outcome[i] * eta[i])
        else:
            mean = variance = math.exp(eta[i])
            loss += weight * (mean - outcome[i] * eta[i])
        gradient[i] = weight * (mean - outcome[i])
        curvature[i] = weight * variance
    return loss
