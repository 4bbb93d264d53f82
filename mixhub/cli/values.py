"""From command-line text to the values that the Python functions take."""

import ast
import csv
from collections.abc import Sequence
from typing import Any

from mixhub.contract.errors import MixhubError


def names(texts: Sequence[str]) -> list[str]:
    """Comma-separated names. One that holds a comma, such as "2,4-D", goes in double quotes."""
    rows = csv.reader(texts, skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def scalar(text: str) -> Any:
    """A number, true, false or none; else the text."""
    for number in int, float:
        try:
            return number(text)
        except ValueError:
            continue
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)


def value(text: str) -> Any:
    """A scalar, or a comma-separated list of them, or a bracketed expression."""
    if "(" in text or "[" in text:
        found = expressions(text)
    else:
        found = [scalar(each) for each in names([text])]
    return found[0] if len(found) == 1 else found


def assignments(texts: Sequence[str], option: str, lists: bool = False) -> dict[str, str]:
    """``NAME=VALUE`` pairs, split at the last equals sign. A repeated name extends its list."""
    found: dict[str, str] = {}
    for text in texts:
        name, _, given = text.rpartition("=")
        if not name or not given or (name in found and not lists):
            raise MixhubError(f"{option} takes NAME=VALUE, once for each name, not {text!r}.")
        found[name] = f"{found[name]},{given}" if name in found else given
    return found


def grid(texts: Sequence[str]) -> dict[str, list[Any]]:
    """``n=200,1000``, once for each parameter."""
    found = {name: value(text) for name, text in assignments(texts, "--grid", lists=True).items()}
    return {
        name.replace("-", "_"): each if isinstance(each, list) else [each]
        for name, each in found.items()
    }


def labels(texts: Sequence[str]) -> dict[str, str]:
    """``NAME=TEXT`` pairs, split at the first equals sign, since a label may hold more."""
    return _pairs(texts, "=", "--labels takes NAME=TEXT")


def level_labels(texts: Sequence[str]) -> dict[str, dict[str, str]]:
    """``sex=1:Male,2:Female``, once for each column."""
    usage = "--level-labels takes NAME=VALUE:TEXT,VALUE:TEXT"
    columns = _pairs(texts, "=", usage)
    return {name: _pairs(names([levels]), ":", usage) for name, levels in columns.items()}


def windows(texts: Sequence[str]) -> bool | dict[str, Any]:
    """``pm=pm_w*``, ``pm=a,b`` or ``pm=12:a,24:b``, once for each chemical; or ``true``."""
    if len(texts) == 1 and isinstance(switch := scalar(texts[0]), bool):
        return switch
    usage = "--windows takes NAME=COLUMN,COLUMN or NAME=TIME:COLUMN,TIME:COLUMN"
    found: dict[str, Any] = {k: names([text]) for k, text in _pairs(texts, "=", usage).items()}
    for name, columns in found.items():
        if all(":" in column for column in columns):
            found[name] = _pairs(columns, ":", usage)
    return found


def _pairs(texts: Sequence[str], mark: str, usage: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        name, _, given = text.partition(mark)
        if not name or not given or name in found:
            raise MixhubError(f"{usage}, once for each, not {text!r}.")
        found[name] = given
    return found


def expressions(
    text: str, usage: str = "methods as in: glm,enet(alpha=0.1,label=enet_01)"
) -> list[Any]:
    """``glm, enet(alpha=0.1, label=a)`` as plain data. It is parsed, and never run."""

    def plain(node: ast.expr) -> Any:
        if isinstance(node, ast.Name):
            return scalar(node.id)
        if isinstance(node, ast.List | ast.Tuple):
            return [plain(item) for item in node.elts]
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.args:
            return {"name": node.func.id} | {str(k.arg): plain(k.value) for k in node.keywords}
        return ast.literal_eval(node)

    try:
        return plain(ast.parse(f"[{text}]", mode="eval").body)
    except (SyntaxError, ValueError, TypeError) as error:
        raise MixhubError(f"Cannot read {text!r}. Write {usage}") from error


def outcomes(texts: Sequence[str]) -> dict[str, dict[str, Any]]:
    """``ldl,gout(case=1),Death(time=months,event=died)``: each name's own options of ``load``."""
    found: dict[str, dict[str, Any]] = {}
    for each in expressions(",".join(texts), "outcomes as in: ldl,'LDL-C',gout(case=1)"):
        own = each if isinstance(each, dict) else {"name": each}
        if not isinstance(name := own.pop("name", None), str) or name in found:
            raise MixhubError(f"--outcomes needs a different name for each, unlike {name!r}.")
        found[name] = own
    return found


def policies(texts: Sequence[str]) -> dict[str, dict[str, Any]]:
    """``cut(times=0.8),limit(cap={'lead':2})``: each name's rule. ``none`` is no policy."""
    usage = "policies as in: cut(times=0.8),limit(cap={'lead':2})"
    found: dict[str, dict[str, Any]] = {}
    for each in filter(None, expressions(",".join(texts), usage)):
        if not isinstance(each, dict) or (name := each.pop("name", None)) in (None, *found):
            raise MixhubError(
                f"--policies needs a different name and a rule for each. Write {usage}"
            )
        found[name] = each
    return found


def extra_options(arguments: Sequence[str]) -> dict[str, Any]:
    """``--name value``, ``--name=value``, ``--flag`` and ``--no-flag``."""
    options: dict[str, Any] = {}
    waiting = None
    for argument in arguments:
        if argument.startswith("--"):
            name, equals, given = argument[2:].partition("=")
            name = name.replace("-", "_")
            negated = name.startswith("no_") and not equals
            name = name.removeprefix("no_") if negated else name
            options[name] = value(given) if equals else not negated
            waiting = None if equals or negated else name
        elif waiting:
            options[waiting], waiting = value(argument), None
        else:
            raise MixhubError(
                f"Unexpected argument {argument!r}. Separate names with commas, and put a "
                "wildcard in quotes so that the shell leaves it alone."
            )
    return options
