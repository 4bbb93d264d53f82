"""Cases and controls in matched sets, which show odds ratios and no risks."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy import special

from mixhub.contract.records import SCALES, Scale
from mixhub.numerics.conditional import conditional_likelihood
from mixhub.outcomes.binary import Binary
from mixhub.outcomes.kind import NO_RISKS, Measure, Planted, Predictor
from mixhub.outcomes.survival import Survival

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, IntArray
    from mixhub.data.mixture import MixtureData
    from mixhub.numerics.likelihoods import Likelihood


class Matched(Binary):
    """As the user sees them. A prediction is the log odds against a typical person."""

    response = Measure("mean", "logit", SCALES["odds_ratio"])
    metrics = "concordance", "deviance"
    wording: ClassVar[dict[str, str]] = {"response": "relative odds"}
    plants_in_place = True
    not_averaged = NO_RISKS

    def likelihood(self, data: MixtureData, ties: str = "efron") -> Likelihood:
        assert data.matched is not None
        return conditional_likelihood(data.outcome, data.weights, data.matched)

    def scales(self, data: MixtureData) -> dict[str, Measure]:
        return {"odds_ratio": self.response}

    def scale_on(self, link: str, data: MixtureData) -> Scale | None:
        return self.response.scale

    @property
    def relative_risk(self) -> Measure:
        return Measure("mean", "logit", SCALES["difference"])

    def plant(self, data: MixtureData, predictor: Predictor, rng: np.random.Generator) -> Planted:
        assert data.matched is not None
        eta = predictor(data)
        return Planted(
            {"outcome": redrawn_cases(eta, data.outcome, data.matched, rng)},
            {"mean": lambda rows: special.expit(predictor(rows) - eta.mean())},
        )


class SetsAsStrata(Survival):
    """As a method sees them: everyone leaves at one time, and each set is a baseline stratum."""

    def exact_likelihood(self, data: MixtureData, ties: str = "efron") -> Likelihood:
        if ties != "efron":
            return self.likelihood(data, ties)
        return Matched().likelihood(data)

    def informative_rows(self, outcome: Array) -> int:
        """A case with k controls tells k / (k + 1) of what it would with a whole cohort."""
        return round(outcome.sum() * (1 - outcome.mean()))


def redrawn_cases(eta: Array, cases: Array, sets: IntArray, rng: np.random.Generator) -> Array:
    """New ``cases [row]`` under the log odds ``eta``, as many in each set as before."""
    wanted, level = np.bincount(sets, cases), np.zeros(sets.max() + 1)
    eta = eta - (np.bincount(sets, eta) / np.bincount(sets).clip(1))[sets]
    # Any level gives the same answer. This one makes the wanted count likely.
    for _ in range(20):
        risk = special.expit(eta + level[sets])
        slope = np.bincount(sets, risk * (1 - risk)).clip(1e-9)
        level += ((wanted - np.bincount(sets, risk)) / slope).clip(-2, 2)
    drawn, rows = np.zeros(len(eta)), np.arange(len(eta))
    while len(rows):
        drawn[rows] = rng.random(len(rows)) < risk[rows]
        rows = rows[(np.bincount(sets[rows], drawn[rows], len(wanted)) != wanted)[sets[rows]]]
    return drawn
