"""The options of the methods for windows."""

from __future__ import annotations

from typing import Any

import attrs

from mixhub import options


def _penalty(given: Any) -> tuple[float, ...] | None:
    return None if given is None else options.numbers(given, "penalty", above=0, below=1e100)


@attrs.frozen
class DistributedLagConfig:
    """``n_basis`` cubic B-splines span each chemical's windows. ``penalty`` multiplies their
    squared second differences: one number or one for each chemical, and by default REML's.
    ``df`` asks instead for an unpenalised natural spline with so many evenly spaced knots."""

    n_basis: int = options.whole(20, 4, 100)
    penalty: tuple[float, ...] | None = attrs.field(default=None, converter=_penalty)
    df: int | None = options.whole(None, 2, 100)

    def __attrs_post_init__(self) -> None:
        if self.df and self.penalty:
            raise ValueError("df is for a spline without a penalty, so give one or the other")


@attrs.frozen
class CriticalWindowsConfig:
    """``fdr`` is the false discovery rate among the selected windows. Each of four chains makes
    ``iterations`` proposals; by default, as many as it takes to converge."""

    fdr: float = options.number(0.1, above=0, most=0.5)
    iterations: int | None = options.whole(None, 1000, 100_000_000)
