"""Policies, mediation and critical windows, against their known effects."""

import json
from functools import partial

import numpy as np
import pandas as pd
from evidence import REFERENCE, calibrated, fitted, fixed, study, summarised, table

import mixhub as mh
from mixhub.numerics import Linear, Products, Terms, fit_basis
from mixhub_scenarios.windows import SHAPES

LEARNERS = {
    "true_model": "true_model",
    "forest": mh.method("forest", trees=100),
    "super_learner": mh.method("super_learner", learners=["glm", "mars"], folds=3),
}
SHORT_BKMR = mh.method("bkmr", chains=1, iterations=200, draws=200)
SURVIVAL = {"kind": "survival", "dropout": 0.5}
# The method, its replicates, and the scenario's parameters.
MEDIATION = {
    "glm": ("glm", 200, {}),
    "glm_binary_outcome": ("glm", 200, {"kind": "binary"}),
    "glm_binary_mediator": ("glm", 200, {"mediator": "binary"}),
    "bkmr": (SHORT_BKMR, 100, {"n": 150}),
    "bkmr_binary_mediator": (SHORT_BKMR, 50, {"n": 150, "mediator": "binary"}),
}
WINDOW_METRICS = "window_rmse", "coverage", "window_sensitivity", "window_fdr", "window_any_false"
WINDOW_ESTIMANDS = ["mixture", "window_effect"]


def rows(asked):
    for name in "weeks", "weeks_null":
        for method in "critical_windows", "distributed_lag":
            yield (name, method), partial(on_weeks, asked, name, method)
    for name, method in LEARNERS.items():
        yield ("policy", name), partial(policy, asked, method, "policy cut", {})
    for name in "true_model", "forest":
        job = partial(policy, asked, LEARNERS[name], "policy cut (survival_difference)", SURVIVAL)
        yield ("policy_survival", name), job
    for name, (method, replicates, parameters) in MEDIATION.items():
        yield ("mediation", name), partial(mediation, asked, method, replicates, parameters)
    for method in "critical_windows", "distributed_lag":
        for shape in SHAPES:
            yield (shape, method), partial(windows, asked, shape, method)


class TrueModel:
    """The terms of the policy scenario's own mean, whose interval is the one to approach."""

    @mh.hookimpl
    def mixhub_methods(self):
        return [mh.MethodSpec("true_model", {"continuous", "survival"}, capabilities="gradient")]

    @mh.hookimpl
    def mixhub_fit(self, data):
        products = Products.of(data, np.array([[0, 0], [0, 1]]))
        return fit_basis(Terms(Linear.of(data), products), data)


def interval(result, estimand):
    error = calibrated(result, estimand, "coverage", stat="mcse")["coverage"]
    found = calibrated(result, estimand, "coverage", "width", "bias")
    return fitted(result) | found | {"coverage_mcse": error}


def policy(asked, method, estimand, parameters):
    registry = mh.Registry()
    registry.register(TrueModel())
    result = study(asked, "policy", method, 200, registry=registry, parameters=parameters)
    return interval(result, estimand)


def mediation(asked, method, replicates, parameters):
    return interval(
        study(asked, "mediation", method, replicates, parameters=parameters), "indirect"
    )


def windows(asked, shape, method):
    result = study(asked, f"windows/{shape}", method, 100, estimands=WINDOW_ESTIMANDS)
    return fitted(result) | summarised(result, *WINDOW_METRICS)


def on_weeks(asked, name, method):
    """The twenty outcomes on which TDLMM's figures were recorded, each a setting of a grid."""
    folder, null = REFERENCE / "windows", name == "weeks_null"
    people = pd.read_csv(folder / "weeks.csv").merge(pd.read_csv(folder / "weeks_outcomes.csv"))
    lags = np.ravel(json.loads((folder / "answers.json").read_text())["weeks"]["truth"]["lag"])
    lags = np.zeros_like(lags) if null else lags
    roles = {"windows": {x: f"{x}_w*" for x in ("x1", "x2", "x3")}, "covariates": ["age", "smoke"]}

    def recorded(rng, column=""):
        data = mh.load(people, outcome=column, log_exposures=True, **roles)
        return mh.Simulation(data, mh.Truth(mean=lambda at: at.exposures @ lags))

    columns = [f"{'null' if null else 'y'}{k + 1}" for k in range(1 if asked.replicates else 20)]
    options = {"grid": {"column": columns}, "estimands": WINDOW_ESTIMANDS}
    # TDLMM's error is that of the slopes, so each log exposure moves by one.
    chemicals = roles["windows"]
    options |= {"low": dict.fromkeys(chemicals, 1.0), "high": dict.fromkeys(chemicals, np.e)}
    result = study(asked, mh.Scenario("weeks", recorded), method, 1, **options)
    return fitted(result) | summarised(result[["summary"]].mean("column"), *WINDOW_METRICS)


def tables(stored):
    def covers(key):
        row = stored[key]
        return [fixed(row["fitted"], 0), fixed(row["coverage"]), fixed(row["coverage_mcse"])]

    def found(name):
        own, spline = stored[name, "critical_windows"], stored[name, "distributed_lag"]
        errors = fixed(own["window_rmse"], 3), fixed(spline["window_rmse"], 3)
        return [f"`{name}`", *errors, *(fixed(own[metric]) for metric in WINDOW_METRICS[1:4])]

    def cut(outcome, part, name):
        width = stored[part, name]["width"] / stored[part, "true_model"]["width"]
        return [outcome, f"`{name}`", *covers((part, name)), fixed(width)]

    headings = ["Data sets", "Coverage", "Its error"]
    return {
        "policy": table(
            ["Outcome", "Method", *headings, "Width, times the true model's"],
            [cut("Continuous", "policy", name) for name in LEARNERS]
            + [cut("Survival", "policy_survival", name) for name in LEARNERS],
            labels=2,
        ),
        "mediation": table(
            ["Fit", *headings], [[f"`{k}`", *covers(("mediation", k))] for k in MEDIATION]
        ),
        "windows": table(
            [
                "Data",
                "Error",
                "`distributed_lag`'s error",
                "Coverage",
                "Weeks found",
                "False share",
            ],
            [found(name) for name in ("weeks", "weeks_null", *SHAPES)],
        ),
    }
