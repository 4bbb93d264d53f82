"""The four papers' studies, beside the figures that they published."""

import itertools
import math
from functools import partial

import attrs
import numpy as np
import pandas as pd
from evidence import Stored, calibrated, fitted, fixed, in_r, public, study, summarised, table
from scipy import special

import mixhub as mh
from mixhub.harness.study.scenario import find_scenario

NO_EFFECTS = {"estimands": [], "intervals": False}
CONTINUOUS = "LM", "LMI", "NM", "NMI"
BINARY = "Logit", "LogitI", "Nlogit", "NlogitI"
ROADMAP_METRICS = (
    "corr",
    "mse",
    "auc",
    "brier",
    "sensitivity",
    "fdr",
    "pair_sensitivity",
    "pair_fdr",
)
# The roadmap's settings for WQS, which selects by weight alone.
GWQS = {"quantiles": 10, "holdouts": 1, "resamples": 100, "direction": "positive"}
GWQS |= {"threshold": 0.05, "alpha": 1}
FOREST = mh.method("forest", trees=100)
BINARY_ENSEMBLE = {"learners": ["lasso_mi", "enet_mi", FOREST, "hiernet"], "holdouts": 3}

KINDS = "continuous", "binary"
SITES = "Detroit", "Iowa", "LA", "Seattle", "pooled"
SIGNALS = {f"r {r} k {k}": (r, k) for r in (0.1, 0.3) for k in (0.65, 0.3, 0.01)}
SHRINKAGE = {"lasso": {}, "adaptive_lasso": {}, "enet": {"alpha": [0.1, 0.5, 1]}}

SURVIVAL = {
    "cox": 100,
    "cox_mi": 100,
    "enet": 25,
    "enet_mi": 25,
    "cox_spline": 25,
    "bart": 10,
    "mars": 25,
}
GFLM_DESIGNS = "null", "one-direction", "two-direction"
ORDERINGS = "correlation", "association"
EVENTS = (100, 300), (20, 60)  # In two groups of 1,000.


def roadmap_methods(binary):
    """Each with its replicates."""
    found = dict.fromkeys(
        ["spike_slab", "enet", "enet_mi", "lasso", "lasso_mi", "hiernet", "snif"], 25
    )
    if not binary:
        found |= dict.fromkeys(["group_lasso", "group_lasso_mi", "higlasso"], 25)
    methods = [(mh.method(name), replicates) for name, replicates in found.items()]
    for (name, options), ending in itertools.product([("wqs", GWQS), ("qgcomp", {})], ["", "_mi"]):
        for label, screen in (name + ending, None), (f"{name}{ending}_screened", f"enet{ending}"):
            method = mh.method(name, label=label, pairs=bool(ending), screen=screen, **options)
            methods.append((method, 10 if ending else 25))
    if binary:
        return [*methods, (FOREST, 25), (mh.method("super_learner", **BINARY_ENSEMBLE), 10)]
    return [*methods, (mh.method("bkmr"), 10), (mh.method("super_learner"), 10)]


def rows(asked):
    found = [(100, ("nutrients", order), partial(nutrients, order)) for order in ORDERINGS]
    found += [(0, ("lbart", str(both[0])), partial(beside_lbart, both)) for both in EVENTS]
    for setting in CONTINUOUS + BINARY:
        for method, count in roadmap_methods(setting in BINARY):
            measure = partial(roadmap, asked, setting, method, count)
            found.append((count, ("roadmap", setting, method.label), measure))
    for number, (name, count) in itertools.product("1234", SURVIVAL.items()):
        found.append((count, ("survival", number, name), partial(survival, asked, number, name)))
    for key in itertools.product(KINDS, SITES, SIGNALS):
        found.append((25, ("wqs", *key), partial(wqs, asked, *key)))
    for key in itertools.product(KINDS, SHRINKAGE, SIGNALS):
        found.append((25, ("wqs", *key), partial(shrinkage, asked, *key)))
    for key in itertools.product(KINDS, GFLM_DESIGNS, ORDERINGS):
        found.append((100, ("gflm", *key), partial(gflm, asked, *key)))
    # The slow methods, which have the fewest replicates, come last, and then lbart, the slowest.
    return [row[1:] for row in sorted(found, key=lambda row: -row[0])]


def roadmap(asked, setting, method, replicates):
    result = study(asked, f"roadmap/{setting}", method, replicates, **NO_EFFECTS)
    return fitted(result) | summarised(result, *ROADMAP_METRICS)


def median_counts(result):
    medians = result["quartiles"].sel(metric=["n_correct", "n_incorrect"], quartile=0.5)
    return fitted(result) | medians.to_series().to_dict()


def wqs(asked, kind, site, signal):
    """A study keeps only the parameters that a truth names, so the index is named with no value."""
    scenario, (r, k) = find_scenario(f"wqs/{site}", mh.Registry()), SIGNALS[signal]

    def simulate(rng):
        drawn = scenario.simulate(rng, association=r, dampening=k, kind=kind)
        return attrs.evolve(drawn, truth=attrs.evolve(drawn.truth, parameters={"index": math.nan}))

    method = mh.method("wqs", recipe="published", direction="positive", threshold=0.05)
    result = study(asked, mh.Scenario(scenario.name, simulate), method, 25, estimands=[])
    return median_counts(result) | {
        "slope": result["estimate"].sel(estimand="index", stat="estimate").mean().item(),
        "significant": result["rejection"].sel(test="index", stat="estimate").item(),
    }


def shrinkage(asked, kind, name, signal):
    method, (r, k) = mh.method(name, rule="1se", **SHRINKAGE[name]), SIGNALS[signal]
    design = {"n": 500, "kind": kind, "association": r, "dampening": k}
    return median_counts(study(asked, "wqs/pooled", method, 25, **design, **NO_EFFECTS))


def survival(asked, number, name):
    options = {
        "cox_spline": {"pairs": number != "2"},
        "bart": {"chains": 1, "trees": 100, "iterations": 300, "burn_in": 150},
    }
    method = mh.method(name, **options.get(name, {}))
    result = study(asked, f"survival/{number}", method, SURVIVAL[name], estimands=["mixture"])
    risk = calibrated(result, "mixture (survival_difference)", "coverage")["coverage"]
    return fitted(result) | summarised(result, "coverage", "rmse") | {"risk_coverage": risk}


def gflm(asked, kind, design, ordering):
    pool = pd.read_csv(public("nhanes_nutrients_bmi")).loc[:, "acar":"zinc"]
    method = mh.method("gflm", ordering=ordering, resamples=199)
    result = study(asked, f"gflm/{design}", method, 200, pool=pool, kind=kind, estimands=[])
    rejected = result["rejection"].sel(test=["likelihood_ratio", "global"], stat="estimate")
    return fitted(result) | rejected.to_series().to_dict()


def nutrients(ordering):
    """The paper leaves out one of the 38 nutrients without saying which, so each is tried."""
    people = pd.read_csv(public("nhanes_nutrients_bmi"))
    names = list(people.loc[:, "acar":"zinc"])
    covariates = ["ridageyr", "riagendr", "race3", "tot_act_cat", "smoke_status"]
    data = mh.load(people, outcome="bmxbmi", exposures=names, covariates=covariates)
    fewer = (data.with_exposures(np.delete(range(len(names)), k)) for k in range(len(names)))
    options = {"ordering": ordering, "n_basis": 9, "averaged": True, "resamples": 19, "seed": 1}
    models = [mh.fit("gflm", each, **options).model for each in (data, *fewer)]
    totals = pd.DataFrame(
        [{"total": m.effects.sum(), "averaged": m.averaged_total} for m in models]
    )
    least, most = totals[1:].min().add_suffix("_least"), totals[1:].max().add_suffix("_most")
    return pd.concat([totals.iloc[0], least, most]).to_dict()


def beside_lbart(events):
    """Two groups, whose log odds under a flat prior have a posterior mean in closed form."""
    group, place = np.divmod(np.arange(2000), 1000)
    people = pd.DataFrame({"x": group, "y": 1 * (place < np.take(events, group))})
    data = mh.load(people, outcome="y", exposures=["x"])
    model = mh.fit("bart", data, seed=1, trees=20).model
    code = f"""
        set.seed(1); x <- matrix(rep(0:1, each = 1000))
        y <- as.integer(rep(1:1000, 2) <= rep(c{events}, each = 1000))
        fit <- lbart(x, y, matrix(0:1), ntree = 20, nskip = 500, ndpost = 2000)
        cat("\\n", colMeans(fit$yhat.test))
    """
    means = {
        "exact": special.digamma(events) - special.digamma(np.subtract(1000, events)),
        "bart": model.predict_draws(data.take([0, 1000])).mean(axis=0),
        "lbart": np.array(in_r("BART", code), dtype=float),
    }
    return {f"{who}_{k}": each for who, both in means.items() for k, each in enumerate(both)}


def tables(stored):
    published = Stored("published")

    def cell(key, metric, decimals=2):
        form = f".{decimals}f" if decimals else "g"  # A median count may end in a half.
        ours, theirs = (
            f"{row[metric]:{form}}" if metric in row else ""
            for row in (stored[key], published[key])
        )
        return f"{ours} ({theirs})" if ours and theirs else ours

    def by_setting(settings, metric, decimals=2):
        both = roadmap_methods(settings[0] in BINARY) + roadmap_methods(settings[-1] in BINARY)
        lines = [
            [f"`{label}`", *(cell(("roadmap", s, label), metric, decimals) for s in settings)]
            for label in dict.fromkeys(method.label for method, _ in both)
        ]
        return table(["Method", *settings], lines)

    def by_signal(heading, names, metric, decimals=0):
        lines = [
            [*key, *(cell(("wqs", *key, signal), metric, decimals) for signal in SIGNALS)]
            for key in itertools.product(KINDS, names)
        ]
        return table(["Outcome", heading, *SIGNALS], lines, 2)

    def by_scenario(metric):
        lines = [[f"`{m}`", *(cell(("survival", k, m), metric) for k in "1234")] for m in SURVIVAL]
        return table(["Method", *(f"Scenario {k}" for k in "1234")], lines)

    def totals(ordering, name):
        row, paper = stored["nutrients", ordering], published["nutrients", ordering]["total"]
        figures = (fixed(row[name + end], 3) for end in ("", "_least", "_most"))
        return [ordering, fixed(paper, 3), name, *figures]

    def log_odds(events, group):
        row = stored["lbart", str(events[0])]
        return [
            events[group],
            *(fixed(row[f"{who}_{group}"]) for who in ("exact", "bart", "lbart")),
        ]

    tests, with_pairs = ("likelihood_ratio", "global"), (CONTINUOUS + BINARY)[1::2]
    return {
        "correlation": by_setting(CONTINUOUS, "corr"),
        "error": by_setting(CONTINUOUS, "mse", decimals=1),
        "auc": by_setting(BINARY, "auc"),
        "brier": by_setting(BINARY, "brier", decimals=3),
        "sensitivity": by_setting(CONTINUOUS + BINARY, "sensitivity"),
        "fdr": by_setting(CONTINUOUS + BINARY, "fdr"),
        "pair_sensitivity": by_setting(with_pairs, "pair_sensitivity"),
        "pair_fdr": by_setting(with_pairs, "pair_fdr"),
        "wqs_right": by_signal("Site", SITES, "n_correct"),
        "wqs_wrong": by_signal("Site", SITES, "n_incorrect"),
        "slope": by_signal("Site", SITES, "slope", decimals=2),
        "significant": by_signal("Site", SITES, "significant", decimals=2),
        "shrinkage_right": by_signal("Method", SHRINKAGE, "n_correct"),
        "shrinkage_wrong": by_signal("Method", SHRINKAGE, "n_incorrect"),
        "hazard": by_scenario("coverage"),
        "risk": by_scenario("risk_coverage"),
        "gflm": table(
            ["Outcome", "Effects", "Ordering", "Likelihood ratio test", "Global test"],
            [
                [*key, *(cell(("gflm", *key), test, 3) for test in tests)]
                for key in itertools.product(KINDS, GFLM_DESIGNS, ORDERINGS)
            ],
            3,
        ),
        "nutrients": table(
            ["Ordering", "Paper", "Our estimate", "All 38", "Least with 37", "Most with 37"],
            itertools.starmap(totals, itertools.product(ORDERINGS, ["total", "averaged"])),
            3,
        ),
        "lbart": table(
            ["Events in 1,000", "Flat prior", "`bart`", "`lbart`"],
            itertools.starmap(log_odds, itertools.product(EVENTS, (0, 1))),
        ),
    }
