"""Any result as tidy tables."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mixhub.contract.arrays import IntArray
from mixhub.estimands.support import OUTLYING
from mixhub.results.grid import grid_dims
from mixhub.results.names import conditions
from mixhub.results.outcomes import TESTED, by_outcome, each_outcome, outcome_names, stacked_by
from mixhub.results.tables import table
from mixhub.results.view import given

Tables = dict[str, pd.DataFrame]

_EFFECT_STATS = {"estimate", "se", "lower", "upper"}
_NAMED_BY_DIMS: dict[tuple[Any, ...], str] = {
    (): "settings",
    ("model",): "methods",
    ("model", "exposure"): "selection",
}
_PER_DOUBLING = ("doubling", "mixture_doubling")


def tidy(result: xr.Dataset) -> Tables:
    """One table per variable with a ``stat`` dimension, and one per shape for the others.

    Rows without any value are left out. Tables of contrasts say which contrast they show.
    Those of several outcomes are stacked, under a first column ``outcome``.
    """
    if outcome_names(result):
        return _of_several(result)
    groups: dict[object, list[str]] = defaultdict(list)
    for name, variable in result.drop_vars("doubling_outlying", errors="ignore").items():
        groups[name if "stat" in variable.dims else variable.dims].append(str(name))
    tables = {}
    for key, names in groups.items():
        if result[names[0]].ndim and len(frame := _long(result, names)):
            dims = tuple(dim for dim in result[names[0]].dims if dim not in grid_dims(result))
            tables[names[0] if key == names[0] else _NAMED_BY_DIMS.get(dims, names[0])] = frame
    for name in (name.removeprefix("data_") for name in result.attrs if name.startswith("data_")):
        if name != "hash":
            tables[name] = flat_table(result, name)
    return tables


def _of_several(result: xr.Dataset) -> Tables:
    frames: dict[str, Tables] = defaultdict(dict)
    for outcome, own in each_outcome(result).items():
        for name, frame in tidy(own).items():
            frames[name][outcome] = frame
    tested = {name: table(result, name) for each in TESTED if (name := f"{each}_q") in result}
    return tested | {name: by_outcome(each, stacked_by(result)) for name, each in frames.items()}


def flat_table(result: xr.Dataset, name: str) -> pd.DataFrame:
    """One of ``mixhub.table``'s, with its labels as a column."""
    frame = table(result, name)
    labelled = not isinstance(frame.index, pd.RangeIndex)
    return frame.reset_index(allow_duplicates=True) if labelled else frame


def _long(result: xr.Dataset, names: list[str]) -> pd.DataFrame:
    first = result[names[0]]
    if "stat" in first.dims:
        columns = {str(stat): first.sel(stat=stat, drop=True) for stat in first["stat"].to_numpy()}
        columns = {stat: values for stat, values in columns.items() if values.notnull().any()}
    else:
        columns = {name: result[name] for name in names}
    if not columns:
        return pd.DataFrame()
    shape = next(iter(columns.values()))
    if not shape.ndim:
        return pd.DataFrame([{name: values.item() for name, values in columns.items()}])
    where = np.nonzero(np.any([given(values) for values in columns.values()], axis=0))
    position = dict(zip(shape.dims, where, strict=True))
    frame: dict[Any, object] = {dim: result[dim].to_numpy()[at] for dim, at in position.items()}
    if "pair" in position:
        frame |= {end: result[end].to_numpy()[position["pair"]] for end in ("first", "second")}
    if "level" in position and "modifier" in result.coords:
        frame |= {k: result[k].to_numpy()[position["level"]] for k in ("modifier", "level_name")}
    frame |= {name: values.to_numpy()[where] for name, values in columns.items()}
    if first.attrs.get("shown_as") == "estimate":
        frame["scale"] = first.attrs["scale"]
    if "scale" in frame and columns.keys() & _EFFECT_STATS and "contrast" in result:
        frame |= _about_effects(result, first, position)
    return pd.DataFrame(frame).rename(columns={"model": "method"})


def _about_effects(
    result: xr.Dataset, effect: xr.DataArray, position: dict[Any, IntArray]
) -> dict[str, object]:
    """The columns that say what an effect's rows contrast, and how far to trust them."""
    columns: dict[str, object] = {}
    abouts = [name for name in ("contrast", "target", "interval", "converged") if name in result]
    if "conditional_on" in result and (result["conditional_on"] != "").any():
        abouts.append("conditional_on")
    for about in abouts:
        values = result[about].to_numpy()
        columns[about] = values[position["model"]] if values.ndim else values.item()
    if effect.name in _PER_DOUBLING:
        if "doubling_outlying" in result:
            beyond = result["doubling_outlying"].to_numpy() > OUTLYING
            each = "exposure" in position
            columns["extrapolated"] = beyond[position["exposure"]] if each else beyond.any()
    elif "shown_as" in effect.attrs:
        columns["comparing"] = effect.attrs["caption"]
    elif "quantile" not in effect.dims:
        partial = not {"exposure", "group", "pair"}.isdisjoint(effect.dims)
        columns["comparing"] = conditions(result, others=partial)
        if "time" in result.coords and "time" not in result.dims:
            columns["comparing"] = f"{columns['comparing']}, at time {result['time'].item():.4g}"
    return columns
