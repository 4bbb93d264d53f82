"""The exposure profiles that contrasts compare."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from mixhub.contract.errors import MixhubError, suggest

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, Index, IntArray, Mask
    from mixhub.data.cohort_data import CohortData
    from mixhub.data.mixture import Rows
    from mixhub.estimands.question import Question
    from mixhub.numerics.percentiles import Percentiles

QUANTILES = np.arange(1, 20) / 20

# The settings that an exposure can take in a profile.
HELD, LOW, HIGH, DOUBLED = range(4)
GRID = 4 + np.arange(len(QUANTILES))


@attrs.frozen(eq=False)
class Settings:
    """``values`` and ``ranks [setting, exposure]``, and one row with the covariates' profile.

    ``tied`` are the positions of the exposures that could not move between the percentiles asked.
    """

    values: Array
    ranks: Array
    template: Rows
    groups: Mask  # [group, exposure]
    data: CohortData
    percentiles: Percentiles
    tied: IntArray

    @classmethod
    def of(cls, data: CohortData, question: Question) -> Settings:
        if question.average and (reason := data.outcome_kind.not_averaged):
            raise MixhubError(f"average=True {reason}. Leave it out.")
        names, percentiles = data.chemical_names, question.population or data.percentiles
        chemical, first = data.chemical_codes, data.first_columns
        held = {name: value for name, value in question.at.items() if name in names}
        chosen = {"at": held, "low": question.low, "high": question.high}
        levels = [
            default if isinstance(level, Mapping) else level
            for level, default in zip(chosen.values(), (0.5, 0.25, 0.75), strict=True)
        ]
        levels = [*levels, 0.5, *QUANTILES]
        values, ranks = percentiles.contrasted(levels)
        named = [
            set(end) if isinstance(end, Mapping) else set() for end in (question.low, question.high)
        ]
        free = [name not in named[0] | named[1] for name in names]
        tied = np.unique(chemical[_untie(values, ranks, percentiles, np.array(free)[chemical])])
        for setting, (option, level) in enumerate(chosen.items()):
            for name, value in level.items() if isinstance(level, Mapping) else ():
                if name not in names:
                    raise MixhubError(f"{option}= names {name!r}. {suggest(name, names)}")
                j = first[names.index(name)]
                logged = data.log_exposures[j]
                if (
                    not isinstance(value, Real)
                    or not math.isfinite(value)
                    or (logged and value <= 0)
                ):
                    wanted = "a positive number, before logs" if logged else "a number"
                    raise MixhubError(f"{option}[{name!r}] must be {wanted}, not {value!r}.")
                own = chemical == chemical[j]
                values[setting, own] = math.log(value) if logged else value
                ranks[setting, own] = percentiles.rank(j, values[setting, j])
        for name in named[0] ^ named[1]:
            if (values[HIGH] < values[LOW])[first[names.index(name)]]:
                raise MixhubError(
                    f"The high value of {name!r} would be below its low one. Values by name are "
                    "in its own units, not percentiles. Give both low and high if you mean it."
                )
        values[DOUBLED] = np.where(data.log_exposures, values[HELD] + np.log(2), 2 * values[HELD])
        covariates = {name: value for name, value in question.at.items() if name not in names}
        if covariates and question.average:
            raise MixhubError(
                f"at= holds {next(iter(covariates))!r} fixed, but average=True averages over the "
                "covariates. Choose one of them."
            )
        groups = np.zeros((len(data.groups), len(chemical)), dtype=bool)
        for row, members in zip(groups, data.groups.values(), strict=True):
            row[list(members)] = True
        return cls(
            values, ranks, data.covariate_profile(covariates), groups, data, percentiles, tied
        )

    def original(self) -> Array:
        """``values`` in the user's units, as ``[setting, chemical]``."""
        values, logged = self.values.copy(), list(self.data.log_exposures)
        values[:, logged] = np.exp(values[:, logged])
        return values[:, self.data.first_columns]


def _untie(values: Array, ranks: Array, percentiles: Percentiles, free: Mask) -> IntArray:
    """Change the low and high settings, in place, of those ``free`` exposures that percentiles
    would not move, or would move to a value that nobody has. Return their positions.

    One with two values moves between them. Any other moves between its tied value and the median
    of those beyond it.
    """
    ends = [LOW, HIGH] if ranks[LOW, 0] < ranks[HIGH, 0] else [HIGH, LOW]
    stuck = free & (percentiles.two_valued | (values[LOW] == values[HIGH]))
    changed = []
    for j in np.flatnonzero(stuck).tolist():
        tie = values[LOW, j]
        if percentiles.two_valued[j]:
            moved = percentiles([0, 1])[:, j]
        else:
            moved = np.sort([tie, percentiles.beyond(j, tie)])
        for setting, value in zip(ends, moved, strict=True):
            if value != values[setting, j]:
                values[setting, j], ranks[setting, j] = value, percentiles.rank(j, value)
                changed.append(j)
    return np.unique(np.array(changed, dtype=int))


class Profiles:
    """A list of profiles, each of a few numbers, so that many exposures cost little memory.

    A profile puts every exposure at ``base``, then ``first`` (or all of ``group``) at
    ``first_at``, and ``second`` at ``second_at``. -1 means none. The settings are ``LOW``, ``HELD``
    and ``HIGH``, which follow the user's question, and any that ``percentile`` or ``value``
    returns. ``DOUBLED`` is twice ``HELD``. A profile may be at a ``visit`` of its own.

    With windows, ``first`` and ``second`` are chemicals, and move in all their windows. A
    ``window`` limits the move to that one, and without ``first`` moves every chemical in it.
    """

    HELD, LOW, HIGH, DOUBLED = HELD, LOW, HIGH, DOUBLED

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.table = np.empty((0, 8), dtype=np.int64)
        self.visits = np.empty((0, settings.template.covariates.shape[1]))  # [visit, column]

    def __len__(self) -> int:
        return len(self.table)

    @property
    def data(self) -> CohortData:
        return self.settings.data

    @property
    def exposures(self) -> IntArray:
        """Every exposure's position."""
        return np.arange(len(self.data.chemical_names))

    @functools.cached_property
    def corners(self) -> list[IntArray]:
        """``[pair]`` with neither exposure high, only the second, only the first, and both."""
        first, second = np.triu_indices(len(self.exposures), 1)
        return [self.add(HELD, first, a, second, b) for a in (LOW, HIGH) for b in (LOW, HIGH)]

    def percentile(self, levels: ArrayLike) -> IntArray:
        """A new setting for each of these percentiles, from 0 to 1."""
        values, ranks = self.settings.percentiles.contrasted(np.ravel(levels))
        return self._extended(values, ranks).reshape(np.shape(levels))

    def value(self, values: Array) -> IntArray:
        """A new setting for each row of ``values [setting, exposure]``, on the analysed scale."""
        rank = self.settings.percentiles.rank
        ranks = [[rank(j, value) for j, value in enumerate(row)] for row in values]
        return self._extended(values, np.array(ranks))

    def visit(self, visits: Sequence[Any]) -> IntArray:
        """A number, for ``add``, for each of these times or names of a repeated outcome's visit."""
        rows = [self.data.covariate_profile({str(self.data.visit_name): each}) for each in visits]
        self.visits = np.vstack([self.visits, *(each.covariates for each in rows)])
        return np.arange(len(self.visits) - len(rows), len(self.visits))

    def _extended(self, values: Array, ranks: Array) -> IntArray:
        known = self.settings
        self.settings = attrs.evolve(
            known, values=np.vstack([known.values, values]), ranks=np.vstack([known.ranks, ranks])
        )
        return len(known.values) + np.arange(len(values))

    def add(
        self,
        base: ArrayLike = HELD,
        first: ArrayLike = -1,
        first_at: ArrayLike = HELD,
        second: ArrayLike = -1,
        second_at: ArrayLike = HELD,
        group: ArrayLike = -1,
        visit: ArrayLike = -1,
        window: ArrayLike = -1,
    ) -> IntArray:
        """Add the profiles that the arguments broadcast to, and return their positions."""
        given = base, first, first_at, second, second_at, group, window, visit
        columns = np.empty((*np.broadcast(*given).shape, 8), dtype=np.int64)
        for k, values in enumerate(given):
            columns[..., k] = values
        positions = len(self) + np.arange(columns.size // 8).reshape(columns.shape[:-1])
        self.table = np.vstack([self.table, columns.reshape(-1, 8)])
        return positions

    def take(self, positions: IntArray) -> Profiles:
        taken = Profiles(self.settings)
        taken.table, taken.visits = self.table[positions], self.visits
        return taken

    def moving(self, exposure: int) -> IntArray:
        """Positions of the profiles whose first exposure is this one."""
        return np.flatnonzero(self.table[:, 1] == exposure)

    def in_window(self, window: int) -> IntArray:
        """Positions of the profiles that move this window."""
        return np.flatnonzero(self.table[:, 6] == window)

    def _columns(self, chemical: IntArray, window: IntArray) -> tuple[IntArray, ...]:
        """The profiles and the columns that move, from each profile's chemical and window."""
        windows = self.data.windows
        if windows is None:
            return np.flatnonzero(chemical >= 0), chemical[chemical >= 0]
        chemical, window = chemical[:, None], window[:, None]
        moved = np.where(chemical >= 0, windows.chemical == chemical, window >= 0)
        return np.nonzero(moved & ((window < 0) | (windows.position == window)))

    def rows(self, positions: Index) -> Rows:
        base, first, first_at, second, second_at, group, window, _ = self.table[positions].T
        settings = self.settings
        grouped, members = np.nonzero(settings.groups[group[group >= 0]])
        grouped = np.flatnonzero(group >= 0)[grouped]
        firsts, first_columns = self._columns(first, window)
        seconds, second_columns = self._columns(second, np.where(second >= 0, window, -1))
        row = np.concatenate([grouped, firsts, seconds])
        exposure = np.concatenate([members, first_columns, second_columns])
        setting = np.concatenate([first_at[grouped], first_at[firsts], second_at[seconds]])
        values, ranks = settings.values[base], settings.ranks[base]
        values[row, exposure] = settings.values[setting, exposure]
        ranks[row, exposure] = settings.ranks[setting, exposure]
        template = attrs.evolve(settings.template, exposures=values[:1, :0], ranks=None)
        template = template.take(np.zeros(len(base), dtype=int))
        return self.at_visits(attrs.evolve(template, exposures=values, ranks=ranks), positions)

    def at_visits(self, rows: Rows, positions: Index) -> Rows:
        """``rows``, of which each profile has equally many, moved to their profiles' visits."""
        if not len(self.visits):
            return rows
        visit = self.table[positions, -1]
        visit = np.repeat(visit, len(rows) // len(visit))
        columns = np.array(self.data.covariate_columns[str(self.data.visit_name)], dtype=int)
        covariates = rows.covariates.copy()
        moved = np.flatnonzero(visit >= 0)[:, None]
        covariates[moved, columns] = self.visits[visit[moved], columns]
        return attrs.evolve(rows, covariates=covariates)
