"""What a comparison found, in plain words."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from mixhub.contract.model_record import target_quantile
from mixhub.estimands.support import OUTLYING
from mixhub.outcomes import outcome_kind
from mixhub.reporting.estimates import own_estimates
from mixhub.results.view import View
from mixhub.results.wording import Effect, amounts, counted, effects, labels_listed, listed

_ASSUMPTIONS = {
    "linear": "assuming that each exposure's effect is a straight line",
    "any_shape": "allowing each exposure's effect any smooth shape",
}
_NO_SHAPE_FREE = (
    "No estimate here is from a method known to allow effects of any shape. If an effect is not a "
    "straight line, an interval that assumes one can miss by far."
)


def own_findings(result: xr.Dataset, customary: bool = False) -> list[str]:
    """The estimates that methods make in their own way, which come before any of core's; or else
    the ``customary`` numbers, which follow them."""
    view = View.of(result)
    return [
        f"{view.title(own.method)} estimates {own.description.rstrip('.')} ({own.scale}): "
        f"{own.effect.estimate} ({_interval(view, own.method, own.name, own.effect)})."
        for own in own_estimates(result)
        if own.customary == customary
    ]


def mixture_finding(views: Sequence[View]) -> list[str]:
    """At each view's time, the leading estimates and how far the other methods agree."""
    frames = {view: frame for view in views if len(frame := _mixture(view))}
    if not frames:
        answered = (views[0].by_method("own_estimates") != "").any()
        answered = answered or views[0].has("window_effect")
        return [] if answered else ["No method gave a mixture effect."]
    claims, comments = [], []
    for view, frame in frames.items():
        leads = _leads(frame)
        each = ", and ".join(_claim(view, frame, lead) for lead in leads)
        claims.append(f"the {view.effect_name.removeprefix('percent ')} is {each}")
        agreement = _agreement(view, frame[~frame["quantile"]])
        if said := " ".join(filter(None, [splined(view), *agreement, _reversal(view, leads[0])])):
            when = f"At {view.moment(view.result['time'].item())}. " if len(views) > 1 else ""
            comments.append(when + said)
    view, frame = next(iter(frames.items()))
    about, attributes = view.about, view.result.attrs
    case = outcome_kind(about["kind"]).case
    cases = f" ({counted(about['cases'], case)})" if case else ""
    unit = "participants"
    if view.has_repeats:
        unit, cases = "observations", f" of {view.people:,} people{cases}"
    headline = (
        f"With {_moved(view)} at {attributes['profile_contrast']}, {'; '.join(claims)}. This is "
        f"an association in {about['rows']:,} {unit}{cases}, adjusted only for the covariates "
        f"listed below ({attributes['profile_covariates']})."
    )
    if "assumes" in view.result and not (frame["assumes"] == "any_shape").any():
        headline += f" {_NO_SHAPE_FREE}"
    return [headline, *comments]


def _moved(view: View) -> str:
    """The exposures whose high and low values differ, by name."""
    values = view.result["profile_value"]
    moves = (values.sel(profile="high") != values.sel(profile="low")).to_series()
    names, fixed = (labels_listed(view, moves.index[which]) for which in (moves, ~moves))
    if fixed:
        return f"{names or 'no exposure'} (not {fixed}, whose two values are equal)"
    return f"all {len(moves)} exposures ({names})" if len(moves) > 1 else names


def _mixture(view: View) -> pd.DataFrame:
    """By method. One with estimates of its own is left out: its model may be only a means."""
    if not view.has("mixture"):
        return pd.DataFrame()
    frame = view.frame("mixture").set_index("method")
    described = {
        "quantile": view.by_method("target") != "mean",
        "unsettled": view.by_method("converged") == 0,
        "unweighted": frame.index.to_series().map(view.is_unweighted),
        "unbounded": frame["lower"].isna(),
        "ranks": view.by_method("contrast") == "ranks",
        "shrinks": frame["shrunken"].notna(),
        "assumes": view.by_method("assumes"),
        "interval_model": view.by_method("interval_model"),
    }
    return frame.assign(**described)[view.by_method("own_estimates")[frame.index] == ""]


def _leads(frame: pd.DataFrame) -> list[str]:
    """The plainest method under each assumption, after any other that is sounder than those.

    The choice never looks at the numbers: choosing by a test of curvature loses coverage.
    """
    soundness = ["quantile", "unsettled", "unbounded", "unweighted"]
    ranked = frame.sort_values([*soundness, "ranks", "shrinks"], kind="stable")
    leads = [m for shape in _ASSUMPTIONS for m in ranked.index[ranked["assumes"] == shape][:1]]
    as_sound = (ranked[soundness] == ranked[soundness].iloc[0]).all(axis=1)
    return leads if as_sound[leads].any() else [ranked.index[0], *leads]


def leads_among(view: View, methods: Sequence[str]) -> list[str]:
    """Of these methods, those whose mixture effects would lead the findings."""
    frame = _mixture(view)
    frame = frame[frame.index.isin(methods)]
    return _leads(frame) if len(frame) else [methods[0]]


def plainest(view: View, methods: Sequence[str]) -> str:
    return leads_among(view, methods)[0]


def mixture_result(view: View) -> str:
    """The leading estimates and those of ranks, as a results section would begin."""
    if not len(frame := _mixture(view)):
        return ""
    quoted = dict.fromkeys([*_leads(frame), *frame.index[frame["ranks"]][:1]])
    *earlier, last = (_claim(view, frame, method) for method in quoted)
    claims = f"{'; '.join(earlier)}; and {last}" if earlier else last
    return (
        f"With all exposures at {view.result.attrs['profile_contrast']}, the {view.effect_name} "
        f"was {claims}."
    )


def _claim(view: View, frame: pd.DataFrame, lead: str) -> str:
    effect = effects(view, frame)[list(frame.index).index(lead)]
    left_out = frame.at[lead, "estimate"] == view.null
    interval = _interval(view, lead, "mixture", effect, left_out=bool(left_out))
    words = f"{effect.estimate} ({interval}) by {view.name(lead)}"
    if assumption := _ASSUMPTIONS.get(str(frame.at[lead, "assumes"])):
        words += f", {assumption}"
    return words


def _interval(view: View, method: str, name: str, effect: Effect, left_out: bool = False) -> str:
    """An effect's interval, or why it has none."""
    if effect.interval:
        return f"95% CI {effect.interval}"
    if reason := withheld(view, method).get(name):
        return f"no interval: {reason.rstrip('.')}"
    if left_out:
        return "no interval: the model leaves the effect out"
    return "no interval: the method gives none for this effect"


def withheld(view: View, method: str) -> dict[str, str]:
    """The reason why each of a method's effects that lacks an interval does."""
    if "no_interval" not in view.result:
        return {}
    reasons = view.result["no_interval"].sel(model=method).to_series()
    return {str(name): reason for name, reason in reasons.items() if reason}


def _agreement(view: View, frame: pd.DataFrame) -> Iterator[str]:
    if len(frame) < 2:
        return
    frame = frame.rename({method: view.name(method) for method in frame.index[frame["unweighted"]]})
    # Methods that take their interval from the same model do not corroborate each other.
    bounded = frame[~frame["unbounded"]].sort_values("shrinks", kind="stable")
    sharing = [list(group.index) for _, group in bounded.groupby("interval_model", sort=False)]
    distinct = bounded.loc[[methods[0] for methods in sharing]]
    if len(distinct) > 1:
        yield _verdict(view, distinct)
    for first, *others in sharing:
        if others:
            yield (
                f"The interval of {listed(others)} rests on the same model as that of {first}, "
                "and adds no evidence."
            )
    values, ranks = frame[~frame["ranks"]], frame[frame["ranks"]]
    shrunken = values[np.array([bool(each.shrunken) for each in effects(view, values)], bool)]
    own = f"The methods' own fits, before debiasing ({listed(shrunken.index)}),"
    spans = {
        "Estimates": values["estimate"] if len(values) > 1 else (),
        own: shrunken["shrunken"],
        "Contrasts of ranks, a different estimand,": ranks["estimate"],
    }
    for subject, estimates in spans.items():
        if len(estimates):
            # To the precision of an interval, however close together the estimates are.
            model = (bounded if len(bounded) else frame)[["estimate", "lower", "upper"]].iloc[0]
            low, high = amounts(view, model, min(estimates), max(estimates))[-2:]
            yield f"{subject} " + (f"give {low}." if low == high else f"run from {low} to {high}.")


def _verdict(view: View, distinct: pd.DataFrame) -> str:
    above, below = distinct["lower"] > view.null, distinct["upper"] < view.null
    verdicts = {
        "above no effect": above,
        "below no effect": below,
        "compatible with no effect": ~above & ~below,
    }
    parts = [
        f"{words} for {listed(distinct.index[holds])}"
        for words, holds in verdicts.items()
        if holds.any()
    ]
    return (
        f"The methods {'agree' if len(parts) == 1 else 'differ'}, in {len(distinct)} distinct "
        f"fits: the interval is {'; '.join(parts)}."
    )


def splined(view: View) -> str | None:
    """The mixture's effect with a curve for each covariate that is plainly not a line."""
    if not view.has("splined_mixture"):
        return None
    frame = view.frame("splined_mixture")
    covariates, (effect,) = view.result["splined_mixture"].attrs["covariates"], effects(view, frame)
    return (
        f"The outcome is not a straight line in {view.relabelled(covariates)}. Adjusted for the "
        f"curve, {view.name(frame['method'].item())} gives {effect._replace(shrunken='')}."
    )


def _reversal(view: View, lead: str) -> str | None:
    if not view.has("sensitivity_mixture"):
        return None
    frame = view.frame("sensitivity_mixture")
    frame = frame[frame["method"] == lead].set_index("analysis").reindex(["crude", "main"])
    if not (frame["estimate"] - view.null).prod(skipna=False) < 0:
        return None
    crude = effects(view, frame)[0]._replace(shrunken="")
    return (
        f"Without covariates, {lead} gives {crude}: the crude and adjusted effects have opposite "
        "signs, so the direction rests on the adjustment."
    )


def picks(view: View) -> dict[str, list[str]]:
    """By each method that selects, the exposures that it does."""
    selected = view.result["selected"].to_series().dropna()
    return {
        method: [name for name, share in selected[method].items() if share >= 0.5]
        for method in view.methods_with("selected")
    }


def at_rate(view: View, method: str, rate: float) -> str:
    return f"{view.name(method)}, at a false discovery rate of {100 * rate:g}%"


def selection_findings(view: View) -> Iterator[str]:
    """The picks of the methods that control their errors. The others pick from noise too."""
    rates, shares = view.by_method("target_fdr"), view.by_method("expected_false_share")
    for method, names in picks(view).items():
        if np.isnan(rates[method]):
            continue
        who = at_rate(view, method, rates[method])
        if not names:
            alone = " on its own" if signal_findings(view) else ""
            yield f"No exposure is selected{alone} by {who}."
            continue
        if view.about["imputations"] > 1:
            who += " and in at least half of the imputations"
        said = f"Selected by {who}: {labels_listed(view, names)}."
        if not np.isnan(shares[method]):
            said += f" The expected false share of this list is {shares[method]:.2f}."
        yield said
    if others := uncontrolled(view):
        yield (
            f"The picks of {listed(others)} have no control of false discoveries, and are listed "
            'only under "Which exposures".'
        )


def uncontrolled(view: View) -> list[str]:
    """The methods that select without holding any rate of false discoveries."""
    holds_none = view.by_method("target_fdr").isna() & view.by_method("window_fdr").isna()
    return [method for method in view.methods_with("selected") if holds_none[method]]


def signal_sets(view: View) -> pd.DataFrame:
    """A row for each set: its ``method``, its ``members`` and their joint ``probability``."""
    frame = view.frame("signal_set").rename(columns={"value": "set"})
    frame = frame.merge(view.frame("signal_set_probability"), on=["method", "exposure"])
    frame = frame.assign(exposure=frame["exposure"].map(view.label))
    sets = frame.groupby(["method", "set"], sort=False)
    return sets.agg(members=("exposure", list), probability=("value", "first")).reset_index()


def signal_findings(view: View) -> list[str]:
    """The signals that a method places among correlated exposures, and not in any one."""
    if not view.has("signal_set"):
        return []
    sets, found = signal_sets(view), []
    for method, own in sets[sets["members"].map(len) > 1].groupby("method", sort=False):
        parts = "; and in ".join(
            f"at least one of {', '.join(members)} (probability {_probability(probability)})"
            for members, probability in zip(own["members"], own["probability"], strict=True)
        )
        found.append(f"{view.name(str(method))} finds an effect in {parts}.")
    return found


def _probability(value: float) -> str:
    return "above 0.99" if value > 0.99 else f"{value:.2f}"


def remarks(result: xr.Dataset, variable: str = "notes") -> list[str]:
    """Each line of the methods' notes or cautions, after its method's label."""
    texts = result[variable].to_series()
    return [f"{label}: {line}" for label, text in texts.items() for line in text.splitlines()]


def cautions(view: View) -> list[str]:
    """What should stop a reader from taking the headline at face value."""
    result, found = view.result, [*map(view.message, view.about.get("cautions", []))]
    if "profile_outlying" in result:
        found += [
            f"The {profile} profile lies outside the observed exposures: it is further from the "
            f"centre than {share:.1%} of subjects, so the mixture effect is an extrapolation."
            for profile, share in result["profile_outlying"].to_series().items()
            if share > OUTLYING and profile != "held"
        ]
    loaded = view.about["options"]
    if outcome_kind(view.about["kind"]).timed and "case" in loaded and "competing" not in loaded:
        found.append(
            "Any other kind of event is censored. Hazard ratios are then cause-specific, and "
            "survival is what it would be without competing events, not the risk that people face. "
            "For that risk, name the other events in competing=."
        )
    found += remarks(result, "cautions")
    methods = result[["status", "reason", "converged", "target"]].to_dataframe()
    for label, own in methods.iterrows():
        if own["status"] != "ok":
            verb = "was skipped" if own["status"] == "skipped" else "failed"
            found.append(f"{label} {verb}: {own['reason']}")
        elif own["converged"] == 0:
            found.append(f"{label} did not converge, so do not rely on its numbers.")
        if level := target_quantile(own["target"]):
            found.append(
                f"{label} predicts the {level:g} quantile of the outcome, so its effects are on "
                "that quantile and not on the mean."
            )
    return found
