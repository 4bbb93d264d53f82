"""WQS against optimality conditions and known truth."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

import mixhub as mh
from mixhub.numerics import QuantileScores, Terms, nonnegative_quadratic
from mixhub.testing import check_method, example_data
from mixhub_wqs._weights import IndexProblem, Samples, fit_samples

CHEAP = {"holdouts": 4, "resamples": 5}


def simulate(mean, rows=600, exposures=6, seed=0, **roles):
    """Independent exposures; ``mean(scores, z)`` is the outcome before unit noise."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, exposures))).add_prefix("x")
    scores = (table.rank().to_numpy() - 1) * 4 // rows
    table["z"], table["w"] = rng.integers(2, size=rows), rng.uniform(0.5, 2, rows)
    table["y"] = mean(scores, table["z"].to_numpy()) + rng.normal(size=rows)
    return mh.load(table, outcome="y", exposures=["x*"], covariates=["z"], **roles)


def parameters(data, **options):
    return mh.fit("wqs", data, **({"seed": 1} | options)).summary()["parameters"].to_pandas()


def test_conformance():
    check_method("wqs", **CHEAP, quick=True)


@pytest.mark.parametrize("options", [{"direction": "both"}, {"pairs": True}, {"squared": True}])
def test_conformance_of_variants(options):
    check_method("wqs", kinds=["continuous", "survival"], **CHEAP, **options, quick=True)


@given(st.integers(0, 10**6), st.integers(1, 25), st.integers(1, 15), st.integers(0, 3))
def test_solver_agrees_with_scipy_even_with_more_columns_than_rows(seed, rows, bounded, free):
    rng = np.random.default_rng(seed)
    design, outcome = rng.normal(size=(rows, free + bounded)), rng.normal(size=rows)
    found = rng.random(free + bounded) * rng.integers(2, size=free + bounded)
    nonnegative_quadratic(design.T @ design, outcome @ design, free, found)
    best = optimize.nnls(np.hstack([design, -design[:, :free]]), outcome)[1]
    assert (found[free:] >= 0).all()
    assert np.linalg.norm(outcome - design @ found) == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("kind", mh.OUTCOMES)
@pytest.mark.parametrize("sign", [1, -1])
def test_constrained_fit_meets_the_optimality_conditions(kind, sign):
    data = example_data(kind)
    problem = IndexProblem.of(data, Terms(QuantileScores.of(data, 4)), "efron")
    (design, free), found = problem.oriented((sign,)), problem.fit((sign,)).coefficients[0]
    slope = problem.loss.derivatives(design @ found)[1] @ design
    assert_allclose(slope[found != 0], 0, atol=1e-6)
    assert (found[free:] >= 0).all() and (slope[found == 0] > -1e-6).all()


@pytest.mark.parametrize("kind", mh.OUTCOMES)
def test_resamples_fitted_together_are_as_if_each_were_alone(kind, monkeypatch):
    data = example_data(kind)
    problem = IndexProblem.of(data, Terms(QuantileScores.of(data, 4)), "efron")
    counts = np.random.default_rng(0).poisson(size=(6, len(data)))
    together = fit_samples(problem, (1,), counts)
    monkeypatch.setattr("mixhub_wqs._together._SMALL", 0)
    for sample, each in enumerate(counts):
        alone = fit_samples(problem, (1,), [each])
        assert_allclose(together.slopes[sample], alone.slopes[0], atol=1e-10)
        assert_allclose(together.t_squared[sample], alone.t_squared[0], rtol=1e-8)


def test_published_recipe_takes_a_plain_mean_of_the_significant_samples():
    slopes = np.array([[[2.0, 0.0]], [[1.0, 3.0]], [[0.0, 9.0]]])
    samples = Samples(slopes, np.array([[30.0], [4.0], [3.0]]), np.inf)
    assert_allclose(samples.average("significant"), [[0.625, 0.375]])
    config = mh.fit("wqs", simulate(lambda q, z: q[:, 0]), recipe="published").fits[0].config
    assert (config.threshold, config.alpha) == (0.05, 1)
    assert (config.holdouts, config.resamples, config.validation) == (1, 100, 0.5)
    assert config.averaging == "significant"


@pytest.mark.parametrize("sign", [1, -1])
def test_direction_weights_and_selection_are_recovered(sign):
    data = simulate(lambda q, z: sign * (0.7 * q[:, 0] + 0.3 * q[:, 1]), rows=2000)
    fit = mh.fit("wqs", data, seed=1, holdouts=10)
    summary = fit.summary()
    assert_allclose(summary["weight"], sign * np.array([0.7, 0.3, 0, 0, 0, 0]), atol=0.08)
    assert fit.select()["selected"].to_numpy().tolist() == [1, 1, 0, 0, 0, 0]
    assert (summary["weight_lower"] <= summary["weight"]).all()
    assert (summary["weight"] <= summary["weight_upper"]).all()


def test_two_indices_recover_opposite_effects_that_cancel():
    data = simulate(lambda q, z: q[:, 0] - q[:, 1], rows=2000)
    found = parameters(data, direction="both", **CHEAP)["estimate"]
    assert_allclose(found[["index", "index_positive", "index_negative"]], [0, 1, -1], atol=0.15)


def test_an_opposing_exposure_is_reported_and_does_not_widen_the_interval():
    data = simulate(lambda q, z: q[:, 0] - 0.8 * q[:, 1], rows=2000)
    fit = mh.fit("wqs", data, seed=1, **CHEAP)
    assert any("against the index's direction" in note for note in fit.notes)
    assert_allclose(parameters(data, **CHEAP), parameters(data, interval="holdout", **CHEAP))
    mixture = fit.effects()["mixture"][0].to_series()
    assert mixture["lower"] < 2 * (1 - 0.8) < mixture["upper"]


def test_no_exposure_is_selected_in_a_direction_that_none_takes():
    data = simulate(lambda q, z: q.sum(axis=1))
    fit = mh.fit("wqs", data, seed=1, direction="negative", **CHEAP)
    assert not fit.select()["selected"].any()
    assert "No exposure acts in the negative direction" in fit.notes[0]


def test_squared_and_modified_indices_recover_their_terms():
    def mean(q, z):
        index = (q[:, 0] + q[:, 1]) / 2
        return 2 * index + 0.5 * (index - 1.5) ** 2 + 0.7 * index * z

    found = parameters(simulate(mean, rows=4000), squared=True, modified_by="z", **CHEAP)
    assert_allclose(
        found.loc[["index", "index_squared", "index:z"], "estimate"], [2, 0.5, 0.7], 0.2
    )


def test_a_pair_is_found_and_screens_choose_the_pairs():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(800, 5)), columns=[*"abcde"])
    table["y"] = table["a"] + 2 * table["b"] * table["c"] + table["e"] / 2
    data = mh.load(table, outcome="y", exposures=[*"abcd"])
    paired = mh.method("wqs", pairs=True, threshold=0.15, **CHEAP)
    chosen = mh.fit(paired, data, seed=1).select()
    assert chosen["pair"][chosen["pair_selected"] == 1].to_numpy().tolist() == ["b:c"]
    screened = mh.fit(paired, data, seed=1, screen=paired).summary()
    assert np.count_nonzero(screened["pair_weight"].fillna(0)) == 1


@pytest.mark.parametrize("roles", [{}, {"weights": "w", "weighted_quantiles": False}])
def test_mixture_effect_has_the_interval_of_the_unconstrained_regression(roles):
    data = simulate(lambda q, z: q.mean(axis=1), **roles)
    fit = mh.fit("wqs", data, seed=1, **CHEAP)
    mixture, stats = fit.effects()["mixture"][0], ["estimate", "lower", "upper"]
    psi = mh.fit("qgcomp", data).summary()["parameters"].sel(term="psi", stat=stats)
    assert_allclose(mixture.sel(stat=stats), 2 * psi)
    index = fit.summary()["parameters"].sel(term="index").to_series()
    assert mixture.sel(stat="shrunken") == pytest.approx(2 * index["estimate"])
    # Past the unconstrained estimate, the nearer limit lies between its 90% and 95% limits.
    nearer = min(index["upper"] - psi[0], psi[0] - index["lower"])
    assert 1.64 / 1.96 <= nearer / (psi[2] - psi[0]) <= 1


def test_data_without_an_association_seldom_select():
    selecting = dict.fromkeys((0.05, 1), 0)
    for seed in range(40):
        data = simulate(lambda q, z: z, rows=200, seed=seed)
        for alpha in selecting:
            fit = mh.fit("wqs", data, seed=seed, alpha=alpha, holdouts=5, resamples=1)
            selecting[alpha] += bool(fit.select()["selected"].any())
    assert selecting[0.05] <= 4
    assert selecting[1] == 40


def test_the_default_threshold_is_an_equal_share():
    data = simulate(lambda q, z: q[:, :3] @ [0.6, 0.3, 0.1], rows=4000, exposures=4)
    for threshold, expected in (None, [1, 1, 0, 0]), (0.05, [1, 1, 1, 0]):
        fit = mh.fit("wqs", data, seed=1, threshold=threshold, **CHEAP)
        assert fit.select()["selected"].to_numpy().tolist() == expected


def test_each_of_two_indices_that_cancel_selects_by_its_own_test():
    data = simulate(lambda q, z: q[:, 0] - q[:, 1])
    found = mh.fit("wqs", data, seed=1, direction="both", **CHEAP).select()
    assert found["selected"].to_numpy().tolist() == [1, 1, 0, 0, 0, 0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("late_entry", [False, True])
def test_resamples_with_a_handful_of_events_do_not_stop_a_fit(late_entry):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(150, 4))).add_prefix("x")
    table = table.assign(age=rng.uniform(30, 70, 150), rare=rng.random(150) < 0.1)
    table = table.assign(end=table["age"] + rng.exponential(7, 150), died=rng.random(150) < 0.15)
    roles = {"entry": "age"} if late_entry else {}
    data = mh.load(table, time="end", event="died", exposures="x*", covariates="rare", **roles)
    index = parameters(data).loc["index"]
    assert -10 < index["lower"] < 0 < index["upper"] < 10


def test_the_p_value_agrees_with_the_interval_where_the_holdout_test_does_not():
    data = simulate(lambda scores, z: 0.2 * scores[:, 0], exposures=20)
    fit = mh.fit("wqs", data, seed=1, direction="positive")
    summary = fit.summary()
    index = summary["parameters"].sel(term="index").to_series()
    assert "holdout_p_value" in fit.notes[-1]
    assert index["lower"] < 0 < index["upper"]
    assert index["p_value"] > 0.05 > summary["holdout_p_value"]
    holdout = parameters(data, direction="positive", interval="holdout").loc["index"]
    assert fit.select()["selected"][0]
    assert holdout["lower"] > 0


def test_default_interval_covers_where_the_holdout_interval_is_biased():
    covered = {"covering": 0, "holdout": 0}
    for seed in range(30):
        data = simulate(lambda q, z: q[:, 0], rows=300, exposures=20, seed=seed)
        for interval in covered:
            model = mh.fit("wqs", data, seed=seed, interval=interval, **CHEAP).model
            covered[interval] += abs(model.by_holdout.mean() - 1) <= 1.96 * model.se[0]
    assert covered["covering"] >= 28
    assert covered["holdout"] <= 15


@pytest.mark.parametrize("roles", [{}, {"weights": "w"}])
def test_permutation_p_values_are_uniform_when_the_data_choose_the_direction(roles):
    options = {"holdouts": 1, "resamples": 1, "permutations": 99}
    nulls = (simulate(lambda q, z: z, rows=100, seed=seed, **roles) for seed in range(100))
    found = [
        mh.fit("wqs", data, seed=k, **options).model.p_value[0] for k, data in enumerate(nulls)
    ]
    assert stats.kstest(found, "uniform").pvalue > 0.01
    strong = parameters(simulate(lambda q, z: -q[:, 0], **roles), **options)
    assert strong.loc["index", "p_value"] == 1 / 100


def test_a_rare_category_without_cases_does_not_stop_a_fit(glm_table):
    table = glm_table.assign(rare=(glm_table["yb"] == 0) & (glm_table.index < 4)).astype(
        {"rare": int}
    )
    data = mh.load(table, outcome="yb", exposures=["x*"], covariates=["age", "rare"])
    assert parameters(data, **CHEAP).loc["index", "lower"] > 0


def test_more_exposures_than_rows_give_weights_but_no_effect_intervals():
    fit = mh.fit("wqs", simulate(lambda q, z: 3 * q[:, 0], rows=60, exposures=80), seed=1, **CHEAP)
    assert fit.summary()["weight"].idxmax() == "x0"
    assert "unconstrained model" in fit.effects(estimands=["mixture"])["interval"].item()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": "up"}, "direction"),
        ({"validation": 1.0}, "validation"),
        ({"validation": 0.002}, "cannot be validated"),
        ({"modified_by": "sex"}, "modified_by= names 'sex'"),
        ({"direction": "both", "squared": True}, "single index"),
        ({"training": [[0, 1]]}, "all 600 rows"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(mh.MixhubError, match=message):
        mh.fit("wqs", simulate(lambda q, z: z), **options)


def test_telomere_index_agrees_with_the_published_one(public_data):
    categories = ["race_cat", "edu_cat", "bmi_cat3"]
    data = mh.load(
        public_data / "nhanes_pops_telomere.csv",
        outcome="TELOMEAN",
        exposures=["*LA"],
        covariates=["age_cent", "age_sq", "male", "ln_lbxcot", "LBXWBCSI", "*PCT", *categories],
        categorical=categories,
        log_outcome=True,
    )
    summary = mh.fit("wqs", data, quantiles=10, seed=1).summary()
    # One split in the workshop gave 0.018621, with standard error 0.005262.
    assert summary["parameters"].sel(term="index", stat="estimate") == pytest.approx(
        0.0186, abs=0.005
    )
    published = {"LBXF08LA", "LBXF03LA", "LBXHXCLA", "LBXF05LA", "LBXPCBLA", "LBX099LA"}
    assert len(published & set(summary["weight"].to_series().nlargest(6).index)) >= 4
