"""A result narrowed to one scale, one time and some methods, for a figure or a table."""

import json
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd
import xarray as xr

from mixhub.contract.errors import MixhubError, suggest
from mixhub.estimands.intervals import STATS
from mixhub.results.names import Names
from mixhub.results.outcomes import for_outcome, outcome_names

# The variables that are the same for every method.
_SHARED = (
    *("profile_value", "profile_outlying", "exposure_value", "doubling_outlying"),
    *("consensus", "consensus_frequency", "consensus_rank", "consensus_positive"),
    *("pair_consensus", "pair_consensus_frequency", "pair_consensus_rank"),
    *("pair_consensus_positive", "metric_description", "higher_is_better"),
    *("baseline_performance", "sensitivity_rows", "rows", "active", "recommended", "advice"),
    *("level_rows", "level_cases", "policy_rule", "policy_outside"),
    *("kind", "test_rows", "default_scale", "profile", "profile_contrast", "profile_covariates"),
    "summarised_by",
)


class NothingToShow(MixhubError):
    """The result lacks what a figure or table needs."""


def one_outcome(result: xr.Dataset, outcome: str | None = None) -> xr.Dataset:
    """The result of this outcome; by default, of the first or only one."""
    if outcome is not None:
        return for_outcome(result, outcome)
    names = outcome_names(result)
    return for_outcome(result, names[0]) if names else result


def with_methods(result: xr.Dataset) -> xr.Dataset:
    """One fit's result, or one method picked from a comparison, with a ``model`` dimension."""
    if "model" in result.dims:
        return result
    if "model" in result.coords:
        label, result = result["model"].item(), result.drop_vars("model")
    else:
        label = json.loads(result.attrs["options"])["method"]["label"]
    shared = [name for name in _SHARED if name in result.data_vars]
    own = result.drop_vars(shared).expand_dims(model=[label])
    return own.assign({name: result[name] for name in shared})


def given(values: xr.DataArray) -> xr.DataArray:
    """Where ``values`` are neither NaN nor empty text."""
    return values.notnull() & (values != "") if values.dtype.kind in "OU" else values.notnull()


@attrs.frozen(eq=False)
class View(Names):
    """``result`` has a ``model`` dimension, and ``scale`` and ``time`` are already chosen.

    In its frames, as in tidy tables, that dimension is the column ``method``.
    """

    @classmethod
    def of(
        cls,
        result: xr.Dataset,
        *,
        scale: str | None = None,
        time: float | None = None,
        methods: Sequence[str] | None = None,
    ) -> "View":
        result = one_outcome(result)
        if not isinstance(result, xr.Dataset) or "options" not in result.attrs:
            raise MixhubError(
                "Give a result: the Dataset from compare, study, advise, or a fit's effects(), "
                f"select() or summary(), not a {type(result).__name__}."
            )
        result = with_methods(result)
        chosen: dict[str, Any] = {"model": [methods] if isinstance(methods, str) else methods}
        for dim, value in ("scale", scale), ("time", time):
            if dim in result.dims:
                chosen[dim] = result.indexes[dim][0] if value is None else value
        for dim, labels in chosen.items():
            for label in [] if labels is None else np.atleast_1d(labels).tolist():
                if label not in result.indexes[dim]:
                    known = suggest(label, map(str, result.indexes[dim]))
                    what = "method" if dim == "model" else dim
                    raise MixhubError(f"This result has no {what} {label!r}. {known}")
        result = result.sel({dim: labels for dim, labels in chosen.items() if labels is not None})
        return cls(result, str(chosen.get("scale", "difference")))

    @classmethod
    def at_each_time(cls, result: xr.Dataset, scale: str | None = None) -> list["View"]:
        """A view for each time at which the effects differ; by default, of a logged outcome's
        ratios."""
        result = one_outcome(result)
        if scale is None and "scale" in result.dims and cls.of(result).about.get("log_outcome"):
            scale = "ratio"
        times = result.indexes["time"] if "time" in result.dims else [None]
        views = [cls.of(result, scale=scale, time=time) for time in times]
        return views[:1] if views[0].proportional else views

    def of_method(self, method: str) -> "View":
        return attrs.evolve(self, result=self.result.sel(model=[method]))

    def methods_with(self, variable: str) -> list[str]:
        """The methods that give any of this variable."""
        if variable not in self.result:
            return []
        values = self.result[variable]
        held = values.notnull().any(set(values.dims) - {"model"})
        return list(self.result.indexes["model"][held.to_numpy()])

    def subgroups(self) -> pd.DataFrame:
        """By ``level``: its ``modifier`` and ``name``, and its ``rows`` and any ``cases``."""
        result = self.result
        levels = pd.DataFrame(index=result.indexes["level"])
        if "modifier" in result.coords:
            levels["modifier"], levels["name"] = result["modifier"].data, result["level_name"].data
        else:
            levels["modifier"], levels["name"] = self._sole_modifier, levels.index
        levels["rows"] = result["level_rows"].data if "level_rows" in result else np.nan
        if "level_cases" in result:
            levels["cases"] = result["level_cases"].data
        return levels

    @property
    def _sole_modifier(self) -> str:
        return str(np.ravel(self.about.get("options", {}).get("modifier", "level"))[0])

    def modification_tests(self, effect: str) -> pd.DataFrame:
        """The p ``value`` of each ``modifier``, for the ``mixture`` or ``single`` effects."""
        if not self.has(f"{effect}_modification_p"):
            return pd.DataFrame(columns=["method", "modifier", "exposure", "value"])
        tests = self.frame(f"{effect}_modification_p")
        return tests.assign(modifier=tests.get("modified_by", self._sole_modifier))

    def analyses(self) -> pd.DataFrame:
        """By sensitivity ``analysis``: its ``kind``, and the ``words`` for it."""
        kinds = self.result["analysis_kind"].to_series()
        words = self.result.coords.get("analysis_label", self.result["analysis"]).to_series()
        if self.time_unit:
            with_unit = words.str.replace("of follow-up", f"{self.time_unit} of follow-up")
            words = words.mask(kinds == "early_events", with_unit)
        return pd.DataFrame({"kind": kinds, "words": words})

    def has(self, variable: str) -> bool:
        return variable in self.result and bool(self.result[variable].notnull().any())

    def by_method(self, variable: str) -> pd.Series:
        """A variable ``[model]``; NaN if the result lacks it."""
        if variable not in self.result:
            return pd.Series(np.nan, self.result.indexes["model"])
        return self.result[variable].to_series()

    def frame(self, variable: str) -> pd.DataFrame:
        """A variable in long form without its empty rows: a column per stat, else ``value``."""
        if not self.has(variable):
            raise NothingToShow(f"No method in this result gives {variable!r}.")
        values = self.result[variable].reset_coords(drop=True)
        if "stat" in values.dims:
            stats = [stat for stat in values.indexes["stat"] if stat in STATS]
            columns = {stat: values.sel(stat=stat, drop=True) for stat in stats}
        else:
            columns = {"value": values}
        dims = list(next(iter(columns.values())).dims)
        frame = xr.Dataset(columns).to_dataframe(dims).dropna(how="all").reset_index()
        if "pair" in dims:
            ends = self.result[["first", "second"]].reset_coords()[["first", "second"]]
            frame = frame.join(ends.to_dataframe(), on="pair")
        if "level" in dims and "modifier" in self.result.coords:
            frame["modifier"] = frame["level"].map(self.result["modifier"].to_series())
        return frame.rename(columns={"model": "method"})

    def summary(self, variable: str = "summary") -> pd.DataFrame:
        """A summary over replicates in long form, with its Monte Carlo error."""
        if variable not in self.result or "mcse" not in self.result.indexes.get("stat", ()):
            raise NothingToShow(f"This result has no {variable!r} over replicates.")
        values = self.result[variable].sel(stat=["estimate", "mcse", "n_usable"])
        dims = [dim for dim in values.dims if dim != "stat"]
        frame = values.reset_coords(drop=True).to_dataset("stat").to_dataframe(dims)
        return frame.dropna(subset="estimate").reset_index().rename(columns={"model": "method"})

    def leading_exposures(self, most: int) -> list[str]:
        """The exposures that matter most, by the methods' mean rank, in their own order."""
        exposures = self.result.indexes["exposure"]
        if len(exposures) <= most:
            return list(exposures)
        if ranked := [name for name in ("importance", "weight") if self.has(name)]:
            size = abs(self.result[ranked[0]])
        else:
            estimate = self.result["single"].sel(stat="estimate")
            size = abs(xr.apply_ufunc(np.log, estimate) if self.is_ratio else estimate)
        ranks = pd.DataFrame(size.transpose("model", "exposure").to_numpy()).rank(axis=1).mean()
        return list(exposures[np.sort(np.argsort(-ranks.to_numpy(), kind="stable")[:most])])

    def ranks(self, exposures: pd.Index | pd.Series) -> np.ndarray:
        """From 0: those that most methods select, and then by their best rank in any method."""
        known = pd.DataFrame({"picks": 0.0, "best": np.inf}, pd.Index(exposures).unique())
        if self.has("selected"):
            known["picks"] = self.frame("selected").query("value >= 0.5")["exposure"].value_counts()
        for frame in map(self.frame, filter(self.has, ("single", "importance", "weight"))):
            size = frame["value"] if "value" in frame else frame["estimate"]
            if "estimate" in frame and self.is_ratio:
                size = np.maximum(size, 1 / size)
            place = size.abs().groupby(frame["method"]).rank(method="max", ascending=False)
            best = place.groupby(frame["exposure"]).min().reindex(known.index)
            known["best"] = np.fmin(known["best"], best)
        order = known.sort_values(["picks", "best"], ascending=[False, True]).index
        return order.get_indexer(pd.Index(exposures))
