"""The likelihoods against their definitions and finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from helpers import slopes
from mixhub.numerics import CoxLikelihood, Likelihood

KINDS = ["continuous", "binary", "count", "efron", "breslow"]
seeds = st.integers(0, 10_000)


def survival_rows(rng, n=30):
    """Tied times, delayed entry, strata and some weights of zero."""
    time = rng.integers(1, 8, n).astype(float)
    weights = rng.uniform(0.2, 2, n) * (rng.random(n) > 0.15)
    entry = np.floor(time * rng.random(n)) * (rng.random(n) < 0.5)
    return time, 1.0 * (rng.random(n) < 0.7), weights, entry, rng.integers(3, size=n)


def example(kind, seed):
    rng = np.random.default_rng(seed)
    rows, design = survival_rows(rng), rng.normal(size=(30, 3))
    if kind in ("efron", "breslow"):
        loss = CoxLikelihood.of_times(*rows, ties=kind)
    else:
        loss = Likelihood.of(kind, rows[1 if kind == "binary" else 0], rows[2])
    return loss, design, rng.normal(size=30)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@given(seeds)
def test_partial_likelihood_follows_its_definition(ties, seed):
    rng = np.random.default_rng(seed)
    time, event, weights, entry, strata = rows = survival_rows(rng)
    eta = rng.normal(size=30)
    risk, expected = weights * np.exp(eta), -(weights * event) @ eta
    counted = event * weights > 0
    for level, now in set(zip(strata[counted], time[counted], strict=True)):
        at_risk = (strata == level) & (entry < now) & (time >= now)
        tied = at_risk & counted & (time == now)
        gone = np.arange(tied.sum()) / tied.sum() * (ties == "efron")
        expected += weights[tied].mean() * np.log(risk @ at_risk - gone * (risk @ tied)).sum()
    assert CoxLikelihood.of_times(*rows, ties=ties).loss(eta) == pytest.approx(expected)


@pytest.mark.parametrize("kind", KINDS)
@given(seeds)
def test_derivatives_match_finite_differences(kind, seed):
    loss, design, eta = example(kind, seed)
    assert_allclose(loss.derivatives(eta)[1], slopes(loss.loss, eta), atol=1e-6)
    value, gradient, _ = loss.expansion(eta, design)
    assert_allclose(np.r_[value, gradient], np.hstack(loss.derivatives(eta)[:2]), atol=1e-10)
    hessian = slopes(lambda at: loss.derivatives(at)[1] @ design, eta, design.T)
    assert_allclose(loss.information(eta, design), hessian, atol=1e-5)
    trace = slopes(lambda at: loss.information(at, design).trace(), eta)
    assert_allclose(loss.trace_gradient(eta, design), trace, atol=1e-5)


@pytest.mark.parametrize("kind", ["continuous", "binary", "count", "breslow"])
@given(seeds)
def test_a_rows_score_is_the_effect_of_its_weight(kind, seed):
    loss, design, eta = example(kind, seed)

    def score(log_factor):
        return -loss.reweighted(loss.weights * np.exp(log_factor)).derivatives(eta)[1] @ design

    assert_allclose(loss.scores(eta, design), slopes(score, np.zeros(30)), atol=1e-6)


@given(seeds)
def test_efron_scores_sum_to_the_gradient(seed):
    loss, design, eta = example("efron", seed)
    total = loss.scores(eta, design).sum(axis=0)
    assert_allclose(total, -loss.derivatives(eta)[1] @ design, atol=1e-9)


def test_a_stratums_level_of_risk_changes_no_score():
    rng = np.random.default_rng(0)
    rows, design, eta = survival_rows(rng), rng.normal(size=(30, 3)), rng.normal(size=30)
    loss, apart = CoxLikelihood.of_times(*rows), eta + 40 * rows[-1]
    assert_allclose(loss.scores(apart, design), loss.scores(eta, design), atol=1e-9)
    assert_allclose(loss.trace_gradient(apart, design), loss.trace_gradient(eta, design), atol=1e-9)


def test_a_row_without_weight_cannot_overflow_the_risks():
    loss, design, eta = example("efron", 1)
    assert (loss.weights == 0).any()
    extreme = np.where(loss.weights == 0, 5000, eta)
    assert_allclose(loss.information(extreme, design), loss.information(eta, design))
