"""Symmetric systems that may be singular or badly scaled."""

import numpy as np
from scipy.linalg import lapack

from mixhub.contract.arrays import Array, IntArray

# A column is aliased when the earlier ones leave less than this share of its sum of squares.
ALIASED = 1e-11
_STRIP = 64


def _equilibrated(gram: Array) -> tuple[Array, Array]:
    scale = 1 / np.sqrt(np.maximum(np.abs(gram.diagonal()), 1e-300))
    return gram * scale * scale[:, None], scale


def full_rank_factor(gram: Array) -> Array | None:
    """The lower Cholesky factor, unless a column is a combination of earlier ones."""
    if not len(gram):
        return None
    factor, failed = lapack.dpotrf(gram.T, lower=True)
    clear = not failed and (factor.diagonal() ** 2 > ALIASED * gram.diagonal()).all()
    return factor if clear else None


def independent_columns(gram: Array) -> IntArray:
    """Positions of the columns that are not combinations of earlier ones, from their Gram."""
    if not len(gram) or full_rank_factor(gram) is not None:
        return np.arange(len(gram))
    unit = _equilibrated(gram)[0]
    factor = np.zeros_like(unit)
    for j in range(len(unit)):
        column = unit[j:, j] - factor[j:, :j] @ factor[j, :j]
        if column[0] > ALIASED:
            factor[j:, j] = column / np.sqrt(column[0])
    return np.flatnonzero(factor.diagonal())


def varying_columns(columns: Array) -> IntArray:
    """Positions of the columns that add something to an intercept and the earlier columns."""
    shifted = columns - columns[0]  # Makes a constant column exactly zero.
    shifted -= shifted.mean(axis=0)
    return independent_columns(shifted.T @ shifted)


def solve(gram: Array, right: Array) -> Array:
    """``gram^-1 right`` for a positive semi-definite ``gram``, with a ridge only if need be."""
    if not len(gram):
        return np.zeros_like(right)
    # Cholesky's accuracy does not depend on the columns' scales; only a ridge's size does.
    _, solution, failed = lapack.dposv(gram, right)
    if not failed:
        return solution
    unit, scale = _equilibrated(gram)
    # Cox's information is a difference, so a column that has none can come out just below zero.
    np.fill_diagonal(unit, np.abs(unit.diagonal()))
    scale = scale.reshape(-1, *[1] * (right.ndim - 1))
    for ridge in (1e-12, 1e-9, 1e-6, 1e-3, 1.0):
        ridged = unit + ridge * np.eye(len(unit))
        _, solution, failed = lapack.dposv(ridged, right * scale)
        if not failed:
            return solution * scale
    raise np.linalg.LinAlgError("The information matrix is not positive semi-definite.")


def invert(gram: Array) -> Array:
    """``solve(gram, identity)``, in a third of the time."""
    factor, failed = lapack.dpotrf(gram.T, lower=True) if len(gram) else (gram, True)
    return solve(gram, np.eye(len(gram))) if failed else invert_factor(factor, overwrite=True)


def invert_factor(lower: Array, *, overwrite: bool = False) -> Array:
    """The inverse of a matrix, from its ``lower`` Cholesky factor, which it may ``overwrite``."""
    inverse = lapack.dpotri(lower, lower=True, overwrite_c=overwrite)[0].T
    for first in range(0, len(inverse), _STRIP):  # A wide matrix is slow to transpose whole.
        rows = slice(first, first + _STRIP)
        inverse[first:, rows] += inverse[rows, first:].T.copy()
    inverse.flat[:: len(inverse) + 1] /= 2
    return inverse


def root(covariance: Array) -> Array:
    """``[direction, parameter]`` whose cross product is ``covariance``."""
    if not len(covariance):
        return covariance
    factor, failed = lapack.dpotrf(covariance.T)
    if not failed:
        return factor
    unit, scale = _equilibrated(covariance)
    values, vectors = np.linalg.eigh(unit)
    kept = values > 1e-14 * values[-1]
    return (vectors[:, kept] * np.sqrt(values[kept])).T / scale
