"""The wiggly columns of an additive model, in a basis where every penalty is diagonal."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np
from scipy import linalg, sparse

from mixhub.numerics import Array, IntArray, Products, Smooth, Spline, Term, Terms, require_at_most

if TYPE_CHECKING:
    from mixhub import MixtureData

MAX_COLUMNS = 4000
PAIR_BASIS = 5


@attrs.frozen(eq=False)
class Smooths:
    """Penalised columns. Lines, and products of two lines, are free of penalty and not among them.

    ``roughness [penalty, column]`` holds each penalty's diagonal: one penalty per exposure, then
    two per pair. ``owner [column]`` numbers the smooths likewise, exposures and then pairs.
    """

    blocks: tuple[Term, ...]
    roughness: sparse.csr_array
    owner: IntArray

    def padded(self, free: int) -> sparse.csr_array:
        """``roughness`` for a design in which ``free`` unpenalised columns come first."""
        none = sparse.csr_array((self.roughness.shape[0], free))
        padded = sparse.hstack([none, self.roughness], format="csr")
        padded.eliminate_zeros()
        return padded


class _Margin(NamedTuple):
    basis: Spline
    roughness: Array  # [column]; the first column is the line, with none


def _margin(values: Array, weights: Array, n_basis: int) -> _Margin:
    """A centred natural spline whose columns' values at the knots are orthonormal."""
    spline = Spline.natural_for(values, n_basis)
    means = weights @ spline(values) / weights.sum()
    line = spline.knots - means @ spline.knots
    line /= np.linalg.norm(line)
    # Splitting off the known line is safe for skewed exposures; seeking a zero eigenvalue is not.
    rest = np.linalg.svd(np.vstack([means, line]))[2][2:].T
    roughness, rotation = np.linalg.eigh(rest.T @ spline.roughness() @ rest)
    roughness = roughness.clip(1e-15 * roughness.max(initial=0))
    return _Margin(
        spline.transformed(np.column_stack([line, rest @ rotation])), np.r_[0, roughness]
    )


def build_smooths(data: MixtureData, pairs: IntArray, n_basis: int) -> Smooths:
    """A cubic regression spline per exposure, and a tensor-product interaction per pair."""
    count, pair_basis = len(data.exposure_names), min(n_basis, PAIR_BASIS)
    width = count * (n_basis - 1) + len(pairs) * (pair_basis - 1) ** 2
    require_at_most(width, MAX_COLUMNS, "spline columns", "Lower n_basis, list fewer pairs=")
    blocks: list[Term] = []
    diagonals: list[Array] = []  # [smooth][penalty, column]
    for j in range(count):
        basis, roughness = _margin(data.exposures[:, j], data.weights, n_basis)
        blocks.append(Smooth.of(data, j, Spline(basis.knots, basis.pieces[..., 1:])))
        diagonals.append(roughness[None, 1:])
    if len(pairs):
        used, pairs = np.unique(pairs, return_inverse=True)
        margins = [_margin(data.exposures[:, j], data.weights, pair_basis) for j in used]
        base = Terms(*(Smooth.of(data, j, m.basis) for j, m in zip(used, margins, strict=True)))
        columns = [range(span.start, span.stop) for _, span in base.spans()]
        roughness = np.concatenate([margin.roughness for margin in margins])
        factors = [
            np.array([(a, b) for a in columns[j] for b in columns[k]])[1:]
            for j, k in pairs.reshape(-1, 2)
        ]
        blocks.append(Products.of(data, np.vstack(factors), base))
        diagonals += [roughness[each].T for each in factors]
    owner = np.repeat(np.arange(len(diagonals)), [each.shape[1] for each in diagonals])
    roughness = sparse.csr_array(linalg.block_diag(*diagonals))
    return Smooths(tuple(blocks), roughness, owner)
