"""Each estimand as a signed sum of predictions at profiles."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import numpy as np

from mixhub.contract.errors import MixhubError
from mixhub.estimands.evaluate import Predictions, evaluate
from mixhub.estimands.profiles import Profiles, Settings
from mixhub.estimands.spread import Spread, Tangents

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, IntArray, Mask
    from mixhub.contract.records import Estimand
    from mixhub.fitting.fitted import Fitted
    from mixhub.outcomes import Measure

_PAIRS_AT_ONCE = 512
_CELLS_AT_ONCE = 64  # Neighbouring cells differ in few of a wide model's terms.
_ROUNDING = 1e-12
# What a model rules out, such as a product that it lacks, is zero and not rounding error.
_RULED_OUT = 1e-11


class Contrast(NamedTuple):
    """The predictions at the profiles in ``plus``, less those at the profiles in ``minus``.

    Each is a list of positions from ``Profiles.add``, and ``labels`` name their dimensions, other
    than ``exposure`` and ``pair``. A difference is given on every scale that the outcome has, and
    without ``minus`` it is the predicted response itself; ``measures`` overrides both. With
    ``relative_to``, the sum is of ratios to those profiles. ``follow_up`` asks for these shares of
    the latest time, in place of the question's times. A difference is divided by ``per``.
    ``missing [*dims]`` marks the cells that have no effect. Core fills in ``dims``.
    """

    plus: Sequence[IntArray]
    minus: Sequence[IntArray] = ()
    labels: Mapping[str, Any] = {}
    measures: Mapping[str, Measure] = {}
    relative_to: IntArray | None = None
    follow_up: Array | None = None
    dims: tuple[str, ...] = ()
    missing: Mask | None = None
    per: float = 1.0

    def of(self, working: Spread) -> Spread:
        """``[draw, *dims, time]`` from one scale's ``[draw, profile, time]``."""

        def at(positions: IntArray) -> Array:
            values = working.values.take(positions, axis=1)
            if self.relative_to is None:
                return values
            values -= working.values.take(self.relative_to, axis=1)
            return Spread(values, working.linearised).exp().values

        total = at(self.plus[0])
        if not self.minus:
            return Spread(total, working.linearised)
        size = np.abs(working.values.take(self.plus[0], axis=1)).max(axis=0)
        for positions in self.plus[1:]:
            total += at(positions)
        for positions in self.minus:
            total -= at(positions)
        np.copyto(total, 0, where=np.abs(total) <= _RULED_OUT * size)
        total /= self.per
        return Spread(total, working.linearised)

    @property
    def is_linear_in_means(self) -> bool:
        plain = all((m.quantity, m.link) == ("mean", "identity") for m in self.measures.values())
        return plain and self.relative_to is None

    def moved(self, move: Callable[[IntArray], IntArray]) -> Contrast:
        """The contrast with ``move`` applied to every array of positions."""
        return self._replace(
            plus=[*map(move, self.plus)],
            minus=[*map(move, self.minus)],
            relative_to=None if self.relative_to is None else move(self.relative_to),
        )


@attrs.frozen(eq=False)
class Plan:
    """Contrasts, and the profiles and times that they need."""

    contrasts: dict[str, Contrast]
    profiles: Profiles
    times: Array | None
    average: bool

    def __call__(self, fitted: Fitted, tangents: Tangents = Tangents.NONE) -> dict[str, Spread]:
        """Each contrast as ``[draw, *dims, time, scale]`` on the working scales.

        Many pairs are taken a block at a time, and keep only the length of their tangents: every
        draw at every corner would fill the memory. A linear model of them is so wide that the same
        goes for its other contrasts, unless windows need their covariances for a test.
        """
        if self._rules_out_interaction(fitted):
            return self._without_interaction(fitted, tangents)
        paired = {name: each for name, each in self.contrasts.items() if each.dims == ("pair",)}
        count = max((len(each.plus[0]) for each in paired.values()), default=0)
        if count <= _PAIRS_AT_ONCE:
            return self.contrast(self.predict(fitted, tangents))
        found, blocks = {}, []
        if others := self.without(paired):
            direct = others._direct(fitted, tangents) if fitted.data.windows is None else None
            found = direct or others(fitted, tangents)
        for first in range(0, count, _PAIRS_AT_ONCE):
            cut = itemgetter(slice(first, first + _PAIRS_AT_ONCE))
            block = self.only({name: each.moved(cut) for name, each in paired.items()})
            blocks.append(block._marginal(fitted, tangents))
        found |= {name: Spread.joined([block[name] for block in blocks]) for name in paired}
        return {name: found[name] for name in self.contrasts}

    def _rules_out_interaction(self, fitted: Fitted) -> bool:
        contrast, record = self.contrasts.get("interaction"), fitted.record
        if contrast is None or not (record.additive and record.exposures_apart):
            return False
        balanced = len(contrast.plus) == len(contrast.minus)
        return fitted.link == "identity" and balanced and contrast.is_linear_in_means

    def _without_interaction(self, fitted: Fitted, tangents: Tangents) -> dict[str, Spread]:
        found = others(fitted, tangents) if (others := self.without({"interaction"})) else {}
        contrast = self.contrasts["interaction"]
        like = next(iter(found.values()), None)
        like = (like or fitted.link_values(self.profiles.rows(slice(1)), tangents)).marginal()
        shape = len(like.values), len(contrast.plus[0]), 1, len(contrast.measures)
        found["interaction"] = Spread(np.zeros(shape), like.linearised)
        return {name: found[name] for name in self.contrasts}

    def _marginal(self, fitted: Fitted, tangents: Tangents) -> dict[str, Spread]:
        """Each contrast with one tangent."""
        found = self._direct(fitted, tangents) or self(fitted, tangents)
        return {name: each.marginal() for name, each in found.items()}

    def _direct(self, fitted: Fitted, tangents: Tangents) -> dict[str, Spread] | None:
        """The same from the covariance itself, without its root, if the contrasts are linear in a
        model's predictions. Each involves only a few of the many parameters."""
        linear = all(each.is_linear_in_means for each in self.contrasts.values())
        linear &= fitted.link == "identity" and not (self.average or fitted.design_based)
        gradient = None
        if linear and tangents is not Tangents.NONE:
            gradient = fitted.gradient(self.profiles.rows(slice(None)))
        if gradient is None or (covariance := fitted.record.covariance) is None:
            return None
        found, least = {}, _RULED_OUT * np.maximum(gradient.max(axis=0), -gradient.min(axis=0))
        for name, point in self(fitted).items():
            variances = _variances(self.contrasts[name], gradient, covariance, least)
            se = np.sqrt(variances)[..., None, None]
            found[name] = Spread(np.stack(np.broadcast_arrays(point.values[0], se)), True)
        return found

    def without(self, names: Container[str]) -> Plan | None:
        """A plan of the other contrasts, if there are any."""
        others = {name: each for name, each in self.contrasts.items() if name not in names}
        if len(others) == len(self.contrasts):
            return self
        return self.only(others) if others else None

    def only(self, contrasts: dict[str, Contrast]) -> Plan:
        """A plan of these contrasts, without the profiles that they do not use."""
        terms = (term for each in contrasts.values() for term in (*each.plus, *each.minus))
        used = np.unique(np.concatenate([term.ravel() for term in terms]))
        renumbered = {name: each.moved(used.searchsorted) for name, each in contrasts.items()}
        return attrs.evolve(self, contrasts=renumbered, profiles=self.profiles.take(used))

    def predict(self, fitted: Fitted, tangents: Tangents = Tangents.NONE) -> Predictions:
        return evaluate(fitted, self.profiles, self.times, self.average, tangents)

    def contrast(self, found: Predictions) -> dict[str, Spread]:
        used = {measure for each in self.contrasts.values() for measure in each.measures.values()}
        example = next(iter(found.values()))
        for quantity in {each.quantity for each in used if each.optional} - found.keys():
            found = found | {quantity: example.linear(lambda v: np.full_like(v, np.nan))}
        working = {measure: found[measure.quantity].linked(measure.link) for measure in used}
        if "mean" in found:
            # A risk of 0 or 1 to rounding has no odds, and would make every contrast look null.
            least, most = self.profiles.data.outcome_kind.bounds
            mean = found["mean"].estimate
            clipped = (np.abs(mean - least) < _ROUNDING) | (np.abs(most - mean) < _ROUNDING)
            for measure in used if clipped.any() else ():
                if measure.scale:
                    values = np.where(clipped, np.nan, working[measure].values)
                    working[measure] = attrs.evolve(working[measure], values=values)
        return {
            name: Spread(
                np.stack([each.of(working[m]).values for m in each.measures.values()], -1),
                example.linearised,
            )
            for name, each in self.contrasts.items()
        }


def _variances(contrast: Contrast, gradient: Array, covariance: Array, least: Array) -> Array:
    """``[*dims]``, from ``gradient [profile, parameter]``, if it ``is_linear_in_means``. A slope
    no larger than ``least [parameter]`` is rounding error."""
    plus, minus = [*map(np.ravel, contrast.plus)], [*map(np.ravel, contrast.minus)]
    variances = np.zeros(len(plus[0]))
    if not minus:  # A response has every parameter: take it as the first, plus a difference.
        plus, minus = plus[:1], [np.full_like(plus[0], plus[0][0])]
        with_first = gradient @ (covariance @ gradient[plus[0][0]])
        variances += 2 * with_first[plus[0]] - with_first[minus[0]]
    for first in range(0, len(variances), _CELLS_AT_ONCE):
        cells = slice(first, first + _CELLS_AT_ONCE)
        slope = gradient[plus[0][cells]]
        for positions in plus[1:]:
            slope += gradient[positions[cells]]
        for positions in minus:
            slope -= gradient[positions[cells]]
        used = np.flatnonzero(np.maximum(slope.max(axis=0), -slope.min(axis=0)) > least)
        own, rounding = covariance, least
        if len(used) < len(covariance) / 4:
            slope, own, rounding = slope[:, used], own[np.ix_(used, used)], least[used]
        slope[np.abs(slope) <= rounding] = 0
        variances[cells] += np.einsum("ij,ij->i", slope @ own, slope)
    per = contrast.per if contrast.minus else 1.0
    return variances.clip(0).reshape(np.shape(contrast.plus[0])) / per**2


def offered(fitted: Fitted, estimands: Sequence[Estimand]) -> list[Estimand]:
    """Those of ``estimands`` that make sense for these data and this method."""
    if fitted.record.target is None:
        return []
    if fitted.spec.can("one_window_at_a_time"):
        estimands = [each for each in estimands if each.by_window]
    joint = not fitted.spec.can("one_at_a_time")
    return [each for each in estimands if (joint or not each.joint) and each.applies(fitted)]


def plans(
    settings: Settings, estimands: Sequence[Estimand], times: Array | None, average: bool
) -> list[Plan]:
    """One plan for the estimands at the question's times, and one for each that has its own."""
    profiles = Profiles(settings)
    contrasts = {each.name: _contrast(each, profiles) for each in estimands}
    whole = Plan(contrasts, profiles, times, average)
    apart = {name: each for name, each in contrasts.items() if each.follow_up is not None}
    found = [shared] if contrasts and (shared := whole.without(apart)) else []
    for name, each in apart.items():
        assert times is not None and each.follow_up is not None
        found.append(attrs.evolve(whole.only({name: each}), times=each.follow_up * times.max()))
    return found


def _contrast(estimand: Estimand, profiles: Profiles) -> Contrast:
    assert estimand.contrast is not None
    contrast, kind = estimand.contrast(profiles), profiles.data.outcome_kind
    if not isinstance(contrast, Contrast) or np.ndim(contrast.plus[0]) != len(estimand.dims):
        raise MixhubError(
            f"The estimand {estimand.name!r} must return a mixhub.Contrast whose profiles have "
            f"the dimensions {estimand.dims}."
        )
    usual = kind.scales(profiles.data) if contrast.minus else {"": kind.response}
    return contrast._replace(dims=tuple(estimand.dims), measures=contrast.measures or usual)
