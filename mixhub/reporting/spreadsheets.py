"""Tables as CSV files or as one workbook."""

import functools
import io
import math
import os
import re
import tempfile
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mixhub.reporting.parts import Table
from mixhub.reporting.tidy import Tables
from mixhub.results.files import atomic_write
from mixhub.results.wording import Number

_EXCEL_ROWS = 1_000_000
_PRINTED = re.compile(r"-?(0|[1-9]\d{0,2}(,\d{3})*)(\.\d+)?")


def _as_text(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula; an apostrophe stops that."""
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky else value


def write_csv(tables: Tables, folder: str | os.PathLike[str]) -> list[Path]:
    """One file a table, with the byte-order mark that Excel needs to read UTF-8."""
    paths = []
    for name, frame in tables.items():
        safe = frame.apply(lambda c: c if c.dtype.kind in "biuf" else c.map(_as_text))
        paths.append(Path(folder, f"{name}.csv"))
        with atomic_write(paths[-1]) as partial:
            safe.rename(columns=_as_text).to_csv(partial, index=False, encoding="utf-8-sig")
    return paths


def write_workbook(
    tables: Tables, path: str | os.PathLike[str], formatted: Sequence[Table] = ()
) -> None:
    """One sheet a table: the report's ``formatted`` ones, a list of them, and then the long ones.

    A table longer than a sheet goes on in the next.
    """
    import xlsxwriter

    image = io.BytesIO()
    with (
        atomic_write(path) as partial,
        tempfile.TemporaryDirectory(dir=partial.parent, ignore_cleanup_errors=True) as scratch,
    ):
        # Rows go straight to the disk: a study's tables would take gigabytes as cells in memory.
        book = xlsxwriter.Workbook(image, {"constant_memory": True, "tmpdir": scratch})
        look = functools.cache(lambda **properties: book.add_format(properties))
        bold = look(bold=True)
        for table in formatted:
            _write_formatted(book.add_worksheet(table.number), table, look)
        if formatted:
            listed = [(table.number, table.caption) for table in formatted]
            contents = pd.DataFrame(listed, columns=["Sheet", "Holds"])
            _write_sheet(book.add_worksheet("Contents"), contents, bold)
        for name, frame in tables.items():
            for start in range(0, len(frame), _EXCEL_ROWS):
                # Sheet names are unique, whatever their case, in at most 31 characters.
                taken = {sheet.name.lower() for sheet in book.worksheets()}
                title = name[:31] if name[:31].lower() not in taken else f"{name[:26]} {len(taken)}"
                _write_sheet(book.add_worksheet(title), frame[start:][:_EXCEL_ROWS], bold)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            (cause,) = error.args
            traceback.clear_frames(cause.__traceback__)  # Closes its archive, before ``image``.
            raise cause from None
        partial.write_bytes(image.getbuffer())


def _write_text(sheet: Any, row: int, column: int, text: str, look: Any = None) -> None:
    """As text, never as a formula or a link."""
    if text.startswith("<r>") and text.endswith("</r>"):
        text += " "  # XlsxWriter would take it for its own markup of rich text.
    sheet.write_string(row, column, text, look)


def _write_formatted(sheet: Any, table: Table, look: Any) -> None:
    """A single number is stored as one, with its full value if that is still known: a column of
    text in pandas keeps only the digits."""
    numeric = table.numeric
    aligned = ["center" if each else "left" for each in numeric]
    widths = [
        min(max(11, *(len(row.cells[k]) + 3 for row in table.rows)), 50)
        for k in range(len(aligned))
    ]
    for column, width in enumerate(widths):
        sheet.set_column(column, column, width)
    sheet.hide_gridlines(2)
    sheet.fit_to_pages(1, 0)

    def across(row: int, start: int, count: int, text: str, **properties: Any) -> None:
        merged = look(text_wrap=True, **properties)
        if count > 1:
            sheet.merge_range(row, start, row, start + count - 1, "", merged)
        _write_text(sheet, row, start, text, merged)

    def paragraph(row: int, text: str, **properties: Any) -> None:
        lines = math.ceil(1.1 * len(text) / sum(widths))
        sheet.set_row(row, 15 * lines)  # Merged cells never grow.
        across(row, 0, len(widths), text, valign="top", **properties)

    paragraph(0, f"{table.number}. {table.caption}", bold=True, bottom=1)
    at, start = 2 if table.spanning else 1, 0
    for span, count in table.spanning:
        across(1, start, count, span, bold=True, align="center", bottom=int(bool(span)))
        start += count
    for column, heading in enumerate(table.headings):
        across(at, column, 1, heading, bold=True, align=aligned[column], bottom=1)
    sheet.freeze_panes(at + 1, 0)
    for row in table.rows:
        at += 1
        for column, cell in enumerate(row.cells):
            own = {"align": aligned[column], "bottom": int(row is table.rows[-1])}
            if isinstance(cell, Number) or (numeric[column] and _PRINTED.fullmatch(cell)):
                value = cell.value if isinstance(cell, Number) else float(cell.replace(",", ""))
                sheet.write_number(at, column, value, look(num_format=_digits(cell), **own))
            else:
                indent = int(row.indented and not column)
                _write_text(sheet, at, column, cell, look(indent=indent, text_wrap=True, **own))
    for row_number, note in enumerate(table.footnotes, at + 1):
        paragraph(row_number, note, font_size=9)


def _digits(number: str) -> str:
    """Excel's format for a number as the report prints it."""
    if "e" in number:
        return "0.00E+00"
    decimals = len(number.partition(".")[2])
    return f"#,##0.{'0' * decimals}".removesuffix(".")


def _write_sheet(sheet: Any, frame: pd.DataFrame, bold: Any) -> None:
    sheet.freeze_panes(1, 0)
    for column, heading in enumerate(frame.columns):
        _write_text(sheet, 0, column, str(heading), bold)
    columns = [values.tolist() for _, values in frame.items()]
    for row, values in enumerate(zip(*columns, strict=True), 1):
        for column, value in enumerate(values):
            if isinstance(value, int | float) and math.isfinite(value):
                sheet.write_number(row, column, value)
            elif not pd.isna(value):
                _write_text(sheet, row, column, str(value))
