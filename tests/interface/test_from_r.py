"""The R package gives Python's numbers, for every type of column."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mixhub as mh

pytestmark = [pytest.mark.r, pytest.mark.slow]

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "contrib" / "mixhubr"


def run(*command, folder, **variables):
    variables["LC_ALL"] = "C.UTF-8"
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    """The folder of ``R CMD check``, which is also a library that holds the package."""
    folder = tmp_path_factory.mktemp("r")
    if subprocess.run(["Rscript", "-e", "library(jsonlite); library(processx)"]).returncode:
        pytest.skip("needs the R packages jsonlite and processx")
    run("R", "CMD", "build", PACKAGE, folder=folder)
    # With an empty repository, so that the check looks nothing up online.
    (folder / "src" / "contrib").mkdir(parents=True)
    (folder / "src" / "contrib" / "PACKAGES").touch()
    (folder / "profile.R").write_text(f'options(repos = c(CRAN = "{folder.as_uri()}"))\n')
    offline = {"R_PROFILE_USER": str(folder / "profile.R"), "_R_CHECK_SYSTEM_CLOCK_": "false"}
    run("R", "CMD", "check", "--no-manual", *folder.glob("*.tar.gz"), folder=folder, **offline)
    return folder / "mixhubr.Rcheck"


@pytest.fixture
def in_r(checked, tmp_path):
    def in_r(code):
        setup = f"library(mixhubr); mh_setup(python = '{Path(sys.executable).as_posix()}')"
        (tmp_path / "script.R").write_text(f"{setup}\n{code}", encoding="utf-8")
        places = {"R_LIBS": str(checked), "R_USER_DATA_DIR": str(tmp_path), "MIXHUB_PYTHON": ""}
        return run("Rscript", "script.R", folder=tmp_path, **places)

    return in_r


def test_it_passes_r_cmd_check(checked):
    log = (checked / "00check.log").read_text(encoding="utf-8")
    assert "Status: OK" in log, log


def test_the_manuals_example_runs(in_r, tmp_path):
    page = (ROOT / "docs" / "from-r.md").read_text(encoding="utf-8")
    _installing, *examples = re.findall(r"^```r\n(.*?)^```", page, re.M | re.S)
    printed = in_r("\n".join(examples))
    shown = re.search(r"^```output\n(.*?)^```", page, re.M | re.S)[1]
    assert " ".join(shown.split()) in " ".join(printed.split()), printed
    assert "fits to make" in printed and "qgcomp (ranks)" in printed
    assert "systolic" in (tmp_path / "report.html").read_text(encoding="utf-8")


EVERY_TYPE = """
n <- matrix(readBin("numbers", "double", 1e5), ncol = 12)
gap <- function(x, k) replace(x, seq(k, length(x), 37), NA)
pick <- function(levels, k) levels[1 + n[, k]]
frame <- data.frame(
  y = n[, 1], a = gap(n[, 2], 1), b = gap(as.integer(n[, 3]), 2),
  age = gap(as.integer(n[, 4]), 3), smoker = gap(n[, 5] == 1, 4),
  site = gap(factor(pick(c("z", "é", "NA"), 6), c("z", "unused", "é", "NA")), 5),
  school = gap(ordered(pick(c("low", "mid", "high"), 7), c("low", "mid", "high")), 6),
  town = gap(pick(c("b", "a", "c"), 8), 7), bmi = replace(n[, 9], 8, NaN),
  seen = gap(as.Date("2020-01-01") + n[, 10], 9),
  drawn = gap(as.POSIXct("2020-01-01", tz = "UTC") + 86400 * n[, 11], 10)
)
frame$sex <- structure(gap(1 + n[, 12], 11), labels = c(Male = 1, Female = 2), label = "Sex")
attr(frame$a, "label") <- "Lead"
result <- mh_compare(
  frame, "y", c("a", "b"), list("glm", mh_method("enet", alpha = 1 / 3, folds = 5)),
  covariates = c("age", "smoker", "site", "school", "town", "bmi", "sex"), categorical = "sex",
  subset = "seen < '2020-04-01' and drawn >= '2020-01-03'", labels = c(b = "Count"),
  missing = "impute", imputations = 2, splits = 0, seed = 1, workers = 1, progress = FALSE
)
writeBin(unlist(result[c("estimate", "lower", "upper")], use.names = FALSE), "effects")
writeBin(mh_table(result, "parameters")$estimate, "parameters")
writeLines(mh_table(result, "parameters")$term, "terms")
writeBin(attr(result, "stored"), "result.nc")
"""


def test_every_type_of_column_gives_pythons_numbers_to_the_last_bit(in_r, tmp_path):
    rng, rows = np.random.default_rng(0), 400
    y, a, bmi = rng.normal(size=(3, rows))
    b, age, seen, drawn = rng.integers(0, 100, (4, rows))
    site, school, town = rng.integers(0, 3, (3, rows))
    smoker, sex = rng.integers(0, 2, (2, rows))
    columns = y, a, b, age, smoker, site, school, town, bmi, seen, drawn, sex
    np.array(columns).tofile(tmp_path / "numbers")
    in_r(EVERY_TYPE)

    def gap(values, k, dtype=None):
        return pd.Series(values, dtype=dtype).mask(np.arange(rows) % 37 == k - 1)

    def day(number):
        return pd.Timestamp("2020-01-01") + pd.to_timedelta(number, "D")

    levels = pd.Categorical.from_codes
    frame = pd.DataFrame(
        {
            "y": y,
            "a": gap(a, 1),
            "b": gap(b, 2, "Int64"),
            "age": gap(age, 3, "Int64"),
            "smoker": gap(smoker == 1, 4, "boolean"),
            "site": gap(levels(np.array([0, 2, 3])[site], ["z", "unused", "é", "NA"]), 5),
            "school": gap(levels(school, ["low", "mid", "high"], ordered=True), 6),
            "town": gap(np.array(["b", "a", "c"])[town], 7),
            "bmi": np.where(np.arange(rows) == 7, np.nan, bmi),
            "seen": gap(day(seen), 9),
            "drawn": gap(day(drawn), 10),
            "sex": gap(levels(sex, ["Male", "Female"]), 11),
        }
    )
    data = mh.load(
        frame,
        outcome="y",
        exposures=["a", "b"],
        covariates=["age", "smoker", "site", "school", "town", "bmi", "sex"],
        subset="seen < '2020-04-01' and drawn >= '2020-01-03'",
        labels={"a": "Lead", "b": "Count", "sex": "Sex"},
        missing="impute",
        imputations=2,
    )
    methods = ["glm", mh.method("enet", alpha=1 / 3, folds=5)]
    result = mh.compare(data, methods, splits=0, seed=1, workers=1)
    tables = mh.tidy(result)
    effects = pd.concat([tables["mixture"], tables["single"]])[["estimate", "lower", "upper"]]
    assert effects.notnull().all(axis=None) and len(effects) == 6
    assert np.fromfile(tmp_path / "effects").tolist() == effects.T.to_numpy().ravel().tolist()
    parameters = tables["parameters"]
    np.testing.assert_array_equal(np.fromfile(tmp_path / "parameters"), parameters["estimate"])
    assert (tmp_path / "terms").read_text("utf-8").splitlines() == parameters["term"].tolist()
    stored = mh.open(tmp_path / "result.nc")
    pd.testing.assert_frame_equal(mh.table(stored, "table_one"), mh.table(result, "table_one"))


def test_survival_several_outcomes_and_mistakes(in_r):
    printed = in_r("""
    set.seed(1)
    rows <- data.frame(a = rnorm(300), b = rnorm(300), y = rnorm(300), t = rexp(300))
    rows$died <- rows$t < 1
    timed <- mh_fit(rows, NULL, "a", "cox", time = "t", event = "died", times = c(0.25, 0.5))
    several <- mh_compare(rows, c("y", "died"), c("a", "b"), c("glm", "cox"), splits = 0)
    for (result in list(timed, several)) { print(result); plot(result) }
    stopifnot(
      all(timed$scale == "hazard_ratio"), identical(class(timed[1, ]), "data.frame"),
      identical(unique(timed$time), c(0.25, 0.5)),
      identical(unique(several$scale), c("difference", "odds_ratio"))
    )
    try(mh_fit(rows, "y", "aa", "glm"))
    try(mh_fit(rows, "y", "a", "glm", covariate = "b"))
    """)
    assert "cox (skipped)" in printed and "Did you mean 'a'?" in printed
    assert "Did you mean 'covariates'" in printed


def test_each_category_of_a_multinomial_outcome_is_named(in_r):
    printed = in_r("""
    set.seed(1)
    kinds <- c("none", "none", "mild", "severe")
    rows <- data.frame(a = rnorm(400), b = rnorm(400), g = kinds, h = sample(kinds, 400, TRUE))
    one <- mh_compare(rows, "g", c("a", "b"), c("glm", "qgcomp"), kind = "multinomial", splits = 0)
    two <- mh_fit(rows, c("g", "h"), c("a", "b"), "glm", kind = "multinomial")
    for (result in list(one, two)) { print(result); plot(result) }
    stopifnot(
      setequal(summary(one)$category, c("mild", "severe")),
      setequal(two$outcome, c("g: mild", "g: severe", "h: mild", "h: severe"))
    )
    """)
    assert re.search(r"mild +glm +mixture", printed) and re.search(r"severe +glm +mixture", printed)
