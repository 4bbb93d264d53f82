"""What a report is made of. Each part is described once, and Word, HTML and Excel all show that."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import attrs
import numpy as np
import pandas as pd
import xarray as xr

from mixhub.results.view import View
from mixhub.results.wording import alike, number

_MOST_ROWS = 400


@attrs.frozen
class Row:
    """A row is ``indented`` under the name of its group."""

    cells: Sequence[str]
    indented: bool = False


@attrs.frozen(eq=False)
class Table:
    """``spans`` has, for each column, the heading that it shares with its neighbours, if any.

    A cell that holds one number is a ``wording.Number``, so that a workbook can store it as one.
    """

    caption: str
    headings: Sequence[str]
    spans: Sequence[str]
    rows: Sequence[Row]
    footnotes: Sequence[str] = ()
    supplementary: bool = False
    number: str = ""

    @property
    def spanning(self) -> list[tuple[str, int]]:
        """The upper row of headings, each with its count of columns; empty if there is none."""
        merged: list[tuple[str, int]] = []
        for span in self.spans if any(self.spans) else ():
            if span and merged and merged[-1][0] == span:
                merged[-1] = span, merged[-1][1] + 1
            else:
                merged.append((span, 1))
        return merged

    @property
    def numeric(self) -> list[bool]:
        """Which columns mostly hold numbers. The first names the rows."""
        columns = [[row.cells[k] for row in self.rows] for k in range(1, len(self.headings))]
        starts = [[cell[0] in "0123456789+-<>" for cell in each if cell] for each in columns]
        return [False, *(2 * sum(each) >= len(each) for each in starts)]


@attrs.frozen(eq=False)
class Picture:
    """``plot(result, **options)``, which a report leaves out if the result has nothing for it.

    Its caption is its own title, and then the ``note``.
    """

    plot: Callable[..., Any]
    result: xr.Dataset
    options: Mapping[str, Any] = attrs.field(factory=dict)
    supplementary: bool = False
    note: str = ""


@attrs.frozen
class Points:
    items: Sequence[str]
    warning: bool = False

    def __bool__(self) -> bool:
        return bool(self.items)


@attrs.frozen
class Cited:
    """A paragraph that ends by pointing to the tables and figures that bear it out."""

    text: str
    sources: Sequence[Table | Picture | None]

    def __bool__(self) -> bool:
        return bool(self.text)


Part = str | Cited | Table | Picture | Points | None


def _without_blanks(parts: Iterable[Any]) -> list[Any]:
    return [part for part in parts if part]


@attrs.frozen
class Section:
    """``place`` is where a manuscript has it. A page keeps the sections in the order given.

    If it is about one ``outcome`` of several, each of its captions names that.
    """

    title: str
    parts: list[Any] = attrs.field(converter=_without_blanks)
    place: Literal["opening", "methods", "results", "references", "supplement"] = "results"
    outcome: str = ""


def introduced(text: str, *shown: Table | Picture | None) -> list[Part]:
    """These tables and figures, after a paragraph that points to them."""
    return [Cited(text, shown), *shown]


def spread(frame: pd.DataFrame, rows: list[str], across: str, values: str = "cell") -> pd.DataFrame:
    """A wide table that keeps the order of the long one."""
    wide = frame.pivot(index=rows, columns=across, values=values)
    return wide.reindex(
        index=frame.set_index(rows).index.unique(), columns=pd.Index(frame[across]).unique()
    )


def same_digits(frame: pd.DataFrame, by_column: bool = False) -> pd.DataFrame:
    """With its numbers, which share a unit, printed to the decimals of the largest."""
    largest, printed = frame.select_dtypes(float).abs().max().max(), frame.astype(object)
    for k, (_, column) in enumerate(frame.items()):
        if column.dtype.kind == "f":
            typical = column.abs().max() if by_column else largest
            printed.iloc[:, k] = pd.Series(alike(column, typical), frame.index, object)
    return printed


def exposure_ranks(view: View, rows: pd.Index) -> np.ndarray | None:
    """The ``ranks`` for a table of these rows, if they are of exposures and will not all fit."""
    if len(rows) <= _MOST_ROWS or "exposure" not in rows.names:
        return None
    return view.ranks(rows.get_level_values("exposure"))


def table(
    frame: pd.DataFrame,
    caption: str,
    *,
    footnotes: Iterable[str] = (),
    grouped: bool = False,
    supplementary: bool = False,
    ranks: np.ndarray | None = None,
) -> Table | None:
    """``frame`` without its index or its empty columns; None if that leaves nothing.

    A column named ``(span, heading)`` stands under a spanning heading. If the rows are ``grouped``,
    the first column names each one's group, which gets a row of its own, or else is blank. A row
    whose next cell is empty fills that row. Of too many rows, those with the lowest ``ranks`` are
    kept, in their own order; without ranks, the first.
    """
    if frame.empty:
        return None
    notes = [note for note in footnotes if note]
    if len(frame) > _MOST_ROWS:
        which = "" if ranks is None else "Selected exposures are shown, and then the strongest. "
        notes.append(f"{which}{len(frame) - _MOST_ROWS:,} more rows are in the result file.")
        order = np.arange(len(frame)) if ranks is None else np.argsort(ranks, kind="stable")
        frame = frame.iloc[np.sort(order[:_MOST_ROWS])]
    groups = frame.iloc[:, 0] if grouped else [""] * len(frame)
    frame = frame.iloc[:, 1:] if grouped else frame
    filled = (frame.notna() & frame.ne("")).any().to_numpy(copy=True)
    if not filled.any():
        return None
    filled[0] |= grouped
    frame = frame.loc[:, filled]
    columns = [list(map(number, column.tolist())) for _, column in frame.items()]
    names = [name if isinstance(name, tuple) else ("", name) for name in frame.columns]
    return Table(
        caption=caption,
        headings=[str(heading) for _, heading in names],
        spans=[str(span) for span, _ in names],
        rows=_grouped(zip(*columns, strict=True), groups),
        footnotes=notes,
        supplementary=supplementary,
    )


def _grouped(rows: Iterable[Sequence[str]], groups: Iterable[str]) -> list[Row]:
    found, current = [], ""
    for (first, *others), group in zip(rows, groups, strict=False):
        if group and not first:
            found.append(Row([group, *others]))
        else:
            if group and group != current:
                found.append(Row([group, *[""] * len(others)]))
            found.append(Row([first, *others], indented=bool(group)))
        current = group
    return found
