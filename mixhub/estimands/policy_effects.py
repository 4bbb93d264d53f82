"""The effect of a policy: the mean prediction under it, less that at the observed exposures.

Intervals are for the population. They add to the model's error that of having these people and
not others, under the survey design if there is one.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from mixhub.contract.errors import MixhubError
from mixhub.contract.records import Estimand
from mixhub.estimands import doubly_robust, population, support
from mixhub.estimands.contrasts import Contrast, Plan
from mixhub.estimands.evaluate import Predictions, as_summands, from_summands, predict
from mixhub.estimands.intervals import STATS, Estimates, Interval
from mixhub.estimands.policy import Policy, require_suitable
from mixhub.estimands.profiles import Profiles, Settings
from mixhub.estimands.spread import Spread, Tangents, normal_draws
from mixhub.estimands.stand_ins import ROWS_AN_ARM, StandIns
from mixhub.numerics.linear import root
from mixhub.numerics.links import LINKS

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array
    from mixhub.data.mixture import MixtureData, Rows
    from mixhub.estimands.inquiry import Inquiry
    from mixhub.fitting.fit import Fit
    from mixhub.fitting.fitted import Fitted

NAME = "policy_effect"
_PEOPLE = 100_000
# With fewer rows or cases for each parameter, a sandwich understates errors by more than 1%.
_ROWS_A_PARAMETER = 50


@attrs.frozen(eq=False)
class PolicyPlan(Plan):
    """Its profiles are arms: everyone as observed, and then under each policy."""

    policies: Sequence[Policy]

    @classmethod
    def of(cls, policies: Sequence[Policy], settings: Settings, times: Array | None) -> PolicyPlan:
        arms, scales = np.arange(1, 1 + len(policies)), settings.data.outcome_kind.scales
        contrast = Contrast([arms], [0 * arms], measures=scales(settings.data), dims=("policy",))
        return cls({NAME: contrast}, Profiles(settings), times, True, policies)

    def predict(self, fitted: Fitted, tangents: Tangents = Tangents.NONE) -> Predictions:
        data, share = fitted.data, population.shares(fitted.data)
        rows = data.as_rows()
        # A mean's gradient is summed over the rows first, which is far cheaper than their tangents.
        summed = tangents is not Tangents.NONE and self.times is None
        summed = summed and fitted.gradient(rows.take(slice(1))) is not None
        followed = Tangents.NONE if summed else tangents
        if (stand_ins := self._stand_ins(fitted, share, followed)) is None:
            names, means, each, gradients = self._sums(fitted, rows, share, followed, summed)
        else:
            few = rows.take(stand_ins.chosen)
            names, means, each, _ = self._sums(fitted, few, stand_ins.weights, followed)
            if fitted.record.predict_draws is None:  # Only the tangents were costly.
                _, exact, each, _ = self._sums(fitted, rows, share, Tangents.NONE)
                means.values[0] = exact.estimate
            else:
                each = stand_ins.for_everyone(each)
        if means.linearised or summed or len(means.values) > 1:
            influence = share[:, None, None] * (each - means.estimate)
            if summed:
                means, influence = _with_model_error(fitted, means, influence, gradients)
            means = _with_sampling_error(means, influence, data)
        return from_summands(_by_quantity(names, means))

    def _arms(self, rows: Rows, data: MixtureData) -> list[Rows]:
        return [rows, *(policy.applied(rows, data) for policy in self.policies)]

    def _sums(
        self, fitted: Fitted, rows: Rows, share: Array, tangents: Tangents, summed: bool = False
    ) -> tuple[list[str], Spread, Array, Array]:
        """The quantities' names, and side by side their means ``[draw, arm, time]`` and values
        ``[row, arm, time]``; and if ``summed``, the means' gradients ``[arm, parameter]``."""
        totals: dict[str, Any] = {}
        by_row: dict[str, Array] = {}
        gradients: list[Any] = [0] * (1 + len(self.policies))
        for positions, weight in population.in_parts(fitted, rows, share):
            arms = self._arms(rows.take(positions), fitted.data)
            for k, arm in enumerate(arms):
                found = predict(fitted, arm, self.times, tangents, rough=True)
                for name, spread in as_summands(found).items():
                    draws, _, times = spread.values.shape
                    if name not in totals:
                        totals[name] = np.zeros((draws, len(arms), times))
                        by_row[name] = np.zeros((len(rows), len(arms), times))
                    totals[name][:, k] += weight @ spread.values
                    by_row[name][positions, k] = spread.estimate
                if summed:
                    link = LINKS[fitted.link]
                    # Cheaper than predicting again. A risk of 0 or 1 has no slope.
                    with np.errstate(divide="ignore", invalid="ignore"):
                        slope = np.nan_to_num(link.slope(link.apply(found["mean"].estimate[:, 0])))
                    gradients[k] += (weight * slope) @ fitted.gradient(arm)
        means, each = (np.concatenate(list(part.values()), axis=2) for part in (totals, by_row))
        return list(totals), Spread(means, spread.linearised), each, np.array(gradients)

    def _stand_ins(self, fitted: Fitted, share: Array, tangents: Tangents) -> StandIns | None:
        """For survival curves that have a draw or a tangent each, if they would save enough."""
        data, drawn = fitted.data, fitted.record.predict_draws is not None
        enough = (2 if drawn else 20) * ROWS_AN_ARM * (1 + len(self.policies))
        if self.times is None or len(data) <= enough or (tangents is Tangents.NONE and not drawn):
            return None
        parts = np.array_split(np.arange(len(data)), 1 + len(data) // 5000)
        arms = (self._arms(data.as_rows().take(part), data) for part in parts)
        return StandIns.of(np.hstack([[*map(fitted.predict, each)] for each in arms]), share)


def _by_quantity(names: Sequence[str], means: Spread) -> Predictions:
    parts = zip(names, np.split(means.values, len(names), axis=2), strict=True)
    return {name: Spread(values, means.linearised) for name, values in parts}


def _with_model_error(
    fitted: Fitted, means: Spread, influence: Array, gradients: Array
) -> tuple[Spread, Array]:
    """Add the error of the parameters, from the means' ``gradients [arm, parameter]``: to the
    rows' influence where a sandwich can be trusted, and else as the model's own covariance."""
    data, model = fitted.data, fitted.record
    rows = min(data.outcome_kind.informative_rows(data.outcome), len(np.unique(data.unit)))
    plenty = rows >= _ROWS_A_PARAMETER * gradients.shape[1]
    if model.influence is not None and (plenty or fitted.design_based):
        return Spread(means.values, True), influence + (model.influence @ gradients.T)[..., None]
    assert model.covariance is not None
    changes = (root(model.covariance) @ gradients.T)[..., None]
    return Spread(np.concatenate([means.values, changes]), True), influence


def _with_sampling_error(means: Spread, influence: Array, data: MixtureData) -> Spread:
    """Add the design's variance of ``influence [row, ...]``, as tangents or to each draw."""
    deviations = data.design.deviations(influence.reshape(len(influence), -1), data.unit)
    # Arms are nearly equal, so their covariance's root would lose the digits of a difference.
    changes = np.asarray(np.linalg.qr(deviations, mode="r")).reshape(-1, *influence.shape[1:])
    if means.linearised:
        return Spread(np.concatenate([means.values, changes]), True)
    return Spread(means.values + normal_draws(changes, len(means.values)))


def declined(fitted: Fitted) -> str | None:
    """Why this fit cannot give a policy's effect, if it cannot."""
    if fitted.contrasts_ranks:
        return "the method works on ranks, and a policy changes amounts"
    return population.declined(fitted)


def _has_errors(fit: Fit) -> bool:
    return all(each.inference.record.has_errors for each in fit.fits)


def _estimates(inquiry: Inquiry, fit: Fit, plan: PolicyPlan) -> list[Estimates]:
    """For each imputation. A learner without an interval of its own is corrected to have one."""
    learner = fit.fits[0].spec.can("shrinks") and inquiry.question.intervals != "bootstrap"
    if not learner or _has_errors(fit):
        return inquiry.estimate(fit, [plan])
    points = [{NAME: plan(fitted)[NAME].estimate} for fitted in fit.fits]
    try:
        return [
            _corrected(fit, imputation, plan, point, bool(inquiry.question.intervals))
            for imputation, point in enumerate(points)
        ]
    except MixhubError as error:
        reason = f"the method has none of its own, and cannot be corrected to have one: {error}"
        return [Estimates.without_interval(point, reason) for point in points]


def _corrected(
    fit: Fit, imputation: int, plan: PolicyPlan, point: dict[str, Array], wanted: bool
) -> Estimates:
    data = fit.fits[imputation].data
    cross_fitted = functools.partial(fit.cross_fitted, imputation)
    names, means, influence = doubly_robust.corrected(data, plan.policies, plan.times, cross_fitted)
    arms = _with_sampling_error(Spread(means[None], True), influence, data)
    found = plan.contrast(_by_quantity(names, arms))[NAME]
    centre = {NAME: found.estimate}
    if not wanted:
        return Estimates.without_interval(point, "not asked for", centre)
    interval = Interval(doubly_robust.SOURCE, df=data.df)
    return Estimates(point, interval, centre, {NAME: found.values[1:]})


def _derive(inquiry: Inquiry) -> dict[str, Any]:
    fit, data = inquiry.fit, inquiry.data
    if not (policies := inquiry.question.policies):
        return {}
    require_suitable(policies, data)
    asked = any(policy.asked for policy in policies)
    reason = declined(fit.fits[0])
    if not (reason or asked or _has_errors(fit)):
        reason = "it needs further fits, which are made if policies= asks for it"
    if reason:
        return {"policy_interval": ((), f"no estimate: {reason}")}
    plan = PolicyPlan.of(policies, inquiry.settings, inquiry.times)
    contrast = plan.contrasts[NAME]
    imputed = _estimates(inquiry, fit, plan)
    table = inquiry.summarise(imputed, NAME, contrast).table
    inquiry.labels["policy"] = [policy.name for policy in policies]
    variables: dict[str, Any] = {
        NAME: inquiry.variable(table, contrast),
        "policy_interval": ((), str(Interval.of(imputed))),
        "policy_rule": (("policy",), [policy.in_words(data.labels) for policy in policies]),
        "policy_outside": (("policy",), [_outside(inquiry, policy) for policy in policies]),
    }
    if data.outcome_kind.bounds[0] == 0:
        variables["cases_prevented"] = _cases_prevented(inquiry, table, contrast)
    if asked and data.modifier is not None:

        def in_level(level: Fit) -> Array:
            return inquiry.summarise(_estimates(inquiry, level, plan), NAME, contrast).table

        by_level = population.in_each_level(inquiry, fit, in_level, table, contrast)
        marks = {"shown_as": "effect", "caption": "Each policy's effect within each subgroup"}
        variables[f"{NAME}_by_level"] = *by_level, marks
    return variables


def _outside(inquiry: Inquiry, policy: Policy) -> float:
    data = inquiry.data
    share = support.share_moved_outside(data, policy.applied(data.as_rows(), data).exposures)
    if share > support.MANY_OUTSIDE:
        inquiry.cautions.append(support.outside_caution(policy.name, share))
    return share


def _cases_prevented(inquiry: Inquiry, table: Array, contrast: Contrast) -> tuple[Any, ...]:
    """From the difference in ``table [policy, time, scale, stat]``."""
    data = inquiry.data
    scale = str(population.difference_scale(data))
    measure = contrast.measures[scale]
    difference = table[..., [list(contrast.measures).index(scale)], :]
    factor = _PEOPLE if measure.quantity == "survival" else -_PEOPLE
    prevented = factor * difference + 0.0
    se, lower, upper, p_value = map(STATS.index, ("se", "lower", "upper", "p_value"))
    prevented[..., se] = np.abs(prevented[..., se])
    prevented[..., [lower, upper]] = np.sort(prevented[..., [lower, upper]])
    prevented[..., p_value] = difference[..., p_value]
    among = "people" if data.person_time is None else "units of person-time"
    marks = {"shown_as": "effect", "caption": f"Cases prevented per {_PEOPLE:,} {among}"}
    return *inquiry.variable(prevented, contrast._replace(measures={"": measure})), marks


POLICY_EFFECT = Estimand(
    NAME,
    ("policy",),
    lambda fitted: True,  # A method that declines says why.
    derive=_derive,
    description="Each policy against the exposures as they are, over the whole population",
    joint=False,
    by_window=True,
    scored=True,
)
