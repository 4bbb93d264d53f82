"""Measure what the manual claims, store it in results/, and write the manual's tables from that.

    python tests/benchmarks --list
    python tests/benchmarks gauntlet                       A whole part.
    python tests/benchmarks gauntlet --resume              Go on where that was cut off.
    python tests/benchmarks gauntlet --rows '*/gam'        Some rows again.
    python tests/benchmarks papers --replicates 2          A trial, which stores nothing.
    python tests/benchmarks                                Only write the tables.

Rows on the public data sets read them from the folder $MIXHUB_DATA. R is found on PATH.
"""

import argparse
import fnmatch
import importlib
import os
import sys
import traceback

# Libraries read these when they are first imported.
for variable in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS":
    os.environ[variable] = "1"

import evidence  # noqa: E402

# Each module has ``rows(asked)``, the most important first, and ``tables(stored)``.
NAMES = "gauntlet", "questions", "corners", "scale", "peers", "papers", "sizes", "routes"
PARTS = {name: importlib.import_module(name) for name in NAMES}


def options():
    parser = argparse.ArgumentParser(
        "python tests/benchmarks",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    add("--list", action="store_true", help="show the parts, or these parts' rows, with their cost")
    add("--check", action="store_true", help="fail if a table differs from its stored results")
    add("--resume", action="store_true", help="skip the rows that the last run finished")
    add("--rows", nargs="+", metavar="NAME", help="only these rows; * is a wildcard")
    add("--minutes", type=float, default=float("inf"), help="CPU after which a part starts no row")
    add("--replicates", type=int, help="try the rows on this many data sets, and store nothing")
    add("--release", metavar="PYTHON", type=evidence.program, help="a Python with mixhub 0.1.0")
    add("--rivals", metavar="PYTHON", type=evidence.program, help="with kernelmix and quantilemix")
    asked = parser.parse_args()
    if unknown := set(asked.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}. Choose from {', '.join(PARTS)}")
    return asked


def chosen(part, asked):
    rows = {"/".join(key): measure for key, measure in PARTS[part].rows(asked)}
    return {
        name: measure
        for name, measure in rows.items()
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in asked.rows or ["*"])
    }


def show_costs(asked):
    for part in asked.parts or PARTS:
        stored, rows = evidence.Stored(part), chosen(part, asked)
        costs = {name: stored.rows[name]["cpu_seconds"] for name in rows if stored.is_done(name)}
        print(
            f"{part}: {len(costs)} of {len(rows)} rows, {sum(costs.values()) / 60:.1f} CPU minutes"
        )
        for name in rows if asked.parts else ():
            print(f"  {name:<50}" + (f"{costs[name]:8.1f} s" if name in costs else ""))


def run(part, asked):
    """Returns how many rows failed."""
    stored, rows, began, failed = evidence.Stored(part), chosen(part, asked), evidence.cpu(), 0
    if not rows:
        sys.exit(f"{part} has no such row. '{part} --list' names them.")
    if not (asked.resume or asked.rows):
        stored.run += 1
    for name, measure in rows.items():
        if asked.resume and stored.is_done(name):
            continue
        if (start := evidence.cpu()) - began > 60 * asked.minutes:
            print(f"{part}: out of time at {name}. --resume goes on from there.")
            break
        try:
            found = measure() | {"cpu_seconds": evidence.cpu() - start}
        except evidence.Unavailable as lacking:
            print(f"{part} {name}: skipped, for want of {lacking}", flush=True)
            continue
        except Exception:
            print(f"{part} {name}: failed\n{traceback.format_exc()}", flush=True)
            failed += 1
            continue
        cells = {column: evidence.as_text(value) for column, value in found.items()}
        print(f"{part} {name}:", *(f"{k}={text}" for k, text in cells.items() if text), flush=True)
        if not asked.replicates:
            stored.keep(name, cells)
            write_tables([part])
    return failed


def outdated_pages(parts):
    return evidence.rewritten({part: PARTS[part].tables(evidence.Stored(part)) for part in parts})


def write_tables(parts):
    for page, text in outdated_pages(parts).items():
        evidence.replace(page, text)


def main():
    asked = options()
    if asked.list:
        show_costs(asked)
    elif asked.check:
        if pages := [page.name for page in outdated_pages(PARTS)]:
            sys.exit(f"Out of date: {', '.join(pages)}. Run python tests/benchmarks.")
    else:
        failed = sum(run(part, asked) for part in asked.parts)
        if not asked.replicates:
            write_tables(PARTS)
        if failed:
            sys.exit(f"{failed} rows failed.")


if __name__ == "__main__":
    main()
