"""The candidate terms. Every column is a product of up to three features."""

import itertools
from collections.abc import Iterator

import attrs
import numpy as np

from mixhub import MixtureData, Rows
from mixhub.numerics import Array, IntArray, Mask, PairedColumns, require_size
from mixhub_spike_slab._features import CLIPPED, CURVES, LINE, Features

LINEAR, CURVE, PAIR, CURVED_PAIR, TRIPLE, TIME = range(6)
KINDS = ("linear", "curve", "pair", "curved pair", "triple", "time")
_ROWS_AT_ONCE = 4000
_NONE = np.arange(0)


@attrs.frozen(eq=False)
class Columns:
    """Products of the features at ``factors [column, 3]``, less ``center``. -1 is no factor."""

    features: Features
    factors: IntArray
    center: Array

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"term {k + 1}" for k in range(len(self.factors)))

    def __call__(self, rows: Rows, before: Array | None = None) -> Array:
        """``[row, column]``, after any columns that come ``before``."""
        require_size(len(rows), len(self.factors))
        before = np.empty((len(rows), 0)) if before is None else before
        design = np.empty((before.shape[1] + len(self.factors), len(rows)))
        design[: before.shape[1]], columns = before.T, design[before.shape[1] :]
        single, (first, second, third) = self._single, self._places[1].T
        for part, made in self._features(rows):
            columns[single, part] = made[first[single]]
            for c in np.flatnonzero(~single).tolist():
                np.multiply(made[first[c]], made[second[c]], out=columns[c, part])
                if third[c]:
                    columns[c, part] *= made[third[c]]
        if self.center.any():
            columns -= self.center[:, None]
        return design.T

    def combine(self, rows: Rows, coefficients: Array) -> Array:
        """``self(rows) @ coefficients``, without making the columns."""
        single, (wanted, places) = self._single, self._places
        lone = np.bincount(places[single, 0], coefficients[single], len(wanted))
        left, right, cell = self._products
        table = np.bincount(cell, coefficients[~single], len(left) * len(right))
        table = table.reshape(len(left), len(right))
        combined = np.full(len(rows), -self.center @ coefficients)
        for part, made in self._features(rows):
            products = table @ made[right] * made[left[:, 0]] * made[left[:, 1]]
            combined[part] += lone @ made + products.sum(axis=0)
        return combined

    def totals(self, rows: Rows, values: Array, timed: Mask) -> Array:
        """``values[0] @ self(rows)``, without making the columns. The ``timed`` ones, which are
        never products, take ``values[1]``."""
        single, (wanted, places) = self._single, self._places
        left, right, cell = self._products
        lone, table = np.zeros((2, len(wanted))), np.zeros((len(left), len(right)))
        for part, made in self._features(rows):
            lone += values[:, part] @ made.T
            table += (values[0, part] * made[left[:, 0]] * made[left[:, 1]]) @ made[right].T
        totals = lone[timed.astype(int), places[:, 0]]
        totals[~single] = table.ravel()[cell]
        return totals - lone[timed.astype(int), 0] * self.center

    @property
    def _single(self) -> Mask:
        return self.factors[:, 1] < 0

    @property
    def _places(self) -> tuple[IntArray, IntArray]:
        """The features in use, of which the first is 1, and ``factors`` as places among them."""
        wanted, places = np.unique(np.r_[-1, self.factors.ravel()], return_inverse=True)
        return wanted, places[1:].reshape(-1, 3)

    @property
    def _products(self) -> tuple[IntArray, IntArray, IntArray]:
        """The products as cells of a table, so that a sum over them is one of matrices. Its rows
        are their first and third factors ``[row, 2]``, and its columns their second."""
        places = self._places[1][~self._single]
        left, row = np.unique(places[:, ::2], axis=0, return_inverse=True)
        right, column = np.unique(places[:, 1], return_inverse=True)
        return left, right, row.ravel() * len(right) + column

    def _features(self, rows: Rows) -> Iterator[tuple[slice, Array]]:
        """A few rows at a time, with the features in use."""
        wanted = self._places[0]
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            yield part, self.features(rows.exposures[part], wanted)

    def take(self, index: IntArray) -> "Columns":
        return Columns(self.features, self.factors[index], self.center[index])


@attrs.frozen(eq=False)
class Dictionary:
    """Terms, each a run of columns ``start[term] : start[term + 1]`` that enter together.

    They are in the order of ``KINDS``. ``members [term, 3]`` are their exposures, as positions
    among those of the features, padded with -1.
    """

    columns: Columns
    kind: IntArray
    members: IntArray
    start: IntArray

    @property
    def exposures(self) -> IntArray:
        """The positions in the data of the exposures that have terms."""
        return self.columns.features.exposures

    @property
    def term_of(self) -> IntArray:
        """``[column]``."""
        return np.repeat(np.arange(len(self.kind)), np.diff(self.start))

    @property
    def timed(self) -> Mask:
        """``[column]``: whether it is multiplied by the clock."""
        return self.kind[self.term_of] == TIME

    @property
    def membership(self) -> Mask:
        """``[exposure, term]``."""
        member = np.zeros((len(self.exposures) + 1, len(self.kind)), bool)  # The last is padding.
        member[self.members.T, np.arange(len(self.kind))] = True
        return member[:-1]

    def paired(self, rows: Rows, before: int) -> PairedColumns | None:
        """The pairs, in a design with so many columns ``before`` these, if that saves time."""
        own = self.start[:-1][self.kind == PAIR]
        wanted, pairs = np.unique(self.columns.factors[own, :2], return_inverse=True)
        if not PairedColumns.saves_time(len(wanted), len(own)):
            return None
        factors, center = self.columns.features(rows.exposures, wanted).T, self.columns.center[own]
        return PairedColumns(before + int(own[0]), factors, pairs.reshape(-1, 2), center)


def dictionary(
    data: MixtureData,
    features: Features,
    before: Array | None = None,
    pairs: IntArray | None = None,
    leading: IntArray = _NONE,
    timed: bool = False,
) -> tuple[Dictionary, Array]:
    """The terms, and their design after any columns that come ``before``. Curved pairs and triples
    are among ``leading`` exposures."""
    pairs = np.empty((0, 2), int) if pairs is None else pairs
    curves = [range(CURVES, CURVES + each.n_basis) if each else () for each in features.curves]
    kinds, members, factors, start = [], [], [], [0]

    def add(kind: int, exposures: tuple[int, ...], *columns: tuple[int, ...]) -> None:
        if not columns:
            return
        padding = [-1] * (3 - len(exposures))
        for column in columns:
            own = [j * features.width + k for j, k in zip(exposures, column, strict=True)]
            factors.append(own + padding)
        kinds.append(kind)
        members.append([*exposures, *padding])
        start.append(len(factors))

    for j in range(len(curves)):
        add(LINEAR, (j,), (LINE,))
    for j, own in enumerate(curves):
        add(CURVE, (j,), *((k,) for k in own))
    for j, k in pairs.tolist():
        add(PAIR, (j, k), (CLIPPED, CLIPPED))
    allowed = set(map(tuple, pairs[np.isin(pairs, leading).all(axis=1)].tolist()))
    for j, k in sorted(allowed):
        _, *bent = itertools.product([CLIPPED, *curves[j][:1]], [CLIPPED, *curves[k][:1]])
        add(CURVED_PAIR, (j, k), *bent)
    for triple in itertools.combinations(sorted(leading.tolist()), 3):
        if allowed.issuperset(itertools.combinations(triple, 2)):
            add(TRIPLE, triple, (CLIPPED, CLIPPED, CLIPPED))
    if timed:
        for j, own in enumerate(curves):
            add(TIME, (j,), (CLIPPED,), *((k,) for k in own[:2]))

    uncentred = Columns(features, np.array(factors), np.zeros(len(factors)))
    design = uncentred(data, before)
    own_columns = design[:, -len(factors) :]
    center = data.weights @ own_columns / data.weights.sum()
    own_columns -= center
    columns = attrs.evolve(uncentred, center=center)
    return Dictionary(columns, np.array(kinds), np.array(members), np.array(start)), design
