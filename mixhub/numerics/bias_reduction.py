"""Logistic and Cox fits with few cases a term.

Maximum likelihood then exaggerates every effect, and the mixture contrast adds the exaggerations
up. Firth's (1993) fit removes most of that, and is finite. With information H, it minimises

    loss - c * log(det(H)) / 2

where c is the likelihood's ``firth_weight``.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np
from scipy.linalg import blas, lapack

from mixhub.numerics.covariance import CentredDesign
from mixhub.numerics.descent import Minimum, descend
from mixhub.numerics.likelihoods import likelihood
from mixhub.numerics.linear import invert, root, solve
from mixhub.numerics.small_sample import has_few_cases

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array
    from mixhub.data.mixture import MixtureData
    from mixhub.numerics.basis_model import BasisModel
    from mixhub.numerics.likelihoods import Likelihood

_TOLERATED_BIAS = 0.4  # In standard errors. A 95% interval so far off centre still covers 93%.
IDLE_EDF = 1e-4  # A column with less is smoothed away, and only costs time.
_LONGEST_MOVE = 5.0  # Of a linear predictor, in one step.
NEARLY_SEPARATED = "the cases are too few, or too nearly separated, for so many terms"


class Expansion(NamedTuple):
    objective: float
    eta: Array
    gradient: Array  # [row]
    information: Array


def determinant_slope(
    loss: Likelihood, eta: Array, design: Array, precision: Array, edf: Array | None = None
) -> Array:
    """``[column]``: the slope of half the log determinant of ``precision``, the information plus
    any penalty. Columns with next to no ``edf`` add nothing to it, and are passed over."""
    used = np.ones(len(precision), bool) if edf is None else edf > IDLE_EDF
    precision, columns = precision[np.ix_(used, used)], design.compress(used, axis=1)
    factor, singular = lapack.dpotrf(precision)
    if singular:
        whitened = columns @ root(invert(precision)).T
    else:
        whitened = blas.dtrsm(1.0, factor, columns.T, trans_a=True, overwrite_b=True).T
    return loss.trace_gradient(eta, whitened) @ design / 2


def firth(
    design: CentredDesign, start: Array, ridge: Array, tolerance: float = 1e-10
) -> Minimum[Expansion]:
    """Firth's fit in the centred columns, under a further penalty ``ridge @ b**2 / 2``."""
    loss, columns, penalty = design.loss, design.columns, np.diag(ridge)

    def evaluate(coefficients: Array) -> Expansion:
        eta = columns @ coefficients
        value, gradient, information_here = loss.expansion(eta, columns)
        information = design.steadied(information_here())
        volume = loss.firth_weight * np.linalg.slogdet(information + penalty)[1]
        return Expansion(value + (ridge @ coefficients**2 - volume) / 2, eta, gradient, information)

    def step(coefficients: Array, here: Expansion) -> tuple[Array, float]:
        precision = here.information + penalty
        slope = loss.firth_weight * determinant_slope(loss, here.eta, columns, precision)
        slope -= here.gradient @ columns + ridge * coefficients
        move = solve(precision, slope)
        return move / max(1, np.abs(columns @ move).max() / _LONGEST_MOVE), slope @ move

    found = descend(evaluate, step, start, tolerance=tolerance)
    # The steps leave out the penalty's curvature, so the last digits can come slowly.
    remaining = found.move @ (found.local.information + penalty) @ found.move
    return found._replace(converged=found.converged or bool(remaining < 1e-4))


def bias_reduced(model: BasisModel, data: MixtureData) -> BasisModel | None:
    """Firth's fit of the terms of an unpenalised ``model``, or None where that one serves."""
    few = has_few_cases(data, len(model.names) - model.has_intercept - data.period_columns)
    if not few or likelihood(data).quadratic:
        return None
    design, own = CentredDesign.of(model.terms, data, model.ties), model.term_columns
    loss, start = design.loss, design.centred(model.coefficients)
    if not loss.firth_weight:
        return None
    eta = design.columns @ start
    information = design.information(eta)
    inverse = invert(information)
    # The first step undoes the bias, and this is its size in the worst contrast of exposures.
    bias = inverse[own] @ determinant_slope(loss, eta, design.columns, information)
    if bias @ solve(inverse[own, own], bias) < _TOLERATED_BIAS**2:
        return None
    found = firth(design, start, np.zeros(len(start)))
    reduced = attrs.evolve(
        model,
        coefficients=design.uncentred(found.point),
        withheld=None if found.converged else NEARLY_SEPARATED,
    )
    if not loss.has_intercept:  # A partial likelihood keeps the original, larger errors.
        return reduced
    eta, inverse = found.local.eta, invert(found.local.information)
    scores = loss.scores(eta, design.columns)
    scores -= scores.mean(axis=0)  # They no longer sum to zero.
    errors = design.errors(eta, inverse, 1.0, robust=model.robust, scores=scores, df=model.df)
    return attrs.evolve(reduced, **errors)
