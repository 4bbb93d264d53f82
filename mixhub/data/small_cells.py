"""What a result may not say, because it would describe fewer than five people."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np

from mixhub.data.impute.ready import as_observed

if TYPE_CHECKING:
    from collections.abc import Sequence

    from mixhub.contract.arrays import Array, IntArray, Mask
    from mixhub.data.mixture import MixtureData
    from mixhub.data.prepare.cohort import Sample
    from mixhub.data.prepare.preparation import Preparation

FEWEST_SHOWN = 5  # A mean of fewer people comes too close to their own values.


def observed(preparation: Preparation) -> Sample:
    """The analysed rows without imputed values, which add no people to a level."""
    if preparation.ready:
        return as_observed(preparation.ready, preparation.options.modifiers)[0]
    return preparation.cohort.analysed()


def head_count(rows: Mask, subject: IntArray | None) -> int:
    """How many people these rows belong to. Without ``subject [row]``, each is one."""
    return int(np.count_nonzero(rows if subject is None else np.bincount(subject[rows])))


def level_counts(codes: Array, levels: int, subject: IntArray | None) -> IntArray:
    seen = ~np.isnan(codes)
    found = codes[seen].astype(int)
    if subject is not None:
        found = np.unique(subject[seen] * levels + found) % levels
    return np.bincount(found, minlength=levels)


def hidden_levels(counts: IntArray | Array) -> Mask:
    """The small levels, and the next smallest if the total would otherwise give them away."""
    hidden = counts < FEWEST_SHOWN
    if 0 < counts[hidden].sum() < FEWEST_SHOWN:
        hidden[np.where(hidden, np.inf, counts).argmin()] = True
    return hidden


def pooled_name(names: Sequence[str], counts: IntArray, what: str) -> str:
    """For the ``hidden_levels`` together. Only one that is not small itself is named."""
    named = itertools.compress(names, hidden_levels(counts) & (counts >= FEWEST_SHOWN))
    return " and ".join([*named, f"({what} of fewer than {FEWEST_SHOWN})"])


def hidden_cells(counts: Array) -> Mask:
    """``[level, group]``: a block that holds every small count, and that is large enough for the
    margins to give none of them away. A count of nought describes no one."""
    small = (counts > 0) & (counts < FEWEST_SHOWN)
    levels, groups = np.asarray(small.any(axis=1)), np.asarray(small.any(axis=0))

    def widened(chosen: Mask, lines: Array) -> bool:
        """Add the smallest further column, if one of the ``lines`` hides too little."""
        hidden = lines[:, chosen]
        exposed = ((hidden > 0).sum(axis=1) < 2) | (hidden.sum(axis=1) < FEWEST_SHOWN)
        exposed &= hidden.any(axis=1)
        spare = np.where(chosen, 0, lines[exposed].sum(axis=0))
        if spare.any():
            chosen[np.where(spare > 0, spare, np.inf).argmin()] = True
        return bool(spare.any())

    while widened(groups, counts[levels]) or widened(levels, counts.T[groups]):
        pass
    return np.outer(levels, groups)


def head_counts(members: Mask, data: MixtureData) -> Array:
    """``[1 or 2, ...]``: the people among ``members [..., row]``, and then any cases."""
    counted = [members, members & (data.outcome > 0)] if data.outcome_kind.case else [members]
    return np.apply_along_axis(head_count, -1, np.array(counted), data.subject)


def shown_sizes(counts: Array) -> Array:
    """The ``head_counts`` of one variable's levels, NaN where Table 1 withholds them."""
    people, *cases = counts
    small = hidden_levels(people)
    exposed = [hidden_cells(np.column_stack([people - ill, ill])).any(axis=1) for ill in cases]
    return np.where([small, *(small | each for each in exposed)], np.nan, counts)


def singles_out(values: Array, subject: IntArray | None) -> bool:
    """Whether only a few people have this number, or differ in it from everyone else."""
    known = ~np.isnan(values)
    if head_count(known, subject) < FEWEST_SHOWN:
        return True
    seen, whose = values[known], None if subject is None else subject[known]
    each = seen if whose is None else seen[np.unique(whose, return_index=True)[1]]
    # If all but a few share a value, it is among the first few.
    return any(0 < head_count(seen != value, whose) < FEWEST_SHOWN for value in each[:FEWEST_SHOWN])


def small_terms(preparation: Preparation, position: IntArray) -> list[str]:
    """The terms whose coefficients, in a fit to the rows at ``position``, describe a few people.

    Every level's coefficient is a comparison with the reference, and so is the intercept.
    """
    found: list[str] = []
    sample, rows = observed(preparation), np.flatnonzero(np.bincount(position))
    subject = None if sample.subject is None else sample.subject[rows]
    for each in sample.covariates:
        values, names = each.values[rows], preparation.encoding.names_of(each)
        if each.levels is None:
            found += [*names, "(intercept)"] if singles_out(values, subject) else []
            continue
        small = level_counts(values, len(each.levels), subject) < FEWEST_SHOWN
        if small[0]:
            found += [*names, "(intercept)"]
        else:
            found += [name for name, rare in zip(names, small[1:], strict=True) if rare]
    return list(dict.fromkeys(found))
