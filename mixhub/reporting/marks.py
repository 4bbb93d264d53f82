"""What methods and plugins mark for the report, shown without knowing what it is."""

import re
from collections import defaultdict
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from mixhub import plot
from mixhub.estimands.intervals import STATS
from mixhub.reporting import dose_response, parts
from mixhub.reporting.estimates import heading_of
from mixhub.results.marked import Marked, marked
from mixhub.results.view import View, given
from mixhub.results.wording import capital, effects, p_value

_ONE_UNIT = "weight", "importance_by_level"  # Marked tables whose numbers all share a unit.


def by_variable(result: xr.Dataset, view: View) -> dict[str, list[Any]]:
    """By variable, each method's table or figure of it."""
    on_scale = {(each.name, each.method): each for each in marked(view.result, "table")}
    found: dict[str, list[Any]] = defaultdict(list)
    for shown in marked(result, "table", "heatmap", "curve", "intervals"):
        caption = f"{view.title(shown.method)}: {shown.caption}"
        by_analysis = "analysis" in shown.values.dims
        if shown.name in dose_response.VARIABLES or (shown.along is not None and by_analysis):
            continue
        part: parts.Part
        if shown.holds_effects and (narrowed := on_scale.get((shown.name, shown.method))):
            caption = f"{caption}: the {view.effect_name}, with 95% intervals."
            frame = _effect_table(narrowed, view)
            part = parts.table(frame, caption, ranks=parts.exposure_ranks(view, frame.index))
        elif shown.values.attrs["shown_as"] == "table" or shown.values.dtype.kind != "f":
            frame = _as_table(shown, view)
            frame = parts.same_digits(frame) if shown.name in _ONE_UNIT else frame
            # A table's title is one sentence, and its explanation goes below it.
            title, *notes = re.split(
                r"(?<=[a-z]{2}\.)(?<! al\.| vs\.) (?=[A-Z])", caption, maxsplit=1
            )
            ranks = parts.exposure_ranks(view, frame.index)
            part = parts.table(frame, title, footnotes=notes, ranks=ranks)
        else:
            options = {"variable": shown.name, "methods": [shown.method]}
            part = parts.Picture(plot.marked, result, options)
        found[shown.name].append(part)
    return found


def _effect_table(shown: Marked, view: View) -> pd.DataFrame:
    """A table that ``marked(view.result)`` gave: a row for each label, and a column of effects
    after the variables that describe each row. Analyses stand side by side."""
    values, across = shown.values, "analysis"
    rows = [dim for dim in values.dims if dim not in ("stat", across)]
    index = pd.MultiIndex.from_product([values.indexes[dim] for dim in rows], names=rows)

    def columns(array: xr.DataArray, heading: Hashable) -> list[pd.Series]:
        if across in array.dims:
            return [
                column
                for label in array.indexes[across]
                for column in columns(array.sel({across: label}), (capital(label), heading))
            ]
        spread = array.broadcast_like(values.isel(stat=0, analysis=0, missing_dims="ignore"))
        cells = spread.transpose(*rows, ...).to_numpy().reshape(len(index), -1)
        if "stat" in array.dims:
            frame = pd.DataFrame(cells, columns=array.indexes["stat"]).reindex(columns=STATS)
            column = pd.Series([str(effect) for effect in effects(view, frame)], name=heading)
        else:
            column = pd.Series(cells[:, 0], name=heading)
            column = column.map(p_value) if "p_value" in array.attrs else column
        if spread.ndim > array.ndim:  # What several rows share is printed in the first.
            shared = [dim for dim in rows if dim in array.dims]
            column = column.mask(index.to_frame(index=False).assign(_=0).duplicated([*shared, "_"]))
        return [column]

    def headed(array: xr.DataArray, otherwise: str) -> list[pd.Series]:
        return columns(array, array.attrs.get("heading") or otherwise)

    own = headed(values, view.effect_name)
    by_row, others = list[pd.Series](), list[pd.Series]()
    for array in shown.beside:
        describes_rows = "stat" not in array.dims and "p_value" not in array.attrs
        if describes_rows and across in array.dims:
            array = array.isel({across: 0}, drop=True)
        (by_row if describes_rows else others).extend(headed(array, str(array.name)))
    labels = index.to_frame(index=False).rename(columns=lambda dim: capital(dim.replace("_", " ")))
    labels = labels.map(partial(heading_of, view))
    every = [*(column for _, column in labels.items()), *by_row, *own, *others]
    frame = pd.concat(every, axis=1, ignore_index=True)
    frame.columns = pd.Index([column.name for column in every], tupleize_cols=False)
    frame.index = index
    return frame[np.any([column.notna() & (column != "") for column in own], axis=0)]


def _as_table(shown: Marked, view: View) -> pd.DataFrame:
    """A marked array with its last dimension across the page, if it has several."""

    def headed(name: Hashable) -> str:
        return "Statistic" if str(name).endswith("stat") else capital(str(name).replace("_", " "))

    values = view.labelled(shown.values)
    if "level" in values.dims and "modifier" in view.result.coords:
        named = view.level_labels()
        values["level"] = [capital(named.get(k, k)) for k in shown.values.indexes["level"]]
    for dim in values.dims:
        if str(dim).endswith("stat") and values[dim].dtype.kind in "OU":
            values[dim] = [label.replace("_", " ") for label in values.indexes[dim]]
    if not values.ndim:
        return pd.DataFrame({headed(shown.name): [values.item()]})
    *rows, across = values.dims
    if not rows:
        columns = [(headed(across), values[across]), (headed(shown.name), values)]
        columns += [(capital(x.attrs.get("heading", headed(x.name))), x) for x in shown.beside]
        frame = pd.DataFrame({k: column.to_numpy() for k, (_, column) in enumerate(columns)})
        frame.columns = pd.Index([heading for heading, _ in columns])
        frame.index = shown.values.get_index(across)
    else:
        labels = [values[dim].to_numpy() for dim in rows]
        index = pd.MultiIndex.from_product(labels, names=list(map(headed, rows)))
        wide = pd.DataFrame(values.values.reshape(len(index), -1), index, values[across].values)
        filled = np.ravel(given(values).any([across]))
        frame = wide[filled].reset_index(allow_duplicates=True)
        frame.index = pd.MultiIndex.from_product([shown.values.get_index(k) for k in rows])[filled]
    if "p value" in frame:
        frame["p value"] = frame["p value"].map(p_value)
    return frame
