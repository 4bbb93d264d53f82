"""Effects by window of exposure: lag curves, and a map of chemicals by windows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mixhub.plot import style
from mixhub.plot.request import Drawing, figure
from mixhub.plot.shown import Shown

_SOURCE = "data that were loaded with windows="
_FEWEST_FOR_A_CURVE = 7


def _effects(view: Shown, exposures: Sequence[str] | None, most: int) -> pd.DataFrame:
    frame = view.of_exposures(view.effects("window_effect"), exposures, most)
    return view.joined(frame, "window_selected", "selected")


@figure("window_effect", _SOURCE)
def lags(view: Shown, *, exposures: Sequence[str] | None = None) -> Drawing:
    """Each chemical's effect over the windows, in a panel for each method."""
    frame = _effects(view, exposures, 6)
    yield frame
    panels = list(frame.groupby(["method", "exposure"], sort=False))
    across = 2 if frame["exposure"].nunique() in (2, 4) else 3
    drawn, axes = style.panels(len(panels), 1.7, across, sharey=True)
    for axis, ((method, exposure), own) in zip(axes, panels, strict=True):
        _lag_curve(axis, own, view.result.indexes["window"])
        style.effect_axis(axis, view, "y")
        axis.set_title(style.text(f"{view.label(str(exposure))}, {view.name(str(method))}", 34))
    drawn.supxlabel("window", fontsize=9)
    drawn.supylabel(style.text(view.effect_label, 50), fontsize=9)
    marks = " Ticks mark the selected windows." if frame["selected"].notna().any() else ""
    among = style.of_all(frame["exposure"].nunique(), view)
    style.title(drawn, f"Each exposure in each window{among}: {view.conditions()}.{marks}")
    yield drawn


def _lag_curve(axis: Axes, own: pd.DataFrame, windows: pd.Index) -> None:
    numbered = pd.api.types.is_numeric_dtype(windows)
    at = own["window"].to_numpy() if numbered else windows.get_indexer(pd.Index(own["window"]))
    if len(own) >= _FEWEST_FOR_A_CURVE:
        style.band(axis, at, own)
    else:
        axis.vlines(at, own["lower"], own["upper"], color=style.COLOURS[0], lw=1.3)
        axis.plot(at, own["estimate"], "o", color=style.COLOURS[0], ms=4.5)
        axis.margins(x=0.15)
    if numbered and len(windows) >= _FEWEST_FOR_A_CURVE:
        axis.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    else:
        axis.set_xticks(at, [style.short(label, 12) for label in own["window"]])
    selected = at[(own["selected"] >= 0.5).to_numpy()]
    along_the_axis = axis.get_xaxis_transform()
    axis.plot(selected, np.full(len(selected), 0.03), "|", color="k", transform=along_the_axis)


@figure("window_effect", _SOURCE)
def window_map(view: Shown, *, exposures: Sequence[str] | None = None) -> Drawing:
    """The effect of each chemical in each window, as a heat map for each method."""
    frame = _effects(view, exposures, 25)
    yield frame
    in_logs = view.is_ratio and not view.percent
    frame = frame.assign(colour=np.log(frame["estimate"]) if in_logs else frame["estimate"])
    rows, windows = pd.Index(frame["exposure"].unique()), view.result.indexes["window"]
    drawn, panels = style.by_method(view, frame, 0.8 + 0.22 * len(rows), across=1, letters=80)
    for axis, own in panels:
        table = own.pivot(index="exposure", columns="window", values="colour")
        table = table.reindex(index=rows, columns=windows).rename(index=view.label)
        reach = own["colour"].abs().max() or 1
        image = style.heat(axis, table, cmap="RdBu_r", vmin=-reach, vmax=reach)
        drawn.colorbar(image, ax=axis, aspect=8)
        selected = own[own["selected"] >= 0.5]
        places = windows.get_indexer(selected["window"]), rows.get_indexer(selected["exposure"])
        axis.plot(*places, "o", ms=3, color="k", mec="w", mew=0.5)
    drawn.supxlabel("window", fontsize=9)
    what = f"log of the {view.effect_label}" if in_logs else view.effect_label
    marks = " Dots mark the selected windows." if frame["selected"].notna().any() else ""
    among = style.of_all(len(rows), view)
    style.title(drawn, f"The {what}, by exposure{among} and window: {view.conditions()}.{marks}")
    yield drawn
