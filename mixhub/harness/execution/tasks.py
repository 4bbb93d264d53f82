"""One fit in a comparison or study: kept apart from the others, with a record of how it ended."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from mixhub.contract import specs
from mixhub.contract.errors import MixhubError, NotApplicable
from mixhub.fitting.dispatch import require_applicable
from mixhub.fitting.fit import Fit
from mixhub.harness.execution.workers import Lost
from mixhub.numerics.compiled import working_time

if TYPE_CHECKING:
    from mixhub.contract.registry import Registry
    from mixhub.data.cohort_data import CohortData


@attrs.frozen(eq=False)
class Attempt:
    """How one task ended: ``ok`` with what it ``found``, or ``skipped`` or ``failed``."""

    status: str
    reason: str = ""
    found: Any = None
    seconds: float = np.nan

    @classmethod
    def of(cls, work: Callable[[], Any]) -> Attempt:
        start = working_time()
        try:
            return cls("ok", "", work(), working_time() - start)
        except NotApplicable as error:
            return cls("skipped", str(error))
        except (Exception, SystemExit) as error:
            return cls("failed", explain(error), None, working_time() - start)

    @classmethod
    def received(cls, answer: Attempt | Lost) -> Attempt:
        return cls("failed", answer.reason) if isinstance(answer, Lost) else answer


def explain(error: BaseException) -> str:
    """An error as text that can be stored."""
    text = str(error) if isinstance(error, MixhubError) else f"{type(error).__name__}: {error}"
    return text.replace("\0", " ").encode(errors="replace").decode()


def commonest(texts: Iterable[str]) -> str:
    return next((text for text, _ in Counter(texts).most_common() if text), "")


def mishaps(lost: Sequence[str], stopped: int, among: str) -> Iterator[str]:
    """Notes on a method's repeated fits, from the reasons for those that were ``lost`` and the
    count that ``stopped`` short of converging."""
    if lost:
        yield f"{len(lost)} of {among} gave no fit. {commonest(lost)}"
    if stopped:
        yield f"The fit did not converge in {stopped} of {among}."


def declined(method: specs.Method, data: CohortData, registry: Registry) -> Attempt | None:
    """The skipped attempt of a method that need not be tried."""
    try:
        require_applicable(method, data, registry)
    except NotApplicable as error:
        return Attempt("skipped", str(error))
    return None


def fit_alone(fit: Fit, completed: Sequence[CohortData], *, intervals: bool) -> Fit:
    """Fit to copies, which a careless plugin may change without affecting another."""
    return fit.run([data.copy() for data in completed], intervals=intervals)
