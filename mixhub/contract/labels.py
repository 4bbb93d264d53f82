"""The one route from arrays to labelled results."""

from __future__ import annotations

import functools
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from scipy import special

from mixhub.contract.errors import MixhubError

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from numpy.typing import ArrayLike

    from mixhub.contract.arrays import Array, IntArray
    from mixhub.data.mixture import MixtureData

PARAMETER_STATS = ["estimate", "se", "lower", "upper", "p_value"]


def distinct(labels: Sequence[str]) -> list[str]:
    """``labels`` with repeats numbered: users' names may hold the ``:`` that joins a pair."""
    seen: Counter[str] = Counter()
    numbered = []
    for label in labels:
        seen[label] += 1
        numbered.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return numbered


def dataset(
    variables: Mapping[str, Any],
    coordinates: Mapping[str, Any],
    about: dict[str, Any] | None = None,
) -> xr.Dataset:
    """``xarray.Dataset``, but each index of names is made once, since pandas is slow to."""
    indexed = dict(coordinates)
    for dim, labels in coordinates.items():
        names = np.asarray(labels if isinstance(labels, list | np.ndarray) else None)
        if names.ndim == 1 and names.dtype.kind == "U":
            indexed[dim] = _index(dim, tuple(names.tolist()))
    return xr.Dataset(variables, indexed, about)


@functools.lru_cache(maxsize=64)
def _index(dim: str, labels: tuple[str, ...]) -> xr.IndexVariable:
    return xr.IndexVariable(dim, np.array(labels, dtype=str))


def pair_coordinates(names: Sequence[str]) -> dict[str, Any]:
    """Coordinates of the ``pair`` dimension: every pair, in the order of the exposures."""
    first, second = (np.array(names)[index] for index in np.triu_indices(len(names), 1))
    labels = distinct([f"{a}:{b}" for a, b in zip(first, second, strict=True)])
    return {
        "pair": np.array(labels, dtype=str),
        "first": ("pair", first),
        "second": ("pair", second),
    }


def over_every_pair(values: ArrayLike, pairs: IntArray, exposures: int) -> Array:
    """The ``values`` of some ``pairs [pair, 2]`` along the ``pair`` dimension, zero elsewhere."""
    square = np.zeros((exposures, exposures))
    square[tuple(pairs.T)] = values
    return square[np.triu_indices(exposures, 1)]


def selection(
    data: MixtureData,
    selected: ArrayLike,
    importance: ArrayLike,
    pair_selected: ArrayLike | None = None,
    pair_importance: ArrayLike | None = None,
    *,
    fdr: float | None = None,
    posterior: bool = False,
    sets: tuple[ArrayLike, ArrayLike] | None = None,
    by_chemical: bool = False,
) -> xr.Dataset:
    """The answer to ``mixhub_select``, from arrays over the exposures and over ``data.pairs``.

    Give ``fdr`` only if the selection holds that false discovery rate: reports repeat the claim.
    ``posterior`` says that ``importance`` is each exposure's probability of having an effect.
    ``sets`` are for effects that lie among several exposures: each exposure's set, as a number or
    NaN, and the probability that its set holds an effect.
    A method that reads ``data.windows`` gives its arrays ``by_chemical``.
    """
    variables: dict[str, Any] = {
        "selected": ("exposure", np.asarray(selected, dtype=float)),
        "importance": ("exposure", np.asarray(importance, dtype=float)),
    }
    names = data.chemical_names if by_chemical else data.exposure_names
    coordinates: dict[str, Any] = {"exposure": list(names)}
    if pair_selected is not None:
        coordinates |= pair_coordinates(data.exposure_names)
        count = len(data.exposure_names)
        for name, values in ("pair_selected", pair_selected), ("pair_importance", pair_importance):
            given = np.nan if values is None else values
            variables[name] = "pair", over_every_pair(given, data.pairs, count)
    if fdr is not None:
        variables["target_fdr"] = (), float(fdr)
    if posterior:
        picked = variables["importance"][1][variables["selected"][1] > 0]
        variables["expected_false_share"] = (), (1 - picked).sum() / max(len(picked), 1)
    if sets is not None:
        for name, values in zip(("signal_set", "signal_set_probability"), sets, strict=True):
            variables[name] = "exposure", np.asarray(values, dtype=float), {"pool": "first"}
    return dataset(variables, coordinates)


def shown(
    array: xr.DataArray,
    as_: str = "table",
    caption: str = "",
    *,
    beside: Sequence[str] = (),
    along: str | None = None,
) -> xr.DataArray:
    """``array``, marked for the report as ``table``, ``heatmap``, ``curve`` or ``intervals``.

    Use it for a variable of ``summary()`` or of a selection. The mark is stored with the result, so
    the report needs no plugin. A heat map has two dimensions; a curve runs along its first.

    With ``scale`` and ``stat`` it holds effects. ``beside`` names variables to print with it, each
    under its attribute ``heading``. ``along`` names a variable ``[exposure, point]`` in original
    units: the curve then has a panel for each exposure, with that on its axis.
    """
    dimensions = {"table": (0, 1, 2, 3), "heatmap": (2,), "intervals": (1, 2)}
    dimensions["curve"] = (2, 3, 4) if along else (1, 2, 3)
    if not isinstance(array, xr.DataArray):
        raise MixhubError(f"shown takes an xarray.DataArray, not a {type(array).__name__}.")
    if as_ not in dimensions:
        raise MixhubError(f"as_ must be 'table', 'heatmap', 'curve' or 'intervals', not {as_!r}.")
    of_effects = {"time", "scale", "stat"} if {"scale", "stat"} <= set(array.dims) else set()
    if (along or as_ == "intervals") and not of_effects:
        raise MixhubError(
            "A plot of intervals, or a curve along exposures, needs 'scale' and 'stat'."
        )
    if len(set(array.dims) - of_effects) not in dimensions[as_]:
        raise MixhubError(f"An array with the dimensions {array.dims} cannot be shown as a {as_}.")
    named = {"beside": " ".join(beside), "along": along}
    marks = {mark: names for mark, names in named.items() if names}
    return array.assign_attrs(marks, shown_as=as_, caption=str(caption))


def critical_value(df: ArrayLike) -> Array:
    """The multiple of a standard error that makes a 95% interval."""
    return special.stdtrit(df, 0.975)


def wald_table(estimate: Array, se: Array | float, df: Array) -> Array:
    """``[..., stat]``, in the order of ``PARAMETER_STATS``."""
    se = np.where(se > 0, se, np.full_like(estimate, np.nan))
    margin = critical_value(df) * se
    p_value = 2 * special.stdtr(df, -np.abs(estimate / se))
    return np.stack([estimate, se, estimate - margin, estimate + margin, p_value], -1)


def parameter_table(
    terms: Sequence[str],
    estimate: ArrayLike,
    se: ArrayLike = np.nan,
    df: ArrayLike = np.inf,
    *,
    refitted: ArrayLike | None = None,
) -> xr.Dataset:
    """``parameters [term, stat]`` with Wald intervals and tests, and ``parameter_df [term]``.

    If ``se`` is another model's, give that model's estimates as ``refitted``. Its intervals and
    tests then stand beside them, in ``refitted [term, stat]``.
    """
    estimate, se, df = np.broadcast_arrays(
        *(np.array(x, float, ndmin=1) for x in (estimate, se, df))
    )
    dims, untested = ("term", "stat"), refitted is not None
    variables: dict[str, Any] = {
        "parameters": (dims, wald_table(estimate, np.nan if untested else se, df)),
        "parameter_df": ("term", df.copy()),
    }
    if refitted is not None:
        variables["refitted"] = dims, wald_table(np.array(refitted, float, ndmin=1), se, df)
    return dataset(variables, {"term": distinct(terms), "stat": PARAMETER_STATS})
