import attrs
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import mixhub as mh
from mixhub.testing import check_method, example_data

METHODS = ["bayes_wqs", "horseshoe"]
CHEAP = {"chains": 1, "iterations": 100}
SURVIVAL = {"time": "time", "event": "event", "entry": "entry", "baseline_strata": "site"}


def simulate(signal, rows=400, exposures=6):
    """``signal(exposures, quartile scores)`` and a confounder, with each kind of outcome."""
    rng = np.random.default_rng(0)
    age = rng.normal(size=rows)
    values = rng.normal(size=(rows, exposures)) + 0.5 * age[:, None]
    table = pd.DataFrame(values).add_prefix("x")
    eta = signal(values, quartiles(table)) + 0.5 * age
    site, entry = rng.integers(2, size=rows), rng.uniform(0, 0.5, rows)
    wait = rng.exponential(np.exp(eta.mean() - eta - site))
    return table.assign(
        age=50 + 10 * age,
        y=eta + rng.normal(size=rows),
        site=site,
        entry=entry,
        time=entry + np.minimum(wait, 2),
        event=(wait < 2) * 1,
    )


def quartiles(table):
    return table.filter(like="x").apply(pd.qcut, q=4, labels=False).to_numpy()


def load(table, **options):
    return mh.load(table, exposures=["x*"], **(options or {"outcome": "y", "covariates": ["age"]}))


def least_squares(table, columns):
    """Coefficients of ``columns``, their covariance and the residual df, adjusted for age."""
    design = np.column_stack([np.ones(len(table)), table["age"], columns])
    coefficients, squares, *_ = np.linalg.lstsq(design, table["y"])
    df = len(design) - design.shape[1]
    return coefficients[2:], (squares / df * np.linalg.inv(design.T @ design))[2:, 2:], df


def assert_same_posterior(fit, prior_draws, log_likelihood):
    """The chains against importance sampling from the prior."""
    weights = np.exp(log_likelihood - log_likelihood.max())
    weights /= weights.sum()
    assert 1 / (weights @ weights) > 1000
    mean = weights @ prior_draws
    sd = np.sqrt(weights @ (prior_draws - mean) ** 2)
    draws = fit.model.draws[..., fit.model.term_columns]
    np.testing.assert_allclose((draws.mean(axis=(0, 1)) - mean) / sd, 0, atol=0.12)
    np.testing.assert_allclose(draws.std(axis=(0, 1)), sd, rtol=0.08)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "kind",
    [
        "continuous",
        "survival",
        pytest.param("binary", marks=pytest.mark.slow),
        pytest.param("count", marks=pytest.mark.slow),
    ],
)
def test_conforms(method, kind):
    check_method(method, kinds=[kind], **CHEAP, quick=True)


def test_horseshoe_samples_the_stated_posterior():
    table = simulate(lambda x, q: 0.3 * x[:, 0], rows=100, exposures=2)
    exposures, outcome = table[["x0", "x1"]].to_numpy(), table["y"].to_numpy()
    centre, covariance, df = least_squares(table, exposures)
    precision, sd = np.linalg.inv(covariance), exposures.std(axis=0)
    rng = np.random.default_rng(1)
    # Per standard deviation of each exposure, in the outcome's units.
    scale = np.abs(rng.standard_cauchy((400_000, 1)) * rng.standard_cauchy((400_000, 2)))
    scale *= (0.25 / 0.75) / np.sqrt(np.mean(precision.diagonal() / sd**2))
    prior = rng.normal(0, (scale**-2 + (2 * outcome.std()) ** -2) ** -0.5) / sd
    # With the covariates and the variance integrated out, the likelihood is Student's.
    distance = ((prior - centre) @ precision * (prior - centre)).sum(axis=1)
    fit = mh.fit("horseshoe", load(table), seed=1)
    assert_same_posterior(fit, prior, -(df + 2) / 2 * np.log1p(distance / df))


def test_bayes_wqs_samples_the_stated_cox_posterior_with_entry_and_strata():
    table = simulate(lambda x, q: 0.4 * q[:, 0], rows=60, exposures=3)
    rng, time = np.random.default_rng(1), table["time"].to_numpy()
    prior = rng.normal(0, 5 / np.sqrt(1.25), (200_000, 1)) * rng.dirichlet([2] * 3, 200_000)
    prior = prior[np.abs(prior.sum(axis=1)) < 2]  # The likelihood vanishes well within this.
    at_risk = (table["entry"].to_numpy()[:, None] < time) & (time <= time[:, None])
    at_risk &= np.equal.outer(*[table["site"].to_numpy()] * 2)
    eta = prior @ quartiles(table).T
    partial = (eta - np.log(np.exp(eta) @ at_risk)) @ table["event"].to_numpy()
    fit = mh.fit("bayes_wqs", load(table, **SURVIVAL), concentration=2, slope="joint", seed=1)
    assert_same_posterior(fit, prior, partial)


@pytest.fixture(scope="module")
def grouped():
    table = simulate(lambda x, q: q @ [0.56, 0.24, 0, -0.5, 0, 0], rows=4000)
    groups = {"a:b": ["x0", "x1", "x2"], "<b>": ["x3", "x4"]}
    data = load(table, outcome="y", covariates=["age"], groups=groups)
    return table, mh.fit("bayes_wqs", data, seed=1)


def test_each_group_gets_its_own_index(grouped):
    summary = grouped[1].summary()
    slopes = summary["parameters"].sel(stat="estimate").to_series()
    assert list(slopes.index[2:]) == ["index (a:b)", "index (<b>)", "index (ungrouped)"]
    np.testing.assert_allclose(slopes[1:], [0.05, 0.8, -0.5, 0], atol=0.06)
    np.testing.assert_allclose(summary["weight"][:5], [0.7, 0.3, 0, -1, 0], atol=0.06)
    assert list(grouped[1].select()["selected"][[0, 2, 3, 4]]) == [1, 0, 1, 0]
    assert summary["divergences"] == 0
    assert grouped[1].converged


def test_an_index_interval_is_that_of_least_squares(grouped):
    table, fit = grouped
    coefficients, covariance, _ = least_squares(table, quartiles(table))
    summary = fit.summary().sel(term="index (a:b)")
    assert summary["refitted"].sel(stat="estimate") == pytest.approx(coefficients[:3].sum())
    assert summary["refitted"].sel(stat="se") == pytest.approx(covariance[:3, :3].sum() ** 0.5)
    mixture = fit.effects(estimands=["mixture"])["mixture"].sel(scale="difference")
    assert mixture.sel(stat="estimate") == pytest.approx(2 * coefficients.sum())


def test_inert_members_do_not_inflate_the_slope():
    table = simulate(lambda x, q: q[:, 0], exposures=8)
    coefficients, covariance, _ = least_squares(table, quartiles(table))
    unbiased, se = coefficients.sum(), covariance.sum() ** 0.5

    def slope(**options):
        fit = mh.fit("bayes_wqs", load(table), seed=1, chains=2, interval="posterior", **options)
        return fit.summary()["parameters"].sel(term="index", stat=["estimate", "se"]).values

    assert slope() == pytest.approx([unbiased, se], abs=0.1 * se)
    assert slope(slope="joint")[0] > unbiased + se


def test_the_posterior_allows_for_variance_that_grows_with_the_square_of_the_mean():
    table, rng = simulate(lambda x, q: 0, rows=2000, exposures=2), np.random.default_rng(0)
    mean = np.exp(1 + 0.8 * table.x0)
    table["y"] = rng.poisson(mean * rng.gamma(1, 1, len(table)))
    data = load(table, outcome="y", kind="count")
    fit = mh.fit("horseshoe", data, seed=1, interval="posterior", chains=1, iterations=1000)
    design = np.column_stack([np.ones(len(table)), table.x0, table.x1])
    sandwich = sm.GLM(table["y"], design, family=sm.families.Poisson()).fit(cov_type="HC0").bse
    se = fit.summary()["parameters"].sel(term="x0", stat="se")
    assert se.item() == pytest.approx(sandwich.iloc[1], rel=0.25)


def test_a_slope_that_leans_on_the_prior_says_so():
    def notes(effects):
        data = load(simulate(lambda x, q: q @ effects))
        return " ".join(mh.fit("bayes_wqs", data, seed=1, slope="joint", **CHEAP).notes)

    assert "without the prior" in notes([1, -0.3, 0, 0, 0, 0])
    assert "without the prior" not in notes([0.3] * 6)


def test_draws_export_to_arviz(grouped):
    import arviz

    draws = grouped[1].model.to_arviz()
    assert draws["weight"].dims == ("chain", "draw", "exposure")
    assert float(draws["residual_variance"].mean()) == pytest.approx(1, abs=0.07)
    assert arviz.ess(draws)["coefficient"].sel(term="index (a:b)") >= 400


def test_horseshoe_finds_a_pair():
    table = simulate(lambda x, q: 0.5 * x[:, 0] + 0.5 * x[:, 0] * x[:, 1], exposures=3)
    table["x1"] = 100 + 10 * table["x1"]
    fit = mh.fit("horseshoe", load(table), pairs=True, seed=1)
    assert list(fit.select()["pair_selected"]) == [1, 0, 0]
    assert list(fit.select()["selected"]) == [1, 1, 0]
    found = fit.summary()["parameters"].sel(term="x0:x1", stat="estimate")
    assert found == pytest.approx(0.05, abs=0.012)
    assert fit.converged


@pytest.mark.parametrize("kind", ["binary", "count", "survival"])
def test_debiased_intervals_are_near_maximum_likelihood(kind):
    data = example_data(kind, rows=600)
    ours = mh.fit("horseshoe", data, seed=1, **CHEAP).summary()["refitted"]
    theirs = mh.fit("cox" if kind == "survival" else "glm", data).summary()["parameters"]
    gap = (ours - theirs).sel(stat=["lower", "upper"]) / theirs.sel(stat="se")
    assert gap.size == 2 * len(ours)
    assert np.abs(gap).max() < 0.2


def test_too_few_cases_withhold_the_interval_unless_the_posterior_is_asked_for():
    table = simulate(lambda x, q: x[:, 0], rows=60)
    data = load(table.assign(y=(table["y"].rank() > 55) * 1))
    default, credible = (
        mh.fit("horseshoe", data, seed=1, interval=interval, **CHEAP).effects(estimands=["mixture"])
        for interval in ("debiased", "posterior")
    )
    assert "8 terms cannot be debiased with 5 informative rows" in default["interval"].item()
    assert credible["interval"].item() == "posterior draws"


def test_a_poor_run_says_so(monkeypatch):
    from mixhub_bayes import _sampling

    monkeypatch.setattr(_sampling, "_RETRIES", 0)
    data = load(simulate(lambda x, q: q[:, 0], rows=4000))
    fit = mh.fit("bayes_wqs", data, seed=1, iterations=50, target_accept=0.5, concentration=0.1)
    assert fit.summary()["divergences"] > 0
    assert not fit.converged
    assert "had not converged" in " ".join(fit.notes)
    assert "diverged" in " ".join(fit.notes)


@pytest.mark.parametrize("method", METHODS)
def test_threads_do_not_change_the_draws(method):
    data = example_data()
    fit = mh.fit(method, data, seed=1, iterations=100)
    one, three = (attrs.evolve(fit, cores=cores).run([data]).model.draws for cores in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_overlapping_groups_are_declined():
    data = load(simulate(lambda x, q: x[:, 0]))
    with pytest.raises(mh.NotApplicable, match="'x1' is in two groups"):
        mh.fit("bayes_wqs", attrs.evolve(data, groups={"a": (0, 1), "b": (1, 2)}))


def test_too_many_terms_are_refused():
    data = load(simulate(lambda x, q: x[:, 0], rows=50, exposures=101))
    with pytest.raises(mh.MixhubError, match=r"5,151 terms.*screen="):
        mh.fit("horseshoe", data, pairs=True)


@pytest.mark.parametrize("option", [{"interval": "hpd"}, {"iterations": 1.5}, {"chains": 0}])
def test_bad_options_are_named(option):
    with pytest.raises(mh.MixhubError, match=next(iter(option))):
        mh.fit("horseshoe", example_data(), **option)
