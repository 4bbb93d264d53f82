"""Regression: generalised linear, additive, mixed and Cox models, and one exposure at a time."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mixhub import OUTCOMES, MethodSpec, Reference, hookimpl

from . import _accounts, _options

if TYPE_CHECKING:
    import xarray as xr

    from mixhub import Baseline, Context, MixtureData, Rows, SurvivalCurves
    from mixhub.numerics import Array

_GLM = ("continuous", "binary", "count")
_SHARED = {"weights", "entry", "baseline_strata"}
_CORRELATED = {"weights", "gradient", "needs_clusters"}
_NELDER = Reference(
    "Nelder and Wedderburn",
    1972,
    "J R Stat Soc A 135(3):370-384",
    "10.2307/2344614",
    title="Generalized linear models",
)
_COX = Reference(
    "Cox",
    1972,
    "J R Stat Soc B 34(2):187-202",
    "10.1111/j.2517-6161.1972.tb00899.x",
    title="Regression models and life-tables",
)
_MAYER = Reference(
    "Mayer et al.",
    2025,
    "Curr Environ Health Rep",
    "10.1007/s40572-025-00500-y",
    title="Comparison of methods for analyzing environmental mixtures effects on survival outcomes",
)


def _spec(name: str, outcomes: Any, config: type, *capabilities: str, **about: Any) -> MethodSpec:
    every = _SHARED | set(capabilities)
    if "count" in outcomes:
        every.add("person_time")
    if "survival" in outcomes:
        every.add("proportional")
    return MethodSpec(name, outcomes, config, capabilities=every, family="regression", **about)


@hookimpl
def mixhub_methods() -> list[MethodSpec]:
    return [
        _spec(
            "glm",
            (*_GLM, "ordinal", "multinomial"),
            _options.GlmConfig,
            "gradient",
            assumes="linear",
            description="Linear, logistic, Poisson or categorical regression on all exposures",
            references=_NELDER,
            account=_accounts.joint,
            default=True,
            resamples=1000,
        ),
        _spec(
            "glm_mi",
            (*_GLM, "ordinal"),
            _options.GlmPairsConfig,
            "gradient",
            assumes="linear",
            description="Linear, logistic or Poisson regression with all pairwise products",
            references=_NELDER,
            resamples=1000,
        ),
        _spec(
            "gam",
            (*OUTCOMES, "ordinal"),
            _options.GamConfig,
            "shrinks",
            assumes="any_shape",
            description="A penalised spline per exposure, with smoothness chosen by REML",
            account=_accounts.additive,
            references=Reference(
                "Wood",
                2011,
                "J R Stat Soc B 73(1):3-36",
                title="Fast stable restricted maximum likelihood and marginal likelihood "
                "estimation of semiparametric generalized linear models",
            ),
            default=True,
        ),
        _spec(
            "single_exposure",
            (*OUTCOMES, "ordinal", "multinomial"),
            _options.SingleExposureConfig,
            "select",
            "one_at_a_time",
            "windows",
            "gradient",
            description="One adjusted regression per exposure, with false discovery control",
            account=_accounts.separate,
            references=Reference(
                "Benjamini and Hochberg",
                1995,
                "J R Stat Soc B 57:289-300",
                title="Controlling the false discovery rate: a practical and powerful "
                "approach to multiple testing",
            ),
        ),
        MethodSpec(
            "negative_binomial",
            "count",
            _options.NegativeBinomialConfig,
            capabilities={"weights", "person_time", "gradient"},
            family="regression",
            assumes="linear",
            description="Negative binomial regression on all exposures, for overdispersed counts",
            references=Reference(
                "Lawless",
                1987,
                "Can J Stat 15(3):209-225",
                title="Negative binomial and mixed Poisson regression",
            ),
        ),
        MethodSpec(
            "zero_inflated",
            "count",
            _options.ZeroInflatedConfig,
            capabilities={"person_time", "gradient"},
            family="regression",
            assumes="linear",
            description="A regression for counts, mixed with a logistic one for extra zeros",
            references=Reference(
                "Lambert",
                1992,
                "Technometrics 34(1):1-14",
                "10.2307/1269547",
                title="Zero-inflated Poisson regression, with an application to defects in "
                "manufacturing",
            ),
        ),
        _spec(
            "cox",
            "survival",
            _options.CoxConfig,
            "gradient",
            assumes="linear",
            description="Proportional-hazards regression on all exposures",
            references=_COX,
            account=_accounts.joint,
            default=True,
            resamples=1000,
        ),
        _spec(
            "cox_mi",
            "survival",
            _options.CoxPairsConfig,
            "gradient",
            assumes="linear",
            description="Proportional-hazards regression with all pairwise products",
            references=[_COX, _MAYER],
            resamples=1000,
        ),
        _spec(
            "cox_spline",
            "survival",
            _options.CoxSplineConfig,
            "shrinks",
            assumes="any_shape",
            description="Cox regression with penalised splines and tensor-product pairs",
            references=[
                Reference(
                    "Wood et al.",
                    2016,
                    "J Am Stat Assoc 111:1548-1575",
                    title="Smoothing parameter and model selection for general smooth models",
                ),
                _MAYER,
            ],
        ),
        MethodSpec(
            "fine_gray",
            "survival",
            capabilities={"weights", "gradient", "competing", "proportional"},
            family="regression",
            assumes="linear",
            description="Regression of the cumulative incidence under competing risks",
            references=Reference(
                "Fine and Gray",
                1999,
                "J Am Stat Assoc 94(446):496-509",
                title="A proportional hazards model for the subdistribution of a competing risk",
            ),
        ),
        MethodSpec(
            "mixed",
            ("continuous", "binary"),
            _options.MixedConfig,
            capabilities=_CORRELATED,
            family="regression",
            assumes="linear",
            description="Linear or logistic mixed model, for repeated outcomes or sites",
            references=Reference(
                "Laird and Ware",
                1982,
                "Biometrics 38(4):963-974",
                title="Random-effects models for longitudinal data",
            ),
            account=_accounts.mixed,
        ),
        MethodSpec(
            "gee",
            _GLM,
            _options.GeeConfig,
            capabilities=_CORRELATED | {"person_time"},
            family="regression",
            assumes="linear",
            description="Generalised estimating equations, for repeated outcomes or sites",
            references=Reference(
                "Liang and Zeger",
                1986,
                "Biometrika 73(1):13-22",
                title="Longitudinal data analysis using generalized linear models",
            ),
            account=_accounts.gee,
        ),
    ]


@hookimpl
def mixhub_fit(method: str, data: MixtureData, config: Any, context: Context) -> Any:
    if method == "fine_gray":
        from ._fine_gray import fit_fine_gray

        return fit_fine_gray(data, intervals=context.intervals)
    if isinstance(config, _options.GamConfig):
        from ._gam import fit_gam

        return fit_gam(data, config, context.intervals)
    if isinstance(config, _options.SingleExposureConfig):
        from ._single_exposure import fit_single_exposure

        return fit_single_exposure(data, config, context.intervals)
    if isinstance(config, _options.NegativeBinomialConfig):
        from ._negative_binomial import fit_negative_binomial

        return fit_negative_binomial(data, config.robust, context.intervals)
    if isinstance(config, _options.ZeroInflatedConfig):
        from ._zero_inflated import fit_zero_inflated

        return fit_zero_inflated(data, config)
    if isinstance(config, _options.MixedConfig):
        from ._mixed import fit_mixed

        return fit_mixed(data, config, context.intervals)
    if isinstance(config, _options.GeeConfig):
        from ._gee import fit_gee

        return fit_gee(data, config, context.intervals)
    from ._linear import fit_linear

    return fit_linear(
        data, config, paired=method in ("glm_mi", "cox_mi"), intervals=context.intervals
    )


@hookimpl
def mixhub_select(model: Any, data: MixtureData, config: Any) -> xr.Dataset:
    from ._single_exposure import select

    return select(model, data, config.fdr)


@hookimpl
def mixhub_survival_estimand(
    method: str, model: Any, rows: Rows, times: Array, baseline: Baseline
) -> SurvivalCurves:
    if method == "fine_gray":
        return model.survival(rows, times, baseline.directions)
    from mixhub import default_survival_estimand

    return default_survival_estimand(model, rows, times, baseline)
