"""Generalised estimating equations (Liang and Zeger 1986).

With Pearson residuals r, a working correlation R = (L'L)^-1 and the design scaled by each row's
standard deviation, D, the coefficients solve

    sum over groups of (L D)' (L r) = 0.

So each step is least squares on rows that L has made uncorrelated. For the correlations here L is
a running difference, and no matrix is formed for a group. On 2,000 people with five visits,
statsmodels' GEE, which loops over the groups, takes 0.5 to 0.7 s, and R's geepack 0.12 s.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np
from scipy import linalg

from mixhub import NotApplicable
from mixhub.numerics import CentredDesign, invert, sandwich_df

from ._groups import CorrelatedModel, Groups, independent_fit, visit_times

if TYPE_CHECKING:
    from mixhub import MixtureData
    from mixhub.numerics import Array, IntArray

    from ._options import GeeConfig

_ITERATIONS = 100
_TOLERANCE = 1e-14  # Of a step's squared length, in standard errors.
_HIGHEST_CORRELATION = 0.99
_LONGEST_LAG = 20
_LEAST_VARIANCE = 1e-6
UNEQUAL_WEIGHTS = "Weights differ within a {group}, so the working correlation {verb} independence."


class Independence:
    def estimate(self, residuals: Array) -> float:
        """The correlation, from ``residuals [row]`` of variance 1."""
        return 0.0

    def decorrelated(self, values: Array, correlation: float) -> Array:
        """``L @ values [row, column]``."""
        return values


@attrs.frozen(eq=False)
class Exchangeable(Independence):
    """Any two rows of a group have the same correlation."""

    groups: Groups

    def estimate(self, residuals: Array) -> float:
        groups = self.groups
        products = groups.totals(residuals) ** 2 - groups.totals(residuals**2)
        pairs = groups.sizes * (groups.sizes - 1)
        # At twice this the largest group's mean has no variance, and would decide the whole fit.
        lowest = -0.5 / (groups.sizes.max() - 1)
        mean = (groups.weights @ products) / (groups.weights @ pairs)
        return float(np.clip(mean, lowest, _HIGHEST_CORRELATION))

    def decorrelated(self, values: Array, correlation: float) -> Array:
        sizes = self.groups.sizes
        share = 1 - np.sqrt((1 - correlation) / (1 + (sizes - 1) * correlation))
        removed = self.groups.totals(values) * (share / sizes)[:, None]
        return (values - removed[self.groups.code]) / np.sqrt(1 - correlation)


@attrs.frozen(eq=False)
class Autoregressive(Independence):
    """Rows that are k of a subject's visits apart have the correlation to the power k.

    ``lagged[k - 1]`` holds the earlier and the later row of each such pair.
    """

    lagged: list[tuple[IntArray, IntArray]]
    weights: Array

    @classmethod
    def of(cls, data: MixtureData, groups: Groups) -> Autoregressive:
        if (times := visit_times(data)) is None:
            raise NotApplicable(
                "correlation='ar1' needs the order of visits. Load the data with repeated=True, "
                "and with a time or a number as visit=."
            )
        rows, lagged = np.lexsort([times, groups.code]), []
        for lag in range(1, min(groups.sizes.max(), _LONGEST_LAG + 1)):
            same = groups.code[rows[:-lag]] == groups.code[rows[lag:]]
            lagged.append((rows[:-lag][same], rows[lag:][same]))
        return cls(lagged, data.weights)

    def estimate(self, residuals: Array) -> float:
        """Least squares on the pairs' products, whose sum of squares is a polynomial."""
        terms = np.zeros(2 * len(self.lagged) + 1)
        for lag, (earlier, later) in enumerate(self.lagged, 1):
            terms[lag] -= 2 * self.weights[later] @ (residuals[earlier] * residuals[later])
            terms[2 * lag] += self.weights[later].sum()
        squares = np.polynomial.Polynomial(terms)
        turning = squares.deriv().roots().real.clip(-_HIGHEST_CORRELATION, _HIGHEST_CORRELATION)
        return float(turning[squares(turning).argmin()])

    def decorrelated(self, values: Array, correlation: float) -> Array:
        (earlier, later), new = self.lagged[0], values.copy()
        new[later] = (values[later] - correlation * values[earlier]) / np.sqrt(1 - correlation**2)
        return new


def _structure(data: MixtureData, groups: Groups, asked: str | None) -> tuple[str, list[str]]:
    """The name of the working correlation, and any note on the choice."""
    if asked == "independence" or groups.sizes.max() == 1:
        return "independence", []
    if groups.is_constant(data.weights):
        return asked or "exchangeable", []
    # Any other would mix rows of different weight, and undo what the weights correct.
    if asked is not None:
        reason = UNEQUAL_WEIGHTS.format(group=groups.name, verb="must be")
        raise NotApplicable(f"{reason} Leave correlation= out.")
    return "independence", [UNEQUAL_WEIGHTS.format(group=groups.name, verb="is")]


def _informed_directions(design: CentredDesign, coefficients: Array) -> Array:
    """``[column, direction]``, without those in which only perfectly predicted rows move, as in a
    covariate's level without cases. A step along one would be boundless."""
    columns = design.columns
    variances, directions = linalg.eigh(
        design.information(columns @ coefficients), (columns.T * design.data.weights) @ columns
    )
    return directions[:, variances > _LEAST_VARIANCE]


def fit_gee(data: MixtureData, config: GeeConfig, intervals: bool) -> CorrelatedModel:
    groups = Groups.of(data)
    name, notes = _structure(data, groups, config.correlation)
    structure = Independence()
    if name == "exchangeable":
        structure = Exchangeable(groups)
    elif name == "ar1":
        structure = Autoregressive.of(data, groups)
    model = independent_fit(data, config, intervals)
    design, weights = CentredDesign.of(model.terms, data), data.weights
    coefficients, converged = design.centred(model.coefficients), False
    free = _informed_directions(design, coefficients)
    # The equations are the gradient of no objective, so there is nothing for a line search.
    for _ in range(_ITERATIONS):
        _, gradient, curvature = design.loss.derivatives(design.columns @ coefficients)
        deviation = np.sqrt(np.maximum(curvature / weights, 1e-300))
        pearson = -gradient / weights / deviation
        dispersion = max(np.average(pearson**2, weights=weights), 1e-300)
        correlation = structure.estimate(pearson / np.sqrt(dispersion))
        columns = structure.decorrelated(design.columns * deviation[:, None], correlation)
        residuals = weights * structure.decorrelated(pearson[:, None], correlation)[:, 0]
        inverse = free @ invert(free.T @ ((columns.T * weights) @ columns) @ free) @ free.T
        score = residuals @ columns
        if converged := bool(score @ inverse @ score < _TOLERANCE * dispersion):
            break
        coefficients = coefficients + inverse @ score
    variances = {"dispersion": dispersion}
    if name != "independence":
        variances["working_correlation"] = correlation
    model = attrs.evolve(
        model,
        coefficients=design.uncentred(coefficients),
        converged=converged,
        notes=(*model.notes, *notes),
        variances=variances,
        within_clusters=None if name == "independence" else name,
    )
    if not intervals:
        return model
    errors = design.errors(
        design.columns @ coefficients,
        inverse,
        dispersion,
        robust=True,
        scores=columns * residuals[:, None],
        df=sandwich_df(data, columns, weights, inverse, design.first_term),
    )
    return attrs.evolve(model, **errors)
