"""Mixed models: which random effects the data allow, and the errors of the coefficients."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub import NotApplicable, Unidentified
from mixhub.numerics import CentredDesign, invert, sandwich_df

from ._groups import CorrelatedModel, Groups, independent_fit, visit_times
from ._mixed_linear import fit_linear_mixed
from ._mixed_logistic import fit_logistic_mixed
from ._random_effects import MixedFit, RandomEffects

if TYPE_CHECKING:
    from mixhub import MixtureData
    from mixhub.numerics import Array

    from ._options import MixedConfig

TWO_VISITS = "No one has over two visits, so the model has a random intercept but no random slope."
CONDITIONAL = (
    "Effects are conditional on the {0}: they compare {0}s with the same random effects. Such odds "
    "ratios are further from 1 than the population-averaged ones of other methods."
)


def fit_mixed(data: MixtureData, config: MixedConfig, intervals: bool) -> CorrelatedModel:
    groups = Groups.of(data)
    _require_estimable(data, groups)
    model = independent_fit(data, config, intervals)
    design, notes = CentredDesign.of(model.terms, data), list(model.notes)
    start = design.centred(model.coefficients)
    columns, to_original = np.ones((len(data), 1)), np.eye(1)
    if config.slope and groups.sizes.max() <= 2:
        notes.append(TWO_VISITS)
    elif config.slope:
        if (times := visit_times(data)) is None:
            raise NotApplicable(
                f"A random slope needs the visits' times, and {data.visit_name!r} is a category. "
                "Give visit= a column of numbers, or use gee with slope=True."
            )
        mean, spread = times.mean(), times.std()
        columns = np.column_stack([columns, (times - mean) / spread])
        to_original = np.array([[1, -mean / spread], [0, 1 / spread]])
    random, linear = RandomEffects(groups, columns), design.loss.quadratic
    if linear:
        fit = fit_linear_mixed(design.columns, data.outcome, random, start, reml=config.reml)
    else:
        points = config.points or (15 if random.count == 1 else 7)
        fit = fit_logistic_mixed(design.columns, data.outcome, random, start, points, intervals)
        notes.append(CONDITIONAL.format(groups.name))
    variances = _named(to_original @ fit.relative @ to_original.T * fit.dispersion)
    if linear:
        variances["residual_variance"] = fit.dispersion
    model = attrs.evolve(
        model,
        coefficients=design.uncentred(fit.coefficients),
        converged=fit.converged,
        notes=tuple(notes),
        variances=variances | {"log_likelihood": fit.log_likelihood},
        within_clusters="random intercept" if random.count == 1 else "random slope",
        conditional_on=None if linear else groups.name,
    )
    return _with_errors(model, fit, design, random, config.robust) if intervals else model


def _require_estimable(data: MixtureData, groups: Groups) -> None:
    if groups.sizes.max() == 1 or len(groups) < 3:
        raise NotApplicable(
            "A mixed model needs at least three subjects or sites, some with several rows. Use glm."
        )
    if not groups.is_constant(data.weights):
        raise NotApplicable(
            f"A mixed model weights whole {groups.name}s, and weights= differs within them. Use "
            "gee or glm."
        )
    if groups.is_constant(data.outcome):
        raise Unidentified(
            f"{data.outcome_name!r} is the same in all of each {groups.name}'s rows, so a random "
            f"intercept would explain it all. Give each {groups.name} one row, or use glm."
        )


def _named(covariance: Array) -> dict[str, float]:
    variances = {"intercept_variance": covariance[0, 0]}
    if len(covariance) > 1:
        variances["slope_variance"] = covariance[1, 1]
        variances["intercept_slope_covariance"] = covariance[0, 1]
    return variances


def _with_errors(
    model: CorrelatedModel,
    fit: MixedFit,
    design: CentredDesign,
    random: RandomEffects,
    robust: bool,
) -> CorrelatedModel:
    """The model's own errors, unless the design has more to it than the groups."""
    assert fit.covariance is not None and fit.influence is not None
    data, influence = design.data, design.uncentred(fit.influence.T).T
    nested = len(np.unique(data.unit)) < len(random.groups)
    if not (robust or nested or data.design.is_survey):
        covariance = design.uncentred_covariance(fit.covariance)
        df = _between_within_df(fit, design, random)
        return attrs.evolve(
            model, covariance=covariance, influence=influence, df=df, models_clusters=True
        )
    # Rows that a random intercept alone would leave uncorrelated show how few units decide.
    groups = random.groups
    totals = groups.totals(fit.curvature)
    share = (1 - 1 / np.sqrt(1 + totals * fit.relative[0, 0])) / totals
    removed = groups.totals(design.columns * fit.curvature[:, None]) * share[:, None]
    columns, curvature = design.columns - removed[groups.code], fit.curvature * data.weights
    inverse = invert((columns.T * curvature) @ columns)
    df = sandwich_df(data, columns, curvature, inverse, design.first_term)
    covariance = data.sandwich(influence)
    return attrs.evolve(model, covariance=covariance, influence=influence, df=df, robust=True)


def _between_within_df(fit: MixedFit, design: CentredDesign, random: RandomEffects) -> float:
    """Satterthwaite's (1946) degrees of freedom, for the exposures' term that has the fewest.

    A coefficient's variance is part between groups and part within them, and each part is known
    with its own degrees of freedom, as in a split-plot analysis of variance.
    """
    groups, columns, curvature = random.groups, design.columns, fit.curvature
    inverse = invert(random.information(columns, curvature, fit.relative))
    own, crossed, whole = random.products(columns, curvature)
    # The ridge is for subjects with one visit, who have no slope of their own.
    slopes = np.linalg.solve(own + 1e-9 * own[:, :1, :1] * np.eye(random.count), crossed)
    hat = inverse @ (whole - random.summed(crossed, slopes))
    share = ((hat @ inverse).diagonal() / inverse.diagonal())[design.first_term :]
    within = len(columns) - np.minimum(groups.sizes, random.count).sum() - hat.trace()
    between = len(groups) - (len(hat) - hat.trace()) / random.count
    return float(1 / (share**2 / max(within, 1) + (1 - share) ** 2 / max(between, 1)).max())
