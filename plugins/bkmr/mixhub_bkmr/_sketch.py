"""A few weighted points whose likelihood mimics that of many, for the surrogate alone.

With a reference fit ``f`` and its residuals ``e``, the sum of squares at a function ``g`` is
``|e|^2 - 2 e.(g - f) + |g - f|^2``. The last term is small wherever the posterior is, so a
subsample estimates it well. The middle one is kept exact for all ``g`` in the span of likely
functions, by adjusting the subsample's residuals, and for the covariates by a term of their own. A
step of the walk then costs the same for any number of rows.
"""

import math
from collections.abc import Sequence

import numpy as np

from mixhub.numerics import Array, solve

from ._design import Points, Responses, subsample
from ._expansion import features
from ._functions import CHUNK
from ._marginal import Accuracy, LowRank
from ._prior import KernelState


def sketch(
    responses: Responses, history: Sequence[KernelState], accuracy: Accuracy, size: int
) -> Points | None:
    """At least ``size`` points that stand in near ``history``; None if that would save little."""
    design, points = responses.design, responses.points
    if design.n_clusters or design.n_points < 2 * size:
        return None
    states = history[len(history) // 12 :: math.ceil(len(history) / 6)]
    models = [LowRank(responses, state, accuracy) for state in states]
    models = [model for model in models if np.isfinite(model.log_likelihood)]
    size = max(size, 2 * sum(model.rank for model in models) + 20 * len(points.inputs))
    if not models or design.n_points < 2 * size:
        return None

    def span(inputs: Array) -> Array:
        """Likely functions [function, point], and what adding any one exposure would bring."""
        blocks = [features(model.basis, inputs, 0, inputs.shape[1])[0] for model in models]
        products = [inputs * feature for feature in blocks[0][:4]]
        return np.vstack([np.ones(inputs.shape[1]), *blocks, *products, inputs**2])

    covariates, values = points.columns[:-1], points.columns[-1]
    means = [model.mean() for model in models]
    fitted = np.mean([mean.predictor for mean in means], axis=0)
    fitted = design.membership @ (responses.precision * fitted) / points.weights
    residuals = values - fitted
    score = np.zeros(())
    for first in range(0, design.n_points, CHUNK):
        part = slice(first, first + CHUNK)
        functions = span(points.inputs[:, part].copy())
        score = score + functions @ (points.weights[part] * residuals[part])

    # An input whose tails are thinly sampled is misjudged, and its inclusion then mixes slowly.
    plausible = np.mean([state.scales > 0 for state in history], axis=0) >= 0.05
    taken, chance = subsample(points.inputs[plausible], points.weights, size)
    inputs, weights = points.inputs.take(taken, axis=1), points.weights[taken] / chance
    functions = span(inputs)
    noise = residuals[taken] * np.sqrt(chance)  # As variable as the new weights imply.
    gram = (functions * weights) @ functions.T
    gram += np.diag(1e-9 * gram.diagonal() + 1e-12)
    spanned = solve(gram, score) @ functions
    rest = noise - solve(gram, functions @ (weights * noise)) @ functions
    # Matching the scores inflates the residuals, and a rough kernel would profit by fitting the
    # excess. So the part outside the span gives way.
    room = max(weights @ (noise**2 - spanned**2), 0.0)
    noise = spanned + rest * np.sqrt(room / max(weights @ rest**2, room, 1e-300))

    # The ridge covers a rare category that the subsample has missed.
    within = points.within + 1e-6 * np.eye(len(points.within))
    within[-1, -1] += max(points.weights @ residuals**2 - weights @ noise**2, 0.0)
    # A person's periods at risk nearly fix their residual. Matched through the residuals, scores so
    # large would inflate them.
    missed = covariates @ (points.weights * residuals) - covariates[:, taken] @ (weights * noise)
    within[-1, :-1] = within[:-1, -1] = within[:-1, -1] + missed
    within[-1, -1] += 2 * missed @ np.mean([mean.coefficients for mean in means], axis=0)
    columns = np.vstack([covariates[:, taken], fitted[taken] + noise])
    return Points(inputs, np.ascontiguousarray(columns), weights, within)
