"""Tasks that several workers share: each takes a piece, and one then joins the pieces."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import attrs

from mixhub.harness.execution.tasks import Attempt


class Piece(NamedTuple):
    task: Any
    number: int


class Joining(NamedTuple):
    task: Any
    found: list[Any]


class Divided(Iterator[Any]):
    """``tasks``, of which those in ``counts`` come as so many pieces. A task's joining comes as
    soon as its pieces are in, though the iterator had run out."""

    def __init__(self, tasks: Iterable[Any], counts: Mapping[Any, int]) -> None:
        self.tasks, self.counts, self.ready = iter(tasks), counts, deque[Any]()
        self.pieces: dict[Any, dict[int, Attempt]] = defaultdict(dict)
        self.seconds: dict[Any, float] = {}

    def __next__(self) -> Any:
        if not self.ready:
            task = next(self.tasks)
            self.ready.extend([Piece(task, k) for k in range(self.counts.get(task, 0))] or [task])
        return self.ready.popleft()

    def whole(self, answers: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Any, Attempt]]:
        """Each of ``tasks`` with its attempt, from the answers to what this iterator gave."""
        for task, answer in answers:
            attempt = Attempt.received(answer)
            if isinstance(task, Joining):
                seconds = self.seconds[task.task] + attempt.seconds
                yield task.task, attrs.evolve(attempt, seconds=seconds)
            elif isinstance(task, Piece):
                self.pieces[task.task][task.number] = attempt
                if len(self.pieces[task.task]) == self.counts[task.task]:
                    yield from self._join(task.task)
            else:
                yield task, attempt

    def _join(self, task: Any) -> Iterator[tuple[Any, Attempt]]:
        """A task fails as its first failed piece did."""
        pieces = [each for _, each in sorted(self.pieces.pop(task).items())]
        if failed := [each for each in pieces if each.status != "ok"]:
            yield task, failed[0]
        else:
            self.seconds[task] = sum(each.seconds for each in pieces)
            self.ready.appendleft(Joining(task, [each.found for each in pieces]))
