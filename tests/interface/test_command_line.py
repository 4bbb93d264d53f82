import inspect
import shutil
import subprocess
import sys
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest

import mixhub as mh
from mixhub.cli import options, values
from mixhub.cli.analysis_file import Analysis
from mixhub.estimands.question import Question

COLUMNS = [
    "--outcome",
    "y",
    "--exposures",
    "x1,x2",
    "--exposures",
    "x5",
    "--covariates",
    "age,cat3",
]


@pytest.fixture
def table(glm_table, tmp_path):
    glm_table.to_csv(tmp_path / "cohort.csv", index=False)
    return "cohort.csv"


def test_every_python_option_has_a_flag():
    def keywords(function):
        parameters = inspect.signature(function).parameters.values()
        return {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}

    assert keywords(mh.load) <= options.DATA.keys()
    in_python_alone = {"before_splits", "executor", "progress", "registry"}
    flags = options.SPLITS | options.SEED | options.EXECUTION
    assert keywords(mh.compare) - in_python_alone <= flags.keys()
    effects = {option.keyword or name for name, option in options.EFFECTS.items()}
    assert attrs.fields_dict(Question).keys() - {"population"} == effects


def test_selections_are_printed_only_if_a_method_selects(run, table):
    for methods, selects in ("glm", False), ("glm,single_exposure", True):
        _, printed = run("compare", table, *COLUMNS, "--methods", methods, "--splits", "0")
        (headings,) = [line for line in printed.splitlines() if line.startswith("method ")]
        assert headings.endswith("selected") == selects


def test_a_fit_says_in_words_where_its_interval_comes_from(run, table):
    assert "Interval: from the model's standard errors" in run("fit", "glm", table, *COLUMNS)[1]


def test_compare_equals_the_api_and_its_analysis_file_repeats_it(run, table, glm_table):
    methods = "glm,qgcomp(quantiles=none,label='as is')"
    more = ["--methods", methods, "--splits", "2", "--high", "x1=2", "--groups", "A=x1"]
    more += ["--groups", "A=x2"]
    status, printed = run("compare", table, *COLUMNS, *more, "--workers", "1", "--out", "first")
    assert status == 0 and "Mixture effect" in printed and "report.html" in printed
    first = mh.open("first/result.nc")
    columns = {"exposures": ["x1", "x2", "x5"], "covariates": ["age", "cat3"]}
    data = mh.load(glm_table, outcome="y", groups={"A": ["x1", "x2"]}, **columns)
    chosen = ["glm", mh.method("qgcomp", quantiles=None, label="as is")]
    direct = mh.compare(data, chosen, splits=2, high={"x1": 2}, seed=first.attrs["seed"], workers=1)
    np.testing.assert_allclose(first["performance"], direct["performance"])
    written = pd.read_csv("first/tables/mixture.csv")["estimate"]
    np.testing.assert_allclose(written, direct["mixture"][:, 0, 0])

    Path("moved").mkdir()
    for name in "first", table:
        shutil.move(name, "moved")
    assert run("run", "moved/first/analysis.toml", "--out", "second")[0] == 0
    timed = ["seconds", "split_seconds"]
    assert mh.open("second/result.nc").drop_vars(timed).equals(first.drop_vars(timed))
    Path("second/report.html").unlink()
    assert run("report", "second")[0] == 0 and Path("second/report.html").exists()


def test_a_new_run_leaves_no_stale_file_and_spares_the_users(run, table):
    Path("tables").mkdir()
    own = [Path(name) for name in ("mixture.csv", "flow.csv", "tables/flow.csv", "report.docx")]
    for path in own:
        shutil.copy(table, path)
    # As version 0.1 left a folder, whose mixture.csv is now this run's data.
    Path("curve.csv").write_text("stale")
    Path(".tables.json").write_text('["curve.csv", "mixture.csv"]')
    quick = ["--splits", "0", "--methods", "glm", "--out", ".", "--estimands"]
    status, printed = run("compare", "mixture.csv", *COLUMNS, *quick, "curve")
    (own[-1],) = Path().glob("report-edited-*.docx")
    assert status == 0 and own[-1].name in printed
    assert not Path("curve.csv").exists() and not Path(".tables.json").exists()
    assert Path("tables/curve.csv").exists()
    assert sorted(path.suffix for path in Path("figures").glob("*_curves.*")) == [".pdf", ".png"]
    assert run("compare", "mixture.csv", *COLUMNS, *quick, "mixture")[0] == 0
    assert not list(Path().rglob("*curve*")) and len(list(Path().glob("*.docx"))) == 2
    assert {path.read_bytes() for path in own} == {Path(table).read_bytes()}


def test_a_run_never_replaces_the_workbook_that_it_reads(run, glm_table):
    glm_table.to_excel("tables.xlsx")
    before = Path("tables.xlsx").read_bytes()
    status, printed = run("fit", "glm", "tables.xlsx", *COLUMNS, "--out", ".")
    assert status == 2 and "its own data" in printed and Path("tables.xlsx").read_bytes() == before


def test_fit_takes_the_methods_own_options(run, table, glm_table):
    status, printed = run("fit", "qgcomp", table, *COLUMNS, "--quantiles", "10")
    data = mh.load(glm_table, outcome="y", exposures=["x1", "x2", "x5"], covariates=["age", "cat3"])
    psi = mh.fit("qgcomp", data, quantiles=10).summary()["parameters"].sel(term="psi")[0].item()
    assert status == 0 and f"{psi:.7g}" in printed


def test_fit_gives_each_category_of_a_multinomial_outcome(run, table, glm_table):
    roles = "--outcome", "cat3", "--kind", "multinomial", "--exposures", "x1,x2"
    status, printed = run("fit", "glm", table, *roles)
    data = mh.load(glm_table, outcome="cat3", kind="multinomial", exposures=["x1", "x2"])
    assert status == 0 and all(f"\n{name}\n-" in printed for name in data.by_category())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", "absent.csv", *COLUMNS], "absent.csv"),
        (["compare", "cohort.csv", *COLUMNS, "--weights", "ww"], "Did you mean 'w'"),
        (["compare", "cohort.csv", *COLUMNS, "--methods", "gml"], "no method 'gml'"),
        (["compare", "cohort.csv", *COLUMNS, "--methods", "glm(("], "Cannot read"),
        (["compare", "cohort.csv", *COLUMNS, "--groups", "x1"], "NAME=VALUE"),
        (["compare", "cohort.csv", *COLUMNS, "x3"], "Separate names with commas"),
        (["compare", "cohort.csv", *COLUMNS, "--out", "cohort.csv"], "Cannot write"),
        (["compare", "cohort.csv", *COLUMNS, "--subset", "age>1", "--subset", "sex==1"], "'and'"),
        (["compare", "cohort.csv", *COLUMNS, "--high", "x1=-3"], "below its low"),
        (["fit", "cox", "cohort.csv", *COLUMNS], "fits survival outcomes"),
        (["fit", "qgcomp", "cohort.csv", *COLUMNS, "--quantile", "3"], "Did you mean 'quantiles'"),
        (["run", "cohort.csv"], "not valid TOML"),
        (["report", "cohort.csv"], "not a result"),
        (["methods", "ent"], "Did you mean 'enet'"),
        (["study", "roadmap/LN"], "Did you mean 'roadmap/"),
        (["new-plugin", "../escape"], "cannot name a method"),
        (["new-plugin", "wqs"], "is taken"),
    ],
)
def test_bad_input_gets_a_message_and_status_two(run, table, arguments, message):
    status, printed = run(*arguments)
    assert status == 2 and message in printed


def test_methods_are_listed_without_the_numerical_libraries():
    code = (
        "import sys; from mixhub.cli import main\n"
        "try: main(['methods'])\n"
        "finally: print(sorted({'numpy', 'pandas', 'xarray'} & set(sys.modules)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "qgcomp" in printed and printed.endswith("[]\n")


def test_every_method_is_described_with_its_options(run):
    for name, row in mh.methods().iterrows():
        status, printed = run("methods", name)
        assert status == 0 and row["citation"] and row["citation"] in printed
        for field in attrs.fields(mh.Registry().spec(name).config):
            assert printed.count(field.alias) >= 2, f"{name} does not explain {field.alias}"


def test_a_grid_is_repeated_from_its_analysis_file(run):
    grid = "--grid", "design=linear,rare_events", "--grid", "n=300"
    quick = "--methods", "glm", "--replicates", "2", "--workers", "1"
    status, printed = run("study", "gauntlet", *grid, *quick, "--out", "study")
    assert status == 0 and "design = rare_events, n = 300" in printed
    assert mh.open("study/result.nc")["kind"].values.tolist() == [["continuous"], ["binary"]]
    status, again = run("run", "study/analysis.toml")
    assert status == 0 and again.partition("\nSeed")[0] == printed.partition("\nReport")[0]


def test_a_study_and_advice_write_their_reports(run, table):
    shared = ["--methods", "glm,qgcomp", "--replicates", "3", "--workers", "1"]
    status, printed = run("study", "wqs/LA", *shared, "--n", "200", "--out", "study")
    assert status == 0 and "coverage" in printed
    assert mh.open("study/result.nc").attrs["rows"] == 200
    assert "Monte Carlo error" in Path("study/report.html").read_text(encoding="utf-8")
    status, printed = run("advise", table, *COLUMNS, *shared, "--out", "advice")
    assert status == 0 and "Overall." in printed
    assert "smallest detectable" in Path("advice/report.html").read_text(encoding="utf-8")


def test_check_reports_each_check(run):
    status, printed = run("check", "cox", "--ties", "breslow")
    assert status == 0 and "passed honours_entry" in printed and "0 failed, 0 skipped" in printed
    assert "honours_survey" not in printed


def test_check_takes_the_authors_data(run, glm_table):
    glm_table.to_csv("cohort.csv", index=False)
    roles = "--outcome", "y", "--exposures", "x1,x2", "--quick"
    status, printed = run("check", "glm", "--data", "cohort.csv", *roles, "--robust")
    assert status == 0 and "0 failed, 0 skipped" in printed and "(binary)" not in printed
    status, printed = run("check", "cox", "--data", "cohort.csv", *roles)
    assert status == 0 and "skipped fits (continuous): 'cox' fits survival" in printed
    status, printed = run("check", "glm", *roles)
    assert status == 2 and "needs --data" in printed


def test_values_keep_names_whole_and_never_run_code():
    assert values.names(['"2,4-D", lead', "a:b"]) == ["2,4-D", "lead", "a:b"]
    given = ["--alpha=0,0.5", "--no-center", "--pairs", "--penalty", "-1"]
    expected = {"alpha": [0, 0.5], "center": False, "pairs": True, "penalty": -1}
    assert values.extra_options(given) == expected
    with pytest.raises(mh.MixhubError, match="Cannot read"):
        values.expressions("__import__('os').getcwd()")


def test_a_stored_analysis_file_of_the_first_format_is_read(tmp_path):
    (tmp_path / "analysis.toml").write_text(
        'format_version = 1\ncommand = "fit"\nsources = ["../a.csv"]\n[data]\noutcome = "y"\n'
        '[options]\nmethods = [{ name = "qgcomp", quantiles = { none = true } }]\n'
    )
    assert Analysis.read(tmp_path / "analysis.toml") == Analysis(
        command="fit",
        sources=[tmp_path / "../a.csv"],
        data={"outcome": "y"},
        options={"methods": [{"name": "qgcomp", "quantiles": None}]},
    )


def test_run_takes_the_options_that_a_long_run_suggests(run, table):
    data = {"outcome": "y", "exposures": ["x1", "x2"]}
    options = {"methods": ["glm"], "splits": 3, "estimands": ["mixture"]}
    Analysis(sources=[Path(table)], data=data, options=options).write(Path("a.toml"), Path())
    status, printed = run("run", "a.toml", "--splits", 0, "--workers", 1)
    assert status == 0 and "glm" in printed and "held-out" not in printed


def test_the_help_says_what_to_type_for_an_option_that_is_named_as_in_python(run, table):
    status, printed = run("compare", "--help")
    assert status == 0 and "list[str]" not in printed
    assert ["splines='age'", "--splines", "age"] in map(str.split, printed.splitlines())
    typed = "--splines", "age", "--covariates", "age,sex", "--missing-codes", "sex=9"
    rest = "--outcome", "y", "--exposures", "x1,x2", "--methods", "enet(alpha=0.1)", "--splits", 0
    assert run("compare", table, *typed, *rest)[0] == 0
