"""Counts, with a Poisson likelihood. With person-time, models predict the rate."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy import special

from mixhub.numerics.likelihoods import Likelihood, RateLikelihood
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


class Count(OutcomeKind):
    name = "count"
    usual_ratio = "a ratio"
    as_analysed = "{column}, as a count outcome,"
    bounds = 0, np.inf
    response = Measure("mean", "log")
    metrics = "corr", "mse", "auc", "quartile_or", "quartile_rest_or", "deviance"
    wording: ClassVar[dict[str, str]] = {"ratio": "rate ratio"}

    def likelihood(self, data: MixtureData, ties: str = "efron") -> Likelihood:
        if data.person_time is None:
            return super().likelihood(data, ties)
        return RateLikelihood.of_counts(data.outcome, data.person_time, data.weights)

    def links(self, data: MixtureData) -> tuple[str, ...]:
        return "log", "identity"

    def scales(self, data: MixtureData) -> dict[str, Measure]:
        return effect_measures(ratio=("mean", "log"), difference=("mean", "identity"))

    def draw(self, eta: Array, rng: np.random.Generator) -> dict[str, Array]:
        return {"outcome": rng.poisson(np.exp(eta))}

    def noise_variance(self, data: MixtureData) -> float:
        return float(np.log1p(1 / data.outcome.mean() + _overdispersion(data)))

    def plant(self, data: MixtureData, predictor: Predictor, rng: np.random.Generator) -> Planted:
        eta, excess = predictor(data), _overdispersion(data)
        shift = np.log(data.outcome.sum()) - special.logsumexp(eta, b=data.time_at_risk)
        frailty = rng.gamma(1 / excess, excess, len(data)) if excess else 1
        outcome = 1.0 * rng.poisson(np.exp(eta + shift) * data.time_at_risk * frailty)
        return Planted({"outcome": outcome}, {"mean": lambda rows: np.exp(predictor(rows) + shift)})


def _overdispersion(data: MixtureData) -> float:
    """The variance of a gamma frailty that would explain the counts' spread."""
    counts = data.outcome
    expected = data.time_at_risk * counts.mean() / data.time_at_risk.mean()
    return max(np.mean((counts - expected) ** 2) - counts.mean(), 0) / np.mean(expected**2)
