"""Stored posterior draws of a sum of trees, and prediction from them."""

import attrs
import numpy as np
from numpy.typing import NDArray

from mixhub.numerics import Array, IntArray, kernel

from ._moves import N_NODES
from ._rows import N_BINS, Bytes, SortedBins, list_rows


@kernel
def _add_jumps(
    splits: NDArray[np.uint16], jumps: Array, starts: IntArray, columns: SortedBins, out: Array
) -> None:
    """Add the splits from ``starts[d]`` up to ``starts[d + 1]`` to ``out[d]``."""
    rule, rows = np.empty(N_NODES, np.int64), np.empty(out.shape[1], np.uint32)
    for draw in range(starts.size - 1):
        for k in range(starts[draw], starts[draw + 1]):
            minor, jump = np.int64(splits[k, 0]), jumps[k]
            rule[minor // 2] = splits[k, 1] * N_BINS + splits[k, 2]
            for i in range(list_rows(rule, minor, columns, rows)):
                out[draw, rows[i]] += jump


@attrs.frozen(eq=False)
class Draws:
    """Posterior draws of the linear predictor, with the trees as `_moves.flatten` lists them."""

    splits: NDArray[np.uint16]  # [split, (minor child, column, cut)]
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
        _add_jumps(self.splits, self.jumps, starts, self._sorted(bins), out)
        return out

    def mean(self, bins: Bytes, linear: Array) -> Array:
        """[row]: the mean of `evaluate` over draws, without holding them all."""
        total, ends = np.zeros((1, bins.shape[1])), np.array([0, self.jumps.size])
        _add_jumps(self.splits, self.jumps, ends, self._sorted(bins), total)
        rest = linear @ self.coefficients.mean(axis=0) + self.constant.mean()
        return total[0] / self.constant.size + rest

    def _sorted(self, bins: Bytes) -> SortedBins:
        """A sparse fit also splits on a last column that divides nothing, which data lack."""
        return SortedBins.of(np.pad(bins, [(0, self.counts.shape[1] - len(bins)), (0, 0)]))
