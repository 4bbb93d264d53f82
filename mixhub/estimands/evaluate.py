"""A fit's predictions at profiles, conditional on the covariates or averaged over them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub.estimands.population import systematic_sample
from mixhub.estimands.spread import Spread, Tangents
from mixhub.estimands.survival import with_restricted_mean
from mixhub.numerics.links import LINKS

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, IntArray
    from mixhub.data.mixture import Rows
    from mixhub.estimands.profiles import Profiles
    from mixhub.fitting.fitted import Fitted

Predictions = dict[str, Spread]  # By the quantity of a Measure.

_HAZARDS = {"log_hazard", "log_subdistribution"}
_ROWS_AT_ONCE = 2048
# Posterior draws at every subject and profile would take hours. Rows spread evenly over the risk
# score leave an error far below the draws' own.
_ROWS_UNDER_DRAWS = 200


def evaluate(
    fitted: Fitted, profiles: Profiles, times: Array | None, average: bool, tangents: Tangents
) -> Predictions:
    """Each quantity as ``[draw, profile, time]``, with one time unless the outcome is survival."""
    parts = fitted.by_exposure
    moving: Callable[[int], IntArray] = profiles.moving
    if (by_window := fitted.by_window) is not None:
        parts, moving = by_window, profiles.in_window
    if parts is None:
        return _evaluate(fitted, profiles, np.arange(len(profiles)), times, average, tangents)
    # No contrast mixes two exposures' models, so their directions can share the first axis.
    # The windows' models have the same parameters, and so the very same directions.
    own = {exposure: moving(exposure) for exposure in parts}
    found = {
        exposure: _evaluate(part, profiles, own[exposure], times, average, tangents)
        for exposure, part in parts.items()
    }
    joined = {}
    for name, example in next(iter(found.values())).items():
        draws = max(len(each[name].values) for each in found.values())
        values = np.zeros((draws, len(profiles), example.values.shape[2]))
        # An exposure that a screen left out has no model, and so one constant and no effect.
        values[: 1 if example.linearised else draws] = 0.5
        for exposure, each in found.items():
            values[: len(each[name].values), own[exposure]] = each[name].values
        joined[name] = Spread(values, example.linearised)
    return joined


def _evaluate(
    fitted: Fitted,
    profiles: Profiles,
    positions: IntArray,
    times: Array | None,
    average: bool,
    tangents: Tangents,
) -> Predictions:
    cohort = _cohort(fitted, profiles) if average else None
    step = max(1, _ROWS_AT_ONCE // (1 if cohort is None else len(cohort[0])))
    chunks = []
    for start in range(0, len(positions), step):
        some = positions[start : start + step]
        rows = profiles.rows(some)
        if cohort is None:
            chunks.append(predict(fitted, _within_strata(rows, fitted), times, tangents))
        else:
            everyone = profiles.at_visits(crossed(rows, cohort[0]), some)
            found = predict(fitted, everyone, times, tangents, rough=True)
            chunks.append(_averaged(found, cohort[1]))
    return {name: Spread.joined([chunk[name] for chunk in chunks]) for name in chunks[0]}


def predict(
    fitted: Fitted, rows: Rows, times: Array | None, tangents: Tangents, *, rough: bool = False
) -> Predictions:
    """Each quantity as ``[draw, row, time]``."""
    if times is None:
        link = LINKS[fitted.link]
        eta = fitted.link_values(rows, tangents).linear(lambda values: values[..., None])
        return {"mean": eta if fitted.link == "identity" else eta.map(link.inverse, link.slope)}
    if fitted.data.competing is not None:
        return fitted.incidence(rows, times, tangents, rough=rough)
    curves = with_restricted_mean(lambda at: fitted.survival(rows, at, tangents), times)
    names = "log_hazard", "survival", "restricted_mean"
    return {name: Spread(getattr(curves, name), curves.linearised) for name in names}


def _within_strata(rows: Rows, fitted: Fitted) -> Rows:
    """Move the profiles to a stratum that the fit saw, as one level of a modifier may not."""
    seen = fitted.data.baseline_strata
    if seen is None or rows.baseline_strata is None or rows.baseline_strata[0] in seen:
        return rows
    return attrs.evolve(rows, baseline_strata=np.full(len(rows), np.bincount(seen).argmax()))


def _cohort(fitted: Fitted, profiles: Profiles) -> tuple[Rows, Array]:
    """The distinct covariate rows to average over, and their shares."""
    data = fitted.data
    strata = [] if data.baseline_strata is None else [data.baseline_strata]
    columns = np.column_stack([np.zeros(len(data)), data.covariates, *strata])
    _, first, which = np.unique(columns, axis=0, return_index=True, return_inverse=True)
    rows, share = data.as_rows().take(first), np.bincount(which, data.weights / data.weights.sum())
    if fitted.link == "identity" and fitted.record.additive:
        mean = (share @ rows.covariates)[None]
        return attrs.evolve(rows.take(slice(1)), covariates=mean), np.ones(1)
    if fitted.record.predict_draws is None or len(rows) <= _ROWS_UNDER_DRAWS:
        return rows, share
    order = np.argsort(fitted.predict(crossed(profiles.rows(slice(1)), rows)))
    chosen = systematic_sample(order, share, _ROWS_UNDER_DRAWS)
    return rows.take(chosen), np.full(_ROWS_UNDER_DRAWS, 1 / _ROWS_UNDER_DRAWS)


def crossed(profiles: Rows, cohort: Rows) -> Rows:
    profile, subject = np.divmod(np.arange(len(profiles) * len(cohort)), len(cohort))
    moved = profiles.take(profile)
    return attrs.evolve(cohort.take(subject), exposures=moved.exposures, ranks=moved.ranks)


def _averaged(found: Predictions, share: Array) -> Predictions:
    def mean(spread: Spread) -> Spread:
        return spread.linear(lambda v: share @ v.reshape(len(v), -1, len(share), v.shape[2]))

    return from_summands({name: mean(spread) for name, spread in as_summands(found).items()})


def as_summands(found: Predictions) -> Predictions:
    """With each log hazard as a density, which can be averaged as a hazard cannot."""
    return found | {k: found[k].exp() * found["survival"] for k in found.keys() & _HAZARDS}


def from_summands(means: Predictions) -> Predictions:
    """With each mean density as the log hazard of the averaged curve."""
    return means | {k: means[k].log() - means["survival"].log() for k in means.keys() & _HAZARDS}
