import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import mixhub as mh
from mixhub.testing import check_method

pytestmark = pytest.mark.usefixtures("forget_wrapped")


def test_a_wrapped_estimator_is_the_same_model_as_our_own(load_glm):
    wrapped = mh.wrap(make_pipeline(StandardScaler(), LinearRegression()), "ols", bootstrap=True)
    data = load_glm(weights="w")
    ours, theirs = (mh.fit(m, data, seed=1).effects(resamples=50) for m in ("glm", wrapped))
    assert theirs["mixture"][0, 0] == pytest.approx(ours["mixture"][0, 0].item())
    assert theirs["interval"].item().startswith("bootstrap")


def test_a_wrapped_classifier_gets_survival(load_cohort):
    # scikit-learn 1.10 replaces C by alpha.
    unpenalised = {"alpha": 0} if "alpha" in LogisticRegression().get_params() else {"C": np.inf}
    wrapped = mh.wrap(LogisticRegression(**unpenalised, solver="newton-cholesky", tol=1e-10))
    ours, theirs = (mh.fit(m, load_cohort()).effects() for m in ("glm", wrapped))
    np.testing.assert_allclose(theirs["mixture"][:, 0], ours["mixture"][:, 0], rtol=1e-6)
    assert theirs["interval"].item().startswith("none")


def test_estimators_wrapped_in_a_loop_stay_apart(load_glm):
    wrapped = [mh.wrap(Ridge(alpha=alpha)) for alpha in (1e-9, 1e9)]
    free, flat = (mh.fit(each, load_glm(covariates=[])).score().std() for each in wrapped)
    assert flat < 1e-3 * free


def test_log_odds_are_not_taken_for_probabilities(load_glm):
    wrapped = mh.wrap(fit=lambda x, y: None, predict=lambda _, x: x[:, 0], outcomes="binary")
    with pytest.raises(mh.MixhubError, match="must return a probability"):
        mh.fit(wrapped, load_glm("yb")).effects()


def test_a_random_estimator_is_seeded():
    check_method(mh.wrap(ExtraTreesRegressor(5)), checks=["same_seed_same_answer", "picklable"])


def test_wrapped_lambdas_work_in_parallel_workers(load_glm):
    wrapped = mh.wrap(
        name="through_origin",
        fit=lambda x, y: np.linalg.lstsq(x, y)[0],
        predict=lambda slopes, x: x @ slopes,
    )
    alone, shared = (
        mh.compare(load_glm(), [wrapped], splits=2, seed=1, **how)
        for how in ({"workers": 1}, {"workers": 2, "timeout": 600})
    )
    assert shared["status"].item() == "ok"
    np.testing.assert_array_equal(shared["performance"], alone["performance"])
    assert pickle.loads(pickle.dumps(mh.fit(wrapped, load_glm()))).score().size == 400


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((LinearSVC(),), "no probabilities"),
        ((LinearRegression(), "glm"), "installed"),
        ((3,), "takes"),
    ],
)
def test_what_cannot_be_wrapped_says_why(arguments, message):
    with pytest.raises(mh.MixhubError, match=message):
        mh.wrap(*arguments)


@pytest.mark.parametrize("kind", ["continuous", "binary"])
def test_a_learner_that_shrinks_leaves_no_confounding(kind):
    rng = np.random.default_rng(0)
    age = rng.normal(size=4000)
    table = pd.DataFrame({"age": age, "idle": age + rng.normal(size=4000)})
    table["y"] = mh.outcome_kind(kind).draw(2 * age, rng)["outcome"]
    data = mh.load(table, outcome="y", exposures="idle", covariates="age")
    learner = Ridge(4000) if kind == "continuous" else SGDClassifier("log_loss", alpha=0.25)

    def slope(**options):
        fitted = mh.fit(mh.wrap(learner, "shrunk", **options), data, seed=1).fits[0]
        ends = mh.Rows(exposures=np.array([[0.0], [1.0]]), covariates=np.zeros((2, 1)))
        return np.diff(fitted.predict(ends)).item()

    assert abs(slope()) < 0.05 and slope(adjust=False) > 0.2
