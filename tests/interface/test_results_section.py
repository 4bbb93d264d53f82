"""A results section needs nothing added by hand."""

import re

import docx
import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager, textpath

import mixhub as mh
from mixhub.reporting import layout, parts
from mixhub.reporting.document import Document
from mixhub.reporting.report import document_of, write_document

QUARTILES = mh.method("single_exposure", quantiles=4, knots=3)
LIMIT = 0.6


@pytest.fixture(scope="module")
def births():
    rng, size = np.random.default_rng(3), 400
    table = pd.DataFrame(rng.lognormal(size=(size, 3)).round(3), columns=["dde", "hcb", "pcb"])
    table["smoke"], table["sex"] = rng.binomial(1, 0.2, size), rng.choice(["boy", "girl"], size)
    table["weight"] = rng.normal(3400 - 150 * np.log(table["dde"]), 300)
    return table


@pytest.fixture(scope="module")
def result(births):
    data = mh.load(
        births,
        outcome="weight",
        exposures=["dde", "hcb", "pcb", "smoke"],
        log_exposures=["dde", "hcb", "pcb"],
        limits={"hcb": LIMIT},
        modifier="sex",
        groups={"organochlorines": ["dde", "hcb", "pcb"]},
        labels={name: f"{name.upper()} (ng/g)" for name in ("dde", "hcb", "pcb")},
        level_labels={"smoke": {0: "Unexposed", 1: "Exposed"}},
    )
    estimands = ["mixture", "single", "group_effect", "mixture_curve", "by_level"]
    return mh.compare(data, [QUARTILES, "qgcomp"], estimands=estimands, splits=1, seed=1, workers=1)


@pytest.fixture(scope="module")
def document(result):
    return document_of(result)


def table_rows(document, words):
    return [list(row.cells) for row in next(t for t in document.tables if words in t.caption).rows]


def prose(document):
    return " ".join(p for each in document.sections for p in each.parts if isinstance(p, str))


def test_quartiles_in_a_subgroup_are_differences_of_its_means_at_the_common_cuts(births, document):
    girls = births.assign(group=pd.qcut(births["dde"], 4, labels=False)).query("sex == 'girl'")
    by_group = girls.groupby("group")["weight"]
    _, *rows = table_rows(document, "against the lowest, by sex")[:5]
    assert [row[3] for row in rows] == [str(count) for count in by_group.size()]
    differences = (by_group.mean() - by_group.mean()[0])[1:]
    assert [row[4].split()[0] for row in rows] == ["Reference", *(f"{x:.0f}" for x in differences)]


def test_a_subgroups_few_people_are_withheld_and_cannot_be_had_by_subtraction(births):
    top = births["dde"] > births["dde"].quantile(0.75)
    sex = births["sex"].mask(top, "boy").mask(births.index.isin(births.index[top][:2]), "girl")
    data = mh.load(births.assign(sex=sex), outcome="weight", exposures="dde", modifier="sex")
    summary = mh.fit(QUARTILES, data).summary()
    assert summary["quantile_rows_by_level"].sel(quantile_group=4).isnull().all()
    effects = summary["quantile_effect_by_level"].sel(stat="estimate")
    assert effects.sel(level="girl").isnull().all() and effects.sel(level="boy").notnull().all()


def test_non_detects_that_fill_the_first_quartile_are_its_group(births, result):
    undetected = (births["hcb"] < LIMIT).sum()
    assert undetected > 100
    sizes = result["quantile_rows"].sel(model="single_exposure", exposure="hcb")
    assert sizes.values.tolist() == [undetected, 200 - undetected, 100, 100]


def test_a_percentile_among_the_non_detects_is_below_the_limit(births, document):
    dde, hcb, _ = table_rows(document, "Distribution of the exposures")
    assert hcb[-5:-2] == ["<LOD", "<LOD", f"{births['hcb'].median():.{len(hcb[-3]) - 2}f}"]
    assert "<LOD" not in dde


def test_an_exposure_of_zeros_and_ones_has_a_percentage_and_named_levels(births, document):
    exposed = births["smoke"].sum()
    described = table_rows(document, "Characteristics")[-1]
    assert described[:2] == ["smoke, n (%)", f"{exposed} ({exposed / 4:.1f})"]
    *_, unexposed, last = table_rows(document, "against the lowest:")
    assert [unexposed[:2], last[:2]] == [
        ["Unexposed", f"{400 - exposed}"],
        ["Exposed", f"{exposed}"],
    ]


def test_the_text_points_to_every_table_and_figure_of_the_paper(document):
    text = prose(document)
    cited = {
        f"{kind} {number}"
        for kind, numbers in re.findall(r"(Table|Figure)s? ((?:S?\d+(?:, | and )?)+)", text)
        for number in re.findall(r"S?\d+", numbers)
    }
    own = [each for each in [*document.tables, *document.figures] if not each.supplementary]
    assert len(own) > 8 and {each.number for each in own} <= cited
    assert "held DDE, HCB and PCB (all in ng/g)." in text and "1 random split of" in text


def test_the_splines_knots_and_the_weights_limits_are_given(births, result, document):
    (splines,) = (x for x in document.figures if "spline" in x.name)
    knots = re.search(r"DDE \(ng/g\) at ([\d.]+), ([\d.]+) and ([\d.]+);", splines.caption)
    expected = births["dde"].quantile([0.1, 0.5, 0.9])
    assert np.allclose([*map(float, knots.groups())], expected, atol=0.02)
    assert "at percentiles 10, 50 and 90" in prose(document)
    drawn = mh.plot.weights(result, numbers=True)
    assert np.array_equal(drawn["lower"], result["weight_lower"].sel(model="qgcomp"))


def test_the_text_gives_the_leading_weight_of_a_clear_effect(result, document):
    weight = result["weight"].sel(model="qgcomp", exposure="dde").item()
    assert weight < -0.5
    assert re.search(rf"the largest weights? w\w+ {weight:.2f} for DDE", prose(document))


def test_competing_events_are_counted(births):
    ends = np.resize(["alive", "cancer", "other", "alive", "other"], len(births))
    table = births.assign(years=np.arange(1, 401) / 40, end=ends)
    roles = {"time": "years", "event": "end", "case": "cancer", "competing": "other"}
    data = mh.load(table, **roles, exposures="dde", labels={"years": "follow-up (years)"})
    result = mh.compare(data, "cox", estimands=["mixture"], splits=0, seed=1, workers=1)
    text = prose(document_of(result, figures=False))
    assert "with 80 events and 160 competing events. The median follow-up was 5.01 years" in text
    assert "The test of proportional hazards gave p" in text


def test_no_number_is_split_where_a_wider_font_stands_in():
    cells = {"n": "10,015", "p": "<0.001"} | {f"Model {k}": "-0.22 (-0.89, 0.40)" for k in range(3)}
    frame = pd.DataFrame([{"Name": "Income to poverty ratio, mean (SD) " * 2} | cells])
    font = font_manager.FontProperties(family="DejaVu Serif", size=100)
    for table, widths, points in layout.laid_out(parts.table(frame, ""), 7):
        for cell, width in zip(table.rows[0].cells[1:], widths[1:], strict=True):
            for line in cell.splitlines():
                ems = textpath.text_to_path.get_text_width_height_descent(line, font, False)[0]
                assert ems / 100 * points / 72 + 120 / 1440 < width


def test_word_keeps_a_minus_sign_with_its_number(tmp_path):
    text = "In 2007-2008 it was -276 (-368, -185)."
    write_document(Document.of("", [parts.Section("", [text])]), tmp_path / "paper.docx")
    paragraph = docx.Document(tmp_path / "paper.docx").paragraphs[-1]
    assert paragraph.text == text and paragraph._p.xml.count("<w:noBreakHyphen") == 3
