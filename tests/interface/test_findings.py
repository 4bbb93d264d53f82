"""What the page and the terminal say of a result. Where only the words are in question, the
numbers are planted in a real result."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import mixhub as mh
from mixhub.cli import summaries
from mixhub.reporting import comparison as report
from mixhub.reporting import parts
from mixhub.results import wording
from mixhub.results.view import View

QUICK = {"splits": 0, "seed": 1, "workers": 1}
SHOWN = ["estimate", "lower", "upper", "shrunken"]


def said(result):
    """Each section's text, by its title."""

    def text(part):
        if isinstance(part, parts.Table):
            rows = [part.spans, part.headings, *(row.cells for row in part.rows)]
            return "\n".join([part.caption, *map(" | ".join, rows), *part.footnotes])
        if isinstance(part, parts.Picture):
            return f"[{part.plot.__name__} figure]"
        if isinstance(part, parts.Cited):
            return part.text
        return part if isinstance(part, str) else "\n".join(part.items)

    return {each.title: "\n".join(map(text, each.parts)) for each in report.sections(result)}


@pytest.fixture(scope="module")
def table():
    """``narrow`` never reaches twice its median, and ``age`` reverses the crude effect."""
    rng = np.random.default_rng(0)
    age, a, b, narrow, noise = rng.normal(size=(5, 400))
    logs = {"a": a + age, "b": b + age, "narrow": narrow / 10}
    logs["y"] = 0.1 * (logs["a"] + logs["b"]) - age + noise / 5
    times = {"time": rng.exponential(8, 400), "event": np.arange(400) % 4 > 0}
    return np.exp(pd.DataFrame(logs)).assign(age=age, **times)


def loaded(table, **roles):
    return mh.load(
        table, exposures=["a", "b", "narrow"], log_exposures=True, covariates="age", **roles
    )


@pytest.fixture(scope="module")
def fitted(table):
    data = loaded(table, outcome="y", log_outcome=True, groups={"G": ["a", "b"]})
    return mh.compare(data, ["glm", "glm_mi", "single_exposure"], sensitivity=True, **QUICK)


@pytest.fixture
def result(fitted):
    return fitted.copy(deep=True)


def test_the_opening_and_the_terminal_speak_of_each_time(table, capsys):
    data = loaded(table, time="time", event="event")
    result = mh.compare(data, ["cox", mh.method("cox", label="turns")], time=[1, 10], **QUICK)
    constant = said(result)
    # A policy's difference in survival, which follows, does name its time.
    on_hazards = constant["Findings"].partition("With every exposure cut")[0]
    assert "the hazard ratio is" in on_hazards and "time" not in on_hazards
    assert "hazard ratio at" not in " ".join(constant.values()).lower()
    assert "At time 10" in constant["The mixture's effect"]  # For the differences in survival.
    result["proportional"].loc["turns"] = 0
    for time, values in (1, [1.8, 1.5, 2.3]), (10, [0.45, 0.36, 0.56]):
        result["mixture"].loc["turns", time, "hazard_ratio", SHOWN[:3]] = values
    result["notes"] = "model", ["Nothing changes with time.", "Effects fade."]
    result["cautions"] = "model", ["", "Effects fade."]
    result["interval_model"] = "model", ["cox", "turns"]
    headline, early, late, *rest = said(result)["Findings"].splitlines()
    assert headline.count("at time 1 ") == headline.count("at time 10 ") == 1
    assert "time 1, 10" not in headline and "400 participants (300 events)" in headline
    assert early.startswith("At time 1.") and "above no effect for turns" in early
    assert late.startswith("At time 10.") and "below no effect for turns" in late
    assert "turns: Effects fade." in rest and not any("Nothing changes" in x for x in rest)
    assert "at time 10" in said(result)["Single exposures"]
    summaries.print_comparison(result)
    assert "0.36 to 0.56" in capsys.readouterr().out.partition("at time 10")[2]


def test_a_headline_without_an_interval_gives_the_reason(result):
    result["mixture"].loc[{"stat": ["lower", "upper"]}] = np.nan
    result = result.drop_dims("effect", errors="ignore").assign_coords(effect=["curve", "mixture"])
    result["no_interval"] = ("model", "effect"), [["no", "too few"]] * 3
    assert "(no interval: too few) by glm" in said(result)["Findings"]


def test_a_doubling_beyond_the_data_is_marked(table, result):
    expected = (table < 2 * table.median())[["a", "b", "narrow"]].mean()
    np.testing.assert_allclose(result["doubling_outlying"], expected, atol=1 / len(table))
    text = said(result)
    assert "narrow (extrapolated)" in text["Single exposures"]
    assert text["Single exposures"].count("(extrapolated)") == 1
    assert "doubled from its median (extrapolated)" in text["The mixture's effect"]
    assert "above every subject" in text["The mixture's effect"]
    tidy = mh.tidy(result)
    assert set(tidy["doubling"].query("extrapolated")["exposure"]) == {"narrow"}
    assert tidy["mixture_doubling"]["extrapolated"].all()


def test_signal_sets_and_probabilities_are_shown(result, capsys):
    result["selected"][:] = [[np.nan] * 3, [0] * 3, [np.nan] * 3]
    result["importance"][1] = [0.48, 0.49, 0.961]
    for name, values in ("signal_set", [1, 1, 2]), ("signal_set_probability", [0.97, 0.97, 0.96]):
        result[name] = ("model", "exposure"), [[np.nan] * 3, values, [np.nan] * 3]
    result["group_probability"] = ("model", "group"), [[np.nan], [0.972], [np.nan]]
    result["group_probability"] = mh.shown(result["group_probability"])
    result["target_fdr"][:] = [np.nan, 0.1, np.nan]
    sentence = "glm_mi finds an effect in at least one of a, b (probability 0.97)."
    text = said(result)
    assert sentence in text["Findings"] and "selected on its own" in text["Findings"]
    assert "0.961" in text["Which exposures"] and "G | 0.972" in text["More from each method"]
    summaries.print_fit(result.isel(model=[1]))
    assert sentence in capsys.readouterr().out


def test_the_methods_paragraph_gives_a_default_false_discovery_rate(result):
    methods = said(result)["Methods"]
    assert "single_exposure aimed at a false discovery rate of 5%" in methods
    assert methods.count("aimed at") == 1


def test_the_strongest_pair_is_shown_only_if_it_is_a_finding(result):
    if "pair_selected" in result:
        result["pair_selected"][:] = 0
    result["interaction"].loc["glm_mi", :, "ratio", ["lower", "upper"]] = [0.5, 2]
    nothing = said(result)["Pairs"]
    assert "No method selects any pair, and no pair's interval excludes the null" in nothing
    strongest = result["surface"].loc["glm_mi"].dropna("pair")["pair"].item()
    other = next(pair for pair in result.indexes["pair"] if pair != strongest)
    for pair, drawn in (other, False), (strongest, True):
        result["interaction"].loc["glm_mi", pair, "ratio", "lower"] = 1.1
        text = said(result)["Pairs"]
        assert View.of(result).label(pair) in text and ("[surface figure]" in text) == drawn
    assert "[surface figure]" not in nothing


def test_every_test_of_modification_is_counted_though_the_table_shows_fewer():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 23))).add_prefix("x")
    table = table.rename(columns={"x0": "y"}).assign(sex=["boy", "girl"] * 100)
    data = mh.load(table, outcome="y", exposures="x*", modifier="sex")
    text = said(mh.compare(data, "single_exposure", **QUICK))["Subgroups"]
    assert "of 22 tests" in text and "The leading 20 of 22 exposures in subgroups" in text


def test_a_ratio_moves_most_by_the_largest_factor(result):
    first, second, *_ = result["analysis"][result["analysis_kind"] == "exposures"].values
    for analysis, ratio in (slice(None), 1), (first, 1.6), (second, 0.5):
        result["sensitivity_mixture"].loc[{"analysis": analysis, "scale": "ratio"}] = ratio
    assert "to -50" in said(result)["Sensitivity"].partition("it moved most")[2].splitlines()[0]


def test_an_interval_stands_beside_its_own_estimate(result, capsys):
    result["mixture"].loc["glm", "ratio", SHOWN] = [0.89, 0.823, 0.962, 1]
    result = result.isel(model=[0])
    text = said(result)
    headline = "-11.0% (95% CI -17.7% to -3.8%) by glm"
    assert headline in text["Findings"]
    assert "glm | -11.0% (-17.7%, -3.8%); own fit +0.0%" in text["The mixture's effect"]
    for printer in summaries.print_comparison, summaries.print_fit:
        printer(result)
        printed = " ".join(capsys.readouterr().out.split())
        assert "-11.0% -17.7% to -3.8% +0.0%" in printed and "95% CI own fit" in printed


def test_a_logged_outcome_is_a_percent_change_everywhere(result, capsys):
    places = {
        "single": "Single exposures",
        "doubling": "Single exposures",
        "group_effect": "The mixture's effect",
        "sensitivity_mixture": "Sensitivity",
    }
    for k, name in enumerate(places):
        ratios = {"model": "glm", "scale": "ratio", "stat": SHOWN[:3]}
        result[name].loc[ratios] = [1.2 + k / 100, 1.1, 1.4]
    text = said(result)
    for k, title in enumerate(places.values()):
        assert f"+2{k}.0% (+10.0%, +40.0%)" in text[title]
    summaries.print_fit(result.isel(model=[0]))
    printed = capsys.readouterr().out
    assert "percent change in y" in printed and "+10.0% to +40.0%" in printed


def test_the_opening_says_when_adjustment_reverses_the_effect(result):
    assert "opposite signs" in said(result)["Findings"]
    result["sensitivity_mixture"].loc["crude", :, "ratio", "estimate"] = 1.5
    assert "opposite signs" not in said(result)["Findings"]


def test_a_contrast_of_all_exposures_holds_no_others(result):
    assert "other exposures" not in said(result)["The mixture's effect"]
    assert "other exposures" not in mh.tidy(result)["mixture"]["comparing"][0]


@pytest.mark.parametrize(
    ("cut", "words"),
    [
        ({}, "y above its 0.9 quantile"),
        (
            {"tail": "both", "cut_value": [0.5, 2]},
            "above 2; in measures ending in _lower, below 0.5",
        ),
    ],
)
def test_a_case_of_a_continuous_outcome_is_defined(table, cut, words):
    result = mh.compare(loaded(table, outcome="y"), "glm", **QUICK | {"splits": 1}, **cut)
    assert words in said(result)["Held-out performance"]


def test_a_detection_limit_is_called_a_median(table):
    limit = np.where(np.arange(len(table)) % 3, 0.5, 0.2)
    cells = table["a"].astype(str).mask(table["a"] < limit, [f"<{x}" for x in limit])
    result = mh.compare(loaded(table.assign(a=cells), outcome="y"), "glm", **QUICK)
    assert "Median limit" in said(result)["Participants"]


@pytest.mark.parametrize(
    ("scale", "values", "expected"),
    [
        ("hazard_ratio", [1.5649, 1.099, 2.228], "1.56 1.10 2.23"),
        ("hazard_ratio", [1.5, 1.003, 2.228], "1.50 1.003 2.23"),
        ("hazard_ratio", [1.2, 0.031, 46.4], "1.200 0.031 46.400"),
        ("hazard_ratio", [2, 1e-30, np.inf], "2 1e-30 inf"),
        ("difference", [250.12, 250.01, 250.23], "250.12 250.01 250.23"),
        ("difference", [-0.0001, -5, 5], "0.00 -5.00 5.00"),
        ("difference", [0, np.nan, np.nan], "0"),
    ],
)
def test_an_estimate_and_its_limits_share_a_precision(scale, values, expected):
    assert " ".join(wording.amounts(View(xr.Dataset(), scale), values)).strip() == expected


@pytest.fixture(scope="module")
def wide():
    """The last exposures act, and there are too many for the lasso to have intervals."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 70))).add_prefix("x")
    table["y"] = table["x68"] - table["x69"] + rng.normal(size=60) / 5
    methods = [mh.method("lasso", penalty=0.3), "single_exposure"]
    return mh.compare(mh.load(table, outcome="y", exposures="x*"), methods, **QUICK)


def test_a_long_table_keeps_the_selected_exposures_and_then_the_strongest(wide, monkeypatch):
    monkeypatch.setattr(parts, "_MOST_ROWS", 3)
    wide = wide.copy(deep=True)
    wide["selected"][:] = wide["exposure"] == "x50"
    tables = [p for s in report.sections(wide) for p in s.parts if isinstance(p, parts.Table)]
    for caption in "Each exposure at", "Consensus", "Importance", "The values that":
        (table,) = (table for table in tables if table.caption.startswith(caption))
        assert sorted(row.cells[0] for row in table.rows) == ["x50", "x68", "x69"]
        assert "67 more rows" in table.footnotes[-1]


def test_single_effects_are_told_by_a_method_with_intervals(wide):
    text = said(wide)["Single exposures"].splitlines()[0]
    assert "intervals excluded the null" in text and "for x68" in text and "for x69" in text


def test_a_caption_claims_only_the_bands_that_are_drawn(wide):
    for plot in mh.plot.curves, mh.plot.mixture_curve:
        assert "without intervals" in plot(wide.sel(model=["lasso"])).caption
    assert "bands where the method gives" in mh.plot.curves(wide, exposures=["x69"]).caption
