"""What the outputs say of splines, of tied exposures and of a curved covariate."""

import numpy as np
import pandas as pd
import pytest

import mixhub as mh
from mixhub.cli import summaries
from mixhub.reporting import comparison
from mixhub.reporting.parts import Cited, Table

FROM_SPLINES = "Estimates by single_exposure are read from"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, age = rng.normal(size=(2, 300))
    table = pd.DataFrame({"x": x, "w": 1 * (rng.random(300) < 0.2), "a": age})
    table["y"] = np.tanh(2 * x) + age**2 + rng.normal(size=300)
    table["sex"] = rng.choice(["female", "male"], 300)
    labels = {"x": "lead", "w": "well", "a": "age (years)"}
    roles = {"exposures": ["x", "w"], "covariates": ["a", "sex"], "modifier": "sex"}
    return mh.load(table, outcome="y", labels=labels, **roles)


@pytest.fixture(scope="module")
def result(data):
    methods = [mh.method("single_exposure", quantiles=4, knots=4), "glm"]
    options = {"estimands": ["mixture", "single", "by_level"], "splits": 0, "seed": 1, "workers": 1}
    return mh.compare(data, methods, covariate_sets={"minimal": ["a"]}, **options)


@pytest.fixture(scope="module")
def shown(result):
    return [part for section in comparison.results(result) for part in section.parts]


def captioned(shown, start):
    (found,) = (x for x in shown if isinstance(x, Table) and x.caption.startswith(start))
    return found


def test_effects_that_are_read_from_splines_say_so(result, shown):
    for start in "Each exposure at", "Each exposure in subgroups":
        assert FROM_SPLINES in " ".join(captioned(shown, start).footnotes)
    assert FROM_SPLINES not in " ".join(captioned(shown, "All exposures together, in").footnotes)
    assert FROM_SPLINES in " ".join(mh.plot.single(result).get_suptitle().split())
    assert "spline" not in mh.plot.single(result, methods=["glm"]).get_suptitle()


def test_the_sensitivity_table_repeats_the_quartile_tables_straight_line(shown):
    rows = captioned(shown, "Each exposure by quartile, against the lowest:").rows
    line = next(row.cells for row in rows if row.cells[0] == "High against low")
    varied = captioned(shown, "Sensitivity analyses of each exposure")
    lead = {row.cells[0]: row.cells[varied.headings.index("Lead")] for row in varied.rows}
    assert [lead["Crude"], lead["Minimal"], lead["Main"]] == list(line[2:])


def test_a_two_valued_exposure_has_no_quartiles_and_no_spline(shown):
    table = captioned(shown, "Each exposure by quartile, against the lowest:")
    stubs = [row.cells[0] for row in table.rows]
    assert stubs[1].startswith("Q1 (") and stubs[stubs.index("Well") :][1:] == ["No", "Yes"]
    assert any("no spline for well." in x.text for x in shown if isinstance(x, Cited))


def test_the_terminal_labels_a_curved_covariate_and_adjusts_for_it(data, result, capsys):
    summaries.print_data(data)
    said = capsys.readouterr().out
    assert "not a straight line in age (years)" in said and "splines=['a']" in said
    summaries.print_comparison(result)
    estimate = result["splined_mixture"].sel(model="glm", stat="estimate").item()
    assert f"Adjusted for the curve, glm gives {estimate:.2f}" in capsys.readouterr().out
