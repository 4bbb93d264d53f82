"""A model that is linear in its terms, and its maximum-likelihood fit."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub.contract.errors import Unidentified, first_few
from mixhub.contract.labels import parameter_table
from mixhub.contract.tables import Wald
from mixhub.numerics.covariance import CentredDesign
from mixhub.numerics.pair_moments import paired_information
from mixhub.numerics.separation import fewest_separating, is_perfect, maximum_likelihood
from mixhub.numerics.small_sample import informative_rows

if TYPE_CHECKING:
    import xarray as xr

    from mixhub.contract.arrays import Array, IntArray
    from mixhub.contract.model import Model
    from mixhub.data.mixture import MixtureData, Rows
    from mixhub.numerics.newton import Solution
    from mixhub.numerics.terms import Terms

SANDWICH = "The outcome's variance is not as the model has it, so the errors are a sandwich."


class Separated(Unidentified):
    """An exposure's coefficient is infinite; if ``complete``, every row is predicted perfectly."""

    complete = False


@attrs.frozen(eq=False, kw_only=True)
class BasisModel:
    """Coefficients for the intercept (if any), the covariates and then ``terms``.

    The optional fields are those of ``mixhub.Model``. Subclass it to add your own.
    """

    terms: Terms
    covariate_names: tuple[str, ...]
    has_intercept: bool
    link: str
    coefficients: Array
    covariance: Array | None = None
    influence: Array | None = None
    df: float = np.inf
    robust: bool = False  # Whether the covariance is a sandwich.
    inference: Model | None = None
    withheld: str | None = None
    withheld_estimands: dict[str, str] = attrs.field(factory=dict)
    converged: bool = True
    notes: tuple[str, ...] = ()
    ties: str = "efron"
    quantile_groups: int = 4

    @property
    def names(self) -> tuple[str, ...]:
        intercept = ("(intercept)",) if self.has_intercept else ()
        return intercept + self.covariate_names + self.terms.names

    @property
    def term_columns(self) -> slice:
        """Where the terms' coefficients are."""
        return slice(self.has_intercept + len(self.covariate_names), None)

    @property
    def additive(self) -> bool:
        return not self.terms.uses_covariates

    @property
    def exposures_apart(self) -> bool:
        # A subclass that predicts in its own way may join what its terms keep apart.
        return self.terms.exposures_apart and type(self).predict is BasisModel.predict

    def predict(self, rows: Rows) -> Array:
        adjusting = self.coefficients[int(self.has_intercept) : self.term_columns.start]
        eta = self.terms.combine(rows, self.coefficients[self.term_columns])
        return (
            eta + rows.covariates @ adjusting + (self.coefficients[0] if self.has_intercept else 0)
        )

    def gradient(self, rows: Rows) -> Array:
        return self.terms.design(rows, intercept=self.has_intercept)

    def standard_errors(self, contrasts: Array | None = None) -> Array:
        """Of each coefficient, or of ``contrasts [contrast, column]`` of the last coefficients.
        They are NaN without a covariance."""
        if self.covariance is None:
            return np.full(len(self.names if contrasts is None else contrasts), np.nan)
        if contrasts is None:
            return np.sqrt(self.covariance.diagonal())
        own = slice(len(self.covariance) - contrasts.shape[1], None)
        return np.sqrt(((contrasts @ self.covariance[own, own]) * contrasts).sum(axis=1).clip(0))

    def wald(self, terms: slice = slice(None), *, adjusted: bool = True) -> Wald:
        """These of the terms' coefficients, for ``joint_p_value``. If ``adjusted``, the test
        allows for the noise in a sandwich."""
        assert self.covariance is not None
        own = np.arange(len(self.names))[self.term_columns][terms]
        covariance = self.covariance[np.ix_(own, own)]
        return Wald(self.coefficients[own], covariance, self.df, self.robust and adjusted)

    def summary(self) -> xr.Dataset:
        """A model without errors of its own takes its limits and tests from an ``inference`` model
        of the same terms, as ``refitted``."""
        full = self.inference
        if self.covariance is None and isinstance(full, BasisModel) and full.names == self.names:
            table = full.summary().rename(parameters="refitted")
            return parameter_table(self.names, self.coefficients).assign(table)
        return parameter_table(self.names, self.coefficients, self.standard_errors(), self.df)


def fit_basis(
    terms: Terms,
    data: MixtureData,
    *,
    intervals: bool = True,
    robust: bool | None = None,
    ties: str = "efron",
) -> BasisModel:
    """Fit ``terms`` and the covariates without a penalty, or raise ``Unidentified``.

    Errors are a sandwich if the data have a design. Otherwise ``robust`` decides, and by default
    the residuals do: overdispersion or unequal variances call for one. Pass ``context.intervals``:
    without them there is no covariance. A covariate's level without cases does not stop the fit.
    """
    width = model_width(terms, data)
    require_enough_rows(data, width)
    design = CentredDesign.of(terms, data, ties)
    loss, (model, solution) = design.loss, identified_fit(terms, design, ties)
    if not intervals:
        return model
    eta, scores, inverse = solution.eta, solution.scores, solution.inverse(overwrite=True)
    del solution  # Its information is as large as the covariance to come.
    dispersion = loss.dispersion(eta, width)
    errors, unequal = design.usual_errors(eta, inverse, dispersion, robust, scores=scores)
    if unequal:
        model = attrs.evolve(model, notes=(SANDWICH,))
    if loss.quadratic:
        errors["df"] = min(errors["df"], len(data) - width)
    return attrs.evolve(model, **errors)


def identified_fit(terms: Terms, design: CentredDesign, ties: str) -> tuple[BasisModel, Solution]:
    """The maximum of the design's likelihood, without errors, or else ``Unidentified``."""
    data, loss = design.data, design.loss
    solution = maximum_likelihood(design, paired_information(terms, design))
    model = BasisModel(
        terms=terms,
        covariate_names=data.covariate_names,
        has_intercept=loss.has_intercept,
        link=loss.link,
        coefficients=design.uncentred(solution.coefficients),
        converged=solution.converged,
        ties=ties,
    )
    _require_identified(solution, model, design)
    return model, solution


def model_width(terms: Terms, data: MixtureData) -> int:
    """The columns of a model of these terms, with the covariates and any intercept."""
    return (not data.outcome_kind.timed) + len(data.covariate_names) + len(terms.names)


def require_enough_rows(data: MixtureData, columns: int) -> None:
    """Raise ``Unidentified`` unless an unpenalised model of this width can be fitted."""
    available, what = len(data), "rows"
    if data.outcome_kind.timed:
        available, what = int(data.outcome.sum()), "events"
    if columns >= available:
        raise Unidentified(
            f"The model has {columns:,} terms but the data have only {available:,} {what}. "
            "Use fewer exposures or covariates, or a penalised method."
        )


def _require_identified(solution: Solution, model: BasisModel, design: CentredDesign) -> None:
    data = design.data

    def listed(columns: IntArray) -> str:
        return first_few((repr(model.names[i]) for i in columns), 5)

    if len(solution.aliased):
        raise Unidentified(
            f"{listed(solution.aliased)} cannot be told apart from the other terms: constant in "
            "these rows, or a combination of the others. Leave it out, or use a penalised method."
        )
    if (solution.diverging >= model.term_columns.start).any():
        culprits = fewest_separating(design, solution.diverging)
        subject = listed(culprits) if len(culprits) == 1 else f"a combination of {listed(culprits)}"
        rows, advice = "some rows", "Leave such an exposure out, or use a method that shrinks"
        if complete := is_perfect(solution):
            rows, advice = "every row", "Check that the outcome was not defined from the exposures"
        error = Separated(
            f"Separation: {subject} predicts {data.outcome_name!r} perfectly in {rows}, so the "
            f"effect has no finite estimate. {advice}."
        )
        error.complete = complete
        raise error
    if len(model.terms.names) >= (cases := informative_rows(data)):
        raise Unidentified(
            f"The exposures have {len(model.terms.names):,} terms but the data have only {cases:,} "
            "cases. Use fewer exposures, or a penalised method."
        )
