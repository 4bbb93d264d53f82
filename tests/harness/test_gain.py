"""Held-out measures, beside those of the covariates alone."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import mixhub as mh
from mixhub.harness.compare import comparison
from mixhub.harness.scoring import Cut, Scorer

QUICK = {"seed": 1, "workers": 1, "estimands": []}


def confounded(effect, rows=2000):
    rng = np.random.default_rng(0)
    age, a, b, noise = rng.normal(size=(4, rows))
    risk = 2 * age + effect * a
    event = rng.exponential(np.exp(-risk / 2))
    table = {"age": age, "a": a + age, "b": b, "y": risk + noise, "time": event.clip(max=2)}
    return pd.DataFrame(table).assign(event=event < 2, case=risk + rng.logistic(size=rows) > 0)


@pytest.mark.parametrize("covariates", [["age"], []])
@pytest.mark.parametrize("outcome", [{"outcome": "y"}, {"time": "time", "event": "event"}])
def test_the_baseline_is_a_model_that_keeps_no_exposure(outcome, covariates):
    data = mh.load(confounded(0.5, 300), exposures=["a", "b"], covariates=covariates, **outcome)
    plain = "glm" if "outcome" in outcome else "cox"
    empty = mh.method(plain, screen=mh.method("lasso", penalty=100))
    result = mh.compare(data, [empty], splits=2, **QUICK)
    assert result["baseline_performance"].notnull().all()
    np.testing.assert_allclose(result["baseline_performance"], result["performance"][0])
    assert (result["baseline_performance"].sel(metric="quartile_or") == 1).all()


@pytest.mark.parametrize("effect", [0, 0.5])
def test_only_exposures_that_matter_gain(effect):
    data = mh.load(confounded(effect), outcome="y", exposures=["a", "b"], covariates="age")
    result = mh.compare(data, "glm", splits=8, test_size=0.25, **QUICK).sel(model="glm")
    paired = (result["performance"] - result["baseline_performance"]).sel(metric="mse").values
    se = paired.std(ddof=1) * np.sqrt(1 / 8 + 1 / 3)
    gain = result["gain"].sel(metric="mse").to_series()
    expected = [paired.mean(), se, *stats.t.interval(0.95, 7, paired.mean(), se)]
    np.testing.assert_allclose(gain[:4], expected)
    assert gain["lower"] < -(effect**2) < gain["upper"]
    odds_ratio = result["performance"].sel(metric="quartile_rest_or").median()
    assert odds_ratio > 3 if effect else 0.5 < odds_ratio < 2


def test_quartile_odds_ratios_are_those_of_an_adjusted_logistic_regression(registry):
    data = mh.load(confounded(0.5), outcome="case", exposures=["a", "b"], covariates="age")
    training, test = data.split(np.arange(len(data)) % 2 == 0, np.random.default_rng(0))[0]
    fitted = mh.fit("glm", training).fits[0]
    scorer = Scorer.of(data, Cut(), registry)
    found = scorer(scorer.held_out(fitted, training, test, None), [])
    slopes = fitted.model.coefficients[-2:]
    low, high = np.quantile(training.exposures @ slopes, [0.25, 0.75])
    score = test.exposures @ slopes
    middle = (score > low) & (score <= high)
    for name, groups in ("quartile_or", [middle]), ("quartile_rest_or", []):
        design = np.column_stack([score > high, *groups, test.covariates, np.ones(len(test))])
        expected = sm.Logit(test.outcome, design).fit(disp=0).params[0]
        assert np.log(found[name]) == pytest.approx(expected, rel=1e-6)


def test_a_family_has_one_vote(data, picker, registry):
    picker("alone", [0, 0, 0, 1])
    lassos = [mh.method("lasso", label=str(k), penalty=100) for k in range(3)]
    result = mh.compare(data, ["alone", *lassos], splits=0, registry=registry, **QUICK)
    assert result["consensus"].values.tolist() == [0, 0, 0, 0.5]


def test_a_bayesian_list_has_its_expected_false_share(data, offer, line, registry):
    def select(data):
        return mh.selection(data, [1, 1, 0, 0], [0.9, 0.7, 0.4, 0], posterior=True)

    offer("bayesian", lambda data: line(data), {"select", "shrinks"}, select=select)
    result = mh.compare(data, ["bayesian", "glm"], splits=0, registry=registry, **QUICK)
    np.testing.assert_allclose(result["expected_false_share"], [0.2, np.nan])


@pytest.mark.parametrize(
    ("roles", "splits"),
    [
        ({"outcome": "y"}, 3),
        ({"outcome": "ill"}, 5),
        ({"outcome": "y", "clusters": "home"}, 8),
        ({"outcome": "y", "subset": "home < 3000"}, 10),
    ],
)
def test_a_large_cohort_gets_the_splits_that_hold_out_enough(roles, splits, monkeypatch, tmp_path):
    monkeypatch.setattr(comparison, "_HELD_OUT_IN_ALL", 500)
    rng, row = np.random.default_rng(0), np.arange(400)
    table = pd.DataFrame(rng.normal(size=(400, 3)), columns=["a", "b", "y"])
    table = table.assign(ill=row % 2, home=row // 3 * 100)
    data = mh.load(table, exposures=["a", "b"], **roles)
    result = mh.compare(data, "glm", seed=1, workers=1, estimands=["mixture"])
    assert result.sizes["split"] == splits
    mh.report(result, page := tmp_path / "report.html")
    text = page.read_text(encoding="utf-8")
    assert f"{splits} random splits" in text and ("at least 500" in text) == (splits < 10)


@pytest.mark.parametrize(("every", "imputations"), [(0, 1), (20, 2), (4, 5), (2, 6)])
def test_a_split_draws_more_imputations_where_more_is_missing(
    every, imputations, offer, line, registry
):
    table, rows = confounded(0.5, 200), []
    if every:
        table.loc[::every, "age"] = np.nan
    offer("line", lambda data: rows.append(len(data)) or line(data), "shrinks")
    roles = {"outcome": "y", "exposures": ["a", "b"], "covariates": "age"}
    data = mh.load(table, missing="impute", imputations=6, **roles)
    mh.compare(data, "line", splits=1, registry=registry, **QUICK)
    assert rows.count(100) == imputations
