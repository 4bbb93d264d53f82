"""The features whose products make every term of the three methods.

Feature 0 is the constant, so a main effect is a product too, and a whole model is one quadratic
form in the features. That gives every term's score, and the predictions, without ever building a
column per pair.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub.numerics import Array, IntArray, Products

if TYPE_CHECKING:
    from mixhub import MixtureData, Rows


def whitening(gram: Array) -> Array:
    """Triangular maps ``[block, column, new column]`` that orthonormalise each block in turn.

    ``gram`` is ``[block, column, column]``. A column that adds nothing to the earlier ones, such
    as the square of a two-valued exposure, becomes zero.
    """
    maps = np.zeros_like(gram)
    for j in range(gram.shape[1]):
        overlap = np.einsum("bik,bi->bk", maps, gram[:, j])
        left = gram[:, j, j] - np.einsum("bk,bk->b", overlap, overlap)
        kept = left > 1e-9 * gram[:, j, j] + 1e-20
        column = -np.einsum("bik,bk->bi", maps, overlap)
        column[:, j] = 1
        maps[:, :, j] = column * (kept / np.sqrt(np.where(kept, left, 1)))[:, None]
    return maps


@attrs.frozen(eq=False)
class Features:
    """The constant, then a block of centred polynomials for each variable.

    The variables are the exposures and then the paired ``covariates``. Polynomials are in the
    variable scaled to its training range, and continue as straight lines beyond it.
    """

    variables: tuple[str, ...]
    covariates: IntArray
    low: Array  # [variable]
    span: Array  # [variable]
    means: Array  # [variable, power]
    grams: Array  # [variable, power, power]: the powers' covariance
    maps: Array  # [variable, power, column]

    @classmethod
    def of(
        cls,
        data: MixtureData,
        weights: Array,
        covariates: IntArray,
        degree: int,
        orient: bool = False,
    ) -> Features:
        """Orthonormal polynomials, learned from the rows of positive weight.

        A covariate has only its linear column; the rest of its block is zero. With ``orient`` a
        variable is scaled from the end of its shorter tail, so that its sign does not matter.
        """
        names = (*data.exposure_names, *(data.covariate_names[c] for c in covariates))
        training = weights > 0
        values = _variables(data, covariates).compress(training, axis=1)
        share = weights[training] / weights.sum()
        low = values.min(axis=1)
        span = values.max(axis=1) - low
        span[span == 0] = 1
        if orient:
            centred = values - (values @ share)[:, None]
            left_skewed = (centred * centred * centred) @ share < 0
            low, span = np.where(left_skewed, low + span, low), np.where(left_skewed, -span, span)
        powers = _powers((values - low[:, None]) / span[:, None], degree)
        means = powers @ share
        powers -= means[:, :, None]
        powers[len(data.exposure_names) :, 1:] = 0
        grams = (powers * share) @ powers.transpose(0, 2, 1)
        return cls(names, covariates, low, span, means, grams, whitening(grams))

    def spanning(self, polynomials: Array) -> Array:
        """Maps that orthonormalise the exposures' ``polynomials [power, column]`` in turn."""
        return polynomials @ whitening(polynomials.T @ self.grams @ polynomials)

    @property
    def width(self) -> int:
        return self.maps.shape[2]

    @property
    def n_exposures(self) -> int:
        return len(self.variables) - len(self.covariates)

    @property
    def names(self) -> tuple[str, ...]:
        if self.width == 1:
            return ("", *self.variables)
        columns = range(1, self.width + 1)
        return ("", *(f"s({name})[{k}]" for name in self.variables for k in columns))

    def block(self, variables: IntArray) -> IntArray:
        """``[variable, column]``: their features' positions."""
        return 1 + self.width * variables[:, None] + np.arange(self.width)

    def variable(self, features: IntArray) -> IntArray:
        """Whose features these are; -1 for the constant."""
        return (features - 1) // self.width

    def tensor(self, pairs: IntArray) -> IntArray:
        """``[pair, column, 2]``: every product of a pair's features, the second varying fastest."""
        first = np.repeat(self.block(pairs[:, 0]), self.width, axis=1)
        return np.stack([first, np.tile(self.block(pairs[:, 1]), self.width)], axis=2)

    def pairs(self, data: MixtureData) -> IntArray:
        """``[pair, 2]``: the data's pairs, then each exposure with each paired covariate."""
        count = self.n_exposures
        crossed = np.indices((count, len(self.covariates))).reshape(2, -1).T + np.array([0, count])
        return np.vstack([data.pairs, crossed]).astype(np.int64)

    def values(self, rows: Rows) -> Array:
        """``[feature, row]``."""
        scaled = (_variables(rows, self.covariates) - self.low[:, None]) / self.span[:, None]
        powers = _powers(scaled, self.maps.shape[1]) - self.means[:, :, None]
        values = np.ones((1 + len(self.maps) * self.width, len(rows)))
        values[1:] = (self.maps.transpose(0, 2, 1) @ powers).reshape(len(values) - 1, len(rows))
        return values

    def __call__(self, rows: Rows) -> Array:
        return np.ascontiguousarray(self.values(rows).T)


def _variables(rows: Rows, covariates: IntArray) -> Array:
    return np.ascontiguousarray(np.hstack([rows.exposures, rows.covariates[:, covariates]]).T)


def _powers(scaled: Array, degree: int) -> Array:
    """``[variable, power, row]``, along their tangents outside [0, 1]."""
    if degree == 1:
        return scaled[:, None].copy()
    inside = scaled.clip(0, 1)
    beyond, square = scaled - inside, inside * inside
    return np.stack([scaled, inside * (inside + 2 * beyond), square * (inside + 3 * beyond)], 1)


def mains(features: IntArray) -> IntArray:
    """``[column, 2]``: these features as products with the constant."""
    return np.column_stack([features.ravel(), np.zeros(features.size, dtype=np.int64)])


def columns(values: Array, products: IntArray) -> Array:
    """``[column, row]`` for ``products [column, 2]`` of ``values [feature, row]``."""
    built = values.take(products[:, 0], axis=0)
    built *= values.take(products[:, 1], axis=0)
    return built


@attrs.frozen(eq=False)
class FeatureProducts(Products):
    """Products of features as a block of terms."""

    base: Features

    @classmethod
    def among(
        cls, features: Features, products: IntArray, names: tuple[str, ...] | None = None
    ) -> FeatureProducts:
        names = names or features.names
        labels = (f"{names[j]}:{names[k]}" if k else names[j] for j, k in products.tolist())
        return cls(tuple(labels), products, features)

    @property
    def uses_covariates(self) -> bool:
        return bool((self.base.variable(self.pairs) >= self.base.n_exposures).any())
