"""Grids of penalties, and when cross-validation leaves one."""

import numpy as np

from mixhub.numerics import Array, Likelihood, effective_rows

# The smallest penalties cost the most, and overfit. A grid is left after this many candidates in
# a row whose held-out deviance, in units of the dispersion, is this far above the best.
_PATIENCE, _MARGIN = 2, 8.0


def descending(top: float, length: int, ratio: float, above: int = 0) -> Array:
    """``length`` penalties from ``top`` to ``ratio`` of it, with steps of the same size ``above``
    and, for strong signals whose best penalty is smaller still, as many again below."""
    return top * ratio ** (np.arange(-above, 2 * length - 1) / (length - 1))


def finished(deviances: Array, loss: Likelihood, usual: int, early_stop: bool) -> bool:
    """Whether to leave a grid, given the mean held-out ``deviances [candidate]`` so far.

    It goes on past its ``usual`` length only while the last candidate is the best.
    """
    least = deviances.min()
    if len(deviances) >= usual:
        return bool(deviances[-1] > least)
    floor = loss.least_dispersion
    dispersion = 1.0 if floor is None else max(least, floor)
    margin = _MARGIN * dispersion / effective_rows(loss.weights)
    return early_stop and bool(deviances[-_PATIENCE:].min() > least + margin)
