"""Where intervals come from: draws, else a covariance, else the bootstrap."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from scipy import special

from mixhub.contract.errors import MixhubError
from mixhub.contract.labels import critical_value
from mixhub.data.design import scaled
from mixhub.estimands.pooling import rubin
from mixhub.estimands.spread import Spread, Tangents

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, Mask
    from mixhub.data.mixture import MixtureData
    from mixhub.estimands.contrasts import Plan
    from mixhub.estimands.question import Question
    from mixhub.fitting.fitted import Fitted
    from mixhub.outcomes import Measure

STATS = ["estimate", "se", "lower", "upper", "p_value", "shrunken"]

POSTERIOR = "posterior draws"
COVARIANCE = "covariance"

Contrasts = dict[str, Spread]
# Given a count, and whether to screen again, it yields each resample's fit or why it has none.
Refits = Callable[[int, bool], Iterator["Fitted | str"]]


@attrs.frozen
class Interval:
    """Where a fit's intervals come from, and the ``reasons`` of the estimands that have none.

    ``refitted`` says that they are those of a full or debiased model, not of the method's own.
    """

    source: str | None = None
    reasons: Mapping[str, str] = attrs.field(factory=dict)
    df: float = attrs.field(default=np.inf, kw_only=True)
    refitted: bool = attrs.field(default=False, kw_only=True)
    debiased_pairs: bool = attrs.field(default=False, kw_only=True)
    resamples: int = attrs.field(default=0, kw_only=True)
    imputations: int = attrs.field(default=1, kw_only=True)

    @classmethod
    def of(cls, imputed: Sequence[Estimates]) -> Interval:
        """One that an imputation lacks is not pooled, so that with the fewest has the reason."""
        found = min(imputed, key=lambda each: len(each.spread)).interval
        df = min(each.interval.df for each in imputed)
        return attrs.evolve(found, df=df, imputations=len(imputed))

    def __str__(self) -> str:
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.reasons.items():
            by_reason.setdefault(reason, []).append(name)
        if self.source is None:
            return "none: " + ("; ".join(by_reason) or "no estimand applies")
        words = self.source
        if self.resamples:
            words += f" ({self.resamples} resamples)"
        if self.refitted:
            words += " of the full or debiased model"
        if self.debiased_pairs:
            words += ", debiased for pairs"
        for reason, names in by_reason.items():
            words += f"; none for {', '.join(names)}: {reason}"
        if self.imputations > 1:
            words += f", pooled over {self.imputations} imputations"
        return words


def covariance_source(design_based: bool) -> str:
    return "design-based covariance" if design_based else COVARIANCE


@attrs.frozen(eq=False)
class Estimates:
    """One fit's contrasts on their working scales.

    ``estimate`` is the method's own, and ``centre`` that of the model which gives intervals,
    whether or not they were asked for. ``spread [draw, ...]`` holds tangents, or else
    draws or replicates whose squared distances from the centre, times ``scale``, sum to the
    variance. If ``percentile``, their percentiles are the interval.
    """

    estimate: dict[str, Array]
    interval: Interval
    centre: dict[str, Array] = attrs.field(factory=dict)
    spread: dict[str, Array] = attrs.field(factory=dict)
    scale: float | Array | None = None
    percentile: bool = False

    @classmethod
    def without_interval(
        cls, point: dict[str, Array], reason: str, centre: dict[str, Array] | None = None
    ) -> Estimates:
        return cls(point, Interval(None, dict.fromkeys(point, reason)), centre or {})

    @classmethod
    def of_posterior(
        cls,
        point: dict[str, Array],
        centre: dict[str, Array],
        draws: dict[str, Array],
        interval: Interval | None = None,
    ) -> Estimates:
        count = len(next(iter(draws.values())))
        interval = attrs.evolve(interval or Interval(), source=POSTERIOR)
        return cls(point, interval, centre, draws, scale=1 / (count - 1), percentile=True)

    @property
    def posterior(self) -> bool:
        return self.interval.source == POSTERIOR

    def deviations(self, name: str) -> Array:
        """``[direction, ...]`` whose cross products are the covariance; beside many pairs, only
        the variances."""
        spread = self.spread[name]
        if self.scale is None:
            return spread
        middle = self.centre[name]
        if self.percentile:  # As nanmean, which warns of a scale that the model lacks.
            middle = np.nansum(spread, axis=0) / (~np.isnan(spread)).sum(axis=0).clip(1)
        return scaled(np.nan_to_num(spread - middle), self.scale)

    def variance(self, name: str) -> Array:
        return (self.deviations(name) ** 2).sum(axis=0)


def estimate(
    fitted: Fitted,
    plans: Sequence[Plan],
    question: Question,
    refits: Refits,
    *,
    imputations: int = 1,
    tangents: Tangents = Tangents.FEW,
) -> Estimates:
    """The contrasts of ``plans`` with the best interval that the method allows."""
    spec, data = fitted.spec, fitted.data
    forced = question.intervals == "bootstrap"
    target = fitted if forced else fitted.inference
    withheld = None if forced else _reason_withheld(fitted, target)
    tangents = tangents if question.intervals else Tangents.NONE
    refitted = target is not fitted
    found = _contrasts(plans, fitted, Tangents.NONE if withheld or forced or refitted else tangents)
    point = {name: spread.estimate for name, spread in found.items()}
    if withheld:
        return Estimates.without_interval(point, withheld)

    refused = {} if forced else target.record.withheld_estimands
    reasons = {name: refused[name] for name in point if name in refused}
    if "single" in refused:  # A window's effect is no surer than its chemical's.
        reasons |= dict.fromkeys(point.keys() & {"window_effect"}, refused["single"])
    plans = [rest for plan in plans if (rest := plan.without(reasons))]
    if not plans:
        return Estimates(point, Interval(None, reasons))
    found = _contrasts(plans, target, tangents) if refitted else found
    found = {name: spread for name, spread in found.items() if name not in reasons}
    paired = {} if forced else _answered_by(target.record.pair_inference, "pair", plans, target)
    found |= paired
    if not forced:
        found |= _answered_by(target.record.window_inference, "window", plans, target)
    centre = {name: spread.estimate for name, spread in found.items()}
    if not question.intervals:
        return Estimates.without_interval(point, "not asked for", centre)
    interval = Interval(None, reasons, refitted=refitted, debiased_pairs=bool(paired))
    example = next(iter(found.values()))
    if example.linearised:
        df = min(target.record.df, data.df if target.design_based else np.inf)
        interval = attrs.evolve(interval, source=covariance_source(target.design_based), df=df)
        return Estimates(point, interval, centre, {k: v.values[1:] for k, v in found.items()})
    if len(example.values) > 1 and not forced:
        draws = {name: spread.values for name, spread in found.items()}
        return Estimates.of_posterior(point, centre, draws, interval)
    if spec.can("shrinks") and not forced:
        reason = "the method may shrink or search, so its bootstrap may not cover"
        return Estimates.without_interval(
            point, f"{reason} (intervals='bootstrap' gives it anyway)", centre
        )
    # Imputations share the resamples: only their mean variance is needed.
    count = max((question.resamples or spec.resamples) // imputations, 20)
    return _bootstrap(Estimates(point, interval, centre), plans, refits(count, forced), data)


def _contrasts(plans: Sequence[Plan], fitted: Fitted, tangents: Tangents) -> Contrasts:
    return {name: spread for plan in plans for name, spread in plan(fitted, tangents).items()}


def _answered_by(model: Any, dim: str, plans: Sequence[Plan], fitted: Fitted) -> Contrasts:
    """The contrasts whose last dimension is ``dim``, if there is a ``model`` for them."""
    found: Contrasts = {}
    for plan in plans if model is not None else ():
        if own := {k: each for k, each in plan.contrasts.items() if each.dims[-1:] == (dim,)}:
            found |= plan.only(own)(fitted.around(model))
    return found


def _reason_withheld(fitted: Fitted, target: Fitted) -> str | None:
    data = fitted.data
    if data.design.clustered and not fitted.spec.can("draws") and np.ptp(data.unit) == 0:
        return "all rows are in one cluster"
    if data.matched is not None and target.record.predict_draws:
        cases = np.bincount(data.matched, data.outcome)
        if cases[cases > 1].sum() > 0.1 * cases.sum():
            return "its posterior only approximates the likelihood of sets with several cases"
    return target.record.withheld


def _bootstrap(
    result: Estimates, plans: Sequence[Plan], refits: Iterator[Fitted | str], data: MixtureData
) -> Estimates:
    design = data.design
    predicted: list[list[dict[str, Array]]] = []
    usable: list[bool] = []
    failure = ""
    for fitted in refits:
        try:
            if isinstance(fitted, str):
                raise MixhubError(fitted)
            source = fitted.inference if result.interval.refitted else fitted
            predicted.append(
                [{k: v.estimate for k, v in plan.predict(source).items()} for plan in plans]
            )
        except (MixhubError, np.linalg.LinAlgError) as error:
            failure = str(error)
        usable.append(len(predicted) > sum(usable))
    supplied = design.replicates is not None
    if np.mean(usable) < (1 if supplied else 0.9):
        reason = f"{len(usable) - len(predicted)} of {len(usable)} resamples failed. {failure}"
        return Estimates.without_interval(result.estimate, reason, result.centre)
    replicates = {}
    for k, plan in enumerate(plans):
        stacked = {
            name: Spread(np.stack([p[k][name] for p in predicted])) for name in predicted[0][k]
        }
        for name, spread in plan.contrast(stacked).items():
            # A failed resample keeps its place, so that separate fits stay aligned.
            replicates[name] = np.full((len(usable), *spread.values.shape[1:]), np.nan)
            replicates[name][usable] = spread.values
    kind = "Rao-Wu bootstrap" if design.stratified or design.clustered else "bootstrap"
    kind = "replicate weights" if supplied else kind
    return attrs.evolve(
        result,
        interval=attrs.evolve(result.interval, source=kind, resamples=len(predicted), df=data.df),
        spread=replicates,
        scale=design.replicate_scale if supplied else 1 / (len(predicted) - 1),
        percentile=not np.isfinite(data.df),
    )


def summarise(imputed: Sequence[Estimates], name: str, measures: Sequence[Measure]) -> Array:
    """``[..., scale, stat]`` on the reported scales, pooled over imputations.

    Every statistic but ``shrunken`` comes from one model, the one that gives intervals.
    """
    own = centre = np.add.reduce([each.estimate[name] for each in imputed]) / len(imputed)
    if all(name in each.centre for each in imputed):
        centre = np.add.reduce([each.centre[name] for each in imputed]) / len(imputed)
    table = np.full((len(STATS), *own.shape), np.nan)
    if all(name in each.spread for each in imputed):
        table[1:5] = _uncertainty(imputed, name, np.array([_null(each) for each in measures]))
    table[0], table[5] = beside_interval(own, centre, left_out=centre == 0)
    with np.errstate(over="ignore"):
        for k, measure in enumerate(measures):
            table[1, ..., k] *= measure.se_factor(centre[..., k])
            for stat in 0, 2, 3, 5:
                table[stat, ..., k] = measure.report(table[stat, ..., k])
    return np.moveaxis(table, 0, -1)


def beside_interval(own: Array, centre: Array, left_out: Mask) -> tuple[Array, Array]:
    """``estimate`` and ``shrunken``, from the method's own values and the interval's centres.

    The method's own stands alone for an effect that the interval's model has ``left_out``.
    """
    estimate = np.where(left_out, own, centre)
    with np.errstate(invalid="ignore"):
        same = (own == estimate) | (np.abs(own - estimate) < 1e-9 * np.abs(estimate))
    return estimate, np.where(same, np.nan, own)


def _null(measure: Measure) -> float:
    """No effect, on the working scale. A level has none, and so no test."""
    if measure.scale is None:
        return np.nan
    return np.log(measure.scale.null) if measure.scale.is_ratio else measure.scale.null


def _uncertainty(imputed: Sequence[Estimates], name: str, null: Array) -> Array:
    """The standard error, the limits, and the p value that agrees with them."""
    if imputed[0].posterior or (imputed[0].percentile and len(imputed) == 1):
        draws = np.concatenate([each.spread[name] for each in imputed])
        draws = draws[~np.isnan(draws.reshape(len(draws), -1)).all(axis=1)]
        limits, se = np.quantile(draws, [0.025, 0.975], axis=0), draws.std(axis=0, ddof=1)
        beyond = np.minimum((draws <= null).sum(axis=0), (draws >= null).sum(axis=0))
        p_value = np.minimum(2 * beyond.clip(1) / len(draws), 1)
        p_value = np.where(np.isnan(null) | imputed[0].posterior, np.nan, p_value)
    else:
        centres = np.array([each.centre[name] for each in imputed])
        variances = np.array([each.variance(name) for each in imputed])
        centre, total, df = rubin(centres, variances, min(each.interval.df for each in imputed))
        se = np.sqrt(total)
        # A t quantile is slow, and one imputation's effects all have the same.
        margin = critical_value(df if len(imputed) > 1 else imputed[0].interval.df) * se
        limits = np.array([centre - margin, centre + margin])
        with np.errstate(divide="ignore", invalid="ignore"):
            p_value = 2 * special.stdtr(df, -np.abs(centre - null) / se)
    # A zero width means that the model leaves the effect out, not that it is known.
    return np.where(limits[1] > limits[0], [se, *limits, p_value], np.nan)
