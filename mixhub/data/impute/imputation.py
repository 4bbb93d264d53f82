"""Multiple imputation of missing values and non-detects: what the imputation model holds."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub.contract.errors import MixhubError
from mixhub.data.impute.chain import Chain, Column, Records
from mixhub.data.impute.two_level import SubjectChain, subjects_by_side
from mixhub.data.prepare.covariates import Encoding, indicators
from mixhub.numerics.follow_up import LifeTable
from mixhub.numerics.limits import require_memory

if TYPE_CHECKING:
    from collections.abc import Callable

    from mixhub.contract.arrays import Array, IntArray, Mask
    from mixhub.data.options import Options
    from mixhub.data.prepare.assays import Assays
    from mixhub.data.prepare.cohort import Sample
    from mixhub.data.prepare.covariates import Variable
    from mixhub.data.prepare.dilution import Dilution
    from mixhub.data.prepare.outcome import Outcome

MAX_IMPUTED_COLUMNS = 600
ROWS_PER_PREDICTOR = 5  # What each level of a modifier needs, to be imputed by itself.

_COPIES = 4  # As drawn, as prepared, stacked for percentiles, and as a method receives them.
_MOST_INDICATED = 20  # An outcome with more levels is ordered, and enters as a number.


def impute(
    sample: Sample,
    stratum: IntArray,
    dilution: Dilution,
    training: Mask,
    options: Options,
    count: int,
    rng: np.random.Generator,
) -> list[tuple[Array, Array]]:
    """Per imputation, prepared exposures ``[row, exposure]`` and covariates ``[row, variable]``.

    Only the ``training`` rows are learned from, and only their outcomes are read.
    """
    values = sample.covariate_values()
    encoding = Encoding.learn(sample.covariates, options.splines, values[training], None)
    columns = _exposures(sample.assays, dilution, options) + _covariates(encoding, values)
    width = len(sample.assays.names) + len(encoding.names)
    if width > MAX_IMPUTED_COLUMNS:
        raise MixhubError(
            f"Imputation is limited to {MAX_IMPUTED_COLUMNS} exposures and covariate columns, and "
            f"these data have {width:,}. Use fewer, or pass a list of ready imputations."
        )
    require_memory(
        _COPIES * count * len(sample) * width,
        f"{count} imputations of {len(sample):,} rows by {width} columns",
        "Give fewer imputations=, or missing='drop' if few rows are incomplete.",
    )
    if options.imputer == "random_forest":
        from mixhub.data.impute.forest import forest_imputation

        drawn = forest_imputation(columns, training, rng)[None]
    else:
        design, outcome, groupings = _context(sample, stratum, training, options)
        drawn = np.empty((count, len(sample), len(columns)))
        for rows in _parts(sample, columns, width, training, options):
            kind: Callable[..., Chain] = Chain
            if (group := _upper_level(sample, options)) is not None:
                kind = functools.partial(SubjectChain, subject=group[rows])
            chain = kind(
                [column.where(rows) for column in columns],
                design[rows],
                outcome[rows],
                [codes[rows] for codes in groupings],
                training[rows],
                rng,
            )
            for each in drawn:
                each[rows] = chain.draw()
    exposures = len(sample.assays.names)
    return [(each[:, :exposures], each[:, exposures:]) for each in drawn]


def _upper_level(sample: Sample, options: Options) -> IntArray | None:
    """``[row]``: the subject, or else the site or family, within which a model may compare rows."""
    if sample.subject is not None:
        return sample.subject
    if options.clusters and not (options.strata or options.matched or options.subject):
        return sample.unit
    return None


def _exposures(assays: Assays, dilution: Dilution, options: Options) -> list[Column]:
    prepared, columns = assays.prepared(dilution), []
    measured = zip(assays.names, assays, assays.corrected(dilution), strict=True)
    for j, (name, each, corrected) in enumerate(measured):
        if options.non_detects != "impute" or each.below is None:
            columns.append(Column(name, prepared[:, j], normal=bool(assays.logged[j])))
            continue
        logs = np.log(corrected)
        limit = np.where(each.below, logs + np.log(each.divisor), np.nan)
        seen = ~np.isnan(logs)
        records = Records(logs[seen], limit[seen], assays.subjects.row[seen])
        means = assays.subjects.mean(logs)
        columns.append(
            Column(name, means, normal=True, records=records, unlog=not assays.logged[j])
        )
    return columns


def _covariates(encoding: Encoding, values: Array) -> list[Column]:
    def expand(k: int, column: Array) -> Array:
        expanded = encoding.columns(k, column)
        if encoding.variables[k].name in encoding.splines:
            expanded[:, 0] = column  # The same span, with the variable itself first.
        return expanded

    return [
        Column(each.name, values[:, k], functools.partial(expand, k), len(each.levels or ()))
        for k, each in enumerate(encoding.variables)
    ]


def _context(
    sample: Sample, stratum: IntArray, training: Mask, options: Options
) -> tuple[Array, Array, list[IntArray]]:
    """Columns for the design and for the outcome, and the codes that group rows."""
    outcome = sample.outcome
    response = outcome.analysed(options)
    responses = [response]
    if 0 < len(outcome.categories) <= _MOST_INDICATED:
        responses = list(indicators(response, len(outcome.categories)).T)
    if outcome.outcome_kind.response.link == "log":
        responses.append(np.log1p(response))
    if outcome.person_time is not None:  # It plays the part of a cumulative hazard.
        responses += [outcome.person_time, np.log(outcome.person_time)]
    if outcome.outcome_kind.timed:
        responses.append(nelson_aalen(outcome, training))
    if (competing := sample.structure.get("competing")) is not None and competing[training].any():
        others = attrs.evolve(outcome, values=1.0 * (competing > 0))
        responses += [others.values, nelson_aalen(others, training)]
    if outcome.outcome_kind.timed and sample.subject is not None:
        # Then a subject's means hold their events and their hazard over all of follow-up.
        _, who, intervals = subjects_by_side(sample.subject, training)
        responses += [intervals[who] * each for each in responses]
    main = np.column_stack(responses)
    main = main - main[training].mean(axis=0)
    design = np.log(sample.weights)[:, None]
    design = design - np.median(design[training])
    # A weighted analysis, or one by level, is unbiased only if associations may vary likewise.
    crossed = [np.ones(len(sample)), design[:, 0]]
    for modifier in map(sample.covariate, options.modifiers):
        crossed += list(indicators(modifier.values, len(modifier.levels or ())).T)
    groupings = [stratum] if options.strata else []
    if options.clusters:
        groupings.append(sample.unit)
    if "matched" in sample.structure:
        groupings.append(sample.structure["matched"])
    if sample.baseline_strata is not None:
        groupings.append(sample.baseline_strata.values.astype(np.int64))
    products = [main * each[:, None] for each in crossed]
    if "visit" in sample.structure:
        products += _changes(sample, sample.covariate(str(options.visit)), main, training)
    return design, np.hstack(products), groupings


def _changes(sample: Sample, visit: Variable, outcome: Array, training: Mask) -> list[Array]:
    """Products of the outcome with the visit, so that imputation keeps effects on its change."""
    assert sample.subject is not None
    times = visit.values[:, None]
    if visit.levels is not None:
        times = indicators(visit.values, len(visit.levels))
    times = np.nan_to_num(times - np.nanmean(times[training], axis=0))
    _, who, sizes = subjects_by_side(sample.subject, training)
    means = np.column_stack([np.bincount(who, each) / sizes for each in outcome.T])
    departures = outcome - means[who]
    factors = outcome, departures, departures * sizes[who, None]
    return [each * time[:, None] for each in factors for time in times.T]


def nelson_aalen(outcome: Outcome, training: Mask) -> Array:
    """``[row]``: the training rows' cumulative hazard over each row's time at risk."""
    assert outcome.time is not None
    entry = np.full(len(training), -np.inf) if outcome.entry is None else outcome.entry
    table = LifeTable.of(outcome.time[training], outcome.values[training] > 0, entry[training])
    return table.nelson_aalen(outcome.time) - table.nelson_aalen(entry)


def _parts(
    sample: Sample, columns: list[Column], width: int, training: Mask, options: Options
) -> list[Mask]:
    """The modifiers' crossed levels, if each has the rows for models of its own; else all rows."""
    everyone = [np.ones(len(sample), dtype=bool)]
    if options.modifier is None:
        return everyone
    codes = np.column_stack([sample.covariate(name).values for name in options.modifiers])
    _, cell, sizes = np.unique(codes, axis=0, return_inverse=True, return_counts=True)
    if sizes.min() < ROWS_PER_PREDICTOR * width:
        return everyone
    levels = [cell.ravel() == code for code in range(len(sizes))]
    known = np.column_stack([~column.uncertain() & training for column in columns])
    enough = all(known[rows].sum(axis=0).min() >= ROWS_PER_PREDICTOR * width for rows in levels)
    return levels if enough else everyone
