"""A comparison's fits as they finish: logged, kept in the cache, and taken from it again."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from mixhub.contract.records import Note
from mixhub.harness import lineup
from mixhub.harness.compare.job import OnAllRows, OnSplit
from mixhub.harness.compare.same_fit import IntervalModel
from mixhub.harness.execution.cache import Cache
from mixhub.harness.execution.pieces import Divided
from mixhub.harness.execution.resuming import FinishedFits
from mixhub.harness.execution.tasks import Attempt
from mixhub.harness.execution.time_left import TimeLeft, duration
from mixhub.results.join import Part

if TYPE_CHECKING:
    from mixhub.contract.registry import Registry
    from mixhub.harness.compare.job import Comparisons
    from mixhub.harness.compare.sensitivity import Sensitivity
    from mixhub.harness.execution.runner import Execution

_SUBJECT = "This comparison"
_RECORDS = {each.__name__: each for each in (OnAllRows, OnSplit, IntervalModel, Part, Note)}


class Journal:
    """Runs the tasks that the cache cannot answer: all of them, once any method has changed."""

    def __init__(self, execution: Execution, registry: Registry, cache: Any = False) -> None:
        self.execution, self.registry = execution, registry
        self.finished = FinishedFits(Cache(cache), registry)
        self.time_left = TimeLeft(execution.processes)

    def run(
        self,
        job: Comparisons | Sensitivity,
        tasks: Sequence[Any],
        still_wanted: Callable[[Any, Mapping[Any, Attempt]], bool] = lambda *_: True,
    ) -> dict[Any, Attempt]:
        """Each task's attempt, unless the attempts so far say that it is not ``still_wanted``."""
        attempts: dict[Any, Attempt] = {}
        steps, keys = {task: job.step(task) for task in tasks}, {}
        methods = [spec.name for spec in self.registry.specs()]
        for task, step in steps.items():
            keys[task] = self.finished.key(_SUBJECT, methods, step.stage, *step.identity)
            if record := next(self.finished.read(keys[task]), None):
                attempts[task] = Attempt("ok", "", _restored(record["found"]), record["seconds"])
                self.time_left.finished(step, "kept from an earlier run", record["seconds"])
        left = [task for task in tasks if task not in attempts]
        pieces = {task: steps[task].pieces for task in left if not self.execution.serial}
        wanted = Divided((task for task in left if still_wanted(task, attempts)), pieces)
        shipped = lineup.is_shipped(job.methods, self.registry)
        answers = self.execution.run(job, wanted, len(left) + sum(pieces.values()), shipped=shipped)
        for task, attempt in wanted.whole(answers):
            attempts[task], how = attempt, f"{attempt.status} ({attempt.reason})"
            if attempt.status == "ok":
                how = f"took {duration(attempt.seconds)}"
                if keys[task]:
                    record = {"found": _plain(attempt.found), "seconds": attempt.seconds}
                    self.finished.keep(_SUBJECT, keys[task], record | {"methods": ()})
            self.time_left.finished(steps[task], how, attempt.seconds)
        return attempts


def _plain(value: Any) -> Any:
    """A fit's answer as the cache holds it: a list begins with the name of its type."""
    if isinstance(value, Note):
        return ["Note", value.text, value.level]
    if isinstance(value, Part):
        return ["Part", *map(_plain, attrs.astuple(value, recurse=False))]
    if isinstance(value, list | tuple):
        return [type(value).__name__, *map(_plain, value)]
    if isinstance(value, dict):
        return ["dict", *map(_plain, value.items())]
    if isinstance(value, np.ndarray) and value.dtype != float:
        return ["array", value.tolist(), value.dtype.str]
    return value.item() if isinstance(value, np.generic) else value


def _restored(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    kind, *members = value
    if kind == "array":
        return np.array(*members)
    members = list(map(_restored, members))
    if kind in _RECORDS:
        return _RECORDS[kind](*members)
    return {"list": list, "tuple": tuple, "dict": dict}[kind](members)
