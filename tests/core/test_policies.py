"""Policies, against R, closed forms and known truth."""

import types

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import mixhub as mh
from helpers import load_logged, reference_answers
from mixhub.cli import values
from mixhub.estimands import policy_effects, population
from mixhub.numerics import Linear, Products, Terms, fit_basis

POLICIES = {"cut_all_20_percent": {"times": 0.8}, "cap_x1_at_2": {"cap": {"x1": 2.0}}}
CUT = {"cut": {"times": 0.8}}
OUTCOMES = {"continuous": "y", "binary": "y_binary"}


@pytest.fixture(scope="module")
def table(reference):
    return pd.read_csv(reference / "questions" / "policy.csv")


@pytest.fixture(scope="module")
def answers():
    return reference_answers("questions/answers.json")["policy"]


def ask(fit, policies=CUT, **options):
    return fit.effects(policies=policies, estimands=[], **options)


def cut(fit, **options):
    return ask(fit, **options)["policy_effect"].sel(policy="cut", scale="difference").to_series()


def true_form(data):
    return fit_basis(Terms(Linear.of(data), Products.of(data, np.array([[0, 0], [0, 1]]))), data)


@pytest.mark.parametrize("kind", OUTCOMES)
@pytest.mark.parametrize("form", ["linear", "true_form"])
def test_effects_and_population_errors_match_r(table, answers, offer, kind, form):
    registry = offer("true_form", capabilities="gradient", fit=true_form)
    method = "glm" if form == "linear" else form
    found = ask(mh.fit(method, load_logged(table, OUTCOMES[kind]), registry=registry), POLICIES)
    for name, known in answers[kind][form].items():
        effect = found["policy_effect"].sel(policy=name).to_pandas()
        assert effect.at["difference", "estimate"] == pytest.approx(known["difference"], abs=1e-6)
        assert effect.at["difference", "se"] == pytest.approx(known["se_population"], rel=1e-4)
        if kind == "binary":
            assert np.log(effect.at["ratio", "estimate"]) == pytest.approx(known["log_ratio"])
            prevented = found["cases_prevented"].sel(policy=name, stat=["estimate", "lower"])
            assert_allclose(prevented, -1e5 * effect.loc["difference", ["estimate", "upper"]])
    assert ("cases_prevented" in found) == (kind == "binary")


@pytest.mark.parametrize("kind", OUTCOMES)
def test_corrected_ensemble_agrees_with_lmtp_and_covers_the_truth(table, answers, kind):
    data = load_logged(table, OUTCOMES[kind])
    found = ask(mh.fit("super_learner", data, learners=["glm", "mars"], folds=3, seed=1), POLICIES)
    assert "doubly robust" in found["policy_interval"].item()
    for name, known in answers[kind]["lmtp"].items():
        effect = found["policy_effect"].sel(policy=name, scale="difference").to_series()
        # lmtp's estimate of the cap is several times as noisy, so only the truth can judge that.
        if name.startswith("cut"):
            assert effect["estimate"] == pytest.approx(known["difference"], abs=known["se"] / 2)
        assert effect["lower"] < answers[kind]["truth"][name] < effect["upper"]
        assert effect["se"] < 1.2 * known["se"]


def test_correction_rescues_a_learner_that_ignores_the_exposures(table, answers, offer):
    def intercept(data):
        return fit_basis(Terms(), data, intervals=False)

    fit = mh.fit(
        "blind", load_logged(table), registry=offer("blind", capabilities="shrinks", fit=intercept)
    )
    effect, known = cut(fit), answers["continuous"]["true_form"]["cut_all_20_percent"]
    assert effect["shrunken"] == 0
    assert effect["estimate"] == pytest.approx(known["difference"], abs=effect["se"] / 2)
    assert effect["se"] == pytest.approx(known["se_population"], rel=0.2)
    assert cut(fit, intervals=False)["estimate"] == effect["estimate"]


@settings(max_examples=10)
@given(times=st.floats(0.2, 3), cap=st.floats(0.5, 4), logged=st.booleans())
def test_a_policy_is_the_mean_score_of_the_changed_table(table, times, cap, logged):
    rows = table[:150]
    fit = mh.fit("glm", load_logged(rows, log_exposures=logged))
    changed = rows.assign(x1=(rows["x1"] * times).clip(upper=cap))
    policy = {"cut": {"cap": {"x1": cap}, "times": {"x1": times}}}
    expected = float((fit.score(changed) - fit.score()).mean())
    assert cut(fit, policies=policy)["estimate"] == pytest.approx(expected, abs=1e-9)


def test_linear_cut_under_a_design_and_imputation_is_a_sum_of_slopes(table):
    rng, rows = np.random.default_rng(1), table[:400].copy()
    rows["w"], rows["psu"] = rng.uniform(1, 5, 400), np.arange(400) // 10
    rows.loc[rng.random(400) < 0.2, "x2"] = np.nan
    data = load_logged(rows, weights="w", clusters="psu", missing="impute", imputations=3)
    fit = mh.fit("glm", data, seed=1)
    doubling = fit.effects(estimands=["mixture_doubling"])["mixture_doubling"].squeeze().to_series()
    halving = cut(fit, policies={"cut": {"times": 0.5}})
    assert_allclose(halving[["estimate", "lower"]], -doubling[["estimate", "upper"]], rtol=1e-6)


def test_draws_carry_the_error_of_having_these_people(table, offer):
    class Known:
        link = "identity"

        def predict(self, rows):
            return rows.exposures[:, 0] ** 2

        def predict_draws(self, rows):
            return np.tile(self.predict(rows), (1000, 1))

    data = load_logged(table)
    fit = mh.fit("known", data, registry=offer("known", capabilities="draws", fit=lambda: Known()))
    x1 = data.exposures[:, 0]
    changes = (x1 + np.log(0.8)) ** 2 - x1**2
    effect = cut(fit)
    assert effect["estimate"] == pytest.approx(changes.mean())
    assert effect["se"] == pytest.approx(changes.std() / np.sqrt(len(x1)), rel=0.1)


def test_survival_agrees_with_the_bootstrap_and_does_not_depend_on_parts(table, monkeypatch):
    rng, rows = np.random.default_rng(3), table[:600]
    time = rng.exponential(1 / rows["x1"] / np.where(rows["smoke"] == "never", 1, 3))
    rows = rows.assign(time=time.clip(max=1.5), died=1 * (time < 1.5))
    data = load_logged(
        rows, None, time="time", event="died", covariates="age", baseline_strata="smoke"
    )
    fit, policies = mh.fit("cox", data, seed=1), {"cut": {"cap": {"x1": 1.0}}}
    whole = ask(fit, policies)
    resampled = ask(fit, policies, intervals="bootstrap", resamples=150)["policy_effect"]
    assert_allclose(whole["policy_effect"].sel(stat="se"), resampled.sel(stat="se"), rtol=0.2)
    gained = whole["policy_effect"].sel(scale="survival_difference", stat="estimate")
    assert_allclose(whole["cases_prevented"].sel(stat="estimate"), 1e5 * gained)
    monkeypatch.setattr(population, "_ROWS_AT_ONCE", 299)  # The last part lacks a stratum.
    assert_allclose(ask(fit, policies)["policy_effect"], whole["policy_effect"], rtol=1e-8)


def test_a_rate_is_over_all_person_time(table):
    rng = np.random.default_rng(2)
    rows = table[:500].assign(years=1 + table["x1"][:500])
    rows["events"] = rng.poisson(rows["years"] * 0.5 * rows["x1"] ** 0.5)
    fit = mh.fit("glm", load_logged(rows, "events", person_time="years", kind="count"))
    effect = ask(fit)["policy_effect"].sel(policy="cut", stat="estimate").to_series()
    observed = rows["events"].sum() / rows["years"].sum()
    assert effect["difference"] == pytest.approx(observed * (effect["ratio"] - 1))


def test_each_level_has_the_effect_of_its_own_people(table):
    found = ask(mh.fit("glm", load_logged(table, modifier="smoke")), POLICIES)
    alone = ask(
        mh.fit("glm", load_logged(table[table["smoke"] == "never"], covariates="age")), POLICIES
    )
    level = found["policy_effect_by_level"].sel(level="never")
    assert_allclose(level.sel(stat="estimate"), alone["policy_effect"].sel(stat="estimate"))


def test_a_policy_that_leaves_the_data_says_so(table):
    policies = {**CUT, "ban": {"times": 0.01}, "idle": {"cap": 1e6}}
    found = ask(mh.fit("glm", load_logged(table)), policies)
    outside = found["policy_outside"].to_series()
    assert outside["cut"] < 0.05 and outside["ban"] > 0.99 and outside["idle"] == 0
    assert "'ban' moves 100%" in found.attrs["cautions"] and "'cut'" not in found.attrs["cautions"]
    assert found["policy_effect"].sel(policy="idle", stat="estimate") == 0


def test_rank_methods_decline(table):
    data = load_logged(table[:200])
    with pytest.raises(mh.NotApplicable, match="ranks"):
        ask(mh.fit("qgcomp", data))
    result = mh.compare(data, ["glm", "qgcomp"], splits=0, workers=1, policies=POLICIES)
    assert result["policy_effect"].sel(model="qgcomp").isnull().all()
    assert "ranks" in result["policy_interval"].sel(model="qgcomp").item()
    assert result["mixture"].sel(stat="estimate").notnull().all()


def test_only_a_comparison_of_positive_exposures_gives_the_cut_unasked(table):
    def compare(data, **options):
        methods = ["glm", mh.method("forest", trees=10)]
        return mh.compare(data, methods, splits=0, workers=1, **options)

    data = load_logged(table[:200])
    given = compare(data)["policy_effect"].sel(policy="20% cut", scale="difference")
    assert_allclose(given.sel(model="glm"), cut(mh.fit("glm", data)))
    assert given.sel(model="forest").isnull().all()
    assert "policy_effect" not in compare(data, policies={})
    assert "policy_effect" not in mh.fit("glm", data).effects()
    centred = table[:200].assign(x1=np.log(table["x1"]))
    assert "policy_effect" not in compare(load_logged(centred, log_exposures=False))


@pytest.mark.parametrize(
    ("policies", "message"),
    [
        ([0.8], "rules by name"),
        ({"times": 0.8}, "a name and a rule"),
        ({"a": {"minus": 1}}, "'times' or 'cap'"),
        ({"a": {"times": -1}}, "a factor such as"),
        ({"a": {"cap": {"x1": np.nan}}}, "must be a number"),
        ({"a": {"cap": {"x9": 1}}}, "'x9', which is not an exposure"),
        ({"a": {"times": 0}}, "positive times for 'x1'"),
    ],
)
def test_a_faulty_policy_is_named(table, policies, message):
    with pytest.raises(mh.MixhubError, match=message):
        mh.compare(load_logged(table[:100]), ["glm"], policies=policies)


def test_policies_on_the_command_line():
    texts = ["cut_all_20_percent(times=0.8)", "cap_x1_at_2(cap={'x1':2})"]
    assert values.policies(texts) == POLICIES
    assert values.policies(["none"]) == {}
    with pytest.raises(mh.MixhubError, match="a rule for each"):
        values.policies(["cut"])


@pytest.mark.parametrize("design", [{}, {"baseline_strata": "site"}])
def test_a_posterior_s_stand_ins_give_the_effect_in_everyone(monkeypatch, design):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.lognormal(size=(2500, 3))).add_prefix("x")
    table = table.assign(age=rng.normal(size=2500), site=rng.integers(3, size=2500))
    risk = np.exp(
        0.5 * np.log(table["x0"]) + 0.3 * (table["x1"] > 2) + table["age"] + table["site"]
    )
    wait = rng.exponential(12 / risk)
    table = table.assign(t=wait.clip(max=1), died=wait < 1)

    class Posterior:
        link = "log"

        def __init__(self, data):
            self.model = fit_basis(Terms(Linear.of(data), Products.of(data)), data)
            mean, covariance = self.model.coefficients, self.model.covariance
            self.draws = rng.multivariate_normal(mean, covariance, 400)

        def predict(self, rows):
            return self.model.predict(rows)

        def predict_draws(self, rows):
            return self.draws @ self.model.gradient(rows).T

    can = {"draws", "baseline_strata"}
    plugin = types.SimpleNamespace(
        mixhub_methods=mh.hookimpl(lambda: [mh.MethodSpec("drawn", "survival", capabilities=can)]),
        mixhub_fit=mh.hookimpl(lambda data: Posterior(data)),
    )
    registry = mh.Registry()
    registry.register(plugin)
    roles = {"exposures": "x?", "log_exposures": True, "covariates": "age", **design}
    fit = mh.fit("drawn", mh.load(table, time="t", event="died", **roles), registry=registry)
    policies = {"cut": {"times": 0.8}, "cap": {"cap": {"x0": 15.0}}}
    few = ask(fit, policies)["policy_effect"]
    monkeypatch.setattr(policy_effects, "ROWS_AN_ARM", 2500)
    everyone = ask(fit, policies)["policy_effect"]
    error = abs(few - everyone).sel(stat="estimate") / few.sel(stat="se")
    assert 0 < error.max() < 0.25
    assert_allclose(few.sel(stat="se"), everyone.sel(stat="se"), rtol=0.1)


def test_tangents_from_stand_ins_give_everyone_s_estimate_and_error(monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.lognormal(size=(16_000, 3))).add_prefix("x")
    table = table.assign(age=rng.normal(size=16_000), site=rng.integers(3, size=16_000))
    wait = rng.exponential(12 / np.sqrt(table["x0"]) / np.exp(table["age"] + table["site"]))
    table = table.assign(t=wait.clip(max=1), died=wait < 1, w=rng.uniform(0.5, 2, 16_000))
    roles = {"log_exposures": True, "covariates": "age", "baseline_strata": "site", "weights": "w"}
    fit = mh.fit("cox", mh.load(table, time="t", event="died", exposures="x?", **roles))
    policies = {"cut": {"times": 0.8}, "cap": {"cap": {"x0": 15.0}}}
    few = ask(fit, policies)["policy_effect"]
    monkeypatch.setattr(policy_effects, "ROWS_AN_ARM", 16_000)
    everyone = ask(fit, policies)["policy_effect"]
    assert_allclose(few.sel(stat="estimate"), everyone.sel(stat="estimate"), rtol=1e-10)
    assert 0 < abs(few / everyone - 1).sel(stat="se").max() < 0.03
