"""``mixhub.sensitivity``: how the effects move under other reasonable choices."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import xarray as xr

from mixhub.contract.errors import MixhubError
from mixhub.contract.labels import distinct
from mixhub.contract.registry import default_registry
from mixhub.estimands.effects import describe_profile, effects
from mixhub.estimands.intervals import STATS
from mixhub.estimands.own_tables import own_tables
from mixhub.estimands.profiles import Settings
from mixhub.estimands.question import Question
from mixhub.fitting.fit import Fit, require_data
from mixhub.fitting.provenance import derive_rng, resolve_seed
from mixhub.harness import lineup
from mixhub.harness.compare.journal import Journal
from mixhub.harness.compare.restrictions import Limits, Restriction, restrictions
from mixhub.harness.execution import tasks
from mixhub.harness.execution.runner import Execution
from mixhub.harness.execution.tasks import Attempt
from mixhub.harness.execution.time_left import Step
from mixhub.results import tables
from mixhub.results.join import Join, Part

if TYPE_CHECKING:
    from mixhub.contract.registry import Registry
    from mixhub.contract.specs import Method
    from mixhub.data.cohort_data import CohortData
    from mixhub.harness.compare.job import Comparison

CovariateSets = Mapping[str, Sequence[str]] | None

_NON_DETECTS = {"substitute": "at limit / sqrt(2)", "half": "at limit / 2", "impute": "imputed"}
_ESTIMANDS = ("mixture", "single")
_ABOUT = ("contrast", "target", "conditional_on")


def sensitivity(
    data: CohortData,
    methods: lineup.Methods = None,
    *,
    covariate_sets: CovariateSets = None,
    early_events: Limits = None,
    extreme_values: Limits = None,
    seed: int | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    executor: Any = None,
    progress: bool = True,
    registry: Registry | None = None,
    **options: Any,
) -> xr.Dataset:
    """``mixture`` and ``single`` effects by ``analysis`` and method.

    The analyses are the main one, the crude one, each of the named ``covariate_sets`` (by default,
    leaving out each covariate), the other rules for non-detects, no weights, and leaving out each
    exposure. One that only leaves out columns keeps the same rows; ``rows`` counts them.
    Others set complete cases beside imputation, begin follow-up after ``early_events``, and leave
    out people with an exposure above the percentile ``extreme_values``.
    ``options`` are those of ``Fit.effects``, and the other arguments those of ``compare``.
    """
    require_data(data)
    registry, seed = registry or default_registry(), resolve_seed(seed)
    execution = Execution(workers=workers, timeout=timeout, executor=executor, progress=progress)
    chosen, question = lineup.choose(methods, data, registry), Question.of(**options)
    if question.policies:
        raise MixhubError("sensitivity varies the quartile contrasts alone. Leave policies= out.")
    if compared := data.by_category():
        raise MixhubError(
            f"{data.outcome_name!r} is multinomial. Use compare(..., sensitivity=True) for all its "
            f"categories, or give one, such as data.by_category()[{next(iter(compared))!r}]."
        )
    completed = data.completed(derive_rng(seed, "imputation"))
    settings = Settings.of(completed[0], question)
    varied = analyses(data, completed, covariate_sets, seed, early_events, extreme_values)
    job = Sensitivity(data, list(varied), chosen, question, seed, registry)
    described = question.describe() | {"covariate_sets": covariate_sets}
    described |= {"early_events": early_events, "extreme_values": extreme_values}
    result = job.run(Journal(execution, registry), [True] * len(chosen))
    return result.assign(lineup.describe_methods(chosen, registry)).assign_attrs(
        default_scale=data.outcome_kind.usual_scale(data),
        **describe_profile(settings, question, question.times(completed[0])),
        **lineup.result_stamp("sensitivity", chosen, registry, described, seed, data.fingerprint()),
        **tables.describe(data),
    )


@attrs.frozen(eq=False)
class Analysis:
    """``completed`` is the reason instead, if the data cannot be loaded this way. Columns are
    left out only when a task runs, so that analyses share their data on the way to a worker."""

    label: str
    kind: str
    completed: list[CohortData] | str
    covariates: Sequence[str] | None = None  # Those to keep.
    without: str | None = None  # An exposure.
    restriction: Restriction | None = None
    words: str | None = None  # For a reader, if ``label`` holds a column's name.

    @property
    def rows(self) -> int:
        if isinstance(self.completed, str):
            return 0
        return int(self.restriction.rows.sum()) if self.restriction else len(self.completed[0])

    def narrowed(self) -> list[CohortData]:
        if isinstance(self.completed, str):
            raise MixhubError(self.completed)
        found, first = self.completed, self.completed[0]
        if self.covariates is not None:
            columns = sorted(k for name in self.covariates for k in first.covariate_columns[name])
            found = [each.with_covariates(np.array(columns, dtype=int)) for each in found]
        if self.without is not None:
            kept = np.flatnonzero(first.chemical_codes != first.chemical_names.index(self.without))
            found = [each.with_exposures(kept) for each in found]
        return self.restriction.applied(found) if self.restriction else found


def analyses(
    data: CohortData,
    completed: list[CohortData],
    sets: CovariateSets,
    seed: int,
    early_events: Limits,
    extreme_values: Limits,
) -> Iterator[Analysis]:
    """The main analysis, and each variation on it that these data allow."""
    if sets is not None and not isinstance(sets, Mapping):
        raise MixhubError(
            "covariate_sets must give each set a name, such as {'minimal': ['age', 'sex']}."
        )

    def reloaded(**changes: Any) -> list[CohortData]:
        return data.reload(**changes).completed(derive_rng(seed, "imputation"))

    def attempted(**changes: Any) -> list[CohortData] | str:
        try:
            return reloaded(**changes)
        except MixhubError as error:
            return str(error)

    options, covariates = data.options, list(data.covariate_columns)
    yield Analysis("main", "main", completed)
    if covariates:
        yield Analysis("crude", "crude", completed, covariates=())
    if sets is None and len(covariates) > 1:
        for name in covariates:
            yield Analysis(
                f"not adjusted for {name}",
                "covariates",
                completed,
                covariates=[other for other in covariates if other != name],
                words=f"not adjusted for {data.label(name)}",
            )
    for label, names in (sets or {}).items():
        names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
        if set(names) <= set(covariates):
            yield Analysis(str(label), "covariates", completed, covariates=names)
        else:
            yield Analysis(str(label), "covariates", reloaded(covariates=names, modifier=None))
    if data.knows_detection:
        for rule, words in _NON_DETECTS.items():
            if rule != options.get("non_detects", "substitute"):
                yield Analysis(f"non-detects {words}", "non_detects", attempted(non_detects=rule))
    if options.get("weights"):
        unweighted = attempted(weights=None, replicate_weights=None, replicate_scale=None)
        yield Analysis("unweighted", "weights", unweighted)
    if _drops_imputable_rows(data):
        yield Analysis("missing values imputed", "missing", attempted(missing="impute"))
    for each in restrictions(completed, early_events, extreme_values):
        yield Analysis(each.label, each.kind, completed, restriction=each)
    for name in data.chemical_names if len(data.chemical_names) > 1 else ():
        words = f"without {data.label(name)}"
        yield Analysis(f"without {name}", "exposures", completed, without=name, words=words)


def _drops_imputable_rows(data: CohortData) -> bool:
    """Whether this is an analysis of complete cases, to which imputation would add people."""
    cohort = data.preparation.cohort
    if data.preparation.ready or "missing" in data.options:
        return False
    partly_measured = ~cohort.eligible.assays.of(cohort.kept).unmeasured()
    lacks_covariate = np.isnan(cohort.eligible.covariate_values()).any(axis=1)
    dropped = (cohort.candidates | lacks_covariate) & ~cohort.included
    return bool((dropped & partly_measured & ~cohort.eligible.outcome.missing).any())


def with_splines(job: Comparison, result: xr.Dataset, journal: Journal) -> dict[str, Any]:
    """The plainest method's mixture effect with the covariates splined that are not lines."""
    if "mixture" not in result or not (curved := job.data.curved_covariates):
        return {}
    given = result["mixture"].notnull().any([d for d in result["mixture"].dims if d != "model"])
    if not given.any():
        return {}

    def intricacy(position: int) -> int:
        spec = job.registry.spec(job.methods[position].name)
        return sum(map(spec.can, ("shrinks", "ranks", "draws")))

    try:
        splined = job.data.reload(splines=[*job.data.options.get("splines", ()), *curved])
    except MixhubError:  # The caution on the data still stands.
        return {}
    analysis = Analysis("splined", "splines", splined.completed(derive_rng(job.seed, "imputation")))
    plainest = min(np.flatnonzero(given).tolist(), key=intricacy)
    again = Sensitivity(job.data, [analysis], job.methods, job.question, job.seed, job.registry)
    found = again.run(journal, [k == plainest for k in range(len(job.methods))])["mixture"]
    return {
        "splined_mixture": found.isel(analysis=0, drop=True).assign_attrs(
            covariates=", ".join(curved)
        )
    }


@attrs.define(eq=False)
class Sensitivity:
    """Everything that a worker needs to fit any method in any analysis."""

    data: CohortData
    analyses: list[Analysis]
    methods: list[Method]
    question: Question
    seed: int
    registry: Registry

    def __attrs_post_init__(self) -> None:
        # Every analysis reports at the main one's time, though its rows may differ.
        time, times = self.question.time, self.question.times(self.data)
        time = time if times is None or time is not None else float(times[0])
        self.question = attrs.evolve(self.question, time=time, estimands=_ESTIMANDS)

    def __call__(self, task: tuple[int, int]) -> Attempt:
        return Attempt.of(lambda: self._effects(self.analyses[task[0]], self.methods[task[1]]))

    def _effects(self, analysis: Analysis, method: Method) -> dict[str, Any]:
        completed = analysis.narrowed()
        known = {*completed[0].chemical_names, *completed[0].covariate_columns}
        gone = {*self.data.chemical_names, *self.data.covariate_columns} - known
        kept: dict[str, Any] = {
            option: {name: value for name, value in given.items() if name not in gone}
            for option in ("low", "high", "at")
            if isinstance(given := getattr(self.question, option), Mapping)
        }
        fit = Fit(method, completed[0], self.seed, self.registry)
        fit = tasks.fit_alone(fit, completed, intervals=True)
        question = attrs.evolve(self.question, **kept)
        found = effects(fit, question).reindex(exposure=list(self.data.chemical_names))
        arrays = {name: found[name].to_numpy() for name in (*_ESTIMANDS, *_ABOUT) if name in found}
        if analysis.without is not None:
            return arrays
        return arrays | {"tables": Part.of(own_tables(fit, question, by_analysis=True), [])}

    def step(self, task: tuple[int, int]) -> Step:
        analysis, method = self.analyses[task[0]], self.methods[task[1]]
        identity = self.data, self.seed, method, self.question, analysis
        who = f"{method.label} for {self.data.outcome_name}"
        return Step(who, "analysis", f"analysis {analysis.label!r}", identity)

    def tasks(self, tried: Sequence[bool]) -> list[tuple[int, int]]:
        return [(a, k) for a in range(len(self.analyses)) for k, yes in enumerate(tried) if yes]

    def run(self, journal: Journal, tried: Sequence[bool]) -> xr.Dataset:
        """Every analysis, by each method that is to be ``tried``."""
        shape, each = (len(self.analyses), len(self.methods)), ("analysis", "model")
        time = self.question.time
        labels: dict[str, Any] = {
            "analysis": distinct([analysis.label for analysis in self.analyses]),
            "model": [method.label for method in self.methods],
            "exposure": list(self.data.chemical_names),
            **({"time": np.array(time, float)} if np.iterable(time) else {}),
            "scale": list(self.data.outcome_kind.scales(self.data)),
            "stat": STATS,
        }
        dims = {"single": list(labels), "mixture": [dim for dim in labels if dim != "exposure"]}
        found = {k: np.full([len(labels[dim]) for dim in dims[k]], np.nan) for k in _ESTIMANDS}
        status, reason = np.full(shape, "skipped"), np.full(shape, "", dtype=object)
        about = {name: [""] * len(self.methods) for name in _ABOUT}
        own: dict[tuple[int, int], Part] = {}
        for task, attempt in journal.run(self, self.tasks(tried)).items():
            status[task], reason[task] = attempt.status, attempt.reason
            for name, values in (attempt.found or {}).items():
                if name == "tables":
                    own[task] = values
                elif name in about:
                    about[name][task[1]] = values.item()
                else:
                    found[name][task] = values
        rows = [analysis.rows for analysis in self.analyses]
        variables: dict[str, Any] = {name: (dims[name], values) for name, values in found.items()}
        variables |= {"status": (each, status), "reason": (each, reason.astype(str))}
        variables |= {name: ("model", values) for name, values in about.items()}
        join = Join(labels, [*variables, "rows"])
        for (analysis, k), part in sorted(own.items()):
            join.add(part, self.methods[k].name, model=k, analysis=analysis)
        tables = join.variables()
        variables |= {k: each.transpose("analysis", ...) for k, each in tables.items()}
        labels |= join.coordinates(tables)
        labels["analysis_kind"] = "analysis", [analysis.kind for analysis in self.analyses]
        labels["analysis_label"] = "analysis", [each.words or each.label for each in self.analyses]
        return xr.Dataset(variables | {"rows": ("analysis", rows)}, labels)
