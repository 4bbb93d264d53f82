"""Direct and indirect effects, against R, closed forms and the bootstrap."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import mixhub as mh
from helpers import NormalPosterior, load_logged, reference_answers
from mixhub.estimands import mediation
from mixhub.numerics import Covariates, Linear, Tensor, Terms, fit_basis

PATHS = {"direct": "pure_direct", "indirect": "total_indirect", "total": "total"}


@pytest.fixture(scope="module")
def table(reference):
    return pd.read_csv(reference / "questions" / "mediation.csv")


@pytest.fixture(scope="module")
def answers():
    return reference_answers("questions/answers.json")["mediation"]


def load(table, outcome="y", **options):
    return load_logged(table, outcome, **{"mediator": "m"} | options)


def ask(data, method="glm", **options):
    return mh.fit(method, data, seed=1).effects(
        estimands=["mediation", "single_mediation"], **options
    )


def paths(found, stat="estimate", scale="difference"):
    return found["mediation"].sel(scale=scale, stat=stat).to_series()


@pytest.mark.parametrize(
    ("kind", "outcome", "close", "errors"),
    [("continuous", "y", 1e-6, 1e-6), ("binary", "y_binary", 1e-4, 0.01)],
)
def test_effects_match_r(table, answers, kind, outcome, close, errors):
    found, known = ask(load(table, outcome)), answers[kind]
    rows = {name: found["mediation"].sel(path=k, scale="difference") for k, name in PATHS.items()}
    for name, row in (rows | {"proportion_mediated": found["proportion_mediated"]}).items():
        assert row.sel(stat="estimate") == pytest.approx(known[name]["estimate"], abs=close)
        assert row.sel(stat="se").item() == pytest.approx(known[name]["se"], rel=errors)
    if kind == "binary":
        logs = [known[f"log_or_{name}"] for name in PATHS.values()]
        ratios = paths(found, scale="odds_ratio")
        assert_allclose(np.log(ratios), [each["estimate"] for each in logs], atol=close)
        assert_allclose(paths(found, "se", "odds_ratio"), [e["se"] for e in logs], rtol=errors)


def test_other_effects_are_not_adjusted_for_the_mediator(table):
    plain = mh.fit("glm", load(table, mediator=None)).effects()
    fit = mh.fit("glm", load(table))
    found = fit.effects()
    for name in "mixture", "single", "curve":
        assert_allclose(found[name], plain[name])
    assert fit.score(table.drop(columns="m")).notnull().all()


def test_without_interaction_each_effect_is_a_product_of_slopes(table):
    found = ask(load(table), mediator_interaction=False)
    slope = mh.fit("glm", load(table, mediator=None, covariates=["age", "smoke", "m"])).summary()
    slope = slope["parameters"].sel(term="m", stat="estimate").item()
    on = {name: mh.fit("glm", load(table, name, mediator=None)).effects() for name in ("m", "y")}
    single = found["single_mediation"].sel(stat="estimate")
    assert_allclose(single.sel(path="indirect"), slope * on["m"]["single"].sel(stat="estimate"))
    assert_allclose(single.sel(path="total"), on["y"]["single"].sel(stat="estimate"))
    assert found["mediation_additive"] == 1
    unclear = on["y"]["single"].sel(scale="difference", stat="p_value") > 0.05
    assert unclear.any() and not unclear.all()
    assert (found["single_proportion_mediated"].sel(stat="estimate").isnull() == unclear).all()


def test_a_binary_mediator_is_summed_over_its_two_levels(table):
    rows = table.assign(m=np.where(table["m"] > 0.5, "yes", "no"))
    found = ask(load(rows, "y_binary"))
    coded = rows.assign(m=1 * (rows["m"] == "yes"))
    mediator = mh.fit("glm", load(coded, "m", mediator=None))
    given_mediator = load(coded, "y_binary", mediator=None, covariates=["age", "smoke", "m"])
    products = {f"x{j}": np.log(coded[f"x{j}"]) for j in range(1, 5)}
    design = np.c_[np.ones(len(rows)), given_mediator.covariates, given_mediator.exposures]
    design = np.c_[design, np.column_stack(list(products.values())) * coded[["m"]].to_numpy()]
    slopes = np.zeros(design.shape[1])
    for _ in range(10):
        risk = special.expit(design @ slopes)
        information = (design.T * risk * (1 - risk)) @ design
        slopes += np.linalg.solve(information, design.T @ (rows["y_binary"] - risk))

    def mean(exposed, mediated):
        at = found["profile_value"].to_pandas()
        chance = special.expit(mediator.score(coded.assign(**at.loc[mediated])).to_numpy())
        logs = np.log(at.loc[exposed].to_numpy())
        without = design[:, :4] @ slopes[:4] + logs @ slopes[5:9]
        risks = special.expit([without, without + slopes[4] + logs @ slopes[9:]])
        return np.mean((1 - chance) * risks[0] + chance * risks[1])

    expected = np.diff([mean("low", "low"), mean("high", "low"), mean("high", "high")])
    assert_allclose(paths(found)[:2], expected, rtol=1e-6)


@settings(max_examples=5)
@given(scale=st.floats(0.01, 100), shift=st.floats(-50, 50), sign=st.sampled_from([-1, 1]))
def test_the_mediators_units_do_not_matter(table, scale, shift, sign):
    rows = table[:200]
    recoded = rows.assign(m=sign * scale * (rows["m"] + shift))
    before, after = (ask(load(each, "y_binary"))["mediation"] for each in (rows, recoded))
    assert_allclose(after, before, rtol=1e-4)


def test_a_few_calibrated_rows_stand_for_the_cohort(table, monkeypatch):
    data = load(table, "y_binary")
    whole = ask(data)
    monkeypatch.setitem(mediation._ROWS, "mediation", mediation._ROWS_UNDER_DRAWS)
    assert (abs(paths(ask(data)) - paths(whole)) < 0.02 * paths(whole, "se")).all()


def test_draws_agree_with_the_delta_method(table, offer):
    def posterior(data, context):
        terms = Terms(Linear.of(data), Tensor(Linear.of(data), Covariates.of(data, False, "")))
        return NormalPosterior(fit_basis(terms, data), context.rng, 1000)

    data, registry = load(table, "y_binary"), offer("drawn", capabilities="draws", fit=posterior)
    found = mh.fit("drawn", data, seed=1, registry=registry).effects(estimands=["mediation"])
    regression = ask(data)
    assert (abs(paths(found) - paths(regression)) < 0.2 * paths(regression, "se")).all()
    assert_allclose(paths(found, "se"), paths(regression, "se"), rtol=0.1)


def test_survival_under_clusters_agrees_with_the_bootstrap(table):
    rng, rows = np.random.default_rng(1), table[:300]
    time = rng.exponential(np.exp(-0.5 * rows["m"]) / rows["x2"] ** 0.3)
    rows = rows.assign(time=time.clip(max=1), died=1 * (time < 1), family=np.arange(300) // 2)
    data = load(rows, None, time="time", event="died", clusters="family", exposures=["x1", "x2"])
    found, resampled = ask(data, "cox"), ask(data, "cox", intervals="bootstrap", resamples=60)
    assert_allclose(found["mediation"].sel(stat="se"), resampled["mediation"].sel(stat="se"), 0.25)
    assert paths(found, "upper", "survival_difference")["indirect"] < 0


def test_a_missing_mediator_is_dropped_or_imputed(table):
    lacking = table.assign(m=table["m"].mask(np.random.default_rng(1).random(len(table)) < 0.3))
    dropped = load(lacking)
    assert dropped.flow().at["Missing mediator", "dropped"] == lacking["m"].isna().sum()
    whole, found = ask(load(table)), ask(load(lacking, missing="impute", imputations=5))
    assert "5 imputations" in found["mediation_interval"].item()
    assert (abs(paths(found) - paths(whole)) < paths(found, "se")).all()


def test_each_level_has_its_own_mediation(table):
    level = ask(load(table, modifier="smoke"))["mediation_by_level"].sel(level="never")
    at = ask(load(table))["profile_value"].to_pandas()
    ends = {end: at.loc[end].to_dict() for end in ("low", "high")}
    alone = ask(load(table[table["smoke"] == "never"], covariates="age"), **ends)
    assert_allclose(level, alone["mediation"], rtol=1e-6)


def test_a_comparison_says_why_a_method_gives_none(table):
    methods = ["glm", "single_exposure", mh.method("forest", trees=10)]
    result = mh.compare(load(table[:200]), methods, splits=1, workers=1)
    assert "no joint model" in result["mediation_interval"].sel(model="single_exposure").item()
    forest = result.sel(model="forest")
    assert paths(forest).notna().all() and paths(forest, "se").isna().all()
    assert forest["proportion_mediated"].isnull().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": ["age", "m"]}, "both mediator= and covariates="),
        ({"mediator": "x1", "exposures": ["x1", "x2"]}, "both mediator= and exposures="),
        ({"mediator": "y"}, "both mediator= and outcome="),
        ({"mediator": "smoke", "covariates": "age"}, "3 levels"),
        ({"mediator": "n"}, "no such column"),
    ],
)
def test_an_unusable_mediator_is_refused(table, options, message):
    with pytest.raises(mh.MixhubError, match=message):
        load(table, **options)
