"""Additive models against mgcv, optimality conditions and known truth."""

import contextlib
import json
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import mixhub as mh
from mixhub.numerics import likelihood
from mixhub_regression._smooths import build_smooths

MGCV = json.loads((Path(__file__).parent / "reference" / "mgcv_cox.json").read_text())["fits"]


def log_hazard_ratios(effects):
    """The method's own estimates and the errors, in the order of the references."""
    ratios = effects[["mixture", "single", "interaction"]].sel(scale="hazard_ratio")
    own = ratios.fillna(ratios.sel(stat="estimate", drop=True))
    ratios = own.sel(stat=["shrunken", "se"])
    found = np.vstack(
        [ratios["mixture"], ratios["single"], ratios["interaction"].sel(pair="x1:x3")]
    )
    return np.log(found[:, 0]), found[:, 1]


def known(name, field):
    return np.array([each[field] for each in MGCV[name]["estimands"].values()])


@pytest.mark.parametrize(
    ("name", "n_basis", "sp"), [("cr_unpenalised", 4, 0), ("cr_fixed_sp", 6, 20)]
)
def test_fixed_smoothing_matches_mgcv(name, n_basis, sp, load_cohort):
    penalty = [sp / (smooth["penalty_scale"] or 1) for smooth in MGCV[name]["smooths"]]
    options = {"n_basis": n_basis, "penalty": penalty, "pairs": False, "ties": "breslow"}
    effects = mh.fit("cox_spline", load_cohort(), **options).effects(time=17.3)
    estimate, se = log_hazard_ratios(effects)
    assert_allclose(estimate, known(name, "log_hr"), atol=1e-5)
    assert_allclose(se[:6], known(name, "se_log_hr")[:6], atol=1e-5)
    for exposure, curve in MGCV[name]["curves"].items():
        found = effects["curve"].sel(exposure=exposure, stat=["estimate", "se"])
        assert_allclose(found.T, [curve["survival"], curve["survival_se"]], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cr_reml", {"n_basis": 6, "pairs": False}),
        ("ti_main", {"n_basis": 5, "pairs": False}),
        ("ti_one_pair", {"n_basis": 5, "pairs": [["x3", "x1"]]}),
        ("ti_all_pairs_k4", {"n_basis": 4}),
    ],
)
def test_reml_matches_mgcv_on_the_same_basis(name, options, load_cohort):
    fit = mh.fit("cox_spline", load_cohort(), ties="breslow", **options)
    assert fit.converged
    assert_allclose(log_hazard_ratios(fit.effects())[0], known(name, "log_hr"), atol=1e-3)
    assert_allclose(fit.summary()["edf"], [s["edf"] for s in MGCV[name]["smooths"]], atol=0.01)


def test_defaults_are_near_thin_plate_splines(load_cohort):
    estimate = log_hazard_ratios(mh.fit("gam", load_cohort()).effects())[0]
    gap = np.abs(estimate - known("thin_plate_reml", "log_hr"))
    assert (gap[:6] < known("thin_plate_reml", "se_log_hr")[:6] / 2).all()


@pytest.mark.parametrize("kind", ["continuous", "binary"])
def test_smoothing_maximises_the_restricted_likelihood(kind, load_glm):
    data = load_glm(kind)
    loss, chosen = likelihood(data), mh.fit("gam", data).model
    design = chosen.gradient(data)
    smooths = build_smooths(data, np.empty((0, 2), int), 10)
    free = design.shape[1] - len(smooths.owner)

    def criterion(smoothing):
        beta = mh.fit("gam", data, penalty=list(smoothing)).model.coefficients
        ridge = smoothing @ smooths.padded(free)
        fit = loss.loss(design @ beta) + ridge @ beta**2 / 2
        fit = (len(data) - free) / 2 * np.log(fit) if kind == "continuous" else fit
        total = loss.information(design @ beta, design) + np.diag(ridge)
        return fit + (np.linalg.slogdet(total)[1] - np.log(ridge[free:]).sum()) / 2

    assert chosen.edf.max() > 1.5
    for step in 0.05 * np.eye(4):
        up, down = (criterion(chosen.smoothing * np.exp(s)) for s in (step, -step))
        assert abs(up - down) / 0.1 < 1e-3
        assert min(up, down) > criterion(chosen.smoothing) - 1e-5


@pytest.mark.parametrize("kind", ["continuous", "binary", "count"])
def test_infinite_smoothing_is_the_linear_model(kind, load_glm):
    data = load_glm(kind)
    shared = {"covariate_pairs": ["sex"], "robust": False}
    stiff = mh.fit("gam", data, pairs=True, penalty=1e12, **shared).model
    linear = mh.fit("glm_mi", data, **shared).model
    lines = slice(len(linear.names))
    assert_allclose(stiff.predict(data), linear.predict(data), atol=1e-6)
    assert_allclose(stiff.covariance.diagonal()[lines], linear.covariance.diagonal(), rtol=1e-5)


@settings(max_examples=8)
@given(power=st.integers(-6, 6), shift=st.floats(-100, 100))
def test_units_change_nothing(power, shift, load_glm, glm_table):
    moved = glm_table.assign(x2=(glm_table["x2"] + shift) * 10.0**power, y=glm_table["y"] + 1e4)
    found, expected = (mh.fit("gam", load_glm(table=table)).score() for table in (moved, glm_table))
    assert_allclose(found - 1e4, expected, atol=1e-3)


def test_skewed_and_few_valued_exposures(load_glm, glm_table):
    table = glm_table.assign(
        x1=np.exp(3 * glm_table["x1"]),
        x5=1.0 * (glm_table["x5"] > glm_table["x5"].mean()),
        x9=glm_table["x9"].round() + 10,
    )
    fit = mh.fit("gam", load_glm(table=table), pairs=True)
    assert fit.converged
    assert fit.summary()["edf"].sel(smooth="x5") == 1
    assert np.isfinite(fit.effects()["single"]).all()
    only = mh.fit("gam", load_glm(table=table, exposures=["x5"]))
    assert_allclose(only.score(), mh.fit("glm", only.data).score())


def test_design_based_errors_keep_the_allowance_for_smoothing():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    table = pd.DataFrame({"x": x, "y": np.sin(x) / 5 + rng.normal(size=4000), "id": range(4000)})
    plain, robust = (
        mh.fit("gam", mh.load(table, outcome="y", exposures=["x"], clusters=clusters), penalty=300)
        for clusters in (None, "id")
    )
    errors = [fit.effects()["mixture_curve"].sel(stat="se") for fit in (plain, robust)]
    assert_allclose(*errors, rtol=0.05)


def test_intervals_cover_a_faint_s_shape():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=500), "y": rng.normal(size=500)})
    data = mh.load(table, outcome="y", exposures=["x"])
    quartiles = attrs.evolve(
        data.as_rows().take(slice(2)), exposures=data.percentiles([0.25, 0.75])
    )
    mean, truth = 0.3 * np.tanh(1.5 * table["x"]), 0.3 * np.ptp(np.tanh(1.5 * quartiles.exposures))
    covered = []
    for _ in range(300):
        outcome = mean.to_numpy() + rng.normal(size=500)
        model = mh.fit("gam", attrs.evolve(data, outcome=outcome)).model.inference
        change = np.diff(model.gradient(quartiles), axis=0)[0]
        se = np.sqrt(change @ model.covariance @ change)
        covered.append(abs(change @ model.coefficients - truth) < 1.96 * se)
    assert np.mean(covered) >= 0.92


def test_nearly_separated_data_do_not_reverse_the_effect():
    limits = []
    for seed in range(1, 9):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.lognormal(size=(60, 4))).add_prefix("x")
        cases = 4 * np.log(table["x0"]) + rng.logistic(size=60) > 0
        with contextlib.suppress(mh.Unidentified):
            fit = mh.fit("gam", mh.load(table.assign(y=cases), outcome="y", exposures="x*"))
            single = fit.effects(estimands=["single"])["single"]
            limits.append(single.sel(exposure="x0", scale="odds_ratio", stat="lower").item())
    assert len(limits) >= 4
    assert all(1 < limit < 500 for limit in limits)  # The true odds ratio is about 200.


def test_few_rows_a_smooth_are_not_interpolated():
    rng = np.random.default_rng(0)
    edf = []
    for _ in range(10):
        table = pd.DataFrame(rng.normal(size=(45, 20))).add_prefix("x")
        data = mh.load(table.assign(y=rng.normal(size=45)), outcome="y", exposures="x*")
        fit = mh.fit("gam", data)
        edf.append(fit.model.edf.sum())
    assert "few rows" in fit.notes[0]
    assert max(edf) < 30  # The lines take 20, and interpolation would take 44.


def test_few_events_a_term_give_no_interval():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 15))).add_prefix("x")
    death = rng.exponential(np.exp(-0.8 * table["x0"]))
    table = table.assign(time=death.clip(max=0.6), event=death < 0.6)
    fit = mh.fit("gam", mh.load(table, time="time", event="event", exposures="x*"))
    effects = fit.effects(estimands=["mixture"])
    assert "too many for an interval" in effects["interval"].item()
    assert effects["mixture"].sel(stat="estimate").notnull().all()


def test_events_too_few_for_the_pairs_intervals_give_none():
    """With the surfaces as smooth as REML has them, single effects covered as little as 72%."""
    effects = mh.fit("cox_spline", wide_cohort(6, 300)).effects()
    assert effects["mixture"].sel(stat="estimate").notnull().all()
    assert effects["mixture"].sel(stat="se").isnull().all()
    assert "too many for an interval" in effects["interval"].item()


def test_few_events_do_not_inflate_the_centre_of_the_interval():
    rng = np.random.default_rng(0)
    centres = []
    for _ in range(30):
        table = pd.DataFrame(rng.normal(size=(200, 7))).add_prefix("x")
        death = rng.exponential(np.exp(-0.8 * table["x0"]))
        table = table.assign(time=death.clip(max=0.6), event=death < 0.6)
        fit = mh.fit("gam", mh.load(table, time="time", event="event", exposures="x*"))
        assert fit.converged
        centres.append(np.polyfit(table["x0"], fit.model.inference.predict(fit.data), 1)[0])
    assert np.mean(centres) == pytest.approx(0.8, abs=0.15)


def test_a_screen_takes_an_exposures_pairs_with_it(load_glm):
    data = load_glm().with_exposures(np.array([0, 2, 3]))
    summary = mh.fit("gam", data, pairs=[["x1", "x2"], ["x1", "x5"]]).summary()
    assert list(summary["smooth"]) == ["x1", "x5", "x9", "x1:x5"]


def wide_cohort(exposures, n):
    rng = np.random.default_rng(0)
    m = rng.normal(size=(n, exposures)) + 0.6 * rng.normal(size=(n, 1))
    death = rng.exponential(size=n) / np.exp(np.sin(1.5 * m[:, 0]) + 0.4 * m[:, 1] * m[:, 2])
    table = pd.DataFrame(m).add_prefix("m")
    names = list(table)
    table = table.assign(time=np.minimum(death, 1), event=1 * (death < 1))
    return mh.load(table, time="time", event="event", exposures=names)


def test_ten_exposures_with_all_pairs_converge():
    fit = mh.fit("cox_spline", wide_cohort(10, 1000), n_basis=4)
    assert fit.converged
    assert fit.summary()["edf"].sel(smooth="m0") > 2.5
    interaction = fit.effects(estimands=["interaction"])["interaction"].sel(scale="hazard_ratio")
    assert interaction.sel(stat="estimate").idxmax().item() == "m1:m2"


def test_one_gram_matrix_for_many_rounds_finds_the_same_fit(monkeypatch):
    data = wide_cohort(4, 4000)
    monkeypatch.setattr("mixhub.numerics.reml._LARGE", 0)
    renewed = mh.fit("gam", data)
    monkeypatch.setattr("mixhub.numerics.dormant.is_nearly_quadratic", lambda *_: True)
    lasting = mh.fit("gam", data)
    assert lasting.converged
    found, expected = (log_single(fit) for fit in (lasting, renewed))
    assert 0 < (np.abs(found[0] - expected[0]) / expected[1]).max() < 0.1
    assert_allclose(found[1], expected[1], rtol=0.05)


@pytest.mark.parametrize("pairs", [False, True])
def test_waking_penalties_as_needed_finds_the_same_fit(pairs, monkeypatch):
    data = wide_cohort(4, 2000)
    every = mh.fit("gam", data, pairs=pairs)
    monkeypatch.setattr("mixhub.numerics.reml._LARGE", 0)
    few = mh.fit("gam", data, pairs=pairs)
    assert few.converged
    assert len(few.model.coefficients) < len(every.model.coefficients)
    found, expected = (log_single(fit) for fit in (few, every))
    assert (np.abs(found[0] - expected[0]) < expected[1] / 10).all()
    assert_allclose(found[1], expected[1], rtol=0.05)


@pytest.mark.parametrize("roles", [{"baseline_strata": "site"}, {"entry": "start"}])
def test_a_large_model_finds_curves_that_are_seen_only_within_risk_sets(roles, monkeypatch):
    rng, site = np.random.default_rng(0), np.arange(1200) // 40
    level = rng.normal(size=(30, 4))[site]
    x = level + rng.normal(size=(1200, 4)) / 4
    wait = rng.exponential(np.exp((level**2 - x**2).sum(axis=1) / 4))
    table = pd.DataFrame(x).add_prefix("x").assign(site=site, start=2 * site, died=wait < 1)
    table["end"] = table["start"] + wait.clip(max=1)
    data = mh.load(table, exposures="x*", time="end", event="died", **roles)
    every = mh.fit("cox_spline", data, pairs=False).model.edf
    monkeypatch.setattr("mixhub.numerics.reml._LARGE", 0)
    assert (every > 2).sum() >= 3
    assert_allclose(mh.fit("cox_spline", data, pairs=False).model.edf, every, atol=0.4)


def log_single(fit):
    single = fit.effects(estimands=["single"])["single"].sel(scale="hazard_ratio")
    return np.log(single.sel(stat="estimate")), single.sel(stat="se")


def test_a_large_model_finds_a_fine_curve_and_a_faint_one_beside_a_huge_one():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-1, 1, size=(2000, 60))).add_prefix("x")
    mean = 30 * table["x0"] ** 2 + 0.5 * np.cos(9 * table["x1"]) + 0.5 * table["x2"] ** 2
    data = mh.load(table.assign(y=mean + rng.normal(size=2000)), outcome="y", exposures="x*")
    model = mh.fit("gam", data).model
    assert model.converged
    assert len(model.coefficients) < 300
    assert (model.edf[:3] > [5, 6, 2]).all()
    assert np.var(model.predict(data) - mean) < 1.5 * model.edf.sum() / 2000


def test_too_many_columns_are_refused():
    with pytest.raises(mh.MixhubError, match="limit is 4,000"):
        mh.fit("cox_spline", wide_cohort(30, 100))


def covered(simulate, replicates=60):
    """``simulate`` gives a table, the true function of its exposures, and options of `load`."""
    hits = []
    for seed in range(replicates):
        table, truth, options = simulate(np.random.default_rng(seed))
        data = mh.load(table, outcome="y", exposures=["x*"], **options)
        effect = np.diff(truth(data.percentiles([0.25, 0.75])))[0]
        found = mh.fit("gam", data).effects(estimands=["mixture"])["mixture"].isel(scale=0)
        hits.append(found.sel(stat="lower") < effect < found.sel(stat="upper"))
    return np.mean(hits)


def test_exposures_that_belong_to_the_cluster_are_not_interpolated():
    def simulate(rng):
        site = np.repeat(range(30), 12)
        table = pd.DataFrame(rng.normal(size=(30, 4))[site]).add_prefix("x")
        y = rng.normal(size=30)[site] + rng.normal(size=len(site))
        return table.assign(y=y, site=site), lambda x: 0 * x[:, 0], {"clusters": "site"}

    assert covered(simulate) >= 0.85


def test_a_logarithm_of_unlogged_exposures_is_covered():
    def truth(x):
        return 0.4 * np.log(x).sum(axis=1)

    def simulate(rng):
        x = rng.lognormal(sigma=1.5, size=(400, 4))
        return pd.DataFrame(x).add_prefix("x").assign(y=truth(x) + rng.normal(size=400)), truth, {}

    assert covered(simulate) >= 0.85
