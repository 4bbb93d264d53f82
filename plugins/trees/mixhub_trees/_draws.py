"""Stored posterior draws of a sum of trees, and prediction from them."""

import attrs
import numpy as np
from numpy.typing import NDArray

from mixhub.numerics import Array, IntArray, kernel

from ._rows import Bytes

_ROW_BLOCK = 2048  # A block's running totals stay in the fastest cache.


@kernel
def _add_jumps(
    splits: NDArray[np.uint16], jumps: Array, starts: IntArray, bins: Bytes, out: Array
) -> None:
    """Add the splits from ``starts[d]`` up to ``starts[d + 1]`` to ``out[d]``."""
    leaf = np.empty(_ROW_BLOCK, np.uint8)
    for begin in range(0, bins.shape[1], _ROW_BLOCK):
        for draw in range(starts.size - 1):
            total = out[draw][begin : begin + _ROW_BLOCK]
            for k in range(starts[draw], starts[draw + 1]):
                node, cut, jump = np.uint8(splits[k, 0]), np.uint8(splits[k, 2]), jumps[k]
                left, right, root = np.uint8(2 * node), np.uint8(2 * node + 1), node == 1
                row_bins = bins[splits[k, 1]][begin : begin + _ROW_BLOCK]
                for i in range(total.size):
                    old, above = leaf[i], row_bins[i] > cut
                    inside = root | (old == node)
                    leaf[i] = (right if above else left) if inside else old
                    total[i] += jump if inside & above else 0.0


@attrs.frozen(eq=False)
class Draws:
    """Posterior draws of the linear predictor, with the trees as `_moves.flatten` lists them."""

    splits: NDArray[np.uint16]  # [split, (node, column, cut)]
    jumps: Array  # [split]
    counts: IntArray  # [draw, column], splits on the column
    constant: Array  # [draw]
    coefficients: Array  # [draw, linear column]
    residual_sd: Array  # [draw]; NaN for a binary outcome

    @classmethod
    def join(cls, parts: list["Draws"]) -> "Draws":
        fields = zip(*(attrs.astuple(part, recurse=False) for part in parts), strict=True)
        return cls(*(np.concatenate(field) for field in fields))

    def evaluate(self, bins: Bytes, linear: Array) -> Array:
        """[draw, row], from ``bins`` [column, row] and ``linear`` [row, column]."""
        out = self.coefficients @ linear.T + self.constant[:, None]
        starts = np.append(0, np.cumsum(self.counts.sum(axis=1)))
        _add_jumps(self.splits, self.jumps, starts, bins, out)
        return out

    def mean(self, bins: Bytes, linear: Array) -> Array:
        """[row]: the mean of `evaluate` over draws, without holding them all."""
        total = np.zeros((1, bins.shape[1]))
        _add_jumps(self.splits, self.jumps, np.array([0, self.jumps.size]), bins, total)
        rest = linear @ self.coefficients.mean(axis=0) + self.constant.mean()
        return total[0] / self.constant.size + rest
