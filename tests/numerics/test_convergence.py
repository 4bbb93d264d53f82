"""R-hat and the effective sample size, against ArviZ."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

from mixhub.numerics import convergence

KINDS = {"continuous": lambda x: x, "tied": np.round, "indicator": lambda x: 1.0 * (x > 0)}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("correlation", [-0.8, 0, 0.6, 0.99])
@pytest.mark.parametrize(("chains", "length"), [(2, 4), (3, 13), (2, 500), (4, 1001)])
def test_diagnostics_are_the_worst_of_arvizs(kind, correlation, chains, length):
    noise = np.random.default_rng(0).normal(size=(3, chains, length))
    series = KINDS[kind](signal.lfilter([1], [1, -correlation], noise))
    series = series[np.ptp(series, axis=(1, 2)) > 0]
    found = convergence(np.moveaxis(series, 0, -1))
    with np.errstate(all="ignore"):
        assert found.r_hat == pytest.approx(array_stats.rhat(series).max(), rel=1e-9)
    assert found.ess == pytest.approx(array_stats.ess(series).min(), rel=1e-9)


def test_a_single_chain_that_drifts_has_not_converged():
    noise = np.random.default_rng(0).normal(size=(1, 1001))
    assert convergence(noise).r_hat < 1.01
    assert convergence(noise + np.linspace(0, 3, 1001)).r_hat > 1.2
