"""An additive model's errors, and the model whose intervals do not depend on the curves' shapes.

REML flattens a faint S-shape into a line, whose narrow interval then misses the quartile contrast.
So the interval model keeps REML's curves, and adds to each exposure the two bends of a four-knot
spline, barely shrunken. With information H, REML's penalty P and the bends' penalty Q,

    covariance = V (H + P) V,    V = (H + P + Q)^-1

which is the sampling variance, plus the smoothing bias that REML expects (Wood 2011).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, TypeVar

import attrs
import numpy as np

from mixhub.numerics import (
    CASES_FOR_FULL_MODEL,
    IDLE_EDF,
    NEARLY_SEPARATED,
    Array,
    BasisModel,
    CentredDesign,
    Smooth,
    Terms,
    bend_penalty,
    center_columns,
    determinant_slope,
    firth,
    informative_rows,
    invert,
    is_nearly_quadratic,
    root,
    sandwich_df,
    tolerable_share,
)

if TYPE_CHECKING:
    from scipy import sparse

    from mixhub.numerics import Mask

Fit = TypeVar("Fit", bound=BasisModel)

_SHORT_STEP = 1 / 3  # In a typical row's linear predictor, over which the loss is nearly quadratic.


class Penalised(NamedTuple):
    """An additive model's terms, their columns, and each penalty's diagonal over those."""

    terms: Terms
    design: CentredDesign
    roughness: sparse.csr_array

    def only(self, kept: Mask) -> Penalised:
        if kept.all():
            return self
        terms = self.terms.only(kept[self.design.first_term :])
        return Penalised(terms, self.design.only(kept), self.roughness[:, kept])


class Residuals(NamedTuple):
    """A fit ``eta [row]`` with ``edf`` effective parameters, from which errors are worked out."""

    eta: Array
    edf: float
    dispersion: float


class _Start(NamedTuple):
    """REML's fit with the bends at zero, where their penalty adds nothing to the ``slope`` of the
    penalised log likelihood. ``curvature`` is the rows' total."""

    coefficients: Array
    eta: Array
    slope: Array
    curvature: float


def with_errors(
    model: Fit,
    design: CentredDesign,
    residuals: Residuals,
    information: Array,
    inverse: Array,
    ridge: Array,
    covariance: Array,
) -> Fit:
    """``inverse`` is V and ``ridge`` P's diagonal; ``covariance`` is before any dispersion."""
    eta, edf, dispersion = residuals
    if not model.robust:
        covariance = dispersion * design.uncentred_covariance(covariance)
        return attrs.evolve(model, covariance=covariance)
    if not design.data.design.is_complex and design.loss.free_variance:
        errors = design.jackknife_errors(eta, inverse, dispersion, ridge)
        errors["df"] = model.df  # The lines': no effect rests on as few rows as a wiggle.
        return attrs.evolve(model, **errors)
    # Under a design only the influence is read, so it has to carry the smoothing bias.
    bread = _bread(covariance, information)
    if design.loss.free_variance:  # Many terms leave residuals smaller than the errors.
        bread *= np.sqrt(len(eta) / max(len(eta) - edf, 1))
    errors = design.errors(eta, inverse, dispersion, robust=True, bread=bread, df=model.df)
    return attrs.evolve(model, **errors)


def _bread(covariance: Array, information: Array) -> Array:
    """The symmetric matrix that turns scores of variance ``information`` into errors of this
    ``covariance``. The usual bread would leave out the smoothing bias."""
    half = root(covariance)
    shares, vectors = np.linalg.eigh(half @ information @ half.T)
    directions = half.T @ vectors
    return directions / np.sqrt(shares.clip(1e-10)) @ directions.T


def too_few_events(design: CentredDesign, edf: float) -> str | None:
    """A logistic fit still covers with few cases a term, but a partial likelihood stays biased."""
    cases = informative_rows(design.data)
    if design.loss.has_intercept or cases >= CASES_FOR_FULL_MODEL * edf:
        return None
    return f"{edf:.0f} or more effective terms are too many for an interval from {cases:,} events"


def interval_model(
    model: BasisModel, fitted: CentredDesign, residuals: Residuals, ridge: Array
) -> BasisModel:
    """The columns of ``model`` that ``ridge [column]`` leaves, and every exposure's bends."""
    used = fitted.squares(residuals.eta) >= IDLE_EDF * ridge
    bends = Smooth.bends(fitted.data)
    added = bends(fitted.data)
    center = np.r_[fitted.center[used], center_columns(added, intercept=False)]
    design = attrs.evolve(
        fitted, columns=np.hstack([fitted.only(used).columns, added]), center=center
    )
    del added  # As large as the data.
    none = np.zeros(len(bends.names))
    start, ridge = np.r_[fitted.centred(model.coefficients)[used], none], np.r_[ridge[used], none]
    eta = design.columns @ start
    information = design.information(eta)
    light = bend_penalty(design, information.diagonal(), len(bends.names))
    inverse = invert(information + np.diag(ridge + light))
    if reason := too_few_events(design, float(np.vdot(inverse, information))):
        return attrs.evolve(model, withheld=reason)
    terms = Terms(*model.terms.only(used[fitted.first_term :]).blocks, *bends.blocks)
    _, gradient, curvature = design.loss.derivatives(eta)
    here = _Start(start, eta, -gradient @ design.columns - ridge * start, curvature.sum())
    stepped = start + inverse @ here.slope
    if (kept := tolerable_share(light, terms, design, stepped, inverse, residuals.dispersion)) < 1:
        light *= kept
        inverse = invert(information + np.diag(ridge + light))
    coefficients, information, inverse, converged = _refit(
        design, here, information, inverse, ridge + light
    )
    refitted = BasisModel(
        terms=terms,
        covariate_names=model.covariate_names,
        has_intercept=model.has_intercept,
        link=model.link,
        coefficients=design.uncentred(coefficients),
        df=min(model.df, _cluster_df(design, ridge == 0, residuals.eta)),
        robust=model.robust,
        withheld=None if converged else NEARLY_SEPARATED,
        ties=model.ties,
    )
    of_bends = inverse[used.sum() :] * np.sqrt(light[used.sum() :, None])
    covariance = inverse - of_bends.T @ of_bends
    return with_errors(refitted, design, residuals, information, inverse, ridge, covariance)


def _cluster_df(design: CentredDesign, free: Mask, eta: Array) -> float:
    """An exposure that belongs to the cluster spends a cluster on each of its bends."""
    if not design.data.design.clustered:
        return np.inf
    design = design.only(free)
    curvature, inverse = design.loss.derivatives(eta)[2], invert(design.information(eta))
    return sandwich_df(design.data, design.columns, curvature, inverse, design.first_term)


def _refit(
    design: CentredDesign, here: _Start, information: Array, inverse: Array, ridge: Array
) -> tuple[Array, Array, Array, bool]:
    """The coefficients, the information, V, and whether the fit converged.

    One Newton step gets there, with Firth's correction where the likelihood has one. A long step
    gives way to the whole search: near separation, it can overshoot past zero.
    """
    loss, (start, eta, slope, curvature) = design.loss, here
    edf = 1 - ridge * inverse.diagonal()
    if loss.firth_weight and not is_nearly_quadratic(design.data, edf.sum()):
        precision = information + np.diag(ridge)
        correction = determinant_slope(loss, eta, design.columns, precision, edf)
        slope = slope + loss.firth_weight * correction
    step = inverse @ slope
    if not loss.firth_weight or step @ information @ step < _SHORT_STEP**2 * curvature:
        return start + step, information, inverse, True
    found = firth(design, start, ridge, tolerance=1e-2)
    if loss.has_intercept:  # A partial likelihood keeps the original, larger errors.
        information = found.local.information
        inverse = invert(information + np.diag(ridge))
    return found.point, information, inverse, found.converged
