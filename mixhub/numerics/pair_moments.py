"""The cross products of a design with all pairs, in little over a third of the work.

The product of columns ab and cd is that of ac and bd, and of ad and bc: a fourth moment does not
depend on the order of its factors. So each is summed once, with its factors in ascending order.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mixhub.numerics.terms import Products

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, IntArray
    from mixhub.numerics.covariance import CentredDesign
    from mixhub.numerics.terms import Terms

_FEWEST_FACTORS = 40
_FURTHEST_MEAN = 20.0  # In standard deviations. Centring afterwards loses about its square.
_ROWS_AT_ONCE = 1024
_STRIP = 8  # Second factors that share one matrix product.


def paired_information(terms: Terms, design: CentredDesign) -> Array | None:
    """The information of a quadratic loss, or None if this is not the way to get it."""
    paired = (each for each in terms.spans() if isinstance(each[0], Products))
    block, span = next(paired, (None, slice(0)))
    if not (design.loss.quadratic and isinstance(block, Products)):
        return None
    count = len(block.base.names)
    if count < _FEWEST_FACTORS or 2 * len(block.pairs) < count * (count - 1):
        return None
    factors, weights, columns = block.base(design.data), design.loss.weights, design.columns
    if (np.abs(factors.mean(axis=0)) > _FURTHEST_MEAN * factors.std(axis=0)).any():
        return None
    own = slice(design.first_term + span.start, design.first_term + span.stop)
    others = np.r_[: own.start, own.stop : columns.shape[1]]
    information = np.empty((columns.shape[1],) * 2)
    information[others] = (columns[:, others].T * weights) @ columns
    information[:, others] = information[others].T
    _fill_moments(factors, weights, np.sort(block.pairs, axis=1), information[own, own])
    # With s the centred columns' sums, sum(w (c + m)(c + m)') = sum(w c c') + m h' + h m'.
    center = design.center[own]
    half = (weights @ columns)[own] + center * weights.sum() / 2
    for row, own_center, own_half in zip(information[own, own], center, half, strict=True):
        row -= own_center * half + own_half * center
    return information


def _fill_moments(factors: Array, weights: Array, pairs: IntArray, out: Array) -> None:
    """``out [pair, pair]``: weighted sums of products of four ``factors [row, factor]``."""
    count = factors.shape[1]
    # The two smaller factors are listed by the second of them, and the two larger by the first.
    (second, first), third = np.tril_indices(count), np.triu_indices(count)[0]
    smaller, larger = (each.searchsorted(np.arange(count + 1)) for each in (second, third))
    moments, room = np.zeros((len(first), len(third))), np.empty((len(third), _ROWS_AT_ONCE))
    for start in range(0, len(factors), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        values = np.ascontiguousarray(factors[rows].T)
        weighted, right = values * weights[rows], room[:, : values.shape[1]]
        for k in range(count):
            np.multiply(values[k], values[k:], out=right[larger[k] : larger[k + 1]])
        for j in range(0, count, _STRIP):
            strip = slice(smaller[j], smaller[min(j + _STRIP, count)])
            left = weighted[first[strip]]
            left *= values[second[strip]]
            moments[strip, larger[j] :] += left @ right[larger[j] :].T
    c, d = np.ascontiguousarray(pairs.T)
    for row, (a, b) in zip(out, pairs, strict=True):
        inner = np.maximum(a, c), np.minimum(b, d)
        j, k = np.minimum(*inner), np.maximum(*inner)
        row[:] = moments[smaller[j] + np.minimum(a, c), larger[k] + np.maximum(b, d) - k]
