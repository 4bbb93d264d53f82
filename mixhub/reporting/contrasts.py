"""The main effects: of each exposure, and of all of them together."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
import xarray as xr

from mixhub import plot
from mixhub.estimands.support import OUTLYING
from mixhub.reporting import dose_response, estimates, findings, footnotes, narration, parts
from mixhub.reporting.parts import Cited, Part, Picture, Points, Table
from mixhub.results.view import View
from mixhub.results.wording import capital, listed, number, p_value

_FOREST = 3  # Methods. A figure of fewer adds nothing to their table.


def of_each_exposure(result: xr.Dataset, views: list[View]) -> list[Part]:
    view, by_shape = views[0], list(dose_response.described(views))
    forest = Picture(plot.single, result, supplementary=bool(by_shape))
    curves = Picture(plot.curves, result, supplementary=bool(by_shape))
    singles = _by_method(views, "single", "exposure", f"Each exposure at {view.conditions()}")
    return [
        *by_shape,
        Cited(narration.clear_effects(view, "single", "exposure"), [*singles, forest, curves]),
        forest,
        *singles,
        *_by_method(views, "doubling", "exposure", "Each exposure doubled from its median"),
        _on_doubling(view) if view.has("doubling") else None,
        curves,
    ]


def of_the_mixture(
    result: xr.Dataset, views: list[View], extras: Mapping[str, list[Any]]
) -> Iterator[Part]:
    """``extras`` are the methods' own tables, by variable, which stand in the supplement."""
    view, contrast = views[0], result.attrs["profile_contrast"]
    together = _across_scales(result, view, "mixture", f"All exposures together, at {contrast}")
    own, curve = _own_estimates(result, view), Picture(plot.mixture_curve, result)
    forest = Picture(
        plot.mixture, result, supplementary=len(view.methods_with("mixture")) < _FOREST
    )
    said = [findings.mixture_result(view), *findings.own_findings(result, customary=True)]
    yield Cited(" ".join(said).strip(), [together, own, forest, curve])
    yield from (together, _on_shrinkage(view), own, forest)
    if view.has("mixture_doubling"):
        warning = _on_doubling(view)
        what = f"Every exposure doubled from its median{' (extrapolated)' if warning else ''}"
        yield _across_scales(result, view, "mixture_doubling", what, apart=True)
        yield warning
    weights = Picture(plot.weights, result)
    yield from (_profiles(view), curve)
    yield from (Cited(narration.weights(view), [weights, *extras["weight"]]), weights)
    yield from parts.introduced(
        narration.clear_effects(view, "group_effect", "group"),
        Picture(plot.groups, result),
        *_by_method(views, "group_effect", "group", "By chemical group"),
    )
    yield Cited(narration.proportionality(view), extras["proportional_hazards_global"])


def _on_shrinkage(view: View) -> Part:
    if not view.has("mixture"):
        return None
    methods = view.frame("mixture").dropna(subset="shrunken")["method"]
    if methods.empty:
        return None
    return (
        f"The estimates and intervals of {listed(methods, 20)} come from a full or debiased "
        "model, since an interval around a biased estimate would miss. Tables add the method's "
        'own estimate after the words "own fit".'
    )


def _own_estimates(result: xr.Dataset, view: View) -> Table | None:
    rows = [
        (view.title(x.method), capital(x.description), x.scale, str(x.effect), p_value(x.p_value))
        for x in estimates.own_estimates(result)
    ]
    own = pd.DataFrame(rows, columns=["Method", "Estimates", "Scale", "Estimate (95% CI)", "p"])
    notes = [*footnotes.under_effects(view), footnotes.adjustment(view)]
    return parts.table(own, "Each method's own measure of the effect.", footnotes=notes)


def _overdoubled(view: View) -> pd.Series:
    """For exposures that few subjects have at twice the median, the share who are below it."""
    if "doubling_outlying" not in view.result:
        return pd.Series(dtype=float)
    shares = view.result["doubling_outlying"].to_series()
    return shares[shares > OUTLYING]


def _on_doubling(view: View) -> Part:
    if (shares := _overdoubled(view)).empty:
        return None
    doubled = 2 * view.result["profile_value"].sel(profile="held").to_series()
    named = listed(
        f"{view.label(str(name))} ({number(float(doubled[name]))}, above "
        f"{'every subject' if share == 1 else f'{math.floor(1000 * share) / 10}% of subjects'})"
        for name, share in shares.items()
    )
    warning = (
        f"Twice the median is at or beyond the edge of the data for {named}. An effect that "
        "doubles such an exposure is an extrapolation: it rests on the model's shape."
    )
    return Points([warning], warning=True)


def _across_scales(
    result: xr.Dataset, usual: View, variable: str, what: str, apart: bool = False
) -> Table | None:
    """A column for each scale, the usual one first. Several times stand one below another."""
    if not usual.has(variable):
        return None
    scales = sorted(result.indexes["scale"], key=lambda scale: scale != usual.scale.name)
    times = list(result.indexes["time"]) if "time" in result.dims else [None]
    blocks = []
    for time in times:
        columns = {}
        for view in (View.of(result, scale=scale, time=time) for scale in scales):
            if view.has(variable):
                frame = estimates.worded(view, view.frame(variable)).set_index("method")
                heading = footnotes.effect_heading(view)
                columns[heading.replace(view.when, "") if times[1:] else heading] = frame["cell"]
                columns.setdefault("p", frame["p_value"].map(p_value))
        blocks.append(pd.DataFrame(columns).rename(index=usual.title))
    groups = [f"At {usual.moment(time)}" if time and times[1:] else "" for time in times]
    frame = pd.concat(blocks, keys=groups).reset_index(names=["", "Method"])
    notes = [*footnotes.under_effects(usual), footnotes.adjustment(usual)]
    if len(scales) > 1:
        held = result.attrs["profile_covariates"]
        notes.append(f"Where a scale depends on the covariates, it is given with {held}.")
    if "time" in result.coords and not usual.when:
        notes.append(footnotes.time_scale(usual))
    caption = f"{what}: associations with {usual.outcome}."
    return parts.table(frame, caption, footnotes=notes, grouped=True, supplementary=apart)


def _profiles(view: View) -> Table | None:
    if not view.has("profile_value"):
        return None
    frame = parts.spread(view.frame("profile_value"), ["exposure"], "profile", "value")
    ranks = parts.exposure_ranks(view, frame.index)
    frame = frame[["low", "held", "high"]].rename(index=view.heading, columns=capital)
    caption = "The values that the contrasts compare."
    return parts.table(
        frame.reset_index(names="Exposure"), caption, supplementary=True, ranks=ranks
    )


def _by_method(views: list[View], variable: str, rows: str, what: str) -> list[Table | None]:
    """A table for each time, with a column for each method."""
    tables = []
    for view in (view for view in views if view.has(variable)):
        frame = estimates.worded(view, view.frame(variable))
        wide = estimates.side_by_side(view, frame, [rows], "method")
        beyond = _overdoubled(view).index if variable == "doubling" else []
        names = [view.heading(k) + (" (extrapolated)" if k in beyond else "") for k in wide.index]
        wide.insert(0, capital(rows), names)
        notes = [footnotes.from_splines(view, variable)]
        for method in frame.loc[frame["lower"].isna(), "method"].unique():
            if reason := findings.withheld(view, method).get(variable):
                notes.append(f"No interval by {view.name(method)}: {reason.rstrip('.')}.")
        notes.append(footnotes.adjustment(view))
        tables.append(estimates.table(view, wide, what, notes, supplementary=True))
    return tables
