"""Intervals that do not depend on what the search happened to keep.

They come from a model with every main effect and every pair. Where the data can carry it, that is
fitted by maximum likelihood. Where they cannot, it is reached by one Newton step from the sparse
fit, under a prior that each of that fit's higher-order coefficients may be wrong by about as much
as a search can overlook. The prior's spread stays in the interval:

    step = (H + P)^-1 score,    covariance = dispersion * (H + P)^-1

for the information H at the sparse fit and the prior's precision P.
"""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub import Unidentified
from mixhub.numerics import (
    MAX_TERMS,
    Array,
    BasisModel,
    CentredDesign,
    IntArray,
    Terms,
    full_model,
    has_few_cases,
    informative_rows,
    invert,
    likelihood,
)

from ._features import FeatureProducts, Features, mains

if TYPE_CHECKING:
    from mixhub import MixtureData, Rows

    from ._model import InteractionModel

_FEW_TERMS = 500
_MAX_CELLS = 50_000_000
# Set by simulation: the most terms, as a share of the rows or cases. Beyond the first, the step
# under a prior is narrower than least squares; beyond the others, it was not seen to cover.
_SHARE_FOR_LEAST_SQUARES, _SHARE_FOR_COX, _SHARE_UNSHRUNKEN = 0.6, 0.75, 0.5
# Set by simulation. The prior's standard deviation, in standard errors of the term on its own: for
# terms up to the third degree, and for higher ones, which are overlooked a block at a time.
_OVERLOOKED, _OVERLOOKED_HIGHER = 3.0, 1.5
# Design-based errors have no room for a prior, so there it only keeps the step finite.
_FLAT = 30.0


@attrs.frozen(eq=False, kw_only=True)
class Corrected(BasisModel):
    """A sparse fit plus a correction, whose coefficients these are.

    The correction is good for contrasts but noisy row by row, which would inflate a Cox model's
    risk sets. So ``offset`` centres it on them, and the baseline hazard is the sparse fit's.
    """

    sparse: InteractionModel
    offset: float

    @property
    def baseline_model(self) -> InteractionModel:
        return self.sparse

    @property
    def additive(self) -> bool:
        return super().additive and self.sparse.additive

    def predict(self, rows: Rows) -> Array:
        return self.sparse.predict(rows) + super().predict(rows) + self.offset


def with_inference(model: InteractionModel, data: MixtureData, squares: bool) -> InteractionModel:
    """``model`` with the source of its intervals, or the reason why it has none."""
    if not model.converged:
        return attrs.evolve(model, withheld="the fit did not converge.")
    own = model.kept.base
    features = Features.of(data, data.weights, own.covariates, degree=own.width)
    products = _wide_products(model, features, data, squares)
    if len(products) > (limit := min(MAX_TERMS, _MAX_CELLS // len(data))):
        reason = (
            f"a valid interval needs all {len(products):,} terms in one model, and the limit for "
            f"these rows is {limit:,}. Use fewer exposures."
        )
        return attrs.evolve(model, withheld=reason)
    size, rows = len(data.covariate_names) + len(products), informative_rows(data)
    # Least squares is unbiased at any size; the other likelihoods overstate strong effects.
    exact = likelihood(data).quadratic and not data.design.is_complex
    if size <= rows * _SHARE_FOR_LEAST_SQUARES if exact else not has_few_cases(data, size):
        with contextlib.suppress(Unidentified):
            return attrs.evolve(model, inference=_full(model, features, products, data))
    unshrunken = len(data.covariate_names) + len(data.exposure_names)
    most = _SHARE_FOR_COX if data.outcome_kind.timed else np.inf
    most = _SHARE_UNSHRUNKEN if data.design.is_complex else most
    if size > rows * most or unshrunken > rows * _SHARE_UNSHRUNKEN:
        reason = (
            f"a valid interval needs all {size:,} terms in one model, too many for these data. "
            "Use fewer exposures, or a method without pairs."
        )
        return attrs.evolve(model, withheld=reason)
    return attrs.evolve(model, inference=_one_step(model, features, products, data))


def _wide_products(
    model: InteractionModel, features: Features, data: MixtureData, squares: bool
) -> IntArray:
    """Every main effect, linear ones first, and every pair's linear product. Curved pairs are
    there too: all if they are few, else those kept and those among the five leading exposures."""
    blocks, pairs = features.block(np.arange(features.n_exposures)), features.pairs(data)
    tensors = features.tensor(pairs)
    if tensors.size / 2 > min(informative_rows(data) / 10, _FEW_TERMS):
        importance = model.importance(data)[0]
        leading = np.argsort(-importance)[: min(5, np.count_nonzero(importance))]
        count = len(features.variables)
        kept = np.isin(np.sort(pairs) @ [1, count], model.parents @ [count, 1])
        curved = tensors[kept | np.isin(pairs, leading).all(axis=1), 1:]
    else:
        curved = tensors[:, 1:]
    squared = [squares and len(np.unique(exposure)) > 2 for exposure in data.exposures.T]
    parts = mains(blocks.T), blocks[squared][:, [0, 0]], tensors[:, 0], curved
    products = np.concatenate([part.reshape(-1, 2) for part in parts])
    present = np.r_[True, features.maps.any(axis=1).ravel()]
    return products[present[products].all(axis=1)]


def _full(
    model: InteractionModel, features: Features, products: IntArray, data: MixtureData
) -> BasisModel:
    """Products that add nothing, as those of exposures never found together, are left out."""
    terms = Terms(FeatureProducts.among(features, products))
    # Finding them costs as much as least squares, which says itself if there are any.
    if likelihood(data).quadratic:
        with contextlib.suppress(Unidentified):
            return full_model(terms, data, ties=model.ties)
    needed = terms.needed(data)
    needed[: features.n_exposures] = True
    return full_model(terms.only(needed), data, ties=model.ties)


def _one_step(
    model: InteractionModel, features: Features, products: IntArray, data: MixtureData
) -> Corrected:
    terms, eta = Terms(FeatureProducts.among(features, products)), model.predict(data)
    design = CentredDesign.of(terms, data, model.ties)
    loss, columns = design.loss, design.columns
    _, gradient, curvature = loss.derivatives(eta)
    degree = np.where(products > 0, (products - 1) % features.width + 1, 0).sum(axis=1)
    spread = np.where(degree <= 3, _OVERLOOKED, _OVERLOOKED_HIGHER)
    if data.design.is_complex:
        spread[:] = _FLAT
    spread = np.r_[np.full(model.term_columns.start, 1e4), np.where(degree > 1, spread, 1e4)]
    # At the mean curvature: a few rows with large counts must not narrow the prior.
    prior = curvature.sum() * (columns**2).mean(axis=0).clip(1e-12) / spread**2
    bread = inverse = invert(loss.information(eta, columns, curvature) + np.diag(prior))
    step, offset = -bread @ (gradient @ columns), 0.0
    if loss.separable and not data.design.is_complex:
        # A shrunken fit's risks are too near one half, which overstates the information.
        inverse = invert(loss.information(eta + columns @ step, columns) + np.diag(prior))
    dispersion = loss.dispersion(eta, len(model.coefficients))
    # The residuals are the sparse fit's, so the many terms here do not shrink a sandwich.
    df = None if data.design.is_complex else np.inf
    robust = design.needs_sandwich(eta, inverse, dispersion)
    errors = design.errors(
        eta, inverse, dispersion, robust=robust, ridge=prior, bread=bread, df=df, shrunken=True
    )
    if not loss.has_intercept:
        bias = _cox_bias(columns, curvature, bread)
        step -= bias
        errors["covariance"] += np.outer(bias, bias)  # About as much again is of higher order.
        offset = -curvature @ (columns @ step) / curvature.sum() - design.center @ step
    return Corrected(
        sparse=model,
        offset=offset,
        terms=terms,
        covariate_names=model.covariate_names,
        has_intercept=model.has_intercept,
        link=model.link,
        coefficients=design.uncentred(step),
        ties=model.ties,
        **errors,
    )


def _cox_bias(design: Array, curvature: Array, inverse: Array) -> Array:
    """The first-order bias of the step, which would overstate effects by several percent.

    A row's curvature is its cumulative hazard H, which falls as its residual rises: their
    covariance is ``-E[H^2] / 2``. The step therefore leans on the rows that failed early.
    """
    design = design - curvature @ design / curvature.sum()
    levers = design @ inverse
    return (np.einsum("ij,ij->i", levers, design) * curvature**2 / 2) @ levers
