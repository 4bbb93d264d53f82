"""Survival curves from any model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

if TYPE_CHECKING:
    from collections.abc import Callable

    from mixhub.contract.arrays import Array
    from mixhub.data.mixture import Rows
    from mixhub.estimands.baseline import Baseline


@attrs.frozen(eq=False)
class SurvivalCurves:
    """Arrays ``[draw, row, time]``; one draw if the model has no posterior.

    ``log_hazard`` may be off by a function of time that all rows share. ``restricted_mean`` is
    the integral of survival up to each time, which core works out if it is left out.
    ``linearised`` marks core's delta-method form, in which later draws are changes in the first.
    """

    log_hazard: Array
    survival: Array
    restricted_mean: Array | None = None
    linearised: bool = False


def default_survival_estimand(
    model: Any, rows: Rows, times: Array, baseline: Baseline
) -> SurvivalCurves:
    """Curves from the model's ``cumulative_hazard``, or else under proportional hazards."""
    if getattr(model, "cumulative_hazard", None) is None:
        return baseline.curves(rows, times)
    # The hazard is the slope over a short window, or a wide one where a step function is flat.
    windows = np.outer([1, 0.95, 1.05, 0.5, 1.5], times)
    asked, back = np.unique(windows, return_inverse=True)
    cumulative = np.asarray(model.cumulative_hazard(rows, asked)).reshape(-1, len(rows), len(asked))
    at, before, after, early, late = np.moveaxis(cumulative[..., back.reshape(5, -1)], 2, 0)
    rising = (after > before).all(axis=(0, 1))
    hazard = np.where(rising, (after - before) / (0.1 * times), (late - early) / times)
    return SurvivalCurves(np.log(hazard.clip(1e-300)), np.exp(-at))


def with_restricted_mean(
    curves_at: Callable[[Array], SurvivalCurves], times: Array, points: int = 50
) -> SurvivalCurves:
    """The curves at ``times``, integrating survival by the midpoint rule if they lack that."""
    curves = curves_at(times)
    if curves.restricted_mean is not None:
        return curves
    edges = np.union1d(np.linspace(0, times.max(), points + 1), times)
    survival = curves_at((edges[:-1] + edges[1:]) / 2).survival
    return attrs.evolve(curves, restricted_mean=survival @ widths_before(edges, times))


def widths_before(edges: Array, times: Array) -> Array:
    """``[interval, time]``, which integrates up to each of the times. Those are among the edges."""
    return np.diff(edges)[:, None] * (edges[1:, None] <= times)
