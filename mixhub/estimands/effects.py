"""A fit's effects, as a labelled Dataset."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from mixhub.contract.errors import MixhubError
from mixhub.contract.labels import dataset, pair_coordinates
from mixhub.data.separated_levels import separated_at
from mixhub.estimands.builtin import find_estimands, known_estimands
from mixhub.estimands.contrasts import Contrast
from mixhub.estimands.customary import scale_marks
from mixhub.estimands.inquiry import Inquiry
from mixhub.estimands.intervals import STATS, Estimates
from mixhub.estimands.profiles import GRID, HELD, HIGH, LOW, Settings
from mixhub.estimands.support import outlying

if TYPE_CHECKING:
    import xarray as xr

    from mixhub.contract.arrays import Array
    from mixhub.estimands.question import Question
    from mixhub.fitting.fit import Fit

OTHERS_HELD = "other exposures at their medians"
_MOST_NAMED = 5  # Exposures, in the words for a contrast.


def effects(
    fit: Fit, question: Question, known: Mapping[int, Estimates] | None = None
) -> xr.Dataset:
    """Every estimand that the question asks for and the method allows, and the method's own."""
    inquiry = Inquiry(fit, question, find_estimands(question.estimands, fit.registry), known or {})
    data, times = inquiry.data, inquiry.times
    _require_cases_where_held(inquiry)
    scales = data.outcome_kind.scales(data)
    coordinates: dict[str, Any] = {
        "exposure": list(data.chemical_names),
        "scale": list(scales),
        "stat": STATS,
        "profile": ["low", "held", "high"],
    }
    if times is not None:
        coordinates["time"] = times if np.iterable(question.time) else times[0]
    variables: dict[str, Any] = {}
    for name, table in inquiry.tables.items():
        contrast = inquiry.contrasts.get(name, Contrast([], measures=scales))
        variables[name] = inquiry.variable(table, contrast)
        coordinates |= contrast.labels
        if times is not None and contrast.follow_up is not None:
            coordinates["follow_up"] = contrast.follow_up * times.max()
    variables |= inquiry.derived
    for estimand in inquiry.estimands:
        if estimand.description and estimand.name in variables:
            marked = {"shown_as": "effect", "caption": estimand.description}
            variables[estimand.name] = *variables[estimand.name], marked
    variables |= _about(inquiry)
    coordinates |= inquiry.labels
    dims = {dim for dims, *_ in variables.values() for dim in dims}
    if "quantile" in dims:
        variables["exposure_value"] = ("exposure", "quantile"), inquiry.settings.original()[GRID].T
    if "pair" in dims:
        coordinates |= pair_coordinates(data.chemical_names)
    asked = {each.name for each in inquiry.asked}
    own = [k for k in inquiry.own if k in asked or k not in known_estimands(fit.registry)]
    for name in own:
        if name in inquiry.replaced:
            continue
        if name in variables or name in coordinates:
            raise MixhubError(
                f"{fit.method.name!r} has an estimate {name!r}, a name that is taken. To replace "
                f"the mixture's effect, give it on one of these scales: {', '.join(scales)}."
            )
        row, scale, description, _ = inquiry.own[name]
        variables[name] = ("stat",), row, scale_marks(scale, description)
    variables["own_estimates"] = (), "\n".join(own)
    described = describe_profile(inquiry.settings, question, times)
    return dataset(variables, coordinates, described | {"cautions": "\n".join(inquiry.cautions)})


def _require_cases_where_held(inquiry: Inquiry) -> None:
    at, held = inquiry.question.at, inquiry.settings.template.covariates[0]
    for level in separated_at(inquiry.data, held) if at else ():
        if level.covariate in at:
            raise MixhubError(f"{level.note} Give at= another level.")


def _about(inquiry: Inquiry) -> dict[str, Any]:
    """The variables that say what was contrasted, and where the intervals come from."""
    interval, fitted, ends = inquiry.interval, inquiry.fit.fits[0], [LOW, HELD, HIGH]
    found: dict[str, Any] = {
        "interval": ((), str(interval)),
        "interval_source": ((), interval.source or ""),
        "df": ((), float(interval.df) if interval.source else np.nan),
        "contrast": ((), "ranks" if fitted.contrasts_ranks else "values"),
        "target": ((), fitted.record.target or ""),
        "conditional_on": ((), fitted.record.conditional_on or ""),
        "profile_value": (("profile", "exposure"), inquiry.settings.original()[ends]),
        "profile_outlying": (("profile",), outlying(inquiry.data, inquiry.settings.values[ends])),
    }
    if inquiry.times is not None:
        found["proportional"] = (), float(fitted.proportional)
    if interval.reasons:
        inquiry.labels["effect"] = list(interval.reasons)
        found["no_interval"] = ("effect",), list(interval.reasons.values())
    return found


def _tied_moves(settings: Settings) -> str:
    """How the exposures move whose percentiles are tied."""
    low, high = settings.original()[[LOW, HIGH]]
    names = [settings.data.label(name) for name in settings.data.chemical_names]
    moves = [f"{names[j]} at {high[j]:.4g} against {low[j]:.4g}" for j in settings.tied]
    if len(moves) > _MOST_NAMED:
        moves[_MOST_NAMED:] = [f"and {len(moves) - _MOST_NAMED} more likewise"]
    return f"{', '.join(moves)}, where most values are tied"


def describe_profile(settings: Settings, question: Question, times: Array | None) -> dict[str, str]:
    """The contrast in words, whole and in the parts that tables and plots show, as attributes."""

    data = settings.data

    def level(of: float | Mapping[str, float], otherwise: float) -> str:
        if isinstance(of, Mapping):
            named = ", ".join(f"{data.label(name)} = {value:g}" for name, value in of.items())
            named = named if len(of) <= _MOST_NAMED else "chosen values"
            return f"{named} (any others at {level(otherwise, 0)})"
        number = f"{100 * of:g}"
        endings = {} if number[-2:-1] == "1" else {"1": "st", "2": "nd", "3": "rd"}
        return f"the {number}{endings.get(number[-1], 'th')} percentile"

    held = ", ".join(f"{data.label(k)} = {data.level_name(k, v)}" for k, v in question.at.items())
    covariates = (
        "averaged over the observed covariates"
        if question.average
        else "covariates at their medians or commonest levels"
    )
    when = "" if times is None else ", at time " + ", ".join(f"{time:.4g}" for time in times)
    contrast = f"{level(question.high, 0.75)} against {level(question.low, 0.25)}"
    if (given := settings.percentiles.given) is not None and given.moved.any():
        which = "" if given.moved.all() else ", for urinary exposures"
        contrast += f" among people with the same {data.label(given.covariate)}{which}"
    if len(settings.tied):
        contrast += f" (but {_tied_moves(settings)})"
    if held:
        covariates += f" (except {held})"
    return {
        "profile": f"{contrast}; {OTHERS_HELD}; {covariates}{when}",
        "profile_contrast": contrast,
        "profile_covariates": covariates,
    }
