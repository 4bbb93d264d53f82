"""The product requires what it imports, and nothing else."""

import ast
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from helpers import imports, nodes

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
REQUIRED = [Requirement(line) for line in PROJECT["dependencies"]]
# What xarray and pandas import when they are given these as engine=.
ENGINES = {"h5netcdf": ["h5netcdf", "h5py"], "calamine": ["python_calamine"]}


def imported():
    for path in (*ROOT.glob("mixhub/**/*.py"), *ROOT.glob("plugins/*/mixhub_*/**/*.py")):
        yield from (module.partition(".")[0] for module, _ in imports(path))
        for node in nodes(path):
            if isinstance(node, ast.keyword) and node.arg == "engine":
                yield from ENGINES.get(getattr(node.value, "value", None), ())


def test_the_requirements_are_the_imports():
    modules = {name for name in imported() if not name.startswith("mixhub")}
    owners = metadata.packages_distributions()
    used = {owners[module][0] for module in modules - sys.stdlib_module_names}
    assert set(map(canonicalize_name, used)) == {canonicalize_name(r.name) for r in REQUIRED}


def test_every_requirement_has_a_lowest_version_to_test():
    floors = {r.name for r in REQUIRED if any(each.operator == ">=" for each in r.specifier)}
    assert floors == {r.name for r in REQUIRED}


@pytest.mark.parametrize(
    ("name", "last_wheel", "next_version"),
    [("numba", "0.62.1", "0.63"), ("llvmlite", "0.45.1", "0.46")],
)
def test_only_intel_macs_are_held_to_their_last_wheels(name, last_wheel, next_version):
    def allowed(version, system, machine):
        where = {"sys_platform": system, "platform_machine": machine}
        rules = [
            r for r in REQUIRED if r.name == name and (not r.marker or r.marker.evaluate(where))
        ]
        return all(version in rule.specifier for rule in rules)

    assert allowed(last_wheel, "darwin", "x86_64")
    assert not allowed(next_version, "darwin", "x86_64")
    assert allowed(next_version, "darwin", "arm64") and allowed(next_version, "linux", "x86_64")
