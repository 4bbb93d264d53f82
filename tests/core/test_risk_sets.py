"""Matched sets, start-stop rows, case-cohort samples and competing risks."""

import json

import attrs
import numpy as np
import pandas as pd
import pytest

import mixhub as mh
from helpers import REFERENCE, covariance_gap, mixture_effect, reference_answers, smoking_in_order
from mixhub.contract.registry import default_registry
from mixhub.fitting.competing import competing_causes
from mixhub.fitting.context import Context
from mixhub_scenarios.risk_sets import simulate

FOLDER = REFERENCE / "risk_sets"
ANSWERS = reference_answers("risk_sets/answers.json")
EXPOSURES = ["x1", "x2", "x3", "x4", "x5"]
TERMS = [*EXPOSURES, "age", "smoke[former]", "smoke[current]"]
METALS = [f"URXU{metal}" for metal in ["BA", "CD", "CO", "CS", "MO", "PB", "SB", "TL", "TU", "UR"]]
ROLES = {
    "matched_pairs": {"outcome": "case", "matched": "set"},
    "matched_sets": {"outcome": "case", "matched": "set"},
    "start_stop": {"entry": "start", "time": "stop", "event": "event"}
    | {"subject": "id", "repeated": True},
    "case_cohort": {"time": "time", "event": "event", "subcohort": "subcohort"},
    "competing": {"time": "time", "event": "status", "case": 1, "competing": [2]},
}


def table_of(name):
    return smoking_in_order(pd.read_csv(FOLDER / f"{name}.csv"))


def load(name, table=None, **changes):
    usual = {"exposures": EXPOSURES, "log_exposures": True, "covariates": ["age", "smoke"]}
    return mh.load(table_of(name) if table is None else table, **usual | ROLES[name] | changes)


def assert_same_fit(model, answer, terms=TERMS):
    order = [model.names.index(term) for term in terms]
    np.testing.assert_allclose(model.coefficients[order], answer["coef"], atol=1e-6)
    assert covariance_gap(model.covariance[np.ix_(order, order)], answer["cov"]) < 1e-6


@pytest.mark.parametrize(
    ("name", "method", "answer", "scale"),
    [
        ("matched_pairs", "glm", "pairs_exact", "odds_ratio"),
        ("matched_sets", "glm", "sets_exact", "odds_ratio"),
        ("matched_sets", "cox", "sets_exact", "odds_ratio"),
        ("start_stop", "cox", "start_stop_efron", "hazard_ratio"),
        ("start_stop", mh.method("cox", ties="breslow"), "start_stop_breslow", "hazard_ratio"),
        ("case_cohort", "cox", "prentice", "hazard_ratio"),
        ("competing", "cox", "untied_cause_1", "hazard_ratio"),
        ("competing", "fine_gray", "untied_crr", "subdistribution_ratio"),
    ],
)
def test_coefficients_covariance_and_contrast_are_rs(name, method, answer, scale):
    fit = mh.fit(method, load(name))
    assert_same_fit(fit.model, ANSWERS[answer])
    estimate, se = mixture_effect(fit).sel(scale=scale, stat=["estimate", "se"]).values
    expected = ANSWERS[answer]["contrast"]
    np.testing.assert_allclose([np.log(estimate), se], list(expected.values()), atol=1e-6)


@pytest.mark.parametrize("name", ["pairs", "sets"])
def test_qgcomp_has_the_exact_conditional_likelihood(name):
    psi = mh.fit("qgcomp", load(f"matched_{name}")).summary()["parameters"].sel(term="psi")
    expected = ANSWERS[f"{name}_quartiles_exact"]["contrast"]
    np.testing.assert_allclose(psi.sel(stat=list(expected)), list(expected.values()), atol=1e-6)


@pytest.mark.parametrize(("ties", "time"), [("untied", "time"), ("tied", "time_tied")])
@pytest.mark.parametrize(
    ("method", "answer"),
    [("fine_gray", "crr"), (mh.method("cox", ties="breslow"), "cause_specific_breslow")],
)
def test_the_cumulative_incidence_is_rs(ties, time, method, answer):
    fit = mh.fit(method, load("competing", time=time))
    if answer == "crr":
        assert_same_fit(fit.model, ANSWERS[f"{ties}_crr"])
    low, high = np.array(ANSWERS[f"{ties}_incidence_{answer}"])
    found = fit.effects(time=[3, 7, 12], at={"smoke": "never"}).sel(stat="estimate")
    difference = found["mixture"].sel(scale="incidence_difference")
    np.testing.assert_allclose(difference, high - low, atol=1e-6)
    at_twelve = found["incidence_curve"].isel(follow_up=-1).sel(profile=["low", "high"])
    np.testing.assert_allclose(at_twelve, [low[-1], high[-1]], atol=1e-6)
    assert "survival_curve" not in found and "survival_difference" not in found["scale"]


def test_the_real_data_give_rs_answers(public_data):
    folder = public_data.parent / "reference" / "designs"
    if not folder.exists():
        pytest.skip("the reference answers are not beside the public data")

    def answers(name):
        return json.loads((folder / f"{name}.json").read_text(encoding="utf-8"))

    causes = ["spontaneous", "induced"]
    infert = mh.load(folder / "real_infert.csv", outcome="case", matched="set", exposures=causes)
    assert_same_fit(mh.fit("glm", infert).model, answers("real_infert")["fit"], causes)

    def adults(table, covariates, **roles):
        table = table.assign(cotinine=np.log(table["LBXCOT"]), creatinine=np.log(table["URXUCR"]))
        covariates = [*covariates, "RIDRETH1", "BMXBMI", "cotinine", "creatinine"]
        shared = {"exposures": METALS, "log_exposures": True, "categorical": "RIDRETH1"}
        return mh.load(table, covariates=covariates, **shared, **roles)

    table = pd.read_csv(folder / "real_nhanes_matched.csv")
    sets = adults(table, ["RIDAGEYR"], outcome="case", matched="set")
    exact = answers("matched")["real_nhanes"]["fits"]["exact"]
    assert_same_fit(mh.fit("glm", sets).model, exact, [*METALS, *sets.covariate_names])

    table = mh.read(public_data / "nhanes_urine_metals_mortality.csv")
    table["status"] = table["MORTSTAT"] * np.where(table["UCOD_LEADING"] == 1, 1, 2)
    roles = {"time": "PERMTH_EXM", "event": "status", "case": 1, "competing": 2}
    deaths = adults(
        table, ["RIDAGEYR", "RIAGENDR"], subset="RIDAGEYR >= 20 and ELIGSTAT == 1", **roles
    )
    real = answers("competing")["real_nhanes"]
    for method, fit in ("cox", "cause_1"), ("fine_gray", "crr"):
        terms = [*METALS, *deaths.covariate_names]
        assert_same_fit(mh.fit(method, deaths).model, real["fits"][fit], terms)
    incidence = real["cumulative_incidence"]["cause_specific_breslow"]
    at = {"RIDRETH1": 1, "RIAGENDR": 2}
    found = mixture_effect(mh.fit("cox", deaths, ties="breslow"), time=real["times"], at=at)
    np.testing.assert_allclose(
        found.sel(scale="incidence_difference", stat="estimate"),
        np.subtract(incidence["all_75"], incidence["all_25"]),
        atol=1e-6,
    )


def test_a_pair_is_a_logistic_regression_on_its_difference_and_curves_are_odds_ratios():
    data = load("matched_pairs", exposures="x1", covariates=())
    gap = np.bincount(data.matched, data.exposures[:, 0] * (2 * data.outcome - 1))
    fit = mh.fit("glm", data)
    (slope,) = fit.model.coefficients
    assert gap @ (1 / (1 + np.exp(slope * gap))) == pytest.approx(0, abs=1e-8)
    found = fit.effects()
    values = found["exposure_value"].squeeze()
    expected = (values / values.sel(quantile=0.5)) ** slope
    np.testing.assert_allclose(found["curve"].sel(stat="estimate").squeeze(), expected)
    assert found["scale"].values.tolist() == ["odds_ratio"]


def test_sets_stay_whole_in_folds_splits_and_resamples():
    data = load("matched_sets")
    context = Context(np.random.default_rng(0), data, default_registry())
    for drawn in context.folds(5), context.holdout(0.3), next(context.resamples(1)):
        assert (pd.Series(drawn).groupby(data.matched).nunique() == 1).all() and drawn.std()
    copied = data.reweighted(np.full(len(data), 2), copies=True)
    assert len(np.unique(copied.matched)) == 500


def test_sets_without_a_case_or_a_control_are_counted_and_matching_factors_left_out():
    table = table_of("matched_pairs").assign(sex=lambda t: t["set"] % 2)
    table.loc[(table["set"] <= 3) & (table["case"] == 1), "x1"] = np.nan
    table.loc[table["set"] == 9, "case"] = 1
    data = load("matched_pairs", table, modifier="sex")
    assert data.flow()["dropped"].iloc[-2:].to_dict() == {
        "In a matched set without a case (3 sets)": 3,
        "In a matched set without a control (1 sets)": 2,
    }
    fit = mh.fit("glm", data)
    np.testing.assert_allclose(
        mixture_effect(fit), mixture_effect(mh.fit("glm", load("matched_pairs", table)))
    )
    assert np.isfinite(fit.effects()["mixture_modification_p"]).all()


@pytest.mark.parametrize("option", ["strata", "clusters"])
@pytest.mark.parametrize("name", ["matched_pairs", "matched_sets"])
def test_matched_sets_under_another_name_are_refused_unless_the_user_insists(name, option):
    with pytest.raises(mh.MixhubError, match="matched='set' instead"):
        load(name, matched=None, **{option: "set"})
    assert load(name, matched=False, **{option: "set"}).reload().matched is None
    shuffled = table_of(name).assign(set=lambda t: np.random.default_rng(0).permutation(t["set"]))
    assert load(name, shuffled, matched=None, **{option: "set"}).design.is_complex


@pytest.mark.parametrize(
    ("name", "cell", "options", "message"),
    [
        ("matched_pairs", {"set": np.nan, "case": 1}, {}, "row 5.*case is in no set"),
        ("matched_pairs", {"w": 2}, {"weights": "w"}, "row 5.*same matched set"),
        ("matched_pairs", {}, {"outcome": "age", "covariates": ()}, "cases and controls"),
        ("case_cohort", {"subcohort": np.nan}, {}, "row 5.*flag"),
        ("case_cohort", {}, {"weights": "w"}, "no weights="),
        ("competing", {}, {"competing": [1, 2]}, "only one of case= and competing="),
        ("competing", {}, {"competing": 3}, "No row has competing=3"),
    ],
)
def test_a_wrong_shape_is_refused(name, cell, options, message):
    table = table_of(name).assign(w=1)
    for column, value in cell.items():
        table[column] = table[column].mask(table.index == 5, value)
    with pytest.raises(mh.MixhubError, match=message):
        load(name, table, **options)


def test_the_listing_says_who_takes_matched_sets_and_the_rest_decline():
    takers = mh.methods()["designs"].str.contains("matched")
    assert takers.sum() >= 15 and not takers["forest"]
    with pytest.raises(mh.NotApplicable, match=r"matched sets.*glm"):
        mh.fit("forest", load("matched_pairs"))


@pytest.mark.parametrize("method", ["enet", "spike_slab"])
def test_intervals_after_shrinkage_have_the_exact_likelihood(method):
    """Efron's approximation would lose a quarter of the effect in these sets."""
    data = simulate(np.random.default_rng(0), design="several_cases", n=1000).data
    exact = mixture_effect(mh.fit("glm", data)).sel(scale="odds_ratio", stat="estimate")
    own = mixture_effect(mh.fit(method, data, seed=1)).sel(scale="odds_ratio")
    assert abs(np.log(own.sel(stat="estimate") / exact)) < own.sel(stat="se")


def test_designs_that_hide_the_risk_give_only_hazard_ratios():
    table = table_of("start_stop")
    table.loc[0, "event"] = 1  # This person is followed further.
    for data in load("case_cohort"), load("start_stop", table):
        fit = mh.fit("cox", data)
        found = fit.effects()
        assert found["scale"].values.tolist() == ["hazard_ratio"] and "survival_curve" not in found
        with pytest.raises(mh.MixhubError, match="average=True"):
            fit.effects(average=True)


def test_percentiles_stay_the_subcohorts_in_splits():
    data = load("case_cohort")
    ((training, _),) = data.split(np.arange(len(data)) % 3 == 0, np.random.default_rng(0))
    medians = np.median(training.exposures[training.subcohort], axis=0)
    np.testing.assert_allclose(training.percentiles(0.5)[0], medians)


@pytest.mark.parametrize("method", ["cox", "fine_gray"])
def test_the_incidences_sandwich_is_the_infinitesimal_jackknife(method):
    data = load(
        "competing", table_of("competing").assign(site=lambda t: t.index % 12), clusters="site"
    )

    def difference(weights, **options):
        fit = mh.fit(method, attrs.evolve(data, weights=weights))
        return mixture_effect(fit, time=7, **options).sel(scale="incidence_difference")

    own = difference(data.weights)
    nudged = [difference(1 + 1e-5 * (data.unit == k), intervals=False) for k in range(12)]
    slopes = np.array([(each - own).sel(stat="estimate") / 1e-5 for each in nudged])
    assert own.sel(stat="se") == pytest.approx(np.sqrt(12 / 11 * slopes @ slopes), rel=0.01)


def test_rare_causes_share_a_fit_and_too_few_cost_only_the_incidence():
    table = table_of("competing")
    other = table.index[table["status"] == 2]
    table.loc[other[:90], "status"], table.loc[other[90:95], "status"] = 3, 4
    causes = competing_causes(load("competing", table, competing=[2, 3, 4]))
    assert [each.outcome.sum() for each in causes] == [95, 130]
    fit = mh.fit("cox", load("competing", table, competing=4))
    found = mixture_effect(fit).sel(stat="lower")
    assert np.isfinite(found.sel(scale="hazard_ratio"))
    assert np.isnan(found.sel(scale="incidence_difference")) and "no incidence" in fit.notes[-1]


@pytest.mark.parametrize("name", ["matched_sets", "start_stop", "case_cohort", "competing"])
def test_advice_plants_an_effect_that_the_design_recovers(name):
    method = "glm" if name == "matched_sets" else "cox"
    data = load(name)
    rng = np.random.default_rng(0)

    def predictor(rows):
        return 0.5 * rows.exposures[:, 0]

    planted = [
        attrs.evolve(data, **data.outcome_kind.plant(data, predictor, rng).fields)
        for _ in range(30)
    ]
    models = [mh.fit(method, each).model for each in planted]
    slopes = np.array([model.coefficients[model.names.index("x1")] for model in models])
    assert abs(slopes.mean() - 0.5) < 0.03 + 3 * slopes.std() / np.sqrt(30)


def test_a_report_of_competing_risks_shows_incidence_and_never_survival(tmp_path):
    result = mh.compare(
        load("competing"), ["cox", "fine_gray"], splits=2, seed=1, workers=1, progress=False
    )
    assert np.isfinite(result["performance"].sel(metric="brier")).all()
    mh.report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "cause-specific hazard ratio" in page and "Cumulative incidence" in page
    assert "survival at time" not in page and "difference in survival" not in page


def test_a_level_whose_cases_are_all_outside_the_subcohort_can_be_typical():
    table = table_of("case_cohort")
    member, case = table["subcohort"] == 1, table["event"] == 1
    table["town"] = np.where((table.index % 20 == 0) | (member & case), "small", "large")
    data = load("case_cohort", table, covariates=["town"])
    ((training, _),) = data.split(np.arange(len(data)) % 3 == 0, np.random.default_rng(0))
    for each in data, training:
        assert (each.covariate_names, each.typical.tolist()) == (("town[small]",), [0])
