"""Exposure-response, mixture and survival curves, and surfaces."""

from collections.abc import Sequence

import pandas as pd
from matplotlib import ticker

from mixhub.plot import style
from mixhub.plot.request import EFFECTS, Drawing, figure
from mixhub.plot.shown import Shown

_MOST_OVERLAID = 2  # More bands would hide each other, and the lines.
_MOST_COLUMNS = 5


def _bands(frame: pd.DataFrame) -> str:
    """The words for a caption, which claim only the bands that are drawn."""
    # Some methods' bands close at the reference, which is no interval.
    banded = (frame["lower"] < frame["upper"]).groupby(frame["method"]).any()
    if banded.all():
        return "with 95% bands"
    return "with 95% bands where the method gives them" if banded.any() else "without intervals"


@figure("curve", EFFECTS)
def curves(view: Shown, *, exposures: Sequence[str] | None = None) -> Drawing:
    """The predicted response along each exposure, in its own units; of many, the leading 12.

    Each method has its own band. One or two share a panel; more have a column each, and then the
    leading 6 exposures are drawn. Ticks mark every fifth percentile of the exposure.
    """
    frame = view.joined(view.responses("curve"), "exposure_value", "exposure_value")
    methods = list(frame["method"].unique())
    overlaid = len(methods) <= _MOST_OVERLAID
    frame = view.of_exposures(frame, exposures, 12 if overlaid else 6)
    yield frame
    names = list(frame["exposure"].unique())
    if overlaid:
        drawn, axes = style.panels(len(names), 1.9 if len(names) > 2 else 3, sharey=True)
        panels = [(name, methods) for name in names]
        style.legend(drawn, [view.title(method) for method in methods])
    else:
        # A further row for each exposure takes the methods that do not fit across the page.
        rows = -(-len(methods) // _MOST_COLUMNS)
        columns = -(-len(methods) // rows)
        groups = [methods[k : k + 1] for k in range(rows * columns)]
        panels = [(name, group) for name in names for group in groups]
        rows *= len(names)
        drawn, axes = style.canvas(0.6 + 1.35 * rows, rows, columns, sharey=True)
    for position, (axis, (exposure, together)) in enumerate(zip(axes, panels, strict=True)):
        own = frame[frame["exposure"] == exposure]
        for method in together:
            line = own[own["method"] == method]
            style.band(axis, line["exposure_value"], line, together.index(method))
        ticks = own["exposure_value"].unique()
        axis.plot(ticks, 0 * ticks, "|", color="0.3", ms=7, transform=axis.get_xaxis_transform())
        style.exposure_axis(axis, view, exposure, 30 if overlaid else 20)
        if not together:
            axis.set_visible(False)
        elif not overlaid and (position < columns or len(methods) > columns):
            axis.set_title(style.text(view.title(together[0]), 18))
    if not overlaid and frame["lower"].notna().any():
        # The ends of the widest band would squeeze all the lines together, so they may run off.
        low = min(frame["estimate"].min(), frame["lower"].quantile(0.1))
        high = max(frame["estimate"].max(), frame["upper"].quantile(0.9))
        if high > low:
            axes[0].set_ylim(low - 0.1 * (high - low), high + 0.1 * (high - low))
    drawn.supylabel(style.text(f"Predicted {view.response_label}", 40), fontsize=9)
    among, held = style.of_all(len(names), view), view.conditions(contrast=False)
    style.title(
        drawn, f"Each exposure from its 5th to its 95th percentile{among}, {_bands(frame)}; {held}"
    )
    yield drawn


@figure("mixture_curve", EFFECTS)
def mixture_curve(view: Shown) -> Drawing:
    """The effect of moving all exposures to each percentile, against all at their medians."""
    frame = view.effects("mixture_curve")
    yield frame
    drawn, panels = style.by_method(view, frame, 1.8, sharex=True, sharey=True)
    for axis, own in panels:
        style.band(axis, 100 * own["quantile"], style.closed(view, own))
        style.effect_axis(axis, view, "y")
    drawn.supxlabel("Percentile of every exposure", fontsize=9)
    drawn.supylabel(style.effect_title(view, 32), fontsize=9)
    covariates = view.conditions(contrast=False, others=False)
    style.title(
        drawn, f"All exposures together, against their medians, {_bands(frame)}; {covariates}"
    )
    yield drawn


@figure("survival_curve", f"{EFFECTS}, on a survival outcome")
def survival(view: Shown) -> Drawing:
    """Survival over time with all exposures low and all high."""
    yield from _over_follow_up(view, "survival_curve", "survival")


@figure("incidence_curve", f"{EFFECTS}, under competing risks")
def incidence(view: Shown) -> Drawing:
    """The cumulative incidence over time with all exposures low and all high."""
    yield from _over_follow_up(view, "incidence_curve", "cumulative incidence")


def _over_follow_up(view: Shown, variable: str, quantity: str) -> Drawing:
    frame = view.frame(variable)
    frame = frame[frame["profile"] != "held"]
    yield frame
    drawn, panels = style.by_method(view, frame, 2.0, sharex=True, sharey=True)
    for axis, own in panels:
        for position, (_, line) in enumerate(own.groupby("profile", sort=False)):
            style.band(axis, line["follow_up"], line, position)
        axis.set_xlabel(style.text(view.heading(view.time_column)))
    drawn.supylabel(quantity.capitalize(), fontsize=9)
    style.legend(drawn, ["Low exposure", "High exposure"])
    style.title(drawn, f"{quantity.capitalize()} {_bands(frame)}: {view.conditions(others=False)}")
    yield drawn


@figure("surface", f"{EFFECTS}, by a method that finds an interaction")
def surface(view: Shown) -> Drawing:
    """The response that each method's own fit predicts over the pair that interacts most."""
    frame = view.responses("surface")
    yield frame
    drawn, panels = style.by_method(view, frame, 2.3)
    levels = ticker.MaxNLocator(14).tick_values(frame["value"].min(), frame["value"].max())
    for axis, own in panels:
        grid = own.pivot(index="second_quantile", columns="first_quantile", values="value")
        filled = axis.contourf(100 * grid.columns, 100 * grid.index, grid, levels, cmap="viridis")
        first, second = (
            style.text(f"{view.heading(own[end].iloc[0])}, percentile", 28)
            for end in ("first", "second")
        )
        axis.set(xlabel=first, ylabel=second)
    label = style.text(f"predicted {view.response_label}")
    drawn.colorbar(filled, ax=drawn.axes, label=label, format="%.6g")
    style.title(drawn, f"The pair that interacts most; {view.conditions(contrast=False)}")
    yield drawn
