"""How one replicate's fit is scored against the truth."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from mixhub.contract.records import SCALES
from mixhub.estimands.builtin import CURVE, SINGLE
from mixhub.estimands.intervals import STATS
from mixhub.estimands.windows import WINDOW_EFFECT
from mixhub.harness.study import monte_carlo

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, Mask
    from mixhub.contract.records import Estimand
    from mixhub.fitting.fit import Fit
    from mixhub.harness.execution.cache import Record
    from mixhub.harness.study.replicate import Replicate

AVERAGED = ("coverage", "width", "power", "level", "withheld")
# Each measure of an estimand: what it needs from one replicate, and how replicates are summarised.
MEASURES: dict[str, tuple[str, Callable[[Array], Array]]] = {
    "bias": ("bias", monte_carlo.mean),
    "relative_bias": ("relative_bias", monte_carlo.median),
    "spread": ("bias", monte_carlo.spread),
    "rmse": ("bias", monte_carlo.root_mean_square),
    "se": ("se", monte_carlo.median),
    **{name: (name, monte_carlo.mean) for name in AVERAGED},
    "shrunken_bias": ("shrunken_bias", monte_carlo.mean),
    "shrunken_rmse": ("shrunken_bias", monte_carlo.root_mean_square),
}
# The same, for those that need several things from each replicate.
JOINT_MEASURES: dict[str, tuple[tuple[str, ...], Callable[..., Array]]] = {
    "model_se": (("se",), monte_carlo.root_mean_square),
    "se_error": (("se", "bias"), monte_carlo.se_error),
    "bias_eliminated_coverage": (("bias", "lower", "upper"), monte_carlo.bias_eliminated_coverage),
}


def _mean_contrast(fit: Fit, replicate: Replicate, estimand: Estimand) -> Array:
    found = [replicate.contrasts(fitted, [estimand])[estimand.name] for fitted in fit.fits]
    return np.mean(found, axis=0)


def curve_error(fit: Fit, replicate: Replicate) -> Array:
    """``[exposure]``: the mean squared error of the method's own curve, over the percentiles."""
    report = replicate.training.outcome_kind.response.report
    error = report(_mean_contrast(fit, replicate, CURVE)) - report(
        replicate.true_contrasts["curve"]
    )
    return (error**2).mean(axis=(1, 2, 3))


def selection_measures(record: Record, fit: Fit, replicate: Replicate) -> dict[str, float]:
    found: dict[str, float] = {}
    if "pair_selected" in record and replicate.true_pairs is not None:
        rates = selection_rates(record["pair_selected"] >= 0.5, replicate.true_pairs)
        found = {f"pair_{name}": value for name, value in rates.items()}
    if "selected" not in record:
        return found
    selected, direction = record["selected"] >= 0.5, None
    for alternative, signs in replicate.signs.items():
        rates = selection_rates(selected, signs != 0)
        if (np.abs(signs) == 1).any() and fit.fits[0].record.target:
            if direction is None:
                direction = np.sign(_mean_contrast(fit, replicate, SINGLE)[:, 0, 0])
            correct = selected & (signs != 0) & (np.isnan(signs) | (direction == signs))
            rates["n_correct"] = float(correct.sum())
            rates["signed_sensitivity"] = float(correct.sum() / (signs != 0).sum())
        found |= {f"{name}_{alternative}".rstrip("_"): value for name, value in rates.items()}
    return found


def window_measures(
    record: Record, tables: Mapping[str, Array], replicate: Replicate
) -> dict[str, float]:
    """The error of the effects by window, and the rates of finding the windows that have one.

    A method that does not select finds those whose interval excludes no effect.
    """
    windows, name = replicate.training.windows, WINDOW_EFFECT.name
    if windows is None or name not in tables or name not in replicate.true_contrasts:
        return {}
    truth = replicate.true_contrasts[name][windows.measured][:, 0, 0]
    table = tables[name][windows.measured][:, 0, 0]
    estimate, lower, upper = (table[:, STATS.index(k)] for k in ("estimate", "lower", "upper"))
    scale = replicate.training.outcome_kind.usual_scale(replicate.training)
    if SCALES[scale].is_ratio:
        estimate, lower, upper = np.log([estimate, lower, upper])
    found = {"window_rmse": float(np.sqrt(np.mean((estimate - truth) ** 2)))}
    if "window_selected" in record:
        selected = record["window_selected"][windows.measured] >= 0.5
    elif not np.isnan(lower).all():
        selected = (lower > 0) | (upper < 0)
    else:
        return found
    return found | {
        f"window_{k}": rate for k, rate in selection_rates(selected, truth != 0).items()
    }


def selection_rates(selected: Mask, true: Mask) -> dict[str, float]:
    """The rates of one selection. Selecting nothing makes no false discovery."""
    right, wrong = int((selected & true).sum()), int((selected & ~true).sum())
    effects, nulls = int(true.sum()), int((~true).sum())
    return {
        "sensitivity": right / effects if effects else np.nan,
        "specificity": 1 - wrong / nulls if nulls else np.nan,
        "fdr": wrong / max(right + wrong, 1),
        "fpr": wrong / nulls if nulls else np.nan,
        "any_false": float(wrong > 0),
        "n_correct": float(right),
        "n_incorrect": float(wrong),
    }


def score_estimates(
    estimate: Array, truth: Array, null: Array, ratios: Array, shrinks: bool = False
) -> dict[str, Array]:
    """Each measure's ingredient ``[replicate, estimand]``, with ratios on the log scale.

    A missing interval is not a miss: it is left out of coverage, and counted as withheld. If the
    method ``shrinks``, its own estimate is scored as well as the one that is reported.
    """

    def working(values: Array) -> Array:
        return np.log(values, where=ratios, out=values.copy())

    with np.errstate(all="ignore"):
        point, lower, upper, shrunken = (
            working(estimate[..., STATS.index(stat)])
            for stat in ("estimate", "lower", "upper", "shrunken")
        )
        true = working(truth)
        own = np.where(np.isnan(shrunken) & shrinks, point, shrunken)
        given = ~(np.isnan(lower) | np.isnan(upper))
        rejects = np.where(given, (lower > 0) | (upper < 0), np.nan)
        return {
            "bias": point - true,
            "shrunken_bias": own - true,
            "relative_bias": np.where(truth != 0, estimate[..., 0] / truth - 1, np.nan),
            "se": estimate[..., 1],
            "coverage": np.where(
                given & ~np.isnan(true), (lower <= true) & (true <= upper), np.nan
            ),
            "lower": lower - true,
            "upper": upper - true,
            "width": upper - lower,
            "power": np.where(null == 0, rejects, np.nan),
            "level": np.where(null == 1, rejects, np.nan),
            "withheld": np.where(np.isnan(point), np.nan, ~given),
        }
