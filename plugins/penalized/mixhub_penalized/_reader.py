"""Products with every column of a wide problem, which are most of its work."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np

if TYPE_CHECKING:
    from mixhub.numerics import Array


@attrs.frozen(eq=False)
class Reader:
    """``columns [column, row]`` are a problem's own, divided by ``unit [column]``."""

    columns: Array
    unit: Array

    @classmethod
    def single(cls, columns: Array, unit: Array) -> Reader:
        """In single precision, which takes half the time and is ample along a path."""
        compact = np.empty(columns.shape, np.float32)
        return cls(np.divide(columns, unit[:, None], out=compact, casting="same_kind"), unit)

    def predict(self, coefficients: Array) -> Array:
        """``[fit, row]``, from ``[fit, column]``."""
        coefficients, used = coefficients * self.unit, np.flatnonzero(coefficients.any(axis=0))
        if 2 * len(used) > len(self.columns):
            return _times(coefficients, self.columns)
        return _times(coefficients[:, used], self.columns[used])

    def project(self, by_row: Array) -> Array:
        """``[fit, column]``, from ``[fit, row]``."""
        return _times(by_row, self.columns.T) * self.unit

    def gram(self, weights: Array) -> Array:
        """``[column, column]``, from the rows that have any weight."""
        rows, size = np.flatnonzero(weights), weights.max() or 1.0
        rooted = self.columns.copy() if weights.all() else self.columns.take(rows, axis=1)
        rooted *= np.sqrt(weights[rows] / size).astype(rooted.dtype)
        return rooted @ rooted.T * np.outer(size * self.unit, self.unit)


def _times(vectors: Array, matrix: Array) -> Array:
    # Scaled, so that no unit of measurement is out of single precision's range.
    size = np.abs(vectors).max(axis=1, keepdims=True, initial=1e-300)
    count = len(vectors)
    # BLAS takes four rows at a time, and a remainder costs it more than four.
    padded = np.zeros((count if count == 1 else count + -count % 4, len(matrix)), matrix.dtype)
    np.divide(vectors, size, out=padded[:count], casting="same_kind")
    return (padded @ matrix)[:count] * size
