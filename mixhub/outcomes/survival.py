"""Time to an event, with Cox's partial likelihood."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from mixhub.contract.records import SCALES, Scale
from mixhub.numerics.cox import CoxLikelihood
from mixhub.outcomes.kind import (
    Measure,
    OutcomeKind,
    Planted,
    Predictor,
    effect_measures,
    intercept_for,
)

if TYPE_CHECKING:
    from collections.abc import Callable

    from mixhub.contract.arrays import Array
    from mixhub.data.mixture import MixtureData, Rows


class Survival(OutcomeKind):
    name = "survival"
    as_analysed = "the time to {outcome}"
    case = "event"
    timed = True
    bounds = 0, 1
    usual_ratio = "a hazard ratio"
    response = Measure("survival", "logit")
    metrics: ClassVar[tuple[str, ...]] = (
        "concordance",
        "auc",
        "brier",
        "quartile_or",
        "quartile_rest_or",
        "deviance",
    )

    def likelihood(self, data: MixtureData, ties: str = "efron") -> CoxLikelihood:
        assert data.time is not None
        return CoxLikelihood.of_times(
            data.time, data.outcome, data.weights, data.entry, data.baseline_strata, ties
        )

    def links(self, data: MixtureData) -> tuple[str, ...]:
        return ("log",)

    def scales(self, data: MixtureData) -> dict[str, Measure]:
        return effect_measures(
            hazard_ratio=("log_hazard", "identity"),
            survival_difference=("survival", "identity"),
            rmst_difference=("restricted_mean", "identity"),
        )

    def scale_on(self, link: str, data: MixtureData) -> Scale | None:
        """In discrete time, a logit is that of the hazard."""
        names = {"log": "hazard_ratio", "cloglog": "hazard_ratio", "logit": "odds_ratio"}
        return SCALES.get(names.get(link, ""))

    @property
    def relative_risk(self) -> Measure:
        return Measure("log_hazard", scale=SCALES["difference"])

    def draw(self, eta: Array, rng: np.random.Generator) -> dict[str, Array]:
        time, censoring = rng.exponential(np.exp(-eta)), rng.uniform(1, 4, len(eta))
        return {"time": np.minimum(time, censoring), "event": 1 * (time < censoring)}

    def noise_variance(self, data: MixtureData) -> float:
        return np.pi**2 / 6

    def plant(self, data: MixtureData, predictor: Predictor, rng: np.random.Generator) -> Planted:
        end = censoring_times(data, rng)
        rate = constant_hazard(predictor, data, end, data.outcome.mean())
        time = rng.exponential(1 / rate(data))
        fields = {"outcome": 1.0 * (time <= end), "time": np.minimum(time, end)}
        return Planted(fields, {"survival": survival_at(rate)})


def censoring_times(data: MixtureData, rng: np.random.Generator) -> Array:
    """``[row]``: lengths of follow-up, drawn from those that ended without an event."""
    followed = data.follow_up
    return rng.choice(np.append(followed[data.outcome == 0], followed.max()), len(data))


def constant_hazard(
    predictor: Predictor, data: MixtureData, followed: Array, share: float
) -> Callable[[Rows], Array]:
    """The rates under which this ``share`` of the rows has an event while ``followed``."""
    eta, unit = predictor(data), followed.max()
    shift = intercept_for(
        lambda a: -np.expm1(-np.exp(a + eta) * followed / unit), min(share, 0.99), eta
    )
    return lambda rows: np.exp(predictor(rows) + shift) / unit


def survival_at(rate: Callable[[Rows], Array]) -> Callable[[Rows, Array], Array]:
    return lambda rows, times: np.exp(-np.outer(rate(rows), times))
