"""What the covariates predict alone, and what each method gains on that."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mixhub.contract.labels import wald_table
from mixhub.fitting.designs import plain_regression, under_design
from mixhub.harness.study import monte_carlo

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array
    from mixhub.data.mixture import MixtureData
    from mixhub.fitting.fitted import Fitted


def covariates_alone(training: MixtureData) -> Fitted:
    """The outcome's usual regression on the covariates as they were loaded, and no exposure."""
    return under_design(
        training, lambda seen: plain_regression(seen, np.arange(0), intervals=False)
    )


def gain(performance: Array, baseline: Array, test_size: float) -> Array:
    """``[model, metric, stat]``: the mean over splits of each measure less the baseline's.

    Splits share their rows, so the usual variance of a mean of J, s^2 / J, would vanish as J grew
    though the data did not. That of Nadeau and Bengio (2003) is s^2 (1 / J + held out / training).
    """
    mean, error, count = np.moveaxis(
        monte_carlo.mean((performance - baseline).swapaxes(0, 1)), -1, 0
    )
    se = error * np.sqrt(1 + count * test_size / (1 - test_size))
    return wald_table(mean, se, (count - 1).clip(1))
