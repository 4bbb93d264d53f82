"""How much the data can carry: their informative rows, and a sandwich's degrees of freedom."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse, special

from mixhub.numerics.conditional import within_sets

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array
    from mixhub.data.mixture import MixtureData

# With this many cases a term, maximum likelihood is nearly unbiased (Peduzzi et al. 1996).
AMPLE_CASES = 10
_VERY_MANY_CASES = 10_000
_PROBES = 12  # Coefficients for which degrees of freedom are worked out.


def informative_rows(data: MixtureData) -> int:
    """What limits a model's size: the events, the rarer class, the nonzero counts, or the rows."""
    return data.outcome_kind.informative_rows(data.outcome)


def effective_rows(weights: Array) -> float:
    """How many rows of equal weight would give a mean as precise (Kish 1965)."""
    return weights.sum() ** 2 / (weights @ weights)


def has_few_cases(data: MixtureData, terms: float) -> bool:
    """Whether maximum likelihood may overstate the effects of so many terms.

    Its bias, in standard errors, grows as ``terms / sqrt(cases)`` (Portnoy 1988). So beyond twenty
    terms, each needs more cases the more there are.
    """
    return informative_rows(data) < terms * max(AMPLE_CASES, terms / 2)


def is_nearly_quadratic(data: MixtureData, terms: float) -> bool:
    """Whether there are so many cases that corrections of higher order are not worth their time."""
    return informative_rows(data) >= _VERY_MANY_CASES and not has_few_cases(data, terms)


def sandwich_df(
    data: MixtureData, design: Array, curvature: Array, inverse: Array, first: int
) -> float:
    """Degrees of freedom for the coefficients from ``first`` on; at most the design's own.

    A sandwich variance is too small on average, because a fit leans towards its influential
    units, and it is noisy, because they are few. Both are worked out as if the model's own
    variances held (Bell and McCaffrey 2002). The error stays the usual one, and the t quantile
    widens to make up for both. ``inverse`` inverts the information of ``design [row, column]``.
    """
    if data.design.replicates is not None or not len(inverse):
        return data.df
    if data.baseline_strata is not None:  # Each baseline hazard acts as an intercept.
        design = within_sets(design, data.baseline_strata, curvature)
    elif data.outcome_kind.timed:
        design = design - curvature @ design / curvature.sum()
    units, unit = np.unique(data.unit, return_inverse=True)
    grouped = (data.design.clustered or data.design.stratified) and not data.design.by_subject
    # The sandwich scales up for centring within strata, and that centring costs freedom.
    inflation = len(units) / max(len(units) - 1, 1) if grouped else 1
    freedom = min(data.df / len(units), 1)
    variance = curvature * data.weights
    levers = design @ inverse
    covariance = (levers.T * variance) @ levers

    def totals(factor: Array, columns: Array) -> Array:
        shape = len(units), len(unit)
        return sparse.csc_array((factor, unit, np.arange(len(unit) + 1)), shape) @ columns

    def absorbed(lever: Array) -> Array:
        """``[unit]``: the part of its variance that the fit takes away."""
        leaning = totals(curvature * lever, design)
        both = 2 * totals(variance * lever, levers) - leaning @ covariance
        return np.einsum("ij,ij->i", leaning, both)

    # Where each unit is one row, that is the same multiple of every lever's square.
    by_row = absorbed(np.ones(len(unit)))[unit] if len(units) == len(unit) else None
    probes = np.linspace(min(first, len(inverse) - 1), len(inverse) - 1, _PROBES)
    dfs, biases = [], []
    for lever in levers.T[np.unique(probes.round().astype(int))]:
        true = np.bincount(unit, variance * lever**2)
        taken = absorbed(lever) if by_row is None else np.bincount(unit, by_row * lever**2)
        seen = (true - taken).clip(1e-12 * true.sum())
        dfs.append(max(freedom * effective_rows(seen), 1))
        biases.append(inflation * seen.sum() / true.sum())
    nominal, least = special.stdtrit(dfs, [[0.975], [0.96]]) / np.sqrt(biases)
    # The typical coefficient gets 95%, and the worst 92%. A stratified cluster survey has a
    # convention that readers check results against, which stands while it typically gives 92%.
    conventional = data.design.clustered and data.design.stratified
    needed = least.mean() if conventional else max(nominal.mean(), least.max())
    if needed <= special.stdtrit(data.df, 0.975):
        return data.df
    return float(max(special.stdtridf(0.975, needed), 1))
