"""Carries out an analysis, prints it, and writes its folder."""

import functools
import hashlib
import shutil
import sys
from pathlib import Path
from typing import Any

import attrs
import xarray as xr

import mixhub as mh
from mixhub.cli import long_run, summaries
from mixhub.cli.analysis_file import Analysis
from mixhub.cli.out_folder import require_writable, write_run
from mixhub.fitting.provenance import resolve_seed
from mixhub.harness.compare.outcomes import about_outcome
from mixhub.harness.execution.time_left import LOG, duration
from mixhub.results.outcomes import each_outcome, outcome_names

_WORTH_AN_EARLY_REPORT = 60  # Seconds of splits.


def _loaded(analysis: Analysis) -> tuple[Any, Analysis]:
    """The data, or each outcome's by name, and the analysis with their hash. They are described as
    they are read."""
    if not analysis.sources:
        raise mh.MixhubError("No data file was given.")
    data: Any = {}
    if analysis.outcomes:
        for name, options in analysis.data_by_outcome().items():
            with about_outcome(name):
                data[name] = mh.load(analysis.sources, **options)
            print(f"{name}: ", end="")
            summaries.print_data(data[name])
        hashes = "".join(each.fingerprint() for each in data.values())
        data_hash = hashlib.sha256(hashes.encode()).hexdigest()
    else:
        data = mh.load(analysis.sources, **analysis.data)
        summaries.print_data(data)
        data_hash = data.fingerprint()
    if analysis.data_hash not in ("", data_hash):
        print("Warning: the data or their options differ from the first run's.", file=sys.stderr)
    return data, attrs.evolve(analysis, data_hash=data_hash)


def _write(result: xr.Dataset, analysis: Analysis, out: Path) -> None:
    # The default list may change, and the run must stay the same.
    tried = {name: own["model"].to_numpy().tolist() for name, own in each_outcome(result).items()}
    options = dict(analysis.options)
    options.setdefault("methods", tried or result["model"].to_numpy().tolist())
    write_run(result, attrs.evolve(analysis, options=options), out)


def _write_early(analysis: Analysis, out: Path, result: xr.Dataset, seconds: float) -> None:
    """The folder without the splits, if they will take long enough to repay writing it twice."""
    if seconds < _WORTH_AN_EARLY_REPORT:
        return
    _write(result, analysis, out)
    news = (
        f"The effects and the report are ready in {out.resolve()}. The splits will add held-out "
        f"performance in about {duration(seconds)}. To do without, stop now, or give --splits 0."
    )
    LOG.info(news, extra={"at_once": True})


def _compare(data: Any, analysis: Analysis, out: Path | None) -> xr.Dataset:
    """With a folder, it keeps its fits and its log there, and may write its report early."""
    extras: dict[str, Any] = {}
    if out is not None:
        extras["cache"] = long_run.unfinished(out)
        extras["before_splits"] = functools.partial(_write_early, analysis, out)
    with long_run.followed(out, analysis.options.get("progress", True)):
        return mh.compare(data, **extras | analysis.options)


def carry_out(analysis: Analysis, out: Path | None) -> None:
    if out is not None:
        require_writable(out, analysis.sources)
    command, seed = analysis.command, analysis.options.get("seed")
    resumable = out if command == "compare" else None
    if command != "study":
        data, analysis = _loaded(analysis)
    elif "scenario" not in analysis.options:
        raise mh.MixhubError("A study needs a scenario among its options.")
    seed = long_run.kept_seed(resumable, seed) if resumable else resolve_seed(seed)
    analysis = attrs.evolve(analysis, options=analysis.options | {"seed": seed})
    if command == "study":
        result = mh.study(**analysis.options)
    elif command == "advise":
        result = mh.advise(data, **analysis.options)
    else:
        result = _compare(data, analysis, resumable)
    if command == "fit" and not (result["status"] == "ok").any():
        raise mh.MixhubError(result["reason"].values.flat[0])
    printer = summaries.print_outcomes if outcome_names(result) else summaries.PRINTERS[command]
    printer(result)
    if out is not None:
        _write(result, analysis, out)
        print(f"\nReport: {(out / 'report.docx').resolve()}")
        print("Beside it: report.html, tables.xlsx, result.nc, analysis.toml, figures, tables.")
    else:
        print(f"\nSeed {seed}. Add --out FOLDER for the report, tables and result file.")
    if resumable:
        shutil.rmtree(long_run.unfinished(resumable), ignore_errors=True)
    if command == "compare" and not (result["status"] == "ok").any():
        raise mh.MixhubError("No method gave a result.")
