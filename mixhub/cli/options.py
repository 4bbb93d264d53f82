"""Command-line options that mirror the Python functions' keywords.

Those of ``load`` are made from its signature and docstring, so that the two cannot drift apart.
"""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import typer

from mixhub.cli import values
from mixhub.contract.errors import MixhubError
from mixhub.data.load import load
from mixhub.data.options import Options


class Option(NamedTuple):
    """``keyword`` is the Python name, where it differs from the flag's."""

    type: Any
    help: str
    convert: Callable[[Any], Any] = lambda given: given
    metavar: str | None = None
    keyword: str | None = None

    @property
    def declared(self) -> Any:
        """Every text is gathered, or a repeated option would keep only its last in silence."""
        return list[str] if self.type is str else self.type

    @property
    def placeholder(self) -> str | None:
        """For the help, which would otherwise show the ``declared`` list."""
        return self.metavar or ("VALUE" if self.type is str else None)

    def parse(self, name: str, given: Any) -> Any:
        if self.type is str and len(given) > 1:
            hint = " Join the conditions with 'and'." if name == "subset" else ""
            raise MixhubError(
                f"--{name.replace('_', '-')} takes one value, not {len(given)}.{hint}"
            )
        return self.convert(given[0] if self.type is str else given)


def _names(help: str, keyword: str | None = None) -> Option:
    return Option(list[str], help, values.names, "A,B", keyword)


def _mapping(flag: str, help: str, convert: Callable[[str], Any], lists: bool = False) -> Option:
    def parse(texts: list[str]) -> dict[str, Any]:
        given = values.assignments(texts, flag, lists)
        return {name: convert(text) for name, text in given.items()}

    return Option(list[str], f"{help} Repeat it for each name.", parse, "NAME=VALUE")


def _listed(text: str) -> list[str]:
    return values.names([text])


def _level(flag: str, help: str) -> Option:
    by_name = _mapping(flag, help, values.scalar)

    def parse(texts: list[str]) -> Any:
        return by_name.convert(texts) if "=" in texts[0] or texts[1:] else values.scalar(texts[0])

    return Option(list[str], help, parse, "LEVEL|NAME=VALUE")


def _data_options() -> dict[str, Option]:
    described = re.findall(r"^    (\w+): (.*(?:\n        .*)*)", inspect.getdoc(load) or "", re.M)
    helps = {name: " ".join(text.replace("``", "").split()) for name, text in described}
    options = {}
    for name, annotation in inspect.get_annotations(Options).items():
        text, flag, kind = helps[name], f"--{name.replace('_', '-')}", str(annotation)
        if annotation is bool:
            options[name] = Option(bool, text)
        elif kind.startswith("dict"):
            several = "list" in kind
            convert = values.value if "Any" in kind or "float" in kind else str
            options[name] = _mapping(
                flag, text, _listed if several and convert is str else convert, several
            )
        elif kind.startswith("list") or name == "modifier":
            options[name] = _names(text)
        else:
            numeric = "float" in kind or "int" in kind
            options[name] = Option(str, text, values.scalar if numeric else str)
    options["matched"] = Option(
        str, helps["matched"], lambda text: False if text.lower() == "false" else text
    )
    repeat = "Repeat it for each column."
    options["labels"] = Option(list[str], f"{helps['labels']} {repeat}", values.labels, "NAME=TEXT")
    options["level_labels"] = Option(
        list[str], f"{helps['level_labels']} {repeat}", values.level_labels, "NAME=1:A,2:B"
    )
    options["windows"] = Option(
        list[str],
        "A chemical's columns in order: pm='pm_w*', pm=a,b,c or by time, pm=12:a,24:b. Repeat it "
        "for each chemical. 'true' makes the windows from --subject and --visit.",
        values.windows,
        "NAME=A,B",
    )
    options["replicate_scale"] = Option(str, helps["replicate_scale"], values.value)
    options["log_exposures"] = Option(bool, "Take natural logs of all the exposures.")
    options["log_only"] = _names("Take natural logs of these exposures alone.", "log_exposures")
    return options


DATA = _data_options()

EFFECTS = {
    "low": _level("--low", "The lower percentile (0.25), or an exposure's value in its own units."),
    "high": _level("--high", "The upper percentile (0.75), or an exposure's value."),
    "at": _mapping("--at", "Hold a covariate or exposure at this value.", values.scalar),
    "average": Option(bool, "Average over the observed covariates."),
    "at_time": Option(str, "The time or times of survival estimands.", values.value, "T", "time"),
    "intervals": Option(str, "true, false or bootstrap.", values.scalar),
    "resamples": Option(int, "The size of the bootstrap."),
    "estimands": _names("Estimate only these, such as mixture,single."),
    "policies": Option(
        list[str],
        "Changes to everyone's exposures: cut(times=0.8),limit(cap={'lead':2}); or none.",
        values.policies,
        "A,B",
    ),
    "mediator_interaction": Option(bool, "Whether the exposures interact with the mediator."),
}

METHODS = {
    "methods": Option(
        list[str],
        "Methods, with any options: glm,enet(alpha=0.1,label=enet_01).",
        lambda texts: values.expressions(",".join(texts)),
        "A,B",
    )
}

OUTCOMES = {
    "outcomes": Option(
        list[str],
        "Several outcomes, with any options of their own: ldl,Death(time=months,event=died).",
        values.outcomes,
        "A,B",
    )
}

SEED = {"seed": Option(int, "Makes the run repeatable; one is drawn and recorded otherwise.")}

EXECUTION = {
    "workers": Option(int, "Processes to use; every core by default."),
    "timeout": Option(float, "Seconds allowed for one fit."),
}

SPLITS = {
    "splits": Option(int, "Random splits for held-out measures: 10, or fewer for large cohorts."),
    "test_size": Option(float, "The share held out in each split."),
    "cut": Option(str, "The percentile that makes cases of a continuous outcome.", values.value),
    "cut_value": Option(str, "The same as a value of the outcome.", values.value),
    "tail": Option(str, "Where those cases lie: upper, lower or both."),
    "cache": Option(
        str, "A folder that keeps finished fits for later runs, or false.", values.scalar
    ),
    "scores": Option(bool, "Also keep each subject's risk scores."),
    "covariate_sets": _mapping("--covariate-sets", "Other covariates to try.", _listed, lists=True),
    "early_events": Option(str, "Also begin follow-up this much later.", values.value, "T"),
    "extreme_values": Option(str, "Also leave out exposures above this percentile.", values.value),
    "table_by": _names("Also give Table 1 by these columns' levels or quartiles."),
    "sensitivity": Option(bool, "Also vary the covariates, non-detects, weights and rows."),
}


def with_options(
    **groups: dict[str, Option],
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these options. Each group reaches it as one dict of the values given."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def gathered(**given: Any) -> None:
            for group, options in groups.items():
                typed = {name: given.pop(name) for name in options}
                given[group] = {
                    options[name].keyword or name: options[name].parse(name, text)
                    for name, text in typed.items()
                    if text is not None
                }
            command(**given)

        own = [p for p in inspect.signature(command).parameters.values() if p.name not in groups]
        added = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[
                    option.declared | None,
                    typer.Option(help=option.help, metavar=option.placeholder),
                ],
            )
            for options in groups.values()
            for name, option in options.items()
        ]
        gathered.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        gathered.__annotations__ = {p.name: p.annotation for p in [*own, *added]}
        return gathered

    return decorate
