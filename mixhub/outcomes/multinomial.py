"""Unordered categories. All are fitted jointly, and a fit answers for one against the commonest."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mixhub.contract.errors import Unidentified
from mixhub.numerics.multinomial import CategoryLikelihood
from mixhub.outcomes.categorical import Categorical

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, Mask
    from mixhub.data.mixture import MixtureData


class Multinomial(Categorical):
    name = "multinomial"
    as_analysed = "{column}, as a multinomial outcome,"
    ordered = False
    by_category = True
    not_averaged = (
        "does not apply to a multinomial outcome, whose odds ratios are conditional on the "
        "covariates"
    )
    most_categories = 20
    example_shares = 0.5, 0.3, 0.2
    metrics = "auc", "brier", "quartile_or", "quartile_rest_or", "deviance"

    def likelihood(self, data: MixtureData, ties: str = "efron") -> CategoryLikelihood:
        for category in data.compared_category, data.reference:
            if not (data.outcome == category).any():
                raise Unidentified(
                    f"None of these {len(data):,} rows has {data.categories[category]!r} in "
                    f"{data.outcome_name!r}. Merge rare categories."
                )
        return CategoryLikelihood.of_category(data)

    def choose_reference(self, totals: Array) -> int:
        return int(totals.argmax())

    def sides(self, outcome: Array, data: MixtureData) -> tuple[Mask, Mask]:
        return outcome == data.compared_category, outcome == data.reference

    def extremes(self, data: MixtureData) -> dict[str, Mask]:
        both = data.compared_category, data.reference
        return {f"no one with {data.categories[k]!r}": data.outcome != k for k in both}

    def words(self, data: MixtureData) -> dict[str, str]:
        own, reference = (data.categories[k] for k in (data.compared_category, data.reference))
        return {
            "odds_ratio": f"odds ratio of {own} against {reference}",
            "response": f"chance of {own} among those with {own} or {reference}",
            "model": f"A multinomial logistic model compared {own} with {reference}.",
            "cases": f"cases are the rows with {own}, and controls those with {reference}",
        }

    def informative_rows(self, outcome: Array) -> int:
        """The second commonest category's: a rare one must not stop the others' fits."""
        return int(np.sort(np.bincount(outcome.astype(int), minlength=2))[-2])

    def chances(self, eta: Array, shares: Array) -> Array:
        """``eta`` is every other category's log odds ratio against the commonest."""
        odds = shares * np.exp(np.outer(eta, np.arange(len(shares)) != shares.argmax()))
        return odds / odds.sum(axis=1, keepdims=True)
