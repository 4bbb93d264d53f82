"""The outcome, and which kind it is."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd

from mixhub.contract.errors import MixhubError, first_few, suggest
from mixhub.contract.records import Note
from mixhub.data.files.cells import YES_NO, spellings
from mixhub.data.files.table import recode
from mixhub.data.prepare.categories import is_ordered, read_categories
from mixhub.data.prepare.codes import NO_ANSWER, require_no_codes
from mixhub.data.prepare.times import read_times
from mixhub.outcomes import OutcomeKind, outcome_kind
from mixhub.outcomes.categorical import Categorical

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, Mask
    from mixhub.data.files.table import Table
    from mixhub.data.options import Options
    from mixhub.data.prepare.subjects import Subjects

FEW_VALUES = 11  # As on a scale from 0 to 10.
BY_ROW = "values", "time", "entry", "person_time"


@attrs.frozen(eq=False)
class Outcome:
    """Arrays over subjects, with NaN for missing. ``values`` are not yet logged.

    ``levels`` are what the table calls the others and the cases, where it has words for them.
    """

    name: str
    kind: str
    values: Array
    time: Array | None = None
    entry: Array | None = None
    levels: tuple[str, str] | None = attrs.field(default=None, kw_only=True)
    categories: tuple[str, ...] = attrs.field(default=(), kw_only=True)
    person_time: Array | None = attrs.field(default=None, kw_only=True)

    @classmethod
    def read(cls, table: Table, subjects: Subjects, options: Options) -> Outcome:
        name = str(options.outcome or options.event)
        kind = "survival" if options.time else options.kind or _plain_kind(table, name, options)
        if options.log_outcome and kind != "continuous":
            raise MixhubError(f"log_outcome= is for continuous outcomes, but {name!r} is {kind}.")
        times = read_times(table, options)
        if isinstance(described := outcome_kind(kind), Categorical):
            codes, categories = read_categories(table, name, described, options)
            return cls(name, kind, subjects.constant(table, name, codes), categories=categories)
        levels = None
        if described.case:
            values = _cases(table, name, options, times[0] if times else None)
            levels = _level_names(table, name, values)
        else:
            values = table.numbers(name)
            require_no_codes(table, name, values, options)
        if kind == "count":
            wrong = (values < 0) | (values % 1 > 0)
            advice = (
                "Give the events, not their rate"
                if options.person_time
                else "Try kind='continuous'"
            )
            table.require(name, wrong, "which is not a count", f"{advice}.")
        columns = zip([name, options.time, options.entry], [values, *times], strict=False)
        arrays = (subjects.constant(table, str(k), v) for k, v in columns)
        outcome = cls(name, kind, *arrays, levels=levels)
        if column := options.person_time:
            at_risk = subjects.constant(table, column, _person_time(table, column, options))
            return attrs.evolve(outcome, person_time=at_risk)
        return outcome

    @property
    def outcome_kind(self) -> OutcomeKind:
        return outcome_kind(self.kind)

    @property
    def reference(self) -> int:
        """Among ``categories``, once no value is missing."""
        if not isinstance(kind := self.outcome_kind, Categorical):
            return 0
        return kind.choose_reference(np.bincount(self.values.astype(int)))

    @property
    def missing(self) -> Mask:
        arrays = (getattr(self, name) for name in BY_ROW)
        return np.any([np.isnan(each) for each in arrays if each is not None], axis=0)

    def analysed(self, options: Options) -> Array:
        """The ``values``, logged if the options say so."""
        return np.log(self.values) if options.log_outcome else self.values

    def where(self, keep: Mask) -> Outcome:
        arrays = {name: getattr(self, name) for name in BY_ROW}
        return attrs.evolve(self, **{k: v[keep] for k, v in arrays.items() if v is not None})


def _person_time(table: Table, name: str, options: Options) -> Array:
    values = table.numbers(name)
    require_no_codes(table, name, values, options)
    advice = "Person-time must be above zero: correct it, or leave such rows out with subset=."
    table.require(name, values <= 0, "which is no time at risk", advice)
    return values


def on_kind(table: Table, outcome: Outcome, options: Options) -> list[str]:
    """What to say of an outcome that was taken as continuous, and may be something else."""
    name, values = outcome.name, outcome.values[~np.isnan(outcome.values)]
    if options.kind or outcome.kind != "continuous" or not len(values):
        return []
    distinct = len(set(values[:100].tolist()))  # Enough to show that most outcomes have many.
    coded = isinstance(table.dtypes[table.position(name)], pd.CategoricalDtype)
    if coded or distinct <= FEW_VALUES:
        distinct = len(np.unique(values))
    if coded or distinct <= min(FEW_VALUES, len(values) / 2):
        text = (
            f"The outcome {name!r} has {distinct} levels, and is taken as continuous: in order and "
            "as far apart as their numbers. If they are, say kind='continuous'. If only their "
            "order is known, say kind='ordinal'; if they have none, kind='multinomial'; and if it "
            "counts, kind='count'."
        )
        return [Note(text, "caution")]
    if values.min() == 0 and not (values % 1).any():
        return [f"{name!r} is taken as continuous. If it counts, say kind='count'."]
    return []


def _plain_kind(table: Table, name: str, options: Options) -> str:
    if options.person_time:
        return "count"
    if options.case:
        return "binary"
    if is_ordered(table, name) and table.column(name).nunique() > 2:
        return "ordinal"
    if table.plain(name) is None and (cells := table.column(name)).dtype.kind not in "biuf":
        # A few words are categories; many values with a word among them are mistyped numbers.
        levels = cells.dropna().astype("str").drop_duplicates()
        return "continuous" if len(levels) > 2 and levels.str.contains("[0-9]").any() else "binary"
    values = table.numbers(name)
    values = values[~np.isnan(values)]
    if len(set(values[:20].tolist())) > 5:
        return "continuous"
    distinct = np.unique(values)
    if len(distinct) <= 2:
        return "binary" if len(distinct) == 2 or set(distinct) <= {0, 1} else "continuous"
    if len(distinct) <= 5 and set(distinct) - NO_ANSWER in ({0, 1}, {1, 2}):
        codes = [int(code) for code in distinct if code in NO_ANSWER]
        raise MixhubError(
            f"The outcome {name!r} looks binary, with {codes} for no answer. Declare "
            f"missing_codes={{{name!r}: {codes}}}, or else kind='continuous' or kind='count'."
        )
    return "continuous"


def _level_names(table: Table, name: str, cases: Array) -> tuple[str, str] | None:
    codes, levels = table.categories(name, named=True)
    if all(level.isdecimal() or level in ("True", "False") for level in levels):
        return None
    others, chosen = (
        " or ".join(levels[int(code)] for code in np.unique(codes[cases == side]))
        for side in (0, 1)
    )
    return (others, chosen) if others and chosen and others != chosen else None


def _cases(table: Table, name: str, options: Options, time: Array | None) -> Array:
    """1 for a case or event, else 0."""
    codes, levels = table.categories(name)
    labels = table.value_labels(name)
    words = [labels.get(level, level) for level in levels]
    shown = first_few(map(repr, words), 6)
    if not options.case:
        for reading in words, levels:
            meanings = [YES_NO.get(level.lower()) for level in reading]
            if None not in meanings:
                return recode(codes, meanings)
        advice = f"Say which level is the case, such as case={words[-1]!r}"
        if time is not None and len(levels) > 2 and not options.competing:
            advice += (
                ", and name in competing= any level that is another event, such as death from "
                "another cause. The rest count as censored"
            )
        if time is None and len(levels) > 2:
            advice = (
                "A binary outcome has two: declare the others in missing_codes=, or recode it. "
                "To keep them all, say kind='multinomial', or kind='ordinal' if they have an order"
            )
        raise MixhubError(f"{name!r} has the levels {shown}, not just 0/1 or yes/no. {advice}.")
    chosen = named_levels(table, name, options.case, "case")
    if time is None and len({w.casefold() for w in np.array(words)[~chosen]}) > 1:
        raise MixhubError(
            f"{name!r} has the levels {shown}, and more than one is not the case. Declare those "
            "that mean no answer in missing_codes=, or recode the outcome as 0 and 1."
        )
    if time is not None and not any(YES_NO.get(level.lower()) == 0 for level in levels):
        # A cause of death is often blank for survivors, whom dropping would leave out of risk sets.
        blank = np.isnan(codes) & ~np.isnan(time)
        if blank.mean() > 0.1:
            advice = "Fill in 0 for those who were censored, and leave the rest out with subset=."
            raise table.fault(name, blank, "though the time is known", advice)
    return recode(codes, chosen)


def named_levels(table: Table, name: str, wanted: list[Any], option: str) -> Mask:
    """``[level]``: those that an option names, by code or by label."""
    levels, labels = table.categories(name)[1], table.value_labels(name)
    words = [labels.get(level, level) for level in levels]
    names = [
        {each.casefold() for each in spellings(pair)} for pair in zip(levels, words, strict=True)
    ]
    chosen = np.zeros(len(levels), dtype=bool)
    for case in wanted:
        spelt = {each.casefold() for each in spellings([case])}
        spelt |= {str(int(YES_NO[each])) for each in spelt & {"true", "false"}}
        spelt |= {"true"} if "1" in spelt else set()
        if not any(found := [bool(spelt & each) for each in names]):
            raise MixhubError(f"No row has {option}={case!r} in {name!r}. {suggest(case, words)}")
        chosen |= found
    return chosen
