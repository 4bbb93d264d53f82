"""A comparison of several outcomes: what each is asked, and that all are checked before any fit."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs

from mixhub.contract.errors import MixhubError, concerning
from mixhub.fitting.fit import require_data
from mixhub.harness.scoring import Cut

if TYPE_CHECKING:
    from mixhub.data.cohort_data import CohortData
    from mixhub.harness.compare.comparison import Plan, Request


def about_outcome(name: str) -> contextlib.AbstractContextManager[None]:
    return concerning(f"Outcome {name!r}")


def plan_outcomes(outcomes: Mapping[str, CohortData], request: Request) -> dict[str, Plan]:
    if not outcomes or not all(isinstance(name, str) and name for name in outcomes):
        raise MixhubError(
            "Give each outcome's data a name, as in {'Gout': gout, 'Lipids': lipids}."
        )
    seen: dict[str, str] = {}
    for name, data in outcomes.items():
        with about_outcome(name):
            require_data(data)
            if (twin := seen.setdefault(data.fingerprint(), name)) != name:
                raise MixhubError(f"its data are those of {twin!r}. Give each its own outcome.")
            if request.scores and not data.subjects.is_unique:
                raise MixhubError("scores=True needs distinct row labels. Reset the table's index.")
    outcomes, request = _by_category(outcomes, request)
    plans = {}
    for name, data in outcomes.items():
        with about_outcome(name):
            plans[name] = _narrowed(request, name, outcomes).plan(data)
    return plans


def _by_category(
    outcomes: Mapping[str, CohortData], request: Request
) -> tuple[dict[str, CohortData], Request]:
    """A multinomial outcome becomes one for each category, and hands on any methods of its own."""
    found: dict[str, CohortData] = {}
    for name, data in outcomes.items():
        parts = {f"{name}: {category}": each for category, each in data.by_category().items()}
        found |= parts or {name: data}
        if parts and isinstance(methods := request.methods, Mapping) and name in methods:
            others = {key: value for key, value in methods.items() if key != name}
            request = attrs.evolve(request, methods=others | dict.fromkeys(parts, methods[name]))
    return found, request


def _narrowed(request: Request, name: str, outcomes: Mapping[str, CohortData]) -> Request:
    """Without the options that are meant for the other outcomes. One that suits none stays, and
    is refused."""
    kind, kinds = outcomes[name].outcome_kind, [data.outcome_kind for data in outcomes.values()]
    changes: dict[str, Any] = {}
    if not kind.timed and any(each.timed for each in kinds):
        changes |= {"question": attrs.evolve(request.question, time=None), "early_events": None}
    if not kind.takes_cut and any(each.takes_cut for each in kinds):
        changes["cut"] = Cut()
    # A dictionary is one method's description, unless its keys are outcomes.
    if isinstance(methods := request.methods, Mapping) and methods.keys() & outcomes.keys():
        if methods.keys() != outcomes.keys():
            raise MixhubError(f"methods by outcome must name each of {', '.join(outcomes)}.")
        changes["methods"] = methods[name]
    return attrs.evolve(request, **changes)
