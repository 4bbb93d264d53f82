import pytest

from helpers import GLM_OUTCOMES, load_glm_table


@pytest.fixture(scope="session")
def load_glm(glm_table):
    def load(kind="continuous", table=glm_table, exposures=("x1", "x2", "x5", "x9"), **options):
        return load_glm_table(table, GLM_OUTCOMES[kind], exposures=list(exposures), **options)

    return load
