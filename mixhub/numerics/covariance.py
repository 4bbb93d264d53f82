"""The errors of a model's coefficients: the one place for bread, influence and covariance.

With ``H`` the information plus any penalty, and ``U_i`` the score of row ``i``:

    influence_i = H^-1 U_i
    covariance  = dispersion * H^-1                    if the model's variances are trusted,
                = the design's variance of influence   if not (Huber 1967; Binder 1983).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypedDict

import attrs
import numpy as np

from mixhub.numerics.compiled import kernel
from mixhub.numerics.conditional import within_sets
from mixhub.numerics.likelihoods import Likelihood
from mixhub.numerics.separation import in_empty_cell
from mixhub.numerics.small_sample import sandwich_df
from mixhub.numerics.unequal_variances import (
    is_overdispersed,
    leverages,
    understates_errors,
    variance_shares,
)

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, Mask
    from mixhub.data.mixture import MixtureData
    from mixhub.numerics.terms import Terms

# Only sandwich errors need the rows' influence, which costs twice what the information does.
_MAX_UNUSED_INFLUENCE = 1000
_ROWS_AT_ONCE = 8192


class Errors(TypedDict):
    """The fields of a ``BasisModel`` that give it intervals."""

    covariance: Array
    influence: Array | None
    df: float
    robust: bool


@attrs.frozen(eq=False)
class CentredDesign:
    """``columns [row, column]``: the intercept, the covariates and some terms, less ``center``.

    Solvers work in these columns, and models report the coefficients of the original ones.
    """

    data: MixtureData
    loss: Likelihood
    columns: Array
    center: Array

    @classmethod
    def of(cls, terms: Terms, data: MixtureData, ties: str = "efron") -> CentredDesign:
        loss = data.outcome_kind.exact_likelihood(data, ties)
        columns = terms.design(data, intercept=loss.has_intercept)
        if data.matched is not None:  # What was matched on would pass for leverage.
            columns = within_sets(columns, data.matched)
        return cls(data, loss, columns, center_columns(columns, loss.has_intercept))

    @property
    def first_term(self) -> int:
        return self.loss.has_intercept + len(self.data.covariate_names)

    def only(self, kept: Mask) -> CentredDesign:
        """The ``kept [column]``, which include the intercept and the covariates."""
        if kept.all():
            return self
        columns = self.columns.compress(kept, axis=1)
        return attrs.evolve(self, columns=columns, center=self.center[kept])

    def uncentred(self, coefficients: Array) -> Array:
        return uncentred(coefficients, self.center, self.loss.has_intercept)

    def uncentred_covariance(self, covariance: Array) -> Array:
        return self.uncentred(self.uncentred(covariance).T)

    def centred(self, coefficients: Array) -> Array:
        return uncentred(coefficients, -self.center, self.loss.has_intercept)

    def steadied(self, information: Array) -> Array:
        """``information``, changed in place so that it can be inverted when a category has no
        cases. That leaves the category's own coefficient free, and should cost no other."""
        covariates = np.arange(self.first_term)
        information[covariates, covariates] *= 1 + 1e-10
        return information

    def information(self, eta: Array) -> Array:
        return self.steadied(self.loss.information(eta, self.columns))

    def squares(self, eta: Array) -> Array:
        """``[column]``: the information's diagonal, or for a profiled loss a little more."""
        return np.einsum("i,ij,ij->j", self.loss.derivatives(eta)[2], self.columns, self.columns)

    def needs_sandwich(
        self, eta: Array, inverse: Array, dispersion: float, levers: Array | None = None
    ) -> bool:
        """Whether the design, or the residuals at ``eta``, rule out the model's own errors.
        ``levers`` are ``columns @ inverse``, if that is at hand."""
        if self.data.design.is_complex or not self.loss.free_variance:
            return self.data.design.is_complex
        if not self.loss.quadratic and is_overdispersed(dispersion, len(eta)):
            return True
        _, gradient, curvature = self.loss.derivatives(eta)
        return understates_errors(
            self.columns,
            gradient,
            curvature,
            inverse,
            self.first_term,
            wary=not self.loss.quadratic,
            levers=levers,
        )

    def errors(
        self,
        eta: Array,
        inverse: Array,
        dispersion: float,
        *,
        robust: bool = False,
        ridge: Array | None = None,
        scores: Array | None = None,
        bread: Array | None = None,
        df: float | None = None,
        shrunken: bool = False,
    ) -> Errors:
        """Errors of the uncentred coefficients, from the ``inverse`` of ``H`` at ``eta [row]``.

        They are a sandwich under a design, or if ``robust``. Like ``inverse``, that allows for the
        bias of a penalty ``ridge [column]`` within ``H``.
        An estimator that is not the optimum at ``eta`` gives its own ``scores [row, column]``,
        ``bread`` or ``df``. One that a penalty keeps finite under separation is ``shrunken``.
        """
        data = self.data
        robust = robust or data.design.is_complex
        influence = None
        if robust or len(inverse) <= _MAX_UNUSED_INFLUENCE:
            half = self.uncentred(inverse)
            lever = (half if bread is None else self.uncentred(bread)).T
            if scores is None:  # In place, since they are as large as the design.
                influence = self.loss.scores(eta, self.columns)
                for rows in np.array_split(influence, 1 + len(influence) // _ROWS_AT_ONCE):
                    rows[:] = rows @ lever
            else:
                influence = scores @ lever
        if not robust:
            return self._own_errors(inverse, dispersion, influence, df)
        assert influence is not None
        if shrunken and (empty := in_empty_cell(data)).any():
            influence[empty] = np.sqrt(dispersion) * self._claimed_scores(eta)[empty] @ lever
        covariance = data.sandwich(influence)
        if ridge is not None:
            covariance += dispersion * (half * ridge) @ half.T
        if df is None:
            curvature = self.loss.derivatives(eta)[2]
            df = sandwich_df(data, self.columns, curvature, inverse, self.first_term)
        return Errors(covariance=covariance, influence=influence, df=df, robust=True)

    def _claimed_scores(self, eta: Array) -> Array:
        """``[row, column]``: scores of the size that the model expects. Where no exposed person is
        a case, the residuals shrink with the fitted risk, and a sandwich of them with those."""
        data, columns, curvature = self.data, self.columns, self.loss.derivatives(eta)[2]
        if not self.loss.has_intercept:
            sets = data.baseline_codes() if data.matched is None else data.matched
            columns = within_sets(columns, sets, curvature)
        return -np.sqrt(curvature * data.weights)[:, None] * columns

    def usual_errors(
        self, eta: Array, inverse: Array, dispersion: float, robust: bool | None, **given: Any
    ) -> tuple[Errors, bool]:
        """``errors``, with what is ``given``; or else the jackknife's and True, if neither
        ``robust`` nor a design decides and the residuals call for a sandwich."""
        if robust is not None or self.data.design.is_complex or not self.loss.free_variance:
            return self.errors(eta, inverse, dispersion, robust=bool(robust), **given), False
        # One product serves the test and the influence. It costs more than the rest of the fit.
        levers = self.columns @ inverse if len(inverse) <= _MAX_UNUSED_INFLUENCE else None
        if self.needs_sandwich(eta, inverse, dispersion, levers):
            del levers
            return self.jackknife_errors(eta, inverse, dispersion, given.get("ridge")), True
        if levers is None or any(given.get(name) is not None for name in ("scores", "bread")):
            return self.errors(eta, inverse, dispersion, **given), False
        levers[:, : int(self.loss.has_intercept)] -= levers @ self.center[:, None]
        levers *= -self.loss.derivatives(eta)[1][:, None]
        return self._own_errors(inverse, dispersion, levers, given.get("df")), False

    def _own_errors(
        self, inverse: Array, dispersion: float, influence: Array | None, df: float | None
    ) -> Errors:
        covariance = dispersion * inverse
        if self.loss.has_intercept:  # Uncentred in place, since it can be large.
            covariance[0] -= self.center @ covariance
            covariance[:, 0] -= covariance @ self.center
        return Errors(covariance=covariance, influence=influence, df=df or np.inf, robust=False)

    def jackknife_errors(
        self, eta: Array, inverse: Array, dispersion: float, ridge: Array | None = None
    ) -> Errors:
        """The sandwich for independent rows, with each residual as it would be were its row left
        out (HC3; MacKinnon and White 1985). The degrees of freedom are Satterthwaite's."""
        _, gradient, curvature = self.loss.derivatives(eta)
        left_out = -gradient / (1 - leverages(self.columns, curvature, inverse))
        shares = variance_shares(self.columns, curvature, inverse, self.first_term)
        df, scores = len(shares) / (shares**2).sum(), self.columns * left_out[:, None]
        return self.errors(eta, inverse, dispersion, robust=True, ridge=ridge, scores=scores, df=df)


def center_columns(design: Array, intercept: bool) -> Array:
    """Centre all but the intercept in place, leaving a constant exactly zero; return the means."""
    center = np.zeros(design.shape[1])
    _center(design, int(intercept), center)
    return center


def uncentred(values: Array, center: Array, intercept: bool) -> Array:
    """Coefficients ``[column, ...]`` of centred columns, for the columns as they were. Only the
    intercept changes, and ``-center`` changes it back."""
    values = values.copy()
    values[: int(intercept)] -= center @ values
    return values


@kernel
def _center(design: Array, start: int, center: Array) -> None:
    # Broadcasting over short rows is slow: it took a tenth of a Cox fit's time.
    for i in range(len(design)):
        for c in range(len(center)):
            center[c] += design[i, c] - design[0, c]
    for c in range(len(center)):
        center[c] = 0.0 if c < start else design[0, c] + center[c] / len(design)
    for i in range(len(design)):
        for c in range(len(center)):
            design[i, c] -= center[c]
