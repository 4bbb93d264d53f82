"""A measured outcome, with a gaussian likelihood."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mixhub.numerics.links import LINKS
from mixhub.outcomes.kind import (
    Measure,
    OutcomeKind,
    Planted,
    Predictor,
    effect_measures,
)

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array
    from mixhub.data.mixture import MixtureData


class Continuous(OutcomeKind):
    name = "continuous"
    as_analysed = "{column}, as a continuous outcome,"
    bounds = -np.inf, np.inf
    response = Measure("mean")
    metrics = "corr", "mse", "auc", "quartile_or", "quartile_rest_or"

    def links(self, data: MixtureData) -> tuple[str, ...]:
        if data.outcome.min() < 0:
            return ("identity",)
        return ("identity", "log") if data.outcome.max() > 1 else tuple(LINKS)

    def scales(self, data: MixtureData) -> dict[str, Measure]:
        if data.log_outcome:
            return effect_measures(difference=("mean", "identity"), ratio=("mean", "identity"))
        return effect_measures(difference=("mean", "identity"))

    def informative_rows(self, outcome: Array) -> int:
        return len(outcome)

    def draw(self, eta: Array, rng: np.random.Generator) -> dict[str, Array]:
        return {"outcome": rng.normal(eta)}

    def noise_variance(self, data: MixtureData) -> float:
        return float(data.outcome.var())

    def plant(self, data: MixtureData, predictor: Predictor, rng: np.random.Generator) -> Planted:
        eta, average = predictor(data), data.outcome.mean()
        shift = average - eta.mean()
        outcome = eta + shift + rng.choice(data.outcome - average, len(data))
        return Planted({"outcome": outcome}, {"mean": lambda rows: predictor(rows) + shift})
