"""What policies and mediation share: means of predictions over the people in the data."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from mixhub.contract.errors import MixhubError

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, IntArray
    from mixhub.data.mixture import MixtureData, Rows
    from mixhub.estimands.contrasts import Contrast
    from mixhub.estimands.inquiry import Inquiry, Variable
    from mixhub.fitting.fit import Fit
    from mixhub.fitting.fitted import Fitted

_ROWS_AT_ONCE = 2048
_CURVES_AT_ONCE = 256  # Under draws, each row has a curve for each of up to 2,000.


def difference_scale(data: MixtureData) -> str | None:
    """The scale that is a difference in the mean, rate, risk or survival, if there is one."""
    for name, measure in data.outcome_kind.scales(data).items():
        if measure.quantity in ("mean", "survival", "incidence") and measure.link == "identity":
            return name
    return None


def unsuitable(data: MixtureData) -> str | None:
    """Why predictions cannot be averaged over these rows, if they cannot."""
    if difference_scale(data) is None:
        return "this outcome and design give no mean or risk to average over people"
    if data.outcome_kind.timed and data.subject is not None:
        return "start-stop rows are intervals, and cannot be averaged as people"
    return None


def declined(fitted: Fitted) -> str | None:
    """Why this fit's predictions cannot be averaged over people, if they cannot."""
    if fitted.spec.can("one_at_a_time"):
        return "the method has no joint model of the exposures"
    if fitted.spec.can("one_window_at_a_time"):
        return "the method has no joint model of the windows"
    if fitted.record.target != "mean":
        return "the method does not predict the mean"
    if fitted.record.conditional_on and fitted.link != "identity":
        return "the method's predictions are for one subject or cluster, not for a population"
    return unsuitable(fitted.data)


def shares(data: MixtureData) -> Array:
    """``[row]``: its share of the population, or of its person-time."""
    weights = data.weights * data.time_at_risk
    return weights / weights.sum()


def systematic_sample(order: IntArray, share: Array, count: int) -> IntArray:
    """``count`` rows at even steps of the cumulative ``share [row]``, taken in this ``order``."""
    return order[np.cumsum(share[order]).searchsorted((np.arange(count) + 0.5) / count)]


def in_parts(
    fitted: Fitted, rows: Rows, share: Array, copies: int = 1
) -> Iterator[tuple[IntArray, Array]]:
    """Positions and shares of few enough ``rows`` to predict ``copies`` of each at once.

    Each part ends with a row of no share from every baseline stratum, because a baseline's
    tangents and draws line up only between calls that hold the same strata.
    """
    curves = fitted.data.outcome_kind.timed and fitted.record.predict_draws is not None
    step = max((_CURVES_AT_ONCE if curves else _ROWS_AT_ONCE) // copies, 1)
    strata = np.arange(0)
    if rows.baseline_strata is not None:
        strata = np.unique(rows.baseline_strata, return_index=True)[1]
    for first in range(0, len(rows), step):
        own = np.arange(first, min(first + step, len(rows)))
        yield np.r_[own, strata], np.r_[share[own], np.zeros(len(strata))]


def in_each_level(
    inquiry: Inquiry, fit: Fit, table_of: Callable[[Fit], Array], like: Array, contrast: Contrast
) -> Variable:
    """A contrast's table from the fit in each level of the modifiers; NaN without one."""
    tables = np.full((len(fit.by_level), *like.shape), np.nan)
    for table, level in zip(tables, fit.by_level.values(), strict=True):
        if isinstance(level, str):
            continue
        try:
            table[:] = table_of(level)
        except MixhubError:  # As when the level itself cannot be fitted.
            continue
    inquiry.labels.update(inquiry.data.level_coordinates())
    dims, values = inquiry.variable(tables, contrast)
    return ("level", *dims), values
