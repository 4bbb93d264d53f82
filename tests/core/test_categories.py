"""Ordinal and multinomial outcomes, against R and against what their models imply."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special

import mixhub as mh
from helpers import covariance_gap, reference_answers, smoking_in_order
from mixhub.cli import main

ROLES = {"exposures": "x*", "covariates": ["age", "smoke"], "log_exposures": True}
ORDER = np.array([0, 4, 5, 6, 7, 8, 1, 2, 3])  # Of R's terms among ours.
OUTCOME = {"ordinal": "grade", "multinomial": "subtype"}


@pytest.fixture(scope="module")
def table(reference):
    return smoking_in_order(pd.read_csv(reference / "outcomes" / "categories.csv"))


@pytest.fixture(scope="module")
def answers():
    return reference_answers("outcomes/answers.json")


def load(table, kind, **options):
    return mh.load(table, **{"outcome": OUTCOME[kind], "kind": kind, **ROLES, **options})


def contrast(fit, **options):
    effect = fit.effects(estimands=["mixture"], **options)["mixture"].sel(scale="odds_ratio")
    return np.log(effect.sel(stat="estimate")), effect.sel(stat="se")


def assert_matches(model, ours, wanted, theirs):
    assert model.coefficients[ours] == pytest.approx(np.array(wanted["coef"])[theirs], abs=1e-5)
    covariance = np.array(wanted["cov"])[theirs, theirs]
    assert covariance_gap(model.covariance[np.ix_(ours, ours)], covariance) < 1e-5


def test_ordinal_matches_clm(table, answers):
    fit, wanted = mh.fit("glm", load(table, "ordinal")), answers["clm"]
    assert_matches(fit.model, ORDER[1:], wanted, slice(8))
    assert fit.model.covariance[0, 0] == pytest.approx(wanted["cov"][9][9], rel=1e-5)
    assert np.array(contrast(fit)) == pytest.approx(list(wanted["contrast"].values()), abs=1e-6)
    thresholds = fit.summary()["threshold"].to_series().to_dict()
    assert thresholds == pytest.approx(
        dict(zip(wanted["terms"][8:], wanted["coef"][8:], strict=True))
    )
    assert not fit.notes


def test_multinomial_matches_multinom(table, answers):
    fit, wanted = mh.fit("glm", load(table, "multinomial")), answers["multinom"]
    estimate, se = contrast(fit)
    assert estimate["category"].values.tolist() == ["B", "C"]
    for k, (name, own) in enumerate(wanted["contrast_by_level"].items()):
        assert_matches(fit.model[name], ORDER, wanted, slice(9 * k, 9 * k + 9))
        assert [estimate[k], se[k]] == pytest.approx(list(own.values()), abs=1e-6)


def test_helix_matches_r(public_data):
    known = json.loads((public_data.parent / "reference/designs/categories.json").read_text())
    wanted, table = known["helix"]["fits"], pd.read_csv(public_data / "helix_chemicals.csv")
    roles = {
        "outcome": "hs_bmi_c_cat",
        "exposures": known["helix"]["log_percentiles"]["exposures"],
        "covariates": ["hs_child_age_None", "h_mbmi_None", "e3_sex_None"],
    }
    found = contrast(mh.fit("glm", mh.load(table, kind="ordinal", **roles)))
    assert np.array(found) == pytest.approx(list(wanted["clm"]["contrast"].values()), abs=1e-5)
    estimate, se = contrast(mh.fit("glm", mh.load(table, kind="multinomial", **roles)))
    for name, own in wanted["multinom"]["contrast_by_level"].items():
        assert [estimate.loc[name], se.loc[name]] == pytest.approx(list(own.values()), abs=1e-5)


OPTIONS = {"gam": {"n_basis": 4}, "wqs": {"resamples": 5, "holdouts": 2}}
ORDINAL = ["glm", "gam", "qgcomp", "wqs", "lasso", "adaptive_lasso", "group_lasso", "enet_mi"]


@pytest.mark.parametrize("name", ORDINAL)
def test_methods_find_the_effect_and_reversing_the_levels_inverts_it(table, name):
    options = OPTIONS.get(name, {})
    up, down = (
        contrast(mh.fit(name, load(each, "ordinal"), seed=1, **options))
        for each in (table, table.assign(grade=5 - table.grade))
    )
    up, down = np.array(up), np.array(down)
    assert abs(up[0] - 0.762) < 2 * up[1] < 0.7  # The truth.
    assert -down[0] == pytest.approx(up[0], abs=0.01)


def test_the_ordinal_lasso_is_at_its_optimum(table):
    from mixhub.numerics import likelihood

    data = load(table, "ordinal")
    model = mh.fit("lasso", data, penalty=0.02).model
    scores = likelihood(data).scores(model.predict(data), model.gradient(data)).mean(axis=0)
    # As in glmnet, the five exposures carry the penalty of all eight columns.
    pull, slopes = scores[4:] / data.exposures.std(axis=0) / (0.02 * 8 / 5), model.coefficients[4:]
    assert 0 < np.count_nonzero(slopes) < 5
    assert scores[:4] == pytest.approx(0, abs=1e-6)
    assert pull[slopes != 0] == pytest.approx(np.sign(slopes[slopes != 0]), abs=1e-5)
    assert (np.abs(pull[slopes == 0]) < 1).all()


@pytest.mark.parametrize("kind", OUTCOME)
def test_influence_is_how_a_rows_weight_moves_the_fit(table, kind):
    data = load(table.assign(w=1 + table.index % 3), kind, weights="w").for_plugin()
    context = mh.Context(np.random.default_rng(0), data, mh.Registry())
    model = context.fit("glm", data, intervals=True).model
    assert model.covariance == pytest.approx(model.influence.T @ model.influence)
    for row in np.unique(data.outcome, return_index=True)[1]:
        nudged = data.reweighted(1 + 1e-3 * (np.arange(len(data)) == row))
        moved = context.fit("glm", nudged).model.coefficients - model.coefficients
        assert 1e3 * moved == pytest.approx(model.influence[row], rel=5e-3, abs=1e-6)


def test_multinomial_single_exposure_and_qgcomp_match_statsmodels(table):
    from statsmodels.discrete.discrete_model import MNLogit

    data = load(table, "multinomial")

    def peer(columns):
        design = np.column_stack([np.ones(len(data)), data.covariates, columns])
        return MNLogit(data.outcome, design).fit(disp=False)

    first = mh.fit("single_exposure", data).summary()["parameters"].sel(term="x1")
    wanted = peer(data.exposures[:, 0])
    assert first.sel(stat="estimate").values == pytest.approx(wanted.params[-1])
    assert first.sel(stat="se").values == pytest.approx(wanted.bse[-1])
    scores = pd.DataFrame(data.exposures).apply(pd.qcut, q=4, labels=False)
    psi = mh.fit("qgcomp", data).summary()["parameters"].sel(term="psi", stat="estimate")
    assert psi.values == pytest.approx(peer(scores).params[4:].sum(axis=0))


def test_a_multinomial_fit_takes_the_options_of_any_other(table):
    fit = mh.fit("glm", load(table, "multinomial"))
    by_exposure = fit.score(by="exposure")
    assert by_exposure.dims == ("category", "subject", "exposure")
    assert by_exposure.sum("exposure").values == pytest.approx(fit.score(part="exposures").values)


def test_odds_that_are_not_proportional_get_a_caution(table):
    top = np.random.default_rng(0).random(len(table)) < special.expit(-1.5 * np.log(table.x1))
    bent = table.assign(grade=table.grade.where(table.grade < 3, 3 + top))
    fit = mh.fit("qgcomp", load(bent, "ordinal"))
    assert fit.summary()["proportional_odds_p"] < 1e-3
    assert "not proportional" in fit.summary().attrs["cautions"]


def test_order_comes_from_a_categorical_or_from_numbers(table):
    words = ["none", "mild", "moderate", "severe"]
    named = pd.Categorical.from_codes(table.grade - 1, words, ordered=True)
    data = mh.load(table.assign(grade=named), outcome="grade", **ROLES)
    assert (data.kind, data.categories) == ("ordinal", tuple(words))
    assert data.table_one()["level"][:4].tolist() == words
    as_text = load(table.assign(grade=(table.grade + 7).astype(str).astype("category")), "ordinal")
    assert as_text.outcome.tolist() == data.outcome.tolist()
    blank = mh.load(
        table.assign(grade=named), outcome="grade", missing_codes={"grade": "mild"}, **ROLES
    )
    assert blank.categories == ("none", "moderate", "severe")
    with pytest.raises(mh.MixhubError, match="order is not known"):
        load(table.assign(grade=named.astype(str)), "ordinal")
    with pytest.raises(mh.MixhubError, match="limit for kind='multinomial' is 20"):
        load(table.assign(subtype=table.index % 30), "multinomial")
    assert "kind='ordinal'" in " ".join(mh.load(table, outcome="grade", **ROLES).notes)


def test_separation_is_named_and_an_empty_cell_is_not_fatal(table):
    lacking = table.assign(
        subtype=table.subtype.mask((table.smoke == "current") & (table.subtype == "C"), "B")
    )
    fit = mh.fit("glm", load(lacking, "multinomial"))
    assert "has no one with 'C'" in " ".join(fit.notes)
    assert (contrast(fit)[1] < 0.3).all()
    split = table.assign(subtype=np.where(table.x1 > 2, "C", table.subtype.replace("C", "A")))
    with pytest.raises(mh.MixhubError, match=r"Separation.*'x1'"):
        mh.fit("glm", load(split, "multinomial"))
    with pytest.raises(mh.MixhubError, match=r"Separation.*'x1'"):
        mh.fit("glm", load(table.assign(grade=pd.qcut(table.x1, 3, labels=False)), "ordinal"))


def test_what_cannot_be_honoured_is_refused_by_name(table):
    with pytest.raises(mh.NotApplicable, match=r"an ordinal outcome.*qgcomp"):
        mh.fit("horseshoe", load(table, "ordinal"))
    data = load(table, "multinomial")
    with pytest.raises(mh.MixhubError, match="average=True"):
        mh.fit("glm", data).effects(average=True)
    with pytest.raises(mh.MixhubError, match="policies="):
        mh.fit("glm", data).effects(policies={"cut": {"times": 0.8}})
    with pytest.raises(mh.NotApplicable, match="resamples="):
        mh.fit("qgcomp", data, resamples=20)


def test_sensitivity_keeps_each_categorys_comparison(table):
    data = load(table, "multinomial")
    result = mh.compare(data, "glm", splits=0, covariate_sets={"age": ["age"]}, seed=1, workers=1)
    found = result["sensitivity_mixture"].sel(analysis="age", stat="estimate").squeeze()
    wanted = contrast(mh.fit("glm", data.reload(covariates="age")))[0]
    assert np.log(found.values) == pytest.approx(wanted.values)
    rarer = data.by_category()["C"].reload(subset="subtype != 'A' or age > 55")
    assert [rarer.categories[k] for k in (rarer.category, rarer.reference)] == ["C", "A"]


def test_held_out_deviance_uses_the_training_thresholds(table):
    from mixhub.harness.metrics import BUILT_IN, HeldOut

    data = load(table, "ordinal")
    training, held = data.take(slice(400)), data.take(slice(400, None))
    fitted = mh.Context(np.random.default_rng(0), training, mh.Registry()).fit("glm", training)
    eta = fitted.predict(held) - fitted.model.coefficients[0]
    under = special.expit(np.array([*fitted.model.thresholds.values()]) - eta[:, None])
    chance = np.diff(under, prepend=0, append=1)[np.arange(400), held.outcome.astype(int)]
    found = {m.name: m.measure for m in BUILT_IN}
    assert found["deviance"](HeldOut(fitted, training, held)) == pytest.approx(
        -2 * np.log(chance).mean()
    )
    higher = held.outcome[:, None] > held.outcome
    agree = (eta[:, None] > eta)[higher].mean()
    assert found["concordance"](HeldOut(fitted, training, held)) == pytest.approx(agree)


@pytest.mark.parametrize(
    ("kind", "words"),
    [("ordinal", "odds ratio of a higher level"), ("multinomial", "odds ratio of C against A")],
)
def test_a_run_with_imputation_a_survey_and_a_modifier(table, tmp_path, kind, words):
    table = table.assign(x1=table.x1.where(table.index % 9 > 0), w=1 + table.index % 3)
    table.to_csv(tmp_path / "data.csv", index=False)
    given = f"""--outcome {OUTCOME[kind]} --kind {kind} --exposures x1,x2 --log-exposures
        --weights w --modifier smoke --missing impute --imputations 2 --methods glm --splits 1
        --workers 1"""
    with pytest.raises(SystemExit, match=r"^0$"):
        main(
            ["compare", str(tmp_path / "data.csv"), *given.split(), "--out", str(tmp_path / "out")]
        )
    result = xr.load_dataset(tmp_path / "out" / "result.nc")
    assert result["mixture_by_level"].sel(stat="lower").notnull().all()
    assert result["performance"].notnull().all()
    assert ("category" in result["mixture"].dims) == (kind == "multinomial")
    assert ("category" in mh.tidy(result)["mixture"]) == (kind == "multinomial")
    assert words in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", OUTCOME)
def test_planted_effects_are_recovered(table, kind):
    from mixhub.harness.study.planting import plant

    data = load(pd.concat([table] * 10, ignore_index=True), kind)
    scenario = mh.Scenario("planted", lambda rng: plant(data, rng, "linear", 0.1, 2))
    result = mh.study(scenario, ["glm", "qgcomp"], replicates=2, seed=1, workers=1, cache=False)
    truth, found = (
        result["truth"].sel(estimand="mixture"),
        result["estimate"].sel(estimand="mixture"),
    )
    assert (truth > 1.5).all()
    assert (np.abs(np.log(found.sel(stat="estimate") / truth)) < 3 * found.sel(stat="se")).all()
