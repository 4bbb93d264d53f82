"""Whether residuals contradict the variance that a model gives them, where that matters.

A coefficient's sandwich variance, over its model-based one, is a weighted mean of the squared
standardised residuals, with each row's weight its share of that variance. The test asks whether
any such mean is, by more than chance, further above the plain one than an interval can tolerate
(after White 1980 and Koenker 1981). Otherwise the errors stay those of ordinary regression.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import special
from scipy.linalg import blas, lapack

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array

_LEVEL = 0.05
_TOLERATED = 1.2  # With a variance this many times too small, a 95% interval still covers 92.6%.
_MOST_LEVERAGE = 0.999
_MOST_PROBED = 50  # Coefficients; main effects come first.
_MOST_FOR_LEVERAGE = 1000  # Columns. Beyond, leverages would cost more than the fit.


def is_overdispersed(dispersion: float, rows: int) -> bool:
    """Whether a count's Pearson ``dispersion`` is above 1 by more than chance."""
    return bool(dispersion * rows > special.chdtri(rows, _LEVEL))


def leverages(
    design: Array, curvature: Array, inverse: Array, most: float = _MOST_LEVERAGE
) -> Array:
    """``[row]``: how far each row's fit follows its own outcome, up to ``most``."""
    # Half of a symmetric matrix gives its quadratic form, in half the time.
    half = blas.dtrmm(2.0, inverse - np.diag(inverse.diagonal() / 2), design.T).T
    return (curvature * np.einsum("ij,ij->i", half, design)).clip(0, most)


def variance_shares(
    design: Array, curvature: Array, inverse: Array, first: int, levers: Array | None = None
) -> Array:
    """``[contrast, row]``, for the coefficients from ``first`` on and, last, for the combination
    of them that is best determined, which for a mixture is its joint effect. ``levers`` are
    ``design @ inverse``, if that is at hand."""
    probed = slice(min(first, len(inverse) - 1), first + _MOST_PROBED)
    se = np.sqrt(inverse.diagonal()[probed])
    joint = lapack.dsyevr(inverse[probed, probed] / se / se[:, None], range="I", iu=1)[1][:, 0] / se
    shares = np.empty((len(se) + 1, len(design)))
    shares[:-1] = inverse[probed] @ design.T if levers is None else levers[:, probed].T
    shares[-1] = joint @ shares[:-1]
    shares *= shares
    shares *= curvature
    shares /= shares.sum(axis=1, keepdims=True).clip(1e-300)
    return shares


def understates_errors(
    design: Array,
    gradient: Array,
    curvature: Array,
    inverse: Array,
    first: int,
    *,
    wary: bool,
    levers: Array | None = None,
) -> bool:
    """Whether model-based errors are too small for some contrast of ``variance_shares``.

    A count seldom has its model's variance, so if ``wary`` any excess beyond chance will do.
    """
    shares = variance_shares(design, curvature, inverse, first, levers)
    squares = gradient**2 / curvature.clip(1e-300)
    if levers is not None:
        squares /= 1 - (curvature * np.einsum("ij,ij->i", levers, design)).clip(0, _MOST_LEVERAGE)
    elif len(inverse) <= _MOST_FOR_LEVERAGE:
        squares /= 1 - leverages(design, curvature, inverse)
    squares /= max(squares.mean(), 1e-300)
    concentration = (np.einsum("ij,ij->i", shares, shares) - 1 / len(design)).clip(0)
    chance = -special.ndtri(_LEVEL / len(shares)) * squares.std() * np.sqrt(concentration)
    limit = np.maximum(1 + chance, _TOLERATED) if wary else _TOLERATED * (1 + chance)
    return bool((shares @ squares > limit).any())
