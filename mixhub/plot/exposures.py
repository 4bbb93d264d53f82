"""Which exposures and pairs matter, and how they are correlated."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colors

from mixhub.plot import style
from mixhub.plot.request import EFFECTS, Drawing, figure
from mixhub.plot.shown import Shown, chosen
from mixhub.results.tables import table
from mixhub.results.view import NothingToShow
from mixhub.results.wording import listed

_MOST_ROWS = 100  # Of exposures in a figure. Its numbers have them all.
_MOST_NAMED_COLUMNS = 40
_MOST_PRINTED = 10  # Exposures whose correlations have room for their digits.


@figure("selected", "compare or a fit's select(), by a method that selects")
def selection(view: Shown) -> Drawing:
    """Dots mark selection on all rows, and shading how often each is selected over splits."""
    frame = view.frame("selected").rename(columns={"value": "selected"})
    split = view.has("selection_frequency")
    frame = view.joined(frame, "selection_frequency" if split else "selected", "frequency")
    yield frame
    order = {"index": view.leading(_MOST_ROWS), "columns": frame["method"].unique()}
    selected, frequency = (
        frame.pivot(index="exposure", columns="method", values=name).reindex(**order)
        for name in ("selected", "frequency")
    )
    drawn, (axis,) = style.canvas(1.9 + 0.19 * len(selected))
    image = style.heat(
        axis, frequency.rename(index=view.heading, columns=view.name), cmap="Blues", vmin=0, vmax=1
    )
    axis.xaxis.tick_top()
    axis.tick_params(length=0, labelrotation=0)
    axis.tick_params("x", labelrotation=90 if selected.shape[1] > 5 else 0)
    row, column = np.nonzero(selected.to_numpy() >= 0.5)
    axis.plot(column, row, "o", ms=5, color="black", mec="white")
    label = "share of splits" if split else "selected"
    drawn.colorbar(image, label=label, shrink=min(1, 12 / len(selected)), anchor=(0, 1), aspect=14)
    among = style.of_all(len(selected), view)
    style.title(drawn, f"Selected exposures{among}: a dot marks selection on all rows")
    yield drawn


@figure("weight", "compare or a fit's summary(), by an index method")
def weights(view: Shown) -> Drawing:
    """Index weights, negative in the negative direction, with the method's own limits, or else
    their middle 90% over splits."""
    frame = view.frame("weight").rename(columns={"value": "estimate"})
    if "replicate" in frame:
        raise NothingToShow("A study has weights for each replicate. Try the figure roc.")
    frame, title = frame.assign(lower=np.nan, upper=np.nan), ""
    if view.has("weight_by_split"):
        title = " Lines span the middle 90% of splits."
        by_split = view.frame("weight_by_split").groupby(["method", "exposure"])["value"]
        spread = pd.DataFrame({"lower": by_split.quantile(0.05), "upper": by_split.quantile(0.95)})
        frame = frame[["method", "exposure", "estimate"]].join(spread, on=["method", "exposure"])
    limited = [
        m for m in view.methods_with("weight_lower") if m in view.methods_with("weight_upper")
    ]
    # With windows the limits are by column, and do not add up to a chemical's.
    if limited and "exposure" in view.result["weight_lower"].dims:
        for end in "lower", "upper":
            frame[end] = view.joined(frame, f"weight_{end}", "own")["own"].fillna(frame[end])
        if set(limited) >= set(frame["method"]):
            title = " Lines span the method's own limits for a weight."
        else:
            title += f" For {listed(map(view.name, limited))}, lines span the method's own limits."
    yield frame
    exposures = view.leading(_MOST_ROWS)
    frame = frame[frame["exposure"].isin(exposures)]
    drawn, panels = style.by_method(view, frame, 0.6 + 0.17 * len(exposures), 4, 24, sharey=True)
    for axis, own in panels:
        at = own["exposure"].map(exposures.index)
        colours = np.where(own["estimate"] < 0, style.COLOURS[4], style.COLOURS[5])
        axis.barh(at, own["estimate"], color=colours)
        axis.hlines(at, own["lower"], own["upper"], color="black", lw=0.9)
        axis.axvline(0, color="0.6", lw=0.8)
        axis.set_xlabel("Weight")
    style.rows_of(drawn.axes[0], list(map(view.heading, exposures)))
    among = style.of_all(len(exposures), view)
    share = "its share of the effect"
    if (frame["estimate"] < 0).any():
        share += " in its own direction, negative if that is a decrease"
    style.title(drawn, f"Each exposure's weight{among}: {share}.{title}".rstrip("."))
    yield drawn


def _colour_scale(view: Shown, methods: list[str]) -> colors.Normalize:
    """Full colour needs an effect that matters: stretched over noise, a scale would show signal.

    It reaches at least the largest effect of one exposure, and two standard errors of a typical
    interaction and of the mixture's effect. The last holds up when a method shrinks all the rest.
    """
    reach = []
    for name in filter(view.has, ("interaction", "single", "mixture")):
        frame = view.frame(name)
        frame = frame[frame["method"].isin(methods)]
        if name != "mixture":
            reach.append(
                abs(np.log(frame["estimate"]) if view.is_ratio else frame["estimate"]).max()
            )
        if name != "single":
            reach.append(2 * frame["se"].dropna().median())
    limit = max(filter(np.isfinite, reach), default=1.0)
    if view.percent:
        return colors.TwoSlopeNorm(0, 100 * np.expm1(-limit), 100 * np.expm1(limit))
    if view.is_ratio:
        return colors.LogNorm(np.exp(-limit), np.exp(limit))
    return colors.Normalize(-limit, limit)


@figure("interaction", EFFECTS)
def pairs(view: Shown) -> Drawing:
    """Four-corner contrasts among the leading 20 exposures; dots mark selected pairs.

    The colours span at least the effects of single exposures, so negligible contrasts stay pale.
    """
    shown = view.leading(20)
    everyone = view.joined(view.effects("interaction"), "pair_selected", "selected")
    frame = everyone[everyone["first"].isin(shown) & everyone["second"].isin(shown)]
    # A model without pairs shows nothing but its link's curvature, on any scale but the first.
    frame = frame[(frame["estimate"] != view.no_effect).groupby(frame["method"]).transform("any")]
    if frame.empty:
        raise NothingToShow("No method in this result finds any interaction.")
    yield frame
    norm = _colour_scale(view, list(frame["method"].unique()))
    drawn, panels = style.by_method(view, frame, 1.8 + 0.1 * len(shown), 2)
    for axis, own in panels:
        grid = own.pivot(index="second", columns="first", values="estimate")
        grid = grid.reindex(index=shown[1:], columns=shown[:-1])
        grid = grid.rename(index=view.heading, columns=view.heading)
        image = style.heat(axis, grid, cmap="RdBu_r", norm=norm)
        axis.tick_params(labelsize=7)
        if own["selected"].notna().any():
            marked = own[own["selected"] >= 0.5]
            at = marked["first"].map(shown.index), marked["second"].map(shown[1:].index)
            axis.plot(*at, "o", ms=5.5, color="black", mec="white")
            total = (everyone["selected"][everyone["method"] == own["method"].iloc[0]] >= 0.5).sum()
            count = f"{total or 'no'} {'pairs' if total > 1 else 'pair'} selected"
            if len(marked) < total:
                count += f", {len(marked)} of them here"
            axis.set_title(f"{axis.get_title()}\n{count}")
    label, shrink = style.text(view.effect_label), min(1, 2 / len(panels))
    bar = drawn.colorbar(image, ax=drawn.axes, label=label, shrink=shrink)
    if isinstance(norm, colors.LogNorm):
        style.log_axis(bar.ax, "y")
    among = style.of_all(len(shown), view)
    style.title(drawn, f"Interactions{among}, dotted if selected: {view.conditions()}")
    yield drawn


@figure("data_correlations", "compare, with up to 500 exposures")
def correlations(view: Shown, *, exposures: Sequence[str] | None = None) -> Drawing:
    """Spearman correlations of the exposures; of many, the leading 100 unless named."""
    frame = table(view.result, "correlations")
    if exposures is not None:
        named = chosen("exposure", exposures, frame.index)
        frame = frame.loc[named, named]
    yield frame
    if exposures is None and len(frame) > _MOST_ROWS:
        leading = view.leading(_MOST_ROWS)
        frame = frame.loc[leading, leading]
    count, frame = len(frame), frame.rename(index=view.heading, columns=view.heading)
    # A page shrinks a wider figure, and its names with it. So many exposures make it taller
    # instead, and the columns take the numbers of the rows.
    numbered = count > _MOST_NAMED_COLUMNS
    drawn, (axis,) = style.canvas(1 + 0.135 * count if numbered else min(2.4 + 0.3 * count, 7.2))
    image = style.heat(axis, frame, cmap="RdBu_r", vmin=-1, vmax=1)
    if numbered:
        rows = [f"{style.short(name)}  {k}" for k, name in enumerate(frame.index, 1)]
        axis.set_yticks(range(count), rows)
        numbers = [1, *range(5, count + 1, 5)]
        axis.set_xticks([k - 1 for k in numbers], map(str, numbers), rotation=0)
        axis.tick_params(labelsize=8)
        axis.tick_params("x", length=3, top=True, labeltop=True)
        axis.set_xlabel("exposure, numbered as in the rows")
    else:
        axis.tick_params(labelsize=min(9, 320 / count))
        axis.set_aspect("equal")
        drawn.set_layout_engine("compressed")
    shrink = 20 / count if numbered else 0.7
    drawn.colorbar(image, label="Spearman correlation", shrink=shrink)
    if count <= _MOST_PRINTED:
        for (row, column), value in np.ndenumerate(frame.to_numpy()):
            look = {"color": "white" if abs(value) > 0.6 else "black", "fontsize": 7.5}
            axis.text(column, row, f"{value:z.2f}", ha="center", va="center", **look)
    style.title(drawn, f"Spearman correlations between the exposures{style.of_all(count, view)}")
    yield drawn
