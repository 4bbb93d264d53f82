"""A regression that guesses the log likelihood, at a small part of the cost of working it out.

Among many weak exposures the log likelihood is roughly a sum of one term for each and a smaller one
for each pair, plus a quadratic in the kernel's overall roughness and the variance ratios. Several
steps on that guess make one proposal, which the likelihood accepts or rejects. So a poor guess
costs time, never accuracy.
"""

import math
from collections.abc import Sequence

import attrs
import numpy as np

from mixhub.numerics import VECTORISED, Array, IntArray, kernel, solve

from ._prior import LEAST_SCALE, KernelState

# A state's fields and its log likelihood. The garbage collector skips a plain tuple of those.
Evaluation = tuple[Array, float, float, float]

# The scales at which an exposure's two terms are half on: one for its line, one for its curve.
HALF_LINE, HALF_CURVE = 2 * LEAST_SCALE, 20 * LEAST_SCALE
FARTHEST = 4.0  # In standard deviations. Beyond what it has seen, the guess stays level.
IMPLAUSIBLE = 5.0  # A state whose log likelihood falls short by so much has half the weight.
MOST_PAIRED = 50  # Inputs. More pairs would take longer to learn than they save.
CONSTANT, ROUGHNESS, SIGNAL, CLUSTER_SIGNAL = 0, 2, 3, 4  # Places among the `_overall` quantities.


@kernel
def _overall(scales: Array, signal: float, cluster_signal: float) -> Array:
    count, roughness = 0.0, 10 * LEAST_SCALE
    for scale in scales:
        if scale:
            # Past a quarter, one scale adds ever less: its exposure already keeps most rows apart.
            count, roughness = count + 1, roughness + math.log1p(4 * scale) / 4
    return np.array([1.0, count, math.log(roughness), math.log(signal), math.log(cluster_signal)])


@kernel(fastmath=VECTORISED)
def _terms(
    scales: Array,
    signal: float,
    cluster_signal: float,
    centre: Array,
    spread: Array,
    paired: IntArray,
) -> Array:
    overall, size = _overall(scales, signal, cluster_signal), len(centre)
    terms = np.empty(size**2 + 4 * len(scales) + len(paired) * (len(paired) - 1) // 2)
    for j in range(size):
        overall[j] = min(max((overall[j] - centre[j]) / spread[j], -FARTHEST), FARTHEST)
    for j in range(size**2):
        terms[j] = overall[j // size] * overall[j % size]
    # One exposure or pair counts for more in a strong kernel, and for less in a rough one.
    roughening = math.exp(centre[ROUGHNESS]) * math.expm1(overall[ROUGHNESS] * spread[ROUGHNESS])
    strength = math.exp(min(overall[SIGNAL] * spread[SIGNAL] / 2 - roughening, 2.0))
    place = size**2
    for scale in scales:
        for half in HALF_LINE, HALF_CURVE:
            terms[place] = scale / (scale + half)
            terms[place + 1] = strength * terms[place]
            place += 2
    curves = np.empty(len(paired))
    for j in range(len(paired)):
        curves[j] = 2 * scales[paired[j]] / (scales[paired[j]] + HALF_CURVE)
        products = terms[place:]
        for earlier in range(j):
            products[earlier] = strength * curves[j] * curves[earlier]
        place += j
    return terms


@attrs.frozen(eq=False)
class Emulator:
    centre: Array  # of each overall quantity
    spread: Array
    paired: IntArray  # the inputs whose pairs have terms
    coefficients: Array
    error: float  # its standard deviation, over states that were not fitted

    @classmethod
    def fit(cls, evaluations: Sequence[Evaluation], *, clustered: bool) -> "Emulator":
        states, values = [each[:3] for each in evaluations], [each[3] for each in evaluations]
        overall = np.array([_overall(*state) for state in states])
        centre, spread = overall.mean(axis=0), overall.std(axis=0) + 1e-3
        centre[CONSTANT], spread[CONSTANT] = 0.0, 1.0  # It gives the quadratic its lower terms.
        if not clustered:
            spread[CLUSTER_SIGNAL] = math.inf  # Each chain keeps the value that it started with.
        inclusion = np.mean([scales > 0 for scales, *_ in states], axis=0)
        paired = np.argsort(-inclusion, kind="stable")[:MOST_PAIRED]
        terms = np.array([_terms(*state, centre, spread, paired) for state in states])
        response = np.array(values) - np.quantile(values, 0.75)
        roots = 1 / np.sqrt(1 + (response.clip(max=0) / IMPLAUSIBLE) ** 4)  # Of the weights.
        terms *= roots[:, None]
        response *= roots

        halves = slice(len(terms) // 2), slice(len(terms) // 2, None)
        grams = np.array([terms[half].T @ terms[half] for half in halves])
        scores = np.array([response[half] @ terms[half] for half in halves])
        ridge = np.eye(terms.shape[1])
        fits = [solve(gram + ridge, score) for gram, score in zip(grams, scores, strict=True)]
        guesses = np.append(terms[halves[0]] @ fits[1], terms[halves[1]] @ fits[0])
        error = float(np.linalg.norm(guesses - response) / np.linalg.norm(roots))
        coefficients = solve(grams.sum(axis=0) + ridge, scores.sum(axis=0))
        return cls(centre, spread, paired, coefficients, error)

    def __call__(self, state: KernelState) -> float:
        return float(_terms(*state, self.centre, self.spread, self.paired).dot(self.coefficients))
