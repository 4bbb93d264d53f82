"""Survival under the designs that change what can be estimated from it."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import attrs
import numpy as np

from mixhub.contract.records import SCALES
from mixhub.numerics.follow_up import prentice_entry
from mixhub.outcomes.kind import NO_RISKS, Measure, Planted, Predictor, effect_measures
from mixhub.outcomes.survival import Survival, censoring_times, constant_hazard, survival_at

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array
    from mixhub.data.mixture import MixtureData, Rows


class StartStop(Survival):
    """A subject's exposures change between rows, so no one row foretells an event by some time."""

    metrics = "concordance", "deviance"
    plants_in_place = True

    def plant(self, data: MixtureData, predictor: Predictor, rng: np.random.Generator) -> Planted:
        """Each interval ends early at an event. The subject's later ones stay as they are."""
        assert data.time is not None
        start = np.zeros(len(data)) if data.entry is None else data.entry
        rate = constant_hazard(predictor, data, data.time - start, data.outcome.mean())
        time = start + rng.exponential(1 / rate(data))
        fields = {"outcome": 1.0 * (time <= data.time), "time": np.minimum(time, data.time)}
        return Planted(fields, {"survival": survival_at(rate)})


class Recurrent(StartStop):
    """People are followed beyond an event, so the hazard is a rate and gives no survival."""

    response = Measure("log_hazard", scale=SCALES["hazard_ratio"])
    not_averaged = NO_RISKS
    wording: ClassVar[dict[str, str]] = {
        "response": "relative hazard",
        "model": "Participants stayed at risk after an event (the Andersen-Gill model), so hazard "
        "ratios compare the rates of all events, not only the first.",
    }

    def scales(self, data: MixtureData) -> dict[str, Measure]:
        return {"hazard_ratio": self.response}


class CaseCohort(Recurrent):
    """Cases are oversampled by an unknown factor, so here too only ratios of hazards are known."""

    wording: ClassVar[dict[str, str]] = {"response": "relative hazard"}

    def plant(self, data: MixtureData, predictor: Predictor, rng: np.random.Generator) -> Planted:
        """The subcohort stands for the cohort, from which both kinds of row are drawn anew."""
        assert data.subcohort is not None and data.time is not None
        member, cohort = data.subcohort, data.take(data.subcohort)
        end = censoring_times(cohort, rng)
        rate = constant_hazard(predictor, cohort, end, max(cohort.outcome.mean(), 1 / len(cohort)))
        risk = -np.expm1(-rate(cohort) * end)
        anyone = rng.integers(len(cohort), size=len(data))
        who = np.where(member, anyone, rng.choice(len(cohort), len(data), p=risk / risk.sum()))
        failed = rng.random(len(data)) * np.where(member, 1, risk[who])
        time = np.minimum(-np.log1p(-failed) / rate(cohort)[who], end[who])
        fields = {
            "exposures": cohort.exposures[who],
            "covariates": cohort.covariates[who],
            "outcome": 1.0 * (failed < risk[who]),
            "time": time,
            "entry": prentice_entry(time, None, member),
        }
        return Planted(fields, {"survival": survival_at(rate)})


class Competing(Survival):
    """Other events end follow-up, so the risk is the cumulative incidence.

    A model of each cause's hazard has no subdistribution ratio, and the reverse.
    """

    response = Measure("incidence", "logit", optional=True)
    wording: ClassVar[dict[str, str]] = {
        "response": "cumulative incidence",
        "hazard_ratio": "cause-specific hazard ratio",
    }
    plants_in_place = True

    def scales(self, data: MixtureData) -> dict[str, Measure]:
        measures = effect_measures(
            hazard_ratio=("log_hazard", "identity"),
            incidence_difference=("incidence", "identity"),
            subdistribution_ratio=("log_subdistribution", "identity"),
        )
        return {name: attrs.evolve(each, optional=True) for name, each in measures.items()}

    def plant(self, data: MixtureData, predictor: Predictor, rng: np.random.Generator) -> Planted:
        """The competing events come at one rate for all."""
        assert data.competing is not None
        end = censoring_times(attrs.evolve(data, outcome=data.outcome + data.competing), rng)
        other = np.count_nonzero(data.competing) / data.follow_up.sum()
        competing = rng.exponential(1 / other, len(data))
        first = np.minimum(end, competing)
        rate = constant_hazard(predictor, data, first, data.outcome.mean())
        time = np.minimum(rng.exponential(1 / rate(data)), first)

        def incidence(rows: Rows, times: Array) -> Array:
            own = rate(rows)[:, None]
            return own / (own + other) * -np.expm1(-(own + other) * times)

        fields = {"outcome": 1.0 * (time < first), "competing": 1 * (time == competing)}
        known = {"survival": survival_at(rate), "incidence": incidence}
        return Planted(fields | {"time": time, "entry": None}, known)


class CompetingStartStop(Competing):
    metrics = StartStop.metrics
