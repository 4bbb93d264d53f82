"""Distributed lags as splines over time (Eilers and Marx 1996; Gasparrini et al. 2017).

link(mean) = covariates' lines + sum_jt lag_j(t) x_jt,    lag_j(t) = sum_k b_jk B_k(t)
minimise     loss + sum_j penalty_j * sum_k (b_jk - 2 b_j,k+1 + b_j,k+2) ** 2 / 2
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.linalg import block_diag

import mixhub as mh
from mixhub.numerics import (
    Array,
    BasisModel,
    CentredDesign,
    IntArray,
    Linear,
    Mapped,
    Spline,
    Terms,
    bias_reduced,
    choose_smoothing,
    fit_basis,
    given_smoothing,
    invert,
    newton,
)

if TYPE_CHECKING:
    import xarray as xr

    from ._options import DistributedLagConfig


@attrs.frozen(eq=False, kw_only=True)
class LagModel(BasisModel):
    """A slope for every window. ``edf`` and ``penalty`` are by chemical."""

    chemicals: tuple[str, ...]
    edf: Array
    penalty: Array
    dispersion: float

    def summary(self) -> xr.Dataset:
        table = super().summary().assign_coords(exposure=list(self.chemicals))
        return table.assign(lag_edf=("exposure", self.edf), lag_penalty=("exposure", self.penalty))


class Basis(NamedTuple):
    """``columns [window's column, term]`` and each term's ``chemical``."""

    columns: Array
    chemical: IntArray

    @classmethod
    def of(cls, data: mh.MixtureData, blocks: list[Array]) -> Basis:
        columns = np.empty((len(data.exposure_names), sum(each.shape[1] for each in blocks)))
        columns[np.argsort(data.chemical_codes, kind="stable")] = block_diag(*blocks)
        return cls(columns, np.repeat(np.arange(len(blocks)), [each.shape[1] for each in blocks]))

    def term(self, data: mh.MixtureData, kind: str) -> Mapped:
        names = (f"{data.chemical_names[j]} ({kind} {k})" for k, j in enumerate(self.chemical, 1))
        return Mapped(tuple(names), Linear.of(data), self.columns)


def _times(data: mh.MixtureData) -> list[Array]:
    """Each chemical's times, from 0 to 1."""
    assert data.windows is not None
    times, found = data.windows.times[data.windows.position], []
    for chemical in range(len(data.chemical_names)):
        own = times[data.chemical_codes == chemical]
        found.append((own - own[0]) / (np.ptp(own) or 1))
    return found


def _natural(times: Array, knots: int) -> Array:
    """``[time, term]``. With two knots this is a straight line."""
    if len(times) <= knots:
        return np.eye(len(times))
    return Spline.natural(np.linspace(0, 1, knots))(times)


def _bends(times: Array, count: int) -> Array:
    """``[time, term]``: what the B-splines add to a line, in terms whose squared coefficients sum
    to the penalty. The knots reach a thousandth beyond each end, as mgcv's do."""
    if len(times) < 3:
        return np.empty((len(times), 0))
    knots = -0.001 + 1.002 * np.arange(-3, count + 1) / (count - 3)
    splines = BSpline.design_matrix(times, knots, 3).toarray()
    bends, line = splines @ np.linalg.pinv(np.diff(np.eye(count), 2, axis=0)), _natural(times, 2)
    bends -= line @ np.linalg.lstsq(line, bends)[0]
    shapes, sizes, _ = np.linalg.svd(bends, full_matrices=False)
    return (shapes * sizes)[:, sizes > 1e-9 * sizes[0]]


def fit_distributed_lag(
    data: mh.MixtureData, config: DistributedLagConfig, intervals: bool
) -> LagModel:
    times = _times(data)
    free = Basis.of(data, [_natural(each, config.df or 2) for each in times])
    bends = Basis.of(data, [_bends(each, config.n_basis) for each in times])
    unpenalised = config.df is not None or not len(bends.chemical)
    # The limit of infinite smoothing: a start, and the check that the data identify the model.
    lines = fit_basis(Terms(free.term(data, "lag")), data, intervals=intervals and unpenalised)
    edf, penalty = np.bincount(free.chemical).astype(float), np.full(len(times), np.nan)
    if unpenalised:
        if intervals:
            lines = bias_reduced(lines, data) or lines
        dispersion = data.outcome_kind.likelihood(data).dispersion(
            lines.predict(data), len(lines.names)
        )
        return _by_window(lines, data, free.columns, edf, penalty, dispersion)

    terms = Terms(free.term(data, "lag"), bends.term(data, "bend"))
    design, first = CentredDesign.of(terms, data), len(lines.coefficients)
    bent, owner = np.unique(bends.chemical, return_inverse=True)
    roughness = sparse.csr_array((np.ones(len(owner)), (owner, first + np.arange(len(owner)))))
    start, settled = design.centred(np.r_[lines.coefficients, np.zeros(len(owner))]), True
    if config.penalty is None:
        penalty[bent], start, settled, *_ = choose_smoothing(design, roughness, start)
    else:
        penalty[bent] = given_smoothing(config.penalty, len(times), "each chemical")[bent]
    ridge = penalty[bent] @ roughness
    solution = newton(design.loss, design.columns, penalty=np.diag(ridge), start=start)
    inverse = invert(design.steadied(solution.information) + np.diag(ridge))
    used = 1 - ridge * inverse.diagonal()
    edf += np.bincount(bends.chemical, used[first:], len(times))
    dispersion = design.loss.dispersion(solution.eta, used.sum())
    model = attrs.evolve(
        lines,
        terms=terms,
        coefficients=design.uncentred(solution.coefficients),
        converged=lines.converged and settled and solution.converged,
    )
    if intervals:
        errors, _ = design.usual_errors(solution.eta, inverse, dispersion, None, ridge=ridge)
        if design.loss.quadratic:
            errors["df"] = min(errors["df"], max(len(data) - used.sum(), 1))
        model = attrs.evolve(model, **errors)
    basis = np.hstack([free.columns, bends.columns])
    return _by_window(model, data, basis, edf, penalty, dispersion)


def _by_window(
    model: BasisModel,
    data: mh.MixtureData,
    basis: Array,
    edf: Array,
    penalty: Array,
    dispersion: float,
) -> LagModel:
    """The same model in the windows' own slopes."""
    mapping = block_diag(np.eye(model.term_columns.start), basis)
    fields = attrs.asdict(model, recurse=False)
    fields |= {"terms": Terms(Linear.of(data)), "coefficients": mapping @ model.coefficients}
    if model.covariance is not None:
        fields["covariance"] = mapping @ model.covariance @ mapping.T
    if model.influence is not None:
        fields["influence"] = model.influence @ mapping.T
    return LagModel(
        **fields, chemicals=data.chemical_names, edf=edf, penalty=penalty, dispersion=dispersion
    )
