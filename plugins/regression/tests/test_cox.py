"""Cox models against R's survival package."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mixhub as mh
from helpers import reference_answers

WEIGHTED = {"weights": "weight", "weighted_quantiles": False}
FITS = {
    "efron": ("cox", {}, {}),
    "breslow": ("cox", {}, {"ties": "breslow"}),
    "interactions": ("cox_mi", {}, {}),
    "interactions_breslow": ("cox_mi", {}, {"ties": "breslow"}),
    "robust": ("cox", {}, {"robust": True}),
    "weighted_robust": ("cox", WEIGHTED, {}),
    "weighted_robust_breslow": ("cox", WEIGHTED, {"ties": "breslow"}),
    "entry": ("cox", {"entry": "entry"}, {}),
    "strata": ("cox", {"baseline_strata": "stratum"}, {}),
    "entry_strata_weighted_robust": (
        "cox",
        {"entry": "entry", "baseline_strata": "stratum", **WEIGHTED},
        {},
    ),
}
TERMS = {"smokeformer": "smoke[former]", "smokecurrent": "smoke[current]"}


@pytest.fixture(scope="module")
def coxph():
    return reference_answers("survival/coxph.json")["fits"]


@pytest.fixture(params=FITS)
def case(request, coxph, load_cohort):
    method, design, options = FITS[request.param]
    return mh.method(method, **options), load_cohort(**design), coxph[request.param]


def test_coefficients_and_errors_match(case):
    method, data, expected = case
    table = mh.fit(method, data).summary()["parameters"]
    table = table.sel(term=[TERMS.get(term, term) for term in expected["terms"]])
    assert_allclose(table.sel(stat="estimate"), expected["coef"], atol=1e-7, rtol=0)
    assert_allclose(table.sel(stat="se"), expected["se"], rtol=1e-7)


def test_proportional_hazards_statistics_match(case, cohort_table):
    method, data, expected = case
    # R's statistic grows with the weights' mean, which load sets to 1.
    scale = cohort_table["weight"].mean() if data.design.weighted else 1
    for transform, test in expected["zph"].items():
        summary = mh.fit(method, data, time_transform=transform).summary()
        statistic, df, p_value = summary["proportional_hazards_global"].to_numpy()
        assert_allclose([statistic * scale, df], [test["chisq"][-1], test["df"][-1]], rtol=1e-6)
        by_term = summary["proportional_hazards"].sel(term=test["term"][:7], ph_stat="chi_square")
        assert_allclose(by_term * scale, test["chisq"][:7], rtol=1e-6)
        if not data.design.weighted:
            assert p_value == pytest.approx(test["p"][-1], rel=1e-6)


def test_effects_and_survival_match(case):
    method, data, expected = case
    fit = mh.fit(method, data)
    for level, at in _by_stratum(expected):
        effects = fit.effects(time=17.3, at=level, estimands=["mixture", "single", "curve"])
        found = np.concatenate([effects["mixture"].expand_dims("exposure"), effects["single"]])
        known = [at["estimands"][name] for name in ("mixture", *data.exposure_names)]
        assert_allclose(found[:, 0, 0], [each["hr"] for each in known], rtol=1e-7)
        assert_allclose(found[:, 0, 1], [each["se_log_hr"] for each in known], rtol=1e-6)
        assert_allclose(found[:, 1, 0], [each["spd"] for each in known], atol=1e-7)
        median = effects["curve"].sel(exposure="x1", quantile=0.5)
        assert median.sel(stat="estimate") == pytest.approx(at["survival"]["median"], abs=1e-7)
        if not data.design.weighted:  # R leaves the weights' design out of the baseline's error.
            assert median.sel(stat="se") == pytest.approx(at["survival_se"]["median"], rel=1e-6)


def _by_stratum(expected):
    if "at_t_spec" in expected:
        return [({}, expected["at_t_spec"])]
    return [({"stratum": name}, each["at_t_spec"]) for name, each in expected["by_stratum"].items()]


def test_bootstrap_spread_matches(reference, load_cohort):
    path = reference / "survival" / "coxph_bootstrap.json"
    expected = json.loads(path.read_text())["estimands"]
    effects = mh.fit("cox", load_cohort(), seed=1).effects(
        time=17.3, intervals="bootstrap", estimands=["mixture", "single"]
    )
    assert "1000 resamples" in effects["interval"].item()
    for name in "mixture", "x1", "x2", "x3", "x4", "x5":
        found = effects["mixture"] if name == "mixture" else effects["single"].sel(exposure=name)
        spread = found.sel(stat="se", scale=["hazard_ratio", "survival_difference"])
        assert_allclose(spread, [expected[name][on]["sd"] for on in ("log_hr", "spd")], rtol=0.1)


def test_copying_rows_within_clusters_adds_no_evidence_against_proportional_hazards(
    load_cohort, cohort_table
):
    table = cohort_table.assign(person=np.arange(600))

    def p_values(rows):
        summary = mh.fit("cox", load_cohort(rows, clusters="person"), ties="breslow").summary()
        return summary["proportional_hazards"].sel(ph_stat="p_value")

    assert_allclose(p_values(table.iloc[np.tile(np.arange(600), 4)]), p_values(table), rtol=1e-6)


def test_a_fading_effect_is_found(load_cohort, cohort_table):
    shape = np.exp(0.6 * np.tanh(cohort_table["x2"]))
    time = stats.weibull_min(shape).rvs(random_state=np.random.default_rng(0))
    fit = mh.fit("cox", load_cohort(cohort_table.assign(time=time, event=1)))
    assert [note.level for note in fit.notes if "not proportional" in note] == ["caution"]
    p_values = fit.summary()["proportional_hazards"].sel(ph_stat="p_value")
    assert p_values.idxmin().item() == "x2"
    assert p_values.min() < 1e-6


def test_a_covariates_level_in_each_stratum_changes_no_interval(cohort_table, load_cohort):
    design = {"baseline_strata": "stratum", **WEIGHTED}
    apart = cohort_table["age"] + 2000 * pd.factorize(cohort_table["stratum"])[0]
    near, far = (
        mh.fit("cox", load_cohort(table, **design)).model
        for table in (cohort_table, cohort_table.assign(age=apart))
    )
    assert_allclose(far.standard_errors(), near.standard_errors(), rtol=1e-6)
    assert far.df == pytest.approx(near.df)


def test_thousands_of_unpenalised_products_are_refused():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2500, 63))).add_prefix("x")
    table = table.assign(time=rng.exponential(size=2500), event=1)
    with pytest.raises(mh.MixhubError, match=r"2,016 terms.*limit.*2,000.*enet_mi"):
        mh.fit("cox_mi", mh.load(table, time="time", event="event", exposures="x*"))


def test_a_large_design_taken_in_parts_gives_the_same_fit(load_cohort, monkeypatch):
    whole = mh.fit("cox_mi", load_cohort(), robust=True).model
    monkeypatch.setattr("mixhub.numerics.likelihoods._CACHED_CELLS", 1)
    monkeypatch.setattr("mixhub.numerics.cox._CELLS_AT_ONCE", 2000)
    parts = mh.fit("cox_mi", load_cohort(), robust=True).model
    assert_allclose(parts.coefficients, whole.coefficients, atol=1e-9)
    assert_allclose(parts.covariance, whole.covariance, atol=1e-9)
