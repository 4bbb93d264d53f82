"""How each method fared: on held-out rows, and in its fit to all of them."""

from collections.abc import Iterator

import pandas as pd
import xarray as xr

from mixhub import plot
from mixhub.reporting import findings, methods_text, parts
from mixhub.reporting.estimates import worded
from mixhub.reporting.parts import Part, Picture, Points
from mixhub.results.view import View
from mixhub.results.wording import PLAIN, capital


def held_out(result: xr.Dataset, view: View) -> Iterator[Part]:
    if not view.has("performance"):
        return
    yield Picture(plot.performance, result)
    by_split = view.frame("performance").groupby(["method", "metric"], sort=False)["value"]
    medians = by_split.median().unstack(sort=False).rename(index=view.name)
    if view.has("baseline_performance"):
        alone = view.frame("baseline_performance").groupby("metric")["value"].median()
        first = pd.DataFrame([alone], ["covariates alone"]).reindex(columns=medians.columns)
        medians = pd.concat([first, medians])
    else:
        yield "There is no fit of the covariates alone, and these measures may be mostly theirs."
    shown = parts.same_digits(medians.reset_index(names="method"), by_column=True)
    yield parts.table(shown, f"Medians over splits. {methods_text.case_definition(view)}".strip())
    if view.has("gain"):
        yield _gains(view)
    meanings = view.result["metric_description"].to_series()[medians.columns]
    yield parts.table(meanings.rename("meaning").reset_index(), "The measures.", supplementary=True)


def _gains(view: View) -> Part:
    frame = view.frame("gain").round(12)  # A model that keeps no exposure gains only rounding.
    wide = parts.spread(worded(PLAIN, frame), ["metric"], "method").rename(columns=view.name)
    higher = view.result["higher_is_better"].to_series()
    wide.insert(0, "better if", higher.map({1: "above 0", 0: "below 0"}), allow_duplicates=True)
    caption = (
        "Gain on the covariates alone: the mean difference in the same splits, with a 95% interval "
        "that allows for their overlap. A method that bends the covariates can gain by that too."
    )
    return parts.table(wide.reset_index(allow_duplicates=True), caption)


def diagnostics(view: View) -> Iterator[Part]:
    result = view.result
    shown = result[["status", "converged", "interval", "seconds"]].reset_coords(drop=True)
    methods = shown.to_dataframe().rename(index=view.title, columns=capital)
    methods["Converged"] = methods["Converged"].map({1: "yes", 0: "no"})
    options = [methods_text.chosen_options(result.sel(model=m)) for m in result.indexes["model"]]
    methods.insert(0, "Options", options)
    yield parts.table(methods.reset_index(names="Method"), "Each method on all rows.")
    yield Points([view.message(note) for note in (*view.about["notes"], *findings.remarks(result))])
