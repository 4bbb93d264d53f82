"""A report as a Word document: findings, methods, results, references and a supplement."""

import io
import re
from collections.abc import Sequence
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt, RGBColor
from docx.text.paragraph import Paragraph

from mixhub.plot.style import WIDTH
from mixhub.reporting.document import Document, Drawn
from mixhub.reporting.layout import INDENT, POINTS, Layout, laid_out
from mixhub.reporting.parts import Points, Section, Table
from mixhub.results.wording import printable

_FONT = "Times New Roman"
_TALLEST = 8.4  # Inches; it leaves a figure's caption room on the page.
_BREAKS = re.compile(r"(\n|(?<=[ (])-(?=\d))")
_ONE_PAGE = 42  # Rows. A table with no more is not split across pages.


def render(document: Document) -> bytes:
    word = _blank(printable(document.title))
    word.add_heading(printable(document.title), 0)

    def placed(*places: str) -> list[Section]:
        return [each for each in document.sections if each.place in places]

    def add(sections: Sequence[Section], level: int, apart: bool = False) -> None:
        for section in sections:
            whole = section.place == "supplement"
            parts = [p for p in section.parts if getattr(p, "supplementary", whole) == apart]
            if parts:
                word.add_heading(printable(section.title), level)
            for part in parts:
                _add_part(word, part)

    add(placed("opening"), 1)
    add(placed("methods"), 1)
    if placed("results"):
        word.add_heading("Results", 1)
        add(placed("results"), 2)
    add(placed("references"), 1)
    parts = (part for each in document.sections for part in each.parts)
    if placed("supplement") or any(getattr(part, "supplementary", False) for part in parts):
        word.add_heading("Supplementary material", 1).paragraph_format.page_break_before = True
    add(document.sections, 2, apart=True)
    word.save(image := io.BytesIO())
    return image.getvalue()


def _element(tag: str, parent: Any, **attributes: object) -> Any:
    element = OxmlElement(f"w:{tag}", {qn(f"w:{k}"): str(v) for k, v in attributes.items()})
    parent.append(element)
    return element


def _field(paragraph: Paragraph, instruction: str, shown: str, bold: bool | None = None) -> None:
    """A number that Word keeps up to date."""
    run = paragraph.add_run(shown)
    run.bold = bold
    _element("fldSimple", paragraph._p, instr=instruction).append(run._r)


def _blank(title: str) -> Any:
    """Every look is a named style, so that an author can change it in one place."""
    word = docx.Document()
    properties = word.core_properties
    properties.title, properties.author, properties.comments = title[:255], "", ""
    page = word.sections[0]
    page.left_margin = page.right_margin = (page.page_width - Inches(WIDTH)) // 2  # type: ignore[operator,assignment]
    page.top_margin = page.bottom_margin = Inches(0.85)
    footer = page.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
    _field(footer, "PAGE", "1")

    def style(name: str, points: float, before: float, after: float, bold: bool = False) -> Any:
        if name not in word.styles:
            word.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = word.styles["Normal"]
        found = word.styles[name]
        found.element.get_or_add_rPr()._remove_rFonts()  # A theme's font would override ours.
        found.font.name, found.font.size, found.font.bold = _FONT, Pt(points), bold
        found.font.color.rgb = RGBColor(0, 0, 0)
        look = found.paragraph_format
        look.space_before, look.space_after, look.line_spacing = Pt(before), Pt(after), 1
        return look

    style("Normal", 11, 0, 8).line_spacing = 1.15
    style("Title", 18, 0, 12, bold=True)
    style("Heading 1", 14, 16, 6, bold=True)
    style("Heading 2", 12, 14, 4, bold=True)
    style("Caption", 10, 10, 5).keep_together = True
    style("Table Note", 8.5, 3, 10).keep_together = True
    style("Table Text", POINTS, 1, 1)
    style("Table Level", POINTS, 1, 1).left_indent = Inches(INDENT)
    style("Table Number", POINTS, 1, 1).alignment = WD_ALIGN_PARAGRAPH.CENTER
    style("Figure", 11, 8, 0).keep_with_next = True
    return word


def _add_part(word: Any, part: Any) -> None:
    if isinstance(part, Table):
        _add_table(word, part)
    elif isinstance(part, Drawn):
        width, height = part.figure.get_size_inches()
        run = word.add_paragraph(style="Figure").add_run()
        shape = run.add_picture(io.BytesIO(part.png), Inches(width * min(1, _TALLEST / height)))
        shape._inline.attrib.update(dict.fromkeys(["distT", "distB", "distL", "distR"], "0"))
        shape._inline.docPr.set("descr", printable(part.caption))
        _add_caption(word, part).paragraph_format.space_after = Pt(12)
    elif isinstance(part, Points):
        for item in part.items:
            _write(word.add_paragraph(style="List Bullet").add_run()._r, item)
    else:
        _write(word.add_paragraph().add_run()._r, part)


def _write(run: Any, text: str) -> None:
    """A line must not end between a minus sign and its number, as it may after a hyphen."""
    for piece in filter(None, _BREAKS.split(printable(text))):
        if piece == "\n":
            _element("br", run)
        elif piece == "-":
            _element("noBreakHyphen", run)
        else:
            written = _element("t", run)
            written.text = piece
            written.set(qn("xml:space"), "preserve")


def _add_caption(word: Any, part: Table | Drawn) -> Paragraph:
    series = part.number.rstrip("0123456789")
    caption = word.add_paragraph(style="Caption")
    caption.add_run(series).bold = True
    counter = series.strip().replace(" ", "_")
    _field(caption, f"SEQ {counter} \\* ARABIC", part.number.removeprefix(series), bold=True)
    caption.add_run(". ").bold = True
    caption.add_run(printable(part.caption))
    return caption


def _add_table(word: Any, table: Table) -> None:
    _add_caption(word, table).paragraph_format.keep_with_next = True
    for position, layout in enumerate(laid_out(table, WIDTH)):
        if position:
            continued = word.add_paragraph(f"{table.number}, continued.", "Caption")
            continued.paragraph_format.keep_with_next = True
        _add_grid(word, layout)
    word.add_paragraph(printable(" ".join(table.footnotes)), "Table Note")


def _add_grid(word: Any, layout: Layout) -> None:
    """Rules above, below and under the headings, which repeat on each page.

    Rows are added as XML elements: python-docx's own cells look up their style one by one, which
    takes seconds in a long table.
    """
    table, widths, points = layout
    grid = word.add_table(0, len(widths))
    grid.autofit = False
    for column, width in zip(grid.columns, widths, strict=True):
        column.width = Inches(width)
    properties = grid._tbl.tblPr
    borders, margins = _element("tblBorders", properties), _element("tblCellMar", properties)
    fixed = properties.find(qn("w:tblLayout"))  # The schema fixes the order of these three.
    fixed.addprevious(borders)
    fixed.addnext(margins)
    for side in "top", "bottom":
        _element(side, borders, val="single", sz=8)
    for side in "left", "right":
        _element(side, margins, w=60, type="dxa")
    numeric = table.numeric

    def add_row(cells: Sequence[tuple[str, int]], kind: str, with_next: bool) -> None:
        row, start = _element("tr", grid._tbl), 0
        _element("cantSplit", about := _element("trPr", row))
        is_heading = kind in ("spans", "headings")
        if is_heading:
            _element("tblHeader", about)
        for text, count in cells:
            look = _element("tcPr", cell := _element("tc", row))
            _element("tcW", look, w=round(1440 * sum(widths[start : start + count])), type="dxa")
            if count > 1:
                _element("gridSpan", look, val=count)
            if is_heading:
                if text or kind == "headings":
                    _element("bottom", _element("tcBorders", look), val="single", sz=4)
                _element("vAlign", look, val="bottom")
            style = "TableNumber" if numeric[start] or count > 1 else "TableText"
            paragraph = _element("p", cell)
            look = _element("pPr", paragraph)
            _element("pStyle", look, val="TableLevel" if kind == "level" and not start else style)
            if with_next:
                _element("keepNext", look)
            run = _element("r", paragraph)
            font = _element("rPr", run)
            if is_heading:
                _element("b", font)
            if points != POINTS:
                _element("sz", font, val=2 * points)
            _write(run, text)
            start += count

    if table.spanning:
        add_row(table.spanning, "spans", True)
    add_row([(heading, 1) for heading in table.headings], "headings", True)
    for row, following in zip(table.rows, [*table.rows[1:], None], strict=True):
        with_next = len(table.rows) <= _ONE_PAGE or following is None or following.indented
        add_row([(cell, 1) for cell in row.cells], "level" if row.indented else "row", with_next)
