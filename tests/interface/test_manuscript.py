"""Word, the page and the workbook hold the same tables, as a manuscript prints them."""

import html
import re

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mixhub as mh
from mixhub.reporting import layout, parts
from mixhub.reporting.document import Document
from mixhub.reporting.report import document_of, write_document
from mixhub.reporting.spreadsheets import write_workbook

LABELS = {"x1": "lead (µg/L)", "x2": "=1+1 \x07<b>", "age": "age (years)", "event": "death"}
LABELS |= {"time": "follow-up (years)", "sex": "sex", "smoke": "<r>smoking</r>"}


@pytest.fixture(scope="module")
def result(cohort_table):
    data = mh.load(
        cohort_table.assign(x1=np.exp(cohort_table["x1"]), x2=np.exp(cohort_table["x2"])),
        time="time",
        event="event",
        exposures=["x1", "x2"],
        log_exposures=True,
        covariates=["age", "sex", "smoke"],
        modifier="sex",
        labels=LABELS,
        level_labels={"sex": {0: "Male", 1: "Female"}},
    )
    methods = [mh.method("single_exposure", quantiles=4), "cox"]
    options = {"estimands": ["mixture", "by_level"], "splits": 0, "seed": 1, "workers": 1}
    return mh.compare(data, methods, time=5, covariate_sets={"minimal": ["age"]}, **options)


@pytest.fixture(scope="module")
def document(result):
    return document_of(result)


@pytest.fixture(scope="module")
def word(document, tmp_path_factory):
    write_document(document, path := tmp_path_factory.mktemp("word") / "paper.docx")
    return docx.Document(path)


def rows(table):
    return [[cell.text for cell in row.cells] for row in table.rows]


def find(word, stub):
    return next(found for found in map(rows, word.tables) if stub in (row[0] for row in found))


def printed(effect):
    values = effect.sel(scale="hazard_ratio", stat=["estimate", "lower", "upper"]).values
    return "{:.2f} ({:.2f}, {:.2f})".format(*values)


def test_the_quartile_table_sets_the_models_side_by_side(result, word, cohort_table):
    spans, headings, name, lowest, _, _, highest, trend, doubling, *_ = find(word, "p for trend")
    assert spans[2:] == ["Hazard ratio (95% CI)"] * 3
    assert headings == ["Exposure", "Events/n", "Crude", "Minimal", "Fully adjusted"]
    assert name[0] == "Lead (µg/L)" and lowest[2:] == ["Reference"] * 3
    top = cohort_table[cohort_table["x1"] > cohort_table["x1"].quantile(0.75)]
    assert highest[1] == f"{top['event'].sum():.0f}/{len(top)}"
    own = result.sel(model="single_exposure", exposure="x1", analysis=["crude", "minimal", "main"])
    assert highest[2:] == [*map(printed, own["sensitivity_quantile_effect"].sel(quantile_group=4))]
    assert doubling[2:] == [*map(printed, own["sensitivity_linear_doubling"])]
    expected = own["sensitivity_trend_p"].values
    assert trend[2:] == ["<0.001" if p < 0.001 else f"{p:.3f}" for p in expected]


def test_table_1_and_the_subgroups_count_the_participants(word, cohort_table):
    women = cohort_table[cohort_table["sex"] == 1]
    (described,) = (row for row in rows(word.tables[0]) if row[0] == "Female")
    assert described[1] == f"{len(women)} ({100 * len(women) / len(cohort_table):.1f})"
    (subgroup,) = (row for row in find(word, "p for modification") if row[0] == "Female")
    assert subgroup[1] == f"{women['event'].sum():.0f}/{len(women)}"


def test_the_methods_name_every_adjustment_and_cite_with_a_doi(word):
    text = "\n".join(paragraph.text for paragraph in word.paragraphs)
    assert "adjusted for age (years), sex and <r>smoking</r>." in text
    assert "The time scale was follow-up (years)." in text
    assert "minimal was adjusted for age (years)." in text
    cox = "Cox (1972). Regression models and life-tables. J R Stat Soc B 34(2):187-202. doi:10.1111"
    assert cox in text
    assert not re.search(r"\bx[12]\b|hazard ratio at", text)
    assert len(word.inline_shapes) == sum(p.text.startswith("Figure") for p in word.paragraphs) > 2


def test_the_three_formats_hold_the_same_cells(document, word, tmp_path):
    write_document(document, tmp_path / "page.html")
    write_workbook({}, tmp_path / "tables.xlsx", document.tables)
    page = html.unescape((tmp_path / "page.html").read_text(encoding="utf-8"))
    book = openpyxl.load_workbook(tmp_path / "tables.xlsx")
    assert book.active.title == "Table 1"
    in_word = {cell for table in word.tables for row in rows(table) for cell in row}
    assert "=1+1 \ufffd<b>, median (IQR)" in in_word
    for table in document.tables:
        stored = [cell for row in book[table.number].iter_rows() for cell in row]
        assert all(cell.data_type != "f" for cell in stored)
        effects = {x for row in table.rows for x in row.cells if re.fullmatch(r"[\d.]+ \(.*\)", x)}
        assert effects <= in_word & {cell.value for cell in stored}
        assert all(f">{cell}<" in page for cell in effects)


def test_a_workbook_keeps_numbers_as_numbers_and_markup_as_text(tmp_path):
    table = parts.table(pd.DataFrame({"name": ["<r><</r>"], "value": [0.123456]}), "=A1")
    (numbered,) = Document.of("", [parts.Section("", [table])]).tables
    write_workbook({}, tmp_path / "tables.xlsx", [numbered])
    name, value = openpyxl.load_workbook(tmp_path / "tables.xlsx").active[3]
    assert name.value.strip() == "<r><</r>"
    assert (value.value, value.number_format) == (0.123456, "#,##0.000")


def test_a_workbook_stores_every_p_value_and_count_as_a_number(document, tmp_path):
    write_workbook({}, tmp_path / "tables.xlsx", document.tables)
    book = openpyxl.load_workbook(tmp_path / "tables.xlsx")
    values = [cell.value for sheet in book for row in sheet.iter_rows(min_col=2) for cell in row]
    assert not [x for x in values if isinstance(x, str) and re.fullmatch(r"[\d.,]+", x)]
    assert book["Table 2"]["B4"].value == 600


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 30), st.integers(1, 120))
def test_any_table_fits_the_page_and_loses_no_column(columns, letters):
    cells = {f"method {k}": ["-12.34 (-15.67, -10.01)"] for k in range(columns)}
    table = parts.table(pd.DataFrame({"name": ["x" * letters]} | cells), "")
    pieces = list(layout.laid_out(table, 7))
    assert [name for piece in pieces for name in piece.table.headings[1:]] == list(cells)
    for piece in pieces:
        assert sum(piece.widths) == pytest.approx(7) and min(piece.widths[1:]) > 0.7
