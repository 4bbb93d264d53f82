"""A study over a grid: its settings stacked into one result, and taken apart again."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import xarray as xr

from mixhub.contract.stacking import stack

# Names with a meaning in some studies only, in their tidy tables, or in every view of a result.
_TAKEN = {
    *("p_value", "rejection", "test", "weight", "roc", "threshold", "rate", "pair", "first"),
    *("second", "pair_selection_frequency", "method", "value", "se", "lower", "upper", "shrunken"),
    *("mcse", "n_usable", "time", "scale", "level", "outcome", "category"),
}
_BY_SETTING = "estimand_scale"  # The one coordinate whose labels do not decide it.


def stack_settings(
    studies: Sequence[xr.Dataset], labels: Mapping[str, Sequence[Any]]
) -> xr.Dataset:
    """One result from a study for each combination of ``labels``, the last varying fastest.

    Every variable gains the grid's dimensions, and the studies' attributes become variables. What
    a setting lacks, such as a seventh exposure, is NaN or empty text.
    """
    studies = [each.assign(each.attrs) for each in studies]
    taken = _TAKEN.union(*(each.variables for each in studies))
    grid = {f"grid_{name}" if name in taken else name: own for name, own in labels.items()}
    by_setting = [each.reset_coords(_BY_SETTING) for each in studies]
    return stack(by_setting, grid).set_coords(_BY_SETTING).assign_attrs(grid=json.dumps(list(grid)))


def grid_dims(result: xr.Dataset) -> list[str]:
    """The grid's dimensions, but for any at which the user has selected one value."""
    return [dim for dim in json.loads(result.attrs.get("grid", "[]")) if dim in result.dims]


def each_setting(result: xr.Dataset) -> Iterator[tuple[dict[str, Any], xr.Dataset]]:
    """Each setting with its own study, whose single values are attributes again.

    A study without a grid has one setting, which is empty.
    """
    dims = grid_dims(result)
    for labels in itertools.product(*(result.indexes[dim].tolist() for dim in dims)):
        setting = dict(zip(dims, labels, strict=True))
        own = result.sel(setting)
        single = {str(name): values.item() for name, values in own.items() if not values.ndim}
        yield setting, own.drop_vars(single).assign_attrs(single)


def in_words(setting: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {label}" for name, label in setting.items())
