"""One task of a comparison: a method on all rows, on one imputation of them, or on one split."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import numpy as np

from mixhub.contract.errors import NotApplicable
from mixhub.data.small_cells import observed
from mixhub.estimands.effects import effects
from mixhub.fitting.apart import Imputed, gathered
from mixhub.fitting.by_level import selection_by_level
from mixhub.fitting.context import holdout
from mixhub.fitting.fit import Fit
from mixhub.fitting.provenance import derive_rng
from mixhub.harness.compare.baseline import covariates_alone
from mixhub.harness.compare.same_fit import IntervalModel
from mixhub.harness.execution.pieces import Joining, Piece
from mixhub.harness.execution.progress import tell
from mixhub.harness.execution.tasks import Attempt, explain, fit_alone
from mixhub.harness.execution.time_left import Step
from mixhub.numerics.limits import memory_explained
from mixhub.results.join import Part

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    import xarray as xr

    from mixhub.contract.arrays import Array
    from mixhub.contract.registry import Registry
    from mixhub.contract.specs import Method
    from mixhub.data.cohort_data import CohortData
    from mixhub.estimands.intervals import Estimates
    from mixhub.estimands.question import Question
    from mixhub.fitting.fitted import Fitted
    from mixhub.harness.scoring import Scorer

Task = tuple[int, int | None]  # The method's position, and the split or None for all rows.
BASELINE = -1  # In place of a method's position: the covariates alone.

SELECTION = (
    *("selected", "importance", "pair_selected", "pair_importance"),
    *("target_fdr", "expected_false_share", "signal_set", "signal_set_probability"),
    *("window_selected", "window_importance", "window_fdr"),
)


class OnAllRows(NamedTuple):
    core: Part  # Effects and selection.
    own: Part  # Whatever else the plugin reports.
    interval_model: IntervalModel | None
    converged: bool
    notes: list[str]
    scores: Array | None  # [total, exposures or each group, row]


class OnSplit(NamedTuple):
    part: Part
    performance: Array  # [metric]
    converged: bool
    notes: list[str]


@attrs.frozen(eq=False, slots=False, kw_only=True)
class Comparison:
    """Everything that a worker needs to answer any task."""

    data: CohortData
    completed: list[CohortData]
    methods: list[Method]
    registry: Registry
    seed: int
    question: Question
    test_size: float
    scorer: Scorer
    time: float | None
    scores: bool
    cores: int = 1
    _last_split: dict[int, Any] = attrs.field(factory=dict, init=False)

    def __call__(self, task: Task | Piece | Joining) -> Attempt:
        position, split = task.task[:2] if isinstance(task, Piece | Joining) else task
        if position == BASELINE and split is not None:
            return Attempt.of(functools.partial(self._baseline, split))
        method = self.methods[position]
        told = functools.partial(tell, method.label)
        fit = Fit(method, self.data, self.seed, self.registry, self.cores, told)

        def work() -> Imputed | OnAllRows | OnSplit:
            remedy = "Give fewer workers=, or ask for fewer effects with estimands=."
            with memory_explained(repr(method.label), self.data.size, remedy):
                if isinstance(task, Piece):
                    return Imputed.of(fit, self.completed, task.number, self.question)
                if isinstance(task, Joining):
                    return self._on_all_rows(*gathered(fit, self.completed, task.found))
                if split is None:
                    return self._on_all_rows(fit_alone(fit, self.completed, intervals=True))
                return self._on_split(fit, split)

        return Attempt.of(work)

    def step(self, task: Task) -> Step:
        position, split = task
        method = None if position == BASELINE else self.methods[position]
        who = f"{method.label if method else 'the covariates alone'} for {self.data.outcome_name}"
        identity = self.data, self.seed, method, self.question
        if split is None:
            pieces = len(self.completed) if len(self.completed) > 1 else 0
            return Step(who, "all rows", "on all rows", (*identity, self.scores), pieces)
        held_out = split, self.test_size, self.scorer
        return Step(who, "split", f"split {split + 1}", (*identity, *held_out))

    def _on_all_rows(self, fit: Fit, known: dict[int, Estimates] | None = None) -> OnAllRows:
        found, notes = effects(fit, self.question, known), list[str]()
        core, own = Part.of(found.reset_coords(drop=True), []), Part()
        if fit.fits[0].selects:
            by_level = selection_by_level(fit) if "level" in found.dims else {}
            selection = self._stored(fit.pooled("select").assign(by_level), notes)
            core |= selection.only({name: name for name in SELECTION})
            own = selection.only({k: k for k in selection.variables if k not in SELECTION})
        summary = functools.partial(fit.summarised, self.question)
        own = _beside(self._optional(summary, notes), own)
        own = own.without_terms(self.data.small_terms())
        scores = None
        if self.scores:
            try:
                scores = np.array([fit.score(part=part) for part in ("total", "exposures")])
                if self.data.groups:
                    scores = np.vstack([scores, fit.score(by="group").T])
            except NotApplicable as error:
                notes.append(str(error))
        notes = [*fit.notes, *notes]
        behind = None
        if found["interval_source"].item():
            behind = IntervalModel.of(fit, resampled=self.question.intervals == "bootstrap")
        return OnAllRows(core, own, behind, fit.converged, notes, scores)

    @functools.cached_property
    def _imputations_a_split(self) -> int:
        """One for each 5% that the least complete column lacks, and at least two. Measures are
        means over imputations, whose noise is then small beside the spread between splits."""
        if not self.data.preparation.imputes:
            return 1
        sample = observed(self.data.preparation)
        lacking = np.c_[sample.assays.missing(), np.isnan(sample.covariate_values())]
        return max(round(20 * lacking.mean(axis=0).max()), 2)

    def _split(self, split: int) -> list[tuple[CohortData, CohortData]]:
        """Training and held-out rows, for each imputation."""
        if split not in self._last_split:
            # Methods take each split in turn, and so share its imputations.
            rng = derive_rng(self.seed, "split", split)
            self._last_split.clear()
            held_out = holdout(self.data, self.test_size, rng)
            self._last_split[split] = self.data.split(held_out, rng, self._imputations_a_split)
        return self._last_split[split]

    def _performance(self, fits: Sequence[Fitted], split: int, notes: list[str]) -> Array:
        """``[metric]``, averaged over imputations."""
        found = [
            self.scorer(self.scorer.held_out(fitted, training, test, self.time), notes)
            for fitted, (training, test) in zip(fits, self._split(split), strict=True)
        ]
        return np.mean([list(each.values()) for each in found], axis=0)

    def _baseline(self, split: int) -> Array:
        fits = [covariates_alone(training) for training, _ in self._split(split)]
        return self._performance(fits, split, [])

    def _on_split(self, fit: Fit, split: int) -> OnSplit:
        imputed, notes = self._split(split), list[str]()
        fit = attrs.evolve(fit, names=("split", split))
        fit = fit_alone(fit, [training for training, _ in imputed], intervals=False)
        performance = self._performance(fit.fits, split, notes)
        summary = self._optional(lambda: fit.pooled("summary"), [])
        summary = summary.without_terms(imputed[0][0].small_terms())
        part = summary.only({k: f"{k}_by_split" for k in ("weight", *summary.marked("by_split"))})
        part = attrs.evolve(part, marks={}) | _coefficients(summary)
        if fit.fits[0].selects:
            kept = {name: f"{name}_by_split" for name in ("selected", "pair_selected")}
            part = _beside(Part.of(fit.pooled("select"), []).only(kept), part)
        return OnSplit(part, performance, fit.converged, notes)

    def _stored(self, found: xr.Dataset, notes: list[str]) -> Part:
        left_out: list[str] = []
        part = Part.of(found, left_out, len(self.data))
        if left_out:
            notes.append(f"Only mixhub.fit gives its {', '.join(left_out)}.")
        return part

    def _optional(self, summary: Callable[[], xr.Dataset], notes: list[str]) -> Part:
        """A summary, which is never worth losing the effects for."""
        try:
            return self._stored(summary(), notes)
        except Exception as error:
            notes.append(f"Its summary failed: {explain(error)}")
            return Part()


@attrs.frozen(slots=False)
class Comparisons:
    """Several outcomes' comparisons as one job. Its tasks end with the outcome's position."""

    parts: tuple[Comparison, ...]
    cores: int
    # Only the latest outcome keeps its split.
    _latest: dict[int, Comparison] = attrs.field(factory=dict, init=False, eq=False)

    @property
    def methods(self) -> list[Method]:
        return [method for part in self.parts for method in part.methods]

    def __call__(self, task: Any) -> Attempt:
        shared = isinstance(task, Piece | Joining)
        if (outcome := (task.task if shared else task)[2]) not in self._latest:
            self._latest.clear()
            self._latest[outcome] = attrs.evolve(self.parts[outcome], cores=self.cores)
        return self._latest[outcome](task if shared else task[:2])

    def step(self, task: tuple[int, int | None, int]) -> Step:
        return self.parts[task[2]].step(task[:2])


def _beside(first: Part, second: Part) -> Part:
    """``first``, with those variables of ``second`` that agree with it on labels."""
    agreeing = {
        name: name
        for name, (dims, _) in second.variables.items()
        if all(
            np.array_equal(first.labels.get(d, second.labels[d]), second.labels[d]) for d in dims
        )
    }
    return second.only(agreeing) | first


def _coefficients(summary: Part) -> Part:
    dims, values = summary.variables.get("parameters", ((), np.empty(0)))
    if dims != ("term", "stat") or "estimate" not in (stats := summary.labels["stat"].tolist()):
        return Part()
    estimates = values[:, stats.index("estimate")]
    return Part({"coefficient_by_split": (("term",), estimates)}, {"term": summary.labels["term"]})
