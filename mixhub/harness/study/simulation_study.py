"""``mixhub.study``: methods on the same simulated data sets, scored against the truth."""

from __future__ import annotations

import functools
import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import pandas as pd

from mixhub.contract.errors import MixhubError, concerning, require_count, suggest
from mixhub.contract.registry import default_registry
from mixhub.contract.specs import EVERY_OUTCOME
from mixhub.estimands.effects import describe_profile
from mixhub.estimands.question import Question
from mixhub.fitting.provenance import resolve_seed
from mixhub.harness import lineup
from mixhub.harness.execution import tasks
from mixhub.harness.execution.cache import Cache
from mixhub.harness.execution.resuming import FinishedFits
from mixhub.harness.execution.runner import Execution
from mixhub.harness.execution.tasks import Attempt
from mixhub.harness.metrics import HeldOut, Metric
from mixhub.harness.scoring import Cut, Scorer
from mixhub.harness.study.estimand_table import EstimandTable
from mixhub.harness.study.grid import Grid
from mixhub.harness.study.job import Study, Task
from mixhub.harness.study.replicate import Experiment, Replicate
from mixhub.harness.study.result import STATS, Gathered, require_free_names
from mixhub.harness.study.scenario import Scenario, find_scenario
from mixhub.results.grid import in_words, stack_settings

if TYPE_CHECKING:
    import xarray as xr

    from mixhub.contract.registry import Registry
    from mixhub.contract.specs import Method

_MOST_BYTES = 4 * 2**30


def study(
    scenario: str | Scenario,
    methods: lineup.Methods = None,
    *,
    replicates: int = 100,
    seed: int | None = None,
    parameters: Mapping[str, Any] | None = None,
    grid: Mapping[str, Any] | None = None,
    metrics: Mapping[str, Callable[[HeldOut], float]] | Sequence[Metric] = (),
    cut: float | Sequence[float] | None = None,
    cut_value: float | Sequence[float] | None = None,
    tail: str = "upper",
    cache: bool | str | os.PathLike[str] = True,
    workers: int | None = None,
    timeout: float | None = None,
    executor: Any = None,
    progress: bool = True,
    registry: Registry | None = None,
    **options: Any,
) -> xr.Dataset:
    """Fit each method to the same ``replicates`` of a scenario, and summarise how they did.

    ``options`` are the scenario's parameters (also accepted as ``parameters``) and those of
    ``Fit.effects``; ``estimands=[]`` with ``intervals=False`` scores only prediction and
    selection. The seed is 0 unless given, so that the same call resumes.

    ``grid={"n": [200, 1000]}`` runs every combination of these parameters' values, and each
    parameter becomes a dimension. Values that are not numbers or text go in a dict, by name.
    ``metrics`` are further measures: functions by name, or ``Metric`` records. Each is given a
    ``HeldOut``, which knows the ``truth``.

    Finished fits are kept in the folder ``cache``: by default under ``$MIXHUB_CACHE`` or
    ``~/.cache/mixhub``, and nowhere if false. The other arguments are those of ``compare``.
    """
    registry, seed = registry or default_registry(), resolve_seed(0 if seed is None else seed)
    execution = Execution(workers=workers, timeout=timeout, executor=executor, progress=progress)
    require_count("replicates", replicates, 1, 1_000_000)
    found, fixed = find_scenario(scenario, registry), dict(parameters or {}) | options
    settings = Grid.of({} if grid is None else grid, found, fixed)
    own, cutting = _own_metrics(metrics), Cut(cut=cut, cut_value=cut_value, tail=tail)
    if isinstance(methods, Iterator):
        methods = list(methods)

    def prepared(labels: Mapping[str, Any], values: Mapping[str, Any]) -> tuple[Study, Replicate]:
        with concerning(f"With {in_words(labels)}" if labels else ""):
            experiment = _experiment(found, fixed | dict(values), seed, registry)
            return _job(experiment, methods, cutting, own)

    # Every setting is tried before any fit. None is kept, since each holds a whole population.
    chosen: dict[str, Method] = {}
    estimands: set[str] = set()
    for labels, values in settings:
        job, first = prepared(labels, values)
        chosen |= {method.label: method for method in job.methods}
        estimands |= {each.label for each in job.estimands.estimands}
    _require_room(len(chosen) * replicates * len(estimands) * len(settings))

    studies, hashes = [], []
    for labels, values in settings:
        if len(settings) > 1:
            job, first = prepared(labels, values)
        job = attrs.evolve(job, methods=list(chosen.values()))
        gathered = Gathered(job, first, replicates)
        _run(job, first, gathered, Cache(cache), execution)
        studies.append(gathered.dataset().assign_attrs(_about(first)))
        hashes.append(first.data_hash)

    given = {k: _shown(value) for k, value in job.experiment.parameters.items() if k in fixed}
    described = {"scenario": found.name, "parameters": given, "replicates": replicates}
    described |= cutting.describe()
    if own:
        described["metrics"] = [metric.name for metric in own]
    if settings.labels:
        result = stack_settings(studies, settings.labels)
        described |= {"grid": settings.labels, **job.experiment.effects}
        data_hash = hashlib.sha256("".join(hashes).encode()).hexdigest()
    else:
        result, data_hash = studies[0], first.data_hash
        described |= first.question.describe()
    return result.assign_attrs(
        scenario=found.name,
        description=found.description,
        citation=found.citation,
        **lineup.result_stamp("study", job.methods, registry, described, seed, data_hash),
    )


def _own_metrics(metrics: Any) -> list[Metric]:
    if isinstance(metrics, Mapping):
        if all(str(name).isidentifier() and callable(each) for name, each in metrics.items()):
            return [Metric(k, f, EVERY_OUTCOME, needs_truth=True) for k, f in metrics.items()]
    elif isinstance(metrics, Sequence) and all(isinstance(each, Metric) for each in metrics):
        return [attrs.evolve(each, needs_truth=True) for each in metrics]
    raise MixhubError(
        f"metrics must be {{'one_word': function}} or a list of mixhub.Metric, not {metrics!r:.80}."
    )


def _job(
    experiment: Experiment, methods: lineup.Methods, cut: Cut, metrics: Sequence[Metric]
) -> tuple[Study, Replicate]:
    first, registry = _first(experiment), experiment.registry
    held_out = bool(first.simulation.test)
    job = Study(
        experiment=experiment,
        methods=lineup.choose(methods, first.training, registry),
        registry=registry,
        estimands=EstimandTable.of(first),
        scorer=Scorer.of(first.training, cut, registry, metrics, truth=True, held_out=held_out),
    )
    require_free_names(job, first)
    return job, first


def _require_room(estimates: int) -> None:
    if (size := estimates * (len(STATS) + 2) * 8) > _MOST_BYTES:
        raise MixhubError(
            f"This study's estimates would take {size / 2**30:,.0f} GiB, and the limit is "
            f"{_MOST_BYTES // 2**30}. Use fewer replicates, or estimands=['mixture', 'single']."
        )


def _about(first: Replicate) -> dict[str, Any]:
    """What may differ between settings."""
    training = first.training
    return {
        "kind": training.kind,
        "rows": len(training),
        "test_rows": int(first.simulation.test),
        "default_scale": training.outcome_kind.usual_scale(training),
        **describe_profile(first.settings, first.question, first.question.times(training)),
    }


def _experiment(
    scenario: Scenario,
    given: Mapping[str, Any],
    seed: int,
    registry: Registry,
) -> Experiment:
    own, effects = scenario.parameters, attrs.fields_dict(Question)
    for name in given.keys() - {*own, *effects}:
        known = suggest(name, [*own, *effects, *(study.__kwdefaults__ or ())])
        raise MixhubError(f"Neither {scenario.name!r} nor study has an option {name!r}. {known}")
    for name in own.keys() - given.keys():
        if own[name] is ...:
            raise MixhubError(f"The scenario {scenario.name!r} needs its parameter {name!r}.")
    return Experiment(
        scenario,
        {name: given[name] for name in own if name in given},
        {
            name: value
            for name, value in sorted(given.items())
            if name not in own and value is not None
        },
        seed,
        registry,
    )


def _first(experiment: Experiment) -> Replicate:
    """The first replicate, worked through so that a fault in the design shows before any fit."""
    try:
        first = experiment.replicate(0)
        _ = first.settings, first.time, first.signs, first.true_pairs, first.true_contrasts
    except MixhubError:
        raise
    except Exception as error:
        given = ", ".join(f"{name}={value!r:.40}" for name, value in experiment.parameters.items())
        raise MixhubError(
            f"The scenario {experiment.scenario.name!r} failed with {given or 'its defaults'}: "
            f"{tasks.explain(error)}"
        ) from error
    return first


def _shown(value: Any) -> Any:
    """A parameter for the record, which must not hold anyone's rows."""
    table = isinstance(value, pd.DataFrame) or getattr(value, "ndim", 0) > 1
    return f"a table of {len(value):,} rows" if table else value


def _run(
    job: Study, first: Replicate, gathered: Gathered, cache: Cache, execution: Execution
) -> None:
    count, replicates = gathered.shape
    for k, method in enumerate(job.methods):
        if attempt := tasks.declined(method, first.training, job.registry):
            for replicate in range(replicates):
                gathered.add(k, replicate, attempt)
    experiment, finished = job.experiment, FinishedFits(cache, job.registry)
    design = experiment.scenario, experiment.parameters, experiment.effects, experiment.seed
    keys = [finished.key(repr(m.label), [m.name], design, job.scorer, m) for m in job.methods]

    @functools.cache
    def data_hash(number: int) -> str | None:
        """It is drawn again to be sure, since a scenario may read a file that has changed."""
        return Attempt.of(lambda: experiment.replicate(number).data_hash).found

    for k, key in enumerate(keys):
        for record in finished.read(key):
            r = record["replicate"]
            if r < replicates and not gathered.has(k, r) and data_hash(r) == record["data_hash"]:
                gathered.add(k, r, Attempt("ok", found=record))

    def wanted() -> Iterator[Task]:
        # Methods take each replicate in turn, so that a worker simulates it once.
        return ((k, r) for r in range(replicates) for k in range(count) if not gathered.has(k, r))

    measures = [metric.measure for metric, _ in job.scorer.metrics.values()]
    functions = [experiment.scenario.simulate, *measures]
    shipped = lineup.is_shipped(job.methods, job.registry, functions)
    for (k, r), answer in execution.run(job, wanted(), sum(1 for _ in wanted()), shipped=shipped):
        attempt = Attempt.received(answer)
        gathered.add(k, r, attempt)
        if attempt.found:
            finished.keep(repr(job.methods[k].label), keys[k], attempt.found)
