"""Prepared data, as every method sees them."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING, Any, Self

import attrs
import numpy as np

from mixhub.contract.errors import NotApplicable
from mixhub.outcomes import OutcomeKind, kind_of, outcome_kind

if TYPE_CHECKING:
    from collections.abc import Mapping

    from mixhub.contract.arrays import Array, Index, IntArray, Mask
    from mixhub.data.design import Design
    from mixhub.data.windows import Windows
    from mixhub.numerics.percentiles import Percentiles

MAX_PAIRED_EXPOSURES = 300


def _by_row(**field: Any) -> Any:
    return attrs.field(metadata={"by_row": True}, **field)


@attrs.frozen(eq=False, kw_only=True, repr=False)
class Rows:
    """What a model predicts from.

    ``exposures [row, exposure]`` are logged if asked, and never standardised.
    ``covariates [row, column]`` are numeric, with categories as indicators and no intercept.
    ``ranks [row, exposure]`` is set only in contrast profiles: the percentile, from 0 to 1, that
    each value stands for. ``period [row]`` is set only in person-period rows: the bin's upper edge.
    """

    exposures: Array = _by_row()
    covariates: Array = _by_row()
    baseline_strata: IntArray | None = _by_row(default=None)
    ranks: Array | None = _by_row(default=None)
    period: Array | None = _by_row(default=None)

    def __len__(self) -> int:
        return len(self.exposures)

    def baseline_codes(self) -> IntArray:
        """``[row]``: the baseline stratum, which is 0 for all if there are no strata."""
        return np.zeros(len(self), int) if self.baseline_strata is None else self.baseline_strata

    def take(self, index: Index) -> Self:
        """These rows. Everything learned, percentiles included, stays as it is."""
        by_row = (field.name for field in attrs.fields(type(self)) if field.metadata.get("by_row"))
        values = {name: getattr(self, name) for name in by_row}
        return attrs.evolve(self, **{k: v[index] for k, v in values.items() if v is not None})

    def as_rows(self) -> Rows:
        """The predictors alone."""
        return Rows(**{field.name: getattr(self, field.name) for field in attrs.fields(Rows)})


@attrs.frozen(eq=False, kw_only=True, repr=False)
class MixtureData(Rows):
    """Rows with their outcome, weights, names and design: all that a method sees.

    ``outcome [row]`` is the event indicator when ``kind`` is ``"survival"``, with ``time`` and
    perhaps ``entry``. ``weights [row]`` are positive and multiply each row's log likelihood;
    ``load`` scales them to mean 1. ``unit [row]`` is the cluster, else the subject.
    ``groups`` maps each chemical group to its exposures' positions. ``typical [column]`` holds
    the covariates at their medians and commonest levels. In person-period rows the last
    ``period_columns`` covariates are steps in time. ``loaded_exposures`` are all that the user
    named, of which a screen or a limit on non-detects may have left some out.
    ``modifier [row]``, or ``[row, modifier]`` if there are several, holds positions in
    ``modifier_levels``. Where people have several rows, ``subject [row]`` numbers them, with gaps,
    and ``visit [row]`` is the visit's time, or its position among the levels if it is a category.
    ``matched [row]`` numbers matched sets, ``subcohort [row]`` marks a case-cohort sample's
    subcohort, and ``competing [row]`` numbers competing causes from 1, with 0 for none.
    With ``windows``, each chemical has a column of ``exposures`` for each window.
    """

    kind: str = attrs.field(validator=lambda _, __, name: outcome_kind(name))
    outcome: Array = _by_row()
    weights: Array = _by_row()
    unit: IntArray = _by_row()
    position: IntArray = _by_row()  # Of each row in the preparation's table.
    time: Array | None = _by_row(default=None)
    entry: Array | None = _by_row(default=None)
    person_time: Array | None = _by_row(default=None)  # Of a count, whose model is then of rates.
    modifier: IntArray | None = _by_row(default=None)
    subject: IntArray | None = _by_row(default=None)
    visit: Array | None = _by_row(default=None)
    matched: IntArray | None = _by_row(default=None)
    subcohort: Mask | None = _by_row(default=None)
    competing: IntArray | None = _by_row(default=None)

    categories: tuple[str, ...] = ()  # Of an ordinal or multinomial outcome.
    reference: int = 0  # The commonest of those; if ordered, the one below the modelled cut.
    category: int | None = None  # The one that a multinomial fit answers for, once chosen.

    outcome_name: str
    exposure_names: tuple[str, ...]
    loaded_exposures: tuple[str, ...]
    covariate_names: tuple[str, ...]
    covariate_sources: Mapping[str, tuple[str, ...]]  # The names of each covariate's columns.
    visit_name: str | None = None  # The covariate that is the ``visit``.
    modifier_levels: tuple[str, ...] = ()
    groups: Mapping[str, tuple[int, ...]] = attrs.field(factory=dict)
    log_exposures: tuple[bool, ...]
    log_outcome: bool = False
    windows: Windows | None = None
    misses_visits: bool = False  # Whether gaps among the windows are kept, as NaN.

    design: Design
    percentiles: Percentiles
    typical: Array
    screened_pairs: IntArray | None = None
    period_columns: int = 0
    mediator: str | None = None  # A covariate column that should interact with the exposures.

    def __repr__(self) -> str:
        size = f"{len(self):,} rows, {len(self.exposure_names)} exposures"
        return f"<MixtureData: {size}, {self.kind} outcome {self.outcome_name!r}>"

    def for_plugin(self) -> MixtureData:
        """These rows, with no way back to any others."""
        return self

    @property
    def outcome_kind(self) -> OutcomeKind:
        """What ``kind`` means: its link, likelihood and scales."""
        return kind_of(self)

    @property
    def compared_category(self) -> int:
        """``category``, or until that is chosen, the first that is not the reference."""
        return int(self.reference == 0) if self.category is None else self.category

    def by_category(self) -> dict[str, Self]:
        """These data, asking about each category but the reference; none unless multinomial."""
        if self.category is not None or not self.outcome_kind.by_category:
            return {}
        compared = np.setdiff1d(self.outcome.astype(int), self.reference).tolist()
        return {self.categories[k]: attrs.evolve(self, category=k) for k in compared}

    @property
    def time_at_risk(self) -> Array:
        """``[row]``: what turns a predicted rate into an expected outcome; 1 without rates."""
        return np.ones(len(self)) if self.person_time is None else self.person_time

    @property
    def follow_up(self) -> Array:
        """``[row]``: the time from entry to exit, of a survival outcome."""
        assert self.time is not None
        return self.time if self.entry is None else self.time - self.entry

    @property
    def chemical_names(self) -> tuple[str, ...]:
        """The labels of ``exposure`` in results: ``exposure_names``, unless there are windows."""
        return self.exposure_names if self.windows is None else self.windows.chemicals

    @property
    def chemical_codes(self) -> IntArray:
        """``[exposure]``: each column's place among ``chemical_names``."""
        return (
            np.arange(len(self.exposure_names)) if self.windows is None else self.windows.chemical
        )

    @property
    def first_columns(self) -> IntArray:
        """``[chemical]``: the position of its first column."""
        return self.chemical_codes if self.windows is None else self.windows.first_columns

    @property
    def covariate_columns(self) -> dict[str, tuple[int, ...]]:
        """Each of the user's covariates, and the positions of those of its columns that remain."""
        place = {name: k for k, name in enumerate(self.covariate_names)}
        return {
            covariate: tuple(place[name] for name in names if name in place)
            for covariate, names in self.covariate_sources.items()
        }

    @property
    def pairs(self) -> IntArray:
        """``[pair, 2]``: the pairs of exposures that a method may use; all, unless screened."""
        if self.screened_pairs is not None:
            return self.screened_pairs
        count = len(self.exposure_names)
        if count > MAX_PAIRED_EXPOSURES:
            raise NotApplicable(
                f"Pairs are limited to {MAX_PAIRED_EXPOSURES} exposures, and these data have "
                f"{count:,}. Use a method without pairs, or choose exposures first with screen=."
            )
        return np.column_stack(np.triu_indices(count, 1))

    def group_codes(self) -> IntArray:
        """``[exposure]``: its place among ``groups``, or -1. For methods that put each exposure in
        at most one group, which all decline groups that overlap."""
        codes = np.full(len(self.exposure_names), -1)
        for code, members in enumerate(self.groups.values()):
            for member in members:
                if codes[member] >= 0:
                    raise NotApplicable(
                        f"{self.exposure_names[member]!r} is in two groups, and this method needs "
                        "groups that do not overlap. Keep it in one."
                    )
            codes[list(members)] = code
        return codes

    @property
    def representative(self) -> Mask:
        """``[row]``: those from which percentiles are taken."""
        return np.ones(len(self), dtype=bool) if self.subcohort is None else self.subcohort

    @property
    def df(self) -> float:
        """The design's degrees of freedom; infinite without strata or clusters."""
        return self.design.df(self.unit)

    def sandwich(self, influence: Array) -> Array:
        """The design-based covariance from ``influence [row, parameter]``."""
        deviations = self.design.deviations(influence, self.unit)
        return deviations.T @ deviations

    def typical_rows(self, exposures: Array) -> Rows:
        """Rows with these ``exposures [row, exposure]``, and the covariates held typical."""
        bare = attrs.evolve(self.as_rows(), exposures=self.exposures[:, :0])
        return attrs.evolve(
            bare.take(np.zeros(len(exposures), dtype=int)),
            exposures=exposures,
            covariates=np.tile(self.typical, (len(exposures), 1)),
        )

    def reweighted(self, multipliers: Array, *, copies: bool = False) -> Self:
        """A resample, from multipliers ``[row]``: as weights, or as whole ``copies`` of rows."""
        if copies:
            rows = np.repeat(np.arange(len(self)), np.rint(multipliers).astype(int))
            if self.matched is None:
                return self.take(rows)
            copy = np.arange(len(rows)) - rows.searchsorted(rows)  # Each is a set of its own.
            sets = self.matched[rows] + copy * (self.matched.max() + 1)
            return attrs.evolve(self.take(rows), matched=sets)
        return attrs.evolve(self, weights=self.weights * multipliers).take(multipliers > 0)

    def without_survey(self, *, keep_clusters: bool) -> Self:
        """The same rows as a simple sample. A subject's rows stay together, and percentiles stay
        the population's, so that contrasts are those of the weighted methods."""
        design, unit = self.design, self.unit
        if design.clustered and not (keep_clusters or design.by_subject):
            repeated = self.subject is not None
            unit = next(k for k in (self.subject, self.matched, self.position) if k is not None)
            design = attrs.evolve(design, clustered=repeated, by_subject=repeated)
        stratum = np.zeros(unit.max() + 1, dtype=int)
        design = attrs.evolve(
            design, stratum=stratum, weighted=False, stratified=False, replicates=None
        )
        return attrs.evolve(self, weights=np.ones(len(self)), unit=unit, design=design)

    def with_exposures(self, keep: IntArray) -> Self:
        """The same rows with only the exposures at these positions, in this order."""
        moved = {int(old): new for new, old in enumerate(keep)}
        groups = {
            name: tuple(moved[member] for member in members if member in moved)
            for name, members in self.groups.items()
        }
        return attrs.evolve(
            self,
            exposures=self.exposures.take(keep, axis=1),
            exposure_names=tuple(self.exposure_names[i] for i in keep),
            log_exposures=tuple(self.log_exposures[i] for i in keep),
            groups={name: members for name, members in groups.items() if members},
            percentiles=self.percentiles.of(keep),
            windows=self.windows and self.windows.take(keep),
            screened_pairs=None,
        )

    def with_covariates(self, keep: IntArray) -> Self:
        """The same rows with only the covariate columns at these positions."""
        first_period_column = len(self.covariate_names) - self.period_columns
        return attrs.evolve(
            self,
            covariates=self.covariates.take(keep, axis=1),
            covariate_names=tuple(self.covariate_names[i] for i in keep),
            typical=self.typical[keep],
            period_columns=int((keep >= first_period_column).sum()),
        )

    def fingerprint(self) -> str:
        """A hash of everything that an analysis of these data depends on."""
        return self._digest().hexdigest()

    def _digest(self) -> hashlib._Hash:
        digest = hashlib.sha256()
        described = (self.kind, self.exposure_names, self.covariate_names, dict(self.groups))
        digest.update(repr((*described, self.log_exposures, self.log_outcome)).encode())
        digest.update(repr((self.outcome_name, self.modifier_levels)).encode())
        if self.categories:
            digest.update(repr((self.categories, self.reference, self.category)).encode())
        for field in attrs.fields(type(self)):
            if field.metadata.get("by_row") and (values := getattr(self, field.name)) is not None:
                finite = values if np.isfinite(values).all() else np.nan_to_num(values, nan=np.inf)
                digest.update(field.name.encode())
                digest.update(np.ascontiguousarray(finite).data)
        digest.update(self.design.stratum.tobytes())
        if self.design.replicates is not None:
            digest.update(self.design.replicates.tobytes())
        return digest
