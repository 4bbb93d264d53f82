"""Coefficients with no finite estimate, because some rows can be predicted perfectly.

Along such a direction each Newton step moves those rows' predictions by about 1, and divides their
information by e (Albert and Anderson 1984). So a coefficient is infinite, or rests on those rows
alone, if its variance still grows once the likelihood has stopped changing.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub.numerics.linear import invert
from mixhub.numerics.multinomial import fit_categories
from mixhub.numerics.newton import Solution, newton

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, IntArray, Mask
    from mixhub.data.mixture import MixtureData
    from mixhub.numerics.covariance import CentredDesign

# Fits stop near a ratio of exp(30) between perfectly predicted rows and the rest.
_SUSPECT_RANGE = 20.0
# Stopping here, about where R's glm does, leaves the information clear of rounding error.
_TOLERANCE = 1e-6
_GROWTH = 1.5
_NO_DOUBT = 1e-3  # A log likelihood. One row in doubt costs about 1.
_MOST_TRIED = 3


def in_empty_cell(data: MixtureData) -> Mask:
    """``[row]``: the exposed, for any exposure of which no exposed person is a case, or all are."""
    kind, found = data.outcome_kind, np.zeros(len(data), bool)
    for extreme in kind.extremes(data).values() if kind.can_separate else ():
        if len(others := data.exposures[~extreme]):
            tied = np.ptp(others, axis=0) == 0
            found |= (data.exposures[:, tied] != others[0, tied]).any(axis=1)
    return found


def maximum_likelihood(design: CentredDesign, information: Array | None = None) -> Solution:
    """The unpenalised fit. Its ``diverging`` columns are all those that the data leave unbounded,
    and the others have the values and errors of a fit without the perfectly predicted rows."""
    loss, columns = design.loss, design.columns
    if loss.joint:
        return fit_categories(design.data, columns)
    start = loss.start(columns.shape[1])
    solution = newton(loss, columns, start=start, information=information)
    plain = solution.converged and not len(solution.diverging)
    if loss.quadratic or len(solution.aliased) or (plain and np.ptp(solution.eta) < _SUSPECT_RANGE):
        return solution
    early = newton(loss, columns, start=start, tolerance=_TOLERANCE)
    information = loss.information(early.eta, columns)  # A step later than the solution's own.
    growth = invert(information).diagonal() / invert(early.information).diagonal()
    unbounded = np.flatnonzero(~(growth < _GROWTH))
    if not len(unbounded):
        return solution
    leading = early.diverging[np.isin(early.diverging, unbounded)]
    diverging = np.r_[leading, np.setdiff1d(unbounded, leading)]
    return attrs.evolve(early, information=information, diverging=diverging, factor=None)


def is_perfect(solution: Solution) -> bool:
    """Whether separation is complete: no row is left in doubt."""
    return bool(len(solution.diverging)) and abs(solution.loss) < _NO_DOUBT


def fewest_separating(design: CentredDesign, diverging: IntArray) -> IntArray:
    """The first few of the ``diverging`` terms that separate on their own; else all that diverge.
    Once one column predicts every row, the coefficients of innocent ones are unbounded too."""
    terms, intercept = diverging[diverging >= design.first_term], int(design.loss.has_intercept)
    for count in range(1, min(len(terms), _MOST_TRIED) + 1):
        kept = np.r_[:intercept, terms[:count]]
        alone = attrs.evolve(design, columns=design.columns.take(kept, axis=1))
        if len(maximum_likelihood(alone).diverging):
            return terms[:count]
    return diverging[diverging >= intercept]
