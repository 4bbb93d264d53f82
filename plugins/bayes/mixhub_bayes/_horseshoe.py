"""The regularised horseshoe (Piironen and Vehtari 2017).

effect_j ~ Normal(0, v_j),    1 / v_j = 1 / (tau * lambda_j)^2 + 1 / slab_scale^2
lambda_j ~ half-Cauchy(1),    tau ~ half-Cauchy(prior_scale)
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mixhub.numerics import Array, IntArray, Linear, Mapped, Products, Terms, subkernel

from ._model import PosteriorModel
from ._regression import Regression, require_few_terms

if TYPE_CHECKING:
    from mixhub import Context, MixtureData

    from . import HorseshoeConfig


class Horseshoe(NamedTuple):
    """The parameters are each term's standardised effect, each term's log lambda, and log tau for
    the exposures and for any pairs.

    An effect is standardised by about its conditional posterior SD. That is non-centred for a null
    term and centred for a clear one, so neither has a funnel.
    """

    paired: IntArray  # [term]: 1 for a pair, else 0
    precision: Array  # [term]: the data's about each effect
    prior_scale: Array  # [term]
    slab_scale: float

    @property
    def size(self) -> int:
        return 2 * len(self.paired) + 1 + int(self.paired.any())

    def fill_effects(self, position: Array, effects: Array) -> None:
        for j in range(len(effects)):
            variance = _variance(self, position, j)
            effects[j] = position[j] * math.sqrt(variance / (1 + variance * self.precision[j]))

    def log_prior(self, position: Array, pull: Array, gradient: Array) -> float:
        terms, density = len(pull), 0.0
        for k in range(terms, 2 * terms + 1 + self.paired[-1]):
            # The log of a half-Cauchy variable has the density 1 / cosh.
            ratio = math.exp(-2 * abs(position[k]))
            density -= abs(position[k]) + math.log(1 + ratio)
            gradient[k] = -math.copysign((1 - ratio) / (1 + ratio), position[k])
        for j in range(terms):
            variance, standardised = _variance(self, position, j), position[j]
            stretch = 1 + variance * self.precision[j]  # The standardised effect's prior variance.
            unit, square = math.sqrt(variance / stretch), standardised**2 / stretch
            density -= (square + math.log(stretch)) / 2
            gradient[j] = pull[j] * unit - standardised / stretch
            by_log_sd = (pull[j] * unit * standardised + (square - 1) * (stretch - 1)) / stretch
            by_log_scale = by_log_sd * (1 - variance / self.slab_scale**2)
            gradient[terms + j] += by_log_scale
            gradient[2 * terms + self.paired[j]] += by_log_scale
        return density


@subkernel
def _variance(prior: Horseshoe, position: Array, term: int) -> float:
    """The prior variance of one effect."""
    terms = len(prior.paired)
    log_scale = position[terms + term] + position[2 * terms + prior.paired[term]]
    return 1 / (math.exp(-2 * log_scale) / prior.prior_scale[term] ** 2 + 1 / prior.slab_scale**2)


def fit_horseshoe(data: MixtureData, config: HorseshoeConfig, context: Context) -> PosteriorModel:
    linear = Linear.of(data)
    terms, count = Terms(linear), len(linear.names)
    if config.pairs and len(data.pairs):
        require_few_terms(count + len(data.pairs))
        centred = Mapped(linear.names, linear, np.eye(count), data.exposures.mean(axis=0))
        terms = Terms(linear, Products.of(data, base=centred))
    regression = Regression.of(terms, data)

    precision = regression.information.diagonal().copy()
    paired = (np.arange(len(precision)) >= count).astype(np.int64)
    share = config.active_share ** (1 + paired)
    # The global scale at which this share of the terms is expected to escape shrinkage.
    prior_scale = share / (1 - share) / np.sqrt(precision.mean())
    prior = Horseshoe(paired, precision, prior_scale, float(config.slab_scale))
    return PosteriorModel(**regression.sample(prior, config, context))
