"""The path for any likelihood: proximal Newton on a growing working set of groups.

Each step minimises g' d + d' H d / 2 + penalty(b + d), for the loss's gradient g and Hessian H
(Lee, Sun and Saunders 2014). The Hessian is the costly part, so it is kept across steps and
penalties, extended as groups join, and rebuilt only when the rows' curvature has drifted. The
gradient is always exact, so a stale Hessian changes the route and never the answer.

The loop is compiled and does not use ``descend``: a cross-validated fit of 500 rows takes
over a thousand steps in the time that ``newton`` takes for a few hundred.
"""

import math
from typing import NamedTuple

import numpy as np

from mixhub.numerics import VECTORISED, Array, IntArray, State, derivatives, kernel, risk_set_means

from ._quadratic import Multiples, group_curvatures, minimise, penalty_of

_DRIFT = 0.3  # The relative change in the rows' curvature at which the Hessian is rebuilt.
_MAX_STEPS = 200
_STRIP = 48
_TALL = 500  # With so many rows a column, all join at once: each joining reads every row.
_ROUGH = 1e-2  # A step that will be corrected anyway is solved to this share of its length.


class WorkingSet(NamedTuple):
    """The groups that may be nonzero, in order of joining, with room for all.

    The loss is known at ``anchor``, and modelled at ``b``. ``slope`` is the gradient there.
    """

    joined: IntArray  # [1]: how many groups have joined
    waiting: IntArray  # [group]: 1 until it joins
    multiples: Multiples  # Of the members, with starts among the used columns
    used: IntArray  # [used]: which column
    b: Array
    slope: Array
    anchor: Array
    anchor_slope: Array


class Factors(NamedTuple):
    """The Hessian at ``eta`` is ``rooted rooted' - means means'``."""

    eta: Array
    root_curvature: Array  # [row]
    rooted: Array  # [used, row]
    means: Array  # [used, step]: of Cox's risk sets, and otherwise empty


# With many rows these two wait on memory, and four columns at a time keep it busier than one.
# The last column is repeated to fill its four.


@kernel(fastmath=VECTORISED)
def _project(columns: Array, used: IntArray, scale: Array, by_row: Array, out: Array) -> None:
    last = len(used) - 1
    for k0 in range(0, len(used), 4):
        k1, k2, k3 = min(k0 + 1, last), min(k0 + 2, last), min(k0 + 3, last)
        j0, j1, j2, j3 = used[k0], used[k1], used[k2], used[k3]
        t0 = t1 = t2 = t3 = 0.0
        for i in range(len(by_row)):
            t0 += columns[j0, i] * by_row[i]
            t1 += columns[j1, i] * by_row[i]
            t2 += columns[j2, i] * by_row[i]
            t3 += columns[j3, i] * by_row[i]
        out[k0], out[k1] = t0 * scale[j0], t1 * scale[j1]
        out[k2], out[k3] = t2 * scale[j2], t3 * scale[j3]


@kernel(fastmath=VECTORISED)
def _predict(columns: Array, used: IntArray, scale: Array, b: Array, eta: Array) -> None:
    active, factor, count = np.empty(len(used) + 3, np.int64), np.empty(len(used) + 3), 0
    for k in range(len(used)):
        if b[k] != 0:
            active[count], factor[count] = used[k], b[k] * scale[used[k]]
            count += 1
    for i in range(len(eta)):
        eta[i] = 0.0
    for k in range(count, count + 3):
        active[k], factor[k] = active[max(count - 1, 0)], 0.0
    for k in range(0, count, 4):
        j0, j1, j2, j3 = active[k], active[k + 1], active[k + 2], active[k + 3]
        f0, f1, f2, f3 = factor[k], factor[k + 1], factor[k + 2], factor[k + 3]
        for i in range(len(eta)):
            eta[i] += f0 * columns[j0, i] + f1 * columns[j1, i]
            eta[i] += f2 * columns[j2, i] + f3 * columns[j3, i]


@kernel(fastmath=VECTORISED)
def _extended(
    known: Array,
    state: State,
    columns: Array,
    scale: Array,
    working: WorkingSet,
    factors: Factors,
    by_row: tuple[Array, Array, Array],
) -> Array:
    """The working set's Hessian, given its leading block. If none is ``known``, it is rebuilt at
    the present eta and curvature. The modelled slope is renewed to match."""
    eta, root_curvature, rooted, means = factors
    joined, _, multiples, used, b, slope, anchor, anchor_slope = working
    old, new, rows = len(known), multiples[0][joined[0]], len(eta)
    if old == 0:
        for i in range(rows):
            eta[i], root_curvature[i] = by_row[0][i], math.sqrt(by_row[2][i])
    for k in range(old, new):
        j = used[k]
        for i in range(rows):
            rooted[k, i] = columns[j, i] * scale[j] * root_curvature[i]
    if means.shape[1]:
        design = np.empty((rows, new - old))
        for i in range(rows):
            for k in range(old, new):
                design[i, k - old] = columns[used[k], i] * scale[used[k]]
        added = risk_set_means(state, eta, design)
        for step in range(len(added)):
            for k in range(old, new):
                means[k, step] = added[step, k - old]
    hessian = np.empty((new, new))
    for k in range(old):
        for m in range(old):
            hessian[k, m] = known[k, m]
    # Strips cover little more than the lower triangle, which halves the work.
    for first in range(old, new, _STRIP):
        stop = min(first + _STRIP, new)
        strip = np.dot(rooted[first:stop], rooted[:stop].T)
        between = np.dot(means[first:stop], means[:stop].T) if means.shape[1] else strip
        for k in range(first, stop):
            for m in range(k + 1):
                less = between[k - first, m] if means.shape[1] else 0.0
                hessian[k, m] = hessian[m, k] = strip[k - first, m] - less
    for k in range(new):
        slope[k] = anchor_slope[k]
        for m in range(new):
            slope[k] += hessian[k, m] * (b[m] - anchor[m])
    return hessian


@kernel(fastmath=VECTORISED)
def _drift(curvature: Array, root_before: Array) -> float:
    change = total = 0.0
    for i in range(len(curvature)):
        change += abs(curvature[i] - root_before[i] ** 2)
        total += curvature[i]
    return change / total


@kernel
def _admit(
    working: WorkingSet,
    columns: Array,
    scale: Array,
    gradient: Array,
    multiples: Multiples,
    start: Array,
    penalty: float,
    following: float,
) -> bool:
    """Add the groups that ``start`` uses, and those that the strong rule (Tibshirani et al. 2012)
    expects at the ``following`` penalty. Say whether any should have been in at this one."""
    joined, waiting, own, used, b, slope, anchor, anchor_slope = working
    (starts, lasso, ridge, floor), (bounds, own_lasso, own_ridge, own_floor) = multiples, own
    size = end = bounds[joined[0]]
    for g in range(len(lasso)):
        if waiting[g]:
            for j in range(starts[g], starts[g + 1]):
                used[end] = j
                end += 1
    outside = np.empty(end - size)
    _project(columns, used[size:end], scale, gradient, outside)
    threshold, missed, seen = max(min(2 * following - penalty, penalty), penalty / 2), False, 0
    for g in range(len(lasso)):
        if not waiting[g]:
            continue
        squares, started, offset = 0.0, False, seen - starts[g]
        for j in range(starts[g], starts[g + 1]):
            squares, started = squares + outside[offset + j] ** 2, started or start[j] != 0
            seen += 1
        if math.sqrt(squares) < threshold * lasso[g] and not started:
            continue
        missed |= math.sqrt(squares) > penalty * lasso[g]
        for j in range(starts[g], starts[g + 1]):
            used[size], own_ridge[size], own_floor[size] = j, ridge[j], floor[j]
            b[size] = anchor[size] = start[j]
            slope[size] = anchor_slope[size] = outside[offset + j]
            size += 1
        waiting[g], own_lasso[joined[0]], bounds[joined[0] + 1] = 0, lasso[g], size
        joined[0] += 1
    return missed


@kernel
def _move_anchor(
    state: State,
    columns: Array,
    scale: Array,
    working: WorkingSet,
    multiples: Multiples,
    penalty: float,
    loss: float,
    by_row: tuple[Array, Array, Array],
) -> tuple[float, bool]:
    """Step from the anchor towards ``b``, halving until the objective falls, and fill ``by_row``
    with eta and its derivatives there. Return the loss, and whether the step was halved."""
    eta, gradient, curvature = by_row
    used, b, anchor = working.used[: multiples[0][-1]], working.b, working.anchor
    objective, halved = loss + penalty_of(anchor, multiples, penalty), False
    for _ in range(60):
        _predict(columns, used, scale, b, eta)
        loss = derivatives(state, eta, gradient, curvature)
        if loss + penalty_of(b, multiples, penalty) - objective <= 1e-12 * abs(objective):
            break
        halved = True
        for k in range(len(used)):
            b[k] = (b[k] + anchor[k]) / 2
    _project(columns, used, scale, gradient, working.slope)
    for k in range(len(used)):
        anchor[k], working.anchor_slope[k] = b[k], working.slope[k]
    return loss, halved


def newton_path(
    state: State,
    columns: Array,
    scale: Array,
    multiples: Multiples,
    penalties: Array,
    start: Array,
    tolerance: float,
) -> tuple[Array, Array, bool]:
    """The fits ``[penalty, column]``, their losses ``[penalty]``, and whether all converged.

    The model's columns are ``columns [column, row]`` times ``scale [column]``.
    """
    (width, rows), places = columns.shape, len(multiples[0])
    joined, bounds = np.zeros((2, places), np.int64)
    waiting, used, room = np.ones(places, np.int64), np.arange(width), np.empty((7, width))
    working = WorkingSet(joined[:1], waiting, (bounds, room[0], room[1], room[2]), used, *room[3:])
    rooted, means = np.empty((width, rows)), np.empty((width, state.steps.sum()))
    factors = Factors(np.empty(rows), np.empty(rows), rooted, means)
    path, losses = np.zeros((len(penalties), width)), np.empty(len(penalties))
    converged = _follow(
        state, columns, scale, multiples, penalties, start, tolerance,
        working, factors, path, losses,
    )  # fmt: skip
    size, ordered = bounds[joined[0]], np.zeros_like(path)
    ordered[:, used[:size]] = path[:, :size]
    return ordered, losses, converged


@kernel
def _follow(
    state: State,
    columns: Array,
    scale: Array,
    multiples: Multiples,
    penalties: Array,
    start: Array,
    tolerance: float,
    working: WorkingSet,
    factors: Factors,
    path: Array,
    losses: Array,
) -> bool:
    """Fill ``losses``, and ``path`` in the working set's order. Arrays come ready made, which saves
    seconds of compiling."""
    joined, _, (bounds, lasso, ridge, floor), used, b, slope, anchor, anchor_slope = working
    width, rows = columns.shape
    eta, gradient, curvature = by_row = np.empty(rows), np.empty(rows), np.empty(rows)
    hessian, group_curvature = np.empty((0, 0)), np.empty(0)

    _predict(columns, used, scale, start, eta)
    loss = derivatives(state, eta, gradient, curvature)
    entry = 0.0 if rows > _TALL * width else penalties[0]
    _admit(working, columns, scale, gradient, multiples, start, entry, entry)
    converged, first_distance = True, 0.0
    for step in range(len(penalties)):
        penalty, following = penalties[step], penalties[min(step + 1, len(penalties) - 1)]
        expected = first_distance
        for attempt in range(_MAX_STEPS):
            groups, size = joined[0], bounds[joined[0]]
            now = bounds[: groups + 1], lasso[:groups], ridge, floor
            if len(hessian) < size:
                hessian = _extended(hessian, state, columns, scale, working, factors, by_row)
                group_curvature = group_curvatures(hessian, now[0])
            rough = max(tolerance, expected * _ROUGH)
            solved = minimise(
                hessian, group_curvature, now, penalties, (step, step + 1),
                b[:size], slope[:size], path, attempt == 0, rough,
            )  # fmt: skip
            distance = 0.0
            for k in range(size):
                distance += (b[k] - anchor[k]) * (slope[k] - anchor_slope[k])
            if attempt == 0:
                first_distance = distance
            # What is left after a step is the Hessian's error times the step.
            if distance * _DRIFT**2 < tolerance or (attempt > 0 and not solved):
                converged, expected = converged and solved, 0.0
                if rough == tolerance and not _admit(
                    working, columns, scale, gradient, multiples, start, penalty, following
                ):
                    break
                continue
            expected = distance * _DRIFT**4
            loss, halved = _move_anchor(state, columns, scale, working, now, penalty, loss, by_row)
            if halved or attempt % 4 == 3 or _drift(curvature, factors.root_curvature) > _DRIFT:
                hessian = np.empty((0, 0))
        else:
            converged = False
        losses[step] = loss
        for k in range(bounds[joined[0]]):
            path[step, k] = b[k]
            losses[step] += (b[k] - anchor[k]) * (slope[k] + anchor_slope[k]) / 2
    return converged
