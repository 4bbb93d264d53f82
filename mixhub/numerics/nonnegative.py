"""Non-negative least squares, by the active-set method of Lawson and Hanson (1974).

Minimise d' G d / 2 - s' d + c' a over amounts a >= 0, where d is the change in the coefficients
that a mixture of *atoms* gives. An atom is a sum of a few columns, each of a fixed size, at a cost
c a unit. In plain non-negative least squares it is one column, and costs nothing.

SciPy's nnls takes no Gram matrix, free columns or start, and a fit makes thousands of calls.
"""

import math

import numpy as np

from mixhub.contract.arrays import Array, IntArray
from mixhub.numerics.compiled import VECTORISED, kernel, subkernel
from mixhub.numerics.linear import ALIASED

#: ``columns [atom, slot]``, their ``sizes [atom, slot]``, and ``costs [atom]``.
Atoms = tuple[IntArray, Array, Array]
#: Which atoms are ``active``, their ``signed`` sizes ``[active, slot]``, and their ``amounts``.
Mixture = tuple[IntArray, Array, Array]
# The upper Cholesky factor of the mixture's Gram matrix, then work space [active] and [column].
_Room = tuple[Array, Array, Array]


def nonnegative_quadratic(gram: Array, right: Array, free: int, x: Array) -> None:
    """Minimise ``x' gram x / 2 - right' x`` with ``x[free:] >= 0``, in place from a feasible ``x``.

    A column that the others determine becomes zero. All three arrays may have a first dimension
    more, for many problems at once.
    """
    size = x.shape[-1]
    grams = np.ascontiguousarray(gram, dtype=float).reshape(-1, size, size)
    scores = np.array(right, dtype=float, order="C", ndmin=2)
    found, ones = np.array(x, dtype=float, order="C", ndmin=2), np.ones((size + 1, 1))
    atoms = np.arange(size).reshape(-1, 1), ones, np.zeros(size)
    mixture = np.empty(size + 1, np.int64), ones, np.empty(size + 1)
    tolerances = 1e-13 * np.abs(scores).max(axis=1)
    _solve_each(grams, scores, free, found, atoms, mixture, _room(size + 1, size), tolerances)
    x[...] = found.reshape(x.shape)


def mix_atoms(
    gram: Array, score: Array, atoms: Atoms, mixture: Mixture, count: int, tolerance: float
) -> int:
    """Move to the best mixture of ``atoms`` whose columns may each take either sign.

    Its first ``count`` rows are in use. It and ``score`` are updated in place, and the new count is
    returned. Atoms that overlap stall coordinate descent; here each costs about one step.
    """
    return _mix(gram, score, atoms, mixture, count, _room(len(mixture[2]), len(score)), tolerance)


def _room(capacity: int, width: int) -> _Room:
    # Kernels that allocate nothing take far less time to compile.
    return np.empty((capacity, capacity)), np.empty(capacity), np.zeros(width)


@kernel(fastmath=VECTORISED)
def _solve_each(
    grams: Array,
    scores: Array,
    free: int,
    found: Array,
    atoms: Atoms,
    mixture: Mixture,
    room: _Room,
    tolerances: Array,
) -> None:
    (active, ones, amounts), (factor, work, _) = mixture, room
    for problem in range(len(found)):
        gram, score, x = grams[problem], scores[problem], found[problem]
        count = unbounded = np.int64(0)  # A literal would have _append compiled twice.
        for j in range(len(x)):
            if j < free or x[j] > 0:
                active[count], amounts[count] = j, x[j]
                if _append(factor, count, gram, atoms[0], active, ones, work):
                    count, unbounded = count + 1, unbounded + (j < free)
                    for k in range(len(x)):
                        score[k] -= x[j] * gram[j, k]
            x[j] = 0.0
        tolerance = tolerances[problem]
        count = _active_set(gram, score, atoms, mixture, count, room, unbounded, False, tolerance)
        for i in range(count):
            x[active[i]] = amounts[i]


@kernel(fastmath=VECTORISED)
def _mix(
    gram: Array,
    score: Array,
    atoms: Atoms,
    mixture: Mixture,
    count: int,
    room: _Room,
    tolerance: float,
) -> int:
    for i in range(count):
        _append(room[0], i, gram, atoms[0], mixture[0], mixture[1], room[1])
    return _active_set(gram, score, atoms, mixture, count, room, 0, True, tolerance)


@kernel(inline="always")  # Or it would be optimised twice: alone, and again in its caller.
def _active_set(
    gram: Array,
    score: Array,
    atoms: Atoms,
    mixture: Mixture,
    count: int,
    room: _Room,
    unbounded: int,
    either_sign: bool,
    tolerance: float,
) -> int:
    """The first ``unbounded`` amounts may be negative."""
    (columns, sizes, costs), (active, signed, amounts) = atoms, mixture
    capacity, width, slots = len(amounts), len(score), columns.shape[1]
    factor, step, change = room
    for _ in range(50 * capacity):
        for i in range(count):
            step[i] = -costs[active[i]]
            for slot in range(slots):
                step[i] += signed[i, slot] * score[columns[active[i], slot]]
        _solve_transposed(factor, count, step)
        for i in range(count - 1, -1, -1):
            row, known = factor[i, i + 1 : count], step[i + 1 : count]
            total = 0.0
            for j in range(len(row)):
                total += row[j] * known[j]
            step[i] = (step[i] - total) / factor[i, i]

        length, leaving = 1.0, -1
        for i in range(unbounded, count):
            if amounts[i] + length * step[i] < 0:
                length, leaving = -amounts[i] / step[i], i
        for i in range(count):
            amounts[i] = max(amounts[i] + length * step[i], 0.0 if i >= unbounded else -np.inf)
            for slot in range(slots):
                change[columns[active[i], slot]] += length * step[i] * signed[i, slot]
        for column in range(width):
            moved, row = change[column], gram[column]
            if moved != 0:
                for j in range(width):
                    score[j] -= moved * row[j]
                change[column] = 0.0

        if leaving >= 0:
            count -= 1
            for i in range(leaving, count):
                active[i], amounts[i] = active[i + 1], amounts[i + 1]
                for slot in range(slots):
                    signed[i, slot] = signed[i + 1, slot]
            _remove(factor, count, leaving)
            continue

        entering, best = -1, tolerance
        for atom in range(len(costs)):
            gain = -costs[atom]
            for slot in range(slots):
                slope = score[columns[atom, slot]]
                gain += sizes[atom, slot] * (abs(slope) if either_sign else slope)
            if gain > best:
                entering, best = atom, gain
        if entering < 0 or count == capacity:
            break
        active[count], amounts[count] = entering, 0.0
        for slot in range(slots):
            sign = 1.0 if score[columns[entering, slot]] >= 0 else -1.0
            signed[count, slot] = sign * sizes[entering, slot]
        if not (_append(factor, count, gram, columns, active, signed, step) or either_sign):
            break  # The best column adds nothing, so every gain left is rounding error.
        count += 1
    return count


@subkernel(fastmath=VECTORISED)
def _solve_transposed(factor: Array, count: int, values: Array) -> None:
    for i in range(count):
        solved = values[i] = values[i] / factor[i, i]
        row, rest = factor[i, i + 1 : count], values[i + 1 : count]
        for j in range(len(row)):
            rest[j] -= solved * row[j]


@subkernel(fastmath=VECTORISED)
def _append(
    factor: Array,
    new: int,
    gram: Array,
    columns: IntArray,
    active: IntArray,
    signed: Array,
    work: Array,
) -> bool:
    """Extend the factor of the first ``new`` atoms by the next, and say if that adds anything."""
    for i in range(new + 1):
        total = 0.0
        for a in range(columns.shape[1]):
            for b in range(columns.shape[1]):
                entry = gram[columns[active[new], a], columns[active[i], b]]
                total += signed[new, a] * signed[i, b] * entry
        work[i] = total
    _solve_transposed(factor, new, work)
    remainder = work[new]
    for i in range(new):
        factor[i, new] = work[i]
        remainder -= work[i] * work[i]
    # The floor is not in the gradient, so it does not move the solution. An atom that depends on
    # the active ones then takes a long step, which pushes one of them out.
    factor[new, new] = math.sqrt(max(remainder, max(ALIASED * work[new], 1e-100)))
    # The constant catches a column whose information is only rounding error.
    return remainder > 2 * ALIASED * (abs(work[new]) + 0.01)


@subkernel(fastmath=VECTORISED)
def _remove(factor: Array, count: int, leaving: int) -> None:
    """Delete one column, leaving ``count``, and restore the triangle by Givens rotations."""
    for i in range(count + 1):
        for j in range(max(leaving, i - 1), count):
            factor[i, j] = factor[i, j + 1]
    for i in range(leaving, count):
        upper, lower = factor[i, i:count], factor[i + 1, i:count]
        radius = math.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
        cosine, sine = upper[0] / radius, lower[0] / radius
        for j in range(len(upper)):
            above, below = upper[j], lower[j]
            upper[j] = cosine * above + sine * below
            lower[j] = cosine * below - sine * above
