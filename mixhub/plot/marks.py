"""The heat maps, curves and forests that methods mark with ``mixhub.shown``."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mixhub.plot import style
from mixhub.plot.request import Drawing, figure
from mixhub.plot.shown import Shown, chosen
from mixhub.results.marked import Marked
from mixhub.results.marked import marked as marked_variables
from mixhub.results.view import NothingToShow
from mixhub.results.wording import p_equals

_MOST_NAMED_LINES = 12
_MOST_PANELS = 12
_MOST_ROWS = 30


@figure()
def marked(view: Shown, variable: str | None = None) -> Drawing:
    """A heat map, curve or forest that a method marked; by default the first.

    Effects are drawn for one method, on the usual ``scale`` and at the first ``time`` by default.
    """
    if not (found := marked_variables(view.result, "heatmap", "curve", "intervals")):
        raise NothingToShow("No method in this result marks a heat map or a curve.")
    names = [each.name for each in found]
    name = names[0] if variable is None else chosen("marked figure", variable, names)[0]
    found = [each for each in found if each.name == name]
    if found[0].along is not None or found[0].values.attrs["shown_as"] == "intervals":
        yield from _of_effects(view, found)
    else:
        yield from _as_they_are(view, found)


def _as_they_are(view: Shown, found: list[Marked]) -> Drawing:
    columns = {each.method: each.values.to_series().rename("value") for each in found}
    yield pd.concat(columns, names=["method"]).dropna().reset_index()
    is_heat_map = found[0].values.attrs["shown_as"] == "heatmap"
    rows = max(len(each.values) for each in found)
    drawn, axes = style.panels(len(found), 1.5 + 0.15 * min(rows, 60) if is_heat_map else 3, 2)
    for axis, each in zip(axes, found, strict=True):
        draw = _heat_map if is_heat_map else _lines
        draw(axis, view.labelled(each.values))
        axis.set_title(style.text(view.name(each.method)))
    by = "" if found[1:] else f". Method: {view.name(found[0].method)}"
    style.title(drawn, f"{found[0].caption.rstrip('.')}{by}")
    yield drawn


def _heat_map(axis: Axes, values: xr.DataArray) -> None:
    table, colours = pd.DataFrame(values.to_pandas()), {"cmap": "viridis"}
    finite = values.to_numpy()[np.isfinite(values.to_numpy())]
    if (finite < 0).any() and (finite > 0).any():
        colours = {"cmap": "RdBu_r", "vmin": -abs(finite).max(), "vmax": abs(finite).max()}
    axis.figure.colorbar(style.heat(axis, table, **colours), ax=axis)
    axis.set(ylabel=style.text(values.dims[0]), xlabel=style.text(values.dims[1]))


def _lines(axis: Axes, values: xr.DataArray) -> None:
    """A line along the first dimension for each label of the others. Limits make a band."""
    along = values.dims[0]
    x = values[along].to_numpy()
    if x.dtype.kind in "iuf":
        values, x = values.sortby(along), np.sort(x)
    else:
        axis.set_xticks(range(len(x)), map(style.short, x), rotation=90)
        x = np.arange(len(x))
    if along != "stat" and "estimate" in values.indexes.get("stat", ()):
        ends = values.reindex(stat=["estimate", "lower", "upper"]).to_dataset("stat")
    else:
        ends = xr.Dataset({"estimate": values, "lower": np.nan * values, "upper": np.nan * values})
    frame, others = ends.to_dataframe(), [dim for dim in ends["estimate"].dims if dim != along]
    lines = frame.groupby(others, sort=False) if others else [((), frame)]
    labels = []
    for position, (label, line) in enumerate(lines):
        style.band(axis, x, line, position)
        labels.append(style.short(", ".join(map(str, label))))
    if others and len(labels) <= _MOST_NAMED_LINES:
        axis.legend(axis.lines, labels, fontsize=7)
    axis.set(xlabel=style.text(along), ylabel=style.text(str(values.name).replace("_", " ")))


def _of_effects(view: Shown, found: list[Marked]) -> Drawing:
    """The numbers of all the methods, and the figure of the first."""
    frames = [_effects(view, each) for each in found]
    yield pd.concat(frames, ignore_index=True)
    shown, frame, among = found[0], frames[0], ""
    dims = [str(dim) for dim in shown.values.dims if dim not in ("stat", "analysis")]
    labels, most = frame[dims[0]].unique(), _MOST_ROWS if shown.along is None else _MOST_PANELS
    if len(labels) > most:
        kept = view.leading(most) if dims[0] == "exposure" else labels[:most]
        frame = frame[frame[dims[0]].isin(kept)]
        among = f" ({frame[dims[0]].nunique()} of the {len(labels)})"
    drawn = _forest(view, frame, dims) if shown.along is None else _curves(view, frame, dims, shown)
    style.title(drawn, f"{shown.caption.rstrip('.')}{among}. Method: {view.name(shown.method)}")
    yield drawn


def _effects(view: Shown, shown: Marked) -> pd.DataFrame:
    frame = view.effects(shown.name)
    frame = frame[frame["method"] == shown.method]
    if "analysis" in frame:
        frame = frame[frame["analysis"] == frame["analysis"].iloc[0]]
    if shown.along is None:
        return frame
    along = shown.along.isel(analysis=0, drop=True, missing_dims="ignore")
    panel = next(dim for dim in shown.values.dims if dim != "analysis")
    return frame.join(along.to_series().rename("exposure_value"), on=[panel, along.dims[-1]])


def _curves(view: Shown, frame: pd.DataFrame, dims: list[str], shown: Marked) -> Figure:
    """A panel for each exposure of the first dimension, and a line for each label of the one before
    the points. With one more dimension between those, the panels are a grid."""
    panel, *between, _ = dims
    line, grid = between[-1:], between[:-1]
    columns = list(frame[panel].unique())
    if grid:
        rows = list(frame[grid[0]].unique())
        rows.sort(key=columns.index if set(rows) <= set(columns) else rows.index)
        size = 0.9 + max(1.15 * len(rows), 3.5)
        drawn, axes = style.canvas(size, len(rows), len(columns), sharex="col", sharey=True)
    else:
        drawn, axes = style.panels(len(columns), 1.9 if len(columns) > 2 else 3, sharey=True)
    labels = list(frame[line[0]].unique()) if line else []
    for position, axis in enumerate(axes):
        row, column = divmod(position, len(columns))
        exposure = columns[column]
        own = frame[frame[panel] == exposure]
        if grid:
            own = own[own[grid[0]] == rows[row]]
        for k, part in enumerate([own[own[line[0]] == label] for label in labels] or [own]):
            style.band(axis, part["exposure_value"], style.closed(view, part), k, shaded=not line)
        style.effect_axis(axis, view, "y")
        style.exposure_axis(axis, view, exposure, 16 if grid else 30)
        if grid and row < len(rows) - 1:
            axis.set_xlabel("")
        if grid and column == 0:
            axis.set_ylabel(style.text(view.heading(rows[row]), 16))
        _name_tests(axis, shown, {panel: exposure})
    drawn.supylabel(style.effect_title(view, 50), fontsize=9)
    if line:
        style.legend(drawn, [f"{line[0].replace('_', ' ')} {label}" for label in labels])
    return drawn


def _name_tests(axis: Axes, shown: Marked, at: dict[str, str]) -> None:
    lines = []
    for test in shown.beside:
        if "p_value" in test.attrs and np.isfinite(p_value := test.sel(at).to_numpy().flat[0]):
            lines.append(style.text(f"{test.attrs['heading']} {p_equals(p_value)}"))
    axis.set_title("\n".join(lines), fontsize=8, loc="left")


def _forest(view: Shown, frame: pd.DataFrame, dims: list[str]) -> Figure:
    """A row for each label of the first dimension, and a colour for each of any second."""
    row, *colour = dims
    rows = list(frame[row].unique())
    parts = list(frame.groupby(colour[0], sort=False)) if colour else [("", frame)]
    drawn, (axis,) = style.canvas(1.4 + len(rows) * (0.12 + 0.09 * len(parts)))
    for k, (_, part) in enumerate(parts):
        at = part[row].map(rows.index) + 0.7 * ((k + 0.5) / len(parts) - 0.5)
        style.intervals(axis, part, at, color=style.line_look(k)["color"])
    style.rows_of(axis, [view.heading(name) for name in rows])
    style.effect_axis(axis, view)
    axis.set_xlabel(style.effect_title(view))
    if colour:
        style.legend(drawn, [f"{colour[0].replace('_', ' ')} {label}" for label, _ in parts])
    return drawn
