"""Negative binomial regression: counts with mean mu and variance mu + mu^2 / theta (Lawless 1987).

At a given theta, its score and expected information are those of a Poisson regression with each
row's weight multiplied by theta / (theta + mu). So it has that one's errors, with rates
and sampling weights, which statsmodels' negative binomial does not take.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np
from scipy import optimize, special

from mixhub.numerics import BasisModel, CentredDesign, Likelihood, fit_basis, invert, newton

from ._linear import linear_terms

if TYPE_CHECKING:
    import xarray as xr

    from mixhub import MixtureData
    from mixhub.numerics import Array

# Beyond the upper limit, the variance is Poisson's for any count that a study meets.
_LOG_THETA_RANGE = np.log(1e-6), np.log(1e6)
NOT_OVERDISPERSED = "The counts vary no more than Poisson counts, so this is Poisson regression."
SANDWICH = "The counts' variance is not as the model has it, so the errors are a sandwich."


@attrs.frozen(eq=False, kw_only=True)
class NegativeBinomialModel(BasisModel):
    theta: float

    def summary(self) -> xr.Dataset:
        return super().summary().assign(theta=self.theta)


@attrs.frozen(eq=False)
class _Counts(Likelihood):
    """The likelihood of the log rate at one ``theta``, apart from what does not depend on the rate.

    Gamma functions are taken only at the ``distinct`` counts, whose weights are ``totals``.
    """

    time_at_risk: Array
    distinct: Array
    totals: Array
    theta: float = np.inf

    @classmethod
    def of_data(cls, data: MixtureData) -> _Counts:
        distinct, which = np.unique(data.outcome, return_inverse=True)
        state = Likelihood.of("count", data.outcome, data.weights).state
        return cls(state, data.time_at_risk, distinct, np.bincount(which, data.weights))

    def derivatives(self, eta: Array) -> tuple[float, Array, Array]:
        counts, theta, mean = self.state.outcome, self.theta, self.time_at_risk * np.exp(eta)
        loss = self.weights @ ((counts + theta) * np.log1p(mean / theta) - counts * eta)
        share = self.weights * theta / (theta + mean)
        return loss, share * (mean - counts), share * mean * (counts + theta) / (theta + mean)

    def best_theta(self, eta: Array) -> float:
        """Infinite if the likelihood rises all the way to Poisson's."""
        counts, weights, mean = self.state.outcome, self.weights, self.time_at_risk * np.exp(eta)

        def score(log_theta: float) -> float:
            theta = np.exp(log_theta)
            gammas = special.digamma(theta + self.distinct) - special.digamma(theta)
            by_row = np.log1p(mean / theta) + (counts - mean) / (theta + mean)
            return self.totals @ gammas - weights @ by_row

        if weights @ ((counts - mean) ** 2 - counts) <= 0 or score(_LOG_THETA_RANGE[1]) >= 0:
            return np.inf
        return float(np.exp(optimize.brentq(score, *_LOG_THETA_RANGE, xtol=1e-10)))


def fit_negative_binomial(
    data: MixtureData, robust: bool | None, intervals: bool
) -> NegativeBinomialModel:
    terms, counts = linear_terms(data), _Counts.of_data(data)
    # Poisson's fit is the start, and the check that the data identify the model.
    model = fit_basis(terms, data, intervals=False)
    design = CentredDesign.of(terms, data)
    coefficients = design.centred(model.coefficients)
    theta, converged = counts.best_theta(design.columns @ coefficients), False
    # The coefficients and theta are orthogonal, so taking turns soon settles.
    for _ in range(50):
        if converged or np.isinf(theta):
            break
        at_theta = attrs.evolve(counts, theta=theta)
        found = newton(at_theta, design.columns, start=coefficients, tolerance=1e-10)
        coefficients, theta = found.coefficients, counts.best_theta(found.eta)
        converged = found.converged and abs(np.log(theta / at_theta.theta)) < 1e-7
    if np.isinf(theta):
        model = fit_basis(terms, data, intervals=intervals, robust=robust)
        model = attrs.evolve(model, notes=(NOT_OVERDISPERSED, *model.notes))
    else:
        coefficients = design.uncentred(coefficients)
        model = attrs.evolve(model, coefficients=coefficients, converged=converged)
        if intervals:
            model = _with_errors(model, design, theta, robust)
    return NegativeBinomialModel(**attrs.asdict(model, recurse=False), theta=theta)


def _with_errors(
    model: BasisModel, design: CentredDesign, theta: float, robust: bool | None
) -> BasisModel:
    data, eta = design.data, model.predict(design.data)
    weights = data.weights * theta / (theta + data.time_at_risk * np.exp(eta))
    design = attrs.evolve(design, loss=design.loss.reweighted(weights))
    errors, unequal = design.usual_errors(eta, invert(design.information(eta)), 1.0, robust)
    return attrs.evolve(model, notes=(SANDWICH,) if unequal else model.notes, **errors)
