"""Every example in the manual runs and prints what the page shows, and every method is documented.

``MIXHUB_WRITE_OUTPUT=1`` rewrites a page's ``output`` blocks with what its examples print.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mixhub as mh
from mixhub.cli import main
from mixhub.contract.registry import default_registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# Its commands install a package, so tests/test_installed.py runs them.
INSTALLS = ROOT / "docs" / "plugins" / "tutorial.md"
SLOW = ("bayes", "survival", "manuscript")


def examples(page):
    blocks = re.findall(
        r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S
    )
    return [(kind, code) for kind, code in blocks if kind == "python" or page != INSTALLS]


def assert_prints_as_shown(page, code, printed):
    """An ``output`` block straight after the code is what it prints, to the last digit but one."""
    text = page.read_text(encoding="utf-8")
    block = re.search(re.escape(code) + r"```\n\n```output\n(.*?)^```", text, re.M | re.S)
    if block is None:
        return
    if os.environ.get("MIXHUB_WRITE_OUTPUT"):
        printed = re.sub(r" +$", "", printed, flags=re.M)
        page.write_text(text[: block.start(1)] + printed + text[block.end(1) :], encoding="utf-8")
        return
    for shown, word in zip(block[1].split(), printed.split(), strict=True):
        if decimals := re.fullmatch(r"-?\d+\.(\d+)", shown):
            assert abs(float(word) - float(shown)) < 1.5 * 10 ** -len(decimals[1]), printed
        else:
            assert word == shown, printed


def r_files(page):
    """Those that the page shows, for its reader to save."""
    included = re.findall(r"{literalinclude} (.*\.R)$", page.read_text(encoding="utf-8"), re.M)
    return [page.parent / path for path in included]


def marks(page):
    if r_files(page):
        return [pytest.mark.r, pytest.mark.slow]
    return [pytest.mark.slow] if page.stem in SLOW else []


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, id=page.stem, marks=marks(page)) for page in filter(examples, PAGES)],
)
def test_the_examples_run(page, tmp_path, monkeypatch, request, capsys):
    if any("MIXHUB_DATA" in code for _, code in examples(page)):
        request.getfixturevalue("public_data")
    monkeypatch.chdir(tmp_path)
    mh.demo_table().to_csv("metals.csv", index=False)
    for file in r_files(page):
        shutil.copy(file, tmp_path)
    for text, name in re.findall(
        r"^```toml\n(# (\S+\.toml)\n.*?)^```", page.read_text("utf-8"), re.M | re.S
    ):
        Path(name).write_text(text, encoding="utf-8")
    before, namespace = set(default_registry().providers), {"__name__": "__main__"}
    try:
        for kind, code in examples(page):
            capsys.readouterr()
            if kind == "python":
                exec(compile(code, str(page), "exec"), namespace)
                assert_prints_as_shown(page, code, capsys.readouterr().out)
                if "status" in getattr(result := namespace.get("result"), "data_vars", ()):
                    assert (result["status"] == "ok").all(), result["reason"].values
                continue
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("mixhub "):
                    with pytest.raises(SystemExit) as stopped:
                        main(shlex.split(line)[1:])
                    assert stopped.value.code == 0, line
            assert_prints_as_shown(page, code, capsys.readouterr().out)
    finally:
        for name in set(default_registry().providers) - before:
            default_registry().unregister(name)


def test_a_methods_papers_study_takes_at_most_twenty_lines():
    _, code = examples(ROOT / "docs" / "methods-paper.md")[0]
    assert len([line for line in code.splitlines() if line]) <= 20


def test_every_method_is_on_its_familys_page():
    for name, family in mh.methods().query("package == 'mixhub'")["family"].items():
        text = (ROOT / "docs" / "methods" / f"{family}.md").read_text(encoding="utf-8")
        assert f"`{name.removesuffix('_mi')}`" in text


def test_the_tables_of_evidence_are_those_of_the_stored_results():
    command = [sys.executable, ROOT / "tests" / "benchmarks", "--check"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
