"""What a report says of the windows of exposure."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
import xarray as xr

from mixhub import plot
from mixhub.reporting import estimates, footnotes, parts
from mixhub.reporting.findings import at_rate
from mixhub.reporting.parts import Cited, Part, Picture, Table, introduced
from mixhub.results.view import View
from mixhub.results.wording import SIGNIFICANCE, listed, p_equals

_FEW = 6  # Windows. A table of more belongs in the supplement.


def runs(windows: Sequence[Any], selected: Sequence[bool]) -> list[str]:
    """The selected windows, with neighbours joined: "11 to 18"."""
    found = []
    for chosen, run in itertools.groupby(zip(windows, selected, strict=True), lambda x: x[1]):
        first, *others = (window for window, _ in run)
        if chosen:
            found.append(f"{first} to {others[-1]}" if others else str(first))
    return found


def findings(view: View) -> Iterator[str]:
    """The windows of the methods that select them at a rate of false discoveries."""
    for method, rate in view.by_method("window_fdr").dropna().items():
        selected = view.result["window_selected"].sel(model=method) >= 0.5
        named = [
            f"{view.label(name)} in {listed(own, 20)}"
            for name in selected.indexes["exposure"]
            if (own := runs(list(selected.indexes["window"]), selected.sel(exposure=name).data))
        ]
        who = at_rate(view, str(method), rate)
        if named:
            yield f"Windows selected by {who}: {'; '.join(named)}."
        else:
            yield f"No window is selected by {who}."


def described(views: Sequence[View], result: xr.Dataset) -> Iterator[Part]:
    view = views[0]
    if not view.has("window_effect"):
        return
    figures = [Picture(plot.lags, result), Picture(plot.window_map, result)]
    singles = [_effects(each, "window_effect", "Each exposure in each window") for each in views]
    opening = f"We estimated each exposure's effect in each of {result.sizes['window']} windows."
    yield Cited(opening, [*singles, *figures])
    yield Cited(" ".join(findings(view)), figures)
    yield from (*figures, *singles)
    if view.has("mixture_by_window") and result.sizes["exposure"] > 1:
        what = "All exposures together in each window"
        together = [_effects(each, "mixture_by_window", what) for each in views]
        yield from introduced("We also estimated their joint effect in each window.", *together)
    if view.has("window_difference_p"):
        frame = estimates.worded(view, view.frame("window_difference_p"))
        wide = parts.spread(frame, ["exposure"], "method")
        tests = parts.table(
            wide.rename(index=view.heading, columns=view.title).reset_index(names="Exposure"),
            "P values for a difference between an exposure's windows, from Wald tests.",
            ranks=parts.exposure_ranks(view, wide.index),
        )
        yield from introduced(" ".join(_differences(view, frame)), tests)


def _differences(view: View, tests: pd.DataFrame) -> Iterator[str]:
    for method, own in tests.groupby("method", sort=False):
        p = own.set_index("exposure")["value"]
        found = [f"{view.label(str(k))} (p {p_equals(v)})" for k, v in p[p < SIGNIFICANCE].items()]
        yield (
            f"By {view.name(str(method))}, the windows' effects differed at the 5% level for "
            f"{listed(found) or 'no exposure'}."
        )


def _effects(view: View, variable: str, what: str) -> Table | None:
    if not view.has(variable):
        return None
    frame = estimates.worded(view, view.frame(variable))
    frame["exposure"] = frame.get("exposure", "")
    wide = estimates.side_by_side(view, frame, ["exposure", "window"], "method")
    named = wide.rename(index=view.heading, level="exposure").rename(index=str, level="window")
    return estimates.table(
        view,
        named.reset_index(names=["", "Window"]).set_axis(wide.index),
        f"{what}, at {view.result.attrs['profile_contrast']}",
        [footnotes.adjustment(view)],
        grouped=True,
        supplementary=view.result.sizes["window"] > _FEW,
    )
