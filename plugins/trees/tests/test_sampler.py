"""The BART sampler against posteriors that can be computed exactly."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from mixhub_trees import BartConfig
from mixhub_trees._bart import sparse_concentration
from mixhub_trees._chain import UNIFORM, TreeChain, bin_columns, choose_cuts, depth_prior
from mixhub_trees._leaves import redraw_precision, with_precision
from mixhub_trees._likelihoods import Gaussian, Logit, Probit
from mixhub_trees._moves import LEAF, N_NODES, Prior, Trees, sweep
from mixhub_trees._rows import N_BINS, SortedBins, list_crossing, list_rows

BINS = np.array([[0, 0, 1, 1, 2, 2], [0, 1, 0, 1, 0, 1]], np.uint8)
N_CUTS = np.array([2, 1])
CONCENTRATION = np.array([0.4, 1.0])
SPLIT = [0.7, 0.4]  # By depth; nothing deeper.


def small_trees():
    """The rules at nodes 1, 2 and 3 of every tree of depth 2 or less."""
    rules = [0, 1, N_BINS]
    yield LEAF, LEAF, LEAF
    yield from itertools.product(rules, [LEAF, *rules], [LEAF, *rules])


def exact_posterior(leaf_evidence):
    def branch(tree, node, rows):
        if node > 3:
            return leaf_evidence(rows)
        split = SPLIT[node > 1]
        if tree[node - 1] == LEAF:
            return (1 - split) * leaf_evidence(rows)
        column, cut = divmod(tree[node - 1], N_BINS)
        right = BINS[column] > cut
        below = branch(tree, 2 * node, rows & ~right) * branch(tree, 2 * node + 1, rows & right)
        return split / N_CUTS[column] * below

    def urn(tree):
        uses = np.bincount([rule // N_BINS for rule in tree if rule != LEAF], minlength=2)
        return special.beta(*(CONCENTRATION + uses))

    mass = {tree: urn(tree) * branch(tree, 1, np.ones(6, bool)) for tree in small_trees()}
    return {tree: each / sum(mass.values()) for tree, each in mass.items()}


@pytest.mark.parametrize("slides", [0, 12])
@pytest.mark.parametrize("log_gamma", [False, True])
def test_moves_sample_the_enumerated_posterior(log_gamma, slides):
    mass, grid = np.array([0.5, 2.5, 0.0, 1.0, 3.0, 0.25]), np.linspace(-12, 8, 4001)[:, None]
    if log_gamma:
        state, state_weight = np.ones(6), np.array([1.0, 0.5, 2.0, 1.5, 0.7, 1.0])
        density = stats.loggamma.pdf(grid[:, 0], 2.0, loc=-np.log(1.5))
        log_likelihood = mass * grid - state_weight * np.exp(grid)
    else:
        state, state_weight = np.array([-1.0, 0.8, 0.3, -0.9, 1.1, 2.0]), mass
        density = stats.norm.pdf(grid[:, 0], scale=1.5**-0.5)
        log_likelihood = -mass * (state - grid) ** 2 / 2
    exact = exact_posterior(lambda rows: density @ np.exp(log_likelihood @ rows) * 0.005)

    split = np.zeros(N_NODES)
    split[1], split[2:4] = SPLIT
    with np.errstate(divide="ignore"):
        prior = Prior(np.log(split), np.log1p(-split), CONCENTRATION, N_CUTS, log_gamma, 2.0, 1.5)
    trees = Trees(np.full((1, N_NODES), LEAF), np.zeros((1, N_NODES)), np.zeros(2))
    rows = [each.astype(np.float32) for each in (state, state_weight, mass)]
    rng, seen, sweeps = np.random.default_rng(0), Counter(), 60_000
    columns = SortedBins.of(BINS)
    for _ in range(sweeps):
        sweep(trees, prior, columns, *rows, 3, slides, rng)
        tree = tuple(trees.rule[0, 1:4].tolist())
        seen[tree if tree[0] != LEAF else (LEAF,) * 3] += 1
    distance = sum(abs(seen[tree] / sweeps - share) for tree, share in exact.items()) / 2
    assert distance < 0.025


def test_a_deep_nodes_rows_and_those_that_a_slide_moves():
    rng = np.random.default_rng(0)
    bins = rng.integers(8, size=(3, 300)).astype(np.uint8)
    columns, rows = SortedBins.of(bins), np.empty(300, np.uint32)

    def inside(rule, node):
        if node == 1:
            return np.ones(300, int)
        column, cut = divmod(rule[node // 2], N_BINS)
        return inside(rule, node // 2) * ((bins[column] > cut) == node % 2)

    for node in range(2, 64):
        rule = N_BINS * rng.integers(3, size=32) + rng.integers(7, size=32)
        count = list_rows(rule, node, columns, rows)
        assert sorted(rows[:count]) == np.flatnonzero(inside(rule, node)).tolist()
        above, slid = node >> rng.integers(1, node.bit_length()), rule.copy()
        slid[above] += rng.integers(7) - rule[above] % N_BINS
        count, sign = list_crossing(slid, node, above, rule[above], columns, rows)
        change = sign * np.bincount(rows[:count], minlength=300)
        np.testing.assert_array_equal(change, inside(slid, node) - inside(rule, node))


@pytest.mark.parametrize("case", ["logit", "mostly events", "probit"])
def test_linear_part_samples_its_posterior(case):
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    y = (rng.random(40) < special.expit(x - 1)).astype(float)
    y = 1 - y if case == "mostly events" else y
    if case == "probit":
        weights, likelihood, log_risk = np.ones(40), Probit(y, x[:, None]), special.log_ndtr
    else:
        weights = rng.uniform(0.05, 2, 40)
        likelihood, log_risk = Logit(y, weights, x[:, None]), special.log_expit
    grid = np.linspace(-6, 6, 1201)
    log_density = log_risk((2 * y - 1) * (likelihood.centre + grid[:, None] * x)) @ weights
    density = special.softmax(log_density - grid**2 / 200)
    mean = density @ grid
    sd = (density @ (grid - mean) ** 2) ** 0.5

    draws = np.empty(8000)
    for step in range(len(draws)):
        likelihood.update(rng, tuning=step < 200)
        draws[step] = likelihood.scale * likelihood.coefficients[0]
    assert draws[200:].mean() == pytest.approx(mean, abs=0.1 * sd)
    assert draws[200:].std() == pytest.approx(sd, rel=0.07)


@pytest.mark.parametrize("log_gamma", [False, True])
def test_the_leaves_precision_follows_its_posterior(log_gamma):
    rng, grid = np.random.default_rng(0), np.geomspace(0.5, 3, 2000)[:, None]
    leaves = rng.normal(0, 0.9, 12)
    trees = Trees(
        np.full((12, N_NODES), LEAF),
        np.tile(leaves[:, None], N_NODES),
        np.zeros(1),
    )
    if log_gamma:
        log_density = stats.loggamma.logpdf(leaves, grid + 0.5, loc=-np.log(grid))
    else:
        log_density = stats.norm.logpdf(leaves, scale=grid**-0.5)
    priors = [
        with_precision(Prior(*depth_prior(0.95, 2), CONCENTRATION, N_CUTS, log_gamma, 0, 0), 1)
    ]
    for _ in range(10_000):
        priors.append(redraw_precision(priors[-1], trees, (0.5, 3), rng))
    expected = special.softmax(log_density.sum(axis=1)) @ grid[:, 0]
    assert np.mean([prior.rate for prior in priors]) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("binary", [False, True])
def test_stretching_the_leaves_keeps_the_posterior_and_the_tracked_fit(binary):
    rng = np.random.default_rng(0)
    bins, weights, none = (
        rng.integers(3, size=(2, 60), dtype=np.uint8),
        np.ones(60),
        np.ones((60, 0)),
    )
    y = 0.6 * bins[0] + rng.normal(size=60)
    prior = Prior(*depth_prior(0.95, 2), np.full(2, UNIFORM), np.full(2, 2), binary, 0.0, 0.0)
    prior, found = with_precision(prior, 1.0 if binary else 20.0), []
    for stretch in False, True:
        likelihood = (
            Logit(1.0 * (y > 1), weights, none) if binary else Gaussian(y, weights, none, 1)
        )
        options = {"n_trees": 3, "burn_in": 100, "tightest": 100 * prior.rate, "stretch": stretch}
        chain, logs = TreeChain(likelihood, SortedBins.of(bins), prior, rng, **options), []
        for _ in range(2000):
            draws = chain.run(1, thin=4)
            logs.append(np.log(chain.prior.rate))
        found.append([np.mean(logs), np.std(logs)])
    np.testing.assert_allclose(*found, atol=0.2)  # About three Monte Carlo errors.
    tracked = np.log(likelihood.state) if binary else y - likelihood.scale * likelihood.state
    np.testing.assert_allclose(draws.evaluate(bins, none)[0], tracked, atol=2e-4)


def test_gaussian_linear_part_is_weighted_least_squares():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(400, 2)) @ [[1, 0.7], [0, 1]], rng.uniform(0.2, 1.8, 400)
    y = x @ [1, -2] + rng.normal(size=400) / weights**0.5
    likelihood, draws = Gaussian(y, weights, x, 1.0), []
    for _ in range(4000):
        likelihood.update(rng, tuning=False)
        draws.append(likelihood.scale * likelihood.coefficients)
    inverse = np.linalg.inv(x.T * weights @ x)
    estimate = inverse @ (x.T * weights) @ (y - likelihood.centre)
    variance = weights @ (y - likelihood.centre - x @ estimate) ** 2 / (weights.sum() - 2)
    np.testing.assert_allclose(np.mean(draws, axis=0), estimate, atol=0.005)
    np.testing.assert_allclose(np.cov(np.transpose(draws)), variance * inverse, rtol=0.12)


@pytest.mark.parametrize("binary", [False, True])
def test_stored_draw_is_the_fit_that_the_chain_tracked(binary):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(2500, 3)), np.ones(2500)
    y = np.sin(2 * x[:, 0]) * x[:, 1] + x[:, 2] + rng.normal(size=2500)
    likelihood = (
        Logit(1.0 * (y > 1), weights, x[:, 2:]) if binary else Gaussian(y, weights, x[:, 2:], 1)
    )
    bins = bin_columns(x, [choose_cuts(column, 255, "quantile") for column in x.T])
    leaves = 11.5, 11.0
    prior = Prior(*depth_prior(0.95, 0.5), np.full(3, UNIFORM), np.full(3, 255), binary, *leaves)
    chain = TreeChain(likelihood, SortedBins.of(bins), prior, rng, n_trees=5, burn_in=200)
    draws = chain.run(10, thin=2)
    tracked = np.log(likelihood.state) if binary else y - likelihood.scale * likelihood.state
    stored = draws.evaluate(bins, x[:, 2:])
    np.testing.assert_allclose(stored[-1], tracked, atol=2e-4)
    np.testing.assert_allclose(draws.mean(bins, x[:, 2:]), stored.mean(axis=0), atol=1e-10)
    assert draws.splits[:, 0].max() > 31


@given(
    st.lists(st.integers(-30, 30), min_size=1, max_size=80),
    st.integers(1, 40),
    st.sampled_from(["quantile", "normal"]),
)
def test_every_quantile_cut_divides_the_rows_differently(values, limit, spacing):
    values = np.array(values, float)
    cuts = choose_cuts(values, limit, spacing)
    bins = bin_columns(values[:, None], [cuts])[0]
    assert set(bins) == set(range(len(cuts) + 1))
    assert (np.ptp(values) > 0) <= len(cuts) <= limit


@pytest.mark.parametrize(("exposures", "wanted"), [(5, 0.25), (100, 0.05)])
def test_sparsity_prior_has_the_stated_inclusion_probability(exposures, wanted):
    concentration = sparse_concentration(exposures, exposures + 3, BartConfig(trees=50))
    rng = np.random.default_rng(0)
    uses = rng.multinomial(75, rng.dirichlet(concentration, 4000))
    assert (uses[:, :exposures] > 0).mean() == pytest.approx(wanted, rel=0.05)
