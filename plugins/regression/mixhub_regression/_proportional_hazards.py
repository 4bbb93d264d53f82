"""The score test of proportional hazards (Grambsch and Therneau 1994)."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np
import xarray as xr
from scipy import special

from mixhub import shown
from mixhub.numerics import (
    Array,
    BasisModel,
    CentredDesign,
    CoxLikelihood,
    LifeTable,
    solve,
    weighted_gram,
)

if TYPE_CHECKING:
    from mixhub import MixtureData


class ScoreTest(NamedTuple):
    chi_square: float
    df: int
    p_value: float


@attrs.frozen(eq=False)
class ProportionalHazards:
    """The ``score [column]`` for adding each column times a function of time, with its variance
    as the model has it (``assumed``) and as the design has it (``actual``).

    Under weights or clusters the statistic is the same, but is referred to its design-based
    distribution (Rao and Scott 1984). Otherwise a true model would be rejected far too often.
    """

    score: Array
    assumed: Array
    actual: Array
    design_df: float

    @classmethod
    def of(cls, model: BasisModel, data: MixtureData, transform: str) -> ProportionalHazards:
        centred = CentredDesign.of(model.terms, data, model.ties)
        cox, design = centred.loss, centred.columns
        assert isinstance(cox, CoxLikelihood)
        eta = design @ model.coefficients
        steps = cox.steps(eta, design)
        by_time = _transformed(cox.event_times, data, transform)
        trend = by_time[steps.time] - by_time.mean()
        martingale = cox.martingale(steps, trend[:, None])

        def information(factor: Array) -> Array:
            """With each step's part multiplied by its ``factor``, which must not be negative."""
            expected = cox.expected(steps, factor[:, None])[:, 0].clip(0)
            means = weighted_gram(steps.means, steps.weight * factor)
            return weighted_gram(design, expected) - means

        plain = information(np.ones(len(trend)))
        cross = information(trend - trend.min()) + trend.min() * plain
        projection = solve(plain, cross)
        assumed = information(trend**2) - cross @ projection
        if np.ptp(trend) == 0:  # One event time shows no trend.
            assumed[:] = 0
        actual = assumed
        if data.design.is_complex:
            scores = design * martingale - cox.martingale(steps, steps.means * trend[:, None])
            actual = data.sandwich(scores - cox.scores(eta, design) @ projection)
        return cls(martingale[:, 0] @ design, assumed, actual, data.df)

    def of_columns(self, columns: slice) -> ScoreTest:
        score, assumed = self.score[columns], self.assumed[columns, columns]
        if assumed.trace() <= 0:
            return ScoreTest(np.nan, len(score), np.nan)
        statistic = float(score @ solve(assumed, score))
        effects = solve(assumed, self.actual[columns, columns])
        df = effects.trace() ** 2 / (effects * effects.T).sum()
        ratio = statistic / effects.trace()
        if np.isfinite(self.design_df):
            return ScoreTest(statistic, len(score), special.fdtrc(df, df * self.design_df, ratio))
        return ScoreTest(statistic, len(score), special.chdtrc(df, df * ratio))

    def tables(self) -> xr.Dataset:
        each = np.array([self.of_columns(slice(j, j + 1)) for j in range(len(self.score))])
        by_term = xr.DataArray(each, dims=("term", "ph_stat"))
        together = xr.DataArray(np.array(self.of_columns(slice(None))), dims="ph_stat")
        caption = "The test of proportional hazards, {}. A small p-value rejects them."
        tables = {
            "proportional_hazards": shown(by_term, caption=caption.format("term by term")),
            "proportional_hazards_global": shown(together, caption=caption.format("for all terms")),
        }
        return xr.Dataset(tables, {"ph_stat": list(ScoreTest._fields)})


def _transformed(event_times: Array, data: MixtureData, transform: str) -> Array:
    """The function of time, from all strata together and without weights."""
    assert data.time is not None
    if transform == "identity":
        return event_times
    exits = np.sort(data.time)
    if transform == "rank":
        return (exits.searchsorted(event_times) + exits.searchsorted(event_times, "right") + 1) / 2
    table = LifeTable.of(data.time, data.outcome > 0, data.entry)
    return 1 - table.kaplan_meier()[table.times.searchsorted(event_times)]
