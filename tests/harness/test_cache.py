import importlib
import os
import subprocess
import sys
import threading
import time

import pandas as pd
import pytest
import xarray as xr

import mixhub as mh
from mixhub.harness.execution import fingerprint
from mixhub.harness.execution.fingerprint import Fingerprints, Unknowable
from mixhub.harness.study.job import Study


@pytest.fixture
def fits(linear, registry, tmp_path, monkeypatch):
    """Run a cached study, and return how many fits it needed."""
    tasks, answer = [], Study.__call__
    monkeypatch.setattr(
        Study, "__call__", lambda job, task: tasks.append(task) or answer(job, task)
    )

    def run(methods="glm", scenario=linear, **options):
        tasks.clear()
        shared = {"replicates": 2, "workers": 1, "cache": tmp_path / "cache", "registry": registry}
        run.result = mh.study(scenario, methods, **shared | options)
        return len(tasks)

    return run


def test_only_new_work_is_done(fits, picker):
    assert fits(test=20) == 2
    first = fits.result
    assert fits(test=20) == 0
    xr.testing.assert_identical(fits.result, first)
    picker("new", [1, 0, 0], [1, 0, 0])
    assert fits(["new", "glm"], test=20) == 2
    assert fits(["glm", "new"], replicates=3, test=20) == 2
    assert fits("new", replicates=1, test=20) == 0


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"n": 99},
        {"high": 0.8},
        {"cut": 0.5},
        {"methods": mh.method("glm", robust=True)},
    ],
)
def test_changed_option_is_not_reused(fits, change):
    assert (fits(), fits(**change), fits()) == (2, 2, 0)


def test_changed_code_is_not_reused_even_inside_another_method(fits, offer, line):
    def inner(shift):
        def fit(data):
            model = line(data)
            model.coefficients += shift
            return model

        offer("inner", fit, "shrinks", replace=True)

    offer("outer", lambda data, context: context.fit("inner", data).model, "shrinks")
    counts = []
    for shift in 0.0, 0.0, 0.1:
        inner(shift)
        counts.append(fits(["outer", "inner", "glm"]))
    assert counts == [6, 0, 4]


def test_changed_file_behind_a_scenario_is_not_reused(fits, glm_table, tmp_path):
    path = tmp_path / "pool.csv"

    def simulate(rng):
        table = pd.read_csv(path).sample(frac=1, random_state=rng)
        return mh.Simulation(mh.load(table, outcome="y", exposures=["x1", "x2"]))

    counts = []
    for rows in 100, 100, 101:
        glm_table[:rows].to_csv(path)
        counts.append(fits(scenario=mh.Scenario("pool", simulate)))
    assert counts == [2, 0, 2]


def test_damaged_lines_and_failures_are_tried_again(fits, offer, tmp_path):
    offer("fails", lambda: 1 / 0)
    assert fits(["glm", "fails"], replicates=3) == 6
    (file,) = (f for f in tmp_path.glob("cache/*/*.jsonl") if b"converged" in f.read_bytes())
    file.write_bytes(file.read_bytes().replace(b'"converged": 1.0', b'"converged": 0.0', 1)[:-9])
    assert fits(["glm", "fails"], replicates=3) == 2 + 3


def test_unwritable_default_cache_stops_nothing(fits, monkeypatch, tmp_path, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MIXHUB_CACHE", str(tmp_path / "file"))
    assert fits(cache=True) == 2
    assert caplog.text.count("could not resume") == 1


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a file where Python looks for modules, which are forgotten after the test."""
    folder = tmp_path / "path"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(name, text):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
        importlib.invalidate_caches()

    yield write
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]


@pytest.fixture
def restart(monkeypatch):
    """As if Python started now."""

    def restart():
        now = time.time()
        monkeypatch.setattr(fingerprint, "_process_start", lambda: now)
        time.sleep(0.02)

    return restart


WRAPPED = """
import numpy as np
import own_helper
def fit(X, y): return np.linalg.lstsq(np.c_[np.ones(len(X)), X], y)[0]
def predict(b, X): return b[0] + own_helper.sign() * X @ b[1:]
"""
HELPER = "SIGN = 1\ndef sign(): return SIGN"


@pytest.mark.parametrize("workers", [1, 2])
def test_a_wrapped_function_is_known_as_it_is_loaded(
    write, linear, registry, tmp_path, monkeypatch, workers
):
    monkeypatch.setattr("mixhub.fitting.wrapping.default_registry", lambda: registry)
    write("own_method.py", WRAPPED)
    write("own_helper.py", HELPER)
    module = importlib.import_module("own_method")

    def study():
        method = mh.wrap(name="mine", fit=module.fit, predict=module.predict)
        shared = {"cache": tmp_path / "cache", "registry": registry, "workers": workers}
        result = mh.study(linear, method, replicates=1, test=200, **shared)
        sign = result["performance"].sel(metric="corr").item() > 0
        return sign, result["seconds"].item()

    first = study()
    assert first[0]
    write("own_helper.py", HELPER.replace("return ", "return -"))
    assert study() == first  # The edit is not loaded yet.
    importlib.reload(module.own_helper)
    assert not study()[0]
    module.own_helper.SIGN = -1
    assert study()[0]
    write("own_method.py", WRAPPED.replace("b[0] +", "b[0] -"))
    importlib.reload(module)
    assert not study()[0]


def test_an_estimator_is_known_by_its_parameters(fits, registry, monkeypatch):
    from sklearn.linear_model import Ridge

    monkeypatch.setattr("mixhub.fitting.wrapping.default_registry", lambda: registry)
    assert [fits(mh.wrap(Ridge(alpha), "ridge")) for alpha in (1, 1, 2)] == [2, 0, 2]


def test_a_changed_truth_or_metric_is_not_reused(fits, linear, offer, line):
    def scenario(active):
        def simulate(rng):
            return mh.Simulation(linear.simulate(rng).data, mh.Truth(exposures=[active]), test=9)

        return mh.Scenario("same data", simulate)

    assert [fits(scenario=scenario(active)) for active in "aab"] == [2, 0, 2]
    counts = []
    for value in 1.0, 1.0, 2.0:
        metric = mh.Metric("mine", lambda held, value=value: value, "continuous")
        offer(
            "other", lambda data: line(data), metrics=lambda metric=metric: [metric], replace=True
        )
        counts.append(fits())
    assert counts == [2, 0, 2]


def test_what_cannot_be_known_is_not_cached_and_the_rest_is(fits, offer, line, caplog):
    lock = threading.Lock()
    offer("locked", lambda data: lock and line(data), "shrinks")
    offer("outer", lambda data, context: context.fit("locked", data).model, "shrinks")
    assert [fits(["locked", "outer", "glm"]) for _ in range(2)] == [6, 4]
    assert caplog.text.count("is not cached") == 4 and "'glm'" not in caplog.text


def notebook_digest(registry, source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return Fingerprints(registry).of(namespace["fit"])


def test_a_notebook_function_is_known_by_all_that_it_refers_to(registry):
    source = (
        "import attrs\nK = {'a', 'b'}\n@attrs.frozen\nclass Model:\n  size: int = 7\n"
        "  def predict(self): return 2, K, fit\ndef fit():\n  import numpy\n  return Model()"
    )
    first = notebook_digest(registry, source)
    assert notebook_digest(registry, "\n\nunused = 5\n" + source) == first
    edits = ("2", "3"), ("'b'", "'c'"), ("7", "8")
    assert len({first, *(notebook_digest(registry, source.replace(*e)) for e in edits)}) == 4


@pytest.mark.parametrize(
    "source",
    [
        "def fit():\n  import own_helper",
        "def fit():\n  from . import sibling",
        "import importlib\ndef fit(): importlib.import_module('own_helper')",
        "import os\ndef fit(): return os.environ['PENALTY']",
        "from own_helper import remembered\ndef fit(): return remembered()",
    ],
)
def test_code_that_reaches_past_its_pickle_is_unknowable(registry, write, source):
    write("own_helper.py", "import functools\n@functools.cache\ndef remembered(): return 1")
    with pytest.raises(Unknowable):
        notebook_digest(registry, source)


def test_an_editable_plugin_is_known_by_its_files_and_its_helpers(
    registry, write, restart, monkeypatch
):
    write("own_plugin/__init__.py", "")
    write("own_plugin/_model.py", "def fit():\n  import own_helper")
    write("own_helper.py", "X = 1")
    installed = registry.installed_packages
    monkeypatch.setattr(
        registry,
        "installed_packages",
        lambda *ours: installed(*ours) | (set() if ours else {"own_plugin"}),
    )
    plugin, digests = importlib.import_module("own_plugin"), []
    for name in "own_helper.py", "own_plugin/table.csv", "own_plugin/_model.py":
        restart()
        prints = Fingerprints(registry)
        digests.append(prints.of(plugin))
        write(name, "X = 2")
        with pytest.raises(Unknowable, match="restart Python"):
            Fingerprints(registry).of(plugin)
    with pytest.raises(Unknowable, match=r"_model\.py has changed"):
        prints.require_unedited()
    restart()
    assert len({*digests, Fingerprints(registry).of(plugin)}) == 4


def test_a_library_on_the_path_is_known_by_its_version(fits, write, restart, offer, line):
    def install(name, files):
        write(f"{name}.py", "import threading\nLOCK = threading.Lock()\ndef one(): return LOCK")
        write(f"{name}-1.0.dist-info/RECORD", f"{name}.py,sha256={files},1")

    install("own_library", "first")
    library = importlib.import_module("own_library")
    offer("mine", lambda data: library.one() and line(data), "shrinks")
    restart()
    assert [fits("mine"), fits("mine")] == [2, 0]
    install("own_addition", "first")
    assert fits("mine") == 0
    install("own_library", "second")
    assert [fits("mine"), fits("mine")] == [2, 2]  # The first is still the one loaded.
    restart()
    assert [fits("mine"), fits("mine")] == [2, 0]


SCRIPT = """
import os, pathlib, signal, sys
import numpy as np, pandas as pd
import mixhub as mh

NAMES = {"a", "b", "c"}

class Mean:
    link = "identity"
    def __init__(self, value): self.value = value
    def predict(self, rows): return np.full(len(rows), self.value)

class Plugin:
    @mh.hookimpl
    def mixhub_methods(self):
        return [mh.MethodSpec("mean", "continuous", capabilities="shrinks")]

    @mh.hookimpl
    def mixhub_fit(self, data):
        with open("fits", "a") as log:
            log.write("x")
        if pathlib.Path("fits").stat().st_size == 4:
            os.kill(os.getpid(), signal.SIGKILL)
        return Mean(data.outcome.mean())

def simulate(rng):
    table = pd.DataFrame(rng.normal(size=(40, 3)), columns=sorted(NAMES))
    return mh.Simulation(mh.load(table, outcome="c", exposures=["a", "b"]), test=10)

mh.register(Plugin())
result = mh.study(mh.Scenario("s", simulate), "mean", replicates=6, workers=1)
print(int((result["status"] == "ok").sum()))
"""


def test_killed_study_resumes_in_a_new_process(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    runs = [
        subprocess.run(
            [sys.executable, "script.py"],
            cwd=tmp_path,
            env=os.environ | {"MIXHUB_CACHE": str(tmp_path), "PYTHONHASHSEED": hash_seed},
            capture_output=True,
            text=True,
        )
        for hash_seed in "12"
    ]
    assert [(run.returncode, run.stdout) for run in runs] == [(-9, ""), (0, "6\n")]
    assert len((tmp_path / "fits").read_text()) == 6 + 1
