import multiprocessing
import os
import pickle
import queue
import select
import signal
import subprocess
import sys
import threading
import time
import types
from concurrent.futures import Future

import numpy as np
import psutil
import pytest
import xarray as xr
from threadpoolctl import threadpool_info

import mixhub as mh
from helpers import wait_until
from mixhub.estimands.question import Question
from mixhub.fitting.apart import Imputed
from mixhub.harness.execution import runner as execution
from mixhub.harness.execution import workers


def process(registry, data, **options):
    """The process and the BLAS threads that a fit saw."""
    result = mh.compare(data, "spy", splits=0, registry=registry, **options)
    return result["pid"].item(), result["threads"].item()


def test_any_number_of_workers_gives_the_same_result(data, linear, offer, line, registry, timeless):
    def noisy(data, context):
        model = line(data)
        model.coefficients += context.rng.normal(0, 0.01, len(model.coefficients))
        return model

    offer("noisy", noisy)
    shared = {"methods": ["noisy", "glm"], "seed": 3, "resamples": 20, "registry": registry}
    compared = [timeless(mh.compare(data, splits=3, workers=k, **shared)) for k in (1, 2)]
    xr.testing.assert_identical(*compared)
    assert (compared[0]["status"] == "ok").all()
    studied = [mh.study(linear, replicates=4, workers=k, cache=False, **shared) for k in (1, 2)]
    xr.testing.assert_identical(*map(timeless, studied))
    assert (studied[0]["status"] == "ok").all()


def test_workers_are_kept_warm_with_one_blas_thread(data, offer, line, registry, monkeypatch):
    monkeypatch.setattr(sys, "path", ["", *sys.path])  # As in a notebook.

    def seen():
        threads = max(each["num_threads"] for each in threadpool_info())
        return xr.Dataset({"pid": os.getpid(), "threads": threads})

    offer("spy", lambda data: line(data, seen), "shrinks")
    first, second = process(registry, data), process(registry, data)
    assert first == second
    assert first[0] != os.getpid()
    assert first[1] == 1
    assert process(registry, data, workers=1) == (os.getpid(), 1)


def test_hung_and_crashed_methods_lose_only_themselves(data, offer, line, registry):
    offer("hangs", lambda: time.sleep(600))
    offer("crashes", lambda: os._exit(1))
    offer("line", lambda data: line(data), "shrinks")
    methods = ["hangs", "crashes", "line"]
    result = mh.compare(data, methods, splits=1, seed=1, workers=2, timeout=3, registry=registry)
    assert result["status"].values.tolist() == ["failed", "failed", "ok"]
    assert "timed out after 3 s" in result["reason"].values[0]
    assert "died" in result["reason"].values[1]
    alone = mh.compare(data, "line", splits=1, seed=1, workers=1, registry=registry)
    np.testing.assert_array_equal(result["performance"][2], alone["performance"][0])


def test_a_tiny_job_starts_no_worker_and_a_long_one_does(monkeypatch):
    started = threading.Event()
    monkeypatch.setattr(workers, "warm", lambda: False)
    monkeypatch.setattr(workers, "run", lambda parcel, task: started.set() or "worker")
    monkeypatch.setattr(execution, "cpu_count", lambda: 2)

    def places(*seconds):
        """Where the last task ran. The tasks spend these seconds on a clock of their own."""
        clock = [0.0]
        monkeypatch.setattr(execution, "working_time", lambda _: clock[0])

        def job(task):
            clock[0] += seconds[task]
            time.sleep(0.2 * bool(seconds[task]))
            return "here"

        found = dict(
            execution.Execution().run(job, range(len(seconds)), len(seconds), shipped=True)
        )
        assert len(found) == len(seconds)
        return found[len(seconds) - 1]

    assert places(*[0] * 12) == places(*[0.4] * 7) == "here"
    assert not started.is_set()
    assert places(*[0.4] * 30) == "worker"
    assert places(*[0] * 100, *[2] * 8) == "worker"


def test_a_plugin_that_cannot_travel_runs_here_or_says_why(data, offer, line, registry):
    lock = threading.Lock()
    offer("locked", lambda data: lock and line(data), "shrinks")
    assert mh.compare(data, "locked", splits=1, registry=registry)["status"] == "ok"
    with pytest.raises(mh.MixhubError, match="Use workers=1"):
        mh.compare(data, "locked", splits=1, workers=2, registry=registry)


class Unloadable:
    def __reduce__(self):
        return int, ("in a worker",)


@pytest.mark.parametrize("held", [threading.Lock(), Unloadable()])
def test_a_plugin_that_cannot_travel_matters_only_where_it_is_used(
    data, offer, line, registry, held
):
    def forgiving(data, context):
        try:
            return context.fit("stuck", data).model
        except Exception:
            return None

    offer("stuck", lambda data: held and line(data), "shrinks")
    offer(
        "spy",
        lambda data: line(data, lambda: xr.Dataset({"pid": os.getpid(), "threads": 1})),
        "shrinks",
    )
    offer("forgiving", forgiving, "shrinks")
    assert process(registry, data, workers=2)[0] != os.getpid()
    assert mh.compare(data, "forgiving", splits=0, registry=registry)["status"] == "ok"


@pytest.mark.parametrize("error", [OSError, NotImplementedError, ImportError])
def test_fits_run_here_if_no_worker_can_start(data, monkeypatch, caplog, timeless, error):
    tries = []

    def refuse(*_, **__):
        tries.append(1)
        raise error("not on this system")

    monkeypatch.setattr(workers, "_idle", [])
    monkeypatch.setattr(workers.loky, "ProcessPoolExecutor", refuse)
    results = [timeless(mh.compare(data, "glm", splits=5, seed=1, workers=k)) for k in (1, 2)]
    xr.testing.assert_identical(*results)
    assert caplog.text.count("not on this system") == 1 and len(tries) <= 2


def test_waiting_for_an_answer_can_be_interrupted_on_windows():
    class WindowsQueue:
        """Ctrl-C arrives only between waits, here after the first."""

        waited = False

        def put(self, _):
            pass

        def get(self, timeout=None):
            assert timeout is not None and timeout <= 1
            if self.waited:
                raise KeyboardInterrupt
            self.waited = True
            raise queue.Empty

    window = execution._Window(lambda task: Future(), iter([0]), 1)
    window.done = WindowsQueue()
    with pytest.raises(KeyboardInterrupt):
        list(window)


def test_a_worker_notices_a_dead_parent_that_windows_still_names(monkeypatch):
    ended = threading.Event()
    with subprocess.Popen([sys.executable, "-Sc", "input()"], stdin=subprocess.PIPE) as parent:
        windows = types.SimpleNamespace(getppid=lambda: parent.pid, _exit=lambda _: ended.set())
        monkeypatch.setattr(workers, "os", windows)
        threading.Thread(target=workers._exit_with, args=(parent.pid,), daemon=True).start()
        assert not ended.wait(0.2)
        parent.kill()
        assert ended.wait(30)


SCRIPT = """
import os, pathlib, time
import mixhub as mh

class Plugin:
    @mh.hookimpl
    def mixhub_methods(self):
        return [mh.MethodSpec("slow", "continuous")]

    @mh.hookimpl
    def mixhub_fit(self):
        pathlib.Path(f"{os.getpid()}.pid").touch()
        time.sleep(600)

mh.register(Plugin())
mh.compare(mh.demo_data(), "slow", splits=0)
"""


@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_unguarded_script_shows_progress_and_takes_its_workers_with_it(tmp_path, ending):
    (tmp_path / "script.py").write_text(SCRIPT)
    screen, terminal = pytest.importorskip("pty").openpty()
    script = subprocess.Popen(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    shown = bytearray()

    def watched(condition):
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 65536))
        return condition

    try:
        wait_until(lambda: watched(list(tmp_path.glob("*.pid"))), 120)
        worker = psutil.Process(int(next(tmp_path.glob("*.pid")).stem))
        assert worker.pid != script.pid
        script.send_signal(getattr(signal, ending))
        wait_until(lambda: watched(script.poll() is not None), 60)
        assert not psutil.wait_procs([worker], 5)[1] or worker.status() == psutil.STATUS_ZOMBIE
        assert b"0/1" in shown
    finally:
        script.kill()
        os.close(screen)
        os.close(terminal)


def test_no_progress_is_shown_without_a_terminal(data, capsys):
    mh.compare(data, "glm", splits=1, workers=1)
    assert capsys.readouterr() == ("", "")


def test_dask_gives_the_same_result_though_a_worker_is_killed(
    linear, offer, line, registry, timeless, tmp_path
):
    distributed = pytest.importorskip("distributed")
    here, killed = os.getpid(), tmp_path / "killed"

    def fit(data):
        if os.getpid() != here and data.outcome[0] > 0 and not killed.exists():
            killed.write_text(str(os.getppid()))
            os.kill(os.getppid(), signal.SIGKILL)  # The Dask worker that is running this fit.
        return line(data)

    offer("line", fit, "shrinks")
    shared = {"methods": "line", "replicates": 12, "cache": False, "registry": registry, "test": 50}
    cluster = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(**cluster, host="127.0.0.1", local_directory=tmp_path) as client:
        pids = client.run(os.getpid).values()
        result = mh.study(linear, executor=client, **shared)
    assert int(killed.read_text()) in pids
    assert (result["status"] == "ok").all()
    xr.testing.assert_identical(timeless(result), timeless(mh.study(linear, workers=1, **shared)))


def test_each_dask_worker_gets_the_outcomes_once(
    glm_table, offer, line, registry, timeless, tmp_path
):
    distributed = pytest.importorskip("distributed")
    arrivals = tmp_path / "arrivals"

    def arrive():
        with arrivals.open("a") as file:
            print(os.getppid(), file=file)

    class Witness:
        def __reduce__(self):
            return arrive, ()

    witness = Witness()

    def fit(data):
        return witness, line(data)

    offer("line", lambda data: fit(data)[1], "shrinks")
    table = glm_table.assign(age=glm_table["age"].mask(glm_table.index % 9 == 0))
    roles = {"exposures": "x*", "covariates": "age", "missing": "impute", "imputations": 3}
    outcomes = {y: mh.load(table, outcome=y, kind="continuous", **roles) for y in ("y", "yc")}
    shared = {"methods": "line", "splits": 4, "seed": 1, "registry": registry}
    cluster = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(**cluster, host="127.0.0.1", local_directory=tmp_path) as client:
        pids = client.run(os.getpid).values()
        result = mh.compare(outcomes, executor=client, before_splits=lambda *_: None, **shared)
    received = list(map(int, arrivals.read_text().split()))
    assert received and len(set(received)) == len(received) and set(received) <= set(pids)
    assert (result["status"] == "ok").all()
    alone = mh.compare(outcomes, workers=1, **shared)
    xr.testing.assert_identical(timeless(result), timeless(alone))


def test_workers_are_not_started_without_memory_for_them(glm_table, monkeypatch):
    monkeypatch.setattr(execution, "free_memory", lambda: 0)
    monkeypatch.setattr(execution, "cpu_count", lambda: 8)
    monkeypatch.setattr(execution, "_on_local_workers", None)
    result = mh.compare(mh.load(glm_table, outcome="y", exposures="x*"), "glm", splits=2)
    assert (result["status"] == "ok").all()


@pytest.fixture(scope="module")
def gaps(glm_table):
    table = glm_table.assign(x1=glm_table["x1"].mask(glm_table.index % 5 == 0))
    roles = {"exposures": ["x1", "x2", "x3"], "covariates": ["age", "sex"], "modifier": "sex"}
    return mh.load(table, outcome="y", missing="impute", imputations=4, **roles)


@pytest.mark.parametrize("where", ["workers", "dask"])
def test_workers_share_a_methods_imputations(
    where, gaps, offer, line, registry, timeless, tmp_path
):
    here, fitted = os.getpid(), tmp_path / "fitted"
    fitted.mkdir()

    def fit(data):
        if os.getpid() != here and len(data) == len(gaps):
            with (fitted / str(os.getpid())).open("a") as file:
                file.write("x")
            wait_until(lambda: len(list(fitted.iterdir())) > 1, 120)  # Two imputations at once.
        return line(data)

    def careless(data):
        data.exposures[:] = data.exposures[:, ::-1].copy()
        model = line(data)
        model.summary = lambda: xr.Dataset({"first": data.exposures[0, 0]})
        return model

    def locked(data):
        model = line(data)
        model.lock = threading.Lock()
        return model

    offer("line", fit, "shrinks")
    offer("careless", careless)
    offer("locked", locked, "shrinks")
    offer("fails", lambda data: 1 / 0)
    methods = ["line", "careless", "locked", "fails", "glm", mh.method("qgcomp", screen="enet")]
    shared = {"methods": methods, "splits": 0, "resamples": 20, "seed": 1, "registry": registry}
    alone = mh.compare(gaps, workers=1, **shared)
    if where == "workers":
        result = mh.compare(gaps, workers=2, **shared)
    else:
        cluster = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
        Client = pytest.importorskip("distributed").Client
        with Client(**cluster, host="127.0.0.1", local_directory=tmp_path) as client:
            result = mh.compare(gaps, executor=client, **shared)
    assert result["status"].values.tolist() == ["ok"] * 3 + ["failed"] + ["ok"] * 2
    assert "".join(file.read_text() for file in fitted.iterdir()) == "x" * 4
    xr.testing.assert_identical(timeless(result), timeless(alone))


def test_an_imputations_fit_travels_without_its_rows(gaps, offer, line, registry):
    offer("line", lambda data: line(data), "shrinks")
    completed = gaps.completed(np.random.default_rng(0))
    fit = mh.Fit(mh.method("line"), gaps, 1, registry)
    sent = pickle.dumps(Imputed.of(fit, completed, 1, Question.of()))
    assert b"Line" in sent
    for column in completed[1].exposures, completed[1].outcome, completed[1].percentiles.values:
        assert column.tobytes(order="A")[:64] not in sent


def test_a_child_process_exits_without_waiting_for_its_idle_worker():
    """As a Dask worker must. The idle one would otherwise hold it for five minutes."""
    job = workers.PickledJob("token", pickle.dumps(abs), None)
    child = multiprocessing.get_context("spawn").Process(target=workers.run, args=(job, -1))
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0
