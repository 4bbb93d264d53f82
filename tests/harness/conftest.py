import numpy as np
import pandas as pd
import pytest

import mixhub as mh


class Line:
    """Least squares with no covariance, whose summary is whatever it is given."""

    link = "identity"

    def __init__(self, data, summary=None):
        self.coefficients = np.linalg.lstsq(self.design(data), data.outcome)[0]
        if summary is not None:
            self.summary = summary

    def design(self, rows):
        return np.column_stack([np.ones(len(rows)), rows.exposures, rows.covariates])

    def predict(self, rows):
        return self.design(rows) @ self.coefficients


@pytest.fixture
def line():
    return Line


@pytest.fixture
def picker(offer):
    """Register a method that always selects the same exposures and pairs."""

    def register(name, selected, pairs=None, summary=None):
        offer(
            name,
            lambda data: Line(data, summary),
            {"select", "shrinks", *["pairs"] * (pairs is not None)},
            replace=True,
            select=lambda data: mh.selection(data, selected, selected, pairs, pairs),
        )

    return register


@pytest.fixture(scope="session")
def data(glm_table):
    # Not in alphabetical order, which an outer join would restore.
    exposures = ["x8", "x2", "x5", "x1"]
    return mh.load(glm_table, outcome="y", exposures=exposures, covariates=["age", "sex"])


def _linear(rng, n=200, slope=0.3, product=0.0, test=0):
    """Independent standard normal exposures: ``a`` is harmful, ``b`` protective, ``c`` null."""

    def mean(x):
        return slope * x[:, 0] - slope / 2 * x[:, 1] + product * x[:, 0] * x[:, 1]

    exposures = rng.standard_normal((n + test, 3))
    table = pd.DataFrame(exposures, columns=["a", "b", "c"])
    table["y"] = mean(exposures) + rng.standard_normal(n + test)
    truth = mh.Truth(
        exposures={"a": 1, "b": -1} if slope else [],
        pairs=[("b", "a")] if product else [],
        alternatives={"harmful": {"a": 1, "b": 1}},
        mean=lambda rows: mean(rows.exposures),
    )
    return mh.Simulation(mh.load(table, outcome="y", exposures=["a", "b", "c"]), truth, test=test)


@pytest.fixture
def linear():
    return mh.Scenario("linear", _linear)


@pytest.fixture(scope="session")
def timeless():
    """A result without the wall times, which are all that may differ between runs."""
    return lambda r: r.drop_vars(["seconds", "split_seconds", "timing"], errors="ignore")
