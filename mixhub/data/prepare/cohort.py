"""The columns in use, for everyone in the subset, and who among them is analysed."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np

from mixhub.contract.errors import MixhubError
from mixhub.data.files.query import matching
from mixhub.data.prepare.assays import Assays
from mixhub.data.prepare.codes import require_no_codes
from mixhub.data.prepare.covariates import Variable, matrix
from mixhub.data.prepare.follow_up import competing_structure, subcohort_structure
from mixhub.data.prepare.matched_sets import keep_informative_sets, matched_structure
from mixhub.data.prepare.outcome import Outcome, on_kind
from mixhub.data.prepare.repeated import one_event_each, repeated_structure
from mixhub.data.prepare.sampling import declare
from mixhub.data.prepare.subjects import Subjects
from mixhub.data.prepare.visits import Visits
from mixhub.data.window_columns import wide_places
from mixhub.data.windows import Windows

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

    from mixhub.contract.arrays import Array, IntArray, Mask
    from mixhub.data.design import Design
    from mixhub.data.files.table import Table
    from mixhub.data.options import Options

_ZERO_EXPOSURE = (
    "If it is a non-detect, give limits= or below_limit=; if it is a code, missing_codes=; "
    "otherwise leave this exposure out of log_exposures=."
)


@attrs.frozen(eq=False)
class Sample:
    """One row per subject, in the user's units and with NaN for what is missing.

    ``structure`` holds the fields of ``MixtureData`` that tie rows together, such as ``subject``.
    """

    outcome: Outcome
    assays: Assays
    covariates: tuple[Variable, ...]
    baseline_strata: Variable | None
    weights: Array
    unit: IntArray
    structure: Mapping[str, Array] = attrs.field(factory=dict, kw_only=True)
    mediator: Variable | None = attrs.field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.unit)

    def where(self, keep: Mask) -> Sample:
        return Sample(
            self.outcome.where(keep),
            self.assays.where(keep),
            tuple(each.take(keep) for each in self.covariates),
            self.baseline_strata and self.baseline_strata.take(keep),
            self.weights[keep],
            self.unit[keep],
            structure={name: values[keep] for name, values in self.structure.items()},
            mediator=self.mediator and self.mediator.take(keep),
        )

    @property
    def subject(self) -> IntArray | None:
        """``[row]``: whose it is, if people have several rows."""
        return self.structure.get("subject")

    def covariate(self, name: str) -> Variable:
        return next(each for each in self.covariates if each.name == name)

    def times(self, options: Options) -> list[Variable]:
        """The times of exit and entry, or the person-time, where there are any."""
        times = [(options.time, self.outcome.time), (options.entry, self.outcome.entry)]
        times.append((options.person_time, self.outcome.person_time))
        return [Variable(str(name), values) for name, values in times if values is not None]

    def covariate_values(self) -> Array:
        return matrix(self.covariates, len(self))


class Step(NamedTuple):
    """Why rows were left out, and how many remain. ``lacking`` counts, for each column, those of
    the rows that had no value in it. ``people`` remain, where they have several rows."""

    reason: str
    remaining: int
    lacking: tuple[tuple[str, int], ...] = ()
    people: int | None = None


@attrs.frozen(eq=False)
class Cohort:
    """``eligible`` are those in the subset, with every exposure that was asked for.

    ``candidates [row]`` lack nothing but perhaps exposures, and ``included [row]`` are analysed,
    with the ``kept [exposure]``. ``lines [row]`` are a file's own row numbers.
    ``windows`` describe all the exposures, and ``visits`` how a long table's were made.
    """

    eligible: Sample
    design: Design
    candidates: Mask
    included: Mask
    kept: Mask
    flow: tuple[Step, ...]
    notes: tuple[str, ...]
    lines: IntArray | None
    windows: Windows | None = None
    visits: Visits | None = None

    def analysed(self) -> Sample:
        chosen = attrs.evolve(self.eligible, assays=self.eligible.assays.of(self.kept))
        return chosen.where(self.included)


def assemble(table: Table, options: Options) -> Cohort:
    """Declare the design, apply the subset, then leave out the rows that cannot be analysed."""
    flow, notes = list[Step](), list[str]()

    def remain(reason: str, rows: Mask, lacking: Iterable[tuple[str, int]] = ()) -> None:
        people = None
        if options.repeated:
            people = table.identifiers(str(options.subject))[rows].nunique()
        most_first = tuple(sorted(lacking, key=lambda count: -count[1]))
        flow.append(Step(reason, int(rows.sum()), most_first, people))

    remain("In the table", np.ones(len(table), dtype=bool))
    design, unit, weights = declare(table, options)
    if options.subset is not None:
        inside, undecided = matching(table, options.subset)
        if undecided.any():
            remain("Missing a value that the subset tests", ~undecided)
        remain(f"Outside the subset ({options.subset})", inside)
        table, unit, weights = table.where(inside), unit[inside], weights[inside]
    subjects = Subjects.of(table, options.averaged_within)
    if subjects.repeated:
        merged = "as windows in" if options.windows is True else "averaged into"
        flow.append(Step(f"Further visits, {merged} their subject's row", len(subjects)))
    sample = Sample(
        Outcome.read(table, subjects, options),
        Assays.read(table, options.exposures, subjects, options),
        tuple(_covariate(table, name, subjects, options, notes) for name in options.adjusted_for),
        _baseline_strata(table, subjects, options),
        subjects.first(weights),
        subjects.first(unit).astype(np.int64),
        mediator=_mediator(table, subjects, options, notes),
    )
    for name, each in zip(sample.assays.names, sample.assays, strict=True):
        require_no_codes(table, name, each.values, options)
    structure = repeated_structure(table, sample, options)
    for read in matched_structure, subcohort_structure, competing_structure:
        structure |= read(table, subjects, sample, options)
    sample = attrs.evolve(sample, structure=structure)
    as_read, visits, places = sample, None, wide_places(options)
    if options.windows is True:
        visits = Visits.of(table, sample.assays, str(options.visit))
        sample = attrs.evolve(sample, assays=visits.spread(table, sample.assays))
        places = visits.places
    windows = Windows.of(sample.assays.names, places) if places else None
    outcome, keep = sample.outcome, np.ones(len(subjects), dtype=bool)
    notes += on_kind(table, outcome, options)

    def leave_out(reason: str, rows: Mask, lacking: Iterable[tuple[str, int]] = ()) -> None:
        if not (keep & rows).any():
            return
        keep[rows] = False
        remain(reason, keep, lacking)
        if not keep.any():
            steps = "; ".join(f"{step.reason}: {step.remaining:,} left" for step in flow[1:])
            message = f"No rows are left of {flow[0].remaining:,}. {steps}."
            if flow[-1].lacking:
                message += (
                    f" {flow[-1].lacking[0][0]!r} is missing most often: check it, leave it out, "
                    "or try missing='impute'."
                )
            raise MixhubError(message)

    def leave_out_incomplete(role: str, names: Sequence[str], missing: Mask) -> None:
        """``missing`` is ``[row, name]``."""
        if not missing.any():
            return
        incomplete = np.asarray(missing.any(axis=1))
        counts = zip(names, missing[keep & incomplete].sum(axis=0).tolist(), strict=True)
        leave_out(f"Missing {role}", incomplete, [each for each in counts if each[1]])

    def leave_out_lacking(role: str, *variables: Variable) -> None:
        if variables:
            missing = np.isnan(matrix(variables, len(keep)))
            leave_out_incomplete(role, [each.name for each in variables], missing)

    if "matched" in structure:
        leave_out("In no matched set", structure["matched"] < 0)
    if "subcohort" in structure:
        leave_out(
            "Neither a case nor in the subcohort", ~structure["subcohort"] & (outcome.values == 0)
        )
    if sample.unit.min() < 0:
        design_columns = " or ".join(filter(None, [options.strata, options.clusters]))
        leave_out_incomplete("stratum or cluster", [design_columns], sample.unit[:, None] < 0)
    leave_out("Zero or missing weight", ~(sample.weights > 0))
    leave_out_lacking("outcome", Variable(outcome.name, outcome.values), *sample.times(options))
    if outcome.entry is not None:
        leave_out("No time at risk", outcome.entry == outcome.time)
    if sample.baseline_strata is not None:
        leave_out_lacking("baseline stratum", sample.baseline_strata)
    leave_out_lacking("modifier", *map(sample.covariate, options.modifiers))
    if not options.imputes_covariates:
        leave_out_lacking("a covariate", *sample.covariates)
        leave_out_lacking("mediator", *filter(None, [sample.mediator]))
    candidates, missing = keep.copy(), sample.assays.missing()
    kept = _usable_exposures(table, sample.assays, missing, candidates, options, notes)
    if windows is not None:
        kept = _whole_chemicals(windows, kept, notes)
    if windows is not None and options.missing == "keep_windows":
        attended = windows.take(kept).attended(missing[:, kept])
        leave_out("No complete window", attended.sum(axis=1) == 0)
    elif not options.imputes_exposures:
        leave_out_incomplete("an exposure", sample.assays.names, missing & kept)
    elif not options.impute_unmeasured and missing.any():
        leave_out("No exposure measured", sample.assays.of(kept).unmeasured())
    if "subcohort" in structure:
        notes.append(
            "Percentiles in contrasts are the subcohort's. The tables of participants also hold "
            "the cases from outside it, so they do not describe the cohort."
        )
    notes += keep_informative_sets(sample, keep, leave_out)
    checked = kept if visits is None or windows is None else kept[windows.first_columns]
    _require_logarithms(table, as_read, keep, checked, options)
    if options.repeated and options.time and not options.subcohort:
        design = attrs.evolve(design, one_event_each=one_event_each(table, sample, options))
    lines = None if options.averaged_within or table.lines is None else table.row_names().to_numpy()
    return Cohort(
        sample, design, candidates, keep, kept, tuple(flow), tuple(notes), lines, windows, visits
    )


def _whole_chemicals(windows: Windows, kept: Mask, notes: list[str]) -> Mask:
    """``[exposure]``: the columns of those chemicals whose every window is ``kept``."""
    lost = np.unique(windows.chemical[~kept])
    if len(lost) == len(windows.chemicals):
        raise MixhubError(f"max_undetected= and max_missing= leave no chemical. {notes[-1]}")
    for chemical in lost[windows.measured[lost].any(axis=1)]:
        notes.append(f"Every window of {windows.chemicals[chemical]!r} was therefore left out.")
    return ~np.isin(windows.chemical, lost)


def _covariate(
    table: Table, name: str, subjects: Subjects, options: Options, notes: list[str]
) -> Variable:
    variable = Variable.read(table, name, options)
    if variable.levels is None and name in options.modifiers:
        variable = Variable.category(table, name)
    if variable.levels is None and subjects.repeated and subjects.differing(variable.values).any():
        notes.append(f"{name!r} changes between visits, and was averaged.")
        return attrs.evolve(variable, values=subjects.mean(variable.values))
    return attrs.evolve(variable, values=subjects.constant(table, name, variable.values))


def _mediator(
    table: Table, subjects: Subjects, options: Options, notes: list[str]
) -> Variable | None:
    """Two values are a category, however they are coded."""
    if (name := options.mediator) is None:
        return None
    variable = _covariate(table, name, subjects, options, notes)
    if variable.levels is not None:
        return variable
    require_no_codes(table, name, variable.values, options)
    if len(distinct := variable.distinct()) != 2:
        return variable
    codes = np.where(np.isnan(variable.values), np.nan, variable.values == distinct[1])
    return Variable(name, codes, tuple(f"{value:g}" for value in distinct))


def _baseline_strata(table: Table, subjects: Subjects, options: Options) -> Variable | None:
    if (name := options.baseline_strata) is None:
        return None
    variable = Variable.category(table, name)
    return attrs.evolve(variable, values=subjects.constant(table, name, variable.values))


def _usable_exposures(
    table: Table, assays: Assays, missing: Mask, rows: Mask, options: Options, notes: list[str]
) -> Mask:
    """``[exposure]``: those within ``max_undetected``, at every visit, and ``max_missing``."""
    kept = np.ones(len(assays.names), dtype=bool)
    if options.max_undetected is None and options.max_missing is None:
        return kept
    visit, where = np.zeros(len(assays.subjects.row), dtype=int), ""
    if options.visit is not None and options.windows is not True:
        where = " at a visit"
        visit = np.nan_to_num(table.categories(options.visit)[0] + 1).astype(int)
    for j, (name, each) in enumerate(zip(assays.names, assays, strict=True)):
        measured = rows[assays.subjects.row] & ~np.isnan(each.values)
        undetected, absent = 0.0, missing[rows, j].mean()
        if each.below is not None and measured.any():
            below = np.bincount(visit[measured], each.below[measured])
            undetected = (below / np.bincount(visit[measured]).clip(1)).max()
        for share, most, what in (
            (undetected, options.max_undetected, f"undetected{where}"),
            (absent, options.max_missing, "missing"),
        ):
            if kept[j] and most is not None and share > most:
                kept[j] = False
                notes.append(f"{name!r} was left out: {share:.1%} {what}.")
    if not kept.any():
        raise MixhubError(f"max_undetected= and max_missing= leave no exposure. {notes[-1]}")
    return kept


def _require_logarithms(
    table: Table, sample: Sample, rows: Mask, kept: Mask, options: Options
) -> None:
    assays = sample.assays
    if options.log_exposures:
        assays.require_positive(table, rows, kept & assays.logged, _ZERO_EXPOSURE)
    if options.non_detects == "impute":
        censored = kept & assays.censored
        assays.require_positive(table, rows, censored, "non_detects='impute' works on logs.")
    if options.log_outcome:
        name = sample.outcome.name
        wrong = (table.numbers(name) <= 0) & rows[assays.subjects.row]
        table.require(name, wrong, "which has no logarithm", "Correct it, or drop log_outcome=.")
