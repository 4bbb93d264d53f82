"""Each design and question from Python, from the command line and from R."""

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


def rows(asked):
    for people in SIZES:
        for design in DESIGNS:
            yield (design, str(people)), partial(by_each_route, asked, design, people)
    for design in list(DESIGNS)[3:]:  # The sizes have every method on the plain outcomes.
        yield (design, "methods"), partial(every_method, asked, design)


def as_options(roles):
    for name, value in roles.items():
        option = "--" + name.replace("_", "-")
        if isinstance(value, dict):
            yield from (f"{option}={key}={each}" for key, each in value.items())
        else:
            yield option if value is True else f"{option}={value}"


def by_each_route(asked, design, people):
    people, method = 300 if asked.replicates else people, DESIGNS[design][1]
    job = {"method": method, "design": design, "rows": people, "exposures": EXPOSURES}
    (found,) = timed(asked, "now", job)
    if "unfitted" in found:
        raise RuntimeError(found["reason"])
    people, roles = cohort(design, people, EXPOSURES)
    with tempfile.TemporaryDirectory() as folder:
        people.to_csv(path := Path(folder, "rows.csv"), index=False)
        fit = "-m", "mixhub", "fit", method, path, "--seed=1", *as_options(roles)
        times = {
            "python": found["seconds"],
            "command": seconds(partial(python, asked, "now", *fit)),
        }
        try:
            return times | {"r": from_r(path, roles | {"method": method, "seed": 1})}
        except Unavailable:
            return times


def from_r(path, options):
    """One call on a data frame, with the Python that it starts."""
    code = f"""
        here <- getwd(); .libPaths(c(here, .libPaths()))
        install.packages("{ROOT.as_posix()}/contrib/mixhubr", here, NULL, type = "source")
        options <- jsonlite::fromJSON('{json.dumps({"exposures": None} | options)}')
        rows <- read.csv("{path.as_posix()}")
        taken <- system.time(do.call(mixhubr::mh_fit, c(list(rows, progress = FALSE), options)))
        cat("\\n", sum(taken[-3]))
    """
    return float(*in_r("processx", code, MIXHUB_PYTHON=sys.executable))


def every_method(asked, design):
    names = list(builtin_methods())
    jobs = [{"method": name, "design": design, "rows": 500, "exposures": 3} for name in names]
    found = zip(names, timed(asked, "now", *jobs), strict=True)
    times = {}
    for name, row in found:
        if "failed" in row:
            print(f"{name} failed on {design}: {row['reason']}")
        elif "unfitted" not in row:
            times[name] = row["seconds"]
    return times


def tables(stored):
    def by_route(people):
        def line(design):
            times = (rough(stored[design, str(people)][k]) for k in ("python", "command", "r"))
            return [design.replace("_", " "), f"`{DESIGNS[design][1]}`", *times]

        return table(["Design", "Method", "Python", "Command line", "R"], map(line, DESIGNS), 2)

    def slowest(design):
        row = stored[design, "methods"]
        times = {name: row[name] for name in row.keys() - {"run", "cpu_seconds"}}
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
