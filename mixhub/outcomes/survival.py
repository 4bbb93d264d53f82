"""Time to an event, with Cox's partial likelihood."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from mixhub.contract.records import SCALES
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
    from mixhub.contract.arrays import Array
    from mixhub.data.mixture import MixtureData, Rows


class Survival(OutcomeKind):
    name = "survival"
    case = "event"
    timed = True
    bounds = 0, 1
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

    @property
    def relative_risk(self) -> Measure:
        return Measure("log_hazard", scale=SCALES["difference"])

    def draw(self, eta: Array, rng: np.random.Generator) -> dict[str, Array]:
        time, censoring = rng.exponential(np.exp(-eta)), rng.uniform(1, 4, len(eta))
        return {"time": np.minimum(time, censoring), "event": 1 * (time < censoring)}

    def noise_variance(self, data: MixtureData) -> float:
        return np.pi**2 / 6

    def plant(self, data: MixtureData, predictor: Predictor, rng: np.random.Generator) -> Planted:
        assert data.time is not None
        eta, unit = predictor(data), data.time.max()
        censoring = rng.choice(np.append(data.time[data.outcome == 0], unit), len(data))
        share = min(data.outcome.mean(), 0.99)
        shift = intercept_for(lambda a: -np.expm1(-np.exp(a + eta) * censoring / unit), share, eta)
        time = unit * rng.exponential(size=len(data)) / np.exp(eta + shift)

        def survival(rows: Rows, times: Array) -> Array:
            return np.exp(-np.outer(np.exp(predictor(rows) + shift), times / unit))

        fields = {"outcome": 1.0 * (time <= censoring), "time": np.minimum(time, censoring)}
        return Planted(fields, {"survival": survival})
