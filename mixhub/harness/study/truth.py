"""A scenario's truth as a fitted model, so that core's own contrasts give the true estimands."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub.contract.errors import MixhubError
from mixhub.contract.model_record import ModelRecord
from mixhub.contract.specs import OUTCOMES, MethodSpec
from mixhub.estimands.spread import Spread, Tangents
from mixhub.estimands.survival import SurvivalCurves, with_restricted_mean
from mixhub.fitting.designs import estimable_covariates, under_design
from mixhub.fitting.fitted import OwnFit
from mixhub.fitting.mediated import Mediated, of_the_mediator
from mixhub.fitting.subset import SubsetFit
from mixhub.harness.ranking import censoring_weights
from mixhub.harness.study.scenario import Truth
from mixhub.numerics import LINKS, QuantileScores, Terms, fit_basis
from mixhub.numerics.follow_up import time_bins
from mixhub.outcomes.categorical import Categorical
from mixhub.outcomes.matched import redrawn_cases

if TYPE_CHECKING:
    from collections.abc import Callable

    from mixhub.contract.arrays import Array
    from mixhub.data.cohort_data import CohortData
    from mixhub.data.mixture import MixtureData, Rows
    from mixhub.fitting.fitted import Fitted

_SPEC = MethodSpec("truth", OUTCOMES)
_STRETCHES = 10  # Of follow-up, in the stand-in for a population.
_STEP = 1e-5  # Of the central difference that gives the hazard, as a share of the time.


@attrs.frozen(eq=False, slots=False)
class TrueFit(OwnFit):
    """``model`` is a ``Truth``."""

    @classmethod
    def of(cls, truth: Truth, data: MixtureData) -> TrueFit | None:
        known = truth.survival if data.outcome_kind.timed else truth.mean
        if data.outcome_kind.categorical:
            known = truth.probabilities
        return None if known is None else cls(_SPEC, truth, data)

    @functools.cached_property
    def record(self) -> ModelRecord:
        return ModelRecord(model=self.model, method=_SPEC.name, link="identity")

    def predict(self, rows: Rows) -> Array:
        if isinstance(kind := self.data.outcome_kind, Categorical):
            return kind.mean_of(self.chances(rows), self.data)
        mean = _shaped(self.model.mean(rows), (len(rows),), "mean")
        least, most = self.data.outcome_kind.bounds
        if ((mean < least) | (mean > most)).any():
            raise MixhubError(
                "The truth's mean must be a risk or a mean count, not on the link scale."
            )
        return mean

    def chances(self, rows: Rows) -> Array:
        shape = len(rows), len(self.data.categories)
        return _shaped(self.model.probabilities(rows), shape, "probabilities")

    def survival(
        self, rows: Rows, times: Array, tangents: Tangents = Tangents.NONE
    ) -> SurvivalCurves:
        def alive(at: Array) -> Array:
            return _shaped(self.model.survival(rows, at), (len(rows), len(at)), "survival")[None]

        def curves(at: Array) -> SurvivalCurves:
            return SurvivalCurves(np.empty(0), alive(at))

        found = with_restricted_mean(curves, times, points=100)
        return attrs.evolve(found, log_hazard=_log_hazard(alive, times))

    def incidence(
        self, rows: Rows, times: Array, tangents: Tangents = Tangents.NONE, *, rough: bool = False
    ) -> dict[str, Spread]:
        """The truth does not say who is free of every event, so it has no averaged hazards."""
        own = self.survival(rows, times).log_hazard
        found = {"log_hazard": own, "survival": np.full_like(own, np.nan)}

        def spared(at: Array) -> Array:
            return 1 - _shaped(self.model.incidence(rows, at), (len(rows), len(at)), "incidence")

        if self.model.incidence is not None:
            found["incidence"] = 1 - spared(times)[None]
            found["log_subdistribution"] = _log_hazard(spared, times)[None]
        return {name: Spread(values) for name, values in found.items()}

    def expected(self, rows: Rows, time: float | None) -> Array:
        """``[row]``: the mean outcome, or the chance of the event by ``time``."""
        if time is None:
            return self.predict(rows)
        if self.data.competing is not None:
            risk = self.incidence(rows, np.array([time])).get("incidence")
            return np.full(len(rows), np.nan) if risk is None else risk.estimate[:, 0]
        alive = self.model.survival(rows, np.array([time]))
        return 1 - _shaped(alive, (len(rows), 1), "survival")[:, 0]


@attrs.frozen(eq=False, slots=False)
class TrueMediated(Mediated):
    """The true models of the mediator, and of the outcome given it."""

    sd: float | None

    @classmethod
    def of(cls, truth: Truth, cohort: CohortData) -> TrueMediated | None:
        if truth.mediator is None or truth.given_mediator is None:
            return None
        data, strata = cohort.with_mediator(interacts=True), np.arange(0)
        mediator = TrueFit(_SPEC, Truth(mean=truth.mediator), of_the_mediator(data, strata))
        if (mediator.data.kind == "binary") != (truth.mediator_sd is None):
            raise MixhubError("The truth needs mediator_sd if, and only if, it is continuous.")
        if (outcome := TrueFit.of(truth.given_mediator, data)) is None:
            return None
        return cls(outcome, data, mediator, strata, truth.mediator_sd)

    @functools.cached_property
    def deviation(self) -> float | None:
        return self.sd


def _log_hazard(alive: Callable[[Array], Array], times: Array) -> Array:
    before, after = (alive(times * (1 + step)).clip(1e-300) for step in (-_STEP, _STEP))
    return np.log(np.log(before / after).clip(1e-300) / (2 * _STEP * times))


def _shaped(values: Array, shape: tuple[int, ...], name: str) -> Array:
    values = np.asarray(values, dtype=float)
    if values.shape not in (shape, ()):
        raise MixhubError(f"The truth's {name} must have shape {shape}, not {values.shape}.")
    return np.broadcast_to(values, shape)


def expected_follow_up(true: TrueFit, time: float) -> MixtureData:
    """A stand-in for the population: each subject in every way that follow-up could end, weighted
    by its chance under the truth and the sample's own censoring."""
    data = true.data
    assert data.time is not None
    edges = np.union1d(time_bins(data.time, _STRETCHES), [time])
    lost = censoring_weights(data.time, data.outcome == 0, data.weights, data.entry, edges[-1])[0]
    # Censoring moves to the nearest edge, and events to the middle of their stretch.
    nearest = np.abs(data.time[:, None] - edges).argmin(axis=1)
    censored = np.bincount(nearest, lost, len(edges))
    censored[-1] += max(1 - censored.sum(), 0)
    alive = np.column_stack([np.ones(len(data)), true.model.survival(data, edges)])
    followed = np.cumsum(censored[::-1])[::-1]
    chances = np.hstack([-np.diff(alive) * followed, alive[:, 1:] * censored])
    subject, ending = np.nonzero(chances > 1e-12)
    return attrs.evolve(
        data.take(subject),
        outcome=1.0 * (ending < len(edges)),
        time=np.r_[edges - np.diff(edges, prepend=0) / 2, edges][ending],
        entry=None,
        competing=None,
        weights=data.weights[subject] * chances[subject, ending],
    )


def rank_truth(true: TrueFit, population: MixtureData, quantiles: int) -> Fitted:
    """What a quantile-score method estimates: the population's regression on quantile scores.

    It is fitted to the true mean, so that noise in the outcome adds no error. A survival outcome
    has no such form, as the answer depends on censoring, and takes the population's own times.
    """
    if population.matched is not None:
        population = _more_sets(true, population)
    elif population.outcome_kind.categorical:  # Each subject in every category, by its chance.
        chances = true.chances(population)
        subject, category = np.nonzero(chances)
        population = attrs.evolve(
            population.take(subject),
            outcome=1.0 * category,
            weights=population.weights[subject] * chances[subject, category],
            reference=true.data.reference,
            category=true.data.category,
        )
    elif not population.outcome_kind.timed:
        population = attrs.evolve(
            population, outcome=true.predict(population) * population.time_at_risk
        )
    terms = Terms(QuantileScores.of(population, quantiles))

    def regression(data: MixtureData) -> Fitted:
        varying = estimable_covariates(data)
        narrow = data.with_covariates(varying)
        inner = OwnFit(_SPEC, fit_basis(terms, narrow, intervals=False), narrow)
        return SubsetFit(inner, data, np.arange(len(data.exposure_names)), varying)

    return under_design(population, regression)


def _more_sets(true: TrueFit, data: MixtureData) -> MixtureData:
    """Many copies of the matched sets, each with cases drawn from the truth."""
    many = data.reweighted(np.full(len(data), np.clip(100_000 // len(data), 2, 30)), copies=True)
    assert many.matched is not None
    eta, rng = LINKS["logit"].apply(true.predict(many)), np.random.default_rng(0)
    return attrs.evolve(many, outcome=redrawn_cases(eta, many.outcome, many.matched, rng))
