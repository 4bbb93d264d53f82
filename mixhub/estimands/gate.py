"""The one gate that every effect passes: nothing non-finite, separated or impossible gets by."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mixhub.estimands.intervals import STATS

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, Mask
    from mixhub.estimands.contrasts import Contrast
    from mixhub.outcomes import OutcomeKind

# No cohort can tell a millionfold risk from an infinite one, so such a ratio is separation.
LARGEST_RATIO = 1e6

# Any fit to completely separated data has a ratio beyond this, so only then are they examined.
_SUSPECT_RATIO = 5.0

NO_NUMBER = (
    "the model's predictions at these exposures are not finite, or its risks are 0 or 1, as when "
    "the exposures separate the cases from the rest"
)
NO_LIMITS = "the data are so nearly separated that the limits say nothing"


class Gated(NamedTuple):
    """``table`` without what failed. ``lost [..., time]`` marks the effects that have no number,
    and ``unbounded`` says that some other has lost its interval. ``suspect`` asks for a check of
    the data for separation."""

    table: Array
    lost: Mask
    unbounded: bool
    suspect: bool


def gate(table: Array, contrast: Contrast, kind: OutcomeKind) -> Gated:
    """Check ``[..., time, scale, stat]``. An effect that fails on one scale fails on all."""
    table = table.copy()
    estimate, se, lower, upper, *_ = np.moveaxis(table, -1, 0)
    measures = list(contrast.measures.values())
    ratios = np.array([kind.can_separate and bool(m.scale and m.scale.is_ratio) for m in measures])
    with np.errstate(all="ignore"):
        extreme = ratios & is_beyond(estimate)
        suspect = bool((ratios & is_beyond(estimate, _SUSPECT_RATIO)).any())
        lacking = np.isnan(estimate).reshape(-1, len(measures)).all(axis=0)
        lacking &= np.array([each.optional for each in measures])
        lost = ((~np.isfinite(estimate) | extreme) & ~lacking).any(axis=-1) | lacking.all()
        vacuous = ratios & is_beyond(upper / lower, LARGEST_RATIO**2)
    unbounded = (vacuous | np.isinf(se) | np.isinf(lower) | np.isinf(upper)).any(axis=-1) & ~lost
    for k, measure in enumerate(measures):
        risks = measure.quantity in ("mean", "survival", "incidence") and kind.bounds == (0, 1)
        if risks and measure.link == "identity" and contrast.minus:
            _keep_within(len(contrast.plus), estimate[..., k], lower[..., k], upper[..., k])
    table[unbounded, :, STATS.index("se") : STATS.index("p_value") + 1] = np.nan
    table[lost] = np.nan
    return Gated(table, lost, bool(unbounded.any()), suspect)


def is_beyond(ratio: Array, largest: float = LARGEST_RATIO) -> Mask:
    return (ratio > largest) | (ratio < 1 / largest)


def _keep_within(most: float, estimate: Array, lower: Array, upper: Array) -> None:
    """Where a difference of risks has a limit beyond what is possible, make its interval on
    Fisher's z scale instead, which cannot."""
    beyond = (lower < -most) | (upper > most)
    share = (estimate[beyond] / most).clip(-1 + 1e-9, 1 - 1e-9)
    margin = (upper - lower)[beyond] / (2 * most * (1 - share**2))
    lower[beyond] = most * np.tanh(np.arctanh(share) - margin)
    upper[beyond] = most * np.tanh(np.arctanh(share) + margin)
