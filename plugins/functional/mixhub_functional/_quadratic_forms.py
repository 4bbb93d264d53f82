"""Tail probabilities of quadratic forms in normal variables.

With M the moment generating function of a form Q, P(Q > 0) is the integral of M(s) / (2 pi i s)
upwards through the saddle point (Rice 1980).
"""

import numpy as np
from scipy import optimize

from mixhub.numerics import Array

_EXACT_ROWS = 150
_TAILS = np.linspace(0, 1, 9) ** 2  # Groups of rows, finest among the largest.
_RAY = np.exp(3j * np.pi / 8)
_STEP = 0.08
_GRID = np.arange(-3.5, 30, _STEP)


def exceeds_zero(weights: Array, df: Array) -> float:
    """The chance that a sum of chi-squared variables times ``weights`` is positive.

    The moment generating function is inverted along a ray from the saddle point, where nothing
    cancels, so the relative error stays near 1e-10 however small the answer is.
    """
    if weights.max() <= 1e-14 * -weights.min():
        return float(weights.min() == 0)
    weights = weights / weights.max()  # The pole nearest to zero is now at 1.

    def slope(s: float) -> float:
        return df @ (weights / (1 - weights * s)) / 2 - 1 / s

    saddle = optimize.brentq(slope, 1e-15, 1 - 1e-15, xtol=1e-15, rtol=1e-6)
    width = (df @ (weights / (1 - weights * saddle)) ** 2 / 2 + saddle**-2) ** -0.5
    distance = width * np.exp(_GRID - np.exp(-_GRID))
    s = saddle + _RAY * distance
    integrand = np.exp(-np.log(1 - np.outer(s, weights)) @ df / 2) / s
    area = integrand @ (_RAY * distance * (1 + np.exp(-_GRID))) * _STEP
    return float(np.clip(area.imag / np.pi, 0, 1))


def mixture_tail(statistic: float, weights: Array, df: float) -> float:
    """The chance that a weighted sum of squared normals exceeds ``statistic``, when the weights
    share a scale that was estimated on ``df`` degrees of freedom."""
    df = min(df, 1e7)
    return exceeds_zero(
        np.r_[weights.clip(min=0), -statistic / df], np.r_[np.ones(len(weights)), df]
    )


def ratio_tail(ratio: float, columns: Array, diagonal: Array, adjusting: Array) -> float:
    """The chance that ``|columns' z|^2 / (z' diagonal z)`` exceeds ``ratio``, where ``z [row]`` is
    standard normal with ``adjusting [row, column]`` projected out, as it is of ``columns``.

    The exact answer needs every eigenvalue of a matrix with a side for each row. With many rows,
    the leading ones come from a Krylov space, and the others, which are small and negative, are
    taken to be spread like ``diagonal``, scaled to have the right mean and variance. That is still
    exact for a constant ``diagonal``.
    """
    rows, fixed = adjusting.shape
    diagonal = ratio * diagonal
    powers = [columns * (diagonal[:, None] / (diagonal.max() or 1)) ** power for power in range(3)]
    mode = "complete" if rows <= _EXACT_ROWS else "reduced"
    space = np.linalg.qr(np.hstack([adjusting, *powers]), mode)[0]  # type: ignore[call-overload]
    within = (space.T * diagonal) @ space
    reached = space[:, fixed:].T @ columns
    weights = np.linalg.eigvalsh(reached @ reached.T - within[fixed:, fixed:])
    df = np.ones(len(weights))
    if space.shape[1] < rows and diagonal.any():
        total = diagonal.sum() - np.trace(within)
        squares = diagonal**2 @ (1 - 2 * (space[:, :fixed] ** 2).sum(axis=1))
        squares += (within[:fixed, :fixed] ** 2).sum() - (within[fixed:, fixed:] ** 2).sum()
        if total > 0 and squares > 0:
            ordered, starts = np.sort(diagonal), np.unique(rows - (rows * _TAILS).astype(int))[:-1]
            first, second = (np.add.reduceat(ordered**k, starts).clip(1e-300) for k in (1, 2))
            first, second = first * total / first.sum(), second * squares / second.sum()
            kept = first > 1e-12 * total
            first, second = first[kept], second[kept]
            weights, df = np.r_[weights, -second / first], np.r_[df, first**2 / second]
    return exceeds_zero(weights, df)
