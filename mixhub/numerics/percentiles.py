"""The one source of percentiles and cut points."""

import functools
from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import ArrayLike

from mixhub.contract.arrays import Array, Index, IntArray, Mask


def _positions(values: Array, weights: Array) -> tuple[Array, Array]:
    """Sorted values, and where each stands on [0, 1]."""
    order = np.argsort(values)
    values = values[order]
    # Tied values share their weight evenly, or the answer would depend on row order.
    tie = np.cumsum(np.r_[False, np.diff(values) > 0])
    weights = (np.bincount(tie, weights[order]) / np.bincount(tie))[tie]
    midpoints = np.cumsum(weights) - weights / 2 - weights[0] / 2
    return values, midpoints / (midpoints[-1] or 1)


def _of_sorted(ordered: Array, levels: ArrayLike) -> Array:
    """``[..., level]``: NumPy's quantiles to the last bit, without its search for each level."""
    last = ordered.shape[-1] - 1
    place = last * np.asarray(levels, dtype=float)
    if not ((place >= 0) & (place <= last)).all():
        raise ValueError(f"A quantile needs some values, and levels from 0 to 1, not {levels!r}.")
    below = place.astype(int)
    low, high = ordered[..., below], ordered[..., np.minimum(below + 1, last)]
    share, step = place - below, high - low
    return np.where(share < 0.5, low + step * share, high - step * (1 - share))[()]


def quantile(values: Array, levels: ArrayLike, weights: Array | None = None) -> Array:
    """Quantiles of one column by linear interpolation; equal weights give NumPy's default."""
    keep = np.isfinite(values) if weights is None else np.isfinite(values) & (weights > 0)
    if not keep.all():
        values, weights = values[keep], None if weights is None else weights[keep]
    if weights is None or weights.min() == weights.max():
        return _of_sorted(np.sort(values), levels)
    ordered, positions = _positions(values, weights)
    return np.interp(np.asarray(levels, dtype=float), positions, ordered)


def distinct_cuts(edges: Array) -> Mask:
    """``[inner edge, ...]``: those of the quantiles ``edges`` that ties have not merged."""
    return (edges[1:-1] > edges[:-2]) & (edges[1:-1] < edges[-1])


class Conditional(NamedTuple):
    """The ``spread`` at one value of a ``covariate``, which differs for ``moved [exposure]``."""

    covariate: str
    moved: Mask
    spread: "Percentiles"


def _read_only(values: Array) -> Array:
    view = values.view()
    view.flags.writeable = False
    return view


@attrs.frozen(eq=False, slots=False)
class Percentiles:
    """The exposures' distribution on the prepared scale, fixed across resamples.

    Several ``imputations`` are stacked along the rows, and their percentiles averaged. Contrasts
    span the spread that is ``given``, if there is one; cut points never do. Columns with the same
    code in ``pools [exposure]`` are windows of one chemical, and share their distribution.
    """

    values: Array = attrs.field(converter=_read_only)  # [row, exposure]
    weights: Array | None = None
    imputations: int = 1
    given: Conditional | None = None
    pools: IntArray | None = None

    @functools.cached_property
    def _known(self) -> dict[tuple[float, ...], Array]:
        return {}

    def __deepcopy__(self, memo: object) -> "Percentiles":
        """Copies of the data share the percentiles that any of them has worked out."""
        return self

    def __call__(self, levels: ArrayLike) -> Array:
        """``[level, exposure]``."""
        key = tuple(np.atleast_1d(np.asarray(levels, dtype=float)))
        if key not in self._known:
            each = np.array(
                [self._of(part, key) for part in np.split(self.values, self.imputations)]
            )
            # A plain mean of equal values can round off a tie, and move it across a cut point.
            self._known[key] = each[0] + (each - each[0]).mean(axis=0)
        return self._known[key].copy()

    def _of(self, values: Array, levels: tuple[float, ...]) -> Array:
        if self.pools is not None:
            _, first, pool = np.unique(self.pools, return_index=True, return_inverse=True)
            pooled = (self._column(j, values) for j in first)
            return np.array([quantile(column, levels, w) for column, w in pooled])[pool].T
        if self.weights is None and np.isfinite(values).all():
            ordered = values.T.copy()
            ordered.sort()
            return _of_sorted(ordered, levels).T
        weights = None if self.weights is None else self.weights[: len(values)]
        columns = [quantile(column, levels, weights) for column in values.T]
        return np.array(columns).reshape(-1, len(levels)).T

    def _column(self, exposure: int, values: Array) -> tuple[Array, Array]:
        """An exposure's values in the first rows, with any other windows', and their weights."""
        weights = np.ones(len(values)) if self.weights is None else self.weights[: len(values)]
        if self.pools is None:
            return values[:, exposure], weights
        pooled = values[:, self.pools == self.pools[exposure]]
        return pooled.ravel(), np.repeat(weights, pooled.shape[1])

    @functools.cached_property
    def two_valued(self) -> Mask:
        """``[exposure]``: whether it takes just two values, as a flag of 0 and 1 does."""
        least, most = self([0, 1])
        between = (self.values > least) & (self.values < most)
        varied = between.any(axis=0)
        if self.pools is not None:
            varied = np.isin(self.pools, self.pools[varied])
        return ~varied & (least < most)

    def beyond(self, exposure: int, tie: float) -> float:
        """The median of the values on the side of ``tie`` that has more; itself if none has any."""
        column, weights = self._column(exposure, self.values)
        above, below = column > tie, column < tie
        side = above if weights @ above >= weights @ below else below
        return float(quantile(column[side], 0.5, weights[side])) if side.any() else tie

    def rank(self, exposure: int, value: float) -> float:
        """The level at which ``exposure`` reaches ``value``."""
        return float(np.interp(value, *self._ordered(exposure)))

    def _ordered(self, exposure: int) -> tuple[Array, Array]:
        column, weights = self._column(exposure, self.values)
        seen = np.isfinite(column)
        return _positions(column[seen], weights[seen])

    def contrasted(self, levels: ArrayLike) -> tuple[Array, Array]:
        """The values ``[level, exposure]`` of a contrast at these levels, and their ranks."""
        ranks = np.outer(np.asarray(levels, dtype=float), np.ones(self.values.shape[1]))
        if self.given is None:
            return self(levels), ranks
        values = self.given.spread(levels)
        for j in np.flatnonzero(self.given.moved).tolist():
            ranks[:, j] = np.interp(values[:, j], *self._ordered(j))
        return values, ranks

    def of(self, exposures: Index) -> "Percentiles":
        if (given := self.given) is not None:
            given = Conditional(given.covariate, given.moved[exposures], given.spread.of(exposures))
        pools = None if self.pools is None else self.pools[exposures]
        return Percentiles(self.values[:, exposures], self.weights, self.imputations, given, pools)
