"""Scores and exact refits of the terms that a forward search could add.

With score s and information H, both net of the fitted columns, adding a block lowers the loss by
about s' H^-1 s / 2: half of Rao's (1948) statistic.
"""

from __future__ import annotations

import attrs
import numpy as np

from mixhub.numerics import (
    VECTORISED,
    Array,
    IntArray,
    Likelihood,
    Mask,
    kernel,
    line_search,
    solve,
)

_WIDEST = 4  # The columns of a pair of nonlinear blocks.


@attrs.define(eq=False)
class Refit:
    """An unpenalised fit taken one Newton step at a time, so that a loser can be dropped early.

    Finishing every fit, as ``descend`` would, makes a search a fifth to a half slower.
    """

    likelihood: Likelihood
    design: Array  # [column, row]
    coefficients: Array
    eta: Array
    derivatives: tuple[float, Array, Array]
    step: Array
    remaining: float = np.inf  # The fall in loss that ``step`` promises.
    steps: int = 0
    information: Array = attrs.field(init=False)

    @property
    def loss(self) -> float:
        return self.derivatives[0]

    @property
    def finished(self) -> bool:
        if self.likelihood.quadratic:
            return self.steps > 0
        return self.remaining < 1e-13 or self.steps >= 60

    def advance(self) -> None:
        """Take the pending step, halved until it goes downhill, and work out the next."""

        def evaluate(point: Array) -> tuple[float, Array, Array]:
            return self.likelihood.derivatives(point[len(self.step) :])

        point = np.concatenate([self.coefficients, self.eta])
        move = np.concatenate([self.step, self.step @ self.design])
        if reached := line_search(evaluate, point, move, self.loss):
            point, self.derivatives = reached
            self.coefficients, self.eta = point[: len(self.step)], point[len(self.step) :]
        self.steps += 1
        self.plan()

    def plan(self) -> None:
        _, gradient, curvature = self.derivatives
        self.information = self.likelihood.information(self.eta, self.design.T, curvature)
        score = self.design @ -gradient
        # Columns have unit scale. The ridge only acts along a separated or constant one.
        self.information.flat[:: len(score) + 1] += 1e-14 * curvature.sum() + 1e-300
        self.step = solve(self.information, score)
        self.remaining = float(score @ self.step) / 2

    def widened(self, columns: Array, step: Array) -> Refit:
        """With more columns at zero, and a first ``step`` for all."""
        design = np.concatenate([self.design, columns])
        start = np.concatenate([self.coefficients, np.zeros(len(columns))])
        return Refit(self.likelihood, design, start, self.eta, self.derivatives, step)

    def diverges_in(self, last: int) -> bool:
        """Whether the last columns separate the outcome: no gain is left, yet they still move."""
        return bool(np.ptp(self.step[-last:] @ self.design[-last:]) > 0.5)


@attrs.frozen(eq=False)
class Scores:
    """What each block of candidate columns offers to a fit, to second order."""

    gain: Array  # [block]: the fall in loss
    rank: IntArray  # [block]: how many of its columns are new
    new: Mask  # [column]
    step: Array  # [column]: its coefficient, if its block alone were added
    projection: Array  # [fitted column, column]: how the fitted ones make room

    @classmethod
    def of(cls, fit: Refit, columns: Array, starts: IntArray) -> Scores:
        _, gradient, weights = fit.derivatives
        design, score = fit.design, columns @ -gradient
        if fit.likelihood.profiled:
            # The exact information takes off the risk sets' means, as rows of negative weight.
            stacked = np.concatenate([design, columns])
            means = fit.likelihood.risk_set_means(fit.eta, stacked.T)
            design, columns = np.split(np.hstack([stacked, means.T]), [len(design)])
            weights = np.concatenate([weights, np.full(len(means), -1.0)])
        crossed = columns @ (design * weights).T
        projection = np.ascontiguousarray(solve(fit.information, crossed.T).T)
        gain, step, new = _solve_blocks(columns, weights, crossed, projection, score, starts)
        return cls(gain, np.add.reduceat(new, starts[:-1], dtype=int), new, step, projection.T)


@kernel(fastmath=VECTORISED)
def _solve_blocks(
    columns: Array,
    weights: Array,
    crossed: Array,
    projection: Array,
    score: Array,
    starts: IntArray,
) -> tuple[Array, Array, Mask]:
    """``gain``, ``step`` and ``new``, by a Cholesky factor of each block's information net of the
    fitted columns. One pass here replaces hundreds of tiny solves."""
    gain, factor = np.zeros(len(starts) - 1), np.empty((_WIDEST, _WIDEST))
    step, new = np.zeros(len(score)), np.zeros(len(score), np.bool_)
    for block in range(len(gain)):
        start, size = starts[block], starts[block + 1] - starts[block]
        for a in range(size):
            left, residual = start + a, score[start + a]
            for b in range(a + 1):
                right, whole, scale = start + b, 0.0, 0.0
                for i in range(len(weights)):
                    product = columns[left, i] * columns[right, i]
                    whole += product * weights[i]
                    scale += product * abs(weights[i])
                for k in range(crossed.shape[1]):
                    whole -= crossed[left, k] * projection[right, k]
                for k in range(b):
                    whole -= factor[a, k] * factor[b, k]
                if b < a:
                    factor[a, b] = whole / factor[b, b] if new[right] else 0.0
                    residual -= factor[a, b] * step[right]
                elif whole > 1e-9 * scale:
                    new[left], factor[a, a] = True, np.sqrt(whole)
                    step[left] = residual / factor[a, a]
                    gain[block] += step[left] * step[left] / 2
        for a in range(size - 1, -1, -1):
            if new[start + a]:
                for b in range(a + 1, size):
                    step[start + a] -= factor[b, a] * step[start + b]
                step[start + a] /= factor[a, a]
    return gain, step, new
