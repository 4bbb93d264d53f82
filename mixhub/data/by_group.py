"""Table 1 within the groups of one variable, with tests of whether they differ."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from mixhub.contract.errors import MixhubError, suggest
from mixhub.data import describe
from mixhub.data.association import Domain, Tested, compare_means, compare_shares
from mixhub.data.files.cells import label
from mixhub.data.small_cells import (
    FEWEST_SHOWN,
    head_count,
    hidden_cells,
    hidden_levels,
    observed,
    pooled_name,
)
from mixhub.numerics.percentiles import distinct_cuts, quantile

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, IntArray, Mask
    from mixhub.data.describe import Entry
    from mixhub.data.prepare.cohort import Sample
    from mixhub.data.prepare.preparation import Preparation

MOST_GROUPS = 50
_FEW_VALUES = 4  # A number with no more is grouped by its values.


class NoGroups(MixhubError):
    """A column gives too few groups that can be described, or too many."""


class Group(NamedTuple):
    """``members [row]``, whose values lie ``above`` one cut point and ``up_to`` the next."""

    name: str
    members: Mask
    above: float = np.nan
    up_to: float = np.nan


def table_one_by(preparation: Preparation, by: str) -> pd.DataFrame:
    sample = observed(preparation)
    found = list(describe.entries(preparation, sample))
    variables = {own[0].labels["variable"]: own for own in found}
    if not isinstance(by, str) or by not in variables:
        raise MixhubError(
            f"Table 1 cannot be split by {by!r}, which is not the outcome, a covariate or an "
            f"exposure. {suggest(by, variables)}"
        )
    groups = _groups(preparation, sample, variables[by])
    known = np.any([each.members for each in groups], axis=0)
    groups = _pooled([*groups, Group("(missing)", ~known)], sample.subject)
    code = np.where(known, np.argmax([each.members for each in groups], axis=0), np.nan)
    if not 2 <= len(np.unique(code[known])) <= MOST_GROUPS:
        raise NoGroups(
            f"Table 1 needs 2 to {MOST_GROUPS} groups of {FEWEST_SHOWN} or more people, which "
            f"{by!r} does not give. Choose another column."
        )
    rows: list[dict[str, Any]] = [
        {"group": name, "variable": by, "level": "", "role": "group"}
        | {"n": members.sum(), "percent": 100 * np.average(members, weights=sample.weights)}
        | {"people": head_count(members, sample.subject)}
        | {"above": above, "up_to": up_to, "test": ""}
        for name, members, above, up_to in groups
    ]
    domain = Domain.of(preparation.cohort.design, sample)
    within = [np.flatnonzero(each.members) for each in groups]
    weights = [sample.weights[members] for members in within]
    for own in found:
        name = own[0].labels["variable"]
        if name == by and np.isnan([(each.above, each.up_to) for each in groups]).all():
            continue
        parts = [[entry.among(members) for members in within] for entry in own]
        hidden = _hidden(parts)
        # With the margins, a p value would give a hidden cell away.
        tested = Tested() if hidden.any() or name == by else _test(preparation, own, code, domain)
        for by_group, withheld in zip(parts, hidden, strict=True):
            for group, part, weight, few in zip(groups, by_group, weights, withheld, strict=True):
                summary = describe.summary(part._replace(withheld=few), weight)
                rows.append({"group": group.name} | summary | tested._asdict())
    columns = ["by", "group", "variable", "level", "role", *describe.summaries(sample)]
    return pd.DataFrame(rows, columns=[*columns, "above", "up_to", "p_value", "test"]).assign(by=by)


def _groups(preparation: Preparation, sample: Sample, entries: list[Entry]) -> list[Group]:
    """A category's levels as Table 1 names them, a number's few values, or its quartiles."""
    labels, values, *_ = entries[0]
    name, outcome, options = labels["variable"], sample.outcome, preparation.options
    if name == outcome.name and (case := outcome.outcome_kind.case):
        sides = outcome.levels or (f"no {case}", case)
        return [Group(level, values == code) for code, level in enumerate(sides)]
    if len(entries) > 1:
        return [Group(each.labels["level"], each.values == 1) for each in entries]
    if len(distinct := np.unique(values[~np.isnan(values)])) <= _FEW_VALUES:
        return [Group(label(value), values == value) for value in distinct]
    # As quantile scores cut them: on the analysed scale, and with tied cut points merged.
    logged = labels["role"] == "exposure" and options.logged(name)
    values = np.log(values) if logged else values
    weights = sample.weights if options.weighted_quantiles else None
    edges = quantile(values, np.arange(5) / 4, weights)
    kept = np.flatnonzero(distinct_cuts(edges)) + 1
    cuts, ends = edges[kept], [0, *kept, 4]
    score = np.where(np.isnan(values), -1, np.searchsorted(cuts, values))
    shown = np.r_[np.nan, np.exp(cuts) if logged else cuts, np.nan]
    names = [f"Q{b}" if b == a + 1 else f"Q{a + 1}-Q{b}" for a, b in itertools.pairwise(ends)]
    return [Group(name, score == k, shown[k], shown[k + 1]) for k, name in enumerate(names)]


def _pooled(groups: list[Group], subject: IntArray | None) -> list[Group]:
    """The groups that have members, with the small ones pooled as small levels are."""
    groups = [each for each in groups if each.members.any()]
    sizes = np.array([head_count(each.members, subject) for each in groups])
    if not (hidden := hidden_levels(sizes)).any():
        return groups
    name = pooled_name([each.name for each in groups], sizes, "groups")
    members = np.any([groups[k].members for k in np.flatnonzero(hidden)], axis=0)
    return [*(groups[k] for k in np.flatnonzero(~hidden)), Group(name, np.asarray(members))]


def _hidden(parts: list[list[Entry]]) -> Mask:
    """``[entry, group]``: what describes a few people, alone or beside the overall table."""
    first = parts[0]
    if first[0].withheld:
        return np.ones((len(parts), len(first)), dtype=bool)
    if first[0].labels["level"]:
        others = [each._replace(values=1 - each.values) for each in first]
        levels = parts if len(parts) > 1 else [first, others]
        counts = np.array([[each.people for each in level] for level in levels])
        return hidden_cells(counts)[: len(parts)]
    sizes = np.array([each.people for each in first])
    hidden = np.array([each.singles_out for each in first]) & (sizes > 0)
    if hidden.sum() == 1 or 0 < sizes[hidden].sum() < FEWEST_SHOWN:
        hidden[np.where(hidden | (sizes == 0), np.inf, sizes).argmin()] = True
    return hidden[None]


def _test(preparation: Preparation, entries: list[Entry], group: Array, domain: Domain) -> Tested:
    labels, values, *_ = entries[0]
    name, options = labels["variable"], preparation.options
    if labels["level"]:
        level = np.arange(1, len(entries) + 1) @ np.array([each.values for each in entries])
        return compare_shares(level, group, domain)
    if name == options.time:  # It is censored, and its mean is no one's question.
        return Tested()
    if labels["role"] == "exposure":
        logged = options.logged(name)
    else:
        logged = options.log_outcome and name == options.outcome
    p_value, test = compare_means(np.log(values) if logged else values, group, domain)
    return Tested(p_value, f"{test}, on logs" if logged and test else test)
