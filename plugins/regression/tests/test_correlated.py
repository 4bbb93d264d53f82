"""Mixed models and estimating equations, against lme4, glmmTMB, geepack and closed forms."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import mixhub as mh
from helpers import covariance_gap, load_visits, reference_answers
from mixhub.testing import check_method

FILES = ["repeated.csv", "repeated_varying.csv"]


@pytest.fixture(scope="module")
def folder(reference):
    return reference / "repeated"


@pytest.fixture(scope="module")
def answers():
    return reference_answers("repeated/answers.json")


@pytest.fixture(scope="module")
def visits(folder):
    return pd.read_csv(folder / FILES[0])


def mixture(fit, **options):
    """The estimate and its error on the link scale."""
    found = fit.effects(estimands=["mixture"], **options)["mixture"].isel(scale=0)
    estimate, se = found.sel(stat=["estimate", "se"]).values
    return [estimate if found["scale"] == "difference" else np.log(estimate), se]


def assert_matches(fit, expected, coefficients, covariance, **options):
    ours = [name.replace("[", "").replace("]", "").lower() for name in fit.model.names]
    order = [ours.index(name.replace("log_", "").lower()) for name in expected["terms"]]
    assert fit.model.converged
    np.testing.assert_allclose(fit.model.coefficients[order], expected["coef"], atol=coefficients)
    assert covariance_gap(fit.model.covariance[np.ix_(order, order)], expected["cov"]) < covariance
    estimate, error = mixture(fit, **options)
    assert estimate == pytest.approx(expected["contrast"]["estimate"], abs=coefficients)
    assert error == pytest.approx(expected["contrast"]["se"], rel=covariance)


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize(("name", "reml"), [("lmer_intercept", True), ("lmer_intercept_ml", False)])
def test_a_random_intercept_matches_lmer(folder, answers, file, name, reml):
    fit = mh.fit("mixed", load_visits(pd.read_csv(folder / file)), reml=reml)
    expected, summary = answers[file][name], fit.summary()
    assert_matches(fit, expected, 1e-4, 1e-4)
    assert summary["intercept_variance"] == pytest.approx(expected["random_cov"][0][0], rel=1e-4)
    assert summary["residual_variance"] == pytest.approx(expected["residual_variance"], rel=1e-4)
    assert summary["log_likelihood"] == pytest.approx(expected["loglik"], abs=1e-4)
    if reml:  # The model has one number for all its contrasts, so it takes the fewest.
        assert 0.8 < fit.model.df / expected["contrast_kenward_roger"]["df"] < 1.03


def test_a_random_slope_matches_lmer(visits, answers):
    fit, expected = (
        mh.fit("mixed", load_visits(visits), slope=True),
        answers[FILES[0]]["lmer_slope"],
    )
    assert_matches(fit, expected, 1e-4, 1e-4, at={"time": 0})
    summary = fit.summary()
    found = summary[["intercept_variance", "intercept_slope_covariance", "slope_variance"]]
    np.testing.assert_allclose(
        found.to_dataarray(), np.ravel(expected["random_cov"])[[0, 1, 3]], 1e-4
    )
    assert summary["log_likelihood"] == pytest.approx(expected["loglik"], abs=1e-4)


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize(("name", "points"), [("glmer_laplace", 1), ("glmer_quadrature", None)])
def test_a_logistic_model_matches_glmer(folder, answers, file, name, points):
    fit = mh.fit("mixed", load_visits(pd.read_csv(folder / file), "y_binary"), points=points)
    expected, summary = answers[file][name], fit.summary()
    assert_matches(fit, expected, 1e-3, 5e-3)
    assert summary["log_likelihood"] == pytest.approx(expected["loglik"], abs=1e-4)
    assert summary["intercept_variance"] == pytest.approx(expected["random_cov"][0][0], rel=5e-3)


def test_a_logistic_random_slope_matches_glmmtmb(visits):
    expected = reference_answers("repeated/further.json")["logistic_slope"]
    table = visits.assign(high=1 * (visits["y"] > visits["y"].median()))
    data = load_visits(table, "high", exposures=["x1", "x2"], covariates=[])
    summary = mh.fit("mixed", data, slope=True, points=1).summary()
    found = summary["parameters"].sel(
        term=["(intercept)", "x1", "x2", "time", "x1:time", "x2:time"]
    )
    np.testing.assert_allclose(found.sel(stat="estimate"), expected["coef"], atol=1e-3)
    np.testing.assert_allclose(found.sel(stat="se"), expected["se"], rtol=5e-3)
    assert summary["log_likelihood"] == pytest.approx(expected["loglik"], abs=1e-4)


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("correlation", ["independence", "exchangeable"])
@pytest.mark.parametrize(("family", "outcome"), [("gaussian", "y"), ("logit", "y_binary")])
def test_gee_matches_geepack(folder, answers, file, correlation, family, outcome):
    fit = mh.fit("gee", load_visits(pd.read_csv(folder / file), outcome), correlation=correlation)
    expected, summary = answers[file][f"gee_{family}_{correlation}"], fit.summary()
    assert_matches(fit, expected, 1e-6, 1e-6)
    assert summary["dispersion"] == pytest.approx(expected["scale"], rel=1e-6)
    assert summary.get("working_correlation", 0) == pytest.approx(expected["correlation"] or 0)


def test_an_autoregressive_correlation_matches_geepack(visits):
    expected = reference_answers("repeated/further.json")["ar1"]
    by_time = visits.sort_values("time")  # A subject's rows need not be next to each other.
    summary = mh.fit("gee", load_visits(by_time), correlation="ar1").summary()
    found = summary["parameters"].isel(term=slice(-5, None))
    np.testing.assert_allclose(found.sel(stat="estimate"), expected["coef"], atol=1e-6)
    np.testing.assert_allclose(found.sel(stat="se"), expected["se"], rtol=1e-6)
    assert summary["working_correlation"] == pytest.approx(expected["correlation"], rel=1e-6)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(6, 20), st.floats(2, 300))
def test_an_exposure_of_balanced_sites_is_tested_as_in_a_regression_of_their_means(seed, count, sd):
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(count), 30)
    x, shared = rng.normal(size=(2, count))
    table = pd.DataFrame({"x": x[site], "y": sd * shared[site] + rng.normal(size=len(site))})
    data = mh.load(table.assign(site=site), outcome="y", exposures="x", clusters="site")
    means = stats.linregress(x, table.groupby(site)["y"].mean())
    found = mh.fit("mixed", data).summary()["parameters"].sel(term="x")
    expected = [means.slope, means.stderr, means.pvalue]
    np.testing.assert_allclose(found.sel(stat=["estimate", "se", "p_value"]), expected, rtol=1e-3)


@pytest.mark.parametrize("method", ["mixed", "gee"])
@pytest.mark.parametrize("outcome", ["y", "y_binary"])
def test_a_subject_of_weight_two_counts_as_two_subjects(visits, method, outcome):
    twice = visits["id"] % 3 == 0
    copies = pd.concat([visits, visits[twice].assign(id=lambda rows: -rows["id"])])
    options = {"reml": False} if method == "mixed" else {}
    weighted = mh.fit(
        method, load_visits(visits.assign(w=1 + twice), outcome, weights="w"), **options
    )
    copied = mh.fit(method, load_visits(copies, outcome), **options)
    np.testing.assert_allclose(weighted.model.coefficients, copied.model.coefficients, atol=1e-4)
    assert weighted.effects(estimands=["mixture"])["interval_source"] == "design-based covariance"


def test_weights_that_differ_between_visits_are_never_mixed(visits):
    data = load_visits(visits.assign(w=1 + visits["time"]), weights="w")
    np.testing.assert_allclose(mixture(mh.fit("gee", data)), mixture(mh.fit("glm", data)))
    for method in "mixed", mh.method("gee", correlation="exchangeable"):
        with pytest.raises(mh.NotApplicable, match=r"differs? within"):
            mh.fit(method, data)


def test_independent_equations_give_the_rates_of_glm(visits):
    counted = visits.assign(n=np.exp(visits["y"] / 2).round(), years=1 + visits["time"])
    data = load_visits(counted, "n", person_time="years")
    found = mixture(mh.fit("gee", data, correlation="independence"))
    np.testing.assert_allclose(found, mixture(mh.fit("glm", data)), 1e-6)


def test_on_quantile_scores_independent_equations_give_the_psi_of_qgcomp(visits):
    data = load_visits(visits)
    ours = mh.fit("gee", data, quantiles=4, correlation="independence")
    theirs = mh.fit("qgcomp", data)
    np.testing.assert_allclose(*(f.summary()["parameters"].sel(term="psi") for f in (ours, theirs)))
    np.testing.assert_allclose(mixture(ours), mixture(theirs))


def test_a_mixed_model_on_quantile_scores_is_one_on_scores_made_by_hand(visits):
    scores = {f"x{j}": pd.qcut(visits[f"x{j}"], 4, labels=False) for j in range(1, 6)}
    by_hand = mh.fit("mixed", load_visits(visits.assign(**scores), log_exposures=False), slope=True)
    found = mh.fit("mixed", load_visits(visits), slope=True, quantiles=4).summary()["parameters"]
    expected = by_hand.model.coefficients[-10:].reshape(2, 5).sum(axis=1)
    np.testing.assert_allclose(found.sel(term=["psi", "psi:time"], stat="estimate"), expected, 1e-4)


def test_a_comparison_marks_conditional_odds_ratios_and_counts_each_model_once(visits):
    plain = mh.method("gee", correlation="independence", label="plain")
    result = mh.compare(
        load_visits(visits, "y_binary"), ["glm", "mixed", "gee", plain], splits=0, workers=1
    )
    assert result["conditional_on"].values.tolist() == ["", "subject", "", ""]
    assert result["interval_model"].values.tolist() == ["glm", "mixed", "gee", "glm"]


@pytest.mark.parametrize("method", ["mixed", "gee"])
def test_a_level_without_cases_leaves_the_exposures_as_without_its_rows(visits, method):
    never_ill = visits.groupby("id")["y_binary"].transform("max") == 0
    table = visits.assign(rare=1 * (never_ill & (visits["id"] < 40)))
    options = {"correlation": "independence"} if method == "gee" else {}
    whole = mh.fit(method, load_visits(table, "y_binary", covariates="rare"), **options).model
    rest = mh.fit(
        method, load_visits(table.query("rare == 0"), "y_binary", covariates=[]), **options
    ).model
    assert whole.converged
    np.testing.assert_allclose(whole.coefficients[-5:], rest.coefficients[-5:], atol=1e-3)
    np.testing.assert_allclose(whole.covariance[-5:, -5:], rest.covariance[-5:, -5:], atol=1e-4)


def test_gee_converges_with_a_level_without_cases_within_subjects(visits):
    table = visits.assign(rare=1 * ((visits["y_binary"] == 0) & (visits.index % 50 == 0)))
    whole = mh.fit("gee", load_visits(table, "y_binary", covariates="rare"))
    rest = mh.fit("gee", load_visits(table.query("rare == 0"), "y_binary", covariates=[]))
    assert whole.converged
    np.testing.assert_allclose(mixture(whole), mixture(rest), atol=0.01)


def test_what_cannot_be_modelled_is_refused(visits):
    ungrouped = load_visits(visits, subject=None, visit=None, repeated=None)
    sites = load_visits(visits, subject=None, visit=None, repeated=None, clusters="id")
    followed = mh.load(visits, time="age", event="y_binary", exposures="x1", clusters="id")
    matched = mh.load(visits, outcome="y_binary", exposures="time", matched="id")
    unchanging = load_visits(visits.assign(y=visits.groupby("id")["y"].transform("mean")))
    for method, data, reason in [
        ("mixed", ungrouped, "repeated=True"),
        ("gee", ungrouped, "clusters="),
        (mh.method("mixed", slope=True), sites, "visit="),
        (mh.method("gee", correlation="ar1"), sites, "order of visits"),
        ("gee", followed, "survival outcome"),
        ("mixed", matched, "matched sets"),
        ("mixed", unchanging, "same in all"),
    ]:
        with pytest.raises(mh.MixhubError, match=reason):
            mh.fit(method, data)


@pytest.mark.parametrize("method", ["mixed", "gee"])
def test_conformance(method):
    check_method(method, quick=True)
