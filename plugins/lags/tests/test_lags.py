import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import mixhub as mh
from helpers import reference_answers
from mixhub.reporting import windows
from mixhub.reporting.document import Document
from mixhub.reporting.parts import Section
from mixhub.results.view import View
from mixhub.testing import run_checks
from mixhub_lags import _sampler
from mixhub_lags._selection import at_rate

CHEMICALS = ["x1", "x2", "x3"]
LAGGED = ["distributed_lag", "critical_windows"]


@pytest.fixture(scope="module")
def known():
    return reference_answers("windows/answers.json")


def load(table, unit, outcome, **options):
    columns = {name: f"{name}_{unit}*" for name in CHEMICALS}
    usual = {"log_exposures": True, "covariates": ["age", "smoke"]}
    return mh.load(table, outcome=outcome, windows=columns, **usual, **options)


@pytest.fixture(scope="module")
def weeks(reference):
    tables = (pd.read_csv(reference / "windows" / f"{k}.csv") for k in ("weeks", "weeks_outcomes"))
    return functools.partial(load, pd.merge(*tables), "w")


@pytest.mark.parametrize("fit", ["natural", "fixed", "reml"])
def test_spline_lags_match_dlnm_and_mgcv(weeks, known, fit):
    expected = known["weeks"]["dlnm_ns_5" if fit == "natural" else "mgcv_pspline"]
    options = {"natural": {"df": 5}, "fixed": {"penalty": expected.get("lambda")}, "reml": {}}[fit]
    found, tolerance = (
        mh.fit("distributed_lag", weeks("y1"), **options),
        1e-3 if not options else 1e-6,
    )
    lags, se = found.summary()["parameters"].values[-111:, :2].T
    assert_allclose((lags - np.ravel(expected["lag"])) / se, 0, atol=tolerance)
    assert_allclose(se, np.ravel(expected["lag_se"]), rtol=tolerance)
    mixture = found.effects(estimands=["mixture"])["mixture"].values[0, :2]
    assert_allclose(mixture, list(expected["contrast"].values()), rtol=tolerance)


@pytest.mark.parametrize("visits", ["complete", "missing"])
@pytest.mark.parametrize(("outcome", "name"), [("y", "gaussian"), ("y_binary", "logit")])
def test_multiple_informants_match_geepack(reference, known, visits, outcome, name):
    file = "trimesters.csv" if visits == "complete" else "trimesters_missing.csv"
    table = pd.read_csv(reference / "windows" / file)
    data = load(table, "t", outcome, missing="keep_windows")
    expected, fit = known[visits][f"informant_{name}"], mh.fit("multiple_informant", data)
    slopes = fit.summary()["parameters"].values[:, :2].reshape(3, 7, 2)[:, 4:]
    theirs = np.column_stack([expected["coef"], expected["se"]]).reshape(3, 7, 2)[:, 1:4]
    assert_allclose(slopes, theirs, rtol=1e-6)
    found = fit.effects().isel(scale=0)
    estimate, se = found["mixture_by_window"].values[:, :2].T
    ours = np.column_stack([np.log(estimate) if name == "logit" else estimate, se])
    assert_allclose(ours, [list(k.values()) for k in expected["contrast_by_window"]], rtol=1e-6)
    wald = np.array([expected["equal_windows"][f"log_{k}"]["chisq"] for k in CHEMICALS])
    assert_allclose(
        found["window_difference_p"], stats.f.sf(wald / 2, 2, min(fit.model.df, 1e9)), rtol=1e-4
    )
    assert "mixture" not in found and "single" not in found
    if visits == "missing":
        with pytest.raises(mh.NotApplicable, match=r"every window.*multiple_informant"):
            mh.fit("glm", data)


def test_without_data_the_sampler_returns_its_prior():
    """Pieces then have the evidence (1 + g) ** -0.5, whose mean is known, wherever they lie."""
    lags, rng = np.zeros((40_000, 4)), np.random.default_rng(0)
    _sampler.run_chain(np.eye(4), np.zeros(4), np.array([0, 1, 4]), 1_000_000, rng, lags)
    one = (lags != 0).any(axis=1)
    runs = [(start, stop) for start, stop in itertools.combinations(range(1, 5), 2)]
    lengths = np.array([stop - start for start, stop in runs])
    prior = lengths**-_sampler.PREFERENCE_FOR_SHORT / (4 - lengths)
    supports = [(np.arange(4) >= start) & (np.arange(4) < stop) for start, stop in runs]
    counts = np.array([((lags != 0) == each).all(axis=1).sum() for each in supports])
    evidence = np.sqrt(1 + _sampler.LEAST_G) - np.sqrt(_sampler.LEAST_G)
    odds = _sampler.ODDS_OF_ANOTHER * evidence
    # A second piece that overlaps the first adds a little to both.
    assert one.mean() == pytest.approx(odds, rel=0.12)
    assert_allclose(counts / counts.sum(), prior / prior.sum(), atol=0.04)


@given(
    st.lists(st.sampled_from([0, 0.3, 0.7, 0.8, 0.85, 0.95, 1]), min_size=1), st.floats(0.01, 0.5)
)
def test_a_selection_keeps_the_likeliest_within_its_rate(probability, fdr):
    probability = np.array(probability, dtype=float)
    selected = at_rate(probability, fdr)
    assert (1 - probability[selected]).sum() <= fdr * selected.sum() + 1e-12
    assert probability[selected].min(initial=2) > probability[~selected].max(initial=-1)
    assert selected[probability == 1].all()


def test_critical_windows_on_the_reference_weeks(weeks, known):
    truth, errors, false, found, covered = known["weeks"]["truth"], [], [], [], []
    acts = np.array(truth["lag"]) != 0
    for k in range(1, 11):
        fit = mh.fit("critical_windows", weeks(f"y{k}"), seed=k)
        selected = fit.select()["window_selected"].values > 0
        lower, upper = fit.effects(estimands=["mixture"])["mixture"].values[0, 2:4]
        errors.append(np.std(fit.model.lag_draws.mean(axis=0) - np.ravel(truth["lag"])))
        false.append(1 - acts[selected].mean())
        found.append(selected[acts].mean())
        covered.append(lower < truth["contrast"] < upper)
        assert not mh.fit("critical_windows", weeks(f"null{k}"), seed=k).select()["selected"].any()
    assert np.mean(errors) < 0.0245  # TDLMM's
    assert np.mean(false) < 0.1 and np.mean(found) > 0.5 and np.mean(covered) >= 0.9


def simulated(design):
    """Lead raises the link by 0.5 a unit in windows 4 to 6 of 12; ``tin`` was measured once."""
    rng, n = np.random.default_rng(1), 1500
    x = 0.5 * rng.normal(size=(n, 13)) + 0.3 * rng.normal(size=(n, 1))
    eta = 0.5 * x[:, 3:6].sum(axis=1)
    if design == "matched":
        utility = (eta + rng.gumbel(size=n)).reshape(-1, 3)
        case = 1 * (utility == utility.max(axis=1, keepdims=True)).ravel()
        columns = {"outcome": case, "matched": np.arange(n) // 3}
    elif design == "rates":
        years = np.exp(-eta)
        columns = {"outcome": rng.poisson(years * np.exp(eta)), "person_time": years}
    else:
        columns = mh.outcome_kind(design).draw(eta, rng)
    table = pd.DataFrame(x, columns=[*(f"w{k}" for k in range(12)), "tin"]).assign(**columns)
    return mh.load(table, windows={"lead": "w*"}, exposures="tin", **{k: k for k in columns})


@pytest.mark.parametrize("design", ["binary", "survival", "matched", "rates"])
@pytest.mark.parametrize("method", LAGGED)
def test_other_outcomes_recover_the_window_and_its_total(method, design):
    fit = mh.fit(method, simulated(design), seed=1)
    found = fit.effects(low={"lead": -0.5}, high={"lead": 0.5}).sel(exposure="lead")
    found = found.sel(scale="ratio") if design == "rates" else found.isel(scale=0)
    estimate, se = found["single"].values[:2]
    assert abs(np.log(estimate) - 1.5) < 3 * se < 0.7
    assert found["window_effect"].sel(stat="estimate").idxmax() in (4, 5, 6)
    assert found["window_difference_p"] < 0.01
    if method == "critical_windows":
        selected = fit.select()["window_selected"].sel(exposure="lead")
        assert selected.sel(window=[4, 5, 6]).all() and selected.sum() <= 4


@pytest.mark.parametrize("method", LAGGED)
def test_the_checks_that_need_no_truth_pass(method):
    checks = ["same_seed_same_answer", "input_unchanged", "picklable", "rows_predicted_alone"]
    findings = run_checks(method, data=simulated("continuous"), checks=checks)
    assert [str(each) for each in findings if each.problem or each.skipped] == []


@pytest.mark.parametrize("method", [*LAGGED, "multiple_informant"])
def test_the_check_of_windows_passes(method):
    (finding,) = run_checks(method, kinds="continuous", checks="finds_the_window")
    assert not (finding.problem or finding.skipped), finding


@pytest.mark.parametrize("method", [*LAGGED, "multiple_informant"])
def test_data_without_windows_are_declined(method):
    with pytest.raises(mh.NotApplicable, match="Give windows="):
        mh.fit(method, mh.demo_data())


def test_a_study_scores_the_windows():
    found = mh.study("windows/short", [*LAGGED, "glm"], replicates=3, seed=1, workers=1, size=3)
    scores = found["summary"].sel(stat="estimate").to_pandas()
    assert scores["window_rmse"].is_unique and scores["window_rmse"].idxmax() == "glm"
    assert scores.loc["critical_windows", "window_sensitivity"] > 0.8
    assert (
        scores.loc["critical_windows", "window_fdr"] < scores.loc["distributed_lag", "window_fdr"]
    )


def test_the_report_names_the_selected_windows():
    result = mh.compare(simulated("continuous"), LAGGED, splits=0, seed=1, workers=1)
    assert "lead in 4 to 6." in next(windows.findings(View.of(result)))
    drawn = mh.plot.window_map(result, methods=["critical_windows"])
    assert drawn.axes[0].lines[0].get_xdata().tolist() == [3, 4, 5]
    assert len(mh.plot.lags(result, numbers=True)) == 24


def test_the_text_on_windows_cites_each_of_its_tables():
    result = mh.compare(simulated("continuous"), "multiple_informant", splits=0, seed=1, workers=1)
    section = Section("Windows", list(windows.described([View.of(result)], result)))
    document = Document.of("", [section], figures=False)
    text = " ".join(part for part in document.sections[0].parts if isinstance(part, str))
    assert len(document.tables) > 1
    assert all(f"({table.number})" in text for table in document.tables)
    assert "differed at the 5% level for lead (p < 0.001)" in text
