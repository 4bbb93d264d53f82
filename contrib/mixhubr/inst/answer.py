"""Answers one request from R. The folder that is its argument holds both."""

import difflib
import inspect
import json
import logging
import sys
from importlib import metadata
from pathlib import Path

import pandas as pd

import mixhub as mh

_LEADING = ["outcome", "category", "method", "effect", "exposure", "time", "scale"]


def as_columns(frame):
    """Each column with R's name for its type. Numbers are in hexadecimal, which loses no digit."""
    columns = []
    for name, cells in frame.infer_objects().items():
        if cells.dtype.kind == "b":
            kind, spell = "logical", str
        elif cells.dtype.kind in "iuf":
            kind, spell = "double", lambda number: float(number).hex()
        else:
            kind, spell = "character", str
        values = [None if pd.isna(cell) else spell(cell) for cell in cells]
        columns.append({"name": str(name), "type": kind, "values": values})
    return columns


def main_effects(result):
    """The mixture's and each exposure's effect, on the scale that the report opens with."""
    if "outcomes" in result.attrs:
        by = "outcome" if "outcome" in result.dims else "category"
        names = result[by].values.tolist()
        return pd.concat(main_effects(mh.for_outcome(result, y)).assign(**{by: y}) for y in names)
    tables = mh.tidy(result)
    found = [tables[name].assign(effect=name) for name in ("mixture", "single") if name in tables]
    if not found:
        return pd.DataFrame()
    effects = pd.concat(found, ignore_index=True)
    logged = json.loads(result.attrs["data"])["log_outcome"]
    return effects[effects["scale"] == ("ratio" if logged else result.attrs["default_scale"])]


def about_data(data):
    dropped = data.flow()["dropped"]
    return [
        f"{data.outcome_name}: {len(data):,} rows analysed.",
        *(f"{step}: {count:,} dropped." for step, count in dropped.items() if count),
        *data.notes,
    ]


def is_for_load(option):
    """A slip such as ``covariate`` counts too, so that it is load that corrects it."""
    known = inspect.signature(mh.load).parameters
    return bool(difflib.get_close_matches(option, known, cutoff=0.9))


def compare(folder, **options):
    roles = {name: options.pop(name) for name in list(options) if is_for_load(name)}
    if "times" in options:  # In R, time is the column of follow-up.
        options["time"] = options.pop("times")
    outcomes = roles.get("outcome")
    if isinstance(outcomes, list):
        data = {y: mh.load(folder / "data.rds", **roles | {"outcome": y}) for y in outcomes}
        notes = [line for each in data.values() for line in about_data(each)]
    else:
        data = mh.load(folder / "data.rds", **roles)
        notes = about_data(data)
    result = mh.compare(data, **options)
    effects = main_effects(result)
    mh.save(result, folder / "result.nc")
    order = dict.fromkeys([*(name for name in _LEADING if name in effects), *effects])
    return {
        "effects": as_columns(effects[list(order)]),
        "tables": {name: as_columns(table) for name, table in mh.tidy(result).items()},
        "notes": [*notes, f"Seed {result.attrs['seed']}."],
    }


def report(folder, path):
    mh.report(mh.open(folder / "result.nc"), path)


def methods(folder):
    return as_columns(mh.methods().reset_index())


def demo(folder):
    return as_columns(mh.demo_table())


def version(folder):
    return metadata.version("mixhub")


def main(folder):
    sys.stdout.reconfigure(encoding="utf-8")
    sys.stderr.reconfigure(encoding="utf-8")
    request = json.loads((folder / "request.json").read_text(encoding="utf-8"))
    log = logging.getLogger("mixhub")
    log.addHandler(logging.StreamHandler(sys.stdout))
    log.setLevel(logging.INFO if request.get("progress") else logging.WARNING)
    actions = {each.__name__: each for each in (compare, report, methods, demo, version)}
    try:
        answer = {"value": actions[request.pop("action")](folder, **request)}
    except mh.MixhubError as error:
        answer = {"error": str(error)}
    (folder / "answer.json").write_text(json.dumps(answer), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
