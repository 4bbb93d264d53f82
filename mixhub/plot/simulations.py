"""Studies and advice."""

from collections.abc import Sequence

from mixhub.plot import style
from mixhub.plot.grids import TARGETS, across_settings, measures, scale_in_words
from mixhub.plot.request import Drawing, figure
from mixhub.plot.shown import Shown
from mixhub.results.grid import each_setting, grid_dims
from mixhub.results.view import NothingToShow

_HEADLINE_METRICS = (
    *("sensitivity", "fdr", "pair_sensitivity", "pair_fdr", "excess_error", "corr", "auc"),
    *("concordance", "bias", "rmse", "coverage", "power", "level", "mise"),
)
_SHARES = {
    of + rate
    for of in ("", "single_", "pair_")
    for rate in ("sensitivity", "specificity", "fdr", "fpr", "coverage", "power", "level")
}


@figure("summary", "a study")
def study(view: Shown, *, metrics: Sequence[str] | None = None) -> Drawing:
    """A study's measures by method, with two Monte Carlo errors either side. Those of a grid are
    drawn as by ``nested_loop``."""
    if grid_dims(view.result):
        yield from across_settings(view, metrics)
        return
    frame, shown = measures(view, metrics, _HEADLINE_METRICS)
    yield frame
    frame = frame.eval("lower = estimate - 2 * mcse").eval("upper = estimate + 2 * mcse")
    methods = list(frame["method"].unique())
    drawn, axes = style.panels(len(shown), 0.7 + 0.19 * len(methods), 4, sharey=True)
    for axis, metric in zip(axes, shown, strict=True):
        own = frame[frame["metric"] == metric]
        if metric in _SHARES:
            own = own.assign(lower=own["lower"].clip(lower=0), upper=own["upper"].clip(upper=1))
        style.intervals(axis, own, own["method"].map(methods.index), ms=3.5)
        if metric in TARGETS:
            axis.axvline(TARGETS[metric], color="0.6", lw=0.8, zorder=0)
        axis.set_xlabel(style.text(metric.replace("_", " ")))
        axis.locator_params("x", nbins=3)
    style.rows_of(axes[0], [view.name(method) for method in methods])
    _, only = next(each_setting(view.result))
    scale = scale_in_words([only.attrs["default_scale"]])
    style.title(
        drawn, f"Over replicates, with two Monte Carlo errors. Effects are the mixture's {scale}"
    )
    yield drawn


@figure("roc", "a study of methods with index weights")
def roc(view: Shown) -> Drawing:
    """Selection by index weight as its threshold varies; the dot is a threshold of 0.05."""
    if dims := grid_dims(view.result):
        raise NothingToShow(f"This figure shows one setting of a study. Use .sel({dims[0]}=...).")
    frame = view.summary("roc")
    frame = frame.pivot(
        index=["method", "threshold"], columns="rate", values="estimate"
    ).reset_index()
    if not {"false_positive", "true_positive"} <= set(frame):
        raise NothingToShow("The curve needs both exposures that act and exposures that do not.")
    yield frame
    drawn, (axis,) = style.canvas(3.6)
    groups = frame.groupby("method", sort=False)
    for position, (_, own) in enumerate(groups):
        usual, look = own[own["threshold"].round(6) == 0.05], style.line_look(position)
        axis.plot(own["false_positive"], own["true_positive"], **look)
        axis.plot(usual["false_positive"], usual["true_positive"], "o", color=look["color"])
    axis.set(xlabel="false positive rate", ylabel="true positive rate")
    style.legend(drawn, [view.name(str(method)) for method, _ in groups])
    style.title(drawn, "Selection by weight as the threshold varies; the dot is 0.05")
    yield drawn


@figure("benefit", "advise")
def advice(view: Shown) -> Drawing:
    """For each goal, how much each method finds and how often it errs, with two Monte Carlo
    errors either side."""
    frame = view.frame("benefit").rename(columns={"value": "benefit"})
    for name in "benefit_mcse", "error", "error_mcse", "trusted":
        frame = view.joined(frame, name, name)
    yield frame
    methods, groups = list(frame["method"].unique()), frame.groupby("goal", sort=False)
    drawn, axes = style.panels(groups.ngroups, 0.9 + 0.3 * len(methods), sharey=True, sharex=True)
    for axis, (goal, own) in zip(axes, groups, strict=True):
        at = own["method"].map(methods.index)
        axis.barh(at - 0.19, own["benefit"], 0.38, color=style.COLOURS[0])
        axis.barh(at + 0.19, own["error"], 0.38, color=style.COLOURS[1])
        for name, offset in ("benefit", -0.19), ("error", 0.19):
            margin = 2 * own[f"{name}_mcse"]
            axis.hlines(at + offset, own[name] - margin, own[name] + margin, color="black", lw=0.9)
        best = view.result["recommended"].sel(goal=goal).item() or "none"
        axis.set(title=style.text(f"{goal}: use {best}", 28), xlabel="share", xlim=(0, 1))
    style.rows_of(axes[0], [view.name(method) for method in methods])
    style.legend(drawn, ["found (sensitivity or power)", "wrong (FDR or intervals missing)"])
    style.title(drawn, "What each method finds and how often it errs, with two Monte Carlo errors")
    yield drawn
