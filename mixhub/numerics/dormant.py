"""Penalties that are held at infinity until the data call for less.

Let q be a column's score and s its information, both net of the fitted columns. Were it alone, a
ridge r in place of an infinite one would raise the restricted log likelihood by

    (q^2 / (s + r) - log(1 + s / r)) / 2

(Tipping and Faul 2003). The sum of these has the true slope at infinity, and costs next to nothing
to maximise. Its optimum says which penalties to wake, and where to start them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub.numerics.likelihoods import weighted_gram
from mixhub.numerics.linear import invert, root
from mixhub.numerics.small_sample import is_nearly_quadratic

if TYPE_CHECKING:
    from scipy import sparse

    from mixhub.contract.arrays import Array, Mask
    from mixhub.data.mixture import MixtureData
    from mixhub.numerics.covariance import CentredDesign

# A column with less is left out. It would move the fit by about this share of a standard error.
_FAINT_EDF = 0.02
_UPDATES = 40
_FINER = 5.0  # In log smoothing.
_DRIFT = 0.5  # The relative change in a column's squares at which a Gram matrix is renewed.


@attrs.frozen(eq=False)
class Dormant:
    """``asleep [penalty]`` marks those that have never been woken. ``own [column]`` is the
    information that the other fitted columns leave to each, when that was last seen.

    ``gram`` is the whole information, if that does not depend on the fit. With very many cases it
    depends on it so little that one serves until the columns' ``squares`` have drifted. Scores
    stay exact, and so does the fit at the smoothing that is chosen.
    """

    design: CentredDesign
    roughness: sparse.csr_array
    own: Array
    gram: Array | None
    squares: Array
    asleep: Mask

    @classmethod
    def of(cls, design: CentredDesign, roughness: sparse.csr_array, eta: Array) -> Dormant:
        free, asleep = (roughness.sum(axis=0) == 0).sum(), np.ones(roughness.shape[0], bool)
        if design.loss.quadratic or is_nearly_quadratic(design.data, free):
            gram, squares = _whole(design, eta)
            return cls(design, roughness, gram.diagonal().copy(), gram, squares, asleep)
        squares = design.squares(eta)
        return cls(design, roughness, squares.copy(), None, squares, asleep)

    def standing(self, log_smoothing: Array) -> Mask:
        """``[column]``: those that are not smoothed away."""
        return self.own >= _FAINT_EDF * (np.exp(log_smoothing) @ self.roughness)

    def observe(self, kept: Mask, ridge: Array, edf: Array) -> None:
        """Take note of a fit in the ``kept`` columns."""
        self.own[kept] = ridge * edf / (1 - edf).clip(1e-12)

    def information(self, eta: Array, columns: Array, kept: Mask) -> Array:
        """That of the ``kept`` columns. Without a ``gram``, ``columns`` are those."""
        if self.gram is None:
            return self.design.steadied(self.design.loss.information(eta, columns))
        if not self.design.loss.quadratic:
            drift = np.abs(self.design.squares(eta) - self.squares)
            if (drift > _DRIFT * self.squares)[kept].any():
                self.gram[:], self.squares[:] = _whole(self.design, eta)
        return self.gram[np.ix_(kept, kept)]

    def wake(
        self, coefficients: Array, dispersion: float, log_smoothing: Array, guess: Array
    ) -> tuple[Array, float]:
        """``log_smoothing`` with the woken penalties lowered, and about what that gains."""
        fitted = self.standing(log_smoothing)
        score, left = self._net(coefficients, fitted, np.exp(log_smoothing) @ self.roughness)
        self.own[~fitted] = left[~fitted]
        squares, left = score[~fitted] ** 2 / dispersion, left[~fitted]
        roughness = self.roughness[:, ~fitted]
        by_column, before = roughness.T.tocsr(), np.exp(log_smoothing)

        def climbed(smoothing: Array) -> Array:
            for _ in range(_UPDATES):  # Fellner and Schall's (Wood and Fasiolo 2017).
                ridge = by_column @ (smoothing := np.where(self.asleep, smoothing, before))
                learned = roughness @ (left / (left + ridge) / ridge)
                seen = roughness @ (squares / (left + ridge) ** 2)
                smoothing = (smoothing * learned / seen.clip(1e-300)).clip(
                    np.exp(guess - 10), before
                )
            return np.where(self.asleep, smoothing, before)

        def gains(smoothing: Array) -> Array:
            ridge = by_column @ smoothing
            return (squares / (left + ridge) - np.log1p(left / ridge)) / 2

        # A curve that only the fine columns show has an optimum of its own, far below the guess.
        fine = climbed(np.exp(guess - _FINER))
        smoothing = climbed(np.where((roughness > 0) @ gains(fine) > 0, fine, np.exp(guess)))
        ridge = by_column @ smoothing
        edf = smoothing * (roughness @ (left / (left + ridge) / ridge))
        woken = self.asleep & (edf > _FAINT_EDF)
        self.asleep[woken] = False
        smoothing = np.where(woken, smoothing, before)
        return np.log(smoothing), float(gains(smoothing).sum())

    def _net(self, coefficients: Array, fitted: Mask, ridge: Array) -> tuple[Array, Array]:
        """``[column]``: the score and information, were only the ``fitted`` columns refitted."""
        coefficients = coefficients * fitted
        eta = self.design.columns @ coefficients
        columns, (_, gradient, curvature) = self.design.columns, self.design.loss.derivatives(eta)
        if self.gram is None:
            weighted = columns.compress(fitted, axis=1)
            weighted *= curvature[:, None]
            cross, diagonal = weighted.T @ columns, self.design.squares(eta)
            if _absorbs_much(self.design.data):
                means = self.design.loss.risk_set_means(eta, columns)
                cross -= means.compress(fitted, axis=1).T @ means
                diagonal = (diagonal - np.einsum("ij,ij->j", means, means)).clip(1e-12 * diagonal)
        else:
            cross, diagonal = self.gram[fitted], self.gram.diagonal()
        half = root(invert(self.design.steadied(cross[:, fitted] + np.diag(ridge[fitted]))))
        absorbed, score = half @ cross, -gradient @ columns
        score -= half @ (score - ridge * coefficients)[fitted] @ absorbed
        left = diagonal - np.einsum("ij,ij->j", absorbed, absorbed)
        return score, np.maximum(left, 1e-12 * diagonal)


def _absorbs_much(data: MixtureData) -> bool:
    """Strata and late entry can absorb most of a column. Matched sets are centred already."""
    return data.matched is None and not (data.baseline_strata is None and data.entry is None)


def _whole(design: CentredDesign, eta: Array) -> tuple[Array, Array]:
    """The information of every column, and ``design.squares``."""
    loss, columns, data = design.loss, design.columns, design.data
    if loss.profiled and (_absorbs_much(data) or not data.outcome_kind.timed):
        return design.information(eta), design.squares(eta)
    curvature = loss.derivatives(eta)[2]
    gram = weighted_gram(columns, curvature)
    squares = gram.diagonal().copy()
    if loss.profiled:  # One baseline absorbs little more than an intercept would.
        sums = curvature @ columns
        gram -= np.outer(sums, sums) / curvature.sum()
    return design.steadied(gram), squares
