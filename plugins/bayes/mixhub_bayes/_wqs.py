"""Bayesian weighted quantile sums (Colicino et al. 2020; Wheeler et al. 2019).

effect of score j = slope_g * w_j, for each exposure j of the chemical group g
w ~ Dirichlet(concentration) within each group

The published model samples both together, with ``slope_g ~ Normal(0, 5^2)``. That overstates the
slope: every inert member is made to push one way, and none may push back. So by default the slope
is learned from the regression in which each member has a free coefficient, as the sum of those,
and the weights are sampled given its estimate.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np

from mixhub import Note
from mixhub.numerics import Array, IntArray, Mask, QuantileScores, Terms, root, subkernel

from ._debias import debias
from ._density import effects_at
from ._model import IndexModel
from ._regression import Regression

if TYPE_CHECKING:
    from mixhub import Context, MixtureData

    from . import BayesWqsConfig

SLOPE_SD = 5.0  # Per standard deviation of a score: far beyond any effect that is met.

Slopes = tuple[Array, Array, Array]  # The last three fields of ``WeightedSums``.


class WeightedSums(NamedTuple):
    """The parameters are the log of a gamma variable for each exposure, which are Dirichlet once
    normalised, and for each index a normal one: ``slopes = centre + spread @ normals``."""

    index_of: IntArray  # [exposure]
    concentration: float
    centre: Array  # [index]
    spread: Array  # [index, index]
    normal_sd: Array  # [index]

    @property
    def size(self) -> int:
        return len(self.index_of) + len(self.centre)

    def fill_effects(self, position: Array, effects: Array) -> None:
        slopes = _weights_and_slopes(self, position, effects)
        for j in range(len(effects)):
            effects[j] *= slopes[self.index_of[j]]

    def log_prior(self, position: Array, pull: Array, gradient: Array) -> float:
        exposures, density = len(pull), 0.0
        weights = np.empty(exposures)
        slopes = _weights_and_slopes(self, position, weights)
        by_slope = np.zeros(len(slopes))
        for j in range(exposures):
            by_slope[self.index_of[j]] += pull[j] * weights[j]
        for j in range(exposures):
            gamma, index = math.exp(position[j]), self.index_of[j]
            density += self.concentration * position[j] - gamma
            by_log_gamma = slopes[index] * weights[j] * (pull[j] - by_slope[index])
            gradient[j] = by_log_gamma + self.concentration - gamma
        for k in range(len(slopes)):
            standardised = position[exposures + k] / self.normal_sd[k]
            density -= standardised**2 / 2
            gradient[exposures + k] = -standardised / self.normal_sd[k]
            for index in range(len(slopes)):
                gradient[exposures + k] += by_slope[index] * self.spread[index, k]
        return density


@subkernel
def _weights_and_slopes(prior: WeightedSums, position: Array, weights: Array) -> Array:
    """Fill ``weights [exposure]``, and return the slopes ``[index]``."""
    totals, slopes = np.zeros(len(prior.centre)), np.empty(len(prior.centre))
    for j in range(len(weights)):
        weights[j] = math.exp(position[j])
        totals[prior.index_of[j]] += weights[j]
    for j in range(len(weights)):
        weights[j] /= totals[prior.index_of[j]]
    for index in range(len(slopes)):
        slopes[index] = prior.centre[index]
        for k in range(len(slopes)):
            slopes[index] += prior.spread[index, k] * position[len(weights) + k]
    return slopes


def fit_bayes_wqs(data: MixtureData, config: BayesWqsConfig, context: Context) -> IndexModel:
    scores, (names, index_of) = QuantileScores.of(data, config.quantiles), _indices(data)
    # One scale for all scores, their SD without ties, keeps the weights those of raw scores.
    regression = Regression.of(Terms(scores), data, np.sqrt((config.quantiles**2 - 1) / 12))

    members = np.arange(len(names))[:, None] == index_of
    free = _free_slopes(regression, members) if config.slope == "free" else None
    slopes = free or _joint_slopes(regression, members)
    prior = WeightedSums(index_of, float(config.concentration), *slopes)
    fixed = prior._replace(spread=np.zeros_like(prior.spread))

    def weights(positions: Array) -> Array:
        """The effects, were every slope 1."""
        return effects_at(fixed._replace(centre=np.ones(len(names))), positions, len(index_of))

    # Unless the two are sampled jointly, the likelihood does not see the slopes' deviations.
    fields = regression.sample(
        prior, config, context, seen=fixed if free else prior, by_exposure={"weight": weights}
    )
    fields["extras"] = fields["extras"].assign_coords(exposure=list(scores.names))
    fields["quantile_groups"] = config.quantiles
    model = IndexModel(index_names=names, index_of=index_of, **fields)
    notes = [*model.notes, *scores.notes, *_strained(model)]
    if config.slope == "free" and free is None:
        text = (
            "These data cannot support a free coefficient for each exposure, so the slope was "
            "sampled with the weights, which overstates it if few exposures act."
        )
        notes.append(Note(text, "caution"))
    return attrs.evolve(model, notes=tuple(notes))


def _free_slopes(regression: Regression, members: Mask) -> Slopes | None:
    """The normal distribution of each index's summed coefficients, if all can be estimated."""
    free = debias(regression.model(regression.original(regression.pilot)), regression.data)
    if free.covariance is None:
        return None
    own = free.term_columns
    sums = members * regression.scale[own] / regression.outcome_scale
    directions = root(sums @ free.covariance[own, own] @ sums.T)
    spread = np.zeros((len(members), len(members)))
    spread[:, : len(directions)] = directions.T
    return sums @ free.coefficients[own], spread, np.ones(len(members))


def _joint_slopes(regression: Regression, members: Mask) -> Slopes:
    """The published prior, in units of each slope's standard error at equal weights."""
    equal = members / members.sum(axis=1, keepdims=True)
    se = (equal @ regression.information * equal).sum(axis=1) ** -0.5
    return np.zeros(len(members)), np.diag(se), SLOPE_SD / se


def _strained(model: IndexModel) -> list[str]:
    """A note on each index whose slope owes much to the prior on its weights."""
    if model.inference is None or model.inference.covariance is None:
        return []
    table = model.summary().isel(term=slice(-len(model.index_names), None))
    slope = table["parameters"].sel(stat="estimate").to_numpy()
    centre, se = table["refitted"].sel(stat=["estimate", "se"]).to_numpy().T
    return [
        f"The slope of {model.index_names[k]!r} is {slope[k]:.3g}, but {centre[k]:.3g} without the "
        "prior, which gives every exposure some weight in one direction. Report the latter, "
        "which is in 'refitted'."
        for k in np.flatnonzero(np.abs(slope - centre) > se)
    ]


def _indices(data: MixtureData) -> tuple[tuple[str, ...], IntArray]:
    """The indices' names, and each exposure's. Exposures in no group share one."""
    names, index_of = [f"index ({name})" for name in data.groups], data.group_codes()
    if (index_of < 0).any():
        index_of[index_of < 0] = len(names)
        names.append("index (ungrouped)" if data.groups else "index")
    return tuple(names), index_of
