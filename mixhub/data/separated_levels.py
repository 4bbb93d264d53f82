"""Levels of a covariate in which the outcome is always at a bound, as when none has a case.

Such a level's coefficient is infinite, and its rows say nothing about the exposures, whose effects
stay finite. If it is the reference level, the intercept and every other level's are infinite.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, Mask
    from mixhub.data.cohort_data import CohortData


class SeparatedLevel(NamedTuple):
    """What to tell the reader, and the names of the ``terms`` that have no finite estimate.
    ``rows`` are the level's own, of ``covariate``."""

    note: str
    terms: tuple[str, ...]
    covariate: str
    rows: Mask


def extreme_rows(data: CohortData) -> list[Array]:
    """``[row]`` for each of the outcome's ``extremes``, such as not being a case: 1 or 0. Then the
    same within each level of a modifier, with NaN for the other rows."""
    kind = data.outcome_kind
    if not kind.can_separate:
        return []
    extremes = kind.extremes(data).values()
    groups = [np.ones(len(data), bool), *map(data.in_level, range(len(data.levels)))]
    return [np.where(group, rows, np.nan) for group in groups for rows in extremes]


def separated_at(data: CohortData, covariates: Array) -> list[SeparatedLevel]:
    """The separated levels that one person with these ``covariates [column]`` is in."""
    found = []
    for level in separated_levels(data):
        own = list(data.covariate_columns[level.covariate])
        if (covariates[own] == data.covariates[level.rows.argmax(), own]).all():
            found.append(level)
    return found


def separated_levels(data: CohortData) -> list[SeparatedLevel]:
    """Among the levels of each category, and the two values of each flag."""
    kind, found = data.outcome_kind, []
    if not kind.can_separate:
        return []
    extremes = kind.extremes(data)
    for variable in data.preparation.encoding.variables:
        positions = data.covariate_columns.get(variable.name, ())
        columns = data.covariates[:, positions]
        names = [data.covariate_names[k] for k in positions]
        if variable.levels is not None:
            labels, codes = variable.levels, columns @ np.arange(1, len(positions) + 1)
        elif len(positions) == 1 and len(values := np.unique(columns)) == 2:
            labels, codes = tuple(f"{value:g}" for value in values), columns[:, 0] == values[1]
        else:
            continue
        for code, label in enumerate(labels):
            members = codes == code
            has = next((words for words, rows in extremes.items() if rows[members].all()), None)
            if has is None or not 0 < members.sum() < len(data):
                continue
            note = (
                f"Level {label!r} of {variable.name!r} has {has} ({members.sum():,} of "
                f"{len(data):,} rows). Its own effect cannot be estimated, and its rows say "
                "nothing about the exposures."
            )
            own = (names[code - 1],) if code else ("(intercept)", *names)
            found.append(SeparatedLevel(note, own, variable.name, members))
    return found
