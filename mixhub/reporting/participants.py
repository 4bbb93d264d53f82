"""Who was studied: the flow of participants, Table 1 and the table of exposures."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from mixhub import plot
from mixhub.outcomes import outcome_kind
from mixhub.reporting import footnotes
from mixhub.reporting.parts import Cited, Part, Picture, Table, exposure_ranks, table
from mixhub.reporting.tidy import flat_table
from mixhub.results.tables import MOST_DETAILED
from mixhub.results.view import View
from mixhub.results.wording import alike, counted, fixed, listed, number, p_value, ranges

_WITHHELD = "*"
_OF_OBSERVATIONS = "Counts and summaries are of observations, of which a participant can have many."
_SKEWED = 0.3  # Standard deviations between a mean and a median, beyond which the median is given.
_TESTS = {
    "Wald": "design-based Wald tests of means",
    "Welch": "Welch's tests of means",
    "chi-square": "chi-square tests of percentages",
    "Rao-Scott": "Rao-Scott tests of percentages",
}
_PERCENTILES = {"p5": 5, "p25": 25, "median": 50, "p75": 75, "p95": 95}
_OF_WEIGHTS = {
    "mean": "Mean",
    "sd": "SD",
    "min": "Smallest",
    "p1": "1st percentile",
    "median": "Median",
    "p99": "99th percentile",
    "max": "Largest",
}


def described(view: View) -> Iterator[Part]:
    result = view.result
    by_group = _stored(view, "table_one_by")
    groupings = [own for _, own in by_group.groupby("by", sort=False)] if len(by_group) else [None]
    characteristics = [_table_one(view, own) for own in groupings]
    flow = Picture(plot.flow, result, supplementary=not _stored(view, "flow")["dropped"].any())
    exposures = _exposures(view)
    correlations = Picture(plot.correlations, result, supplementary=True)
    yield Cited(f"{_analysed(view)} {_follow_up(view)}".strip(), [flow, *characteristics])
    yield from (flow, *characteristics)
    yield Cited(_about_exposures(view), [exposures, correlations])
    yield from (exposures, correlations, _left_out(view))
    yield from (_detection(view), _exclusions(view), _weights(view))


def _stored(view: View, name: str) -> pd.DataFrame:
    """Empty if the result lacks it, as one of the first format does."""
    return flat_table(view.result, name) if f"data_{name}" in view.result.attrs else pd.DataFrame()


def _counted(view: View) -> str:
    """What the rows are."""
    return "observations" if view.has_repeats else "participants"


def _size(view: View, rows: float, people: float) -> str:
    if view.has_repeats:
        return f"({rows:,.0f} observations of {people:,.0f} participants)"
    return f"(n = {rows:,.0f})"


def _analysed(view: View) -> str:
    about, flow = view.about, _stored(view, "flow")
    rows, offered = about["rows"], flow["remaining"].iloc[0]
    words = f"{rows:,} participants"
    if view.has_repeats:
        words = f"{rows:,} observations of {view.people:,} participants"
    if case := outcome_kind(about["kind"]).case:
        words += f", with {counted(about['cases'], case)}"
    if about.get("competing") is not None:
        words += f" and {counted(about['competing'], 'competing event')}"
    if offered > rows:
        return f"Of {offered:,} records, the analysis included {words}."
    return f"The analysis included {words}."


def _follow_up(view: View) -> str:
    """Nothing with delayed entry, where a time is the end of follow-up and not its length."""
    loaded, described = view.about["options"], _stored(view, "table_one")
    times = described[described["variable"] == loaded.get("time")].dropna(subset="median")
    if "entry" in loaded or times.empty:
        return ""
    time = times.iloc[0]
    median, low, high = alike(time[["median", "p25", "p75"]], time["median"])
    median = f"{median} {view.time_unit}".strip()
    which = "weighted median" if view.is_weighted else "median"
    return f"The {which} follow-up was {median}, with quartiles of {low} and {high}."


def flags(view: View) -> dict[str, list[str]]:
    """The exposures that are 0 or 1, with the names of those two values."""
    described = _stored(view, "table_one")
    if described.empty:
        return {}
    own = described[(described["role"] == "exposure") & (described["level"] != "")]
    named = view.about["options"].get("level_labels", {})
    return {
        name: [named.get(name, {}).get(value, word) for value, word in (("0", "No"), ("1", "Yes"))]
        for name in own["variable"]
    }


def _about_exposures(view: View) -> str:
    said, frame = [], _stored(view, "exposure_table")
    if len(frame) and len(detected := frame.dropna(subset="percent_detected")):
        least = detected.loc[detected["percent_detected"].idxmin()]
        among = "exposure" if len(detected) == len(frame) else "of those with known limits"
        said.append(
            f"The least often detected {among} was {view.label(least['exposure'])}, in "
            f"{least['percent_detected']:.1f}% of {_counted(view)}."
        )
    if len(frame := _stored(view, "correlations")) > 1:
        matrix = frame.iloc[:, 1:].to_numpy()
        pairs = pd.Series([x for k, row in enumerate(matrix) for x in row[:k]])
        low, high = f"{pairs.min():z.2f}", f"{pairs.max():z.2f}"
        if len(pairs) > 1:
            said.append(f"Spearman correlations between exposures ran from {low} to {high}.")
        else:
            said.append(f"The Spearman correlation between the exposures was {low}.")
    return " ".join(said)


def _left_out(view: View) -> str:
    if "data_correlations" in view.result.attrs or _stored(view, "exposure_table").empty:
        return ""
    said = f"With over {MOST_DETAILED} exposures, their correlations are not given"
    if (case := outcome_kind(view.about["kind"]).case) and _stored(view, "table_one_by").empty:
        said += f", nor are the characteristics by {case} status"
    return f"{said}."


def _table_one(view: View, by_group: pd.DataFrame | None) -> Table | None:
    overall = _stored(view, "table_one")
    everyone = _size(view, view.about["rows"], view.people)
    columns: dict[Any, pd.DataFrame] = {f"Overall\n{everyone}": overall}
    caption, tests = "Characteristics of the participants.", None
    if by_group is not None:
        by, is_group = by_group["by"].iloc[0], by_group["role"] == "group"
        groups, rows = by_group[is_group], by_group[~is_group]
        overall = overall[overall["variable"].isin(rows["variable"])]
        limits = ranges(groups["above"].tolist(), groups["up_to"].tolist())
        sizes = zip(groups["n"], groups.get("people", groups["n"]), strict=True)
        for name, size, limit in zip(groups["group"], sizes, limits, strict=True):
            heading = "\n".join(filter(None, [name, limit, _size(view, *size)]))
            columns[view.heading(by), heading] = rows[rows["group"] == name]
        of = "quartile of " if any(limits) else ""
        caption = f"Characteristics of the participants, by {of}{view.label(by)}."
        tests = rows.groupby("variable")[["p_value", "test"]].first()
    indexed = {name: own.set_index(["variable", "level"]) for name, own in columns.items()}
    lines = []
    for variable, own in overall.groupby("variable", sort=False):
        first, name = own.iloc[0], view.heading(str(variable))
        about: dict[Any, str] = {"Missing": fixed(first["missing"]) if first["missing"] else ""}
        if tests is not None:
            about["p"] = p_value(tests["p_value"][variable])
        group = {"": f"{name}, n (%)" if len(own) > 1 else ""}
        if len(own) > 1:
            lines.append(group | {"Characteristic": ""} | dict.fromkeys(columns, "") | about)
            about = {}
        kind = _summary_for(view, first)
        for level in own["level"]:
            found = {
                column: _cell(frame.loc[variable, level], kind, first)
                for column, frame in indexed.items()
            }
            stub = level if len(own) > 1 else f"{name}, {kind}"
            lines.append(group | {"Characteristic": stub} | found | about)
    frame = pd.DataFrame(lines)
    notes = ["SD, standard deviation; IQR, interquartile range."]
    if view.has_repeats:
        notes.append(_OF_OBSERVATIONS)
    if "competing" in view.about["options"]:
        notes.append("Those who had a competing event are counted as without the event.")
    if view.is_weighted:
        notes.append("Counts are unweighted; percentages, means and percentiles are weighted.")
    if view.about["imputations"] > 1:
        notes.append("Values are as observed, before imputation.")
    if _stored(view, "detection")["undetected"].gt(0).any():
        notes.append("Non-detects enter at their substituted values.")
    if tests is not None:
        notes.append(_tests_used(tests["test"]))
    if (frame == _WITHHELD).any(axis=None):
        notes.append(f"{_WITHHELD} Withheld, so that no cell describes only a few people.")
    return table(frame, caption, footnotes=notes, grouped=True)


def _summary_for(view: View, overall: pd.Series) -> str:
    if overall["level"]:
        return "n (%)"
    skewed = abs(overall["mean"] - overall["median"]) > _SKEWED * overall["sd"]
    is_time = overall["variable"] == view.about["options"].get("time")
    return "median (IQR)" if skewed or is_time or overall["role"] == "exposure" else "mean (SD)"


def _cell(row: Any, kind: str, overall: pd.Series) -> str:
    if kind == "n (%)":
        return _WITHHELD if pd.isna(row["percent"]) else f"{row['n']:,.0f} ({row['percent']:.1f})"
    if pd.isna(row["mean"]):
        return _WITHHELD if row["n"] else ""
    if kind == "mean (SD)":
        typical = min(abs(overall["mean"]), 10 * overall["sd"])
        return "{} ({})".format(*alike(row[["mean", "sd"]], max(typical, overall["sd"])))
    typical = max(abs(overall["median"]), (overall["p75"] - overall["p25"]) / 10)
    return "{} ({}, {})".format(*alike(row[["median", "p25", "p75"]], typical))


def _tests_used(tests: pd.Series) -> str:
    used = [words for name, words in _TESTS.items() if tests.str.startswith(name).any()]
    logs = ", on logarithms where the models use them" if tests.str.endswith("logs").any() else ""
    return f"p values are from {listed(used)}{logs}." if used else ""


def _exposures(view: View) -> Table | None:
    stored = _stored(view, "exposure_table")
    if stored.empty:
        return None
    analysed = view.result.indexes["exposure"]
    if view.about["options"].get("windows"):
        # The result names chemicals, and this table the columns that were kept of them.
        analysed = pd.Index(stored["exposure"])
    stored = stored[~stored["exposure"].isin(flags(view))]  # Table 1 gives their percentages.
    lines = []
    for _, row in stored.iterrows():
        limits = dict.fromkeys(f"{x:.3g}" for x in row[["lowest_limit", "highest_limit"]].dropna())
        mean, lower, upper, *percentiles = alike(
            row[["geometric_mean", "lower", "upper", *_PERCENTILES]], row["median"]
        )
        undetected = 100 - row["percent_detected"]
        percentiles = [
            "<LOD" if value and level < undetected else value
            for level, value in zip(_PERCENTILES.values(), percentiles, strict=True)
        ]
        left_out = row["exposure"] not in analysed
        line: dict[Any, str] = {
            "Exposure": view.heading(row["exposure"]) + (" (not analysed)" if left_out else ""),
            "n": fixed(row["n"]),
            "LOD": "\N{EN DASH}".join(limits),
            "Detected, %": fixed(row["percent_detected"], 1),
            "Geometric mean (95% CI)": f"{mean} ({lower}, {upper})" if lower else mean,
        }
        headings = (("Percentile", f"{level}th") for level in _PERCENTILES.values())
        lines.append(line | dict(zip(headings, percentiles, strict=True)))
    notes = ["CI, confidence interval."]
    if any(line["LOD"] for line in lines):
        notes = [
            "CI, confidence interval; LOD, limit of detection, or its range where it varies.",
            "Non-detects enter the geometric mean at their substituted values.",
        ]
    if view.has_repeats:
        notes.append(_OF_OBSERVATIONS)
    if view.is_weighted:
        notes.append("All but n are weighted.")
    ranks = exposure_ranks(view, pd.Index(stored["exposure"]))
    return table(
        pd.DataFrame(lines), "Distribution of the exposures.", footnotes=notes, ranks=ranks
    )


def _detection(view: View) -> Table | None:
    stored = _stored(view, "detection")
    if stored["undetected"].isna().all():
        return None
    frame = pd.DataFrame(
        {
            "Exposure": stored["exposure"].map(view.heading),
            "Measured": stored["measured"].map(fixed),
            "Missing": stored["missing"].map(fixed),
            "Not detected": stored["undetected"].map(fixed),
            "Detected, %": [fixed(share, 1) for share in stored["percent_detected"]],
            "Median limit": stored["limit"],
            "Analysed": stored["kept"].astype(bool),
        }
    )
    note = (
        "Counts and percentages are unweighted. Limits can vary from person to person: this is the "
        "median among the non-detects, each of which keeps its own."
    )
    return table(frame, "Detection of the exposures.", footnotes=[note], supplementary=True)


def _exclusions(view: View) -> Table | None:
    stored = _stored(view, "exclusions")
    lines = []
    for _, row in stored.iterrows():
        several = (stored["variable"] == row["variable"]).sum() > 1
        name = f"{view.heading(row['variable'])}, {'%' if row['level'] else 'mean'}"
        group, stub = (name, row["level"]) if several else ("", name)
        line: dict[Any, str] = {"": group, "Characteristic": stub}
        for side in "included", "excluded":
            line[side.capitalize(), "n"] = fixed(row[f"n_{side}"])
            (value,) = alike([row[side]], 10 if row["level"] else row["included"])
            line[side.capitalize(), "Value"] = value or (_WITHHELD if row[f"n_{side}"] else "")
        lines.append(line | {"Standardised difference": fixed(row["standardized_difference"], 2)})
    return table(
        pd.DataFrame(lines),
        "Included and excluded participants.",
        footnotes=[
            "Values are unweighted. n counts those in whom the characteristic is known.",
            footnotes.withheld([cell for line in lines for cell in list(line.values())[2:]]),
        ],
        grouped=True,
        supplementary=True,
    )


def _weights(view: View) -> Table | None:
    stored = _stored(view, "weight_table")
    if stored.empty:
        return None
    row = stored.iloc[0]
    values = {"Rows analysed": fixed(row["n"]), "Effective sample size": fixed(row["effective_n"])}
    values |= {words: number(row[name]) for name, words in _OF_WEIGHTS.items()}
    values["Total weight in the five largest, %"] = fixed(row["percent_in_five_largest"], 1)
    return table(
        pd.DataFrame({"Measure": list(values), "Value": list(values.values())}),
        "The weights.",
        footnotes=["The effective sample size is the squared sum over the sum of squares."],
        supplementary=True,
    )
