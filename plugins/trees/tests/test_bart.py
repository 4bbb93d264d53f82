import json
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import special

import mixhub as mh
from mixhub.testing import check_method

R = json.loads((Path(__file__).parent / "reference" / "bart_survival.json").read_text())["fits"]
QUICK = {"trees": 50, "chains": 2, "iterations": 250, "burn_in": 100}
COLUMNS = {"exposures": ["x?"], "covariates": ["age", "sex", "smoke"]}


@pytest.fixture(scope="module")
def cohort(cohort_table):
    return mh.load(cohort_table, time="time", event="event", **COLUMNS)


def simulated(signal, *, binary=False, n=500):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n, 7)), columns=[*(f"x{j}" for j in range(1, 7)), "z"])
    table["x6"] = table.z + 0.3 * table.x6
    eta = signal(table) + 1.5 * table.z
    table["y"] = 1 * (rng.random(n) < special.expit(eta)) if binary else eta + rng.normal(size=n)
    return mh.load(table, outcome="y", exposures=["x?"], covariates=["z"]), eta.to_numpy()


def test_conformance():
    check_method("bart", trees=20, chains=2, iterations=100, burn_in=50, quick=True)


@pytest.mark.parametrize(
    ("options", "peers"),
    [
        (
            {"link": "probit", "trees": 50, "iterations": 2500},
            ["probit_50_trees", "dbarts_probit_50_trees"],
        ),
        ({}, ["logit_200_trees"]),
    ],
)
def test_matches_r_on_person_periods(cohort, options, peers):
    as_in_r = {"time_recipe": "published", "linear_covariates": False, "cut_spacing": "even"}
    fit = mh.fit("bart", cohort, seed=1, **as_in_r, **options)
    effects = fit.effects(time=17.3)
    ratio, difference = effects.mixture.sel(scale=["hazard_ratio", "survival_difference"])
    for peer in map(R.get, peers):
        log_hr, spd = (peer["estimands"]["mixture"][name] for name in ("log_hr", "spd"))
        estimate, se = ratio.sel(stat=["estimate", "se"]).values
        if peer["arguments"]["function"] != "lbart":  # It is biased; see the next test.
            assert np.log(estimate) == pytest.approx(log_hr["median"]["mean_over_seeds"], abs=0.25)
        assert se == pytest.approx(log_hr["sd"]["mean_over_seeds"], rel=0.25)
        estimate, se = difference.sel(stat=["estimate", "se"]).values
        assert estimate == pytest.approx(spd["median"]["mean_over_seeds"], abs=0.05)
        assert se == pytest.approx(spd["sd"]["mean_over_seeds"], rel=0.25)
        for name, curve in peer["curves_survival_posterior_mean"].items():
            ours = effects.curve.sel(exposure=name, stat="estimate")
            np.testing.assert_allclose(ours, curve, atol=0.07)


def test_logit_does_not_share_the_bias_of_lbart():
    # With 20 events in each group of 200, the log odds have posterior mean -2.22 and SD 0.24.
    # lbart of BART 2.9.10 gives -2.33 on these rows.
    table = pd.DataFrame({"x": np.arange(400) % 2, "y": 1 * (np.arange(400) < 40)})
    data = mh.load(table, outcome="y", exposures=["x"])
    draws = mh.fit("bart", data, seed=1, trees=20).model.predict_draws(data)[:, 0]
    assert draws.mean() == pytest.approx(special.digamma(20) - special.digamma(180), abs=0.025)
    assert draws.std() == pytest.approx(special.polygamma(1, [20, 180]).sum() ** 0.5, rel=0.08)


@pytest.mark.parametrize("binary", [False, True])
def test_recovers_a_curved_surface_and_selects_its_exposures(binary):
    data, truth = simulated(lambda t: 2 * np.sin(1.5 * t.x1) + 2 * (t.x2 > 0), binary=binary, n=800)
    fit = mh.fit("bart", data, seed=1, **QUICK)
    assert np.corrcoef(fit.score(), truth)[0, 1] > 0.9
    assert fit.select().selected.values.tolist() == [1, 1, 0, 0, 0, 0]


def test_selects_nothing_when_only_the_confounder_matters():
    fit = mh.fit("bart", simulated(lambda t: 0)[0], seed=1, sparse=True, **QUICK)
    assert not fit.select().selected.any()


def test_a_sparse_fit_predicts_what_its_splits_say():
    data = simulated(lambda t: t.x1)[0]
    model = mh.fit("bart", data, seed=1, sparse=True, **QUICK).model
    draws, (bins, linear) = model.draws, model.inputs(data)
    assert draws.counts[:, len(bins)].any()  # The column that divides nothing.
    expected = draws.constant.mean() + linear @ draws.coefficients.mean(axis=0)
    rows = {1: np.ones(len(data), bool)}
    for (minor, column, cut), jump in zip(draws.splits.tolist(), draws.jumps, strict=True):
        right = bins[column] > cut if column < len(bins) else np.zeros(len(data), bool)
        parent = minor // 2
        rows[2 * parent], rows[2 * parent + 1] = rows[parent] & ~right, rows[parent] & right
        expected += jump * rows[minor] / len(draws.constant)
    np.testing.assert_allclose(model.predict(data), expected, atol=1e-9)
    np.testing.assert_allclose(model.predict_draws(data).mean(axis=0), expected, atol=1e-9)


def test_residual_sd_matches_dbarts():
    as_in_r = {"trees": 50, "linear_covariates": False, "cut_spacing": "even"}
    summary = mh.fit("bart", simulated(lambda t: t.x1)[0], seed=1, **as_in_r).summary()
    residual_sd = summary.parameters.sel(term="residual_sd", stat="estimate").item()
    assert residual_sd == pytest.approx(0.922, abs=0.01)  # dbarts 0.9-33, 3,000 draws


def test_diagnostics_are_the_worst_over_contrasts():
    summary = mh.fit("bart", simulated(lambda t: t.x1)[0], seed=1, **QUICK).summary()
    assert summary.r_hat == max(summary.single_r_hat.max(), summary.mixture_r_hat) < 1.2
    assert summary.ess == min(summary.single_ess.min(), summary.mixture_ess) > 10


@pytest.mark.parametrize("size", [0.15, 3.0])
def test_a_line_of_any_size_is_covered_at_under_three_times_the_width_of_glm(size):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(500, 4))).add_prefix("x")
    table["y"] = size * (table.x0 + table.x1) + rng.normal(size=500)
    data = mh.load(table, outcome="y", exposures=["x?"])
    truth = size * np.diff(data.percentiles([0.25, 0.75]), axis=0)[0, :2].sum()

    def limits(*method, **options):
        effects = mh.fit(*method, data, seed=1, **options).effects(estimands=["mixture"])
        return effects["mixture"].sel(scale="difference", stat=["lower", "upper"]).values

    lower, upper = limits("bart", **QUICK)
    assert lower < truth < upper
    assert upper - lower < 3 * np.ptp(limits("glm"))
    assert upper - lower < np.ptp(limits("bart", linear_exposures=False, **QUICK))


def test_chains_are_extended_until_they_converge(monkeypatch):
    monkeypatch.setattr("mixhub_trees._bart._ITERATIONS", 20)
    fit = mh.fit("bart", simulated(lambda t: t.x1, n=100)[0], seed=1, trees=20)
    assert fit.converged
    assert fit.summary()["ess"] >= 100
    assert len(fit.model.predict_draws(fit.data)) == 4 * fit.summary()["iterations"] > 80


@pytest.mark.parametrize(("method", "options"), [("bart", QUICK), ("forest", {"trees": 60})])
def test_a_level_without_cases_hardly_changes_the_others_scores(method, options):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"x": rng.normal(size=400), "race": rng.choice(["b", "w"], 400)})
    table["y"] = 1 * (rng.random(400) < special.expit(table.x - 1))
    table.loc[table.index[table.y == 0][:6], "race"] = "a"
    scores = [
        mh.fit(
            method, mh.load(rows, outcome="y", exposures="x", covariates="race"), seed=1, **options
        )
        .score()
        .values
        for rows in (table, table[table.race != "a"])
    ]
    assert np.isfinite(scores[0]).all()
    assert np.corrcoef(scores[0][table.race != "a"], scores[1])[0, 1] > 0.9


def test_short_chains_are_flagged(cohort):
    fit = mh.fit("bart", cohort, seed=1, trees=20, iterations=8, burn_in=1)
    assert not fit.converged
    assert any("Raise iterations" in note for note in fit.notes)


@pytest.mark.parametrize(("method", "options"), [("bart", QUICK), ("forest", {"trees": 60})])
def test_threads_do_not_change_the_answer(method, options):
    data = simulated(lambda t: t.x1, n=100)[0]
    fit = mh.fit(method, data, seed=1, **options)
    one, three = (attrs.evolve(fit, cores=cores).run([data]).score() for cores in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_rounding_does_not_break_a_forests_ties():
    data = simulated(lambda t: t.x1, n=100)[0]
    scaled = attrs.evolve(data, outcome=3 * data.outcome, covariates=data.covariates * 7)
    plain, tripled = (
        mh.fit("forest", each, seed=1, trees=30).model.nodes for each in (data, scaled)
    )
    np.testing.assert_array_equal(plain.column, tripled.column)


def test_probit_declines_partial_bins(cohort):
    with pytest.raises(mh.NotApplicable, match="link='logit'"):
        mh.fit("bart", cohort, link="probit")


@pytest.mark.parametrize(
    ("method", "option"), [("bart", "linear_covariates"), ("forest", "adjust")]
)
def test_baseline_strata_are_never_dropped(cohort_table, method, option):
    data = mh.load(cohort_table, time="time", event="event", baseline_strata="stratum", **COLUMNS)
    with pytest.raises(mh.NotApplicable, match=option):
        mh.fit(method, data, time_bins=3, **{option: False})


@pytest.mark.parametrize("option", [{"cuts": 256}, {"chains": 1.5}, {"link": "log"}, {"base": 1}])
def test_bad_option_is_named(cohort, option):
    with pytest.raises(mh.MixhubError, match=next(iter(option))):
        mh.fit("bart", cohort, **option)


@pytest.mark.parametrize("rows, trees", [(500, 200), (10_000, 400)])
def test_many_rows_get_more_trees(rows, trees):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 3)), columns=list("aby"))
    data = mh.load(table, outcome="y", exposures=["a", "b"])
    fit = mh.fit("bart", data, chains=1, burn_in=1, iterations=8, seed=1)
    assert fit.model.config.trees == trees


@pytest.mark.parametrize("binary", [False, True])
def test_a_pairs_interval_is_that_of_a_regression_with_products(binary):
    """The trees' own estimate of a smooth product is near zero, with a narrow interval."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1200 if binary else 500, 3))).add_prefix("x")
    eta = 0.3 * table.x0 * table.x1
    y = eta + rng.logistic(size=len(eta)) > 0 if binary else eta + rng.normal(size=len(eta))
    data = mh.load(table.assign(y=y), outcome="y", exposures=["x*"])
    ours, products = (
        fit.effects(estimands=["interaction"])["interaction"].isel(pair=0, scale=0).to_series()
        for fit in (
            mh.fit("bart", data, seed=1, chains=1, trees=50, iterations=300, burn_in=100),
            mh.fit("glm_mi", data),
        )
    )
    assert ours["se"] == pytest.approx(products["se"], rel=0.3)
    half = (products["upper"] - products["lower"]) / 2
    assert ours["estimate"] == pytest.approx(products["estimate"], abs=half / 2)
