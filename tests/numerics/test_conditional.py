"""The conditional likelihood of matched sets, against sums over every choice of cases."""

import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from mixhub.numerics import CoxLikelihood
from mixhub.numerics.conditional import conditional_likelihood
from mixhub.outcomes.matched import redrawn_cases


def enumerated(eta, cases, weights, sets):
    """The loss, and its gradient and Hessian in ``eta``."""
    loss, gradient, hessian = 0.0, np.zeros(len(eta)), np.zeros((len(eta),) * 2)
    for rows in (np.flatnonzero(sets == k) for k in np.unique(sets)):
        chosen = itertools.combinations(rows, int(cases[rows].sum()))
        ways, weight = np.array([np.isin(rows, each) for each in chosen], float), weights[rows[0]]
        chance = special.softmax(ways @ eta[rows])
        loss += weight * (special.logsumexp(ways @ eta[rows]) - cases[rows] @ eta[rows])
        gradient[rows] = weight * (chance @ ways - cases[rows])
        spread = ways - chance @ ways
        hessian[np.ix_(rows, rows)] = weight * (spread.T * chance) @ spread
    return loss, gradient, hessian


@settings(max_examples=25, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10**6), size=st.sampled_from([0.1, 1.0, 30.0]))
def test_every_derivative_is_that_of_the_enumerated_likelihood(seed, size):
    rng = np.random.default_rng(seed)
    sets, cases = 3 * rng.integers(7, size=30), 1.0 * (rng.random(30) < 0.5)
    weights, design = rng.integers(3, size=21)[sets] / 2, rng.normal(size=(30, 3))
    eta, move = size * rng.normal(size=30), rng.normal(size=30)
    exact = conditional_likelihood(cases, weights, sets)
    loss, gradient, hessian = enumerated(eta, cases, weights, sets)
    np.testing.assert_allclose(exact.loss(eta), loss, atol=1e-9)
    np.testing.assert_allclose(exact.scores(eta, design).sum(axis=0), -gradient @ design, atol=1e-9)
    np.testing.assert_allclose(exact.hessian_product(eta)(move), hessian @ move, atol=1e-9)
    information = design.T @ hessian @ design
    np.testing.assert_allclose(exact.information(eta, design), information, atol=1e-9)
    up, down = (exact.information(eta + h * move, design).trace() for h in (1e-5, -1e-5))
    slope = exact.trace_gradient(eta, design) @ move
    np.testing.assert_allclose(slope, (up - down) / 2e-5, atol=1e-6)


def test_the_information_of_a_large_design_is_exact_too(monkeypatch):
    monkeypatch.setattr("mixhub.numerics.cox._CELLS_AT_ONCE", 10)
    rng = np.random.default_rng(0)
    sets, cases, weights = np.arange(30) // 6, 1.0 * (np.arange(30) % 2), np.ones(30)
    eta, design = rng.normal(size=30), rng.normal(size=(30, 3))
    hessian = enumerated(eta, cases, weights, sets)[2]
    found = conditional_likelihood(cases, weights, sets).information(eta, design)
    np.testing.assert_allclose(found, design.T @ hessian @ design)


def test_a_large_set_does_not_overflow():
    cases, sets = 1.0 * (np.arange(3000) < 80), np.zeros(3000, int)
    ways = special.gammaln(3001) - special.gammaln(81) - special.gammaln(2921)
    loss = conditional_likelihood(cases, np.ones(3000), sets).loss(np.full(3000, 500.0))
    np.testing.assert_allclose(loss, ways)


def test_strata_sum_to_their_own_partial_likelihoods():
    rng = np.random.default_rng(0)
    entry, strata = rng.integers(4, size=300) * 1.0, 2 * rng.integers(40, size=300)
    time, event, eta = entry + rng.integers(1, 5, 300), rng.integers(2, size=300), rng.random(300)
    parts = [
        CoxLikelihood.of_times(time[own], event[own], np.ones(own.sum()), entry[own]).loss(eta[own])
        for own in strata == np.unique(strata)[:, None]
    ]
    whole = CoxLikelihood.of_times(time, event, np.ones(300), entry, strata)
    np.testing.assert_allclose(whole.loss(eta), sum(parts))


def test_simulated_cases_have_their_conditional_chances():
    eta, cases, sets = np.array([0.0, 1, 2, -1]), np.array([1.0, 1, 0, 0]), np.arange(40_000) // 4
    drawn = redrawn_cases(
        np.tile(eta, 10_000), np.tile(cases, 10_000), sets, np.random.default_rng(0)
    ).reshape(-1, 4)
    chances = enumerated(eta, cases, np.ones(4), np.zeros(4))[1] + cases
    assert (drawn.sum(axis=1) == 2).all()
    np.testing.assert_allclose(drawn.mean(axis=0), chances, atol=0.02)


def test_a_late_entrant_who_swamps_the_risk_sets_does_not_lower_the_loss():
    time, entry = np.array([1.0, 3, 2]), np.array([0, 0, 1.9])
    cox = CoxLikelihood.of_times(time, np.array([1.0, 0, 1]), np.ones(3), entry)
    assert cox.loss(np.array([0.0, 0, 50])) >= np.log(2)
