"""The penalised quadratic problem that every fit comes down to.

The penalty is ``sum(lasso[g] * |b[group g]|) + sum(ridge * b**2) / 2``, where group ``g`` is
columns ``starts[g]:starts[g + 1]``. Groups of one column make the elastic net. ``slope`` is the
gradient of the unpenalised quadratic at ``b``, and the two are updated together, in place.

These are kernels of our own because scikit-learn, glum and skglm were all at most 1.4 times as
fast as glmnet, and mostly slower.
"""

import math

import numpy as np

from mixhub.numerics import VECTORISED, Array, IntArray, kernel, subkernel

_MEMORY = 6  # Sweeps between extrapolations.
_MAX_SWEEPS = 20_000

#: ``starts``, then ``lasso`` and ``ridge``, which each penalty multiplies, and a ``floor`` that is
#: added to the ridge.
Multiples = tuple[IntArray, Array, Array, Array]


@subkernel(fastmath=VECTORISED)
def penalty_of(b: Array, multiples: Multiples, penalty: float) -> float:
    (starts, lasso, ridge, floor), total = multiples, 0.0
    for g in range(len(lasso)):
        squares = 0.0
        for j in range(starts[g], starts[g + 1]):
            squares += b[j] * b[j]
            total += (penalty * ridge[j] + floor[j]) * b[j] * b[j] / 2
        total += penalty * lasso[g] * math.sqrt(squares)
    return total


@kernel(fastmath=VECTORISED)
def group_curvatures(hessian: Array, starts: IntArray) -> Array:
    """The largest eigenvalue of each group's block, by power iteration.

    Descent needs only a figure above half of it.
    """
    largest = np.empty(len(starts) - 1)
    vector, image = np.empty(len(hessian)), np.empty(len(hessian))
    for g in range(len(largest)):
        first, stop = starts[g], starts[g + 1]
        norm = 1.0
        for j in range(first, stop):
            vector[j] = 1.0 / (1 + j - first)
        for _ in range(1 if stop == first + 1 else 15):
            for j in range(first, stop):
                image[j] = 0.0
                for k in range(first, stop):
                    image[j] += hessian[j, k] * vector[k]
            squares = 0.0
            for j in range(first, stop):
                squares += image[j] * image[j]
            norm = max(math.sqrt(squares), 1e-14)
            for j in range(first, stop):
                vector[j] = image[j] / norm
        largest[g] = norm
    return largest


@subkernel(fastmath=VECTORISED)
def _sweep(
    hessian: Array,
    curvature: Array,
    starts: IntArray,
    lasso: Array,
    ridge: Array,
    b: Array,
    slope: Array,
    target: Array,
) -> float:
    """Take a proximal step in each group in turn. Return the largest, in units of deviance."""
    largest = 0.0
    for g in range(len(lasso)):
        squares = 0.0
        for j in range(starts[g], starts[g + 1]):
            target[j] = curvature[g] * b[j] - slope[j]
            squares += target[j] * target[j]
        kept = 1 - lasso[g] / math.sqrt(squares) if squares > lasso[g] * lasso[g] else 0.0
        for j in range(starts[g], starts[g + 1]):
            new = kept * target[j] / (curvature[g] + ridge[j]) if kept > 0 else 0.0
            change = new - b[j]
            if change != 0:
                b[j] = new
                largest = max(largest, curvature[g] * change * change)
                for k in range(len(b)):
                    slope[k] += change * hessian[j, k]
    return largest


@subkernel(fastmath=VECTORISED)
def _try(
    trial: Array,
    hessian: Array,
    starts: IntArray,
    lasso: Array,
    ridge: Array,
    b: Array,
    slope: Array,
) -> None:
    """Move to ``trial`` if it is better, stopping at zero the groups that it would reverse."""
    for g in range(len(lasso)):
        agreement = 0.0
        for j in range(starts[g], starts[g + 1]):
            agreement += trial[j] * b[j]
        if lasso[g] > 0 and agreement <= 0:
            for j in range(starts[g], starts[g + 1]):
                trial[j] = 0.0
    moved = np.empty(len(b))
    for j in range(len(b)):
        moved[j] = slope[j]
    for j in range(len(b)):
        change = trial[j] - b[j]
        if change != 0:
            for k in range(len(b)):
                moved[k] += change * hessian[j, k]
    # Differences are summed term by term: the objective itself would hide a small gain.
    rise = 0.0
    for g in range(len(lasso)):
        old = new = difference = 0.0
        for j in range(starts[g], starts[g + 1]):
            change, both = trial[j] - b[j], trial[j] + b[j]
            rise += change * (slope[j] + moved[j] + ridge[j] * both) / 2
            old, new = old + b[j] * b[j], new + trial[j] * trial[j]
            difference += change * both
        if difference != 0:
            rise += lasso[g] * difference / (math.sqrt(old) + math.sqrt(new))
    if rise < 0:
        for j in range(len(b)):
            b[j], slope[j] = trial[j], moved[j]


@subkernel(fastmath=VECTORISED)
def _anderson(history: Array, trial: Array) -> None:
    """Fill ``trial`` with the mix of ``history [sweep, column]`` whose steps most nearly cancel."""
    count, width = len(history) - 1, history.shape[1]
    system, mix = np.empty((count, count)), np.empty(count)
    for r in range(count):
        for c in range(r + 1):
            total = 0.0
            for j in range(width):
                total += (history[r + 1, j] - history[r, j]) * (history[c + 1, j] - history[c, j])
            system[r, c] = system[c, r] = total
        system[r, r] *= 1 + 1e-12
        mix[r] = 1.0
    for pivot in range(count):
        for r in range(count):
            if r != pivot:
                factor = system[r, pivot] / system[pivot, pivot]
                mix[r] -= factor * mix[pivot]
                for c in range(count):
                    system[r, c] -= factor * system[pivot, c]
    total = 0.0
    for r in range(count):
        mix[r] /= system[r, r]
        total += mix[r]
    for j in range(width):
        trial[j] = history[count, j]
    for r in range(count - 1):
        share = mix[r] / total
        for j in range(width):
            trial[j] += share * (history[r + 1, j] - history[count, j])


@kernel
def minimise(
    hessian: Array,
    curvature: Array,
    multiples: Multiples,
    penalties: Array,
    steps: tuple[int, int],
    b: Array,
    slope: Array,
    path: Array,
    extrapolate: bool,
    tolerance: float,
) -> bool:
    """Fill the range ``steps`` of ``path [penalty, column]``, and return whether all converged.

    Block coordinate descent with Anderson extrapolation (Bertrand and Massias 2021). If asked to
    ``extrapolate``, it first tries the straight line through the last two solutions.
    """
    (starts, lasso, ridge, floor), width, converged = multiples, len(b), True
    history, trial = np.empty((_MEMORY + 1, width)), np.empty(width)
    lasso_now, ridge_now = np.empty(len(lasso)), np.empty(width)
    for step in range(steps[0], steps[1]):
        penalty = penalties[step]
        guessed = extrapolate & (step > 1)
        for g in range(len(lasso)):
            lasso_now[g] = penalty * lasso[g]
        for j in range(width):
            ridge_now[j] = penalty * ridge[j] + floor[j]
        if guessed:
            reach = (penalty - penalties[step - 1]) / (penalties[step - 1] - penalties[step - 2])
            for j in range(width):
                trial[j] = b[j] + reach * (b[j] - path[step - 2, j])
        for sweep in range(_MAX_SWEEPS):
            if guessed:
                _try(trial, hessian, starts, lasso_now, ridge_now, b, slope)
            moved = _sweep(hessian, curvature, starts, lasso_now, ridge_now, b, slope, trial)
            place = sweep % (_MEMORY + 1)
            for j in range(width):
                path[step, j] = history[place, j] = b[j]
            if moved < tolerance:
                break
            guessed = place == _MEMORY
            if guessed:
                _anderson(history, trial)
        else:
            converged = False
    return converged


def quadratic_path(
    hessian: Array, slope: Array, multiples: Multiples, penalties: Array, b: Array, tolerance: float
) -> tuple[Array, bool]:
    """The fits ``[penalty, column]`` of a gaussian loss, and whether all converged."""
    starts, path = multiples[0], np.empty((len(penalties), len(b)))
    grouped = len(starts) <= len(b)  # Otherwise that kernel need not be compiled.
    curvature = group_curvatures(hessian, starts) if grouped else hessian.diagonal().clip(1e-14)
    steps = 0, len(penalties)
    return path, minimise(
        hessian, curvature, multiples, penalties, steps, b, slope, path, True, tolerance
    )
