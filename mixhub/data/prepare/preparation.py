"""The steps that learn from rows: dilution, imputation, knots, typical values and percentiles."""

from __future__ import annotations

import json
from collections import Counter
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd

from mixhub.contract.errors import MixhubError
from mixhub.data.cohort_data import CohortData, Level
from mixhub.data.impute.ready import as_observed, require_alike
from mixhub.data.prepare.covariates import Encoding
from mixhub.data.prepare.given_dilution import given_dilution
from mixhub.data.separated_levels import extreme_rows
from mixhub.numerics.percentiles import Percentiles

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from mixhub.contract.arrays import Array, IntArray, Mask
    from mixhub.data.options import Options
    from mixhub.data.prepare.cohort import Cohort, Sample
    from mixhub.data.prepare.dilution import Dilution

DEFAULT_IMPUTATIONS = 20


@attrs.frozen(eq=False)
class Source:
    """The paths or DataFrames that were loaded, and how. A pickle leaves DataFrames behind."""

    tables: list[Any] | None
    reload: Callable[..., CohortData]

    def __reduce__(self) -> tuple[Any, ...]:
        heavy = any(isinstance(each, pd.DataFrame) for each in self.tables or ())
        return Source, (None if heavy else self.tables, self.reload)


@attrs.frozen(eq=False)
class Preparation:
    """What ``load`` read, and what was learned from it or from a split's training rows.

    ``ready`` are the user's imputations. ``imputations`` is how many complete data sets the rows
    give, and ``pending`` says that these data are not yet one of them.
    """

    options: Options
    source: Source
    cohort: Cohort
    index: pd.Index
    exposure_names: tuple[str, ...]
    labels: dict[str, str]
    dilution: Dilution
    encoding: Encoding
    ready: tuple[Sample, ...]
    imputes: bool
    pending: bool

    @property
    def imputations(self) -> int:
        if not self.imputes or self.options.imputer == "random_forest":
            return 1
        return len(self.ready) or self.options.imputations or DEFAULT_IMPUTATIONS

    def completed(self, data: CohortData, rng: np.random.Generator) -> list[CohortData]:
        if not self.pending:
            return [data]
        everyone = np.ones(len(data), dtype=bool)
        if not self.ready:
            return self._imputed(data, self.cohort.analysed(), everyone, rng, self.imputations)
        dilutions = [each.assays.learn(self._rows(data, everyone)) for each in self.ready]
        exposures = [s.assays.prepared(d) for s, d in zip(self.ready, dilutions, strict=True)]
        covariates = [each.covariate_values() for each in self.ready]
        filled = self._filled(data, everyone, dilutions[0], exposures, covariates)
        return [
            attrs.evolve(each, **_responses(sample, self.options, data.position))
            for each, sample in zip(filled, self.ready, strict=True)
        ]

    def split(
        self, data: CohortData, held_out: Mask, rng: np.random.Generator, count: int
    ) -> list[tuple[CohortData, CohortData]]:
        training = ~held_out
        if self.ready:
            sample, known = as_observed(self.ready, self.options.modifiers)
            training, held_out = training & known[data.position], held_out & known[data.position]
        else:
            sample = self.cohort.analysed()
        if not training.any():
            raise MixhubError("The split leaves no rows to train on. Hold out fewer.")
        if self.imputes:
            parts = self._imputed(data, sample, training, rng, count)
        else:
            dilution = sample.assays.learn(self._rows(data, training))
            exposures = None if sample.assays.urine is None else [sample.assays.prepared(dilution)]
            parts = self._filled(data, training, dilution, exposures, [sample.covariate_values()])
        return [(each.take(training), each.take(held_out)) for each in parts]

    def _rows(self, data: CohortData, chosen: Mask) -> Mask:
        """A mask over ``data``, as one over all the analysed rows."""
        return np.bincount(data.position[chosen], minlength=len(self.index)) > 0

    def _imputed(
        self, data: CohortData, sample: Sample, training: Mask, rng: np.random.Generator, count: int
    ) -> list[CohortData]:
        from mixhub.data.impute.imputation import impute

        rows = self._rows(data, training)
        dilution = sample.assays.learn(rows)
        stratum = self.cohort.design.stratum[sample.unit]
        if sample.mediator is not None:  # It is imputed as a last covariate would be.
            sample = attrs.evolve(sample, covariates=(*sample.covariates, sample.mediator))
        drawn = impute(sample, stratum, dilution, rows, self.options, count, rng)
        exposures, values = zip(*drawn, strict=True)
        if sample.mediator is None:
            return self._filled(data, training, dilution, exposures, values)
        filled = self._filled(data, training, dilution, exposures, [v[:, :-1] for v in values])
        return [
            attrs.evolve(each, mediator_values=own[data.position, -1])
            for each, own in zip(filled, values, strict=True)
        ]

    def _filled(
        self,
        data: CohortData,
        training: Mask,
        dilution: Dilution,
        exposures: Sequence[Array] | None,
        covariates: Sequence[Array],
    ) -> list[CohortData]:
        """``data`` with each set of complete values, which are over all the analysed rows."""
        count, rows = len(covariates), data.position
        counted = training & data.representative
        columns = np.array([self.exposure_names.index(k) for k in data.exposure_names], dtype=int)
        matrices = [each[np.ix_(rows, columns)] for each in exposures or ()] or [data.exposures]
        weighted = data.percentiles.weights is not None
        weights = np.tile(data.weights[counted], count) if weighted else None
        stacked = np.vstack([each[rows[training]] for each in covariates])
        representative = np.tile(counted[training], count)
        extremes = [np.tile(each[training], count) for each in extreme_rows(data)]
        shares = weights if data.subcohort is None else 1.0 * representative
        encoding = Encoding.learn(
            self.encoding.variables, self.options.splines, stacked, shares, extremes
        )
        learned = attrs.evolve(self, dilution=dilution, encoding=encoding, pending=False)
        trained = np.vstack([matrix[counted] for matrix in matrices])
        shared = attrs.evolve(
            data,
            percentiles=Percentiles(trained, weights, count, pools=data.percentiles.pools),
            typical=learned.encoded(data, encoding.typical[None])[0],
            preparation=learned,
        )
        shared = given_dilution(shared, self.options, encoding, stacked[representative])
        if not (self.imputes or self.options.splines):
            return [attrs.evolve(shared, exposures=matrices[0])]
        return [
            attrs.evolve(shared, exposures=matrix, covariates=learned.encoded(data, values[rows]))
            for matrix, values in zip(matrices, covariates, strict=True)
        ]

    def encoded(self, data: CohortData, values: Array) -> Array:
        """The covariate columns of ``data``, which may have lost some or gained steps in time."""
        columns, names = self.encoding(values), tuple(self.encoding.names)
        if names == data.covariate_names:
            return columns
        found = np.tile(data.typical, (len(values), 1))
        for k, name in enumerate(data.covariate_names):
            if name in names:
                found[:, k] = columns[:, names.index(name)]
        return found

    def ingredients(self) -> Iterator[bytes]:
        """What decides an analysis, beyond the prepared rows. The file's spelling does not."""
        options = attrs.evolve(self.options, sheet=None, decimal=None, ignore_rows=[], real_rows=[])
        options = attrs.evolve(options, labels={})
        yield json.dumps([options.plain(), self.pending], sort_keys=True).encode()
        if not (self.imputes or options.dilution or options.splines):
            return
        for sample in self.ready or [self.cohort.analysed()]:
            assays, outcome = sample.assays, sample.outcome
            arrays: list[Any] = [assays.subjects.row, *(a for each in assays for a in each[:2])]
            arrays += [sample.covariate_values(), outcome.values, outcome.time, outcome.entry]
            arrays.append(outcome.person_time)
            arrays.append(sample.mediator and sample.mediator.values)
            if assays.urine is not None:
                arrays += [assays.urine.strength, *(p.values for p in assays.urine.predictors)]
            yield from (np.nan_to_num(a, nan=np.inf).tobytes() for a in arrays if a is not None)


def _responses(sample: Sample, options: Options, rows: Any) -> dict[str, Any]:
    """The fields of CohortData in which ready imputations can differ, predictors aside."""
    outcome = sample.outcome.where(rows)
    return {
        "outcome": outcome.analysed(options),
        "time": outcome.time,
        "entry": outcome.entry,
        "person_time": outcome.person_time,
        "modifier": _level_codes(sample, options, rows),
        "mediator_values": sample.mediator and sample.mediator.values[rows],
        **{name: values[rows] for name, values in sample.structure.items()},
    }


def _level_codes(sample: Sample, options: Options, rows: Any) -> IntArray | None:
    """Positions among the levels of all the modifiers, end to end."""
    columns, first = [], 0
    for each in map(sample.covariate, options.modifiers):
        columns.append(first + each.values[rows].astype(np.int64))
        first += len(each.levels or ())
    return np.column_stack(columns) if len(columns) > 1 else next(iter(columns), None)


def _levels(sample: Sample, options: Options) -> list[Level]:
    modifiers = [sample.covariate(name) for name in options.modifiers]
    uses = Counter(level for each in modifiers for level in each.levels or ())
    found = []
    for each in modifiers:
        shared = any(uses[name] > 1 for name in each.levels or ())
        found += [
            Level(f"{each.name}[{name}]" if shared else name, each.name, name)
            for name in each.levels or ()
        ]
    return found


def prepare(
    cohorts: Sequence[Cohort],
    sample: Sample,
    options: Options,
    source: Source,
    labels: dict[str, str],
) -> CohortData:
    """The data of the first cohort, whose analysed rows are ``sample``."""
    cohort, assays, position = cohorts[0], sample.assays, np.arange(len(sample))
    ready = (sample, *(each.analysed() for each in cohorts[1:])) if len(cohorts) > 1 else ()
    if ready:
        require_alike(cohorts, ready)
    weights = sample.weights / sample.weights.mean()
    quantile_weights = weights if options.weights and options.weighted_quantiles else None
    dilution, values = assays.learn(position >= 0), sample.covariate_values()
    representative: Any = sample.structure.get("subcohort", slice(None))
    shares = 1.0 * representative if options.subcohort else quantile_weights
    encoding = Encoding.learn(sample.covariates, options.splines, values, shares)
    for name, count in Counter([*assays.names, *encoding.names]).items():
        if count > 1:
            raise MixhubError(f"{name!r} names both a column and a covariate's level. Rename one.")
    exposures, names = assays.prepared(dilution), assays.names
    censored = options.non_detects == "impute" and any(
        each.below.any() for each in assays if each.below is not None
    )
    gaps, keeps_gaps = bool(np.isnan(exposures.sum())), options.missing == "keep_windows"
    imputes = bool(ready or censored or (gaps and not keeps_gaps) or np.isnan(values).any())
    imputes |= sample.mediator is not None and bool(np.isnan(sample.mediator.values).any())
    windows = cohort.windows and cohort.windows.take(cohort.kept)
    pools = None if windows is None else windows.chemical
    place = {name: j for j, name in enumerate(names)}
    groups = {k: tuple(place[m] for m in v if m in place) for k, v in options.groups.items()}
    if windows is not None and cohort.visits is not None:
        groups = {
            name: tuple(np.flatnonzero(np.isin(windows.owners, members)).tolist())
            for name, members in options.groups.items()
        }
    strata, levels = sample.baseline_strata, _levels(sample, options)
    data = CohortData(
        exposures=exposures,
        covariates=encoding(values),
        baseline_strata=None if strata is None else strata.values.astype(np.int64),
        kind=sample.outcome.kind,
        categories=sample.outcome.categories,
        reference=sample.outcome.reference,
        weights=weights,
        unit=sample.unit,
        position=position,
        **_responses(sample, options, position),
        outcome_name=sample.outcome.name,
        exposure_names=names,
        loaded_exposures=cohort.eligible.assays.names,
        covariate_names=tuple(encoding.names),
        covariate_sources={
            each.name: tuple(encoding.names_of(each)) for each in encoding.variables
        },
        visit_name=options.visit if "visit" in sample.structure else None,
        modifier_levels=tuple(level.label for level in levels),
        levels=tuple(levels),
        groups={name: members for name, members in groups.items() if members},
        log_exposures=tuple(assays.logged.tolist()),
        log_outcome=options.log_outcome,
        windows=windows,
        misses_visits=gaps and keeps_gaps,
        design=cohort.design,
        percentiles=Percentiles(exposures[representative], quantile_weights, pools=pools),
        typical=encoding(encoding.typical[None])[0],
        preparation=Preparation(
            options,
            source,
            cohort,
            assays.subjects.index,
            names,
            labels,
            dilution,
            encoding,
            ready,
            imputes=imputes,
            pending=imputes,
        ),
    )
    # Only the finished data can say which levels have no cases.
    if extremes := extreme_rows(data):
        encoding = Encoding.learn(sample.covariates, options.splines, values, shares, extremes)
        learned = attrs.evolve(data.preparation, encoding=encoding)
        data = attrs.evolve(data, typical=encoding(encoding.typical[None])[0], preparation=learned)
    return data if imputes else given_dilution(data, options, encoding, values[representative])
