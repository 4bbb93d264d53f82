"""Optimality, invariance, selection, intervals and bad input."""

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mixhub as mh
from mixhub.numerics import fit_basis, likelihood
from mixhub.testing import check_method, example_data

PLAIN = ["lasso", "enet", "adaptive_lasso", "group_lasso"]
METHODS = [name + suffix for name in PLAIN for suffix in ("", "_mi")]


def simulate(rows=200, exposures=6, seed=0, correlation=0.5):
    """x0 acts alone and with x1; each outcome kind has a column."""
    rng = np.random.default_rng(seed)
    family = rng.normal(size=(rows, exposures))[:, np.arange(exposures) // 3]
    x = np.sqrt(correlation) * family + np.sqrt(1 - correlation) * rng.normal(size=family.shape)
    z = rng.normal(size=rows) + 0.5 * x[:, -1]
    eta = 0.6 * x[:, 0] + 0.3 * x[:, 0] * x[:, 1] + 0.4 * z
    time = np.ceil(10 * rng.exponential(np.exp(-eta)))
    return (
        pd.DataFrame(x)
        .add_prefix("x")
        .assign(
            z=z,
            continuous=eta + rng.normal(size=rows),
            binary=1 * (rng.logistic(size=rows) < eta),
            count=rng.poisson(np.exp(eta / 2)),
            time=time.clip(0, 15),
            event=1 * (time < 15),
            entry=time.clip(0, 15) * rng.uniform(0, 0.5, rows),
            site=rng.choice(list("abc"), rows),
            w=rng.uniform(0.3, 3, rows),
        )
    )


def load(table, kind="continuous", **options):
    outcome = {"outcome": kind, "kind": kind}
    if kind == "survival":
        outcome = {"time": "time", "event": "event", "entry": "entry", "baseline_strata": "site"}
    return mh.load(table, **{"exposures": ["x*"], "covariates": ["z"]} | outcome | options)


def assert_optimal(model, data, groups=None):
    """The conditions for a minimum, worked out on the model's original columns."""
    design, share = model.gradient(data), data.weights / data.weights.sum()
    slope = likelihood(data).derivatives(model.predict(data))[1] @ design / data.weights.sum()
    terms = model.term_columns
    sd = np.sqrt(share @ (design - share @ design) ** 2)[terms]
    assert_allclose(slope[: terms.start], 0, atol=1e-7)
    slope, b = slope[terms] / sd, model.coefficients[terms] * sd
    if groups is None:
        factor = model.penalty * (len(b) + len(data.covariate_names)) / len(b)
        spread = np.sqrt(np.cov(data.outcome, aweights=share, ddof=0))
        slope += factor * (1 - model.alpha) * b / (spread if data.kind == "continuous" else 1)
        groups, bound = np.arange(len(b)), np.full(len(b), factor * model.alpha)
    else:
        bound = model.penalty * np.sqrt(np.bincount(groups))
    norm = np.sqrt(np.bincount(groups, b**2))
    active = norm[groups] > 0
    assert_allclose(slope[active], -(bound[groups] * b)[active] / norm[groups][active], atol=1e-7)
    assert (np.sqrt(np.bincount(groups, slope**2)) <= bound + 1e-7).all()
    assert model.converged


@pytest.mark.parametrize("method", METHODS)
def test_conforms(method):
    check_method(method, folds=3, n_penalties=15, quick=True)


@pytest.mark.parametrize("kind", mh.OUTCOMES)
@given(
    seed=st.integers(0, 1000),
    penalty=st.floats(1e-3, 0.3),
    alpha=st.sampled_from([0, 0.1, 0.5, 1]),
    correlation=st.sampled_from([0, 0.5, 0.99]),
)
def test_elastic_net_is_optimal(kind, seed, penalty, alpha, correlation):
    data = load(simulate(120, 5, seed, correlation), kind, weights="w")
    model = mh.fit("enet_mi", data, penalty=penalty, alpha=alpha, seed=1, n_penalties=5).model
    assert_optimal(model, data)


@pytest.mark.parametrize("kind", mh.OUTCOMES)
@given(seed=st.integers(0, 1000), penalty=st.floats(1e-3, 0.2))
def test_group_lasso_is_optimal_with_scattered_groups(kind, seed, penalty):
    data = load(simulate(120, 4, seed), kind, weights="w", groups={"g": ["x0", "x2"]})
    model = mh.fit("group_lasso_mi", data, penalty=penalty, seed=1, n_penalties=5).model
    # x0 x1 x2 x3, then the pairs 01 02 03 12 13 23.
    assert_optimal(model, data, np.array([0, 1, 0, 2, 3, 0, 4, 3, 5, 4]))


@pytest.mark.parametrize("kind", mh.OUTCOMES)
def test_more_terms_than_rows_gives_an_optimum_and_no_interval(kind):
    data = load(simulate(150, 36), kind)
    fit = mh.fit("enet_mi", data, seed=1, folds=3, n_penalties=40)
    assert_optimal(fit.model, data)
    effects = fit.effects(estimands=["mixture"])
    assert effects["mixture"].sel(stat="lower").isnull().all()
    assert "too many for a valid interval" in fit.model.withheld


@pytest.mark.parametrize("kind", mh.OUTCOMES)
@pytest.mark.parametrize("alpha", [0, 0.3])
def test_a_wide_fit_at_a_small_penalty_is_optimal(kind, alpha):
    data = load(simulate(150, 36), kind, weights="w")
    assert_optimal(mh.fit("enet_mi", data, alpha=alpha, penalty=0.01, seed=1).model, data)


@pytest.mark.parametrize("kind", ["continuous", "binary", "survival"])
@pytest.mark.parametrize("method", ["adaptive_lasso_mi", "group_lasso_mi"])
def test_screening_and_conjugate_gradients_change_no_fold(method, kind, monkeypatch):
    """The solvers of wide problems against coordinate descent on every column."""
    table = simulate(150, 9).assign(x9=lambda rows: 1.0 * (rows.index == 5))
    data = load(table, kind, weights="w")
    options = {"folds": 3, "penalty": [0.1, 0.03, 0.01], "tolerance": 1e-12, "seed": 1}
    plain = mh.fit(method, data, **options).model.path
    monkeypatch.setattr("mixhub_penalized._problem._WIDE_COLUMNS", 0)
    monkeypatch.setattr("mixhub_penalized._problem._COSTLY_COLUMNS", 0)
    monkeypatch.setattr("mixhub_penalized._screening._JOINING", 2)
    wide = mh.fit(method, data, **options).model.path
    assert_allclose(wide["cv_deviance"], plain["cv_deviance"], rtol=1e-5)
    assert_allclose(wide["coefficient"], plain["coefficient"], atol=1e-5)


@pytest.mark.parametrize("kind", ["continuous", "survival"])
@pytest.mark.parametrize("unit", [1e-25, 1])
def test_single_precision_along_the_path_changes_no_choice(kind, unit, monkeypatch):
    table = simulate(300, 9)
    data = load(table.assign(x1=table["x1"] * unit, x2=table["x2"] * unit), kind)
    monkeypatch.setattr("mixhub_penalized._problem._WIDE_COLUMNS", 0)
    monkeypatch.setattr("mixhub_penalized._problem._COSTLY_COLUMNS", 0)
    double = mh.fit("adaptive_lasso_mi", data, folds=3, seed=1).model
    monkeypatch.setattr("mixhub_penalized._search._MANY_CELLS", 0)
    single = mh.fit("adaptive_lasso_mi", data, folds=3, seed=1).model
    assert single.converged
    assert single.penalty == pytest.approx(double.penalty, rel=1e-3)
    assert_allclose(single.predict(data), double.predict(data), atol=1e-4)


@pytest.mark.parametrize("kind", ["binary", "count", "survival"])
def test_expanded_folds_agree_with_refitted_ones(kind, monkeypatch):
    data = load(simulate(8000, 6), kind, weights="w")
    refitted = mh.fit("enet", data, seed=1).model
    monkeypatch.setattr("mixhub.numerics.small_sample._VERY_MANY_CASES", 0)
    expanded = mh.fit("enet", data, seed=1).model
    found, expected = (each.path["cv_deviance"].to_numpy() for each in (expanded, refitted))
    error = np.abs(found - expected) / refitted.path["cv_se"].to_numpy()
    # The quadratic is worst at the empty model, where nothing is decided.
    assert 0 < error.max() < 0.5
    assert error[expected < expected.min() + refitted.path["cv_se"].max().item()].max() < 0.05
    assert len(data) * (expected[found.argmin()] - expected.min()) < 0.1


def test_expanded_folds_allow_for_what_small_strata_absorb(monkeypatch):
    table = simulate(8000, 6).assign(site=lambda rows: rows.index % 400)
    table["x1"] += 3 * np.sin(table["site"])
    data = load(table, "survival", baseline_strata="site")
    refitted = mh.fit("enet", data, seed=1).model.path["cv_deviance"].to_numpy()
    monkeypatch.setattr("mixhub.numerics.small_sample._VERY_MANY_CASES", 0)
    expanded = mh.fit("enet", data, seed=1).model.path["cv_deviance"].to_numpy()
    assert (expanded != refitted).any()
    assert len(data) * (refitted[expanded.argmin()] - refitted.min()) < 0.1


def test_stopping_a_wide_path_early_leaves_the_choice_alone():
    data = load(simulate(400, 18), "binary")
    early = mh.fit("enet_mi", data, seed=1, folds=5).model
    grid = early.path["penalty"].item(0) * np.geomspace(1, 1e-4, 100)
    whole = mh.fit("enet_mi", data, seed=1, folds=5, penalty=grid).model
    assert early.path.sizes["penalty"] < 60
    assert_allclose(early.coefficients, whole.coefficients, atol=1e-7)


@pytest.mark.parametrize("kind", mh.OUTCOMES)
def test_no_penalty_is_maximum_likelihood(kind):
    data = load(simulate(), kind)
    model = mh.fit("lasso_mi", data, penalty=0, seed=1).model
    assert_allclose(model.coefficients, fit_basis(model.terms, data).coefficients, atol=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_units_change_nothing(method):
    """A logged exposure's unit is a shift, and an unlogged one's a factor."""
    table = simulate()
    other = table.assign(x0=table.x0 + 7, x1=table.x1 * 1000, z=table.z / 50 + 2000)
    other["continuous"] = 1e4 * table["continuous"] + 1e7
    first, second = (mh.fit(method, load(t), seed=1, covariate_pairs=True) for t in (table, other))
    assert_allclose((second.score() - 1e7) / 1e4, first.score(), atol=1e-6)
    for name, values in first.select().items():
        if name.endswith("selected"):
            assert_array_equal(second.select()[name], values)


def test_raw_products_do_depend_on_a_shift():
    table = simulate()
    fits = [
        mh.fit("lasso_mi", load(each), seed=1, center=False, penalty=0.05)
        for each in (table, table.assign(x0=table.x0 + 7))
    ]
    assert abs(fits[0].score() - fits[1].score()).max() > 0.1


def test_whole_weights_act_as_copies_of_rows():
    table = simulate().assign(w=np.resize([1, 2, 3], 200))
    weighted = mh.fit("enet_mi", load(table, "binary", weights="w"), penalty=0.03, seed=1)
    copies = table.loc[table.index.repeat(table.w)].reset_index(drop=True)
    copied = mh.fit("enet_mi", load(copies, "binary"), penalty=0.03, seed=1)
    assert_allclose(weighted.model.coefficients, copied.model.coefficients, atol=1e-8)


@pytest.mark.parametrize("method", ["enet", "adaptive_lasso"])
def test_cross_validation_equals_separate_fits_to_the_training_rows(method):
    """Nothing is learned from a fold: neither scales nor the adaptive weights."""
    table, folds = simulate(), np.arange(200) % 2
    options = {"pilot_penalty": 0.1} if method == "adaptive_lasso" else {}
    fit = mh.fit(method, load(table), folds=folds, penalty=[0.2, 0.05], tolerance=1e-12, **options)

    def scale(rows):
        if not options:
            return 1.0
        ridge = mh.fit("enet", load(rows), alpha=0, penalty=0.1, seed=1)
        return float((1 / ridge.select()["importance"]).sum())

    squares = 0.0
    for fold in 0, 1:
        training, held = table[folds != fold], table[folds == fold]
        penalty = 0.05 * scale(training) / scale(table)
        part = mh.fit(method, load(training), penalty=penalty, seed=1, **options)
        squares += float(((part.score(held).to_numpy() - held["continuous"]) ** 2).sum())
    assert fit.model.path["cv_deviance"].item(1) == pytest.approx(squares / 200, rel=1e-6)


def test_a_rare_category_or_exposure_does_not_upset_cross_validation():
    table = simulate().assign(rare=0.0, x9=0.0)
    table.loc[[0, 1], ["rare", "binary"]] = [[1, 0], [1, 1]]
    table.loc[5, "x9"] = 1
    fit = mh.fit("enet_mi", load(table, "binary", covariates=["z", "rare"]), seed=1)
    assert fit.converged
    assert np.isfinite(fit.model.path["cv_deviance"]).all()
    assert fit.select()["selected"].sel(exposure="x0") == 1


def test_a_reference_category_without_cases_leaves_the_intervals_alone():
    table = simulate()
    table.loc[0, ["site", "binary"]] = "_", 0
    fits = (
        mh.fit("lasso", load(rows, "binary", covariates=["site"]), seed=1)
        for rows in (table, table[1:])
    )
    limits = [each.get("refitted", each["parameters"]) for each in (f.summary() for f in fits)]
    limits = [table.sel(term="x0", stat=["lower", "upper"]) for table in limits]
    assert_allclose(*limits, atol=0.03)


def test_a_separating_exposure_is_fitted():
    table = simulate()
    fit = mh.fit("lasso", load(table.assign(binary=1 * (table.x0 > 0)), "binary"), seed=1)
    assert fit.converged
    assert fit.select()["importance"].idxmax() == "x0"


def test_covariate_pairs_find_a_modifier():
    table = simulate(600)
    table["continuous"] += 1.5 * table.x3 * (table.site == "b")
    data = load(table, covariates=["z", "site"])
    chosen = mh.fit("lasso", data, seed=1, covariate_pairs=["site"], rule="1se").select()
    strongest = chosen["covariate_pair_importance"].to_series().idxmax()
    assert strongest == ("x3", "site[b]")
    assert list(chosen["covariate"]) == ["site[b]", "site[c]"]
    assert chosen["selected"].sel(exposure="x3") == 1


def test_undeclared_groups_are_clusters_and_are_named():
    fit = mh.fit("group_lasso", load(simulate(400, correlation=0.7)), seed=1, rule="1se")
    assert "(x0, x1, x2)" in fit.notes[0]
    assert "(x3, x4, x5)" in fit.notes[0]
    assert_array_equal(fit.select()["selected"], [1, 1, 1, 0, 0, 0])


def test_an_unselected_exposure_has_the_least_squares_interval():
    table = simulate()
    fit = mh.fit("lasso", load(table), seed=1, penalty=10)
    design = table.filter(regex="^[xz]").assign(one=1).to_numpy()
    (slope, *_), (squares,), *_ = np.linalg.lstsq(design, table["continuous"])
    margin = stats.t.ppf(0.975, 192) * np.sqrt(
        squares / 192 * np.linalg.inv(design.T @ design)[0, 0]
    )
    assert fit.summary()["parameters"].sel(term="x0", stat="estimate") == 0
    row = fit.summary()["refitted"].sel(term="x0")
    assert_allclose(row.sel(stat=["lower", "upper"]), [slope - margin, slope + margin])
    single = fit.effects()["single"].sel(exposure="x0", scale="difference")
    spread = np.ptp(table["x0"].quantile([0.25, 0.75]))
    assert single.sel(stat="estimate") == pytest.approx(slope * spread)


def test_the_debiased_fit_is_one_newton_step_from_the_tuned_fit():
    data = load(simulate(), "binary")
    model = mh.fit("enet_mi", data, seed=1).model
    design, risk = model.gradient(data), 1 / (1 + np.exp(-model.predict(data)))
    step = np.linalg.solve(design.T * risk * (1 - risk) @ design, design.T @ (data.outcome - risk))
    assert_allclose(model.inference.coefficients, model.coefficients + step, atol=1e-8)
    risk = 1 / (1 + np.exp(-design @ (model.coefficients + step)))
    covariance = np.linalg.inv(design.T * risk * (1 - risk) @ design)
    assert_allclose(model.inference.covariance, covariance, atol=1e-9)
    # Neither the rule nor a heavy fixed penalty may move the interval.
    for options in {"rule": "1se"}, {"penalty": 5}:
        other = mh.fit("enet_mi", data, seed=1, **options).model.inference
        assert_allclose(other.coefficients, model.inference.coefficients, atol=0.02)


def test_a_term_that_only_the_penalty_identifies_withholds_the_interval():
    table = simulate()
    exclusive = table.assign(x0=1.0 * (table.site == "a"), x1=1.0 * (table.site == "b"))
    model = mh.fit("enet_mi", load(exclusive), seed=1).model
    assert model.inference is None
    assert "'x0:x1' cannot be told apart" in model.withheld


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("enet", {"alpha": 2}, "alpha must be a number at least 0 and at most 1"),
        ("enet", {"alpha": []}, "alpha must be"),
        ("lasso", {"alpha": 0.5}, "no option 'alpha'"),
        ("lasso", {"penalty": -1}, "penalty must be"),
        ("lasso", {"penalty": float("nan")}, "penalty must be"),
        ("lasso", {"penalty": "min"}, "penalty must be"),
        ("lasso", {"rule": "best"}, "rule"),
        ("lasso", {"folds": 1}, "at least 2"),
        ("lasso", {"folds": [1, 2]}, "a label for each"),
        ("lasso", {"penalty_ratio": 1.5}, "penalty_ratio"),
        ("lasso", {"covariate_pairs": ["sex"]}, "'sex', which is not a covariate"),
    ],
)
def test_bad_options_are_named(method, options, message):
    with pytest.raises(mh.MixhubError, match=message):
        mh.fit(method, example_data(), **options)


def test_one_case_cannot_be_cross_validated():
    data = example_data("binary")
    data = attrs.evolve(data, outcome=1.0 * (np.arange(len(data)) == 0))
    with pytest.raises(mh.Unidentified, match="One fold holds every case"):
        mh.fit("lasso", data, seed=1)


def test_no_penalty_with_too_many_terms_is_refused():
    with pytest.raises(mh.Unidentified, match="terms"):
        mh.fit("lasso_mi", load(simulate(40, 12)), penalty=0, seed=1)
