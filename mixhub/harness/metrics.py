"""Measures of a fit on held-out rows."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub.contract.errors import MixhubError, NotApplicable
from mixhub.contract.specs import EVERY_OUTCOME, OUTCOMES, among, as_set
from mixhub.harness import ranking
from mixhub.harness.study.truth import TrueFit
from mixhub.numerics import LINKS, Likelihood, likelihood, newton, relink
from mixhub.numerics.ordinal import OrdinalLikelihood
from mixhub.numerics.percentiles import quantile

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, Mask
    from mixhub.data.mixture import MixtureData, Rows
    from mixhub.fitting.fitted import Fitted
    from mixhub.harness.study.scenario import Truth

_ROWS_AT_ONCE = 2048
_CURVES_AT_ONCE = 256  # A posterior has a curve for each row and draw.


@attrs.frozen(eq=False, slots=False)
class HeldOut:
    """What a ``Metric`` is given: a fit, its ``training`` rows and the held-out ``data``.

    Predictions are ``[row]``, and are made on first use. ``time`` is the time of survival
    measures. A continuous outcome or count has its cases beyond ``cut``, in the ``tail``.
    In a study it also has the replicate's ``truth`` and ``true_mean``.
    """

    fitted: Fitted
    training: MixtureData
    _data: MixtureData | None
    time: float | None = None
    cut: float | None = None
    tail: str = "upper"
    _truth: Truth | None = None

    @property
    def data(self) -> MixtureData:
        """The held-out rows."""
        if self._data is None:
            raise MixhubError("the scenario holds no rows out. Give its Simulation test=.")
        return self._data

    @property
    def truth(self) -> Truth:
        """What the scenario knows of this replicate."""
        if self._truth is None:
            raise NotApplicable("Only a study knows the truth.")
        return self._truth

    @functools.cached_property
    def true_mean(self) -> Array:
        """The true value of what ``mean`` predicts."""
        if (true := TrueFit.of(self.truth, self.training)) is None:
            raise MixhubError("the scenario's Truth has no mean or survival.")
        return true.expected(self.data, self.time) * self.data.time_at_risk

    @functools.cached_property
    def score(self) -> Array:
        """The risk score."""
        return _finite(self.fitted.score(_predictors(self.data)))

    @functools.cached_property
    def exposure_score(self) -> Array:
        """The part of the risk score that is due to the exposures."""
        return _finite(self.fitted.score(_predictors(self.data), "exposures"))

    @functools.cached_property
    def exposure_quartiles(self) -> Array:
        """The first and third quartiles of that part, in the training rows."""
        score = self.fitted.score(_predictors(self.training), "exposures")
        return quantile(score, [0.25, 0.75], self.training.weights)

    @functools.cached_property
    def linear_predictor(self) -> Array:
        return _finite(self.fitted.predict(_predictors(self.data)))

    @functools.cached_property
    def mean(self) -> Array:
        """The predicted outcome; for survival, the chance of the event by ``time``."""
        if self.fitted.record.target != "mean" or self.data.outcome_kind.relative:
            raise NotApplicable(f"{self.fitted.spec.name!r} does not predict a mean.")
        if self.time is None:
            return LINKS[self.fitted.link].inverse(self.linear_predictor) * self.data.time_at_risk
        rows, times = _predictors(self.data), np.array([self.time])
        first = rows.take(slice(1))
        drawn = self.fitted.record.predict_draws and len(self.fitted.link_values(first).values) > 1
        step = _CURVES_AT_ONCE if drawn else _ROWS_AT_ONCE
        parts = np.array_split(np.arange(len(rows)), -(-len(rows) // step))
        if self.data.competing is not None:
            found = (self.fitted.incidence(rows.take(part), times, rough=True) for part in parts)
            return np.concatenate([each["incidence"].estimate[:, 0] for each in found])
        curves = (self.fitted.survival(rows.take(part), times) for part in parts)
        return 1 - np.concatenate([each.survival[..., 0].mean(axis=0) for each in curves])

    @functools.cached_property
    def empty(self) -> bool:
        """Whether the model predicts the same for everyone."""
        return bool(np.ptp(self.score) <= 1e-12 * np.abs(self.score).max())

    @functools.cached_property
    def cases_and_controls(self) -> tuple[Array, Array]:
        """Each row's weight as a case and as a control, allowing for censoring; of mean 1."""
        data = self.data
        if data.time is not None and self.time is not None:
            event = data.outcome > 0
            ended = event if data.competing is None else event | (data.competing > 0)
            failed, alive = ranking.censoring_weights(
                data.time, ended, data.weights, data.entry, self.time
            )
            return failed * event * len(data), (alive + failed * ~event) * len(data)
        case, control = data.outcome_kind.sides(data.outcome, data)
        if self.cut is not None:
            observed = data.outcome / data.time_at_risk
            case = observed > self.cut if self.tail == "upper" else observed < self.cut
            control = ~case
        weights = data.weights / (np.mean(data.weights * (case | control)) or np.nan)
        return weights * case, weights * control

    def average(self, values: Array) -> float:
        return float(np.average(values, weights=self.data.weights))


def _predictors(data: MixtureData) -> Rows:
    """A copy without the outcome, which a model can neither read nor change."""
    return data.as_rows().take(np.arange(len(data)))


def _finite(predictions: Array) -> Array:
    if not np.isfinite(predictions).all():
        raise ValueError("the model's predictions for held-out rows are not all finite")
    return predictions


@attrs.frozen
class Metric:
    """A held-out measure, declared through ``mixhub_metrics``.

    ``measure`` takes a ``HeldOut`` and returns a number, or NaN where there is none.
    ``median`` summarises it by its median, as suits a ratio. ``uses_cut`` says that it treats a
    continuous outcome as cases and controls, so that it is given for each tail. One that
    ``needs_truth`` is measured only in studies, and there even if no rows are held out.
    """

    name: str = attrs.field(validator=attrs.validators.matches_re(r"\w+"))
    measure: Callable[[HeldOut], float]
    outcomes: frozenset[str] = attrs.field(
        default=frozenset(OUTCOMES), converter=as_set, validator=among(EVERY_OUTCOME)
    )
    description: str = attrs.field(default="", kw_only=True)
    higher_is_better: bool = attrs.field(default=True, kw_only=True)
    median: bool = attrs.field(default=False, kw_only=True)
    uses_cut: bool = attrs.field(default=False, kw_only=True)
    needs_truth: bool = attrs.field(default=False, kw_only=True)


def _correlation(held: HeldOut) -> float:
    if held.empty and np.ptp(held.data.time_at_risk) == 0:
        return 0.0
    predicted, observed = (x - held.average(x) for x in (held.mean, held.data.outcome))
    spread = np.sqrt(held.average(predicted**2) * held.average(observed**2))
    return held.average(predicted * observed) / spread if spread else np.nan


def _squared_error(held: HeldOut) -> float:
    return held.average((held.data.outcome - held.mean) ** 2)


def _auc(held: HeldOut) -> float:
    risk = held.score if held.time is None else held.mean
    risk = np.zeros(len(risk)) if held.empty and held.time is None else risk
    signed = risk if held.tail == "upper" else -risk
    return ranking.area_under_curve(signed, *held.cases_and_controls)


def _brier(held: HeldOut) -> float:
    cases, controls = held.cases_and_controls
    return float(np.mean(cases * (1 - held.mean) ** 2 + controls * held.mean**2))


def _quartile_odds_ratio(held: HeldOut, against_rest: bool = False) -> float:
    """From a logistic regression on the quartile groups and the covariates.

    Quartiles of the whole score would mostly sort people by their covariates.
    """
    score = held.exposure_score
    if np.ptp(score) <= 1e-12 * np.abs(held.score).max():
        return 1.0
    first, third = held.exposure_quartiles
    lowest, highest = score <= first, score > third
    risky, safe = (highest, lowest) if held.tail == "upper" else (lowest, highest)
    return _adjusted_odds_ratio(held, risky, ~risky if against_rest else safe)


def _adjusted_odds_ratio(held: HeldOut, group: Mask, reference: Mask) -> float:
    cases, controls = held.cases_and_controls
    table = np.array([group, reference]) @ np.column_stack([cases, controls])
    if not (np.isfinite(table).all() and table.sum(axis=0).all() and table.sum(axis=1).all()):
        return np.nan
    covariates = held.data.covariates - held.data.covariates.mean(axis=0)
    design = np.column_stack([np.ones(len(group)), group, ~group & ~reference, covariates])
    outcome, weights = 1.0 * (cases > 0), cases + controls
    if (table == 0).any():
        # Haldane's correction keeps it finite: half a row in each cell, at the mean covariates.
        cells = np.zeros((4, design.shape[1]))
        cells[:, 0], cells[:2, 1] = 1, 1
        design, outcome = np.r_[design, cells], np.r_[outcome, 0, 1, 0, 1]
        weights = np.r_[weights, np.full(4, 0.5)]
    solution = newton(Likelihood.of("binary", outcome, weights), design)
    if 1 in solution.diverging:
        return np.nan
    return float(np.exp(solution.coefficients[1]))


def _require_own_hazard(held: HeldOut) -> None:
    if held.fitted.spec.can("competing"):
        raise NotApplicable("The measure is of the cause-specific hazard.")


def _concordance(held: HeldOut) -> float:
    _require_own_hazard(held)
    data = held.data
    score = np.zeros(len(data)) if held.empty else held.score
    if data.categories:  # A higher level ranks as an earlier event does.
        return ranking.concordance(score, -data.outcome, np.ones(len(data), bool), data.weights)
    if data.time is None:  # Each case against the controls of its matched set.
        together, cases = np.ones(len(data)), data.outcome > 0
        return ranking.concordance(
            score, together, cases, np.sqrt(data.weights), None, data.matched
        )
    return ranking.concordance(
        score, data.time, data.outcome > 0, data.weights, data.entry, data.baseline_strata
    )


def _deviance(held: HeldOut) -> float:
    _require_own_hazard(held)
    loss, eta = likelihood(held.data), held.linear_predictor
    if held.data.matched is None:
        eta = relink(eta, held.fitted.link, loss.link)
    if isinstance(loss, OrdinalLikelihood):  # Its thresholds must come from the training rows.
        fitted = held.fitted.predict(_predictors(held.training))
        return loss.deviance_under(likelihood(held.training), fitted, eta) / loss.weights.sum()
    return loss.deviance(eta) / loss.weights.sum()


# Each kind of outcome names those that suit it.
BUILT_IN = (
    Metric("corr", _correlation, description="Correlation with the outcome"),
    Metric("mse", _squared_error, description="Mean squared error", higher_is_better=False),
    Metric("concordance", _concordance, description="Harrell's concordance"),
    Metric("auc", _auc, description="Area under the ROC curve", uses_cut=True),
    Metric("brier", _brier, description="Brier score", higher_is_better=False),
    Metric(
        "quartile_or",
        _quartile_odds_ratio,
        description="Odds ratio, adjusted for covariates, of the riskiest quartile of the "
        "exposures' score against the safest",
        median=True,
        uses_cut=True,
    ),
    Metric(
        "quartile_rest_or",
        functools.partial(_quartile_odds_ratio, against_rest=True),
        description="Odds ratio, adjusted for covariates, of the riskiest quartile of the "
        "exposures' score against the rest",
        median=True,
        uses_cut=True,
    ),
    Metric(
        "deviance",
        _deviance,
        description="Mean deviance",
        higher_is_better=False,
    ),
)
