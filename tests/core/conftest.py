import functools

import pytest

from helpers import load_glm_table
from mixhub.contract.registry import default_registry


@pytest.fixture(scope="session")
def load_glm(glm_table):
    return functools.partial(load_glm_table, glm_table, exposures=["x1", "x2", "x5", "x8"])


@pytest.fixture
def forget_wrapped():
    before = set(default_registry().providers)
    yield
    for name in set(default_registry().providers) - before:
        default_registry().unregister(name)
