"""The reports of a study and of advice."""

from collections.abc import Callable, Iterable, Iterator

import pandas as pd
import xarray as xr

from mixhub import plot
from mixhub.contract.records import SCALES
from mixhub.harness.study.monte_carlo import LEAST_COVERAGE
from mixhub.harness.study.paired import differences
from mixhub.reporting import methods_text, parts
from mixhub.reporting.findings import remarks
from mixhub.reporting.parts import Part, Picture, Points, Section, Table
from mixhub.results import wording
from mixhub.results.grid import each_setting, grid_dims, in_words
from mixhub.results.view import NothingToShow, View

# What a study's opening says, for each measure that it has: the words, and which end is best.
_BEST = {
    "excess_error": ("the least error against the true function", "idxmin"),
    "sensitivity": ("the highest sensitivity", "idxmax"),
    "fdr": ("the lowest false discovery rate", "idxmin"),
    "rmse": ("the least error in the mixture effect", "idxmin"),
}


def study_sections(result: xr.Dataset) -> Iterator[Section]:
    """A study without a grid has one setting, which has no name."""
    view, dims = View.of(result), grid_dims(result)
    settings = {in_words(setting): own for setting, own in each_setting(result)}
    fullest = max(settings.values(), key=lambda own: (own["status"] == "ok").any("replicate").sum())

    def by_setting(said: Callable[[xr.Dataset], Iterable[str]]) -> list[str]:
        each = ((at, words) for at, own in settings.items() for words in said(own))
        return [f"With {at}: {words}" if at else words for at, words in each]

    varied = "; ".join(f"{dim} ({', '.join(map(str, result.indexes[dim]))})" for dim in dims)
    where = f"in each of {len(settings)} settings, which vary {varied}"
    if not dims:
        where = f"of {fullest.attrs['rows']:,} rows"
    opening = (
        f"{wording.listed(result.indexes['model'])} met the same {result.sizes['replicate']:,} "
        f"simulated data sets {where}. {result.attrs['description']}"
    ).rstrip(". ") + "."
    best = [] if dims else list(_best(fullest))
    troubles = Points(by_setting(_troubles), warning=True)
    yield Section("Findings", [opening, troubles, Points(best)], "opening")
    yield Section("Measures", _across_settings(view) if dims else _in_one_setting(fullest))
    if view.has("rejection"):
        rejection, caption = view.summary("rejection"), "Rejections at the 5% level."
        yield Section(
            "Tests", [_with_errors(view, rejection, [*dims, "test"], caption, bool(dims))]
        )
    notes = Points(by_setting(remarks))
    if dims:
        each = [measures(own, f", with {at}") for at, own in settings.items()]
        yield Section("Each setting", [Picture(plot.zipper, result), *each, notes], "supplement")
    else:
        yield Section("Diagnostics", [_by_method(fullest), notes])
    parameters = in_words(view.options["parameters"])
    details = "; ".join(filter(None, [parameters, result.attrs["citation"]]))
    design = f"{result.attrs['scenario']} ({details})" if details else result.attrs["scenario"]
    contrasts = dict.fromkeys(own.attrs["profile"] for own in settings.values())
    compared = ". In other settings, ".join(contrasts)
    yield from _methods(fullest, f"Design: {design}. Contrasts compare {compared}.")


def measures(study: xr.Dataset, where: str = "") -> Table | None:
    """Those of one setting."""
    view, caption = View.of(study), f"Each measure (Monte Carlo error){where}."
    return _with_errors(view, view.summary(), ["metric"], caption)


def _in_one_setting(study: xr.Dataset) -> Iterator[Part]:
    view = View.of(study)
    usable = parts.spread(view.summary(), ["metric"], "method", "n_usable")
    yield Picture(plot.study, study)
    yield measures(study)
    yield parts.table(
        usable.reset_index(allow_duplicates=True), "Usable replicates.", supplementary=True
    )
    yield _differences(view)
    yield Picture(plot.zipper, study, supplementary=True)
    yield Picture(plot.roc, study)


def _across_settings(view: View) -> Iterator[Part]:
    try:
        leading = plot.nested_loop(view.result, numbers=True)
    except NothingToShow:
        return
    yield Picture(plot.nested_loop, view.result)
    for name, own in leading.groupby("metric", sort=False):
        caption = f"{name} in each setting (Monte Carlo error)."
        yield _with_errors(view, own, grid_dims(view.result), caption)
    yield _differences(view)


def _troubles(study: xr.Dataset) -> Iterator[str]:
    """One setting's fits that were not made, and its intervals that cover too little."""
    for method, count in (study["status"] != "ok").sum("replicate").to_series().items():
        if count:
            yield f"{method} gave no fit in {count:,} of {study.sizes['replicate']:,} data sets."
    coverage = View.of(study).summary().query("metric == 'coverage'").set_index("method")
    short = coverage[coverage["estimate"] + 2 * coverage["mcse"] < LEAST_COVERAGE]
    for method, share in short["estimate"].items():
        yield f"The mixture interval of {method} covers only {share:.0%}."


def _best(study: xr.Dataset) -> Iterator[str]:
    """Among the methods that seldom fail."""
    fitted, summary = (
        (study["status"] == "ok").mean("replicate").to_series(),
        View.of(study).summary(),
    )
    reliable = summary[summary["method"].isin(fitted.index[fitted >= 0.9])].set_index("method")
    for metric, (words, end) in _BEST.items():
        if len(own := reliable[reliable["metric"] == metric]) > 1:
            method = getattr(own["estimate"], end)()
            value, error = (wording.number(float(own.at[method, s])) for s in ("estimate", "mcse"))
            yield f"{method} has {words}: {value}, with Monte Carlo error {error}."


def _by_method(study: xr.Dataset) -> Part:
    columns = {
        "fitted": (study["status"] == "ok").sum("replicate").to_series(),
        "mean seconds": study["seconds"].mean("replicate").to_series(),
        "interval": study["interval"].to_series(),
    }
    return parts.table(pd.DataFrame(columns).reset_index(names="method"), "By method.")


def _differences(view: View) -> Part:
    try:
        found = differences(view.result)
    except NothingToShow:
        return None
    own = view.options.get("metrics", ())
    caption = (
        f"Differences from {view.result.indexes['model'][0]} on the same data sets, and the "
        "relative gain in precision (Monte Carlo error)."
    )
    shown = found[found["metric"].isin([*own, *_BEST, "coverage", "relative_precision"])]
    rows = [*grid_dims(view.result), "metric"]
    return _with_errors(view, shown, rows, caption, supplementary=len(rows) > 1)


def _with_errors(
    view: View, frame: pd.DataFrame, rows: list[str], caption: str, supplementary: bool = False
) -> Table | None:
    if frame.empty:
        return None
    cells = [wording.with_error(*each) for each in frame[["estimate", "mcse"]].to_numpy().tolist()]
    labelled = frame.assign(cell=cells).astype(dict.fromkeys(rows, str))
    wide = labelled.pivot_table("cell", rows, "method", aggfunc="first", sort=False)
    methods = view.result.indexes["model"].intersection(wide.columns, sort=False)
    wide = wide[methods].rename(columns=view.name).reset_index(allow_duplicates=True)
    return parts.table(wide, caption, supplementary=supplementary)


def _methods(result: xr.Dataset, design: str) -> Iterator[Section]:
    fitted = " ".join(methods_text.described_methods(result))
    yield Section("Methods", [design, fitted, methods_text.provenance(result)], "methods")
    yield methods_text.references([result])


def advice(result: xr.Dataset) -> list[str]:
    return [f"{goal.capitalize()}. {text}" for goal, text in result["advice"].to_series().items()]


def power(result: xr.Dataset) -> Table | None:
    view, shares = View.of(result), result[["power", "power_mcse"]].to_dataframe(["model", "shape"])
    shares["cell"] = list(map(wording.with_error, shares["power"], shares["power_mcse"]))
    wide = parts.spread(shares.reset_index(), ["model"], "shape")
    wide = wide.add_prefix("power: ").rename(columns={"power: null": "false alarms"})
    wide["planted"] = result["planted"].to_series()
    wide["smallest detectable"] = result["detectable"].to_series()
    caption = (
        "Power for the mixture effect (Monte Carlo error), and the smallest linear one found 80% "
        f"of the time, as a {SCALES[result.attrs['default_scale']].label}: {view.profile}."
    )
    return parts.table(wide.rename(index=view.name).reset_index(names="method"), caption)


def advice_sections(result: xr.Dataset) -> Iterator[Section]:
    view = View.of(result)
    opening = (
        "Effects were planted in your own exposures and covariates. The real association with "
        f"{view.label(result.attrs['outcome'])} was never looked at, so following this advice "
        "cannot bias it."
    )
    yield Section("Advice", [opening, Points(advice(result))], "opening")
    verdicts = plot.advice(result, numbers=True).astype({"trusted": bool})
    for name in "benefit", "error":
        verdicts[name] = list(map(wording.with_error, verdicts[name], verdicts.pop(f"{name}_mcse")))
    caption = (
        "What each method finds and how often it errs (Monte Carlo error), and whether that is "
        "tolerable."
    )
    yield Section("By goal", [Picture(plot.advice, result), parts.table(verdicts, caption)])
    single = pd.DataFrame(result["detectable_single"].transpose("exposure", "model").to_pandas())
    single = single.rename(index=view.heading).reset_index(allow_duplicates=True)
    by_exposure = parts.table(single, "The same by exposure.", supplementary=True)
    yield Section("Power", [power(result), by_exposure, Points(remarks(result))])
    options = view.options
    yield from _methods(
        result,
        f"In each of {options['replicates']} replicates of each shape, {options['active']} random "
        f"exposures explained {options['effect_size']:.1%} of the variance left by covariates.",
    )
