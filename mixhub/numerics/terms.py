"""Blocks of model columns that can be rebuilt for any rows."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Protocol

import attrs
import numpy as np

from mixhub.contract.errors import MixhubError, suggest
from mixhub.numerics.compiled import kernel
from mixhub.numerics.limits import require_size
from mixhub.numerics.linear import varying_columns
from mixhub.numerics.splines import Spline

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from mixhub.contract.arrays import Array, IntArray, Mask
    from mixhub.data.mixture import MixtureData, Rows

_CELLS_AT_ONCE = 1_000_000
_FARTHEST = 4.0  # Standard deviations. The cube of an outlier would fit that row and no other.
_CACHED_ROWS = 4096  # Each block writes a part of every row.
_WORTH_COMPILING = 200_000  # Cells.


class Term(Protocol):
    """Any picklable callable with names is a block; ``QuantileScores`` is one.

    A block with ``uses_covariates = True`` makes the model non-additive. One with
    ``exposures_apart = True`` has no column in two exposures, and one with
    ``combine(rows, coefficients)`` predicts without building its columns.
    """

    @property
    def names(self) -> tuple[str, ...]: ...

    def __call__(self, rows: Rows) -> Array:
        """``[row, column]``."""
        ...


@attrs.frozen(eq=False)
class Linear:
    """Exposures as they are."""

    names: tuple[str, ...]
    exposures: IntArray
    exposures_apart = True

    @classmethod
    def of(cls, data: MixtureData, exposures: Sequence[int] | IntArray | None = None) -> Linear:
        chosen = np.array(range(len(data.exposure_names)) if exposures is None else exposures, int)
        return cls(tuple(data.exposure_names[i] for i in chosen), chosen)

    def __call__(self, rows: Rows) -> Array:
        return rows.exposures.take(self.exposures, axis=1)


@attrs.frozen(eq=False)
class Products:
    """Products of two columns of ``base``, which is the exposures unless given."""

    names: tuple[str, ...]
    pairs: IntArray  # [pair, 2]; a repeated position makes a square
    base: Term

    @classmethod
    def of(
        cls, data: MixtureData, pairs: IntArray | None = None, base: Term | None = None
    ) -> Products:
        pairs, base = data.pairs if pairs is None else pairs, base or Linear.of(data)
        return cls(tuple(f"{base.names[j]}:{base.names[k]}" for j, k in pairs), pairs, base)

    def __call__(self, rows: Rows) -> Array:
        columns = self.base(rows)
        if len(columns) * len(self.pairs) < _WORTH_COMPILING:
            return columns.take(self.pairs[:, 0], axis=1) * columns.take(self.pairs[:, 1], axis=1)
        products = np.empty((len(columns), len(self.pairs)))
        _multiply(np.ascontiguousarray(columns), self.pairs.astype(np.uint32, "C"), products)
        return products

    def combine(self, rows: Rows, coefficients: Array) -> Array:
        columns = self.base(rows)
        square = np.zeros((columns.shape[1],) * 2)
        np.add.at(square, tuple(self.pairs.T), coefficients)
        return np.einsum("ij,ij->i", columns @ square, columns)


@kernel
def _multiply(columns: Array, pairs: IntArray, products: Array) -> None:
    # NumPy's two gathers took most of the time that a design of all pairs needs.
    for i in range(len(columns)):
        for k in range(len(pairs)):
            products[i, k] = columns[i, pairs[k, 0]] * columns[i, pairs[k, 1]]


@attrs.frozen(eq=False)
class Covariates:
    """Covariate columns as a block, for products with exposures."""

    names: tuple[str, ...]
    columns: IntArray
    uses_covariates = True

    @classmethod
    def of(cls, data: MixtureData, wanted: bool | Sequence[str], option: str) -> Covariates:
        """The columns of the user's covariates that ``option`` names: all, none, or a list.
        A mediator's is always among them."""
        known = data.covariate_columns if wanted else {}
        names = [*known] if isinstance(wanted, bool) else wanted
        for name in names:
            if name not in known:
                raise MixhubError(
                    f"{option}= names {name!r}, which is not a covariate. {suggest(name, known)}"
                )
        chosen = {column for name in names for column in known[name]}
        chosen |= {k for k, name in enumerate(data.covariate_names) if name == data.mediator}
        columns = np.array(sorted(chosen), dtype=int)
        return cls(tuple(data.covariate_names[column] for column in columns), columns)

    def __call__(self, rows: Rows) -> Array:
        return rows.covariates.take(self.columns, axis=1)


@attrs.frozen(eq=False)
class LogTime:
    """The log of a person-period row's time, less ``center`` and over ``scale``."""

    center: float = 0.0
    scale: float = 1.0
    names = ("log(time)",)
    uses_covariates = True

    def __call__(self, rows: Rows) -> Array:
        assert rows.period is not None
        return (np.log(rows.period)[:, None] - self.center) / self.scale


@attrs.frozen(eq=False)
class Smooth:
    """A basis, such as a ``Spline``, in one exposure."""

    names: tuple[str, ...]
    exposure: int
    basis: Callable[[Array], Array]
    exposures_apart = True

    @classmethod
    def of(cls, data: MixtureData, exposure: int, basis: Callable[[Array], Array]) -> Smooth:
        name, width = data.exposure_names[exposure], basis(data.exposures[:1, exposure]).shape[1]
        return cls(tuple(f"s({name})[{k + 1}]" for k in range(width)), exposure, basis)

    @classmethod
    def bends(cls, data: MixtureData) -> Terms:
        """What a four-knot spline adds to each exposure's line."""
        bases = (Spline.bends(values, data.weights) for values in data.exposures.T)
        return Terms(*(cls.of(data, j, basis) for j, basis in enumerate(bases)))

    def __call__(self, rows: Rows) -> Array:
        values = rows.exposures[:, self.exposure]
        if rows.ranks is None or len(rows) < 500:
            return self.basis(values)
        distinct = np.unique(values)  # Contrast profiles repeat a few values.
        return self.basis(distinct).take(distinct.searchsorted(values), axis=0)


@attrs.frozen(eq=False)
class Tensor:
    """Every product of a column of ``left`` and one of ``right``, the latter varying fastest."""

    left: Term
    right: Term

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{a}:{b}" for a in self.left.names for b in self.right.names)

    @property
    def uses_covariates(self) -> bool:
        return _uses_covariates(self.left, self.right)

    def __call__(self, rows: Rows) -> Array:
        return (self.left(rows)[:, :, None] * self.right(rows)[:, None, :]).reshape(len(rows), -1)


@attrs.frozen(eq=False)
class Mapped:
    """``(base - center) @ matrix``: an index, a rotation or a standardisation of a block."""

    names: tuple[str, ...]
    base: Term
    matrix: Array
    center: Array | float = 0.0

    @property
    def uses_covariates(self) -> bool:
        return _uses_covariates(self.base)

    def __call__(self, rows: Rows) -> Array:
        return (self.base(rows) - self.center) @ self.matrix


@attrs.frozen(eq=False)
class CubedComponent:
    """The cube of the exposures' first principal component.

    Correlated exposures move together, so their products of three are all much like this one term.
    Left out, those products bend the splines, and the mixture's contrast with them.
    """

    means: Array
    loadings: Array
    names = ("component^3",)
    #: The squared z above which it is kept: Akaike's. Always in, it widens intervals by up to 40%.
    WORTHWHILE = 2.0

    @classmethod
    def of(cls, exposures: Array) -> CubedComponent:
        means = exposures.mean(axis=0)
        spread = np.where(np.ptp(exposures, axis=0) > 0, exposures.std(axis=0), np.inf)
        standardised = (exposures - means) / spread
        variances, axes = np.linalg.eigh(standardised.T @ standardised / len(exposures))
        return cls(means, axes[:, -1] / spread / np.sqrt(max(variances[-1], 1)))

    def __call__(self, rows: Rows) -> Array:
        component = (rows.exposures - self.means) @ self.loadings
        return component.clip(-_FARTHEST, _FARTHEST)[:, None] ** 3


@attrs.frozen(eq=False)
class Chosen:
    """Some columns of a block."""

    base: Term
    columns: IntArray

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(np.array(self.base.names)[self.columns].tolist())

    @property
    def uses_covariates(self) -> bool:
        return _uses_covariates(self.base)

    def __call__(self, rows: Rows) -> Array:
        return self.base(rows).take(self.columns, axis=1)


def _only(block: Term, kept: Mask) -> Term:
    """Where it can be, without building the other columns."""
    names = tuple(itertools.compress(block.names, kept))
    if isinstance(block, Smooth) and isinstance(spline := block.basis, Spline):
        return Smooth(names, block.exposure, Spline(spline.knots, spline.pieces[..., kept]))
    if isinstance(block, Products):
        return attrs.evolve(block, names=names, pairs=block.pairs[kept])
    return Chosen(block, np.flatnonzero(kept))


def _uses_covariates(*blocks: Term) -> bool:
    return any(getattr(block, "uses_covariates", False) for block in blocks)


class Terms:
    """Blocks side by side: the exposure part of a model. It is itself a block."""

    def __init__(self, *blocks: Term) -> None:
        self.blocks = blocks
        self.names = tuple(name for block in blocks for name in block.names)
        self.uses_covariates = _uses_covariates(*blocks)
        self.exposures_apart = all(getattr(block, "exposures_apart", False) for block in blocks)
        self._ends = np.cumsum([0, *(len(block.names) for block in blocks)])

    def spans(self) -> Iterator[tuple[Term, slice]]:
        """Each block with its columns."""
        return zip(self.blocks, map(slice, self._ends[:-1], self._ends[1:]), strict=True)

    def needed(self, rows: Rows) -> Mask:
        """``[column]``: whether it adds anything to the covariates and the earlier columns."""
        varying = varying_columns(self.design(rows, intercept=False)) - rows.covariates.shape[1]
        return np.isin(np.arange(len(self.names)), varying)

    def only(self, kept: Mask) -> Terms:
        """The ``kept [column]``."""
        parts = ((block, kept[span]) for block, span in self.spans() if kept[span].any())
        return Terms(*(block if own.all() else _only(block, own) for block, own in parts))

    def __call__(self, rows: Rows) -> Array:
        return self.design(rows, intercept=False, covariates=False)

    def design(self, rows: Rows, *, intercept: bool, covariates: bool = True) -> Array:
        """``[row, column]``: the intercept, the covariates, then the terms."""
        start = intercept + (rows.covariates.shape[1] if covariates else 0)
        require_size(len(rows), start + len(self.names))
        design = np.empty((len(rows), start + len(self.names)))
        design[:, : int(intercept)] = 1
        if covariates:
            design[:, int(intercept) : start] = rows.covariates
        for part, some in self.batches(rows):
            for block, span in self.spans():
                design[part, start:][:, span] = block(some)
        return design

    def batches(self, rows: Rows) -> Iterator[tuple[slice, Rows]]:
        """``rows`` in parts small enough that no block's workings rival the design in size."""
        size = max(_CELLS_AT_ONCE // max([1, *(len(block.names) for block in self.blocks)]), 1)
        size = min(size, _CACHED_ROWS)
        for first in range(0, len(rows), size):
            part = slice(first, first + size)
            yield part, rows if len(rows) <= size else rows.take(part)

    def combine(self, rows: Rows, coefficients: Array) -> Array:
        """``self(rows) @ coefficients``, skipping the blocks that a sparse fit left out."""
        total = np.zeros(len(rows))
        for block, span in self.spans():
            if (part := coefficients[span]).any():
                combine = getattr(block, "combine", None)
                total += combine(rows, part) if combine else block(rows) @ part
        return total
