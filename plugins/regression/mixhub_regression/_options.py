"""The options of the regression methods."""

from typing import Any

import attrs

from mixhub import options

# The percentiles at which Harrell (2015, section 2.4.6) puts each number of knots.
KNOTS = {
    3: (0.1, 0.5, 0.9),
    4: (0.05, 0.35, 0.65, 0.95),
    5: (0.05, 0.275, 0.5, 0.725, 0.95),
    6: (0.05, 0.23, 0.41, 0.59, 0.77, 0.95),
    7: (0.025, 0.1833, 0.3417, 0.5, 0.6583, 0.8167, 0.975),
}


def _pairs(value: Any) -> bool | tuple[tuple[str, str], ...]:
    def is_pair(pair: Any) -> bool:
        named = isinstance(pair, list | tuple) and all(isinstance(name, str) for name in pair)
        return named and len(set(pair)) == len(pair) == 2

    if isinstance(value, bool):
        return value
    if not isinstance(value, list | tuple) or not all(map(is_pair, value)):
        raise ValueError("pairs must be true, false or a list such as [['lead', 'cadmium']].")
    return tuple((first, second) for first, second in value)


def _penalty(given: Any) -> tuple[float, ...] | None:
    return None if given is None else options.numbers(given, "penalty", least=0, most=1e100)


@attrs.frozen(kw_only=True)
class GlmConfig:
    """robust: without weights or clusters, whether errors are a sandwich. By default they are if
    counts are overdispersed or variances unequal.
    """

    robust: bool | None = None


@attrs.frozen(kw_only=True)
class GlmPairsConfig(GlmConfig):
    """robust: without weights or clusters, whether errors are a sandwich. By default they are if
        counts are overdispersed or variances unequal.
    covariate_pairs: also multiply each exposure by every covariate (true) or by those listed.
    """

    covariate_pairs: bool | tuple[str, ...] = options.covariates()


@attrs.frozen(kw_only=True)
class NegativeBinomialConfig:
    """robust: without weights or clusters, whether errors are a sandwich. By default they are if
    the counts' variance is not as the model has it.
    """

    robust: bool | None = None


@attrs.frozen(kw_only=True)
class ZeroInflatedConfig:
    """distribution: of the counts apart from the extra zeros, poisson or negative_binomial.
    inflation: what the chance of an extra zero depends on: all (the exposures and covariates),
        covariates, or nothing.
    robust: without clusters, whether errors are a sandwich. By default they are if the counts
        vary more than the model allows.
    """

    distribution: str = options.one_of("poisson", "negative_binomial")
    inflation: str = options.one_of("all", "covariates", "nothing")
    robust: bool | None = None


@attrs.frozen(kw_only=True)
class CoxConfig:
    """robust: use sandwich errors even without weights or clusters.
    ties: the rule for tied event times, efron or breslow.
    time_transform: the function of time in the proportional-hazards test: km, identity or rank.
    """

    robust: bool = False
    ties: str = options.ties()
    time_transform: str = options.one_of("km", "identity", "rank")


@attrs.frozen(kw_only=True)
class CoxPairsConfig(CoxConfig):
    """robust: use sandwich errors even without weights or clusters.
    ties: the rule for tied event times, efron or breslow.
    time_transform: the function of time in the proportional-hazards test: km, identity or rank.
    covariate_pairs: also multiply each exposure by every covariate (true) or by those listed.
    """

    covariate_pairs: bool | tuple[str, ...] = options.covariates()


@attrs.frozen(kw_only=True)
class SingleExposureConfig:
    """fdr: the false discovery rate at which exposures are selected.
    correction: bh (Benjamini-Hochberg), or by (Benjamini-Yekutieli), valid under any dependence.
    quantiles: also cut each exposure into this many groups, from 2 to 10, with a test of trend.
    knots: fit each exposure as a restricted cubic spline with this many knots, from 3 to 7.
    reference: the percentile, from 0 to 1, against which a spline's curve is drawn.
    adjusted_wald: whether a joint test allows for the noise in a sandwich (Korn and Graubard
        1990). False gives the plain Wald test, which rejects too often with few clusters.
    robust: without weights or clusters, whether errors are a sandwich. By default they are if
        counts are overdispersed or variances unequal.
    ties: the rule for tied event times, efron or breslow.
    """

    fdr: float = options.number(0.05, above=0, below=1)
    correction: str = options.one_of("bh", "by")
    quantiles: int | None = options.whole(None, 2, 10)
    knots: int | None = options.whole(None, 3, 7)
    reference: float = options.number(0.5, above=0, below=1)
    adjusted_wald: bool = True
    robust: bool | None = None
    ties: str = options.ties()


@attrs.frozen(kw_only=True)
class GamConfig:
    """n_basis: knots per exposure, from 3 to 50; a pair's margins have at most 5.
    pairs: add a tensor-product smooth for every pair of exposures (true) or for those listed.
    covariate_pairs: also multiply each exposure by every covariate (true) or by those listed.
    penalty: a fixed weight on the integrated squared second derivative, or one for each
        exposure and then two for each pair. By default REML chooses them.
    robust: without weights or clusters, whether errors are a sandwich. By default they are if
        counts are overdispersed or variances unequal.
    ties: the rule for tied event times, efron or breslow.
    """

    n_basis: int = options.whole(10, 3, 50)
    pairs: bool | tuple[tuple[str, str], ...] = attrs.field(default=False, converter=_pairs)
    covariate_pairs: bool | tuple[str, ...] = options.covariates()
    penalty: tuple[float, ...] | None = attrs.field(default=None, converter=_penalty)
    robust: bool | None = None
    ties: str = options.ties()


@attrs.frozen(kw_only=True)
class CoxSplineConfig(GamConfig):
    __doc__ = GamConfig.__doc__

    pairs: bool | tuple[tuple[str, str], ...] = attrs.field(default=True, converter=_pairs)


@attrs.frozen(kw_only=True)
class CorrelatedConfig:
    slope: bool = False
    quantiles: int | None = options.whole(None, 2, 100)


@attrs.frozen(kw_only=True)
class MixedConfig(CorrelatedConfig):
    """slope: add a random slope in the visit's time, and each exposure's product with that time.
    quantiles: cut each exposure into this many scores, as qgcomp does.
    reml: estimate a linear model's variances by REML (true) or by maximum likelihood.
    points: a logistic model's quadrature points for each random effect; 1 is Laplace's
        approximation. By default 15, or 7 with a slope.
    robust: use sandwich errors, which hold even if the random effects are not as modelled.
    """

    reml: bool = True
    points: int | None = options.whole(None, 1, 25)
    robust: bool = False


@attrs.frozen(kw_only=True)
class GeeConfig(CorrelatedConfig):
    """slope: add each exposure's product with the visit.
    quantiles: cut each exposure into this many scores, as qgcomp does.
    correlation: the working correlation: exchangeable, ar1 or independence. By default it is
        exchangeable, or independence if weights differ within a subject or cluster.
    """

    correlation: str | None = options.one_of(None, "exchangeable", "ar1", "independence")
