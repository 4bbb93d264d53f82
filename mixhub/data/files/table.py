"""The user's table, read column by column, with messages that point at the cell at fault."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd

from mixhub.contract.errors import MixhubError, suggest
from mixhub.data.files.cells import (
    LARGEST_EXACT,
    PADDED,
    YES_NO,
    DecimalMark,
    as_identifiers,
    as_limited,
    as_typed,
    canonical,
    label,
    spellings,
    tidy,
)
from mixhub.data.files.limits import qualified

if TYPE_CHECKING:
    from collections.abc import Mapping

    from mixhub.contract.arrays import Array, IntArray, Mask

_SMALL = 100_000  # Cells.
_FLAGS_OF_LIMITS = "Use 1 or yes for a value below the limit, and 0 or no for the others."


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


@attrs.frozen(eq=False, slots=False)
class Table:
    """A frame, or its ``rows`` at some positions. ``lines [row]`` are a file's own row numbers.

    ``code_labels`` and ``column_labels`` are what the file calls each column's codes, and itself.
    """

    frame: pd.DataFrame
    decimal: DecimalMark = DecimalMark()
    lines: IntArray | None = None
    missing_codes: Mapping[str, list[Any]] = attrs.field(factory=dict)
    rows: IntArray | None = None
    code_labels: Mapping[str, Mapping[Any, str]] = attrs.field(factory=dict)
    column_labels: Mapping[str, str] = attrs.field(factory=dict)
    _raws: dict[int, pd.Series] = attrs.field(factory=dict)
    _tidied: dict[str, pd.Series] = attrs.field(factory=dict)
    _floats: dict[str, Array] = attrs.field(factory=dict)
    _headers: list[Any] = attrs.field()
    names: dict[str, list[int]] = attrs.field()  # Each with the positions of its columns.

    @_headers.default
    def _list_headers(self) -> list[Any]:
        return self.frame.columns.tolist()

    @names.default
    def _names(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self._headers):
            positions.setdefault(str(name), []).append(position)
        return positions

    def __len__(self) -> int:
        return len(self.frame if self.rows is None else self.rows)

    @property
    def index(self) -> pd.Index:
        return self.frame.index if self.rows is None else self.frame.index[self.rows]

    def with_codes(self, missing_codes: Mapping[str, list[Any]]) -> Table:
        """With these values missing, which may be given by their labels."""
        codes = {}
        for name, given in missing_codes.items():
            words = {canonical(each).casefold() for each in given if isinstance(each, str)}
            labels = self.value_labels(name).items()
            codes[name] = [*given, *(code for code, text in labels if text.casefold() in words)]
        if not (codes or self.missing_codes):
            return self
        return attrs.evolve(self, missing_codes=codes, tidied={})

    def without(self, unwanted: Mask) -> Table:
        """As if the source had never held these rows."""
        lines = None if self.lines is None else self.lines[~unwanted]
        frame = self.frame[~unwanted]
        if lines is not None:
            frame = frame.reset_index(drop=True)
        return attrs.evolve(self, frame=frame, lines=lines, raws={}, tidied={}, floats={})

    def row_names(self) -> pd.Index:
        """What messages call each row: its line in a text file or sheet, else its index."""
        if self.lines is None:
            return self.index.to_flat_index()
        return pd.Index(self.lines if self.rows is None else self.lines[self.rows])

    def place(self, row: int) -> str:
        return f"{'row' if self.lines is None else 'line'} {self.row_names()[row]}"

    def column_label(self, name: str) -> str | None:
        """The variable label that a SAS, Stata, SPSS or R file gives this column."""
        text = self.column_labels.get(name)
        return (canonical(text) or None) if isinstance(text, str) else None

    def where(self, keep: Mask) -> Table:
        if keep.all():
            return self
        rows = np.flatnonzero(keep) if self.rows is None else self.rows[keep]
        return attrs.evolve(self, rows=rows)

    def position(self, name: str) -> int:
        if name not in self.names:
            raise MixhubError(f"The table has no column {name!r}. {suggest(name, self.names)}")
        if len(self.names[name]) > 1:
            raise MixhubError(f"Several columns are named {name!r}. Rename all but one.")
        return self.names[name][0]

    def raw(self, name: str) -> pd.Series:
        return self.raw_at(self.position(name))

    def raw_at(self, position: int) -> pd.Series:
        """A column of the frame. pandas takes long enough over one for it to be worth keeping."""
        if position not in self._raws:
            header = self._headers[position]
            unique = isinstance(header, str) and len(self.names[header]) == 1
            self._raws[position] = self.frame[header] if unique else self.frame.iloc[:, position]
        return self._raws[position]

    def column(self, name: str) -> pd.Series:
        """The tidied cells, with missing codes applied."""
        return self.whole(name) if self.rows is None else self.whole(name).iloc[self.rows]

    def whole(self, name: str) -> pd.Series:
        """The same in all the frame's rows, which is quicker where only their type matters."""
        if name not in self._tidied:
            self._tidied[name] = tidy(
                self.raw(name), self.decimal, self.missing_codes.get(name, ())
            )
        return self._tidied[name]

    @functools.cached_property
    def dtypes(self) -> list[Any]:
        return self.frame.dtypes.tolist()

    @functools.cached_property
    def _matrix(self) -> Array | None:
        """``[column, row]`` of a small frame of numbers, as a simulation loads by the thousand.
        pandas gives the whole in the time that it takes over one column."""
        if self.frame.size > _SMALL or not all(map(_is_plain, set(self.dtypes))):
            return None
        return np.ascontiguousarray(self.frame.to_numpy(float).T)

    def floats_at(self, position: int) -> Array:
        """A column of numbers in all the frame's rows, before it is tidied."""
        if self._matrix is not None:
            return self._matrix[position]
        return np.asarray(self.raw_at(position).values, dtype=float)

    def plain(self, name: str) -> Array | None:
        """The tidied cells of a column that numpy holds as numbers already."""
        if name not in self._floats or name in self.missing_codes:
            position = self.position(name)
            if name in self.missing_codes or not _is_plain(self.dtypes[position]):
                return None
            self._floats[name] = as_typed(self.floats_at(position))
        return self._floats[name] if self.rows is None else self._floats[name][self.rows]

    def fault(self, name: str, bad: Mask, problem: str, advice: str) -> MixhubError:
        """The error for the ``bad`` cells of a column, quoting the first."""
        first = int(bad.argmax())
        cell = self.column(name).iloc[first]
        shown = "nothing" if pd.isna(cell) else repr(cell) if isinstance(cell, str) else label(cell)
        place = self.place(first)
        more = f" (and {bad.sum() - 1:,} more)" if bad.sum() > 1 else ""
        return MixhubError(f"Column {name!r} has {shown:.60} in {place}{more}, {problem}. {advice}")

    def require(self, name: str, bad: Mask, problem: str, advice: str) -> None:
        if np.count_nonzero(bad):
            raise self.fault(name, bad, problem, advice)

    def numbers(self, name: str, cells: pd.Series | None = None, advice: str = "") -> Array:
        """A column, or ``cells`` derived from it, as finite numbers or NaN. Do not write to it."""
        values = self.plain(name) if cells is None else None
        if values is None:
            values = self._converted(name, self.column(name) if cells is None else cells, advice)
        self.require(name, np.isinf(values), "which is infinite", "Correct it or make it missing.")
        return values

    def _converted(self, name: str, cells: pd.Series, advice: str) -> Array:
        if cells.dtype.kind in "mMc":
            held = {"M": "dates", "m": "durations", "c": "complex numbers"}[cells.dtype.kind]
            raise MixhubError(
                f"Column {name!r} holds {held}, not plain numbers. Convert it first, for example "
                "to days or years, or name it in categorical= if it is a category."
            )
        if cells.dtype.kind not in "biuf":
            text = cells.astype("str")
            cells = pd.to_numeric(text, errors="coerce")
            if (wrong := (cells.isna() & text.notna()).to_numpy()).any():
                cell = text.iloc[wrong.argmax()]
                if cell == name:
                    rows = self.row_names()[(text == name).to_numpy()].tolist()
                    advice = f"If the header is repeated there, give ignore_rows={rows}."
                elif cell.startswith(("<", ">")) or qualified(cell):
                    advice = advice.strip() or (
                        "Only exposures and covariates can be beyond a limit, written like '<0.5' "
                        "or '>3'. Elsewhere, put a number in its place, such as the limit."
                    )
                else:
                    advice = f"Correct it, or declare it in missing_codes=.{advice}"
                raise self.fault(name, wrong, "which is not a number", advice)
        return np.asarray(cells.astype(float), dtype=float)

    def limited(self, name: str) -> tuple[Array, Mask] | None:
        """A column of numbers and limits such as ``<0.2``, if it needs no tidying."""
        cells = self.raw(name)
        if not isinstance(cells.dtype, pd.StringDtype) or name in self.missing_codes:
            return None
        if self.decimal.unclear(cells):
            return None
        if (found := as_limited(cells, self.decimal)) is None or np.isinf(found[0]).any():
            return None
        return found if self.rows is None else (found[0][self.rows], found[1][self.rows])

    def written(self, name: str) -> pd.Series:
        """A column's cells before they are tidied."""
        return self.raw(name) if self.rows is None else self.raw(name).iloc[self.rows]

    def identifiers(self, name: str) -> pd.Series:
        """A column whose cells are only told apart."""
        cells = self.column(name)
        if self.raw(name).dtype.kind == "O":
            cells = as_identifiers(self.written(name), cells)
        if cells.dtype.kind == "f" and (np.abs(np.asarray(cells, float)) > LARGEST_EXACT).any():
            raise MixhubError(f"The codes in {name!r} are too long to tell apart. Shorten them.")
        return cells

    def typed_as_text(self, name: str) -> bool:
        """Whether the source declares the column to be text, as a file does by writing 01."""
        if self.dtypes[self.position(name)].kind != "O":
            return False
        if pd.api.types.infer_dtype(raw := self.raw(name)) != "string":
            return False
        return self.lines is None or bool(raw.astype("str").str.fullmatch(PADDED.pattern).any())

    def categories(self, name: str, *, named: bool = False) -> tuple[Array, list[str]]:
        """Codes from 0 (NaN if missing) and the levels present, sorted or in a Categorical's order.

        ``named`` levels take their value labels, and codes with the same label are one level.
        """
        codes, found = pd.factorize(self.identifiers(name), sort=True)
        labels = self.value_labels(name) if named else {}
        levels = [labels.get(level, level) for level in map(label, found)]
        if len(set(levels)) < len(levels):
            merged = {level: k for k, level in enumerate(dict.fromkeys(levels))}
            codes, levels = np.array([*map(merged.get, levels), -1])[codes], list(merged)
        return np.where(codes < 0, np.nan, codes), levels

    def value_labels(self, name: str) -> dict[str, str]:
        labels = {code: label(text) for code, text in self.code_labels.get(name, {}).items()}
        loosely = {spelt: text for code, text in labels.items() for spelt in spellings([code])}
        exactly = {label(code): text for code, text in labels.items()}
        return {code: text for code, text in (loosely | exactly).items() if text}

    def flags(self, name: str, advice: str = _FLAGS_OF_LIMITS) -> Array:
        """1, 0 or NaN, from a column of 1/0, yes/no or true/false."""
        plain = self.plain(name)
        if plain is not None and ((plain == 0) | (plain == 1) | np.isnan(plain)).all():
            return plain
        codes, levels = self.categories(name)
        values = recode(codes, [YES_NO.get(level.lower(), -1) for level in levels])
        self.require(name, values < 0, "which is not a flag", advice)
        return values


def recode(codes: Array, values: Any) -> Array:
    """``values[code]``, and NaN for a missing code."""
    lookup = np.append(np.asarray(values, dtype=float), np.nan)
    return lookup[np.fmax(codes, -1).astype(int)]
