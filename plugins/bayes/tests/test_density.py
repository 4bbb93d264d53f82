"""The hand-written densities against the same models in PyMC, and the sampler on a known one."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import special, stats

from mixhub.numerics import Likelihood
from mixhub_bayes._density import Posterior, effects_at, log_density
from mixhub_bayes._horseshoe import Horseshoe
from mixhub_bayes._nuts import Chain
from mixhub_bayes._sampling import _draw, _warm_up
from mixhub_bayes._wqs import WeightedSums

ADJUSTERS, TERMS, ROWS = 2, 5, 30
GROUP = np.array([0, 0, 0, 1, 1])
HORSESHOE = Horseshoe(GROUP, np.linspace(5, 40, TERMS), np.array([0.3, 0.05])[GROUP], 2.0)
SUMS = WeightedSums(GROUP, 1.5, np.array([0.3, -1]), np.array([[1, 0.4], [0, 2]]), np.r_[2.0, 3])


def horseshoe():
    standardised = pm.Flat("standardised", shape=TERMS)
    local, shared = pm.HalfCauchy("local", 1, shape=TERMS), pm.HalfCauchy("shared", 1, shape=2)
    variance = 1 / ((HORSESHOE.prior_scale * shared[GROUP] * local) ** -2 + 2.0**-2)
    unit = (1 / variance + HORSESHOE.precision) ** -0.5
    effects = standardised * unit
    pm.Potential("prior", pm.logp(pm.Normal.dist(0, variance**0.5), effects) + pm.math.log(unit))
    return effects


def weighted_sums():
    gamma = pm.Gamma("gamma", SUMS.concentration, 1, shape=TERMS)
    slopes = SUMS.centre + pm.math.dot(SUMS.spread, pm.Normal("normal", 0, SUMS.normal_sd))
    return slopes[GROUP] * gamma / (gamma @ np.equal.outer(GROUP, GROUP).astype(float))


@pytest.mark.parametrize(
    ("prior", "declare", "kind"),
    [(HORSESHOE, horseshoe, "continuous"), (SUMS, weighted_sums, "binary")],
)
def test_the_density_and_its_gradient_are_those_of_pymc(prior, declare, kind):
    rng = np.random.default_rng(0)
    design = rng.normal(size=(ADJUSTERS + TERMS, ADJUSTERS + ROWS))
    offset, outcome = rng.normal(size=ADJUSTERS + ROWS), rng.integers(2, size=ROWS) * 1.0
    state = Likelihood.of(kind, outcome, np.ones(ROWS)).state
    posterior = Posterior(prior, design, offset, ADJUSTERS, state, kind == "continuous", 0.7, ROWS)
    with pytensor.config.change_flags(cxx="", mode="FAST_COMPILE"), pm.Model() as model:
        effects = declare()
        departures = pm.Flat("departures", shape=ADJUSTERS)
        linear = offset + pm.math.concatenate([departures, effects]) @ design
        pm.Potential("adjusters", pm.logp(pm.Normal.dist(), linear[:ADJUSTERS]))
        if kind == "continuous":
            variance = pm.LogNormal("variance", 0, 3) * 0.7
            pm.Normal("outcome", linear[ADJUSTERS:], variance**0.5, observed=outcome)
        else:
            each = pm.logp(pm.Bernoulli.dist(logit_p=linear[ADJUSTERS:]), outcome)
            pm.Potential("outcome", each / 0.7)
        theirs = model.compile_fn([model.logp(), model.dlogp()])
        start = model.initial_point()
    ends = np.cumsum([values.size for values in start.values()])

    gaps = []
    for position in rng.uniform(-1, 1, (5, posterior.size)):
        parts = zip(start.items(), np.split(position, ends[:-1]), strict=True)
        expected, slope = theirs({name: part.reshape(old.shape) for (name, old), part in parts})
        gradient = np.empty(posterior.size)
        gaps.append(log_density(posterior, position, gradient) - expected)
        np.testing.assert_allclose(gradient, slope, rtol=1e-6)
    np.testing.assert_allclose(gaps, gaps[0])


def test_without_data_the_sampler_draws_from_the_prior():
    state = Likelihood.of("binary", np.ones(1), np.ones(1)).state
    posterior = Posterior(SUMS, np.zeros((TERMS, 1)), np.zeros(1), 0, state, False, 1.0, 1.0)
    chains = [Chain(posterior, np.random.default_rng(seed)) for seed in range(4)]
    _warm_up(chains, 500, 0.9, cores=1)
    positions, diverging = _draw(chains, 20_000, cores=1)
    weights = effects_at(SUMS._replace(centre=np.ones(2), spread=np.zeros((2, 2))), positions, 5)
    for uniform in (
        stats.gamma.cdf(np.exp(positions[..., 0]), 1.5),
        stats.beta.cdf(weights[..., 0], 1.5, 3),
        special.ndtr(positions[..., -1] / 3),
    ):
        levels = [0.025, 0.25, 0.5, 0.75, 0.975]
        np.testing.assert_allclose(np.quantile(uniform, levels), levels, atol=0.007)
    assert not diverging.any()
