"""What linear and logistic mixed models share: the random effects, and the search for their size.

A group's random effects are L u, for standard normal u and a lower triangular L. Any L is allowed,
so a variance of zero is an ordinary point of the search and not a boundary (Bates et al. 2015).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np
from scipy import optimize

if TYPE_CHECKING:
    from mixhub.numerics import Array

    from ._groups import Groups


class MixedFit(NamedTuple):
    """``relative`` is the random effects' covariance over the ``dispersion``, and ``curvature`` the
    rows' working weights. ``covariance`` and ``influence`` are those of the coefficients."""

    coefficients: Array
    relative: Array
    dispersion: float
    curvature: Array
    log_likelihood: float
    converged: bool
    covariance: Array | None = None
    influence: Array | None = None


@attrs.frozen(eq=False)
class RandomEffects:
    """``columns [row, effect]``: a constant, and perhaps the standardised time of the visit."""

    groups: Groups
    columns: Array

    @property
    def count(self) -> int:
        return self.columns.shape[1]

    @property
    def lower(self) -> tuple[Array, ...]:
        """Where the free entries of L are."""
        return np.tril_indices(self.count)

    def factor(self, entries: Array) -> Array:
        factor = np.zeros((self.count, self.count))
        factor[self.lower] = entries
        return factor

    @property
    def first_factor(self) -> Array:
        """Where the search for L starts."""
        return np.diag([1.0, 0.3][: self.count])

    def products(self, design: Array, curvature: Array) -> tuple[Array, Array, Array]:
        """Under working weights ``curvature [row]``: each group's Z'Z and Z'X, and the weighted
        sum of their X'X."""
        weighted = self.columns * curvature[:, None]
        own, crossed = (self.groups.products(weighted, each) for each in (self.columns, design))
        return own, crossed, (design.T * (curvature * self.groups.row_weights)) @ design

    def information(self, design: Array, curvature: Array, relative: Array) -> Array:
        """``X' V^-1 X``, for a linear model with working weights ``curvature [row]``."""
        own, crossed, whole = self.products(design, curvature)
        predicted = relative @ inverses(np.eye(self.count) + own @ relative) @ crossed
        return whole - self.summed(crossed, predicted)

    def summed(self, left: Array, right: Array) -> Array:
        """The weighted sum of ``left[g].T @ right[g]``, for ``[group, effect, column]``."""
        weighted = left * self.groups.weights[:, None, None]
        return weighted.reshape(-1, left.shape[2]).T @ right.reshape(-1, right.shape[2])


# LAPACK spends a microsecond on each matrix, however small, which would be most of a fit.


def determinants(matrices: Array) -> Array:
    """``[group]`` from ``[group, effect, effect]``, for one effect or two."""
    if matrices.shape[1] == 1:
        return matrices[:, 0, 0]
    return matrices[:, 0, 0] * matrices[:, 1, 1] - matrices[:, 0, 1] * matrices[:, 1, 0]


def inverses(matrices: Array) -> Array:
    if matrices.shape[1] == 1:
        return 1 / matrices
    adjugates = matrices[:, ::-1, ::-1].mT * [[1, -1], [-1, 1]]
    return adjugates / determinants(matrices)[:, None, None]


def minimise(
    objective: Callable[[Array], tuple[float, Array]], start: Array, directions: Array
) -> tuple[Array, bool]:
    """The minimum of a function with its gradient, and whether it was reached.

    Each row of ``directions`` is a move of about a standard error, so that one tolerance serves.
    """

    def along(distances: Array) -> tuple[float, Array]:
        value, gradient = objective(start + distances @ directions)
        return value, directions @ gradient

    origin = np.zeros(len(start))
    found = optimize.minimize(along, origin, jac=True, method="BFGS", options={"gtol": 2e-5})
    return start + found.x @ directions, bool(np.abs(found.jac).max() < 1e-2)
