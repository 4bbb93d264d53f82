"""Estimates as a table's cells and a sentence's words."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from mixhub.contract.records import Scale
from mixhub.estimands.intervals import STATS
from mixhub.reporting import footnotes, parts
from mixhub.results.marked import marked
from mixhub.results.view import View
from mixhub.results.wording import PLAIN, Effect, effects, p_value


def worded(view: View, frame: pd.DataFrame) -> pd.DataFrame:
    """A frame of ``view`` with each row's effect or p value as a ``cell``.

    An effect is also ``stated`` as in a sentence, and ``clear`` if its interval excludes the null.
    """
    if "estimate" not in frame:
        return frame.assign(cell=frame["value"].map(p_value))
    found = effects(view, frame, same_units=view is not PLAIN)
    intervals = [f"95% CI {each.interval}" if each.interval else "no interval" for each in found]
    return frame.assign(
        cell=[str(each) for each in found],
        stated=[f"{each.estimate} ({words})" for each, words in zip(found, intervals, strict=True)],
        clear=view.excludes_null(frame),
    )


def headings(view: View, wide: pd.DataFrame) -> list[tuple[str, str]]:
    """For columns of methods or exposures, all under the effect's name."""
    heading = view.title if wide.columns.name == "method" else view.heading
    return [(footnotes.effect_heading(view), heading(name)) for name in wide.columns]


def side_by_side(view: View, frame: pd.DataFrame, rows: list[str], across: str) -> pd.DataFrame:
    """Cells in a column for each method or exposure."""
    wide = parts.spread(frame, rows, across)
    return wide.set_axis(pd.Index(headings(view, wide), tupleize_cols=False), axis=1)


def table(
    view: View,
    frame: pd.DataFrame,
    what: str,
    notes: Iterable[str],
    *,
    grouped: bool = False,
    supplementary: bool = False,
) -> parts.Table | None:
    """A table of the main analysis, whose caption names the effect.

    If the frame's index names exposures, they decide which rows a long table keeps.
    """
    caption, notes = f"{what}: the {view.effect_name}.", [*footnotes.under_effects(view), *notes]
    ranks = parts.exposure_ranks(view, frame.index)
    return parts.table(
        frame, caption, footnotes=notes, grouped=grouped, supplementary=supplementary, ranks=ranks
    )


def estimand_tables(
    result: xr.Dataset, views: Iterable[View], names: Sequence[Hashable], notes: Sequence[str] = ()
) -> Iterator[parts.Table | None]:
    """At each view's time, a table for each of these that is marked as an estimand, with a column
    for each method."""
    for view, name in product(views, map(str, names)):
        if not view.has(name) or (values := view.result[name]).attrs.get("shown_as") != "effect":
            continue
        frame, caption = view.frame(name), values.attrs["caption"].rstrip(".")
        if "stat" in values.dims:
            is_effect = "scale" in result[name].dims
            frame["value"] = worded(view if is_effect else PLAIN, frame)["cell"]
            caption += f": the {view.effect_name}," if is_effect else ","
            caption += " with 95% intervals"
        frame["method"] = frame["method"].map(view.name)
        if rows := [str(dim) for dim in values.dims if dim not in ("model", "stat")]:
            wide = parts.spread(frame, rows, "method", "value")
            ranks = parts.exposure_ranks(view, wide.index)
            frame = wide.rename(index=partial(heading_of, view)).reset_index(allow_duplicates=True)
        else:
            frame, ranks = frame[["method", "value"]].rename(columns={"value": "estimate"}), None
        yield parts.table(frame, f"{caption}.", footnotes=notes, ranks=ranks)


def heading_of(view: View, label: Any) -> Any:
    return view.heading(label) if isinstance(label, str) else label


class OwnEstimate(NamedTuple):
    method: str
    name: str
    description: str
    scale: str
    effect: Effect
    customary: bool = False
    p_value: float = np.nan


def own_estimates(result: xr.Dataset) -> list[OwnEstimate]:
    """The estimates that methods make in their own way, including any in place of the mixture's."""
    found, whole = [], View.of(result)
    for name, method, caption, values, *_ in marked(result, "estimate"):
        about = values.attrs
        scale = Scale(about["scale"], about["null"], bool(about["is_ratio"]), about["scale_label"])
        rows = pd.DataFrame(np.atleast_2d(values.reindex(stat=STATS)), columns=STATS)
        described = [caption]
        if len(rows) > 1:
            described = [
                f"{caption.rstrip('.')}, for {whole.label(term)}" for term in values.indexes["term"]
            ]
        found += [
            OwnEstimate(method, name, description, scale.label, effect, "customary" in about, p)
            for description, effect, p in zip(
                described, effects(View(xr.Dataset(), scale), rows), rows["p_value"], strict=True
            )
        ]
    for method, names in whole.by_method("own_estimates").dropna().items():
        if "mixture" in names.splitlines():
            found += _in_place_of_the_mixture(result, str(method))
    return found


def _in_place_of_the_mixture(result: xr.Dataset, method: str) -> Iterator[OwnEstimate]:
    for scale in result.indexes["scale"]:
        view = View.of(result, scale=scale, methods=[method])
        if view.has("mixture"):
            (effect,) = effects(view, view.frame("mixture"))
            yield OwnEstimate(method, "mixture", "the mixture's effect", view.effect_name, effect)
