"""A study's records, gathered into arrays as they arrive and then summarised."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from mixhub.contract.errors import MixhubError
from mixhub.contract.labels import pair_coordinates
from mixhub.estimands.intervals import STATS as EFFECT_STATS
from mixhub.harness import lineup
from mixhub.harness.execution.tasks import Attempt, commonest, mishaps
from mixhub.harness.study import monte_carlo
from mixhub.harness.study.measures import (
    AVERAGED,
    JOINT_MEASURES,
    MEASURES,
    score_estimates,
    selection_rates,
)

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array
    from mixhub.harness.execution.cache import Record
    from mixhub.harness.study.job import Study
    from mixhub.harness.study.replicate import Replicate

STATS = [*EFFECT_STATS, *monte_carlo.STATS[1:]]
THRESHOLDS = np.arange(1, 41) / 200
LEVEL = 0.05

_PREFIXES = {"mixture": "", "interaction": "pair_"}
_ABOUT = ("interval", "contrast", "target", "conditional_on")
_BY_EXPOSURE = ("selected", "weight", "active", "curve_error")


class Gathered:
    """Arrays ``[model, replicate, ...]`` that are NaN until a record fills them."""

    def __init__(self, job: Study, first: Replicate, replicates: int) -> None:
        self.job, self.shape = job, (len(job.methods), replicates)
        self.exposures = first.training.chemical_names
        self.estimate = np.full((*self.shape, len(job.estimands), len(STATS)), np.nan)
        self.ratios = job.estimands.ratios
        self.shrinks = [False] * len(job.methods)
        self.arrays = {"truth": self._blank(len(job.estimands))}
        self.arrays["null"] = np.full(self.arrays["truth"].shape, np.nan, dtype=np.float16)
        self.arrays |= {name: self._blank(len(self.exposures)) for name in _BY_EXPOSURE}
        self.arrays |= {"seconds": self._blank(), "converged": self._blank()}
        self.text = {
            name: np.full(self.shape, "", dtype=object)
            for name in ("status", "reason", "notes", *_ABOUT)
        }
        self.pairs: dict[int, Array] = {}  # [selected or fitted, pair], summed over replicates
        self.metrics = {name: self._blank() for name in _metric_names(job, first)}
        self.p_values: dict[str, Array] = {}
        self._strings: dict[str, str] = {}

    def _blank(self, *more: int) -> Array:
        return np.full((*self.shape, *more), np.nan)

    def has(self, method: int, replicate: int) -> bool:
        return bool(self.text["status"][method, replicate])

    def add(self, method: int, replicate: int, attempt: Attempt) -> None:
        at, record = (method, replicate), attempt.found or {}
        text = record | {"status": attempt.status, "reason": attempt.reason}
        text["notes"] = "\n".join(record.get("notes", ()))
        for name, values in self.text.items():
            values[at] = self._strings.setdefault(text.get(name, ""), text.get(name, ""))
        if record:
            self._add_numbers(at, record)

    def _add_numbers(self, at: tuple[int, int], record: Record) -> None:
        self.estimate[at][:, : len(EFFECT_STATS)] = record["estimate"]
        self.shrinks[at[0]] |= not np.isnan(self.estimate[at][:, STATS.index("shrunken")]).all()
        for name in self.arrays.keys() & record.keys():
            self.arrays[name][at] = record[name]
        for name in self.metrics.keys() & record["metrics"].keys():
            self.metrics[name][at] = record["metrics"][name]
        for test, p_value in record.get("p_values", {}).items():
            if test not in self.p_values:
                self.p_values[test] = self._blank()
            self.p_values[test][at] = p_value
        if "pair_selected" in record:
            selected = record["pair_selected"] >= 0.5
            self.pairs[at[0]] = self.pairs.get(at[0], 0) + np.array(
                [selected, selected | True], int
            )

    def dataset(self) -> xr.Dataset:
        job, each = self.job, ("model", "replicate")
        coordinates: dict[str, Any] = {
            "model": [method.label for method in job.methods],
            "replicate": np.arange(self.shape[1]),
            "exposure": list(self.exposures),
            "stat": STATS,
            "measure": [*MEASURES, *JOINT_MEASURES],
            "quartile": [0.25, 0.5, 0.75],
            **job.estimands.coordinates(),
        }
        selected = self.arrays["selected"]
        variables: dict[str, Any] = {
            "estimate": ((*each, "estimand", "stat"), self.estimate),
            "truth": ((*each, "estimand"), self.arrays["truth"]),
            "selected": ((*each, "exposure"), selected),
            "selection_frequency": (("model", "exposure"), _summary(selected)[..., 0]),
            "curve_error": (("model", "exposure", "stat"), _summary(self.arrays["curve_error"])),
            "active": (("replicate", "exposure"), np.fmax.reduce(self.arrays["active"])),
            "status": (each, self.text["status"].astype(str)),
            "reason": (each, self.text["reason"]),
            "converged": (each, self.arrays["converged"]),
            "seconds": (each, self.arrays["seconds"]),
            "timing": (("model", "stat"), _summary(self.arrays["seconds"])),
            **{name: ("model", [commonest(row) for row in self.text[name]]) for name in _ABOUT},
            "notes": ("model", [self._notes(k) for k in range(self.shape[0])]),
            **lineup.describe_methods(job.methods, job.registry),
        }
        for more_variables, more_coordinates in (
            self._performance(),
            self._tests(),
            self._selection(),
        ):
            variables |= more_variables
            coordinates |= more_coordinates
        return xr.Dataset(variables, coordinates)

    def _scored(self, method: int, replicates: slice, estimands: slice) -> dict[str, Array]:
        at, ratios = (method, replicates, estimands), self.ratios[estimands]
        truth, null = self.arrays["truth"][at], self.arrays["null"][at]
        return score_estimates(self.estimate[at], truth, null, ratios, self.shrinks[method])

    def _calibration(self) -> Array:
        """``[model, estimand, measure, stat]``."""
        count = len(MEASURES) + len(JOINT_MEASURES)
        found = np.empty((self.shape[0], len(self.ratios), count, len(STATS)))
        for k, block in product(range(self.shape[0]), _blocks(len(self.ratios), self.shape[1])):
            scored = self._scored(k, slice(None), block)
            for place, (needed, rule) in enumerate(MEASURES.values()):
                found[k, block, place] = _widened(rule(scored[needed]))
            for place, (several, joint) in enumerate(JOINT_MEASURES.values(), len(MEASURES)):
                found[k, block, place] = _widened(joint(*(scored[name] for name in several)))
        return found

    def _effect_metrics(self) -> dict[str, Array]:
        """``[model, replicate]`` on the usual scale: the mixture's, and means over the rest."""
        table, metrics = self.job.estimands, defaultdict[str, "Array"](self._blank)
        for k, block in product(range(self.shape[0]), _blocks(self.shape[1], len(table))):
            for kind, step in table.scales.items():
                at = table.places[kind]
                scored = self._scored(k, block, slice(at.start, at.stop, step))
                for name in MEASURES if kind == "mixture" else AVERAGED:
                    each = monte_carlo.mean(scored[MEASURES[name][0]].T)[:, 0]
                    metrics[_metric_name(kind, name)][k, block] = each
        return metrics

    def _performance(self) -> tuple[dict[str, Any], dict[str, Any]]:
        metrics, held_out = self.metrics | self._effect_metrics(), self.job.scorer.metrics
        rules: dict[str, Any] = {
            k: monte_carlo.median for k, (m, _) in held_out.items() if m.median
        }
        rules |= {name: rule for name, (_, rule) in MEASURES.items()}
        summary = [_summary(values, rules.get(name)) for name, values in metrics.items()]
        for name in {"spread", "rmse", "shrunken_rmse"} & metrics.keys():  # One replicate has none.
            metrics[name] = self._blank()
        summarised_by = [rules.get(name, monte_carlo.mean).__name__ for name in metrics]
        calibration = self._calibration()
        if mixture := self.job.estimands.places.get("mixture"):
            for place, name in enumerate(JOINT_MEASURES, len(MEASURES)):
                metrics[name] = self._blank()
                summary.append(calibration[:, mixture.start, place])
                summarised_by.append("formula")
        performance = np.array(list(metrics.values())).reshape(-1, *self.shape).transpose(1, 2, 0)
        levels = np.array([0.25, 0.5, 0.75])[:, None, None]
        quartiles = monte_carlo.quantiles(performance.swapaxes(0, 1), levels)
        return {
            "performance": (("model", "replicate", "metric"), performance),
            "summary": (
                ("model", "metric", "stat"),
                np.reshape(summary, (-1, self.shape[0], len(STATS))).swapaxes(0, 1),
            ),
            "quartiles": (("model", "metric", "quartile"), np.moveaxis(quartiles, 0, -1)),
            "calibration": (("model", "estimand", "measure", "stat"), calibration),
            "summarised_by": ("metric", np.array(summarised_by, dtype=str)),
        }, {"metric": np.array(list(metrics), dtype=str)}

    def _tests(self) -> tuple[dict[str, Any], dict[str, Any]]:
        if not self.p_values:
            return {}, {}
        tests = sorted(self.p_values)  # The order in which they arrived depends on the workers.
        p_values = np.stack([self.p_values[test] for test in tests], -1)
        rejected = np.where(np.isnan(p_values), np.nan, p_values <= LEVEL)
        return {
            "p_value": (("model", "replicate", "test"), p_values),
            "rejection": (("model", "test", "stat"), _summary(rejected)),
        }, {"test": tests}

    def _selection(self) -> tuple[dict[str, Any], dict[str, Any]]:
        variables: dict[str, Any] = {}
        coordinates: dict[str, Any] = {}
        if self.pairs:
            coordinates |= pair_coordinates(self.exposures)
            frequency = np.full((self.shape[0], len(coordinates["pair"])), np.nan)
            for k, (selected, fitted) in self.pairs.items():
                frequency[k] = selected / fitted
            variables["pair_selection_frequency"] = ("model", "pair"), frequency
        weight, active = self.arrays["weight"], self.arrays["active"]
        if not np.isnan(weight).all():
            roc = np.empty((self.shape[0], len(THRESHOLDS), 2, len(STATS)))
            for place, threshold in enumerate(THRESHOLDS):
                for truth in 0, 1:
                    counted = (active == truth) & ~np.isnan(weight)
                    picked = np.where(counted, np.abs(weight) >= threshold, np.nan)
                    rate = monte_carlo.mean(np.moveaxis(picked, -1, 0))[..., 0]
                    roc[:, place, truth] = _summary(rate)
            variables["weight"] = ("model", "replicate", "exposure"), weight
            variables["roc"] = ("model", "threshold", "rate", "stat"), roc
            coordinates |= {"threshold": THRESHOLDS, "rate": ["false_positive", "true_positive"]}
        return variables, coordinates

    def _notes(self, method: int) -> str:
        lost = [reason for reason in self.text["reason"][method] if reason]
        stopped = int((self.arrays["converged"][method] == 0).sum())
        notes = mishaps(lost, stopped, f"{self.shape[1]} replicates")
        return "\n".join(filter(None, [*notes, commonest(self.text["notes"][method])]))


def _metric_name(estimand: str, measure: str) -> str:
    return _PREFIXES.get(estimand, f"{estimand}_") + measure


def _metric_names(job: Study, first: Replicate) -> list[str]:
    names = list(job.scorer.metrics)
    if first.simulation.test and first.true is not None:
        names.append("excess_error")
    rates = list(selection_rates(np.zeros(0, bool), np.zeros(0, bool)))
    for alternative, signs in first.signs.items():
        signed = ["signed_sensitivity"] if (np.abs(signs) == 1).any() else []
        names += [f"{rate}_{alternative}".rstrip("_") for rate in (*rates, *signed)]
    if first.true_pairs is not None:
        names += [f"pair_{rate}" for rate in rates]
    if "window_effect" in first.true_contrasts:
        names += [f"window_{name}" for name in ("rmse", *rates)]
    if "curve" in first.true_contrasts:
        names.append("mise")
    return names


def require_free_names(job: Study, first: Replicate) -> None:
    """A metric must not take the name of one of the study's own measures."""
    averaged = (_metric_name(k, m) for k in job.estimands.scales for m in AVERAGED)
    own = {*_metric_names(job, first)[len(job.scorer.metrics) :], *averaged}
    if name := min(job.scorer.metrics.keys() & {*own, *MEASURES, *JOINT_MEASURES}, default=None):
        raise MixhubError(f"A study has a measure {name!r} already. Give the metric another name.")


def _blocks(count: int, width: int) -> list[slice]:
    """Slices of ``count`` lines, short enough that working on one takes little memory."""
    step = max(1, 10_000 // max(width, 1))
    return [slice(start, start + step) for start in range(0, count, step)]


def _widened(summary: Array) -> Array:
    """From the three statistics of a summary to all of ``STATS``."""
    wide = np.full((*summary.shape[:-1], len(STATS)), np.nan)
    wide[..., [STATS.index(stat) for stat in monte_carlo.STATS]] = summary
    return wide


def _summary(values: Array, rule: Callable[[Array], Array] | None = None) -> Array:
    """``[model, ..., stat]`` from ``[model, replicate, ...]``."""
    return _widened((rule or monte_carlo.mean)(values.swapaxes(0, 1)))
