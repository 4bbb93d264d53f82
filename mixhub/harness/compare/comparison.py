"""``mixhub.compare``: several methods on the same rows, side by side."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import xarray as xr

from mixhub.contract.errors import MixhubError, require_count, require_share, suggest
from mixhub.contract.registry import default_registry
from mixhub.estimands.builtin import find_estimands
from mixhub.estimands.effects import describe_profile
from mixhub.estimands.policy import default_policies, require_suitable
from mixhub.estimands.profiles import Settings
from mixhub.estimands.question import Question
from mixhub.fitting.context import holdout
from mixhub.fitting.fit import require_data
from mixhub.fitting.provenance import derive_rng, resolve_seed
from mixhub.harness import lineup
from mixhub.harness.compare.job import BASELINE, Comparison, Comparisons, Task
from mixhub.harness.compare.journal import Journal
from mixhub.harness.compare.outcomes import plan_outcomes
from mixhub.harness.compare.restrictions import Limits
from mixhub.harness.compare.result import assemble
from mixhub.harness.compare.sensitivity import Sensitivity, analyses, with_splines
from mixhub.harness.execution import tasks
from mixhub.harness.execution.runner import Execution
from mixhub.harness.execution.tasks import Attempt
from mixhub.harness.scoring import Cut, Scorer
from mixhub.numerics.limits import require_memory
from mixhub.numerics.small_sample import effective_rows, informative_rows
from mixhub.results import tables
from mixhub.results.join import prefixed
from mixhub.results.outcomes import stack_outcomes

if TYPE_CHECKING:
    from mixhub.contract.registry import Registry
    from mixhub.data.cohort_data import CohortData
    from mixhub.harness.execution.time_left import Step

_COPIES_OF_THE_DATA = 5  # A split, the method's own copy, and the least that its fit holds.
# A mean over splits has the Monte Carlo error of one measure on all the rows that they hold out: at
# most 0.005 for a correlation, from so many. With two splits, Student's t would be 12.7.
_HELD_OUT_IN_ALL, _FEWEST_SPLITS, _MOST_SPLITS = 50_000, 3, 10


def compare(
    data: CohortData | Mapping[str, CohortData],
    methods: lineup.Methods = None,
    *,
    splits: int | None = None,
    test_size: float = 0.5,
    seed: int | None = None,
    cut: float | Sequence[float] | None = None,
    cut_value: float | Sequence[float] | None = None,
    tail: str = "upper",
    scores: bool = False,
    sensitivity: bool = False,
    covariate_sets: Mapping[str, Sequence[str]] | None = None,
    early_events: Limits = None,
    extreme_values: Limits = None,
    table_by: str | Sequence[str] = (),
    workers: int | None = None,
    timeout: float | None = None,
    executor: Any = None,
    progress: bool = True,
    cache: bool | str | os.PathLike[str] = False,
    before_splits: Callable[[xr.Dataset, float], None] | None = None,
    registry: Registry | None = None,
    **effects: Any,
) -> xr.Dataset:
    """Fit each method to all rows, and to ``splits`` random parts with ``test_size`` held out.

    There are 10 splits by default, or as few as 3 if they hold out 50,000 rows or cases in all.
    With no ``methods``, those marked default are used. One that fails or does not apply gets a
    ``status`` and a ``reason``, and the others finish. ``effects`` are the options of
    ``Fit.effects``. If all exposures are positive, ``policies`` is by default a 20% cut in each;
    ``policies={}`` leaves that out.

    Several outcomes' data, by name, give one result with the dimension ``outcome`` and q values
    across it. ``methods`` may then be by outcome too, and ``mixhub.for_outcome`` takes one out.

    A continuous outcome's cases, for AUC and odds ratios, lie in the ``tail`` (``"upper"``,
    ``"lower"`` or ``"both"``) beyond the percentile ``cut`` or the value ``cut_value``.
    ``scores=True`` adds each subject's risk scores; otherwise the result holds no one's row.
    ``sensitivity=True``, ``covariate_sets``, ``early_events`` or ``extreme_values`` adds the
    variables of ``mixhub.sensitivity`` with ``sensitivity_`` before their names. Table 1 is stored
    by cases, and by the levels or quartiles of each column in ``table_by``.

    ``workers`` processes (default: every core) or a Dask client as ``executor`` share the fits,
    with the same result. ``timeout`` is the seconds allowed for one fit. Each fit is kept
    in the folder ``cache`` as it finishes, and the same call with the same ``seed`` resumes from
    there. ``before_splits(result, seconds)`` is given the result with everything but the splits,
    and about how long those will take. Progress goes to the logger ``mixhub.progress``.
    """
    if splits is not None:
        require_count("splits", splits, 0, 10_000)
    require_share("test_size", test_size)
    limited = early_events is not None or extreme_values is not None
    request = Request(
        methods=list(methods) if isinstance(methods, Iterator) else methods,
        question=_question(effects),
        splits=splits,
        test_size=test_size,
        seed=resolve_seed(seed),
        cut=Cut(cut=cut, cut_value=cut_value, tail=tail),
        scores=scores,
        sensitivity=bool(sensitivity or covariate_sets or limited),
        covariate_sets=covariate_sets,
        early_events=early_events,
        extreme_values=extreme_values,
        table_by=table_by,
        registry=registry or default_registry(),
    )
    execution = Execution(workers=workers, timeout=timeout, executor=executor, progress=progress)
    if isinstance(data, Mapping):
        plans = plan_outcomes(data, request)
    else:
        require_data(data)
        compared = data.by_category()
        plans = plan_outcomes(compared, request) if compared else {"": request.plan(data)}
    journal = Journal(execution, request.registry, cache)
    if splits is None:
        splits = max(_enough_splits(plan.job.data, test_size) for plan in plans.values())
    journal.time_left.expect(step for plan in plans.values() for step in plan.steps(splits))

    def result(splits: int) -> xr.Dataset:
        # A cluster has workers for every outcome at once. One machine holds one outcome's data.
        every = list(plans.values())
        for together in [[plan] for plan in every] if executor is None else [every]:
            _fit(together, journal, splits)
        found = {name: plan.result(journal, splits) for name, plan in plans.items()}
        if isinstance(data, Mapping):
            return stack_outcomes(found)
        return found[""] if "" in found else stack_outcomes(found).rename(outcome="category")

    if before_splits and splits:
        before_splits(result(0), journal.time_left.estimate()[0])
    return result(splits)


@attrs.frozen(eq=False, kw_only=True)
class Request:
    """The options of ``compare``."""

    methods: lineup.Methods
    question: Question
    splits: int | None
    test_size: float
    seed: int
    cut: Cut
    scores: bool
    sensitivity: bool
    covariate_sets: Mapping[str, Sequence[str]] | None
    early_events: Limits
    extreme_values: Limits
    table_by: str | Sequence[str]
    registry: Registry

    def plan(self, data: CohortData) -> Plan:
        """Everything short of fitting, so that a mistake costs no time."""
        question, seed, registry = self.question, self.seed, self.registry
        chosen = lineup.choose(self.methods, data, registry)
        scorer = Scorer.of(data, self.cut, registry)
        cells = data.exposures.size + data.covariates.size
        remedy = "Use a machine with more memory, or fewer exposures."
        require_memory(_COPIES_OF_THE_DATA * cells, f"Comparing methods on {data.size}", remedy)
        described = tables.describe(data, self.table_by)
        completed = data.completed(derive_rng(seed, "imputation"))
        settings = Settings.of(completed[0], question)
        find_estimands(question.estimands, registry)
        require_suitable(question.policies or (), completed[0])
        if question.policies is question.estimands is None and question.intervals != "bootstrap":
            question = attrs.evolve(question, policies=default_policies(completed))
        times = question.times(completed[0])
        if self.splits != 0:
            holdout(data, self.test_size, derive_rng(seed))  # It refuses rows that cannot be split.
        job = Comparison(
            data=data,
            completed=completed,
            methods=chosen,
            registry=registry,
            seed=seed,
            question=question,
            test_size=self.test_size,
            scorer=scorer,
            time=None if times is None else float(times[0]),
            scores=self.scores,
        )
        checks = None
        if self.sensitivity:
            limits = self.early_events, self.extreme_values
            varied = analyses(data, completed, self.covariate_sets, seed, *limits)
            checks = Sensitivity(data, list(varied), chosen, question, seed, registry)
        return Plan(self, job, checks, described | describe_profile(settings, question, times))


@attrs.define(eq=False)
class Plan:
    """One outcome's comparison, checked and ready to run. ``described`` are its attributes."""

    request: Request
    job: Comparison
    checks: Sensitivity | None
    described: dict[str, Any]
    _attempts: dict[Task, Attempt] = attrs.field(init=False)
    _varied: dict[str, Any] | None = attrs.field(default=None, init=False)

    def __attrs_post_init__(self) -> None:
        job = self.job
        declined = (tasks.declined(method, job.data, job.registry) for method in job.methods)
        self._attempts = {(k, None): each for k, each in enumerate(declined) if each}

    def tasks(self, splits: int) -> list[Task]:
        """Those that are yet to be tried: all rows first, and then one split after another."""
        tried = [k for k in range(len(self.job.methods)) if _still_wanted((k, 0), self._attempts)]
        on_splits = [(k, split) for split in range(splits) for k in (*tried, BASELINE) if tried]
        every: list[Task] = [*((k, None) for k in tried), *on_splits]
        return [task for task in every if task not in self._attempts]

    def steps(self, splits: int) -> list[Step]:
        """Every fit to come, if none fails."""
        steps = [self.job.step(task) for task in self.tasks(splits)]
        if self.checks:
            tried = [(k, None) not in self._attempts for k in range(len(self.job.methods))]
            steps += map(self.checks.step, self.checks.tasks(tried))
        return steps

    def record(self, attempts: Mapping[Task, Attempt], journal: Journal) -> None:
        self._attempts |= attempts
        for k in range(len(self.job.methods)):
            if not _still_wanted((k, 0), self._attempts):
                journal.time_left.forget(self.job.step((k, None)).method)

    def result(self, journal: Journal, splits: int) -> xr.Dataset:
        """From the fits of so many ``splits``, and those of any sensitivity analyses."""
        # Which splits of a failed method had begun depends on timing, so none of them count.
        job, counted = self.job, dict[Task, Attempt]()
        for task, attempt in self._attempts.items():
            if task[1] is None or _still_wanted(task, self._attempts):
                counted[task] = attempt
        result = assemble(job, counted, splits)
        if self._varied is None:
            self._varied = self._sensitivity(journal, result) | with_splines(job, result, journal)
        if self._varied:
            result = result.assign(self._varied)
        options = {
            "splits": splits,
            "test_size": job.test_size,
            **job.scorer.cut.describe(),
            **self.request.question.describe(),
        }
        if sets := self.request.covariate_sets:
            options["covariate_sets"] = {
                str(k): [v] if isinstance(v, str) else list(v) for k, v in sets.items()
            }
        result.attrs |= lineup.result_stamp(
            "compare", job.methods, job.registry, options, job.seed, job.data.fingerprint()
        )
        result.attrs |= self.described
        if self.request.splits is None and 0 < splits < _MOST_SPLITS:
            result.attrs["held_out_in_all"] = _HELD_OUT_IN_ALL
        if job.time is not None:
            result.attrs["metric_time"] = job.time
        return result

    def _sensitivity(self, journal: Journal, result: xr.Dataset) -> dict[str, Any]:
        if not self.checks:
            return {}
        found = self.checks.run(journal, (result["status"] == "ok").values.tolist())
        by_analysis = {name: each for name, each in found.items() if "analysis" in each.dims}
        return prefixed(by_analysis, "sensitivity_")


def _enough_splits(data: CohortData, test_size: float) -> int:
    """Clusters and unequal weights count for as many rows as they are worth."""
    worth = effective_rows(np.bincount(data.unit, data.weights)) / len(data)
    each = max(test_size * worth * informative_rows(data), 1)
    return int(np.clip(np.ceil(round(_HELD_OUT_IN_ALL / each, 6)), _FEWEST_SPLITS, _MOST_SPLITS))


def _fit(plans: Sequence[Plan], journal: Journal, splits: int) -> None:
    """Make the fits that ``plans`` lack for so many ``splits``, as one job."""
    wanted = [(*task, k) for k, plan in enumerate(plans) for task in plan.tasks(splits)]
    wanted.sort(key=lambda task: task[1] is not None)  # Those on all rows are the longest.
    fits = sum(len(plans[k].job.completed) for *_, k in wanted)
    job = Comparisons(tuple(plan.job for plan in plans), journal.execution.cores_each(fits))
    found = journal.run(job, wanted, _still_wanted)
    for k, plan in enumerate(plans):
        plan.record({task[:2]: each for task, each in found.items() if task[2] == k}, journal)


def _question(effects: Mapping[str, Any]) -> Question:
    known = [*attrs.fields_dict(Question), *(compare.__kwdefaults__ or ())]
    if option := min(effects.keys() - set(known), default=None):
        raise MixhubError(
            f"compare has no option {option!r}. {suggest(option, known)} "
            "A method's own options go in mixhub.method(name, ...)."
        )
    return Question.of(**effects)


def _still_wanted(task: tuple[Any, ...], attempts: Mapping[Any, Attempt]) -> bool:
    """A method that failed on all rows is not tried on splits."""
    whole = attempts.get((task[0], None, *task[2:]))
    return whole is None or whole.status == "ok"
