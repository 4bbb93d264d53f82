"""The three methods' fitted model, and what it selects."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from scipy import sparse

from mixhub import selection
from mixhub.numerics import Array, BasisModel, IntArray

from ._features import FeatureProducts, columns

if TYPE_CHECKING:
    import xarray as xr

    from mixhub import MixtureData


@attrs.frozen(eq=False, kw_only=True)
class InteractionModel(BasisModel):
    """The terms that were kept. ``extras`` are the search's own variables for ``summary``."""

    kept: FeatureProducts
    extras: dict[str, Any]

    @property
    def parents(self) -> IntArray:
        """``[term, 2]``: each term's variables, larger first; a main effect's second is -1."""
        return np.sort(self.kept.base.variable(self.kept.pairs), axis=1)[:, ::-1]

    def summary(self) -> xr.Dataset:
        return super().summary().assign(self.extras)

    def importance(self, data: MixtureData) -> tuple[Array, Array]:
        """The standard deviation of the terms that involve each exposure, and each pair."""
        count, (larger, smaller) = len(self.kept.base.variables), self.parents.T
        parts = columns(self.kept.base.values(data), self.kept.pairs)
        share = data.weights / data.weights.sum()
        parts -= (parts @ share)[:, None]
        coefficients = self.coefficients[self.term_columns]

        def spread(group: IntArray, term: IntArray, groups: int) -> Array:
            shape = groups, len(parts)
            totals = sparse.csr_array((coefficients[term], (group, term)), shape=shape) @ parts
            return np.sqrt(totals**2 @ share)

        paired = np.flatnonzero((smaller >= 0) & (smaller != larger))
        single = spread(np.r_[larger, smaller[paired]], np.r_[: len(parts), paired], count)
        cells, pair = np.unique(smaller[paired] * count + larger[paired], return_inverse=True)
        square = np.zeros(count * count)
        square[cells] = spread(pair, paired, len(cells))
        by_pair = square.reshape(count, count)[tuple(np.sort(data.pairs, axis=1).T)]
        return single[: len(data.exposure_names)], by_pair

    def select(self, data: MixtureData) -> xr.Dataset:
        """An exposure is selected if it has a main effect, and a pair if it has any term."""
        larger, smaller = self.parents.T
        importance, pair_importance = self.importance(data)
        selected = np.isin(np.arange(len(importance)), larger[smaller < 0])
        return selection(data, selected, importance, pair_importance > 0, pair_importance)
