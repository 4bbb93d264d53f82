"""The one route by which results are stacked: by method, outcome, setting, level or imputation."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr


class _Piece(NamedTuple):
    place: Mapping[str, int]
    positions: Mapping[str, Sequence[int]]
    values: np.ndarray


class Stack:
    """Places arrays at a position on leading dimensions, and by their labels on their own.

    Labels keep the order in which they were first seen. What no array fills is NaN, or empty text.
    An array is repeated along a dimension that only others of its name have.
    """

    def __init__(self, labels: Mapping[str, Iterable[Any]]) -> None:
        self.labels = {dim: {x: k for k, x in enumerate(each)} for dim, each in labels.items()}
        self.pieces: dict[str, list[_Piece]] = {}

    def positions(self, dim: str, labels: Iterable[Any]) -> list[int]:
        """Where these labels stand, after any new ones are added."""
        known = self.labels.setdefault(dim, {})
        return [known.setdefault(label, len(known)) for label in labels]

    def put(
        self,
        name: str,
        values: np.ndarray,
        positions: Mapping[str, Sequence[int]],
        place: Mapping[str, int],
    ) -> None:
        """``positions`` has an entry for each axis of ``values``, in their order."""
        self.pieces.setdefault(name, []).append(_Piece(place, positions, values))

    def array(self, name: str) -> tuple[tuple[str, ...], np.ndarray]:
        """The dimensions and the values of all that was put under this name."""
        pieces = self.pieces[name]
        widest = max(pieces, key=lambda each: len(each.positions))
        inner = list(dict.fromkeys(dim for each in (widest, *pieces) for dim in each.positions))
        dims = (*widest.place, *inner)
        shape = [len(self.labels[dim]) for dim in dims]
        dtype = np.result_type(*{each.values.dtype for each in pieces})
        if dtype.kind in "biu" and sum(each.values.size for each in pieces) < math.prod(shape):
            dtype = np.dtype(float)
        joined = np.zeros(shape, dtype)
        if dtype.kind not in "biu":
            joined[...] = np.nan if dtype.kind in "fc" else ""
        for place, positions, values in pieces:
            own = list(positions)
            values = values.transpose([own.index(dim) for dim in inner if dim in own])
            values = values[tuple(slice(None) if dim in own else None for dim in inner)]
            cells = np.ix_(*(positions.get(dim, range(len(self.labels[dim]))) for dim in inner))
            at: Any = (*place.values(), *cells, ...)
            joined[at] = values
        return dims, joined


def stack(results: Sequence[xr.Dataset], along: Mapping[str, Sequence[Any]]) -> xr.Dataset:
    """One Dataset from one for each combination of the labels ``along``, the last varying fastest.

    Every variable gains those dimensions, and so does a coordinate unless it describes labels alike
    in all that have them. A variable has the attributes of its first with the most dimensions.
    """
    stacked, sources = Stack(along), dict[str, list[xr.Variable]]()
    labelled = {dim: each.variables[dim] for each in results[::-1] for dim in each.indexes}
    # Labels that all agree on go by position, since they may repeat.
    differing = {
        dim
        for each in results
        for dim, index in each.indexes.items()
        if not index.equals(labelled[dim].to_index())
    }
    for at, result in zip(np.ndindex(*map(len, along.values())), results, strict=True):
        place, positions = dict(zip(along, at, strict=True)), {}
        for dim, size in result.sizes.items():
            labels = result.get_index(dim).tolist() if dim in differing else range(size)
            positions[dim] = stacked.positions(str(dim), labels)
        for name, variable in result.variables.items():
            if name not in result.dims:
                own = {str(dim): positions[dim] for dim in variable.dims}
                stacked.put(str(name), variable.values, own, place)
                sources.setdefault(str(name), []).append(variable)
    variables = {
        name: xr.Variable(*stacked.array(name), max(each, key=np.ndim).attrs)
        for name, each in sources.items()
    }
    coordinates: dict[Any, Any] = {dim: list(labels) for dim, labels in along.items()}
    for dim in stacked.labels:
        if dim in labelled:
            coordinates[dim] = list(stacked.labels[dim]) if dim in differing else labelled[dim]
    for name in [name for name in variables if any(name in each.coords for each in results)]:
        coordinates[name] = _shared(variables.pop(name), len(along))
    return xr.Dataset(variables, coordinates)


def _shared(coordinate: xr.Variable, leading: int) -> xr.Variable:
    """Without the ``leading`` dimensions, if it describes labels and those who have them agree."""
    if coordinate.ndim == leading:
        return coordinate
    count, shape = math.prod(coordinate.shape[:leading]), coordinate.shape[leading:]
    values = coordinate.values.reshape(count, *shape)
    blank = values == "" if values.dtype.kind in "OU" else values != values
    known = np.take_along_axis(values, blank.argmin(axis=0)[None], axis=0)[0]
    agree = ((values == known) | blank).all()
    return xr.Variable(coordinate.dims[leading:], known) if agree else coordinate
