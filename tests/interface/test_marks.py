"""What a plugin adds to a report without any change to core."""

import base64
import html
import re
import types

import numpy as np
import pytest
import xarray as xr

import mixhub as mh
from helpers import extremes, fit_lines, plugin
from mixhub.cli import summaries
from mixhub.reporting import findings
from mixhub.reporting.comparison import sections
from mixhub.results.view import View

NAMES = ["x1", "x2"]
GRID = [[1.0, -2.0, 0.5], [3.0, 0.0, 4.0]]


def summary(method):
    grid = xr.DataArray(GRID, {"exposure": NAMES, "time": [1, 2, 3]}, ("exposure", "time"))
    path = xr.DataArray([3.0, 1.0, 2.0], {"step": [30, 10, 20]}, "step")
    return xr.Dataset(
        {
            "by_week": mh.shown(grid, "heatmap", "Effects by <week>"),
            "path": mh.shown(path, "curve", "The $search$"),
            "spread": mh.shown(grid.sum("time"), caption=f"Spread under {method}"),
        }
    )


def fit(method, data):
    line = fit_lines(data)
    members = {"link": line.link, "predict": line.predict, "summary": lambda: summary(method)}
    if method == "tail":
        members |= {"target": "quantile(0.9)", "predict": lambda rows: -line.predict(rows)}
    else:
        scale = "ratio" if method == "relative" else "difference"
        own = mh.Estimate("shift", 0.245, se=0.01, scale=scale, description="the effect of a shift")
        members["estimates"] = lambda: [own]
    return types.SimpleNamespace(**members)


@pytest.fixture(scope="module")
def result(glm_table, tmp_path_factory):
    """Pooled over imputations, saved, and opened where the plugin is not registered."""
    methods = ["robust", "relative", "tail"]
    estimand = mh.Estimand("extremes", ("exposure",), bool, extremes, description="5th to 95th")
    specs = [mh.MethodSpec(name, "continuous", capabilities="shrinks") for name in methods]
    marking = plugin(methods=lambda: specs, fit=fit, estimands=lambda: [estimand])
    registry = mh.Registry()
    registry.register(marking, "marking")
    table = glm_table.assign(x1=glm_table["x1"].mask(glm_table.index % 20 == 0))
    data = mh.load(table, outcome="y", exposures=NAMES, missing="impute_exposures", imputations=2)
    options = {"splits": 0, "seed": 1, "workers": 1, "estimands": ["mixture", "extremes"]}
    path = tmp_path_factory.mktemp("marks") / "result.nc"
    mh.save(mh.compare(data, [*methods, "glm"], registry=registry, **options), path)
    return mh.open(path)


def test_a_plugins_estimand_and_figures_are_in_the_report(result, tmp_path):
    mh.report(result.sel(model=["robust", "glm"]), tmp_path / "report.html")
    source = (tmp_path / "report.html").read_text("utf-8")
    figures = {
        html.unescape(alt): base64.b64decode(image).decode()
        for image, alt in re.findall(r'base64,([^"]+)" alt="([^"]*)"', source)
    }
    assert "<image" in figures["Effects by <week>. Method: robust."]
    assert "The $search$. Method: robust." in figures
    assert "robust: Spread under robust" in source and "Spread under tail" not in source
    lower = result["extremes"].sel(model="glm", exposure="x1", stat="lower").item()
    assert f"({lower:.2f}," in source.partition("5th to 95th: the difference in y")[2]


def test_marked_figures_draw_the_methods_numbers(result):
    (axis,) = mh.plot.marked(result, "path", methods="robust").axes
    np.testing.assert_array_equal(axis.lines[0].get_xydata(), [[10, 1], [20, 2], [30, 3]])
    (image,) = mh.plot.marked(result, "by_week", methods="robust").axes[0].images
    np.testing.assert_array_equal(image.get_array(), GRID)
    with pytest.raises(mh.MixhubError, match="Did you mean 'path'"):
        mh.plot.marked(result, "paths")


def test_own_estimates_lead_each_on_its_scale(result, capsys):
    first, second, headline, *_ = next(sections(result)).parts
    said = "robust estimates the effect of a shift (difference): 0.245 (95% CI 0.225 to 0.265)"
    assert first == f"{said}."
    assert "(ratio): 0.245 (95% CI 0.240 to 0.250)" in second
    assert "by glm" in headline and "robust" not in headline
    summaries.print_comparison(result)
    assert capsys.readouterr().out.strip().startswith(said)
    assert mh.tidy(result)["shift"][["method", "scale"]].values.tolist() == [
        ["robust", "difference"]
    ]


def test_a_quantile_is_named_and_never_counted_as_a_mean(result, capsys):
    pair = result.sel(model=["tail", "glm"])
    (headline,) = findings.mixture_finding([View.of(pair)])
    assert "by glm" in headline and "tail" not in headline
    assert "by tail (0.9 quantile)" in findings.mixture_finding([View.of(pair, methods="tail")])[0]
    assert any("not on the mean" in caution for caution in findings.cautions(View.of(pair)))
    summaries.print_comparison(pair)
    assert "tail (0.9 quantile)" in capsys.readouterr().out
    assert mh.plot.mixture(pair).axes[0].get_yticklabels()[0].get_text() == "tail (0.9 quantile)"
    assert mh.tidy(pair)["mixture"]["target"].tolist() == ["quantile(0.9)", "mean"]


@pytest.mark.parametrize("target", ["mean", None])
def test_an_own_mixture_effect_leads_on_whatever_scale_it_has(glm_table, target):
    def registered(scale):
        def fit(data):
            own = mh.Estimate("mixture", 0.245, se=0.01, scale=scale)
            nuisance = {"link": "logit", "predict": lambda rows: rows.exposures[:, 0]}
            return types.SimpleNamespace(target=target, estimates=lambda: [own], **nuisance)

        spec = mh.MethodSpec("robust", "binary", capabilities="shrinks")
        hooks = {"mixhub_methods": mh.hookimpl(lambda: [spec]), "mixhub_fit": mh.hookimpl(fit)}
        registry = mh.Registry()
        registry.register(types.SimpleNamespace(**hooks), "robust")
        return registry

    data = mh.load(glm_table, outcome="yb", exposures=NAMES)
    result = mh.compare(data, "robust", splits=1, workers=1, registry=registered("difference"))
    opening, *_ = sections(result)
    assert opening.parts[0] == (
        "robust estimates the mixture's effect (difference in risk of yb): 0.245 (95% CI "
        "0.225 to 0.265)."
    )
    if target:
        with pytest.raises(mh.MixhubError, match="one of these scales: odds_ratio"):
            mh.fit("robust", data, registry=registered("hazard_ratio")).effects()
