"""Spline bases that remember their knots and continue in a straight line beyond them."""

import attrs
import numpy as np
from scipy import special

from mixhub.contract.arrays import Array
from mixhub.numerics.compiled import kernel
from mixhub.numerics.percentiles import quantile

KNOT_QUANTILES = (0.05, 0.35, 0.65, 0.95)  # Harrell's (2015).
_MOST_SKEW = 2.5  # A log's standard deviation. Beyond it, the spline would swing between its knots.


@attrs.frozen(eq=False)
class Spline:
    """A basis of piecewise polynomials: ``pieces [power, interval, column]``, highest first."""

    knots: Array
    pieces: Array

    @classmethod
    def natural(cls, knots: Array) -> "Spline":
        """Natural cubic splines, each 1 at its own knot and 0 at the others (Green and Silverman
        1994). SciPy's took 7% of the time of an additive model with 150 exposures."""
        values, width = np.eye(len(knots)), np.diff(knots)
        step = width[:, None]
        chord, second = np.diff(values, axis=0) / step, np.zeros_like(values)
        inner = np.diag(width[1:-1], 1) if len(knots) > 2 else np.zeros((0, 0))
        band = np.diag(2 * (width[:-1] + width[1:])) + inner + inner.T
        second[1:-1] = np.linalg.solve(band, 6 * np.diff(chord, axis=0))
        slope = chord - step * (2 * second[:-1] + second[1:]) / 6
        cubic = np.diff(second, axis=0) / (6 * step)
        return cls(knots, np.array([cubic, second[:-1] / 2, slope, values[:-1]]))

    @classmethod
    def natural_for(cls, values: Array, n_basis: int) -> "Spline":
        """Natural splines with knots at evenly spaced quantiles of the distinct ``values``."""
        distinct = np.unique(values)
        return cls.natural(np.quantile(distinct, np.linspace(0, 1, min(n_basis, len(distinct)))))

    @classmethod
    def restricted(cls, values: Array, weights: Array | None = None) -> "Spline":
        """A restricted cubic spline with four knots: three columns, beside an intercept."""
        knots = quantile(values, KNOT_QUANTILES, weights)
        if (np.diff(knots) <= 0).any():  # Heavy ties.
            distinct = np.unique(values[~np.isnan(values)])
            spread = distinct if len(distinct) > 1 else distinct[0] + np.arange(2)
            knots = np.quantile(spread, KNOT_QUANTILES)
        return cls.natural(knots).transformed(np.eye(len(knots))[:, 1:])

    @classmethod
    def unskewed(cls, values: Array) -> "Spline":
        """A restricted spline on the scale that makes ``values`` symmetric: about their log, if
        they are log-normal. On their own scale, four knots cannot follow a logarithm."""
        low, median, high = quantile(values, (0.1, 0.5, 0.9))
        if not low < median < high:
            return cls.restricted(values)
        # A shifted log-normal through those three percentiles, at a grid of normal scores.
        decile, scores = special.ndtri(0.9), np.linspace(-2.5, 2.5, 17)
        skew = np.clip(np.log((high - median) / (median - low)) / decile, -_MOST_SKEW, _MOST_SKEW)
        scale = (high - low) / decile / special.exprel([skew * decile, -skew * decile]).sum()
        grid = median + scale * scores * special.exprel(skew * scores)
        of_scores = cls.natural(special.ndtri(KNOT_QUANTILES))
        return cls.natural(grid).transformed(of_scores(scores)[:, 1:])

    @classmethod
    def bends(cls, values: Array, weights: Array) -> "Spline":
        """What a four-knot spline adds to a line in ``values``, as centred, orthonormal columns."""
        spline, share = cls.unskewed(values), weights / weights.sum()
        columns = spline(values)
        means = share @ columns
        columns -= means
        covariance = (columns.T * share) @ columns
        rest = np.linalg.svd((share * (values - share @ values) @ columns)[None])[2][1:].T
        variances, rotation = np.linalg.eigh(rest.T @ covariance @ rest)
        # A column with two values has no bend, and with one the whole trace is rounding error.
        kept = (variances > 1e-10 * covariance.trace()) & (np.ptp(values) > 0)
        pieces = spline.pieces.copy()
        pieces[-1] -= means
        return cls(spline.knots, pieces @ rest @ rotation[:, kept] / np.sqrt(variances[kept]))

    @classmethod
    def b_spline(cls, knots: Array, degree: int = 3) -> "Spline":
        """The ``len(knots) + degree - 1`` B-splines on distinct ``knots``, the ends included."""
        from scipy.interpolate import BSpline

        padded = np.r_[[knots[0]] * degree, knots, [knots[-1]] * degree]
        basis = BSpline(padded, np.eye(len(knots) + degree - 1), degree)
        powers = range(degree, -1, -1)
        return cls(
            knots, np.array([basis(knots[:-1], nu=k) / special.factorial(k) for k in powers])
        )

    @property
    def n_basis(self) -> int:
        return self.pieces.shape[2]

    def __call__(self, values: Array) -> Array:
        """``[value, column]``."""
        values, knots, pieces = (
            np.array(each, float, order="C") for each in (values, self.knots, self.pieces)
        )
        basis = np.empty((len(values), self.n_basis))
        _evaluate(knots, pieces, values, basis)
        return basis

    def transformed(self, matrix: Array) -> "Spline":
        """The basis times ``matrix``: a constraint, a rotation or a choice of columns."""
        return Spline(self.knots, self.pieces @ matrix)

    def roughness(self) -> Array:
        """``[column, column]``: integrated products of a cubic basis's second derivatives."""
        width = np.diff(self.knots)[:, None]
        rise = 6 * self.pieces[0] * width
        middle = 2 * self.pieces[1] + rise / 2
        return (middle * width).T @ middle + (rise * width).T @ rise / 12


@kernel
def _evaluate(knots: Array, pieces: Array, values: Array, basis: Array) -> None:
    """Horner's rule. In NumPy it took several times as long."""
    for i in range(len(values)):
        value, interval = values[i], 0
        for k in range(1, len(knots) - 1):
            interval += value >= knots[k]
        inside = knots[0] if value < knots[0] else knots[-1] if value > knots[-1] else value
        offset, at = inside - knots[interval], np.uintp(interval)
        if value == inside and len(pieces) == 4:  # The common case, unrolled.
            for c in range(basis.shape[1]):
                bend = pieces[0, at, c] * offset + pieces[1, at, c]
                basis[i, c] = (bend * offset + pieces[2, at, c]) * offset + pieces[3, at, c]
            continue
        for c in range(basis.shape[1]):
            level = slope = 0.0
            for power in range(len(pieces)):
                slope = slope * offset + level
                level = level * offset + pieces[power, at, c]
            basis[i, c] = level + slope * (value - inside)
