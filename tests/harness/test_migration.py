"""Results that mixhub 0.1.0 saved, from reference/make_version_1.py."""

import contextlib
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import mixhub as mh
from helpers import page_words
from mixhub.reporting.document import Drawn
from mixhub.results.view import NothingToShow

KINDS = ["compare", "survival", "sensitivity", "study", "advice", "effects", "summary"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Each result as the file holds it, and as mixhub opens it."""
    folder = tmp_path_factory.mktemp("version_1")
    with zipfile.ZipFile(Path(__file__).parent / "reference" / "version_1.zip") as archive:
        archive.extractall(folder)
    paths = {kind: folder / f"{kind}.nc" for kind in KINDS}
    return {
        k: (xr.load_dataset(path, engine="h5netcdf"), mh.open(path)) for k, path in paths.items()
    }


@pytest.fixture
def reported(tmp_path, monkeypatch):
    """A report's words. Its figures work out their numbers, but are not drawn."""

    def undrawn(picture):
        with contextlib.suppress(NothingToShow):
            picture.plot(picture.result, numbers=True, **picture.options)

    def words(result):
        mh.report(result, tmp_path / "report.docx")
        mh.report(result, path := tmp_path / "report.html")
        return " ".join(page_words(path).split())

    monkeypatch.setattr(Drawn, "of", undrawn)
    return words


@pytest.mark.parametrize("kind", KINDS)
def test_every_number_survives(saved, kind):
    old, new = saved[kind]
    assert "method" not in new.dims and "debiased" not in new.indexes["stat"]
    assert old.attrs.keys() <= new.attrs.keys() and mh.tidy(new)
    for name, values in old.data_vars.items():
        if values.dtype.kind == "f":
            homes = ["parameters", "refitted"] if str(name).startswith("parameter") else [name]
            kept = np.concatenate([new[x].values.ravel() for x in {*homes, name} & new.keys()])
            numbers = values.values[np.isfinite(values.values)]
            assert np.isin(numbers.round(7), kept.round(7)).all(), name
        else:
            assert name in new


def test_a_row_holds_one_model(saved):
    old, new = (each["mixture"].sel(scale="difference") for each in saved["compare"])
    old, lasso, glm = old.sel({"method": "lasso"}), new.sel(model="lasso"), new.sel(model="glm")
    assert lasso.sel(stat="shrunken") == old.sel(stat="estimate")
    np.testing.assert_allclose(lasso[:4], glm[:4])
    result = saved["compare"][1]
    assert result["interval_model"].values[:2].tolist() == ["glm", "glm"]
    assert result["parameters"].sel(model="lasso").drop_sel(stat="estimate").isnull().all()
    refitted, own = result["refitted"].sel(model="lasso"), result["parameters"].sel(model="glm")
    np.testing.assert_allclose(refitted, own)


def test_a_migrated_result_is_saved_and_drawn(saved, tmp_path):
    result = saved["compare"][1]
    mh.save(result, tmp_path / "again.nc")
    xr.testing.assert_identical(mh.open(tmp_path / "again.nc"), result)
    drawn = mh.plot.mixture(saved["effects"][1], numbers=True)
    assert drawn["estimate"].item() == pytest.approx(drawn[["lower", "upper"]].mean(axis=1).item())


def test_reports_keep_what_they_showed(saved, reported):
    compared = reported(saved["compare"][1])
    for said in (
        "finds an effect in at least one of a, b",
        "The probability that a chemical group holds",
        "The weight of each learner",
        "the 75th percentile against the 25th",
        "Share of methods selecting",
        "cox was skipped",
    ):
        assert said in compared
    opening = reported(saved["survival"][1]).partition("Participants")[0]
    assert "cox: Hazards are not proportional" in opening and "change with time" in opening
    assert "are those of the shrunken estimate" in reported(saved["study"][1])
    assert "false alarms" in reported(saved["advice"][1])


def test_one_method_picked_before_saving_is_migrated(saved, reported, tmp_path):
    picked = saved["compare"][0].sel({"method": "super_learner"}).drop_encoding()
    picked.to_netcdf(tmp_path / "picked.nc", engine="h5netcdf")
    result = mh.open(tmp_path / "picked.nc")
    assert result["mixture"].dims == ("scale", "stat")
    reason = picked["interval"].item().removeprefix("none: ").rstrip(".")
    assert f"(no interval: {reason}) by super_learner" in reported(result)
