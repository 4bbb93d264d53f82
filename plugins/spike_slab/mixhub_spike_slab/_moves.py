"""The moves between models.

A move takes out all of one exposure's terms and grows them again, one at a time from their
conditional probabilities with every coefficient integrated out: for the same exposure, for a
correlated stand-in, or for none. The product of the normalising constants along the way is the
acceptance weight (Rosenbluth and Rosenbluth 1955). So an exposure that acts through several weak
terms enters in one step, and near-duplicates trade places freely.
"""

# ruff: noqa: NPY002  Inside a kernel, np.random is numba's own per-thread generator.

import math

import numpy as np

from mixhub.numerics import Array, kernel, subkernel
from mixhub_spike_slab._dictionary import LINEAR
from mixhub_spike_slab._state import MAX_COLUMNS, SLAB_DF, Record, Target


@subkernel
def draw_variance(squares: float, df: float) -> float:
    """From the scaled inverse chi-squared distribution."""
    return squares / 2 / np.random.standard_gamma(df / 2)


@subkernel
def _draw_slab(state: Record, term: Record) -> None:
    """From the prior, unless this sweep has drawn it. Apart from ``append``, because a kernel that
    calls another must count its references to arrays."""
    if term.slab_variance == 0 and state.size + term.stop - term.first <= MAX_COLUMNS:
        term.slab_variance = draw_variance(SLAB_DF * state.typical, SLAB_DF)


@subkernel(fastmath={"contract"})  # Its sums are too short to gain from reordering.
def append(information: Array, columns: Record, state: Record, term: Record) -> float:
    """Write a term's rows after the model's, and return its log Bayes factor."""
    first, stop, size = term.first, term.stop, state.size
    if size + stop - first > MAX_COLUMNS:
        return -1e9
    factor, solved = state.factor, state.solved
    log_factor = 0.0
    for index in range(first, stop):
        column = columns[index]
        state.columns[size], variance = index, term.slab_variance * column.scale * column.scale
        left, right, place = column.diagonal + 1 / variance, column.score, state.columns[size]
        for i in range(size):  # The included columns' rows are the ones in the cache.
            factor[size, i] = information[state.columns[i], place]
        # Forward substitution, four entries at a time, so that no sum waits for the one before.
        # Up to three land beyond the row's end, where nothing reads them.
        for a in range(0, size, 4):
            b, c, d = a + 1, a + 2, a + 3
            w, x, y, z = factor[size, a], factor[size, b], factor[size, c], factor[size, d]
            for k in range(a):
                known = factor[size, k]
                w, x = w - known * factor[a, k], x - known * factor[b, k]
                y, z = y - known * factor[c, k], z - known * factor[d, k]
            w *= factor[a, a]
            x = (x - w * factor[b, a]) * factor[b, b]
            y = (y - w * factor[c, a] - x * factor[c, b]) * factor[c, c]
            z = (z - w * factor[d, a] - x * factor[d, b] - y * factor[d, c]) * factor[d, d]
            factor[size, a], factor[size, b], factor[size, c], factor[size, d] = w, x, y, z
        for i in range(size):
            left -= factor[size, i] * factor[size, i]
            right -= factor[size, i] * solved[i]
        left = max(left, 1 / variance)
        factor[size, size] = 1 / math.sqrt(left)  # The diagonal is stored inverted.
        solved[size] = right * factor[size, size]
        log_factor += (solved[size] ** 2 - math.log(left * variance)) / 2
        size += 1
    return log_factor


@subkernel
def _admit(state: Record, index: int, term: Record) -> None:
    """Keep the rows that ``append`` has just written."""
    state.terms[state.count] = index
    state.count += 1
    state.size += term.stop - term.first


@subkernel(fastmath=True)
def _delete(state: Record, gone: int) -> None:
    """Take one row out of the factor, and restore those after it by Givens rotations."""
    factor, solved, rotations = state.factor, state.solved, state.rotations
    spare_solved = solved[gone]
    for i in range(gone + 1, state.size):
        for k in range(gone):
            factor[i - 1, k] = factor[i, k]
        spare = factor[i, gone]
        for k in range(gone + 1, i):
            cosine, sine, value = rotations[0, k], rotations[1, k], factor[i, k]
            factor[i - 1, k - 1] = cosine * value + sine * spare
            spare = cosine * spare - sine * value
        diagonal = 1 / factor[i, i]
        inverse = 1 / math.sqrt(diagonal * diagonal + spare * spare)
        cosine, sine = diagonal * inverse, spare * inverse
        factor[i - 1, i - 1], rotations[0, i], rotations[1, i] = inverse, cosine, sine
        solved[i - 1] = cosine * solved[i] + sine * spare_solved
        spare_solved = cosine * spare_solved - sine * solved[i]
        state.columns[i - 1] = state.columns[i]
    state.size -= 1


@subkernel
def _prune(terms: Record, exposures: Record, state: Record) -> None:
    """Take out the terms that are no longer included or eligible."""
    stop = state.size
    for i in range(state.count - 1, -1, -1):
        term = terms[state.terms[i]]
        first = stop - (term.stop - term.first)
        if not (term.included and eligible(term, exposures)):
            for gone in range(stop - 1, first - 1, -1):
                _delete(state, gone)
            state.count -= 1
            for later in range(i, state.count):
                state.terms[later] = state.terms[later + 1]
        stop = first


@subkernel
def eligible(term: Record, exposures: Record) -> bool:
    """Heredity: a term needs all its exposures active."""
    a, b, c = term.members[0], term.members[1], term.members[2]
    return exposures[a].active & (exposures[b].active | (b < 0)) & (exposures[c].active | (c < 0))


@kernel(inline="always")  # Quicker to compile, having one caller.
def _grow(target: Target, state: Record, exposure: Record, retrace: bool) -> float:
    """Add an exposure's terms at random, or ``retrace`` those it has. Returns the log weight."""
    information, columns, terms, exposures, own, kinds = target
    log_weight, exposure.active = exposure.log_odds, True
    for i in range(exposure.first, exposure.stop):
        term = terms[own[i]]
        if not eligible(term, exposures):
            continue
        _draw_slab(state, term)
        log_factor, prior = append(information, columns, state, term), kinds[term.kind].share
        excess = max(log_factor, 0.0)
        inside = prior * math.exp(log_factor - excess)
        either = inside + (1 - prior) * math.exp(-excess)
        log_weight += excess + math.log(either)
        if term.included if retrace else np.random.random() * either < inside:
            _admit(state, own[i], term)
    exposure.active = False
    return log_weight


@subkernel
def move(target: Target, state: Record, old: int, new: int) -> None:
    """Propose that exposure ``old`` gives way to ``new``; -1 is none."""
    information, columns, terms, exposures, own, _ = target
    leaving = range(exposures[old].first, exposures[old].stop if old >= 0 else 0)
    if old >= 0:
        exposures[old].active = False
        _prune(terms, exposures, state)
    count, size, log_ratio = state.count, state.size, 0.0
    for retrace, j in (True, old), (False, new):
        state.count, state.size = count, size
        if j >= 0:
            weight = _grow(target, state, exposures[j], retrace)
            log_ratio += -weight if retrace else weight
    accepted = math.log(np.random.random()) < log_ratio
    if (winner := new if accepted else old) >= 0:
        exposures[winner].active = True
    if not accepted:
        state.count, state.size = count, size
    for i in leaving:
        term = terms[own[i]]
        term.included &= not accepted
        if term.included:
            append(information, columns, state, term)
            _admit(state, own[i], term)
    for i in range(count, state.count):
        terms[state.terms[i]].included = True


@subkernel
def scan(target: Target, state: Record) -> None:
    """Draw each eligible term given all the others. An exposure with many terms seldom regrows
    into as good a set, so without this a chain can keep stand-ins for a term that it lacks."""
    information, columns, terms, exposures, _, kinds = target
    for index in range(len(terms)):
        term = terms[index]
        if term.kind == LINEAR or not eligible(term, exposures):
            continue
        if term.included:
            term.included = False
            _prune(terms, exposures, state)
        _draw_slab(state, term)
        prior = kinds[term.kind].share
        against = math.exp(min(-append(information, columns, state, term), 700.0))
        if np.random.random() * (prior + (1 - prior) * against) < prior:
            term.included = True
            _admit(state, index, term)
