"""Methods in R, against independent answers, and what is left when one goes wrong."""

import json
import os
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import psutil
import pytest

import mixhub as mh
from helpers import wait_until
from mixhub.fitting import r_session
from mixhub.testing import example_data

LINEAR = """
fit <- function(exposures, covariates, outcome, weights, family, power = 1) {
  FIRST
  glm(outcome^power ~ ., family, data.frame(exposures, covariates, outcome), weights)
}
predict <- function(model, exposures, covariates) {
  predict(model, data.frame(exposures, covariates), type = "response")
}
"""
DATA = example_data("continuous")


@pytest.fixture
def wrapped(tmp_path, forget_wrapped):
    """Wraps a linear model whose fit begins with some R code."""

    def wrap(first="", name="in_r", text=LINEAR, **options):
        file = tmp_path / "my méthod.R"
        file.write_text(text.replace("FIRST", first), encoding="utf-8")
        return mh.wrap_r(file, name, **options)

    return wrap


def test_without_r_it_is_skipped_and_the_others_finish(wrapped, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = mh.compare(DATA, [wrapped(), "glm"], splits=0, workers=1)
    assert result["status"].values.tolist() == ["skipped", "ok"]
    assert "Install R" in result["reason"][0].item()


@pytest.mark.r
@pytest.mark.parametrize("kind", ["continuous", "binary", "count"])
def test_it_matches_the_hubs_own_regression(wrapped, kind):
    data = example_data(kind, rows=1000)
    theirs, ours = (mh.fit(each, data).score() for each in (wrapped(outcomes=kind), "glm"))
    np.testing.assert_allclose(theirs, ours, atol=1e-5)


@pytest.mark.r
def test_options_arrive_and_defaults_stay_rs_own(wrapped):
    squared = mh.fit(wrapped(), DATA, power=2).score()
    assert squared.mean() == pytest.approx(np.mean(DATA.outcome**2))
    assert mh.fit("in_r", DATA).score().mean() == pytest.approx(DATA.outcome.mean())
    with pytest.raises(mh.MixhubError, match="Did you mean 'power'"):
        mh.fit("in_r", DATA, powr=2)


@pytest.mark.r
def test_the_seed_decides_whatever_ran_before(wrapped):
    noisy = wrapped("outcome <- outcome + rnorm(length(outcome)) * nchar(getOption('OutDec'))")
    first = mh.fit(noisy, DATA, seed=1).score()
    meddler = (
        "RNGkind('Wichmann-Hill'); options(OutDec = '..'); assign('rnorm', double, .GlobalEnv)"
    )
    mh.fit(wrapped(meddler, "meddler"), DATA)
    np.testing.assert_array_equal(mh.fit(noisy, DATA, seed=1).score(), first)
    assert (mh.fit(noisy, DATA, seed=2).score() != first).all()


@pytest.mark.r
@pytest.mark.slow
def test_a_model_predicts_alike_in_a_new_r_that_has_not_loaded_its_package(wrapped):
    smooth = "return(mgcv::gam(outcome ~ s(x1), data = data.frame(exposures)))"
    model = mh.fit(wrapped(smooth), DATA).model
    before = model.predict(DATA)
    r_session.close()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(DATA), before)


@pytest.mark.r
@pytest.mark.parametrize(
    ("first", "status", "said"),
    [
        ("stop('no luck')", "failed", "R stopped: no luck"),
        ("cat('last words'); quit()", "failed", "called quit(). last words"),
        ("library(notapackage)", "skipped", 'install.packages("notapackage")'),
        ("notapackage::fit()", "skipped", 'install.packages("notapackage")'),
        ("stop(errorCondition('too few', class = 'not_applicable'))", "skipped", "too few"),
        ("cat('noise'); sink(tempfile()); warning('shaky')", "ok", "R warned: shaky"),
    ],
)
def test_rs_conditions_become_reasons_and_notes(wrapped, first, status, said):
    result = mh.compare(DATA, [wrapped(first), wrapped(name="next_one")], splits=0, workers=1)
    assert result["status"].values.tolist() == [status, "ok"]
    assert said in result["reason"][0].item() + result["notes"][0].item()


@pytest.mark.r
@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("fit <- function(", "unexpected end of input"),
        ("", "must define fit"),
        (LINEAR.replace("weights, family", "w, family"), "'w', with no default"),
        (LINEAR + "source('helpers.R')", "a list of the files"),
        (LINEAR.replace('"response"', '"link"'), "must return a probability"),
        (LINEAR.replace('"response")', '"response") * NA'), "missing or infinite"),
        (LINEAR.replace('"response")', '"response")[-1]'), "one number for each"),
        (LINEAR.replace('"response")', '"response") |> factor()'), "numbers, not factor"),
    ],
)
def test_a_mistake_in_the_file_is_named(wrapped, text, said):
    with pytest.raises(mh.MixhubError, match=said):
        mh.fit(wrapped(text=text, outcomes="binary"), example_data("binary")).score()


@pytest.mark.r
@pytest.mark.slow
def test_cached_fits_are_made_again_when_the_file_or_a_package_changes(
    wrapped, tmp_path, monkeypatch
):
    package, library, fits = tmp_path / "tiny", tmp_path / "library", tmp_path / "fits"
    package.mkdir(), library.mkdir(), (package / "NAMESPACE").touch()
    monkeypatch.setenv("R_LIBS", str(library))

    def install(version):
        (package / "DESCRIPTION").write_text(f"Package: tiny\nVersion: {version}\n")
        command = ["R", "CMD", "INSTALL", "--no-test-load", "-l", library, package]
        subprocess.run(command, check=True, capture_output=True)

    def study(more=""):
        method = wrapped(
            f"library(tiny); cat('.', file = '{fits.as_posix()}', append = TRUE){more}"
        )
        result = mh.study("roadmap/LM", [method], replicates=2, seed=1, workers=1, cache=tmp_path)
        assert (result["status"] == "ok").all()
        mh.compare(DATA, [method], splits=0, seed=1, workers=1, cache=tmp_path)
        return len(fits.read_text()), json.loads(result.attrs["versions"])["R package tiny"]

    install("1.0")
    each, _ = study()
    assert study() == (each, "1.0")
    assert study("; 1") == (2 * each, "1.0")
    install("1.1")
    assert study() == (3 * each, "1.1")


class Hanging:
    """R code that never ends, and the process that runs it."""

    def __init__(self, folder):
        self.file = folder / "pid"
        self.code = f"cat(Sys.getpid(), file = '{self.file.as_posix()}'); repeat Sys.sleep(1)"

    def pid(self):
        wait_until(lambda: self.file.exists() and self.file.read_text(), 60, "R did not start")
        return int(self.file.read_text())

    def has_ended(self):
        try:
            return psutil.Process(self.pid()).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True


@pytest.mark.r
@pytest.mark.slow
def test_a_timeout_leaves_no_r(wrapped, tmp_path):
    hanging = Hanging(tmp_path)
    result = mh.compare(DATA, [wrapped(hanging.code)], splits=0, timeout=15)
    assert "timed out" in result["reason"].item()
    wait_until(hanging.has_ended)


@pytest.mark.r
def test_ctrl_c_leaves_no_r_and_the_next_fit_works(wrapped, tmp_path):
    hanging = Hanging(tmp_path)
    method = wrapped(hanging.code)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=lambda: hanging.pid() and signal.raise_signal(signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        mh.fit(method, DATA)
    signal.signal(signal.SIGINT, before)
    assert hanging.has_ended()
    assert np.isfinite(mh.fit(wrapped(), DATA).score()).all()


@pytest.mark.r
def test_a_crash_of_python_leaves_no_r_and_no_file(tmp_path):
    hanging, scratch = Hanging(tmp_path), tmp_path / "scratch"
    scratch.mkdir()
    code = "import sys; from mixhub.fitting.r_session import ask; ask('fit', sys.argv[1])"
    command, variables = [sys.executable, "-c", code, hanging.code], {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, env=os.environ | variables) as python:
        try:
            assert not hanging.has_ended() and list(scratch.iterdir())
        finally:
            python.kill()
    wait_until(hanging.has_ended)
    wait_until(lambda: not list(scratch.iterdir()))


@pytest.mark.r
@pytest.mark.slow
def test_workers_and_dask_give_the_same_numbers(wrapped):
    from distributed import Client

    method = wrapped("outcome <- outcome + rnorm(length(outcome))", bootstrap=True)
    options = {"splits": 2, "seed": 1, "resamples": 20}
    here = mh.compare(DATA, [method], workers=1, **options)
    assert here["mixture"].sel(stat="se").notnull().all()
    with Client(processes=False, n_workers=1, threads_per_worker=2, dashboard_address=None) as dask:
        for where in {"workers": 2}, {"executor": dask}:
            there = mh.compare(DATA, [method], **where, **options)
            for name in "mixture", "performance":
                np.testing.assert_array_equal(there[name], here[name])


def test_categories_are_refused_since_r_would_take_them_for_binary(tmp_path):
    file = tmp_path / "levels.R"
    file.write_text("fit <- function(x, z, y) 1\npredict <- function(model, x, z) 1\n")
    with pytest.raises(mh.MixhubError, match="not ordinal ones"):
        mh.wrap_r(file, outcomes="ordinal")
