"""Tables that describe the participants. None holds a person's row."""

from __future__ import annotations

import html
import itertools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from mixhub.contract.errors import MixhubError
from mixhub.contract.labels import critical_value
from mixhub.data.association import Domain
from mixhub.data.prepare.covariates import Variable
from mixhub.data.small_cells import (
    FEWEST_SHOWN,
    head_count,
    hidden_levels,
    level_counts,
    observed,
    pooled_name,
    singles_out,
)
from mixhub.numerics.percentiles import quantile

if TYPE_CHECKING:
    from collections.abc import Iterator

    from mixhub.contract.arrays import Array, IntArray, Mask
    from mixhub.data.cohort_data import CohortData
    from mixhub.data.prepare.cohort import Cohort, Sample
    from mixhub.data.prepare.preparation import Preparation

SUMMARIES = ("n", "missing", "percent", "mean", "sd", "p25", "median", "p75")
_PERCENTILES = {"p5": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95}


class Entry(NamedTuple):
    """A number, or a level as an indicator. It is ``withheld`` if it describes a few people."""

    labels: dict[str, str]
    values: Array
    withheld: bool
    subject: IntArray | None

    def among(self, members: Mask | IntArray) -> Entry:
        subject = None if self.subject is None else self.subject[members]
        return self._replace(values=self.values[members], subject=subject)

    @property
    def people(self) -> int:
        """Those who have the level, or any value of the number."""
        counted = self.values == 1 if self.labels["level"] else ~np.isnan(self.values)
        return head_count(counted, self.subject)

    @property
    def singles_out(self) -> bool:
        return singles_out(self.values, self.subject)


def flow(cohort: Cohort) -> pd.DataFrame:
    reasons, remaining, lacking, people = zip(*cohort.flow, strict=True)
    columns = {
        "dropped": -np.diff(remaining, prepend=remaining[0]),
        "remaining": remaining,
        "by_column": [", ".join(f"{name} ({n:,})" for name, n in each) for each in lacking],
    }
    if cohort.eligible.subject is not None:
        columns["people"] = people
    return pd.DataFrame(columns, pd.Index(reasons, name="step"))


def _variables(preparation: Preparation, sample: Sample) -> Iterator[tuple[str, Variable]]:
    """Each variable, after its role."""
    exposures = zip(sample.assays.names, sample.assays.original(preparation.dilution), strict=True)
    outcome, kept = sample.outcome, preparation.exposure_names
    roles = {
        "outcome": [
            Variable(outcome.name, outcome.values, outcome.categories or None),
            *sample.times(preparation.options),
        ],
        "covariate": [*sample.covariates, *filter(None, [sample.baseline_strata])],
        "mediator": [*filter(None, [sample.mediator])],
        "exposure": [Variable(name, values) for name, values in exposures if name in kept],
    }
    for role, variables in roles.items():
        for each in {each.name: each for each in variables}.values():
            yield role, each


def entries(preparation: Preparation, sample: Sample) -> Iterator[list[Entry]]:
    """Each variable's entries. Levels that few of the analysed have are pooled, without their
    names, and alike in every table, so that no table can be subtracted from another."""
    seen = observed(preparation)
    analysed = _variables(preparation, seen)
    case = sample.outcome.outcome_kind.case
    for (role, each), (_, known) in zip(_variables(preparation, sample), analysed, strict=True):
        labels = {"variable": each.name, "level": "", "role": role}
        if each.levels is None:
            if case and each.name == sample.outcome.name:
                labels["level"] = sample.outcome.levels[1] if sample.outcome.levels else case
            elif role in ("covariate", "exposure") and _is_flag(each.values):
                labels["level"] = "1"
            yield [
                Entry(labels, each.values, singles_out(known.values, seen.subject), sample.subject)
            ]
            continue
        present = known.levels or ()
        people = dict(
            zip(present, level_counts(known.values, len(present), seen.subject), strict=True)
        )
        counts = np.array([people.get(level, 0) for level in each.levels])
        hidden = hidden_levels(counts)
        rows = {level: [code] for code, level in enumerate(each.levels) if not hidden[code]}
        if hidden.any():
            rows[pooled_name(each.levels, counts, "levels")] = np.flatnonzero(hidden).tolist()
        yield [
            Entry(
                labels | {"level": level},
                np.where(np.isnan(each.values), np.nan, np.isin(each.values, codes)),
                counts.sum() < FEWEST_SHOWN,
                sample.subject,
            )
            for level, codes in rows.items()
        ]


def _withheld_among(entries: list[Entry], members: Mask) -> Mask:
    """``[entry]``: those of one variable that would describe a few of these ``members``."""
    if len(entries) == 1:
        return np.array([entries[0].among(members).singles_out])
    counts = np.array([each.among(members).people for each in entries])
    # A count of nought describes no one, unless it helps to place the few.
    hidden = hidden_levels(counts)
    return hidden if counts[hidden].any() or not counts.any() else np.zeros_like(hidden)


def _moments(values: Array, weights: Array) -> tuple[int, float, float]:
    """The count, weighted mean and weighted variance of the values that are not missing."""
    seen = ~np.isnan(values)
    if (count := int(seen.sum())) < 2:
        return count, np.nan, np.nan
    if count < len(values):
        values, weights = values[seen], weights[seen]
    total = weights.sum()
    mean = (values * weights).sum() / total
    spread = (values - mean) ** 2 @ weights / total
    return count, float(mean), float(spread) * count / (count - 1)


def summary(entry: Entry, weights: Array) -> dict[str, Any]:
    """A row of Table 1."""
    labels, values, withheld, subject = entry
    count, mean, variance = _moments(values, weights)
    row: dict[str, Any] = {"n": count, "missing": len(values) - count}
    if withheld:
        row["n"] = np.nan if labels["level"] else count
    elif labels["level"]:
        row |= {"n": int(np.nansum(values)), "percent": 100 * mean}
    elif count:
        quartiles = quantile(values, [0.25, 0.5, 0.75], weights)
        row |= {"mean": mean, "sd": np.sqrt(variance)}
        row |= dict(zip(["p25", "median", "p75"], quartiles, strict=True))
    if subject is not None and not withheld:
        row["people"] = entry.people
    return labels | row


def summaries(sample: Sample) -> list[str]:
    """The columns of Table 1, in which ``n`` counts rows."""
    return [*SUMMARIES] if sample.subject is None else ["people", *SUMMARIES]


def table_one(preparation: Preparation) -> pd.DataFrame:
    sample = preparation.cohort.analysed()
    every = itertools.chain.from_iterable(entries(preparation, sample))
    rows = [summary(entry, sample.weights) for entry in every]
    return pd.DataFrame(rows, columns=["variable", "level", "role", *summaries(sample)])


def exclusions(preparation: Preparation) -> pd.DataFrame:
    cohort, rows = preparation.cohort, []
    # Unweighted, because a missing weight is one reason to be excluded.
    equal = np.ones(len(cohort.included))
    excluded = ~cohort.included
    for own in entries(preparation, cohort.eligible) if excluded.any() else ():
        for entry, few in zip(own, _withheld_among(own, excluded), strict=True):
            labels, values, withheld, _ = entry
            row: dict[str, Any] = {"statistic": "percent" if labels["level"] else "mean"}
            means, variances = [], []
            sides = ("included", cohort.included, withheld), ("excluded", excluded, few)
            for side, members, hidden in sides:
                count, mean, variance = _moments(values[members], equal[members])
                mean = np.nan if hidden else mean
                row |= {f"n_{side}": count, side: mean * (100 if labels["level"] else 1)}
                means.append(mean)
                variances.append(variance)
            spread = np.sqrt(np.mean(variances))
            difference = (means[0] - means[1]) / spread if spread > 0 else np.nan
            rows.append(labels | row | {"standardized_difference": difference})
    numbers = ["n_included", "included", "n_excluded", "excluded", "standardized_difference"]
    return pd.DataFrame(rows, columns=["variable", "level", "role", "statistic", *numbers])


def detection(cohort: Cohort) -> pd.DataFrame:
    sample = cohort.eligible.where(cohort.candidates)
    rows = [row | {"kept": kept} for row, kept in zip(_detection(sample), cohort.kept, strict=True)]
    shares = ["percent_detected", "weighted_percent_detected"]
    columns = ["measured", "missing", "undetected", *shares, "limit", "kept"]
    return pd.DataFrame(rows, pd.Index(sample.assays.names, name="exposure"), columns)


def _detection(sample: Sample) -> Iterator[dict[str, Any]]:
    assays = sample.assays
    weights = sample.weights[assays.subjects.row]
    for values, below, divisor, *_ in assays:
        measured = ~np.isnan(values)
        row: dict[str, Any] = {"measured": measured.sum(), "missing": (~measured).sum()}
        if below is not None and measured.any():
            detected = ~below[measured]
            row |= {
                "undetected": float((~detected).sum()),
                "percent_detected": 100 * detected.mean(),
                "weighted_percent_detected": 100 * np.average(detected, weights=weights[measured]),
                "limit": np.nan if detected.all() else np.median(values[below]) * divisor,
            }
        yield row


def exposure_table(preparation: Preparation) -> pd.DataFrame:
    sample, rows = observed(preparation), []
    assays, limits = sample.assays, preparation.options.limits
    domain = Domain.of(preparation.cohort.design, sample)
    found = zip(assays.names, _detection(sample), strict=True)
    detected = {name: row.get("weighted_percent_detected", np.nan) for name, row in found}
    originals = assays.original(preparation.dilution)
    for name, measured, values in zip(assays.names, assays, originals, strict=True):
        seen = ~np.isnan(values)
        row: dict[str, Any] = {"n": seen.sum(), "percent_detected": detected[name]}
        if measured.below is not None and measured.below.any():
            own = measured.values[measured.below] * measured.divisor
            row |= {"lowest_limit": np.nanmin(own), "highest_limit": np.nanmax(own)}
        elif isinstance(limits.get(name), float):
            row |= dict.fromkeys(["lowest_limit", "highest_limit"], limits[name])
        if not singles_out(values, sample.subject):
            percentiles = quantile(values, list(_PERCENTILES.values()), sample.weights)
            row |= dict(zip(_PERCENTILES, percentiles, strict=True))
            row |= _geometric_mean(values[seen], domain.where(seen))
        rows.append(row)
    columns = ["n", "lowest_limit", "highest_limit", "percent_detected"]
    columns += ["geometric_mean", "lower", "upper", *_PERCENTILES]
    return pd.DataFrame(rows, pd.Index(assays.names, name="exposure"), columns)


def _is_flag(values: Array) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def _geometric_mean(values: Array, domain: Domain) -> dict[str, float]:
    if (values <= 0).any():
        return {}
    mean, variance = domain.means(np.log(values)[:, None], np.ones((len(values), 1), dtype=bool))
    margin = critical_value(domain.df) * np.sqrt(variance.item())
    found = np.exp(mean.item() + margin * np.array([0, -1, 1]))
    return dict(zip(["geometric_mean", "lower", "upper"], found, strict=True))


def correlations(data: CohortData, method: str) -> pd.DataFrame:
    if method not in ("spearman", "pearson"):
        raise MixhubError(f"method must be 'spearman' or 'pearson', not {method!r}.")
    columns = data.exposures.T.copy()
    for column in columns if method == "spearman" else ():
        order = np.argsort(column)[: np.count_nonzero(~np.isnan(column))]
        ends = np.flatnonzero(np.diff(column[order], append=np.inf)) + 1
        tied = np.diff(ends, prepend=0)
        column[order] = np.repeat(ends - (tied - 1) / 2, tied)
    gaps = np.isnan(columns).any()
    found = pd.DataFrame(columns.T).corr().to_numpy() if gaps else np.corrcoef(columns)
    names = list(data.exposure_names)
    return pd.DataFrame(np.atleast_2d(found), pd.Index(names, name="exposure"), names)


def headline(data: CohortData) -> str:
    """The data in one line."""
    included = data.preparation.cohort.included
    dropped = len(included) - len(data) if len(data) == included.sum() else 0
    parts = [
        f"{len(data):,} rows" + (f" ({dropped:,} dropped)" if dropped else ""),
        "" if data.subject is None else f"{data.people:,} people",
        f"{data.kind} outcome {data.outcome_name!r}",
        f"{len(data.chemical_names)} exposures",
        "" if data.windows is None else f"{len(data.windows.labels)} windows",
        f"{len(data.covariate_names)} covariate columns",
        _design_in_brief(data),
        f"{data.imputations} imputations" if data.imputations > 1 else "",
    ]
    return ", ".join(filter(None, parts))


def _design_in_brief(data: CohortData) -> str:
    design, parts = data.design, []
    if data.matched is not None:
        parts.append(f"{len(np.unique(data.matched)):,} matched sets")
    if data.competing is not None:
        parts.append(f"{np.count_nonzero(data.competing):,} competing events")
    if data.subcohort is not None:
        parts.append(f"a subcohort of {data.subcohort.sum():,}")
    if design.is_survey:
        parts.append("survey design")
    elif design.clustered and not design.by_subject:
        parts.append("clustered")
    return ", ".join(parts)


def page(data: CohortData) -> str:
    """What a notebook shows."""
    listed = {"Exposures": data.chemical_names, "Covariates": data.preparation.options.adjusted_for}
    lines = [f"{role}: {', '.join(names)}" for role, names in listed.items() if names]
    items = "".join(f"<li>{html.escape(line)}</li>" for line in [*lines, *data.notes])
    title = f"<strong>{html.escape(repr(data)[1:-1])}</strong>"
    # The classes keep a notebook from typesetting names that hold dollar signs.
    classes = "tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}">{title}<ul>{items}</ul>{data.flow().to_html()}</div>'
