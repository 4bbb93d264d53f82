"""Posterior draws of the exposure-response function, which can be read at any point."""

from collections.abc import Callable, Iterator

import attrs
import numpy as np

from mixhub.numerics import Array, IntArray

from ._expansion import Basis, features

CHUNK = 512  # Points read at a time, which bounds memory.
BAND = 128  # Rows of the kernel at a time, which stay in the processor's cache.

Function = Callable[[Array], Array]  # [input, point] to [point]


def gaussian_kernel(left: Array, right: Array) -> Array:
    """``exp(-squared distance)`` [left point, right point] of scaled inputs [input, point]."""
    first, second = _exponent_factors(left, right)
    return _exponential(first.T @ second)


def _exponent_factors(left: Array, right: Array) -> tuple[Array, Array]:
    """Two extra rows make one product give the whole exponent."""
    first, second = (np.ones((len(x) + 2, x.shape[1]), x.dtype) for x in (left, right))
    first[:-2], first[-2] = 2 * left, -(left**2).sum(axis=0)
    second[:-2], second[-1] = right, -(right**2).sum(axis=0)
    return first, second


def _exponential(exponent: Array) -> Array:
    # The floor keeps later products clear of denormal numbers, which are slow.
    floor = 1.25 * np.log(np.finfo(exponent.dtype).eps)
    return np.exp(np.clip(exponent, floor, 0, out=exponent), out=exponent)


def _upper_bands(points: Array) -> Iterator[tuple[slice, Array]]:
    """Some rows at a time of the kernel among scaled ``points``, from their first column on."""
    left, right = _exponent_factors(points, points)
    for first in range(0, points.shape[1], BAND):
        rows = slice(first, first + BAND)
        yield rows, _exponential(left[:, rows].T @ right[:, first:])


def upper_kernel(points: Array) -> Array:
    """The kernel among scaled ``points``, filled only where a Cholesky factorisation reads it."""
    kernel = np.zeros((points.shape[1],) * 2, points.dtype)
    for rows, band in _upper_bands(points):
        kernel[rows, rows.start :] = band
    return kernel


def kernel_form(points: Array, weights: Array) -> float:
    """``weights' K weights``, for the kernel ``K`` among scaled ``points``."""
    total = 0.0
    for rows, band in _upper_bands(points):
        products = weights[rows] @ band * weights[rows.start :]
        total += float(products[:BAND].sum() + 2 * products[BAND:].sum())
    return total


@attrs.frozen(eq=False)
class Waves:
    """A random sum of cosines whose covariance, over draws, is exactly the kernel."""

    frequencies: Array  # [wave, input]
    phases: Array
    amplitudes: Array

    @classmethod
    def draw(cls, scales: Array, variance: float, count: int, rng: np.random.Generator) -> "Waves":
        return cls(
            rng.standard_normal((count, len(scales))) * np.sqrt(2 * scales),
            rng.uniform(0, 2 * np.pi, count),
            rng.rayleigh(np.sqrt(variance / count), count),
        )

    def __call__(self, inputs: Array) -> Array:
        angles = self.frequencies @ inputs + self.phases[:, None]
        # NumPy's cosine is ten times quicker in single precision, whose error the jitter swamps.
        return self.amplitudes @ np.cos(angles.astype(np.float32)).astype(float)


@attrs.frozen(eq=False)
class KernelFunction:
    """A prior draw, bent to pass through exactly drawn values at the data (Wilson et al. 2020)."""

    active: IntArray
    scales: Array
    prior: Waves
    points: Array  # [input, point], shared by all draws
    weights: Array  # [point]

    def __call__(self, inputs: Array) -> Array:
        root = np.sqrt(self.scales)[:, None]
        points, values = root * self.points[self.active], np.empty(inputs.shape[1])
        for first in range(0, len(values), CHUNK):
            chunk = inputs[self.active, first : first + CHUNK]
            bend = gaussian_kernel(root * chunk, points) @ self.weights
            values[first : first + CHUNK] = self.prior(chunk) + bend
        return values


@attrs.frozen(eq=False)
class FeatureFunction:
    """A weighted sum of features, plus a prior draw with the variance that they miss.

    The second part is negligible among the data, and widens intervals far from them.
    """

    basis: Basis
    weights: Array  # [feature]
    prior: Waves

    def __call__(self, inputs: Array) -> Array:
        values, left = np.empty((2, inputs.shape[1]))
        for first in range(0, len(values), CHUNK):
            block, left[first : first + CHUNK] = features(self.basis, inputs, first, CHUNK)
            values[first : first + CHUNK] = self.weights @ block
        # A plain square root would magnify the rounding error in a variance near zero.
        return values + left / np.sqrt(left + 1e-8) * self.prior(inputs[self.basis.active])
