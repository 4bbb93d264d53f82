"""The options of the penalised methods."""

import inspect
from typing import Any, TypeVar

import attrs

from mixhub import options

MAX_PENALTIES = 1000
Options = TypeVar("Options", bound=type)


def _candidates(given: Any, name: str, most: float) -> tuple[float, ...]:
    """The distinct values, descending, so that the sparsest model comes first."""
    values = options.numbers(given, name, least=0, most=most)
    if not 1 <= len(values) <= MAX_PENALTIES:
        raise ValueError(f"{name} must be one number, or a list of up to {MAX_PENALTIES:,}.")
    return tuple(sorted(set(values), reverse=True))


def _penalties(given: Any) -> tuple[float, ...] | None:
    return None if given is None else _candidates(given, "penalty", 1e100)


def _alphas(given: Any) -> tuple[float, ...]:
    return _candidates(given, "alpha", 1)


@attrs.frozen(kw_only=True)
class LassoOptions:
    """penalty: a fixed lambda, or a list to cross-validate; by default an automatic grid.
    rule: "min" for the least cross-validated deviance, "1se" for the largest penalty within one
        standard error of it.
    folds: how many, or a label for each row.
    n_penalties: the length of the automatic grid.
    penalty_ratio: its smallest penalty over its largest; by default 0.0001 (0.001 for the group
        lasso), or 0.01 when terms outnumber rows.
    standardize: penalise coefficients per standard deviation, so that units do not matter.
    center: centre exposures before forming products, so that a logged one's unit does not matter.
    covariate_pairs: true, or a list of covariates, adds penalised exposure-by-covariate products.
    ties: "efron" or "breslow", for survival outcomes.
    tolerance: along the path, steps that change the deviance by less than this (per 500 rows, in
        larger data) are not taken. The chosen fit is always solved to rounding error.
    """

    penalty: tuple[float, ...] | None = attrs.field(default=None, converter=_penalties)
    rule: str = options.one_of("min", "1se")
    folds: int | tuple[Any, ...] = options.folds(10)
    n_penalties: int = options.whole(100, 2, MAX_PENALTIES)
    penalty_ratio: float | None = options.number(None, above=0, below=1)
    standardize: bool = True
    center: bool = True
    covariate_pairs: bool | tuple[str, ...] = options.covariates()
    ties: str = options.ties()
    tolerance: float = options.number(5e-6, least=1e-16, most=1e-2)


def _with_shared_options(config: Options) -> Options:
    config.__doc__ = "\n".join(inspect.getdoc(each) or "" for each in (config, LassoOptions))
    return config


@_with_shared_options
@attrs.frozen(kw_only=True)
class EnetOptions(LassoOptions):
    """alpha: the lasso's share of the penalty, from 0 (ridge) to 1, or a list to cross-validate."""

    alpha: tuple[float, ...] = attrs.field(default=(0.5,), converter=_alphas)


@_with_shared_options
@attrs.frozen(kw_only=True)
class AdaptiveOptions(LassoOptions):
    """pilot_penalty: the lambda of the ridge fit that sets each term's weight; by default
        cross-validated.
    pilot_per_fold: refit that pilot in each fold. False lets it see the held-out rows, as is
        usual with glmnet.
    """

    pilot_penalty: float | None = options.number(None, above=0)
    pilot_per_fold: bool = True


@_with_shared_options
@attrs.frozen(kw_only=True)
class GroupOptions(LassoOptions):
    """correlation: if the data declare no groups, exposures are clustered (average linkage) while
    their mean absolute correlation is at least this.
    """

    correlation: float = options.number(0.5, least=0, most=1)
