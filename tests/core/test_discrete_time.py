import attrs
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

import mixhub as mh
from helpers import fit_lines, reference_answers
from mixhub.fitting.discrete_time import Periods


def tiny(time, event, **columns):
    table = pd.DataFrame({"t": time, "d": event, "x": np.sin(np.arange(len(time)))} | columns)
    return mh.load(table, time="t", event="d", exposures=["x"], **{name: name for name in columns})


@pytest.mark.parametrize(
    "rule", ["quantile_bins", "more_bins", "given_edges", "every_distinct_time"]
)
def test_the_published_expansion_matches_r(rule):
    answers = reference_answers("survival/person_period.json")
    data, expected = tiny(**answers["tiny_input"]), answers["tiny"][rule]
    counted = "bins" in rule
    bins = expected["arguments"]["K"] if counted else tuple(expected["bin_upper_edges"])
    rows = Periods.of(data, bins, published=True).expand(data)
    assert (rows.position + 1).tolist() == expected["subject"]
    assert rows.outcome.tolist() == expected["y"]
    np.testing.assert_allclose(rows.period, expected["t"])


@attrs.frozen
class Cloglog:
    coefficients: np.ndarray
    link = "cloglog"

    @staticmethod
    def design(rows):
        return np.column_stack([np.ones(len(rows)), rows.covariates, rows.exposures])

    def predict(self, rows):
        return self.design(rows) @ self.coefficients


def cloglog(data):
    family = sm.families.Binomial(sm.families.links.CLogLog())
    return Cloglog(sm.GLM(data.outcome, Cloglog.design(data), family).fit(tol=1e-14).params)


@pytest.mark.parametrize(("method", "link"), [("glm", "logit"), ("cloglog", "cloglog")])
def test_published_estimands_match_r(load_cohort, offer, method, link):
    registry = offer("cloglog", outcomes="binary", fit=cloglog)
    fit = mh.fit(method, load_cohort(), time_recipe="published", registry=registry)
    found = fit.effects(intervals=False).sel(stat="estimate")
    found = found.sel(scale=["hazard_ratio", "survival_difference"])
    ours = np.vstack([found["mixture"], found["single"], found["interaction"].sel(pair="x1:x3")])
    expected = reference_answers("survival/discrete_glm.json")["fits"][link]["estimands"].values()
    np.testing.assert_allclose(ours, [[each["hr"], each["spd"]] for each in expected], rtol=1e-6)


@given(st.integers(0, 1000), st.integers(1, 12))
def test_rows_account_for_every_event_and_all_time_at_risk(seed, bins):
    rng = np.random.default_rng(seed)
    time = rng.exponential(size=60).round(1) + 0.1
    data = tiny(time, np.arange(60) % 3 > 0, entry=time * rng.random(60) * (rng.random(60) < 0.5))
    periods = attrs.evolve(Periods.of(data, bins, published=False), baseline=None)  # By the clock.
    rows = periods.expand(data)
    width = (periods.upper - periods.lower)[periods.holding(rows.period)]
    at_risk = np.bincount(rows.position, rows.weights * width * (1 - rows.outcome))
    np.testing.assert_allclose(at_risk, data.time - data.entry)
    np.testing.assert_array_equal(np.bincount(rows.position, rows.outcome), data.outcome)
    np.testing.assert_array_equal(rows.unit, data.unit[rows.position])


@pytest.mark.parametrize("capabilities", [{"weights"}, set()])
def test_the_default_recovers_the_truth_under_heavy_censoring_and_entry(offer, capabilities):
    rng, count = np.random.default_rng(0), 40_000
    x, entry = rng.normal(size=count), rng.uniform(-1, 0.5, count).clip(0)
    failure, censoring = (
        entry + rng.exponential(np.exp(-0.7 * x)),
        entry + rng.exponential(size=count),
    )
    time = np.minimum(failure, censoring).clip(max=3)
    table = pd.DataFrame({"x": x, "entry": entry, "t": time, "d": failure == time})
    data = mh.load(table, time="t", event="d", entry="entry", exposures=["x"])
    registry = offer("learner", outcomes="binary", capabilities=capabilities, fit=fit_lines)
    fit = mh.fit("learner", data, seed=1, time_bins=10, registry=registry)
    found = fit.effects(low={"x": 0}, high={"x": 1}, time=1.0)["mixture"].to_numpy()
    rate = np.exp(0.7)
    truth = [0.7, np.exp(-rate) - np.exp(-1), -np.expm1(-rate) / rate + np.expm1(-1)]
    estimate, se = np.r_[np.log(found[0, 0]), found[1:, 0]], found[:, 1]
    assert (np.abs(estimate - truth) < 3 * se).all()
    assert (se < [0.015, 0.005, 0.005]).all()


def test_with_age_as_time_nobody_dies_before_the_first_entry():
    rng = np.random.default_rng(0)
    x, entry = rng.normal(size=6000), rng.uniform(40, 60, 6000)
    failure = entry + rng.exponential(30 * np.exp(-0.5 * x))
    data = tiny(np.minimum(failure, entry + 20), failure < entry + 20, entry=entry)
    data = attrs.evolve(data, exposures=x[:, None])
    question = {"time": 70, "low": {"x": 0}, "high": {"x": 1}}
    binned, cox = (mh.fit(name, data).effects(**question) for name in ("glm", "cox"))
    assert binned["survival_curve"].sel(follow_up=slice(0, 40), stat="estimate").min() > 1 - 1e-12
    gap = (binned["mixture"] - cox["mixture"]).sel(stat="estimate") / cox["mixture"].sel(stat="se")
    assert (abs(gap[1:]) < 1).all()


def test_a_stratum_may_lack_events_in_some_bins(cohort_table):
    table = cohort_table.assign(site=np.arange(len(cohort_table)) % 12)
    data = mh.load(table, time="time", event="event", exposures="x*", baseline_strata="site")
    binned, cox = (mh.fit(name, data).effects()["mixture"][0, :2] for name in ("glm", "cox"))
    assert abs(np.log(binned[0] / cox[0])) < cox[1] / 2


def test_bins_that_cannot_work_are_explained(load_cohort):
    with pytest.raises(mh.MixhubError, match=r"No event falls between times 5\.01 and 5\.02"):
        mh.fit("glm", load_cohort(), time_bins=[5.01, 5.02, 20])
    with pytest.raises(mh.MixhubError, match="beyond the last of the time_bins"):
        mh.fit("glm", load_cohort(), time_bins=[5, 10]).effects(time=15)
