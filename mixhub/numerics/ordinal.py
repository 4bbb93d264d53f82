"""Proportional odds (McCullagh 1980): logit P(level > k) = eta - threshold_k.

One threshold is held at zero, so that ``eta``, with its intercept, is the log odds of lying above
that cut. The others are profiled out, as Cox's baseline is, and a solver sees a loss in ``eta``
alone. If they follow the coefficients b by P = d(thresholds) / db, the exact information is

    X' diag(curvature) X - P' A P

for the thresholds' own information A, and a row's score gains its thresholds' score times P.

A row of level k lies between thresholds t[k] and t[k + 1], the outermost being infinite. With
u = expit(t[k + 1] - eta) and v = expit(t[k] - eta), its chance u - v factors as

    u * (1 - v) * (1 - exp(t[k] - t[k + 1]))

which is two logistic rows and a term that keeps the thresholds in order.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple, Self

import attrs
import numpy as np
from scipy import sparse, special

from mixhub.numerics.compiled import kernel
from mixhub.numerics.likelihood_kernels import ORDINAL, State
from mixhub.numerics.likelihoods import Likelihood, _dots, _floats
from mixhub.numerics.linear import root, solve

if TYPE_CHECKING:
    from collections.abc import Callable

    from mixhub.contract.arrays import Array, IntArray

_LARGEST_ETA = 300.0  # Keeps every product of odds finite.
_SETTLED = 1e-6  # Newton's last step squares this.


@kernel
def _best_thresholds(state: State, eta: Array, odds: Array) -> Array:
    """``[level + 1]``, by Newton's method. Fills ``odds [row]`` with ``exp(eta)``.

    Compiled solvers need these at every evaluation of the loss, so ``descend`` cannot find them.
    """
    level, weights, totals, anchor = state.first, state.weights, state.event_weight, state.stop[0]
    count, whole, below = len(totals), 0.0, 0.0
    for i in range(len(eta)):
        odds[i] = math.exp(min(max(eta[i], -_LARGEST_ETA), _LARGEST_ETA))
    for k in range(count):
        whole += totals[k]
    cut, rise, fall = np.empty(count + 1), np.empty(count + 1), np.empty(count + 1)
    move, diagonal, beside = np.empty(count + 1), np.empty(count + 1), np.empty(count + 1)
    cut[0], cut[count] = -np.inf, np.inf
    for k in range(1, count):
        below += totals[k - 1]
        cut[k] = math.log(below / (whole - below))
    origin = cut[anchor]
    for k in range(1, count):
        cut[k] -= origin
    for _ in range(200 if count > 2 else 0):
        for k in range(count + 1):
            rise[k], fall[k] = math.exp(cut[k]), math.exp(-cut[k])
            move[k] = diagonal[k] = beside[k] = 0.0
        for i in range(len(eta)):
            k, weight = level[i], weights[i]
            under, over = 1 / (1 + odds[i] * fall[k + 1]), odds[i] / (odds[i] + rise[k])
            move[k + 1] += weight * (1 - under)
            move[k] -= weight * (1 - over)
            diagonal[k + 1] += weight * under * (1 - under)
            diagonal[k] += weight * over * (1 - over)
        for k in range(1, count - 1):
            push = 1 / math.expm1(cut[k + 1] - cut[k])
            stiffness = totals[k] * push * (1 + push)
            move[k + 1] += totals[k] * push
            move[k] -= totals[k] * push
            diagonal[k + 1] += stiffness
            diagonal[k] += stiffness
            beside[k] = -stiffness
        # The Hessian is tridiagonal, and the anchor's row is replaced by "do not move".
        move[anchor], diagonal[anchor], beside[anchor], beside[anchor - 1] = 0.0, 1.0, 0.0, 0.0
        move[0] = move[count] = 0.0
        for k in range(2, count):
            factor = beside[k - 1] / (diagonal[k - 1] + 1e-300)
            diagonal[k] -= factor * beside[k - 1]
            move[k] -= factor * move[k - 1]
        longest = 0.0
        for k in range(count - 1, 0, -1):
            move[k] = (move[k] - beside[k] * move[k + 1]) / (diagonal[k] + 1e-300)
            longest = max(longest, abs(move[k]))
        # A logistic loss falls along any Newton step of at most 1. No gap may more than halve.
        for k in range(1, count - 1):
            longest = max(longest, 2 * (move[k] - move[k + 1]) / (cut[k + 1] - cut[k]))
        for k in range(1, count):
            cut[k] += move[k] / max(longest, 1.0)
        if longest < _SETTLED:
            break
    return cut


@kernel
def ordinal_derivatives(state: State, eta: Array, gradient: Array, curvature: Array) -> float:
    """The loss, filling its gradient and its curvature at fixed thresholds, an upper bound."""
    level, weights, totals, odds = state.first, state.weights, state.event_weight, curvature
    cut = _best_thresholds(state, eta, odds)
    rise, fall, loss = np.empty(len(cut)), np.empty(len(cut)), 0.0
    for k in range(len(cut)):
        rise[k], fall[k] = math.exp(cut[k]), math.exp(-cut[k])
    for k in range(1, len(totals) - 1):
        loss -= totals[k] * math.log(-math.expm1(cut[k] - cut[k + 1]))
    for i in range(len(eta)):
        above, below = odds[i] * fall[level[i] + 1], rise[level[i]] / odds[i]
        under, over = 1 / (1 + above), 1 / (1 + below)
        loss -= weights[i] * math.log(under * over)
        gradient[i] = weights[i] * (above * under - below * over)
        curvature[i] = weights[i] * (above * under * under + below * over * over)
    return loss


class Cuts(NamedTuple):
    """The best ``thresholds [cut]`` at some ``eta``, the two infinite ones included.

    ``[row, 2]`` arrays are for the cuts below and above each row.
    """

    thresholds: Array
    free: IntArray  # The cuts that are estimated.
    of_row: IntArray  # [row, 2]
    under: Array  # [row, 2]: the chance of lying under that cut
    density: Array  # [row, 2], weighted
    push: Array  # [level]: how hard each of its rows pushes the level's cuts apart
    information: Array  # [cut, cut]

    def by_cut(self, values: Array) -> sparse.csc_array:
        """``[cut, row]`` from ``values [row, 2]``."""
        starts, shape = np.arange(0, values.size + 1, 2), (len(self.thresholds), len(values))
        return sparse.csc_array((values.ravel(), self.of_row.ravel(), starts), shape)

    def solved(self, right: Array) -> Array:
        """``A^-1 right`` for the free cuts, and zero for the others."""
        found = np.zeros_like(right)
        found[self.free] = solve(self.information[np.ix_(self.free, self.free)], right[self.free])
        return found

    def following(self, design: Array) -> Array:
        """``P [cut, column]``."""
        return self.solved(self.by_cut(self.density) @ design)


@attrs.frozen(eq=False)
class OrdinalLikelihood(Likelihood):
    """``eta`` is the log odds of a level above ``reference``. An empty level has no cut."""

    kind = "ordinal"
    code = ORDINAL
    link = "logit"
    separable = True
    profiled = True
    firth_weight = 1
    _kernel = staticmethod(ordinal_derivatives)

    reference: int
    present: IntArray  # The levels that have weight.

    @classmethod
    def of_levels(cls, levels: Array, reference: int, weights: Array) -> OrdinalLikelihood:
        """From ``levels [row]`` numbered from 0."""
        state = Likelihood.of("binary", levels, weights).state._replace(code=cls.code)
        return cls(state, reference, state.first).reweighted(weights)

    def reweighted(self, weights: Array) -> Self:
        levels = self.state.outcome.astype(np.int64)
        totals = np.bincount(levels, weights)
        present = np.flatnonzero(totals)
        anchor = min(np.searchsorted(present, self.reference, "right"), len(present) - 1)
        state = self.state._replace(
            weights=_floats(weights),
            first=(np.cumsum(totals > 0) - 1).clip(0)[levels],
            stop=np.array([max(anchor, 1)], dtype=np.int64),
            event_weight=totals[present],
        )
        return attrs.evolve(self, state=state, present=present)

    def null_intercept(self) -> float:
        totals = self.state.event_weight
        above = totals[self.state.stop[0] :].sum() / totals.sum()
        return float(special.logit(np.clip(above, 1e-10, 1 - 1e-10)))

    def cuts(self, eta: Array) -> Cuts:
        level, totals, anchor = self.state.first, self.state.event_weight, self.state.stop[0]
        thresholds = _best_thresholds(self.state, _floats(eta), np.empty(len(eta)))
        of_row = level[:, None] + np.arange(2)
        under = special.expit(thresholds[of_row] - eta[:, None])
        density = self.weights[:, None] * under * (1 - under)
        push, gaps = 1 / np.expm1(np.diff(thresholds)), np.diff(np.eye(len(thresholds)), axis=0)
        information = np.diag(np.bincount(of_row.ravel(), density.ravel(), len(thresholds)))
        information += (gaps.T * (totals * push * (1 + push))) @ gaps
        inner = np.arange(1, len(totals))
        return Cuts(thresholds, inner[inner != anchor], of_row, under, density, push, information)

    def threshold_scores(self, cuts: Cuts) -> sparse.csc_array:
        """``[cut, row]``: each row's weighted contribution to the thresholds' scores."""
        push = cuts.push[self.state.first]
        by_side = np.column_stack([-cuts.under[:, 0] - push, 1 - cuts.under[:, 1] + push])
        return cuts.by_cut(self.weights[:, None] * by_side)

    def risk_set_means(self, eta: Array, design: Array) -> Array:
        cuts = self.cuts(eta)
        own = cuts.information[np.ix_(cuts.free, cuts.free)]
        return root(own) @ cuts.following(design)[cuts.free]

    def hessian_product(self, eta: Array) -> Callable[[Array], Array]:
        cuts = self.cuts(eta)

        def times(change: Array) -> Array:
            return _dots(cuts.density, change[:, None] - cuts.following(change)[cuts.of_row])

        return times

    def scores(self, eta: Array, design: Array) -> Array:
        cuts = self.cuts(eta)
        return super().scores(eta, design) + self.threshold_scores(cuts).T @ cuts.following(design)

    def trace_gradient(self, eta: Array, design: Array) -> Array:
        # The trace is a sum of squares that P minimises, so P's own change adds nothing.
        cuts = self.cuts(eta)
        following, push = cuts.following(design), cuts.push
        crossed = np.take_along_axis(design @ following.T, cuts.of_row, axis=1)
        squares = _dots(design, design)[:, None] + _dots(following, following)[cuts.of_row]
        by_side = cuts.density * (1 - 2 * cuts.under) * (squares - 2 * crossed)
        by_gap = (np.diff(following, axis=0) ** 2).sum(axis=1)
        by_gap *= -self.state.event_weight * push * (1 + push) * (1 + 2 * push)
        by_cut = cuts.by_cut(by_side).sum(axis=1) - np.diff(by_gap, prepend=0, append=0)
        return _dots(cuts.density, cuts.solved(by_cut)[cuts.of_row]) - by_side.sum(axis=1)

    def deviance_under(self, training: Likelihood, fitted: Array, eta: Array) -> float:
        """At ``eta``, under the thresholds that suit other rows at their ``fitted`` values. It is
        NaN if those lack one of these levels."""
        assert isinstance(training, OrdinalLikelihood)
        if not np.isin(self.state.outcome, training.present).all():
            return np.nan
        level = np.searchsorted(training.present, self.state.outcome)
        thresholds = training.cuts(fitted).thresholds
        lower, upper = thresholds[level], thresholds[level + 1]
        log_chance = special.log_expit(upper - eta) + special.log_expit(eta - lower)
        return float(-2 * self.weights @ (log_chance + np.log(-np.expm1(lower - upper))))
