"""Covariates: numbers, categories and splines, and the columns that they become."""

from __future__ import annotations

import unicodedata
from typing import TYPE_CHECKING

import attrs
import numpy as np
import pandas as pd

from mixhub.contract.errors import MixhubError, suggest
from mixhub.data.files.cells import YES_NO, spellings
from mixhub.data.files.limits import qualified
from mixhub.data.files.table import recode
from mixhub.data.prepare.nondetects import Measured, measure
from mixhub.numerics.percentiles import quantile
from mixhub.numerics.splines import KNOT_QUANTILES, Spline

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from mixhub.contract.arrays import Array, Index, IntArray
    from mixhub.data.files.table import Table
    from mixhub.data.options import Options

MAX_LEVELS = 1000
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


@attrs.frozen(eq=False)
class Variable:
    """``values [row]`` are numbers, or positions in ``levels``; NaN if missing.

    A number with limits has the ``assay`` of all the records that were read. A category's
    ``named_codes`` give the level for which each of the table's values stands.
    """

    name: str
    values: Array
    levels: tuple[str, ...] | None = None
    assay: Measured | None = None
    named_codes: dict[str, str] = attrs.field(factory=dict)

    @classmethod
    def category(cls, table: Table, name: str) -> Variable:
        codes, levels = table.categories(name, named=True)
        return cls(name, codes, tuple(levels), named_codes=table.value_labels(name))

    @classmethod
    def measured(cls, table: Table, name: str, options: Options) -> Variable:
        assay = measure(table, name, options)
        return cls(name, assay.values, assay=assay)

    @classmethod
    def read(cls, table: Table, name: str, options: Options) -> Variable:
        """Text and labelled codes are categories; numbers only if declared ``categorical``."""
        # pandas takes longer over a column than all else does.
        dtype = None if table.plain(name) is not None else table.whole(name).dtype
        limited = name in {*options.limits, *options.upper_limits, *options.below_limit}
        declared = name in options.categorical or name in options.level_labels
        if limited and not declared:
            return cls.measured(table, name, options)
        if declared or isinstance(dtype, pd.CategoricalDtype):
            return cls.category(table, name)
        if labels := table.value_labels(name):
            codes = table.categories(name)[1]
            # A scale has labels only at its ends, and a measurement only for codes such as 999.
            if 2 * sum(code in labels for code in codes) > len(codes):
                return cls.category(table, name)
        if isinstance(dtype, pd.StringDtype):
            return _from_text(table, name, options)
        values = table.numbers(name)
        if (
            table.typed_as_text(name)
            and len(np.unique(values)) <= 20
            and not (values % 1 > 0).any()
        ):
            return cls.category(table, name)  # As after astype(str).
        return cls(name, values)

    def distinct(self) -> Array:
        return np.unique(self.values[~np.isnan(self.values)])

    def take(self, rows: Index) -> Variable:
        """These rows, without the levels that none of them has."""
        values = self.values[rows]
        if self.levels is None:
            return Variable(self.name, values, assay=self.assay)
        present = np.bincount(values[~np.isnan(values)].astype(int), minlength=len(self.levels)) > 0
        levels = tuple(level for level, seen in zip(self.levels, present, strict=True) if seen)
        return attrs.evolve(self, values=recode(values, np.cumsum(present) - 1), levels=levels)

    def like(self, table: Table, options: Options | None = None) -> Array:
        """This variable's values in another table, to which the ``options`` give any limits."""
        if self.levels is None and options is not None:
            return measure(table, self.name, options, self.assay or Measured(self.values)).values
        if self.levels is None:
            return table.numbers(self.name)
        codes, found = table.categories(self.name)
        known = {spelt: k for k, level in enumerate(self.levels) for spelt in spellings([level])}
        known |= {level: k for k, level in enumerate(self.levels)}
        # A table that has labels of its own for these levels may number them differently.
        labels = table.value_labels(self.name)
        if not known.keys() & labels.values():
            labels = self.named_codes
        if all(level.lower() in YES_NO for level in self.levels):
            meanings = {YES_NO[level.lower()]: k for k, level in enumerate(self.levels)}
            known |= {w: meanings[m] for w in found if (m := YES_NO.get(w.lower())) in meanings}
        values = recode(codes, [known.get(labels.get(w, w), known.get(w, -1)) for w in found])
        if (unseen := values < 0).any():
            advice = suggest(found[int(codes[unseen][0])], self.levels)
            raise table.fault(self.name, unseen, "a level that the analysis has not seen", advice)
        return values


def _from_text(table: Table, name: str, options: Options) -> Variable:
    codes, levels = table.categories(name)
    numbers = pd.to_numeric([level.replace(",", ".") for level in levels], errors="coerce")
    plain = ~np.isnan(numbers)
    limited = np.array([bool(qualified(level)) for level in levels], dtype=bool)
    # Bands such as "<25" and ">=25", with no plain number among them, are a category.
    if not levels or (plain.any() and np.nanmean(recode(codes, plain | limited)) > 0.5):
        advice = " If the column is a category, name it in categorical=."
        if not limited.any():
            return Variable(name, table.numbers(name, advice=advice))
        if plain.sum() < 10 and not (numbers[plain] % 1).any():
            raise table.fault(
                name,
                recode(codes, limited) == 1,
                "among a few whole numbers",
                f"If it is a measurement, give its limits= or upper_limits=.{advice}",
            )
        return Variable.measured(table, name, options)
    if len(set(levels)) > 2 and all(level.lower() in YES_NO for level in levels):
        return Variable(name, table.flags(name), ("no", "yes"))
    spelt: dict[str, str] = {}
    for level in levels:
        plain = unicodedata.normalize("NFKC", level).translate(_TYPOGRAPHY).casefold().rstrip(".")
        if (other := spelt.setdefault(plain, level)) != level:
            raise MixhubError(
                f"Column {name!r} has both {other!r} and {level!r}. Spell them alike, "
                "or name the column in categorical= if they do differ."
            )
    return Variable(name, codes, tuple(levels))


def indicators(codes: Array, levels: int) -> Array:
    """``[row, level after the first]``, NaN where the code is."""
    return np.where(np.isnan(codes)[:, None], np.nan, codes[:, None] == np.arange(1, levels))


def commonest(codes: IntArray, weights: Array | None, extremes: Iterable[Array]) -> int:
    """The commonest code, passing over any whose rows all lie in one of the ``extreme_rows``, while
    another is left: where there are no cases, the risk is zero whatever the exposures."""
    counts = np.bincount(codes, weights)
    for extreme in extremes:
        inside, outside = (np.bincount(codes, extreme == flag) > 0 for flag in (1, 0))
        if counts[outside].any():
            counts[inside & ~outside] = 0
    return int(counts.argmax())


@attrs.frozen(eq=False)
class Encoding:
    """How ``[row, variable]`` values become covariate columns, and their typical values."""

    variables: Sequence[Variable]
    splines: dict[str, Spline]
    typical: Array

    @classmethod
    def learn(
        cls,
        variables: Sequence[Variable],
        smooth: Sequence[str],
        values: Array,
        weights: Array | None,
        extremes: Sequence[Array] = (),
    ) -> Encoding:
        """A row of no weight counts only in showing that its level is not one of the extremes."""
        splines, typical = {}, np.zeros(len(variables))
        for k, (variable, column) in enumerate(zip(variables, values.T, strict=True)):
            seen = ~np.isnan(column)
            own = None if weights is None else weights[seen]
            if not (seen if own is None else own).any():
                raise MixhubError(f"These rows have no value of {variable.name!r}. Leave it out.")
            distinct = np.unique(column[seen])
            if variable.levels is not None or len(distinct) <= 2:
                codes = np.searchsorted(distinct, column[seen])
                typical[k] = distinct[commonest(codes, own, (each[seen] for each in extremes))]
            else:
                typical[k] = quantile(column, 0.5, weights)
            if variable.name in smooth:
                splines[variable.name] = Spline.restricted(column, weights)
        return cls(variables, splines, typical)

    def names_of(self, variable: Variable) -> list[str]:
        if variable.name in self.splines:
            return [f"{variable.name}[spline {k}]" for k in range(1, len(KNOT_QUANTILES))]
        if variable.levels is not None:
            return [f"{variable.name}[{level}]" for level in variable.levels[1:]]
        return [variable.name]

    @property
    def names(self) -> list[str]:
        return [name for each in self.variables for name in self.names_of(each)]

    def columns(self, k: int, values: Array) -> Array:
        """``[row, column]`` for the variable at position ``k``."""
        variable = self.variables[k]
        if variable.name in self.splines:
            return self.splines[variable.name](values)
        return (
            values[:, None] if variable.levels is None else indicators(values, len(variable.levels))
        )

    def __call__(self, values: Array) -> Array:
        columns = [self.columns(k, column) for k, column in enumerate(values.T)]
        return np.concatenate([np.empty((len(values), 0)), *columns], axis=1)


def matrix(variables: Sequence[Variable], rows: int) -> Array:
    """``[row, variable]``."""
    return (
        np.array([each.values for each in variables], dtype=float).reshape(len(variables), rows).T
    )
