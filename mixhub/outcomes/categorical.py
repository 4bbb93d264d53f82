"""What ordered and unordered categories share. The outcome holds positions in ``categories``."""

from __future__ import annotations

import abc
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from mixhub.outcomes.kind import Measure, OutcomeKind, Planted, Predictor, effect_measures

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, IntArray
    from mixhub.data.mixture import MixtureData, Rows


class Categorical(OutcomeKind):
    """A model predicts the log odds of one of two ``sides``, given that a row is on either."""

    categorical = True
    bounds = 0, 1
    usual_ratio = "an odds ratio"
    response = Measure("mean", "logit")
    most_categories: ClassVar[int]
    ordered: ClassVar[bool]
    example_shares: ClassVar[tuple[float, ...]]

    @property
    def link(self) -> str:
        return "logit"

    def links(self, data: MixtureData) -> tuple[str, ...]:
        return (self.link,)

    def scales(self, data: MixtureData) -> dict[str, Measure]:
        return effect_measures(odds_ratio=("mean", "logit"))

    @abc.abstractmethod
    def choose_reference(self, totals: Array) -> int:
        """From each category's rows."""

    @abc.abstractmethod
    def chances(self, eta: Array, shares: Array) -> Array:
        """``[row, category]``, which are the ``shares`` where ``eta`` is zero."""

    def mean_of(self, chances: Array, data: MixtureData) -> Array:
        """What a model predicts, from every category's ``chances [row, category]``."""
        cases, controls = self.sides(np.arange(1.0 * chances.shape[1]), data)
        return chances @ cases / (chances @ (cases | controls))

    def fold_groups(self, outcome: Array, unit: IntArray) -> Array:
        return np.round(np.bincount(unit, outcome) / np.bincount(unit))

    def noise_variance(self, data: MixtureData) -> float:
        return np.pi**2 / 3

    def draw(self, eta: Array, rng: np.random.Generator) -> dict[str, Array]:
        return {"outcome": _chosen(self.chances(eta, np.array(self.example_shares)), rng)}

    def plant(self, data: MixtureData, predictor: Predictor, rng: np.random.Generator) -> Planted:
        shares = np.bincount(data.outcome.astype(int), minlength=len(data.categories)) / len(data)
        middle = predictor(data).mean()

        def chances(rows: Rows) -> Array:
            return self.chances(predictor(rows) - middle, shares)

        return Planted({"outcome": 1.0 * _chosen(chances(data), rng)}, {"probabilities": chances})


def _chosen(chances: Array, rng: np.random.Generator) -> Array:
    return (rng.random((len(chances), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
