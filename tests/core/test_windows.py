"""Exposure windows in every spelling, and through every existing method."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import mixhub as mh
from helpers import reference_answers
from mixhub.cli import main
from mixhub.harness import lineup

CHEMICALS = ["x1", "x2", "x3"]
WIDE = {name: f"{name}_t*" for name in CHEMICALS}
USUAL = {"outcome": "y", "log_exposures": True, "covariates": ["age", "smoke"]}
LONG = {"exposures": CHEMICALS, "subject": "id", "visit": "visit", "windows": True}


@pytest.fixture(scope="module")
def known():
    return reference_answers("windows/answers.json")


@pytest.fixture(scope="module")
def table(reference):
    return pd.read_csv(reference / "windows" / "trimesters.csv")


@pytest.fixture(scope="module")
def gappy(reference):
    return pd.read_csv(reference / "windows" / "trimesters_missing.csv")


def load(table, **options):
    return mh.load(table, **{"windows": WIDE, **USUAL, **options})


def lengthened(table):
    return pd.wide_to_long(table, CHEMICALS, "id", "visit", sep="_t").reset_index()


@pytest.mark.parametrize(("outcome", "name"), [("y", "gaussian"), ("y_binary", "logit")])
def test_mutually_adjusted_trimesters_match_r(table, known, outcome, name):
    expected = known["complete"][f"mutual_{name}"]
    found = mh.fit("glm", load(table, outcome=outcome), robust=False).effects().isel(scale=0)
    quartiles = [known["complete"]["percentiles"][k] for k in ("q25", "q75")]
    assert_allclose(np.log(found["profile_value"].sel(profile=["low", "high"])), quartiles)
    link = np.log if name == "logit" else np.asarray
    contrasts = [expected["contrast"], *expected["contrast_by_window"]]
    ours = np.vstack([found["mixture"], found["mixture_by_window"]])
    assert_allclose(link(ours[:, 0]), [each["estimate"] for each in contrasts], rtol=1e-6)
    assert_allclose(ours[:, 1], [each["se"] for each in contrasts], rtol=1e-6)
    effects = np.reshape(expected["coef"][1:10], (3, 3)) * np.diff(quartiles, axis=0).T
    assert_allclose(link(found["window_effect"].sel(stat="estimate")), effects, rtol=1e-6)
    assert_allclose(link(found["single"].sel(stat="estimate")), effects.sum(axis=1), rtol=1e-6)
    wald = np.array([expected["equal_windows"][f"log_{k}"]["chisq"] for k in CHEMICALS])
    p_values = stats.chi2.sf(wald, 2) if name == "logit" else stats.f.sf(wald / 2, 2, 687)
    assert_allclose(found["window_difference_p"], p_values, rtol=1e-5)


def test_unconstrained_weeks_match_r(reference, known):
    folder, expected = reference / "windows", known["weeks"]["unconstrained"]
    table = pd.read_csv(folder / "weeks.csv").merge(pd.read_csv(folder / "weeks_outcomes.csv"))
    table = table[sorted(table)]  # w10 comes before w2.
    data = load(table, outcome="y1", windows={name: f"{name}_w*" for name in CHEMICALS})
    found = mh.fit("glm", data).effects().isel(scale=0)
    assert found["window"].values.tolist() == list(range(1, 38))
    spread = np.subtract(*(known["weeks"]["percentiles"][k] for k in ("q75", "q25")))
    for stat, name in ("estimate", "lag"), ("se", "lag_se"):
        assert_allclose(found["window_effect"].sel(stat=stat) / spread[:, None], expected[name])


@settings(max_examples=4)
@given(st.randoms(use_true_random=True))
def test_every_spelling_gives_the_same_data(gappy, random):
    wide = load(gappy)
    listed = {k: [f"{k}_t{t}" for t in (1, 2, 3)] for k in CHEMICALS}
    timed = {k: {12 * t: f"{k}_t{t}" for t in random.sample([1, 2, 3], 3)} for k in CHEMICALS}
    long = lengthened(gappy).dropna().sample(frac=1, random_state=random.randrange(99))
    assert load(gappy, windows=timed).windows.labels == (12, 24, 36)
    for data in load(gappy, windows=listed), load(gappy, windows=timed), load(long, **LONG):
        order = np.argsort(data.subjects)
        assert_allclose(data.exposures[order], wide.exposures)
        assert_allclose(data.percentiles([0.25, 0.75]), wide.percentiles([0.25, 0.75]))
        assert data.chemical_names == tuple(CHEMICALS)
        assert data.reload().fingerprint() == data.fingerprint()


def test_each_visit_is_corrected_for_its_own_urine_also_in_new_rows(table):
    long = lengthened(table)
    strength = np.random.default_rng(0).lognormal(size=len(long))
    diluted = long.assign(urine=strength, **{k: long[k] * strength for k in CHEMICALS})
    data = load(diluted, **LONG, creatinine="urine", groups={"pair": ["x1", "x3"]})
    assert_allclose(data.exposures, load(table).exposures, atol=1e-5)
    assert data.groups == {"pair": (0, 1, 2, 6, 7, 8)}
    assert_allclose(data.prepare(diluted[diluted["id"] == 1]).exposures, data.exposures[[0, 0, 0]])


def test_chemicals_may_differ_in_their_windows_or_have_none(table):
    windows = {"a": {1: "x1_t1", 3: "x1_t3"}, "b": "x2_t*"}
    options = {"log_exposures": ["a", "b"], "labels": {"a": "Arsenic"}}
    fit = mh.fit("glm", load(table, windows=windows, exposures="x3_t1", **options))
    found = fit.effects(low={"a": 1.0}, high={"a": np.e}).sel(stat="estimate").isel(scale=0)
    assert found["exposure"].values.tolist() == ["a", "b", "x3_t1"]
    assert found["window_effect"].notnull().values.tolist() == [[1, 0, 1], [1, 1, 1], [0, 0, 0]]
    slopes = fit.summary()["parameters"].sel(term=["x1_t1", "x1_t3"], stat="estimate")
    assert_allclose(found["window_effect"][0, [0, 2]], slopes)
    assert found["window_difference_p"].notnull().values.tolist() == [True, True, False]


def test_max_missing_and_a_screen_act_on_whole_chemicals(table):
    lacking = table.assign(x3_t2=table["x3_t2"].where(table.index % 2 == 0))
    for data in (
        load(lacking, max_missing=0.3),
        load(lengthened(lacking), **LONG, max_missing=0.3),
    ):
        assert (data.chemical_names, data.exposures.shape) == (("x1", "x2"), (700, 6))
    screen = mh.method("lasso", penalty=0.3)
    assert mh.fit(screen, load(table)).select()["window_selected"].sum() == 1
    fit = mh.fit("glm", load(table), screen=screen)
    assert fit.model.terms.names == ("x1_t1", "x1_t2", "x1_t3")
    assert fit.select()["selected"].values.tolist() == [1, 0, 0]


def test_one_chemical_at_a_time_adjusts_its_windows_for_each_other(table):
    fit = mh.fit("single_exposure", load(table))
    alone = mh.fit("glm", load(table, windows={"x2": "x2_t*"})).effects()
    for name in "single", "window_effect", "window_difference_p":
        assert_allclose(fit.effects()[name].sel(exposure="x2"), alone[name][0])
    assert fit.select()["exposure"].values.tolist() == CHEMICALS


def test_imputation_a_survey_and_a_modifier_together(gappy):
    rng = np.random.default_rng(0)
    table = gappy.assign(w=rng.uniform(1, 3, 700), site=np.arange(700) % 35, sex=gappy["id"] % 2)
    options = {"weights": "w", "clusters": "site", "modifier": "sex"}
    data = load(table, missing="impute", imputations=3, **options)
    found = mh.fit("glm", data, seed=1).effects().isel(scale=0)
    assert len(data) > 690
    assert found["window_difference_p"][0] < 0.01 < found["window_difference_p"][1:].min()
    by_level = found["window_effect_by_level"].sel(exposure="x1", window=2, stat="lower")
    assert (by_level > 0).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"windows": {"a": "x1_t1"}}, "fewer than two"),
        ({"windows": {"a": "x1_t*", "b": "x?_t1"}}, "'x1_t1' twice"),
        ({"windows": {"age": "x1_t*"}}, "Rename"),
        ({"windows": {"a": "x9*"}}, "no such column"),
        ({"windows": ["x1_t1", "x1_t2"]}, "windows= must be like"),
        ({"windows": True, "exposures": "x1_t1"}, "subject= and visit="),
        ({"log_exposures": ["x1_t1"]}, "only some windows"),
        ({"creatinine": "id"}, "cannot correct every window"),
    ],
)
def test_bad_windows_are_explained(table, options, message):
    with pytest.raises(mh.MixhubError, match=message):
        load(table, **options)


def test_a_visit_twice_names_its_row(table):
    long = lengthened(table)
    with pytest.raises(mh.MixhubError, match=r"row 2100, a visit that this subject already has"):
        load(pd.concat([long, long[5:6].assign(x1=2.0)], ignore_index=True), **LONG)


def test_the_command_line_compares_and_reports(reference, tmp_path):
    arguments = ["compare", str(reference / "windows" / "trimesters.csv"), "--outcome", "y"]
    arguments += ["--windows", "x1=x1_t*", "--windows", "x2=1:x2_t1,3:x2_t3", "--log-exposures"]
    arguments += ["--methods", "glm,qgcomp,lasso", "--splits", "2", "--workers", "1"]
    with pytest.raises(SystemExit) as stopped:
        main([*arguments, "--out", str(tmp_path)])
    assert stopped.value.code == 0
    result = mh.open(tmp_path / "result.nc")
    assert (result["status"] == "ok").all()
    assert result["window_effect"].dims == ("model", "exposure", "window", "scale", "stat")
    assert result["window_selected"].sel(model="lasso", exposure="x1", window=2) == 1
    weights = result[["weight", "window_weight"]].sel(model="qgcomp")
    assert_allclose(weights["weight"], weights["window_weight"].sum("window"))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Each exposure in each window" in page and "(not analysed)" not in page


def test_the_default_methods_are_those_that_suit_the_windows(table, gappy):
    def defaults(data):
        return {method.name for method in lineup.choose(None, data, mh.Registry())}

    lagged = {"critical_windows", "distributed_lag"}
    plain = defaults(mh.load(table, exposures="x?_t1", **USUAL))
    assert "glm" in plain and defaults(load(table)) - plain == lagged
    result = mh.compare(load(gappy, missing="keep_windows"), splits=0, workers=1)
    assert result["status"].to_series().to_dict() == {"multiple_informant": "ok"}


def test_a_policy_can_change_one_window(table):
    fit = mh.fit("glm", load(table))
    rules = {"early": {"times": {"x1_t1": 0.8}}, "late": {"times": {"x1": 0.8, "x1_t1": 1}}}
    found = fit.effects(policies=rules, estimands=[])["policy_effect"].sel(stat="estimate")
    slopes = fit.summary()["parameters"].sel(term=["x1_t1", "x1_t2", "x1_t3"], stat="estimate")
    assert_allclose(found[:, 0], np.log(0.8) * np.array([slopes[0], slopes[1:].sum()]))


def test_a_model_of_each_window_says_why_it_has_no_policy(table):
    with pytest.raises(mh.NotApplicable, match="no joint model of the windows"):
        mh.fit("multiple_informant", load(table)).effects(policies={"cut": {"times": 0.8}})
