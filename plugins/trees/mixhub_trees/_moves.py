"""Compiled BART moves, on the nodes and rows of `_rows`.

One sweep serves two conjugate families, through three arrays over rows:

=================  ===========================  ===========================
                   normal leaves                log-gamma leaves
=================  ===========================  ===========================
``state``          residual                     exp(linear predictor)
``state_weight``   precision                    latent exposure
``mass``           precision                    weighted events
=================  ===========================  ===========================

A leaf's sufficient statistics are its ``mass`` and its ``total`` of ``state * state_weight``.
The arrays are single precision; after thousands of sweeps the fit that they track is within about
1e-4 of that of the stored trees.

A rule is drawn without regard to the rules above it, so a leaf may be empty. It then follows its
prior, and no counts of rows are needed.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixhub.numerics import Array, IntArray, kernel

from ._rows import (
    N_BINS,
    RowNumbers,
    Singles,
    SortedBins,
    inlined,
    list_crossing,
    list_rows,
    minor_child,
    shift_rows,
    shifted,
    sum_rows,
)

MAX_DEPTH = 7
N_NODES = 2 ** (MAX_DEPTH + 1)
LEAF = -1

# A literal would compile each callee a second time.
_ROOT, _NO, _YES = np.int64(1), np.False_, np.True_
_GROW = 0.3
_PRUNE = 0.3
_REACH = 4  # The most cuts that a slide passes.
_TINY = 1e-20  # Keeps a row whose weight has underflowed from losing its state.
_MASS, _TOTAL, _SCORE = range(3)


class Trees(NamedTuple):
    """The current sum of trees."""

    rule: IntArray  # [tree, node], LEAF at a leaf
    value: Array  # [tree, node]; a split has that of its major child
    uses: Array  # [column], splits on it over all trees


class Prior(NamedTuple):
    """Prior of the trees. A split's column follows a Polya urn and its cut is uniform."""

    log_split: Array  # [node], log probability that it splits
    log_stop: Array  # [node], and that it does not
    concentration: Array  # [column], Dirichlet parameters
    n_cuts: IntArray  # [column]
    log_gamma: bool
    shape: float  # log-gamma shape; unused by normal leaves
    rate: float  # log-gamma rate, or the normal precision


class _Work(NamedTuple):
    """What a sweep keeps of the rows, and its room for one tree and a trial in its place."""

    sums: Singles  # [row, (mass, total)]
    rows: RowNumbers
    nodes: IntArray  # of the tree, as `_list_nodes` orders them
    branch: IntArray  # the same, of a part
    trial: IntArray  # [node], rules
    table: Array  # [node, (mass, total, score)], with the tree out of the fit
    trial_table: Array


@inlined
def _evidence(mass: float, total: float, log_gamma: bool, shape: float, rate: float) -> float:
    """Log marginal likelihood of a leaf; zero if it is empty."""
    if log_gamma:
        return (
            math.lgamma(shape + mass)
            - math.lgamma(shape)
            - (shape + mass) * math.log(rate + total)
            + shape * math.log(rate)
        )
    return 0.5 * (total * total / (rate + mass) - math.log(1.0 + mass / rate))


@inlined
def _list_nodes(rule: IntArray, root: int | np.int64, nodes: IntArray) -> int:
    """Fill ``nodes`` with the branch from ``root`` down, level by level, and count them."""
    nodes[0] = root
    count, position = 1, 0
    while position < count:
        node = nodes[position]
        position += 1
        if rule[node] != LEAF:
            nodes[count], nodes[count + 1] = 2 * node, 2 * node + 1
            count += 2
    return count


@inlined
def _copy_branch(
    source: IntArray, root: int | np.int64, target: IntArray, to: int, nodes: IntArray
) -> bool:
    """Copy the branch at ``root`` to the node ``to`` of another tree, unless it gets too deep."""
    width = 1
    for k in range(_list_nodes(source, root, nodes)):
        if nodes[k] >= 2 * root * width:
            width *= 2
        moved = nodes[k] + (to - root) * width
        if moved >= N_NODES:
            return False
        target[moved] = source[nodes[k]]
    return True


@inlined
def _propose_column(concentration: Array, uses: Array, urn: float, uniform: float) -> int:
    """Half the time any column alike, so that an unused one is still tried; else from the urn."""
    if uniform < 0.5:
        return int(2.0 * uniform * uses.size)
    remaining = (2.0 * uniform - 1.0) * urn
    for j in range(uses.size):
        remaining -= concentration[j] + uses[j]
        if remaining < 0.0:
            return j
    return uses.size - 1


@inlined
def _log_prior_over_proposal(concentration: Array, uses: Array, urn: float, column: int) -> float:
    balls = concentration[column] + uses[column]
    return math.log(2.0 * balls / (balls + urn / uses.size))


@kernel(inline="always")
def _reshape(
    rule: IntArray,
    nodes: IntArray,
    n_nodes: int,
    trial: IntArray,
    scratch: IntArray,
    move: float,
    rng: np.random.Generator,
) -> tuple[int, bool, bool, float]:
    """Copy a tree into ``trial`` with the shape that a random move gives it.

    Returns the node acted on (0 if the move is impossible), whether it loses a rule, whether it
    needs a new one, and the log ratio of the reverse move's probability to this one's.
    """
    for k in range(n_nodes):
        trial[nodes[k]] = rule[nodes[k]]
    side, n_splits = int(2 * rng.random()), n_nodes // 2
    if n_splits == 0 or move < _GROW:
        node = nodes[int(rng.random() * n_nodes)]
        if not _copy_branch(rule, node, trial, 2 * node + side, scratch):
            return 0, False, False, 0.0
        trial[2 * node + 1 - side] = LEAF
        forth = (_GROW if n_splits else 1.0) / n_nodes
        return node, False, True, math.log(_PRUNE / (n_splits + 1) / forth)
    node = nodes[1 + 2 * int(rng.random() * n_splits)] // 2  # Children are listed in pairs.
    if move >= _GROW + _PRUNE:
        return node, True, True, 0.0
    if rule[2 * node + 1 - side] != LEAF:
        return 0, False, False, 0.0
    _copy_branch(rule, 2 * node + side, trial, node, scratch)
    back = (_GROW if n_splits > 1 else 1.0) / (n_nodes - 2)
    return node, True, False, math.log(back * n_splits / _PRUNE)


@inlined
def _score(
    rule: IntArray, nodes: IntArray, n_nodes: int, columns: SortedBins, prior: Prior, table: Array
) -> float:
    """Complete ``table [node, (mass, total, score)]`` for a branch, from the sums of its root and
    its minor children. Returns the log prior of the branch's shape plus its log evidence."""
    score = 0.0
    for k in range(n_nodes):
        node = nodes[k]
        # The sums of an empty node may be differences, which rounding can take below zero.
        mass = table[node, _MASS] = max(table[node, _MASS], 0.0)
        total = table[node, _TOTAL] = max(table[node, _TOTAL], 0.0 if prior.log_gamma else -np.inf)
        if rule[node] == LEAF:
            evidence = _evidence(mass, total, prior.log_gamma, prior.shape, prior.rate)
            table[node, _SCORE] = prior.log_stop[node] + evidence
        else:
            minor = minor_child(rule, node, columns)
            table[minor ^ 1, _MASS] = mass - table[minor, _MASS]
            table[minor ^ 1, _TOTAL] = total - table[minor, _TOTAL]
            table[node, _SCORE] = prior.log_split[node]
        score += table[node, _SCORE]
    return score


@inlined
def _row_sums(state: Singles, state_weight: Singles, mass: Singles, log_gamma: bool) -> Singles:
    """[row, (mass, total)]."""
    sums = np.empty((state.size, 2), np.float32)
    for i in range(state.size):
        if log_gamma:
            sums[i, _MASS], sums[i, _TOTAL] = mass[i], max(state[i] * state_weight[i], _TINY)
        else:
            sums[i, _MASS] = max(mass[i], _TINY)
            sums[i, _TOTAL] = state[i] * sums[i, _MASS]
    return sums


@inlined
def _take_out(
    rule: IntArray,
    value: Array,
    n_nodes: int,
    all_total: float,
    level: float,
    columns: SortedBins,
    prior: Prior,
    work: _Work,
) -> None:
    """Take a tree's splits out of the fit, merging each minor child into the major one from the
    bottom up, and fill its table. The ``value`` left at the root is the caller's to take out."""
    log_gamma, table = prior.log_gamma, work.table
    for k in range(n_nodes - 1, -1, -1):
        node = work.nodes[k]
        if rule[node] == LEAF:
            continue
        minor = minor_child(rule, node, columns)
        jump, count = value[minor] - value[node], list_rows(rule, minor, columns, work.rows)
        mass, total = sum_rows(work.rows, count, work.sums, level, log_gamma)
        shift_rows(work.rows, count, work.sums, -jump, log_gamma)
        all_total += shifted(mass, total, -jump, log_gamma) - total
        table[minor, _MASS] = mass
        table[minor, _TOTAL] = shifted(mass, total, -value[minor], log_gamma)
    table[1, _TOTAL] = shifted(table[1, _MASS], all_total, -value[1], log_gamma)
    _score(rule, work.nodes, n_nodes, columns, prior, table)


@inlined
def _put_back(
    rule: IntArray,
    value: Array,
    n_nodes: int,
    columns: SortedBins,
    prior: Prior,
    work: _Work,
    rng: np.random.Generator,
) -> float:
    """Draw the leaves and undo `_take_out`. Returns the total of all rows with the tree in."""
    log_gamma, all_total = prior.log_gamma, 0.0
    for k in range(n_nodes - 1, -1, -1):
        node = work.nodes[k]
        if rule[node] == LEAF:
            mass, total = work.table[node, _MASS], work.table[node, _TOTAL]
            if log_gamma:
                value[node] = math.log(
                    rng.standard_gamma(prior.shape + mass) / (prior.rate + total)
                )
            else:
                precision = prior.rate + mass
                value[node] = (total + rng.standard_normal() * precision**0.5) / precision
            all_total += shifted(mass, total, value[node], log_gamma)
        else:
            minor = minor_child(rule, node, columns)
            value[node] = value[minor ^ 1]
            count = list_rows(rule, minor, columns, work.rows)
            shift_rows(work.rows, count, work.sums, value[minor] - value[node], log_gamma)
    return all_total


@inlined
def _try_branch(
    rule: IntArray,
    top: int,
    slid: np.bool_,
    threshold: float,
    level: float,
    columns: SortedBins,
    prior: Prior,
    work: _Work,
) -> bool:
    """Take the trial's branch at ``top`` if it raises the score by more than ``threshold``.

    If only the cut at ``top`` has ``slid``, just the rows between the two cuts are visited.
    """
    sums, rows, _, branch, trial, table, trial_table = work
    for k in range(_list_nodes(rule, top, branch)):
        threshold += table[branch[k], _SCORE]
    n_branch = _list_nodes(trial, top, branch)
    trial_table[top, _MASS], trial_table[top, _TOTAL] = table[top, _MASS], table[top, _TOTAL]
    for k in range(n_branch):
        if trial[branch[k]] == LEAF:
            continue
        minor = minor_child(trial, branch[k], columns)
        if slid:
            count, sign = list_crossing(trial, minor, top, rule[top], columns, rows)
            mass, total = sum_rows(rows, count, sums, level, prior.log_gamma)
            mass, total = table[minor, _MASS] + sign * mass, table[minor, _TOTAL] + sign * total
        else:
            count = list_rows(trial, minor, columns, rows)
            mass, total = sum_rows(rows, count, sums, level, prior.log_gamma)
        trial_table[minor, _MASS], trial_table[minor, _TOTAL] = mass, total
    accepted = _score(trial, branch, n_branch, columns, prior, trial_table) > threshold
    if accepted:
        for k in range(n_branch):
            node = branch[k]
            rule[node] = trial[node]
            for entry in range(3):
                table[node, entry] = trial_table[node, entry]
    return accepted


@kernel
def sweep(
    trees: Trees,
    prior: Prior,
    columns: SortedBins,
    state: Singles,
    state_weight: Singles,
    mass: Singles,
    moves: int,
    slides: int,
    rng: np.random.Generator,
) -> None:
    """Give every tree in turn ``moves`` tries to grow, prune or change, and each of its cuts
    ``slides`` tries at a place nearby; then draw its leaves. ``trees`` and ``state`` change.

    Moves act at any node: growing puts a new split and leaf above a whole branch, and pruning
    takes one out and lifts the branch. Confined to the bottom of the tree, they could not reach a
    poor split once a good one sat under it. A split that the data insist on refuses nearly every
    move, and yet contrasts depend on just where its cut lies; slides are for that.
    """
    concentration, n_cuts, log_gamma = prior.concentration, prior.n_cuts, prior.log_gamma
    sums, rows = _row_sums(state, state_weight, mass, log_gamma), np.empty(state.size, np.uint32)
    nodes, branch = np.empty(N_NODES, np.int64), np.empty(N_NODES, np.int64)
    trial, table = np.empty(N_NODES, np.int64), np.empty((N_NODES, 3))
    work = _Work(sums, rows, nodes, branch, trial, table, np.empty((N_NODES, 3)))
    uses, urn = trees.uses, 0.0
    for j in range(uses.size):
        urn += concentration[j] + uses[j]
    for i in range(rows.size):
        rows[i] = i
    level = 0.0  # What is added to every row's linear predictor alike is kept out of ``sums``.
    table[1, _MASS], all_total = sum_rows(rows, rows.size, sums, level, log_gamma)

    for tree in range(len(trees.rule)):
        rule, value = trees.rule[tree], trees.value[tree]
        n_nodes = _list_nodes(rule, _ROOT, nodes)
        _take_out(rule, value, n_nodes, all_total, level, columns, prior, work)
        level -= value[1]

        for _ in range(moves):
            top, loses, gains, log_ratio = _reshape(
                rule, nodes, n_nodes, trial, branch, rng.random(), rng
            )
            if top == 0:
                continue
            old, new = rule[top] // N_BINS if loses else LEAF, LEAF
            if loses:
                uses[old] -= 1.0
                urn -= 1.0
                log_ratio -= _log_prior_over_proposal(concentration, uses, urn, old)
            if gains:
                if loses and rng.random() < 0.5:
                    # A useful split mostly needs a nearby cut. Wrapping keeps the step symmetric.
                    new, step = old, int(n_cuts[old] ** rng.random())
                    cut = rule[top] % N_BINS + (step if rng.random() < 0.5 else -step)
                else:
                    new = _propose_column(concentration, uses, urn, rng.random())
                    cut = int(rng.random() * n_cuts[new])
                trial[top] = new * N_BINS + cut % n_cuts[new]
                log_ratio += _log_prior_over_proposal(concentration, uses, urn, new)
            threshold = math.log(1.0 - rng.random()) - log_ratio
            accepted = _try_branch(rule, top, _NO, threshold, level, columns, prior, work)
            n_nodes = _list_nodes(rule, _ROOT, nodes)
            used = new if accepted else old
            if used != LEAF:
                uses[used] += 1.0
                urn += 1.0

        for turn in range(slides * n_nodes):
            top = nodes[turn % n_nodes]
            if rule[top] == LEAF:
                continue
            step = int(2 * _REACH * rng.random()) - _REACH
            step += step >= 0
            if 0 <= rule[top] % N_BINS + step < n_cuts[rule[top] // N_BINS]:
                for k in range(n_nodes):
                    trial[nodes[k]] = rule[nodes[k]]
                trial[top] += step
                threshold = math.log(1.0 - rng.random())
                _try_branch(rule, top, _YES, threshold, level, columns, prior, work)

        all_total = _put_back(rule, value, n_nodes, columns, prior, work, rng)
        level += value[1]

    factor = math.exp(level)
    for i in range(state.size):
        if log_gamma:
            state[i] *= factor * sums[i, _TOTAL] / max(state[i] * state_weight[i], _TINY)
        else:
            state[i] = sums[i, _TOTAL] / sums[i, _MASS] - level


@kernel
def leaf_sums(trees: Trees, factor: float, centre: float) -> tuple[int, float, float, float]:
    """How many leaves there are, and the sums of their values, squares and exponentials, were
    they ``factor`` times as far from ``centre``."""
    nodes = np.empty(N_NODES, np.int64)
    count, total, squares, exponentials = 0, 0.0, 0.0, 0.0
    for tree in range(len(trees.rule)):
        for k in range(_list_nodes(trees.rule[tree], _ROOT, nodes)):
            if trees.rule[tree, nodes[k]] == LEAF:
                value = centre + factor * (trees.value[tree, nodes[k]] - centre)
                count, total, squares = count + 1, total + value, squares + value * value
                exponentials += math.exp(value)
    return count, total, squares, exponentials


@kernel
def flatten(trees: Trees, columns: SortedBins, splits: NDArray[np.uint16], jumps: Array) -> float:
    """Write the trees as a list of splits, parents first, and return the constant left over.

    ``splits`` is [split, (minor child, column, cut)]. A row's value is the constant plus the
    ``jumps`` of the minor children that it is in.
    """
    nodes = np.empty(N_NODES, np.int64)
    constant, count = 0.0, 0
    for tree in range(len(trees.rule)):
        rule, value = trees.rule[tree], trees.value[tree]
        constant += value[1]
        for k in range(_list_nodes(rule, _ROOT, nodes)):
            node = nodes[k]
            if rule[node] != LEAF:
                minor = splits[count, 0] = minor_child(rule, node, columns)
                splits[count, 1], splits[count, 2] = divmod(rule[node], N_BINS)
                jumps[count] = value[minor] - value[node]
                count += 1
    return constant
