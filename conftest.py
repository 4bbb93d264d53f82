"""Fixtures shared by core's tests and every family's."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

import mixhub as mh
from helpers import REFERENCE, plugin, smoking_in_order

# No deadline, because a property's first example may compile a kernel.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("r") and not shutil.which("Rscript"):
        pytest.skip("needs Rscript on PATH")


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    import scipy.linalg  # noqa: F401  Loaded first, so that its BLAS is limited too.

    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session", autouse=True)
def empty_cache(tmp_path_factory):
    """Or a second run would test the first one's stored work instead of the code."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MIXHUB_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def reference():
    """The folder of the R peers' shared inputs, with ``glm`` and ``survival`` inside."""
    return REFERENCE


@pytest.fixture(scope="session")
def glm_table():
    """400 simulated rows with continuous, binary and count outcomes. Do not change it."""
    return pd.read_csv(REFERENCE / "glm" / "data.csv")


@pytest.fixture(scope="session")
def new_table():
    """12 further rows like ``glm_table``'s."""
    return pd.read_csv(REFERENCE / "glm" / "new.csv")


@pytest.fixture(scope="session")
def cohort_table():
    """600 simulated subjects with a survival outcome. Do not change it."""
    return smoking_in_order(pd.read_csv(REFERENCE / "survival" / "cohort.csv"))


@pytest.fixture(scope="session")
def load_cohort(cohort_table):
    def load(table=cohort_table, **options):
        columns = {"exposures": ["x*"], "covariates": ["age", "sex", "smoke"]}
        return mh.load(table, time="time", event="event", **columns | options)

    return load


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which are not ours to ship."""
    if not os.environ.get("MIXHUB_DATA"):
        pytest.skip("set MIXHUB_DATA to the folder of public data sets")
    return Path(os.environ["MIXHUB_DATA"])


@pytest.fixture
def registry():
    return mh.Registry()


@pytest.fixture
def offer(registry):
    """Register a one-method plugin from hook functions, and return the registry."""

    def register(name, fit=None, capabilities=(), outcomes=mh.OUTCOMES, replace=False, **hooks):
        spec = mh.MethodSpec(name, outcomes, capabilities=capabilities)
        usual = {"methods": lambda: [spec]} | ({"fit": fit} if fit else {})
        registry.register(plugin(**usual | hooks), name, replace=replace)
        return registry

    return register
