"""Cases and non-cases, with a binomial likelihood."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy import special

from mixhub.contract.records import SCALES
from mixhub.numerics.links import LINKS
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
    from mixhub.data.mixture import MixtureData


class Binary(OutcomeKind):
    name = "binary"
    as_analysed = "{outcome}, a binary outcome,"
    case = "case"
    bounds = 0, 1
    usual_ratio = "an odds ratio"
    response = Measure("mean", "logit")
    metrics: ClassVar[tuple[str, ...]] = (
        "auc",
        "brier",
        "quartile_or",
        "quartile_rest_or",
        "deviance",
    )
    wording: ClassVar[dict[str, str]] = {"ratio": "risk ratio", "response": "risk"}

    def links(self, data: MixtureData) -> tuple[str, ...]:
        return tuple(LINKS)

    def scales(self, data: MixtureData) -> dict[str, Measure]:
        return effect_measures(
            odds_ratio=("mean", "logit"), ratio=("mean", "log"), difference=("mean", "identity")
        )

    @property
    def relative_risk(self) -> Measure:
        return Measure("mean", "log", SCALES["difference"])

    def informative_rows(self, outcome: Array) -> int:
        """The rarer class. A true risk, which stands in for an outcome in studies, is in both."""
        return int(min(np.count_nonzero(outcome), np.count_nonzero(outcome < 1)))

    def draw(self, eta: Array, rng: np.random.Generator) -> dict[str, Array]:
        return {"outcome": rng.binomial(1, special.expit(eta))}

    def noise_variance(self, data: MixtureData) -> float:
        return np.pi**2 / 3

    def plant(self, data: MixtureData, predictor: Predictor, rng: np.random.Generator) -> Planted:
        eta = predictor(data)
        shift = intercept_for(lambda a: special.expit(a + eta), data.outcome.mean(), eta)
        outcome = 1.0 * (rng.random(len(data)) < special.expit(eta + shift))
        return Planted(
            {"outcome": outcome}, {"mean": lambda rows: special.expit(predictor(rows) + shift)}
        )
