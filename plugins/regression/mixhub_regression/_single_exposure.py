"""One adjusted regression per exposure, with false discovery control."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import xarray as xr
from scipy import special

import mixhub as mh
from mixhub.numerics import Array, BasisModel, Linear, Terms, fit_basis, joint_p_value, likelihood

from ._exposure_tables import SeparateModels, Tabulation

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ._options import SingleExposureConfig

_TOLERATED_EXCESS = 1.1  # Of Wald's statistic. It takes a test's level from 0.05 to 0.062.


@attrs.frozen(eq=False)
class SingleExposureModel(SeparateModels):
    """``lines`` each end in their exposure's slope. They are ``by_exposure`` too, unless those
    are splines."""

    lines: list[BasisModel]
    correction: str
    asked: Sequence[Any] = ()
    notes: Sequence[str] = ()

    def tables(self) -> Sequence[Any]:
        return self.asked

    def summary(self) -> xr.Dataset:
        names = [model.names[-1] for model in self.lines]
        table = mh.parameter_table(names, *np.transpose(list(map(_slope, self.lines))))
        p_values = table["parameters"].sel(stat="p_value").to_numpy()
        return self._with_q_values(table, p_values, names)

    def _with_q_values(
        self, table: xr.Dataset, p_values: Array, names: Sequence[str]
    ) -> xr.Dataset:
        from scipy.stats import false_discovery_control

        q_values = false_discovery_control(np.nan_to_num(p_values, nan=1), method=self.correction)
        table["q_value"] = "exposure", np.atleast_1d(q_values), {"pool": "median"}
        return table.assign_coords(exposure=list(names))


def _slope(model: BasisModel) -> Array:
    """The exposure's estimate, standard error and degrees of freedom."""
    return np.array([model.coefficients[-1], model.standard_errors()[-1], model.df])


def _lines(data: mh.MixtureData, config: SingleExposureConfig) -> list[BasisModel]:
    """A regression on each chemical's column, or on all its windows."""
    codes = data.chemical_codes
    columns = (np.flatnonzero(codes == j) for j in range(len(data.chemical_names)))
    return [
        fit_basis(Terms(Linear.of(data, own)), data, robust=config.robust, ties=config.ties)
        for own in columns
    ]


def fit_single_exposure(
    data: mh.MixtureData, config: SingleExposureConfig, intervals: bool
) -> SingleExposureModel:
    if data.windows is not None:
        return _by_chemical(data, config)
    # Selection needs the errors even where no interval is wanted.
    models = _lines(data, config)
    if config.robust is None and not data.design.is_complex:
        models = _no_surer_than_the_likelihood(models, data, config.ties)
    tabulation, shaped = Tabulation(data, config, models), models
    if config.quantiles and intervals:
        tabulation.add_groups(config.quantiles)
    if config.knots:
        shaped = tabulation.add_splines(config.knots)
    if tabulation.tables:
        tabulation.add_lines()
    return SingleExposureModel(
        shaped, models, config.correction, tabulation.tables, tabulation.notes
    )


@attrs.frozen(eq=False)
class ChemicalModels(SingleExposureModel):
    """Each model has all of a chemical's windows, whose slopes are tested together."""

    chemicals: tuple[str, ...] = ()

    def p_values(self) -> Array:
        return np.array([joint_p_value([model.wald()]) for model in self.lines])

    def summary(self) -> xr.Dataset:
        tables = [model.summary().isel(term=model.term_columns) for model in self.lines]
        return self._with_q_values(xr.concat(tables, "term"), self.p_values(), self.chemicals)


def _by_chemical(data: mh.MixtureData, config: SingleExposureConfig) -> ChemicalModels:
    if config.quantiles or config.knots:
        raise mh.NotApplicable(
            "quantiles= and knots= need one column for each exposure, and these data have "
            "windows=. Leave them out, or load one window."
        )
    models = _lines(data, config)
    return ChemicalModels(models, models, config.correction, chemicals=data.chemical_names)


def _no_surer_than_the_likelihood(
    models: list[BasisModel], data: mh.MixtureData, ties: str
) -> list[BasisModel]:
    """A few cases at the top of a skewed exposure can make Wald's test far too sure, in the very
    tail that selection rests on. Errors then widen until it agrees with the likelihood ratio."""
    loss = likelihood(data, ties)
    if loss.quadratic or loss.joint:
        return models
    null = loss.loss(fit_basis(Terms(), data, intervals=False, ties=ties).predict(data))

    def widened(model: BasisModel) -> BasisModel:
        estimate, se, _ = _slope(model)
        if model.robust or abs(estimate) < se:
            return model
        ratio = (estimate / se) ** 2 / max(2 * (null - loss.loss(model.predict(data))), 1e-6)
        if ratio < _TOLERATED_EXCESS:
            return model
        assert model.covariance is not None
        return attrs.evolve(model, covariance=ratio * model.covariance)

    return [widened(model) for model in models]


def select(model: SingleExposureModel, data: mh.MixtureData, fdr: float) -> xr.Dataset:
    """The exposures whose q-value is at most ``fdr``; importance is the Wald statistic's size."""
    summary = model.summary()
    if isinstance(model, ChemicalModels):
        size = -special.ndtri(np.nan_to_num(model.p_values(), nan=1).clip(1e-300) / 2)
        return mh.selection(data, summary["q_value"] <= fdr, size, fdr=fdr, by_chemical=True)
    estimate, se = summary["parameters"].sel(stat=["estimate", "se"]).to_numpy().T
    size = np.nan_to_num(np.abs(estimate / se))
    return mh.selection(data, summary["q_value"] <= fdr, size, fdr=fdr)
