import numpy as np
import pytest
import xarray as xr

import mixhub as mh
from helpers import fit_lines
from mixhub.harness.study.planting import SHAPES, blinded, plant


def advise(data, methods="glm", **options):
    return mh.advise(data, methods, **{"replicates": 3, "seed": 1, "workers": 1} | options)


def test_advice_does_not_depend_on_whose_outcome_is_whose(glm_table):
    table = glm_table.assign(x1=glm_table["x1"].mask(glm_table.index % 9 == 0))
    shuffled = table.assign(y=np.random.default_rng(0).permutation(table["y"]))
    columns = {"outcome": "y", "exposures": ["x1", "x2"], "covariates": "age", "missing": "impute"}
    found = [advise(mh.load(each, **columns)).drop_vars("seconds") for each in (table, shuffled)]
    xr.testing.assert_equal(*found)
    assert (found[0]["failed"] == 0).all()


@pytest.mark.parametrize("shape", SHAPES[:-1])
def test_planted_effect_has_the_size_asked_for(data, shape):
    rng = np.random.default_rng(0)
    found = plant(blinded(data, rng), rng, shape, 0.2, 3)
    adjusting, mean = np.column_stack([np.ones(len(data)), data.covariates]), found.truth.mean(data)
    signal = np.var(mean - adjusting @ np.linalg.lstsq(adjusting, mean)[0])
    assert signal / (signal + data.outcome.var()) == pytest.approx(0.2)
    assert (len(found.truth.exposures), len(found.truth.pairs)) == (3, 2 * (shape == "interacting"))
    np.testing.assert_array_equal(found.data.exposures, data.exposures)


@pytest.mark.parametrize("kind", ["binary", "count", "survival"])
def test_other_outcomes_keep_their_frequency_and_their_truth(kind, glm_table, cohort_table):
    if kind == "survival":
        data = mh.load(cohort_table, time="time", event="event", exposures="x*", covariates="age")
    else:
        outcome = "yb" if kind == "binary" else "yc"
        data = mh.load(glm_table, outcome=outcome, kind=kind, exposures="x*", covariates="age")
    rng = np.random.default_rng(0)
    outcomes = [plant(blinded(data, rng), rng, "linear", 0.1, 2).data.outcome for _ in range(30)]
    assert np.mean(outcomes) == pytest.approx(data.outcome.mean(), rel=0.04)
    result = advise(data, "cox" if kind == "survival" else "glm", replicates=20).isel(model=0)
    bias = result["summary"].sel(metric="bias", shape="linear")
    assert abs(bias.sel(stat="estimate")) < 3 * bias.sel(stat="mcse")
    assert result["detectable"] > 1


def test_smallest_detectable_effect_has_80_percent_power(data):
    size = advise(data, replicates=30)["detectable_effect_size"].item()
    power = advise(data, replicates=150, effect_size=size, seed=2)["power"][0].to_series()
    assert power["linear"] == pytest.approx(0.8, abs=0.1)
    assert power["null"] == pytest.approx(0.05, abs=0.055)


def test_greedy_selector_and_narrow_interval_are_not_trusted(
    glm_table, offer, picker, registry, tmp_path
):
    def narrow(data):
        model = fit_lines(data)
        model.covariance[:] /= 50
        return model

    def careful(model, data):
        z = (model.coefficients / np.sqrt(model.covariance.diagonal()))[model.term_columns]
        return mh.selection(data, z > 3, z)

    data = mh.load(glm_table, outcome="y", exposures="x*")
    count = len(data.exposure_names)
    picker("greedy", [1] * count, [1] * len(data.pairs))
    offer("narrow", narrow, "gradient")
    offer("careful", fit_lines, "select", select=careful)
    methods = ["greedy", "narrow", "careful"]
    result = advise(data, methods, replicates=15, effect_size=0.2, registry=registry)
    assert result["recommended"].values.tolist()[:2] == ["careful", ""]
    assert not result["trusted"][:2].any()
    assert "Nearest is greedy" in result["advice"].sel(goal="interactions").item()
    mh.save(result, tmp_path / "advice.nc")
    xr.testing.assert_identical(mh.open(tmp_path / "advice.nc"), result)


@pytest.mark.parametrize("options", [{"effect_size": 5}, {"active": 9}, {"replicates": 1}])
def test_bad_options_are_named(data, options):
    with pytest.raises(mh.MixhubError, match=f"{next(iter(options))} must be"):
        advise(data, **options)


def test_advice_gives_its_monte_carlo_errors(data):
    result = advise(data, "glm", replicates=6, effect_size=0.01).sel(model="glm")
    power = result["power"].sel(shape=["linear", "nonlinear", "interacting"]).values
    expected = np.sqrt((power * (1 - power) / 5).sum()) / 3
    assert expected > 0 and result["benefit_mcse"].sel(goal="overall") == pytest.approx(expected)
    assert f"(Monte Carlo error {expected:.0%})" in result["advice"].sel(goal="overall").item()
