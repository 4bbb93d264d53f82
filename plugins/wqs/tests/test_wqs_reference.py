"""Agreement with gWQS 3.0.5, and the faults of it that we do not share."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mixhub as mh
from helpers import load_glm_table
from mixhub.numerics import QuantileScores, Terms
from mixhub_wqs._weights import IndexProblem, fit_samples

REFERENCE = json.loads((Path(__file__).parent / "reference" / "gwqs.json").read_text())
CASES = REFERENCE["cases"]
FIVE = [f"train{k}" for k in range(1, 6)]


def fit(table, outcome, direction="positive", splits=("train1",), **options):
    options |= {"training": [table[name].tolist() for name in splits], "interval": "holdout"}
    return mh.fit("wqs", load_glm_table(table, outcome), direction=direction, seed=1, **options)


def index(summary):
    return summary["parameters"].sel(term="index").to_series()


def training_problem(table, outcome):
    data = load_glm_table(table, outcome)
    problem = IndexProblem.of(data, Terms(QuantileScores.of(data, 4)), "efron")
    return problem.take(table["train1"].to_numpy() == 1)


def assert_within_seed_noise(found, expected):
    allowed = np.maximum(4 * np.array(expected["sd"]), 0.01)
    assert (np.abs(np.asarray(found) - expected["mean"]) <= allowed).all()


def test_scores_match(glm_table):
    data = load_glm_table(glm_table, "y")
    assert_array_equal(QuantileScores.of(data, 4)(data), REFERENCE["scores"])


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_one_fit_matches(glm_table, new_table, family):
    case = CASES[f"single_{family}_pos"]
    fitted = fit(glm_table, case["outcome"], resamples=1)
    summary, se = fitted.summary(), case["se"]
    if family == "poisson":  # R takes the variance to be the mean; ours is the HC3 sandwich.
        held_out = fitted.data.take(glm_table["train1"].to_numpy() == 0)
        design, mean = fitted.model.gradient(held_out), np.exp(fitted.model.predict(held_out))
        inverse = np.linalg.inv((design.T * mean) @ design)
        assert inverse[-1, -1] ** 0.5 == pytest.approx(se, rel=2e-3)
        leverage = mean * (design @ inverse * design).sum(axis=1)
        se = np.linalg.norm(design @ inverse[-1] * (held_out.outcome - mean) / (1 - leverage))
    assert_allclose(summary["weight"], case["weights"], atol=2e-3)
    assert index(summary)["estimate"] == pytest.approx(case["beta1"], abs=5e-3)
    assert index(summary)["se"] == pytest.approx(se, rel=2e-3)
    assert_allclose(fitted.score(new_table), case["link_new"], atol=5e-3)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_negative_direction_matches_on_a_flipped_outcome(glm_table, family):
    case, flipped = CASES[f"flipped_{family}_neg"], glm_table.eval("y = -y\nyb = 1 - yb")
    summary = fit(flipped, "y" if family == "gaussian" else "yb", "negative", resamples=1).summary()
    assert_allclose(-summary["weight"], case["weights"], atol=2e-3)
    assert index(summary)["estimate"] == pytest.approx(case["beta1"], abs=5e-3)


@pytest.mark.parametrize(("family", "outcome"), [("gaussian", "y"), ("binomial", "yb")])
def test_negative_direction_finds_the_optimum_where_gwqs_stops(glm_table, family, outcome):
    case = REFERENCE["exact_optimum"]["cases"][f"{family}_neg"]
    summary = fit(glm_table, outcome, "negative", resamples=1).summary()
    assert_allclose(-summary["weight"], case["weights"], atol=1e-5)
    assert index(summary)["estimate"] == pytest.approx(case["beta1"], abs=1e-5)
    loss = training_problem(glm_table, outcome).fit((-1,)).loss
    assert 2 * loss == pytest.approx(case["train_objective"], rel=1e-7)


def test_given_resamples_match(glm_table):
    case = CASES["given_resamples"]
    counts = [np.bincount(np.array(rows) - 1, minlength=160) for rows in case["resamples"]]
    samples = fit_samples(training_problem(glm_table, "y"), (1,), counts)
    assert_allclose(samples.weights[:, 0], case["resample_weights"], atol=2e-3)
    assert_allclose(samples.slopes[:, 0].sum(axis=1), case["resample_beta1"], atol=5e-3)
    assert_allclose(samples.t_squared[:, 0] ** 0.5, case["resample_t"], rtol=1e-3)
    assert_allclose(samples.average("t_squared")[0], case["weights"], atol=2e-3)


@pytest.mark.parametrize("name", ["boot_gaussian_pos", "boot_gaussian_neg", "boot_binomial_pos"])
def test_bootstrap_weights_match(glm_table, name):
    case = CASES[name]
    direction = "positive" if case["positive"] else "negative"
    summary = fit(glm_table, case["outcome"], direction, resamples=1000).summary()
    assert_within_seed_noise(abs(summary["weight"]), case["weights"])
    assert_within_seed_noise(index(summary)["estimate"], case["beta1"])
    assert_within_seed_noise(index(summary)["se"], case["se"])


def test_two_indices_reach_the_same_objective_with_identified_weights(glm_table):
    loss = training_problem(glm_table, "y").fit((1, -1)).loss
    assert 2 * loss == pytest.approx(CASES["two_index_single"]["train_objective"], rel=1e-5)
    summary = fit(glm_table, "y", "both", resamples=1).summary()
    assert not (summary["weight_positive"] * summary["weight_negative"]).any()
    assert summary["weight_negative"].idxmax() == "x8"


def test_repeated_holdout_matches_but_its_spread_is_not_the_standard_error(glm_table):
    case, summary = CASES["holdout_single"], fit(glm_table, "y", splits=FIVE, resamples=1).summary()
    assert_allclose(summary["weight"], case["weights"], atol=2e-3)
    assert_allclose(summary["index_by_holdout"], case["beta1_by_holdout"], atol=5e-3)
    assert index(summary)["estimate"] == pytest.approx(case["beta1_mean"], abs=5e-3)
    alone = [index(fit(glm_table, "y", splits=[k], resamples=1).summary())["se"] for k in FIVE]
    expected = np.mean(np.square(alone)) + case["beta1_sd"] ** 2
    assert index(summary)["se"] ** 2 == pytest.approx(expected, rel=1e-2)


def test_repeated_holdout_with_resampling_matches(glm_table):
    case, summary = CASES["holdout_boot"], fit(glm_table, "y", splits=FIVE, resamples=200).summary()
    assert_within_seed_noise(summary["weight"], case["weights"])
    assert_within_seed_noise(index(summary)["estimate"], case["beta1_mean"])
