"""The comparisons of several outcomes as one result, and the way back to each.

Outcomes differ in their scales, terms, times and descriptions. Variables are joined on their
labels, and the attribute ``outcomes`` records the shape that each outcome's own result had.
The categories of a multinomial outcome are joined alike, along ``category``.
"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from mixhub.contract.errors import MixhubError, suggest
from mixhub.contract.stacking import stack
from mixhub.fitting.provenance import as_json

if TYPE_CHECKING:
    from collections.abc import Mapping

TESTED = ("mixture", "single")
_COMMON_ATTRIBUTES = ("result", "format_version", "seed", "versions")


def stacked_by(result: xr.Dataset) -> str:
    """The dimension along which a result of several was joined."""
    return "outcome" if "outcome" in result.coords else "category"


def outcome_names(result: xr.Dataset) -> list[str]:
    """The outcomes of a result of several; none for any other result."""
    if "outcomes" not in getattr(result, "attrs", ()) or stacked_by(result) not in result.coords:
        return []
    return np.atleast_1d(result[stacked_by(result)]).tolist()


def stack_outcomes(results: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """One result with the dimension ``outcome``. What an outcome lacks is NaN, or empty text."""
    dims = {dim for each in results.values() for dim in each.dims}
    worded = {dim for each in results.values() for dim in each.dims if _is_text(each[dim])}
    holds_text: dict[str, bool] = {}

    def stored_as(name: str, text: bool) -> str:
        """A name that is no outcome's dimension, and is not used for both text and numbers."""
        while name in dims or holds_text.setdefault(name, text) != text:
            name += "_"
        return name

    alike, layouts = {}, dict[str, Any]()
    for outcome, result in results.items():
        variables = {}
        for name, each in result.variables.items():
            stored = name if name in result.dims else stored_as(str(name), _is_text(each))
            dtype = "str" if _is_text(each) else each.dtype.name
            variables[name] = stored, each.dims, dtype, each.attrs, name in result.coords
        layouts[outcome] = {"attrs": result.attrs, "variables": variables}
        numbered = [dim for dim in result.dims if dim in worded and not _is_text(result[dim])]
        renamed = result.rename_vars({k: new for k, (new, *_) in variables.items() if new != k})
        alike[outcome] = renamed.assign_coords({dim: result[dim].astype(str) for dim in numbered})
    stacked = stack(list(alike.values()), {"outcome": list(results)})
    for outcome, own in alike.items():
        differing = [dim for dim, x in own.indexes.items() if not x.equals(stacked.indexes[dim])]
        layouts[outcome]["labels"] = {dim: own[dim].values for dim in differing}
    first = next(iter(results.values()))
    stacked.attrs = {name: first.attrs[name] for name in _COMMON_ATTRIBUTES if name in first.attrs}
    stacked.attrs["outcomes"] = as_json(layouts)
    scales = [each.attrs["default_scale"] for each in results.values()]
    tested = {f"{name}_q": _q_values(results, name, stacked) for name in TESTED if name in stacked}
    return stacked.assign(tested).assign(default_scale=("outcome", scales))


def _is_text(values: Any) -> bool:
    return values.dtype.kind in "OU"


def _usual(result: xr.Dataset, name: str) -> xr.DataArray:
    """An effect on the outcome's usual scale, and at its first time."""
    effect = result[name].sel(scale=result.attrs["default_scale"])
    return effect.isel(time=0, missing_dims="ignore").reset_coords(drop=True)


def _q_values(results: Mapping[str, xr.Dataset], name: str, stacked: xr.Dataset) -> xr.DataArray:
    """Benjamini and Hochberg's (1995), for each method, over the outcomes and any exposures.

    A test that a method did not make counts as p = 1. Otherwise each of two methods for two kinds
    of outcome would be corrected for only its own share of the questions.
    """
    from scipy.stats import false_discovery_control

    dims = ["model", "exposure"] if "exposure" in stacked[name].dims else ["model"]
    tests = []
    for result in results.values():
        own = xr.DataArray(np.nan, {dim: result[dim].values for dim in dims}, dims)
        if name in result:
            own = _usual(result, name).sel(stat="p_value", drop=True).transpose(*dims)
        tests.append(xr.Dataset({"p": own, "asked": xr.ones_like(own)}).drop_attrs())
    found = stack(tests, {"outcome": list(results)}).transpose("model", ...)
    asked, q_values = found["asked"].notnull().any("model").values, found["p"].fillna(1)
    q_values.values[:, asked] = false_discovery_control(q_values.values[:, asked], axis=1)
    return q_values.where(found["p"].notnull()).transpose("outcome", ...)


def for_outcome(result: xr.Dataset, outcome: str) -> xr.Dataset:
    """From a comparison of several outcomes, the whole result that one of them gives alone."""
    names = outcome_names(result)
    if not names:
        raise MixhubError(
            "This result has one outcome. For several, give compare a dictionary of data by name."
        )
    if outcome not in names:
        raise MixhubError(f"This result has no outcome {outcome!r}. {suggest(outcome, names)}")
    layout = json.loads(result.attrs["outcomes"])[outcome]
    if stacked_by(result) in result.dims:
        result = result.sel({stacked_by(result): outcome})
    # The user may have selected among the labels since.
    for dim, labels in layout["labels"].items():
        held = set(np.atleast_1d(result[dim]).tolist()) if dim in result.coords else set()
        kept = [label for label in labels if label in held]
        if dim == "model" and not kept:
            raise MixhubError(f"None of this result's methods was tried on {outcome!r}.")
        if dim in result.dims:
            result = result.sel({dim: kept})
    found: dict[bool, dict[str, xr.Variable]] = {True: {}, False: {}}
    for name, (stored, dims, dtype, attributes, is_coordinate) in layout["variables"].items():
        if stored in result.variables:
            variable = result.variables[stored]
            variable = variable.isel({dim: 0 for dim in variable.dims if dim not in dims})
            variable = variable.transpose(*dims, missing_dims="ignore")
            values = variable.values.astype(dtype)
            found[is_coordinate][name] = xr.Variable(variable.dims, values, attributes)
    return xr.Dataset(found[False], found[True], layout["attrs"])


def each_outcome(result: xr.Dataset) -> dict[str, xr.Dataset]:
    """Every outcome's own result, by name."""
    return {name: for_outcome(result, name) for name in outcome_names(result)}


def across_outcomes(result: xr.Dataset, name: str) -> pd.DataFrame:
    """The ``mixture`` or ``single`` effects on each outcome's usual scale, with their q values."""
    if "model" not in result.dims:  # The user picked one.
        result = result.expand_dims("model")
    frames, q_values, along = {}, result[f"{name}_q"], stacked_by(result)
    for outcome, own in each_outcome(result).items():
        if name in own:
            effect = _usual(own, name).sel(stat=["estimate", "lower", "upper", "p_value"])
            q_value = q_values.sel({along: outcome}) if along in q_values.dims else q_values
            columns = effect.to_dataset("stat").assign(q_value=q_value.reset_coords(drop=True))
            frame = columns.to_dataframe([dim for dim in effect.dims if dim != "stat"])
            frame.insert(0, "scale", own.attrs["default_scale"])
            frames[outcome] = frame.dropna(subset="estimate").reset_index()
    return by_outcome(frames).rename(columns={"model": "method"})


def by_outcome(frames: Mapping[str, pd.DataFrame], heading: str = "outcome") -> pd.DataFrame:
    """Long tables end to end, with the outcome as their first column."""
    joined = pd.concat(list(frames.values()), ignore_index=True)
    names = np.repeat(list(frames), [len(frame) for frame in frames.values()])
    joined.insert(0, heading, names, allow_duplicates=True)
    return joined
