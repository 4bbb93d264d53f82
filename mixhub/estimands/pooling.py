"""Rubin's rules."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from mixhub.contract.arrays import Array
from mixhub.contract.labels import PARAMETER_STATS, wald_table
from mixhub.contract.stacking import stack


class Pooled(NamedTuple):
    estimate: Array
    variance: Array
    df: Array


def rubin(estimates: Array, variances: Array, df: ArrayLike) -> Pooled:
    """Pool over the first axis, with the degrees of freedom of Barnard and Rubin (1999)."""
    if (count := len(estimates)) == 1:
        return Pooled(estimates[0], variances[0], np.full(variances.shape[1:], df, dtype=float))
    within, df = variances.mean(axis=0), np.asarray(df, dtype=float)
    between = (1 + 1 / count) * estimates.var(axis=0, ddof=1)
    total = within + between
    with np.errstate(all="ignore"):
        missing = np.where(total > 0, between / total, 0)
        observed = df * (1 - 2 / (df + 3)) * (1 - missing)
        pooled_df = 1 / (missing**2 / (count - 1) + 1 / observed)
    return Pooled(estimates.mean(axis=0), total, pooled_df)


def pool_tables(tables: list[xr.Dataset]) -> xr.Dataset:
    """Selections or summaries over imputations: Rubin's rules for parameters, else the mean.

    A test without a standard error has no such rule, and takes its median p-value.
    """
    if len(tables) == 1 or not tables[0].data_vars:
        return tables[0].copy()
    stacked = stack(tables, {"imputation": range(len(tables))})
    if "parameters" in stacked:  # A term that a search left out in one imputation is zero there.
        kept = [np.isin(stacked["term"], table.indexes.get("term", ())) for table in tables]
        absent = ~xr.DataArray(kept, dims=("imputation", "term")) & (stacked["stat"] == "estimate")
        stacked["parameters"] = stacked["parameters"].where(~absent, 0)
    pooled = {name: _averaged(stacked.variables[name]) for name in stacked.data_vars}
    if "parameters" in stacked and "se" in (stats := stacked["stat"].values.tolist()):
        df = stacked["parameter_df"].min("imputation") if "parameter_df" in stacked else np.inf
        for name in "parameters", "refitted":  # The degrees of freedom are those of the last.
            if name in stacked:
                table = stacked.variables[name].transpose("imputation", "term", "stat")
                values, pooled_df = _pool_parameters(table.values, stats, df)
                pooled[name] = xr.Variable(table.dims[1:], values, table.attrs)
                pooled["parameter_df"] = xr.Variable("term", pooled_df)
    labels = stacked.isel(imputation=0, drop=True).coords
    return xr.Dataset(pooled, labels, tables[0].attrs)


def _averaged(stacked: xr.Variable) -> xr.Variable:
    rule = stacked.attrs.get("pool", "median" if "test" in stacked.attrs else "mean")
    if stacked.dtype.kind not in "biuf" or rule == "first":
        return stacked.isel(imputation=0)
    average = stacked.median if rule == "median" else stacked.mean
    return average("imputation", keep_attrs=True)


def _pool_parameters(values: Array, stats: list[str], df: ArrayLike) -> tuple[Array, Array]:
    """``[term, stat]`` and its degrees of freedom, from ``[imputation, term, stat]``."""
    by_stat = {k: xr.Variable(("imputation", "term"), values[..., j]) for j, k in enumerate(stats)}
    found = rubin(by_stat["estimate"].values, by_stat["se"].values ** 2, df)
    table = wald_table(found.estimate, np.sqrt(found.variance), found.df)
    pooled = dict(zip(PARAMETER_STATS, table.T, strict=True))
    untested = np.isnan(pooled["se"])
    pooled["estimate"][untested] = by_stat["estimate"].mean("imputation").values[untested]
    if "p_value" in stats:
        pooled["p_value"][untested] = by_stat["p_value"].median("imputation").values[untested]
    blank = np.full(len(table), np.nan)
    return np.column_stack([pooled.get(stat, blank) for stat in stats]), found.df
