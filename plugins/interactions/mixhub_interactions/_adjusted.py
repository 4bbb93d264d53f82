"""What the three methods start from: the likelihood, and the covariates that every model has."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from mixhub.numerics import (
    Adjustment,
    Array,
    Covariates,
    IntArray,
    Likelihood,
    Mask,
    Terms,
    likelihood,
    require_enough_rows,
)

from ._features import FeatureProducts, Features
from ._model import InteractionModel

if TYPE_CHECKING:
    from mixhub import MixtureData


@attrs.frozen(eq=False)
class Adjusted:
    """The data and their ``loss``, with the part of every model that is never penalised or
    selected, as ``columns [column, row]``. The ``paired`` covariates are also offered in pairs."""

    data: MixtureData
    loss: Likelihood
    adjustment: Adjustment
    columns: Array
    paired: IntArray
    ties: str

    @classmethod
    def of(cls, data: MixtureData, covariate_pairs: bool | tuple[str, ...], ties: str) -> Adjusted:
        loss = likelihood(data, ties)
        adjustment = Adjustment.standardised(data, loss.has_intercept)
        require_enough_rows(data, adjustment.width)
        paired = Covariates.of(data, covariate_pairs, "covariate_pairs").columns
        return cls(data, loss, adjustment, adjustment(data).T.copy(), paired, ties)

    def within(self, training: Mask) -> Adjusted:
        return attrs.evolve(self, loss=self.loss.reweighted(self.loss.weights * training))

    def features(self, degree: int, orient: bool = False) -> Features:
        return Features.of(self.data, self.loss.weights, self.paired, degree, orient)

    def model(self, kept: FeatureProducts, coefficients: Array, **fields: Any) -> InteractionModel:
        """From the ``coefficients`` of ``columns`` and then of the ``kept`` terms."""
        free, slopes = np.split(coefficients, [len(self.columns)])
        return InteractionModel(
            terms=Terms(kept),
            kept=kept,
            covariate_names=self.data.covariate_names,
            has_intercept=self.loss.has_intercept,
            link=self.loss.link,
            coefficients=np.r_[self.adjustment.original(free), slopes],
            ties=self.ties,
            **fields,
        )
