"""A result's numbers and words, on the scale that a figure shows."""

from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from mixhub.contract.errors import MixhubError, suggest
from mixhub.results.view import View

_ENDS = ["estimate", "lower", "upper", "shrunken"]


def chosen(kind: str, asked: Any, known: Iterable[str]) -> list[str]:
    """One name or several, as a list without repeats, each of them ``known``."""
    known = list(dict.fromkeys(map(str, known)))
    names = list(asked) if np.iterable(asked) and not isinstance(asked, str) else [asked]
    if not names:
        raise MixhubError(f"Name at least one {kind}. {suggest('', known)}")
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise MixhubError(f"This result has no {kind} {name!r}. {suggest(name, known)}")
    return list(dict.fromkeys(map(str, names)))


@attrs.frozen(eq=False, kw_only=True)
class Shown(View):
    """With ``percent``, ``scale`` is the ratio of a ``logged`` outcome, shown as a percent change.

    ``time`` is still a dimension if the figure shows several.
    """

    logged: bool
    percent: bool

    def effects(self, variable: str) -> pd.DataFrame:
        """Contrasts as they are drawn, with the ``scale`` and any ``time`` that they are on."""
        frame = self.frame(variable).assign(scale="percent" if self.percent else self.scale.name)
        if self.percent:
            frame[_ENDS] = 100 * (frame[_ENDS] - 1)
            frame = frame.drop(columns="se")  # It is that of the log ratio.
        return self._timed(frame)

    def responses(self, variable: str) -> pd.DataFrame:
        """Predictions as they are drawn, with their ``scale`` in words and any ``time``."""
        frame = self.frame(variable).assign(scale=self.response_label)
        if self._geometric:
            values = frame.columns.intersection([*_ENDS, "value"])
            frame[values] = np.exp(frame[values])
            frame = frame.drop(columns="se", errors="ignore")
        return self._timed(frame)

    def joined(self, frame: pd.DataFrame, variable: str, column: str) -> pd.DataFrame:
        """With a further ``column`` from this variable, which is NaN if the result lacks it."""
        if variable not in self.result:
            return frame.assign(**{column: np.nan})
        values = self.result[variable].to_series().rename(column)
        return frame.join(values, on=["method" if k == "model" else k for k in values.index.names])

    def _timed(self, frame: pd.DataFrame) -> pd.DataFrame:
        if "time" in self.result.coords and "time" not in frame:
            return frame.assign(time=self.result["time"].item())
        return frame

    @property
    def _geometric(self) -> bool:
        """Whether predictions are in the outcome's own units, of which the effects are ratios."""
        return self.logged and self.is_ratio

    @property
    def in_percent(self) -> bool:
        return self.percent

    @property
    def no_effect(self) -> float:
        return 0.0 if self.percent else self.null

    @property
    def effect_label(self) -> str:
        if "time" in self.result.dims:
            return self.scale.label
        if self.logged and not self.is_ratio:
            return f"difference in {self.response_label}"
        return self.effect_name

    @property
    def response_label(self) -> str:
        if self._geometric:
            return f"geometric mean of {self.outcome}"
        return f"log {self.outcome}" if self.logged and not self.about else self.response_name

    def leading(self, most: int) -> list[str]:
        """The exposures that matter most, or the first if nothing in the result ranks them."""
        if any(map(self.has, ("importance", "weight", "single"))):
            return self.leading_exposures(most)
        return list(self.result.indexes["exposure"][:most])

    def of_exposures(
        self, frame: pd.DataFrame, named: Sequence[str] | None, most: int
    ) -> pd.DataFrame:
        """The rows of the exposures that are ``named``, or else of the leading ones."""
        known = frame["exposure"]
        shown = self.leading(most) if named is None else chosen("exposure", named, known)
        return frame[known.isin(shown)]
