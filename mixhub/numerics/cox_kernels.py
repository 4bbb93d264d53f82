"""Compiled sums over Cox risk sets. In NumPy they took two thirds of a fit's time."""

import math

import numpy as np

from mixhub.contract.arrays import Array, IntArray
from mixhub.numerics.compiled import kernel
from mixhub.numerics.likelihood_kernels import State

# Late entrants are taken off a running total. Below this share of its peak, rounding error is all
# that is left of it, and the loss is given as infinite so that no search goes there.
_CANCELLED = 1e-13


@kernel
def number_times(time: Array, event: Array, order: IntArray) -> tuple[Array, IntArray]:
    """The distinct event times, and how many of them each row reaches. ``order`` sorts ``time``."""
    times, reached = np.empty(len(time)), np.empty(len(time), np.int64)
    count = start = 0
    while start < len(time):
        now, end, events = time[order[start]], start + 1, event[order[start]]
        while end < len(time) and time[order[end]] == now:
            events += event[order[end]]
            end += 1
        times[count] = now
        count += events > 0
        for place in range(start, end):
            reached[order[place]] = count
        start = end
    return times[:count], reached


@kernel
def relative_risks(state: State, eta: Array, risk: Array) -> float:
    """Return the largest ``eta`` that counts, and fill each row's weighted risk relative to it."""
    weights, shift = state.weights, -np.inf
    for i in range(len(eta)):
        if weights[i] > 0:
            shift = max(shift, eta[i])
    for i in range(len(eta)):
        risk[i] = weights[i] * math.exp(eta[i] - shift) if weights[i] > 0 else 0.0
    return shift


@kernel
def sweep(state: State, risk: Array, values: Array) -> tuple[Array, Array, bool]:
    """Over each step's risk set, the sums of ``risk [step]`` and of ``risk * values [step,
    column]``; and whether any was lost to rounding."""
    _, event, _, first, stop, steps, _, opens = state
    times, columns = len(steps), values.shape[1]
    # Each row first goes to the latest step at which it is at risk, and off again before its
    # earliest. A time's first step holds these changes, and its second the tied events.
    latest, step = np.empty(times, np.int64), 0
    for k in range(times):
        latest[k] = step if steps[k] else -1 if opens[k] else latest[k - 1]
        step += steps[k]
    totals, sums = np.zeros(step), np.zeros((step, columns))
    for i in range(len(risk)):
        last = stop[i] - 1
        if first[i] > last or risk[i] == 0:
            continue
        before = -1 if opens[first[i]] else latest[first[i] - 1]
        if latest[last] > before:
            _add(totals, sums, latest[last], risk[i], values, i)
            if before >= 0:
                _add(totals, sums, before, -risk[i], values, i)
            if steps[last] > 1 and event[i] > 0:
                _add(totals, sums, latest[last] + 1, risk[i], values, i)
    at_risk, tied = np.zeros(columns), np.zeros(columns)
    total, peak, cancelled = 0.0, 0.0, False
    for k in range(times - 1, -1, -1):
        if steps[k]:
            step = latest[k]
            second = step + (steps[k] > 1)
            total, tied_total = total + totals[step], totals[second]
            for c in range(columns):
                at_risk[c], tied[c] = at_risk[c] + sums[step, c], sums[second, c]
            peak = max(peak, max(total, 1e-280))
            cancelled |= total < _CANCELLED * peak
            for j in range(steps[k]):
                gone = j / steps[k]
                totals[step + j] = max(total - gone * tied_total, 1e-300)
                for c in range(columns):
                    sums[step + j, c] = at_risk[c] - gone * tied[c]
        if opens[k]:
            total = peak = 0.0
            for c in range(columns):
                at_risk[c] = 0.0
    return totals, sums, cancelled


@kernel(inline="always")
def _add(totals: Array, sums: Array, step: int, risk: float, values: Array, row: int) -> None:
    totals[step] += risk
    for c in range(values.shape[1]):
        sums[step, c] += risk * values[row, c]


@kernel
def risk_totals(state: State, risk: Array, values: Array) -> Array:
    """``[step, column]``: sums of ``risk * values`` over each step's risk set."""
    return sweep(state, risk, values)[1]


@kernel
def risk_set_means(state: State, eta: Array, design: Array) -> Array:
    """``M [step, column]``: each risk set's mean of ``design``, times the root of its events'
    weight. The information of any likelihood is ``X' diag(curvature) X - M' M``, and only Cox's
    has steps."""
    if not len(state.steps):
        return np.empty((0, design.shape[1]))
    risk = np.empty(len(eta))
    relative_risks(state, eta, risk)
    totals, sums, _ = sweep(state, risk, design)
    return _weighted_means(state, totals, sums)


@kernel(inline="always")
def _weighted_means(state: State, totals: Array, sums: Array) -> Array:
    steps, step = state.steps, 0
    for k in range(len(steps)):
        for _ in range(steps[k]):
            scale = math.sqrt(state.event_weight[k] / steps[k]) / totals[step]
            for c in range(sums.shape[1]):
                sums[step, c] *= scale
            step += 1
    return sums


@kernel
def cox_derivatives(state: State, eta: Array, gradient: Array, curvature: Array) -> float:
    return expand(state, eta, np.empty((len(eta), 0)), gradient, curvature)[0]


@kernel
def expand(
    state: State, eta: Array, design: Array, gradient: Array, curvature: Array
) -> tuple[float, Array]:
    """All that a Newton step needs, from one sweep: the loss, its derivatives ``[row]``, which it
    fills, and ``risk_set_means``."""
    _, event, weights, first, stop, steps, event_weight, opens = state
    risk = curvature
    shift = relative_risks(state, eta, risk)
    totals, sums, cancelled = sweep(state, risk, design)
    # Each time's cumulative hazard, and the part of its own that a tied event forgoes.
    cumulative, forgone = np.zeros(len(steps)), np.zeros(len(steps))
    loss, step = 0.0, 0
    for k in range(len(steps)):
        cumulative[k] = 0.0 if opens[k] else cumulative[k - 1]
        for j in range(steps[k]):
            share = event_weight[k] / steps[k]
            loss += share * math.log(totals[step])
            cumulative[k] += share / totals[step]
            forgone[k] += share / totals[step] * j / steps[k]
            step += 1
    for i in range(len(eta)):
        hazard = 0.0
        if first[i] < stop[i]:
            hazard = cumulative[stop[i] - 1] - event[i] * forgone[stop[i] - 1]
            if not opens[first[i]]:
                hazard -= cumulative[first[i] - 1]
        curvature[i] = risk[i] * max(hazard, 0.0)
        gradient[i] = curvature[i] - weights[i] * event[i]
        loss -= weights[i] * event[i] * (eta[i] - shift)
    return np.inf if cancelled else loss, _weighted_means(state, totals, sums)


@kernel
def compensated(state: State, risk: Array, hazard: Array, values: Array, events: float) -> Array:
    """``[row, column]``: ``values [step, column]`` summed over a row's weighted event, times
    ``events``, less their sum over its expected events, ``risk [row]`` times ``hazard [step]``."""
    _, event, weights, first, stop, steps, _, opens = state
    times, columns = len(steps), values.shape[1]
    # Each stratum starts from zero, or a large hazard in one would swamp those after it.
    cumulative = np.zeros((times + 1, columns))
    mean, forgone = np.zeros((times, columns)), np.zeros((times, columns))
    step = 0
    for k in range(times):
        for c in range(columns):
            cumulative[k + 1, c] = 0.0 if opens[k] else cumulative[k, c]
        for j in range(steps[k]):
            share = 1 / steps[k]
            for c in range(columns):
                rise = hazard[step] * values[step, c]
                cumulative[k + 1, c] += rise
                forgone[k, c] += rise * j * share
                mean[k, c] += values[step, c] * share
            step += 1
    found = np.zeros((len(risk), columns))
    for i in range(len(risk)):
        start, end, own = first[i], stop[i], risk[i]
        if start >= end:
            continue
        before = 0 if opens[start] else start
        for c in range(columns):
            found[i, c] = own * (cumulative[before, c] - cumulative[end, c])
        if event[i] > 0:
            for c in range(columns):
                found[i, c] += own * forgone[end - 1, c] + events * weights[i] * mean[end - 1, c]
    return found
