"""Zero-inflated regression (Lambert 1992), fitted by statsmodels.

A row is an extra zero with chance expit(z' g), and otherwise a count with mean exp(x' b). Effects
are on the overall mean, exp(x' b) / (1 + exp(z' g)), to which both parts contribute.
"""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import numpy as np
from scipy import linalg, special
from statsmodels.discrete import count_model, discrete_model
from statsmodels.tools.numdiff import approx_fprime

from mixhub import Note, Unidentified, parameter_table
from mixhub.numerics import Terms, fit_basis, invert, require_at_most

from ._linear import linear_terms
from ._negative_binomial import SANDWICH, fit_negative_binomial

if TYPE_CHECKING:
    import xarray as xr

    from mixhub import MixtureData, Rows
    from mixhub.numerics import Array, BasisModel

    from ._options import ZeroInflatedConfig

MAX_COLUMNS = 200  # The Hessian is numerical, and costs their square.
_LEVEL = 0.05
# Of a coefficient per standard deviation. One so uncertain is on its way to infinity.
_LARGEST_SE = 10.0
NO_EXTRA_ZEROS = "The counts show no extra zeros, so the model has no part for them."
CONSTANT_CHANCE = Note(
    "The data cannot say what the chance of an extra zero depends on, so it is the same for all.",
    "caution",
)


@attrs.frozen(eq=False, kw_only=True)
class ZeroInflatedModel:
    """``coefficients`` are the zero part's, for the first ``zero_columns`` of the intercept,
    covariates and exposures, and then the count part's, for all of them."""

    terms: Terms
    names: tuple[str, ...]
    zero_columns: int
    coefficients: Array
    covariance: Array
    influence: Array
    df: float
    theta: float
    notes: tuple[str, ...]
    link = "log"

    def parts(self, rows: Rows) -> tuple[Array, Array, Array]:
        """The design, the log odds of an extra zero, and the log mean of the other counts."""
        design, split = self.terms.design(rows, intercept=True), self.zero_columns
        zero, count = np.split(self.coefficients, [split])
        return design, design[:, :split] @ zero, design @ count

    def predict(self, rows: Rows) -> Array:
        _, log_odds, log_mean = self.parts(rows)
        return log_mean - np.logaddexp(0, log_odds)

    def gradient(self, rows: Rows) -> Array:
        design, log_odds, _ = self.parts(rows)
        chance = special.expit(log_odds)[:, None]
        return np.hstack([-chance * design[:, : self.zero_columns], design])

    def summary(self) -> xr.Dataset:
        names = [*(f"zero:{name}" for name in self.names[: self.zero_columns]), *self.names]
        se = np.sqrt(self.covariance.diagonal())
        return parameter_table(names, self.coefficients, se, self.df).assign(theta=self.theta)


class _Fit(NamedTuple):
    """statsmodels' ``parameters``: the zero part's, the count part's and any 1 / theta."""

    model: Any
    zero_columns: int
    parameters: Array
    log_likelihood: float


def fit_zero_inflated(
    data: MixtureData, config: ZeroInflatedConfig
) -> ZeroInflatedModel | BasisModel:
    terms, fixed = linear_terms(data), 1 + len(data.covariate_names)
    require_at_most(fixed + len(terms.names), MAX_COLUMNS, "terms", "Use negative_binomial")
    if config.distribution == "negative_binomial":
        overdispersed = fit_negative_binomial(data, config.robust, intervals=True)
        plain: BasisModel = overdispersed
        theta = overdispersed.theta
    else:
        plain, theta = fit_basis(terms, data, robust=config.robust), np.inf
    design = terms.design(data, intercept=True)
    # The optimiser needs columns of one size: coefficients = restore @ its parameters.
    restore = np.diag(np.r_[1, 1 / design[:, 1:].std(axis=0)])
    restore[0, 1:] = -design[:, 1:].mean(axis=0) * restore.diagonal()[1:]
    design, start = design @ restore, np.linalg.solve(restore, plain.coefficients)
    if np.isfinite(theta):
        start = np.r_[start, 1 / theta]

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # Whether the optimum is proper is judged here.
        constant = _fit(data, design, 1, np.r_[-1.0, start])
        gain = constant.log_likelihood - _plain_log_likelihood(data, design, start)
        # No inflation is on the edge of the model, which halves the test's p value.
        if 2 * gain < special.chdtri(1, 2 * _LEVEL) or data.outcome.all():
            return attrs.evolve(plain, notes=(NO_EXTRA_ZEROS, *plain.notes))
        wanted = {"all": len(restore), "covariates": fixed, "nothing": 1}[config.inflation]
        fit = _fit(data, design, wanted, np.insert(constant.parameters, [1] * (wanted - 1), 0))
        inverse, notes = _inverse_information(fit), list[str]()
        if inverse is None and wanted > 1:
            fit, inverse, notes = constant, _inverse_information(constant), [CONSTANT_CHANCE]
    if inverse is None:
        raise Unidentified(
            "The extra zeros cannot be told from the others, or a category has only zeros. Use "
            "negative_binomial, or fewer covariates."
        )
    split = fit.zero_columns
    restore = linalg.block_diag(restore[:split, :split], restore)
    own = slice(len(restore))
    influence = fit.model.score_obs(fit.parameters) @ inverse[:, own] @ restore.T
    model = ZeroInflatedModel(
        terms=terms,
        names=plain.names,
        zero_columns=split,
        coefficients=restore @ fit.parameters[own],
        covariance=restore @ inverse[own, own] @ restore.T,
        influence=influence,
        df=plain.df if data.design.is_complex else np.inf,
        theta=1 / fit.parameters[-1] if np.isfinite(theta) else np.inf,
        notes=tuple(notes),
    )
    if config.robust or data.design.is_complex:
        return attrs.evolve(model, covariance=data.sandwich(influence))
    if config.robust is None and _varies_too_much(model, data):
        return attrs.evolve(model, covariance=data.sandwich(influence), notes=(*notes, SANDWICH))
    return model


def _fit(data: MixtureData, design: Array, zero_columns: int, start: Array) -> _Fit:
    """A ``start`` that ends in 1 / theta asks for the negative binomial."""
    overdispersed = len(start) > zero_columns + design.shape[1]
    family = count_model.ZeroInflatedPoisson
    if overdispersed:
        family = count_model.ZeroInflatedNegativeBinomialP
    model = family(data.outcome, design, design[:, :zero_columns], exposure=data.time_at_risk)
    found = model.fit(start, method="bfgs", maxiter=500, gtol=1e-8, disp=False, skip_hessian=True)
    return _Fit(model, zero_columns, found.params, model.loglike(found.params))


def _plain_log_likelihood(data: MixtureData, design: Array, parameters: Array) -> float:
    family = discrete_model.Poisson
    if len(parameters) > design.shape[1]:
        family = discrete_model.NegativeBinomialP
    return family(data.outcome, design, exposure=data.time_at_risk).loglike(parameters)


def _inverse_information(fit: _Fit) -> Array | None:
    """None unless the fit is at a finite optimum."""
    information = -approx_fprime(fit.parameters, fit.model.score, centered=True)
    information = (information + information.T) / 2
    if not np.isfinite(information).all() or np.linalg.eigvalsh(information)[0] < _LARGEST_SE**-2:
        return None
    inverse, score = invert(information), fit.model.score(fit.parameters)
    return inverse if score @ inverse @ score < 1e-4 else None


def _varies_too_much(model: ZeroInflatedModel, data: MixtureData) -> bool:
    """Pearson's test, with the model's own variance."""
    _, log_odds, log_mean = model.parts(data)
    chance, count = special.expit(log_odds), data.time_at_risk * np.exp(log_mean)
    mean = (1 - chance) * count
    variance = mean * (1 + count * (chance + 1 / model.theta))
    pearson = ((data.outcome - mean) ** 2 / variance).sum()
    return bool(pearson > special.chdtri(max(len(data) - len(model.coefficients), 1), _LEVEL))
