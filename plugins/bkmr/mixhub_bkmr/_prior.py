"""The kernel's parameters and their prior.

Densities are those of the logarithms of the scales and of the variance ratios.
"""

import math
from collections.abc import Mapping, Sequence
from random import Random  # Several times quicker than NumPy for one number at a time.
from typing import NamedTuple

import attrs
import numpy as np

from mixhub.numerics import Array

LEAST_SCALE = 0.01  # 1 / scale is uniform on (0, 100).
SIGNAL_MEAN = 10.0  # The variance ratios are exponential.


class KernelState(NamedTuple):
    """The kernel's parameters. A state is never changed in place."""

    scales: Array  # [input]: r, or 0 for an excluded exposure
    signal: float  # lambda: the variance of the function over the residual variance
    cluster_signal: float  # the same for the random intercepts

    def with_scales(self, changes: Mapping[int, float]) -> "KernelState":
        scales = self.scales.copy()
        for column, scale in changes.items():
            scales[column] = scale
        return KernelState(scales, self.signal, self.cluster_signal)

    def with_signal(self, signal: float) -> "KernelState":
        return KernelState(self.scales, signal, self.cluster_signal)  # `_replace` is slow.


# A proposed state, with the log of its prior and proposal ratios. A single move leaves out the
# prior of `signal`, which may yet follow it.
Proposal = tuple[KernelState, float] | None


def log_scale_prior(scale: float) -> float:
    return math.log(LEAST_SCALE / scale) if scale >= LEAST_SCALE else -math.inf


def log_signal_prior(signal: float) -> float:
    return math.log(signal) - signal / SIGNAL_MEAN


def prior_scale(random: Random) -> float:
    return LEAST_SCALE / (1 - random.random())


@attrs.frozen(eq=False)
class Space:
    """Which inputs may be in the kernel together.

    At most one member of a group is included, each as likely as another, and the number of
    included groups is uniform. Inputs in no group are always included.
    """

    groups: Sequence[Sequence[int]]
    correlation: Array  # [input, input]
    clustered: bool = False

    def start(self, random: Random) -> KernelState:
        """A random state with few exposures and a smooth kernel."""
        scales = np.array([LEAST_SCALE * random.uniform(1, 10) for _ in self.correlation])
        share = min(0.5, 3 / max(len(self.groups), 1))
        for group in self.groups:
            kept = random.choice(group) if random.random() < share else None
            scales[[member for member in group if member != kept]] = 0
        return KernelState(scales, math.exp(random.uniform(-1, 2)), math.exp(random.uniform(-2, 1)))
