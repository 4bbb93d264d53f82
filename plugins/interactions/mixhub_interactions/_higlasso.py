"""The hierarchical integrative group lasso (Boss and others 2021).

It minimises loss + lambda1 sum w(b_j) |b_j| + lambda2 sum w(h_jk) |h_jk|, over cubic main effects b
and pair multipliers h, with w(v) = exp(-max|v| / sigma).

A pair's nine coefficients are its own multipliers times the Kronecker product of its parents'
three, so a pair vanishes with either parent. The objective is not convex. The fit is defined by
its route from the empty model: main effects down their grid, and then pairs down theirs.
"""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub import Note
from mixhub.numerics import Array, Folds, IntArray, informative_rows

from ._adjusted import Adjusted
from ._block_descent import block_cost, descend_blocks
from ._descent import Descent
from ._features import FeatureProducts, mains, whitening
from ._grids import descending, finished
from ._model import InteractionModel

if TYPE_CHECKING:
    from collections.abc import Iterator

    from mixhub import Context, MixtureData

    from ._config import HiglassoConfig

# The cubic B-splines without inner knots or intercept, [power, spline].
_SPLINES = np.array([[3.0, 0, 0], [-6, 3, 0], [3, -3, 1]])
# A covariate is a parent of this fixed size, that of a modest standardised effect.
_COVARIATE_EFFECT = 0.2
_SWEEPS = 500
_ROWS_PER_PAIR = 20


class HiglassoFit(Descent[Array]):
    """The fit to the rows that the loss weights. ``state`` holds the constant 1, three parameters
    per exposure (strongest first) and nine per working pair, for an outcome in units of ``unit``.
    """

    max_steps = 30
    _entry: Array | None = None  # The entry penalties, until the fit changes.

    def __init__(self, adjusted: Adjusted, config: HiglassoConfig) -> None:
        data, loss = adjusted.data, adjusted.loss
        features = adjusted.features(degree=3, orient=config.orient)
        count, rows = features.n_exposures, np.count_nonzero(loss.weights)
        maps = np.concatenate([features.spanning(_SPLINES)[:count], features.maps[count:]])
        self.features = attrs.evolve(features, maps=maps * np.sqrt(1 - 1 / rows))
        self.unit, self._rotations, self._mains = 1.0, np.empty((0, 9, 9)), 0
        super().__init__(loss, adjusted.columns, self.features.values(data))
        self.total = loss.weights.sum()
        if config.sigma is None and self.quadratic:
            self.unit = max(np.sqrt(self.null_deviance / self.total), 1e-100)
        self.sigma = float(config.sigma or 1)
        self.tolerance = config.tolerance * self.null_deviance / 2
        self.penalty = self.pair_penalty = np.inf
        # A pair that enters soon outgrows its penalty, so too many leave the fit undetermined.
        self.most_pairs, self.crowded = max(informative_rows(data) // _ROWS_PER_PAIR, 1), False

        # Taking exposures by strength keeps the local minimum free of the columns' order.
        self.strength = np.linalg.norm(self.scores[1 : 1 + 3 * count, 0].reshape(-1, 3), axis=1)
        order = np.argsort(-self.strength, kind="stable")
        rank = np.r_[np.argsort(order), count : len(features.variables)]
        pairs = features.pairs(data)
        swapped = rank[pairs[:, 0]] > rank[pairs[:, 1]]
        self.pairs = np.where(swapped[:, None], pairs[:, ::-1], pairs)
        self._tensors = features.tensor(self.pairs)
        self._whitening = self._whiten_pairs() * np.sqrt(1 - 1 / rows) * self.unit
        self._whitening[self.pairs[:, 1] >= count] *= _COVARIATE_EFFECT
        parameter = np.zeros(len(self.values), dtype=np.int64)
        parameter[features.block(order).ravel()] = 1 + np.arange(3 * count)
        self._parents = parameter[self._tensors]
        self._waiting = np.ones(len(pairs), dtype=bool)

        self._mains = 3 * count
        self._widen(mains(features.block(order)))
        self._factors = np.zeros((3 * count, 3), dtype=np.int64)
        self._factors[:, 0] = 1 + np.arange(3 * count)
        self._starts = 1 + 3 * np.arange(count + 1)
        self.state = np.r_[1.0, np.zeros(3 * count)]
        self._expand()

    def _whiten_pairs(self) -> Array:
        """``[pair, 9, 9]``: maps that orthonormalise each pair's centred products."""
        weighted = self.values * np.sqrt(self.likelihood.weights / self.total)
        means = (weighted @ weighted.T)[self._tensors[:, :, 0], self._tensors[:, :, 1]]
        count, (a, b) = len(self.features.variables), np.triu_indices(3)
        squares = weighted[1:].reshape(count, 3, -1)[:, a]
        squares *= self.values[1:].reshape(count, 3, -1)[:, b]
        squares = squares.reshape(6 * count, -1)
        moments = (squares @ squares.T).reshape(count, 6, count, 6)
        cell = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])
        first, second = np.kron(cell, np.ones((3, 3), dtype=int)), np.tile(cell, (3, 3))
        gram = moments[self.pairs[:, 0], :, self.pairs[:, 1]][:, first, second]
        return whitening(gram - means[:, :, None] * means[:, None])

    def move(self, penalty: float, pair_penalty: float) -> bool:
        """Go downhill at these penalties, scaled as in R's higlasso; say if it converged."""
        unchanged = penalty == self.penalty and not len(self._rotations)
        self.penalty, self.pair_penalty = penalty, pair_penalty
        if unchanged and self.entry_penalties().max(initial=0) <= pair_penalty:
            return self._settled
        return self._minimise(self.tolerance) and self._settled and not self.crowded

    def entry_penalties(self) -> Array:
        """``[pair]``: the pair penalty below which it would enter; 0 if it is already offered."""
        if self._entry is not None:
            return self._entry
        products = self.state[self._parents[:, :, 0]] * self.state[self._parents[:, :, 1]]
        able = np.flatnonzero(products.any(axis=1) & self._waiting)
        tensors, entry = self._tensors[able], np.zeros(len(self.pairs))
        scores = self.scores[tensors[:, :, 0], tensors[:, :, 1]]
        slopes = np.einsum("pi,pij->pj", scores, self._whitening[able]) * products[able]
        entry[able] = np.sqrt(np.einsum("pj,pj->p", slopes, slopes)) * self.unit / self.total
        self._entry = entry
        return entry

    def _score(self) -> None:
        super()._score()
        self._entry = None

    def _admit(self, first: bool) -> bool:
        if self.pair_penalty == np.inf:
            return False
        entry = self.entry_penalties()
        wanted = np.flatnonzero(entry > self.pair_penalty)
        if not len(wanted):
            return False
        room = self.most_pairs - self.state[1 + self._mains :].reshape(-1, 9).any(axis=1).sum()
        if room <= 0:
            self.crowded = True
            return False
        # A few at a time, strongest first: their correlated rivals then often stay out.
        wanted = wanted[np.argsort(-entry[wanted])[: min(room, 2 + len(self._rotations) // 2)]]
        own = len(self.state) + np.arange(9 * len(wanted))
        factors = np.column_stack([own, self._parents[wanted].reshape(-1, 2)])
        self._waiting, self._entry = self._waiting.copy(), None
        self._waiting[wanted] = False
        self._factors = np.concatenate([self._factors, factors])
        self._starts = np.concatenate([self._starts, own[8::9] + 1])
        self._rotations = np.concatenate([self._rotations, self._whitening[wanted]])
        self.state = np.concatenate([self.state, np.zeros(len(own))])
        self._widen(self._tensors[wanted].reshape(-1, 2))
        return True

    def _partners(self) -> IntArray:
        """The constant, and the features that are, or could become, a pair's second parent."""
        wanted = np.ones(len(self.values), dtype=bool)
        wanted[1 : 1 + 3 * self.features.n_exposures] = False
        wanted[self.products[: self._mains, 0]] = self.coefficients[: self._mains] != 0
        wanted[self.products[:, 1]] = True
        return wanted.nonzero()[0]

    def _rotate(self, by_column: Array) -> Array:
        rotated = by_column * self.unit
        if len(self._rotations):
            pairs = by_column[self._mains :]
            blocks = self._rotations.transpose(0, 2, 1) @ pairs.reshape(len(self._rotations), 9, -1)
            rotated[self._mains :] = blocks.reshape(pairs.shape)
        return rotated

    def plain(self, coefficients: Array) -> Array:
        pairs = self._rotations @ coefficients[self._mains :].reshape(-1, 9, 1)
        return np.concatenate([coefficients[: self._mains] * self.unit, pairs.ravel()])

    def _penalties(self) -> Array:
        penalties = np.full(len(self._starts) - 1, self.total * self.pair_penalty / self.unit)
        penalties[: self._mains // 3] = self.total * self.penalty * self.unit
        return penalties

    def _propose(self, gram: Array, score: Array) -> tuple[Array, Array]:
        state = self.state.copy()
        blocks = self._factors, self._starts, self._penalties(), self.sigma
        self._settled = descend_blocks(gram, score, *blocks, state, self.tolerance, _SWEEPS)
        return state, state[self._factors].prod(axis=1)

    def _cost(self, state: Array) -> float:
        return block_cost(self._starts, self._penalties(), self.sigma, state)


def _grid(top: float, fixed: float | None, config: HiglassoConfig) -> Array:
    """The grid from ``top`` down, or its part that leads to a ``fixed`` penalty."""
    grid = descending(max(top, 1e-100) * (1 + 1e-9), config.n_penalties, config.penalty_ratio)
    return grid if fixed is None else np.r_[grid[grid > fixed], fixed]


def _cross_validate(
    adjusted: Adjusted, labels: IntArray, grids: tuple[Array, Array], config: HiglassoConfig
) -> Array:
    """Mean held-out deviance ``[penalty, pair penalty]``; NaN where it was not a candidate."""
    penalties, pair_penalties = grids
    folds = Folds(adjusted.loss, labels)
    fits = [HiglassoFit(adjusted.within(rows), config) for rows in folds.training]
    first = 0 if config.pair_penalty is None else len(pair_penalties) - 1
    if config.pair_penalty is None:  # The first admits no pair in the whole data; nor in a fold.
        pair_penalties = np.r_[np.inf, pair_penalties[1:]]

    def stop(deviances: Array) -> bool:
        return finished(deviances, adjusted.loss, config.n_penalties, config.early_stop)

    def predictions(penalty: float) -> Iterator[list[Array]]:
        branches = [copy.copy(fit) for fit in fits]
        for column, pair_penalty in enumerate(pair_penalties):
            settled = [branch.move(penalty, pair_penalty) for branch in branches]
            if column >= first:
                yield [branch.eta for branch in branches]
                if not all(settled):
                    return

    table, best_by_row = np.full((len(penalties), len(pair_penalties)), np.nan), []
    for row, penalty in enumerate(penalties):
        for fit in fits:
            fit.move(penalty, np.inf)
        if config.penalty not in (None, penalty):
            continue
        deviances = folds.follow(predictions(penalty), lambda so_far: stop(so_far.mean)).mean
        table[row, first : first + len(deviances)] = deviances
        best_by_row.append(deviances.min())
        if stop(np.array(best_by_row)):
            break
    return table


def fit_higlasso(data: MixtureData, config: HiglassoConfig, context: Context) -> InteractionModel:
    adjusted = Adjusted.of(data, config.covariate_pairs, config.ties)
    path = HiglassoFit(adjusted, config)
    penalties = _grid(path.strength.max() / path.total, config.penalty, config)
    additive: list[HiglassoFit] = []

    def without_pairs(row: int) -> HiglassoFit:
        for penalty in penalties[len(additive) : row + 1]:
            path.move(penalty, np.inf)
            additive.append(copy.copy(path))
        return additive[row]

    usual = range(min(config.n_penalties, len(penalties)))
    top = max(without_pairs(row).entry_penalties().max(initial=0) for row in usual)
    pair_penalties = _grid(top, config.pair_penalty, config)

    row, column, extras = len(penalties) - 1, len(pair_penalties) - 1, {}
    if config.penalty is None or config.pair_penalty is None:
        grids = penalties, pair_penalties
        table = _cross_validate(adjusted, context.folds(config.folds), grids, config)
        row, column = divmod(int(np.nanargmin(table)), len(pair_penalties))
        extras = {
            "higlasso_penalty": ("higlasso_step", penalties),
            "higlasso_pair_penalty": ("higlasso_pair_step", pair_penalties),
            "higlasso_deviance": (("higlasso_step", "higlasso_pair_step"), table),
            "higlasso_step": np.arange(len(penalties)),
            "higlasso_pair_step": np.arange(len(pair_penalties)),
        }
    fit = without_pairs(row)
    converged = fit.move(penalties[row], np.inf)
    for pair_penalty in pair_penalties[int(config.pair_penalty is None) : column + 1]:
        converged = fit.move(penalties[row], pair_penalty)

    crowding = (
        f"These data can carry {fit.most_pairs} pairs, and more would have entered. "
        "Raise pair_penalty."
    )
    products, slopes = fit.kept()
    return adjusted.model(
        FeatureProducts.among(fit.features, products),
        np.r_[fit.free, slopes],
        extras={"penalty": penalties[row], "pair_penalty": pair_penalties[column], **extras},
        converged=converged,
        notes=(Note(crowding, "caution"),) if fit.crowded else (),
    )
