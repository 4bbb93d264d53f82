"""A log of the fits that have finished, with an estimate of the time that the rest will take."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

LOG = logging.getLogger("mixhub.progress")


class Step(NamedTuple):
    """One fit. Those of one ``method`` and ``stage`` take about as long as each other. ``detail``
    tells it from them for a reader, and ``identity`` holds all that decides its answer. Workers
    can share it in so many ``pieces``."""

    method: str
    stage: str
    detail: str
    identity: Any = None
    pieces: int = 0


class TimeLeft:
    """Counts fits as they end, on up to ``workers`` processes at once."""

    def __init__(self, workers: int) -> None:
        self.workers, self.done, self.start = workers, 0, time.monotonic()
        self.waiting: Counter[tuple[str, str]] = Counter()
        self.timed: dict[tuple[str, str], list[float]] = defaultdict(list)

    def expect(self, steps: Iterable[Step]) -> None:
        self.waiting.update(step[:2] for step in steps)
        LOG.info("%d fits to make.", self.waiting.total())

    def forget(self, method: str) -> None:
        """Expect nothing more of a method."""
        self.waiting = Counter({k: count for k, count in self.waiting.items() if k[0] != method})

    def finished(self, step: Step, how: str, seconds: float) -> None:
        self.done += 1
        self.waiting -= Counter([step[:2]])
        if seconds >= 0:  # Not NaN.
            self.timed[step[:2]].append(seconds)
        left, known = self.estimate()
        outlook = f"about {duration(left)} left" if known else "too early to say how long is left"
        if not known and left >= 1:
            outlook = f"at least {duration(left)} left"
        LOG.info(
            "%d of %d: %s, %s, %s. %s so far%s.",
            *(self.done, self.done + self.waiting.total(), step.method, step.detail, how),
            duration(time.monotonic() - self.start),
            f"; {outlook}" if self.waiting else "",
        )

    def estimate(self) -> tuple[float, bool]:
        """Seconds, and whether they cover every method. Until a stage has been timed, the method's
        first fit stands for it."""
        total, known = 0.0, True
        for (method, stage), count in self.waiting.items():
            earlier = (times for (other, _), times in self.timed.items() if other == method)
            times = self.timed.get((method, stage)) or next(earlier, None)
            if times:
                total += count * sum(times) / len(times)
            else:
                known = False
        return total / max(min(self.workers, self.waiting.total()), 1), known


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
