"""Core's answers where the data are not as a textbook has them."""

import types

import numpy as np
import pandas as pd
import pytest

import mixhub as mh
from mixhub.contract.records import cautions
from mixhub.numerics import Spline
from mixhub.numerics.debiasing import require_overlap
from mixhub.reporting.findings import mixture_finding
from mixhub.results.view import View


def with_exposure(values, slope):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"odd": values, "plain": rng.normal(size=len(values))})
    table["y"] = slope * table["odd"] + 0.1 * rng.normal(size=len(values))
    return mh.load(table, outcome="y", exposures=["odd", "plain"])


def single(method, data, **options):
    found = mh.fit(method, data, seed=1).effects(estimands=["single", "mixture"], **options)
    return found["single"].sel(exposure="odd", stat="estimate").item(), found


@pytest.mark.parametrize("method", ["glm", "qgcomp", "wqs"])
@pytest.mark.parametrize("ones", [40, 100, 160, 280, 360])
def test_a_flag_moves_from_zero_to_one_however_common(method, ones):
    effect, found = single(method, with_exposure(1.0 * (np.arange(400) < ones), 1.5))
    assert effect == pytest.approx(1.5, abs=0.06)
    assert found["mixture"].sel(stat="estimate").item() == pytest.approx(1.5, abs=0.08)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_tied_exposure_moves_to_the_median_of_those_beyond(sign):
    values = sign * np.r_[np.full(321, 0.5), np.linspace(1, 3, 79)]
    data = with_exposure(values, 1.0)
    effect, found = single("glm", data)
    ends = found["profile_value"].sel(exposure="odd", profile=["low", "high"])
    np.testing.assert_allclose(ends, sorted([0.5 * sign, 2 * sign]))
    assert effect == pytest.approx(1.5, abs=0.03)
    assert single("qgcomp", data)[0] == pytest.approx(1.5, abs=0.06)
    assert single("glm", data, low=0.75, high=0.25)[0] == pytest.approx(-effect)
    assert "odd" in found.attrs["profile"]


def test_values_that_the_user_names_are_left_alone():
    data = with_exposure(1.0 * (np.arange(400) < 40), 2.0)
    assert single("glm", data, low={"odd": 0}, high={"odd": 0.5})[0] == pytest.approx(1, abs=0.03)


def test_on_the_scale_of_age_discrete_time_agrees_with_cox():
    rng = np.random.default_rng(0)
    entry = rng.uniform(20, 85, 3000)
    table = pd.DataFrame({"entry": entry, "rises": entry / 15 + rng.normal(0, 0.5, 3000)})
    table["acts"] = entry / 40 + rng.normal(size=3000)
    left = 0.095 * rng.exponential(np.exp(-0.3 * table["acts"])) / 2e-5
    death = np.log(np.exp(0.095 * entry) + left) / 0.095
    table = table.assign(exit=np.minimum(death, entry + 15), died=1 * (death < entry + 15))
    data = mh.load(table, time="exit", event="died", entry="entry", exposures=["rises", "acts"])
    cox, binned = (mh.fit(m, data).effects(time=80)["single"] for m in ("cox", "glm"))
    ratios = [np.log(each.sel(scale="hazard_ratio", stat="estimate")) for each in (cox, binned)]
    error = cox.sel(scale="hazard_ratio", stat="se")
    assert (abs(ratios[0] - ratios[1]) < 0.25 * error).all()
    others = {"scale": ["survival_difference", "rmst_difference"], "exposure": "acts"}
    np.testing.assert_allclose(
        *(e.sel(others).sel(stat="estimate") for e in (binned, cox)), rtol=0.06
    )


def fixed_slope(slope, se=None):
    def fit(data):
        model = types.SimpleNamespace(
            link="logit", predict=lambda rows: slope * rows.exposures[:, 0]
        )
        if se:
            model.gradient, model.covariance = lambda rows: rows.exposures[:, :1], np.eye(1) * se**2
        return model

    return fit


@pytest.mark.parametrize("slope", [np.nan, np.inf, 1e3, 15])
def test_a_clipped_or_separated_fit_is_never_ok(offer, load_glm, slope):
    data = load_glm("yb")
    registry = offer("wild", capabilities="shrinks", fit=fixed_slope(slope))
    with np.errstate(invalid="ignore"):
        found = mh.compare(data, "wild", splits=0, workers=1, registry=registry)
    assert found["status"] == "failed" and "separate" in found["reason"].item()
    assert found["mixture"].isnull().all()


def test_limits_that_say_nothing_are_withheld_with_the_reason(offer, load_glm):
    registry = offer("vague", fit=fixed_slope(1, se=1e3))
    found = mh.fit("vague", load_glm("yb"), registry=registry).effects()
    assert found["mixture"].sel(stat="estimate").notnull().all()
    assert found["mixture"].sel(stat=["lower", "upper"]).isnull().all()
    assert "nearly separated" in found["no_interval"].sel(effect="mixture").item()


def test_a_difference_of_risks_stays_between_minus_one_and_one(offer, load_glm):
    registry = offer("steep", fit=fixed_slope(1, se=4))
    found = mh.fit("steep", load_glm("yb"), registry=registry).effects()["mixture"]
    estimate, se, lower, upper = found.sel(scale="difference")[:4].values
    assert estimate + 1.96 * se > 1 and -1 < lower < estimate < upper < 1


def with_age(bend, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.normal(size=600)
    table = pd.DataFrame({"age": age, "bmi": rng.lognormal(size=600)})
    table["idle"] = np.exp(age / 2) + 0.5 * rng.normal(size=600)
    table["y"] = age + bend * age**2 + rng.normal(size=600)
    return mh.load(table, outcome="y", exposures="idle", covariates=["age", "bmi"])


def test_a_curved_covariate_is_a_caution_and_a_straight_one_is_not():
    (caution,) = cautions(with_age(0.4).notes)
    assert "splines=['age']" in caution
    assert not cautions(with_age(0.4).reload(splines="age").notes)
    assert not any("splines=" in note for seed in range(20) for note in with_age(0, seed).notes)


def test_the_opening_gives_the_estimate_with_the_curved_covariate_splined():
    data = with_age(0.6)
    found = mh.compare(data, ["enet", "glm"], splits=0, seed=1, workers=1)
    expected = mh.fit("glm", data.reload(splines="age")).effects()["mixture"]
    np.testing.assert_allclose(found["splined_mixture"].sel(model="glm"), expected)
    assert found["mixture"].sel(model="glm", stat="lower") > 0 > expected.sel(stat="lower")
    assert "in age. Adjusted for the curve, glm gives" in mixture_finding([View.of(found)])[1]


def test_psi_does_not_claim_four_groups_for_a_flag():
    summary = mh.fit("qgcomp", with_exposure(1.0 * (np.arange(400) < 40), 1.5)).summary()
    assert "ties leave 1 of the exposures only 2 groups" in summary["customary"].attrs["caption"]


def cohort(seed, rows=400):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(rows, 4)), columns=["x0", "x1", "x2", "z"]), rng


@pytest.mark.parametrize("method", ["spike_slab", "hiernet", "enet"])
@pytest.mark.parametrize(
    "roles",
    [
        {"outcome": "y", "clusters": "family"},
        {"outcome": "y", "weights": "weight"},
        {"time": "time", "event": "y", "clusters": "family"},
    ],
)
def test_no_case_among_a_few_exposed_is_not_certainty(method, roles):
    """None of 8 is a case in three samples of ten, if the risk is 0.14 for all."""
    table, rng = cohort(0)
    table["x0"] = 1 * (table.index % 50 == 0)
    table["y"] = rng.binomial(1, 0.14, 400) * (1 - table["x0"])
    table = table.assign(family=table.index // 4, weight=1 + table.index % 3, time=rng.random(400))
    data = mh.load(table, exposures="x*", covariates="z", **roles)
    found = mh.fit(method, data, seed=1).effects(estimands=["single"])
    upper = found["single"].sel(exposure="x0", stat="upper")[0]
    assert upper > 1 or (np.isnan(upper) and "separated" in found["interval"].item())
    assert np.isfinite(found["single"].sel(exposure="x1", stat="upper")).all()


@pytest.mark.parametrize("gaps", [False, True])
def test_effects_are_not_held_at_a_level_without_cases(gaps):
    table, rng = cohort(1)
    table["site"] = np.repeat(["a", "b", "c"], [180, 100, 120])
    table["y"] = (table["x0"] + rng.logistic(size=400) > 0) & (table["site"] != "a")
    table.loc[: 5 if gaps else -1, "z"] = np.nan
    options = {"missing": "impute", "imputations": 2} if gaps else {}
    data = mh.load(table, outcome="y", exposures="x*", covariates=["site", "z"], **options)
    fit = mh.fit("glm", data, seed=1)
    np.testing.assert_allclose(fit.effects()["mixture"], fit.effects(at={"site": "c"})["mixture"])
    with pytest.raises(mh.MixhubError, match=r"'a' of 'site' has no cases.*another level"):
        fit.effects(at={"site": "a"})


@pytest.mark.parametrize("gaps", [False, True])
def test_effects_are_not_held_at_a_level_without_cases_in_one_subgroup(gaps):
    table, rng = cohort(1)
    table["site"], table["sex"] = np.repeat(["a", "b", "c"], [180, 100, 120]), ["F", "M"] * 200
    spared = (table["site"] == "a") & (table["sex"] == "M")
    table["y"] = (table["x0"] + rng.logistic(size=400) > 0) & ~spared
    table.loc[: 5 if gaps else -1, "z"] = np.nan
    options = {"missing": "impute", "imputations": 2} if gaps else {}
    roles = {"outcome": "y", "exposures": "x*", "covariates": ["site", "z"], "modifier": "sex"}
    fit = mh.fit("glm", mh.load(table, **roles, **options), seed=1)
    usual, at_c, at_a = (fit.effects(at=at) for at in ({}, {"site": "c"}, {"site": "a"}))
    np.testing.assert_allclose(usual["mixture_by_level"], at_c["mixture_by_level"])
    estimates = at_a["mixture_by_level"].sel(stat="estimate")
    assert estimates.sel(level="F").notnull().all() and estimates.sel(level="M").isnull().all()
    assert "No effect in level 'M'" in at_a.attrs["cautions"]


def test_a_strong_marker_of_a_rare_outcome_is_not_taken_for_separation():
    """A line parts the 20 cases from a sample of the rest, but not from all of them."""
    table, rng = cohort(1, rows=50_000)
    table["y"] = table.index < 20
    table.loc[table["y"], "x0"] = rng.uniform(3.8, 5, 20)
    roles = {"outcome": "y", "exposures": ["x0", "x1"]}
    require_overlap(mh.load(table, **roles))
    with pytest.raises(mh.Unidentified, match="every row"):
        require_overlap(mh.load(table.assign(y=table["x0"] > 3.5), **roles))


def test_a_constant_exposure_has_no_bend():
    """Its rounding error would be scaled up to a column of about 1e14."""
    assert all(Spline.bends(np.full(n, 3.0), np.ones(n)).n_basis == 0 for n in range(290, 310))


def test_survival_is_not_held_in_a_stratum_without_events():
    table, rng = cohort(2)
    table["site"] = np.repeat(["a", "b", "c"], [180, 100, 120])
    table = table.assign(time=rng.random(400), y=table["site"] != "a")
    data = mh.load(table, time="time", event="y", exposures="x*", baseline_strata="site")
    fit = mh.fit("cox", data)
    np.testing.assert_allclose(fit.effects()["mixture"], fit.effects(at={"site": "c"})["mixture"])
    with pytest.raises(mh.MixhubError, match="no events"):
        fit.effects(at={"site": "a"})


@pytest.mark.parametrize("method", ["glm", "wqs", "enet", "higlasso", "mars"])
@pytest.mark.parametrize(
    ("second", "named"), [(0, "'x0'"), (0.8, "a combination of 'x[01]', 'x[01]'")]
)
def test_complete_separation_fails_and_names_only_its_cause(method, second, named):
    table, _ = cohort(3, rows=100)
    table["y"] = table["x0"] + second * table["x1"] > 0.2
    data = mh.load(table, outcome="y", exposures="x*", covariates="z")
    cause = "Separation" if method == "wqs" else f"Separation: {named} predicts 'y' .* every row"
    with pytest.raises(mh.Unidentified, match=cause):
        mh.fit(method, data, seed=1).effects()


def test_a_subgroup_in_which_an_exposure_is_constant_has_no_mixture_effect():
    rng = np.random.default_rng(0)
    male = np.arange(400) % 2
    table = pd.DataFrame({"x0": rng.normal(size=400), "x1": male * rng.normal(size=400)})
    table = table.assign(male=male, y=table.x0 + table.x1 + rng.normal(size=400))
    effects = mh.fit("mars", mh.load(table, outcome="y", exposures="x*", modifier="male")).effects()
    women, men = effects["mixture_by_level"].sel(stat="estimate", scale="difference")
    assert np.isnan(women)
    assert men > 1
    assert effects["mixture_modification_p"].isnull().all()
    assert effects["single_by_level"].sel(exposure="x0", stat="se").notnull().all()
    assert "'x1' has one value there" in effects.attrs["cautions"]
