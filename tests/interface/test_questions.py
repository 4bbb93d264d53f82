"""Policies and mediation from the command line to the report."""

import tomllib

import pandas as pd
import pytest

import mixhub as mh
from mixhub.reporting import comparison


def text(result):
    """Each section's sentences and footnotes, by its title."""
    return {section.title: repr(section.parts) for section in comparison.sections(result)}


@pytest.fixture(scope="module")
def table(reference):
    return pd.read_csv(reference / "questions" / "mediation.csv")


def test_the_opening_gives_the_cut_the_paths_and_the_assumptions(table):
    roles = {"exposures": "x?", "covariates": "age", "log_exposures": True, "mediator": "m"}
    data = mh.load(table, outcome="y_binary", labels={"m": "Cortisol"}, **roles)
    result = mh.compare(data, ["glm", "qgcomp"], splits=0, workers=1)
    said, own = text(result), result.sel(model="glm", scale="ratio", stat="estimate")
    for words in (
        "every exposure cut by 20%",
        f"{own['policy_effect'].item():.2f} (95% CI",
        "Cases prevented per 100,000 people",
        "through Cortisol",
        f"The share mediated is {own['proportion_mediated'].item():.0%}",
        "assume that the exposures came before the mediator",
    ):
        assert words in said["Findings"]
    assert "works on ranks" in said["Policies"]
    assert "do not interact in qgcomp" in said["Mediation"]
    assert "No other effect was adjusted for Cortisol" in said["Methods"]


def test_an_effect_without_an_interval_is_not_called_unclear(table):
    data = mh.load(table, outcome="y", exposures="x?", mediator="m")
    said = text(mh.compare(data, "qgcomp", intervals=False, splits=0, workers=1))
    assert "in total." in said["Findings"] and "not clear" not in said["Findings"]
    assert "gave each exposure a weight" in said["The mixture's effect"]


def test_a_run_keeps_its_policies_and_mediator(table, run, tmp_path):
    table[:300].to_csv(source := tmp_path / "data.csv", index=False)
    roles = "--outcome", "y", "--exposures", "x?", "--log-exposures", "--mediator", "m"
    asked = "--policies", "ban(times={'x1':0.01})", "--no-mediator-interaction"
    _, printed = run("fit", "glm", source, *roles, *asked, "--out", tmp_path / "out")
    assert "x1 cut by 99%" in printed and "'ban' moves 100% of people outside" in printed
    stored = tomllib.loads((tmp_path / "out" / "analysis.toml").read_text())
    assert stored["options"]["policies"] == {"ban": {"times": {"x1": 0.01}}}
    assert stored["data"]["mediator"] == "m"
    assert mh.open(tmp_path / "out" / "result.nc")["mediation_additive"] == 1


def test_the_opening_gives_a_corrected_learner_beside_straight_lines(table):
    data = mh.load(table[:300], outcome="y", exposures="x?", log_exposures=True)
    methods, cap = ["glm", mh.method("forest", trees=10)], {"limit": {"cap": 1.5}}
    result = mh.compare(data, methods, policies=cap, splits=0, workers=1, seed=1)
    opening = text(result)["Findings"].partition("capped at 1.5")[2]
    assert "by glm, assuming straight lines" in opening and ") by forest" in opening
