"""Ordered categories, by proportional odds. Models predict the chance of being above one cut."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from mixhub.numerics.ordinal import OrdinalLikelihood
from mixhub.numerics.proportional_odds import proportional_odds_p
from mixhub.outcomes.categorical import Categorical
from mixhub.outcomes.kind import Assumption

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, Mask
    from mixhub.data.mixture import MixtureData

_PROPORTIONAL_ODDS = Assumption(
    "proportional_odds",
    proportional_odds_p,
    "The odds are not proportional (p < 0.05), so an odds ratio averages over effects that "
    "differ from one level to the next. To see them apart, use kind='multinomial'.",
)


class Ordinal(Categorical):
    name = "ordinal"
    as_analysed = "{column}, as an ordinal outcome,"
    ordered = True
    most_categories = 100
    example_shares = 0.25, 0.3, 0.3, 0.15
    metrics = "concordance", "auc", "quartile_or", "quartile_rest_or", "deviance"
    assumptions = (_PROPORTIONAL_ODDS,)

    def likelihood(self, data: MixtureData, ties: str = "efron") -> OrdinalLikelihood:
        return OrdinalLikelihood.of_levels(data.outcome, data.reference, data.weights)

    def choose_reference(self, totals: Array) -> int:
        """The level below the cut that divides the rows most evenly."""
        return int(np.abs(totals.cumsum()[:-1] - totals.sum() / 2).argmin())

    def sides(self, outcome: Array, data: MixtureData) -> tuple[Mask, Mask]:
        return outcome > data.reference, outcome <= data.reference

    def extremes(self, data: MixtureData) -> dict[str, Mask]:
        lowest, highest = data.outcome == data.outcome.min(), data.outcome == data.outcome.max()
        return {"only the outcome's lowest level": lowest, "only its highest level": highest}

    def words(self, data: MixtureData) -> dict[str, str]:
        above = f"a level above {data.categories[data.reference]}"
        return {
            "odds_ratio": "odds ratio of a higher level",
            "response": f"chance of {above}",
            "model": "Models assumed proportional odds, which a score test checked.",
            "cases": f"a case is a row with {above}",
        }

    def informative_rows(self, outcome: Array) -> int:
        """All but the commonest level's."""
        return len(outcome) - int(np.bincount(outcome.astype(int), minlength=1).max())

    def chances(self, eta: Array, shares: Array) -> Array:
        thresholds = special.logit(shares.cumsum()[:-1].clip(0, 1))
        return np.diff(special.expit(thresholds - eta[:, None]), prepend=0, append=1)
