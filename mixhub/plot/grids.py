"""A study's measures across its settings, and its intervals replicate by replicate."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from mixhub.contract.errors import suggest
from mixhub.contract.records import SCALES
from mixhub.plot import style
from mixhub.plot.request import Drawing, figure
from mixhub.plot.shown import Shown, chosen
from mixhub.results.grid import each_setting, grid_dims, in_words
from mixhub.results.view import NothingToShow

TARGETS = {
    **{"coverage": 0.95, "single_coverage": 0.95, "bias_eliminated_coverage": 0.95},
    **{"level": 0.05, "single_level": 0.05, "bias": 0.0, "se_error": 0.0},
}
_HEADLINE_METRICS = ("bias", "rmse", "coverage", "sensitivity", "fdr", "excess_error")
_MOST_PANELS = 48
_MOST_COLUMNS = 6


def scale_in_words(scales: Sequence[str] | np.ndarray) -> str:
    """The scales on which a study's errors are worked."""
    known = (SCALES[name] for name in dict.fromkeys(np.ravel(scales).tolist()) if name)
    return " or ".join(f"log {each.label}" if each.is_ratio else each.label for each in known)


def measures(
    view: Shown, metrics: Sequence[str] | None, usual: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The summary of these metrics, or else of the user's own and the usual; and their names."""
    if view.result.attrs.get("result") == "advice":
        raise NothingToShow("This result is advice, not a study. Try the figure advice.")
    frame = view.summary()
    known = list(frame["metric"].unique())
    if metrics is not None:
        shown = chosen("metric", metrics, known)
    else:
        own = view.options.get("metrics", ())
        shown = [metric for metric in (*own, *usual) if metric in known]
    if not shown:
        raise NothingToShow(f"Name this study's metrics=. {suggest('', known)}")
    return frame[frame["metric"].isin(shown)], shown


@figure("summary", "a study")
def nested_loop(view: Shown, *, metrics: Sequence[str] | None = None) -> Drawing:
    """A study's measures across the settings of its grid, with a line for each method (Rücker and
    Schwarzer 2014). The bands are two Monte Carlo errors either side."""
    yield from across_settings(view, metrics)


def across_settings(view: Shown, metrics: Sequence[str] | None) -> Drawing:
    if not (dims := grid_dims(view.result)):
        raise NothingToShow("A nested-loop plot needs the result of a study with grid=.")
    frame, shown = measures(view, metrics, _HEADLINE_METRICS)
    yield frame
    settings = pd.MultiIndex.from_product([view.result.indexes[dim] for dim in dims])
    frame = frame.assign(setting=settings.get_indexer(pd.MultiIndex.from_frame(frame[dims])))
    methods, edges = list(frame["method"].unique()), np.arange(len(settings) + 1)
    heights = [1.4] * len(shown) + ([0.4 * len(dims)] if len(dims) > 1 else [])
    drawn, axes = style.canvas(1.6 + sum(heights), len(heights), sharex=True, height_ratios=heights)
    for axis, metric in zip(axes, shown, strict=False):
        for method, own in frame[frame["metric"] == metric].groupby("method", sort=False):
            own = own.set_index("setting").reindex(edges[:-1])
            look, estimate = style.line_look(methods.index(method)), own["estimate"].to_numpy()
            axis.stairs(estimate, edges, baseline=None, **look)
            low, high = (np.repeat(estimate + k * own["mcse"].to_numpy(), 2) for k in (-2, 2))
            at = np.repeat(edges, 2)[1:-1]
            axis.fill_between(at, low, high, color=look["color"], alpha=0.1, lw=0)
        if metric in TARGETS:
            axis.axhline(TARGETS[metric], color="0.6", lw=0.8, zorder=0)
        axis.set_ylabel(style.text(metric.replace("_", " "), 18))
    _name_settings(axes[-1], settings)
    style.legend(drawn, [view.name(method) for method in methods])
    scale = scale_in_words(view.result["default_scale"].to_numpy())
    style.title(
        drawn, f"By setting, with two Monte Carlo errors. Effects are the mixture's {scale}"
    )
    yield drawn


def _name_settings(axis: Axes, settings: pd.MultiIndex) -> None:
    """One parameter is named along the axis, and several each get a line of steps."""
    edges = np.arange(len(settings) + 1)
    axis.set_xlim(0, len(settings))
    if settings.nlevels == 1:
        labels = [style.short(label, 22) for (label,) in settings]
        axis.set_xticks(edges[:-1] + 0.5, labels, rotation=90 if len(labels) > 5 else 0)
        axis.set_xlabel(style.text(settings.names[0]))
        return
    for row, name in enumerate(settings.names):
        steps, labels = settings.get_level_values(row).factorize()
        axis.stairs(0.4 * steps / max(steps.max(), 1) - row, edges, baseline=None, color="0.3")
        words = style.short(f"{name}: {', '.join(map(str, labels))}", 110)
        axis.text(0, 0.5 - row, words, va="bottom", fontsize=8)
    axis.set_ylim(0.9 - settings.nlevels, 1)
    axis.set_axis_off()


@figure("truth", "a study")
def zipper(view: Shown, *, estimand: str = "mixture") -> Drawing:
    """The zip plot of Morris, White and Crowther (2019): each replicate's interval less the truth,
    ranked by how nearly it misses. Where coverage is right, only the top 5% do."""
    if estimand not in (known := view.result.indexes["estimand"].tolist()):
        raise NothingToShow(f"This study has no estimand {estimand!r}. {suggest(estimand, known)}")
    settings = list(each_setting(view.result))
    panels = [
        (setting, method, _ranked(own.sel(model=method, estimand=estimand)))
        for setting, own in settings
        for method in view.result.indexes["model"]
    ]
    ranked = [(at, method, own) for at, method, own in panels if len(own)]
    if not ranked:
        raise NothingToShow(f"No method in this study has intervals and a truth for {estimand!r}.")
    frame = pd.concat([own.assign(**at, method=method) for at, method, own in ranked])
    yield frame[[*settings[0][0], "method", *ranked[0][2]]].reset_index(drop=True)
    if len(ranked) > _MOST_PANELS:
        raise NothingToShow(
            f"This study would need {len(ranked)} panels, and the limit is {_MOST_PANELS}. "
            "Choose some methods=, or some settings with .sel()."
        )
    methods = [m for m in view.result.indexes["model"] if any(m == each[1] for each in ranked)]
    lines = -(-len(methods) // _MOST_COLUMNS)
    across = -(-len(methods) // lines) if len(methods) > 2 else 4
    # Each method keeps its column, with a gap where a setting has no intervals from it.
    stride = lines * across if len(methods) > 2 else len(methods)
    shown = [at for at, _ in settings if any(at == each[0] for each in ranked)]
    places = [shown.index(at) * stride + methods.index(method) for at, method, _ in ranked]
    rows = places[-1] // across + 1
    columns = min(across, max(places) + 1)
    drawn, axes = style.canvas(
        0.9 + 1.9 * rows, rows, columns, sharey=True, sharex=len(settings) == 1
    )
    for place in set(range(len(axes))) - set(places):
        axes[place].remove()
    for axis, (setting, method, own) in zip(axes[places], ranked, strict=True):
        colours = np.where(own["covers"], style.COLOURS[5], style.COLOURS[1])
        axis.hlines(own["centile"], own["lower"], own["upper"], colors=colours, lw=0.8)
        axis.tick_params(labelbottom=True)
        axis.axvline(0, color="black", lw=0.8)
        axis.axhline(95, color="0.4", lw=0.8, ls=":")
        words = f"{view.name(method)}: {own['covers'].mean():.0%} cover", in_words(setting)
        axis.set_title("\n".join(style.text(each, 130 // across) for each in words if each))
    drawn.supylabel("centile of the error, relative to its interval", fontsize=9)
    scale = scale_in_words(view.result["estimand_scale"].sel(estimand=estimand).to_numpy())
    style.title(drawn, f"95% intervals less the truth, for {estimand} {scale and f'({scale})'}")
    yield drawn


def _ranked(study: xr.Dataset) -> pd.DataFrame:
    """One method's intervals for one estimand, less the truth, and in logs if it is a ratio."""
    frame = pd.DataFrame(study["estimate"].sel(stat=["estimate", "lower", "upper"]).to_pandas())
    truth, scale = study["truth"].to_series(), study["estimand_scale"].item()
    if scale and SCALES[scale].is_ratio:
        with np.errstate(divide="ignore"):
            frame, truth = frame.apply(np.log), truth.apply(np.log)
    frame = frame.sub(truth, axis=0).dropna().rename_axis(columns=None)
    # In proportion to z for a symmetric interval, and above 1 for any that misses.
    nearer = frame["lower"].where(frame["estimate"] > 0, frame["upper"])
    nearness = (frame["estimate"] / (frame["estimate"] - nearer)).abs().fillna(0)
    return frame.assign(
        centile=100 * nearness.rank(method="first", pct=True),
        covers=(frame["lower"] <= 0) & (frame["upper"] >= 0),
    ).reset_index()
