import json

import attrs
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import mixhub as mh
from mixhub.harness.study import monte_carlo
from mixhub.harness.study.measures import score_estimates
from mixhub.numerics import QuantileScores, Terms, fit_basis

QUARTILE = stats.norm.ppf(0.75)


def study(scenario, methods, **options):
    return mh.study(scenario, methods, **{"replicates": 2, "workers": 1, "cache": False} | options)


def summary(result, stat="estimate"):
    return result["summary"][0].sel(stat=stat).to_series()


def normal(scenario):
    """The scenario with the standard normal's own percentiles."""

    def simulate(rng, product=0.0):
        found = scenario.simulate(rng, product=product)
        truth = attrs.evolve(found.truth, percentiles=lambda p: stats.norm.ppf(p)[:, None])
        return attrs.evolve(found, truth=truth)

    return attrs.evolve(scenario, simulate=simulate)


@pytest.fixture
def ranks(offer):
    def fit(data):
        return fit_basis(Terms(QuantileScores.of(data, 4)), data)

    offer("ranks", fit, {"ranks", "gradient"})


def hazards(rng, n=300, shape=0.0):
    """Weibull times whose shape depends on ``a``, so that hazards need not be proportional."""
    x = rng.standard_normal((n, 2))

    def power(x):
        return np.exp(shape * x[:, :1])

    failure = (rng.exponential(size=(n, 1)) / np.exp(0.5 * x[:, :1])) ** (1 / power(x))
    end = rng.uniform(0, 4, n)
    table = pd.DataFrame(x, columns=["a", "b"])
    table = table.assign(time=np.minimum(failure[:, 0], end), event=failure[:, 0] <= end)
    truth = mh.Truth(
        exposures=["a"],
        survival=lambda rows, t: np.exp(
            -(t ** power(rows.exposures)) * np.exp(0.5 * rows.exposures[:, :1])
        ),
        percentiles=lambda levels: stats.norm.ppf(levels)[:, None],
    )
    data = mh.load(table, time="time", event="event", exposures=["a", "b"])
    return mh.Simulation(data, truth, effects={"time": 1.5})


def test_true_contrasts_have_their_closed_forms(linear):
    truth = study(normal(linear), "glm", product=0.2)["truth"][0, 0].to_series()
    expected = {"mixture": 0.3 * QUARTILE, "a": 0.6 * QUARTILE, "b": -0.3 * QUARTILE, "c": 0}
    expected |= {"a:b": 0.8 * QUARTILE**2, "a:c": 0, "b:c": 0}
    assert truth.to_dict() == pytest.approx(expected)


def test_true_survival_contrasts_have_their_closed_forms():
    truth = study(mh.Scenario("hazards", hazards), "cox", shape=0.3)["truth"][0, 0].to_series()
    a = np.array([-QUARTILE, QUARTILE])
    power, rate = np.exp(0.3 * a), np.exp(0.5 * a)
    cumulative = rate * 1.5**power
    assert truth["mixture"] == pytest.approx((power * cumulative)[1] / (power * cumulative)[0])
    assert truth["a (survival_difference)"] == pytest.approx(np.diff(np.exp(-cumulative))[0])
    times = stats.weibull_min(power, scale=rate ** (-1 / power))
    restricted = times.sf(np.linspace(0, 1.5, 100_001)[:, None]).mean(axis=0) * 1.5
    assert truth["a (rmst_difference)"] == pytest.approx(np.diff(restricted)[0], abs=1e-4)
    assert (truth["b"], truth["a:b"]) == (1, 1)


def test_rank_methods_are_scored_against_the_quantile_score_contrast(linear, ranks, registry):
    large = attrs.evolve(linear, population={"n": 100_000})
    result = study(large, ["ranks", "glm"], registry=registry)
    # The slope of a standard normal on its quartile score, over two steps of the score.
    step = stats.norm.pdf([-QUARTILE, 0, QUARTILE]).sum() / 1.25
    expected = [0.3 * 2 * step, 0.3 * 2 * QUARTILE]
    np.testing.assert_allclose(result["truth"].sel(estimand="a")[:, 0], expected, rtol=0.01)
    assert result["contrast"].values.tolist() == ["ranks", "values"]


def test_rank_truth_for_survival_needs_no_population(ranks, registry):
    options = {"registry": registry, "replicates": 4, "n": 3000}
    sampled = study(mh.Scenario("hazards", hazards, population={"n": 60_000}), "ranks", **options)
    expected = study(mh.Scenario("hazards", hazards), "ranks", **options)
    names = ["a", "a (survival_difference)", "a (rmst_difference)"]
    truths = (each["truth"].sel(estimand=names).mean("replicate") for each in (expected, sampled))
    np.testing.assert_allclose(*truths, rtol=0.04)


def test_estimates_are_those_of_effects(linear):
    drawn = []

    def simulate(rng):
        drawn.append(linear.simulate(rng))
        return drawn[-1]

    result = study(mh.Scenario("kept", simulate), "glm", replicates=1, high=0.9)
    effects = mh.fit("glm", drawn[0].data).effects(high=0.9)
    expected = np.vstack(
        [effects["mixture"], effects["single"][:, 0], effects["interaction"][:, 0]]
    )
    np.testing.assert_allclose(result["estimate"][0, 0].sel(stat=effects["stat"]), expected)
    curve = effects["curve"].sel(stat="estimate").values
    values, slopes = effects["exposure_value"].values, np.array([0.3, -0.15, 0])
    true = slopes @ values[:, 9] + slopes[:, None] * (values - values[:, 9:10])
    assert summary(result)["mise"] == pytest.approx(np.mean((curve - true) ** 2))


def test_least_squares_has_its_known_operating_characteristics(linear):
    result = study(linear, "glm", replicates=300, test=200)
    found, error = summary(result), summary(result, "mcse")
    se = 2 * QUARTILE * np.sqrt(3 / 195)
    power = stats.norm.sf(1.97 - 0.3 * QUARTILE / se) + stats.norm.cdf(-1.97 - 0.3 * QUARTILE / se)
    expected = {"bias": 0, "spread": se, "rmse": se, "coverage": 0.95, "power": power}
    expected |= {"single_level": 0.05, "single_coverage": 0.95, "excess_error": 4 / 195}
    for metric, value in (expected | {"mse": 1 + 4 / 195}).items():
        assert found[metric] == pytest.approx(value, abs=3 * error[metric]), metric
    assert error["bias"] == pytest.approx(se / np.sqrt(300), rel=0.15)
    assert error["spread"] == pytest.approx(se / np.sqrt(600), rel=0.25)
    assert (summary(result, "n_usable")["level"], found["pair_withheld"]) == (0, 1)
    rejection = result["rejection"][0].sel(stat="estimate")
    assert rejection.sel(test="c") == pytest.approx(found["single_level"])


def test_selection_measures_by_hand(linear, picker, registry):
    picker("picks", [0, 1, 1], [1, 1, 1])
    picker("nothing", [0, 0, 0])
    result = study(linear, ["picks", "nothing"], slope=2, product=0.2, registry=registry)
    expected = {"sensitivity": 0.5, "specificity": 0, "fdr": 0.5, "fpr": 1, "n_incorrect": 1}
    expected |= {"n_correct": 1, "n_correct_harmful": 0, "sensitivity_harmful": 0.5}
    expected |= {"pair_sensitivity": 1, "pair_specificity": 0, "pair_fdr": 2 / 3}
    assert summary(result)[list(expected)].to_dict() == pytest.approx(expected)
    nothing = result["summary"][1].sel(stat="estimate").to_series()
    assert nothing[["fdr", "specificity"]].tolist() == [0, 1]
    assert np.isnan(nothing["pair_fdr"])
    assert result["quartiles"][0].sel(metric="n_correct").values.tolist() == [1, 1, 1]


def test_weights_tests_and_parameters_come_from_the_summary(linear, picker, registry):
    def reported():
        found = mh.parameter_table(["index"], 1.0, 0.25)
        found["weight"] = xr.DataArray([0.9, -0.07, 0.03], {"exposure": ["a", "b", "c"]})
        return found.assign(permutation_p_value=((), 0.2, {"test": "permutation"}))

    def simulate(rng):
        found = linear.simulate(rng)
        return attrs.evolve(found, truth=attrs.evolve(found.truth, parameters={"index": 1.2}))

    picker("index", [1, 1, 0], summary=reported)
    result = study(mh.Scenario("index", simulate), "index", registry=registry).isel(model=0)
    roc = result["roc"].sel(stat="estimate", threshold=[0.01, 0.05, 0.1])
    assert roc.values.tolist() == [[1, 1], [0, 1], [0, 0.5]]
    rejection = result["rejection"].sel(stat="estimate").to_series().to_dict()
    assert rejection == {"index": 1, "permutation": 0}
    index = result["calibration"].sel(estimand="index", stat="estimate").to_series()
    assert index[["bias", "coverage"]].tolist() == pytest.approx([-0.2, 1])


def test_failed_fits_and_missing_intervals_are_not_misses(linear, offer, registry):
    def fit(data):
        return fit_basis(Terms(mh.numerics.Linear.of(data)), data) if data.outcome[0] > 0 else 1 / 0

    offer("moody", fit, "gradient")
    result = study(linear, ["moody", "glm"], replicates=12, registry=registry)
    fitted = result["status"][0] == "ok"
    assert 0 < fitted.sum() < 12
    assert summary(result, "n_usable")["coverage"] == fitted.sum()
    xr.testing.assert_equal(*(each[fitted].drop_vars("model") for each in result["estimate"]))
    assert "replicates gave no fit. ZeroDivisionError" in result["notes"].values[0]

    estimate = np.array([[[2, 1, 1.5, 3]], [[2, 1, 0.5, 1.5]], [[2, np.nan, np.nan, np.nan]]])
    estimate = np.dstack([estimate, np.full((3, 1, 2), np.nan)])  # No p value, and not shrunken.
    scored = score_estimates(estimate, np.full((3, 1), 2.0), np.zeros((3, 1)), np.array([True]))
    assert monte_carlo.mean(scored["coverage"])[0].tolist() == [0.5, 0.5, 2]
    np.testing.assert_array_equal(scored["power"][:, 0], [1, 0, np.nan])
    assert scored["withheld"][:, 0].tolist() == [0, 0, 1]


@pytest.mark.parametrize("rule", ["mean", "median", "spread", "root_mean_square"])
def test_monte_carlo_errors_match_the_spread_between_studies(rule):
    rng = np.random.default_rng(0)
    values = np.where(rng.random((400, 2000)) < 0.1, np.nan, rng.laplace(1, 1, (400, 2000)) ** 2)
    estimate, error, _ = getattr(monte_carlo, rule)(values).T
    assert np.sqrt(np.mean(error**2)) == pytest.approx(estimate.std(), rel=0.15)


def test_more_replicates_extend_the_same_ones_and_results_can_be_saved(linear, tmp_path):
    few, more = study(linear, "glm", n=50), study(linear, ["cox", "glm"], replicates=3, n=50)
    np.testing.assert_array_equal(few["estimate"][0], more["estimate"][1, :2])
    assert not few["estimate"].equals(study(linear, "glm", n=50, seed=1)["estimate"])
    assert json.loads(few.attrs["options"])["parameters"] == {"n": 50}
    for result in more, study(linear, "glm", estimands=[], intervals=False):
        mh.save(result, tmp_path / "study.nc")
        xr.testing.assert_identical(mh.open(tmp_path / "study.nc"), result)


def test_plugins_declare_scenarios(linear, offer, registry):
    offer("none", lambda: None, scenarios=lambda: [linear])
    assert mh.scenarios(registry).loc["linear", "parameters"].startswith("n=200, slope=0.3")
    assert study("linear", "glm", registry=registry).attrs["rows"] == 200
    with pytest.raises(mh.MixhubError, match="Did you mean 'linear'"):
        study("liner", "glm", registry=registry)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"slop": 1}, "Did you mean 'slope'"),
        ({"n": "many"}, "failed with n='many'"),
        ({"replicates": 0}, "replicates must be"),
        ({"estimands": ["surface"]}, "does not score 'surface'"),
        ({"cache": 3}, "cache must be"),
    ],
)
def test_bad_options_are_named(linear, options, message):
    with pytest.raises(mh.MixhubError, match=message):
        study(linear, "glm", **options)


def test_faults_in_a_scenario_are_named(data):
    for simulate, message in [
        (lambda rng: data, "must return mixhub.Simulation"),
        (lambda rng: mh.Simulation(data, mh.Truth(exposures=["x9"])), "names 'x9'"),
        (lambda rng: mh.Simulation(data, mh.Truth(mean=lambda rows: rows.exposures)), "shape"),
        (lambda rng, needed: None, "needs its parameter 'needed'"),
    ]:
        with pytest.raises(mh.MixhubError, match=message):
            study(mh.Scenario("faulty", simulate), "glm")


def test_the_reported_estimate_is_scored_with_or_without_intervals(linear):
    methods = [mh.method("lasso", penalty=100), "glm"]
    options = {"replicates": 3, "estimands": ["mixture"], "workers": 1, "cache": False}
    for intervals in True, False:
        result = mh.study(linear, methods, intervals=intervals, **options)
        lasso, glm = result["summary"].sel(stat="estimate").to_pandas().T.to_dict().values()
        assert lasso["bias"] == pytest.approx(glm["bias"]) and np.isnan(glm["shrunken_bias"])
        assert lasso["shrunken_bias"] == pytest.approx(-result["truth"][0, :, 0].mean().item())
