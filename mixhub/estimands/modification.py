"""Effects in each level of each modifier, and a test of whether they differ."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from mixhub.data.separated_levels import separated_at
from mixhub.data.small_cells import head_counts, shown_sizes
from mixhub.estimands.intervals import COVARIANCE, POSTERIOR, Estimates
from mixhub.estimands.pooling import rubin
from mixhub.estimands.spread import Tangents

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array
    from mixhub.contract.records import Estimand
    from mixhub.data.cohort_data import CohortData
    from mixhub.estimands.inquiry import Inquiry, Variable


def effects_by_level(inquiry: Inquiry, estimands: Sequence[Estimand]) -> dict[str, Variable]:
    """Effects from a separate fit in each level, at the pooled percentiles."""
    design, levels = inquiry.fit.fits[0].data.design, inquiry.fit.by_level
    (plan,) = inquiry.plans(estimands)
    shared = design.clustered or design.stratified or design.replicates is not None
    tangents = Tangents.BY_UNIT if shared else Tangents.FEW
    fitted = {
        position: inquiry.estimate(level, [plan], tangents)
        for position, (name, level) in enumerate(levels.items())
        if not isinstance(level, str) and _has_cases_where_held(inquiry, name, level.completed[0])
    }
    if not fitted:
        return {}
    sources = {each[0].interval.source for each in fitted.values()}
    aligned = shared and not sources & {POSTERIOR, COVARIANCE}
    modifiers: dict[str, list[int]] = {}
    for position, each in enumerate(inquiry.data.levels):
        modifiers.setdefault(each.modifier, []).append(position)
    variables = _sizes(inquiry.fit.completed, list(modifiers.values()))
    varied = [k for k in fitted if _every_exposure_varies(inquiry, k)]
    for name, contrast in plan.contrasts.items():
        tables = {k: inquiry.summarise(each, name, contrast).table for k, each in fitted.items()}
        missing = np.full_like(next(iter(tables.values())), np.nan)
        known = fitted.keys() if "exposure" in contrast.dims else varied
        stacked = np.array([tables[k] if k in known else missing for k in range(len(levels))])
        dims, values = inquiry.variable(stacked, contrast)
        inquiry.labels.update(contrast.labels)
        variables[f"{name}_by_level"] = ("level", *dims), values
        p_values = np.full((len(modifiers), *missing.shape[:-1]), np.nan)
        for p_value, positions in zip(p_values, modifiers.values(), strict=True):
            if compared := [fitted[k] for k in positions if k in known]:
                p_value[:] = modification_p_value(compared, name, aligned)
        dims, values = inquiry.variable(p_values[..., None], contrast)
        if len(modifiers) > 1:
            variables[f"{name}_modification_p"] = ("modified_by", *dims[:-1]), values[..., 0]
            inquiry.labels["modified_by"] = list(modifiers)
        else:
            variables[f"{name}_modification_p"] = dims[:-1], values[0, ..., 0]
    inquiry.labels.update(inquiry.data.level_coordinates())
    return variables


def _has_cases_where_held(inquiry: Inquiry, name: str, data: CohortData) -> bool:
    """If not, a caution says so: a risk of zero would pass for a certain lack of effect."""
    if inquiry.question.average or data.outcome_kind.relative:
        return True
    separated = separated_at(data, inquiry.settings.template.covariates[0])
    for each in separated:
        inquiry.cautions.append(
            f"No effect in level {name!r}: it has no cases, or only cases, where "
            f"{each.covariate!r} is held. Give at= another value."
        )
    return not separated


def _every_exposure_varies(inquiry: Inquiry, position: int) -> bool:
    """If not, a caution says so: a method that shrinks would take its effect there to be zero."""
    data = inquiry.fit.completed[0]
    constant = np.ptp(data.exposures[data.in_level(position)], axis=0) == 0
    if constant.any():
        inquiry.cautions.append(
            f"No joint effect in level {data.modifier_levels[position]!r}: "
            f"{data.exposure_names[constant.argmax()]!r} has one value there. Leave it out."
        )
    return not constant.any()


def _sizes(completed: Sequence[CohortData], modifiers: list[list[int]]) -> dict[str, Variable]:
    """Each level's people and cases, unweighted. An imputed level counts for no one."""
    sizes = []
    for positions in modifiers:
        members = np.all([[each.in_level(k) for k in positions] for each in completed], axis=0)
        sizes.append(shown_sizes(head_counts(members, completed[0])))
    named = zip(["level_rows", "level_cases"], np.hstack(sizes), strict=False)
    return {name: (("level",), counts) for name, counts in named}


def modification_p_value(levels: Sequence[Sequence[Estimates]], name: str, aligned: bool) -> Array:
    """Wald test, from estimates by level and imputation, that the levels share one effect.

    Levels are independent unless they share clusters. Then their deviations are ``aligned``
    cluster by cluster or resample by resample, and give the covariance between them.
    """
    shape = levels[0][0].estimate[name].shape
    everything = [each for level in levels for each in level]
    if len(levels) < 2 or not all(name in each.spread for each in everything):
        return np.full(shape, np.nan)
    count, imputations = len(levels), len(levels[0])
    # Both are [imputation, quantity, level].
    centres = np.array([[e.centre[name].ravel() for e in level] for level in levels])
    variances = np.array([[e.variance(name).ravel() for e in level] for level in levels])
    centres, variances = np.moveaxis(centres, 0, -1), np.moveaxis(variances, 0, -1)
    covariance = variances.mean(axis=0)[..., None] * np.eye(count)
    if aligned:
        stacked = np.array([[e.deviations(name) for e in level] for level in levels])
        stacked = stacked.reshape(*stacked.shape[:3], -1)
        covariance = np.einsum("amdq,bmdq->qab", stacked, stacked) / imputations
    if imputations > 1:
        spread = centres - centres.mean(axis=0)
        between = np.einsum("mqa,mqb->qab", spread, spread) / (imputations - 1)
        covariance = covariance + (1 + 1 / imputations) * between
    centre, _, df = rubin(centres, variances, min(each.interval.df for each in everything))
    differences = np.diff(np.eye(count), axis=0)
    gap, gap_covariance = centre @ differences.T, differences @ covariance @ differences.T
    wald = np.einsum("qa,qab,qb->q", gap, np.linalg.pinv(gap_covariance, hermitian=True), gap)
    # Korn and Graubard's (1990) adjustment, which tends to the chi-square test.
    df = df.min(axis=1).clip(max=1e9)
    left = df - count + 2
    p_value = special.fdtrc(count - 1, left, wald * left / df / (count - 1))
    return np.where((variances.mean(axis=0) > 0).all(axis=1), p_value, np.nan).reshape(shape)
