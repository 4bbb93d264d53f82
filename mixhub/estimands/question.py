"""The options of ``effects``."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import attrs
import numpy as np

from mixhub.contract.arrays import Array
from mixhub.contract.errors import MixhubError, require_count, suggest
from mixhub.data.mixture import MixtureData
from mixhub.estimands.policy import Policy, read_policies
from mixhub.numerics.percentiles import Percentiles, quantile


def _require(holds: bool, option: str, wanted: str, value: object) -> None:
    if not holds:
        raise MixhubError(f"{option} must be {wanted}, not {value!r}.")


@attrs.frozen(kw_only=True, eq=False)
class Question:
    """Which effects to estimate.

    ``low`` and ``high`` are percentiles from 0 to 1, or values by exposure in the original units
    (the exposures left out stay at their quartiles). ``at`` holds covariates, or the exposures
    outside a contrast, at values other than their medians. ``average`` averages over the observed
    covariates instead. ``time`` is one time or a list. ``intervals`` is True, False, or
    ``"bootstrap"`` to resample the whole method ``resamples`` times even where that is known not
    to cover. ``estimands`` limits the variables. ``population`` supplies percentiles known from
    elsewhere, as a simulation does. ``policies`` change everyone's exposures, each by a rule such
    as ``{"cut": {"times": 0.8}, "limit": {"cap": {"lead": 2.0}}}``.
    ``mediator_interaction=False`` leaves out the products of the exposures with a mediator.
    """

    low: float | Mapping[str, float] = 0.25
    high: float | Mapping[str, float] = 0.75
    at: Mapping[str, Any] = attrs.field(factory=dict)
    average: bool = False
    time: float | Sequence[float] | None = None
    intervals: bool | str = True
    resamples: int | None = None
    estimands: Sequence[str] | None = None
    population: Percentiles | None = None
    policies: tuple[Policy, ...] | None = attrs.field(default=None, converter=read_policies)
    mediator_interaction: bool | None = None

    @classmethod
    def of(cls, **options: Any) -> "Question":
        """A question from the user's options, in which None means the default."""
        if unknown := sorted(options.keys() - attrs.fields_dict(cls).keys()):
            known = suggest(unknown[0], attrs.fields_dict(cls))
            raise MixhubError(f"There is no option {unknown[0]!r}. {known}")
        question = cls(**{option: value for option, value in options.items() if value is not None})
        if question.policies and question.estimands is not None:
            names = dict.fromkeys([*question.estimands, "policy_effect"])
            return attrs.evolve(question, estimands=list(names))
        return question

    def __attrs_post_init__(self) -> None:
        for option, level in ("low", self.low), ("high", self.high):
            valid = isinstance(level, Mapping) or (isinstance(level, Real) and 0 <= level <= 1)
            _require(valid, option, "a percentile from 0 to 1, or values by exposure", level)
        _require(self.low != self.high, "high", "different from low", self.high)
        _require(isinstance(self.at, Mapping), "at", "values by column name", self.at)
        _require(self.average in (True, False), "average", "true or false", self.average)
        valid = self.mediator_interaction in (None, True, False)
        _require(valid, "mediator_interaction", "true or false", self.mediator_interaction)
        valid = self.intervals in (True, False, "bootstrap")
        _require(valid, "intervals", "true, false or 'bootstrap'", self.intervals)
        if self.resamples is not None:
            require_count("resamples", self.resamples, 20, 100_000)
        names = self.estimands
        valid = names is None or (np.iterable(names) and not isinstance(names, str))
        _require(valid, "estimands", "a list of names, such as ['mixture']", names)

    def describe(self) -> dict[str, Any]:
        """The options as plain data."""
        options = attrs.asdict(self, recurse=False, filter=attrs.filters.exclude("population"))
        if self.policies is not None:
            options["policies"] = {each.name: each.rule for each in self.policies}
        return {option: value for option, value in options.items() if value is not None}

    def times(self, data: MixtureData) -> Array | None:
        """The times to report, within follow-up; None unless the outcome is survival."""
        if data.time is None:
            if self.time is not None:
                raise MixhubError("time= applies only to survival outcomes. Leave it out.")
            return None
        first, last = data.time[data.outcome > 0].min(), data.time.max()
        if self.time is None:
            weights = None if data.percentiles.weights is None else data.weights
            return quantile(data.time, [0.8], weights).clip(first)
        times = np.atleast_1d(np.asarray(self.time))
        valid = times.dtype.kind in "iuf" and times.ndim == 1 and len(set(times)) == len(times) > 0
        _require(valid, "time", "a number or a list of distinct numbers", self.time)
        if len(outside := times[~((times >= first) & (times <= last) & (times > 0))]):
            raise MixhubError(
                f"time={outside[0]:g} is outside follow-up. The data say nothing before the "
                f"first event, at {first:g}, or beyond the last time, {last:g}."
            )
        return times.astype(float)
