"""The Super Learner, with real learners and with toys whose answers are known."""

import pickle

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import mixhub as mh
from helpers import fit_lines, plugin
from mixhub.numerics import Likelihood, Linear, Terms, fit_basis, likelihood
from mixhub.testing import check_method, example_data
from mixhub_ensemble._simplex import simplex_weights


@attrs.frozen
class Fixed:
    """A model that learned nothing."""

    link: str
    function: object

    def predict(self, rows):
        return self.function(rows.exposures)


def offering(capabilities=("weights", "entry", "baseline_strata"), **fits):
    registry = mh.Registry()
    for name, fit in fits.items():
        specs = [mh.MethodSpec(name, mh.OUTCOMES, capabilities=capabilities)]
        registry.register(plugin(methods=lambda specs=specs: specs, fit=fit), name)
    return registry


def linear(*exposures):
    return lambda data: fit_basis(Terms(Linear.of(data, exposures)), data, intervals=False)


def ensemble(data, registry, learners, **options):
    return mh.fit("super_learner", data, learners=learners, registry=registry, seed=1, **options)


def weights(fit):
    return fit.summary()["learner_weight"].to_series()


@pytest.mark.parametrize(("rows", "splits"), [(2000, 10), (7000, 8), (40_000, 2)])
def test_large_data_need_fewer_splits(rows, splits, monkeypatch):
    drawn, holdout = [], mh.Context.holdout
    monkeypatch.setattr(mh.Context, "holdout", lambda *given: drawn.append(1) or holdout(*given))
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 3)), columns=["a", "b", "y"])
    mh.fit("super_learner", mh.load(table, outcome="y", exposures=["a", "b"]), learners="glm")
    assert len(drawn) == splits


def test_conforms():
    lasso = mh.method("lasso_mi", penalty=0.02)
    check_method(
        "super_learner", learners=[lasso, mh.method("enet", penalty=0.02)], holdouts=2, quick=True
    )


@pytest.mark.parametrize("kind", mh.OUTCOMES)
@given(seed=st.integers(0, 1000), wild=st.sampled_from([1, 30]), twin=st.booleans())
def test_weights_meet_the_conditions_for_a_minimum(kind, seed, wild, twin):
    data, rng = example_data(kind), np.random.default_rng(seed)
    truth = fit_lines(data).predict(data)
    predictions = truth + rng.normal(size=(5, len(data))) * rng.uniform(0.1, 1, (5, 1))
    predictions[0] *= wild
    predictions[1] = predictions[2] if twin else predictions[1]
    loss = likelihood(data)
    found, converged = simplex_weights(loss, predictions)
    slope = predictions @ loss.derivatives(found @ predictions)[1] / len(data)
    assert converged
    assert found.min() >= 0
    assert found.sum() == pytest.approx(1)
    assert_allclose(slope[found > 0], slope.min(), atol=1e-4)


def test_a_known_mixture_is_recovered():
    predictions = np.random.default_rng(0).normal(size=(4, 50))
    loss = Likelihood.of("continuous", [0.2, 0, 0.5, 0.3] @ predictions, np.ones(50))
    assert_allclose(simplex_weights(loss, predictions)[0], [0.2, 0, 0.5, 0.3], atol=1e-8)


def test_risks_weights_and_scores_match_a_calculation_by_hand(glm_table):
    data = mh.load(glm_table, outcome="y", exposures=["x1", "x5"], weights="w")
    y, w, fold = data.outcome, data.weights, glm_table["fold"].to_numpy()
    held, whole = np.empty((2, 2, len(y)))
    for j, x in enumerate(data.exposures.T):
        whole[j] = np.polyval(np.polyfit(x, y, 1, w=np.sqrt(w)), x)
        for k in np.unique(fold):
            line = np.polyfit(x[fold != k], y[fold != k], 1, w=np.sqrt(w[fold != k]))
            held[j, fold == k] = np.polyval(line, x[fold == k])
    gap = held[0] - held[1]
    share = (w * gap) @ (y - held[1]) / (w @ gap**2)
    fit = ensemble(data, offering(a=linear(0), b=linear(1)), ["a", "b"], folds=fold)
    assert_allclose(weights(fit), [share, 1 - share])
    assert_allclose(fit.summary()["learner_risk"], np.average((held - y) ** 2, axis=1, weights=w))
    assert_allclose(fit.score(), [share, 1 - share] @ whole)


def test_the_default_splits_are_ten_of_sixty_percent_and_keep_clusters_whole(glm_table):
    table = glm_table.assign(home=np.arange(400) // 4)
    data, seen = mh.load(table, outcome="y", exposures=["x1"], clusters="home"), []

    def watching(data):
        seen.append(np.unique(data.unit, return_counts=True)[1])
        return linear(0)(data)

    ensemble(data, offering(a=watching), ["a"])
    assert [len(each) for each in seen] == [60] * 10 + [100]
    assert all((each == 4).all() for each in seen)


def test_learners_on_different_links_are_mixed_on_one():
    def risk(x):
        return special.expit(x[:, 0])

    registry = offering(
        logit=lambda: Fixed("logit", lambda x: special.logit(risk(x))),
        probit=lambda: Fixed("probit", lambda x: special.ndtri(risk(x))),
    )
    data = example_data("binary")
    risks = ensemble(data, registry, ["logit", "probit"]).summary()["learner_risk"]
    assert_allclose(*risks)
    assert_allclose(ensemble(data, registry, ["probit"]).score(), data.exposures[:, 0])


def test_a_failing_learner_is_dropped_with_a_note():
    def late(data):
        if len(data) == 300:
            raise mh.Unidentified("Too many.")
        return linear(0, 1)(data)

    registry = offering(
        good=linear(0),
        broken=lambda: 1 / 0,
        blank=lambda: Fixed("identity", lambda x: np.full(len(x), np.nan)),
        late=late,
    )
    fit = ensemble(example_data(), registry, ["broken", "good", "blank", "late"])
    assert weights(fit).to_dict() == {"broken": 0, "good": 1, "blank": 0, "late": 0}
    assert fit.summary()["learner_risk"].notnull().to_numpy().tolist() == [
        False,
        True,
        False,
        False,
    ]
    notes = " ".join(fit.notes)
    assert "'broken' was dropped: ZeroDivisionError" in notes
    assert "'blank' was dropped: Its held-out predictions" in notes
    assert "'late' was dropped: Too many." in notes
    with pytest.raises(mh.MixhubError, match=r"No learner could be fitted.*ZeroDivisionError"):
        ensemble(example_data(), registry, ["broken"])


def test_default_learners_are_those_installed_that_suit_the_design(glm_table, monkeypatch):
    monkeypatch.setattr("mixhub_ensemble._fit.DEFAULT_LEARNERS", ("enet", "absent", "unweighted"))
    data = mh.load(glm_table, outcome="y", exposures=["x1", "x2", "x5"], weights="w")
    fit = ensemble(data, offering(capabilities=(), unweighted=linear(0)), None, holdouts=2)
    assert weights(fit).to_dict() == {"enet": 1, "absent": 0, "unweighted": 0}
    assert "takes no weights" in fit.notes[-1]


@pytest.mark.slow
def test_the_papers_four_learners_all_take_part():
    summary = mh.fit("super_learner", example_data(), holdouts=2, seed=1).summary()
    assert list(summary["learner"]) == ["enet_mi", "hiernet", "snif", "bkmr"]
    assert summary["ensemble_risk"] <= summary["learner_risk"].min(skipna=False) + 1e-12


@pytest.fixture(scope="module")
def cohort(cohort_table):
    timing = {"time": "time", "event": "event", "entry": "entry", "baseline_strata": "stratum"}
    return mh.load(cohort_table, exposures=["x*"], covariates=["age"], **timing)


@pytest.mark.parametrize("time_bins", [None, 4])
def test_one_survival_learner_keeps_its_own_curves(cohort, time_bins):
    learner = mh.method("enet", penalty=0.01, time_bins=time_bins)
    fits = ensemble(cohort, None, [learner], holdouts=1), mh.fit(learner, cohort, seed=1)
    mixed, own = (f.effects(time=[3, 17.3])["mixture"] for f in fits)
    mixed, own = mixed.sel(stat="estimate"), own.sel(stat="shrunken")
    exact = {"scale": ["hazard_ratio", "survival_difference"]}
    assert_allclose(mixed.sel(exact), own.sel(exact), rtol=1e-9)
    assert_allclose(mixed, own, rtol=0.02)  # The restricted mean is by the midpoint rule.


def test_survival_risk_is_the_held_out_partial_likelihood(cohort, cohort_table):
    fold = cohort_table["fold"].to_numpy() % 3
    fit = ensemble(cohort, offering(a=linear(0, 2)), ["a"], folds=fold)
    deviance = 0.0
    for k in range(3):
        held = cohort.take(fold == k)
        deviance += likelihood(held).deviance(linear(0, 2)(cohort.take(fold != k)).predict(held))
    assert fit.summary()["learner_risk"].item() == pytest.approx(deviance / len(cohort))


def test_a_stratum_with_only_late_events_leaves_the_risk_exact(cohort):
    early = (cohort.baseline_strata == 0) & (cohort.time < 8)
    data, fold = attrs.evolve(cohort, outcome=cohort.outcome * ~early), np.arange(len(cohort)) % 2
    fit = ensemble(data, offering(a=linear(0)), ["a"], folds=fold)
    halves = data.take(fold == 0), data.take(fold == 1)
    deviance = sum(
        likelihood(held).deviance(linear(0)(training).predict(held))
        for held, training in (halves, halves[::-1])
    )
    assert fit.summary()["learner_risk"].item() == pytest.approx(deviance / len(data))


def test_proportional_hazards_learners_mix_into_proportional_hazards(cohort):
    fit = ensemble(cohort, offering(a=linear(0), b=linear(2)), ["a", "b"])
    assert weights(fit).min() > 0.1
    rows = cohort.take(cohort.baseline_strata == 0).as_rows()
    curves = fit.fits[0].survival(rows, np.array([2.0, 9.0, 17.0]))
    relative = fit.fits[0].predict(rows)[:, None]
    for values in np.log(-np.log(curves.survival[0])), curves.log_hazard[0]:
        assert_allclose(np.ptp(values - relative, axis=0), 0, atol=1e-9)


def test_a_learner_that_sees_crossing_hazards_wins_and_its_curves_cross():
    """The hazard ratio per unit is e before time 0.5, and 1/e after."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    early, late = rng.exponential(np.exp(-x)), 0.5 + rng.exponential(np.exp(x))
    time = np.where(early < 0.5, early, late)
    table = pd.DataFrame({"x": x, "time": time.clip(0, 2), "event": 1 * (time < 2)})
    data = mh.load(table, exposures=["x"], time="time", event="event")

    @attrs.frozen
    class ByPeriod:
        names = ("early", "late")
        uses_covariates = True

        def __call__(self, rows):
            return rows.exposures * np.column_stack([rows.period <= 0.5, rows.period > 0.5])

    registry = offering(steady=linear(0), changing=lambda data: fit_basis(Terms(ByPeriod()), data))
    learners = ["steady", mh.method("changing", time_bins=[0.5, 2])]
    fit = ensemble(data, registry, learners, holdouts=3)
    assert weights(fit)["changing"] > 0.85
    ratio = fit.effects(time=[0.25, 1.5])["mixture"].sel(scale="hazard_ratio", stat="estimate")
    assert_allclose(np.log(ratio), np.ptp(np.quantile(x, [0.25, 0.75])) * np.r_[1, -1], atol=0.35)


def test_no_interval_is_given_and_the_fit_can_be_saved():
    fit = mh.fit("super_learner", example_data(), learners="enet", holdouts=1, seed=1)
    effects = fit.effects(estimands=["mixture"])
    assert effects["mixture"].sel(stat=["lower", "upper"]).isnull().all()
    assert "known to cover" in fit.model.withheld
    assert_allclose(pickle.loads(pickle.dumps(fit)).score(), fit.score())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learners": ["enet", "lassoo"]}, "lassoo"),
        ({"learners": [mh.method("enet", alfa=1)]}, "no option 'alfa'"),
        ({"learners": [mh.method("enet", screen="lassoo"), "lasso"]}, "lassoo"),
        ({"learners": ["enet", "enet"]}, "two learners are labelled 'enet'"),
        ({"learners": []}, "at least one"),
        ({"validation": 1}, "validation"),
        ({"folds": 1}, "at least 2"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(mh.MixhubError, match=message):
        mh.fit("super_learner", example_data(), **options)
