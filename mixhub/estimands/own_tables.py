"""The tables that a model asks for, made by the contrasts and pooling that make every effect."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import xarray as xr

from mixhub.contract.errors import MixhubError
from mixhub.contract.labels import PARAMETER_STATS, shown
from mixhub.contract.records import Estimand
from mixhub.contract.tables import EffectTable, ExposureValues, GroupSizes, JointTests, Table
from mixhub.data.small_cells import head_counts, shown_sizes
from mixhub.estimands import intervals
from mixhub.estimands.inquiry import Inquiry
from mixhub.numerics.joint_test import joint_p_value

if TYPE_CHECKING:
    from mixhub.data.cohort_data import CohortData
    from mixhub.estimands.question import Question
    from mixhub.fitting.fit import Fit
    from mixhub.fitting.fitted import Fitted


def own_tables(
    fit: Fit, question: Question, *, by_analysis: bool = False, whole: Fit | None = None
) -> xr.Dataset:
    """The variables of every imputation's ``tables()``, pooled. With ``by_analysis``, only those
    that a sensitivity analysis repeats. A subgroup's fit takes the contrasts of the ``whole``."""
    sources = [source for fitted in fit.fits if (source := fitted.before_screening)]
    if len(sources) < len(fit.fits) or sources[0].record.tables is None:
        return xr.Dataset()
    if fit.data.windows is not None and not sources[0].spec.can("windows"):
        return xr.Dataset()  # Its tables are by column, and contrasts are by chemical.
    # A bootstrap refits the method, and not the models behind its tables.
    inquiry = Inquiry(whole or fit, attrs.evolve(question, intervals=bool(question.intervals)), [])
    asked = list(zip(*map(_tables, sources), strict=True))
    contrasted = [
        each
        for each in asked
        if isinstance(each[0], EffectTable) and (each[0].by_analysis or not by_analysis)
    ]
    if by_analysis and not contrasted:
        return xr.Dataset()
    found = xr.Dataset(coords={"exposure": list(inquiry.data.chemical_names)})
    for imputed in contrasted:
        found[imputed[0].name] = _effects(inquiry, sources, imputed)
    for imputed in asked:
        first = imputed[0]
        if isinstance(first, JointTests):
            tests = zip(*(each.by_exposure for each in imputed), strict=True)
            p_values = [np.nan if None in walds else joint_p_value(walds) for walds in tests]
            found[first.name] = "exposure", p_values, {"heading": first.heading, "p_value": 1}
        elif isinstance(first, ExposureValues):
            values, logged = np.array(first.values, float), np.array(inquiry.data.log_exposures)
            logged = logged[inquiry.data.first_columns]
            values[logged] = np.exp(values[logged])
            found[first.name] = ("exposure", first.dim), values, {"heading": first.heading}
        elif isinstance(first, GroupSizes):
            found = found.assign(_sizes(first, fit.completed, found.sizes[first.dim]))
    return found


def _tables(fitted: Fitted) -> list[Any]:
    assert fitted.record.tables is not None
    tables = list(fitted.record.tables())
    if not all(isinstance(each, Table) for each in tables):
        raise MixhubError(
            f"tables() of {fitted.spec.name!r} must give mixhub.EffectTable, ExposureValues, "
            "GroupSizes or JointTests records."
        )
    return tables


def _no_refits(count: int, screened: bool) -> Iterator[str]:
    yield "A table's model needs draws or a covariance."


def _effects(
    inquiry: Inquiry, sources: Sequence[Fitted], imputed: Sequence[EffectTable]
) -> xr.DataArray:
    table = imputed[0]
    (plan,) = inquiry.plans([Estimand(table.name, table.dims, lambda _: True, table.contrast)])
    fits = [
        source if each.model is None else source.around(each.model)
        for source, each in zip(sources, imputed, strict=True)
    ]
    estimates = [intervals.estimate(each, [plan], inquiry.question, _no_refits) for each in fits]
    contrast = plan.contrasts[table.name]
    values = inquiry.summarise(estimates, table.name, contrast).table
    for each in imputed:
        if each.missing is not None:
            values[each.missing] = np.nan
    dims, values = inquiry.variable(values[..., : len(PARAMETER_STATS)], contrast)
    labels = {"scale": list(contrast.measures), "stat": PARAMETER_STATS, "time": inquiry.times}
    labels = {dim: each for dim, each in {**labels, **contrast.labels}.items() if dim in dims}
    array = xr.DataArray(values, labels, dims, attrs={"heading": table.heading})
    return shown(array, table.as_, table.caption, beside=table.beside, along=table.along)


def _sizes(table: GroupSizes, completed: Sequence[CohortData], count: int) -> dict[str, Any]:
    """Unweighted, averaged over imputations, and withheld where they would describe few people."""
    totals = [
        head_counts(table.groups(data).T[:, None] == np.arange(count)[:, None], data)
        for data in completed
    ]
    sizes = np.full(totals[0].shape, np.nan)
    for j, counts in enumerate(np.mean(totals, axis=0).round().swapaxes(0, 1)):
        sizes[:, j, counts[0] > 0] = shown_sizes(counts[:, counts[0] > 0])
    headings = {"rows": "n", "cases": f"{completed[0].outcome_kind.case}s".capitalize()}
    return {
        f"{table.name}_{ending}": (("exposure", table.dim), values, {"heading": heading})
        for (ending, heading), values in zip(headings.items(), sizes, strict=False)
    }
