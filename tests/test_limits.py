"""Input that is too large for a method is refused before any memory goes to it."""

import contextlib
import re
import sys
import tracemalloc
import types

import numpy as np
import pandas as pd
import psutil
import pytest

import mixhub as mh
from mixhub.numerics import limits

PAIRED = [s.name for s in mh.Registry().specs() if s.can("pairs") or s.name.endswith("_mi")]
OTHERS = ["bart", "bayes_wqs", "bkmr", "cox_spline", "forest", "gam", "horseshoe", "wqs"]


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 5000))).add_prefix("x")
    table = table.assign(t=rng.exponential(size=60), d=np.arange(60) % 4 > 0)
    return mh.load(table, time="t", event="d", exposures="x*")


@contextlib.contextmanager
def memory_cap(megabytes):
    """No more address space than this beyond what is in use, as under a cluster's scheduler."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_AS)
    cap = psutil.Process().memory_info().vms + megabytes * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (cap, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def assert_refused(name, data, reason, **options):
    with pytest.raises(mh.MixhubError):  # Once before measuring, to import the method.
        mh.fit(name, data, **options)
    tracemalloc.start()
    try:
        with pytest.raises(mh.MixhubError, match=reason), memory_cap(200):
            mh.fit(name, data, **options)
        assert tracemalloc.get_traced_memory()[1] < 150e6
    finally:
        tracemalloc.stop()


def noise(rows, exposures):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, exposures))).add_prefix("x")
    return mh.load(table.assign(y=table.x0 + rng.normal(size=rows)), outcome="y", exposures="x*")


@pytest.mark.parametrize("name", dict.fromkeys([*PAIRED, *OTHERS]))
def test_five_thousand_exposures_are_refused_with_the_limit(wide, name):
    # By default spike_slab leaves out the pairs, and goes on.
    options = {"pairs": True} if name == "spike_slab" else {}
    assert_refused(name, wide, r"limit.*screen=", **options)


@pytest.mark.parametrize("name", ["lasso_mi", "enet_mi", "adaptive_lasso_mi", "group_lasso_mi"])
def test_a_design_of_too_many_cells_is_refused(name):
    assert_refused(name, noise(5600, 300), "5,600 rows by 45,150 terms.*limit is 250,000,000")


def test_the_pairs_in_an_index_count_towards_its_limit():
    assert_refused("wqs", noise(100, 63), "2,016 members.*limit is 2,000", pairs=True)


def test_too_many_exposures_are_not_clustered():
    assert_refused("group_lasso", noise(20, 10_001), "limit is 10,000.*groups=")


@pytest.mark.parametrize("name", ["wqs", "forest", "bart", "gam"])
def test_a_screen_gets_past_a_limit_on_exposures(name):
    data = noise(100, 2001)
    fit = mh.fit(name, data, screen=mh.method("lasso", penalty=0.5), seed=1)
    assert fit.select()["selected"].sel(exposure="x0")
    found = fit.effects(estimands=["mixture"])
    assert found["mixture"].sel(stat="estimate") > 0.5
    assert re.match("none.*the limit is", found["interval"].item())


def test_the_suggested_screen_gets_past_the_limit(wide):
    fit = mh.fit("lasso_mi", wide, screen=mh.method("lasso", penalty=0.3), seed=1)
    assert fit.select().sizes == {"exposure": 5000}
    assert fit.effects(estimands=["mixture"])["interval"].item().startswith("none")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_a_method_that_runs_out_of_memory_loses_only_itself(glm_table):
    greedy = types.SimpleNamespace(
        mixhub_methods=mh.hookimpl(lambda: [mh.MethodSpec("greedy", "continuous")]),
        mixhub_fit=mh.hookimpl(lambda: np.empty(2**29)),
    )
    registry, data = mh.Registry(), mh.load(glm_table, outcome="y", exposures="x*")
    registry.register(greedy)
    options = {"splits": 0, "workers": 1, "registry": registry}
    mh.compare(data, "glm", **options)  # Loads the libraries.
    with memory_cap(500):
        result = mh.compare(data, ["greedy", "glm"], **options)
    assert result["status"].values.tolist() == ["failed", "ok"]
    assert re.search("out of memory on 400 rows.*screen=", result["reason"].values[0])


def test_a_model_that_memory_cannot_hold_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 0.2e9)
    reason = "8,000 rows by 1,276 terms would take about 0.2 GB of memory.*screen="
    assert_refused("glm_mi", noise(8000, 50), reason)


def test_person_periods_that_memory_cannot_hold_are_refused_with_their_size(monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 0.1e9)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2000, 500))).add_prefix("x")
    data = mh.load(table.assign(t=rng.random(2000), d=1), time="t", event="d", exposures="x*")
    assert_refused("enet", data, "person-periods by 539 columns.*fewer time_bins", time_bins=40)


def test_imputations_that_memory_cannot_hold_are_refused_with_their_size(glm_table, monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 0.1e9)
    table = pd.concat([glm_table] * 50, ignore_index=True)
    table.loc[0, "x1"] = np.nan
    data = mh.load(table, outcome="y", exposures="x*", missing="impute", imputations=100)
    assert_refused("glm", data, "100 imputations of 20,000 rows.*0.1 GB are free.*fewer imput")


def test_a_comparison_that_memory_cannot_hold_is_refused_before_any_fit(monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 0.1e9)
    with pytest.raises(mh.MixhubError, match="30,000 rows and 100 exposures would take about"):
        mh.compare(noise(30_000, 100))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_free_memory_is_within_a_cap_on_addresses():
    with memory_cap(300):
        assert 250 < limits.free_memory() / 2**20 <= 300


def test_a_scheduler_s_limit_is_found_above_the_process_s_own_group(tmp_path):
    files = {
        "proc/self/cgroup": "4:memory:/slurm/job\n0::/user/job/step\n",
        "sys/fs/cgroup/memory/slurm/memory.limit_in_bytes": "3000\n",
        "sys/fs/cgroup/user/job/memory.max": "2000\n",
        "sys/fs/cgroup/user/job/step/memory.max": "max\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(limits._control_group_limits(tmp_path)) == [3000, 2000]


def test_a_forest_that_memory_cannot_hold_is_refused_before_it_is_grown(monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 0.1e9)
    with pytest.raises(mh.MixhubError, match=r"20,000 trees on 1,000 rows would take.*fewer trees"):
        mh.fit("forest", noise(1000, 3), trees=20_000, seed=1)


@pytest.mark.parametrize(("name", "exposures"), [("enet", 40), ("enet_mi", 9)])
def test_only_a_method_with_pairs_is_told_to_do_without_them(name, exposures):
    reason = mh.fit(name, noise(30, exposures), penalty=0.5, seed=1).effects()["interval"].item()
    assert "Use fewer exposures" in reason
    assert ("without pairs" in reason) == (name == "enet_mi")
