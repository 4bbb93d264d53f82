"""The Gaussian algebra, against dense matrices over all rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_ndtr, ndtr

from mixhub_bkmr._design import KernelDesign, Responses
from mixhub_bkmr._expansion import features
from mixhub_bkmr._marginal import Accuracy, Exact, LowRank, Noise
from mixhub_bkmr._prior import KernelState
from mixhub_bkmr._probit import expansion, remainder, working_responses
from mixhub_bkmr._sketch import sketch
from mixhub_bkmr._surrogate import Surrogate

TIGHT = Accuracy(1e-9, 1500, 1000)
STATE = KernelState(np.array([0.3, 0.0, 0.05]), 4.0, 0.7)


def low_rank(responses, state):
    return LowRank(responses, state, TIGHT)


def kernel(left, right, scales):
    return np.exp(-((left[:, None] - right) ** 2 * scales).sum(axis=2))


def problem(seed, clustered, probit, rows=30):
    """Responses with repeated points, and their inputs and clusters by row."""
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(20, 3))[rng.integers(20, size=rows)]
    clusters = rng.integers(5, size=rows) * 7 if clustered else None
    covariates = np.column_stack([np.ones(rows), rng.normal(size=rows)])
    values = rng.normal(size=rows) + inputs[:, 0]
    prior = np.array([0.2, 0.5]) if probit else None
    design = KernelDesign.from_rows(
        inputs, covariates, values, probit=probit, clusters=clusters, prior_precision=prior
    )
    precision = rng.uniform(0.1, 2, rows) if probit else np.ones(rows)
    return Responses(design, values, precision), inputs, clusters


def dense(responses, inputs, clusters, state):
    """The inverse covariance of the rows, the coefficients' precision and their estimate."""
    covariance = np.diag(1 / responses.precision)
    covariance += state.signal * kernel(inputs, inputs, state.scales)
    if clusters is not None:
        covariance += state.cluster_signal * (clusters[:, None] == clusters)
    inverse, covariates = np.linalg.inv(covariance), responses.design.covariates
    information = covariates.T @ inverse @ covariates + np.diag(responses.design.prior_precision)
    estimate = np.linalg.solve(information, covariates.T @ inverse @ responses.values)
    return inverse, information, estimate


@given(
    seed=st.integers(0, 10**6),
    clustered=st.booleans(),
    probit=st.booleans(),
    scales=st.lists(st.just(0.0) | st.floats(0.01, 0.2), min_size=3, max_size=3),
    signal=st.floats(0.01, 50),
)
def test_both_likelihoods_match_the_dense_formula(seed, clustered, probit, scales, signal):
    responses, inputs, clusters = problem(seed, clustered, probit)
    state = KernelState(np.array(scales), signal, 0.7)
    inverse, information, estimate = dense(responses, inputs, clusters, state)
    values, covariates = responses.values, responses.design.covariates
    squares = values @ inverse @ (values - covariates @ estimate)
    determinant = np.linalg.slogdet(information)[1] - np.linalg.slogdet(inverse)[1]
    determinant += np.log(responses.precision).sum()
    fit = squares / 2 if probit else (0.001 + 28 / 2) * np.log(0.001 + squares / 2)
    for form in Exact, low_rank:
        found = form(responses, state).log_likelihood
        assert found == pytest.approx(-determinant / 2 - fit, abs=1e-4)


@pytest.mark.parametrize("form", [Exact, low_rank])
@pytest.mark.parametrize("clustered", [False, True])
def test_noise_maps_to_the_posterior_of_the_predictor(form, clustered):
    responses, inputs, clusters = problem(1, clustered, probit=True)
    inverse, information, _ = dense(responses, inputs, clusters, STATE)
    scores, noise = inverse @ responses.design.covariates, np.diag(1 / responses.precision)
    residual_maker = inverse - scores @ np.linalg.solve(information, scores.T)

    model = form(responses, STATE)
    mean, sizes = model.mean().predictor, Noise.sizes(responses.design, model.rank)
    units = (Noise(*np.split(unit, np.cumsum(sizes)[:-1])) for unit in np.eye(sum(sizes)))
    root = np.array([model.latent(unit).predictor - mean for unit in units])
    assert mean == pytest.approx(responses.values - noise @ residual_maker @ responses.values, 1e-4)
    np.testing.assert_allclose(root.T @ root, noise - noise @ residual_maker @ noise, atol=1e-5)


@pytest.mark.parametrize("form", [Exact, lambda r, s: LowRank(r, s, Accuracy(0.1, 1000, 1000))])
def test_drawn_functions_have_the_posterior_moments_even_far_from_the_data(form):
    responses, inputs, _ = problem(2, clustered=False, probit=False)
    new = np.array([[0.0, 0, 0], [1, 0, -1], [-2.5, 0, 2], [30, 0, 0]])
    inverse, information, estimate = dense(responses, inputs, None, STATE)
    covariates = responses.design.covariates
    cross = STATE.signal * kernel(new, inputs, STATE.scales)
    mean = estimate[0] + cross @ inverse @ (responses.values - covariates @ estimate)
    slack = [1.0, 0.0] - cross @ inverse @ covariates
    variance = STATE.signal - np.diag(cross @ inverse @ cross.T)
    variance += np.diag(slack @ np.linalg.solve(information, slack.T))

    model, rng, count, deviation = form(responses, STATE), np.random.default_rng(0), 3000, 1.5
    draws = []
    for _ in range(count):
        coefficients, surface = model.draw(deviation, rng)
        draws.append(coefficients[0] + model.function(surface, deviation, rng)(new.T.copy()))
    spread = deviation * np.sqrt(variance)
    assert (abs(np.mean(draws, axis=0) - mean) < 4 * spread / np.sqrt(count)).all()
    assert np.std(draws, axis=0) == pytest.approx(spread, rel=4 / np.sqrt(2 * count))


def test_fixed_parameters_give_the_plug_in_contrasts_of_r(peer, peer_table):
    fixed, inputs = peer["plug_in"], peer_table[peer["exposures"]].to_numpy()
    linear = fixed["beta"][0] + peer_table[["age", "sex"]].to_numpy() @ fixed["beta"][1:]
    values = peer_table["y"].to_numpy() - linear
    design = KernelDesign.from_rows(inputs, np.empty((len(inputs), 0)), values)
    state = KernelState(np.array(fixed["r"]), fixed["lambda"], 1.0)
    model = low_rank(Responses(design, values, np.ones(len(values))), state)

    def at(profiles):
        return features(model.basis, np.ascontiguousarray(profiles.T), 0, len(profiles))[0]

    low, median, high = np.quantile(inputs, [0.25, 0.5, 0.75], axis=0)
    overall = at(np.quantile(inputs, peer["overall_quantiles"], axis=0)) - at(median[None])
    single = at(np.where(np.eye(6), high, median)) - at(np.where(np.eye(6), low, median))
    mean = model.draw(0.0, np.random.default_rng(0))[1]
    for name, contrast in ("overall", overall), ("single", single):
        whitened = np.linalg.solve(np.tril(model._factor), contrast)
        deviation = np.sqrt(fixed["sigma2"] * (whitened**2).sum(axis=0))
        np.testing.assert_allclose(mean @ contrast, fixed[f"{name}_est"], atol=1e-8, rtol=0)
        np.testing.assert_allclose(deviation, fixed[f"{name}_sd"], atol=1e-8, rtol=0)


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("probit", [False, True])
def test_the_missed_fit_is_the_slope_of_the_dense_fit_towards_the_whole_kernel(clustered, probit):
    responses, inputs, clusters = problem(1, clustered, probit)
    model, design = LowRank(responses, STATE, Accuracy(1e-9, 4, 200)), responses.design
    phi = features(model.basis, design.inputs, 0, design.n_points)[0][:, design.point]
    whole = kernel(inputs, inputs, STATE.scales)
    missed = STATE.signal * (whole - phi.T @ phi) * (design.point[:, None] != design.point)
    full = np.linalg.inv(dense(responses, inputs, clusters, STATE)[0])

    def fit(share):
        inverse, x = np.linalg.inv(full - (1 - share) * missed), design.covariates
        information = x.T @ inverse @ x + np.diag(design.prior_precision)
        left = inverse - inverse @ x @ np.linalg.solve(information, x.T @ inverse)
        squares = responses.values @ left @ responses.values
        return -squares / 2 if probit else -(0.001 + 28 / 2) * np.log(0.001 + squares / 2)

    assert model.missed_fit() == pytest.approx((fit(1e-5) - fit(-1e-5)) / 2e-5, abs=1e-3)


def test_the_correction_halves_the_surrogates_error_among_many_weak_exposures():
    rng = np.random.default_rng(0)
    inputs, values = rng.normal(size=(500, 20)), rng.normal(size=500)
    design = KernelDesign.from_rows(inputs, np.ones((500, 1)), values)
    responses, accuracy = Responses(design, values, np.ones(500)), Accuracy(1.0, 80, 200)
    scales = rng.uniform(0.01, 0.06, (40, 20)) * (rng.random((40, 20)) < 0.7)
    states = [KernelState(each, 0.2, 1.0) for each in scales]
    exact = np.array([Exact(responses, state).log_likelihood for state in states])
    plain, corrected = (
        np.std(exact - [Surrogate(responses, accuracy, corrected=way)(state) for state in states])
        for way in (False, True)
    )
    assert corrected < plain / 2


def simulated(rows, shape, seed=0):
    rng = np.random.default_rng(seed)
    inputs = shape(rng.normal(size=(rows, 5)) + rng.normal(size=(rows, 1)))
    inputs = (inputs - inputs.mean(axis=0)) / inputs.std(axis=0)
    values = np.tanh(inputs[:, 0]) + 0.3 * np.tanh(inputs[:, 1] * inputs[:, 2])
    values += rng.normal(size=rows)
    responses = Responses(
        KernelDesign.from_rows(inputs, np.ones((rows, 1)), values), values, np.ones(rows)
    )
    scales = rng.uniform(0.02, 0.08, (12, 5)) * (rng.random((12, 5)) < [1, 1, 1, 0.4, 0.4])
    return responses, [KernelState(each, rng.uniform(1, 4), 1.0) for each in scales]


@pytest.mark.parametrize("shape", [np.asarray, np.exp, np.sign], ids=["normal", "skewed", "binary"])
def test_two_hundred_features_come_close_to_the_exact_likelihood(shape):
    responses, states = simulated(700, shape)
    models = [LowRank(responses, state, Accuracy(0.1, 200, 1000)) for state in states]
    errors = [m.log_likelihood - Exact(responses, m.state).log_likelihood for m in models]
    assert np.sqrt(np.mean(np.square(errors))) < 0.25


def test_a_sketch_follows_the_likelihood_of_all_rows():
    (responses, states), accuracy = simulated(10_000, np.asarray), Accuracy(1.0, 100, 200)
    points = sketch(responses, states[:4], accuracy, 1000)
    full = np.array([LowRank(responses, state, accuracy).log_likelihood for state in states])
    mimic = [Surrogate(responses, accuracy, points)(state) for state in states]
    assert len(points.weights) <= 1000
    assert (full - mimic).std() < full.std() / 3


def test_a_sketch_of_many_exposures_does_not_flatter_rough_kernels():
    rng = np.random.default_rng(0)
    inputs = 0.8 * rng.normal(size=(6000, 100)) + 0.6 * rng.normal(size=(6000, 1))
    values = np.tanh(inputs[:, 0]) + rng.normal(size=6000)
    design = KernelDesign.from_rows(inputs, np.ones((6000, 1)), values)
    responses, accuracy = Responses(design, values, np.ones(6000)), Accuracy(1.0, 40, 200)
    likely, rough = (KernelState(0.04 * (np.arange(100) < count), 2.0, 1.0) for count in (1, 12))
    points = sketch(responses, [likely], accuracy, 1000)
    rough_gain = [
        Surrogate(responses, accuracy, used)(rough) - Surrogate(responses, accuracy, used)(likely)
        for used in (None, points)
    ]
    assert max(rough_gain) < -10


def test_features_that_are_not_held_in_memory_give_the_same_draw(monkeypatch):
    responses, states = simulated(1200, np.asarray)
    noise = Noise.draw(responses.design, 100, np.random.default_rng(0))
    held = LowRank(responses, states[0], Accuracy(0.1, 100, 200)).latent(noise)
    monkeypatch.setattr("mixhub_bkmr._marginal.HELD_VALUES", 0)
    streamed = LowRank(responses, states[0], Accuracy(0.1, 100, 200)).latent(noise)
    np.testing.assert_allclose(streamed.predictor, held.predictor, atol=1e-9)


@pytest.mark.parametrize("form", [Exact, low_rank])
def test_a_singular_kernel_still_gives_a_draw(form):
    responses, _, _ = problem(3, clustered=False, probit=True, rows=200)
    model, rng = form(responses, KernelState(np.zeros(3), 1e4, 1.0)), np.random.default_rng(0)
    values = model.function(model.draw(1.0, rng)[1], 1.0, rng)(responses.design.inputs)
    assert np.isfinite(model.log_likelihood)
    assert np.ptp(values) < 1e-6


@pytest.mark.parametrize("probit", [False, True])
def test_the_likelihood_for_walking_differs_only_by_rounding(probit):
    responses = problem(0, False, probit, rows=3000)[0]
    accuracy = Accuracy(0.1, 100, 200)
    for signal in 0.1, 30.0, 1e6:
        state = STATE._replace(signal=signal)
        rounded = Surrogate(responses, accuracy)(state)
        assert abs(rounded - LowRank(responses, state, accuracy).log_likelihood) < 0.01


def test_single_precision_changes_neither_the_exact_likelihood_nor_the_draws(monkeypatch):
    responses, states = simulated(500, np.exp)
    points, rng = 0.7 * responses.design.inputs[:, :20], np.random.default_rng(0)
    single = Exact(responses, states[0])
    monkeypatch.setattr("mixhub_bkmr._marginal.SINGLE_POINTS", 1000)
    double = Exact(responses, states[0])
    assert (single.dtype, double.dtype) == (np.float32, np.float64)
    assert single.log_likelihood == pytest.approx(double.log_likelihood, abs=0.01)

    def contrasts(model, deviation):
        return np.diff(model.function(model.draw(deviation, rng)[1], deviation, rng)(points))

    np.testing.assert_allclose(contrasts(single, 0.0), contrasts(double, 0.0), atol=0.003)
    spreads = [np.std([contrasts(each, 1.0) for _ in range(400)], 0) for each in (single, double)]
    assert np.mean(spreads[0] / spreads[1]) == pytest.approx(1, abs=0.06)


def test_a_sketch_follows_the_likelihood_of_periods_at_risk():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(3000, 3))
    last = rng.geometric(ndtr(0.3 * inputs[:, 0] - 1.3)) - 1
    person, period = np.nonzero(np.arange(10) <= last[:, None])
    steps, event = 1.0 * (period[:, None] >= np.arange(10)), 1.0 * (period == last[person])
    design = KernelDesign.from_rows(inputs[person], steps, event, probit=True)
    responses = working_responses(design, expansion(design, 0.3 * inputs[person, 0] - 1.3))
    scales = rng.uniform(0.01, 0.05, (12, 3)) * (rng.random((12, 3)) < [1, 0.4, 0.4])
    states = [KernelState(each, rng.uniform(0.5, 3), 1.0) for each in scales]
    accuracy = Accuracy(1.0, 40, 200)
    points = sketch(responses, states[:4], accuracy, 1000)
    full = np.array([LowRank(responses, state, accuracy).log_likelihood for state in states])
    mimic = [Surrogate(responses, accuracy, points)(state) for state in states]
    assert (full - mimic).std() < 0.5


def test_the_probit_remainder_is_exact_far_into_the_tails():
    predictor = np.linspace(-35, 35, 1001)
    design = KernelDesign.from_rows(predictor[:, None], np.ones((1001, 1)), np.arange(1001) % 2.0)
    found = remainder(Responses(design, predictor, np.ones(1001)), predictor)
    assert found == pytest.approx(log_ndtr((2 * design.outcome - 1) * predictor).sum(), abs=1e-6)
