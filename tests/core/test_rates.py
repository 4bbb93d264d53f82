"""Counts with person-time, against R and against what the Poisson likelihood implies."""

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import mixhub as mh
from helpers import fit_lines, mixture_effect, reference_answers, smoking_in_order
from mixhub.numerics.likelihoods import RateLikelihood
from mixhub.testing import check_method

ROLES = {"exposures": "x*", "covariates": ["age", "smoke"], "log_exposures": True}
ORDER = [0, 4, 5, 6, 7, 8, 1, 2, 3]  # Of R's terms among ours.


@pytest.fixture(scope="module")
def table(reference):
    return smoking_in_order(pd.read_csv(reference / "outcomes" / "rates.csv"))


@pytest.fixture(scope="module")
def answers():
    return reference_answers("outcomes/answers.json")


def load(table, **options):
    return mh.load(table, **{"outcome": "count", "person_time": "person_years", **ROLES, **options})


@pytest.mark.parametrize(
    ("method", "peer"),
    [
        (mh.method("glm", robust=False), "quasipoisson"),
        (mh.method("glm", robust=True), "poisson_sandwich"),
        ("negative_binomial", "negative_binomial"),
    ],
)
def test_fits_match_r(table, answers, method, peer):
    fit, wanted = mh.fit(method, load(table)), answers[peer]
    assert fit.model.coefficients[ORDER] == pytest.approx(wanted["coef"], abs=1e-6)
    se = np.sqrt(np.diag(wanted["cov"]))
    gap = fit.model.covariance[np.ix_(ORDER, ORDER)] - wanted["cov"]
    assert np.abs(gap / np.outer(se, se)).max() < 1e-6
    effect = mixture_effect(fit, at={"smoke": "never"})
    ratio = effect.sel(scale="ratio", stat=["estimate", "se"]).values
    assert [np.log(ratio[0]), ratio[1]] == pytest.approx(list(wanted["contrast"].values()))
    rate = wanted.get("rate", answers["poisson"]["rate"])
    difference = effect.sel(scale="difference", stat="estimate")
    assert difference == pytest.approx(rate["all_75"] - rate["all_25"])
    if "theta" in wanted:
        assert fit.summary()["theta"] == pytest.approx(wanted["theta"], rel=1e-5)


@given(st.integers(0, 1000))
def test_the_deviance_is_poissons_with_an_offset(seed):
    rng = np.random.default_rng(seed)
    time, weights, other = rng.lognormal(size=(3, 30))
    eta, counts, kept = rng.normal(size=30), 1.0 * rng.poisson(time), rng.random(30) < 0.5
    by_row = stats.poisson.logpmf(counts, counts) - stats.poisson.logpmf(counts, time * np.exp(eta))
    loss = RateLikelihood.of_counts(counts, time, weights)
    assert loss.deviance(eta) == pytest.approx(2 * weights @ by_row)
    part = loss.reweighted(other).take(kept)
    assert part.deviance(eta[kept]) == pytest.approx(2 * other[kept] @ by_row[kept])
    assert part.weights == pytest.approx(other[kept])


QUICK = {
    "gam": {"n_basis": 4},
    "wqs": {"resamples": 5, "holdouts": 2},
    "super_learner": {"learners": ["glm", "lasso"], "holdouts": 2},
}
NAMES = [
    spec.name
    for spec in mh.Registry().specs()
    if "count" in spec.outcomes and not spec.can("needs_windows")
]
SAMPLED = {"bayes_wqs", "horseshoe", "higlasso"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SAMPLED)) for name in NAMES]
)
def test_every_count_method_allows_for_person_time(name):
    """The exposures halve follow-up and raise the rate, so counts alone would say they protect."""
    rng = np.random.default_rng(1)
    x = 0.6 * rng.normal(size=(400, 3)) + 0.8 * rng.normal(size=(400, 1))
    years = 8 * np.exp(-0.3 * x.sum(axis=1))
    counts = rng.poisson(years * np.exp(0.1 * x.sum(axis=1)))
    table = pd.DataFrame(x, columns=["a", "b", "c"]).assign(n=counts, years=years)
    known = {"n": np.unique(counts).tolist()}
    sites = "site" if mh.Registry().spec(name).can("needs_clusters") else None
    data = mh.load(
        table.assign(site=np.arange(400) % 100),
        exposures=list("abc"),
        outcome="n",
        person_time="years",
        clusters=sites,
        real_values=known,
    )
    fit = mh.fit(name, data, seed=1, **QUICK.get(name, {}))
    if name == "single_exposure":
        assert (fit.summary()["parameters"].sel(stat="estimate") > 0.1).all()
        return
    assert np.exp(fit.score().values) @ years == pytest.approx(counts.sum(), rel=0.05)
    assert 1.2 < mixture_effect(fit).sel(scale="ratio", stat="estimate") < 1.8  # The truth is 1.5.


@pytest.mark.parametrize("name", ["glm", "enet", "spike_slab", "negative_binomial"])
def test_the_unit_of_time_changes_only_differences(table, name):
    years, days = (
        mixture_effect(
            mh.fit(name, load(table.assign(person_years=table.person_years * unit)), seed=1)
        )
        for unit in (1, 365)
    )
    limits = {"stat": ["estimate", "lower", "upper"]}
    assert (years / days).sel(limits).values == pytest.approx(
        np.outer([1, 365], np.ones(3)), rel=1e-3
    )


def test_a_method_that_knows_nothing_of_rates_is_declined(table, offer):
    registry = offer("plain", capabilities="weights")
    with pytest.raises(mh.NotApplicable, match=r"person-time.*negative_binomial"):
        mh.fit("plain", load(table), registry=registry)


def test_the_check_catches_a_false_claim_to_fit_rates(offer):
    def careless(data):
        return fit_lines(attrs.evolve(data, person_time=None))

    registry = offer("careless", careless, "person_time", "count")
    check_method("glm", checks="honours_person_time")
    with pytest.raises(AssertionError, match="followed briefly"):
        check_method("careless", checks="honours_person_time", registry=registry)


def test_wrong_person_time_is_named_and_missing_is_dropped(table):
    time = table["person_years"]
    with pytest.raises(mh.MixhubError, match=r"'person_years' has 0 in row 7.*no time at risk"):
        load(table.assign(person_years=time.where(table.index != 7, 0)))
    with pytest.raises(mh.MixhubError, match="person_time= is for counts"):
        load(table, kind="binary")
    assert len(load(table.assign(person_years=time.where(table.index != 7)))) == len(table) - 1


def test_a_comparison_with_imputation_a_survey_and_a_modifier(table, tmp_path):
    table = table.assign(x1=table.x1.where(table.index % 9 > 0), w=1 + table.index % 3)
    options = {"missing": "impute", "imputations": 2, "weights": "w", "modifier": "smoke"}
    methods = ["glm", "negative_binomial", "zero_inflated"]
    result = mh.compare(load(table, **options), methods, splits=1, seed=1, workers=1)
    assert result["status"].values.tolist() == ["ok", "ok", "skipped"]
    assert result["mixture_by_level"].sel(model="glm", stat="lower").notnull().all()
    assert (result["gain"].sel(metric="deviance", stat="estimate")[:2] < 0).all()
    mh.report(result, tmp_path / "report.html")
    assert "per unit of person_years" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_negative_binomial_weights_are_copies_of_rows(table):
    data = load(table).for_plugin()
    copies = 1.0 + np.arange(len(data)) % 3
    context = mh.Context(np.random.default_rng(0), data, mh.Registry())
    weighted, copied = (
        context.fit("negative_binomial", data.reweighted(copies, copies=choice)).model
        for choice in (False, True)
    )
    assert weighted.theta == pytest.approx(copied.theta)
    assert weighted.coefficients == pytest.approx(copied.coefficients)


@pytest.mark.parametrize("distribution", ["poisson", "negative_binomial"])
def test_zero_inflated_maximises_its_likelihood(distribution):
    from statsmodels.tools.numdiff import approx_hess

    rng = np.random.default_rng(2)
    x, time = 3 + rng.normal(size=900), rng.uniform(2, 6, 900)
    frailty = 1 if distribution == "poisson" else rng.gamma(4, 1 / 4, 900)
    counts = rng.poisson(time * np.exp(0.3 * x - 1) * frailty)
    counts *= rng.random(900) > special.expit(0.6 - 0.5 * x)

    def loss(p):
        chance, mean = special.expit(p[0] + p[1] * x), time * np.exp(p[2] + p[3] * x)
        law = stats.poisson(mean) if len(p) == 4 else stats.nbinom(p[4], p[4] / (p[4] + mean))
        return -np.log(chance * (counts == 0) + (1 - chance) * law.pmf(counts)).sum()

    best = optimize.minimize(loss, [0.6, -0.5, -1, 0.3] + [4] * (distribution != "poisson")).x
    table = pd.DataFrame({"x": x, "n": counts, "t": time})
    data = mh.load(table, exposures="x", outcome="n", person_time="t")
    fit = mh.fit("zero_inflated", data, distribution=distribution, robust=False)
    covariance = np.linalg.inv(approx_hess(best, loss))
    assert fit.model.coefficients == pytest.approx(best[:4], abs=1e-4)
    assert fit.model.covariance == pytest.approx(covariance[:4, :4], rel=1e-3, abs=1e-6)

    def log_ratio(p):
        at = np.quantile(x, [0.25, 0.75])
        return np.diff(p[2] + p[3] * at + special.log_expit(-p[0] - p[1] * at))[0]

    slope, found = optimize.approx_fprime(best, log_ratio), mixture_effect(fit).sel(scale="ratio")
    assert np.log(found.sel(stat="estimate")) == pytest.approx(log_ratio(best), abs=1e-4)
    assert found.sel(stat="se") == pytest.approx(np.sqrt(slope @ covariance @ slope), rel=1e-3)


@pytest.mark.parametrize("name", ["negative_binomial", "zero_inflated"])
def test_counts_that_need_neither_get_poisson_regression(table, name):
    data = load(table.assign(count=np.round(table.person_years * table.x1**0.2)))
    fit = mh.fit(name, data)
    assert fit.model.coefficients == pytest.approx(mh.fit("glm", data).model.coefficients)
    assert fit.notes[0].startswith("The counts")
