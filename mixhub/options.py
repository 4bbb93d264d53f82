"""Fields for a method's config class, which check what the user gives. Light to import.

A field whose default is `None` also takes `None`.
"""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import attrs

__all__ = ["covariates", "folds", "listed", "number", "numbers", "one_of", "ties", "whole"]


def one_of(*choices: Any, default: Any = attrs.NOTHING) -> Any:
    """One of these choices, by default the first."""

    def check(_: object, field: Any, value: Any) -> None:
        if value not in choices:
            raise ValueError(f"{field.name} must be one of {', '.join(map(str, choices))}.")

    return attrs.field(default=choices[0] if default is attrs.NOTHING else default, validator=check)


def whole(default: Any, least: int, most: int | None = None) -> Any:
    """A whole number from ``least`` to ``most``."""
    wanted = f"from {least:,} " + ("up" if most is None else f"to {most:,}")

    def check(_: object, field: Any, value: Any) -> None:
        if value is None and default is None:
            return
        fits = isinstance(value, Integral)
        if not fits or value < least or (most is not None and value > most):
            raise ValueError(f"{field.name} must be a whole number {wanted}.")

    return attrs.field(default=default, validator=check)


def number(
    default: Any,
    *,
    above: float | None = None,
    least: float | None = None,
    below: float | None = None,
    most: float | None = None,
) -> Any:
    """A finite number. It may equal ``least`` and ``most``, but not ``above`` or ``below``."""
    holds, wanted = _range(above, least, below, most)

    def check(_: object, field: Any, value: Any) -> None:
        if value is None and default is None:
            return
        if not holds(value):
            raise ValueError(f"{field.name} must be a number {wanted}.")

    return attrs.field(default=default, validator=check)


def numbers(
    given: Any,
    name: str,
    *,
    above: float | None = None,
    least: float | None = None,
    below: float | None = None,
    most: float | None = None,
) -> tuple[float, ...]:
    """For the converter of an option ``name`` that takes one ``number`` or a list of them."""
    holds, wanted = _range(above, least, below, most)
    if not all(map(holds, values := listed(given))):
        raise ValueError(f"{name} must be a number {wanted}, or a list of them.")
    return tuple(map(float, values))


def _range(
    above: float | None, least: float | None, below: float | None, most: float | None
) -> tuple[Callable[[Any], bool], str]:
    """A test for a finite number within these bounds, and the bounds in words."""
    every = [
        ("above", operator.gt, above),
        ("at least", operator.ge, least),
        ("below", operator.lt, below),
        ("at most", operator.le, most),
    ]
    bounds = [(words, compare, bound) for words, compare, bound in every if bound is not None]

    def holds(value: Any) -> bool:
        finite = isinstance(value, Real) and math.isfinite(value)
        return finite and all(compare(float(value), bound) for _, compare, bound in bounds)

    return holds, " and ".join(f"{words} {bound:g}" for words, _, bound in bounds)


def listed(given: Any) -> tuple[Any, ...]:
    """A converter for an option that takes one value or a list of them."""
    several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    return tuple(given) if several else (given,)


def ties() -> Any:
    """The rule for tied event times: ``"efron"`` or ``"breslow"``."""
    return one_of("efron", "breslow")


def folds(default: int | None) -> Any:
    """What ``context.folds`` takes: a count, or a label for each row."""

    def convert(given: Any) -> int | tuple[Any, ...] | None:
        if given is None and default is None:
            return None
        return int(given) if isinstance(given, Integral) else listed(given)

    return attrs.field(default=default, converter=convert)


def covariates() -> Any:
    """True for all the covariates, or their names; by default none."""

    def convert(given: Any) -> bool | tuple[str, ...]:
        if isinstance(given, bool):
            return given
        names = listed(given)
        if isinstance(given, Real) or not all(isinstance(name, str | Integral) for name in names):
            raise ValueError("it must be true, false or a list of covariates.")
        return tuple(dict.fromkeys(map(str, names)))

    return attrs.field(default=False, converter=convert)
