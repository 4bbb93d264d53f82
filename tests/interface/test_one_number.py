"""Every output gives the same estimate with its own interval, and the opening claims no more."""

import numpy as np
import pandas as pd
import pytest

import mixhub as mh
from mixhub.cli import summaries
from mixhub.reporting import findings, parts
from mixhub.reporting.comparison import sections
from mixhub.reporting.spreadsheets import write_csv
from mixhub.results import wording
from mixhub.results.view import View

ENDS = ["estimate", "lower", "upper"]
LASSO = mh.method("lasso", penalty=0.05)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 4)), columns=["a", "b", "c", "age"])
    table["sex"] = rng.choice(["f", "m"], 600)
    table["y"] = 0.7 * table["a"] + 0.4 * table["b"] + table["age"] + rng.logistic(size=600) > 0
    return mh.load(table, outcome="y", exposures=["a", "b", "c"], covariates="age", modifier="sex")


@pytest.fixture(scope="module")
def result(data):
    again = mh.method("glm", label="again", robust=True)
    methods = [LASSO, "glm", again, "glm_mi", "gam", "single_exposure"]
    return mh.compare(data, methods, splits=0, seed=1, workers=1)


def test_every_output_gives_the_intervals_own_estimate(result, tmp_path, capsys):
    lasso = result.sel(model=["lasso"])
    row = lasso["mixture"].sel(scale="odds_ratio")[0].to_series()
    assert row["shrunken"] < row["lower"]
    assert row["estimate"] == pytest.approx(np.sqrt(row["lower"] * row["upper"]))
    mh.report(lasso[["mixture"]], tmp_path / "tables.xlsx")
    write_csv({"mixture": mh.tidy(lasso)["mixture"]}, tmp_path)
    for table in (
        pd.read_excel(tmp_path / "tables.xlsx", "mixture", engine="openpyxl"),
        pd.read_csv(tmp_path / "mixture.csv"),
        mh.plot.mixture(lasso, numbers=True),
    ):
        np.testing.assert_allclose(table[ENDS].iloc[0], row[ENDS])
    assert mh.plot.mixture(lasso).axes[0].lines[0].get_xdata()[0] == row["estimate"]
    estimate, lower, upper = (f"{x:.2f}" for x in row[ENDS])
    summaries.print_comparison(lasso)
    assert f"{estimate} {lower} to {upper}" in " ".join(capsys.readouterr().out.split())
    shown = [part for section in sections(lasso) for part in section.parts]
    assert f"{estimate} (95% CI {lower} to {upper})" in shown[0]
    cells = " ".join(" ".join(r.cells) for p in shown if isinstance(p, parts.Table) for r in p.rows)
    assert f"{estimate} ({lower}, {upper})" in cells
    for level in mh.plot.by_level(lasso, numbers=True)[ENDS].to_numpy():
        assert "{} ({}, {})".format(*wording.amounts(View.of(lasso), level)) in cells


@pytest.mark.parametrize("name", ["curve", "mixture_curve", "single", "single_by_level"])
def test_an_estimate_lies_inside_its_interval(result, name):
    rows = mh.tidy(result)[name].dropna(subset="lower")
    assert rows["shrunken"].notna().any()
    assert rows["estimate"].between(rows["lower"], rows["upper"]).all()


def test_a_p_value_agrees_with_its_interval(result):
    rows = mh.tidy(result)["interaction"].query("scale == 'odds_ratio'").dropna(subset="lower")
    rows = pd.concat([rows, mh.tidy(result)["single"].query("scale == 'odds_ratio'")])
    excludes = (rows["lower"] > 1) | (rows["upper"] < 1)
    assert excludes.any() and not excludes.all() and excludes.equals(rows["p_value"] < 0.05)
    assert "p_value" not in mh.tidy(result)["curve"]


def test_an_estimate_is_the_same_without_intervals(data, result):
    bare = mh.compare(data, [LASSO, "gam"], splits=0, seed=1, workers=1, intervals=False)
    kept = {"model": ["lasso", "gam"], "stat": ["estimate", "shrunken"]}
    for name in "mixture", "curve", "interaction", "mixture_by_level":
        np.testing.assert_allclose(bare[name].sel(kept), result[name].sel(kept))
    assert bare["mixture"].sel(stat="lower").isnull().all()


def test_one_model_is_counted_once(result):
    expected = ["glm", "glm", "glm", "glm_mi", "gam", "single_exposure"]
    assert result["interval_model"].values.tolist() == expected
    remarks = findings.mixture_finding([View.of(result)])[1]
    assert "in 3 distinct fits: the interval is above no effect for glm, glm_mi and gam" in remarks


def test_the_opening_gives_both_assumptions_and_names_what_moves(result):
    headline = findings.mixture_finding([View.of(result)])[0]
    assert "by glm, assuming" in headline and "by gam, allowing" in headline
    assert "all 3 exposures (a, b and c)" in headline and "No estimate" not in headline
    lines = findings.mixture_finding([View.of(result, methods=["lasso", "glm"])])[0]
    assert "No estimate here is from a method known" in lines


def test_the_opening_names_only_picks_whose_errors_are_controlled(result):
    result = result.copy(deep=True)
    result["selected"].loc["lasso"] = [0, 0, 1]
    controlled, others = findings.selection_findings(View.of(result))
    assert controlled == "Selected by single_exposure, at a false discovery rate of 5%: a and b."
    assert others.startswith("The picks of lasso have no control")
