"""The multiple-informant model (Sánchez et al. 2011).

    link(mean) = intercept_t + covariates' lines_t + sum_j slope_jt x_jt,    for each window t

Each window has its own regression, on that window's exposures and the covariates, among all who
have them. Stacking the fits' influence by person gives their joint covariance, as estimating
equations with independence would.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np

import mixhub as mh
from mixhub.numerics import Array, BasisModel, Linear, Terms, fit_basis, require_size

if TYPE_CHECKING:
    import xarray as xr

UNADJUSTED = (
    "Windows are not adjusted for each other, so a window's effect includes part of those of the "
    "windows that it is correlated with."
)


@attrs.frozen(eq=False)
class WindowModel:
    """One window's ``regression``, whose parameters lie at ``span`` among all the windows'."""

    regression: BasisModel
    span: slice
    covariance: Array
    influence: Array

    @property
    def link(self) -> str:
        return self.regression.link

    def predict(self, rows: mh.Rows) -> Array:
        return self.regression.predict(rows)

    def gradient(self, rows: mh.Rows) -> Array:
        gradient = np.zeros((len(rows), len(self.covariance)))
        gradient[:, self.span] = self.regression.gradient(rows)
        return gradient


@attrs.frozen(eq=False)
class InformantModel:
    by_window: list[WindowModel]
    terms: list[str]
    link: str
    df: float
    converged: bool
    notes: tuple[str, ...] = (UNADJUSTED,)

    def summary(self) -> xr.Dataset:
        estimates = np.concatenate([each.regression.coefficients for each in self.by_window])
        errors = np.sqrt(self.by_window[0].covariance.diagonal())
        return mh.parameter_table(self.terms, estimates, errors, self.df)


def fit_informants(data: mh.MixtureData) -> InformantModel:
    windows = data.windows
    assert windows is not None
    attended, fits, terms = windows.attended(np.isnan(data.exposures)).T, [], []
    for label, rows, columns in zip(windows.labels, attended, windows.visits(), strict=True):
        try:
            own = Terms(Linear.of(data, np.flatnonzero(columns)))
            fits.append(fit_basis(own, data.take(rows), robust=True))
        except mh.Unidentified as error:
            raise mh.Unidentified(f"In window {label}: {error}") from error
        terms += [f"{name} in window {label}" for name in fits[-1].names]
    require_size(len(data), len(terms))
    ends = np.cumsum([0, *(len(fit.names) for fit in fits)])
    spans, influence = list(map(slice, ends[:-1], ends[1:])), np.zeros((len(data), len(terms)))
    for fit, rows, span in zip(fits, attended, spans, strict=True):
        influence[rows, span] = fit.influence
    covariance = data.sandwich(influence)
    return InformantModel(
        [WindowModel(*each, covariance, influence) for each in zip(fits, spans, strict=True)],
        terms,
        fits[0].link,
        min(fit.df for fit in fits),
        all(fit.converged for fit in fits),
    )
