"""Data for which a plain likelihood overstates its evidence, or has no quadratic."""

import numpy as np
import pandas as pd
import pytest

import mixhub as mh
from mixhub_scenarios import gauntlet

QUICK = mh.method("spike_slab", iterations=100)


def exposures(rng, rows, count=6):
    values = (rng.normal(size=(rows, count)) + rng.normal(size=(rows, 1))) / np.sqrt(2)
    return pd.DataFrame(values).add_prefix("x")


def mixture(fit, **question):
    found = fit.effects(estimands=["mixture"], **question)["mixture"].isel(scale=0)
    return found.sel(stat=["estimate", "lower", "upper"]).to_numpy().ravel()


def clustered(rng):
    table, place = exposures(rng, 600), np.arange(600) % 30
    table[["x0", "x1"]] = rng.normal(size=(30, 2))[place]
    table = table.assign(place=place, y=rng.normal(size=30)[place] + rng.normal(size=600))
    return table, {"clusters": "place"}


def overdispersed(rng):
    table = np.exp(exposures(rng, 400))
    return table.assign(y=rng.poisson(5 * rng.gamma(0.2, 5, 400))), {"kind": "count"}


def mostly_zeros(rng):
    table = np.exp(exposures(rng, 400))
    return table.assign(y=(rng.random(400) < 0.2) * rng.lognormal(size=400)), {}


@pytest.mark.parametrize("design", [clustered, overdispersed, mostly_zeros])
def test_noise_is_seldom_selected(design):
    picked = 0
    for seed in range(10):
        table, options = design(np.random.default_rng(seed))
        data = mh.load(table, outcome="y", exposures="x*", **options)
        picked += mh.fit(QUICK, data, seed=seed).select()["selected"].any().item()
    assert picked <= 2


def test_clusters_leave_an_effect_within_them_to_be_found():
    """In one cohort the evidence can fall either side of the list's threshold, so there are ten."""
    probabilities = []
    for seed in range(10):
        table, options = clustered(np.random.default_rng(seed))
        table["y"] += 0.4 * table["x3"]
        data = mh.load(table, outcome="y", exposures="x*", **options)
        probabilities.append(mh.fit(QUICK, data, seed=seed).select()["importance"].to_numpy())
    assert (np.argmax(probabilities, axis=1) == 3).all()
    mean = np.mean(probabilities, axis=0)
    assert mean[3] > 0.85 and np.delete(mean, 3).max() < 0.5


def test_one_cluster_is_declined():
    table, options = clustered(np.random.default_rng(0))
    data = mh.load(table, outcome="y", exposures="x*", **options)
    with pytest.raises(mh.NotApplicable, match="one cluster"):
        mh.fit(QUICK, data.take(data.unit == 0))


def test_inverting_an_exposure_changes_no_probability():
    rng = np.random.default_rng(0)
    logs = exposures(rng, 400)
    table = np.exp(logs).assign(y=logs @ [0.2, 0.15, 0.1, 0, 0, 0] + rng.normal(size=400))
    plain, inverted = (
        mh.fit(QUICK, mh.load(each, outcome="y", exposures="x*", log_exposures=True), seed=1)
        for each in (table, table.assign(x1=1 / table["x1"]))
    )
    np.testing.assert_allclose(plain.select()["importance"], inverted.select()["importance"])


def test_very_skewed_exposures_with_survival_find_the_one_that_acts():
    rng = np.random.default_rng(0)
    logs = exposures(rng, 1000)
    failure = rng.exponential(np.exp(1 - 0.5 * logs["x0"]))
    table = np.exp(2 * logs).assign(t=failure.clip(max=1), d=failure < 1)
    fit = mh.fit("spike_slab", mh.load(table, time="t", event="d", exposures="x*"), seed=1)
    assert fit.converged
    assert fit.select()["selected"].to_numpy().tolist() == [1, 0, 0, 0, 0, 0]
    _, lower, upper = mixture(fit, time=0.5)
    assert lower < np.exp(0.5 * 1.349) < upper < 5


@pytest.mark.parametrize("roles", [{"outcome": "d"}, {"time": "t", "event": "d"}])
def test_a_level_without_cases_is_as_good_as_left_out(roles):
    rng = np.random.default_rng(0)
    table = exposures(rng, 600, 3)
    failure = rng.exponential(np.exp(1 - 0.6 * table["x0"]))
    table = table.assign(t=failure.clip(max=1), d=failure < 1, site=rng.choice(["a", "b"], 600))
    table.loc[table.index[~table["d"]][:3], "site"] = "rare"
    whole, without = (
        mh.fit(QUICK, mh.load(each, exposures="x*", covariates="site", **roles), seed=1)
        for each in (table, table[table["site"] != "rare"])
    )
    question = {"time": 0.5} if "time" in roles else {}
    np.testing.assert_allclose(mixture(whole, **question), mixture(without, **question), rtol=0.1)


def test_the_interval_covers_s_shapes_where_a_line_cannot():
    data = gauntlet.simulate(np.random.default_rng(0), design="s_shaped", n=1000).data
    truth = 1.5 * np.tanh(1.349)
    ours, line = (mixture(mh.fit(method, data, seed=1)) for method in (QUICK, "glm"))
    assert ours[1] < truth < ours[2]
    assert line[2] < truth
