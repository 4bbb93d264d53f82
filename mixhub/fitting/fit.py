"""``mixhub.fit``, and the Fit that it returns."""

from __future__ import annotations

import contextlib
import functools
import html
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd
import xarray as xr
from loky import cpu_count
from threadpoolctl import ThreadpoolController

from mixhub.contract import specs
from mixhub.contract.errors import MixhubError, NotApplicable
from mixhub.contract.records import Note, cautions
from mixhub.contract.registry import Registry, default_registry
from mixhub.data.cohort_data import CohortData
from mixhub.data.describe import headline
from mixhub.data.separated_levels import SeparatedLevel, separated_levels
from mixhub.data.small_cells import FEWEST_SHOWN, head_count
from mixhub.estimands import policy_effects
from mixhub.estimands.customary import customary
from mixhub.estimands.effects import effects
from mixhub.estimands.own_tables import own_tables
from mixhub.estimands.pooling import pool_tables
from mixhub.estimands.question import Question
from mixhub.fitting.by_chemical import by_chemical
from mixhub.fitting.by_level import selection_by_level, summary_by_level, tables_by_level
from mixhub.fitting.categories import CategoryFits
from mixhub.fitting.context import Context, silent
from mixhub.fitting.dispatch import as_seen, dispatch, require_applicable, require_valid
from mixhub.fitting.mediated import fit_mediated
from mixhub.fitting.provenance import as_json, derive_rng, plugin_versions, resolve_seed, stamp
from mixhub.numerics.limits import memory_explained
from mixhub.numerics.percentiles import quantile

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from mixhub.contract.arrays import Array, Mask
    from mixhub.fitting.fitted import Fitted
    from mixhub.outcomes.kind import Assumption

UNWEIGHTED = Note(
    "It ignores the survey's weights and strata, as asked. Its estimates describe this sample, not "
    "the population, and its intervals are not design-based.",
    "caution",
)


@functools.cache
def _cores() -> int:
    """Counted once: reading the system's limits took a tenth of a small fit's time."""
    return cpu_count()


@functools.cache
def _blas() -> ThreadpoolController:
    """BLAS is held to one thread: more change the rounding, which a Markov chain amplifies."""
    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def _computing(label: str, data: CohortData, remedy: str) -> Iterator[None]:
    """On one BLAS thread, with a lack of memory explained."""
    with memory_explained(repr(label), data.size, remedy), _blas().limit(limits=1):
        yield


@attrs.frozen(eq=False, slots=False, repr=False)
class Fit:
    """A method fitted to data: once, or once per imputation and pooled."""

    method: specs.Method
    data: CohortData
    seed: int
    registry: Registry
    cores: int = 1
    progress: Callable[..., None] = silent
    names: tuple[object, ...] = ()  # With the seed and the label, these decide its randomness.
    completed: tuple[CohortData, ...] = ()
    fits: tuple[Fitted, ...] = ()
    fitter: Callable[[specs.Method, Context], Fitted] = dispatch

    def context(self, data: CohortData, *names: object, intervals: bool = True) -> Context:
        rng = derive_rng(self.seed, self.method.label, *self.names, *names)
        seen = as_seen(self.method, data, self.registry)
        return Context(
            rng, seen, self.registry, intervals, self.cores, self.progress, not intervals
        )

    def resampled(self, imputation: int, count: int, screened: bool) -> Iterator[Fitted | str]:
        """The fit to each resample of one imputation, or why none; ``screened`` keeps a screen."""
        method = self.method if screened else attrs.evolve(self.method, screen=None)
        context = self.context(self.completed[imputation], "bootstrap", imputation)
        copies = not self.registry.spec(method.name).can("weights")
        for done, multipliers in enumerate(context.resamples(count)):
            self.progress("bootstrap", min(done / count, 1))
            resample = context.data.reweighted(multipliers, copies=copies)
            try:
                yield self.fitter(method, context.nested(resample, intervals=False))
            except (MixhubError, np.linalg.LinAlgError) as error:
                yield str(error)

    def with_mediator(self, *, interacts: bool) -> Fit:
        """The method fitted again, to the outcome given the mediator and to the mediator."""
        again = attrs.evolve(self, names=(*self.names, "mediation"), fitter=fit_mediated)
        return again.run([data.with_mediator(interacts=interacts) for data in self.completed])

    def cross_fitted(self, imputation: int, folds: int) -> Iterator[tuple[Mask, Fitted]]:
        """The rows of each fold of one imputation, and the method fitted to all the others."""
        context = self.context(self.completed[imputation], "cross-fitting", imputation)
        fold = context.folds(folds)
        for k in np.unique(fold):
            self.progress("cross-fitting", k / folds)
            yield fold == k, context.fit(self.method, context.data.take(fold != k))

    def fitted(self, data: CohortData, imputation: int, *, intervals: bool = True) -> Fitted:
        """The method on one complete data set."""
        context = self.context(data, "fit", imputation, intervals=intervals)
        remedy = "Use a simpler method, or choose exposures first with screen=."
        with _computing(self.method.label, self.data, remedy):
            return self.fitter(self.method, context)

    def run(self, completed: Sequence[CohortData], *, intervals: bool = True) -> Fit:
        """Fit the method to each complete data set."""
        fits = tuple(self.fitted(data, k, intervals=intervals) for k, data in enumerate(completed))
        return attrs.evolve(self, completed=tuple(completed), fits=fits)

    def __repr__(self) -> str:
        title = f"<Fit of {self.method.label!r}, seed {self.seed}: {headline(self.data)}>"
        return "\n".join([title, *self.notes])

    def _repr_html_(self) -> str:
        """The method's parameters or selection, which need no further fitting."""
        summary = self._parameters()
        shown = summary["parameters"].to_pandas() if "parameters" in summary else None
        if shown is None and self.fits[0].selects:
            shown = self.select()[["selected", "importance"]].to_dataframe()
        table = "" if shown is None else pd.DataFrame(shown).to_html(max_rows=30, na_rep="")
        return f"<pre>{html.escape(repr(self))}</pre>{table}"

    @property
    def model(self) -> Any:
        """The plugin's own model; that of the first imputation if there are several."""
        return self.fits[0].model

    @property
    def converged(self) -> bool:
        return all(fitted.record.converged for fitted in self.fits)

    @property
    def notes(self) -> list[str]:
        """What a reader of the result should know."""
        notes = [] if self.converged else ["The fit did not converge."]
        if self.method.unweighted and self.data.design.is_survey:
            notes.append(UNWEIGHTED)
        notes += [level.note for level in self._separated]
        notes += [Note(each.caution, "caution") for each, p in self._assumed.items() if p < 0.05]
        notes += [note for fitted in self.fits for note in fitted.notes]
        levels = vars(self).get("by_level", {})
        notes += [f"No fit in level {k!r}: {v}" for k, v in levels.items() if isinstance(v, str)]
        return list(dict.fromkeys(notes))

    @functools.cached_property
    def by_level(self) -> dict[str, Fit | str]:
        """A separate fit in each level of each modifier, or the reason why there is none."""
        fits: dict[str, Fit | str] = {}
        for code, level in enumerate(self.data.modifier_levels):
            members = [data.in_level(code) for data in self.completed]
            if head_count(np.all(members, axis=0), self.data.subject) < FEWEST_SHOWN:
                fits[level] = f"It has fewer than {FEWEST_SHOWN} people."
                continue
            try:
                fits[level] = self.run(
                    [data.take(rows) for data, rows in zip(self.completed, members, strict=True)]
                )
            except MixhubError as error:
                fits[level] = str(error)
        return fits

    def pooled(self, table: str) -> xr.Dataset:
        """``select`` or ``summary`` over the imputations and by chemical, without the stamp, whose
        hash costs more than a quick fit."""
        tables = [getattr(fitted, table)() for fitted in self.fits]
        return by_chemical(pool_tables(tables), self.data)

    def select(self) -> xr.Dataset:
        """``selected`` and ``importance`` by exposure, and by pair where the method has pairs.
        With a modifier, the exposures' are by level too."""
        selection = self.pooled("select")
        return self._stamped(selection.assign(selection_by_level(self)))

    def summary(self, **options: Any) -> xr.Dataset:
        """The method's own parameters and tables; with a modifier, an index's weights by level.

        The ``options`` of ``effects``, such as ``time``, apply to any tables of effects.
        """
        return self._stamped(self.summarised(Question.of(**options)))

    def summarised(self, question: Question) -> xr.Dataset:
        """``summary`` without the stamp."""
        summary = self._parameters()
        added: dict[Any, Any] = summary_by_level(self, summary)
        added |= {f"{each.name}_p": p for each, p in self._assumed.items()}
        added |= customary(self.fits[0], summary)
        with _computing(self.method.label, self.data, "Use fewer exposures."):
            tables = own_tables(self, question)
            added |= dict(tables) | tables_by_level(self, question, tables)
        return summary.assign(added) if added else summary

    def _parameters(self) -> xr.Dataset:
        summary = self.pooled("summary")
        if "term" in summary and self._separated:
            infinite = summary["term"].isin([t for level in self._separated for t in level.terms])
            for table in {"parameters", "refitted"} & set(summary):
                summary[table] = summary[table].where(~infinite)
        return summary

    def effects(self, **options: Any) -> xr.Dataset:
        """Mixture, single-exposure and pair contrasts, and curves, with intervals.

        The options are ``low``, ``high``, ``at``, ``average``, ``time``, ``intervals``,
        ``resamples``, ``estimands``, ``policies`` and ``mediator_interaction``; see
        :class:`mixhub.estimands.question.Question`.
        """
        question = Question.of(**options)
        if question.policies and (reason := policy_effects.declined(self.fits[0])):
            raise NotApplicable(f"{self.method.label!r} cannot answer policies=: {reason}.")
        with _computing(self.method.label, self.data, "Ask for fewer effects with estimands=."):
            return self._stamped(effects(self, question), question.describe())

    def score(
        self, rows: pd.DataFrame | None = None, part: str = "total", *, by: str | None = None
    ) -> xr.DataArray:
        """The risk score on the link scale, for new rows in the original units or else the
        fitted ones. ``part="exposures"`` leaves the covariates out, and is 0 at the medians.

        ``by="group"`` or ``"exposure"`` gives that part for each, with the other exposures at their
        medians. Without interactions, those of groups that share out the exposures sum to it.
        """
        if part not in ("total", "exposures"):
            raise MixhubError(f"part must be 'total' or 'exposures', not {part!r}.")
        index = self.data.subjects if rows is None else rows.index
        labels: dict[str, Any] = {"subject": np.asarray(index)}
        if by is None:
            values = self._score(rows, part)
        else:
            part, sets = "exposures", self._exposure_sets(by)
            values = np.column_stack([self._score(rows, part, each) for each in sets.values()])
            labels[by] = list(sets)
        attributes = {"link": self.fits[0].link, "part": part} | self._stamp()
        return xr.DataArray(values, labels, list(labels), "score", attributes)

    def _exposure_sets(self, by: str) -> dict[str, Sequence[int]]:
        if by == "exposure":
            names, codes = self.data.chemical_names, self.data.chemical_codes
            return {name: np.flatnonzero(codes == j).tolist() for j, name in enumerate(names)}
        if by != "group":
            raise MixhubError(f"by must be 'group' or 'exposure', not {by!r}.")
        if not self.data.groups:
            raise MixhubError("by='group' needs chemical groups. Give groups= to mixhub.load.")
        return dict(self.data.groups)

    def risk_strata(self, rows: pd.DataFrame | None = None, part: str = "total") -> xr.DataArray:
        """The score's quartile, 1 to 4, cut at the quartiles of the fitted rows' scores."""
        score = self.score(rows, part)
        cuts = quantile(self._score(None, part), [0.25, 0.5, 0.75], self.data.weights)
        strata = score.copy(data=1.0 + np.searchsorted(cuts, score)).where(score.notnull())
        return strata.rename("risk_stratum").assign_attrs(cuts=cuts)

    def _score(
        self, rows: pd.DataFrame | None, part: str, moving: Sequence[int] | None = None
    ) -> Array:
        """If only some exposures are ``moving``, the others are at their medians."""
        scores = []
        for fitted, data in zip(self.fits, self.completed, strict=True):
            prepared = (
                data.as_rows() if rows is None else data.prepare(rows, covariates=part == "total")
            )
            if moving is not None:
                moves = np.isin(np.arange(len(data.exposure_names)), moving)
                held = np.where(moves, prepared.exposures, data.percentiles(0.5))
                prepared = attrs.evolve(prepared, exposures=held)
            # A row with a missing value has no score, whether or not the method uses that value.
            complete = np.isfinite(prepared.exposures.sum(axis=1) + prepared.covariates.sum(axis=1))
            scores.append(np.full(len(prepared), np.nan))
            if complete.any():
                scores[-1][complete] = fitted.score(prepared.take(complete), part)
        return np.mean(scores, axis=0)

    @functools.cached_property
    def _assumed(self) -> dict[Assumption, float]:
        """What all methods assume of this kind of outcome, with its median p over imputations."""
        return {
            each: float(np.median([each.test(data) for data in self.completed]))
            for each in self.data.outcome_kind.assumptions
        }

    @functools.cached_property
    def _separated(self) -> list[SeparatedLevel]:
        return separated_levels(self.completed[0])

    @functools.cached_property
    def _data_hash(self) -> str:
        return self.data.fingerprint()

    @functools.cached_property
    def _versions(self) -> dict[str, str]:
        return plugin_versions([self.method], self.registry)

    def _stamp(self, options: dict[str, Any] | None = None) -> dict[str, Any]:
        options = {"method": self.method.describe()} | (options or {})
        return stamp(options, self.seed, self._data_hash, self._versions)

    def _stamped(self, result: xr.Dataset, options: dict[str, Any] | None = None) -> xr.Dataset:
        own = result.attrs.get("cautions", "").splitlines()  # Those of the question asked.
        notes = self.notes
        state = {"converged": int(self.converged), "notes": "\n".join([*notes, *own])}
        state["cautions"] = "\n".join([*cautions(notes), *own])
        state["labels"] = as_json(self.data.labels)
        result.attrs |= self._stamp(options) | state
        return result


def require_data(data: object) -> None:
    if not isinstance(data, CohortData):
        raise MixhubError(
            f"data must come from mixhub.load, which says which columns are which; "
            f"got {type(data).__name__}."
        )


def fit(
    method: specs.MethodLike,
    data: CohortData,
    *,
    seed: int | None = None,
    progress: Callable[..., None] | None = None,
    registry: Registry | None = None,
    **options: Any,
) -> Fit | CategoryFits:
    """Fit one method. ``options`` are its own, and those of :func:`mixhub.method`.

    ``progress(message, share)`` hears from slow methods. Without a ``seed``, one is drawn and
    recorded in the results. Those of a multinomial outcome have the dimension ``category``.
    """
    require_data(data)
    registry, seed = registry or default_registry(), resolve_seed(seed)
    chosen = specs.method(method, **options)
    require_valid(chosen, registry)
    require_applicable(chosen, data, registry)
    completed = data.completed(derive_rng(seed, "imputation"))
    unfitted = Fit(chosen, data, seed, registry, _cores(), progress or silent)
    fits = {
        name: attrs.evolve(unfitted, data=own).run(
            [attrs.evolve(each, category=own.category) for each in completed]
        )
        for name, own in data.by_category().items()
    }
    return CategoryFits(data, fits) if fits else unfitted.run(completed)
