"""The boosted model, and the choice of how many trees it has."""

import attrs
import lightgbm
import numpy as np
import xarray as xr
from mixhub import Context, MixtureData, Rows
from mixhub.numerics import Array, held_out_deviance, held_out_masks, likelihood

from . import BoostingConfig
from ._growth import Growth, Offset, allowed_groups, features, tree_sum

_TREES_PER_STEP = 10
_STEPS_WITHOUT_GAIN = 5


@attrs.frozen(eq=False, kw_only=True)
class BoostedModel:
    """``seed`` shuffles the shadow exposures of a selection."""

    link: str
    offset: Offset
    booster: lightgbm.Booster
    seed: int
    notes: tuple[str, ...] = ()
    withheld: str = "boosting shrinks every effect, so no interval around it is known to cover"

    def predict(self, rows: Rows) -> Array:
        return self.offset(rows) + tree_sum(self.booster, features(rows))

    def summary(self) -> xr.Dataset:
        return xr.Dataset({"boosted_trees": self.booster.current_iteration()})


def choose_trees(data: MixtureData, config: BoostingConfig, context: Context) -> int:
    """The number with the least cross-validated deviance, growing all folds in step."""
    loss, columns = likelihood(data), features(data)
    masks = held_out_masks(context.folds(config.folds))
    folds = [Growth(data.take(~m), columns[~m], allowed_groups(data), config) for m in masks]
    etas = np.array([fold.offset(data) for fold in folds])

    def deviance() -> float:
        pairs = zip(etas, masks, strict=True)
        return sum(held_out_deviance(loss, eta[None], mask)[0] for eta, mask in pairs)

    grown, best, least = 0, 0, deviance()
    while grown < min(config.trees, best + _STEPS_WITHOUT_GAIN * _TREES_PER_STEP):
        step = min(_TREES_PER_STEP, config.trees - grown)
        for fold, eta in zip(folds, etas, strict=True):
            eta += tree_sum(fold.grow(step), columns, grown)
        grown += step
        if (reached := deviance()) < least:
            best, least = grown, reached
    return best


def fit_boosting(data: MixtureData, config: BoostingConfig, context: Context) -> BoostedModel:
    trees = choose_trees(data, config, context) if config.folds else config.trees
    growth = Growth(data, features(data), allowed_groups(data), config)
    notes: tuple[str, ...] = ()
    if config.folds and trees == config.trees:
        notes = (f"Cross-validation was still improving at trees={trees}. Raise it.",)
    return BoostedModel(
        link=growth.loss.link,
        offset=growth.offset,
        booster=growth.grow(trees).free_dataset(),
        seed=int(context.rng.integers(2**63)),
        notes=notes,
    )
