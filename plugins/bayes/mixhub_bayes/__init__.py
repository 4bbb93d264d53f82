"""Bayesian index and shrinkage models, sampled by Hamiltonian Monte Carlo."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs

from mixhub import OUTCOMES, MethodSpec, Reference, hookimpl, options

if TYPE_CHECKING:
    import xarray as xr

    from mixhub import Context, MixtureData

    from ._model import PosteriorModel


@attrs.frozen(kw_only=True)
class SamplerConfig:
    """The options that every method of the family takes."""

    threshold: float = options.number(0.9, above=0, below=1)
    interval: str = options.one_of("debiased", "posterior")
    chains: int = options.whole(4, 1, 64)
    iterations: int | None = options.whole(None, 20, 100_000)
    target_accept: float = options.number(0.9, least=0.5, below=1)


@attrs.frozen(kw_only=True)
class BayesWqsConfig(SamplerConfig):
    """Options of ``bayes_wqs``.

    quantiles: how many levels each exposure is cut into.
    concentration: of the weights' Dirichlet prior. 1 is flat; more favours equal weights.
    slope: "free" learns it from the regression with a free coefficient for each exposure. "joint"
        samples it with the weights, as published, which overstates it if few exposures act.
    threshold: an exposure is selected if its weight is at least its equal share, and its index's
        credible interval of this level excludes zero.
    interval: "debiased", which covers whatever the weights are, or "posterior".
    chains: how many; they run in parallel.
    iterations: a fixed number to keep per chain. By default 1,000, and more if they are needed.
    target_accept: the sampler's acceptance rate. It is raised if there are divergences.
    """

    quantiles: int = options.whole(4, 2, 100)
    concentration: float = options.number(1.0, least=0.1, most=1000)
    slope: str = options.one_of("free", "joint")


@attrs.frozen(kw_only=True)
class HorseshoeConfig(SamplerConfig):
    """Options of ``horseshoe``.

    pairs: add the product of each pair of exposures.
    active_share: a prior guess at the share of exposures that matter. For pairs it is squared.
    slab_scale: the prior standard deviation of a large effect, per standard deviation of its
        term, on the link scale or in standard deviations of a continuous outcome.
    threshold: a term is selected if its credible interval of this level excludes zero.
    interval: "debiased", which covers whatever the effects are, or "posterior".
    chains: how many; they run in parallel.
    iterations: a fixed number to keep per chain. By default 1,000, and more if they are needed.
    target_accept: the sampler's acceptance rate. It is raised if there are divergences.
    """

    pairs: bool = False
    active_share: float = options.number(0.25, above=0, below=1)
    slab_scale: float = options.number(2.0, above=0, most=100)


@hookimpl
def mixhub_methods() -> list[MethodSpec]:
    shared = {"weights", "person_time", "entry", "baseline_strata", "select", "draws", "shrinks"}
    return [
        MethodSpec(
            "bayes_wqs",
            OUTCOMES,
            BayesWqsConfig,
            capabilities=shared | {"ranks"},
            family="bayes",
            description="Bayesian weighted quantile sums, with one index per chemical group",
            references=[
                Reference(
                    "Colicino et al.",
                    2020,
                    "Environ Epidemiol",
                    "10.1097/EE9.0000000000000092",
                    title="Per- and poly-fluoroalkyl substances and bone mineral density: "
                    "results from the Bayesian weighted quantile sum regression",
                ),
                Reference("Wheeler et al.", 2019, "", "10.1016/j.sste.2019.100286"),
            ],
        ),
        MethodSpec(
            "horseshoe",
            OUTCOMES,
            HorseshoeConfig,
            capabilities=shared,
            family="bayes",
            assumes="linear",
            description="Regularised horseshoe regression on exposures and, optionally, pairs",
            references=Reference(
                "Piironen and Vehtari",
                2017,
                "Electron J Stat 11(2):5018-5051",
                "10.1214/17-EJS1337SI",
                title="Sparsity information and regularization in the horseshoe and other "
                "shrinkage priors",
            ),
        ),
    ]


@hookimpl
def mixhub_fit(method: str, data: MixtureData, config: Any, context: Context) -> PosteriorModel:
    # Late, so that listing methods does not load numba.
    from ._horseshoe import fit_horseshoe
    from ._wqs import fit_bayes_wqs

    return (fit_horseshoe if method == "horseshoe" else fit_bayes_wqs)(data, config, context)


@hookimpl
def mixhub_select(model: PosteriorModel, data: MixtureData, config: SamplerConfig) -> xr.Dataset:
    return model.select(data, config.threshold)
