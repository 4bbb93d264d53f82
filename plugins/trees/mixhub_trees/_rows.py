"""Passes over the rows of one node of a BART tree.

Nodes are numbered as in a heap: the root is 1 and the children of ``k`` are ``2k`` and ``2k + 1``.
A rule's *minor* side is the one with fewer of all the rows, and no other side is ever visited: its
sums are the parent's less the minor child's, and its value is added to the parent as a whole. With
cuts that are even in normal scores, a pass then touches about a tenth of the rows.

``sums [row, (mass, total)]`` has each row's share of a leaf's sufficient statistics. It is single
precision, so that it stays in the cache, and is added up in double precision.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixhub.numerics import IntArray, subkernel

#: A rule is ``column * N_BINS + cut``: rows whose bin is above the cut go right.
N_BINS = 256

Singles = NDArray[np.float32]
Bytes = NDArray[np.uint8]
RowNumbers = NDArray[np.uint32]

# A call counts references to each array that it passes, which costs more than a short pass.
inlined = functools.partial(subkernel, forceinline=True)


class SortedBins(NamedTuple):
    """The rows in the order of each column, so that either side of a rule is one stretch."""

    bins: Bytes  # [column, row]
    order: RowNumbers  # [column, rank]
    n_left: IntArray  # [rule]

    @classmethod
    def of(cls, bins: Bytes) -> "SortedBins":
        order = np.argsort(bins, axis=1, kind="stable").astype(np.uint32)
        n_left = np.cumsum([np.bincount(column, minlength=N_BINS) for column in bins], axis=1)
        return cls(bins, order, n_left.ravel())


@inlined
def minor_child(rule: IntArray, node: int, columns: SortedBins) -> int:
    """Its sibling, the major child, is ``minor ^ 1``."""
    return 2 * node + int(2 * columns.n_left[rule[node]] > columns.bins.shape[1])


@inlined
def list_rows(rule: IntArray, node: int, columns: SortedBins, rows: RowNumbers) -> int:
    """Fill ``rows`` with those in ``node``, which is not the root, and count them."""
    shortest, count, step = node, rows.size, node
    while step > 1:
        left = columns.n_left[rule[step // 2]]
        size = rows.size - left if step % 2 else left
        if size <= count:
            shortest, count = step, size
        step //= 2
    start = rows.size - count if shortest % 2 else 0
    return _list_stretch(rule, node, shortest // 2, start, count, columns, rows)


@inlined
def list_crossing(
    rule: IntArray, node: int, above: int, former: int, columns: SortedBins, rows: RowNumbers
) -> tuple[int, float]:
    """Fill ``rows`` with those that enter or leave ``node`` because the cut of an ancestor,
    ``above``, is no longer that of its ``former`` rule. Returns their count, and 1 or -1."""
    before, after = columns.n_left[former], columns.n_left[rule[above]]
    count = _list_stretch(rule, node, above, min(before, after), abs(after - before), columns, rows)
    while node // 2 != above:
        node //= 2
    on_left = node % 2 == 0
    return count, 1.0 if on_left == (after > before) else -1.0


@inlined
def _list_stretch(
    rule: IntArray,
    node: int,
    above: int,
    start: int,
    count: int,
    columns: SortedBins,
    rows: RowNumbers,
) -> int:
    """Of ``count`` rows from rank ``start`` in the column that ``above`` splits on, fill ``rows``
    with those that every other rule on the way to ``node`` lets through, and count them."""
    bins, order, _ = columns
    column = rule[above] // N_BINS
    for k in range(count):
        rows[k] = order[column, np.uint64(start + k)]  # Unsigned, so that it cannot wrap around.
    while node > 1:
        node, side = divmod(node, 2)
        if node != above:
            column, cut = divmod(rule[node], N_BINS)
            kept = np.uint64(0)
            for k in range(count):
                row = rows[kept] = rows[k]
                kept += np.uint64((bins[column, row] > cut) == side)
            count = int(kept)
    return count


@inlined
def shifted(mass: float, total: float, value: float, log_gamma: bool) -> float:
    """What a total becomes when ``value`` is added to its rows' linear predictor."""
    return total * math.exp(value) if log_gamma else total - mass * value


@inlined(fastmath=True)
def sum_rows(
    rows: RowNumbers, count: int, sums: Singles, level: float, log_gamma: bool
) -> tuple[float, float]:
    """The mass and total of the first ``count`` rows, with ``level`` added to their predictor."""
    mass = total = 0.0
    for k in range(count):
        mass += sums[rows[k], 0]
        total += sums[rows[k], 1]
    return mass, shifted(mass, total, level, log_gamma)


@inlined(fastmath=True)
def shift_rows(rows: RowNumbers, count: int, sums: Singles, value: float, log_gamma: bool) -> None:
    """Add ``value`` to the linear predictor of the first ``count`` rows."""
    if log_gamma:
        factor = np.float32(math.exp(value))
        for k in range(count):
            sums[rows[k], 1] *= factor
    else:
        step = np.float32(value)
        for k in range(count):
            sums[rows[k], 1] -= sums[rows[k], 0] * step
