"""Matched sets, start-stop rows, case-cohort samples and competing risks, each sampled as a study
would be. The first three of six exposures act, and a covariate raises them all."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import mixhub as mh
from mixhub.numerics import Array
from mixhub_scenarios import exposures as source

_SLOPES = np.array([0.3, 0.2, 0.1, 0, 0, 0])
_COMPETING_SLOPES = np.array([0, 0.2, 0, 0.3, 0, 0])
_NAMES = source.numbered(len(_SLOPES))
_CANDIDATES, _YEARS = 30, 4  # For each matched set; of follow-up.
_CAUSES = {"time": "time", "event": "status", "case": 1, "competing": 2}

Predictor = Callable[[Array, Array], Array]  # Of the exposures and the covariate.


class Sampled(NamedTuple):
    """A ``table``, the options of ``load`` that declare its design, and what is ``known``."""

    table: pd.DataFrame
    roles: dict[str, Any]
    known: dict[str, Any]


def _people(rng: np.random.Generator, shared: Array, covariate: Array) -> Array:
    """``[row, exposure]``, correlated at 0.5, partly through what several rows have ``shared``."""
    common = 0.6 * shared + 0.6 * covariate + np.sqrt(0.28) * rng.normal(size=len(shared))
    return np.sqrt(0.5) * (common[:, None] + rng.normal(size=(len(shared), len(_NAMES))))


def _table(exposures: Array, covariate: Array, **columns: Array) -> pd.DataFrame:
    return pd.DataFrame(exposures, columns=_NAMES).assign(c=covariate, **columns)


def _survival(predictor: Predictor, rate: float) -> Callable[[mh.Rows, Array], Array]:
    return lambda at, times: np.exp(
        -rate * np.outer(np.exp(predictor(at.exposures, at.covariates[:, 0])), times)
    )


def _matched(
    cases: int, controls: int, rng: np.random.Generator, sets: int, predictor: Predictor
) -> Sampled:
    """Sets are matched exactly on a confounder that is not recorded, and closely on ``c``."""
    member = np.arange(sets * _CANDIDATES) // _CANDIDATES
    shared, level = rng.normal(size=(2, sets))[:, member]
    covariate = level + 0.2 * rng.normal(size=len(member))
    exposures = _people(rng, shared, covariate)
    risk = special.expit(predictor(exposures, covariate) + 0.5 * shared - 1)
    table = _table(exposures, covariate, set=member, case=rng.binomial(1, risk))
    chosen = table.groupby(["set", "case"]).cumcount() < np.where(table["case"], cases, controls)
    known = {"mean": lambda at: special.expit(predictor(at.exposures, at.covariates[:, 0]))}
    return Sampled(table[chosen], {"outcome": "case", "matched": "set"}, known)


def _start_stop(
    recurs: bool, rng: np.random.Generator, people: int, predictor: Predictor
) -> Sampled:
    """Exposures change yearly. Events that recur come more often to some people than to others."""
    subject, year = np.divmod(np.arange(people * _YEARS), _YEARS)
    shared, covariate = rng.normal(size=(2, people))[:, subject]
    exposures, rate = _people(rng, shared, covariate), 0.25 if recurs else 0.1
    hazard = rate * np.exp(predictor(exposures, covariate))
    hazard *= rng.gamma(1, 1, people)[subject] if recurs else 1
    table, parts = _table(exposures, covariate, id=subject, start=1.0 * year), []
    while len(table):
        row = table.index
        failure = table["start"] + rng.exponential(1 / hazard[row])
        event = failure < year[row] + 1
        parts.append(table.assign(stop=np.minimum(failure, year[row] + 1), event=1 * event))
        table = table.assign(start=failure)[event & recurs]
    table = pd.concat(parts).sort_values(["id", "start"], ignore_index=True)
    table = table[table["stop"] - table["start"] > 1e-7]  # load would take these for zero.
    if not recurs:
        table = table[table.groupby("id")["event"].cumsum() == table["event"]]
    roles = {"entry": "start", "time": "stop", "event": "event", "subject": "id", "repeated": True}
    return Sampled(table, roles, {"survival": _survival(predictor, rate)})


def _case_cohort(rng: np.random.Generator, subcohort: int, predictor: Predictor) -> Sampled:
    """The subcohort is a tenth of the cohort."""
    shared, covariate = rng.normal(size=(2, 10 * subcohort))
    exposures, rate = _people(rng, shared, covariate), 0.015
    failure = rng.exponential(np.exp(-predictor(exposures, covariate)) / rate)
    end = rng.uniform(1, _YEARS, len(failure))
    table = _table(exposures, covariate, time=np.minimum(failure, end), event=1 * (failure < end))
    table["subcohort"] = table.index % 10 == 0
    roles = {"time": "time", "event": "event", "subcohort": "subcohort"}
    sampled = table[table["subcohort"] | (failure < end)]
    return Sampled(sampled, roles, {"survival": _survival(predictor, rate)})


def _competing(rng: np.random.Generator, people: int, predictor: Predictor) -> Sampled:
    """The second and fourth exposures hasten the competing event."""
    shared, covariate = rng.normal(size=(2, people))
    exposures, rate = _people(rng, shared, covariate), 0.15

    def hazards(exposures: Array, covariate: Array) -> Array:
        return rate * np.exp([predictor(exposures, covariate), exposures @ _COMPETING_SLOPES])

    def incidence(at: mh.Rows, times: Array) -> Array:
        own, other = hazards(at.exposures, at.covariates[:, 0])[..., None]
        return own / (own + other) * -np.expm1(-(own + other) * times)

    failures = rng.exponential(1 / hazards(exposures, covariate))
    ends = np.vstack([rng.uniform(1, _YEARS, people), failures])
    table = _table(exposures, covariate, time=ends.min(axis=0), status=ends.argmin(axis=0))
    return Sampled(table, _CAUSES, {"survival": _survival(predictor, rate), "incidence": incidence})


def _subdistribution(rng: np.random.Generator, people: int, predictor: Predictor) -> Sampled:
    """Fine and Gray's (1999) design, in which their model holds. Without exposure, three in ten
    have the event in the end, and the rest a competing one."""
    shared, covariate = rng.normal(size=(2, people))
    exposures, share, rate = _people(rng, shared, covariate), 0.3, 0.4

    def incidence(at: mh.Rows, times: Array) -> Array:
        ratio = np.exp(predictor(at.exposures, at.covariates[:, 0]))[:, None]
        return 1 - (1 + share * np.expm1(-rate * times)) ** ratio

    def survival(at: mh.Rows, times: Array) -> Array:
        """From the event's own hazard: its density over the share who have had neither event."""
        nodes, weights = special.roots_sh_legendre(12)
        ratio = np.exp(predictor(at.exposures, at.covariates[:, 0]))[:, None, None]
        waiting = np.exp(-rate * np.outer(times, nodes))
        spared = 1 - share * (1 - waiting)
        density = ratio * spared ** (ratio - 1) * share * rate * waiting
        hazard = density / (spared**ratio - (1 - share) ** ratio * (1 - waiting))
        return np.exp(-times * (hazard @ weights))

    baseline = 1 - rng.random(people) ** np.exp(-predictor(exposures, covariate))
    own = baseline < share
    failure = -np.log1p(-np.where(own, baseline / share, rng.random(people))) / rate
    end = rng.uniform(1, _YEARS, people)
    status = np.where(own, 1, 2) * (failure < end)
    table = _table(exposures, covariate, time=np.minimum(failure, end), status=status)
    return Sampled(table, _CAUSES, {"survival": survival, "incidence": incidence})


# Each design's sampler, and its usual count of sets, people or members of the subcohort.
DESIGNS: dict[str, tuple[Callable[[np.random.Generator, int, Predictor], Sampled], int]] = {
    "matched_pairs": (functools.partial(_matched, 1, 1), 300),
    "few_pairs": (functools.partial(_matched, 1, 1), 60),
    "several_cases": (functools.partial(_matched, 3, 3), 150),
    "start_stop": (functools.partial(_start_stop, False), 400),
    "recurrent": (functools.partial(_start_stop, True), 200),
    "case_cohort": (_case_cohort, 300),
    "competing": (_competing, 600),
    "subdistribution": (_subdistribution, 600),
}


def simulate(
    rng: np.random.Generator,
    *,
    design: str = "matched_pairs",
    n: int | None = None,
    size: float = 1.0,
) -> mh.Simulation:
    """``n`` replaces the design's own count, and ``size`` multiplies the exposures' effects."""
    source.require_among("design", design, *DESIGNS)
    sampler, usual = DESIGNS[design]
    source.require_rows(n or usual, 0)
    table, roles, known = sampler(rng, n or usual, lambda x, c: size * x @ _SLOPES + 0.4 * c)
    data = mh.load(table, exposures=_NAMES, covariates="c", **roles)
    effects = {"at": {"c": 0.0}} | ({"time": 2.5} if "time" in roles else {})
    truth = mh.Truth(exposures=_NAMES[:3] if size else [], pairs=[], **known)
    return mh.Simulation(data, truth, effects=effects)


def scenarios() -> list[mh.Scenario]:
    description = "Designs with risk sets: " + ", ".join(DESIGNS)
    return [mh.Scenario("risk_sets", simulate, population={"n": 20_000}, description=description)]
