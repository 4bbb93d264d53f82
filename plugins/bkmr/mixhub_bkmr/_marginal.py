"""The likelihood of the kernel's parameters, with all that is Gaussian integrated out.

In units of the residual variance, the responses averaged within points have covariance
``V = diag(1 / weights) + signal K + cluster_signal (same cluster)``. `Exact` factorises ``V``;
`LowRank` replaces ``K`` by features and a diagonal.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np
from scipy.linalg import blas, lapack

from mixhub.numerics import Array

from ._design import KernelDesign, Responses
from ._expansion import Basis, choose_basis, factorise, features
from ._functions import (
    CHUNK,
    FeatureFunction,
    Function,
    KernelFunction,
    Waves,
    kernel_form,
    upper_kernel,
)
from ._prior import KernelState

PRECISION_SHAPE = PRECISION_RATE = 0.001  # The gamma prior of 1 / residual variance.
JITTER = 1e-8  # On the kernel's diagonal, so that a singular kernel still has a Cholesky factor.
# The exact likelihood of many points is twice as quick in single precision. That needs more jitter,
# and so a signal of which the jitter is at most a thousandth of the noise.
SINGLE_POINTS, SINGLE_JITTER, SINGLE_SIGNAL = 300, 1e-4, 10.0
HELD_VALUES = 2_000_000  # Features are kept between passes up to this many numbers.


class Noise(NamedTuple):
    """The independent standard normal numbers that a posterior draw is a linear function of."""

    means: Array  # the errors of the points' mean responses
    within: Array  # those within points and of the prior, as the covariates see them
    points: Array
    clusters: Array
    features: Array

    @classmethod
    def draw(cls, design: KernelDesign, rank: int, rng: np.random.Generator) -> "Noise":
        return cls(*map(rng.standard_normal, cls.sizes(design, rank)))

    @classmethod
    def zero(cls, design: KernelDesign, rank: int) -> "Noise":
        return cls(*map(np.zeros, cls.sizes(design, rank)))

    @staticmethod
    def sizes(design: KernelDesign, rank: int) -> tuple[int, ...]:
        return design.n_points, design.covariates.shape[1], design.n_points, design.n_clusters, rank


class Latent(NamedTuple):
    """One draw of all that was integrated out."""

    predictor: Array  # [row]
    coefficients: Array  # [covariate]
    surface: Array  # the function: its values at the points, or its features' weights


def _precision_posterior(design: KernelDesign, residual_squares: float) -> tuple[float, float]:
    rows, columns = design.covariates.shape
    return PRECISION_SHAPE + (rows - columns) / 2, PRECISION_RATE + residual_squares / 2


def log_likelihood(design: KernelDesign, log_determinant: float, residual_squares: float) -> float:
    """Up to a constant that depends on the responses alone."""
    if design.probit:
        return -0.5 * (log_determinant + residual_squares)
    shape, rate = _precision_posterior(design, residual_squares)
    return -0.5 * log_determinant - shape * math.log(rate)


class Marginal(ABC):
    """The Gaussian model at one value of the kernel's parameters."""

    rank = 0  # the number of features
    log_determinant: float
    residual_squares: float
    border: Array  # Cholesky factor of the precision of the covariates' coefficients

    def __init__(self, responses: Responses, state: KernelState) -> None:
        self.responses, self.design, self.state = responses, responses.design, state

    @property
    def log_likelihood(self) -> float:
        return log_likelihood(self.design, self.log_determinant, self.residual_squares)

    def draw_deviation(self, rng: np.random.Generator) -> float:
        """Draw the residual standard deviation of a continuous outcome."""
        shape, rate = _precision_posterior(self.design, self.residual_squares)
        return math.sqrt(rate / rng.gamma(shape))

    def latent(self, noise: Noise, deviation: float = 1.0) -> Latent:
        """The posterior draw that ``noise`` stands for, given the residual deviation.

        A prior draw is corrected by the fit to its own residuals. Where the data are informative
        the result then hardly depends on the kernel's parameters, which lets those move freely.
        """
        responses, design = self.responses, self.design
        surface, prior = self._prior(noise)
        if design.n_clusters:
            prior = prior + math.sqrt(self.state.cluster_signal) * noise.clusters[design.cluster]
        _, columns, weights, within = responses.points
        means = columns[-1] - deviation * noise.means / np.sqrt(weights)
        residuals, covariates = means - deviation * prior, columns[:-1]
        score = covariates @ self._solve(residuals) + within[:-1, -1]
        score -= deviation * noise.within @ responses.within_root
        coefficients = lapack.dpotrs(self.border, score, lower=True)[0]
        linear = coefficients @ covariates
        dual = self._solve(residuals - linear)
        effects = means - linear - dual / weights
        predictor = design.covariates @ coefficients + effects.take(design.point)
        return Latent(predictor, coefficients, deviation * surface + self._update(dual))

    def draw(self, deviation: float, rng: np.random.Generator) -> tuple[Array, Array]:
        """An independent draw of the covariates' coefficients and of the surface."""
        latent = self.latent(Noise.draw(self.design, self.rank, rng), deviation)
        return latent.coefficients, latent.surface

    def mean(self) -> Latent:
        return self.latent(Noise.zero(self.design, self.rank))

    @abstractmethod
    def function(self, surface: Array, deviation: float, rng: np.random.Generator) -> Function:
        """Extend a drawn surface to every point."""

    @abstractmethod
    def _prior(self, noise: Noise) -> tuple[Array, Array]:
        """A prior draw of the surface, and its values at the points."""

    @abstractmethod
    def _solve(self, values: Array) -> Array:
        """``V^-1 values``."""

    @abstractmethod
    def _update(self, dual: Array) -> Array:
        """The covariance of the surface with the points' values, times ``dual``."""


def _cholesky(matrix: Array) -> Array | None:
    """Overwrite one triangle of a symmetric matrix by its lower factor, in Fortran order."""
    factorise = lapack.get_lapack_funcs("potrf", [matrix])
    factor, failed = factorise(matrix.T, lower=True, overwrite_a=True)
    return None if failed else factor


def _solve_triangle(factor: Array, values: Array, trans: int = 0) -> Array:
    solve = lapack.get_lapack_funcs("trtrs", [factor])
    return solve(factor, values, lower=True, trans=trans)[0].astype(float, copy=False)


def _solve_factored(factor: Array, values: Array) -> Array:
    # LAPACK's potrs is several times slower for a single vector.
    return _solve_triangle(factor, _solve_triangle(factor, values), trans=1)


class Exact(Marginal):
    """Cubic in the number of points."""

    def __init__(self, responses: Responses, state: KernelState) -> None:
        super().__init__(responses, state)
        design, self.active = self.design, state.scales.nonzero()[0]
        self.scales = state.scales[self.active]
        signals = state.signal + state.cluster_signal * bool(design.n_clusters)
        single = design.n_points > SINGLE_POINTS and signals * responses.mean_weight < SINGLE_SIGNAL
        self.dtype: type = np.float32 if single else np.float64
        self.jitter = SINGLE_JITTER if single else JITTER
        scaled = (np.sqrt(self.scales)[:, None] * design.inputs[self.active]).astype(self.dtype)
        self.kernel = upper_kernel(scaled)
        np.fill_diagonal(self.kernel, 1 + self.jitter)
        covariance = self.dtype(state.signal) * self.kernel
        covariance.flat[:: design.n_points + 1] += 1 / responses.points.weights
        if design.n_clusters:
            covariance += state.cluster_signal * (design.cluster[:, None] == design.cluster)
        self.log_determinant, self.residual_squares = math.inf, 1.0
        if (factor := _cholesky(covariance)) is None:
            return
        whitened = _solve_triangle(factor, responses.points.columns.T)
        if (border := _cholesky(whitened.T @ whitened + responses.points.within)) is None:
            return
        self.factor, self.border = factor, border[:-1, :-1]
        pivots = np.append(
            factor.diagonal() * np.sqrt(responses.points.weights), self.border.diagonal()
        )
        self.log_determinant = 2 * np.log(pivots).sum()
        self.residual_squares = border[-1, -1] ** 2

    @cached_property
    def _root(self) -> Array:
        """The kernel's Cholesky factor, with more jitter if rounding has outgrown the usual."""
        extra = 0.0
        while True:
            matrix = self.kernel.copy()
            matrix.flat[:: len(matrix) + 1] += extra
            if (root := _cholesky(matrix)) is not None:
                return root
            extra = 10 * (extra + self.jitter)

    def _prior(self, noise: Noise) -> tuple[Array, Array]:
        values = self._root @ (math.sqrt(self.state.signal) * noise.points).astype(self.dtype)
        return values, values

    def _solve(self, values: Array) -> Array:
        return _solve_factored(self.factor, values)

    def _update(self, dual: Array) -> Array:
        multiply = blas.get_blas_funcs("symv", [self.kernel])
        return multiply(self.state.signal, self.kernel.T, dual, lower=True)

    def function(self, surface: Array, deviation: float, rng: np.random.Generator) -> Function:
        variance, points = self.state.signal * deviation**2, self.design.inputs
        prior = Waves.draw(self.scales, variance, 32, rng)
        jitter = rng.normal(0, math.sqrt(variance * self.jitter), len(surface))
        weights = _solve_factored(self._root, surface - prior(points[self.active]) - jitter)
        return KernelFunction(self.active, self.scales, prior, points, weights)


@attrs.frozen
class Accuracy:
    """How closely `LowRank` follows the kernel."""

    tolerance: float  # aimed-for error in the log likelihood
    max_rank: int
    sample_size: int  # points on which the features are chosen


def choose(responses: Responses, state: KernelState, accuracy: Accuracy) -> Basis:
    """The features that the kernel at ``state`` needs."""
    active = state.scales.nonzero()[0]
    chosen = choose_basis(
        *responses.sample(accuracy.sample_size),
        responses.design.covariance,
        active,
        state.scales[active],
        state.signal,
        responses.mean_weight,
        accuracy.tolerance,
        accuracy.max_rank,
    )
    return Basis(active, *chosen)


class LowRank(Marginal):
    """Linear in the number of points. ``single`` takes the cross products in single precision."""

    def __init__(
        self, responses: Responses, state: KernelState, accuracy: Accuracy, *, single: bool = False
    ) -> None:
        super().__init__(responses, state)
        self.basis = choose(responses, state, accuracy)
        self.rank = len(self.basis.steps)
        self._bordered, self._left, self.log_determinant, self.residual_squares = factorise(
            *self.basis,
            *responses.points,
            self.design.cluster,
            self.design.n_clusters,
            state.signal,
            state.cluster_signal,
            single,
        )
        self.border = self._bordered[self.rank : -1, self.rank : -1]

    def draw(self, deviation: float, rng: np.random.Generator) -> tuple[Array, Array]:
        return self._coefficients(deviation * rng.standard_normal(len(self._bordered) - 1))

    def _coefficients(self, noise: Array | float) -> tuple[Array, Array]:
        """Of the covariates and of the features. The factor gives them, with no pass over the
        points."""
        factor, score = self._bordered[:-1, :-1], self._bordered[-1, :-1]
        drawn = lapack.dtrtrs(factor.T, score + noise)[0]
        return drawn[self.rank :], drawn[: self.rank]

    def missed_fit(self) -> float:
        """The log likelihood that the rest of the kernel would gain by fitting the residuals.

        To first order that is ``a' E a / 2`` over the residual variance, where ``E`` is what the
        features miss of ``V``, and ``a`` is ``V^-1`` times the responses less the covariates' fit.
        Among many weak exposures it is most of the error. Its cost is quadratic in the points.
        """
        coefficients, surface = self._coefficients(0.0)
        inputs, columns, _, _ = self.responses.points
        dual = self._solve_noise(columns[-1] - coefficients @ columns[:-1] - self._combine(surface))
        active, signal = self.basis.active, self.state.signal
        scaled = np.sqrt(self.state.scales[active])[:, None] * inputs[active]
        whole = kernel_form(scaled.astype(np.float32), dual.astype(np.float32))
        missed = signal * (whole - self._left @ dual**2) - surface @ surface / signal
        shape, rate = _precision_posterior(self.design, self.residual_squares)
        return float(missed / 2 * (1.0 if self.design.probit else shape / rate))

    @cached_property
    def _factor(self) -> Array:
        return np.asfortranarray(self._bordered[: self.rank, : self.rank])

    @cached_property
    def _held(self) -> Array:
        return features(self.basis, self.design.inputs, 0, self.design.n_points)[0]

    def _blocks(self) -> Iterable[tuple[slice, Array]]:
        """Places among the points, each with its features [feature, point]."""
        if self.rank * self.design.n_points <= HELD_VALUES:
            return [(slice(None), self._held)]
        return (
            (slice(first, first + CHUNK), features(self.basis, self.design.inputs, first, CHUNK)[0])
            for first in range(0, self.design.n_points, CHUNK)
        )

    def _combine(self, weights: Array) -> Array:
        return np.concatenate([weights @ block for _, block in self._blocks()])

    def _project(self, values: Array) -> Array:
        return np.sum([block @ values[place] for place, block in self._blocks()], axis=0)

    def _prior(self, noise: Noise) -> tuple[Array, Array]:
        weights = math.sqrt(self.state.signal) * noise.features[: self.rank]
        missed = np.sqrt(self.state.signal * self._left) * noise.points
        return weights, self._combine(weights) + missed

    def _solve_noise(self, values: Array) -> Array:
        """Solve with the part of ``V`` that is not the features'."""
        precision = 1 / (1 / self.responses.points.weights + self.state.signal * self._left)
        if self.design.n_clusters:
            cluster = self.design.cluster
            mass = 1 / self.state.cluster_signal + np.bincount(cluster, precision)
            values = values - (np.bincount(cluster, precision * values) / mass)[cluster]
        return precision * values

    def _solve(self, values: Array) -> Array:
        weights = _solve_factored(self._factor, self._project(self._solve_noise(values)))
        return self._solve_noise(values - self._combine(weights))

    def _update(self, dual: Array) -> Array:
        return self.state.signal * self._project(dual)

    def function(self, surface: Array, deviation: float, rng: np.random.Generator) -> Function:
        scales = self.state.scales[self.basis.active]
        prior = Waves.draw(scales, self.state.signal * deviation**2, 2, rng)
        return FeatureFunction(self.basis, surface, prior)
