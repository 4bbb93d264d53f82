"""The quadratic that stands for the likelihood, with evidence no stronger than the data give.

A likelihood claims that column c's score has the variance sum(w x_c^2), for curvatures w. With
residuals r its actual variance is that of the sum of x_c r over the sampling units, which is d_c
times as large. Overdispersion, clusters, weights, unequal variances and outliers in a term's few
large rows all raise d_c. The log likelihood is divided by a dispersion that all columns share (Rao
and Scott 1984), and stretched along each column that needs more (after Chandler and Bate 2007).
"""

import attrs
import numpy as np
from scipy import sparse, special

from mixhub import MixtureData
from mixhub.numerics import Array, IntArray, invert, leverages, root, solve
from mixhub_spike_slab._regression import Regression

# About how many standard errors an effect needs to be selected.
_DECISIVE = 3.0
# A row that decides its own fit leaves no residual to scale up.
MAX_LEVERAGE = 0.9
# The variance of the noise behind a logistic or hazard model's effects, roughly.
_LATENT_VARIANCE = 4.0
# As a share of the outcome's variance. An exact fit would take rounding errors for evidence.
_LEAST_NOISE = 1e-6
_CELLS_AT_ONCE = 50_000


@attrs.frozen(eq=False)
class Quadratic:
    """The log likelihood of the terms' coefficients: ``score @ b - b @ information @ b / 2``.

    The information is the last rows and columns of ``unscaled``, each times its ``scale``. The
    matrix is large, and pilot runs of a continuous outcome all share it.

    Given ``b``, those of the intercept and covariates are normal, with mean
    ``level - b @ response`` and covariance ``uncertainty.T @ uncertainty``. ``noise`` is the
    outcome's variance on the link scale, and ``dispersion`` the design effect that all share.
    """

    unscaled: Array
    scale: Array
    score: Array
    level: Array
    response: Array
    uncertainty: Array
    noise: float
    dispersion: float

    def information(self, count: int) -> Array:
        """Of the first ``count`` columns."""
        first, scale = len(self.unscaled) - len(self.scale), self.scale[:count]
        return self.unscaled[first:, first:][:count, :count] * scale * scale[:, None]


def calibrated(
    regression: Regression, data: MixtureData, point: Array, penalty: Array, fixed: int
) -> Quadratic:
    """Expand about ``point``, the mode under ``penalty``. The first ``fixed`` columns adjust."""
    loss = regression.likelihood
    effects, parameters, own = _design_effects(regression, data, point, penalty)
    if loss.quadratic:
        own = max(own, _LEAST_NOISE * data.outcome.var())
    shared = max(effects[fixed:].mean(), own)
    # A variance from few rows or clusters gives a statistic the tails of Student's t.
    df = min(data.df, max(len(data) - parameters, 1))
    dispersion = shared * (special.stdtrit(df, special.ndtr(_DECISIVE)) / _DECISIVE) ** 2

    swept, covariance, response = regression.swept(point, penalty[:fixed])
    score = regression.score(point)
    adjusting = score[:fixed] + swept[:fixed] @ point
    # The other columns' coefficients are zero.
    fitted = np.flatnonzero(np.isfinite(penalty[fixed:]))
    rows, own_point = swept[fixed + fitted, fixed:] / dispersion, point[fixed + fitted]
    pull = score[:fixed] - penalty[:fixed] * point[:fixed]
    score = (score[fixed:] - pull @ response) / dispersion + own_point @ rows

    # The stretch is about the unshrunken fit, so that it widens errors and moves no estimate.
    slight = np.diag(penalty[fixed:][fitted] / dispersion / 100)
    pivot = solve(rows[:, fitted] + slight, score[fitted])
    shrink = np.sqrt(shared / effects[fixed:].clip(shared))
    return Quadratic(
        unscaled=swept,
        scale=shrink / np.sqrt(dispersion),
        score=shrink * (score + (pivot * (shrink[fitted] - 1)) @ rows),
        level=covariance @ adjusting,
        response=response.T,
        uncertainty=root(covariance * dispersion),
        noise=own if loss.quadratic else _LATENT_VARIANCE,
        dispersion=dispersion,
    )


def _without_own_cluster(
    residual: Array, unit: IntArray, basis: Array, curvature: Array, inverse: Array, hat: Array
) -> Array:
    """``residual [..., row]``, about as a fit without the row's cluster would leave it.

    A few terms that vary by cluster can absorb much of the clusters' means, though no row has much
    leverage. So a cluster's mean is scaled by its own leverage, and the rest by the rows' ``hat``.
    """
    members = sparse.csr_array((np.ones(len(unit)), (unit, np.arange(len(unit)))))
    mass = (members @ curvature).clip(1e-300)
    means = members @ (basis * curvature[:, None]) / mass[:, None]
    shared = (residual @ members.T / mass)[:, unit] * curvature
    of_means = leverages(means, mass, inverse, MAX_LEVERAGE)
    return shared / (1 - of_means)[unit] + (residual - shared) / (1 - hat)


def _each_row_alone(data: MixtureData) -> bool:
    """Whether the rows themselves are the design's deviations, which saves summing them."""
    return not data.design.is_complex and np.bincount(data.unit).max() == 1


def _design_effects(
    regression: Regression, data: MixtureData, point: Array, penalty: Array
) -> tuple[Array, float, float]:
    """Each column's d, given the fitted columns; the effective number of those; and the
    likelihood's own dispersion."""
    design, steady, chance = regression.design, regression.steady, regression.chance
    residual, curvatures = regression.by_row(point)
    curvature = curvatures[0]
    fitted = np.flatnonzero(np.isfinite(penalty[:steady]))
    basis, ridge = design[:, fitted], penalty[fitted]
    if not regression.likelihood.has_intercept:  # The baseline hazard acts as one.
        basis, ridge = np.column_stack([basis, np.ones(len(basis))]), np.r_[ridge, 0]
    weighted = basis.T * curvature
    inverse = invert(weighted @ basis + np.diag(ridge))
    hat = leverages(basis, curvature * chance, inverse, MAX_LEVERAGE)
    if data.design.clustered:
        residual = _without_own_cluster(residual, data.unit, basis, curvature, inverse, hat)
    else:
        residual *= np.sqrt(chance) / (1 - hat)
    effects, slopes = np.empty(design.shape[1]), design.T @ (weighted.T @ inverse)
    step = max(_CELLS_AT_ONCE // len(design), 32)
    # A subsample's rows are independent.
    grouped = regression.all_rows is None and not _each_row_alone(data)
    for timed, (first, stop) in enumerate([(0, steady), (steady, len(effects))]):
        for start in range(first, stop, step):
            part = slice(start, min(start + step, stop))
            # What its ridge leaves of a fitted column points along what the others leave of it.
            left = slopes[part] @ basis.T
            np.subtract(design[:, part].T, left, out=left)
            squares = np.square(left)
            if grouped:
                deviations = data.design.deviations((left * residual[timed]).T, data.unit)
                actual = np.einsum("ij,ij->j", deviations, deviations)
            else:
                actual = squares @ residual[timed] ** 2
            effects[part] = actual / (squares @ curvatures[2 * timed]).clip(1e-300)
    parameters, kept = float((hat / chance).sum()), np.flatnonzero(np.isfinite(penalty))
    if not regression.likelihood.free_variance:
        return effects, parameters, 1.0
    exact = regression.exact(kept)
    return effects, parameters, exact.likelihood.dispersion(exact.etas(point[kept])[0], parameters)
