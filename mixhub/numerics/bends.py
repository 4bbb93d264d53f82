"""The light penalty on ``Smooth.bends``, in intervals that assume no shape.

A curve too slight to detect can still move a contrast between quartiles by several standard errors.
So the model behind such an interval gives every exposure its bends, barely shrunken.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mixhub.numerics.chains import watched_profiles

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array
    from mixhub.numerics.covariance import CentredDesign
    from mixhub.numerics.terms import Terms

# As a share of the bends' information. Set by simulation: it narrows the mixture's interval by a
# ninth, and costs steep S-shapes about a point of coverage. An odds or hazard ratio is also drawn
# towards 1 by any curvature left out, so there the penalty is lighter.
_BEND_PENALTY, _BEND_PENALTY_FOR_CASES = 0.25, 0.15
_MOST_BIAS = 0.5  # Standard errors, at which a 95% interval still covers 92%.


def bend_penalty(design: CentredDesign, information: Array, bends: int) -> Array:
    """``[column]``, from each one's own ``information``. The ``bends`` come last."""
    penalty, bent = np.zeros(len(information)), slice(len(information) - bends, None)
    share = _BEND_PENALTY_FOR_CASES if design.loss.firth_weight else _BEND_PENALTY
    penalty[bent] = share * information[bent].sum() / max(bends, 1)
    return penalty


def tolerable_share(
    penalty: Array,
    terms: Terms,
    design: CentredDesign,
    coefficients: Array,
    inverse: Array,
    dispersion: float,
) -> float:
    """How much of a light ``penalty [column]`` the mixture's interval can bear: at most all.

    Shrinking each of many curves a little adds up, if they have one shape. So the shift in the
    mixture's contrast is limited, and fades as the curves become plain. ``coefficients`` and
    ``inverse`` are those of the fit with the whole penalty.
    """
    low, high = terms(watched_profiles(design.data, singles=False))
    contrast = np.r_[np.zeros(design.first_term), high - low]
    lever, unshrunken = inverse @ contrast, coefficients
    for _ in range(4):  # Each round undoes most of the shrinkage that is left.
        unshrunken = coefficients + inverse @ (penalty * unshrunken)
    shift = abs(contrast @ (unshrunken - coefficients))
    allowed = _MOST_BIAS * np.sqrt(dispersion * max(lever @ (contrast - penalty * lever), 0))
    return (allowed / shift) ** 2 if shift > allowed > 0 else 1.0
