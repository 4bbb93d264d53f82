"""Numbers that may stand for "refused" or "unknown", and not for a measurement."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mixhub.data.files.cells import label, spellings

if TYPE_CHECKING:
    from collections.abc import Sequence

    from mixhub.contract.arrays import Array, IntArray
    from mixhub.data.files.table import Table
    from mixhub.data.options import Options

# What questionnaires write for "refused" and "unknown".
NO_ANSWER = frozenset(
    {7, 8, 9, 77, 88, 98, 99, 777, 888, 999, 7777, 9999, -1, -7, -8, -9, -99, -999}
)
_LONG = [
    *(digit * length for digit in "5678" for length in range(3, 10)),
    *("9" * length + end for length in range(1, 9) for end in ("7", "8", "9", "9.9", "9.99")),
    *("77", "88"),
]
_POSITIVE = [float(code) for code in _LONG]
_CODES = frozenset({*_POSITIVE, *(-code for code in [*_POSITIVE, *range(1, 10), 9.9, 9.99])})
_CEILING = 99.9  # As often the top of a percentage or of an instrument's display as a code.


def _is_code(value: float) -> bool:
    return round(float(value), 3) in _CODES


def _spelt(value: float) -> str:
    return label(round(float(value), 3))  # 999.9 is not exact in 32 bits.


def far_codes(values: Array, real: Sequence[object]) -> list[float]:
    """The codes such as -99 and 999 that lie far outside the other values, and are not ``real``.

    Far is beyond the others by their whole range; or by their interquartile range, for a code that
    repeats; or below zero, where no other value is.
    """
    ends = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    if not any(map(_is_code, ends)):
        return []
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    first, last = 0, len(distinct) - 1
    while first < last and distinct[first] < 0 and _is_code(distinct[first]):
        first += 1
    while first < last and distinct[last] > 0 and _is_code(distinct[last]):
        last -= 1
    first -= _steps_below_zero(distinct[: last + 1], counts[: last + 1], first)
    low, high = distinct[first], distinct[last]
    if low == high:
        return []
    others = values[(values >= low) & (values <= high)]
    lower, median, upper = np.quantile(others, [0.25, 0.5, 0.75])
    long_tailed = low >= 0 and high - median > 3 * (median - low)
    found = []
    for k in (*range(first), *range(last + 1, len(distinct))):
        code = distinct[k]
        # The largest of a count or a concentration is often twice the next, and may be any number.
        if long_tailed and counts[k] == 1 and 0 < code < (10 if code < 99 else 5) * high:
            continue
        gap = max(low - code, code - high)
        repeats = counts[k] >= 3 and abs(code) >= 77 and gap > upper - lower
        # -1 is a step like any other on a scale such as -1, 0, 1.
        negative = code < 0 <= low and (code < -1 or last - first >= 10)
        if (gap > high - low or repeats or negative) and _spelt(code) not in spellings(real):
            found.append(float(code))
    return found


def _steps_below_zero(distinct: Array, counts: IntArray, first: int) -> int:
    """How many of the values before ``first``, from -1 to -9, are a scale that runs on below zero.

    A change or a score does so in whole steps, and is not piled up against zero as an amount is.
    """
    start = int(np.searchsorted(distinct, -9))
    scale, counts, steps = distinct[start:], counts[start:], first - start
    if steps <= 0 or distinct[first] > 2 or (scale % 1).any() or (steps == 1 and counts[0] >= 5):
        return 0
    lower, median, upper = np.quantile(np.repeat(scale, counts), [0.25, 0.5, 0.75])
    gaps = np.diff(scale[: steps + 1])
    stragglers = (counts[:steps] <= 2) & (gaps <= max(2, upper - lower))
    two_sided = 3 * (median - scale[0]) >= scale[-1] - median
    return steps if two_sided and ((gaps == 1) | stragglers).all() else 0


def listed(codes: Sequence[float]) -> str:
    return f"[{', '.join(map(_spelt, codes))}]"


def require_no_codes(table: Table, name: str, values: Array, options: Options) -> None:
    """Raise ``MixhubError`` for codes that are declared neither missing nor real."""
    if (codes := far_codes(values, options.real_values.get(name, ()))) and codes != [_CEILING]:
        given = f"{{{name!r}: {listed(codes)}}}"
        raise table.fault(
            name,
            np.isin(values, codes),
            "which looks like a code, far outside the other values",
            f"If it means no value, declare missing_codes={given}; if it is real, "
            f"real_values={given}.",
        )
