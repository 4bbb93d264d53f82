"""Selections, weights and other summaries from the separate fits in a modifier's levels."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from mixhub.contract.labels import shown
from mixhub.contract.stacking import stack
from mixhub.estimands.own_tables import own_tables

if TYPE_CHECKING:
    from mixhub.estimands.question import Question
    from mixhub.fitting.fit import Fit

_IMPORTANCE = (
    "Importance within each level, on the method's own scale. For a Bayesian selector it is the "
    "probability of inclusion."
)


def selection_by_level(fit: Fit) -> dict[str, xr.DataArray]:
    """``selected_by_level`` and ``importance_by_level [exposure, level]``."""
    if not fit.data.modifier_levels:
        return {}
    levels, names = _pooled(fit, "select"), list(fit.data.chemical_names)
    blank = xr.DataArray(np.nan, {"exposure": names}, ["exposure"])
    selected, importance = (_stacked(fit, levels, k, blank).T for k in ("selected", "importance"))
    return {
        "selected_by_level": selected,
        "importance_by_level": shown(importance, caption=_IMPORTANCE),
    }


def summary_by_level(fit: Fit, summary: xr.Dataset) -> dict[str, xr.DataArray]:
    """An index's weights, and the variables that are marked ``by_level``."""
    names = [str(k) for k, each in summary.items() if k == "weight" or "by_level" in each.attrs]
    if not (names and fit.data.modifier_levels):
        return {}
    levels, found = _pooled(fit, "summary"), {}
    for name in names:
        whole = summary[name]
        # A screen that keeps nothing in a level leaves no index there, and so no weight.
        absent = xr.full_like(whole, 0 if name == "weight" else np.nan, float)
        values = _stacked(fit, levels, name, absent)
        if whole.attrs.get("shown_as") == "table" and "by_level" in whole.attrs:
            caption = f"{whole.attrs['caption'].rstrip('.')}, within each level."
            values = shown(values.transpose(..., "level"), caption=caption)
        found[f"{name}_by_level"] = values
    return found


def tables_by_level(fit: Fit, question: Question, whole: xr.Dataset) -> dict[str, xr.DataArray]:
    """A model's tables of effects, with the tests and sizes beside them, from each level's fit.

    They are those of the ``whole`` that a sensitivity analysis would repeat.
    """
    tables = [str(k) for k, each in whole.items() if each.attrs.get("shown_as") == "table"]
    wanted = question.estimands is None or "by_level" in question.estimands
    if not (tables and wanted and fit.data.modifier_levels):
        return {}
    levels = [
        None if isinstance(level, str) else own_tables(level, question, by_analysis=True, whole=fit)
        for level in fit.by_level.values()
    ]

    def stacked(name: str) -> xr.DataArray:
        return _stacked(fit, levels, name, xr.full_like(whole[name], np.nan))

    found = {}
    for table in tables:
        if not any(level is not None and table in level for level in levels):
            continue
        found[table] = stacked(table)
        for name in filter(whole.__contains__, whole[table].attrs.get("beside", "").split()):
            if "p_value" in whole[name].attrs:
                found[name] = stacked(name)
            elif name.endswith(("_rows", "_cases")):
                counts = stacked(name)
                found[name] = _withheld_alike(fit, counts)
                if name.endswith("_rows"):
                    # The effect in a group of a few people comes too close to their own outcomes.
                    few = (counts.isnull() & whole[name].notnull()).any(counts.dims[-1])
                    found[table] = found[table].where(~few)
    return {f"{name}_by_level": values for name, values in found.items()}


def _withheld_alike(fit: Fit, counts: xr.DataArray) -> xr.DataArray:
    """A count that one level withholds goes from the modifier's others, or the total tells it."""
    modifiers = np.array([level.modifier for level in fit.data.levels])
    withheld = counts.isnull().to_numpy()
    return counts.where(np.array([~withheld[modifiers == own].any(axis=0) for own in modifiers]))


def _pooled(fit: Fit, table: str) -> list[xr.Dataset | None]:
    return [
        None if isinstance(level, str) else level.pooled(table) for level in fit.by_level.values()
    ]


def _stacked(
    fit: Fit, levels: list[xr.Dataset | None], name: str, absent: xr.DataArray
) -> xr.DataArray:
    """``[level, ...]``, with NaN for a level that has no fit."""
    rows = [np.nan * absent if each is None else each.get(name, absent) for each in levels]
    labels = fit.data.level_coordinates()
    stacked = stack([row.to_dataset(name=name) for row in rows], {"level": labels["level"]})
    return stacked[name].reindex_like(absent).assign_coords(labels).drop_attrs()
