"""Survival estimands against R's survival package, closed forms and resampling."""

import types

import numpy as np
import pytest

import mixhub as mh
from helpers import NormalPosterior, fit_lines, reference_answers
from mixhub.fitting import discrete_time


@pytest.fixture(scope="module")
def coxph():
    return reference_answers("survival/coxph.json")["fits"]["efron"]


def test_curves_and_their_errors_match_coxph(load_cohort, coxph):
    fit = mh.fit("cox", load_cohort())
    found, expected = fit.effects(), coxph["at_t_spec"]
    assert found["time"] == pytest.approx(17.3)
    curves = list(coxph["curves_survival_at_t_spec"].values())
    np.testing.assert_allclose(found["curve"].sel(stat="estimate"), curves, atol=1e-7)
    last = found["survival_curve"].isel(follow_up=-1)
    for stat, key in ("estimate", "survival"), ("se", "survival_se"):
        profiles = [expected[key][name] for name in ("all_25", "median", "all_75")]
        np.testing.assert_allclose(last.sel(stat=stat), profiles, rtol=1e-6)
    averaged = fit.effects(average=True, time=[10, 17.3], estimands=["mixture"])["mixture"]
    assert averaged.sel(time=17.3, scale="survival_difference", stat="estimate") == pytest.approx(
        coxph["derived_standardised_mixture_at_t_spec"]["spd"]
    )


def test_restricted_mean_is_the_area_between_the_step_curves(load_cohort, coxph):
    baseline, at = coxph["baseline_at_median_profile"], coxph["at_t_spec"]["survival"]
    times, cumulative = np.array(baseline["time"]), np.array(baseline["cumhaz"])
    widths = np.diff(np.r_[0, times[times < 17.3], 17.3])
    steps = np.r_[0, cumulative[times < 17.3]]
    low, high = (
        widths @ np.exp(-steps * np.log(at[name]) / np.log(at["median"]))
        for name in ("all_25", "all_75")
    )
    found = mh.fit("cox", load_cohort()).effects()["mixture"]
    assert found.sel(scale="rmst_difference", stat="estimate") == pytest.approx(
        high - low, abs=1e-5
    )


@pytest.mark.parametrize("method", ["cox", "glm"])
def test_design_based_errors_are_the_infinitesimal_jackknifes(cohort_table, method, monkeypatch):
    """Nudging each cluster's weight gives its influence, the baseline's share included."""
    data = mh.load(
        cohort_table,
        time="time",
        event="event",
        entry="entry",
        exposures=["x1", "x3"],
        covariates=["age"],
        weights="weight",
        clusters="fold",
        baseline_strata="stratum" if method == "cox" else None,
    )

    def working(of):
        found = mh.fit(method, of).effects(time=12.0, estimands=["mixture"])["mixture"].to_numpy()
        return np.r_[np.log(found[0, 0]), found[1:, 0]], found[:, 1]

    # Discrete time takes the hazard's shape within a bin as known, as it does the bins' edges.
    shape = discrete_time._baseline_hazard(data)
    monkeypatch.setattr(discrete_time, "_baseline_hazard", lambda _: shape)
    estimate, se = working(data)
    clusters = np.unique(data.unit)
    nudged = [working(data.reweighted(1 + 1e-5 * (data.unit == unit)))[0] for unit in clusters]
    influence = (np.array(nudged) - estimate) / 1e-5
    np.testing.assert_allclose(
        se, np.sqrt(influence.var(axis=0, ddof=1) * len(clusters)), rtol=2e-3
    )


def test_draws_carry_the_baselines_uncertainty(load_cohort, coxph, offer):
    def fit(data):
        return NormalPosterior(fit_lines(data), np.random.default_rng(0), 1000)

    registry = offer("posterior", capabilities={"draws"}, fit=fit)
    found = mh.fit("posterior", load_cohort(), registry=registry).effects()
    se = found["survival_curve"].isel(follow_up=-1).sel(profile="held", stat="se")
    assert se == pytest.approx(coxph["at_t_spec"]["survival_se"]["median"], rel=0.07)


class Weibull:
    """Its shape depends on the first exposure, so hazards are not proportional."""

    link = "log"

    def predict(self, rows):
        return np.zeros(len(rows))

    def cumulative_hazard(self, rows, times):
        return (times / 20) ** np.exp(0.3 * rows.exposures[:, :1])


def weibull_curves(model, rows, times):
    cumulative = model.cumulative_hazard(rows, times)[None]
    return mh.SurvivalCurves(np.log(cumulative) + 0.3 * rows.exposures[:, :1], np.exp(-cumulative))


@pytest.mark.parametrize("hooks", [{}, {"survival_estimand": weibull_curves}])
def test_a_models_own_hazard_gives_ratios_that_change_with_time(load_cohort, offer, hooks):
    registry, data = offer("weibull", fit=lambda: Weibull(), **hooks), load_cohort()
    times = np.array([2.0, 15.0])
    fit = mh.fit("weibull", data, registry=registry)
    found = fit.effects(time=times, intervals=False)["mixture"].sel(stat="estimate")
    low, high = np.exp(0.3 * data.percentiles([0.25, 0.75])[:, 0])
    ratio = high / low * (times / 20) ** (high - low)
    np.testing.assert_allclose(found.sel(scale="hazard_ratio"), ratio, rtol=1e-3)
    grid = np.linspace(0, 15, 20001)
    area = np.trapezoid(np.exp(-((grid / 20) ** high)) - np.exp(-((grid / 20) ** low)), grid)
    assert found.sel(scale="rmst_difference", time=15) == pytest.approx(area, rel=1e-3)


def test_a_hazard_of_none_is_no_hazard_of_its_own(load_cohort, offer):
    model = types.SimpleNamespace(
        link="log", predict=lambda rows: 0.3 * rows.exposures[:, 0], cumulative_hazard=None
    )
    registry, data = offer("plain", fit=lambda: model), load_cohort()
    found = mh.fit("plain", data, registry=registry).effects(estimands=["mixture"])
    low, high = data.percentiles([0.25, 0.75])[:, 0]
    ratio = found["mixture"].sel(scale="hazard_ratio", stat="estimate")
    assert ratio == pytest.approx(np.exp(0.3 * (high - low)))
    assert found["proportional"] == 1


def test_a_time_beyond_follow_up_is_refused(load_cohort):
    with pytest.raises(mh.MixhubError, match="time=50 is outside follow-up"):
        mh.fit("cox", load_cohort()).effects(time=[5, 50])
