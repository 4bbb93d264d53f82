"""What each command prints of its result."""

import json
from collections.abc import Callable

import pandas as pd
import xarray as xr

from mixhub.cli.terminal import number, print_rows
from mixhub.contract.records import SCALES
from mixhub.data.cohort_data import CohortData
from mixhub.data.describe import headline
from mixhub.estimands.intervals import COVARIANCE
from mixhub.reporting import findings, footnotes, questions
from mixhub.reporting.estimates import worded
from mixhub.results import wording
from mixhub.results.grid import each_setting, in_words
from mixhub.results.outcomes import across_outcomes, each_outcome
from mixhub.results.view import View

_MOST_LISTED = 8
_EFFECT_HEADINGS = ["estimate", "95% CI", "own fit"]


def print_data(data: CohortData) -> None:
    print(headline(data))
    for step, dropped in data.flow()["dropped"].items():
        if dropped:
            print(f"  {wording.counted(dropped, 'row')} dropped: {step}")
    # There is no result yet, and a note needs only the labels.
    view = View(xr.Dataset(attrs={"labels": json.dumps(data.labels)}), SCALES["difference"])
    for note in data.notes:
        print(f"  {view.message(note)}")


def _effects(view: View, variable: str, by: str) -> pd.DataFrame:
    if not view.has(variable):
        return pd.DataFrame(columns=_EFFECT_HEADINGS)
    frame = view.frame(variable)
    found = [(each.estimate, each.interval, each.shrunken) for each in wording.effects(view, frame)]
    return pd.DataFrame(found, frame[by], _EFFECT_HEADINGS)


def _print_effects(table: pd.DataFrame, stub: str) -> None:
    """A table of effects, with the methods' own fits and selections only if there are any."""
    table = table.fillna("")
    blank = table.columns[(table == "").all()]
    table = table.drop(columns=blank.intersection(["own fit", "selected"]))
    print_rows([stub, *table.columns], table.itertuples())
    if "own fit" in table:
        print("\nown fit: the method's own estimate. The others are of a full or debiased model.")


def _print_own(result: xr.Dataset) -> None:
    for sentence in [*findings.own_findings(result), *findings.own_findings(result, True)]:
        print(f"\n{sentence}")


def _print_questions(result: xr.Dataset) -> None:
    views = View.at_each_time(result)
    policies = questions.policy_findings(result, views)
    mediation = questions.mediation_findings(result, views)
    for sentence in *policies, *mediation, *questions.cautions(views[0]):
        print(f"\n{sentence}")


def print_comparison(result: xr.Dataset) -> None:
    _print_own(result)
    for position, view in enumerate(View.at_each_time(result)):
        print(f"\nMixture effect ({view.effect_name}): {view.conditions(others=False)}\n")
        table = view.by_method("status").to_frame().join(_effects(view, "mixture", "method"))
        if not position:  # Held-out measures are taken at the first time.
            picks = {m: _selected(view, names) for m, names in findings.picks(view).items()}
            table = table.assign(**_held_out(view), selected=pd.Series(picks, dtype=str))
        _print_effects(table.rename(index=view.name), "method")
        if splined := findings.splined(view):
            print(f"\n{splined}")
    _print_questions(result)
    _print_remarks(result)


def _held_out(view: View) -> dict[str, pd.Series]:
    """By heading, the median of the leading measure, and its gain on the covariates alone."""
    metrics = [m for m in ("corr", "auc", "concordance") if m in view.result.indexes["metric"]]
    if not (metrics and view.has("performance")):
        return {}
    own = view.result.sel(metric=metrics[0])
    gains = worded(wording.PLAIN, pd.DataFrame(own["gain"].round(12).to_pandas()))
    medians = own["performance"].to_series().groupby("model").median()
    return {f"held-out {metrics[0]}": medians.map(number), "gain on covariates": gains["cell"]}


def print_outcomes(result: xr.Dataset) -> None:
    for name, own in each_outcome(result).items():
        print(f"\n{name}\n{'-' * len(name)}")
        print_comparison(own)
    if "mixture_q" in result:
        print("\nThe mixture's q values, for each method across the outcomes\n")
        tests = across_outcomes(result, "mixture")[["outcome", "method", "p_value", "q_value"]]
        rows = [[*row[:2], *map(wording.p_value, row[2:])] for row in tests.to_numpy().tolist()]
        print_rows(["outcome", "method", "p", "q"], rows)


def _selected(view: View, names: list[str]) -> str:
    listed, more = ", ".join(map(view.label, names[:_MOST_LISTED])), len(names) - _MOST_LISTED
    return f"{listed} and {more} more" if more > 0 else listed or "none"


def _print_remarks(result: xr.Dataset) -> None:
    view = View.of(result)
    remarks = findings.signal_findings(view)
    if uncontrolled := findings.uncontrolled(view):
        remarks.append(
            f"selected: {wording.listed(uncontrolled)} can pick exposures from noise, with no "
            "control of false discoveries."
        )
    if (result["contrast"] == "ranks").any():
        remarks.append(
            "(ranks): a contrast of quantile scores, a different estimand from the others."
        )
    for label in result.indexes["model"]:
        own = result.sel(model=label)
        said = [own["reason"].item()]
        if not own["interval_source"].item():
            reasons = dict.fromkeys(findings.withheld(view, label).values())
            said += [f"no interval: {reason}" for reason in reasons]
        said += map(view.message, own["notes"].item().splitlines())
        remarks += [f"{label}: {x}" for x in said if x]
    if remarks:
        print("\n" + "\n".join(remarks))


def print_fit(result: xr.Dataset) -> None:
    whole = View.of(result)
    own = whole.result.isel(model=0)
    extras = [name for name in ("selected", "importance", "weight") if whole.has(name)]
    _print_own(result)
    for view in View.at_each_time(result):
        print(f"\nEffects by {view.sole_name} ({view.effect_name}): {view.conditions()}\n")
        blocks = [_effects(view, "mixture", "method").rename(index=lambda _: "mixture")]
        if "single" in own:
            each = _effects(view, "single", "exposure").reindex(own.indexes["exposure"])
            each = each.assign(**{name: own[name].to_series().map(number) for name in extras})
            blocks.append(each.rename(index=view.label))
        if "mixture_by_level" in own:
            names = {level: f"mixture in {label}" for level, label in view.level_labels().items()}
            by_level = _effects(view, "mixture_by_level", "level")
            blocks.append(by_level.reindex(list(names)).rename(index=names))
        _print_effects(pd.concat(blocks), "")
        if from_splines := footnotes.from_splines(view, "single"):
            print(f"\n{from_splines}")
    source = own["interval"].item()
    print("\nInterval:", "from the model's standard errors" if source == COVARIANCE else source)
    if "parameters" in own:
        _print_parameters(own["parameters"], view, "term")
    if "refitted" in own:
        _print_parameters(own["refitted"], view, "term, refitted")
    _print_questions(result)
    _print_remarks(result)


def _print_parameters(parameters: xr.DataArray, view: View, heading: str) -> None:
    table = pd.DataFrame(parameters.dropna("stat", how="all").to_pandas())
    rows = [
        [view.label(str(term)), *("" if pd.isna(x) else f"{x:.7g}" for x in row)]
        for term, row in table[table["estimate"] != 0].iterrows()
    ]
    print()
    print_rows([heading, *table], rows)


def print_study(result: xr.Dataset) -> None:
    from mixhub.reporting import simulations  # Late, because it imports Matplotlib.

    print(
        f"{result.attrs['scenario']}, {result.sizes['replicate']} replicates: "
        "estimate (Monte Carlo error)"
    )
    for setting, own in each_setting(result):
        print(f"\n{in_words(setting)}" if setting else "")
        if table := simulations.measures(own):
            print_rows(table.headings, (row.cells for row in table.rows))
        for note in findings.remarks(own):
            print(note)


def print_advice(result: xr.Dataset) -> None:
    from mixhub.reporting import simulations

    for sentence in simulations.advice(result):
        print(f"\n{sentence}")
    if table := simulations.power(result):
        print(f"\n{table.caption}\n")
        print_rows(table.headings, (row.cells for row in table.rows))


PRINTERS: dict[str, Callable[[xr.Dataset], None]] = {
    "compare": print_comparison,
    "fit": print_fit,
    "study": print_study,
    "advise": print_advice,
}
