"""Numbers, lists and effects as text, the same in documents, figures and the terminal."""

import math
import re
import statistics
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import pandas as pd
import xarray as xr

from mixhub.outcomes import outcome_kind
from mixhub.results.view import View

_MOST_DECIMALS = 6
SIGNIFICANCE = 0.05  # A p or q value below this is named in a report's sentences.
PLAIN = View(xr.Dataset(), "difference")  # For numbers that are not on an effect's scale.


class Number(str):
    """A number as it is printed, which a workbook stores as its ``value``."""

    value: float

    def __new__(cls, value: float, style: str) -> Self:
        # Or 33.85 would round one way as measured, and the other way after a log and back.
        printed = super().__new__(cls, format(float(f"{value:.13g}"), style))
        printed.value = value
        return printed


def number(value: Any) -> str:
    """Three significant digits, or four for what may be a ratio just above 1."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, int | float):
        return "" if value is None or value is pd.NA else str(value)
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    if 100 <= abs(value) < 1e12 or value in range(-100, 100):
        return Number(value, ",.0f")
    return Number(value, "#.4g" if 1 < value < 1.1 else "#.3g")


def fixed(value: float, decimals: int = 0) -> str:
    """With so many decimals. NaN is a blank."""
    return Number(value, f"z,.{decimals}f") if math.isfinite(value) else ""


def alike(values: Iterable[float], typical: float) -> list[str]:
    """Measurements with the decimals that give a ``typical`` one three digits, or two if it is
    below 0.1."""
    usable = math.isfinite(typical) and typical
    decimals = max(0, 2 - math.floor(math.log10(abs(typical)))) if usable else 2
    return [fixed(value, decimals if decimals <= 3 else decimals - 1) for value in values]


def ranges(above: Sequence[float], up_to: Sequence[float]) -> list[str]:
    """The limits of groups that are closed on the right. NaN is an open end."""
    cuts = sorted({cut for cut in (*above, *up_to) if cut == cut})
    least = min(
        filter(None, [*map(abs, cuts), *(10 * (b - a) for a, b in pairwise(cuts))]), default=1
    )
    # Laboratories report few digits, and noughts should not be added to them.
    decimals = max(
        (len(cut.partition(".")[2].rstrip("0")) for cut in alike(cuts, least)), default=0
    )
    found = []
    for ends in zip(above, up_to, strict=True):
        low, high = (fixed(end, decimals) for end in ends)
        if low:
            found.append(f">{low} to {high}" if high else f">{low}")
        else:
            found.append(f"≤{high}" if high else "")
    return found


def sizes(view: View, rows: pd.Series, cases: pd.Series | None) -> tuple[str, list[str]]:
    """A column of counts, after its heading. A star stands for one that is withheld."""
    if cases is None:
        return "n", [fixed(count) for count in rows]
    pairs = zip(cases, rows, strict=True)
    counts = [f"{fixed(ill) or '*'}/{fixed(every) or '*'}" for ill, every in pairs]
    case = outcome_kind(view.about["kind"]).case if view.about else None
    return f"{capital(case or 'case')}s/n", counts


def p_value(value: float) -> str:
    """With three decimals, as journals print them."""
    if value < 0.001:
        return "<0.001"
    return ">0.999" if value > 0.999 else fixed(value, 3)


def p_equals(value: float) -> str:
    """A p value in a sentence, as ``= 0.012`` or ``< 0.001``."""
    printed = p_value(value)
    return f"= {printed}" if isinstance(printed, Number) else f"{printed[:1]} {printed[1:]}"


def capital(words: str) -> str:
    """Only the first letter changes, since users' names may follow."""
    return words[:1].upper() + words[1:]


def printable(text: str) -> str:
    """With a mark in place of each character that no document or figure can hold."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Iterable[str], most: int = 10) -> str:
    names = list(names)
    if len(names) > most:
        names = [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def labels_listed(view: View, names: Iterable[str], most: int = 10) -> str:
    """Columns by their labels. A concentration's unit that three or more share is given once."""
    labels = [view.label(name) for name in names]
    units = {unit[1] if (unit := re.search(r" \(([^()]+/[^()]+)\)$", x)) else "" for x in labels}
    if len(labels) < 3 or len(units) > 1 or not (shared := units.pop()):
        return listed(labels, most)
    return f"{listed((x.removesuffix(f' ({shared})') for x in labels), most)} (all in {shared})"


def _decimals(values: Sequence[float], ratios: bool) -> int | None:
    """Two for ratios, unless they are small or close together. For differences, enough for three
    digits of the largest and two of their range. None where no one number would serve."""
    largest, least, spread = max(map(abs, values)), min(values), max(values) - min(values)
    if largest >= 1e6:
        return None
    wanted = [(1, 3), (5 * spread, 2), (least, 2)] if ratios else [(largest, 3), (spread, 2)]
    decimals = max([0, *(digits - 1 - math.floor(math.log10(x)) for x, digits in wanted if x)])
    return decimals if decimals <= _MOST_DECIMALS else None


def _as_shown(view: View, values: Iterable[float]) -> list[float]:
    return [float(100 * (x - 1) if view.in_percent else x) for x in values]


def _own_decimals(view: View, values: Iterable[float]) -> int | None:
    known = [x for x in _as_shown(view, values) if x == x]
    return _decimals(known, view.is_ratio and not view.in_percent) if known else None


def amounts(
    view: View, values: Iterable[float], *others: float, usual: int | None = None
) -> list[str]:
    """Effects to one precision, which the ``others`` follow but do not set. NaN is a blank.

    They take the ``usual`` decimals of their table, unless they need far more.
    """
    values = list(values)
    decimals = _own_decimals(view, values)
    if decimals is not None and usual is not None and decimals <= usual + 1:
        decimals = usual
    shown, null = _as_shown(view, [*values, *others]), 0 if view.in_percent else view.null
    known = [x for x in shown[: len(values)] if x == x]
    excludes = len(known) > 1 and (min(known) > null or max(known) < null)
    sign, unit = ("+", "%") if view.in_percent else ("", "")

    def printed(value: float, is_own: bool) -> str:
        if decimals is None:
            return format(value, f"{sign}.3g") + unit
        digits = decimals
        # An interval that excludes no effect must not seem to touch it.
        while is_own and excludes and round(value, digits) == null and digits < decimals + 2:
            digits += 1
        return format(value, f"{sign}z.{digits}f") + unit

    return ["" if math.isnan(x) else printed(x, k < len(values)) for k, x in enumerate(shown)]


def with_error(estimate: float, error: float) -> str:
    """A number with its Monte Carlo error, if it has one."""
    return number(estimate) if math.isnan(error) else f"{number(estimate)} ({error:.2g})"


class Effect(NamedTuple):
    """``estimate`` belongs with the limits; ``shrunken`` is the method's own, if another."""

    estimate: str
    lower: str
    upper: str
    shrunken: str

    @property
    def interval(self) -> str:
        """As a sentence gives it."""
        return f"{self.lower} to {self.upper}" if self.lower else ""

    def __str__(self) -> str:
        """As a table gives it."""
        words = f"{self.estimate} ({self.lower}, {self.upper})" if self.lower else self.estimate
        return f"{words}; own fit {self.shrunken}" if self.shrunken else words


def effects(view: View, frame: pd.DataFrame, *, same_units: bool = True) -> list[Effect]:
    """Each row of ``view.frame`` as text, with the same decimals if they have the same units."""
    rows = frame.reindex(columns=["estimate", "lower", "upper", "shrunken"]).to_numpy().tolist()
    own = [_own_decimals(view, row[:3]) for row in rows if same_units and row[0] != view.null]
    known = [decimals for decimals in own if decimals is not None]
    usual = statistics.median_high(known) if known else None
    found = []
    for *values, shrunk in rows:
        estimate, lower, upper, shrunken = amounts(view, values, shrunk, usual=usual)
        found.append(Effect(estimate, lower, upper, "" if shrunken == estimate else shrunken))
    return found


def cells(view: View, frame: pd.DataFrame) -> list[str]:
    """Each row of ``view.frame`` as a table prints it: ``1.87 (1.33, 2.62)``."""
    return [str(effect) for effect in effects(view, frame)]
