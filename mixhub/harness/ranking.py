"""Weighted rank statistics and censoring weights, in n log n time."""

import numpy as np

from mixhub.contract.arrays import Array, IntArray, Mask
from mixhub.numerics.compiled import kernel
from mixhub.numerics.follow_up import LifeTable


def area_under_curve(score: Array, cases: Array, controls: Array) -> float:
    """The chance that a case outscores a control, ties counting half, from their weights."""
    level = np.unique(score, return_inverse=True)[1]
    case, control = np.bincount(level, cases), np.bincount(level, controls)
    pairs = case.sum() * control.sum()
    return float(case @ (np.cumsum(control) - control / 2) / pairs) if pairs else np.nan


def concordance(
    score: Array,
    time: Array,
    event: Mask,
    weights: Array,
    entry: Array | None = None,
    strata: IntArray | None = None,
) -> float:
    """Harrell's C: the chance that an event outscores another who was then at risk, in the same
    stratum. A pair weighs the product of its weights, and events at one time are not compared."""
    cases, everyone = np.flatnonzero(event), np.arange(len(time))
    row = np.r_[cases, everyone, everyone]
    when = np.r_[time[cases], time, np.full(len(time), -np.inf) if entry is None else entry]
    joins = np.repeat([0, 1, -1], [len(cases), len(time), len(time)])
    # Going back through time, an event is compared after those censored then have joined the risk
    # set and those entering then have left it, and before any event of that time joins.
    turn = np.where(joins == 0, 1, 2 * (event[row] & (joins > 0)))
    order = np.lexsort([turn, -when, *([] if strata is None else [strata[row]])])
    rank, row = np.unique(score, return_inverse=True)[1], row[order]
    tree = np.zeros(len(time) + 1)
    agreeing, pairs = _agreement(rank[row], weights[row].astype(float), joins[order], tree)
    return agreeing / pairs if pairs > 1e-9 * weights.mean() ** 2 else np.nan


@kernel
def _agreement(rank: IntArray, weight: Array, joins: IntArray, tree: Array) -> tuple[float, float]:
    """The weight of the agreeing pairs, and of all. The empty ``tree`` becomes Fenwick's (1994), of
    the risk set's weight by rank."""
    agreeing = pairs = at_risk = 0.0
    for i in range(len(rank)):
        if joins[i]:
            at_risk, node = at_risk + joins[i] * weight[i], rank[i] + 1
            while node < len(tree):
                tree[node] += joins[i] * weight[i]
                node += node & -node
        else:
            pairs += weight[i] * at_risk
            for node in rank[i], rank[i] + 1:  # Without the ties, and with them.
                while node:
                    agreeing += weight[i] * tree[node] / 2
                    node -= node & -node
    return agreeing, pairs


def censoring_weights(
    time: Array, event: Mask, weights: Array, entry: Array | None, horizon: float
) -> tuple[Array, Array]:
    """``[row]`` twice: the share of the population that each row stands for as an event by
    ``horizon``, and as a survivor beyond it; NaN if no one is seen to survive but some would.

    The events share the Kaplan-Meier curve's steps, and the survivors what is left. That is
    weighting by the inverse chance of being uncensored, and it also allows for delayed entry.
    """
    cases = event & (time <= horizon)
    table = LifeTable.of(time, cases, entry, weights)
    survival, failed = table.kaplan_meier(), np.zeros(len(time))
    steps = survival[:-1] / table.at_risk
    failed[cases] = weights[cases] * steps[table.times.searchsorted(time[cases])]
    alive = weights * (time >= horizon) * ~cases * (True if entry is None else entry < horizon)
    if not alive.any():
        return failed, alive + (np.nan if survival[-1] > 1e-12 else 0)
    return failed, alive * survival[-1] / alive.sum()
