"""Tree ensembles: Bayesian additive regression trees and the random forest."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs

from mixhub import MethodSpec, Reference, Unidentified, hookimpl, options

if TYPE_CHECKING:
    import xarray as xr

    from mixhub import Context, MixtureData, Rows
    from mixhub.numerics import Array

    from ._bart import BartModel
    from ._forest import ForestModel


@attrs.frozen
class BartConfig:
    """Options of ``bart``.

    trees: the number of trees in the sum. By default 200, or one for every 25 rows or cases if
        that is more, up to 1,000. Where only predictions are needed, 200.
    chains: by default 4, or 1 where only predictions are needed.
    iterations: a fixed number of sweeps over the trees in each chain, after burn_in more. By
        default 750, and up to 3,000 if the chains have not converged.
    draws: how many of a chain's sweeps are kept, evenly spaced; more if it is extended.
    link: "logit" or "probit", for binary and survival outcomes. The probit takes no weights.
    sparse: fit under the sparsity prior. Selection uses it either way.
    prior_inclusion: under that prior, each exposure's probability of being used. By default
        0.25, or 5 / exposures if that is less.
    shrinkage: Chipman's k; larger values shrink the leaves more. By default it is learned, from 2
        upwards, if the exposures have lines, and otherwise 2.
    base, power: a node at depth d splits with probability base / (1 + d) ** power.
    cuts: candidate cut points per column.
    cut_spacing: "normal", which is even in normal scores; "quantile"; or "even" over the range,
        as in R.
    linear_covariates: give covariates and time an unshrunken linear part beside the trees. If
        false they enter through the trees alone, as in R.
    linear_exposures: give the exposures lines and slight bends too, so that the trees carry only
        what those miss. It needs linear_covariates, no sparse, and 10 rows or cases an exposure.
    """

    trees: int | None = options.whole(None, 1, 2_000)
    chains: int | None = options.whole(None, 1, 64)
    iterations: int | None = options.whole(None, 8, 10**7)
    burn_in: int = options.whole(250, 1, 10**7)
    draws: int = options.whole(250, 8, 10_000)
    link: str = options.one_of("logit", "probit")
    sparse: bool = False
    prior_inclusion: float | None = options.number(None, least=1e-4, most=0.9)
    shrinkage: float | None = options.number(None, least=0.5, most=100)
    base: float = options.number(0.95, above=0, below=1)
    power: float = options.number(2.0, least=0, most=50)
    cuts: int = options.whole(100, 1, 255)
    cut_spacing: str = options.one_of("normal", "quantile", "even")
    linear_covariates: bool = True
    linear_exposures: bool = True


@attrs.frozen
class ForestConfig:
    """Options of ``forest``.

    trees: the number of trees.
    candidates: the columns tried at each split (mtry). By default a third of them, or their
        square root for a binary or survival outcome.
    node_size: a node with this many distinct rows or fewer is not split. By default 5, or for a
        binary or survival outcome the rows that hold the square root of the number of events.
    adjust: regress the covariates out first, and permute exposures given them. If false they
        compete with the exposures, as in randomForest.
    selection: "two_means" selects the upper of two clusters of importance; "tested" also asks
        that an importance be significantly above zero.
    """

    trees: int = options.whole(500, 1, 20_000)
    candidates: int | None = options.whole(None, 1, 10**6)
    node_size: int | None = options.whole(None, 1, 10**9)
    adjust: bool = True
    selection: str = options.one_of("tested", "two_means")


@hookimpl
def mixhub_methods() -> list[MethodSpec]:
    outcomes = frozenset({"continuous", "binary"})
    return [
        MethodSpec(
            "bart",
            outcomes,
            BartConfig,
            capabilities=frozenset({"weights", "select", "draws", "shrinks"}),
            family="trees",
            assumes="any_shape",
            description="Bayesian additive regression trees",
            references=Reference(
                "Chipman et al.",
                2010,
                "Ann Appl Stat 4(1):266-298",
                "10.1214/09-AOAS285",
                title="BART: Bayesian additive regression trees",
            ),
        ),
        MethodSpec(
            "forest",
            outcomes,
            ForestConfig,
            capabilities=frozenset({"weights", "select", "shrinks"}),
            family="trees",
            description="Random forest with permutation importance",
            references=Reference("Breiman", 2001, "Mach Learn 45:5-32", title="Random forests"),
        ),
    ]


@hookimpl
def mixhub_fit(
    data: MixtureData, config: BartConfig | ForestConfig, context: Context
) -> BartModel | ForestModel:
    if data.outcome.min() == data.outcome.max():
        raise Unidentified(f"{data.outcome_name!r} has one value in these rows.")
    if isinstance(config, BartConfig):
        from ._bart import fit_bart

        return fit_bart(data, config, context)
    from ._forest import fit_forest

    return fit_forest(data, config, context)


@hookimpl
def mixhub_select(model: BartModel | ForestModel, data: MixtureData) -> xr.Dataset:
    return model.select(data)


@hookimpl
def mixhub_score(model: BartModel | ForestModel, data: MixtureData, rows: Rows, part: str) -> Array:
    from mixhub import default_score

    if hasattr(model, "score"):
        return model.score(data, rows, part)
    return default_score(model, data, rows, part)
