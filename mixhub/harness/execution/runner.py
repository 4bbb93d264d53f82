"""Running a job's tasks: in this process, on local workers, or on a cluster."""

import contextlib
import functools
import itertools
import logging
import queue
import secrets
import threading
import time
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from numbers import Real
from typing import Any

import attrs
import scipy.linalg  # noqa: F401  Loaded first, so that its BLAS is limited too.
from loky import cpu_count
from threadpoolctl import threadpool_limits

from mixhub.contract import pickling
from mixhub.contract.errors import MixhubError, require_count
from mixhub.contract.registry import default_registry
from mixhub.harness.execution import workers
from mixhub.harness.execution.origins import Origins
from mixhub.harness.execution.progress import progress_bar
from mixhub.harness.execution.workers import Lost, NoWorker, PickledJob, Unsent
from mixhub.numerics.compiled import working_time
from mixhub.numerics.limits import free_memory

_START_SECONDS = 2.0  # About what starting a worker costs, with the imports of its first tasks.
_CLUSTER_QUEUE = 2000
_COPIES_A_WORKER = 8  # A worker's peak memory, as a multiple of its job's size.
_WAIT_SECONDS = 0.1  # Windows delivers Ctrl-C only once a wait has ended.

Job = Callable[[Any], Any]
Answers = Generator[tuple[Any, Any], None, None]


@attrs.frozen(kw_only=True)
class Execution:
    """Where tasks run. ``executor`` is a Dask client or any ``concurrent.futures`` executor."""

    workers: int | None = None
    timeout: float | None = None
    executor: Any = None
    progress: bool = True
    _on_cluster: dict[Job, Any] = attrs.field(factory=dict, init=False, eq=False)

    def __attrs_post_init__(self) -> None:
        if self.workers is not None:
            require_count("workers", self.workers, 1, 1024)
        seconds = self.timeout
        if seconds is not None and not (isinstance(seconds, Real) and 0 < seconds < 1e9):
            raise MixhubError(f"timeout must be a positive number of seconds, not {seconds!r}.")
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise MixhubError(
                "executor must be a Dask client or a concurrent.futures executor, "
                f"not {self.executor!r}."
            )

    @property
    def processes(self) -> int:
        """The most that run at once on this machine."""
        return self.workers or cpu_count()

    @property
    def serial(self) -> bool:
        """Whether only one task runs at a time."""
        return self.executor is None and self.processes == 1

    def cores_each(self, tasks: int) -> int:
        """The threads that each task may use, when there are fewer tasks than cores."""
        return 1 if self.executor else max(1, self.processes // max(tasks, 1))

    def run(self, job: Job, tasks: Iterable[Hashable], total: int, *, shipped: bool) -> Answers:
        """Yield each task with ``job(task)``, or with ``Lost``, as it finishes.

        Tasks are drawn only as they are needed, and again after each answer. ``shipped`` says that
        all the job's code comes with mixhub, so that it can be trusted not to end this process.
        """
        if not total:
            return
        answers = self._answers(job, iter(tasks), total, shipped)
        with progress_bar(total, self.progress) as advance, threadpool_limits(1):
            try:
                for answer in answers:
                    advance()
                    yield answer
            finally:
                answers.close()

    @property
    def _must_leave(self) -> bool:
        return self.timeout is not None or self.executor is not None

    @property
    def _free(self) -> bool:
        """Whether the user has left the choice of process to us."""
        return not self._must_leave and self.workers is None

    def _answers(self, job: Job, tasks: Iterator[Hashable], total: int, shipped: bool) -> Any:
        count, pickled = min(self.processes, total), None
        may_stay = self._free and shipped
        if self._must_leave or not (self.workers == 1 or (may_stay and count == 1)):
            try:
                pickled = PickledJob(secrets.token_hex(8), _pickled(job), self.timeout)
            except Exception as error:  # An object's own __reduce__ can raise anything.
                self._require_free(Unsent.of(error).reason)
        if pickled is not None and self.workers is None and self.executor is None:
            count = min(count, max(int(free_memory() / (_COPIES_A_WORKER * len(pickled.job))), 1))
            pickled = None if may_stay and count == 1 else pickled
        if pickled is not None:
            if self.executor is not None:
                sent = self._on_executor(job, pickled, tasks)
            else:
                in_process = _InProcess(job, total) if may_stay and not workers.warm() else None
                sent = _on_local_workers(count, pickled, tasks, in_process)
            with contextlib.closing(sent):
                yield from self._with_the_returned(job, sent)
        yield from ((task, job(task)) for task in tasks)

    def _on_executor(self, job: Job, pickled: PickledJob, tasks: Iterator[Hashable]) -> Answers:
        """Each task still gets a process of its own, so a crash never takes a cluster's worker."""
        executor, shared = self.executor, pickled
        if hasattr(executor, "get_executor"):
            # Sent once, and as a task: Dask would lose scattered data with the worker that held it.
            if job not in self._on_cluster:
                self._on_cluster[job] = executor.submit(PickledJob, *pickled, pure=False)
            executor, shared = executor.get_executor(pure=False), self._on_cluster[job]
        submit = functools.partial(executor.submit, workers.run, shared)
        window = _Window(submit, tasks, _CLUSTER_QUEUE)
        try:
            yield from window
        finally:
            for future in window.pending:
                future.cancel()
            if window.pending:  # A job that ended by itself may be run again.
                self._on_cluster.pop(job, None)
                workers.stop(pickled.token)

    def _with_the_returned(self, job: Job, sent: Answers) -> Answers:
        """The workers' answers, and this process's to the tasks that no worker could take."""
        warned = False
        for task, answer in sent:
            if isinstance(answer, Unsent):
                self._require_free(answer.reason)
                answer = job(task)
            elif isinstance(answer, NoWorker) and self.executor is None:
                if not warned:
                    logging.getLogger("mixhub").warning(
                        "%s. Carrying on in this process, where no timeout applies.", answer.reason
                    )
                    warned = True
                answer = job(task)
            yield task, answer

    def _require_free(self, reason: str) -> None:
        if not self._free:
            raise MixhubError(f"{reason}. Use workers=1, without timeout=.")


class _InProcess:
    """Answers tasks in this process, and judges from their CPU time whether workers would pay.

    Compiling does not count, since each worker would only compile the same kernels again.
    """

    def __init__(self, job: Job, total: int) -> None:
        self.job, self.total, self.done = job, total, 0
        self.start = self.last_finish = working_time(time.process_time)

    def __call__(self, task: Hashable) -> Any:
        answer = self.job(task)
        self.done, self.last_finish = self.done + 1, working_time(time.process_time)
        return answer

    def needs_help(self) -> bool:
        """Whether a task is long, or both the work done and the work that waits would pay for two
        workers' starts. Less work says little, since the first tasks also import."""
        now, waiting = working_time(time.process_time), self.total - self.done - 1
        if waiting <= 0:
            return False
        if now - self.last_finish >= _START_SECONDS:
            return True
        spent = now - self.start
        return min(spent, waiting * spent / (self.done + 1)) > 2 * _START_SECONDS


def _on_local_workers(
    count: int, pickled: PickledJob, tasks: Iterator[Hashable], in_process: _InProcess | None
) -> Answers:
    """One thread minds each worker. ``in_process`` answers tasks here until a worker is ready."""
    finished, ready = threading.Event(), threading.Event()

    def start_unless_finished() -> None:
        while in_process and not finished.wait(0.05):
            if in_process.needs_help():
                workers.run(pickled, None)
                break
        ready.set()

    failed_starts: list[NoWorker] = []

    def run(task: Hashable) -> Any:
        if failed_starts:  # Each further try could take seconds.
            return failed_starts[0]
        if isinstance(answer := workers.run(pickled, task), NoWorker):
            failed_starts.append(answer)
        return answer

    pool = ThreadPoolExecutor(count, "mixhub", start_unless_finished)
    window = _Window(lambda task: pool.submit(run, task), tasks, 2 * count)
    try:
        while in_process and not ready.is_set() and (task := window.withdraw()) is not None:
            yield task, in_process(task)
        yield from window
    finally:
        finished.set()
        pool.shutdown(wait=False, cancel_futures=True)
        workers.stop(pickled.token)


class _Window:
    """Keeps a bounded number of tasks submitted, so that memory does not grow with the job."""

    def __init__(self, submit: Callable[[Any], Future[Any]], tasks: Iterator[Any], size: int):
        self.submit, self.tasks, self.size = submit, tasks, size
        self.pending: dict[Future[Any], Hashable] = {}
        self.done: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()

    def _fill(self) -> None:
        for task in itertools.islice(self.tasks, self.size - len(self.pending)):
            future = self.submit(task)
            self.pending[future] = task
            future.add_done_callback(self.done.put)

    def withdraw(self) -> Hashable | None:
        """Take back the first task that has not started."""
        self._fill()
        return next((self.pending.pop(f) for f in self.pending if f.cancel()), None)

    def __iter__(self) -> Answers:
        self._fill()
        while self.pending:
            try:
                future = self.done.get(timeout=_WAIT_SECONDS)
            except queue.Empty:
                continue
            if future in self.pending:
                task = self.pending.pop(future)
                try:
                    answer = future.result()
                except Exception as error:
                    answer = Lost(f"The executor lost it: {type(error).__name__}: {error}")
                yield task, answer
                self._fill()


def _pickled(job: Job) -> bytes:
    """A worker may be unable to import the user's modules, or may find other code in them."""
    with Origins(default_registry().installed_packages()).own_by_value():
        return pickling.dumps(job)
