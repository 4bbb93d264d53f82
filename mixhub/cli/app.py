"""The list of commands. Only the one being run is imported, so that the light ones stay quick."""

import importlib
from importlib import metadata
from typing import Annotated

import typer

COMMANDS = {
    "demo": ("analyses", "Analyse a small real data set and write its report."),
    "methods": ("catalogue", "List the methods, or show one method's options."),
    "fit": ("analyses", "Fit one method. Its own options follow, as in --alpha 0.1."),
    "compare": ("analyses", "Compare methods on one table."),
    "run": ("analyses", "Repeat an analysis from the analysis.toml that it wrote."),
    "study": ("simulations", "Run methods on a simulation design; with no design, list them."),
    "advise": ("simulations", "Say which methods to trust on your own exposures."),
    "report": ("analyses", "Write the report of a saved result."),
    "new-plugin": ("authoring", "Make a working plugin package to start from."),
    "check": ("authoring", "Run the conformance suite on a method."),
}

# The \b keeps the lines as they are.
_PYTHON_NAMES = """\b
Notes and errors write options as in Python. What to type:
  splines='age'                --splines age
  covariates=['age', 'sex']    --covariates age,sex
  missing_codes={'sex': [9]}   --missing-codes sex=9
  log_outcome=True             --log-outcome
  a method's own, alpha=0.1    'enet(alpha=0.1)' as the method, or in --methods
"""


def _version(asked: bool) -> None:
    if asked:
        print(metadata.version("mixhub"))
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    """Statistical methods for the health effects of chemical mixtures."""


def build(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        callback=_root,
    )
    for name, (module, summary) in COMMANDS.items():
        command = lambda: None  # noqa: E731  Only its summary is needed, for the help.
        if arguments[:1] == [name]:
            command = getattr(
                importlib.import_module(f"mixhub.cli.{module}"), name.replace("-", "_")
            )
        takes_more = name in ("fit", "check", "study")
        settings = {"allow_extra_args": takes_more, "ignore_unknown_options": takes_more}
        epilog = _PYTHON_NAMES if name in ("fit", "compare", "advise") else None
        app.command(name, help=summary, epilog=epilog, context_settings=settings)(command)
    return app
