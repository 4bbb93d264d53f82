"""Repeated outcomes: people with one to five visits, each with a level and a trend of their own."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import mixhub as mh
from mixhub.numerics import LINKS, Array
from mixhub_scenarios import exposures as source

_NAMES = source.numbered(6)
_SLOPES = np.array([0.15, 0.1, 0.05])
_MOST_VISITS = 5


def _visits(rng: np.random.Generator, rows: int, first: int) -> Array:
    """``[row]``: whose each row is, numbered from ``first``."""
    return np.repeat(first + np.arange(rows), rng.integers(1, _MOST_VISITS + 1, rows))[:rows]


def simulate(
    rng: np.random.Generator,
    *,
    kind: str = "continuous",
    n: int = 900,
    test: int = 0,
    size: float = 1.0,
    change: float = 0.0,
    intercept: float = 0.0,
    intercept_sd: float = 1.0,
    slope_sd: float = 0.0,
) -> mh.Simulation:
    """``n`` and ``test`` count rows. The first three exposures act, with an effect of ``size`` at
    time 2 that grows by ``change`` a unit of time. Every other exposure is measured only once."""
    source.require_among("kind", kind, "continuous", "binary", "count")
    source.require_rows(n, test)
    for name, value in ("intercept_sd", intercept_sd), ("slope_sd", slope_sd):
        source.require_share(name, value, 5)
    who, rows = np.r_[_visits(rng, n, 0), _visits(rng, test, n)], n + test
    time = np.arange(rows) - np.searchsorted(who, who) + rng.uniform(0, 0.4, rows)
    confounder, shared, level, trend = rng.normal(size=(4, rows))[:, who]
    own = rng.normal(size=(rows, len(_NAMES)))[who]
    own[:, 1::2] = 0.6 * own[:, 1::2] + 0.8 * rng.normal(size=own[:, 1::2].shape)
    exposures = np.sqrt(0.5) * ((0.8 * shared + 0.6 * confounder)[:, None] + own)
    outcome_kind = mh.outcome_kind(kind)
    inverse, (nodes, weights) = LINKS[outcome_kind.link].inverse, special.roots_hermitenorm(20)

    def predictor(at: mh.Rows) -> Array:
        c, since = at.covariates[:, 0], at.covariates[:, 1] - 2
        effect = at.exposures[:, :3] @ _SLOPES * (size + change * since)
        return intercept + effect + 0.4 * c + 0.2 * since

    def mean(at: mh.Rows) -> Array:
        spread = np.hypot(intercept_sd, slope_sd * at.covariates[:, 1])
        return inverse(predictor(at)[:, None] + np.outer(spread, nodes)) @ weights / weights.sum()

    eta = predictor(mh.Rows(exposures=exposures, covariates=np.column_stack([confounder, time])))
    outcome = outcome_kind.draw(eta + intercept_sd * level + slope_sd * trend * time, rng)
    table = pd.DataFrame(exposures, columns=_NAMES).assign(id=who, time=time, c=confounder)
    design: dict[str, Any] = {"subject": "id", "visit": "time", "repeated": True, "kind": kind}
    data = mh.load(
        table.assign(**outcome), outcome="outcome", exposures=_NAMES, covariates="c", **design
    )
    truth = mh.Truth(
        exposures=_NAMES[:3] if size or change else [],
        pairs=[],
        mean=mean,
        conditional_mean=lambda at: inverse(predictor(at)),
    )
    return mh.Simulation(data, truth, test=test, effects={"at": {"c": 0.0, "time": 2.0}})


def scenarios() -> list[mh.Scenario]:
    description = "A repeated outcome, with a random intercept and slope for each person"
    return [mh.Scenario("repeated", simulate, population={"n": 50_000}, description=description)]
