"""Contrasts against statsmodels and closed forms."""

import json
import pickle

import attrs
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xarray as xr
from scipy import special, stats

import mixhub as mh
from helpers import NormalPosterior, fit_lines
from mixhub.numerics import Linear, Products, QuantileScores, Terms, fit_basis

EXPOSURES = ["x1", "x2", "x5", "x8"]
RIGHT = "x1 + x2 + x5 + x8 + age + sex + cat3"


def at_quantile(table, level):
    typical = {"age": table.age.median(), "sex": table.sex.mode()[0], "cat3": table.cat3.mode()[0]}
    return pd.DataFrame([table[EXPOSURES].quantile(level).to_dict() | typical])


def linear(data, context):
    return fit_basis(Terms(Linear.of(data)), data, intervals=context.intervals)


def paired(data):
    return fit_basis(Terms(Linear.of(data), Products.of(data)), data)


@attrs.frozen
class PredictsOnly:
    inner: object
    link: str

    def predict(self, rows):
        return self.inner.predict(rows)


def predicts_only(data):
    inner = fit_basis(Terms(Linear.of(data)), data, intervals=False)
    return PredictsOnly(inner, inner.link)


class AdditivePosterior(NormalPosterior):
    additive = True


def normal_posterior(data):
    return AdditivePosterior(fit_lines(data), np.random.default_rng(0), 2000)


def test_a_linear_mixture_effect_is_the_t_interval_of_its_contrast(glm_table, load_glm):
    spread = glm_table[EXPOSURES].quantile(0.9) - glm_table[EXPOSURES].quantile(0.1)
    oracle = smf.ols(f"y ~ {RIGHT}", glm_table).fit()
    test = oracle.t_test(spread.reindex(oracle.params.index, fill_value=0).to_numpy())
    found = mh.fit("glm", load_glm()).effects(low=0.1, high=0.9)
    expected = [test.effect[0], test.sd[0, 0], *test.conf_int()[0], test.pvalue.item(), np.nan]
    np.testing.assert_allclose(found["mixture"].sel(scale="difference"), expected, rtol=1e-9)
    assert "90th percentile against the 10th" in found.attrs["profile"]


@pytest.mark.parametrize("average", [False, True])
def test_binary_scales_match_a_numerical_delta_method(glm_table, load_glm, average):
    oracle = smf.glm(f"yb ~ {RIGHT}", glm_table, family=sm.families.Binomial()).fit(tol=1e-13)

    def contrasts(coefficients):
        risks = []
        for level in 0.75, 0.25:
            rows = at_quantile(glm_table, level)
            if average:
                rows = glm_table.assign(**rows[EXPOSURES].iloc[0])
            rows = rows.assign(Intercept=1, b=rows.cat3 == "b", c=rows.cat3 == "c")
            design = rows[["Intercept", "b", "c", *EXPOSURES, "age", "sex"]].to_numpy(float)
            risks.append(special.expit(design @ coefficients).mean())
        return -np.diff([special.logit(risks), np.log(risks), risks])[:, 0]

    jacobian = sm.tools.numdiff.approx_fprime(oracle.params.to_numpy(), contrasts, centered=True)
    se = np.sqrt(np.diag(jacobian @ oracle.cov_params().to_numpy() @ jacobian.T))
    found = mh.fit("glm", load_glm("yb")).effects(average=average)["mixture"]
    found = found.sel(scale=["odds_ratio", "ratio", "difference"])
    working = contrasts(oracle.params.to_numpy())
    np.testing.assert_allclose(found.sel(stat="estimate"), [*np.exp(working[:2]), working[2]])
    np.testing.assert_allclose(found.sel(stat="se"), se, rtol=1e-5)


def test_interaction_and_reri_follow_from_the_product_term(glm_table, load_glm, offer):
    fit = mh.fit("paired", load_glm("yc"), registry=offer("paired", fit=paired))
    found, quartiles = fit.effects(), glm_table[EXPOSURES].quantile([0.25, 0.75])
    coefficient = fit.summary()["parameters"].sel(term="x1:x5", stat="estimate")
    ranges = quartiles.diff().iloc[1]
    assert found["interaction"].sel(pair="x1:x5", scale="ratio", stat="estimate") == pytest.approx(
        float(np.exp(coefficient * ranges.x1 * ranges.x5))
    )
    assert found["surface"].notnull().any(["first_quantile", "second_quantile"]).sum() == 1

    fit = mh.fit("paired", load_glm("yb"), registry=fit.registry)
    corners = at_quantile(glm_table, 0.5).iloc[[0] * 4]
    corners = corners.assign(x1=np.repeat(quartiles.x1.to_numpy(), 2), x5=np.tile(quartiles.x5, 2))
    neither, second, first, both = special.expit(fit.score(corners).to_numpy())
    reri = fit.effects()["reri"].sel(pair="x1:x5", stat="estimate")
    assert reri == pytest.approx((both - first - second) / neither + 1)


def test_an_effect_that_the_model_rules_out_has_no_interval(load_glm):
    interaction = mh.fit("glm", load_glm()).effects()["interaction"]
    assert (interaction.sel(stat="estimate") == 0).all()
    assert interaction.sel(stat=["se", "lower", "upper"]).isnull().all()


def test_logs_groups_and_chosen_values(glm_table):
    table = glm_table.assign(
        a=np.exp(glm_table.x1), b=np.exp(glm_table.x2), out=np.exp(glm_table.y)
    )
    options = {"log_exposures": True, "log_outcome": True, "groups": {"A": ["a"]}}
    fit = mh.fit("glm", mh.load(table, outcome="out", exposures=["a", "b"], **options))
    slopes = smf.ols("y ~ x1 + x2", table).fit().params
    found = fit.effects(low={"a": 1.0}, high={"a": 10.0}).sel(stat="estimate")
    assert found["single"].sel(exposure="a", scale="ratio") == pytest.approx(10**slopes.x1)
    assert found["group_effect"].sel(group="A", scale="ratio") == pytest.approx(10**slopes.x1)
    assert found["doubling"].sel(exposure="b", scale="ratio") == pytest.approx(2**slopes.x2)
    assert found["profile_value"].sel(profile="high", exposure="a") == pytest.approx(10)


def test_draws_and_the_bootstrap_agree_with_the_covariance(load_glm, offer):
    offer("posterior", capabilities={"draws"}, fit=normal_posterior)
    registry, data = offer("bare", fit=predicts_only), load_glm()
    exact = mh.fit("glm", data).effects()["single"].sel(stat="se")
    for name, source, tolerance in ("posterior", "posterior", 0.06), ("bare", "bootstrap", 0.2):
        found = mh.fit(name, data, seed=1, registry=registry).effects(resamples=400)
        assert found["interval"].item().startswith(source)
        np.testing.assert_allclose(found["single"].sel(stat="se"), exact, rtol=tolerance)


@attrs.frozen
class WithholdsSingles:
    inner: object
    withheld_estimands: dict = attrs.field(factory=lambda: {"single": "they would mislead"})

    def __getattr__(self, name):
        return getattr(self.inner, name)


@pytest.mark.parametrize("plain", [paired, normal_posterior, predicts_only])
def test_an_estimand_is_withheld_whatever_the_source_of_intervals(load_glm, offer, plain):
    offer("plain", fit=plain)
    registry = offer("partial", fit=lambda data: WithholdsSingles(plain(data)))
    data = load_glm(covariates=["age"], modifier="sex")
    whole, partial = (
        mh.fit(mh.method(name, label="same"), data, seed=1, registry=registry)
        for name in ("plain", "partial")
    )
    asked = {"estimands": ["mixture", "single", "by_level"], "resamples": 20}
    expected, found = whole.effects(**asked), partial.effects(**asked)
    source = expected["interval"].item()
    assert found["interval"] == f"{source}; none for single: they would mislead"
    for name in "mixture", "mixture_modification_p":
        xr.testing.assert_allclose(found[name], expected[name])
    for name in "single", "single_by_level":
        xr.testing.assert_allclose(found[name][..., 0], expected[name][..., 0])
        assert found[name][..., 1:].isnull().all()
    assert found["single_modification_p"].isnull().all()
    assert partial.effects(estimands=["single"])["interval"] == "none: they would mislead"
    forced = partial.effects(estimands=["single"], intervals="bootstrap", resamples=20)
    assert forced["single"].sel(stat="lower").notnull().all()


class Spiked(PredictsOnly):
    """Half its draws leave the first exposure out."""

    additive = True

    def predict_draws(self, rows):
        slope = np.arange(1000) % 2 * 0.3
        return np.outer(slope, rows.exposures[:, 0]) + rows.exposures[:, 1] + 0.1


def test_rounding_never_lifts_a_spike_of_draws_off_zero(load_glm, offer):
    registry = offer("spiked", capabilities={"draws"}, fit=lambda: Spiked(None, "identity"))
    found = mh.fit("spiked", load_glm(), registry=registry).effects()
    assert found["single"].sel(exposure="x1", stat="lower") == 0
    assert found["interaction"].sel(stat="lower").isnull().all()


def test_averaging_draws_over_a_sample_of_rows_agrees_with_all_rows(load_glm, offer):
    registry, data = (
        offer("posterior", capabilities={"draws"}, fit=normal_posterior),
        load_glm("yb"),
    )
    exact, sampled = (
        mh.fit(name, data, registry=registry)
        .effects(average=True, estimands=["mixture"])["mixture"]
        .sel(scale="difference")
        for name in ("glm", "posterior")
    )
    np.testing.assert_allclose(sampled[:2], exact[:2], atol=0.005)


def test_a_shrinking_method_takes_its_interval_from_its_full_model_or_has_none(load_glm, offer):
    def halved(data, context):
        full = linear(data, context)
        return attrs.evolve(full, coefficients=full.coefficients / 2, inference=full)

    offer("halved", fit=halved)
    registry, data = offer("bare", capabilities={"shrinks"}, fit=predicts_only), load_glm()
    full = mh.fit("glm", data).effects()["mixture"][0].to_numpy()
    found = mh.fit("halved", data, registry=registry).effects()["mixture"][0]
    np.testing.assert_allclose(found, [*full[:5], full[0] / 2])
    alone = mh.fit("halved", data, registry=registry).effects(intervals=False)["mixture"][0]
    np.testing.assert_allclose(alone, [full[0], *[np.nan] * 4, full[0] / 2])
    bare = mh.fit("bare", data, registry=registry)
    assert bare.effects()["interval"].item().startswith("none: the method may shrink")
    assert bare.effects(intervals="bootstrap", resamples=20)["mixture"][0, :4].notnull().all()


def test_quantile_scores_are_contrasted_by_rank_and_lose_tied_levels(load_glm, offer):
    def scored(data):
        return fit_basis(Terms(QuantileScores.of(data, 4)), data)

    data = load_glm(exposures=["x1", "x10"])
    fit = mh.fit("scored", data, registry=offer("scored", capabilities={"ranks"}, fit=scored))
    found = fit.effects()
    np.testing.assert_allclose(found["single"][:, 0, 0], fit.model.coefficients[-2:] * [2, 1.5])
    assert found["contrast"] == "ranks"
    assert QuantileScores.of(data, 4).collapsed == {"x10": 3}


@pytest.mark.parametrize("design", [{}, {"clusters": "fold"}])
def test_a_modifier_test_is_that_of_a_fully_interacted_model(glm_table, load_glm, design):
    data = load_glm(covariates=["age"], modifier="sex", **design)
    fit = mh.fit("glm", data)
    found = fit.effects().sel(scale="difference")
    spread = glm_table[EXPOSURES].quantile([0.25, 0.75]).diff().iloc[1]
    if design:
        model = smf.ols("y ~ sex * (x1 + x2 + x5 + x8 + age)", glm_table)
        oracle = model.fit(
            cov_type="cluster", cov_kwds={"groups": glm_table.fold, "use_correction": False}
        )
        gap = spread.add_prefix("sex:").reindex(oracle.params.index, fill_value=0)
        test = oracle.t_test(gap.to_numpy())
        difference, variance = test.effect[0], test.sd[0, 0] ** 2 * 10 / 9
        df = min(level.model.df for level in fit.by_level.values())
        assert 5 < df <= 9
    else:
        fits = [smf.ols("y ~ x1+x2+x5+x8+age", rows).fit() for _, rows in glm_table.groupby("sex")]
        tests = [f.t_test(spread.reindex(f.params.index, fill_value=0).to_numpy()) for f in fits]
        difference = tests[1].effect[0] - tests[0].effect[0]
        variance, df = sum(t.sd[0, 0] ** 2 for t in tests), min(f.df_resid for f in fits)
    assert np.diff(found["mixture_by_level"].sel(stat="estimate"))[0] == pytest.approx(difference)
    expected = 2 * stats.t.sf(abs(difference) / np.sqrt(variance), df)
    assert found["mixture_modification_p"] == pytest.approx(expected)


def test_scores_follow_the_rows_and_can_leave_covariates_out(glm_table, new_table, load_glm):
    fit, oracle = mh.fit("glm", load_glm()), smf.ols(f"y ~ {RIGHT}", glm_table).fit()
    rows = new_table.set_index(new_table.index + 100)
    rows.loc[101, "x1"] = np.nan
    score = pickle.loads(pickle.dumps(fit)).score(rows).to_series()
    np.testing.assert_allclose(score, oracle.predict(rows).reindex(score.index))
    centred = new_table[EXPOSURES] - glm_table[EXPOSURES].median()
    part = fit.score(new_table[EXPOSURES], part="exposures")
    np.testing.assert_allclose(part, centred @ oracle.params[EXPOSURES])
    assert np.bincount(fit.risk_strata().astype(int)).tolist() == [0, 100, 100, 100, 100]


def test_results_are_stamped_with_a_seed_that_repeats_them(load_glm, offer):
    registry, data = offer("bare", fit=predicts_only), load_glm()
    first = mh.fit("bare", data, registry=registry).effects(resamples=20)
    again = mh.fit("bare", data, registry=registry, seed=first.attrs["seed"]).effects(resamples=20)
    assert first.identical(again)
    assert json.loads(first.attrs["options"])["resamples"] == 20
    assert first.attrs["data_hash"] != mh.fit("glm", load_glm("yb")).effects().attrs["data_hash"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"low": 25}, "low must be a percentile from 0 to 1"),
        ({"high": {"x11": 1}}, "Did you mean 'x1'"),
        ({"time": 3}, "only to survival"),
        ({"resample": 30}, "Did you mean 'resamples'"),
        ({"at": {"age": 50}, "average": True}, "Choose one"),
    ],
)
def test_bad_options_name_the_cause(load_glm, options, message):
    with pytest.raises(mh.MixhubError, match=message):
        mh.fit("glm", load_glm()).effects(**options)


@pytest.mark.parametrize(
    ("outcome", "options"),
    [("y", {}), ("yb", {}), ("yb", {"average": True}), ("yb", {"intervals": False})],
)
def test_pairs_taken_in_blocks_give_the_same_effects(outcome, options, glm_table, monkeypatch):
    data = mh.load(glm_table, outcome=outcome, exposures=EXPOSURES, covariates=["sex"])
    fit = mh.fit("glm_mi", data)
    whole = fit.effects(**options)
    monkeypatch.setattr("mixhub.estimands.contrasts._PAIRS_AT_ONCE", 4)
    xr.testing.assert_allclose(fit.effects(**options), whole, rtol=1e-10)
