"""From a quadratic likelihood to posterior draws."""

import functools

import attrs
import numpy as np
from scipy import sparse

from mixhub import MixtureData
from mixhub.numerics import Array, IntArray, Mask
from mixhub_spike_slab._calibration import Quadratic
from mixhub_spike_slab._dictionary import Dictionary
from mixhub_spike_slab._prior import typical_variance
from mixhub_spike_slab._sampler import sample

_KEPT_DRAWS = 4000


@attrs.frozen(eq=False, slots=False)
class Posterior:
    """Chains one after another: ``draws [draw, column]`` of the dictionary's coefficients, which
    of its exposures are ``active [draw, exposure]``, and the coefficients' ``mean``."""

    dictionary: Dictionary
    quadratic: Quadratic
    typical: float
    draws: sparse.csr_array
    active: Mask
    mean: Array

    @classmethod
    def sampled(
        cls,
        data: MixtureData,
        terms: Dictionary,
        quadratic: Quadratic,
        sweeps: int,
        seeds: IntArray,
    ) -> "Posterior":
        """One chain for each seed."""
        count, groups = len(terms.exposures), np.unique(data.group_codes(), return_inverse=True)[1]
        lines = quadratic.information(count)
        typical = typical_variance(lines.diagonal(), quadratic.noise)
        problem = terms, quadratic, typical, groups, _neighbours(correlation(lines))
        thin = -(-sweeps * len(seeds) // _KEPT_DRAWS)
        chains = [sample(*problem, draws=sweeps // thin, thin=thin, seed=int(s)) for s in seeds]
        columns, values, active, means = map(np.vstack, zip(*chains, strict=True))
        present = columns >= 0
        ends = np.r_[0, np.cumsum(present.sum(axis=1))]
        shape = len(columns), len(quadratic.score)
        draws = sparse.csr_array((values[present], columns[present], ends), shape)
        return cls(terms, quadratic, typical, draws, active, means.mean(axis=0))

    def spread(self, values: Array, count: int, fill: float = 0.0) -> Array:
        """``values [listed exposure, ...]``, for all ``count`` exposures."""
        spread = np.full((count, *values.shape[1:]), fill)
        spread[self.dictionary.exposures] = values
        return spread

    @functools.cached_property
    def included(self) -> sparse.csr_array:
        """``[draw, term]``."""
        return (self.draws[:, self.dictionary.start[:-1]] != 0).astype(float)

    @property
    def probability(self) -> Array:
        """``[term]``."""
        return self.included.sum(axis=0) / len(self.active)

    @property
    def mean_square(self) -> Array:
        """``[term]``: the posterior mean of its coefficients' average square."""
        start = self.dictionary.start
        squares = np.add.reduceat(self.draws.power(2).sum(axis=0), start[:-1])
        return squares / np.diff(start) / len(self.active)


def correlation(information: Array) -> Array:
    scale = np.sqrt(information.diagonal().clip(1e-300))
    return information / scale / scale[:, None]


def _neighbours(correlations: Array) -> Array:
    """Half of an exposure's second moves regrow it, and the rest offer its place to another, by
    squared correlation. The chances do not depend on the state, so the moves are reversible."""
    chance = correlations**2 + 1e-6
    np.fill_diagonal(chance, 0)
    np.fill_diagonal(chance, chance.sum(axis=1) + 1e-12)
    return np.cumsum(chance, axis=1) / chance.sum(axis=1, keepdims=True)
