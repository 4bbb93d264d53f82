"""The short cuts for many rows and many exposures, against fits that take none."""

import numpy as np
import pandas as pd
import pytest

import mixhub as mh
from mixhub_spike_slab import _fit, _intervals
from mixhub_spike_slab._dictionary import dictionary
from mixhub_spike_slab._subsample import Subsample


def cohort(rows, count):
    rng = np.random.default_rng(0)
    x = 0.8 * rng.normal(size=(rows, count)) + 0.6 * rng.normal(size=(rows, 1))
    table = pd.DataFrame(x).add_prefix("x").assign(rare=np.arange(rows) < 15)
    eta = 0.3 * x[:, 0] + 0.5 * np.abs(x[:, 1]) - 0.2 * x[:, 0] * x[:, 2] + table["rare"]
    failure = rng.exponential(np.exp(1 - eta))
    return table.assign(y=eta + rng.normal(size=rows), t=failure.clip(max=1), d=failure < 1)


@pytest.mark.parametrize("roles", [{"outcome": "y"}, {"outcome": "d"}, {"time": "t", "event": "d"}])
def test_information_from_a_subsample_gives_the_answers_of_all_rows(roles, monkeypatch):
    data = mh.load(cohort(8000, 4), exposures="x*", covariates="rare", **roles)
    question = {"estimands": ["single"]} | ({"time": 0.5} if "time" in roles else {})
    exact = mh.fit("spike_slab", data, seed=1)
    monkeypatch.setattr(_fit, "_SUBSAMPLE", 2000)
    monkeypatch.setattr(_intervals, "_SUBSAMPLE", 3000)
    quick = mh.fit("spike_slab", data, seed=1)
    assert quick.model.inference.influence is None
    for name in "importance", "pair_importance":
        np.testing.assert_allclose(quick.select()[name], exact.select()[name], atol=0.1)
    ours, theirs = (fit.effects(**question)["single"] for fit in (quick, exact))
    se = theirs.sel(stat="se")
    assert (abs(ours - theirs).sel(stat="estimate") < 0.1 * se).all()
    assert (abs(ours - theirs).sel(stat="shrunken") < 0.25 * se).all()
    np.testing.assert_allclose(ours.sel(stat="se"), se, rtol=0.1)
    if "time" in roles:
        typical, times = data.as_rows().take(np.arange(20, 30)), np.array([0.1, 0.9])
        ours, theirs = (fit.model.survival(typical, times).survival for fit in (quick, exact))
        assert (abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 0.3 * theirs.std(axis=0)).all()
        np.testing.assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.25)


def test_a_shortlist_gives_the_probabilities_of_the_whole_list(monkeypatch):
    """One exposure acts only through a bend, and another has a near-duplicate."""
    table = cohort(600, 80)
    table["y"] += table["x1"].abs() / 2
    table["x79"] = table["x0"] + 0.01 * table["x79"]
    data = mh.load(table, outcome="y", exposures="x*")
    method = mh.method("spike_slab", pairs=False, iterations=1000)
    exact = mh.fit(method, data, seed=1).select()["importance"]
    monkeypatch.setattr(_fit, "MAX_EXPOSURES", 50)
    monkeypatch.setattr(_fit, "ADDED", 10)
    fit = mh.fit(method, data, seed=1)
    quick = fit.select()["importance"]
    assert (quick > 0).sum() <= 30
    assert quick[1] > 0.99
    np.testing.assert_allclose(quick, exact, atol=0.1)
    assert any("the 30 exposures" in note for note in fit.model.notes)


def test_risk_sets_that_a_subsample_would_empty_are_kept_whole():
    table = cohort(8000, 3).assign(t=np.arange(8000) // 40 + 1.0, d=np.arange(8000) % 40 == 0)
    roles = {"exposures": "x*", "time": "t", "event": "d"}
    assert len(Subsample.of(mh.load(table, **roles), 1000).data) <= 1000
    late = mh.load(table.assign(e=table["t"] - 0.5), entry="e", **roles)
    assert Subsample.of(late, 1000).data is late


def test_a_subsample_keeps_a_small_baseline_stratum():
    data = mh.load(cohort(8000, 3), exposures="x*", time="t", event="d", baseline_strata="rare")
    assert np.bincount(Subsample.of(data, 400).data.baseline_codes()).min() >= 12


@pytest.mark.parametrize("design", ["clusters", "baseline_strata"])
def test_differences_between_sites_do_not_decide_the_shortlist(design, monkeypatch):
    """With clusters they pass for evidence, and with strata they hide what there is."""
    rng, site = np.random.default_rng(0), np.arange(1200) // 40
    x, by_site = rng.normal(size=(1200, 100)), rng.normal(size=(30, 100))[site]
    eta = x[:, :2].sum(axis=1) / 5
    if design == "clusters":
        x[:, 2:] += 3 * by_site[:, 2:]
        outcome = {"y": eta + by_site[:, 0] + rng.normal(size=1200)}
        roles = {"outcome": "y"}
    else:
        x[:, :2] += 6 * by_site[:, :2]
        outcome = {"t": rng.exponential(np.exp(-eta)), "d": 1}
        roles = {"time": "t", "event": "d"}
    table = pd.DataFrame(x).add_prefix("x").assign(site=site, **outcome)
    data = mh.load(table, exposures="x*", **roles, **{design: "site"})
    monkeypatch.setattr(_fit, "ROUNDS", 1)
    monkeypatch.setattr(_fit, "ADDED", 5)
    (part,), _ = _fit.episodes(data, False)
    listed = _fit._shortlist(data, _fit.Features.of(data, 3), part, *_fit._adjustment(data, part))
    assert {0, 1} <= set(listed)


@pytest.mark.parametrize("roles", [{"outcome": "y"}, {"outcome": "d"}, {"time": "t", "event": "d"}])
def test_summing_each_fourth_moment_once_changes_no_answer(roles, monkeypatch):
    table = cohort(600, 6).assign(w=1 + np.arange(600) % 3)
    data = mh.load(table, exposures="x*", covariates="rare", weights="w", **roles)
    plain = mh.fit("spike_slab", data, seed=1).model
    monkeypatch.setattr("mixhub.numerics.pair_moments._FEWEST_FACTORS", 2)
    assert dictionary(data, plain.columns.features, data.covariates, data.pairs)[0].paired(data, 1)
    quick = mh.fit("spike_slab", data, seed=1).model
    np.testing.assert_allclose(quick.predict_draws(data), plain.predict_draws(data), atol=1e-8)
