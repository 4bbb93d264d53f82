"""Cumulative incidence from any survival method, through a fit for each cause.

With the hazard h of the event, and H of all causes together, in each short interval of time,

    incidence = the sum of  (free of every event until then) * (1 - exp(-H)) * h / H,

which is Aalen and Johansen's (1978) estimate with covariates (Cheng, Fine and Wei 1998).
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, cast

import attrs
import numpy as np

from mixhub.contract.errors import MixhubError
from mixhub.contract.records import Note
from mixhub.estimands.spread import Spread, Tangents
from mixhub.fitting.discrete_time import mean_survival
from mixhub.fitting.subset import Outermost

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from mixhub.contract.arrays import Array
    from mixhub.data.mixture import MixtureData, Rows
    from mixhub.estimands.evaluate import Predictions
    from mixhub.fitting.fitted import Fitted

# Intervals of time. The coarse ones are within a thousandth of the sum over every event time, and
# the fine ones are that sum, or within a millionth of it.
_COARSE, _FINE = 16, 600
_EVENTS_PER_TERM = 10  # Causes with fewer share a fit.


def for_cause(data: MixtureData, events: Array) -> MixtureData:
    """Plain survival data, in which every other event is censored."""
    return attrs.evolve(data, outcome=events.astype(float), competing=None)


def competing_causes(data: MixtureData) -> list[MixtureData]:
    """The data of each competing cause. The rarest are pooled until they can carry a model."""
    assert data.competing is not None
    enough = _EVENTS_PER_TERM * (len(data.exposure_names) + len(data.covariate_names))
    causes, counts = np.unique(data.competing[data.competing > 0], return_counts=True)
    order = np.argsort(counts, kind="stable")
    pooled = max(
        np.count_nonzero(counts < enough), np.cumsum(counts[order]).searchsorted(enough) + 1
    )
    groups = [causes[order[:pooled]], *causes[order[pooled:], None]]
    return [for_cause(data, np.isin(data.competing, each)) for each in groups if len(each)]


@attrs.frozen(eq=False, slots=False)
class SubdistributionFit(Outermost):
    """A method that models the incidence itself, as one minus its survival."""

    def incidence(
        self, rows: Rows, times: Array, tangents: Tangents = Tangents.NONE, *, rough: bool = False
    ) -> Predictions:
        curves = self.inner.survival(rows, times, tangents)
        spared = Spread(curves.survival, curves.linearised)
        return {
            "log_subdistribution": Spread(curves.log_hazard, curves.linearised),
            "survival": spared,
            "incidence": spared.map(lambda s: 1 - s, lambda s: -np.ones_like(s)),
        }


@attrs.frozen(eq=False, slots=False)
class CompetingFit(Outermost):
    """``inner`` is the fit of the event. ``fit_others`` gives those of the competing causes, and is
    called only once an incidence is wanted."""

    fit_others: Callable[[], list[Fitted]]
    _tangents: dict[bytes, _Shared] = attrs.field(factory=dict, init=False)

    @functools.cached_property
    def _others(self) -> list[Fitted] | str:
        try:
            return self.fit_others()
        except (MixhubError, np.linalg.LinAlgError) as error:
            return str(error)

    def beside(self, inner: Fitted, part: Callable[[Fitted], Fitted | None]) -> Fitted:
        def parts() -> list[Fitted]:
            if isinstance(self._others, str):
                raise MixhubError(self._others)
            found = [own for each in self._others if (own := part(each))]
            if len(found) < len(self._others):
                raise MixhubError("A screen left the exposure out.")
            return found

        return CompetingFit(inner, self.data, parts)

    @property
    def notes(self) -> tuple[str, ...]:
        return *self.inner.notes, *(Note(text, "caution") for text in self._cautions())

    def _cautions(self) -> Iterator[str]:
        others = vars(self).get("_others", ())
        if isinstance(others, str):
            yield f"There is no incidence, as the competing events have no fit. {others}"
            return
        for each in others:
            reason = each.inference.record.withheld
            if reason and not self.inference.record.withheld:
                yield f"The incidence has no interval. For the competing events, {reason}."
            if not each.record.converged:
                yield "The fit to the competing events did not converge."

    def incidence(
        self, rows: Rows, times: Array, tangents: Tangents = Tangents.NONE, *, rough: bool = False
    ) -> Predictions:
        found = self._on_grid(rows, times, tangents, _COARSE)
        incidence = found["incidence"]
        if not rough and (incidence.linearised or len(incidence.values) == 1):
            fine = self._on_grid(rows, times, Tangents.NONE, _FINE)
            incidence.values[0] = fine["incidence"].estimate
        return found

    def _grid(self, times: Array, count: int) -> Array:
        """``times``, and up to ``count`` earlier ones with equal shares of the events between."""
        data = self.data
        assert data.time is not None and data.competing is not None
        ended = np.unique(
            data.time[(data.outcome + data.competing > 0) & (data.time < times.max())]
        )
        step = max(-(-len(ended) // count), 1)
        return np.union1d(ended[step - 1 :: step], times)

    def _on_grid(self, rows: Rows, times: Array, tangents: Tangents, count: int) -> Predictions:
        grid, others = self._grid(times, count), self._others
        fits = [self.inner] if isinstance(others, str) else [self.inner, *others]
        shared = self.data.design.is_complex and tangents is not Tangents.NONE
        if shared and tangents is Tangents.FEW:
            tangents = self._shared_tangents(fits, grid)
        curves = [each.survival(rows, grid, tangents) for each in fits]
        cumulative = [-Spread(each.survival, each.linearised).log() for each in curves]
        if tangents is not Tangents.NONE:
            for k, each in enumerate(fits[1:], 1):
                if each.record.withheld:
                    cumulative[k] = _of_unknown_error(cumulative[k])
        own, total = _joined(cumulative, shared=shared)
        if isinstance(others, str):
            total = Spread(np.full_like(total.values, np.nan), total.linearised)
        step, all_steps = (each.linear(lambda v: np.diff(v, prepend=0)) for each in (own, total))
        gained = (all_steps - total).exp() * mean_survival(all_steps) * step
        at = grid.searchsorted(times)
        log_hazard = _padded(curves[0].log_hazard[..., at], len(own.values))
        return {
            "log_hazard": Spread(log_hazard, own.linearised),
            "survival": (-total.linear(lambda v: v[..., at])).exp(),
            "incidence": gained.linear(lambda v: v @ (grid[:, None] <= times)),
        }

    def _shared_tangents(self, fits: list[Fitted], grid: Array) -> Tangents:
        if (key := grid.tobytes()) not in self._tangents:
            strata = np.unique(self.data.baseline_codes(), return_index=True)[1]
            seen = _Recorded()
            for each in fits:
                each.survival(self.data.as_rows().take(strata), grid, cast(Tangents, seen))
            basis = np.linalg.qr(np.hstack(seen.deviations))[0] if seen.deviations else np.eye(0)
            self._tangents[key] = _Shared(basis)
        return cast(Tangents, self._tangents[key])


@attrs.frozen(eq=False)
class _Recorded:
    """Stands for ``Tangents``, to learn how each sampling unit moves each fit."""

    deviations: list[Array] = attrs.field(factory=list)

    def of_influence(self, influence: Array, data: MixtureData) -> Array:
        self.deviations.append(Tangents.BY_UNIT.of_influence(influence, data))
        return self.deviations[-1][:1]


@attrs.frozen(eq=False)
class _Shared:
    """Stands for ``Tangents``. Under a design the causes' fits are correlated through their units,
    so all must follow the same directions: ``basis [unit, direction]``, which spans theirs."""

    basis: Array

    def of_influence(self, influence: Array, data: MixtureData) -> Array:
        return self.basis.T @ Tangents.BY_UNIT.of_influence(influence, data)


def _of_unknown_error(spread: Spread) -> Spread:
    return Spread(np.stack([spread.estimate, np.full_like(spread.estimate, np.nan)]), True)


def _padded(values: Array, count: int) -> Array:
    """Linearised ``values``, with further directions in which they do not change."""
    return np.concatenate([values, np.zeros((count - len(values), *values.shape[1:]))])


def _joined(causes: list[Spread], *, shared: bool) -> tuple[Spread, Spread]:
    """The first cause's cumulative hazard and the total of all, with uncertainty in the first one's
    form. The causes are independent, unless their directions are ``shared``."""
    own, *others = causes
    if not own.linearised:
        total = own.values.copy()
        for seed, each in enumerate(others):
            total += _draws(each, len(total), np.random.default_rng(seed))
        return own, Spread(total)
    total, count = own.values.copy(), len(own.values)
    for each in others:
        total[0] += each.estimate
        if shared and each.linearised and len(each.values) == count:
            total[1:count] += each.changes
        else:
            total = np.concatenate([total, each.changes])
    return Spread(_padded(own.values, len(total)), True), Spread(total, True)


def _draws(spread: Spread, count: int, rng: np.random.Generator) -> Array:
    """``rng`` is fixed, since a draw must mean the same in every call."""
    if count == 1:
        return spread.estimate
    if spread.linearised:
        errors = rng.standard_normal((count, len(spread.values) - 1))
        return spread.estimate + np.tensordot(errors, spread.values[1:], 1)
    return spread.values[rng.permutation(count) % len(spread.values)]
