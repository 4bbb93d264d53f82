"""Quantile scores that remember their cut points."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np
import xarray as xr

from mixhub.contract.labels import over_every_pair, pair_coordinates
from mixhub.numerics.limits import require_size
from mixhub.numerics.percentiles import distinct_cuts
from mixhub.numerics.terms import Products

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, Mask
    from mixhub.data.mixture import MixtureData, Rows


@attrs.frozen(eq=False)
class QuantileScores:
    """Scores from 0: the number of distinct inner cut points strictly below a value.

    ``cuts [cut, exposure]`` is padded with infinity where ties merged cut points.
    ``bin_scores [bin, exposure]`` is the score of each of the bins that were asked for.
    ``split [exposure]`` marks those with one cut for want of any, which part a tie from the rest.
    """

    names: tuple[str, ...]
    cuts: Array
    bin_scores: Array
    split: Mask

    @classmethod
    def of(cls, data: MixtureData, quantiles: int) -> QuantileScores:
        edges = data.percentiles(np.arange(quantiles + 1) / quantiles)
        inner = edges[1:-1]
        cuts = np.where(distinct_cuts(edges), inner, np.inf)
        # A flag, or an exposure that is mostly one value, would otherwise have a single score.
        split = np.isinf(cuts).all(axis=0) | data.percentiles.two_valued
        tied_at_top = (inner[0] == edges[-1]) & (edges[0] < edges[-1])
        cuts[:, split] = np.inf
        cuts[0, split] = np.where(tied_at_top, np.nextafter(edges[-1], -np.inf), edges[0])[split]
        bin_scores = (cuts < edges[1:, None]).sum(axis=1).astype(float)
        return cls(data.exposure_names, cuts, bin_scores, split)

    @property
    def collapsed(self) -> dict[str, int]:
        """The exposures that ties left with fewer levels than asked, and how many."""
        levels = np.isfinite(self.cuts).sum(axis=0) + 1
        named = zip(self.names, levels.tolist(), strict=True)
        return {name: count for name, count in named if count < len(self.bin_scores)}

    @property
    def notes(self) -> list[str]:
        listed = ", ".join(f"{name} ({count})" for name, count in self.collapsed.items())
        asked = len(self.bin_scores)
        return [f"Ties leave fewer than {asked} quantile levels in: {listed}."] if listed else []

    def __call__(self, rows: Rows) -> Array:
        """``[row, exposure]``. Contrast profiles are scored by rank, between the bins' middles:
        their values sit on the cut points, where rounding would decide the score."""
        if rows.ranks is None:
            scores = np.zeros(rows.exposures.shape)
            for cut in self.cuts:
                scores += rows.exposures > cut
            return scores
        bins = len(self.bin_scores)
        level = np.clip(bins * rows.ranks - 0.5, 0, bins - 1)
        below = np.minimum(level.astype(int), bins - 2)
        lower, upper = (np.take_along_axis(self.bin_scores, below + k, axis=0) for k in (0, 1))
        by_rank = lower + (level - below) * (upper - lower)
        return np.where(self.split, rows.exposures > self.cuts[0], by_rank)


@attrs.frozen(eq=False)
class ProductScores:
    """Quantile scores of the products of ``data.pairs``, as further members of a mixture.

    A product has no rank in a contrast profile, so it is always scored by value.
    """

    products: Products
    scores: QuantileScores

    @classmethod
    def of(cls, data: MixtureData, quantiles: int) -> ProductScores:
        products = Products.of(data)
        require_size(len(data), len(products.names), "Use a method without pairs")
        values, (first, second) = data.percentiles.values, products.pairs.T
        percentiles = attrs.evolve(data.percentiles, values=values[:, first] * values[:, second])
        members = attrs.evolve(data, exposure_names=products.names, percentiles=percentiles)
        return cls(products, QuantileScores.of(members, quantiles))

    @property
    def names(self) -> tuple[str, ...]:
        return self.products.names

    def __call__(self, rows: Rows) -> Array:
        return self.scores(attrs.evolve(rows.as_rows(), exposures=self.products(rows), ranks=None))

    def by_pair(self, values: Array) -> xr.DataArray:
        """``values [product]`` labelled over every pair, with zero for the other pairs."""
        names = self.products.base.names
        every = over_every_pair(values, self.products.pairs, len(names))
        return xr.DataArray(every, pair_coordinates(names), "pair")


def signed_weights(slopes: Array) -> Array:
    """Each slope's share of the sum of those with its sign, along the last axis, with that sign."""
    positive, negative = (
        part.sum(-1, keepdims=True) for part in (slopes.clip(0), slopes.clip(max=0))
    )
    total = np.where(slopes > 0, positive, -negative)
    return np.divide(slopes, total, out=np.zeros_like(slopes), where=total > 0)
