"""A random forest, grown on what the covariates leave unexplained.

Trees resample whole subjects or clusters, whose rows must stay together.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np
from scipy import special, stats

import mixhub
from mixhub.numerics import Predictors, in_threads, require_memory

from ._adjustment import Offset, expected_exposures
from ._descent import Nodes, add_permutation_losses, pooled_means
from ._growth import Sorted, grow_tree

if TYPE_CHECKING:
    import xarray as xr

    from mixhub import Context, MixtureData, Rows
    from mixhub.numerics import Array, IntArray, Mask

    from . import ForestConfig

_FEWEST_CLUSTERS = 10


@attrs.frozen(eq=False)
class ForestModel:
    """``bags`` [tree, unit] holds how often each tree drew each unit."""

    link: str
    config: ForestConfig
    predictors: Predictors
    offset: Offset | None
    nodes: Nodes
    bags: np.ndarray
    root_mean: float
    seed: int
    withheld = (
        "a forest smooths its contrasts towards zero, so an interval around them would not cover "
        "('bart' is a tree model with intervals)"
    )

    def predict(self, rows: Rows) -> Array:
        return self._on_link(pooled_means(self.nodes, self._values(rows)), rows)

    def out_of_bag(self, data: MixtureData, rows: Rows) -> Array:
        """Predict ``rows`` that stand for ``data``'s, each by the trees that did not draw it."""
        values, unit = self._values(rows), sampling_units(data)
        # One more tree that never splits answers for a row that every tree drew.
        total, count = np.full(len(rows), self.root_mean), np.ones(len(rows))
        for k, bag in enumerate(self.bags):
            unseen = bag[unit] == 0
            tree = self.nodes._replace(roots=self.nodes.roots[k : k + 1])
            total[unseen] += pooled_means(tree, values[unseen])
            count += unseen
        return self._on_link(total / count, rows)

    def score(self, data: MixtureData, rows: Rows, part: str) -> Array:
        """A tree all but memorises its own rows, so those are scored out of bag."""
        if not np.array_equal(rows.exposures, data.exposures):
            return mixhub.default_score(self, data, rows, part)
        if part == "total":
            return self.out_of_bag(data, rows)
        held = attrs.evolve(rows.as_rows(), covariates=np.tile(data.typical, (len(rows), 1)))
        medians = attrs.evolve(held.take(slice(1)), exposures=data.percentiles(0.5))
        return self.out_of_bag(data, held) - self.predict(medians)

    def _values(self, rows: Rows) -> Array:
        return np.ascontiguousarray(self.predictors(rows))

    def _on_link(self, mean: Array, rows: Rows) -> Array:
        if self.link == "logit":
            # One more tree that never splits keeps the log odds finite.
            count = len(self.nodes.roots)
            mean = special.logit((count * mean + self.root_mean) / (count + 1))
        return mean if self.offset is None else mean + self.offset(rows)

    def importance(self, data: MixtureData) -> tuple[Array, Array]:
        """[exposure]: the out-of-bag rise in squared error on permuting, and its standard error."""
        rows, unit = self._values(data), sampling_units(data)
        target, weights = _target(data, self.offset, self.link)
        losses, expected = np.zeros((2, *data.exposures.shape))
        if self.offset is not None:
            expected = expected_exposures(data)
        rng = np.random.default_rng(self.seed)
        for root, bag in zip(self.nodes.roots, self.bags, strict=True):
            held_out = np.flatnonzero(bag[unit] == 0)
            donors = rng.permutation(held_out)
            add_permutation_losses(
                self.nodes, root, rows, target, held_out, donors, expected, losses
            )
        times_out = np.count_nonzero(self.bags == 0, axis=0)[unit]
        losses /= times_out.clip(1)[:, None]
        share = weights * (times_out > 0)
        share /= share.sum() or 1.0
        importance = share @ losses
        by_unit = np.zeros((self.bags.shape[1], losses.shape[1]))
        np.add.at(by_unit, unit, share[:, None] * (losses - importance))
        # Each row also trains the trees that judge the others, which doubles the variance.
        return importance, np.sqrt(2 * (by_unit**2).sum(axis=0))

    def select(self, data: MixtureData) -> xr.Dataset:
        importance, se = self.importance(data)
        selected = upper_cluster(importance)
        if self.config.selection == "tested":
            selected &= above_noise(importance, se)
        return mixhub.selection(data, selected, importance)


def upper_cluster(values: Array) -> Mask:
    """The higher of two k-means clusters, found exactly by trying every gap."""
    ordered = np.sort(values)
    if ordered[0] == ordered[-1]:
        return values > 0
    below = np.arange(1, len(values))
    between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * below[::-1])
    return values > ordered[between.argmax()]


def above_noise(importance: Array, se: Array) -> Mask:
    """Importances above zero, by one-sided tests at a false discovery rate of 5%."""
    z = np.divide(importance, se, out=np.zeros(len(se)), where=se > 0)
    return stats.false_discovery_control(special.ndtr(-z)) <= 0.05


def sampling_units(data: MixtureData) -> IntArray:
    """[row]: clusters numbered from 0, or subjects if there are too few clusters to bag."""
    labels, unit = np.unique(data.unit, return_inverse=True)
    if len(labels) < _FEWEST_CLUSTERS:
        return np.unique(data.position, return_inverse=True)[1]
    return unit


def _target(data: MixtureData, offset: Offset | None, link: str) -> tuple[Array, Array]:
    """The outcome and weights with the offset taken out.

    For a binary outcome, weighting events by ``1 - p`` and the rest by ``p`` divides the odds in
    every leaf by ``p / (1 - p)``: it subtracts the offset on the logit scale.
    """
    if offset is None:
        return data.outcome, data.weights
    if link == "identity":
        return data.outcome - offset(data), data.weights
    return data.outcome, data.weights * special.expit((1 - 2 * data.outcome) * offset(data))


def fit_forest(data: MixtureData, config: ForestConfig, context: Context) -> ForestModel:
    if not config.adjust:
        Predictors.require_no_strata(data, "adjust")
    link, predictors = data.outcome_kind.link, Predictors.of(data, every_level=config.adjust)
    offset = Offset.of(data) if config.adjust else None
    columns, unit = Sorted.of(predictors(data)), sampling_units(data)
    target, weights = map(np.ascontiguousarray, _target(data, offset, link))
    candidates, node_size = _tree_settings(data, config, link, len(predictors.names))
    n_units = int(unit.max()) + 1

    def grow(seed: int) -> tuple[Nodes, np.ndarray]:
        rng = np.random.default_rng(seed)
        bag = np.bincount(rng.integers(n_units, size=n_units), minlength=n_units)
        tree = grow_tree(columns, target, weights * bag[unit], candidates, node_size, rng)
        # Only weights that carry an offset count across trees.
        if link == "identity" or offset is None:
            tree.density[:] = 1.0
        return tree, bag.astype(np.uint8)

    seeds = context.rng.integers(2**63, size=config.trees).tolist()
    # A tree's size depends on the data, so the first stands for all. Joining them makes a copy.
    tree, bag = grow(seeds[0])
    require_memory(
        2 * config.trees * sum(part.nbytes for part in (*tree, bag)) / 8,
        f"A forest of {config.trees:,} trees on {len(data):,} rows",
        "Use fewer trees, or a larger node_size.",
    )
    trees, bags = zip((tree, bag), *in_threads(grow, seeds[1:], context.cores), strict=True)
    return ForestModel(
        link=link,
        config=config,
        predictors=predictors,
        offset=offset,
        nodes=Nodes.join(trees),
        bags=np.array(bags),
        root_mean=float(np.average(target, weights=weights)),
        seed=int(context.rng.integers(2**63)),
    )


def _tree_settings(
    data: MixtureData, config: ForestConfig, link: str, n_columns: int
) -> tuple[int, int]:
    """The candidates and node size: by default randomForest's, but for a binary outcome's nodes.

    Pure leaves vote well but estimate risks badly, so a node of a binary outcome is sized to
    hold the square root of the number of events.
    """
    candidates, node_size = n_columns // 3, 5
    if link == "logit":
        rarer = data.outcome_kind.informative_rows(data.outcome)
        candidates, node_size = int(n_columns**0.5), int(len(data) / rarer**0.5)
    return int(config.candidates or max(candidates, 1)), int(config.node_size or node_size)
