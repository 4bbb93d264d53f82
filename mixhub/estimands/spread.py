"""A quantity with its uncertainty, carried through arithmetic."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub.numerics.linear import root

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from mixhub.contract.arrays import Array
    from mixhub.data.mixture import MixtureData


class Tangents(enum.Enum):
    """Which directions of uncertainty to follow in a model that has a covariance."""

    NONE = enum.auto()
    FEW = enum.auto()
    BY_UNIT = enum.auto()  # One per sampling unit, so that separate fits can be compared.

    def of_influence(self, influence: Array, data: MixtureData) -> Array:
        """``[direction, parameter]`` whose cross product is the design-based covariance."""
        deviations = data.design.deviations(influence, data.unit)
        if self is Tangents.BY_UNIT or len(deviations) <= influence.shape[1]:
            return deviations
        return root(deviations.T @ deviations)


@attrs.frozen(eq=False)
class Spread:
    """``values [draw, ...]``: posterior draws, or a single estimate.

    If ``linearised``, the first draw is the estimate and the rest are its changes along
    directions whose squares sum to the variance. That is the delta method in a form that lets
    one piece of code serve both.
    """

    values: Array
    linearised: bool = False

    @classmethod
    def joined(cls, parts: Sequence[Spread]) -> Spread:
        """The parts side by side, along the axis after the draws."""
        if len(parts) == 1:
            return parts[0]
        return cls(np.concatenate([part.values for part in parts], axis=1), parts[0].linearised)

    @property
    def estimate(self) -> Array:
        return self.values[0] if self.linearised else self.values.mean(axis=0)

    @property
    def changes(self) -> Array:
        """``[direction, ...]``, whose squares sum to the variance."""
        if self.linearised:
            return self.values[1:]
        return (self.values - self.estimate) / np.sqrt(max(len(self.values) - 1, 1))

    def marginal(self) -> Spread:
        """With one direction in place of many, which keeps variances but not covariances."""
        if not self.linearised:
            return self
        variance = np.einsum("i...,i...->...", self.values[1:], self.values[1:])
        return Spread(np.stack([self.values[0], np.sqrt(variance)]), True)

    def linear(self, operation: Callable[[Array], Array]) -> Spread:
        """Apply a linear operation that leaves the first axis alone."""
        return Spread(operation(self.values), self.linearised)

    def map(self, function: Callable[[Array], Array], slope: Callable[[Array], Array]) -> Spread:
        """Apply an elementwise ``function`` whose derivative is ``slope``."""
        if not self.linearised:
            return Spread(function(self.values))
        values = self.values * slope(self.values[0])
        values[0] = function(self.values[0])
        return Spread(values, True)

    def exp(self) -> Spread:
        return self.map(np.exp, np.exp)

    def log(self) -> Spread:
        return self.map(lambda x: np.log(x.clip(1e-300)), lambda x: 1 / x.clip(1e-300))

    def logit(self) -> Spread:
        def inside(risk: Array) -> Array:
            return risk.clip(1e-15, 1 - 1e-15)

        return self.map(
            lambda p: np.log(inside(p)) - np.log1p(-inside(p)),
            lambda p: 1 / (inside(p) * (1 - inside(p))),
        )

    def linked(self, link: str) -> Spread:
        """On the scale of ``link``: the identity, the log or the logit."""
        if link == "identity":
            return self
        return {"log": self.log, "logit": self.logit}[link]()

    def __neg__(self) -> Spread:
        return self.linear(np.negative)

    def __add__(self, other: Spread) -> Spread:
        return Spread(self.values + other.values, self.linearised)

    def __sub__(self, other: Spread) -> Spread:
        return Spread(self.values - other.values, self.linearised)

    def __mul__(self, other: Spread) -> Spread:
        if not self.linearised:
            return Spread(self.values * other.values)
        values = self.values * other.values[0]
        values[1:] += self.values[0] * other.values[1:]
        return Spread(values, True)


def normal_draws(changes: Array, count: int) -> Array:
    """``[draw, ...]`` about a mean of zero, from ``changes [direction, ...]``. The seed is fixed,
    since a draw must mean the same in every call."""
    scores = np.random.default_rng(0).standard_normal((count, len(changes)))
    return np.tensordot(scores - scores.mean(axis=0), changes, 1)
