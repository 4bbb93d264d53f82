"""Core keeps to its layers and names no method, and a family knows only mixhub's public names."""

import ast
import graphlib
from pathlib import Path

import pytest

import mixhub as mh
from helpers import imports, nodes
from mixhub.contract.specs import EVERY_OUTCOME

ROOT = Path(__file__).parents[1]
PUBLIC = {"mixhub", "mixhub.numerics", "mixhub.options", "mixhub.testing", "mixhub.plot"}
CORE = sorted((ROOT / "mixhub").rglob("*.py"))
FAMILIES = sorted([*ROOT.glob("plugins/*/mixhub_*"), *ROOT.glob("contrib/*/**/mixhub_*")])


LAYERS = [
    *("options", "contract", "numerics", "outcomes", "data", "demo", "estimands", "fitting"),
    *("results", "harness", "plot", "reporting", "testing", "cli"),
]


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def executed(node):
    """Every node, those inside functions included, but for what only a type checker reads."""
    yield node
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from executed(child)


def dependencies():
    modules = {module_name(path): path for path in CORE}
    graph = {name: set() for name in modules}
    for name, path in modules.items():
        for node in executed(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                graph[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, path
                named = [f"{node.module}.{alias.name}" for alias in node.names]
                graph[name] |= {each if each in modules else node.module for each in named}
    return {name: used & modules.keys() for name, used in graph.items()}


def test_a_layer_imports_only_those_before_it():
    def layer(module):
        # The package itself offers every layer's names, so only the last layer may use it.
        return LAYERS.index([*module.split("."), "cli"][1])

    for module, used in dependencies().items():
        if module not in ("mixhub", "mixhub.__main__"):
            assert not [each for each in used if layer(each) > layer(module)], module


def test_no_module_imports_itself_through_others():
    graph = dependencies()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_core_imports_no_family_and_names_no_method():
    methods = {spec.name for spec in mh.Registry().specs()}
    assert len(CORE) > 30 and len(methods) > 20
    for path in CORE:
        assert not [module for module, _ in imports(path) if module.startswith("mixhub_")], path
        strings = {node.value for node in nodes(path) if isinstance(node, ast.Constant)}
        if path.name == "times.py":
            strings.discard("mixed")  # A date format of pandas.
        assert not strings & methods, path


def test_few_lines_test_the_name_of_an_outcomes_kind():
    kinds = set(EVERY_OUTCOME)
    paths = [*CORE, *ROOT.glob("plugins/*/mixhub_*/*.py")]
    lines = {
        (path, node.lineno)
        for path in paths
        if path.parent.name != "outcomes"
        for node in nodes(path)
        # A measure's quantity can be "survival" too, whatever the outcome.
        if isinstance(node, ast.Compare)
        and "quantity" not in ast.unparse(node)
        and kinds & {each.value for each in ast.walk(node) if isinstance(each, ast.Constant)}
    }
    assert 0 < len(lines) <= 30, sorted(lines)


@pytest.mark.parametrize("family", [f for f in FAMILIES if f.is_dir()], ids=lambda f: f.name)
def test_a_family_imports_no_other_and_nothing_private(family):
    for path in family.rglob("*.py"):
        for module, name in imports(path):
            package = module.split(".")[0]
            assert not package.startswith("mixhub_") or package == family.name, (path, module)
            assert package != "mixhub" or module in PUBLIC, (path, module)
            if module == "mixhub" and name:
                assert name in dir(mh) or f"mixhub.{name}" in PUBLIC, (path, name)


@pytest.mark.parametrize("family", sorted(ROOT.glob("plugins/*/mixhub_*")), ids=lambda f: f.name)
def test_no_module_of_a_family_imports_itself_through_others(family):
    graph = {path.stem: set() for path in family.glob("*.py")}
    for name, used in graph.items():
        for node in executed(ast.parse((family / f"{name}.py").read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and (node.level or family.name in node.module):
                module = (node.module or "").removeprefix(family.name).lstrip(".")
                named = [module or alias.name for alias in node.names]
                used.update(each if each in graph else "__init__" for each in named)
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)
