"""A few rows that stand for everyone, where each row would cost a curve for every draw or tangent.

They are a systematic sample along the risk score. Their weights are calibrated, so that smooth
functions of the score in each arm have the mean that they have in everyone (Deville and Sarndal
1992). A survival curve is nearly such a function, and what is left over widens the interval.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub.estimands.population import systematic_sample

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, IntArray

ROWS_AN_ARM = 250
_RATES = np.array([0.1, 0.4, 1.6])  # Cumulative hazards at the median score.


@attrs.frozen(eq=False)
class StandIns:
    """``projection [feature, chosen]`` regresses values at the ``chosen`` rows on ``features``."""

    chosen: IntArray
    sampled: Array  # [chosen]: the shares of the population that they were drawn to stand for
    share: Array  # [row]
    features: Array  # [row, feature]
    projection: Array

    @classmethod
    def of(cls, scores: Array, share: Array) -> StandIns:
        """From log relative risks ``scores [arm, row]``, and each row's share of the population."""
        # A cap may move only a few people, so each arm's part of the sample goes to those it moves.
        moved = share * np.vstack([np.ones(len(share)), np.abs(scores[1:] - scores[0])])
        moved = moved[moved.any(axis=1)]
        chance = (moved / moved.sum(axis=1, keepdims=True)).mean(axis=0)
        order, count = np.argsort(scores[0]), ROWS_AN_ARM * len(scores)
        chosen, times = np.unique(systematic_sample(order, chance, count), return_counts=True)
        sampled = share[chosen] * times / (count * chance[chosen])
        risks = np.exp((scores - np.median(scores[0])).clip(max=30))
        curves = np.exp(-np.multiply.outer(_RATES, risks)).reshape(-1, len(share))
        return cls.calibrated(chosen, sampled, share, curves.T, 1e-6)

    @classmethod
    def calibrated(
        cls, chosen: IntArray, sampled: Array, share: Array, features: Array, cutoff: float
    ) -> StandIns:
        """To a constant and ``features [row, feature]``. Combinations of them whose singular value
        is below ``cutoff`` times the largest are left as sampled."""
        features, scale = np.c_[np.ones(len(share)), features], np.sqrt(sampled)
        projection = np.linalg.pinv(features[chosen] * scale[:, None], cutoff) * scale
        return cls(chosen, sampled, share, features, projection)

    @property
    def weights(self) -> Array:
        """``[chosen]``, whose products with the chosen rows' values sum to everyone's mean."""
        missed = self.share @ self.features - self.sampled @ self.features[self.chosen]
        return self.sampled + missed @ self.projection

    def for_everyone(self, values: Array) -> Array:
        """``[row, ...]`` from ``values [chosen, ...]``, with that mean, and with a variance that
        includes the error of having taken a sample."""
        flat = values.reshape(len(values), -1)
        found = self.features @ (self.projection @ flat)
        inflation = self.sampled / self.share[self.chosen]
        found[self.chosen] += inflation[:, None] * (flat - found[self.chosen])
        return found.reshape(-1, *values.shape[1:])
