"""Policies and mediation, in words and tables."""

from collections.abc import Iterator, Sequence

import attrs
import pandas as pd
import xarray as xr

from mixhub.estimands.support import MANY_OUTSIDE, outside_caution
from mixhub.reporting import findings, parts
from mixhub.reporting.estimates import estimand_tables, worded
from mixhub.reporting.parts import Part
from mixhub.results.view import View
from mixhub.results.wording import PLAIN, listed

POLICIES = "policy_effect", "cases_prevented", "policy_effect_by_level"
MEDIATION = (
    *("mediation", "proportion_mediated", "mediation_by_level"),
    *("single_mediation", "single_proportion_mediated"),
)

_INSTEAD = {
    "odds_ratio": ["ratio"],
    "hazard_ratio": ["survival_difference", "incidence_difference"],
}

_FOR_POLICIES = (
    "A policy's effect is the mean prediction under it, against that at the observed exposures, "
    "with intervals for the population. It is the effect of such a change only if the covariates "
    "hold all confounding, and it does not matter how the exposures are changed."
)
_FOR_MEDIATION = (
    "Direct and indirect effects assume that the exposures came before the mediator, and it before "
    "the outcome; that the covariates hold all confounding between each two of these; that the "
    "exposures affect nothing that confounds the mediator and the outcome; and that both models "
    "are right. The data cannot show any of this."
)


def _on_scale(result: xr.Dataset, views: Sequence[View], variable: str) -> list[View]:
    """The views that have it. A population's odds and hazards mean little, so it shows risks."""
    for scale in _INSTEAD.get(views[0].scale.name, ()):
        if variable in result and scale in result.indexes["scale"]:
            views = View.at_each_time(result, scale)
    return [view for view in views if view.has(variable)]


def policy_findings(result: xr.Dataset, views: Sequence[View]) -> Iterator[str]:
    """Each policy's effect, by the methods that lead the findings."""
    for view in _on_scale(result, views, "policy_effect"):
        found = worded(view, view.frame("policy_effect"))
        for policy, own in found.groupby("policy", sort=False):
            stated = own.set_index("method")["stated"]
            leads = findings.leads_among(view, list(stated.index))
            leads += [method for method in _corrected(view, own) if method not in leads][:1]
            claims = ", and ".join(f"{stated[lead]} by {_named(view, lead)}" for lead in leads)
            rule = result["policy_rule"].sel(policy=policy).item()
            yield (
                f"With {rule}, against the exposures as they are, the population's "
                f"{view.effect_name} is {claims}.{_prevented(view, str(policy), leads[0])}"
            )


def _corrected(view: View, found: pd.DataFrame) -> list[str]:
    """The learners that have an interval for a policy, though none for the mixture."""
    if not view.has("mixture"):
        return []
    unbounded = view.frame("mixture").query("lower.isna()")["method"]
    return list(found.loc[found["lower"].notna() & found["method"].isin(unbounded), "method"])


def _named(view: View, method: str) -> str:
    """A cap's effect depends greatly on shape, so the reader must know who assumes one."""
    straight = view.by_method("assumes").get(method) == "linear"
    return f"{view.name(method)}, assuming straight lines" if straight else view.name(method)


def _prevented(view: View, policy: str, method: str) -> str:
    if not view.has("cases_prevented"):
        return ""
    frame = worded(PLAIN, view.frame("cases_prevented")).set_index(["policy", "method"])["stated"]
    if (policy, method) not in frame.index:
        return ""
    caption = view.result["cases_prevented"].attrs["caption"]
    return f" {caption}, if that is causal: {frame[policy, method]} by {view.name(method)}."


def mediation_findings(result: xr.Dataset, views: Sequence[View]) -> Iterator[str]:
    """The leading method's direct and indirect effects, and what they rest on."""
    if "mediation_interval" not in result:
        return
    mediator = views[0].label(views[0].about["options"]["mediator"])
    if not (shown := _on_scale(result, views, "mediation")):
        yield f"No method gave direct and indirect effects through {mediator}."
        return
    ways = {"direct": "directly", "indirect": f"through {mediator}", "total": "in total"}
    for view in shown:
        frame = worded(view, view.frame("mediation"))
        lead = findings.plainest(view, view.methods_with("mediation"))
        own = frame[frame["method"] == lead].set_index("path")
        paths = listed(f"{effect} {ways[str(path)]}" for path, effect in own["stated"].items())
        said = f"By {view.name(lead)}, the mixture's {view.effect_name} is {paths}."
        yield f"{said} {_share(view, lead)}" if own["lower"].notna().any() else said
    yield _FOR_MEDIATION


def _share(view: View, method: str) -> str:
    share = view.result["proportion_mediated"].sel(model=method).to_series()
    if share.isna()["estimate"]:
        return "The total effect is not clear enough to give the share that is mediated."
    if not 0 <= share["estimate"] <= 1:
        return "The direct and indirect effects have opposite signs, so neither is a share."
    return (
        f"The share mediated is {share['estimate']:.0%} (95% CI {share['lower']:z.0%} to "
        f"{share['upper']:z.0%}) of the absolute difference."
    )


def cautions(view: View) -> list[str]:
    found = []
    if view.has("policy_outside"):
        shares = view.result["policy_outside"].to_series()
        found += [outside_caution(str(k), v) for k, v in shares.items() if v > MANY_OUTSIDE]
    if len(stopped := view.by_method("mediation_converged").loc[lambda x: x == 0]):
        found.append(f"The mediation models of {listed(stopped.index)} did not converge.")
    return found


def of_policies(result: xr.Dataset, views: Sequence[View], found: list[str]) -> list[Part]:
    notes = _sources(views[0], "policy_interval")
    if "policy_rule" in result:
        notes[:0] = (f"{k}: {rule}." for k, rule in result["policy_rule"].to_series().items())
    return _tabled(result, views, POLICIES, " ".join(found), notes)


def of_mediation(result: xr.Dataset, views: Sequence[View], found: list[str]) -> list[Part]:
    notes = _sources(views[0], "mediation_interval")
    if len(additive := views[0].by_method("mediation_additive").loc[lambda x: x == 1]):
        notes.append(f"The exposures and mediator do not interact in {listed(additive.index)}.")
    said = " ".join(sentence for sentence in found if sentence != _FOR_MEDIATION)
    return _tabled(result, views, MEDIATION, said, notes)


def _tabled(
    result: xr.Dataset, views: Sequence[View], names: Sequence[str], said: str, notes: list[str]
) -> list[Part]:
    """The first two tables at each time are the main ones. Without any, the ``notes`` say why."""
    tables = [
        attrs.evolve(table, supplementary=k > 1)
        for view in _on_scale(result, views, names[0])
        for k, table in enumerate(filter(None, estimand_tables(result, [view], names, notes)))
    ]
    return parts.introduced(said, *tables) if tables else [*notes]


def _sources(view: View, variable: str) -> list[str]:
    """Where each method's intervals come from, or why it has none."""
    said = view.by_method(variable).dropna().loc[lambda x: x != ""]
    return [
        f"Intervals of {listed(own.index)}: {str(source).rstrip('.')}."
        for source, own in said.groupby(said, sort=False)
    ]


def described(view: View) -> Iterator[str]:
    """Sentences for the methods section."""
    if "policy_effect" in view.result:
        yield _FOR_POLICIES
    if "mediation" in view.result:
        mediator = view.label(view.about["options"]["mediator"])
        yield (
            f"The pure direct effect and the total indirect effect through {mediator} were "
            "estimated by g-computation, from further models of the mediator and of the outcome "
            "given it, averaged over any covariates that were not held. A continuous mediator was "
            f"taken as normal about its mean. No other effect was adjusted for {mediator}."
        )
