"""The report of a comparison: which sections it has, and in what order."""

from collections.abc import Iterator
from itertools import chain

import xarray as xr

from mixhub import plot
from mixhub.reporting import (
    contrasts,
    estimates,
    findings,
    marks,
    methods_text,
    participants,
    performance,
    questions,
    robustness,
    selection,
    windows,
)
from mixhub.reporting.parts import Picture, Points, Section, introduced
from mixhub.results.view import View

PARTICIPANTS = "Participants"
_OVER_TIME = (
    ("Survival", plot.survival, "survival_curve"),
    ("Cumulative incidence", plot.incidence, "incidence_curve"),
)


def sections(result: xr.Dataset) -> Iterator[Section]:
    yield from results(result)
    yield from methods_text.sections(View.at_each_time(result)[:1])


def results(result: xr.Dataset) -> Iterator[Section]:
    """Every section but the methods and references, which several outcomes share."""
    views = View.at_each_time(result)
    view = views[0]
    extras = marks.by_variable(result, view)
    policies = [*questions.policy_findings(result, views)]
    paths = [*questions.mediation_findings(result, views)]
    opening = [
        *findings.own_findings(result),
        *findings.mixture_finding(views),
        *policies,
        *paths,
        *findings.own_findings(result, customary=True),
        *windows.findings(view),
        *findings.selection_findings(view),
        *findings.signal_findings(view),
        Points([*findings.cautions(view), *questions.cautions(view)], warning=True),
    ]
    yield Section("Findings", opening, "opening")
    yield Section(PARTICIPANTS, participants.described(view))
    yield Section("Single exposures", contrasts.of_each_exposure(result, views))
    yield Section("The mixture's effect", contrasts.of_the_mixture(result, views, extras))
    yield Section("Policies", questions.of_policies(result, views, policies))
    yield Section("Mediation", questions.of_mediation(result, views, paths))
    yield Section("Windows of exposure", windows.described(views, result))
    yield Section("Subgroups", robustness.subgroups(views))
    for title, drawing, variable in _OVER_TIME:
        if view.has(variable):
            said = f"We estimated {title.lower()} over time at low and at high exposure."
            yield Section(title, introduced(said, Picture(drawing, result)))
    yield Section("Sensitivity", robustness.sensitivity(views))
    yield Section("Which exposures", selection.of_exposures(result, view))
    yield selection.of_pairs(result, views)
    others = [name for name in result if name not in (*questions.POLICIES, *questions.MEDIATION)]
    yield Section("Other estimands", estimates.estimand_tables(result, views, others))
    yield Section("More from each method", chain(*extras.values()), "supplement")
    yield Section("Held-out performance", performance.held_out(result, view), "supplement")
    yield Section("Diagnostics", performance.diagnostics(view), "supplement")
