"""A cross-fitted doubly robust correction, which gives any learner an interval for a policy.

With ``m`` the learner's mean, fitted without each row's fold, and ``d`` the policy:

    mean under d = average of  m(d(a), w) + r(a, w) * (y - m(a, w))

The error is the product of those of ``m`` and of ``r``, the ratio of the exposures' density under
the policy to that observed (Diaz et al. 2023). No density is estimated: ``r`` is the combination of
some columns ``b`` that weights the observed rows to the policy's mean of every column,

    r = b' G^-1 average of b(d(a), w),    G = average of b b'

which is Riesz regression (Chernozhukov, Newey and Singh 2022). Whatever the learner misses of
those columns, as by shrinking or by leaving confounding, is therefore restored exactly.
Survival is corrected along the same columns, in ``corrected_hazards``.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from mixhub.contract.errors import NotApplicable
from mixhub.estimands import corrected_hazards, population
from mixhub.numerics.linear import independent_columns, invert
from mixhub.numerics.links import LINKS
from mixhub.numerics.splines import Spline
from mixhub.numerics.unequal_variances import leverages

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, Mask
    from mixhub.data.mixture import MixtureData, Rows
    from mixhub.estimands.policy import Policy
    from mixhub.fitting.fitted import Fitted

SOURCE = "cross-fitted doubly robust correction"
FOLDS = 5

# Each column adds noise to the weights. Lines are essential; curves and products are not.
_ROWS_A_LINE, _ROWS_A_COLUMN, _MOST_COLUMNS = 3, 15, 200
_FEWEST_CASES = 20
# A spline is straight in its tail, so a cap there needs a column for what it removes. Elsewhere
# that column would widen the interval by half, and cover no better.
_TAIL, _FEWEST_CAPPED = 0.1, 5
_FEWEST_VALUES = 10  # For a curve.

Block = Callable[["Rows"], "Array"]
CrossFitted = Callable[[int], Iterator[tuple["Mask", "Fitted"]]]


def corrected(
    data: MixtureData, policies: Sequence[Policy], times: Array | None, cross_fitted: CrossFitted
) -> tuple[list[str], Array, Array]:
    """The quantities' names; their means ``[arm, quantity and time]``, observed and then under each
    policy; and each row's influence on those. ``cross_fitted(folds)`` yields each fold's rows and
    a fit to the others."""
    _require_correctable(data, times)
    if times is None:
        means, influence = _corrected_means(data, policies, cross_fitted)
        return ["mean"], means[:, None], influence[..., None]
    return _corrected_survival(data, policies, times, cross_fitted)


def _held_out(
    data: MixtureData,
    policies: Sequence[Policy],
    cross_fitted: CrossFitted,
    predict: Callable[[Fitted, Rows], Array],
) -> Array:
    """``[row, arm, ...]``: each row's predictions by the fit that did not see it."""
    positions, found = [], []
    for held_out, fitted in cross_fitted(FOLDS):
        observed = data.as_rows().take(held_out)
        arms = [observed, *(policy.applied(observed, data) for policy in policies)]
        positions.append(np.flatnonzero(held_out))
        found.append(np.stack([predict(fitted, arm) for arm in arms], axis=1))
    return np.concatenate(found)[np.argsort(np.concatenate(positions))]


def _corrected_survival(
    data: MixtureData, policies: Sequence[Policy], times: Array, cross_fitted: CrossFitted
) -> tuple[list[str], Array, Array]:
    """Every scale of survival is a difference, so the observed arm is left at zero."""
    ends = [corrected_hazards.period_ends(data, time) for time in times]
    grid = np.unique(np.concatenate(ends))

    def predict(fitted: Fitted, rows: Rows) -> Array:
        return corrected_hazards.cumulative_hazards(fitted, rows, grid).swapaxes(0, 1)

    cumulative = _held_out(data, policies, cross_fitted, predict).transpose(2, 1, 0, 3)
    if np.isnan(cumulative).any():
        raise NotApplicable("a fold gives no hazard")
    found: dict[str, Array] = {}  # [estimate and then row, arm, time]
    for (k, policy), (t, own) in product(enumerate(policies, 1), enumerate(ends)):
        learned = cumulative[:, [0, k]][..., grid.searchsorted(own)]
        arms = np.array(_columns(data, policy, _events(data, times[t])))
        weights = arms @ _riesz(data, *arms)[1]
        columns = np.concatenate([arms[..., 1:], weights[..., None]], axis=2)
        changes = corrected_hazards.corrected_change(data, own, learned, columns)
        for name, (change, influence) in changes.items():
            if name not in found:
                found[name] = np.zeros((1 + len(data), 1 + len(policies), len(times)))
            found[name][:, k, t] = np.r_[change, influence]
    joined = np.concatenate(list(found.values()), axis=2)
    return list(found), joined[0], joined[1:]


def _riesz(data: MixtureData, before: Array, after: Array) -> tuple[Array, Array]:
    """``G^-1``, and the combination of the columns that is ``r - 1``."""
    share = population.shares(data)
    inverse = invert((before.T * share) @ before)
    return inverse, inverse @ (share @ (after - before))


def _corrected_means(
    data: MixtureData, policies: Sequence[Policy], cross_fitted: CrossFitted
) -> tuple[Array, Array]:
    def predict(fitted: Fitted, rows: Rows) -> Array:
        return LINKS[fitted.link].inverse(fitted.predict(rows))

    predicted = _held_out(data, policies, cross_fitted, predict)
    share, outcome = population.shares(data), data.outcome / data.time_at_risk
    means, influence = np.full(1 + len(policies), share @ outcome), np.empty_like(predicted)
    influence[:, 0] = outcome - means[0]
    for k, policy in enumerate(policies, 1):
        before, after = _columns(data, policy, len(data))
        inverse, combination = _riesz(data, before, after)
        slopes = inverse @ (before.T @ (share * (outcome - predicted[:, 0])))
        residual = outcome - predicted[:, 0] - before @ slopes
        leverage = leverages(before, share, inverse, most=1 - 1e-6)
        ratio_less_one = before @ combination
        change = predicted[:, k] - predicted[:, 0] + (after - before) @ slopes
        means[k] += share @ change
        # Each residual as it would be were its row left out, as in the jackknife.
        left_out = residual / (1 - leverage)
        influence[:, k] = influence[:, 0] + change - share @ change + ratio_less_one * left_out
    return means, share[:, None] * influence


def _events(data: MixtureData, time: float) -> int:
    assert data.time is not None
    return int(np.count_nonzero(data.outcome[data.time <= time]))


def _require_correctable(data: MixtureData, times: Array | None) -> None:
    lines = 1 + len(data.exposure_names) + len(data.covariate_names)
    if times is not None:
        needed = max(_ROWS_A_LINE * lines, _FEWEST_CASES)
        if _events(data, times.min()) < needed:
            raise NotApplicable(f"it needs {needed:,} events by time {times.min():g}")
    if len(data) < _ROWS_A_LINE * lines:
        raise NotApplicable(f"{lines:,} columns need {_ROWS_A_LINE * lines:,} rows")
    if data.outcome_kind.informative_rows(data.outcome) < _FEWEST_CASES:
        raise NotApplicable(f"it needs {_FEWEST_CASES} rows or cases")


def _columns(data: MixtureData, policy: Policy, rows: int) -> tuple[Array, Array]:
    """``[row, column]``, as observed and under the policy, of full rank as observed. There are
    as many as so many ``rows``, or events, can carry."""
    observed = data.as_rows()
    changed = policy.applied(observed, data)
    blocks = _blocks(data, policy, rows / _ROWS_A_COLUMN)
    before, after = (np.hstack([each(rows) for each in blocks]) for rows in (observed, changed))
    centre = before.mean(axis=0)
    before, after = (np.c_[np.ones(len(data)), each - centre] for each in (before, after))
    kept = independent_columns(before.T @ before)
    return before[:, kept], after[:, kept]


def _blocks(data: MixtureData, policy: Policy, room: float) -> list[Block]:
    """Lines; what a cap removes; then curves and products, for as long as there is ``room``."""
    count, centre = len(data.exposure_names), np.c_[data.exposures, data.covariates].mean(axis=0)

    def lines(rows: Rows) -> Array:
        return np.c_[rows.exposures, rows.covariates] - centre

    def curves(columns: Sequence[int]) -> tuple[int, Block]:
        splines = {j: Spline.restricted(values[:, j]) for j in columns if varied[j]}

        def block(rows: Rows) -> Array:
            own = lines(rows)
            return np.hstack([own[:, :0], *(spline(own[:, j]) for j, spline in splines.items())])

        return 2 * len(splines), block  # Of a spline's three columns, one repeats its line.

    def products(first: Array, second: Array) -> tuple[int, Block]:
        return len(first), lambda rows: lines(rows)[:, first] * lines(rows)[:, second]

    values = lines(data)
    varied = [len(np.unique(column)) >= _FEWEST_VALUES for column in values.T]
    caps = policy.caps(data)
    room = min(room, _MOST_COLUMNS)
    above = (data.exposures > caps).sum(axis=0)
    curved = np.array(varied[:count]) & (len(centre) + 3 * count <= room)
    capped = (above >= _FEWEST_CAPPED) & ((above < _TAIL * len(data)) | ~curved)
    blocks: list[Block] = [lines, lambda rows: (rows.exposures - caps)[:, capped].clip(0)]
    width = len(centre) + capped.sum()
    exposure, covariate = np.indices((count, len(centre) - count)).reshape(2, -1)
    for columns, block in (
        curves(range(count)),
        curves(range(count, len(centre))),
        products(*np.triu_indices(count, 1)),
        products(exposure, count + covariate),
    ):
        if width + columns <= room:
            blocks.append(block)
            width += columns
    return blocks
