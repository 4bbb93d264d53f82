"""What a plugin may say to core, and what core does with it."""

import gc
import inspect
import types

import attrs
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr

import mixhub as mh
from helpers import extremes, fit_lines
from mixhub.contract import hookspecs


def model_with(**members):
    def fit(data):
        inner = fit_lines(data)
        return types.SimpleNamespace(**{"link": inner.link, "predict": inner.predict} | members)

    return fit


@pytest.mark.parametrize(
    ("members", "named"),
    [
        ({"converge": False}, "'converge'.*'converged'"),
        ({"predict_draw": print}, "'predict_draw'.*'predict_draws'"),
        ({"note": ["Look."]}, "'note'.*'notes'"),
        ({"Withheld": "no"}, "'Withheld'.*'withheld'"),
        ({"notes": "One sentence."}, "notes.*a list of sentences"),
        ({"converged": "no"}, "converged.*True or False"),
        ({"target": "median"}, r"target.*quantile\(0.9\)"),
        ({"target": None}, "no estimates"),
        ({"link": "logit"}, "'logit'.*continuous"),
    ],
)
def test_a_slip_in_a_model_is_named(offer, load_glm, members, named):
    registry = offer("slip", fit=model_with(**members))
    with pytest.raises(mh.MixhubError, match=named):
        mh.fit("slip", load_glm(), registry=registry)


def test_a_like_name_of_another_type_is_no_slip(offer, load_glm):
    registry = offer("fine", fit=model_with(rank=3, estimate=0.2, covariates=np.eye(2)))
    assert mh.fit("fine", load_glm(), registry=registry).converged


@pytest.mark.parametrize(
    ("capability", "member"),
    [("gradient", "gradient"), ("draws", "predict_draws"), ("one_at_a_time", "by_exposure")],
)
def test_a_declared_capability_must_be_there(offer, load_glm, capability, member):
    registry = offer("boast", capabilities=[capability], fit=model_with())
    with pytest.raises(mh.MixhubError, match=f"{capability}.*no {member}"):
        mh.fit("boast", load_glm(), registry=registry)


def test_a_hazard_is_predicted_in_logs(offer, load_cohort):
    registry = offer("slip", fit=model_with(link="identity"))
    with pytest.raises(mh.MixhubError, match=r"'identity'.*survival"):
        mh.fit("slip", load_cohort(), registry=registry)


def test_an_unknown_kind_is_an_error(load_glm):
    with pytest.raises(mh.MixhubError, match="'binary'"):
        attrs.evolve(load_glm(), kind="binery")
    assert all(mh.outcome_kind(name).name == name for name in mh.OUTCOMES)


def reachable_arrays(*roots):
    seen, waiting = set(), list(roots)
    while waiting:
        each = waiting.pop()
        if id(each) in seen or isinstance(each, type | types.ModuleType | types.FunctionType):
            continue
        seen.add(id(each))
        if isinstance(each, np.ndarray):
            yield each
            waiting.append(each.base)
        waiting += gc.get_referents(each)


def test_a_plugin_cannot_reach_the_held_out_outcomes(offer, load_glm):
    data, unseen = load_glm(), []

    def fit(data, context):
        arrays = reachable_arrays(data, context.data, context.progress)
        numbers = np.concatenate([each.ravel() for each in arrays if each.dtype == float])
        unseen.append(int((~np.isin(outcome, numbers)).sum()))
        return fit_lines(data)

    outcome = data.outcome.copy()
    mh.compare(data, "spy", splits=1, workers=1, registry=offer("spy", fit=fit))
    assert unseen[0] == 0 and unseen[1] > 0.45 * len(data)


def weighted_mean(name="level", scale="difference", target=None):
    """A method whose own estimand is the outcome's mean, and whose influence is known by hand."""

    def fit(data):
        mean = np.average(data.outcome, weights=data.weights)
        influence = data.weights * (data.outcome - mean) / data.weights.sum()
        influence = influence / mean if scale == "ratio" else influence
        own = [mh.Estimate(name, mean, influence, scale=scale, description="The mean")]
        return model_with(target=target, estimates=lambda: own)(data)

    return fit


def test_own_estimates_get_errors_that_honour_clusters(offer, glm_table):
    table = glm_table.assign(site=np.arange(len(glm_table)) % 25)
    data = mh.load(table, outcome="y", exposures="x*", clusters="site")
    found = mh.fit("own", data, registry=offer("own", fit=weighted_mean())).effects()
    peer = sm.OLS(table["y"], np.ones(len(table))).fit(
        cov_type="cluster", cov_kwds={"groups": table["site"]}, use_t=True
    )
    expected = [peer.params.item(), peer.bse.item(), *peer.conf_int().to_numpy()[0]]
    stats = ["estimate", "se", "lower", "upper"]
    np.testing.assert_allclose(found["level"].sel(stat=stats), expected)
    assert "mixture" not in found and found["interval"] == "design-based covariance"


def test_own_estimates_are_pooled_by_rubins_rules(offer, glm_table):
    tables = [glm_table.assign(yc=glm_table["yc"] + (glm_table.index < k)) for k in (0, 30, 60)]
    data = mh.load(tables, outcome="yc", kind="count", exposures="x*")
    registry = offer("own", fit=weighted_mean(scale="ratio"))
    found = mh.fit("own", data, registry=registry).effects()["level"]
    logs = [np.log(each["yc"].mean()) for each in tables]
    within = [each["yc"].var(ddof=0) / len(each) / each["yc"].mean() ** 2 for each in tables]
    assert found.sel(stat="estimate") == pytest.approx(np.exp(np.mean(logs)))
    assert found.sel(stat="se") ** 2 == pytest.approx(
        np.mean(within) + np.var(logs, ddof=1) * 4 / 3
    )


def test_an_own_mixture_effect_replaces_that_of_the_nuisance_model(offer, load_glm):
    data = load_glm()
    registry = offer("own", fit=weighted_mean("mixture", target="mean"))
    found = mh.fit("own", data, registry=registry).effects(resamples=20)
    assert found["mixture"].sel(stat="estimate").item() == pytest.approx(data.outcome.mean())


def simulate(rng, n=200):
    table = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    table["y"] = 3 + table["a"] + rng.normal(size=n)
    truth = mh.Truth(mean=lambda rows: 3 + rows.exposures[:, 0], parameters={"level": 3})
    return mh.Simulation(mh.load(table, outcome="y", exposures=["a", "b"]), truth)


def study(methods, registry, **options):
    scenario = mh.Scenario("line", simulate)
    return mh.study(scenario, methods, registry=registry, workers=1, cache=False, **options)


def test_a_study_scores_own_estimates_and_never_a_quantile_against_a_mean(offer):
    offer("own", fit=weighted_mean())
    registry = offer("tail", capabilities="shrinks", fit=model_with(target="quantile(0.9)"))
    found = study(["own", "tail"], registry, replicates=60)
    assert (found["status"] == "ok").all()
    assert found["calibration"][0].sel(estimand="level", measure="coverage", stat="estimate") > 0.85
    assert found["truth"][1].sel(estimand="mixture").isnull().all()


EXTREMES = mh.Estimand("extremes", ("exposure",), lambda fitted: True, extremes, scored=True)


def test_a_plugins_estimand_is_answered_by_any_method_and_scored(offer, load_glm):
    registry = offer("unused", estimands=lambda: [EXTREMES])
    fit = mh.fit("glm", load_glm("yb"), registry=registry)
    expected = fit.effects(low=0.05, high=0.95)["single"]
    xr.testing.assert_allclose(fit.effects()["extremes"], expected)
    found = study("glm", registry, replicates=2)
    assert found["truth"].sel(estimand="extremes a").mean() == pytest.approx(3.29, abs=0.4)
    with pytest.raises(mh.MixhubError, match="Did you mean 'extremes'"):
        fit.effects(estimands=["extreme"])


def test_every_hook_is_explained_and_called(offer, load_cohort):
    called = set()

    def heard(name, answer):
        called.add(f"mixhub_{name}")
        return answer

    registry = offer(
        "all",
        methods=lambda: heard(
            "methods", [mh.MethodSpec("all", mh.OUTCOMES, capabilities="select")]
        ),
        fit=lambda data: heard("fit", fit_lines(data)),
        select=lambda data: heard("select", mh.selection(data, *[data.exposures[0] > 0] * 2)),
        score=lambda model, rows: heard("score", model.predict(rows)),
        survival_estimand=lambda rows, times, baseline: heard(
            "survival_estimand", baseline.curves(rows, times)
        ),
        estimands=lambda: heard("estimands", []),
        scenarios=lambda: heard("scenarios", []),
        metrics=lambda: heard("metrics", []),
        versions=lambda: heard("versions", {}),
    )
    mh.compare(load_cohort(), "all", splits=1, workers=1, registry=registry)
    mh.scenarios(registry)
    hooks = {name: hook for name, hook in vars(hookspecs).items() if name.startswith("mixhub_")}
    assert called == hooks.keys() and all(map(inspect.getdoc, hooks.values()))
