"""Contrasts, as forest plots."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mixhub.plot import style
from mixhub.plot.request import EFFECTS, Drawing, figure
from mixhub.plot.shown import Shown
from mixhub.results.wording import listed


@figure("mixture", EFFECTS, every_time=True)
def mixture(view: Shown) -> Drawing:
    """The mixture effect across methods. Open points contrast ranks, a different estimand.

    A result with several times has a row for each, unless ``time`` chooses among them.
    """
    frame = view.effects("mixture")
    yield frame
    drawn, (axis,) = style.canvas(1.3 + 0.26 * len(frame))
    names = [view.title(method) for method in frame["method"]]
    if "time" in view.result.dims:
        names = [
            f"{name}, {view.moment(at)}" for name, at in zip(names, frame["time"], strict=True)
        ]
        for first in np.flatnonzero(~frame["method"].duplicated())[1:]:
            axis.axhline(first - 0.5, color="0.88", lw=0.6, zorder=0)
    ranks = (frame["method"].map(view.by_method("contrast")) == "ranks").to_numpy()
    style.intervals(axis, frame[~ranks], np.flatnonzero(~ranks))
    style.intervals(axis, frame[ranks], np.flatnonzero(ranks), color=style.COLOURS[1], mfc="white")
    style.rows_of(axis, names, 52)
    style.effect_axis(axis, view)
    axis.set_xlabel(style.effect_title(view))
    style.title(drawn, f"All exposures together: {view.conditions(others=False)}")
    yield drawn


def _forests(view: Shown, frame: pd.DataFrame, rows: str, title: str) -> Figure:
    """One forest plot for each method, with a row for each label of ``rows``."""
    labels = [label for label in view.result.indexes[rows] if label in set(frame[rows])]
    height = 0.6 + 0.17 * len(labels)
    drawn, panels = style.by_method(view, frame, height, 4, 17, sharex=True, sharey=True)
    for axis, own in panels:
        style.intervals(axis, own, own[rows].map(labels.index), ms=3.5)
        style.effect_axis(axis, view)
    style.rows_of(drawn.axes[0], list(map(view.heading, labels)))
    drawn.supxlabel(style.effect_title(view), fontsize=9)
    style.title(drawn, title)
    return drawn


@figure("single", EFFECTS)
def single(view: Shown, *, exposures: Sequence[str] | None = None) -> Drawing:
    """Each exposure's effect by method; of many exposures, the leading 25 unless named."""
    frame = view.of_exposures(view.effects("single"), exposures, 25)
    yield frame
    among = style.of_all(frame["exposure"].nunique(), view)
    title = f"Each exposure's effect{among}: {view.conditions()}"
    if splined := [m for m in view.methods_with("spline_curve") if m in set(frame["method"])]:
        title += f". Estimates by {listed(map(view.name, splined))} are read from the splines"
    yield _forests(view, frame, "exposure", title)


@figure("group_effect", f"{EFFECTS}, on data with groups=")
def groups(view: Shown) -> Drawing:
    """Each chemical group's effect, with the other groups held fixed."""
    frame = view.effects("group_effect")
    yield frame
    yield _forests(view, frame, "group", f"One chemical group at a time: {view.conditions()}")
