"""The suite must catch each fault, and name it."""

import importlib

import attrs
import numpy as np
import pytest
from scipy.optimize import linprog

import mixhub as mh
from helpers import NormalPosterior, fit_lines
from mixhub.numerics import Linear, Terms, fit_basis
from mixhub.testing import check_method, example_data, run_checks
from mixhub.testing.samples import Sample


def design(rows, fault=None):
    exposures = rows.exposures
    if fault == "rescales":
        exposures = exposures - exposures.mean(axis=0)
    if fault == "column order":
        exposures = exposures[:, :2]
    covariates = rows.covariates[:, : {"no covariates": 0, "first covariate": 1}.get(fault)]
    return np.column_stack([np.ones(len(rows)), covariates, exposures])


class LeastSquares:
    link = "identity"

    def __init__(self, data, fault=None):
        self.fault, weights = fault, data.weights
        if fault == "changes input":
            data.exposures[:] -= data.exposures.min(axis=0) * 1e-4
        if fault == "no seed":
            weights = weights * np.random.default_rng().exponential(size=len(data))
        if fault == "row order":
            weights = weights * (np.arange(len(data)) < 0.7 * len(data))
        if fault == "no pickle":
            self.extra = lambda: None
        weights = weights ** {"no weights": 0, "squared weights": 2}.get(fault, 1)
        columns = design(data, fault)
        bread = np.linalg.inv(columns.T * weights @ columns)
        self.coefficients = bread @ (columns.T * weights) @ data.outcome
        residuals = data.outcome - columns @ self.coefficients
        self.covariance = bread * np.average(residuals**2, weights=weights)
        self.influence = (weights * residuals)[:, None] * columns @ bread
        if fault == "narrow":
            self.covariance, self.influence = self.covariance / 100, self.influence / 10
        if fault == "influence":
            self.influence = self.influence * 2
        if fault == "unweighted influence":
            self.influence = self.influence / weights[:, None]
        if fault == "sorted influence":
            self.influence = self.influence[np.argsort(data.outcome)]
        if fault == "models clusters":
            self.models_clusters = True
        if fault == "doubled":
            self.covariance, self.influence = self.covariance * 4, self.influence * 2
            self.coefficients[-data.exposures.shape[1] :] *= 2

    def predict(self, rows):
        return design(rows, self.fault) @ self.coefficients

    def gradient(self, rows):
        columns = design(rows, self.fault)
        if self.fault == "gradient":
            columns[:, -1] *= 2
        return columns[:, ::-1] if self.fault == "gradient order" else columns


def offer_faulty(offer, fault, *claims):
    def select(model, data):
        size = np.abs(model.coefficients[-data.exposures.shape[1] :])
        if fault == "fixed selection":
            size = np.array([1.0, 0, 0, 0])
        pairs = [np.ones(len(data.pairs))] * 2 if "pairs" in claims else []
        found = mh.selection(data, size > 0.2, size, *pairs)
        if fault == "sorted labels":
            return found.assign_coords(exposure=sorted(data.exposure_names))
        return mh.selection(data, size[::-1] > 0.2, size[::-1]) if fault == "shifted" else found

    capabilities = {"weights", "select", "gradient", *claims}
    hooks = {"fit": lambda data: LeastSquares(data, fault), "select": select}
    return offer("toy", outcomes="continuous", capabilities=capabilities, **hooks)


def failed(registry, **options):
    return {each.check for each in run_checks("toy", registry=registry, **options) if each.problem}


def test_the_toy_passes_without_a_fault(offer):
    findings = list(run_checks("toy", registry=offer_faulty(offer, None)))
    assert not [each for each in findings if each.problem or each.skipped]
    passed = {each.check for each in findings}
    assert "gradient_matches_refits" in passed
    assert not passed & {"honours_entry", "draws_follow_the_fit", "uses_only_ranks"}


def test_a_model_that_core_refuses_fails_once(offer):
    findings = run_checks("toy", registry=offer_faulty(offer, None, "one_at_a_time"))
    (failure,) = [each for each in findings if each.problem]
    assert failure.check == "fits" and "has no by_exposure" in failure.problem


def test_a_misspelt_capability_is_named():
    with pytest.raises(ValueError, match=r"^capabilities cannot hold 'weight'. Did you mean 'weig"):
        mh.MethodSpec("toy", "continuous", capabilities="weight")


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("no seed", "same_seed_same_answer"),
        ("no weights", "uses_weights"),
        ("no covariates", "adjusts_for_covariates"),
        ("changes input", "input_unchanged"),
        ("row order", "row_order"),
        ("column order", "column_order"),
        ("rescales", "rows_predicted_alone"),
        ("sorted labels", "labels"),
        ("shifted", "labels"),
        ("no pickle", "picklable"),
        ("fixed selection", "selects_by_the_data"),
        ("gradient order", "gradient_matches_refits"),
    ],
)
def test_each_fault_is_caught_with_its_fix(offer, fault, check):
    with pytest.raises(AssertionError, match=rf"{check} \(continuous\): .*\n  Usual fix: \w"):
        check_method("toy", registry=offer_faulty(offer, fault), checks=check)


@pytest.mark.parametrize(
    ("fault", "claims", "check", "advice"),
    [
        ("narrow", [], "intervals_wide_enough", "too narrow"),
        ("gradient", [], "gradient_matches_refits", "derivative of predict"),
        ("influence", [], "influence_matches_covariance", "inverse information"),
        ("squared weights", [], "weights_act_as_copies", "square root of the weights"),
        ("doubled", [], "effects_not_inflated", "undo any standardising"),
        ("first covariate", [], "adjusts_for_every_covariate", "not only the first"),
        ("unweighted influence", [], "influence_is_weighted", "by its weight"),
        ("models clusters", ["needs_clusters"], "models_the_clusters", "within data.unit"),
        (None, ["ranks"], "uses_only_ranks", "QuantileScores"),
        (None, ["pairs"], "selects_a_plain_pair", "data.pairs"),
        (None, ["clusters"], "honours_clusters", "take 'clusters' out"),
        (None, ["survey"], "honours_survey", "take 'survey' out"),
    ],
)
def test_the_first_advice_fits_a_statistical_fault(offer, fault, claims, check, advice):
    findings = run_checks("toy", registry=offer_faulty(offer, fault, *claims))
    first = next(each for each in findings if each.problem)
    assert first.check == check and advice in first.fix


@pytest.mark.parametrize("ignored", [None, "entry", "baseline_strata"])
def test_a_survival_model_must_honour_what_it_declares(offer, ignored):
    def fit(data):
        data = attrs.evolve(data, **{ignored: None}) if ignored else data
        return fit_lines(data)

    registry = offer("toy", outcomes="survival", capabilities={"entry", "baseline_strata"}, fit=fit)
    for seed in range(3):
        found = failed(registry, checks=["honours_entry", "honours_baseline_strata"], seed=seed)
        assert found == ({f"honours_{ignored}"} if ignored else set())


def test_censoring_the_competing_cause_is_not_a_model_of_the_incidence(offer):
    def fit(data):
        return fit_basis(Terms(Linear.of(data)), attrs.evolve(data, competing=None))

    registry = offer("toy", outcomes="survival", capabilities="competing", fit=fit)
    assert failed(registry, checks="honours_competing") == {"honours_competing"}
    (finding,) = run_checks("fine_gray", checks="honours_competing")
    assert not (finding.problem or finding.skipped)


@pytest.mark.parametrize("fault", [None, "windows backwards"])
def test_a_method_that_reads_windows_must_find_the_one_that_acts(offer, fault):
    def fit(data):
        model = LeastSquares(data)
        if fault:
            model.coefficients[-8:] = model.coefficients[-8:][::-1].copy()
        return model

    registry = offer("toy", outcomes="continuous", capabilities="windows", fit=fit)
    assert failed(registry, checks="finds_the_window") == ({"finds_the_window"} if fault else set())


class Waning:
    link = "log"

    def predict(self, rows):
        return rows.exposures[:, 0]

    def cumulative_hazard(self, rows, times):
        return times ** np.exp(0.3 * rows.exposures[:, :1])


def test_hazards_that_are_declared_proportional_must_be(offer):
    registry = offer("toy", outcomes="survival", capabilities="proportional", fit=lambda: Waning())
    assert failed(registry, checks="hazards_are_proportional") == {"hazards_are_proportional"}


class Posterior(NormalPosterior):
    """Normal draws around maximum likelihood, which allow for the design as far as told to."""

    def __init__(self, data, rng, fault):
        if fault in ("no design", "no clusters"):
            weighted = fault == "no clusters"
            unclustered = type(data.design)(np.zeros(len(data), int), weighted=weighted)
            data = attrs.evolve(data, design=unclustered, unit=np.arange(len(data)))
        super().__init__(fit_lines(data), rng, 200)
        if fault == "narrow":
            self.sample = self.fit.coefficients + (self.sample - self.fit.coefficients) / 10
        if fault == "other scale":
            self.sample *= 2


@pytest.mark.parametrize(
    ("fault", "kind", "expected"),
    [
        (None, "binary", set()),
        ("no design", "continuous", {"honours_clusters", "honours_survey"}),
        ("no clusters", "binary", {"honours_clusters", "honours_survey"}),
        ("narrow", "continuous", {"intervals_wide_enough", "honours_clusters", "honours_survey"}),
        ("other scale", "continuous", {"draws_follow_the_fit"}),
    ],
)
def test_draws_must_honour_what_they_declare(offer, fault, kind, expected):
    claims = {"draws", "weights", "clusters", "survey"}
    registry = offer(
        "toy",
        outcomes=kind,
        capabilities=claims,
        fit=lambda data, context: Posterior(data, context.rng, fault),
    )
    checks = ["intervals_wide_enough", "draws_follow_the_fit", "honours_clusters", "honours_survey"]
    assert failed(registry, checks=checks) == expected


class OwnEstimate:
    target = None

    def __init__(self, data, fault):
        self.fit = LeastSquares(data, fault)
        self.column = -data.exposures.shape[1]

    def estimates(self):
        value, influence = self.fit.coefficients[self.column], self.fit.influence[:, self.column]
        size = 2 if self.fit.fault == "doubled estimate" else 1
        return [mh.Estimate("first_slope", size * value, influence.tolist())]


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (None, set()),
        ("narrow", {"intervals_wide_enough", "estimates_match_refits"}),
        ("squared weights", {"weights_act_as_copies", "influence_is_weighted"}),
        ("unweighted influence", {"influence_is_weighted"}),
        ("sorted influence", {"estimates_match_refits", "influence_is_weighted"}),
        ("doubled estimate", {"intervals_wide_enough", "estimates_match_refits"}),
        ("no covariates", {"adjusts_for_covariates"}),
        ("first covariate", {"adjusts_for_every_covariate"}),
    ],
)
def test_a_model_that_does_not_predict_is_checked_by_its_estimates(offer, fault, expected):
    registry = offer(
        "toy",
        outcomes="continuous",
        capabilities="weights",
        fit=lambda data: OwnEstimate(data, fault),
    )
    assert failed(registry) == expected


class UpperQuantile:
    target, link = "quantile(0.9)", "identity"

    def __init__(self, data):
        # The dual of quantile regression's linear program, whose multipliers are the slopes.
        columns = design(data) * data.weights[:, None]
        limits = {"A_eq": columns.T, "b_eq": np.zeros(columns.shape[1]), "bounds": (-0.1, 0.9)}
        self.coefficients = -linprog(-data.outcome * data.weights, **limits).eqlin.marginals

    def predict(self, rows):
        return design(rows) @ self.coefficients


def test_a_quantile_is_held_only_to_what_is_true_of_it(offer):
    kinds, claims = ["continuous", "count"], {"weights", "shrinks"}
    registry = offer(
        "toy", outcomes=kinds, capabilities=claims, fit=lambda data: UpperQuantile(data)
    )
    findings = list(run_checks("toy", registry=registry))
    assert not [each for each in findings if each.problem]
    assert {each.kind for each in findings if each.skipped} == {"count"}


@pytest.mark.parametrize(
    ("fault", "expected"),
    [(None, set()), ("doubled", {"effects_not_inflated", "gradient_matches_refits"})],
)
def test_a_method_that_declines_the_example_is_checked_on_the_authors_data(offer, fault, expected):
    def fit(data):
        if "metals" not in data.groups or data.exposures.min() <= 0:
            raise mh.NotApplicable("It needs positive exposures, and a group of metals.")
        return LeastSquares(data, fault)

    registry = offer("toy", outcomes="continuous", capabilities="weights", fit=fit)
    with pytest.warns(UserWarning, match=r"picklable \(continuous\): It needs positive"):
        check_method("toy", registry=registry)
    exposures = ["lead", "cadmium", "mercury"]
    roles = {"outcome": "systolic", "exposures": exposures, "groups": {"metals": exposures}}
    data = mh.load(mh.demo_table()[:200], **roles)
    findings = list(run_checks("toy", registry=registry, data=data))
    assert {each.check for each in findings if each.problem or each.skipped} == expected


def test_a_simulated_count_is_never_taken_for_a_code():
    outcome = np.r_[999, np.arange(299) % 5]
    assert Sample.draw("count", 300, 0).load({"outcome": outcome}).outcome.max() == 999


def test_data_that_cannot_be_used_say_why():
    with pytest.raises(mh.MixhubError, match=r"mixhub\.load"):
        check_method("glm", data=mh.demo_table())
    with pytest.raises(mh.MixhubError, match="leave out kinds"):
        check_method("glm", data=example_data(), kinds="binary")


# Options that make the costly methods quicker, and leave their models as they are.
SHORT = {
    "folds": 3,
    "n_penalties": 8,
    "holdouts": 4,
    "chains": 1,
    "iterations": 150,
    "burn_in": 50,
    "trees": 30,
}
LEARNERS = {"learners": [mh.method("lasso", penalty=0.01), mh.method("enet", penalty=0.02)]}


@pytest.mark.slow
@pytest.mark.parametrize(
    "spec",
    [spec for spec in mh.Registry().specs() if not spec.can("needs_windows")],
    ids=lambda spec: spec.name,
)
def test_each_of_our_methods_passes_every_check(spec):
    known = attrs.fields_dict(spec.config)
    options = {name: value for name, value in (SHORT | LEARNERS).items() if name in known}
    findings = run_checks(spec.name, **options)
    assert [str(each) for each in findings if each.problem or each.skipped] == []


def test_a_heavy_import_at_discovery_is_caught(registry, tmp_path, monkeypatch):
    (tmp_path / "heavy_plugin.py").write_text(
        "import scipy, mixhub\n"
        "@mixhub.hookimpl\n"
        "def mixhub_methods(): return [mixhub.MethodSpec('heavy', 'continuous')]\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    registry.register(importlib.import_module("heavy_plugin"))
    with pytest.raises(AssertionError, match="imports scipy"):
        check_method("heavy", registry=registry, checks=["light_at_discovery"])
