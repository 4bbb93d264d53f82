"""The chains' stationary distribution, against the prior and against plain Monte Carlo."""

from random import Random

import attrs
import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.special import log_ndtr

from mixhub_bkmr._chain import SurrogateChain, Trace
from mixhub_bkmr._design import KernelDesign
from mixhub_bkmr._emulator import Emulator
from mixhub_bkmr._marginal import Accuracy
from mixhub_bkmr._moves import Moves
from mixhub_bkmr._prior import KernelState, Space
from mixhub_bkmr._warmup import first_tuning, learn_proposals


def assert_mean(draws, expected, largest_error):
    """Within four Monte Carlo errors, which must be small enough for that to mean something."""
    draws = np.asarray(draws, dtype=float)
    error = draws.std() / np.sqrt(array_stats.ess(draws[None], method="mean"))
    assert error < largest_error
    assert abs(draws.mean() - expected) < 4 * error


@pytest.mark.parametrize(
    ("groups", "inputs"),
    [([[0], [1], [2]], 3), ([[0, 1, 2], [3]], 4), ([[0, 1], [2], [3], [4, 5, 6], [7]], 9)],
    ids=["three exposures", "two groups", "five groups and a fixed input"],
)
def test_a_flat_likelihood_returns_the_prior(groups, inputs):
    rng, random = np.random.default_rng(0), Random(0)
    space = Space(groups, np.corrcoef(rng.normal(size=(inputs, 5))), clustered=True)
    # Proposals tuned to a lopsided history must still be corrected to the prior.
    chances = np.linspace(0.1, 0.9, inputs)
    scales = rng.uniform(0.01, 0.2, (40, inputs)) * (rng.random((40, inputs)) < chances)
    moves = Moves(space, [KernelState(each, *rng.exponential(3, 2)) for each in scales])
    states = [space.start(random)]
    for _ in range(8000):
        states.append(moves.walk(states[-1], 0.0, lambda state: 0.0, 25, random)[0])

    scales = np.array([state.scales for state in states])
    counts = np.array([(scales[:, group] > 0).sum(axis=1) for group in groups])
    assert counts.max() == 1
    for size in range(len(groups) + 1):
        assert_mean(counts.sum(axis=0) == size, 1 / (len(groups) + 1), 0.012)
    share = {member: 0.5 / len(group) for group in groups for member in group}
    for column, values in enumerate(scales.T):
        if column in share:
            assert_mean(values > 0, share[column], 0.015)
        assert_mean(0.01 / values[values > 0], 0.5, 0.015)
    assert_mean([state.signal for state in states], 10, 0.3)
    assert_mean([state.cluster_signal for state in states], 10, 0.3)


def test_leaps_on_a_misleading_emulator_return_the_prior():
    random, space = Random(0), Space([[column] for column in range(12)], np.eye(12))
    history = [space.start(random) for _ in range(400)]
    # It has learned that the first exposure and a weak signal fit better, and neither does.
    seen = [(*state, 1.5 * (state.scales[0] > 0) - 0.7 * np.log(state.signal)) for state in history]
    emulator = Emulator.fit(seen, clustered=False)
    assert emulator.error < 0.2
    moves = Moves(space, history, emulator)
    assert moves.leap_steps
    states = [history[0]]
    for _ in range(3000):
        states.append(moves.walk(states[-1], 0.0, lambda state: 0.0, 12, random)[0])

    scales = np.array([state.scales for state in states])
    assert_mean(scales[:, 0] > 0, 0.5, 0.03)
    assert_mean((scales > 0).mean(axis=1), 0.5, 0.03)
    assert_mean(0.01 / scales[scales[:, 0] > 0, 0], 0.5, 0.02)
    assert_mean([state.signal for state in states], 10, 0.6)


def test_the_emulator_learns_what_a_pair_adds():
    rng = np.random.default_rng(0)
    scales = 0.2 * (rng.random((2000, 8)) < 0.5)
    values = 2.0 * ((scales[:, 2] > 0) == (scales[:, 5] > 0))  # Neither says anything alone.
    seen = [(each, 1.0, 1.0, value) for each, value in zip(scales, values, strict=True)]
    assert Emulator.fit(seen, clustered=False).error < values.std() / 4


def weighted_prior_draws(inputs, outcome, probit, count, rng):
    """Scales and signals from the prior, their importance weights, and a contrast's moments."""
    rows = len(outcome)
    scales = 0.01 / rng.random((count, 2)) * (rng.random((count, 2)) < rng.random((count, 1)))
    signal = rng.exponential(10, count)
    covariance = signal[:, None, None] * np.exp(
        -np.einsum("dm,ijm->dij", scales, (inputs[:, None] - inputs) ** 2)
    )
    if probit:
        root = np.linalg.cholesky(covariance + 1 + 1e-8 * np.eye(rows))
        predictor = root @ rng.normal(size=(count, rows, 20))
        weights = np.exp(log_ndtr((2 * outcome[:, None] - 1) * predictor).sum(axis=1))
        contrast = predictor[:, 1] - predictor[:, 0]
        moments = [np.average(values, weights=weights) for values in (contrast, contrast > 6)]
        return scales, signal, weights.sum(axis=1), moments
    # Flat priors on the intercept and the log variance leave the direction of the contrasts.
    contrasts = np.linalg.qr(np.ones((rows, 1)), mode="complete")[0][:, 1:]
    total = contrasts.T @ (covariance + np.eye(rows)) @ contrasts
    dual = np.linalg.solve(total, (outcome @ contrasts)[:, None])[..., 0] @ contrasts.T
    weights = (0.001 + dual @ outcome / 2) ** -(0.001 + (rows - 1) / 2)
    weights /= np.sqrt(np.linalg.det(total))
    means = ((covariance[:, 1] - covariance[:, 0]) * dual).sum(axis=1)
    return scales, signal, weights, [np.average(means, weights=weights)]


@pytest.mark.parametrize("target", [None, Accuracy(0.01, 100, 100)], ids=["exact", "low rank"])
@pytest.mark.parametrize("probit", [False, True], ids=["continuous", "probit"])
def test_a_poor_surrogate_does_not_change_the_posterior(probit, target):
    rng = np.random.default_rng(0)
    inputs = np.column_stack([[-1.5, 1.5, -1, -0.4, 0, 0.4, 1], rng.normal(size=7)])
    outcome = np.array([0.0, 1, 0, 0, 1, 0, 1] if probit else [-2, 1.6, -0.4, -1, 0.5, 0, 1.8])
    scales, signal, weights, moments = weighted_prior_draws(inputs, outcome, probit, 40_000, rng)

    design = KernelDesign.from_rows(
        inputs, np.ones((7, 1)), outcome, probit=probit, prior_precision=np.array([1.0 * probit])
    )
    space = Space([[0], [1]], np.eye(2))
    start = space.start(Random(0))
    # With one feature the surrogate cannot see any effect of the exposures.
    tuning = attrs.evolve(first_tuning(design, space, start, largest_rank=1), target=target)
    chain, warm_up = SurrogateChain(tuning, start, rng, 100), Trace(inputs[:2].T.copy(), quota=1)
    chain.run(tuning, 300, warm_up)
    record = Trace(warm_up.profiles, quota=1)
    chain.run(learn_proposals(tuning, space, [warm_up]), 6000 if probit else 2500, record)

    included = np.array([state.scales > 0 for state in record.states])
    for drawn, expected in zip(included.T, weights @ (scales > 0) / weights.sum(), strict=True):
        assert_mean(drawn, expected, 0.03)
    log_signal = np.log([state.signal for state in record.states])
    assert_mean(log_signal, np.average(np.log(signal), weights=weights), 0.08)
    assert_mean(np.ravel(record.contrasts), moments[0], 0.1)
    if probit:  # The far tail, where the normal stand-in is too light.
        assert_mean(np.ravel(record.contrasts) > 6, moments[1], 0.015)
