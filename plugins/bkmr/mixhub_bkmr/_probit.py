"""Binary outcomes as Gaussian responses and a remainder.

The probit likelihood of each row is split into a normal density, fitted during warm-up, and the
rest. The normal part lets the function be integrated out as for a continuous outcome; the rest
enters every acceptance ratio, so the split affects mixing and never the posterior. The usual
latent-variable Gibbs sampler (Albert and Chib 1993) crawls when cases are rare.
"""

import math

import numpy as np
from scipy.special import log_ndtr

from mixhub.numerics import VECTORISED, Array, kernel

from ._design import KernelDesign, Responses
from ._marginal import Latent, Marginal, Noise

LINE_LENGTH = 20.0  # In standard deviations of the noise.


def _log_chance(margin: Array) -> tuple[Array, Array, Array]:
    """The log of the normal distribution function, its slope, and minus its second derivative."""
    value = log_ndtr(margin)
    mills = np.exp(-(margin**2) / 2 - value) / math.sqrt(2 * math.pi)
    return value, mills, mills * (mills + margin)


# A Taylor series about the nearest node errs by under 1e-9, and costs a tenth of log_ndtr.
_LOWEST, _NODE_SPACING = -40.0, 1 / 256
_TAYLOR = np.column_stack(_log_chance(np.arange(_LOWEST, 9, _NODE_SPACING)))


def expansion(design: KernelDesign, predictor: Array) -> Array:
    """What `working_responses` needs the posterior mean of: [5, row]."""
    sign = 2 * design.outcome - 1
    _, mills, curvature = _log_chance(sign * predictor)
    slope = sign * mills
    return np.stack([predictor, slope, curvature, predictor**2, predictor * slope])


def working_responses(design: KernelDesign, mean_expansion: Array) -> Responses:
    """Normal densities whose slopes best fit the log likelihood's over the draws.

    A skewed posterior is matched better by that regression than by the mean curvature, which
    serves only where the draws have not varied.
    """
    predictor, slope, curvature, square, product = mean_expansion
    variance = square - predictor**2
    fitted = (predictor * slope - product) / variance.clip(min=1e-6)
    precision = np.where(variance > 1e-6, fitted, curvature).clip(min=1e-8)
    return Responses(design, predictor + slope / precision, precision)


def remainder(responses: Responses, predictor: Array) -> float:
    """The log of the probit likelihood over its normal stand-in."""
    outcome, values, precision = responses.design.outcome, responses.values, responses.precision
    return _remainder(outcome, values, precision, predictor, _TAYLOR)


@kernel(fastmath=VECTORISED)
def _remainder(
    outcome: Array, values: Array, precision: Array, predictor: Array, taylor: Array
) -> float:
    total = 0.0
    for i in range(len(predictor)):
        above = (2 * outcome[i] - 1) * predictor[i] - _LOWEST
        node = min(max(int(above / _NODE_SPACING + 0.5), 0), len(taylor) - 1)
        step = above - node * _NODE_SPACING
        total += taylor[node, 0] + step * (taylor[node, 1] - step * taylor[node, 2] / 2)
        total += precision[i] * (predictor[i] - values[i]) ** 2 / 2
    return total


def elliptical_slice(
    model: Marginal, mean: Latent, noise: Noise, latent: Latent, rng: np.random.Generator
) -> tuple[Noise, Latent]:
    """Move the noise behind ``latent`` (Murray, Adams and MacKay 2010)."""
    other_noise = Noise.draw(model.design, len(noise.features), rng)
    other = model.latent(other_noise)
    level = remainder(model.responses, latent.predictor) - rng.exponential()
    angle = rng.uniform(0, 2 * math.pi)
    low, high = angle - 2 * math.pi, angle
    while high - low > 1e-9:
        cos, sin = math.cos(angle), math.sin(angle)
        parts = zip(mean, latent, other, strict=True)
        moved = Latent(*(m + cos * (a - m) + sin * (b - m) for m, a, b in parts))
        if remainder(model.responses, moved.predictor) > level:
            pairs = zip(noise, other_noise, strict=True)
            return Noise(*(cos * a + sin * b for a, b in pairs)), moved
        low, high = (angle, high) if angle < 0 else (low, angle)
        angle = rng.uniform(low, high)
    return noise, latent


def steepness_slice(
    model: Marginal, mean: Latent, noise: Noise, latent: Latent, rng: np.random.Generator
) -> tuple[Noise, Latent]:
    """Slice sample along the line that steepens or flattens the whole fit (Neal 2003).

    Where cases are nearly separated from the rest, the posterior has a long tail that way.
    """
    responses = model.responses
    root = np.sqrt(responses.points.weights)
    means = model.design.membership @ (responses.precision * mean.predictor) / root
    within = responses.within_root @ mean.coefficients
    length = math.sqrt(means @ means + within @ within) or 1.0
    unit = Noise.zero(model.design, len(noise.features))
    unit = unit._replace(means=means / length, within=within / length)
    step = model.latent(unit)
    direction, start = step.predictor - mean.predictor, sum(map(np.dot, noise, unit))

    def log_density(distance: float) -> float:
        rest = remainder(model.responses, latent.predictor + distance * direction)
        return rest - (start + distance) ** 2 / 2

    level = log_density(0.0) - rng.exponential()
    low = -LINE_LENGTH * rng.random()
    high = low + LINE_LENGTH
    while high - low > 1e-9:
        distance = rng.uniform(low, high)
        if log_density(distance) > level:
            parts = zip(mean, latent, step, strict=True)
            moved = Latent(*(a + distance * (b - m) for m, a, b in parts))
            return Noise(*(a + distance * b for a, b in zip(noise, unit, strict=True))), moved
        low, high = (distance, high) if distance < 0 else (low, distance)
    return noise, latent
