import base64
import io
import os
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib.figure import Figure

import mixhub as mh
from helpers import page_words
from mixhub.reporting.spreadsheets import write_csv

OF_COMPARISONS = sorted(
    set(mh.plot.__all__)
    - {"advice", "nested_loop", "roc", "study", "zipper"}
    - {"incidence", "lags", "marked", "survival", "window_map"}
)


@pytest.fixture(scope="module")
def page(comparison, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    mh.save(comparison, folder / "result.nc")
    mh.report(mh.open(folder / "result.nc"), folder / "report.html")
    return folder / "report.html"


def test_it_opens_with_the_finding_as_a_percent_change(comparison, page):
    ratio = comparison["mixture"].loc["glm", "ratio", "estimate"].item()
    opening = page_words(page).partition("Participants")[0]
    assert f"the change in <script>$y$ is {100 * (ratio - 1):+.1f}%" in opening
    assert "cox was skipped" in opening and "a different estimand" in opening
    for part in (
        "Table 1",
        "Crude",
        "doubled from its median",
        "p for modification",
        "Keil",
        "Seed 1",
    ):
        assert part in page_words(page)


def test_users_names_stay_text_in_the_page_and_its_figures(page, awkward):
    source = page.read_text(encoding="utf-8")
    assert not re.search(r"<(script|b|i|u)>|https?://", source)
    figures = re.findall(r'svg\+xml;base64,([^"]+)', source)
    drawn = {
        text for f in figures for text in ElementTree.fromstring(base64.b64decode(f)).itertext()
    }
    assert len(figures) == len(OF_COMPARISONS)
    assert {*awkward, "_$m$<u>", "<i>", "$g$"} <= drawn


def test_users_names_stay_text_in_spreadsheets(comparison, awkward, tmp_path):
    mh.report(comparison, tmp_path / "tables.xlsx")
    book = openpyxl.load_workbook(tmp_path / "tables.xlsx")
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert set(awkward) <= {cell.value for cell in cells}
    assert not [cell for cell in cells if cell.data_type == "f"]
    single = pd.read_excel(tmp_path / "tables.xlsx", "single", engine="calamine").query(
        "method == 'glm'"
    )
    np.testing.assert_allclose(single["estimate"], comparison["single"][0, ..., 0].values.ravel())
    for path in write_csv(mh.tidy(comparison), tmp_path):
        assert not re.search(r'(^|,)"?=', path.read_text(encoding="utf-8-sig"), re.M)


@pytest.mark.parametrize("name", OF_COMPARISONS)
def test_every_figure_gives_its_numbers(comparison, name):
    numbers = getattr(mh.plot, name)(comparison, numbers=True)
    assert isinstance(numbers, pd.DataFrame) and len(numbers)


def test_a_figure_draws_the_results_numbers_and_saves_as_pdf(comparison):
    figure = mh.plot.mixture(comparison, scale="ratio", methods=["glm", "qgcomp"])
    expected = comparison["mixture"].loc[["glm", "qgcomp"], "ratio"]
    (axis,) = figure.axes
    np.testing.assert_allclose([line.get_xdata()[0] for line in axis.lines[:2]], expected[:, 0])
    assert [label.get_text() for label in axis.get_yticklabels()] == ["glm", "qgcomp (ranks)"]
    assert axis.get_xscale() == "log" and axis.get_xlabel().startswith("Ratio of")
    figure.savefig(saved := io.BytesIO(), format="pdf")
    assert saved.getvalue().startswith(b"%PDF")
    with pytest.raises(mh.MixhubError, match="no scale 'odds_ratio'"):
        mh.plot.mixture(comparison, scale="odds_ratio")


def test_one_fit_can_be_plotted_and_printed(awkward_table, awkward):
    fit = mh.fit("cox", mh.load(awkward_table, time="time", event="event", exposures=awkward))
    effects = fit.effects(time=[5, 10])
    assert all(isinstance(f(effects, time=10), Figure) for f in (mh.plot.survival, mh.plot.curves))
    assert "&lt;b&gt;" in fit._repr_html_() and "<b>" not in fit._repr_html_()


def test_it_warns_of_a_profile_that_nobody_has(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 3)), columns=["a", "b", "y"])
    for sign, warned in (1, False), (-1, True):
        data = mh.load(
            table.assign(b=sign * table.a + table.b / 10), outcome="y", exposures=["a", "b"]
        )
        result = mh.compare(data, ["glm"], splits=0, estimands=["mixture"])
        mh.report(result, tmp_path / "report.html")
        assert ("outside the observed exposures" in page_words(tmp_path / "report.html")) == warned


def test_a_comparison_in_which_nothing_ran_still_has_a_report(awkward_table, tmp_path):
    data = mh.load(awkward_table, outcome="event", exposures=["a:b"])
    mh.report(mh.compare(data, ["cox"], splits=1), tmp_path / "report.html")
    assert "No method gave a mixture effect" in page_words(tmp_path / "report.html")


@pytest.mark.skipif(
    not (shutil.which("chromium") and shutil.which("chromedriver")),
    reason="needs Chromium and its driver",
)
def test_the_page_fits_a_desktop_and_a_phone_in_chromium(page, awkward):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = ("quic", "background-networking", "component-update", "sync", "gpu")
    for flag in "--headless", "--no-first-run", *(f"--disable-{what}" for what in quiet):
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as browser:
        browser.get(page.as_uri())
        for width in 1280, 375:
            screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
            browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
            assert browser.execute_script("return document.documentElement.scrollWidth") <= width
            edges = "return [...document.images].map(i => i.getBoundingClientRect().right)"
            assert max(browser.execute_script(edges)) <= width
            boxes = "[...document.querySelectorAll('.scroll')]"
            cut = f"return {boxes}.map(box => box.scrollWidth - box.clientWidth)"
            assert width < 1280 or not any(browser.execute_script(cut))
        assert browser.execute_script("return [...document.images].every(i => i.naturalWidth > 0)")
        text = browser.execute_script("return document.body.innerText")
    assert all(name in text for name in awkward)


def test_a_shared_interval_is_not_counted_as_agreement(awkward_table, awkward, tmp_path):
    data = mh.load(
        awkward_table.assign(sex=awkward_table.sex + 1), outcome="sex", case=2, exposures=awkward
    )
    result = mh.compare(data, ["lasso", "glm"], splits=0, seed=1, workers=1, estimands=["mixture"])
    mh.report(result, tmp_path / "report.html")
    opening = page_words(tmp_path / "report.html").partition("Participants")[0]
    assert "The methods agree" not in opening and "same model as that of glm" in opening
    assert "odds ratio of sex = 2" in opening
    mh.report(result.sel(model="lasso"), tmp_path / "report.html")
    assert "by lasso" in page_words(tmp_path / "report.html")


def test_of_hundreds_of_exposures_the_leading_ones_are_drawn():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 130))).add_prefix("x")
    data = mh.load(table.assign(y=table.x129 + rng.normal(size=400)), outcome="y", exposures="x*")
    selection, summary = mh.fit("lasso", data, seed=1).select(), mh.fit("qgcomp", data).summary()
    for plot, result in (mh.plot.selection, selection), (mh.plot.weights, summary):
        drawn = [label.get_text() for label in plot(result).axes[0].get_yticklabels()]
        assert len(drawn) == 100 and "x129" in drawn
        assert len(plot(result, numbers=True)) == 130


def test_over_five_hundred_exposures_are_described_and_the_report_says_what_is_not(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.lognormal(size=(150, 501))).add_prefix("x")
    table["y"] = 2 * np.log(table["x500"]) + rng.logistic(size=150) > 0
    data = mh.load(table, outcome="y", exposures="x*", log_exposures=True)
    result = mh.compare(data, "single_exposure", splits=0, workers=1, estimands=["single"])
    means = mh.table(result, "exposure_table")["geometric_mean"]
    np.testing.assert_allclose(means, np.exp(np.log(table[means.index]).mean()))
    assert len(means) == 501

    mh.report(result, tmp_path / "report.html")
    described = page_words(tmp_path / "report.html").split("Distribution of the exposures.")[1]
    shown, rest = described.split("101 more rows are in the result file.", 1)
    assert "x500" in shown
    assert "correlations are not given, nor are the characteristics by case status." in rest


def test_non_detects_in_cells_and_partial_logs_reach_the_methods_paragraph(awkward_table, tmp_path):
    values = awkward_table["a:b"]
    table = awkward_table.assign(lead=values.astype(str).mask(values < 0.5, "<0.5"))
    data = mh.load(table, outcome="age", exposures=["lead", "µg/L"], log_exposures=["lead"])
    result = mh.compare(data, "glm", splits=0, workers=1, estimands=["mixture"], sensitivity=True)
    mh.report(result, tmp_path / "report.html")
    for said in (
        "detection were replaced",
        "natural logarithms of lead.",
        "non-detects at limit / 2",
    ):
        assert said in page_words(tmp_path / "report.html")
