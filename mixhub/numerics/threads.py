"""Threads for chains and trees, whose kernels release the GIL."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

Task = TypeVar("Task")
Result = TypeVar("Result")


def in_threads(work: Callable[[Task], Result], tasks: Sequence[Task], cores: int) -> list[Result]:
    """``work`` on each task, in order."""
    if min(cores, len(tasks)) <= 1:
        return [work(task) for task in tasks]
    pool = ThreadPoolExecutor(cores)
    try:
        return list(pool.map(work, tasks))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # So that Ctrl-C does not wait.
