"""A policy whose effect is curved and confounded, and a mediator that interacts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import special

import mixhub as mh
from mixhub.numerics import Array
from mixhub_scenarios.exposures import numbered, require_among, require_rows

_KINDS = "continuous", "binary", "survival"
_TIME = 1.0


def _people(rng: np.random.Generator, n: int, count: int) -> mh.Rows:
    """Correlated log exposures, which rise with age."""
    age = rng.normal(size=(n, 1))
    shared = 0.4 * age + 0.7 * rng.normal(size=(n, 1))
    return mh.Rows(exposures=0.6 * (shared + 0.6 * rng.normal(size=(n, count))), covariates=age)


def _loaded(rows: mh.Rows, columns: dict[str, Array]) -> mh.CohortData:
    """``columns`` are named for their roles."""
    names = numbered(rows.exposures.shape[1])
    table = pd.DataFrame(np.exp(rows.exposures), columns=names)
    table = table.assign(age=rows.covariates[:, 0], **columns)
    roles: dict[str, Any] = {role: role for role in columns}
    return mh.load(table, exposures=names, covariates="age", log_exposures=True, **roles)


def _truth(kind: str, predictor: Callable[[mh.Rows], Array]) -> mh.Truth:
    if kind == "survival":
        return mh.Truth(survival=lambda rows, at: np.exp(-np.outer(np.exp(predictor(rows)), at)))
    if kind == "binary":
        return mh.Truth(mean=lambda rows: special.expit(predictor(rows)))
    return mh.Truth(mean=predictor)


def _curved(rows: mh.Rows) -> Array:
    first, second, third = rows.exposures.T[:3]
    return 0.3 * first * (1 + first + second) + 0.2 * third + 0.5 * rows.covariates[:, 0]


def policy(
    rng: np.random.Generator,
    n: int = 500,
    test: int = 0,
    kind: str = "continuous",
    dropout: float = 0.0,
) -> mh.Simulation:
    """``dropout`` is the hazard of being lost, which rises with age and the first exposure."""
    require_rows(n, test)
    require_among("kind", kind, *_KINDS)
    rows = _people(rng, n + test, 4)
    outcome = mh.outcome_kind(kind).draw(_curved(rows), rng)
    effects: dict[str, Any] = {"policies": {"cut": {"times": 0.8}}, "estimands": []}
    if kind == "survival":
        effects["time"] = _TIME
        if dropout > 0:
            hazard = dropout * np.exp(0.5 * (rows.exposures[:, 0] + rows.covariates[:, 0]))
            lost, time = rng.exponential(1 / hazard), outcome["time"]
            outcome = {"time": np.minimum(time, lost), "event": outcome["event"] * (time < lost)}
    truth = attrs.evolve(_truth(kind, _curved), exposures=["x1", "x2", "x3"])
    return mh.Simulation(_loaded(rows, outcome), truth, test=test, effects=effects)


def mediation(
    rng: np.random.Generator,
    n: int = 300,
    kind: str = "continuous",
    mediator: str = "continuous",
    size: float = 1.0,
) -> mh.Simulation:
    """``size`` multiplies the mediator's effect, so that at 0 nothing is mediated."""
    require_rows(n, 0)
    require_among("kind", kind, *_KINDS)
    require_among("mediator", mediator, "continuous", "binary")

    def of_mediator(rows: mh.Rows) -> Array:
        return rows.exposures @ [0.6, 0, 0.3] + 0.3 * rows.covariates[:, 0]

    def of_outcome(rows: mh.Rows) -> Array:
        (first, second, _), (age, through) = rows.exposures.T, rows.covariates.T
        return 0.3 * second + size * (0.4 + 0.2 * first) * through + 0.3 * age

    rows = _people(rng, n, 3)
    values = mh.outcome_kind(mediator).draw(of_mediator(rows), rng)["outcome"]
    given = attrs.evolve(rows, covariates=np.c_[rows.covariates, values])
    columns = mh.outcome_kind(kind).draw(of_outcome(given), rng) | {"mediator": values}
    truth = mh.Truth(
        mediator=_truth(mediator, of_mediator).mean,
        mediator_sd=1.0 if mediator == "continuous" else None,
        given_mediator=_truth(kind, of_outcome),
    )
    effects = {"estimands": ["mediation"], "time": _TIME if kind == "survival" else None}
    return mh.Simulation(_loaded(rows, columns), truth, effects=effects)


def scenarios() -> list[mh.Scenario]:
    return [
        mh.Scenario(
            "policy",
            policy,
            population={"n": 100_000, "test": 0},
            description="A 20% cut in every exposure, with a curved truth and confounding",
        ),
        mh.Scenario(
            "mediation",
            mediation,
            description="Direct and indirect effects, with a mediator that interacts",
        ),
    ]
