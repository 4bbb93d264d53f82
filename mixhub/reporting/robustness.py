"""The effects again: in subgroups, and under other choices of analysis."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mixhub import plot
from mixhub.reporting import dose_response, estimates, findings, footnotes
from mixhub.reporting.parts import Part, Picture, Table, introduced, spread, table
from mixhub.results.view import View
from mixhub.results.wording import (
    SIGNIFICANCE,
    capital,
    counted,
    effects,
    listed,
    p_equals,
    p_value,
    sizes,
)

_MOST_COLUMNS = 20  # Of exposures.
_MOST_NAMED = 6
_ADJUSTMENTS = "crude", "covariates"
_HEADINGS = {"main": "", "exposures": "Leaving out one exposure"}
_HEADINGS |= dict.fromkeys(_ADJUSTMENTS, "Other adjustments")


def subgroups(views: list[View]) -> Iterator[Part]:
    for view in views:
        if methods := view.methods_with("mixture_by_level"):
            lead, what = findings.plainest(view, methods), "All exposures together, in subgroups"
            forest = Picture(plot.by_level, view.result, {"methods": [lead]})
            yield from introduced(
                _on_modification(view.of_method(lead)),
                forest if view is views[0] else None,
                _by_level(view, "mixture", "method", what, len(methods) == 1),
            )
        if methods := view.methods_with("single_by_level"):
            own = _for_single_exposures(view, methods)
            leading, which = _leading(own)
            what = f"{capital(which)} in subgroups, by {own.sole_name}"
            each = _by_level(leading, "single", "exposure", what, view.has("mixture_by_level"))
            yield from introduced(_on_each_exposure(own), each, *dose_response.in_subgroups(view))


def _for_single_exposures(view: View, methods: list[str]) -> View:
    """Narrowed to a method that takes them one at a time, if any."""
    separate = [method for method in methods if method not in view.methods_with("mixture")]
    return view.of_method(separate[0] if separate else findings.plainest(view, methods))


def _leading(view: View) -> tuple[View, str]:
    """Narrowed to the exposures for which a table has room, and the words for those."""
    if (count := view.result.sizes["exposure"]) <= _MOST_COLUMNS:
        return view, "each exposure"
    leading = view.result.sel(exposure=view.leading_exposures(_MOST_COLUMNS))
    return View(leading, view.scale), f"the leading {_MOST_COLUMNS} of {count:,} exposures"


def _by_level(view: View, effect: str, across: str, what: str, apart: bool) -> Table | None:
    frame, levels = view.frame(f"{effect}_by_level"), view.subgroups()
    wide = spread(estimates.worded(view, frame), ["level"], across).reindex(levels.index)
    tests = view.modification_tests(effect).set_index(["modifier", across])["value"]
    counted, levels["count"] = sizes(view, levels["rows"], levels.get("cases"))
    lines = []
    for modifier, own in levels.groupby("modifier", sort=False):
        group = view.heading(str(modifier))
        lines += [[group, *own.loc[k, ["name", "count"]], *wide.loc[k]] for k in own.index]
        p_values = (p_value(tests.get((modifier, name), np.nan)) for name in wide.columns)
        lines.append([group, "p for modification", "", *p_values])
    frame = pd.DataFrame(lines, columns=["", "Subgroup", counted, *estimates.headings(view, wide)])
    notes = [
        f"Each subgroup has its own fit, and compares {view.result.attrs['profile_contrast']}. "
        "Percentiles are those of all participants.",
        footnotes.from_splines(view, f"{effect}_by_level"),
        footnotes.adjustment(view),
        footnotes.withheld(levels["count"]),
    ]
    return estimates.table(view, frame, what, notes, grouped=True, supplementary=apart)


def _on_modification(view: View) -> str:
    tests = view.modification_tests("mixture")
    if tests.empty:
        return "The mixture's effect was estimated in each subgroup."
    each = [
        f"p {p_equals(p)} for {view.label(modifier)}"
        for modifier, p in zip(tests["modifier"], tests["value"], strict=True)
    ]
    return (
        f"Tests of whether the mixture's effect by {view.sole_name} differed between subgroups "
        f"gave {listed(each)}."
    )


def _on_each_exposure(view: View) -> str:
    tests = view.modification_tests("single")
    if tests.empty:
        return "Each exposure's effect was also estimated in each subgroup."
    found = [
        f"{view.label(test.exposure)} by {view.label(test.modifier)}, p {p_equals(test.value)}"
        for test in tests[tests["value"] < SIGNIFICANCE].itertuples()
    ]
    splines = " on their splines" if footnotes.from_splines(view, "single_by_level") else ""
    return (
        f"For single exposures, comparing high with low values{splines}, "
        f"{len(found) or 'none'} of {counted(len(tests), 'test')} of "
        "modification had p < 0.05, without correction for multiple tests"
        + (f": {'; '.join(found)}." if 0 < len(found) <= _MOST_NAMED else ".")
    )


def sensitivity(views: list[View]) -> Iterator[Part]:
    for view in views:
        if methods := view.methods_with("sensitivity_mixture"):
            said = _on_sensitivity(view.of_method(findings.plainest(view, methods)))
            by_method = _by_analysis(view, "mixture", "method", "all exposures together", False)
            yield from introduced(said, by_method)
        if methods := view.methods_with("sensitivity_single"):
            own, which = _leading(_for_single_exposures(view, methods))
            lines = ("linear_doubling", "linear_effect")
            effect = next((name for name in lines if own.has(f"sensitivity_{name}")), "single")
            per = "per doubling" if effect == lines[0] else view.result.attrs["profile_contrast"]
            what = f"{which}, by {own.sole_name}, {per}"
            each = _by_analysis(own, effect, "exposure", what, view.has("sensitivity_mixture"))
            yield from introduced("Each exposure had its own sensitivity analyses.", each)


def _by_analysis(view: View, effect: str, across: str, what: str, apart: bool) -> Table | None:
    frame, analyses = view.frame(f"sensitivity_{effect}"), view.analyses()
    if across == "exposure":
        frame = frame[frame["analysis"].map(analyses["kind"]) != "exposures"]
    wide = estimates.side_by_side(view, estimates.worded(view, frame), ["analysis"], across)
    kinds = analyses["kind"][wide.index]
    wide.insert(0, "", [_HEADINGS.get(kind, "Other choices") for kind in kinds])
    wide.insert(1, "Analysis", analyses["words"].map(capital))
    wide.insert(2, "n", view.result["sensitivity_rows"].to_series())
    notes = footnotes.under_effects(view, main=False)
    if across == "method":
        notes.append(f"Estimates compare {view.result.attrs['profile_contrast']}.")
    if kinds.isin(["non_detects", "weights"]).any():
        notes.append("An analysis that changes the non-detects or weights has its own percentiles.")
    notes.append(f"Main: adjusted for {footnotes.covariates(view) or 'nothing'}.")
    notes += [
        f"{capital(name)}: {footnotes.covariates(view, names) or 'no covariates'}."
        for name, names in footnotes.covariate_sets(view).items()
    ]
    caption = f"Sensitivity analyses of {what}: the {view.effect_name}."
    return table(wide, caption, footnotes=notes, grouped=True, supplementary=apart)


def _on_sensitivity(view: View) -> str:
    frame = view.frame("sensitivity_mixture")
    frame["printed"] = [effect.estimate for effect in effects(view, frame)]
    kinds = frame["analysis"].map(view.analyses()["kind"])
    if (main := frame[kinds == "main"]).empty:
        return "The mixture's effect was estimated under other choices of analysis."
    said = (
        f"By {view.sole_name}, the mixture's {view.effect_name} was {main['printed'].item()} in "
        "the main analysis."
    )
    # Other covariates or fewer exposures ask another question, so they are not in one range.
    if len(alike := frame[~kinds.isin(["main", "exposures", *_ADJUSTMENTS])]):
        low, high = alike.sort_values("estimate")["printed"].iloc[[0, -1]]
        span = f"was {low}" if low == high else f"ran from {low} to {high}"
        said += f" It {span} under other choices that kept the same covariates and exposures."
    if len(fewer := frame[kinds == "exposures"]):
        values, usual = fewer["estimate"], main["estimate"].item()
        most = fewer.loc[abs(np.log(values / usual) if view.is_ratio else values - usual).idxmax()]
        without = view.analyses()["words"][most["analysis"]]
        said += f" With one exposure left out, it moved most {without}, to {most['printed']}."
    return said
