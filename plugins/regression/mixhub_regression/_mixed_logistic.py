"""The logistic mixed model, by adaptive Gauss-Hermite quadrature (Pinheiro and Bates 1995).

A group's likelihood is the integral of exp h(u), where h is its rows' log likelihood less u'u / 2.
With h's mode m and its curvature there, H = (R R')^-1, that is about

    det R * sum over nodes z of weight(z) * exp(h(m + R z) + z'z / 2).

One node gives Laplace's approximation, which understates the variance when groups are small. The
gradient is exact for any number, because it follows m and R as the parameters move. statsmodels
has no likelihood fit of this model.
"""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np
from scipy import special

from mixhub.numerics import descend, invert, root

from ._random_effects import MixedFit, RandomEffects, determinants, inverses, minimise

if TYPE_CHECKING:
    from mixhub.numerics import Array

_DIFFERENCE = 1e-4  # The step, in standard errors, over which the gradient gives the Hessian.


def _bernoulli(eta: Array, outcome: Array) -> tuple[Array, Array]:
    """Each row's log likelihood and risk, from one exponential."""
    odds = np.exp(np.minimum(eta, 700))
    total = 1 + odds
    return outcome * eta - np.maximum(np.log(total), eta), odds / total


class _Mode(NamedTuple):
    objective: float
    risk: Array  # [row]
    slope: Array  # [group, effect]
    variance: Array  # [group, effect, effect]: the inverse of H


@attrs.define(eq=False)
class _Likelihood:
    """The parameters are the coefficients and then the entries of L. ``nodes`` are
    ``[effect, node]``, and ``modes [group, effect]`` are kept as the next evaluation's start."""

    design: Array
    outcome: Array
    random: RandomEffects
    nodes: Array
    log_weights: Array
    modes: Array

    @classmethod
    def of(cls, design: Array, outcome: Array, random: RandomEffects, points: int) -> _Likelihood:
        line, weights = special.roots_hermitenorm(points)
        grid = np.array(list(itertools.product(range(points), repeat=random.count))).T
        log_weights = (np.log(weights / weights.sum()) + line**2 / 2)[grid].sum(axis=0)
        modes = np.zeros((len(random.groups), random.count))
        return cls(design, outcome, random, line[grid], log_weights, modes)

    def _find_modes(self, fixed: Array, loadings: Array) -> _Mode:
        groups = self.random.groups

        def evaluate(modes: Array) -> _Mode:
            eta = fixed + np.einsum("ie,ie->i", loadings, modes[groups.code])
            fit, risk = _bernoulli(eta, self.outcome)
            slope = groups.totals(loadings * (self.outcome - risk)[:, None]) - modes
            curvature = groups.products(loadings * (risk * (1 - risk))[:, None], loadings)
            variance = inverses(np.eye(self.random.count) + curvature)
            return _Mode((modes**2).sum() / 2 - fit.sum(), risk, slope, variance)

        def step(modes: Array, here: _Mode) -> tuple[Array, float]:
            move = np.einsum("gab,gb->ga", here.variance, here.slope)
            return move, (move * here.slope).sum()

        self.modes, found, *_ = descend(evaluate, step, self.modes, tolerance=1e-18)
        return found

    def scores(self, parameters: Array) -> tuple[float, Array, Array]:
        """The log likelihood, and its weighted derivatives in each row's linear predictor
        ``[row]`` and in the entries of L ``[row, entry]``."""
        random, groups, width = self.random, self.random.groups, self.design.shape[1]
        code, outcome = groups.code, self.outcome
        fixed = self.design @ parameters[:width]
        loadings = random.columns @ random.factor(parameters[width:])
        _, risk, _, variance = self._find_modes(fixed, loadings)
        spread = np.sqrt(variance) if random.count == 1 else np.linalg.cholesky(variance)
        effects = self.modes[:, :, None] + spread @ self.nodes  # [group, effect, node]
        centre = fixed + np.einsum("ie,ie->i", loadings, self.modes[code])
        eta = centre[:, None] + np.einsum("ia,iab->ib", loadings, spread[code]) @ self.nodes
        fit, risks = _bernoulli(eta, outcome[:, None])
        heights = groups.totals(fit) - (effects**2).sum(axis=1) / 2 + self.log_weights
        highest = heights.max(axis=1)
        posterior = np.exp(heights - highest[:, None])
        total = posterior.sum(axis=1)
        posterior /= total[:, None]
        value = groups.weights @ (highest + np.log(total * determinants(spread)))

        # With the nodes held still, a derivative is the posterior mean of h's. These are the
        # posterior means of each row's residual, alone and times z, and likewise of h's slope.
        powers = np.vstack([np.ones(self.nodes.shape[1]), self.nodes]).T
        moments = ((outcome[:, None] - risks) * posterior[code]) @ powers
        slopes = groups.products(loadings, moments) - (effects * posterior[:, None]) @ powers
        # R moves with H, through the derivative of a Cholesky factor (Murray 2016).
        identity = np.eye(random.count)
        triangle = (spread.mT @ slopes[:, :, 1:] + identity) * (np.tri(random.count) - identity / 2)
        by_curvature = spread @ triangle @ spread.mT
        bent = np.einsum("iab,ib->ia", (by_curvature + by_curvature.mT)[code], loadings)
        curvature = risk * (1 - risk)
        by_centre = -curvature * (0.5 - risk) * np.einsum("ie,ie->i", bent, loadings)
        # The mode moves so that h's slope stays zero there.
        by_mode = slopes[:, :, 0] + groups.totals(loadings * by_centre[:, None])
        by_slope = np.einsum("gab,gb->ga", variance, by_mode)[code]
        by_eta = moments[:, 0] + by_centre - curvature * np.einsum("ie,ie->i", loadings, by_slope)
        by_loading = (
            by_eta[:, None] * self.modes[code]
            + np.einsum("iab,ib->ia", spread[code], moments[:, 1:])
            + (outcome - risk)[:, None] * by_slope
            - curvature[:, None] * bent
        )
        weights, (row, column) = groups.row_weights, random.lower
        by_entry = random.columns[:, row] * by_loading[:, column]
        return value, weights * by_eta, weights[:, None] * by_entry

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        """The loss and its gradient."""
        value, by_eta, by_entry = self.scores(parameters)
        return -value, -np.concatenate([by_eta @ self.design, by_entry.sum(axis=0)])


def fit_logistic_mixed(
    design: Array, outcome: Array, random: RandomEffects, start: Array, points: int, intervals: bool
) -> MixedFit:
    likelihood, width = _Likelihood.of(design, outcome, random, points), design.shape[1]
    factor = random.first_factor
    risk = special.expit(design @ start)
    # The floor keeps steps finite along a covariate's level without cases.
    curvature = np.maximum(risk * (1 - risk), 1e-3)
    first = np.r_[start * np.sqrt(1.346), factor[random.lower]]  # Zeger et al. (1988)
    directions = np.eye(len(first)) / np.sqrt(len(random.groups) / 4)
    information = random.information(design, curvature, factor @ factor.T)
    directions[:width, :width] = root(invert(information))
    best, converged = minimise(likelihood, first, directions)
    value, by_eta, by_entry = likelihood.scores(best)
    factor = random.factor(best[width:])
    fit = MixedFit(best[:width], factor @ factor.T, 1.0, curvature, value, converged)
    if not intervals:
        return fit
    scores = np.column_stack([design * by_eta[:, None], by_entry])
    moved = np.array([likelihood(best + _DIFFERENCE * each)[1] for each in directions])
    hessian = (moved + scores.sum(axis=0)) @ directions.T / _DIFFERENCE
    # Where a variance is zero, L can turn without changing the likelihood or the coefficients.
    values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
    half = directions.T @ vectors / np.sqrt(np.maximum(np.abs(values), 1e-6))
    inverse = half @ half[:width].T
    return fit._replace(covariance=inverse[:width], influence=scores @ inverse)
