"""The log posterior of a regression under either prior, and its gradient.

A position holds the prior's parameters, then the adjusters' departures (see ``_regression.py``),
then for a continuous outcome the log of the dispersion over the pilot's.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba.extending import overload

from mixhub.numerics import Array, State, derivatives, kernel

_LOG_DISPERSION_SD = 3.0


class Prior(Protocol):
    """A named tuple whose two methods numba can compile. Its parameters are unconstrained."""

    @property
    def size(self) -> int:
        """How many parameters it has."""

    def fill_effects(self, position: Array, effects: Array) -> None:
        """``effects [term]``, from its parameters."""

    def log_prior(self, position: Array, pull: Array, gradient: Array) -> float:
        """Their log prior density. Fills the log posterior's ``gradient`` in them, given ``pull
        [term]``, the gradient of all the rest in the effects."""


class Posterior(NamedTuple):
    """``offset + [departures, effects] @ design`` is each adjuster's coefficient in its prior's
    standard deviations, and then each row's linear predictor."""

    prior: Prior
    design: Array  # [adjuster + term, adjuster + row]
    offset: Array  # [adjuster + row]
    adjusters: int
    outcome: State
    continuous: bool
    pilot_dispersion: float
    total_weight: float

    @property
    def size(self) -> int:
        return self.prior.size + self.adjusters + self.continuous


def _fill_effects(prior: Prior, position: Array, effects: Array) -> None:
    prior.fill_effects(position, effects)


def _log_prior(prior: Prior, position: Array, pull: Array, gradient: Array) -> float:
    return prior.log_prior(position, pull, gradient)


# numba does not see a named tuple's methods, so these two hand it the one of the prior's class.
@overload(_fill_effects, strict=False, jit_options={"error_model": "numpy"})
def _(prior: Any, position: Any, effects: Any) -> Any:
    return prior.instance_class.fill_effects


@overload(_log_prior, strict=False, jit_options={"error_model": "numpy"})
def _(prior: Any, position: Any, pull: Any, gradient: Any) -> Any:
    return prior.instance_class.log_prior


@kernel
def log_density(posterior: Posterior, position: Array, gradient: Array) -> float:
    """Up to a constant. Fills ``gradient [parameter]``."""
    design, adjusters = posterior.design, posterior.adjusters
    own = len(position) - adjusters - posterior.continuous
    coefficients = np.empty(len(design))
    for k in range(adjusters):
        coefficients[k] = position[own + k]
    _fill_effects(posterior.prior, position, coefficients[adjusters:])
    linear = coefficients @ design
    for i in range(len(linear)):
        linear[i] += posterior.offset[i]

    slope, curvature = np.empty(len(linear)), np.empty(len(linear) - adjusters)
    loss = derivatives(posterior.outcome, linear[adjusters:], slope[adjusters:], curvature)
    excess = position[-1] if posterior.continuous else 0.0
    precision = math.exp(-excess) / posterior.pilot_dispersion
    density = -loss * precision
    for k in range(adjusters):
        density -= linear[k] ** 2 / 2
        slope[k] = -linear[k]
    for i in range(adjusters, len(slope)):
        slope[i] *= -precision
    if posterior.continuous:
        shrinkage = excess / _LOG_DISPERSION_SD**2
        density -= (posterior.total_weight + shrinkage) * excess / 2
        gradient[-1] = loss * precision - posterior.total_weight / 2 - shrinkage

    pull = design @ slope
    for k in range(adjusters):
        gradient[own + k] = pull[k]
    return density + _log_prior(posterior.prior, position, pull[adjusters:], gradient)


def effects_at(prior: Prior, positions: Array, terms: int) -> Array:
    """``[chain, draw, term]`` from ``positions [chain, draw, parameter]``."""
    effects = np.empty((*positions.shape[:2], terms))
    _fill_draws(prior, positions, effects)
    return effects


@kernel
def _fill_draws(prior: Prior, positions: Array, effects: Array) -> None:
    for chain in range(positions.shape[0]):
        for draw in range(positions.shape[1]):
            _fill_effects(prior, positions[chain, draw], effects[chain, draw])
