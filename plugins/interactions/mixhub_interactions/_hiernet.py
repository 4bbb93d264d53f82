"""The lasso for hierarchical interactions (Bien, Taylor and Tibshirani 2013).

For main effects b and products T, it minimises loss + lambda (sum |b_j| + sum |T_jk| / 2), with
sum_k |T_jk| <= |b_j| in its convex relaxation.

That constraint, that an exposure's pairs add up to no more than its main effect, describes a cone.
The cone's edges are a main effect alone, and one unit of a product with one unit of the parents
that heredity demands. Every feasible model is a nonnegative mixture of these atoms and the penalty
is linear in the mixture, so weak and strong heredity are the same problem with different atoms.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np

from mixhub.numerics import Array, IntArray, Mask, Tuning, mix_atoms, tune

from ._adjusted import Adjusted
from ._descent import Descent
from ._features import FeatureProducts, Features, mains
from ._grids import descending, finished
from ._model import InteractionModel

if TYPE_CHECKING:
    from collections.abc import Iterator

    from mixhub import Context, MixtureData

    from ._config import HiernetConfig

# Shares of the covariates-only deviance. A step that gains this little leaves far less to gain.
_ROUGH, _EXACT = 1e-4, 1e-15


class Atoms(NamedTuple):
    """``columns [atom, 3]`` index ``products``; an unused slot has size 0."""

    products: IntArray  # [column, 2]
    columns: IntArray
    sizes: Array
    costs: Array  # [atom], per unit of penalty

    @classmethod
    def of(cls, features: Features, pairs: IntArray, config: HiernetConfig) -> Atoms:
        count = features.n_exposures
        each = np.arange(count)
        squares = np.column_stack([each, each])[: count if config.squares else 0]
        square = count + np.arange(len(squares))
        pair = count + len(squares) + np.arange(len(pairs))
        first, second = pairs.T
        # A covariate is always in the model, so only the exposure pays for their pair.
        both, one = second < count, second >= count
        kinds: list[tuple[tuple[IntArray, ...], tuple[float, ...], float]] = [
            ((each, each, each), (1, 0, 0), 1),
            ((square, squares[:, 0], square), (1, 1, 0), 2),
        ]
        if config.heredity == "strong":
            kinds.append(((pair[both], first[both], second[both]), (1, 1, 1), 3))
            kinds.append(((pair[one], first[one], pair[one]), (1, 1, 0), 2))
        else:
            kinds.append(((pair, first, pair), (0.5, 1, 0), 1.5))
            kinds.append(((pair[both], second[both], pair[both]), (0.5, 1, 0), 1.5))
        slots, sizes, costs = zip(*kinds, strict=True)
        repeats = [len(slot[0]) for slot in slots]
        return cls(
            np.vstack([mains(each + 1), squares + 1, pairs + 1]),
            np.vstack([np.column_stack(slot) for slot in slots]),
            np.repeat(np.array(sizes, dtype=float), repeats, axis=0),
            np.repeat(np.array(costs, dtype=float), repeats),
        )


class Mixture(NamedTuple):
    active: IntArray  # [active]: positions among the atoms on offer
    signed: Array  # [active, 3]
    amounts: Array  # [active]


class HiernetFit(Descent[Mixture]):
    """The fit to the rows that the loss weights, standardised by those rows alone."""

    def __init__(self, adjusted: Adjusted, atoms: Atoms) -> None:
        loss, features = adjusted.loss, adjusted.features(degree=1)
        unbiased = np.sqrt(1 - 1 / np.count_nonzero(loss.weights))
        self.features = attrs.evolve(features, maps=features.maps * unbiased)
        super().__init__(loss, adjusted.columns, self.features.values(adjusted.data))
        self.atoms, self.penalty = atoms, np.inf
        self._cells = (atoms.products @ [len(self.values), 1])[atoms.columns].T.copy()
        self._value = (atoms.sizes / atoms.costs[:, None]).T.copy()
        self._waiting = np.ones(len(atoms.costs), dtype=bool)
        self._position = np.full(len(atoms.products), -1)
        self._offered = np.empty(0, dtype=np.int64)
        self._offer(np.arange(features.n_exposures))
        self.state = Mixture(np.empty(0, dtype=np.int64), np.empty((0, 3)), np.empty(0))
        self._expand()

    def entry_penalties(self) -> Array:
        """``[atom]``: the penalty below which adding it would pay."""
        return np.einsum("sa,sa->a", np.abs(self.scores).take(self._cells), self._value)

    def move(self, penalty: float, tolerance: float) -> bool:
        self.penalty = penalty
        return self._minimise(tolerance * self.null_deviance)

    def _admit(self, first: bool) -> bool:
        entry = self.entry_penalties() * self._waiting
        if not first and entry.max() <= self.penalty:
            return False
        # Taking in the near misses saves widening again; the cap keeps a first guess modest.
        wanted = np.flatnonzero(entry > 0.9 * self.penalty)
        most = max(100, 2 * len(self.state.active))
        if len(wanted) > most:
            wanted = wanted[np.argpartition(-entry[wanted], most)[:most]]
        if len(wanted):
            self._offer(wanted)
        return len(wanted) > 0

    def _offer(self, wanted: IntArray) -> None:
        """Bring in these atoms' products, and offer every atom that they complete."""
        atoms, new = self.atoms, np.zeros(len(self._position), dtype=bool)
        new[atoms.columns[wanted, 0]] = True
        added = np.flatnonzero(new & (self._position < 0))
        self._position[added] = len(self.products) + np.arange(len(added))
        self._widen(atoms.products[added])
        completed = np.flatnonzero(new[atoms.columns[:, 0]] & self._waiting)
        self._waiting[completed] = False
        self._offered = offered = np.concatenate([self._offered, completed])
        self._columns = self._position[atoms.columns[offered]]
        self._sizes, self._costs = atoms.sizes[offered], atoms.costs[offered]

    def _propose(self, gram: Array, score: Array) -> tuple[Mixture, Array]:
        capacity, count = min(len(score), len(self.eta)) + 2, len(self.state.active)
        room = Mixture(np.empty(capacity, np.int64), np.empty((capacity, 3)), np.empty(capacity))
        for into, held in zip(room, self.state, strict=True):
            into[:count] = held
        costs, tolerance = self.penalty * self._costs, 1e-8 * self.penalty
        atoms = self._columns, self._sizes, costs
        count = mix_atoms(gram, score, atoms, (*room,), count, tolerance)
        active, signed, amounts = (part[:count] for part in room)
        parts = (signed * amounts[:, None]).ravel()
        coefficients = np.bincount(self._columns[active].ravel(), parts, len(score))
        return Mixture(active, signed, amounts), coefficients

    def _cost(self, state: Mixture) -> float:
        return self.penalty * float(self._costs[state.active] @ state.amounts)


def _grid(fit: HiernetFit, config: HiernetConfig) -> Array:
    """hierNet's grid from the largest main-effect score, extended up to the empty model."""
    entry = fit.entry_penalties().clip(1e-100)
    top = entry[: fit.features.n_exposures].max()
    step = np.log(config.penalty_ratio) / (config.n_penalties - 1)
    above = min(int(np.ceil(np.log(top / entry.max()) / step - 1e-9)), config.n_penalties)
    return descending(top, config.n_penalties, config.penalty_ratio, above)


def fit_hiernet(data: MixtureData, config: HiernetConfig, context: Context) -> InteractionModel:
    adjusted = Adjusted.of(data, config.covariate_pairs, config.ties)
    layout = adjusted.features(degree=1)
    atoms = Atoms.of(layout, layout.pairs(data), config)
    fit = HiernetFit(adjusted, atoms)
    grid, extras = _grid(fit, config), {}

    def path(training: Mask) -> Iterator[Array]:
        fold = HiernetFit(adjusted.within(training), atoms)
        for candidate in grid:
            fold.move(candidate, _ROUGH)
            yield fold.eta

    def stop(tuning: Tuning) -> bool:
        usual = len(grid) - config.n_penalties + 1
        return finished(tuning.mean, adjusted.loss, usual, config.early_stop)

    if (penalty := config.penalty) is None:
        tuning = tune(path, adjusted.loss, context.folds(config.folds), stop)
        penalty = float(grid[tuning.choose(config.rule)])
        extras = {
            "hiernet_penalty": ("hiernet_step", grid[: len(tuning.mean)]),
            "hiernet_deviance": ("hiernet_step", tuning.mean),
            "hiernet_deviance_se": ("hiernet_step", tuning.se),
            "hiernet_step": np.arange(len(tuning.mean)),
        }
    for candidate in grid[grid > penalty][::2]:
        fit.move(candidate, _ROUGH)
    converged = fit.move(penalty, _EXACT)

    # Report the centred exposures in their own units.
    products, slopes = fit.kept()
    per_unit = np.r_[1, fit.features.maps[:, 0, 0] / layout.span]
    slopes = slopes * per_unit[products].prod(axis=1)
    in_units = attrs.evolve(layout, maps=layout.span[:, None, None])
    kept, extras = FeatureProducts.among(in_units, products), {"penalty": penalty, **extras}
    return adjusted.model(kept, np.r_[fit.free, slopes], extras=extras, converged=converged)
