"""New rows and covariate profiles in the user's units, prepared as the fitted rows were."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd

from mixhub.contract.errors import MixhubError, suggest
from mixhub.data.files.read import from_frame
from mixhub.data.files.table import Table
from mixhub.data.labels import with_level_labels
from mixhub.data.mixture import Rows
from mixhub.data.prepare.assays import Assays
from mixhub.data.prepare.covariates import commonest
from mixhub.data.prepare.subjects import Subjects
from mixhub.data.separated_levels import extreme_rows

if TYPE_CHECKING:
    from collections.abc import Mapping

    from mixhub.data.cohort_data import CohortData


def new_rows(data: CohortData, frame: pd.DataFrame, *, covariates: bool) -> Rows:
    if not isinstance(frame, pd.DataFrame):
        raise MixhubError(f"New rows must be a DataFrame, not {type(frame).__name__}.")
    learned, options = data.preparation, data.preparation.options
    table = with_level_labels(from_frame(frame, options), options).with_codes(options.missing_codes)
    # A flag without a limit changes no value, so new rows need not have one.
    needed = {*options.limits, *(options.exposures if options.non_detects == "half" else ())}
    flags = {k: v for k, v in options.below_limit.items() if k in needed or v in table.names}
    within = options.averaged_within
    subjects = Subjects.of(table, within if within in table.names else None)
    visits = learned.cohort.visits
    if visits is not None:
        subjects = Subjects.of(table, within)
    assays = Assays.read(
        table,
        data.chemical_names if visits else data.exposure_names,
        subjects,
        attrs.evolve(options, below_limit=flags),
        like=visits.assays if visits else learned.cohort.eligible.assays,
    )
    everyone = np.ones(len(subjects), dtype=bool)
    assays.require_positive(table, everyone, assays.logged, "Give it in the original units.")
    if visits is not None:
        assays = visits.spread(table, assays)
    exposures = assays.prepared(learned.dilution)[subjects.row]
    values, strata = np.tile(learned.encoding.typical, (len(table), 1)), None
    for k, each in enumerate(learned.encoding.variables if covariates else ()):
        collapse = subjects.mean if each.levels is None else subjects.first
        values[:, k] = collapse(each.like(table, options))[subjects.row]
    if (variable := learned.cohort.eligible.baseline_strata) is not None:
        strata = np.repeat(_commonest_stratum(data), len(table))
        if covariates:
            codes = variable.take(learned.cohort.included).like(table)
            exposures[np.isnan(codes)] = np.nan  # An integer code cannot say it is missing.
            strata = np.nan_to_num(codes).astype(np.int64)
    return Rows(
        exposures=exposures, covariates=learned.encoded(data, values), baseline_strata=strata
    )


def covariate_profile(data: CohortData, at: Mapping[str, Any]) -> Rows:
    learned = data.preparation
    values, strata = learned.encoding.typical.copy(), _commonest_stratum(data)
    variables = {each.name: each for each in learned.encoding.variables}
    if at and (baseline := learned.cohort.eligible.baseline_strata):
        variables.setdefault(baseline.name, baseline.take(learned.cohort.included))
    for name, value in at.items():
        if name not in variables:
            known = [*data.chemical_names, *variables]
            raise MixhubError(f"at= names {name!r}, which is not in use. {suggest(name, known)}")
        try:
            code = variables[name].like(Table(pd.DataFrame({name: [value]})))[0]
        except MixhubError:
            code = np.nan
        if np.isnan(code):
            levels = variables[name].levels
            advice = suggest(value, levels) if levels else "Give a number."
            raise MixhubError(f"at= cannot hold {name!r} at {value!r}. {advice}")
        if name == learned.options.baseline_strata:
            strata = np.array([int(code)])
            if not data.outcome[data.baseline_strata == code].any():
                raise MixhubError(f"at= cannot hold {name!r} at {value!r}, which has no events.")
        if (k := list(variables).index(name)) < len(values):
            values[k] = code
    return Rows(
        exposures=data.percentiles(0.5),
        covariates=learned.encoded(data, values[None]),
        baseline_strata=strata,
    )


def _commonest_stratum(data: CohortData) -> Any:
    strata = data.baseline_strata
    return (
        None if strata is None else np.array([commonest(strata, data.weights, extreme_rows(data))])
    )
