"""Agreement with the R package GLFM, and the faults of it that we do not share."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.discrete.discrete_model import Logit

import mixhub as mh
from helpers import load_glm_table
from mixhub_functional._basis import basis_by_place

REFERENCE = json.loads((Path(__file__).parent / "reference" / "gflm.json").read_text())
BASES = {"B-spline": "b_spline", "Fourier": "fourier"}
ORDERINGS = {
    "none": [f"x{k}" for k in range(1, 11)],
    "CR-direct": "correlation",
    "CR-abs": "absolute_correlation",
    "ASC": "association",
}
# Nearly separated, so that R's iteration stops 1e-7 short. A test below finds their optimum.
STOPPED_EARLY = [f"binomial_{ordering}_Fourier_60" for ordering in ("CR-direct", "CR-abs", "ASC")]


def summarise(table, name, **options):
    case = REFERENCE["cases"][name]
    data = load_glm_table(table[: case["first_rows"]], case["outcome"])
    options |= {"ordering": ORDERINGS[case["ordering"]], "basis": BASES[case["basis"]]}
    return case, mh.fit("gflm", data, n_basis=5, seed=1, **options).summary()


@pytest.mark.parametrize("basis", BASES)
def test_basis_matches(basis):
    expected = REFERENCE["basis_at_positions"][basis]
    assert_allclose(basis_by_place(10, BASES[basis], 5), expected, atol=1e-9)


@pytest.mark.parametrize("name", REFERENCE["cases"])
def test_order_effects_and_published_tests_match(glm_table, name):
    case, summary = summarise(glm_table, name, tests="published")
    order = summary["exposure_position"].to_series().sort_values().index.tolist()
    estimates, p_values = summary["parameters"].sel(stat="estimate"), summary["test_p_value"]
    assert order == case["order"]
    tolerance = 1e-7 if name in STOPPED_EARLY else 1e-8
    assert_allclose(estimates.sel(term=order), case["effects_in_order"], tolerance, tolerance)
    assert_allclose(estimates.sel(term="total"), case["total_effect"], tolerance, tolerance)
    assert_allclose(p_values.sel(test="likelihood_ratio"), case["p_lrt"], rtol=1e-6)
    if case["first_rows"] == 400:
        assert 0 < p_values.sel(test="global") < 1e-12
    else:
        tolerance = 1e-8 if case["family"] == "gaussian" else 1e-4
        assert_allclose(p_values.sel(test="global"), case["p_global"], rtol=tolerance)


@pytest.mark.parametrize("name", STOPPED_EARLY)
def test_effects_are_the_optimum_where_r_stops_short_of_it(glm_table, name):
    case, summary = summarise(glm_table, name)
    rows, basis = glm_table[:60], basis_by_place(10, "fourier", 5)
    scores = rows[case["order"]].apply(pd.qcut, q=4, labels=False, duplicates="drop").to_numpy()
    covariates = pd.get_dummies(rows[["age", "sex", "cat3"]], columns=["cat3"], dtype=float)
    design = np.column_stack([scores @ basis, covariates])
    optimum = basis @ Logit(rows["yb"].to_numpy(), design).fit(tol=1e-12, disp=False).params[:5]
    found = summary["parameters"].sel(term=case["order"], stat="estimate")
    assert_allclose(found, optimum, rtol=0, atol=1e-8)


@pytest.mark.parametrize("rows", [60, 400])
def test_a_continuous_outcome_gets_the_exact_f_test_by_default(glm_table, rows):
    case, summary = summarise(glm_table, f"gaussian_CR-direct_B-spline_{rows}")
    assert_allclose(summary["test_p_value"].sel(test="likelihood_ratio"), case["p_f"], rtol=1e-6)


@pytest.mark.parametrize("covariates", [[], ["age"]])
def test_global_test_is_exact_far_in_the_tail_with_any_number_of_covariates(glm_table, covariates):
    # With one basis function the global test is the t test of the summed scores.
    table = glm_table.filter(regex="^(x[1-5]|y|age)$")
    data = mh.load(table, outcome="y", exposures=["x*"], covariates=covariates)
    summary = mh.fit("gflm", data, n_basis=1, interval="basis").summary()
    total = summary["parameters"].sel(term="total").to_series()
    exact = 2 * stats.t.sf(total["estimate"] / total["se"], 398 - len(covariates))
    assert exact < 1e-18
    assert_allclose(summary["test_p_value"], exact, rtol=1e-8)


def test_ordering_by_association_holds_its_level_where_the_published_tests_do_not():
    rng, rejected = np.random.default_rng(0), {"valid": [], "published": []}
    table = pd.DataFrame(rng.normal(size=(150, 20))).add_prefix("x")
    for run in range(60):
        data = mh.load(table.assign(y=rng.normal(size=150)), outcome="y", exposures=["x*"])
        for tests, found in rejected.items():
            options = {"ordering": "association", "n_basis": 7, "resamples": 99, "tests": tests}
            found.append(mh.fit("gflm", data, seed=run, **options).model.test_p_values <= 0.05)
    assert (np.mean(rejected["published"], axis=0) > 0.4).all()
    assert (np.sum(rejected["valid"], axis=0) <= stats.binom.ppf(0.995, 60, 0.05)).all()
