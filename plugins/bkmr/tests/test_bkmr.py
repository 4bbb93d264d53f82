"""The method as users reach it."""

import pickle

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import mixhub as mh
from mixhub.testing import check_method
from mixhub_bkmr import BkmrConfig
from mixhub_bkmr._fit import fit_bkmr

GROUPS = {"first": ["x1", "x2", "x3"], "second": ["x5", "x6"], "third": ["x8"]}
EFFECTIVE = 400  # The effective sample size of a default run.
SHORT = {"chains": 1, "iterations": 60, "seed": 1}


def load(table, outcome="y", **options):
    options = {"exposures": ["x*"], "covariates": ["age", "sex"]} | options
    return mh.load(table, outcome=outcome, **options)


def draws_at(fit, exposures):
    rows = mh.Rows(exposures=exposures, covariates=np.tile(fit.data.typical, (len(exposures), 1)))
    return fit.model.predict_draws(rows)


def fit_in_context(data, config=None, **changes):
    context = mh.fit("bkmr", data, chains=1, iterations=10, seed=1).context(data)
    return fit_bkmr(data, config or BkmrConfig(), attrs.evolve(context, **changes))


@pytest.fixture(scope="module")
def fitted(peer_table):
    return mh.fit("bkmr", load(peer_table), seed=1)


@pytest.mark.parametrize(
    ("case", "exact"),
    [("componentwise", True), ("componentwise", False), ("hierarchical", True), ("probit", True)],
)
def test_matches_the_r_package(peer, peer_table, fitted, case, exact):
    expected = peer["cases"][case]
    data = load(peer_table, expected["outcome"], groups=GROUPS)
    selection = "hierarchical" if case == "hierarchical" else "componentwise"
    fit = fitted
    if (case, exact) != ("componentwise", True):
        fit = mh.fit("bkmr", data, selection=selection, exact=exact, seed=1)
    summary = fit.summary()
    assert fit.converged
    assert summary["exact_likelihood"] == exact

    def check(name, found, own_error, kept=slice(None)):
        """Each element within four of its own Monte Carlo errors: R's mean's and this run's."""
        by_seed = np.array(expected[name]["by_seed"])[:, kept]
        allowed = 4 * np.sqrt(by_seed.var(axis=0, ddof=1) / len(by_seed) + own_error**2)
        gap = np.abs(np.asarray(found) - by_seed.mean(axis=0))
        assert (gap <= allowed + 1e-9).all(), (name, gap, allowed)

    def check_share(name, found):
        share = (np.asarray(found) + expected[name]["mean"]) / 2
        check(name, found, np.sqrt(share * (1 - share) / EFFECTIVE))

    def check_draws(name, draws):
        sd, squares = draws.std(axis=0), (draws - draws.mean(axis=0)) ** 2
        check(f"{name}_est", draws.mean(axis=0), sd / EFFECTIVE**0.5)
        check(f"{name}_sd", sd, squares.std(axis=0) / (2 * sd.clip(1e-9)) / EFFECTIVE**0.5)

    if case == "hierarchical":
        check_share("group_pip", np.repeat(summary["group_inclusion"].to_numpy(), [3, 2, 1]))
        check_share("conditional_pip", summary["conditional_inclusion"])
    else:
        check_share("pip", fit.select()["importance"])

    low, median, high = data.percentiles([0.25, 0.5, 0.75])
    overall = draws_at(fit, data.percentiles(peer["overall_quantiles"])) - draws_at(
        fit, median[None]
    )
    single = draws_at(fit, np.where(np.eye(6), high, median))
    single -= draws_at(fit, np.where(np.eye(6), low, median))
    check_draws("overall", overall)
    check_draws("single", single)
    beta, se = summary["parameters"].sel(term=["age", "sex"], stat=["estimate", "se"]).values.T
    check("beta", beta, se / EFFECTIVE**0.5, slice(1, None))
    if case != "probit":
        variance = summary["variance_components"].sel(component="residual_variance")
        assert variance.sel(stat="estimate") == pytest.approx(expected["sigma2"]["mean"], 0.03)


def test_core_makes_intervals_and_a_surface_from_the_draws(fitted, peer):
    effects = fitted.effects()
    mixture = effects["mixture"].sel(scale="difference")
    overall = peer["cases"]["componentwise"]["overall_est"]["mean"]
    assert mixture.sel(stat="estimate") == pytest.approx(overall[2] - overall[1], abs=0.16)
    assert mixture.sel(stat="lower") < overall[2] - overall[1] < mixture.sel(stat="upper")
    assert np.isfinite(fitted.effects(estimands=["interaction", "surface"])["surface"]).any()


@pytest.mark.parametrize("exact", [True, False])
def test_draws_are_functions_whatever_rows_are_asked(peer_table, exact):
    data = load(peer_table)
    model = mh.fit("bkmr", data, exact=exact, **SHORT).model
    whole = model.predict_draws(data)
    again = pickle.loads(pickle.dumps(model)).predict_draws(data.take(np.array([7, 3, 7])))
    np.testing.assert_allclose(again, whole[:, [7, 3, 7]], atol=1e-8)
    np.testing.assert_allclose(model.predict(data), whole.mean(axis=0))


def test_an_excluded_exposure_has_a_contrast_of_exactly_zero(fitted):
    rows = np.tile(fitted.data.percentiles(0.5), (37, 1))
    rows[:, 2] = np.linspace(-1, 1, 37)
    flat = np.ptp(draws_at(fitted, rows), axis=1) == 0
    assert flat.tolist() == [draw.state.scales[2] == 0 for draw in fitted.model.posterior.draws]


def test_group_probabilities_reach_the_report(peer_table, tmp_path):
    result = mh.compare(
        load(peer_table, groups=GROUPS),
        [mh.method("bkmr", chains=1, iterations=20)],
        splits=0,
        workers=1,
        seed=1,
    )
    mh.report(result, tmp_path / "report.html")
    assert "any member of a group is in the model" in (tmp_path / "report.html").read_text("utf-8")


def test_overlapping_groups_are_declined(peer_table):
    data = load(peer_table, groups={"a": ["x1", "x2"], "b": ["x2", "x3"]})
    with pytest.raises(mh.NotApplicable, match="'x2' is in two groups"):
        mh.fit("bkmr", data, selection="hierarchical")


def test_conforms():
    check_method("bkmr", chains=1, iterations=20, quick=True)


def test_neither_threads_nor_row_order_change_the_draws(peer_table):
    data, config = load(peer_table[:80], "yb"), BkmrConfig(chains=2, iterations=20)
    first = fit_in_context(data, config, cores=1)
    second = fit_in_context(data.take(np.arange(80)[::-1]), config, cores=2)
    np.testing.assert_array_equal(first.predict_draws(data), second.predict_draws(data))


def test_units_do_not_matter(peer_table):
    rescaled = peer_table.assign(y=peer_table.y * 2**-20, x1=peer_table.x1 * 2**12)
    plain, scaled = (mh.fit("bkmr", load(table), **SHORT) for table in (peer_table, rescaled))
    np.testing.assert_allclose(scaled.score() * 2**20, plain.score(), atol=1e-6)


def test_a_short_run_says_that_it_has_not_converged(peer_table):
    fit = mh.fit("bkmr", load(peer_table), max_iterations=15, seed=1)
    assert not fit.converged
    assert "max_iterations" in fit.select().attrs["notes"]


@pytest.mark.parametrize("rows", [400, 1600], ids=["against exact", "against a higher rank"])
def test_too_low_a_rank_is_noticed(rows):
    table, _ = simulate(rows)
    data = load(table.assign(y=np.sin(table.x1 * table.x2) + np.cos(table.x3) + table.noise / 3))
    fit = mh.fit("bkmr", data, exact=False, max_rank=10, **SHORT)
    assert fit.summary()["approximation_error"] > 0.5
    assert any("max_rank" in note for note in fit.notes)


def test_a_time_estimate_comes_first_and_progress_never_falls(peer_table):
    heard = []
    mh.fit("bkmr", load(peer_table), progress=lambda *told: heard.append(told), **SHORT)
    messages, shares = zip(*heard, strict=True)
    assert "to go" in messages[0]
    assert list(shares) == sorted(shares)
    assert 0 < shares[0] < shares[-1] < 1


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_draws_export_to_arviz(fitted):
    import arviz

    draws = fitted.model.to_arviz()
    inclusion = draws["included"].mean(["chain", "draw"])
    assert inclusion.values == pytest.approx(fitted.select()["importance"].values)
    assert arviz.ess(draws, var_names=["mixture_contrast"])["mixture_contrast"] >= 400


def test_the_short_run_for_splits_predicts_like_the_long_one(fitted):
    quick = fit_in_context(fitted.data, intervals=False, rough=True)
    assert quick.posterior.signal.size < fitted.model.posterior.signal.size / 3
    # The residual variance is 1.95.
    assert np.mean((quick.predict(fitted.data) - fitted.score().values) ** 2) < 0.01 * 1.95


def test_the_short_run_gives_coefficients_without_a_false_spread(fitted):
    quick = fit_in_context(fitted.data, intervals=False, rough=True).summary()["parameters"]
    full = fitted.summary()["parameters"]
    assert (abs(quick - full).sel(stat="estimate") < full.sel(stat="se") / 4).all()
    assert quick.sel(stat=["se", "lower", "upper"]).isnull().all()


def test_a_lone_chain_finds_two_exposures_that_act_only_together():
    table, _ = simulate(1600)
    data = load(table.assign(y=np.sin(table.x1 * table.x2) + np.cos(table.x3) + table.noise / 3))
    options = {"max_rank": 10, "chains": 1, "iterations": 10}
    fits = (mh.fit("bkmr", data, seed=seed, **options) for seed in range(15))
    assert all(fit.select()["selected"].all() for fit in fits)


def simulate(rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["x1", "x2", "x3", "age"])
    return table.assign(sex=rng.integers(2, size=rows), noise=rng.normal(size=rows)), rng


def test_many_rows_recover_a_curved_truth():
    table, _ = simulate(2500)
    truth = np.sin(table.x1) + 0.3 * table.x1 * table.x2 + 0.5 * table.age
    fit = mh.fit("bkmr", load(table.assign(y=truth + table.noise)), **SHORT)
    assert fit.select()["selected"].values.tolist() == [1, 1, 0]
    assert np.mean((fit.score().values - truth) ** 2) < 30 / 2500
    assert 0 < fit.summary()["approximation_error"] < 0.25


def test_random_intercepts_are_estimated_and_averaged_over():
    table, rng = simulate(600)
    table["site"] = np.arange(600) % 100
    latent = 0.5 + table.x1 + 1.5 * rng.normal(size=100)[table.site] + table.noise
    longer = SHORT | {"iterations": 240}  # Sixty draws do not place a 2.5th percentile.
    fit = mh.fit("bkmr", load(table.assign(y=latent), clusters="site"), **longer)
    variance = fit.summary()["variance_components"].sel(component="cluster_variance")
    assert variance.sel(stat="lower") < 1.5**2 < variance.sel(stat="upper") < 4

    fit = mh.fit("bkmr", load(table.assign(y=1 * (latent > 0)), clusters="site"), **SHORT)
    marginal = ndtr((0.5 + table.x1) / np.sqrt(1 + 1.5**2))
    assert np.abs(ndtr(fit.score().values) - marginal).mean() < 0.06


def test_pairs_have_the_intervals_of_a_quadratic_surface_and_nothing_else_changes():
    table, _ = simulate(200)
    table["y"] = 0.5 * table.x1 + 0.15 * table.x1 * table.x2 + table.noise
    data = load(table)
    default, own = (
        mh.fit("bkmr", data, chains=1, iterations=300, seed=1, **options).effects(
            estimands=["mixture", "interaction"]
        )
        for options in ({}, {"interaction_intervals": True})
    )
    assert default["mixture"].equals(own["mixture"])
    assert "debiased for pairs" in default["interval"].item()

    x, (first, second) = data.exposures, np.triu_indices(3)
    design = np.column_stack([np.ones(200), data.covariates, x, x[:, first] * x[:, second]])
    fitted, squares, *_ = np.linalg.lstsq(design, table.y)
    errors = np.sqrt(squares / (200 - 12) * np.linalg.inv(design.T @ design).diagonal())
    ranges = np.diff(data.percentiles([0.25, 0.75]), axis=0)[0]
    expected, se = (
        (each[6:] * ranges[first] * ranges[second])[first < second] for each in (fitted, errors)
    )
    found = default["interaction"].sel(scale="difference")
    assert (abs(found.sel(stat="estimate") - expected) < se / 2).all()
    np.testing.assert_allclose(found.sel(stat="se"), se, rtol=0.2)
    shrunken = own["interaction"].sel(scale="difference", stat="estimate")
    np.testing.assert_allclose(found.sel(stat="shrunken").fillna(0), shrunken, atol=1e-12)


def test_pairs_have_no_interval_with_too_few_cases():
    table, _ = simulate(100)
    fit = mh.fit("bkmr", load(table.assign(y=1 * (table.x1 + table.noise > 1))), **SHORT)
    effects = fit.effects(estimands=["mixture", "interaction"])
    assert effects["interaction"].sel(stat="lower").isnull().all()
    assert "12 terms cannot be debiased" in effects["interval"].item()


def test_a_level_without_cases_leaves_every_interval_finite():
    table, _ = simulate(200)
    table["y"] = 1 * (table.x1 + table.noise > 0)
    table["sex"] = 1 * table.index.isin(table.index[table.y == 0][:6])
    effects = mh.fit("bkmr", load(table), **SHORT).effects(estimands=["mixture", "interaction"])
    for name in "mixture", "interaction":
        limits = np.log(effects[name].sel(scale="odds_ratio", stat=["lower", "upper"]))
        assert (abs(limits) < 6).all()


def test_a_covariate_in_the_kernel_can_modify_an_effect():
    table, _ = simulate(300)
    truth = table.x1 * table.age
    data = load(table.assign(y=truth + 0.5 * table.noise))
    fit = mh.fit("bkmr", data, kernel_covariates="age", selection="none", **SHORT)
    assert np.mean((fit.score().values - truth) ** 2) < 0.05
    assert fit.select()["importance"].isnull().all()


def test_survival_through_discrete_time_with_an_effect_that_fades():
    table, rng = simulate(600)
    early = rng.exponential(np.exp(0.7 - table.x1))
    time = np.where(early < 1, early, 1 + rng.exponential(1, 600))
    table = table.assign(time=np.minimum(time, 3), died=1 * (time < 3))
    data = mh.load(table, time="time", event="died", exposures=["x1", "x2"])
    fit = mh.fit("bkmr", data, kernel_time=True, time_bins=[0.5, 1, 2, 3], **SHORT)
    effects = fit.effects(time=[0.4, 2.5], estimands=["single", "interaction"])
    assert effects["interaction"].sel(stat="lower").notnull().all()
    ratio = effects["single"].sel(exposure="x1", scale="hazard_ratio")
    found = np.log(ratio.sel(stat="estimate"))
    assert (abs(found - [1.349, 0]) < 3 * ratio.sel(stat="se")).all()
    assert found[0] > found[1] + 0.7


def test_a_summary_needs_no_covariates(peer_table):
    summary = mh.fit("bkmr", load(peer_table, covariates=[]), **SHORT).summary()
    assert summary.sizes["term"] == 0
    assert summary["variance_components"].sel(stat="lower").min() > 0


def test_awkward_columns_do_not_end_a_run():
    table, _ = simulate(100)
    table = table.assign(
        x4=table.x1 + 1e-4 * table.noise, x5=1 * (table.x2 == table.x2.max()), y=1 * (table.x1 > 0)
    )
    table.loc[table.sex == 1, "y"] = 0  # No cases in one category, and separation in the other.
    data = load(table)
    data = attrs.evolve(data, exposures=data.exposures * [1, 1, 0, 1, 1])
    fit = mh.fit("bkmr", data, **SHORT)
    assert fit.select()["importance"].sel(exposure="x3") == 0
    assert np.mean((fit.score().values > 0) == table.y) > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selection": "hierarchical"}, "groups="),
        ({"selection": "all"}, "selection"),
        ({"kernel_covariates": ["weight"]}, "'weight'.*age, sex"),
        ({"kernel_time": True}, "survival"),
        ({"iterations": 2.5}, "iterations"),
        ({"exact": True}, "3,000"),
    ],
)
def test_bad_options_are_named(options, message):
    table, _ = simulate(3001)
    with pytest.raises(mh.MixhubError, match=message):
        mh.fit("bkmr", load(table, "noise"), **options)


def test_an_outcome_that_the_covariates_fix_is_refused():
    table, _ = simulate(50)
    with pytest.raises(mh.Unidentified, match="'y'"):
        mh.fit("bkmr", load(table.assign(y=2 * table.age)))
