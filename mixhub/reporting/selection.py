"""Which exposures and which pairs the methods select."""

from collections.abc import Sequence

import pandas as pd
import xarray as xr

from mixhub import plot
from mixhub.reporting import findings, parts
from mixhub.reporting.parts import Part, Picture, Section, Table
from mixhub.results import tables
from mixhub.results.view import View
from mixhub.results.wording import capital, fixed, labels_listed, listed

# The share of splits above which Hao et al. (2025) report a pair.
_FREQUENT = 0.3
_IMPORTANCE = (
    "Each method has its own scale. For a Bayesian selector it is the posterior probability of "
    "inclusion."
)


def of_exposures(result: xr.Dataset, view: View) -> list[Part]:
    picks, uncontrolled, said = findings.picks(view), findings.uncontrolled(view), []
    for method, names in picks.items():
        caveat = (
            ", with no control of false discoveries" if names and method in uncontrolled else ""
        )
        named = labels_listed(view, names) or "no exposure"
        said.append(f"{view.title(method)} selected {named}{caveat}.")
    figure = Picture(plot.selection, result, supplementary=not any(picks.values()))
    return parts.introduced(
        " ".join(said),
        figure if len(picks) > 1 or view.has("selection_frequency") else None,
        _consensus(result, view) if len(picks) > 1 else None,
        _importance(view) if view.has("importance") else None,
        _signal_sets(view) if view.has("signal_set") else None,
    )


def _consensus(result: xr.Dataset, view: View) -> Table | None:
    frame = tables.table(result, "consensus").rename_axis("exposure")
    ranks = parts.exposure_ranks(view, frame.index)
    frame = frame.rename(index=view.heading)
    if frame["selected"].isna().all():
        return None
    voters = result["consensus"].attrs.get("voters", "methods")
    headings = {
        "selected": f"Share of {voters} selecting",
        "frequency": "Share of splits",
        "rank": "Mean rank",
        "positive": "Share finding an increase",
    }
    return parts.table(
        frame.map(lambda x: fixed(x, 2)).rename(columns=headings).reset_index(names="Exposure"),
        f"Consensus across {voters}.",
        footnotes=["It is not a test: most selectors also pick from noise."],
        ranks=ranks,
    )


def _importance(view: View) -> Table | None:
    wide = parts.spread(view.frame("importance"), ["exposure"], "method", "value")
    ranks = parts.exposure_ranks(view, wide.index)
    wide = parts.same_digits(wide, by_column=True).rename(index=view.heading, columns=view.title)
    # Inclusion probabilities are a result that papers print. Other importances are only ranks.
    bayesian = view.has("expected_false_share")
    return parts.table(
        wide.reset_index(names="Exposure", allow_duplicates=True),
        "Importance of each exposure.",
        footnotes=[_IMPORTANCE],
        supplementary=not bayesian,
        ranks=ranks,
    )


def _signal_sets(view: View) -> Table | None:
    sets = findings.signal_sets(view)
    sets["at least one of"] = sets["members"].map(", ".join)
    frame = sets[["method", "at least one of", "probability"]].rename(columns=capital)
    return parts.table(frame, "Sets of exposures that each hold a real effect.")


def of_pairs(result: xr.Dataset, views: Sequence[View]) -> Section:
    view = views[0]
    if "pair" not in result.dims:
        return Section("Pairs", [])
    shown = [Picture(plot.pairs, result), _frequent_pairs(view)]
    if (pairs := _supported(views)) is None:
        # Where nothing tests a pair, there is no result to report.
        said = "No method here selects pairs or gives them intervals, so none is tested."
        return Section("Pairs", parts.introduced(said, *shown), "supplement")
    if view.has("surface") and (methods := _with_a_surface(view, pairs)):
        shown.append(Picture(plot.surface, result, {"methods": methods}))
    return Section("Pairs", parts.introduced(_pair_finding(view, pairs), *shown))


def _supported(views: Sequence[View]) -> pd.DataFrame | None:
    """``[method, pair]``: whether it is ``selected``, and whether its interval ``excludes`` no
    interaction at any of the views' times. None if no method does either kind of test."""
    tests = {}
    if views[0].has("pair_selected"):
        tests["selected"] = views[0].frame("pair_selected").set_index(["method", "pair"])["value"]
    frames = [view.frame("interaction") for view in views if view.has("interaction")]
    if frames and len(bounded := pd.concat(frames).dropna(subset="lower")):
        apart = views[0].excludes_null(bounded)
        tests["excludes"] = bounded.assign(apart=apart).groupby(["method", "pair"])["apart"].any()
    if not tests:
        return None
    return pd.DataFrame(tests).reindex(columns=["selected", "excludes"]).astype(float) >= 0.5


def _pair_finding(view: View, pairs: pd.DataFrame) -> str:
    if not pairs.any(axis=None):
        return (
            "No method selects any pair, and no pair's interval excludes the null: there is no "
            "finding of an interaction."
        )

    def by_method(test: str) -> str:
        held = pairs[pairs[test]].reset_index().groupby("method", sort=False)["pair"]
        return "; ".join(f"{listed(own.map(view.label), 5)} by {method}" for method, own in held)

    selected, excluding = by_method("selected"), by_method("excludes")
    chosen = f"Selected: {selected}." if selected else "No method selects any pair."
    if not excluding:
        return chosen
    return (
        f"{chosen} Intervals that exclude the null: {excluding}. They are not adjusted for the "
        "number of pairs, so about 1 in 20 would by chance."
    )


def _with_a_surface(view: View, pairs: pd.DataFrame) -> list[str]:
    """Some pair is always the strongest, so a surface is drawn only where it is a finding."""
    strongest = pd.MultiIndex.from_frame(view.frame("surface")[["method", "pair"]])
    supported = strongest.unique().intersection(pairs.index[pairs.any(axis=1)])
    if view.has("interaction"):
        # The surface is the method's own, and cannot show a finding of its debiased model.
        shrunken = view.frame("interaction").dropna(subset="shrunken")
        debiased = pd.MultiIndex.from_frame(shrunken[["method", "pair"]])
        supported = supported.difference(debiased.difference(pairs.index[pairs["selected"]]))
    return list(supported.get_level_values("method"))


def _frequent_pairs(view: View) -> Table | None:
    if not view.has("pair_selection_frequency"):
        return None
    frame = view.frame("pair_selection_frequency").query(f"value >= {_FREQUENT}")
    frame = frame.sort_values("value", ascending=False)[["method", "first", "second", "value"]]
    frame[["first", "second"]] = frame[["first", "second"]].map(view.heading)
    frame.columns = ["Method", "First", "Second", "Share of splits"]
    return parts.table(frame, f"Pairs selected in at least {_FREQUENT:.0%} of splits.")
