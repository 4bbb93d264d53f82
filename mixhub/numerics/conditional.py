"""The conditional likelihood of matched sets (Breslow and Day 1980).

Given that m of a set's members are cases, the chance that they are these m is

    exp(sum of their eta) / the sum of the same over every m members.

With one case that is Cox's partial likelihood in a stratum. With several, the sum comes from a
recursion over the members (Gail, Lubin and Rubinstein 1981), in time linear in the sets.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np

from mixhub.contract.arrays import Array, IntArray
from mixhub.numerics.compiled import kernel
from mixhub.numerics.cox import CoxLikelihood
from mixhub.numerics.likelihoods import Likelihood

if TYPE_CHECKING:
    from collections.abc import Callable

    from mixhub.numerics.likelihoods import Expansion


def within_sets(columns: Array, sets: IntArray, weights: Array | float = 1.0) -> Array:
    """``[row, column]`` less each set's weighted mean; exactly zero where a set has one value."""
    member = np.empty(sets.max() + 1, dtype=np.int64)
    member[sets] = np.arange(len(sets))
    centred = columns - columns[member[sets]]
    size = np.bincount(sets, weights * np.ones(len(sets))).clip(1e-300)
    for column in centred.T:
        column -= (np.bincount(sets, weights * column) / size)[sets]
    return centred


def conditional_likelihood(cases: Array, weights: Array, sets: IntArray) -> MatchedLikelihood:
    """``weights [row]`` are the same throughout a set."""
    one_each = np.bincount(sets, cases).max() <= 1
    chosen = MatchedLikelihood if one_each else SeveralCasesLikelihood
    return chosen.of_times(np.ones(len(sets)), cases, weights, strata=sets)


@attrs.frozen(eq=False)
class MatchedLikelihood(CoxLikelihood):
    """Each set is a stratum, with one event time."""

    firth_weight = 1


class _Moments(NamedTuple):
    """Of y, the indicators of a set's cases, and of S, the sum of their rows of a design."""

    loss: float
    chance: Array  # [row]: E[y]
    first: Array  # [row, column]: E[y S]
    second: Array  # [row]: E[y |S|^2]


@attrs.frozen(eq=False)
class SeveralCasesLikelihood(MatchedLikelihood):
    """Exact in every method below. Its ``state`` holds Efron's approximation, for compiled code."""

    @property
    def _set(self) -> IntArray:
        """``[row]``: numbered from 1 among the sets that have a case, and otherwise 0."""
        return np.where(self.state.first < self.state.stop, self.state.stop, 0)

    def _totals(self, values: Array) -> Array:
        """``[row]``: the sum over its set."""
        return np.bincount(self._set, values)[self._set]

    def _moments(self, eta: Array, design: Array) -> _Moments:
        order, edges = np.argsort(self._set, kind="stable"), np.cumsum(np.bincount(self._set))
        given = np.ascontiguousarray(eta, float), np.ascontiguousarray(design, float)
        return _Moments(*_moments(*given, self.state.outcome, self.weights, order, edges))

    def _centred(self, eta: Array, design: Array) -> Array:
        """``design``, shifted within each set so that S has mean zero."""
        return within_sets(design, self._set, self._moments(eta, design[:, :0]).chance)

    def _hessian_times(self, eta: Array, design: Array) -> Array:
        return self.weights[:, None] * self._moments(eta, self._centred(eta, design)).first

    def saturated_loss(self) -> float:
        return 0.0

    def derivatives(self, eta: Array) -> tuple[float, Array, Array]:
        loss, chance, _, _ = self._moments(eta, np.empty((len(eta), 0)))
        return loss, self.weights * (chance - self.state.outcome), self.weights * chance

    def information(self, eta: Array, design: Array, curvature: Array | None = None) -> Array:
        product = design.T @ self._hessian_times(eta, design)
        return (product + product.T) / 2

    def expansion(self, eta: Array, design: Array) -> Expansion:
        return Likelihood.expansion(self, eta, design)

    def hessian_product(self, eta: Array) -> Callable[[Array], Array]:
        return lambda change: self._hessian_times(eta, change[:, None])[:, 0]

    def trace_gradient(self, eta: Array, design: Array) -> Array:
        _, chance, _, second = self._moments(eta, self._centred(eta, design))
        spread = self._totals(second) / self._totals(self.state.outcome).clip(1)
        return self.weights * (second - chance * spread)

    def scores(self, eta: Array, design: Array) -> Array:
        return self._centred(eta, design) * -self.derivatives(eta)[1][:, None]


# statsmodels' ConditionalLogit recurses in Python for each set, and has no weights or penalty.
@kernel
def _moments(
    eta: Array, design: Array, cases: Array, weights: Array, order: IntArray, edges: IntArray
) -> tuple[float, Array, Array, Array]:
    """The rows of set k are ``order[edges[k]:edges[k + 1]]``.

    Members are taken as independent draws, given their count. Sums are then of probabilities, which
    cannot overflow. Each member's moments join those of the members before it and after it.
    """
    columns = design.shape[1]
    loss, chance = 0.0, np.zeros(len(eta))
    first, second = np.zeros((len(eta), columns)), np.zeros(len(eta))
    for k in range(len(edges) - 1):
        rows = order[edges[k] : edges[k + 1]]
        size, count = len(rows), int(cases[rows].sum())
        if count == size or weights[rows[0]] == 0:
            chance[rows] = cases[rows]
            continue
        logit = _levelled(eta[rows], count)
        before = _running(logit, design, rows, count)
        after = _running(logit[::-1].copy(), design, rows[::-1].copy(), count)
        total = before[size, count, 0]
        loss += weights[rows[0]] * math.log(total)
        for i in range(size):
            row, x = rows[i], logit[i]
            loss += weights[row] * (max(x, 0.0) + math.log1p(math.exp(-abs(x))) - cases[row] * x)
            share = 1 / (1 + math.exp(-x)) / total
            for j in range(count):
                early, late = before[i, j], after[size - 1 - i, count - 1 - j]
                both = early[0] * late[0]
                square = early[1] * late[0] + early[0] * late[1]
                for c in range(columns):
                    own, others = design[row, c], early[2 + c] * late[0] + early[0] * late[2 + c]
                    square += 2 * early[2 + c] * late[2 + c] + own * (2 * others + own * both)
                    first[row, c] += share * (others + own * both)
                chance[row] += share * both
                second[row] += share * square
    return loss, chance, first, second


@kernel
def _levelled(eta: Array, count: int) -> Array:
    """``eta`` less a constant, as log odds under which about ``count`` members are cases."""
    odds = math.log(count / (len(eta) - count))
    low, high, level = eta.min() - odds, eta.max() - odds, eta.mean() - odds
    for _ in range(60):
        excess = -float(count)
        for each in eta:
            excess += 1 / (1 + math.exp(level - each))
        if abs(excess) < 0.9:
            break
        low, high = (level, high) if excess > 0 else (low, level)
        level = (low + high) / 2
    return eta - level


@kernel
def _running(logit: Array, design: Array, rows: IntArray, count: int) -> Array:
    """``[i, j, moment]``: over the ways that the first i members hold j cases, the sums of the
    chance, and of the chance times |S|^2 and times each column of S."""
    columns = design.shape[1]
    sums = np.zeros((len(rows) + 1, count + 1, 2 + columns))
    sums[0, 0, 0] = 1.0
    for i in range(len(rows)):
        case, control = 1 / (1 + math.exp(-logit[i])), 1 / (1 + math.exp(logit[i]))
        for j in range(min(i + 1, count) + 1):
            for c in range(2 + columns):
                sums[i + 1, j, c] = control * sums[i, j, c]
            if j == 0:
                continue
            chance, square = sums[i, j - 1, 0], sums[i, j - 1, 1]
            for c in range(columns):
                own, others = design[rows[i], c], sums[i, j - 1, 2 + c]
                square += own * (2 * others + own * chance)
                sums[i + 1, j, 2 + c] += case * (others + own * chance)
            sums[i + 1, j, 0] += case * chance
            sums[i + 1, j, 1] += case * square
    return sums
