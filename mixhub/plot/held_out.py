"""Held-out performance."""

from collections.abc import Sequence

from mixhub.plot import style
from mixhub.plot.request import Drawing, figure
from mixhub.plot.shown import Shown, chosen
from mixhub.results.view import NothingToShow


@figure("performance", "compare, with splits=")
def performance(view: Shown, *, metrics: Sequence[str] | None = None) -> Drawing:
    """Each split's held-out measures, with a bar at their median and a line at that of the
    covariates alone."""
    frame = view.frame("performance")
    if "split" not in frame:
        raise NothingToShow("A study has replicates, not held-out splits. Try the figure study.")
    if metrics is not None:
        frame = frame[frame["metric"].isin(chosen("metric", metrics, frame["metric"]))]
    yield frame
    methods = list(frame["method"].unique())
    groups = frame.groupby("metric", sort=False)
    drawn, axes = style.panels(groups.ngroups, 0.7 + 0.2 * len(methods), sharey=True)
    for axis, (metric, own) in zip(axes, groups, strict=True):
        axis.plot(
            own["value"],
            own["method"].map(methods.index),
            ".",
            color=style.COLOURS[0],
            alpha=0.35,
            rasterized=len(own) > 1000,
        )
        medians = own.groupby("method")["value"].median()
        axis.plot(medians, medians.index.map(methods.index), "|", color="black", ms=11, mew=1.6)
        if view.has("baseline_performance"):
            alone = view.result["baseline_performance"].sel(metric=metric).to_series().dropna()
            if len(alone):
                axis.axvline(alone.median(), color=style.COLOURS[1], ls="--", lw=1, zorder=0)
        higher = view.result["higher_is_better"].sel(metric=metric).item()
        axis.set_xlabel(style.text(f"{metric} ({'higher' if higher else 'lower'} is better)", 19))
        axis.locator_params("x", nbins=4)
    style.rows_of(axes[0], [view.name(method) for method in methods])
    title = "Held-out performance: a point for each split, and a bar at the median"
    if view.has("baseline_performance"):
        title += ". Dashes mark the covariates alone"
    style.title(drawn, title)
    yield drawn
