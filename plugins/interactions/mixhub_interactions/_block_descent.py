"""The solver behind ``higlasso``: block descent on coefficients that are products of parameters.

Each design column's coefficient is the product of three entries of one parameter vector, whose
entry 0 is the constant 1. The loss is therefore quadratic in any one block of parameters. A block
b costs ``penalty * exp(-max|b| / sigma) * ||b||``, which is not convex: the solver goes downhill
from where it starts to a stationary point, a block at a time (Tseng and Yun 2009). This solves one
step of ``Descent``, and is compiled because a block has at most nine parameters.
"""

import numpy as np

from mixhub.numerics import VECTORISED, Array, IntArray, kernel

_WIDEST = 9


@kernel(fastmath=VECTORISED)
def descend_blocks(
    gram: Array,
    score: Array,
    factors: IntArray,
    starts: IntArray,
    penalties: Array,
    sigma: float,
    parameters: Array,
    tolerance: float,
    sweeps: int,
) -> bool:
    """Go downhill on ``d' gram d / 2 - score' d + cost``, d being the change in coefficients.

    ``factors`` [column, 3] indexes ``parameters``, and block k is its slice from ``starts[k]`` to
    ``starts[k + 1]``. ``parameters`` and ``score`` are updated in place until a sweep gains less
    than ``tolerance``. Returns whether that happened within ``sweeps``.
    """
    width, blocks = len(score), len(penalties)
    first, following = _chain_uses(factors, len(parameters))
    image = np.empty((_WIDEST, width))  # gram times the derivative of the coefficients
    hessian = np.empty((_WIDEST, _WIDEST))
    work = np.empty((6, _WIDEST))
    slope, before = work[4], work[5]
    derivative = np.empty(3 * width)
    for _ in range(sweeps):
        gain = 0.0
        for block in range(blocks):
            start, size = starts[block], starts[block + 1] - starts[block]
            values = parameters[start : start + size]
            strength, reach, norm = 0.0, 0.0, 0.0
            for a in range(size):
                slope[a], before[a] = 0.0, values[a]
                use = first[start + a]
                while use >= 0:
                    column, slot = use // 3, use % 3
                    derivative[use] = (
                        parameters[factors[column, (slot + 1) % 3]]
                        * parameters[factors[column, (slot + 2) % 3]]
                    )
                    slope[a] += derivative[use] * score[column]
                    reach += abs(derivative[use])
                    use = following[use]
                strength += slope[a] * slope[a]
                norm += abs(values[a])
            if reach == 0 or (norm == 0 and strength <= penalties[block] ** 2):
                for a in range(size):  # A pair that has lost a parent goes with it.
                    values[a] = 0.0
                continue

            for a in range(size):
                target = image[a]
                for j in range(width):
                    target[j] = 0.0
                use = first[start + a]
                while use >= 0:
                    scale, row = derivative[use], gram[use // 3]
                    if scale != 0:
                        for j in range(width):
                            target[j] += scale * row[j]
                    use = following[use]
                for b in range(a + 1):
                    total, use = 0.0, first[start + b]
                    while use >= 0:
                        total += derivative[use] * target[use // 3]
                        use = following[use]
                    hessian[a, b] = hessian[b, a] = total

            for _ in range(4):
                gained = _improve(values, hessian, slope, penalties[block], sigma, work)
                gain += gained
                if gained < tolerance:
                    break
            for a in range(size):
                moved, row = values[a] - before[a], image[a]
                for j in range(width):
                    score[j] -= moved * row[j]
        if gain <= tolerance:
            return True
    return False


@kernel
def block_cost(starts: IntArray, penalties: Array, sigma: float, parameters: Array) -> float:
    """The penalty on all blocks."""
    total = 0.0
    for block in range(len(penalties)):
        values = parameters[starts[block] : starts[block + 1]]
        total += penalties[block] * _weighted_norm(values, sigma)
    return total


@kernel
def _chain_uses(factors: IntArray, count: int) -> tuple[IntArray, IntArray]:
    """Linked lists of the places (3 * column + slot) where each parameter occurs."""
    first = np.empty(count, np.int64)
    following = np.empty(factors.size, np.int64)
    for parameter in range(count):
        first[parameter] = -1
    for use in range(factors.size):
        parameter = factors[use // 3, use % 3]
        following[use], first[parameter] = first[parameter], use
    return first, following


@kernel(fastmath=VECTORISED)
def _weighted_norm(values: Array, sigma: float) -> float:
    largest, squares = 0.0, 0.0
    for a in range(len(values)):
        largest = max(largest, abs(values[a]))
        squares += values[a] * values[a]
    return np.exp(-largest / sigma) * np.sqrt(squares)


@kernel(fastmath=VECTORISED)
def _improve(
    values: Array, hessian: Array, slope: Array, penalty: float, sigma: float, work: Array
) -> float:
    """One descent step in one block, updating ``values`` and ``slope``. Returns the gain.

    With the weight linearised and the Hessian bounded by a diagonal, the step is a group-lasso
    problem in which only the block's norm is unknown.
    """
    size = len(values)
    bound, linear, step, trial = work[0], work[1], work[2], work[3, :size]
    top, squares = 0, 0.0
    for a in range(size):
        squares += values[a] * values[a]
        if abs(values[a]) > abs(values[top]):
            top = a
        step[a] = np.sqrt(max(hessian[a, a], 1e-200))
    threshold = penalty * np.exp(-abs(values[top]) / sigma)
    cost = threshold * np.sqrt(squares)

    strength = 0.0
    for a in range(size):
        bound[a], linear[a] = 1e-200, slope[a]
        for b in range(size):
            bound[a] += abs(hessian[a, b]) * step[a] / step[b]
        if a == top:
            bound[a] += cost / sigma**2
            linear[a] += cost / sigma if values[a] > 0 else -cost / sigma
        linear[a] += bound[a] * values[a]
        strength += linear[a] * linear[a]

    norm = 0.0
    threshold = max(threshold, 1e-30 * penalty)
    if strength > threshold * threshold:
        for _ in range(50):  # Newton's method, which rises to this root from below.
            level, rate = 0.0, 0.0
            for a in range(size):
                inverse = 1 / (bound[a] * norm + threshold)
                share = (linear[a] * inverse) ** 2
                level += share
                rate += share * bound[a] * inverse
            rise = level * (np.sqrt(level) - 1) / rate
            norm += rise
            if rise <= 1e-8 * norm:
                break
    for a in range(size):
        step[a] = linear[a] * norm / (bound[a] * norm + threshold) - values[a]

    for _ in range(20):
        gain = cost
        for a in range(size):
            trial[a], linear[a] = values[a] + step[a], 0.0
            for b in range(size):
                linear[a] += hessian[a, b] * step[b]
            gain += step[a] * (slope[a] - linear[a] / 2)
        gain -= penalty * _weighted_norm(trial, sigma)
        if gain >= 0:
            for a in range(size):
                values[a] = trial[a]
                slope[a] -= linear[a]
            return gain
        for a in range(size):
            step[a] /= 2
    return 0.0
