"""What the tables of effects say in their headings and below their last row."""

from collections.abc import Iterable

from mixhub.estimands.intervals import POSTERIOR
from mixhub.results.view import View
from mixhub.results.wording import capital, listed


def measure(view: View) -> str:
    """The effect's name without the outcome's."""
    words = "percent change" if view.in_percent else view.wording.get(view.scale.name)
    if view.scale.name == "difference" and "response" in view.wording:
        words = words or f"difference in {view.wording['response']}"
    return f"{words or view.scale.label}{view.when}"


def effect_heading(view: View) -> str:
    return f"{capital(measure(view))} (95% CI)"


def covariates(view: View, names: list[str] | None = None) -> str:
    """These, or else all of them, in words."""
    loaded = view.about["options"]
    every = list(loaded.get("covariates", ()))
    if {"repeated", "visit", "outcome"} <= loaded.keys() and loaded["visit"] not in every:
        every.append(loaded["visit"])
    return listed(map(view.label, every if names is None else names), 200)


def adjustment(view: View) -> str:
    return f"Adjusted for {words}." if (words := covariates(view)) else "Unadjusted."


def covariate_sets(view: View) -> dict[str, list[str]]:
    """Those that the user named."""
    return view.options.get("covariate_sets", {})


def time_scale(view: View) -> str:
    return "" if view.time_unit else f"Time is {view.label(view.time_column)}."


def under_effects(view: View, main: bool = True) -> list[str]:
    """The abbreviations, and what the estimates allow for if all are of the ``main`` analysis."""
    about = view.about
    credible = (view.by_method("interval_source") == POSTERIOR).any()
    notes = [f"CI, confidence interval{' (credible, for a Bayesian method)' if credible else ''}."]
    if view.when:
        notes.append(time_scale(view))
    if (view.by_method("contrast") == "ranks").any():
        notes.append("(ranks): the method contrasts quantile scores, not the values themselves.")
    for group in sorted(set(view.by_method("conditional_on").dropna()) - {""}):
        notes.append(
            f"(conditional on {group}): the effect for {group}s with the same random effects. "
            "Other methods average over the population, which brings an odds ratio nearer to 1."
        )
    if main and view.is_weighted:
        notes.append("Estimates are weighted, and any counts are not.")
    if main and about["imputations"] > 1:
        notes.append(f"Pooled over {about['imputations']} imputations.")
    return notes


def from_splines(view: View, variable: str) -> str:
    """Tells these effects from the same method's straight lines, which other tables give."""
    splined = [m for m in view.methods_with(variable) if m in view.methods_with("spline_curve")]
    if not splined:
        return ""
    return (
        f"Estimates by {listed(map(view.name, splined))} are read from each exposure's spline, if "
        "it has one, and not from a straight line."
    )


def withheld(counts: Iterable[str]) -> str:
    few = any("*" in count for count in counts)
    return "* Withheld, so that no count describes only a few people." if few else ""
