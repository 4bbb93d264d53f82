"""A file of R functions as a method."""

from __future__ import annotations

import hashlib
import keyword
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from mixhub.contract.errors import MixhubError, NotApplicable
from mixhub.contract.hookspecs import hookimpl
from mixhub.contract.labels import selection
from mixhub.contract.specs import OUTCOMES, Method, MethodSpec, NoOptions
from mixhub.fitting import r_session
from mixhub.fitting.wrapping import prediction_floor, register_wrapped, require_means, wrapped_spec
from mixhub.numerics.links import relink

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

    import xarray as xr

    from mixhub.contract.arrays import Array
    from mixhub.data.mixture import MixtureData, Rows
    from mixhub.fitting.context import Context

File = str | os.PathLike[str]

_OFFERED = ("weights", "family", "time", "unit")
_MOST_NOTES = 10


@attrs.frozen
class RScript:
    """R code that defines ``fit`` and ``predict``, and perhaps ``predict_draws`` and ``select``.

    It holds the text, so a worker needs R and the packages but not the file.
    """

    text: str = attrs.field(repr=False)
    name: str

    @classmethod
    def read(cls, files: File | Sequence[File]) -> RScript:
        """Of one file, or of several that are run in their order."""
        paths = [
            Path(each) for each in ([files] if isinstance(files, str | os.PathLike) else files)
        ]
        if not paths:
            raise MixhubError("Name at least one R file.")
        texts = []
        for path in paths:
            try:
                texts.append(path.expanduser().read_text(encoding="utf-8-sig"))
            except OSError as error:
                raise MixhubError(f"Cannot read {path}: {error.strerror}.") from error
            except UnicodeDecodeError as error:
                raise MixhubError(f"{path} is not UTF-8 text. Save it as that.") from error
        return cls("\n".join(texts), paths[-1].name)

    def versions(self) -> dict[str, str]:
        """For ``mixhub_versions``: of R, the packages that the code uses, and the code itself."""
        digest = hashlib.sha256(self.text.encode()).hexdigest()[:12]
        try:
            found = r_session.ask("versions", self.text)
        except MixhubError:  # The fit gives the reason.
            return {self.name: digest}
        names = (name if name == "R" else f"R package {name}" for name in found["packages"])
        return dict(zip(names, found["versions"], strict=True)) | {self.name: digest}

    def fit(self, data: MixtureData, context: Context, config: Any = None) -> RModel:
        """For ``mixhub_fit``. The fields of ``config`` that are not None are arguments of fit."""
        kind, seed = data.outcome_kind, int(context.rng.integers(2**31 - 1))
        offered = {"weights": data.weights, "time": data.time, "unit": data.unit}
        named = {f"offered.{name}": value for name, value in offered.items() if value is not None}
        for name, value in ({} if config is None else attrs.asdict(config)).items():
            if value is None:
                continue
            if np.asarray(value).dtype.kind not in "biufU":
                raise MixhubError(f"{name}={value!r} cannot go to R. Give numbers or text.")
            named[f"option.{name}"] = value
        found = r_session.ask(
            "fit",
            self.text,
            seed=seed,
            outcome=data.outcome,
            link=kind.link,
            **_columns(data),
            **named,
        )
        model_class = RPosterior if "predict_draws" in found["functions"] else RModel
        model = model_class(self, found["model"], seed, kind.link, prediction_floor(data))
        model.note(found["warnings"])
        return model


def _columns(rows: Rows) -> dict[str, Array]:
    return {"exposures": rows.exposures, "covariates": rows.covariates}


@attrs.frozen(eq=False)
class RModel:
    """``serialized`` is R's own model, which ``unserialize`` restores there."""

    script: RScript
    serialized: bytes = attrs.field(repr=False)
    seed: int  # Of every call, so that draws are the same in each.
    link: str
    floor: float  # Only for exactly 0: a regression's small risks and relative hazards are real.
    notes: list[str] = attrs.field(factory=list)

    def note(self, warnings: Iterable[str]) -> None:
        for note in (f"R warned: {' '.join(warning.split())}" for warning in warnings):
            if note not in self.notes and len(self.notes) < _MOST_NOTES:
                self.notes.append(note)

    def _ask(self, function: str, **values: Any) -> r_session.Values:
        found = r_session.ask(function, self.script.text, self.serialized, seed=self.seed, **values)
        self.note(found["warnings"])
        return found

    def _on_link_scale(self, mean: Array) -> Array:
        if not np.isfinite(mean).all():
            raise MixhubError(f"{self.script.name} predicted a missing or infinite value.")
        if self.link != "identity":
            require_means(mean, self.link)
            mean[mean == 0] = self.floor
        if self.link == "logit":
            mean[mean == 1] = 1 - self.floor
        return relink(mean, "identity", self.link)

    def predict(self, rows: Rows) -> Array:
        mean = self._ask("predict", **_columns(rows))["value"].ravel()
        if len(mean) != len(rows):
            raise MixhubError(
                f"predict in {self.script.name} must return one number for each of the "
                f"{len(rows)} rows, not {len(mean)}."
            )
        return self._on_link_scale(mean)

    def select(self, data: MixtureData) -> xr.Dataset:
        """For ``mixhub_select``."""
        found, count = self._ask("select"), len(data.exposure_names)
        selected, importance = found["selected"].ravel(), found["importance"].ravel()
        if {len(selected), len(importance)} != {count} or not np.isin(selected, [0, 1]).all():
            raise MixhubError(
                f"select in {self.script.name} must return TRUE or FALSE for each of the {count} "
                "exposures, or list(selected = , importance = ) with a value for each."
            )
        return selection(data, selected, importance)


@attrs.frozen(eq=False)
class RPosterior(RModel):
    def predict_draws(self, rows: Rows) -> Array:
        draws = self._ask("predict_draws", **_columns(rows))["value"]
        if draws.shape[1:] != (len(rows),):
            raise MixhubError(
                f"predict_draws in {self.script.name} must return a matrix with a row for each "
                f"draw and {len(rows)} columns, not one of {draws.shape}."
            )
        return self._on_link_scale(draws)


@attrs.frozen
class _Plugin:
    spec: MethodSpec
    script: RScript

    @hookimpl
    def mixhub_methods(self) -> list[MethodSpec]:
        return [self.spec]

    @hookimpl
    def mixhub_versions(self) -> Mapping[str, str]:
        return self.script.versions()

    @hookimpl
    def mixhub_fit(self, data: MixtureData, config: Any, context: Context) -> RModel:
        return self.script.fit(data, context, config)

    @hookimpl
    def mixhub_select(self, model: RModel, data: MixtureData) -> xr.Dataset:
        return model.select(data)


def wrap_r(
    file: File | Sequence[File],
    name: str | None = None,
    *,
    outcomes: str | Iterable[str] = "continuous",
    bootstrap: bool = False,
) -> Method:
    """Register the functions of an R ``file``, or of a list of files, as a method.

    ``fit(exposures, covariates, outcome)`` returns anything. It is also given ``weights``,
    ``family``, ``time`` and ``unit`` if it names them, and its other arguments are the method's
    options. ``predict(model, exposures, covariates)`` returns the mean, the probability or the
    relative hazard. ``predict_draws``, with the same arguments, gives intervals, and
    ``select(model)`` a selection.

    Without draws there is no interval unless ``bootstrap=True``: pass that only for a method that
    neither shrinks nor searches. Giving a name again replaces that method.
    """
    script = RScript.read(file)
    try:
        functions, named = _described(script)
    except NotApplicable:  # There is no R, which each run then gives as its reason.
        functions, named = [], ["weights"]
    held = {
        "weights": "weights" in named,
        "draws": "predict_draws" in functions,
        "select": "select" in functions,
        "shrinks": not bootstrap and "predict_draws" not in functions,
    }
    options = {
        each: attrs.field(default=None)  # Which leaves it to R's default.
        for each in named
        if each not in _OFFERED and each.isidentifier() and not keyword.iskeyword(each)
    }
    config = attrs.make_class("ROptions", options, frozen=True) if options else NoOptions
    spec = wrapped_spec(name or Path(script.name).stem, outcomes, held, config)
    for kind in sorted(spec.outcomes - set(OUTCOMES)):
        raise MixhubError(f"A method in R fits {', '.join(OUTCOMES)} outcomes, not {kind} ones.")
    if "survival" in spec.outcomes and functions and "time" not in named:
        raise MixhubError(
            "To fit survival itself, fit must name the argument time. A method for binary "
            "outcomes gets survival through discrete time."
        )
    return register_wrapped(_Plugin(spec, script), spec.name)


def _described(script: RScript) -> tuple[list[str], list[str]]:
    """The functions that the code defines, and the arguments of fit after the first three."""
    found = r_session.ask("describe", script.text)
    if not {"fit", "predict"} <= set(found["functions"]) or len(found["arguments"]) < 3:
        raise MixhubError(
            f"{script.name} must define fit <- function(exposures, covariates, outcome, weights) "
            "and predict <- function(model, exposures, covariates)."
        )
    for argument, required in zip(found["arguments"][3:], found["required"][3:], strict=True):
        if required and argument not in (*_OFFERED, "..."):
            raise MixhubError(
                f"fit in {script.name} has the argument {argument!r}, with no default. Give it "
                f"one, or name one of: {', '.join(_OFFERED)}."
            )
    return found["functions"], found["arguments"][3:]
