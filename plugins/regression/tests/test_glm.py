"""Generalised linear and one-at-a-time models against statsmodels."""

import attrs
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.stats.multitest import multipletests

import mixhub as mh
from mixhub.testing import check_method

EXPOSURES = [f"x{j}" for j in range(1, 11)]


@pytest.mark.parametrize(
    "name", [spec.name for spec in mh.Registry().specs() if spec.family == "regression"]
)
def test_conformance(name):
    check_method(name, **({"n_basis": 4} if name in ("gam", "cox_spline") else {}), quick=True)


@pytest.mark.parametrize(
    ("method", "formula"),
    [
        ("glm", "x1 + x2 + x5 + x9"),
        ("glm_mi", "(x1 + x2 + x5 + x9) ** 2"),
        (
            mh.method("glm_mi", covariate_pairs=["cat3"]),
            "(x1 + x2 + x5 + x9) ** 2 + (x1 + x2 + x5 + x9):cat3",
        ),
        (
            mh.method("glm_mi", covariate_pairs=True),
            "(x1 + x2 + x5 + x9) ** 2 + (x1 + x2 + x5 + x9):(age + sex + cat3)",
        ),
    ],
)
def test_logistic_fits_predict_new_rows(method, formula, load_glm, glm_table, new_table):
    expected = smf.logit(f"yb ~ {formula} + age + sex + cat3", glm_table).fit(disp=0)
    fit = mh.fit(method, load_glm("binary"))
    assert_allclose(fit.score(new_table), expected.predict(new_table, which="linear"), atol=1e-7)
    se = fit.summary()["parameters"].sel(term="x1", stat="se")
    assert se == pytest.approx(expected.bse["x1"], rel=1e-6)


def test_few_events_per_term_take_intervals_from_firths_fit(load_glm):
    assert mh.fit("glm", load_glm("binary")).model.inference is None
    data = load_glm("binary", exposures=EXPOSURES)
    fit = mh.fit("glm_mi", data)
    design = fit.model.gradient(data)
    risk = 1 / (1 + np.exp(-fit.model.inference.predict(data)))
    leverage = (np.linalg.qr(design * np.sqrt(risk * (1 - risk))[:, None])[0] ** 2).sum(axis=1)
    assert_allclose((data.outcome - risk + leverage * (0.5 - risk)) @ design, 0, atol=5e-3)
    mixture = fit.effects()["mixture"].sel(scale="odds_ratio")
    assert 1 < mixture.sel(stat="estimate") < mixture.sel(stat="shrunken")


def test_covariate_pairs_leave_time_alone(load_cohort):
    terms = mh.fit("glm_mi", load_cohort(), covariate_pairs=True).model.terms
    assert len(terms.names) == 5 + 10 + 5 * 4


@pytest.mark.parametrize(("correction", "theirs"), [("bh", "fdr_bh"), ("by", "fdr_by")])
def test_single_exposure_controls_false_discoveries(correction, theirs, load_glm, glm_table):
    alone = [smf.ols(f"y ~ age + sex + cat3 + {name}", glm_table).fit() for name in EXPOSURES]
    selected, q_value, *_ = multipletests([one.pvalues.iloc[-1] for one in alone], 0.01, theirs)
    data = load_glm(exposures=EXPOSURES)
    fit = mh.fit("single_exposure", data, fdr=0.01, correction=correction, robust=False)
    assert_allclose(fit.summary()["q_value"], q_value, rtol=1e-7)
    assert 0 < selected.sum() < 10
    assert_allclose(fit.select()["selected"], selected)
    spans = np.ptp(glm_table[EXPOSURES].quantile([0.25, 0.75]).to_numpy(), axis=0)
    single = fit.effects()["single"].sel(scale="difference", stat=["lower", "upper"])
    assert_allclose(single.T, spans * np.transpose([one.conf_int().iloc[-1] for one in alone]))


def test_single_exposure_on_survival(load_cohort, cohort_table):
    data = load_cohort()
    columns = np.column_stack([data.covariates, cohort_table["x3"]])
    expected = sm.PHReg(data.time, columns, data.outcome, ties="efron").fit()
    found = mh.fit("single_exposure", data).summary()["parameters"].sel(term="x3")
    assert_allclose(found[:2], [expected.params[-1], expected.bse[-1]], rtol=1e-6)


def test_single_exposure_takes_more_exposures_than_rows(load_glm, glm_table):
    table = glm_table.iloc[:9].assign(cat3=list("abaabbaba"))
    assert mh.fit("single_exposure", load_glm(table=table, exposures=EXPOSURES)).converged


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("cox", {"ties": "exact"}, "efron, breslow"),
        ("cox_mi", {"covariate_pairs": ["agee"]}, "agee.*age"),
        ("cox_mi", {"covariate_pairs": 3}, "list of covariates"),
        ("single_exposure", {"fdr": 5}, "fdr"),
        ("gam", {"n_basis": 2}, "n_basis"),
        ("gam", {"pairs": ["x1", "x2"]}, "list such as"),
        ("gam", {"pairs": [["x1", "x7"]]}, "x7"),
        ("gam", {"penalty": -1}, "penalty must be a number at least 0"),
        ("gam", {"penalty": [1, 2]}, "one, or 5"),
    ],
)
def test_bad_options_are_named(method, options, message, load_cohort):
    with pytest.raises(mh.MixhubError, match=message):
        mh.fit(method, load_cohort(), **options)


@pytest.mark.parametrize("method", ["glm", "glm_mi", "gam", "single_exposure"])
def test_separation_is_named(method, load_glm, glm_table):
    data = load_glm("binary", glm_table.assign(yb=1 * (glm_table["x2"] > 0)))
    with pytest.raises(mh.Unidentified, match="Separation"):
        mh.fit(method, data)


@pytest.mark.parametrize("method", ["glm", "glm_mi", "gam", "single_exposure"])
@pytest.mark.parametrize("level", ["a first", "z last"])
def test_a_level_without_cases_is_fitted_and_named(method, level, load_glm, glm_table):
    table = glm_table.assign(cat3=glm_table["cat3"].astype(str).radd("level "))
    empty = table.index[table["yb"] == 0][:6]
    table.loc[empty, "cat3"] = level
    fit, rest = (mh.fit(method, load_glm("binary", rows)) for rows in (table, table.drop(empty)))
    assert fit.converged
    assert fit.notes[0].startswith(f"Level {level!r} of 'cat3' has no cases (6 of 400 rows)")
    found, expected = (each.summary()["parameters"] for each in (fit, rest))
    assert not (abs(found.sel(stat="se")) > 10).any()
    term = "age" if method == "gam" else "x1"
    assert_allclose(found.sel(term=term), expected.sel(term=term), rtol=0.02, atol=1e-4)


def test_one_case_at_the_top_of_a_skewed_exposure_is_judged_by_the_likelihood_ratio():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.lognormal(size=100), "time": np.arange(1.0, 101), "event": 0})
    table.loc[:5, "event"], table.loc[3, "x"] = 1, 25
    data = mh.load(table, time="time", event="event", exposures="x", real_values={"x": [25]})
    wald, ours = (
        mh.fit("single_exposure", data, robust=robust).summary()["q_value"].item()
        for robust in (False, None)
    )
    peer = sm.PHReg(table["time"], table[["x"]], table["event"])
    best = optimize.minimize_scalar(lambda slope: -peer.loglike([slope]), bounds=(0, 1))
    ratio = 2 * (-best.fun - peer.loglike([0.0]))
    assert wald < ours == pytest.approx(stats.chi2.sf(ratio, 1), rel=1e-5)


def test_many_pairs_have_the_intervals_of_their_own_coefficients():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(3, 1, size=(700, 34))).add_prefix("x")
    data = mh.load(table.assign(y=rng.normal(size=700)), outcome="y", exposures="x*")
    fit = mh.fit("glm_mi", data, robust=False)
    model, effects = fit.model, fit.effects(estimands=["interaction", "single"])
    low, held, high = data.percentiles([0.25, 0.5, 0.75])
    spans, se = (high - low)[data.pairs].prod(axis=1), np.sqrt(model.covariance.diagonal())
    found = effects["interaction"].sel(stat=["estimate", "se"]).squeeze().T
    assert_allclose(found, np.array([model.coefficients, se])[:, 35:] * spans, rtol=1e-7)
    moved = np.eye(34, dtype=bool)
    upper, lower = (
        model.gradient(attrs.evolve(data.as_rows().take(slice(34)), exposures=exposures))
        for exposures in (np.where(moved, high, held), np.where(moved, low, held))
    )
    variances = np.einsum("ij,jk,ik->i", upper - lower, model.covariance, upper - lower)
    assert_allclose(effects["single"].sel(stat="se").squeeze() ** 2, variances, rtol=1e-6)


@pytest.mark.parametrize("mean", [0, 10, 100])
def test_all_pairs_of_many_exposures_match_least_squares(mean, monkeypatch):
    monkeypatch.setattr("mixhub.numerics.pair_moments._FEWEST_FACTORS", 2)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(mean, 1, size=(1500, 11))).add_prefix("x")
    table = table.assign(y=rng.normal(size=1500), z=rng.normal(size=1500))
    data = mh.load(table, outcome="y", exposures="x*", covariates="z")
    model = mh.fit("glm_mi", data, covariate_pairs=True, robust=False).model
    expected = sm.OLS(data.outcome, model.gradient(data)).fit()
    assert_allclose(model.standard_errors(), expected.bse, rtol=1e-6)
    assert_allclose(model.predict(data), expected.fittedvalues, atol=1e-6)
