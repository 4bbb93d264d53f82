import json
from pathlib import Path

import pytest

from helpers import GLM_OUTCOMES, load_glm_table


@pytest.fixture(scope="session")
def peer():
    return lambda name: json.loads((Path(__file__).parent / f"reference/{name}.json").read_text())


@pytest.fixture(scope="session")
def of_kind(glm_table, load_cohort):
    """Weighted, adjusted data of each kind; survival has ties, delayed entry and strata."""

    def load(kind):
        if kind == "survival":
            return load_cohort(entry="entry", baseline_strata="stratum", weights="weight")
        return load_glm_table(glm_table, GLM_OUTCOMES[kind], weights="w")

    return load
