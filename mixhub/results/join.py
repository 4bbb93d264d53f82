"""The outer join of results that have different variables and labels."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import attrs
import numpy as np
import xarray as xr

from mixhub.contract.stacking import Stack

# Dimensions whose labels mean the same for every method. Any other is a method's own.
_SHARED = (
    *("exposure", "pair", "scale", "quantile", "group", "level", "modified_by", "profile", "time"),
    "window",
)
# Coordinates that describe a shared dimension's labels, and are added after the join.
_DESCRIBING = {"first": "pair", "second": "pair", "modifier": "level", "level_name": "level"}
# The attributes by which a variable says how to show or treat it.
_MARKS = (
    *("shown_as", "caption", "scale", "scale_label", "null", "is_ratio", "test", "by_split"),
    *("beside", "along", "heading", "p_value", "customary"),
)


@attrs.frozen(eq=False)
class Part:
    """A Dataset's numbers and text as plain arrays, which are far quicker to send and join."""

    variables: dict[str, tuple[tuple[str, ...], np.ndarray]] = attrs.field(factory=dict)
    labels: dict[str, np.ndarray] = attrs.field(factory=dict)
    marks: dict[str, dict[str, Any]] = attrs.field(factory=dict)

    @classmethod
    def of(cls, found: xr.Dataset, left_out: list[str], rows: int | None = None) -> Part:
        """Variables that cannot be stored, or have a value for each of the ``rows``, are named
        in ``left_out`` instead."""
        part, every, sizes = cls(), found.variables, found.sizes
        for dim, size in sizes.items():
            labels = _plain(every[dim].values) if dim in every else np.arange(size)
            personal = size == rows and dim not in (*_SHARED, "term", "stat")
            if labels is not None and not personal:
                distinct = len(set(labels.tolist())) == size and not np.any(labels != labels)
                part.labels[_word(dim)] = labels if distinct else np.arange(size)
        for name, variable in every.items():
            if name in sizes or variable.dims == (_DESCRIBING.get(str(name)),):
                continue
            values, dims = _plain(variable.values), tuple(map(_word, variable.dims))
            if values is None or len(set(dims) & part.labels.keys()) < len(dims):
                left_out.append(str(name))
            else:
                numeric = values.dtype.kind != "U"
                part.variables[_word(name)] = dims, values.astype(float) if numeric else values
                part.marks[_word(name)] = _marks(variable.attrs)
        return part

    def __or__(self, other: Part) -> Part:
        variables, labels = self.variables | other.variables, self.labels | other.labels
        return Part(variables, labels, self.marks | other.marks)

    def only(self, names: Mapping[str, str]) -> Part:
        """These variables, under new names."""
        kept = {new: self.variables[old] for old, new in names.items() if old in self.variables}
        labels = {dim: self.labels[dim] for dims, _ in kept.values() for dim in dims}
        marks = {new: self.marks[old] for old, new in names.items() if old in self.marks}
        return Part(kept, labels, marks)

    def marked(self, mark: str) -> list[str]:
        """The variables that carry this mark."""
        return [name for name, marks in self.marks.items() if mark in marks]

    def without_terms(self, names: Sequence[str]) -> Part:
        """With no trace of these terms, nor of the products and functions that name them."""
        if not names or "term" not in self.labels:
            return self
        named = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, names))})(?!\w)")
        keep = np.array([not named.search(str(term)) for term in self.labels["term"]], dtype=bool)
        variables = {
            name: (dims, values.compress(keep, dims.index("term")) if "term" in dims else values)
            for name, (dims, values) in self.variables.items()
        }
        return Part(variables, self.labels | {"term": self.labels["term"][keep]}, self.marks)


def _marks(attributes: Mapping[Any, Any]) -> dict[str, Any]:
    """The marks among a variable's attributes, as types that netCDF can hold."""
    marks = {mark: attributes[mark] for mark in _MARKS if mark in attributes}
    return {k: float(v) if isinstance(v, Real) else str(v) for k, v in marks.items()}


def prefixed(variables: Mapping[Any, xr.DataArray], prefix: str) -> dict[str, xr.DataArray]:
    """The variables under longer names, also where their marks name each other."""
    renamed = {}
    for name, values in variables.items():
        named = {
            mark: values.attrs[mark].split() for mark in ("beside", "along") if mark in values.attrs
        }
        marks = {mark: " ".join(prefix + each for each in names) for mark, names in named.items()}
        renamed[f"{prefix}{name}"] = values.assign_attrs(marks)
    return renamed


def _word(name: object) -> str:
    return re.sub(r"\W", "_", str(name))[:200] or "_"


def _plain(values: np.ndarray) -> np.ndarray | None:
    if values.dtype.kind in "OT" and all(isinstance(value, str) for value in values.flat):
        values = np.array(values.tolist(), dtype=str)
    return values if values.dtype.kind in "biufU" else None


class Join(Stack):
    """Stacks the parts of methods that do not know each other's names.

    A name that is already in use with another meaning gains the suffix of the part that brings it,
    so add core's own parts first.
    A meaning is a variable's dimensions, type and scale. It keeps the first marks that it is given,
    and ``captions`` holds the caption of each part that marks it, by the part's first label.
    """

    def __init__(self, labels: Mapping[str, Sequence[Any]], reserved: Iterable[str] = ()) -> None:
        super().__init__(labels)
        self.meanings: dict[str, Any] = dict.fromkeys([*reserved, *_DESCRIBING], "reserved")
        self.meanings |= {dim: "reserved" for dim in labels if dim not in (*_SHARED, "stat")}
        self.marks: dict[str, dict[str, Any]] = {}
        self.captions: dict[str, dict[str, str]] = {}

    def expect(self, name: str, *dims: str) -> None:
        """Keep this name for numbers with these dimensions."""
        self.meanings[name] = dims, False, None

    def add(self, part: Part, suffix: str, **place: int) -> None:
        """Add ``part`` at a position on each leading dimension."""
        used = dict.fromkeys(dim for dims, _ in part.variables.values() for dim in dims)
        placed = {dim: self._dimension(dim, part.labels[dim], suffix) for dim in used}
        for name, (own, values) in part.variables.items():
            positions, marks = dict(placed[dim] for dim in own), part.marks.get(name, {})
            dims, known = (*place, *positions), self.meanings.get(name)
            if isinstance(known, tuple) and sorted(known[0]) == sorted(dims):
                dims = known[0] if known[0][: len(place)] == tuple(place) else dims
            name = self._claim(name, (dims, values.dtype.kind == "U", marks.get("scale")), suffix)
            known_marks = self.marks.get(name, {})
            self.marks[name] = marks | known_marks
            if "beside" in marks:
                every = f"{known_marks.get('beside', '')} {marks['beside']}".split()
                self.marks[name]["beside"] = " ".join(dict.fromkeys(every))
            if "shown_as" in marks and place:
                dim, position = next(iter(place.items()))
                label = list(self.labels[dim])[position]
                self.captions.setdefault(name, {})[label] = marks.get("caption", "")
            self.put(name, values, positions, place)

    def _claim(self, name: str, meaning: Any, suffix: str) -> str:
        while self.meanings.setdefault(name, meaning) != meaning:
            name = f"{name}_{suffix}"
        return name

    def _dimension(self, dim: str, labels: np.ndarray, suffix: str) -> tuple[str, list[int]]:
        listed, known = labels.tolist(), self.labels.get(dim)
        if dim in _SHARED and known is not None:
            if listed == list(range(len(known))):  # It came without labels.
                listed = list(known)
            elif not all(label in known for label in listed):
                dim = f"{dim}_{suffix}"
        text = isinstance(listed[0], str) if listed else labels.dtype.kind == "U"
        dim = self._claim(dim, "text labels" if text else "numeric labels", suffix)
        return dim, self.positions(dim, listed)

    def variables(self) -> dict[str, xr.Variable]:
        found = {}
        for name, marks in self.marks.items():
            if name in self.captions:
                marks = marks | {"captions": json.dumps(self.captions[name])}
            found[name] = xr.Variable(*self.array(name), marks).transpose(*self.meanings[name][0])
        return found

    def coordinates(self, variables: Mapping[str, xr.Variable]) -> dict[str, Any]:
        """The labels of the dimensions that these variables have."""
        used = {dim for each in variables.values() for dim in each.dims}
        return {dim: np.array(list(labels)) for dim, labels in self.labels.items() if dim in used}
