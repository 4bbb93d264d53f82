"""A comparison's fits, joined into one Dataset."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from mixhub.contract.labels import PARAMETER_STATS, dataset, pair_coordinates
from mixhub.contract.records import cautions
from mixhub.estimands.intervals import STATS
from mixhub.harness import lineup
from mixhub.harness.compare.baseline import gain
from mixhub.harness.compare.job import BASELINE, SELECTION, Comparison, Task
from mixhub.harness.compare.same_fit import shared_labels
from mixhub.harness.execution.tasks import Attempt, mishaps
from mixhub.results.consensus import consensus, mean_of_known
from mixhub.results.join import Join

if TYPE_CHECKING:
    from mixhub.data.cohort_data import CohortData

# Variables of the effects that describe the contrast, and so are the same for every method.
_COMMON = (
    *("profile_value", "profile_outlying", "exposure_value", "level_rows", "level_cases"),
    *("policy_rule", "policy_outside"),
)
_TEXTS = ("interval", "interval_source", "contrast", "target", "own_estimates", "conditional_on")
_EXPECTED = {
    "selected": ("exposure",),
    "importance": ("exposure",),
    "weight": ("exposure",),
    "parameters": ("term", "stat"),
    "refitted": ("term", "stat"),
}
_RESERVED = (
    *("status", "reason", "seconds", "split_seconds", "splits_used", "notes", "method_name"),
    *("family", "description", "citation", "package", "version", "method_options", "subject"),
    *("metric_description", "higher_is_better", "selection_frequency", "consensus"),
    *("cautions", "doubling_outlying", "method", "assumes", "screen", "interval_model"),
    *("outcome", "mixture_q", "single_q", "default_scale", "baseline_performance", "gain"),
    *("references", "account"),
)


def assemble(job: Comparison, attempts: dict[Task, Attempt], splits: int) -> xr.Dataset:
    data, count = job.data, len(job.methods)
    whole = [attempts[k, None] for k in range(count)]
    parts = [[attempts[k, s] for s in range(splits) if (k, s) in attempts] for k in range(count)]
    usable = [[each for each in own if each.status == "ok"] for own in parts]
    labels: dict[str, Any] = {
        "model": [method.label for method in job.methods],
        "split": range(splits),
        "metric": list(job.scorer.metrics),
        "exposure": data.chemical_names,
        "scale": list(data.outcome_kind.scales(data)),
        "stat": STATS,
    }
    if job.scores and data.groups:
        labels["group"] = list(data.groups)
    coordinates: dict[str, Any] = {"split": np.arange(splits), "metric": labels["metric"]}
    found = [part for each in whole if each.found for part in (each.found.core, each.found.own)]
    pairs: dict[str, Any] = {}
    if any("pair" in part.labels for part in found):
        pairs = pair_coordinates(data.chemical_names)
        labels["pair"] = pairs["pair"].tolist()
    join = _joined(job, whole, parts, labels)
    result = join.variables()
    blanks: dict[str, tuple[str, ...]] = {
        "selected": ("model", "exposure"),
        "importance": ("model", "exposure"),
    }
    if job.question.estimands is None or "mixture" in job.question.estimands:
        blanks["mixture"] = "model", "scale", "stat"
    for name, dims in (blanks | {"df": ("model",)}).items():
        if name not in result:
            result[name] = xr.Variable(dims, np.full([len(join.labels[d]) for d in dims], np.nan))

    performance = np.full((count, splits, len(labels["metric"])), np.nan)
    baseline = np.full(performance.shape[1:], np.nan)
    for (k, split), attempt in attempts.items():
        if split is None or attempt.status != "ok":
            continue
        if k == BASELINE:
            baseline[split] = attempt.found
        else:
            performance[k, split] = attempt.found.performance
    gains = np.full((count, len(labels["metric"]), len(join.labels["stat"])), np.nan)
    gains[..., : len(PARAMETER_STATS)] = gain(performance, baseline, job.test_size)
    metrics = [metric for metric, _ in job.scorer.metrics.values()]
    about: dict[str, Any] = dict(
        {name: ("model", [""] * count) for name in _TEXTS if name not in result},
        performance=(("model", "split", "metric"), performance),
        baseline_performance=(("split", "metric"), baseline),
        metric_description=("metric", [metric.description for metric in metrics]),
        higher_is_better=("metric", [int(metric.higher_is_better) for metric in metrics]),
        status=("model", [each.status for each in whole]),
        reason=("model", [each.reason for each in whole]),
        converged=("model", [float(e.found.converged) if e.found else np.nan for e in whole]),
        notes=("model", [_notes(*both) for both in zip(whole, parts, strict=True)]),
        cautions=("model", ["\n".join(cautions(e.found.notes if e.found else ())) for e in whole]),
        interval_model=("model", _interval_models(labels["model"], whole)),
        seconds=("model", [each.seconds for each in whole]),
        split_seconds=("model", [sum((e.seconds for e in own), 0.0) for own in usable]),
        splits_used=("model", [len(own) for own in usable]),
        **lineup.describe_methods(job.methods, job.registry, data.kind),
        gain=(("model", "metric", "stat"), gains),
    )
    result |= {name: xr.Variable(dims, np.array(values)) for name, (dims, values) in about.items()}
    for prefix in "", "pair_":
        if (selected := result.get(f"{prefix}selected")) is not None:
            frequency = np.full(selected.shape, np.nan)
            if (by_split := result.get(f"{prefix}selected_by_split")) is not None:
                frequency = mean_of_known(by_split.values, axis=1)
            result[f"{prefix}selection_frequency"] = xr.Variable(selected.dims, frequency)
    result.pop("pair_selected_by_split", None)
    result |= consensus(result, labels["scale"][0])
    if "doubling" in result or "mixture_doubling" in result:
        _, held, _ = result["profile_value"].values
        codes = data.chemical_codes
        below = (job.completed[0].exposures < np.log(2 * held)[codes]).mean(axis=0)
        outlying = np.bincount(codes, below) / np.bincount(codes)
        result["doubling_outlying"] = xr.Variable("exposure", outlying)
    if job.scores:
        result |= _scores(data, whole)
        subjects = np.asarray(data.subjects)
        numbered = subjects.dtype.kind in "iuf"
        coordinates["subject"] = subjects if numbered else np.array([str(k) for k in subjects])
    coordinates = join.coordinates(result) | coordinates
    if "pair" in coordinates:
        coordinates |= pairs
    if "level" in coordinates and tuple(coordinates["level"]) == tuple(data.modifier_levels):
        coordinates |= data.level_coordinates()
    if job.time is not None and "time" not in result:
        coordinates.setdefault("time", job.time)
    return dataset(result, coordinates, {"default_scale": labels["scale"][0]})


def _joined(
    job: Comparison, whole: list[Attempt], parts: list[list[Attempt]], labels: dict[str, Any]
) -> Join:
    """Every method's effects, selections and summaries, on all rows and in each split."""
    found = {k: attempt.found for k, attempt in enumerate(whole) if attempt.found}
    reserved = [*_RESERVED, "converged", "performance", "score", "analysis"]
    if not np.iterable(job.question.time):
        reserved.append("time")  # A method's own dimension must not pass for the effects' times.
    join = Join(labels, reserved)
    for name, dims in _EXPECTED.items():
        join.expect(name, "model", *dims)
    for k, each in found.items():
        names = {name: name for name in each.core.variables if name not in _COMMON}
        join.add(each.core.only(names), job.methods[k].name, model=k)
        join.add(each.core.only({name: name for name in _COMMON}), job.methods[k].name)
    taken = {*SELECTION, "time", *(name for each in found.values() for name in each.core.variables)}
    for k, each in found.items():
        suffix = job.methods[k].name
        names = {name: f"{name}_{suffix}" if name in taken else name for name in each.own.variables}
        join.add(each.own.only(names), suffix, model=k)
    for k, own in enumerate(parts):
        for split, attempt in enumerate(own):
            if attempt.found:
                join.add(attempt.found.part, job.methods[k].name, model=k, split=split)
    return join


def _interval_models(labels: list[str], whole: list[Attempt]) -> list[str]:
    models = {
        label: attempt.found.interval_model
        for label, attempt in zip(labels, whole, strict=True)
        if attempt.found and attempt.found.interval_model
    }
    shared = shared_labels(models)
    return [shared.get(label, "") for label in labels]


def _notes(whole: Attempt, splits: list[Attempt]) -> str:
    notes = list(whole.found.notes) if whole.found else []
    lost = [each.reason for each in splits if each.status != "ok"]
    stopped = sum(not each.found.converged for each in splits if each.found)
    notes += mishaps(lost, stopped, f"{len(splits)} splits")
    notes += [note for each in splits if each.found for note in each.found.notes]
    return "\n".join(dict.fromkeys(notes))


def _scores(data: CohortData, whole: list[Attempt]) -> dict[str, xr.Variable]:
    missing = np.full((2 + len(data.groups), len(data)), np.nan)
    found = [each.found.scores if each.found else None for each in whole]
    values = np.array([missing if each is None else each for each in found])
    dims = "model", "subject"
    scores = {k: xr.Variable(dims, values[:, j]) for j, k in enumerate(["score", "exposure_score"])}
    if data.groups:
        scores["group_score"] = xr.Variable((*dims, "group"), values[:, 2:].swapaxes(1, 2))
    return scores
