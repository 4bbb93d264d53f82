"""The model behind the intervals, which must not owe their place to selection.

It is one ridge fit under the exact likelihood. Every line is in, barely shrunken, and so are every
exposure's bends. Other terms are in if the posterior finds them plausible.
"""

import attrs
import numpy as np
from scipy import sparse

from mixhub import MixtureData
from mixhub.numerics import (
    Array,
    BasisModel,
    CentredDesign,
    IntArray,
    Smooth,
    Solution,
    Terms,
    bend_penalty,
    informative_rows,
    invert,
    leverages,
    likelihood,
    newton,
    root,
    tolerable_share,
    within_sets,
)
from mixhub_spike_slab._calibration import MAX_LEVERAGE
from mixhub_spike_slab._dictionary import CURVE, LINEAR, PAIR, TIME, Columns
from mixhub_spike_slab._features import BEYOND
from mixhub_spike_slab._model import AveragedModel
from mixhub_spike_slab._posterior import Posterior
from mixhub_spike_slab._regression import Episode, Regression
from mixhub_spike_slab._subsample import Subsample

# A prior variance this many times an effect's square leaves it all but unshrunken.
_LOOSE = 25
# Where effects change with time, the dictionary's curves stand in for the bends. An active
# exposure's gets a prior variance of this many squared standard errors of a line, and the other
# exposures share those of so many curves. Both were set by simulation.
_CURVE_VARIANCE, _SPARE_CURVES = 6.0, 5
_PLAUSIBLE = 0.2
# With fewer rows, cases or events for each line and covariate, residuals say little about errors.
_ROWS_PER_TERM = 2
_DRAWS = 1000
# Of very many rows, so many give the standard errors to about a percent.
_SUBSAMPLE = 50_000


def with_inference(
    model: AveragedModel,
    posterior: Posterior,
    regression: Regression,
    ridge: Array,
    data: MixtureData,
    rng: np.random.Generator,
) -> AveragedModel:
    """``model`` with its intervals' source, or the reason for none. ``ridge`` is the penalty on
    the intercept and covariates."""
    terms, available = len(data.exposure_names) + len(data.covariate_names), informative_rows(data)
    if available < _ROWS_PER_TERM * terms:
        reason = (
            f"{available:,} informative rows are too few for {terms:,} exposures and covariates"
        )
        return attrs.evolve(model, withheld=reason)
    if len(posterior.dictionary.exposures) < len(data.exposure_names):
        return attrs.evolve(model, withheld="only a shortlist of the exposures is in the model")
    variance = _prior_variances(posterior, data.design.is_complex)[posterior.dictionary.term_of]
    kept = np.flatnonzero(variance)
    penalty = np.r_[ridge, posterior.quadratic.dispersion / variance[kept]]
    columns, timed = posterior.dictionary.columns.take(kept), posterior.dictionary.timed[kept]
    if not timed.any():
        steady = _steady(model, columns, penalty, posterior.quadratic.dispersion, data)
        return attrs.evolve(model, inference=steady)
    if data.design.is_complex:
        reason = "effects change with time, and that model has no design-based errors"
        return attrs.evolve(model, withheld=reason)
    fitted = np.r_[np.arange(len(ridge)), len(ridge) + kept]
    among_all = np.full(len(ridge) + len(variance), np.inf)
    among_all[fitted] = penalty
    point = regression.mode(among_all)[0][fitted]
    covariance = invert(regression.take(fitted).information(point) + np.diag(penalty))
    spread = root(covariance)
    deviations = rng.standard_normal((_DRAWS // 2, len(spread))) @ spread
    adjusting, own = np.hsplit(point + np.vstack([deviations, -deviations]), [len(ridge)])
    changing = attrs.evolve(
        model,
        columns=columns,
        timed=timed,
        mean=(point[: len(ridge)], point[len(ridge) :]),
        draws=(adjusting, sparse.csr_array(own)),
    )
    return attrs.evolve(model, inference=changing)


def _prior_variances(posterior: Posterior, design_based: bool) -> Array:
    """``[term]``; zero for one that is left out."""
    kind, members = posterior.dictionary.kind, posterior.dictionary.members
    active = np.r_[posterior.active.mean(axis=0), 1][members].min(axis=1)
    kept = (kind == LINEAR) | (posterior.probability > _PLAUSIBLE)
    kept |= (kind == PAIR) & (active > 0.5)
    if design_based:  # There a time term costs the interval, so it must be probable.
        kept &= (kind != TIME) | (posterior.probability > 0.5)
    elif np.mean(posterior.included @ (kind == TIME) > 0) > _PLAUSIBLE:
        kept |= (kind == TIME) & (active > 0.5)
    loose = np.where(kept, _LOOSE * (posterior.typical + posterior.mean_square), 0)
    if not kept[kind == TIME].any():
        return np.where(kind == CURVE, posterior.mean_square * kept, loose)
    count = posterior.active.shape[1]
    information = max(posterior.quadratic.information(count).diagonal().mean(), 1e-300)
    share = active.clip(min(_SPARE_CURVES / count, 1))
    curved = np.minimum(_CURVE_VARIANCE / information, _LOOSE * posterior.typical) * share
    curved += posterior.mean_square
    return np.where(kind == CURVE, curved, loose)


def _leverage_of_sets(
    columns: Array, curvature: Array, inverse: Array, matched: IntArray
) -> tuple[Array, Array]:
    """``[row]``: its matched set's leverage, and the share of an observation that the row is.

    Only differences within a set count, so m rows are m - 1 observations, which share the rows'
    leverages. Taken row by row, a pair would seem to have far less than it does.
    """
    own = leverages(within_sets(columns, matched, curvature), curvature, inverse, MAX_LEVERAGE)
    total = np.bincount(matched, own)[matched]
    size = np.bincount(matched)[matched]
    observations = (size - 1).clip(1)
    return (total / observations).clip(max=MAX_LEVERAGE), observations / size


def _steady(
    model: AveragedModel, columns: Columns, penalty: Array, dispersion: float, data: MixtureData
) -> BasisModel:
    """The fit where no effect changes with time, with sandwich errors."""
    # Values beyond an exposure's bounds get a slope of their own, or they would tilt the line.
    features, fixed = columns.features, model.adjustment.width
    bounded = np.flatnonzero(np.isfinite(features.bounds).any(axis=0))
    beyond = np.full((len(bounded), 3), -1)
    beyond[:, 0] = bounded * features.width + BEYOND
    factors = np.vstack([columns.factors, beyond])
    bends = Smooth.bends(data)
    terms = Terms(Columns(features, factors, np.zeros(len(factors))), *bends.blocks)
    penalty = np.r_[penalty, penalty[fixed + bounded], np.zeros(len(bends.names))]
    # A BasisModel has the covariates in their own units.
    penalty[int(model.adjustment.intercept) : fixed] /= (
        model.adjustment.transform.diagonal().clip(1e-100) ** 2
    )

    # Errors under a design need every row's influence.
    some = Subsample.whole(data) if data.design.is_complex else Subsample.of(data, _SUBSAMPLE)
    design = CentredDesign.of(terms, some.data)
    loss, coefficients = design.loss, design.loss.start(len(penalty))
    light = bend_penalty(design, design.squares(design.columns @ coefficients), len(bends.names))

    def fitted(ridge: Array, start: Array) -> tuple[Solution, Array]:
        found = newton(loss, design.columns, penalty=np.diag(ridge), start=start, tolerance=1e-6)
        return found, invert(found.information + np.diag(ridge))

    fit, inverse = fitted(penalty + light, coefficients)
    share = tolerable_share(light, terms, design, fit.coefficients, inverse, dispersion)
    penalty += share * light
    if share < 1:
        fit, inverse = fitted(penalty, fit.coefficients)
    scores, df = loss.scores(fit.eta, design.columns), None
    if not data.design.is_complex:
        curvature = loss.derivatives(fit.eta)[2] * some.chance
        if some.data.matched is None:
            hat = leverages(design.columns, curvature, inverse, MAX_LEVERAGE)
            free = np.ones(len(scores))
        else:
            hat, free = _leverage_of_sets(design.columns, curvature, inverse, some.data.matched)
        scores *= (np.sqrt(some.chance) / (1 - hat))[:, None]
        df = max(len(data) * free.mean() - (hat * free / some.chance).sum(), 1)
    errors = design.errors(fit.eta, inverse, 1.0, robust=True, scores=scores, df=df, shrunken=True)
    coefficients = fit.coefficients
    if some.data is not data:
        every_row = terms.design(data, intercept=loss.has_intercept)
        every_row -= design.center
        exact = Regression((Episode(likelihood(data), 0.0),), every_row, len(penalty))
        coefficients = exact.minimum(penalty, coefficients, lambda _: fit.information)
        errors["influence"] = None
    return BasisModel(
        terms=terms,
        covariate_names=data.covariate_names,
        has_intercept=loss.has_intercept,
        link=loss.link,
        coefficients=design.uncentred(coefficients),
        **errors,
    )
