"""Agreement with the R package qgcomp 2.19.0, and the faults of it that we do not share."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mixhub as mh
from helpers import load_glm_table

FOLDER = Path(__file__).parent / "reference"
CASES = json.loads((FOLDER / "qgcomp.json").read_text())["cases"]
COX = json.loads((FOLDER / "qgcomp_cox.json").read_text())["fits"]
OUTCOMES = {"gaussian": "y", "binomial": "yb", "poisson": "yc"}


def load(table, family, **design):
    return load_glm_table(table, OUTCOMES[family], **design)


def psi(summary):
    return summary["parameters"].sel(term="psi").to_series()


def assert_weights(summary, positive, negative):
    expected = positive | {name: -share for name, share in negative.items()}
    assert summary["weight"].to_series().to_dict() == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("family", OUTCOMES)
@pytest.mark.parametrize("quantiles", [4, 10])
def test_psi_and_weights_match(glm_table, family, quantiles):
    case, data = CASES[f"noboot_{family}_q{quantiles}"], load(glm_table, family)
    fit = mh.fit("qgcomp", data, quantiles=quantiles, robust=False)
    summary, dispersion = fit.summary(), 1.0
    if family == "poisson":  # R takes the variance to be the mean; we allow for more.
        mean = np.exp(fit.score().to_numpy())
        dispersion = max(1, ((data.outcome - mean) ** 2 / mean).sum() / (400 - 15))
    assert psi(summary)["estimate"] == pytest.approx(case["psi"], abs=1e-7)
    assert psi(summary)["se"] == pytest.approx(case["se"] * dispersion**0.5, rel=1e-4)
    assert summary["psi_positive"] == pytest.approx(case["pos_psi"], abs=1e-7)
    assert summary["psi_negative"] == pytest.approx(case["neg_psi"], abs=1e-7)
    assert_weights(summary, case["pos_weights"], case["neg_weights"])


@pytest.mark.parametrize("family", OUTCOMES)
def test_sampling_weights_get_the_sandwich_error_that_r_leaves_out(glm_table, family):
    case = CASES[f"noboot_{family}_weighted"]
    data = load(glm_table, family, weights="w", weighted_quantiles=False)
    found = psi(mh.fit("qgcomp", data).summary())
    assert found["estimate"] == pytest.approx(case["psi"], abs=1e-7)
    assert found["se"] == pytest.approx(case["se_sandwich_hc0"], rel=1e-4)
    assert found["se"] != pytest.approx(case["se"], rel=0.03)


@pytest.mark.parametrize("resamples", [0, 200])
@pytest.mark.parametrize(
    ("name", "family", "options"),
    [
        ("boot_rr", "binomial", {"marginal": "ratio"}),
        ("boot_or", "binomial", {"marginal": "odds_ratio"}),
        (
            "boot_degree2",
            "gaussian",
            {"marginal": "difference", "degree": 2, "products": [["x2", "x2"], ["x1", "x5"]]},
        ),
    ],
)
def test_marginal_and_curved_versions_match(glm_table, name, family, options, resamples):
    case, data = CASES[name], load(glm_table, family)
    options = options | {"observed_scores": False, "resamples": resamples}
    summary = mh.fit("qgcomp", data, seed=1, **options).summary()
    found = summary["parameters"].isel(term=slice(options.get("degree", 1)))
    assert_allclose(summary["mean_by_score"], case["mean_outcome_by_score"], atol=1e-7)
    assert_allclose(found.sel(stat="estimate"), case["msm_coef"][1:], atol=1e-7)
    assert_allclose(found.sel(stat="se"), np.mean(case["boot_se_by_seed"], axis=0)[1:], rtol=0.2)


def test_a_tied_exposure_is_not_set_to_scores_that_nobody_has(glm_table):
    fit = mh.fit("qgcomp", load(glm_table, "gaussian"), marginal="difference")
    slopes = pd.Series(CASES["noboot_gaussian_q4"]["glm_coef"]).filter(like="x").drop("sex")
    # Half of x10 shares the score 0, so its quartiles have the scores 0, 0, 1, 2.
    expected = slopes.drop("x10").sum() * np.arange(4) + slopes["x10"] * np.array([0, 0, 1, 2])
    means = fit.summary()["mean_by_score"].to_numpy()
    assert_allclose(means - means[0], expected, atol=1e-7)
    assert fit.notes == ["Ties leave fewer than 4 quantile levels in: x10 (3)."]


@pytest.mark.parametrize(
    ("name", "design"),
    [
        ("q4", {}),
        ("q10", {}),
        ("unquantised", {}),
        ("q4_weighted", {"weights": "weight", "weighted_quantiles": False}),
        ("q4_entry", {"entry": "entry"}),
    ],
)
def test_cox_matches(cohort_table, name, design):
    case = COX[name]
    columns = {"exposures": ["x*"], "covariates": ["age", "sex", "smoke"]}
    data = mh.load(cohort_table, time="time", event="event", **columns, **design)
    summary = mh.fit("qgcomp", data, quantiles=case["arguments"]["q"]).summary()
    assert psi(summary)["estimate"] == pytest.approx(case["psi"], abs=1e-7)
    assert psi(summary)["se"] ** 2 == pytest.approx(case["var_psi"], abs=1e-7)
    assert_weights(summary, case["positive_weights"], case["negative_weights"])
