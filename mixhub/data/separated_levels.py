"""Levels of a covariate in which the outcome is always at a bound, as when none has a case.

Such a level's coefficient is infinite, and its rows say nothing about the exposures, whose effects
stay finite. If it is the reference level, the intercept and every other level's are infinite.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from mixhub.contract.arrays import Mask
    from mixhub.data.cohort_data import CohortData
    from mixhub.data.mixture import MixtureData


class SeparatedLevel(NamedTuple):
    """What to tell the reader, and the names of the ``terms`` that have no finite estimate.
    ``rows`` are the level's own, of ``covariate``."""

    note: str
    terms: tuple[str, ...]
    covariate: str
    rows: Mask


def extreme_rows(data: MixtureData) -> list[Mask]:
    """The outcome's ``extremes``, such as the rows that are not cases; none if it has no bounds."""
    kind = data.outcome_kind
    return list(kind.extremes(data).values()) if np.isfinite(kind.bounds[0]) else []


def separated_levels(data: CohortData) -> list[SeparatedLevel]:
    """Among the levels of each category, and the two values of each flag."""
    kind, found = data.outcome_kind, []
    if np.isinf(kind.bounds[0]):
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
