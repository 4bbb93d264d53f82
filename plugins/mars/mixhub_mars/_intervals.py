"""The model behind the intervals, which owes almost nothing to the search.

Pruning drops a weak exposure, pair or bend, and keeps knots that noise has placed, so the pruned
model's own interval misses. This one has a spline in every exposure. Where the search may form
products, it also has each exposure's trend in time and, if the data can carry them, the product of
every pair. Of the terms found, it keeps those that only adjust for the covariates, and those that
are beyond doubt. One term stands for all products of three, and is kept if AIC would keep it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub import Unidentified
from mixhub.numerics import (
    CASES_FOR_FULL_MODEL,
    MAX_TERMS,
    BasisModel,
    CentredDesign,
    CubedComponent,
    Linear,
    LogTime,
    Products,
    Smooth,
    Tensor,
    Terms,
    full_model,
    informative_rows,
    profile_out,
)

if TYPE_CHECKING:
    from mixhub import MixtureData
    from mixhub.numerics import Mask, Term

    from ._terms import Hinges

# A score statistic. The best of m useless hinges reaches about 2 log m, and m is in the thousands.
_BEYOND_DOUBT = 16.0


def interval_model(found: Hinges, data: MixtureData, paired: bool) -> BasisModel:
    """Raises ``Unidentified`` if the data cannot carry even a spline for each exposure."""
    adjusts = np.array(
        [min(f.column for f in each) >= len(data.exposure_names) for each in found.products], bool
    )
    always: list[Term] = [Linear.of(data), Smooth.bends(data), _among(found, adjusts)]
    doubtful: dict[Term, float] = {_among(found, ~adjusts): _BEYOND_DOUBT}
    if not paired:
        return _with_sure_terms(always, doubtful, data)
    doubtful[CubedComponent.of(data.exposures)] = CubedComponent.WORTHWHILE
    if data.period is not None:
        always.append(Tensor(Linear.of(data), LogTime(float(np.log(data.period).mean()))))
    width = len(data.covariate_names) + len(Terms(*always).names) + len(data.pairs)
    obstacle = "there are too few rows or events"
    if width > MAX_TERMS:
        obstacle = f"that is limited to {MAX_TERMS:,} terms"
    elif informative_rows(data) >= CASES_FOR_FULL_MODEL * width:
        try:
            return _with_sure_terms([*always, Products.of(data)], doubtful, data)
        except Unidentified:
            obstacle = "with them the cases are separated"
    reason = f"a valid interval needs a term for every pair, and {obstacle}"
    return attrs.evolve(
        _with_sure_terms(always, doubtful, data),
        withheld_estimands=dict.fromkeys(("interaction", "reri"), reason),
    )


def _among(hinges: Hinges, kept: Mask) -> Hinges:
    return attrs.evolve(hinges, products=[hinges.products[k] for k in np.flatnonzero(kept)])


def _independent(blocks: list[Term], data: MixtureData) -> Terms:
    """Without the columns that add nothing, as in the spline of an exposure with two values."""
    terms = Terms(*blocks)
    return terms.only(terms.needed(data))


def _with_sure_terms(
    blocks: list[Term], doubtful: dict[Term, float], data: MixtureData
) -> BasisModel:
    """``doubtful`` gives each block the score statistic that one of its terms must exceed."""
    base, candidates = full_model(_independent(blocks, data), data), Terms(*doubtful)
    design, eta = CentredDesign.of(Terms(base.terms, candidates), data), base.predict(data)
    width = len(base.coefficients)
    profiled = profile_out(design.information(eta), width)
    gradient = design.loss.derivatives(eta)[1] @ design.columns
    score = gradient[width:] - gradient[:width] @ profiled.projection
    variance = design.loss.dispersion(eta, width) * profiled.information.diagonal()
    needed = np.repeat([*doubtful.values()], [len(block.names) for block in doubtful])
    sure = score**2 > needed * variance
    if not sure.any():
        return base
    return full_model(_independent([*blocks, candidates.only(sure)], data), data)
