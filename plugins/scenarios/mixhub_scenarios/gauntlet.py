"""Hard data: designs in which one thing or another is not as a textbook has it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import mixhub as mh
from mixhub.numerics import LINKS, Array
from mixhub_scenarios import exposures as source
from mixhub_scenarios import repeated
from mixhub_scenarios.hard_designs import DESIGNS, Design

# Each shape is the effect of three standardised exposures, [row, 3].
SHAPES: dict[str, Callable[[Array], Array]] = {
    "null": lambda z: 0 * z[:, 0],
    "linear": lambda z: z @ [0.15, 0.1, 0.05],
    "mixed_signs": lambda z: z @ [0.25, -0.2, 0.1],
    "curved": lambda z: 0.1 * (z[:, 0] + 0.7) ** 2 + 0.15 * np.exp(z[:, 1] / 2) + 0.05 * z[:, 2],
    "s_shaped": lambda z: 0.25 * np.tanh(2 * z).sum(axis=1),
    "plateau": lambda z: 0.3 * np.tanh(z).sum(axis=1),
    "threshold": lambda z: np.maximum(z - [0, 0.5, -0.5], 0) @ [0.35, 0.3, 0.1],
}
_FIRST_AGE, _AGEING = 40.0, 0.09  # Mortality doubles about every eight years.


class Subjects(NamedTuple):
    """``confounder`` and ``cluster`` are ``[row]``. ``centre`` and ``spread`` are the population's,
    so that the truth is the same in every replicate."""

    exposures: Array
    confounder: Array
    cluster: Array
    centre: Array | float = 0.0
    spread: Array | float = 1.0


def _simulated(design: Design, rng: np.random.Generator, rows: int) -> Subjects:
    cluster = np.arange(rows) // design.cluster_size
    confounder, shared = rng.normal(size=(2, rows))
    own = rng.normal(size=(rows, design.n_exposures))
    if design.cluster_size > 1:  # Half the exposures belong to the place and not to the person.
        own[:, ::2] = own[cluster * design.cluster_size, ::2]
        shared = shared[cluster * design.cluster_size]
    common = (0.8 * shared + 0.6 * confounder)[:, None]
    z = np.sqrt(design.correlation) * common + np.sqrt(1 - design.correlation) * own
    if design.exposures == "skewed":
        return Subjects(np.exp(z), confounder, cluster, source.LOGNORMAL_MEAN, source.LOGNORMAL_SD)
    if design.exposures == "outliers":
        z = np.where(rng.random(z.shape) < 0.01, 8 * z, z)
    if design.exposures == "non_detects":  # From a third to nine tenths stand at a fill value.
        limit = special.ndtri(np.resize([0.8, 0.6, 0.33, 0.9], design.n_exposures))
        z = np.where(z < limit, limit - np.log(2) / 2, z)
        return Subjects(z, confounder, cluster, limit, 0.5)
    return Subjects(z, confounder, cluster)


def _real(pool: Any, rng: np.random.Generator, rows: int) -> Subjects:
    if pool is None:
        raise mh.MixhubError("This design draws from real exposures. Give a table of them as pool.")
    values = source.real_exposures(pool, 3).to_numpy()
    drawn = values[rng.integers(len(values), size=rows)]
    centre, spread = values.mean(axis=0), values.std(axis=0)
    confounder = 0.6 * np.tanh((drawn - centre) / spread).mean(axis=1) + rng.normal(size=rows)
    return Subjects(drawn, confounder, np.arange(rows), centre, spread)


def _measured(design: Design, eta: Array, subjects: Subjects, rng: np.random.Generator) -> Array:
    rows, first = len(eta), ((subjects.exposures - subjects.centre) / subjects.spread)[:, 0]
    errors = {
        "usual": lambda: rng.normal(size=rows),
        "heavy": lambda: rng.standard_t(3, rows) / np.sqrt(3),
        "skewed": lambda: (rng.lognormal(size=rows) - source.LOGNORMAL_MEAN) / source.LOGNORMAL_SD,
        "unequal": lambda: rng.normal(size=rows) * (1 + 0.7 * np.tanh(first)),
        "zeros": lambda: eta.clip(0) * ((rng.random(rows) < 0.2) * rng.gamma(4, 1.25, rows) - 1),
    }
    error = errors[design.noise]()
    if design.cluster_size > 1:
        error = 0.85 * error + 0.5 * rng.normal(size=rows)[subjects.cluster]
    return eta + error


def _binary(design: Design, eta: Array, subjects: Subjects, rng: np.random.Generator) -> Array:
    return rng.binomial(1, special.expit(eta))


def _counted(design: Design, eta: Array, subjects: Subjects, rng: np.random.Generator) -> Array:
    frailty = np.ones(len(eta))
    if design.noise == "overdispersed":
        frailty = rng.gamma(1, 1, len(eta))[subjects.cluster]
    if design.noise == "extra_zeros":
        frailty = (rng.random(len(eta)) < 0.7) / 0.7
    return rng.poisson(np.exp(eta) * frailty)


_DRAW = {"continuous": _measured, "binary": _binary, "count": _counted}


def _followed(
    design: Design, eta: Array, subjects: Subjects, rng: np.random.Generator
) -> dict[str, Array]:
    """Follow-up from time 0, or on the scale of age, which the exposures rise with."""
    if not design.late_entry:
        failure, end = rng.exponential(np.exp(-eta)), rng.uniform(0, 1.5, len(eta))
        return {"time": np.minimum(failure, end), "event": 1 * (failure < end)}
    entry = _FIRST_AGE + 40 * special.ndtr(subjects.confounder)
    reached = _cumulative(design, entry) + rng.exponential(np.exp(-eta))
    failure, end = _FIRST_AGE + np.log1p(reached * 20) / _AGEING, entry + 10
    return {"entry": entry, "time": np.minimum(failure, end), "event": 1 * (failure < end)}


def _cumulative(design: Design, times: Array) -> Array:
    """The baseline's cumulative hazard."""
    return np.expm1(_AGEING * (times - _FIRST_AGE)) / 20 if design.late_entry else times


def simulate(
    rng: np.random.Generator,
    *,
    design: str = "linear",
    n: int | None = None,
    test: int = 0,
    pool: Any = None,
) -> mh.Simulation:
    """``n`` replaces the design's own size, and ``pool`` holds the exposures of a real design."""
    source.require_among("design", design, *DESIGNS)
    chosen = DESIGNS[design]
    if chosen.visits is not None:
        own = {"size": chosen.size, "intercept": chosen.intercept} | chosen.visits
        return repeated.simulate(rng, kind=chosen.kind, n=n or chosen.rows, test=test, **own)
    source.require_rows(n or chosen.rows, test)
    rows, kind = (n or chosen.rows) + test, mh.outcome_kind(chosen.kind)
    real = chosen.exposures == "real"
    subjects = _real(pool, rng, rows) if real else _simulated(chosen, rng, rows)
    # With late entry the confounder is age, and only the time scale adjusts for it.
    covariate = rng.normal(size=rows) if chosen.late_entry else subjects.confounder

    def predictor(at: mh.Rows) -> Array:
        z, c = ((at.exposures - subjects.centre) / subjects.spread)[:, :3], at.covariates[:, 0]
        confounding = 0.8 * np.exp(0.6 * c) if chosen.curved_confounder else 0.4 * c
        return chosen.intercept + chosen.size * SHAPES[chosen.shape](z) + confounding

    eta = predictor(mh.Rows(exposures=subjects.exposures, covariates=covariate[:, None]))
    effects: dict[str, Any] = {"at": {"c": 0.0}}
    known: dict[str, Any]
    if kind.timed:
        outcome = _followed(chosen, eta, subjects, rng)
        effects["time"] = 70.0 if chosen.late_entry else 0.7
        known = {
            "survival": lambda at, times: np.exp(
                -np.outer(np.exp(predictor(at)), _cumulative(chosen, times))
            )
        }
    elif kind.categorical:
        chances = functools.partial(kind.chances, shares=np.array(kind.example_shares))  # type: ignore[attr-defined]
        # A cluster's members share their luck half the time, which leaves each one's chances alone.
        luck = rng.random((2, rows))
        luck = np.where(rng.random(rows) < 0.5, luck[0, subjects.cluster], luck[1])
        outcome = {"outcome": (luck[:, None] > chances(eta).cumsum(axis=1)[:, :-1]).sum(axis=1)}
        known = {"probabilities": lambda at: chances(predictor(at))}
    else:
        outcome = {}
        if chosen.person_time:
            at_risk = 10 ** rng.uniform(-0.5, 0.5, rows) * np.exp(-0.3 * subjects.exposures[:, 0])
            outcome["person_time"], eta = at_risk, eta + np.log(at_risk)
        outcome["outcome"] = _DRAW[chosen.kind](chosen, eta, subjects, rng)
        known = {"mean": lambda at: LINKS[kind.link].inverse(predictor(at))}
    names = source.numbered(subjects.exposures.shape[1])
    table = pd.DataFrame(subjects.exposures, columns=names)
    roles: dict[str, Any] = {role: role for role in outcome}
    if chosen.cluster_size > 1:
        roles["clusters"] = "place"
    table = table.assign(c=covariate, place=subjects.cluster, **outcome)
    data = mh.load(table, exposures=names, covariates="c", kind=chosen.kind, **roles)
    truth = mh.Truth(exposures=[] if chosen.shape == "null" else names[:3], pairs=[], **known)
    return mh.Simulation(data, truth, test=test, effects=effects)


def scenarios() -> list[mh.Scenario]:
    description = "Hard data: " + ", ".join(DESIGNS)
    return [mh.Scenario("gauntlet", simulate, population={"n": 50_000}, description=description)]
