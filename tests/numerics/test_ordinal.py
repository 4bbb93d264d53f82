"""The ordinal likelihood's profiled derivatives, against differences and a direct search."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

from helpers import slopes
from mixhub.numerics import Likelihood, OrdinalLikelihood


def example(seed, levels=5, spread=1.0):
    rng = np.random.default_rng(seed)
    design = np.column_stack([np.ones(60), rng.normal(size=(60, 2))])
    outcome, weights = 1.0 * (np.arange(60) % levels), rng.uniform(0.5, 2, 60)
    loss = OrdinalLikelihood.of_levels(outcome, int(rng.integers(levels - 1)), weights)
    return loss, design, spread * rng.normal(size=3)


@given(st.integers(0, 1000), st.integers(2, 7), st.sampled_from([0.3, 3.0]))
def test_derivatives_are_those_of_the_profile(seed, levels, spread):
    loss, design, b = example(seed, levels, spread)
    eta, close = design @ b, {"rel": 1e-4, "abs": 1e-5}
    score = loss.scores(eta, design).sum(axis=0)
    assert -score == pytest.approx(slopes(lambda at: loss.loss(design @ at), b), **close)
    information = slopes(lambda at: loss.derivatives(design @ at)[1] @ design, b)
    assert loss.information(eta, design) == pytest.approx(information, **close)
    assert loss.hessian_product(eta)(design[:, 1]) @ design == pytest.approx(
        information[1], **close
    )
    trace = slopes(lambda at: loss.information(design @ at, design).trace(), b)
    assert loss.trace_gradient(eta, design) @ design == pytest.approx(trace, **close)


def test_a_rows_score_is_how_its_weight_moves_the_total():
    loss, design, b = example(0)
    eta = design @ b
    moved = slopes(lambda w: loss.reweighted(w).scores(eta, design).sum(axis=0), loss.weights)
    assert loss.scores(eta, design) == pytest.approx(moved * loss.weights[:, None], abs=1e-6)


def test_the_loss_is_the_least_over_thresholds_and_skips_an_empty_level():
    outcome, eta = np.tile([0.0, 1, 2, 3, 4], 8), np.linspace(-3, 2, 40)
    weights = 1.0 * (outcome != 3)

    def direct(logs):
        cuts = np.r_[-np.inf, -np.exp(logs[0]), 0, np.exp(logs[[1, 1]]), np.inf]
        level = outcome.astype(int)
        chance = special.expit(cuts[level + 1] - eta) - special.expit(cuts[level] - eta)
        return -np.log(chance[weights > 0]).sum()

    found = OrdinalLikelihood.of_levels(outcome, 1, np.ones(40)).reweighted(weights).loss(eta)
    assert found == pytest.approx(optimize.minimize(direct, [0, 0]).fun)


def test_two_levels_are_logistic():
    loss, design, b = example(1, levels=2)
    logistic = Likelihood.of("binary", loss.state.outcome, loss.weights)
    for found, wanted in zip(
        loss.derivatives(design @ b), logistic.derivatives(design @ b), strict=True
    ):
        assert found == pytest.approx(wanted)
