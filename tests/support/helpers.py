"""Functions that tests in several files share. Shared fixtures are in the top ``conftest.py``."""

import ast
import html
import json
import re
import time
import types
from pathlib import Path

import numpy as np
import pandas as pd

import mixhub as mh
from mixhub.numerics import Linear, Terms, fit_basis

REFERENCE = Path(__file__).parents[1] / "reference"
GLM_OUTCOMES = {"continuous": "y", "binary": "yb", "count": "yc"}


def reference_answers(name):
    return json.loads((REFERENCE / name).read_text(encoding="utf-8"))


def smoking_in_order(table):
    """With the levels of ``smoke`` as the R peers had them."""
    return table.assign(smoke=pd.Categorical(table["smoke"], ["never", "former", "current"]))


def load_glm_table(table, outcome="y", **options):
    """``glm_table``, or some version of it, in the roles that the R peers were given."""
    kind = {column: kind for kind, column in GLM_OUTCOMES.items()}[outcome]
    usual = {"exposures": ["x*"], "covariates": ["age", "sex", "cat3"]}
    return mh.load(table, outcome=outcome, kind=kind, **usual | options)


def load_logged(table, outcome="y", **options):
    """A reference table whose exposures are concentrations."""
    usual = {"exposures": "x?", "log_exposures": True, "covariates": ["age", "smoke"]}
    return mh.load(table, outcome=outcome, **usual | options)


def load_visits(table, outcome="y", **options):
    design = {"subject": "id", "visit": "time", "repeated": True}
    return load_logged(smoking_in_order(table), outcome, **design | options)


def plugin(**hooks):
    """A plugin from hook functions, which are named without their prefix."""
    marked = {f"mixhub_{hook}": mh.hookimpl(function) for hook, function in hooks.items()}
    return types.SimpleNamespace(**marked)


def fit_lines(data):
    return fit_basis(Terms(Linear.of(data)), data)


class NormalPosterior:
    """A model with ``count`` draws from the normal approximation to a ``fit``."""

    def __init__(self, fit, rng, count):
        self.fit, self.link, self.predict = fit, fit.link, fit.predict
        self.sample = rng.multivariate_normal(fit.coefficients, fit.covariance, count)

    def predict_draws(self, rows):
        return self.sample @ self.fit.gradient(rows).T


def extremes(profiles):
    """A plugin's contrast: each exposure from its 5th percentile to its 95th."""
    low, high = profiles.percentile([0.05, 0.95])
    each = profiles.exposures
    return mh.Contrast(
        [profiles.add(first=each, first_at=high)], [profiles.add(first=each, first_at=low)]
    )


def mixture_effect(fit, **options):
    return fit.effects(estimands=["mixture"], **options)["mixture"]


def covariance_gap(found, expected):
    """The largest difference, in products of the ``expected`` standard errors."""
    se = np.sqrt(np.diag(expected))
    return np.abs((found - expected) / np.outer(se, se)).max()


def slopes(function, at, directions=None, step=1e-5):
    """Central differences along each direction, by default the axes."""
    nudges = step * (np.eye(len(at)) if directions is None else directions)
    return np.array([function(at + h) - function(at - h) for h in nudges]) / (2 * step)


def page_words(path):
    return html.unescape(re.sub(r"<[^>]*>", " ", path.read_text(encoding="utf-8")))


def wait_until(holds, seconds=60, otherwise="It did not happen in time."):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, otherwise
        time.sleep(0.05)


def nodes(path):
    return ast.walk(ast.parse(path.read_text(encoding="utf-8")))


def imports(path):
    """(module, name) for each absolute import."""
    for node in nodes(path):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ((node.module, alias.name) for alias in node.names)
