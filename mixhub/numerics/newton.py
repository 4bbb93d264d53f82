"""Maximum likelihood with an optional quadratic penalty P, by Newton's method.

With score -g and information H in the coefficients b, each move is -(H + P)^-1 (g + P b). For a
generalised linear model this is iteratively reweighted least squares (McCullagh and Nelder 1989).
"""

from collections.abc import Callable

import attrs
import numpy as np
from scipy.linalg import lapack

from mixhub.contract.arrays import Array, IntArray
from mixhub.numerics.descent import descend, line_search
from mixhub.numerics.likelihoods import Likelihood
from mixhub.numerics.linear import (
    full_rank_factor,
    independent_columns,
    invert,
    invert_factor,
    solve,
)

# No move changes a linear predictor by more than this, so that exp() cannot overflow.
_LONGEST_MOVE = 20.0

# The objective, the loss, its gradient [row], and a function that gives the information.
_Local = tuple[float, float, Array, Callable[[], Array]]


@attrs.frozen(eq=False)
class Solution:
    """``loss`` and ``information`` leave the penalty out. ``aliased`` columns, combinations of
    earlier ones, keep their starting value; ``diverging`` ones have no finite optimum.
    ``scores [row, column]`` are given where they are not the likelihood's own. ``factor`` is
    Cholesky's of the information plus the penalty, if that is at hand."""

    coefficients: Array
    eta: Array
    loss: float
    information: Array
    converged: bool
    aliased: IntArray
    diverging: IntArray
    scores: Array | None = None
    factor: Array | None = None

    def inverse(self, *, overwrite: bool = False) -> Array:
        """Of the information of an unpenalised fit. To ``overwrite`` spoils the ``factor``."""
        if self.factor is None:
            return invert(self.information)
        return invert_factor(self.factor, overwrite=overwrite)


def newton(
    likelihood: Likelihood,
    design: Array,
    *,
    penalty: Array | None = None,
    start: Array | None = None,
    offset: Array | float = 0.0,
    tolerance: float = 1e-13,
    iterations: int = 100,
    information: Array | None = None,
) -> Solution:
    """Minimise ``loss(offset + design @ b) + b' penalty b / 2``.

    ``design`` includes any intercept, and is best centred. The search stops when a step would
    gain less than ``tolerance`` in log likelihood, and that last step is taken. ``information``
    is that at the start, if known.
    """
    columns = design.shape[1]
    coefficients = np.zeros(columns) if start is None else np.array(start, dtype=float)

    def penalised(information: Array) -> Array:
        return information if penalty is None else information + penalty

    def pull(point: Array) -> Array:
        return np.zeros(columns) if penalty is None else penalty @ point[:columns]

    # A point is the coefficients and then eta, which saves a product with the design at each trial.
    def evaluate(point: Array) -> _Local:
        loss, gradient, information_here = likelihood.expansion(point[columns:], design)
        cost = float(point[:columns] @ pull(point)) / 2
        return loss + cost, loss, gradient, information_here

    point = np.concatenate([coefficients, offset + design @ coefficients])
    local = evaluate(point)
    latest = local[3]() if information is None else information
    factor = full_rank_factor(penalised(latest))
    free = independent_columns(penalised(latest)) if factor is None else np.arange(columns)
    solved = slice(None) if len(free) == columns else free
    steps, longest = 0, 0.0

    def step(point: Array, local: _Local) -> tuple[Array, float]:
        nonlocal latest, factor, steps, longest
        _, _, gradient, information_here = local
        if steps and not likelihood.quadratic:
            latest, factor = information_here(), None
        steps += 1
        slope, move = gradient @ design + pull(point), np.zeros(len(point))
        if factor is None:
            move[:columns][solved] = -solve(penalised(latest)[solved][:, solved], slope[solved])
        else:
            move[:columns] = -lapack.dpotrs(factor, slope, lower=True)[0]
        move[columns:] = design @ move[:columns]
        if likelihood.quadratic:  # One step solves it; the second only recovers rounding error.
            return move, np.inf if steps == 1 else -np.inf
        gain, longest = -slope @ move[:columns], np.abs(move[columns:]).max()
        if longest > _LONGEST_MOVE:
            move *= _LONGEST_MOVE / longest
        return move, gain

    point, local, move, converged = descend(
        evaluate, step, point, tolerance=tolerance, iterations=iterations, local=local
    )
    loss = local[1]
    if converged and not likelihood.quadratic and longest < 1e-6:
        # So short a move needs no check, and its gain is linear to rounding.
        point, loss = point + move, loss + float(local[2] @ move[columns:])
    elif converged and (last := line_search(evaluate, point, move, local[0])):
        point, loss = last[0], last[1][1]
    aliased = np.setdiff1d(np.arange(columns), free) if len(free) < columns else free[:0]
    diverging = free[:0]
    # Under separation the gain dwindles while the predictions keep moving by whole units.
    if longest > 0.25 and np.ptp(move[columns:][likelihood.weights > 0]) > 0.5:
        movement = np.abs(move[:columns]) * np.ptp(design, axis=0)
        diverging = np.flatnonzero(movement > 0.05 * movement.max())
        diverging = diverging[np.argsort(-movement[diverging])]
    coefficients, eta = point[:columns].copy(), point[columns:]
    return Solution(coefficients, eta, loss, latest, converged, aliased, diverging, factor=factor)
