"""What a reader calls a result's columns, methods, scale and time."""

import functools
import json
import re
from typing import Any

import attrs
import numpy as np
import pandas as pd
import xarray as xr

from mixhub.contract.model_record import target_quantile
from mixhub.contract.records import Scale, as_scale
from mixhub.data.labels import label_of
from mixhub.estimands.effects import OTHERS_HELD
from mixhub.outcomes import outcome_kind

_OF_HAZARDS = "hazard_ratio", "subdistribution_ratio"


def conditions(result: xr.Dataset, *, contrast: bool = True, others: bool = True) -> str:
    """What is compared, in words and without any time. A curve has no one ``contrast``, and the
    whole mixture's effect holds no ``others``."""
    parts = [OTHERS_HELD] if others else []
    if contrast:
        parts.insert(0, result.attrs.get("profile_contrast", ""))
    return "; ".join(filter(None, [*parts, result.attrs.get("profile_covariates", "")]))


@attrs.frozen(eq=False)
class Names:
    """The words for a ``result`` that has been narrowed to one ``scale`` and time."""

    result: xr.Dataset
    scale: Scale = attrs.field(converter=as_scale)

    @functools.cached_property
    def about(self) -> dict:
        """The description of the data; empty for a single fit's result."""
        return json.loads(self.result.attrs.get("data", "{}"))

    @functools.cached_property
    def options(self) -> dict:
        """Those of the call that made the result."""
        return json.loads(self.result.attrs.get("options", "{}"))

    @property
    def people(self) -> int:
        """How many gave the rows."""
        return self.about.get("people", self.about["rows"])

    @property
    def has_repeats(self) -> bool:
        return self.people < self.about["rows"]

    @property
    def is_weighted(self) -> bool:
        return "weights" in self.about["options"]

    @functools.cached_property
    def _labels(self) -> dict[str, str]:
        return json.loads(self.result.attrs.get("labels", "{}"))

    def label(self, name: str) -> str:
        """What a reader calls an outcome, exposure, covariate, term, level or pair."""
        return label_of(str(name), self._labels)

    def heading(self, name: str) -> str:
        """The label where it begins a cell or an axis. A label's first word gains a capital if it
        is a plain one, unlike pH or p,p'-DDE; a column's own name never does."""
        label = self.label(name)
        if label != name and re.match(r"[a-z]{3,}([ :,-]|$)", label):
            return label[0].upper() + label[1:]
        return label

    def labelled(self, values: xr.DataArray) -> xr.DataArray:
        """With headings in place of the names along each dimension."""
        named = (dim for dim in values.indexes if values[dim].dtype.kind in "OU" and dim != "stat")
        return values.assign_coords({dim: values.indexes[dim].map(self.heading) for dim in named})

    def relabelled(self, text: str, within: str = "") -> str:
        """A condition or a list of columns, with their labels. It begins after ``within``."""
        start = text.find(within)
        names = sorted(self._labels, key=len, reverse=True)
        if start < 0 or not names:
            return text
        column = rf"`?(?<![\w'\"])({'|'.join(map(re.escape, names))})(?![\w'\"])`?"
        rest = text[start:].replace(">=", "≥").replace("<=", "≤").replace("==", "=")
        return text[:start] + re.sub(column, lambda found: self._labels[found[1]], rest)

    def message(self, text: str) -> str:
        """A note with labels for the columns that it quotes, up to any option that it suggests."""
        words, *code = re.split(r"(\w+=)", text, maxsplit=1)
        for name, label in self._labels.items():
            if label != name:
                words = words.replace(repr(name), label)
        return "".join([words, *code])

    def level_labels(self) -> dict[str, str]:
        """What a reader calls each ``level``: with its modifier, if there are several."""
        result = self.result
        if "modifier" not in result.coords:
            return {level: level for level in result.indexes["level"]}
        named = zip(
            *(result[k].values.tolist() for k in ("level", "modifier", "level_name")), strict=True
        )
        return {level: f"{self.label(modifier)}: {name}" for level, modifier, name in named}

    @property
    def is_ratio(self) -> bool:
        return self.scale.is_ratio

    @property
    def in_percent(self) -> bool:
        """Whether effects read best as a percent change: ratios of a logged outcome."""
        return bool(self.about.get("log_outcome")) and self.is_ratio

    @property
    def null(self) -> float:
        return self.scale.null

    def excludes_null(self, effects: pd.DataFrame) -> pd.Series:
        """Whether each row's interval lies wholly on one side of no effect."""
        return (effects["lower"] > self.null) | (effects["upper"] < self.null)

    @property
    def outcome(self) -> str:
        """Its label, with the level that is the case if the user had to choose one."""
        case = " or ".join(map(str, self.about.get("options", {}).get("case", ())))
        if case and self.about.get("outcome_levels"):
            case = self.about["outcome_levels"][1]
        name = self.label(self.about.get("outcome", "the outcome"))
        if person_time := self.about.get("options", {}).get("person_time"):
            return f"{name} per unit of {self.label(person_time)}"
        if case.casefold() in ("", "yes", name.casefold()):
            return name
        return f"{name} = {case}"

    @property
    def wording(self) -> dict[str, str]:
        """The outcome's own words for its scales and its response."""
        if not self.about:
            return {}
        return self.about.get("wording", outcome_kind(self.about["kind"]).wording)

    @property
    def proportional(self) -> bool:
        """Whether the effects are hazard ratios that every method holds constant over time."""
        if self.scale.name not in _OF_HAZARDS or "proportional" not in self.result:
            return False
        held = self.result["proportional"].to_series().dropna()
        return len(held) > 0 and bool(held.all())

    @property
    def when(self) -> str:
        """The words that end an effect's name, if it depends on time."""
        if "time" not in self.result.coords or self.result["time"].ndim or self.proportional:
            return ""
        return f" at {self.moment(self.result['time'].item())}"

    @property
    def time_column(self) -> str:
        return self.about.get("options", {}).get("time", "time")

    @property
    def time_unit(self) -> str:
        """What the time's label ends with in brackets, as in "Follow-up (years)"."""
        unit = re.search(r" \((\w+)\)$", self.label(self.time_column))
        return unit[1] if unit else ""

    def moment(self, time: float) -> str:
        return f"{time:.4g} {self.time_unit}" if self.time_unit else f"time {time:.4g}"

    @property
    def scale_name(self) -> str:
        """The scale in the outcome's terms."""
        if "time" in self.result.coords:
            return f"{self.wording.get(self.scale.name, self.scale.label)}{self.when}"
        if not self.is_ratio:
            return f"{self.scale.label} in {self.response_name}"
        if self.scale.name in self.wording:
            return f"{self.wording[self.scale.name]} for {self.outcome}"
        return f"{self.scale.label} of {self.outcome}"

    @property
    def effect_name(self) -> str:
        """What the numbers in tables and sentences are."""
        return f"percent change in {self.outcome}" if self.in_percent else self.scale_name

    @property
    def response_name(self) -> str:
        """What a curve shows."""
        if "time" in self.result.coords:
            level = self.wording.get("response", "survival")
            return f"{level} at {self.moment(self.result['time'].item())}"
        if self.about.get("log_outcome"):
            return f"log {self.outcome}"
        if "response" in self.wording:
            return f"{self.wording['response']} of {self.outcome}"
        return self.outcome

    def conditions(self, *, contrast: bool = True, others: bool = True) -> str:
        return conditions(self.result, contrast=contrast, others=others)

    @property
    def profile(self) -> str:
        """The contrast in words, at this view's time alone."""
        return f"{self.conditions()},{self.when}" if self.when else self.conditions()

    def name(self, method: str) -> str:
        """A method's label, with what must be said wherever it is shown."""
        result, at = self.result, self.result.indexes["model"].get_loc(method)

        def own(name: str, otherwise: Any) -> Any:
            return result.variables[name].isel(model=at).values if name in result else otherwise

        def text(name: str) -> str:
            """A study over a grid has one for each setting, which is empty where nothing ran."""
            return str(next(filter(None, np.ravel(own(name, ""))), ""))

        words = method
        if text("contrast") == "ranks":
            words += " (ranks)"
        if level := target_quantile(text("target")):
            words += f" ({level:g} quantile)"
        if self.is_unweighted(method):
            words += " (unweighted)"
        if group := text("conditional_on"):
            words += f" (conditional on {group})"
        # A study has a value for each replicate, and a single fit's result an attribute.
        converged = np.asarray(own("converged", result.attrs.get("converged", 1)))
        if (converged == 0).sum() > (converged == 1).sum():
            words += " (not converged)"
        return words

    def is_unweighted(self, method: str) -> bool:
        """Whether the method was asked to ignore a survey design."""
        described = self.options.get("methods") or [self.options.get("method", {})]
        return any(each.get("label") == method and each.get("unweighted") for each in described)

    def title(self, method: str) -> str:
        """Its ``name`` where that begins a cell or sentence. A label in words gains a capital."""
        name = self.name(method)
        return name[0].upper() + name[1:] if re.match(r"[a-z][a-z-]{2,} ", method) else name

    @property
    def sole_name(self) -> str:
        """The name of the method in a view that ``of_method`` gave."""
        return self.name(self.result["model"].item())
