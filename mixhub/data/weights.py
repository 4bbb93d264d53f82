"""How unequal the weights are, and what that costs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mixhub.contract.records import Note
from mixhub.numerics.small_sample import effective_rows

if TYPE_CHECKING:
    from collections.abc import Iterator

    from mixhub.contract.arrays import Array

_LARGEST = 5
_LEAST_EFFICIENCY = 0.2  # Oversampling in a national survey costs about half the rows.
_PERCENTILES = {"min": 0, "p1": 0.01, "median": 0.5, "p99": 0.99, "max": 1}


def _percent_in_largest(weights: Array) -> float:
    return 100 * np.sort(weights)[-_LARGEST:].sum() / weights.sum()


def weight_table(weights: Array) -> pd.DataFrame:
    row = {"n": len(weights), "effective_n": effective_rows(weights)}
    row |= {"mean": weights.mean(), "sd": weights.std(ddof=1)}
    row |= dict(zip(_PERCENTILES, np.quantile(weights, [*_PERCENTILES.values()]), strict=True))
    return pd.DataFrame([row | {"percent_in_five_largest": _percent_in_largest(weights)}])


def on_weights(weights: Array) -> Iterator[str]:
    if (effective := effective_rows(weights)) < _LEAST_EFFICIENCY * len(weights):
        yield Note(
            f"The weights are so unequal that {len(weights):,} rows count as about "
            f"{effective:,.0f}, and five of them hold {_percent_in_largest(weights):.0f}% of the "
            "total. Check the largest weights, and whether stabilised or truncated ones change "
            "the result.",
            "caution",
        )
