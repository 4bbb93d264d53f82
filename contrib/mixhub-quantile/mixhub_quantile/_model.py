"""Fits a quantile with statsmodels, and gives it errors that allow for unequal spread."""

import warnings

import attrs
import numpy as np
from mixhub import MixtureData, Unidentified
from mixhub.numerics import (
    Array,
    BasisModel,
    CentredDesign,
    Linear,
    Terms,
    effective_rows,
    fit_basis,
    invert,
    quantile,
    sandwich_df,
)
from scipy.stats import norm
from statsmodels.regression.quantile_regression import QuantReg, hall_sheather
from statsmodels.tools.sm_exceptions import ConvergenceWarning, IterationLimitWarning

_MOST_ITERATIONS = 5000
_ROWS_BEYOND = 10  # The quantile, for any interval; and at least two for each term.


@attrs.frozen(eq=False, kw_only=True)
class QuantileModel(BasisModel):
    target: str


def fit_quantile(data: MixtureData, q: float, *, intervals: bool) -> QuantileModel:
    terms = Terms(Linear.of(data))
    # Least squares refuses, by name, the columns that no quantile could tell apart either.
    mean = fit_basis(terms, data, intervals=False)
    design = CentredDesign.of(terms, data)
    residuals = data.outcome - mean.predict(data)
    if not (unit := float(np.average(np.abs(residuals), weights=data.weights))):
        raise Unidentified(f"The columns predict {data.outcome_name!r} exactly.")
    # The loss is linear in the residual, so a weight multiplies its row. statsmodels' tolerances
    # are absolute, so it is given residuals and orthogonal columns of size 1.
    weights = data.weights / data.weights.mean()
    basis, triangle = np.linalg.qr(weights[:, None] * design.columns / np.sqrt(len(data)))
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", IterationLimitWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        regression = QuantReg(weights * residuals / unit, basis * np.sqrt(len(data)))
        found = regression.fit(q, max_iter=_MOST_ITERATIONS)
    change = design.uncentred(unit * np.linalg.solve(triangle, found.params))
    model = QuantileModel(
        terms=terms,
        covariate_names=data.covariate_names,
        has_intercept=True,
        link="identity",
        coefficients=mean.coefficients + change,
        converged=bool(found.iterations < _MOST_ITERATIONS),
        target=f"quantile({q})",
    )
    return _with_errors(model, design, q, unit) if intervals else model


def _with_errors(
    model: QuantileModel, design: CentredDesign, q: float, unit: float
) -> QuantileModel:
    """Powell's (1991) sandwich. That of statsmodels gives every row the same density at its
    quantile, and so is wrong just where quantiles have different slopes."""
    data, columns, weights = design.data, design.columns, design.data.weights
    rows = effective_rows(weights)
    if rows * min(q, 1 - q) < (least := max(_ROWS_BEYOND, 2 * columns.shape[1])):
        reason = f"fewer than {least} rows lie beyond the quantile; choose a q nearer 0.5"
        return attrs.evolve(model, withheld=reason)
    residuals = data.outcome - model.predict(data)
    on_the_line = np.abs(residuals) < 1e-4 * unit
    if np.average(on_the_line, weights=weights) > 0.1 + columns.shape[1] / rows:
        return attrs.evolve(model, withheld="over a tenth of the outcomes are tied at the quantile")
    width = _bandwidth(residuals, weights, q, rows)
    density = weights * norm.pdf(residuals, scale=width)
    bread = design.uncentred(invert((columns.T * density) @ columns))
    levers = (weights[:, None] * columns) @ bread.T
    influence = levers * (q - (residuals < 0))[:, None]
    if not data.design.is_complex:
        covariance, df = q * (1 - q) * levers.T @ levers, float(len(data) - len(bread))
    else:
        inverse = invert((columns.T * weights) @ columns)
        covariance = data.sandwich(influence)
        df = sandwich_df(data, columns, weights, inverse, design.first_term)
    return attrs.evolve(model, covariance=covariance, influence=influence, df=df, robust=True)


def _bandwidth(residuals: Array, weights: Array, q: float, rows: float) -> float:
    """Hall and Sheather's (1988), moved from probabilities to the residuals' scale."""
    reach = min(hall_sheather(rows, q), 0.9 * min(q, 1 - q))
    spread = np.sqrt(np.cov(residuals, aweights=weights))
    low, high = quantile(residuals, [0.25, 0.75], weights)
    scale = min(spread, (high - low) / 1.349) or spread
    return float(scale * (norm.ppf(q + reach) - norm.ppf(q - reach)))
