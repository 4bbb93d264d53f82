"""The description of the data that a comparison carries, as tables."""

from __future__ import annotations

import contextlib
import json
from typing import TYPE_CHECKING, Any

import pandas as pd

from mixhub.contract.errors import MixhubError, suggest
from mixhub.contract.records import cautions
from mixhub.data.by_group import NoGroups
from mixhub.fitting.provenance import as_json
from mixhub.results.outcomes import TESTED, across_outcomes, each_outcome, outcome_names, stacked_by

if TYPE_CHECKING:
    from collections.abc import Sequence

    import xarray as xr

    from mixhub.data.cohort_data import CohortData

_STORED = (
    *("flow", "table_one", "table_one_by", "exposure_table"),
    *("detection", "correlations", "exclusions", "weight_table"),
)
_CONSENSUS = ("consensus", "pair_consensus")
MOST_DETAILED = 500  # Exposures.


def describe(data: CohortData, table_by: str | Sequence[str] = ()) -> dict[str, Any]:
    """Attributes that describe the data and hold no one's row."""
    notes = data.notes
    about = {
        "outcome": data.outcome_name,
        "outcome_levels": data.outcome_levels,
        "kind": data.kind,
        "wording": data.outcome_kind.wording | data.outcome_kind.words(data),
        "log_outcome": data.log_outcome,
        "log_exposures": [bool(data.log_exposures[j]) for j in data.first_columns],
        "rows": len(data),
        "people": data.people,
        "cases": int(data.outcome.sum()) if data.outcome_kind.case else None,
        "competing": None if data.competing is None else int((data.competing > 0).sum()),
        "groups": {
            name: [data.chemical_names[j] for j in dict.fromkeys(data.chemical_codes[list(at)])]
            for name, at in data.groups.items()
        },
        "imputations": data.imputations,
        "notes": notes,
        "cautions": cautions(notes),
        "options": data.options,
    }
    always = "flow", "table_one", "exposure_table", "detection", "exclusions"
    frames = {name: getattr(data, name)() for name in always}
    if "weights" in data.options:
        frames["weight_table"] = data.weight_table()
    named = table_by if isinstance(table_by, list | tuple) else [table_by]
    by_group = {by: data.table_one(by) for by in map(str, named)}
    if len(data.exposure_names) <= MOST_DETAILED:
        frames["correlations"] = data.correlations()
        if data.outcome_kind.case:
            with contextlib.suppress(NoGroups):
                by_group = {data.outcome_name: data.table_one(data.outcome_name)} | by_group
    if by_group:
        frames["table_one_by"] = pd.concat(by_group.values(), ignore_index=True)
    stored = {f"data_{name}": _encoded(frames[name]) for name in _STORED if name in frames}
    return {"data": as_json(about), "labels": as_json(data.labels)} | stored


def _encoded(frame: pd.DataFrame) -> str:
    # pandas' own JSON rounds numbers and guesses types.
    cells = frame.to_numpy(dtype=object).T.tolist()
    columns = list(zip(frame.columns, map(str, frame.dtypes), cells, strict=True))
    index = None if isinstance(frame.index, pd.RangeIndex) else frame.index.tolist()
    names = [frame.index.name, frame.columns.name]
    return as_json({"columns": columns, "index": index, "names": names})


def _held(result: xr.Dataset) -> list[str]:
    stored = [each for each in _STORED if f"data_{each}" in result.attrs]
    return stored + [each for each in _CONSENSUS if each in result]


def _of_several(result: xr.Dataset, name: str) -> pd.DataFrame:
    tested = {f"{each}_q": each for each in TESTED if f"{each}_q" in result}
    if name in tested:
        return across_outcomes(result, tested[name]).rename(columns={"outcome": stacked_by(result)})
    results = each_outcome(result)
    frames = {outcome: table(own, name) for outcome, own in results.items() if name in _held(own)}
    if not frames:
        held = dict.fromkeys([*(each for own in results.values() for each in _held(own)), *tested])
        raise MixhubError(f"This result has no table {name!r}. {suggest(name, held)}")
    return pd.concat(frames, names=[stacked_by(result)])


def table(result: xr.Dataset, name: str) -> pd.DataFrame:
    """One of a comparison's tables.

    ``"flow"``, ``"table_one"``, ``"exposure_table"``, ``"detection"``, ``"correlations"``,
    ``"exclusions"`` and ``"weight_table"`` are as the data's methods of those names gave them.
    ``"table_one_by"`` stacks
    Table 1 by cases and by each column of ``table_by``. ``"consensus"`` and ``"pair_consensus"``
    say where the methods agree, most agreed first.

    Of several outcomes, the tables are stacked, with the outcome first in their index.
    ``"mixture_q"`` and ``"single_q"`` give the effects with their q values across outcomes.
    """
    if outcome_names(result):
        return _of_several(result, name)
    held = _held(result)
    if name not in held:
        raise MixhubError(f"This result has no table {name!r}. {suggest(name, held)}")
    if name in _CONSENSUS:
        endings = {"selected": "", "frequency": "_frequency", "rank": "_rank"}
        endings |= {"positive": "_positive"} if f"{name}_positive" in result else {}
        found = {column: result[name + ending].to_series() for column, ending in endings.items()}
        return pd.DataFrame(found).sort_values(
            ["selected", "frequency", "rank"], ascending=[False, False, True]
        )
    stored = json.loads(result.attrs[f"data_{name}"])
    frame = pd.DataFrame(
        {column: pd.Series(values, dtype=dtype) for column, dtype, values in stored["columns"]}
    )
    if stored["index"] is not None:
        frame.index = pd.Index(stored["index"])
    return frame.rename_axis(index=stored["names"][0], columns=stored["names"][1])
