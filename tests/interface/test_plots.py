import io
import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import mixhub as mh

ENDS = ["estimate", "lower", "upper"]
WITH_PAIRS = "_$m$<u>"


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=figure.dpi)
    return figure


def labels(axis):
    """The tick labels that are in view."""
    low, high = sorted(axis.get_view_interval())
    ticks = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=False)
    return [label for at, label in ticks if low <= at <= high]


def words(axis):
    return [label.get_text() for label in labels(axis)]


def collide(axis):
    boxes = [label.get_window_extent() for label in labels(axis)]
    return any(one.overlaps(other) for one, other in itertools.pairwise(boxes))


def changed(result, name, change):
    return result.assign({name: change(result[name])})


@pytest.fixture(scope="module")
def logged_fit(awkward_table, awkward):
    data = mh.load(awkward_table, outcome="<script>$y$", log_outcome=True, exposures=awkward)
    return mh.fit("qgcomp", data)


@pytest.fixture(scope="module")
def timed(awkward_table, awkward):
    data = mh.load(awkward_table, time="time", event="event", exposures=awkward[:2])
    return mh.compare(data, ["cox", "qgcomp"], time=[5, 10], splits=0, seed=1, workers=1)


@pytest.fixture(scope="module")
def study():
    return mh.study("roadmap/LM", ["glm", "qgcomp"], replicates=2, seed=1, workers=1)


@pytest.fixture(scope="module")
def wide():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 91)))
    table.columns = ["y", *(f"hs_pbde{k}_cadj_Log2" for k in range(90))]
    data = mh.load(table, outcome="y", exposures="hs*")
    return mh.compare(data, ["glm"], splits=0, workers=1, estimands=["curve"])


@pytest.mark.parametrize("name", ["curves", "single", "correlations"])
def test_exposures_may_be_one_name_and_a_typo_is_refused(comparison, name):
    plot = getattr(mh.plot, name)
    one = plot(comparison, exposures="µg/L", numbers=True)
    assert set(one.get("exposure", one.index)) == {"µg/L"}
    assert isinstance(plot(comparison, exposures="µg/L"), Figure)
    with pytest.raises(mh.MixhubError, match=r"no exposure 'A:B'. Did you mean 'a:b'"):
        plot(comparison, exposures=["µg/L", "A:B"], numbers=True)
    with pytest.raises(mh.MixhubError, match=r"at least one exposure. Choose from: <b>"):
        plot(comparison, exposures=[])


def test_metrics_may_be_one_name_and_a_typo_is_refused(comparison, study):
    for plot, result, metric in (
        (mh.plot.performance, comparison, "corr"),
        (mh.plot.study, study, "coverage"),
    ):
        assert set(plot(result, metrics=metric, numbers=True)["metric"]) == {metric}
        with pytest.raises(mh.MixhubError, match=f"Did you mean '{metric}'"):
            plot(result, metrics=[metric, metric.upper()])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"methods": ["GLM"]}, "no method 'GLM'. Did you mean 'glm'"),
        ({"methods": []}, "at least one method"),
        ({"method": "glm"}, "no option 'method'. Did you mean 'methods'"),
        ({"scale": "log"}, "Choose from: percent, difference, ratio"),
        ({"scale": ["ratio"]}, "one scale"),
        ({"time": 3}, "This result has none"),
    ],
)
def test_a_bad_option_is_named(comparison, options, said):
    with pytest.raises(mh.MixhubError, match=said):
        mh.plot.mixture(comparison, **options)


def test_a_time_that_the_result_lacks_is_refused(timed):
    for result in timed, timed.sel(time=10):
        with pytest.raises(mh.MixhubError, match=r"no time 7. Choose from: (5, )?10"):
            mh.plot.mixture(result, time=7)
    with pytest.raises(mh.MixhubError, match="Name one time"):
        mh.plot.single(timed, time=[5, 10])


EFFECTS = {"mixture", "single", "curves", "mixture_curve"}
DRAWS = {
    "effects": EFFECTS,
    "summary": {"weights"},
    "picked": {*EFFECTS, "survival", "correlations", "flow"},
    "timed": {*EFFECTS, "survival", "correlations", "flow", "weights"},
    "study": {"study", "roc", "zipper"},
    "wide": {"curves", "correlations", "flow"},
    "table": set(),
}


@pytest.mark.parametrize("kind", DRAWS)
def test_a_result_has_its_own_figures_and_is_refused_the_rest(kind, logged_fit, timed, study, wide):
    result = {
        "effects": logged_fit.effects(),
        "summary": logged_fit.summary(),
        "picked": timed.sel(model="cox"),
        "timed": timed,
        "study": study,
        "wide": wide,
        "table": pd.DataFrame(),
    }[kind]
    for name in mh.plot.__all__:
        if name in DRAWS[kind]:
            assert isinstance(getattr(mh.plot, name)(result), Figure)
        else:
            with pytest.raises(mh.MixhubError, match=r"result|study"):
                getattr(mh.plot, name)(result)


def test_the_wrong_kind_of_result_is_told_what_it_can_draw(logged_fit):
    with pytest.raises(mh.MixhubError, match=r"fit's effects\(\). .* instead: weights\.$"):
        mh.plot.curves(logged_fit.summary())


@pytest.mark.parametrize(
    "name", ["mixture", "single", "groups", "by_level", "mixture_curve", "pairs"]
)
def test_effects_on_a_logged_outcome_are_percent_changes(comparison, name):
    plot = getattr(mh.plot, name)
    percent, logs = (
        plot(comparison, numbers=True),
        plot(comparison, scale="difference", numbers=True),
    )
    assert set(percent["scale"]) == {"percent"} and set(logs["scale"]) == {"difference"}
    np.testing.assert_allclose(percent[ENDS], 100 * np.expm1(logs[ENDS]), atol=1e-10)


@pytest.mark.parametrize(
    ("scale", "label", "no_effect"),
    [(None, "percent change", 0), ("ratio", "ratio", 1), ("difference", "difference in log", 0)],
)
def test_the_numbers_are_those_drawn(comparison, logged_fit, scale, label, no_effect):
    for result in comparison.sel(model=["glm"]), logged_fit.effects():
        (row,) = mh.plot.mixture(result, scale=scale, numbers=True)[ENDS].to_numpy()
        (axis,) = mh.plot.mixture(result, scale=scale).axes
        ((interval,),) = filter(len, (each.get_segments() for each in axis.collections))
        point, null = (line.get_xdata()[0] for line in axis.lines if len(line.get_xdata()))
        np.testing.assert_allclose([point, *interval[:, 0]], row)
        assert null == no_effect and axis.get_xlabel().lower().startswith(label)


@pytest.mark.parametrize("scale", ["percent", "ratio"])
def test_the_numbers_beside_a_forest_are_on_the_scale_of_its_axis(comparison, scale):
    options = {"scale": scale, "methods": "glm"}
    expected = mh.plot.by_level(comparison, numbers=True, **options)["estimate"]
    written = [text.get_text() for text in mh.plot.by_level(comparison, **options).axes[2].texts]
    printed = [float(text.split()[0].rstrip("%")) for text in written if ", " in text]
    np.testing.assert_allclose(printed, expected, atol=0.05)


def test_a_figure_of_windows_keeps_every_method_and_says_if_it_drops_exposures():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 15))).add_prefix("x")
    windows = {f"c{k}": [f"x{2 * k}", f"x{2 * k + 1}"] for k in range(7)}
    data = mh.load(table, outcome="x14", windows=windows)
    methods = [mh.method("glm", label=label) for label in "abcd"]
    figure = mh.plot.lags(mh.compare(data, methods, splits=0, workers=1))
    assert len(figure.axes) == 24 and "(6 of the 7 exposures)" in figure.caption


def test_a_scale_picked_beforehand_keeps_its_name(timed):
    numbers = mh.plot.mixture(timed.sel(scale="hazard_ratio"), numbers=True)
    assert set(numbers["scale"]) == {"hazard_ratio"}


def test_only_a_logged_outcome_has_a_percent_change(timed):
    with pytest.raises(mh.MixhubError, match=r"logged outcome. Choose from: hazard_ratio"):
        mh.plot.mixture(timed, scale="percent")


def test_curves_of_a_logged_outcome_are_in_its_own_units(comparison):
    usual = mh.plot.curves(comparison, numbers=True)
    logs = mh.plot.curves(comparison, scale="difference", numbers=True)
    np.testing.assert_allclose(usual[ENDS], np.exp(logs[ENDS]))
    assert usual["scale"][0].startswith("geometric mean") and logs["scale"][0].startswith("log ")


@pytest.mark.parametrize("power", [0.002, 0.05, 0.3, 1, 3, 10, 40, -1])
def test_a_ratio_axis_has_a_tick_at_one_and_room_for_the_others(comparison, power):
    result = changed(comparison, "mixture", lambda ratio: ratio**power)
    (axis,) = drawn(mh.plot.mixture(result, scale="ratio")).axes
    assert "1" in words(axis.xaxis) and len(words(axis.xaxis)) >= 3 and not collide(axis.xaxis)


def test_a_ratio_over_two_decades_has_ticks_between_them(timed):
    curve = timed["mixture_curve"].sel(scale="hazard_ratio", stat="lower")
    result = changed(
        timed, "mixture_curve", lambda r: abs(r) ** (np.log(0.04) / np.log(curve.min()))
    )
    axis = drawn(mh.plot.mixture_curve(result)).axes[0].yaxis
    assert "1" in words(axis) and len(words(axis)) >= 4 and not collide(axis)


@pytest.mark.parametrize("unit", [1e-4, 1, 2e4, 1e7])
def test_exposure_labels_stay_apart_in_any_unit(comparison, unit):
    result = changed(comparison, "exposure_value", lambda value: unit * value)
    for axis in drawn(mh.plot.curves(result, methods="glm")).axes:
        assert len(labels(axis.xaxis)) >= 2 and not collide(axis.xaxis)


def test_each_methods_curve_has_its_own_band(comparison):
    options = {"exposures": "a:b", "methods": ["qgcomp", "glm", WITH_PAIRS]}
    numbers = mh.plot.curves(comparison, numbers=True, **options).groupby("method", sort=False)
    for axis, (_, own) in zip(mh.plot.curves(comparison, **options).axes, numbers, strict=True):
        (band,) = axis.collections
        assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(own["upper"].max())
    two = mh.plot.curves(comparison, exposures="a:b", methods=["qgcomp", "glm"])
    assert len(two.axes[0].collections) == 2


@pytest.mark.parametrize("scale", ["percent", "ratio", "difference"])
def test_negligible_interactions_are_pale_and_large_ones_are_not(comparison, scale):
    def deepest(factor):
        logs = factor * comparison["interaction"].sel(scale="difference")
        result = changed(
            comparison, "interaction", lambda a: np.exp(logs).where(a.scale == "ratio", logs)
        )
        (image,) = mh.plot.pairs(result, scale=scale).axes[0].images
        return abs(2 * image.norm(image.get_array()) - 1).max()

    assert deepest(0.001) < 0.01
    assert deepest(30) == pytest.approx(1)


def test_selected_pairs_are_dotted_and_counted(comparison):
    def panel(selected):
        flags = comparison["interaction"].isel(scale=0, stat=0, drop=True) * 0 + selected
        return mh.plot.pairs(comparison.assign(pair_selected=flags)).axes[0]

    assert panel(0).get_title().endswith("no pair selected")
    axis = panel((comparison["first"] == "=1+1") & (comparison["second"] == "µg/L"))
    ((column, row),) = axis.lines[0].get_xydata().astype(int)
    assert (words(axis.xaxis)[column], words(axis.yaxis)[row]) == ("=1+1", "µg/L")
    assert axis.get_title().endswith("1 pair selected")


def test_ninety_correlated_exposures_are_legible_at_the_width_of_a_page(wide):
    figure = drawn(mh.plot.correlations(wide))
    axis = figure.axes[0]
    assert [label.split()[0] for label in words(axis.yaxis)] == list(wide.indexes["exposure"])
    assert min(label.get_fontsize() for label in labels(axis.yaxis)) >= 8
    assert figure.get_figwidth() <= 7.5 and not collide(axis.yaxis) and not collide(axis.xaxis)


def test_the_mixture_figure_has_a_labelled_row_for_each_time(timed):
    expected = timed["mixture"].sel(scale="survival_difference", stat="estimate")
    (axis,) = mh.plot.mixture(timed, scale="survival_difference").axes
    names = ["cox", "qgcomp (ranks)"]
    assert words(axis.yaxis) == [f"{name}, time {time}" for name in names for time in (5, 10)]
    points = np.vstack([line.get_xydata() for line in axis.lines if line.get_marker() == "o"])
    np.testing.assert_allclose(points, np.c_[expected.values.ravel(), range(4)])
    assert mh.plot.mixture(timed, numbers=True)["time"].tolist() == [5, 10, 5, 10]
    (axis,) = mh.plot.mixture(timed, time=10).axes
    assert words(axis.yaxis) == names and axis.get_xlabel() == "Hazard ratio (95% CI)"
    (axis,) = mh.plot.mixture(timed, time=10, scale="survival_difference").axes
    assert "at time 10" in axis.get_xlabel()


def test_only_figures_that_hold_other_exposures_say_so(comparison, timed):
    def says_so(figure):
        return "other exposures" in " ".join(figure.get_suptitle().split())

    together = mh.plot.mixture, mh.plot.mixture_curve, mh.plot.by_level
    assert not any(says_so(plot(comparison)) for plot in together)
    assert not says_so(mh.plot.survival(timed))
    assert says_so(mh.plot.single(comparison)) and says_so(mh.plot.curves(comparison))


def test_sensitivity_analyses_are_not_drawn_on_top_of_each_other(logged_fit):
    result = mh.sensitivity(logged_fit.data, ["glm"], seed=1, workers=1)
    assert "mixture" in mh.tidy(result)
    for plot in mh.plot.mixture, mh.plot.single:
        with pytest.raises(mh.MixhubError, match="sensitivity analyses has no figures"):
            plot(result)
