"""One method fitted to one complete data set."""

from __future__ import annotations

import abc
import functools
import math
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import xarray as xr

from mixhub.contract.errors import MixhubError, NotApplicable
from mixhub.contract.model_record import ModelRecord
from mixhub.estimands.baseline import Baseline
from mixhub.estimands.score import default_score
from mixhub.estimands.spread import Spread, Tangents
from mixhub.estimands.survival import SurvivalCurves
from mixhub.fitting import defaults
from mixhub.numerics.linear import root

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, IntArray
    from mixhub.contract.model import Model
    from mixhub.contract.registry import Registry
    from mixhub.contract.specs import MethodSpec
    from mixhub.data.mixture import MixtureData, Rows

MAX_DRAWS = 2000
_WIDE, _NEIGHBOURS = 500, 32  # Parameters, and rows.


class Fitted(abc.ABC):
    """What ``context.fit`` returns: a ``Model`` that also selects, scores and summarises.

    ``model`` is the plugin's own. It may have been fitted to other columns or rows than
    ``data``, so predict through this object. ``record`` is what core read of it.
    """

    spec: MethodSpec
    model: Any
    data: MixtureData

    @property
    @abc.abstractmethod
    def record(self) -> ModelRecord:
        """The members of ``model``, checked."""

    @property
    def innermost(self) -> Fitted | None:
        """The fit whose own estimates are valid, with the rows that it saw."""
        return self

    @property
    def before_screening(self) -> Fitted | None:
        """The method on every exposure, if that was fitted."""
        return self

    @property
    def link(self) -> str:
        return self.record.link

    @abc.abstractmethod
    def predict(self, rows: Rows) -> Array:
        """``[row]``, on the link scale."""

    @abc.abstractmethod
    def score(self, rows: Rows, part: str = "total") -> Array:
        """``[row]``: the risk score."""

    def link_values(self, rows: Rows, tangents: Tangents = Tangents.NONE) -> Spread:
        """``[draw, row]``, on the link scale."""
        return Spread(self.predict(rows)[None])

    def gradient(self, rows: Rows) -> Array | None:
        """``[row, parameter]`` of ``predict``, if that and the record's errors give intervals."""
        return None

    @abc.abstractmethod
    def survival(
        self, rows: Rows, times: Array, tangents: Tangents = Tangents.NONE
    ) -> SurvivalCurves:
        """Log hazard and survival by draw, row and time."""

    def incidence(
        self, rows: Rows, times: Array, tangents: Tangents = Tangents.NONE, *, rough: bool = False
    ) -> dict[str, Spread]:
        """Under competing risks, ``[draw, row, time]``: the ``incidence``, the model's hazard, and
        the ``survival`` of those to whom it applies. ``rough`` sums over fewer times."""
        raise NotApplicable("A cumulative incidence needs competing=.")

    @abc.abstractmethod
    def select(self) -> xr.Dataset:
        """The selection, or ``NotApplicable`` if the method makes none."""

    @abc.abstractmethod
    def summary(self) -> xr.Dataset:
        """The method's own parameters; empty if it reports none."""

    @abc.abstractmethod
    def around(self, model: Model) -> Fitted:
        """The same wrapping around another model of the same rows."""

    @property
    def proportional(self) -> bool:
        """Whether its hazard ratios are the same at every time, by the model's form."""
        return False

    @property
    def selects(self) -> bool:
        return self.spec.can("select")

    @property
    def contrasts_ranks(self) -> bool:
        return self.spec.can("ranks") if self.record.ranks is None else self.record.ranks

    @property
    def design_based(self) -> bool:
        """Whether the design's errors take the place of the model's own."""
        return self.data.design.is_complex and not self.record.models_clusters

    @property
    def notes(self) -> tuple[str, ...]:
        check = self.record.check_assumptions
        return *self.record.notes, *(check() if check else ())

    @property
    def inference(self) -> Fitted:
        """The fit that intervals come from: this one, unless it shrinks or searches."""
        return self._inference or self

    @functools.cached_property
    def _inference(self) -> Fitted | None:
        """Kept, so that its baseline hazard and its directions are worked out once."""
        return None if self.record.inference is None else self.around(self.record.inference)

    @property
    def by_exposure(self) -> dict[int, Fitted] | None:
        """A fit for each exposure's position, if there is no joint model."""
        if not self.spec.can("one_at_a_time") or self.record.by_exposure is None:
            return None
        return dict(enumerate(map(self.around, self.record.by_exposure)))

    @property
    def by_window(self) -> dict[int, Fitted] | None:
        """A fit for each window's position, if there is no joint model."""
        if not self.spec.can("one_window_at_a_time") or self.record.by_window is None:
            return None
        return dict(enumerate(map(self.around, self.record.by_window)))


@attrs.frozen(eq=False, slots=False)
class OwnFit(Fitted):
    """A model as its plugin returned it. Without a registry, core's defaults answer."""

    spec: MethodSpec
    model: Any
    data: MixtureData
    config: Any = None
    registry: Registry | None = None
    _directions: dict[Tangents, Array] = attrs.field(factory=dict, init=False)
    _baselines: dict[Tangents, Baseline] = attrs.field(factory=dict, init=False)

    @functools.cached_property
    def record(self) -> ModelRecord:
        return ModelRecord.of(self.model, self.spec.name)

    def around(self, model: Model) -> Fitted:
        # The owner's hooks may expect its own class of model.
        own = type(model) is type(self.model)
        return attrs.evolve(self, model=model, registry=self.registry if own else None)

    def predict(self, rows: Rows) -> Array:
        if self.record.target is None:
            raise NotApplicable(f"{self.spec.name!r} does not predict, so it gives no score.")
        if self.record.predict is None:
            raise NotApplicable(f"{self.spec.name!r} has no joint model, so it gives no score.")
        predicted = np.asarray(self.record.predict(rows), dtype=float)
        if predicted.shape != (len(rows),):
            raise MixhubError(
                f"{self.spec.name!r} predicted shape {predicted.shape} for {len(rows)} rows; "
                "predict must return one number per row."
            )
        return predicted

    def score(self, rows: Rows, part: str = "total") -> Array:
        if self.record.predict is None or self.record.target is None:
            return default_score(self, self.data, rows, part)
        return np.asarray(self._call("mixhub_score", data=self.data, rows=rows, part=part))

    def select(self) -> xr.Dataset:
        if not self.selects:
            raise NotApplicable(
                f"{self.spec.name!r} does not select exposures. Give it screen=, or use a method "
                "with the 'select' capability."
            )
        found = self._call("mixhub_select", data=self.data, config=self.config)
        labels = getattr(found, "indexes", {}).get("exposure", ())
        known = self.data.exposure_names, self.data.chemical_names
        if tuple(labels) not in known or "selected" not in found:
            raise MixhubError(
                f"The selection of {self.spec.name!r} is not labelled with the data's exposures. "
                "Build it with mixhub.selection(data, ...)."
            )
        return found

    def summary(self) -> xr.Dataset:
        return self.record.summary() if self.record.summary else xr.Dataset()

    def link_values(self, rows: Rows, tangents: Tangents = Tangents.NONE) -> Spread:
        tangents = self._followed(tangents)
        crossed = rows.ranks is not None or rows.period is not None
        if len(rows) < 500 or not (crossed and self.record.additive):
            return self._link_values(rows, tangents)
        # Averages and person-periods cross a few exposure profiles with a few covariate ones.
        (exposed, exposure_of), (adjusted, covariates_of) = (
            _distinct(rows.exposures, rows.ranks),
            _distinct(rows.covariates),
        )
        if len(exposed) + len(adjusted) > len(rows) / 2:
            return self._link_values(rows, tangents)
        first = np.zeros(len(exposed), int), np.full(len(adjusted), exposed[0])
        parts = attrs.evolve(
            rows.take(np.r_[exposed, first[1]]),
            covariates=rows.covariates[np.r_[adjusted[first[0]], adjusted]],
        )
        return self._link_values(parts, tangents).linear(
            lambda v: (v - v[:, :1])[:, exposure_of] + v[:, len(exposed) + covariates_of]
        )

    def gradient(self, rows: Rows) -> Array | None:
        if self._followed(Tangents.FEW) is Tangents.NONE or self.record.gradient is None:
            return None
        return self.record.gradient(rows)

    def _link_values(self, rows: Rows, tangents: Tangents) -> Spread:
        model = self.record
        if model.predict_draws:
            draws = np.asarray(model.predict_draws(rows), dtype=float)
            return Spread(draws[:: math.ceil(len(draws) / MAX_DRAWS)])
        if tangents is Tangents.NONE:
            return Spread(self.predict(rows)[None])
        assert model.gradient is not None and self._errors is not None
        if tangents not in self._directions:
            self._directions[tangents] = (
                tangents.of_influence(self._errors, self.data)
                if self.design_based
                else root(self._errors)
            )
        changes = _along(self._directions[tangents], model.gradient(rows))
        return Spread(np.vstack([self.predict(rows), changes]), True)

    def survival(
        self, rows: Rows, times: Array, tangents: Tangents = Tangents.NONE
    ) -> SurvivalCurves:
        tangents = self._followed(tangents)
        if tangents not in self._baselines:
            self._baselines[tangents] = Baseline(self.record, self.data, self.link_values, tangents)
        times, baseline = np.asarray(times, dtype=float), self._baselines[tangents]
        return self._call("mixhub_survival_estimand", rows=rows, times=times, baseline=baseline)

    @property
    def proportional(self) -> bool:
        hook = "mixhub_survival_estimand"
        own_curves = self.registry is not None and self.registry.implements(self.spec.name, hook)
        by_default = not (own_curves or self.record.cumulative_hazard)
        return by_default or self.spec.can("proportional")

    @property
    def _errors(self) -> Array | None:
        """What the delta method needs under this design."""
        return self.record.influence if self.design_based else self.record.covariance

    def _followed(self, tangents: Tangents) -> Tangents:
        """``tangents``, if the model's intervals come from the delta method."""
        if self.record.predict_draws or not self.record.gradient or self._errors is None:
            return Tangents.NONE
        return tangents

    def _call(self, hook: str, **arguments: Any) -> Any:
        if self.registry is None:
            return getattr(defaults, hook)(model=self.model, **arguments)
        return self.registry.call(hook, self.spec.name, defaults, model=self.model, **arguments)


def _along(directions: Array, gradient: Array) -> Array:
    """``directions @ gradient.T``. Neighbouring profiles differ in few of a wide model's terms."""
    if gradient.shape[1] < _WIDE:
        return directions @ gradient.T
    changes = np.empty((len(gradient), len(directions)))
    for block, shared in enumerate(gradient[::_NEIGHBOURS] @ directions.T):
        rows = slice(block * _NEIGHBOURS, (block + 1) * _NEIGHBOURS)
        moved = gradient[rows] - gradient[rows.start]
        varying = np.flatnonzero(moved.any(axis=0))
        changes[rows] = shared + moved[:, varying] @ directions.T[varying]
    return changes.T


def _distinct(*matrices: Array | None) -> tuple[IntArray, IntArray]:
    """One position for each distinct row, and which of them each row is."""
    rng = np.random.default_rng(0)
    # A random projection of each row identifies it, and sorts far faster than whole rows.
    key = sum(np.einsum("ij,j->i", m, rng.random(m.shape[1])) for m in matrices if m is not None)
    return np.unique(key, return_index=True, return_inverse=True)[1:]
