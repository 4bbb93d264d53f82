"""A repeated outcome's effects over time, its splits and its simulation."""

import numpy as np
import pandas as pd
import pytest

import mixhub as mh
from helpers import load_visits, reference_answers
from mixhub.harness.study.planting import blinded, plant
from mixhub.harness.study.within_subject import subject_correlation
from mixhub_scenarios import repeated


@pytest.fixture(scope="module")
def visits(reference):
    return pd.read_csv(reference / "repeated" / "repeated.csv")


def numbers(effect):
    return effect.isel(scale=0).sel(stat=["estimate", "se"]).values


@pytest.mark.parametrize("average", [False, True])
def test_the_change_over_time_is_the_contrast_of_lmers_slopes(visits, average):
    answers = reference_answers("repeated/answers.json")
    expected = answers["repeated.csv"]["lmer_slope"]
    level, change = (np.array([*expected[k].values()]) for k in ("contrast", "contrast_of_slopes"))
    fit = mh.fit("mixed", load_visits(visits), slope=True)
    found = fit.effects(average=average)
    np.testing.assert_allclose(numbers(found["mixture_change"]), change, 1e-4)
    assert numbers(found["single_change"])[:, 0].sum() == pytest.approx(change[0], 1e-4)
    by_visit = numbers(found["mixture_by_visit"])[:, 0]
    np.testing.assert_allclose(by_visit, level[0] + change[0] * found["visit"], 1e-4)
    at_two = numbers(fit.effects(at={"time": 2})["mixture"])
    np.testing.assert_allclose(at_two, [*expected["contrast_at_time_2"].values()], 1e-4)


def test_any_model_with_products_gives_the_change_and_an_additive_one_none(visits):
    data = load_visits(visits, "y_binary", exposures="x1")
    fit = mh.fit("glm_mi", data, covariate_pairs=["time"])
    slope = fit.summary()["parameters"].sel(term="x1:time", stat="estimate")
    span = np.ptp(np.quantile(data.exposures, [0.25, 0.75]))
    assert numbers(fit.effects()["mixture_change"])[0] == pytest.approx(np.exp(slope * span))
    assert not {"mixture_change", "mixture_by_visit"} & set(mh.fit("glm", data).effects())


def test_named_visits_each_get_the_effect_of_a_regression_on_their_rows(visits):
    table = visits.assign(time=np.where(visits.duplicated("id"), "later", "first"))
    table = table.drop_duplicates(["id", "time"])
    data = load_visits(table, exposures="x1", covariates=[], log_exposures=False)
    fit = mh.fit("gee", data, slope=True, correlation="independence")
    found = fit.effects(low={"x1": 1}, high={"x1": 2})
    assert "mixture_change" not in found
    for name, rows in table.groupby("time"):
        estimate = numbers(found["mixture_by_visit"].sel(visit=name))[0]
        assert estimate == pytest.approx(np.polyfit(rows["x1"], rows["y"], 1)[0])


def test_a_report_shows_the_change_and_marks_conditional_odds_ratios(visits, tmp_path):
    table = visits.assign(x2=visits["x2"].mask(visits["id"] % 20 == 0), older=visits["age"] > 45)
    options = {"missing": "impute", "imputations": 2, "modifier": "older", "covariates": []}
    data = load_visits(table, "y_binary", exposures=["x1", "x2"], **options)
    methods = [mh.method("mixed", slope=True, points=1), mh.method("gee", slope=True), "glm"]
    result = mh.compare(data, methods, splits=1, workers=1, seed=1)
    assert (result["status"] == "ok").all()
    assert result["mixture_by_level"].sel(stat="se").notnull().all()
    mh.report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "mixed (conditional on subject)" in page and "gee (conditional" not in page
    assert "(conditional on subject): the effect" in page
    assert "logistic mixed model" in page and "Adjusted for time." in page
    assert "change per unit" in page and "level at each visit" in page


@pytest.mark.parametrize("kind", ["continuous", "binary", "count"])
def test_a_planted_outcome_keeps_its_spread_and_its_correlation_within_subjects(kind):
    rng = np.random.default_rng(0)
    spread = 0.6 if kind == "count" else 1.5
    real = repeated.simulate(rng, kind=kind, n=20_000, size=0, intercept_sd=spread).data
    correlation = subject_correlation(real)
    planted = plant(blinded(real, rng), rng, "linear", 0.03, 3, correlation)
    assert correlation > 0.2
    assert subject_correlation(planted.data) == pytest.approx(correlation, abs=0.08)
    assert planted.data.outcome.std() == pytest.approx(real.outcome.std(), rel=0.25)
    assert planted.truth.mean(planted.data).mean() == pytest.approx(real.outcome.mean(), abs=0.05)


def test_a_planted_ordinal_outcome_is_correlated_within_subjects(visits):
    rng = np.random.default_rng(0)
    real = load_visits(visits.assign(y=pd.qcut(visits["y"], 4, labels=list("abcd"))))
    correlation = subject_correlation(real)
    planted = plant(blinded(real, rng), rng, "linear", 0.03, 3, correlation)
    assert correlation > 0.3
    assert subject_correlation(planted.data) == pytest.approx(correlation, abs=0.15)
    np.testing.assert_allclose(planted.truth.probabilities(planted.data).sum(axis=1), 1)


def test_advice_on_repeated_outcomes_allows_for_the_correlation(visits):
    """Exposures are fixed here, so independent noise would understate what can be detected."""
    options = {"replicates": 2, "seed": 1, "workers": 1, "progress": False}
    shuffled = visits.assign(y=np.random.default_rng(0).permutation(visits["y"]))
    real, independent = (mh.advise(load_visits(t), "mixed", **options) for t in (visits, shuffled))
    assert real["detectable"] > 1.3 * independent["detectable"]


def test_a_study_holds_each_odds_ratio_to_its_own_truth():
    options = {"kind": "binary", "size": 2, "change": 1, "intercept_sd": 2, "test": 100}
    result = mh.study("repeated", ["mixed", "gee"], replicates=2, workers=1, seed=1, **options)
    truth = np.log(result["truth"].sel(estimand=["mixture", "mixture_change"], replicate=0))
    conditional, marginal = truth.values
    assert conditional == pytest.approx(np.array([2, 1]) * 0.3 * 1.349, rel=0.02)
    # Zeger et al. (1988) approximate the attenuation.
    assert marginal[0] == pytest.approx(conditional[0] / np.sqrt(1 + 0.346 * 4), rel=0.1)


def test_a_study_refuses_to_hold_out_part_of_a_subject(visits):
    def simulate(rng):
        return mh.Simulation(load_visits(visits.sort_values("time")), test=100)

    with pytest.raises(mh.MixhubError, match="whole people"):
        mh.study(mh.Scenario("late", simulate), "glm", replicates=2, workers=1)
