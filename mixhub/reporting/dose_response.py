"""Each exposure by quantile group, as a straight line and as a spline.

Any method may give these variables. Crude and partly adjusted models stand beside the main one.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from mixhub import plot
from mixhub.reporting import estimates, footnotes, participants
from mixhub.reporting.parts import Part, Picture, Table, introduced, spread
from mixhub.results import wording
from mixhub.results.marked import marked
from mixhub.results.view import View
from mixhub.results.wording import (
    SIGNIFICANCE,
    alike,
    capital,
    listed,
    p_equals,
    p_value,
    ranges,
    sizes,
)

_OWN = "quantile_effect", "linear_effect", "linear_doubling", "spline_curve"
# The marked variables that are shown here, and so not among the methods' other tables.
VARIABLES = (*_OWN, *(f"sensitivity_{name}" for name in _OWN))
_KEYS = ["exposure", "quantile_group"]
_TREND, _LINE = "p for trend", "line"  # The rows that follow an exposure's groups.
_MOST_LISTED = 12  # Exposures whose knots a caption gives.


def described(views: list[View]) -> Iterator[Part]:
    for view in views:
        for own, caption in _with_groups(view):
            yield from introduced(_on_trends(own), _by_group(own, caption))
    for view in views:
        for method in view.methods_with("linear_effect"):
            yield _as_lines(view.of_method(method))
    for method in views[0].methods_with("spline_curve"):
        own = views[0].of_method(method)
        note = f"Bands are 95% intervals. {footnotes.adjustment(own)} {_knots(own)}"
        curves = Picture(plot.marked, own.result, {"variable": "spline_curve"}, note=note)
        yield from introduced(f"{_without_splines(own)} {_on_splines(own)}".strip(), curves)


def _with_groups(view: View) -> list[tuple[View, str]]:
    """Each method that gives effects by quantile group, and its caption for them."""
    shown = (each for each in marked(view.result, "table") if each.name == "quantile_effect")
    return [(view.of_method(each.method), each.caption) for each in shown]


def _per_unit(view: View) -> tuple[str, str]:
    """The variable that holds the continuous effect, and what it contrasts."""
    if view.has("linear_doubling"):
        return "linear_doubling", "Per doubling"
    return "linear_effect", "High against low"


def _models(view: View, variable: str) -> dict[str, pd.DataFrame]:
    """A variable's frame under each adjustment, the least first."""
    if not view.has(variable):
        return {}
    main, adjusted = view.frame(variable), bool(footnotes.covariates(view))
    if not view.has(f"sensitivity_{variable}"):
        return {"Adjusted" if adjusted else "Crude": main}
    varied = view.frame(f"sensitivity_{variable}")
    named = {"Crude": "crude"} | {capital(name): name for name in footnotes.covariate_sets(view)}
    found = {heading: varied[varied["analysis"] == name] for heading, name in named.items()}
    found = {heading: frame for heading, frame in found.items() if len(frame)}
    return found | {"Fully adjusted" if adjusted else "Crude": main}


def _adjustments(view: View, models: list[str]) -> list[str]:
    if len(models) == 1:
        return [footnotes.adjustment(view)]
    sets = {capital(name): own for name, own in footnotes.covariate_sets(view).items()}
    notes = ["Crude: no covariates."]
    notes += [f"{k}: {footnotes.covariates(view, sets[k]) or 'none'}." for k in models if k in sets]
    return [*notes, f"Fully adjusted: {footnotes.covariates(view)}."]


def _in_levels(view: View, levels: pd.Index, variable: str) -> dict[str, pd.DataFrame]:
    """A variable's frame in each of these levels."""
    if not view.has(f"{variable}_by_level"):
        return {}
    frame = view.frame(f"{variable}_by_level")
    return {level: frame[frame["level"] == level] for level in levels}


def _cells(view: View, frames: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The frames together, so that they share their decimals. ``column`` tells them apart."""
    return estimates.worded(view, pd.concat(frames, names=["column"]).reset_index(level=0))


def _rows(view: View) -> pd.DataFrame:
    """Each exposure's quantile groups and then its tests, with the names of both."""
    groups = view.frame("quantile_median")[_KEYS].set_index(_KEYS)
    groups["upper"] = view.result["quantile_upper"].isel(model=0).to_series()
    rows, flags = [], participants.flags(view)
    tests = {_TREND: _TREND, _LINE: _per_unit(view)[1]}
    for exposure, own in groups.reset_index().groupby("exposure", sort=False):
        cuts = own["upper"].tolist()[:-1]
        names = ranges([np.nan, *cuts], [*cuts, np.nan])
        if exposure in flags and len(own) == 2:
            names = flags[str(exposure)]
        elif len(own) in (1, view.result.sizes["quantile_group"]):
            names = [f"Q{k} ({limits})" for k, limits in enumerate(names, 1)]
        named = dict(zip(own["quantile_group"], names, strict=True))
        if exposure not in flags:  # A flag's trend and its line only repeat its one contrast.
            named |= tests
        rows += [(exposure, k, view.heading(str(exposure)), name) for k, name in named.items()]
    return pd.DataFrame(rows, columns=[*_KEYS, "", "Exposure"]).set_index(_KEYS)


def _counts(view: View, level: str | None = None) -> pd.Series:
    """By exposure and quantile group. Its name is its heading."""
    own, rows, cases = view.result.isel(model=0), "quantile_rows", "quantile_cases"
    if level is not None:
        own, rows, cases = own.sel(level=level), f"{rows}_by_level", f"{cases}_by_level"
    groups = view.frame("quantile_median").set_index(_KEYS).index
    stored = own[[rows, cases] if cases in own else [rows]].to_dataframe(_KEYS).reindex(groups)
    heading, counts = sizes(view, stored[rows], stored.get(cases))
    return pd.Series(counts, groups, name=heading)


def _effects(view: View, frames: Callable[[str], dict[str, pd.DataFrame]]) -> pd.DataFrame:
    """The cells of ``_rows``, in a column for each of a variable's ``frames``."""
    by_group = _cells(view, frames("quantile_effect"))
    by_group.loc[by_group["quantile_group"] == 1, "cell"] = "Reference"
    below = {_TREND: frames("trend_p"), _LINE: frames(_per_unit(view)[0])}
    tests = [_cells(view, own).assign(quantile_group=row) for row, own in below.items() if own]
    cells = pd.concat([by_group, *tests]).set_index([*_KEYS, "column"])["cell"]
    return cells.unstack().reindex(columns=list(frames("quantile_effect")))


def _quantile_table(
    view: View, columns: dict[Any, pd.Series], what: str, notes: list[str], apart: bool = False
) -> Table | None:
    frame, flags = _rows(view), participants.flags(view)
    for heading, cells in columns.items():
        frame[heading] = cells.reindex(frame.index)
    groups = view.frame("quantile_median").groupby("exposure", sort=False).size()
    fewer = groups.index[groups < view.result.sizes["quantile_group"]]
    merged = [view.label(name) for name in fewer if name not in flags]
    notes = [
        "Each exposure has its own model. The test of trend enters each group's median.",
        f"Ties or few rows leave fewer groups of {listed(merged)}." if merged else "",
        _on_the_contrast(view),
        *notes,
        footnotes.withheld(cell for cells in columns.values() for cell in cells.dropna()),
    ]
    return estimates.table(view, frame, what, notes, grouped=True, supplementary=apart)


def _by_group(view: View, caption: str) -> Table | None:
    counts, effects = _counts(view), _effects(view, functools.partial(_models, view))
    columns: dict[Any, pd.Series] = {counts.name: counts}
    columns |= {(footnotes.effect_heading(view), model): effects[model] for model in effects}
    return _quantile_table(view, columns, caption, _adjustments(view, list(effects.columns)))


def in_subgroups(view: View) -> Iterator[Table | None]:
    """The table by quantile group again for each modifier, with its levels side by side."""
    for own, caption in _with_groups(view):
        if not own.has("quantile_effect_by_level"):
            continue
        notes = ["Each subgroup has its own fit, with the cut points of all participants."]
        notes.append(footnotes.adjustment(own))
        for modifier, levels in own.subgroups().groupby("modifier", sort=False):
            effects = _effects(own, functools.partial(_in_levels, own, levels.index))
            columns = {}
            for level, name in levels["name"].items():
                counts = _counts(own, str(level))
                columns[name, counts.name] = counts
                columns[name, footnotes.effect_heading(own)] = effects[level]
            what = f"{caption}, by {own.label(str(modifier))}"
            yield _quantile_table(own, columns, what, notes, apart=True)


def _knots(view: View) -> str:
    if not view.has("spline_knots"):
        return ""
    placed = view.frame("spline_knots").groupby("exposure", sort=False)["value"]
    each = [f"{view.label(str(k))} at {listed(alike(own, own.median()))}" for k, own in placed]
    return f"Knots: {'; '.join(each)}." if len(each) <= _MOST_LISTED else ""


def _on_the_contrast(view: View) -> str:
    if view.has("linear_doubling"):
        return ""
    return f"High against low is {view.result.attrs['profile_contrast']}, from a straight line."


def _as_lines(view: View) -> Table | None:
    (variable, per), span = _per_unit(view), footnotes.effect_heading(view)
    by_model = spread(_cells(view, _models(view, variable)), ["exposure"], "column")
    exposures = view.result.indexes["exposure"]
    columns: dict[Any, Any] = {"Exposure": exposures.to_series().map(view.heading)}
    columns |= {(span, model): by_model[model] for model in by_model}
    columns["p"] = view.frame(variable).set_index("exposure")["p_value"].map(p_value)
    columns["Spline", "Overall p"] = _tests(view, "overall_p").map(p_value)
    columns["Spline", "Non-linear p"] = _tests(view, "nonlinearity_p").map(p_value)
    notes = ["Each exposure has its own model.", _on_the_contrast(view)]
    notes += _adjustments(view, list(by_model.columns))
    notes.append("p values are those of the last model." if by_model.shape[1] > 1 else "")
    frame, what = (
        pd.DataFrame(columns, exposures),
        f"Each exposure as a continuous term, {per.lower()}",
    )
    return estimates.table(view, frame, what, notes, supplementary=view.has("quantile_effect"))


def _tests(view: View, variable: str) -> pd.Series:
    if not view.has(variable):
        return pd.Series(dtype=float)
    return view.frame(variable).set_index("exposure")["value"]


def _on_trends(view: View) -> str:
    if (trends := _tests(view, "trend_p")).empty:
        return "No exposure's groups could be tested for a trend."
    highest = view.frame("quantile_effect").groupby("exposure", sort=False).tail(1)
    top = dict(zip(highest["exposure"], wording.effects(view, highest), strict=True))
    found = [
        f"{top[name].estimate} (95% CI {top[name].interval}; p for trend {p_equals(p)}) for "
        f"{view.label(name)}"
        for name, p in trends[trends < SIGNIFICANCE].rename(index=str).to_dict().items()
        if name in top and top[name].interval
    ]
    opening = "After adjustment, " if footnotes.covariates(view) else "Without adjustment, "
    if not found:
        return (
            f"{opening}no exposure showed a trend across its groups at the 5% level (smallest p "
            f"for trend {p_equals(trends.min())})."
        )
    return (
        f"{opening}{len(found)} of {len(trends)} exposures showed a trend across groups at the 5% "
        "level, without correction for multiple tests. In the highest group against the lowest, "
        f"the {view.effect_name} was {listed(found)}."
    )


def _on_splines(view: View) -> str:
    if (tests := _tests(view, "nonlinearity_p")).empty:
        return "No spline could be tested against a straight line."
    curved = [
        f"{view.label(str(k))}, p {p_equals(p)}" for k, p in tests[tests < SIGNIFICANCE].items()
    ]
    if curved:
        return f"The splines departed from a straight line for {'; for '.join(curved)}."
    return (
        "No spline departed from a straight line at the 5% level (smallest p "
        f"{p_equals(tests.min())})."
    )


def _without_splines(view: View) -> str:
    drawn = set(view.frame("spline_curve")["exposure"])
    others = [view.label(name) for name in view.result.indexes["exposure"] if name not in drawn]
    return f"The data allowed no spline for {listed(others)}." if others else ""
