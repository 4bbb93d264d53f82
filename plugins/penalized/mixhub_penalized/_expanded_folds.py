"""Cross-validation with very many cases, from one expansion of each fold's loss.

The folds' fits then differ from that of all rows by so little that a quadratic describes the
difference, and no penalty needs another pass over the rows. The quadratic's own error along the
path is known from the exact fits to all rows, and is added back.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from mixhub.numerics import weighted_gram

from ._problem import Quadratic, Solved

if TYPE_CHECKING:
    from collections.abc import Sequence

    from mixhub.numerics import Array

    from ._problem import Penalty, Sample


def expanded_folds(
    samples: Sequence[Sample],
    by_sample: Sequence[Penalty],
    penalties: Array,
    exact: Solved,
    tolerance: float,
) -> tuple[list[Solved], Array]:
    """The folds' fits, and their held-out deviance ``[fold, penalty]``. The first of ``samples``
    is all rows, whose ``exact`` path is known."""
    problem, anchor = samples[0].problem, exact.coefficients[-1]
    eta, weights = anchor @ problem.columns, problem.loss.weights
    losses, gradients = zip(*(each.loss.derivatives(eta)[:2] for each in samples), strict=True)
    slopes, hessians = np.array(gradients) @ problem.columns.T, _hessians(samples, eta)
    quadratics = [Quadratic(anchor, *each) for each in zip(losses, slopes, hessians, strict=True)]
    solved = [
        sample.solve(penalty, penalties, problem.null, tolerance, quadratic)
        for sample, penalty, quadratic in zip(samples, by_sample, quadratics, strict=True)
    ]
    error, deviances = exact.losses - solved[0].losses, []
    for fold, (coefficients, own, _) in zip(samples[1:], solved[1:], strict=True):
        held, total = weights[fold.held_out].sum(), weights.sum()
        everyone = total * (quadratics[0].at(coefficients) - samples[0].loss.saturated_loss())
        training = (total - held) * (own - fold.loss.saturated_loss())
        deviances.append(2 * (everyone - training + held * error))
    return solved[1:], np.array(deviances)


def _hessians(samples: Sequence[Sample], eta: Array) -> list[Array]:
    """Each sample's Hessian, from one pass over the rows.

    A baseline absorbs a share of each direction's information. Those shares are found for all rows
    and serve every fold, in which they differ by about one over the root of its cases.
    """
    problem, folds = samples[0].problem, samples[1:]
    loss, design = problem.loss, np.ascontiguousarray(problem.columns.T)
    curvature, means = loss.derivatives(eta)[2], loss.risk_set_means(eta, design)
    held = [weighted_gram(design[each.held_out], curvature[each.held_out]) for each in folds]
    whole = np.sum(held, axis=0)
    steadied = whole + np.diag(1e-9 * whole.diagonal() + 1e-100)
    absorbed, directions = linalg.eigh(means.T @ means, steadied)
    lost = directions * (1 - np.sqrt((1 - absorbed).clip(0))) @ directions.T @ steadied
    left = np.eye(len(whole)) - lost
    return [
        left.T @ (whole - own) @ left / loss.weights[~each.held_out].sum()
        for each, own in zip(samples, [0, *held], strict=True)
    ]
