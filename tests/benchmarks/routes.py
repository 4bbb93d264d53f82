"""Each design and question from Python, from the command line and from R."""

import contextlib
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from evidence import ROOT, Unavailable, builtin_methods, in_r, rough, table
from jobs import DESIGNS, cohort
from timing import python, seconds, timed

SIZES = 1000, 50_000
EXPOSURES = 5
ROUTES = "python", "command", "r"


def rows(asked):
    for design in DESIGNS:
        yield (design, "routes"), partial(by_each_route, asked, design)
    for design in list(DESIGNS)[3:]:  # The sizes have every method on the plain outcomes.
        yield (design, "methods"), partial(every_method, asked, design)


def as_options(roles):
    for name, value in roles.items():
        option = "--" + name.replace("_", "-")
        if isinstance(value, dict):
            yield from (f"{option}={key}={each}" for key, each in value.items())
        else:
            yield option if value is True else f"{option}={value}"


def by_each_route(asked, design):
    method, sizes = DESIGNS[design][1], [300] if asked.replicates else SIZES
    jobs = [{"method": method, "design": design, "rows": n, "exposures": EXPOSURES} for n in sizes]
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{people}.csv") for people in sizes]
        for people, path, found in zip(sizes, paths, timed(asked, "now", *jobs), strict=True):
            if "unfitted" in found:
                raise RuntimeError(found["reason"])
            frame, roles = cohort(design, people, EXPOSURES)
            frame.to_csv(path, index=False, float_format="%.8g")
            fit = "-m", "mixhub", "fit", method, path, "--seed=1", *as_options(roles)
            times[f"python_{people}"] = found["seconds"]
            times[f"command_{people}"] = seconds(partial(python, asked, "now", *fit))
        with contextlib.suppress(Unavailable):
            taken = from_r(paths, roles | {"method": method, "seed": 1})
            times |= {f"r_{people}": each for people, each in zip(sizes, taken, strict=True)}
    return times


def from_r(paths, options):
    """One call on each file's data frame, with the Python that it starts."""
    code = f"""
        here <- getwd(); .libPaths(c(here, .libPaths()))
        install.packages("{ROOT.as_posix()}/contrib/mixhubr", here, NULL, type = "source")
        options <- jsonlite::fromJSON('{json.dumps({"exposures": None} | options)}')
        taken <- function(path) {{
          arguments <- c(list(read.csv(path), progress = FALSE), options)
          sum(system.time(do.call(mixhubr::mh_fit, arguments))[-3])
        }}
        paths <- jsonlite::fromJSON('{json.dumps([path.as_posix() for path in paths])}')
        cat("\\n", sapply(paths, taken))
    """
    return list(map(float, in_r("processx", code, MIXHUB_PYTHON=sys.executable)))


def every_method(asked, design):
    """The seconds of each method that takes the design, and why any of those failed."""
    names = [
        name
        for name, spec in builtin_methods().items()
        # To the others, windows are only a hundred more columns, on which samplers take minutes.
        if design != "windows" or spec.default or spec.can("windows")
    ]
    jobs = [{"method": name, "design": design, "rows": 500, "exposures": 3} for name in names]
    found = dict(zip(names, timed(asked, "now", *jobs), strict=True))
    failed = " ".join(f"{name}: {row['reason']}" for name, row in found.items() if "failed" in row)
    times = {name: row["seconds"] for name, row in found.items() if "unfitted" not in row}
    return times | {"failed": failed}


def tables(stored):
    def by_route(people):
        def line(design):
            times = (rough(stored[design, "routes"][f"{route}_{people}"]) for route in ROUTES)
            return [design.replace("_", " "), f"`{DESIGNS[design][1]}`", *times]

        return table(["Design", "Method", "Python", "Command line", "R"], map(line, DESIGNS), 2)

    def slowest(design):
        row = stored[design, "methods"]
        times = {name: row[name] for name in row.keys() - {"run", "cpu_seconds", "failed"}}
        order = sorted(times, key=lambda name: (times[name], name))
        if not order:
            return []
        middle, last = rough(times[order[len(order) // 2]]), order[-1]
        return [design.replace("_", " "), len(order), middle, f"`{last}`", rough(times[last])]

    return {
        "small": by_route(SIZES[0]),
        "large": by_route(SIZES[1]),
        "methods": table(
            ["Design", "Methods that fit", "Median, s", "Slowest", "Its time, s"],
            map(slowest, DESIGNS),
        ),
    }
