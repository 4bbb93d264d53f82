import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import mixhub as mh
from mixhub.testing import check_method
from mixhub_mars import MarsConfig
from mixhub_mars._fit import RETAINED, _choose_size
from mixhub_mars._forward import ABOVE, BELOW, LINEAR
from mixhub_mars._search import Search
from mixhub_mars._terms import Factor, Hinges


def predictors(n, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n, 4)), columns=["x1", "x2", "x3", "z"]), rng


def load(table, **options):
    return mh.load(table, outcome="y", exposures=["x?"], covariates=["z"], **options)


def test_conformance():
    check_method("mars", quick=True)


@given(st.integers(0, 10**6), st.integers(1, 3), st.booleans())
def test_each_forward_step_is_the_best_by_brute_force(seed, degree, forced):
    table, rng = predictors(60, seed)
    table = table.assign(x3=table.x3.round(), w=rng.uniform(0.2, 2, 60))
    table["y"] = table.x1 * np.abs(table.x2) + table.z + rng.normal(size=60)
    data = load(table, weights="w")
    search = Search(data, MarsConfig(knots=5, end_span=1, max_terms=9, linear_covariates=forced))
    search.end_span = 0
    found, root = search.grow(degree), np.sqrt(data.weights)

    def squares(products):
        design = [
            np.ones(60),
            data.covariates[:, :forced],
            Hinges(search.predictors, products)(data),
        ]
        design, target = np.column_stack(design) * root[:, None], data.outcome * root
        return np.sum((target - design @ np.linalg.lstsq(design, target, rcond=1e-9)[0]) ** 2)

    def step(product):
        return product[:-1], product[-1].column, product[-1].knot

    ends = [k for k in range(1, len(found)) if step(found[k]) != step(found[k - 1])]
    for start, end in zip([0, *ends], [*ends, len(found)], strict=True):
        best = min(
            squares(found[:start] + [(*parent, Factor(j, side, knot)) for side in (ABOVE, BELOW)])
            for parent in [(), *found[:start]]
            for j, knots in enumerate(search.knots.original)
            if len(parent) < degree and all(factor.column != j for factor in parent)
            for knot in knots
        )
        assert squares(found[:end]) == pytest.approx(best, rel=1e-8)


def test_exact_hinges_are_recovered_and_selected():
    table = predictors(400)[0].round(1)

    def truth(t):
        return (t.x1 - 0.5).clip(0) * (3 + (-0.3 - t.x2).clip(0)) + 2 * t.z

    fit, new = mh.fit("mars", load(table.assign(y=truth(table))), seed=1), predictors(50, 1)[0]
    np.testing.assert_allclose(fit.score(new), truth(new), atol=1e-8)
    selection = fit.select()
    assert selection.selected.values.tolist() == [1, 1, 0]
    assert selection.pair_selected.values.tolist() == [1, 0, 0]


def test_importance_is_the_share_of_squares_lost_without_the_exposure():
    table, rng = predictors(300)
    data = load(table.assign(y=table.x1.abs() + table.x2 + rng.normal(size=300)))
    fit, search = mh.fit("mars", data, seed=1), Search(data, MarsConfig())
    products = list(fit.model.hinges.products)
    without = [each for each in products if all(factor.column != 0 for factor in each)]
    rise = 2 * (search.fit(without).solution.loss - search.fit(products).solution.loss)
    assert fit.select().importance[0] == pytest.approx(rise / (300 * data.outcome.var()))


def test_covariates_and_time_are_never_pruned(cohort_table):
    table = cohort_table.assign(noise=np.random.default_rng(0).normal(size=600))
    data = mh.load(table, time="time", event="event", exposures=["x?"], covariates=["noise"])
    parameters = mh.fit("mars", data, seed=1, retain=1).summary().parameters
    assert len(parameters) == 1 + 1 + 9
    assert (parameters.sel(stat="estimate") != 0).all()


def test_likelihood_search_does_not_mistake_an_additive_logit_for_products():
    table, rng = predictors(20_000)
    eta = 1.2 * table.x1 + table.x2.abs() + table.z - 4.5
    data = load(table.assign(y=1 * (rng.random(len(table)) < special.expit(eta))))
    error = {
        search: (mh.fit("mars", data, seed=1, search=search).score() - eta.values).std()
        for search in ("likelihood", "least_squares")
    }
    assert error["likelihood"] < min(0.3, error["least_squares"])


def test_many_useless_exposures_do_not_swamp_the_fit():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1500, 100))).add_prefix("x")
    data = mh.load(
        table[:500].assign(y=table.x0[:500] + rng.normal(size=500)), outcome="y", exposures=["x*"]
    )

    def error(**options):
        return np.var(
            mh.fit("mars", data, seed=1, **options).score(table[500:]) - table.x0[500:].values
        )

    assert error() < 0.1 < 1 < error(knot_cost=3)


def test_separated_outcome_stays_finite():
    table = predictors(200)[0]
    fit = mh.fit("mars", load(table.assign(y=1 * (table.x1 > 0))), seed=1)
    assert fit.converged
    assert np.abs(fit.score()).max() < 50
    assert ((fit.score() > 0) == (table.x1 > 0).values).mean() > 0.95


@pytest.mark.parametrize("binary", [False, True])
def test_cross_validation_matches_refitting_every_grid_point(binary):
    table, rng = predictors(400)
    y = 2 * table.x1 * table.x2.clip(0) + rng.normal(size=400)
    table, folds = table.assign(y=1 * (y > 0) if binary else y), np.arange(400) % 2

    def held_out(fold, **options):
        test = table[folds == fold]
        score = mh.fit("mars", load(table[folds != fold]), seed=1, **options).score(test).values
        if binary:
            return (score[test.y == 1, None] > score[test.y == 0]).mean()
        return -np.mean((score - test.y) ** 2)

    grid = {
        (degree, cap): np.mean([held_out(fold, degree=degree, retain=cap) for fold in (0, 1)])
        for degree in (1, 2)
        for cap in RETAINED[:4]
    }
    degree, cap, score = _choose_size(load(table), MarsConfig(retain=11), folds)
    assert (degree, cap) == max(grid, key=grid.get)
    assert score == pytest.approx(abs(grid[degree, cap]), abs=1e-3)
    assert mh.fit("mars", load(table), seed=1, tune="cv").summary().mars_degree == 2


def test_pairs_outside_the_screen_are_not_used():
    table, rng = predictors(300)
    data = load(table.assign(y=table.x1 * (2 + table.x2 + table.x3) + rng.normal(size=300) / 5))
    screened = attrs.evolve(data, screened_pairs=np.array([[0, 2]]))
    used = {frozenset(f.column for f in each) for each in Search(screened, MarsConfig()).grow(2)}
    assert {0, 2} in used
    assert {0, 1} not in used


def test_intervals_cover_an_s_shape_at_a_useful_width():
    table, rng = predictors(300)
    data, mean = load(table.assign(y=table.z**2)), 0.25 * np.tanh(2 * table.x1.to_numpy())
    quartiles = mh.Rows(exposures=data.percentiles([0.25, 0.75]), covariates=np.zeros((2, 1)))
    truth, errors, widths = 0.25 * np.ptp(np.tanh(2 * quartiles.exposures[:, 0])), [], []
    for _ in range(80):
        noisy = attrs.evolve(data, outcome=mean + rng.normal(size=300))
        model = mh.fit("mars", noisy, seed=1).model.inference
        change = np.diff(model.gradient(quartiles), axis=0)[0]
        errors.append(change @ model.coefficients - truth)
        widths.append(np.sqrt(change @ model.covariance @ change))
    assert np.mean(np.abs(errors) < 1.96 * np.array(widths)) >= 0.9
    assert np.mean(widths) < 1.2 * np.std(errors)


def test_interval_model_keeps_only_the_found_terms_that_are_beyond_doubt():
    table, rng = predictors(300)
    noise = rng.normal(size=300)
    plain, bent = (
        mh.fit("mars", load(table.assign(y=y + noise)), seed=1).model
        for y in (table.x1, 4 * table.x1.clip(0) * table.x2.clip(0))
    )

    def exposure_hinges(model):
        return [name for name in model.names if "h(" in name and "x" in name]

    assert exposure_hinges(plain.basis)
    assert not exposure_hinges(plain.inference)
    assert any("x1" in name and "x2" in name for name in exposure_hinges(bent.inference))


def test_pairs_have_no_interval_without_their_products():
    rows, exposures, reason = 300, 10, "too few rows or events"
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, exposures))).add_prefix("x")
    cases = table.x0 + 2 * table.x0 * table.x1 + rng.logistic(size=rows) > 0
    data = mh.load(table.assign(y=cases), outcome="y", exposures=["x*"])
    fit = mh.fit("mars", data, seed=1, max_terms=7)
    asked = {"estimands": ["mixture", "interaction", "reri"], "resamples": 20}
    found, forced = fit.effects(**asked), fit.effects(**asked, intervals="bootstrap")
    assert "; none for interaction, reri: " in found.interval.item()
    assert reason in found.interval.item()
    assert found.mixture.notnull().all()
    for name in "interaction", "reri":
        assert found[name].sel(stat="estimate").equals(forced[name].sel(stat="estimate"))
        assert found[name].drop_sel(stat="estimate").isnull().all()
        assert forced[name].sel(stat="lower").notnull().any()


def test_no_interval_without_rows_for_every_exposure():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 30))).add_prefix("x")
    data = mh.load(table.assign(y=table.x0 + table.x1**2), outcome="y", exposures=["x*"])
    assert "from 40 rows" in mh.fit("mars", data, seed=1).effects().interval.item()


@pytest.mark.parametrize(
    ("kind", "knot", "label"),
    [(ABOVE, -1.5, "h(a + 1.5)"), (BELOW, 2, "h(2 - a)"), (LINEAR, 0, "a"), (LINEAR, 1, "(a - 1)")],
)
def test_labels(kind, knot, label):
    assert Factor(0, kind, knot).label(("a",)) == label


@pytest.mark.parametrize("option", [{"degree": 0}, {"knots": 2.5}, {"tune": "aic"}])
def test_bad_option_is_named(option):
    table, rng = predictors(30)
    with pytest.raises(mh.MixhubError, match=next(iter(option))):
        mh.fit("mars", load(table.assign(y=rng.normal(size=30))), **option)


@pytest.mark.parametrize("scenario", ["survival/3", "survival/4"])
def test_interval_model_follows_triple_products_and_changing_hazard_ratios(scenario):
    """Splines and pairs alone are out by 0.28 and 0.45 in the log hazard ratio, at any size."""
    asked = {"replicates": 4, "n": 8000, "estimands": ["mixture"], "workers": 1, "seed": 1}
    found = mh.study(scenario, [mh.method("mars", max_terms=3)], **asked)["calibration"]
    bias = found.sel(estimand="mixture", measure="bias", stat="estimate")
    assert abs(bias) < (0.14 if scenario == "survival/3" else 0.25)
