"""A regression that guesses the log likelihood, at a small part of the cost of working it out.

Among many weak exposures the log likelihood is roughly a sum of one term for each, plus a quadratic
in the kernel's overall roughness and the variance ratios. Several steps on that guess make one
proposal, which the likelihood accepts or rejects. So a poor guess costs time, never accuracy.
"""

import math
from collections.abc import Sequence

import attrs
import numpy as np

from mixhub.numerics import Array, solve

from ._prior import LEAST_SCALE, KernelState

Evaluation = tuple[KernelState, float]  # with its log likelihood

# The scales at which an exposure's two terms are half on: one for its line, one for its curve.
HALF_ON = np.array([[2 * LEAST_SCALE], [20 * LEAST_SCALE]])
FARTHEST = 4.0  # In standard deviations. Beyond what it has seen, the guess stays level.
IMPLAUSIBLE = 5.0  # A state whose log likelihood falls short by so much has half the weight.


def _overall(state: KernelState) -> Array:
    # Past a quarter, one scale adds ever less: its exposure already keeps most rows apart.
    roughness = np.log1p(4 * state.scales).sum() / 4 + 10 * LEAST_SCALE
    logs = map(math.log, (roughness, state.signal, state.cluster_signal))
    return np.array([1.0, np.count_nonzero(state.scales), *logs])


def _terms(state: KernelState, centre: Array, spread: Array) -> Array:
    overall = np.minimum(np.maximum((_overall(state) - centre) / spread, -FARTHEST), FARTHEST)
    own = state.scales / (state.scales + HALF_ON)
    return np.concatenate([(overall[:, None] * overall).ravel(), own.ravel()])


@attrs.frozen(eq=False)
class Emulator:
    centre: Array  # of each overall quantity
    spread: Array
    coefficients: Array
    error: float  # its standard deviation, over states that were not fitted

    @classmethod
    def fit(cls, evaluations: Sequence[Evaluation], *, clustered: bool) -> "Emulator":
        states, values = zip(*evaluations, strict=True)
        overall = np.array([_overall(state) for state in states])
        centre, spread = overall.mean(axis=0), overall.std(axis=0) + 1e-3
        centre[0], spread[0] = 0.0, 1.0  # The constant, which gives the quadratic its lower terms.
        if not clustered:
            spread[-1] = math.inf  # Each chain keeps the value that it started with.
        terms = np.array([_terms(state, centre, spread) for state in states])
        response = np.array(values) - np.quantile(values, 0.75)
        weights = 1 / (1 + (response.clip(max=0) / IMPLAUSIBLE) ** 4)

        def ridge(rows: slice) -> Array:
            weighted = terms[rows].T * weights[rows]
            return solve(weighted @ terms[rows] + np.eye(len(weighted)), weighted @ response[rows])

        first, second = slice(len(terms) // 2), slice(len(terms) // 2, None)
        guesses = np.append(terms[first] @ ridge(second), terms[second] @ ridge(first))
        error = math.sqrt(np.average((guesses - response) ** 2, weights=weights))
        return cls(centre, spread, ridge(slice(None)), error)

    def __call__(self, state: KernelState) -> float:
        return float(_terms(state, self.centre, self.spread) @ self.coefficients)
