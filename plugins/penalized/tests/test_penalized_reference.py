"""Agreement with glmnet and gglasso."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mixhub as mh
from helpers import load_glm_table

GLMNET, GGLASSO, COX = (
    json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())
    for name in ("glmnet", "gglasso", "glmnet_cox")
)
EXPOSURES = [f"x{j}" for j in range(1, 11)]
FAMILIES = {"a": EXPOSURES[:4], "b": EXPOSURES[4:7], "c": EXPOSURES[7:]}
R_NAMES = {
    "(intercept)": "intercept",
    "cat3[b]": "cat3b",
    "cat3[c]": "cat3c",
    "smoke[former]": "smokeformer",
    "smoke[current]": "smokecurrent",
}


def arranged(model, values, names):
    """Our ``values [..., column]`` in the peer's order."""
    ours = [R_NAMES.get(name, name) for name in model.names]
    assert sorted(ours) == sorted(names)
    return np.asarray(values)[..., [ours.index(name) for name in names]]


def glmnet_fit(name, table, **options):
    case = GLMNET["cases"][name]
    data = load_glm_table(table, case["outcome"], exposures=EXPOSURES, weights=case["weights"])
    method = "enet" if case["alpha"] < 1 else "lasso"
    if "pilot_ridge" in case:
        method, options = (
            "adaptive_lasso",
            options | {"pilot_penalty": 0.1, "pilot_per_fold": False},
        )
    method += "_mi" * (case["design"] == "MI")
    return mh.fit(method, data, folds=table["fold"], center=False, **options)


def assert_same_fit(name, fit, expected, new_table):
    design = GLMNET["cases"][name]["design"]
    names, model = GLMNET["coef_names"][design], fit.model
    sd = arranged(model, model.gradient(fit.data).std(axis=0), names)
    found = arranged(model, model.coefficients, names)
    tolerance = 1e-5 if design == "M" else 2e-4
    assert_allclose(found * sd, np.array(expected["coef"]) * sd, rtol=0, atol=tolerance)
    assert_allclose(fit.score(new_table), expected["link_new"], rtol=0, atol=10 * tolerance)
    chosen = fit.select()
    selected = [*chosen["exposure"].values[chosen["selected"] == 1]]
    if design == "MI":
        selected += [*chosen["pair"].values[chosen["pair_selected"] == 1]]
    assert selected == np.atleast_1d(expected["selected"]).tolist()


@pytest.mark.parametrize("name", GLMNET["cases"])
def test_glmnet_coefficients_at_a_fixed_penalty(name, glm_table, new_table):
    case, scale = GLMNET["cases"][name], 1.0
    if "pilot_ridge" in case:
        # Adaptive weights are divided by their sum, which magnifies the peer's convergence error
        # in its smallest pilot coefficient. Compare at the same share of the largest penalty.
        scale = glmnet_fit(name, glm_table).model.path["penalty"].item(0) / case["lambda_path"][0]
        assert scale == pytest.approx(1, abs=1e-3)
    for expected in case["fits"]:
        fit = glmnet_fit(name, glm_table, penalty=scale * expected["lambda"])
        assert_same_fit(name, fit, expected, new_table)


@pytest.mark.parametrize("name", GLMNET["cases"])
def test_glmnet_cross_validation_curve(name, glm_table):
    case = GLMNET["cases"][name]
    path = glmnet_fit(name, glm_table, penalty=case["lambda_path"], tolerance=1e-11).model.path
    tolerance = 1e-5 if case["design"] == "M" else 1e-3
    assert_allclose(path["cv_deviance"], case["cv"]["cvm"], rtol=0, atol=tolerance)
    assert_allclose(path["cv_se"], case["cv"]["cvsd"], rtol=0, atol=tolerance)


@pytest.mark.parametrize("rule", ["min", "1se"])
@pytest.mark.parametrize("name", GLMNET["cases"])
def test_default_search_chooses_glmnets_penalty(name, rule, glm_table):
    case, model = GLMNET["cases"][name], glmnet_fit(name, glm_table, rule=rule).model
    grid = model.path["penalty"].to_numpy()[: len(case["lambda_path"])]
    expected = np.array(case["lambda_path"][: len(grid)])
    if "pilot_ridge" in case:
        assert_allclose(grid / grid[0], expected / expected[0], rtol=1e-6)
    else:
        assert_allclose(grid, expected, rtol=1e-6)
    assert model.penalty == grid[case["cv"][f"at_{rule}"]["index"] - 1]


@pytest.mark.parametrize("name", [name for name in GLMNET["cases"] if "adaptive" in name])
def test_glmnet_ridge_pilot(name, glm_table):
    model = glmnet_fit(name.replace("adaptive", "enet"), glm_table, alpha=0, penalty=0.1).model
    case = GLMNET["cases"][name]
    found = arranged(model, model.coefficients, GLMNET["coef_names"][case["design"]])
    tolerance = 1e-5 if case["design"] == "M" else 2e-4
    assert_allclose(found, case["pilot_ridge"]["coef"], rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", GGLASSO["cases"])
def test_gglasso(name, glm_table):
    case = GGLASSO["cases"][name]
    columns = glm_table[[*EXPOSURES, "age", "sex"]].assign(
        cat3b=1.0 * (glm_table["cat3"] == "b"), cat3c=1.0 * (glm_table["cat3"] == "c")
    )
    table = ((columns - columns.mean()) / columns.std()).join(glm_table[["y", "yb"]])
    data = mh.load(
        table,
        outcome="y" if case["loss"] == "ls" else "yb",
        exposures=EXPOSURES,
        groups=FAMILIES,
        covariates=["age", "sex", "cat3b", "cat3c"] if "cov" in name else [],
    )
    method = "group_lasso" + "_mi" * name.startswith("MI")
    options = {"standardize": False, "folds": glm_table["fold"]}
    group = np.array(case["group"])
    for expected in case["fits"]:
        model = mh.fit(method, data, penalty=expected["lambda"], **options).model
        found, eta = arranged(model, model.coefficients, case["coef_names"]), model.predict(data)
        assert_allclose(found, expected["coef"], rtol=0, atol=1e-5)
        norms = np.sqrt(np.bincount(group - 1, found[1:] ** 2))
        assert_array_equal(np.flatnonzero(norms) + 1, np.atleast_1d(expected["selected_groups"]))
        y = data.outcome
        loss = (y - eta) ** 2 / 2 if case["loss"] == "ls" else np.logaddexp(0, eta) - y * eta
        objective = loss.mean() + expected["lambda"] * norms @ case["group_factor"]
        assert objective == pytest.approx(expected["objective"], abs=1e-9)

    options |= {"n_penalties": 20, "penalty_ratio": 0.02, "tolerance": 1e-9}
    model = mh.fit(method, data, **options).model
    assert_allclose(model.path["penalty"], case["lambda_path"], rtol=1e-5)
    assert_allclose(model.path["cv_deviance"], case["cv"]["cvm"], rtol=0, atol=1e-4)
    assert model.penalty == pytest.approx(case["cv"]["lambda_min"], rel=1e-5)


def cox_fit(table, arguments, **options):
    timing = {"entry": "entry", "baseline_strata": "stratum"}
    data = mh.load(
        table,
        time="time",
        event="event",
        exposures=["x*"],
        covariates=["age", "sex", "smoke"],
        weights=arguments.get("weights"),
        **(timing if arguments.get("entry_and_strata") else {}),
    )
    method = "enet_mi" if "x1:x2" in arguments["columns"] else "enet"
    standardize = arguments.get("standardize", True)
    return mh.fit(
        method, data, ties=arguments["cox.ties"], standardize=standardize, center=False, **options
    )


@pytest.mark.parametrize("name", COX["fits"])
def test_cox_glmnet_coefficients(name, cohort_table):
    arguments = COX["fits"][name]["arguments"]
    by_penalty = zip(arguments["lambda"], COX["fits"][name]["coef_by_lambda"], strict=True)
    for penalty, expected in by_penalty:
        model = cox_fit(cohort_table, arguments, alpha=arguments["alpha"], penalty=penalty).model
        found = arranged(model, model.coefficients, arguments["columns"])
        assert_allclose(found, expected, rtol=0, atol=1e-5)
        assert_array_equal(found == 0, np.array(expected) == 0)


@pytest.mark.parametrize("name", ["main", "interactions"])
def test_cox_glmnet_cross_validation_over_alpha(name, cohort_table):
    case = COX["cv"][name]
    options = {
        "alpha": [each["alpha"] for each in case["by_alpha"]],
        "penalty": case["arguments"]["lambda"],
        "folds": cohort_table["fold"],
    }
    model = cox_fit(cohort_table, case["arguments"], tolerance=1e-11, **options).model
    for each in case["by_alpha"]:
        path = model.path_at(each["alpha"])
        assert_allclose(path["cv_deviance"], each["cvm"], rtol=0, atol=1e-5)
        assert_allclose(path["cv_se"], each["cvsd"], rtol=0, atol=1e-5)
    fit = cox_fit(cohort_table, case["arguments"], **options)
    assert (fit.model.alpha, fit.model.penalty) == (case["best"]["alpha"], case["best"]["lambda"])
    mixture = fit.effects(time=17.3)["mixture"].sel(stat="shrunken")
    expected = case["best"]["estimands"]["mixture"]
    assert mixture.sel(scale="hazard_ratio") == pytest.approx(expected["hr"], abs=1e-5)


def test_efron_cross_validation_chooses_as_glmnet_does(cohort_table):
    """glmnet scores an Efron fit by Breslow's deviance, so the curves themselves differ."""
    case = COX["cv"]["main_efron"]
    alphas, grid = [each["alpha"] for each in case["by_alpha"]], case["arguments"]["lambda"]
    options = {"alpha": alphas, "penalty": grid, "folds": cohort_table["fold"]}
    model = cox_fit(cohort_table, case["arguments"], **options).model
    assert (model.alpha, model.penalty) == (case["best"]["alpha"], case["best"]["lambda"])


@pytest.mark.parametrize("case", COX["automatic_lambda_paths"], ids=lambda case: case["alpha"])
def test_cox_glmnet_automatic_grid(case, cohort_table):
    fit = cox_fit(cohort_table, COX["fits"]["enet"]["arguments"], alpha=case["alpha"], folds=2)
    grid = fit.model.path["penalty"][:30]
    assert_allclose(grid, case["lambda"][:30], rtol=1e-6)
