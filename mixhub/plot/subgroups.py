"""Effects in subgroups, as a forest plot with its numbers beside it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mixhub.plot import style
from mixhub.plot.request import EFFECTS, Drawing, figure
from mixhub.plot.shown import Shown, chosen
from mixhub.results import wording


class _Line(NamedTuple):
    name: str
    size: str = ""
    effect: str = ""
    p_value: str = ""
    weight: str = "normal"


@figure("mixture_by_level", f"{EFFECTS}, on data with modifier=")
def by_level(view: Shown, *, exposure: str | None = None) -> Drawing:
    """The effect of the mixture, or of one ``exposure``, within each level of each modifier, with
    the level's size and the test of modification."""
    effect = "mixture" if exposure is None else "single"
    frame, tests = view.effects(f"{effect}_by_level"), view.modification_tests(effect)
    if exposure is not None:
        (exposure,) = chosen("exposure", exposure, frame["exposure"])
        frame, tests = (each[each["exposure"] == exposure] for each in (frame, tests))
    yield frame
    levels = view.subgroups()
    counted, levels["count"] = wording.sizes(view, levels["rows"], levels.get("cases"))
    printed = pd.Series(wording.cells(view, view.frame(f"{effect}_by_level").loc[frame.index]))
    frame = frame.assign(cell=[cell.partition(";")[0] for cell in printed], at=np.nan)
    p_values = tests.set_index(["method", "modifier"])["value"].to_dict()
    lines: list[_Line] = []
    for method, own in frame.groupby("method", sort=False):
        if frame["method"].nunique() > 1:
            lines.append(_Line(view.title(str(method)), weight="bold"))
        row_of = dict(zip(own["level"], own.index, strict=True))
        for modifier, its in levels.groupby("modifier", sort=False):
            p_value = wording.p_value(p_values.get((method, modifier), np.nan))
            lines.append(_Line(view.heading(str(modifier)), p_value=p_value, weight="bold"))
            for level, name, count in zip(its.index, its["name"], its["count"], strict=True):
                if level in row_of:
                    frame.at[row_of[level], "at"] = len(lines)
                cell = frame.at[row_of[level], "cell"] if level in row_of else "not estimated"
                lines.append(_Line(name, count, str(cell)))
    drawn, (left, axis, right) = style.canvas(
        1.1 + 0.22 * len(lines), 1, 3, width_ratios=[2.6, 2, 2.4], sharey=True
    )
    style.intervals(axis, frame, frame["at"], marker="s")
    style.effect_axis(axis, view)
    axis.set(ylim=(len(lines) - 0.5, -1.5), yticks=[])
    axis.set_xlabel(style.effect_title(view, 50))
    axis.spines["left"].set_visible(False)
    _write(left, right, _Line("Subgroup", counted, "Estimate (95% CI)", "p", "bold"), -1)
    for position, line in enumerate(lines):
        _write(left, right, line, position)
    what = "All exposures together" if exposure is None else view.label(exposure)
    by = f", by {view.name(frame['method'].iloc[0])}" if frame["method"].nunique() == 1 else ""
    style.title(
        drawn,
        f"{what}, in subgroups{by}: {view.conditions(others=exposure is not None)}. "
        "The p values test for effect modification",
    )
    yield drawn


def _write(left: Axes, right: Axes, line: _Line, at: int) -> None:
    indent = 0 if line.weight == "bold" else 0.05
    for axis, x, words, aligned in (
        (left, indent, style.short(line.name, 26 if line.size else 38), "left"),
        (left, 1, line.size, "right"),
        (right, 0.4, line.effect, "center"),
        (right, 1, line.p_value, "right"),
    ):
        axis.set_axis_off()
        weight = line.weight if at < 0 or x == indent else "normal"
        place = axis.get_yaxis_transform()
        written = axis.text(x, at, words, ha=aligned, va="center", weight=weight, transform=place)
        written.set_in_layout(False)
