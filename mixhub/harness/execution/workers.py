"""Worker processes, each of which can hang or die without harming the others."""

import contextlib
import multiprocessing.util
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any, NamedTuple

import loky
import psutil

from mixhub.contract.registry import LeftBehind

_IDLE_SECONDS = 300
_THREAD_LIMITS = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR")
_ENVIRONMENT = {f"{library}_NUM_THREADS": "1" for library in _THREAD_LIMITS} | {
    "VECLIB_MAXIMUM_THREADS": "1",
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # A large fit is not a leak.
}


class Lost(NamedTuple):
    """In place of the answer of a task whose worker hung or died."""

    reason: str


class NoWorker(Lost):
    """No process could be started."""


class Unsent(Lost):
    """The job, or a plugin that this task asked for, did not survive pickling."""

    @classmethod
    def of(cls, error: BaseException) -> "Unsent":
        return cls(f"A plugin or an option cannot be sent to a worker process: {error}")


class PickledJob(NamedTuple):
    """A pickled function of one task. Workers unpickle it once for each ``token``."""

    token: str
    job: bytes
    timeout: float | None


class _Forgotten(Exception):
    """loky has replaced a process that was idle, and the new one lacks the job."""


class _Worker:
    """An executor of one process, because loky gives up every task of a pool when one dies."""

    def __init__(self) -> None:
        # Dask's workers are daemons, which may start no process. Ours exit with their parent.
        multiprocessing.current_process().daemon = False
        # Such a parent waits for its children before loky's own exit handler can end them. The
        # priority puts this before the closing of the queues, which have 10.
        multiprocessing.util.Finalize(None, _dismiss_idle, exitpriority=20)
        self.token = ""
        self.executor = loky.ProcessPoolExecutor(
            1, timeout=_IDLE_SECONDS, initializer=_start, initargs=(os.getpid(),), env=_ENVIRONMENT
        )

    def answer(self, pickled: PickledJob, task: Hashable | None) -> Any:
        if self.token != pickled.token:  # Loading the job does not count as the task's time.
            self.executor.submit(_load, pickled).result()
            self.token = pickled.token
        if task is None:
            return None
        try:
            return self.executor.submit(_answer, pickled.token, task).result(pickled.timeout)
        except _Forgotten:
            self.token = ""
            return self.answer(pickled, task)

    def kill(self) -> None:
        self.executor.shutdown(wait=False, kill_workers=True)


_lock = threading.Lock()
_idle: list[_Worker] = []
_busy: dict[_Worker, str] = {}
_stopped: set[str] = set()


def warm() -> bool:
    """Whether an earlier call left a worker waiting."""
    return bool(_idle)


def run(pickled: PickledJob, task: Hashable | None) -> Any:
    """The task's answer, or ``Lost``, from a worker of its own. None only makes a worker ready."""
    try:
        worker = _checked_out(pickled.token)
    except (RuntimeError, OSError, ImportError) as error:
        return NoWorker(f"No worker process could be started: {error}")
    try:
        answer = worker.answer(pickled, task)
    except TimeoutError:
        answer = Lost(f"It timed out after {pickled.timeout:g} s and was stopped. Raise timeout=.")
    except BrokenExecutor:
        answer = Lost("Its worker process died: it crashed, or ran out of memory.")
    except LeftBehind as error:
        _release(worker, usable=True)
        return Unsent.of(error)
    except BaseException as error:  # Whatever the worker raised; no signal reaches this thread.
        answer = Lost(f"It could not run in a worker process: {type(error).__name__}: {error}")
    _release(worker, usable=not isinstance(answer, Lost))
    return answer


def stop(token: str) -> None:
    """Kill the workers that are busy with this job, and start no more of its tasks."""
    with _lock:
        _stopped.add(token)
        for worker in [worker for worker, job in _busy.items() if job == token]:
            worker.kill()


def _dismiss_idle() -> None:
    with _lock:
        while _idle:
            _idle.pop().executor.shutdown(kill_workers=True)


def _checked_out(token: str) -> _Worker:
    """A live worker whose code is that on disk."""
    while True:
        with _lock:
            if token in _stopped:
                raise RuntimeError("the job was stopped")
            reused = bool(_idle)
            worker = _idle.pop() if reused else _Worker()
            _busy[worker] = token
        try:
            if worker.token != token:
                here = sys.path, Path.cwd(), dict(os.environ)
                current = worker.executor.submit(_follow, *here).result()
                if reused and not current:
                    raise BrokenExecutor("its code has changed on disk")
            return worker
        except (RuntimeError, OSError):
            _release(worker, usable=False)
            if not reused:
                raise


def _release(worker: _Worker, *, usable: bool) -> None:
    with _lock:
        if _busy.pop(worker) in _stopped or not usable:
            worker.kill()
        else:
            _idle.append(worker)


# The rest runs inside a worker.

_STARTED = time.time()
_jobs: dict[str, Callable[[Hashable], Any]] = {}


def _start(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears Ctrl-C and ends its workers.
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    # Not getppid: on Windows it goes on naming a parent that has died.
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
    os._exit(1)


def _follow(path: list[str], folder: Path, environment: dict[str, str]) -> bool:
    """Take on the parent's folder and environment; False if loaded code is out of date."""
    # A notebook's path holds "", which stands for its folder.
    moved = not {folder / entry for entry in path} <= {folder / entry for entry in sys.path}
    os.chdir(folder)
    os.environ.update(environment | _ENVIRONMENT)
    files = (getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()])
    try:
        return not moved and all(Path(file).stat().st_mtime < _STARTED for file in files if file)
    except OSError:
        return False


def _load(pickled: PickledJob) -> None:
    _jobs.clear()
    try:
        _jobs[pickled.token] = pickle.loads(pickled.job)
    except Exception as error:
        raise LeftBehind(f"{type(error).__name__}: {error}") from error
    if pickled.timeout is not None:
        import numpy as np

        from mixhub.numerics import Likelihood

        # Starting numba, and compiling what every method shares, is no one method's fault.
        Likelihood.of("continuous", np.zeros(1), np.ones(1)).loss(np.zeros(1))


def _answer(token: str, task: Hashable) -> Any:
    if token not in _jobs:
        raise _Forgotten
    return _jobs[token](task)
