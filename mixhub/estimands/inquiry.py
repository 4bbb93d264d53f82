"""A question put to a fit: the estimands that apply, and their estimates before any labels."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from mixhub.contract.errors import Unidentified
from mixhub.estimands import gate, intervals, own
from mixhub.estimands.contrasts import Contrast, Plan, offered, plans
from mixhub.estimands.profiles import Settings
from mixhub.estimands.spread import Tangents
from mixhub.numerics.debiasing import require_overlap

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array
    from mixhub.contract.records import Estimand
    from mixhub.data.cohort_data import CohortData
    from mixhub.estimands.question import Question
    from mixhub.fitting.fit import Fit

Variable = tuple[tuple[str, ...], Any]


@attrs.frozen(eq=False, slots=False)
class Inquiry:
    """What ``effects`` labels, a study scores, and an estimand's ``derive`` is given.

    ``asked`` are the estimands that the question names. A ``derive`` adds the labels of any
    dimension of its own to ``labels``, and any ``cautions``. ``known`` holds what other
    processes found ``in_imputation``.
    """

    fit: Fit
    question: Question
    asked: Sequence[Estimand]
    known: Mapping[int, intervals.Estimates] = attrs.field(factory=dict)
    labels: dict[str, Any] = attrs.field(factory=dict, init=False)
    cautions: list[str] = attrs.field(factory=list, init=False)

    @property
    def data(self) -> CohortData:
        return self.fit.completed[0]

    @functools.cached_property
    def settings(self) -> Settings:
        return Settings.of(self.data, self.question)

    @functools.cached_property
    def times(self) -> Array | None:
        return self.question.times(self.data)

    @functools.cached_property
    def estimands(self) -> list[Estimand]:
        """Those asked for that make sense for these data and this method."""
        return offered(self.fit.fits[0], self.asked)

    def plans(self, estimands: Sequence[Estimand]) -> list[Plan]:
        return plans(self.settings, estimands, self.times, self.question.average)

    @functools.cached_property
    def _plans(self) -> list[Plan]:
        return self.plans([each for each in self.estimands if each.contrast])

    @property
    def contrasts(self) -> dict[str, Contrast]:
        return {name: each for plan in self._plans for name, each in plan.contrasts.items()}

    def estimate(
        self, fit: Fit, plans: Sequence[Plan], tangents: Tangents = Tangents.FEW
    ) -> list[intervals.Estimates]:
        """The contrasts of ``plans`` in each imputation of ``fit``, with their uncertainty."""
        return [self._estimate(fit, k, plans, tangents) for k in range(len(fit.fits))]

    def _estimate(
        self, fit: Fit, imputation: int, plans: Sequence[Plan], tangents: Tangents
    ) -> intervals.Estimates:
        return intervals.estimate(
            fit.fits[imputation],
            plans,
            self.question,
            functools.partial(fit.resampled, imputation),
            imputations=len(fit.fits),
            tangents=tangents,
        )

    def in_imputation(self, imputation: int) -> intervals.Estimates:
        """Every contrast. The first imputation's model decides which those are."""
        known = self.known.get(imputation)
        if known is not None and known.estimate.keys() == self.contrasts.keys():
            return known
        return self._estimate(self.fit, imputation, self._plans, Tangents.FEW)

    @functools.cached_property
    def imputed(self) -> list[intervals.Estimates]:
        return [self.in_imputation(k) for k in range(len(self.fit.fits))]

    @functools.cached_property
    def own(self) -> dict[str, own.Pooled]:
        """The method's own estimates."""
        return own.pooled(self.fit.fits, intervals=bool(self.question.intervals))

    def summarise(
        self, imputed: Sequence[intervals.Estimates], name: str, contrast: Contrast
    ) -> gate.Gated:
        """One contrast, pooled over the imputations and checked."""
        table = intervals.summarise(imputed, name, list(contrast.measures.values()))
        gated = gate.gate(table, contrast, self.data.outcome_kind)
        if contrast.missing is not None:
            gated.table[contrast.missing] = np.nan
        return gated

    @functools.cached_property
    def _gated(self) -> dict[str, gate.Gated]:
        """Raises ``Unidentified`` if the first thing asked, usually the mixture, has no number."""
        found = {k: self.summarise(self.imputed, k, each) for k, each in self.contrasts.items()}
        first = next(iter(found), None)
        if any(each.suspect or each.lost.any() for each in found.values()):
            require_overlap(self.data)
        if first and found[first].lost.all():
            shrink = "" if self.fit.fits[0].spec.can("shrinks") else " or a penalised method"
            raise Unidentified(
                f"{self.fit.method.label!r} gives no {first} effect: {gate.NO_NUMBER}. Use fewer "
                f"terms{shrink}, or take logs of skewed exposures."
            )
        return found

    @functools.cached_property
    def tables(self) -> dict[str, Array]:
        """Each contrast as ``[*dims, time, scale, stat]``, pooled over imputations.

        A method's own estimate of the same name and scale takes the place of core's.
        """
        tables = {name: each.table for name, each in self._gated.items()}
        scales = list(self.data.outcome_kind.scales(self.data))
        times = 1 if self.times is None else len(self.times)
        for name in self.replaced:
            tables[name] = np.full((times, len(scales), len(intervals.STATS)), np.nan)
            tables[name][:, scales.index(self.own[name].scale.name)] = self.own[name].row
        return tables

    @functools.cached_property
    def derived(self) -> dict[str, Variable]:
        """The variables of the estimands that are not contrasts of profiles."""
        found = [each.derive(self) for each in self.estimands if each.derive]
        return {name: variable for each in found for name, variable in each.items()}

    @property
    def replaced(self) -> list[str]:
        """The estimands for which the method's own estimate stands in."""
        scales = self.data.outcome_kind.scales(self.data)
        named = [each.name for each in self.asked if not each.dims and each.name in self.own]
        return [name for name in named if self.own[name].scale.name in scales]

    @property
    def interval(self) -> intervals.Interval:
        """Where the intervals come from."""
        found = intervals.Interval.of(self.imputed)
        failed = {name: gate.NO_LIMITS for name, each in self._gated.items() if each.unbounded}
        failed |= {name: gate.NO_NUMBER for name, each in self._gated.items() if each.lost.any()}
        found = attrs.evolve(found, reasons={**failed, **found.reasons})
        return own.described(found, self.own)

    def variable(self, table: Array, contrast: Contrast) -> Variable:
        """Label ``[*dims, time, scale, stat]``, dropping the axes that the contrast lacks."""
        time_dim = "time" if np.iterable(self.question.time) else None
        if contrast.follow_up is not None:
            time_dim = "follow_up"
        optional = time_dim, None if "" in contrast.measures else "scale"
        index = tuple(slice(None) if dim else 0 for dim in optional)
        dims = (*contrast.dims, *filter(None, optional), "stat")
        return dims, table[(..., *index, slice(None))]
