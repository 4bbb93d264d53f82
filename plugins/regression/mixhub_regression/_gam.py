"""Additive models: a penalised spline per exposure, and tensor products for pairs (Wood 2011).

link(mean) = covariates' lines + sum_j f_j(x_j) + sum_jk f_jk(x_j, x_k)
minimise     loss + sum_j smoothing_j * integral(f_j'' ** 2) / 2, and likewise for pairs
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub import MixhubError, Unidentified
from mixhub.numerics import (
    Array,
    BasisModel,
    CentredDesign,
    IntArray,
    Mask,
    Solution,
    Terms,
    cautious,
    choose_smoothing,
    fit_basis,
    given_smoothing,
    informative_rows,
    invert,
    newton,
)

from ._gam_intervals import Penalised, Residuals, interval_model, too_few_events, with_errors
from ._linear import linear_terms
from ._smooths import build_smooths

if TYPE_CHECKING:
    import xarray as xr
    from scipy import sparse

    from mixhub import MixtureData

    from ._options import GamConfig

# With fewer residual rows than this for each smoothing parameter, REML can explain the noise
# away, and its intervals then cover about half the time.
_ROWS_A_PENALTY = 3
FEW_ROWS = "There are few rows for so many smooths, so the residual variance is the linear model's."


@attrs.frozen(eq=False, kw_only=True)
class GamModel(BasisModel):
    """Coefficients for the intercept, the covariates, the unpenalised terms and then the wiggles.

    ``edf [smooth]`` counts each exposure's and then each pair's effective parameters, its line
    included. ``smoothing`` holds one parameter per exposure and then two per pair.
    """

    edf: Array
    smoothing: Array

    def summary(self) -> xr.Dataset:
        # A spline's own coefficients mean nothing one by one.
        every, first = super().summary(), self.term_columns.start
        table = every.isel(term=slice(first))
        smooths = every["term"].to_numpy()[first : first + len(self.edf)]
        pairs = len(self.smoothing) - len(self.edf)
        singles = len(self.edf) - pairs
        by_margin = np.full((len(self.edf), 2), np.nan)
        by_margin[:singles, 0] = self.smoothing[:singles]
        by_margin[singles:] = self.smoothing[singles:].reshape(pairs, 2)
        return table.assign(
            edf=("smooth", self.edf), smoothing=(("smooth", "margin"), by_margin)
        ).assign_coords(smooth=smooths, margin=["first", "second"])


def fit_gam(data: MixtureData, config: GamConfig, intervals: bool) -> GamModel:
    """Fit at the smoothing that REML chooses, and take intervals from a more flexible fit."""
    pairs, count = _pairs(data, config.pairs), len(data.exposure_names)
    smooths = build_smooths(data, pairs, config.n_basis)
    # The limit of infinite smoothing: a start, and the check that the data identify the model.
    unpenalised = linear_terms(data, pairs, config.covariate_pairs)
    lines = fit_basis(
        unpenalised, data, intervals=intervals, robust=config.robust, ties=config.ties
    )
    free, terms = len(lines.coefficients), Terms(*unpenalised.blocks, *smooths.blocks)
    whole = Penalised(terms, CentredDesign.of(terms, data, config.ties), smooths.padded(free))
    loss, penalties = whole.design.loss, whole.roughness.shape[0]
    start = whole.design.centred(np.r_[lines.coefficients, np.zeros(len(smooths.owner))])

    chosen, dispersion, kept = None, None, np.ones(len(start), bool)
    if config.penalty is not None:
        each = "each exposure and then two for each pair"
        smoothing = given_smoothing(config.penalty, penalties, each)
    else:
        if loss.quadratic and len(data) - free < _ROWS_A_PENALTY * penalties:
            dispersion = loss.dispersion(lines.predict(data), free)
        chosen = choose_smoothing(whole.design, whole.roughness, start, dispersion)
        smoothing, start, kept = chosen.values, chosen.coefficients[chosen.kept], chosen.kept
    terms, design, roughness = whole.only(kept)
    ridge = smoothing @ roughness
    known = None if chosen is None else chosen.information
    solution = _solve(design, ridge, start, known)
    if chosen is None and (len(solution.aliased) or not solution.converged):
        raise Unidentified("These splines need a larger penalty, or a smaller n_basis.")
    inverse = invert(design.steadied(solution.information) + np.diag(ridge))
    edf = 1 - ridge * inverse.diagonal()
    if chosen is not None:
        _require_not_separated(design, solution.eta, edf.sum() - data.period_columns)
    settled = lines.converged and (chosen is None or chosen.converged)
    model = GamModel(
        terms=terms,
        covariate_names=data.covariate_names,
        has_intercept=loss.has_intercept,
        link=loss.link,
        coefficients=design.uncentred(solution.coefficients),
        converged=settled and solution.converged,
        notes=(FEW_ROWS,) if dispersion else (),
        ties=config.ties,
        edf=1 + np.bincount(smooths.owner[kept[free:]], edf[free:], count + len(pairs)),
        smoothing=smoothing,
    )
    if not intervals:
        return model

    residual_df = max(len(data) - edf.sum(), 1) if loss.quadratic and not dispersion else np.inf
    dispersion = dispersion or loss.dispersion(solution.eta, edf.sum())
    robust = config.robust or data.design.is_complex
    if config.robust is None and design.needs_sandwich(solution.eta, inverse, dispersion):
        robust = True
    df = min(residual_df, lines.df) if robust else residual_df
    model = attrs.evolve(model, df=df, robust=robust)
    residuals = Residuals(solution.eta, edf.sum(), dispersion)
    model = with_errors(model, design, residuals, solution.information, inverse, ridge, inverse)
    if chosen is None:
        return model
    if not model.converged:
        return attrs.evolve(model, withheld="the smoothing did not converge")
    if reason := too_few_events(design, edf.sum()):
        return attrs.evolve(model, withheld=reason)
    if len(pairs):
        relaxed = _with_relaxed_pairs(model, whole, kept, residuals, solution.information, inverse)
        return attrs.evolve(model, inference=relaxed)
    return attrs.evolve(model, inference=interval_model(model, design, residuals, ridge))


def _solve(design: CentredDesign, ridge: Array, start: Array, known: Array | None) -> Solution:
    """The fit at this ``ridge``. The search's ``known`` information is exact if the loss is
    quadratic. Otherwise cases are very many, and one exact step from nearby leaves no error."""
    fit = functools.partial(newton, design.loss, design.columns, penalty=np.diag(ridge))
    if known is None or design.loss.quadratic:
        return fit(start=start, tolerance=1e-10, information=known)
    return fit(start=fit(start=start, information=known, iterations=1).coefficients, tolerance=0.1)


def _with_relaxed_pairs(
    model: GamModel,
    whole: Penalised,
    kept: Mask,
    residuals: Residuals,
    information: Array,
    inverse: Array,
) -> BasisModel:
    """A pair has no bends to fall back on, so for its interval it is smoothed less than by REML.
    ``information`` and ``inverse`` are those of the ``kept`` columns."""
    (terms, design, roughness), smoothing = whole, model.smoothing
    count = len(design.data.exposure_names)

    def relaxed(roughness: sparse.csr_array, inverse: Array) -> Array:
        return np.r_[smoothing[:count], cautious(smoothing, roughness, inverse)[count:]] @ roughness

    if not kept.all():  # The other columns come back. They are most of the work, and add terms.
        ridge = relaxed(roughness[:, kept], inverse)
        least_edf = (invert(information + np.diag(ridge)) * information).sum()
        if reason := too_few_events(design, least_edf):
            return attrs.evolve(model, withheld=reason)
        coefficients = np.zeros(len(kept))
        coefficients[kept] = model.coefficients
        model = attrs.evolve(model, terms=terms, coefficients=coefficients)
        inverse = invert(design.information(residuals.eta) + np.diag(smoothing @ roughness))
    return interval_model(model, design, residuals, relaxed(roughness, inverse))


def _require_not_separated(design: CentredDesign, eta: Array, edf: float) -> None:
    """With few cases, REML can smooth ever less until the curves pick out each one."""
    loss, cases = design.loss, informative_rows(design.data)
    if loss.firth_weight and (edf >= cases or (loss.separable and loss.deviance(eta) < edf)):
        raise Unidentified(
            f"Separation: with only {cases:,} cases, the splines can predict "
            f"{design.data.outcome_name!r} almost perfectly. Use fewer exposures or pairs, a fixed "
            "penalty, or a method with straight lines."
        )


def _pairs(data: MixtureData, wanted: bool | tuple[tuple[str, str], ...]) -> IntArray:
    if wanted is True:
        return data.pairs
    # A screen may have removed an exposure that the user loaded, and its pairs go with it.
    names, wanted = data.exposure_names, wanted or ()
    loaded = dict.fromkeys([*names, *data.loaded_exposures])
    if unknown := [name for pair in wanted for name in pair if name not in loaded]:
        raise MixhubError(
            f"pairs= names {unknown[0]!r}, which is not in the model. "
            f"Choose from: {', '.join(loaded)}."
        )
    listed = [[names.index(name) for name in pair] for pair in wanted if set(pair) <= set(names)]
    return np.unique(np.sort(np.array(listed, dtype=np.int64).reshape(-1, 2)), axis=0)
