"""The cross products of a design with all pairs, in little over a third of the work.

The product of columns ab and cd is that of ac and bd, and of ad and bc: a fourth moment does not
depend on the order of its factors. So each is summed once, with its factors in ascending order.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import attrs
import numpy as np
from scipy.linalg import blas

from mixhub.numerics.compiled import kernel
from mixhub.numerics.terms import Linear, Products

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, IntArray
    from mixhub.numerics.covariance import CentredDesign
    from mixhub.numerics.terms import Term, Terms

_FEWEST_FACTORS = 40
_FURTHEST_MEAN = 20.0  # In standard deviations. Centring afterwards loses about its square.
_ROWS_AT_ONCE = 256


@attrs.frozen(eq=False)
class PairedColumns:
    """A design's columns from ``first`` on that are products of ``factors [row, factor]``: those at
    ``pairs [column, 2]``, less ``center``. No factor should lie far from zero, for its spread."""

    first: int
    factors: Array
    pairs: IntArray
    center: Array

    @staticmethod
    def saves_time(factors: int, pairs: int) -> bool:
        """Whether so many are all the pairs of many factors."""
        return factors >= _FEWEST_FACTORS and pairs >= math.comb(factors, 2)

    def cross_products(self, columns: Array, weights: Array) -> Array:
        """``columns.T * weights @ columns``, of the whole design."""
        own = slice(self.first, self.first + len(self.pairs))
        products = np.empty((columns.shape[1],) * 2)
        for others in slice(own.start), slice(own.stop, None):
            np.matmul(columns[:, others].T * weights, columns, out=products[others])
            products[own, others] = products[others, own].T
        # With s the centred columns' sums, sum(w (c + m)(c + m)') = sum(w c c') + m h' + h m'.
        half = (weights @ columns)[own] + self.center * weights.sum() / 2
        moments, pairs = _fourth_moments(self.factors, weights), np.sort(self.pairs, axis=1)
        _fill(*moments, pairs, self.center, half, products, self.first)
        return products


def paired_information(terms: Terms, design: CentredDesign) -> Array | None:
    """The information of a quadratic loss, or None if this is not the way to get it."""
    products = (each for each in terms.spans() if isinstance(each[0], Products))
    block, span = next(products, (None, slice(0)))
    if not (design.loss.quadratic and isinstance(block, Products)):
        return None
    count = len(block.base.names)
    if not PairedColumns.saves_time(count, len(block.pairs)):
        return None
    factors, pairs = block.base(design.data), block.pairs
    if (np.abs(factors.mean(axis=0)) > _FURTHEST_MEAN * factors.std(axis=0)).any():
        return None
    if span.start == count and _same_lines(terms.blocks[0], block.base):
        # The lines before the pairs are products too, with a factor of 1.
        factors, span = np.column_stack([factors, np.ones(len(factors))]), slice(0, span.stop)
        pairs = np.vstack([np.column_stack([np.arange(count), np.full(count, count)]), pairs])
    first = design.first_term + span.start
    paired = PairedColumns(first, factors, pairs, design.center[first : first + len(pairs)])
    return paired.cross_products(design.columns, design.loss.weights)


def _same_lines(one: Term, other: Term) -> bool:
    return isinstance(one, Linear) and isinstance(other, Linear) and one.names == other.names


def _rectangles(low: int, high: int) -> list[tuple[int, int, int, int]]:
    """The limits of j and of k in rectangles that tile ``low <= j <= k < high``. They are as large
    as they can be, since each is one matrix product."""
    if high - low == 1:
        return [(low, high, low, high)]
    middle = (low + high) // 2
    return [*_rectangles(low, middle), (low, middle, middle, high), *_rectangles(middle, high)]


def _fourth_moments(factors: Array, weights: Array) -> tuple[Array, IntArray, IntArray]:
    """Weighted sums of products of ``factors [row, factor]``, with ``start`` and ``stride``. That
    of factors i <= j <= k <= m is at ``start[j, k] + i * stride[j, k] + m``."""
    count = factors.shape[1]
    # The two smaller factors are listed by the second of them, and the two larger by the first.
    smaller = np.cumsum(np.arange(count + 1))
    larger = smaller[-1] - smaller[::-1]
    moments = np.zeros(math.comb(count + 3, 4))
    (start, stride), blocks, filled = np.zeros((2, count, count), int), [], 0
    for j0, j1, k0, k1 in _rectangles(0, count):
        height, width = smaller[j1] - smaller[j0], larger[k1] - larger[k0]
        sums = moments[filled : filled + height * width].reshape(height, width)
        blocks.append((slice(smaller[j0], smaller[j1]), slice(larger[k0], larger[k1]), sums))
        down, across = smaller[j0:j1] - smaller[j0], larger[k0:k1] - larger[k0] - np.arange(k0, k1)
        start[j0:j1, k0:k1], stride[j0:j1, k0:k1] = filled + down[:, None] * width + across, width
        filled += sums.size
    room = np.empty(2 * smaller[-1] * _ROWS_AT_ONCE)
    for first in range(0, len(factors), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        values = np.ascontiguousarray(factors[rows].T)
        weighted = values * weights[rows]
        left, right = room[: 2 * smaller[-1] * values.shape[1]].reshape(2, smaller[-1], -1)
        for k in range(count):
            np.multiply(weighted[k], values[: k + 1], out=left[smaller[k] : smaller[k + 1]])
            np.multiply(values[k], values[k:], out=right[larger[k] : larger[k + 1]])
        for lower, upper, sums in blocks:
            blas.dgemm(1, right[upper].T, left[lower].T, 1, sums.T, trans_a=True, overwrite_c=True)
    return moments, start, stride


@kernel
def _fill(
    moments: Array,
    start: IntArray,
    stride: IntArray,
    pairs: IntArray,
    center: Array,
    half: Array,
    information: Array,
    first: int,
) -> None:
    """Write the centred pairs' block, which begins at row and column ``first``."""
    for row in range(len(pairs)):
        a, b = pairs[row, 0], pairs[row, 1]
        for column in range(len(pairs)):
            c, d = pairs[column, 0], pairs[column, 1]
            j, k = min(max(a, c), min(b, d)), max(max(a, c), min(b, d))
            moment = moments[start[j, k] + min(a, c) * stride[j, k] + max(b, d)]
            shift = center[row] * half[column] + half[row] * center[column]
            information[first + row, first + column] = moment - shift
