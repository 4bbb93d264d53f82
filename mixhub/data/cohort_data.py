"""What ``load`` returns: the prepared rows, and what describes the cohort that they came from."""

from __future__ import annotations

import copy
import functools
import hashlib
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import numpy as np

from mixhub.contract.errors import MixhubError
from mixhub.data import describe, notes
from mixhub.data.by_group import table_one_by
from mixhub.data.curvature import curved_covariates, on_curvature
from mixhub.data.files.cells import label
from mixhub.data.labels import label_of
from mixhub.data.mixture import MixtureData, Rows
from mixhub.data.prepare.new_rows import covariate_profile, new_rows
from mixhub.data.small_cells import small_terms
from mixhub.data.weights import weight_table
from mixhub.numerics.limits import memory_explained

if TYPE_CHECKING:
    from collections.abc import Mapping

    import pandas as pd

    from mixhub.contract.arrays import Array, Mask
    from mixhub.data.prepare.preparation import Preparation


class Level(NamedTuple):
    """A level of a ``modifier``. Its ``label`` is its ``name``, unless modifiers share names."""

    label: str
    modifier: str
    name: str


@attrs.frozen(eq=False, kw_only=True, repr=False)
class CohortData(MixtureData):
    """Prepared rows that can also describe, impute, split and reload their cohort.

    The ``preparation`` holds everyone's outcome, so a method is given only ``for_plugin()``.
    """

    preparation: Preparation
    levels: tuple[Level, ...] = ()
    mediator_values: Array | None = attrs.field(default=None, metadata={"by_row": True})

    def __repr__(self) -> str:
        return f"<MixtureData: {describe.headline(self)}>"

    def _repr_html_(self) -> str:
        return describe.page(self)

    def for_plugin(self) -> MixtureData:
        return MixtureData(
            **{each.name: getattr(self, each.name) for each in attrs.fields(MixtureData)}
        )

    def copy(self) -> CohortData:
        """With arrays of its own."""
        return copy.deepcopy(self, {id(self.preparation): self.preparation})

    def with_mediator(self, *, interacts: bool) -> CohortData:
        """With the mediator as a last covariate, which the exposures' effects may depend on."""
        name, values = str(self.preparation.options.mediator), self.mediator_values
        assert values is not None
        return attrs.evolve(
            self,
            covariates=np.c_[self.covariates, values],
            covariate_names=(*self.covariate_names, name),
            covariate_sources={**self.covariate_sources, name: (name,)},
            typical=np.r_[self.typical, np.quantile(values, 0.5, method="lower")],
            mediator=name if interacts else None,
        )

    def _digest(self) -> hashlib._Hash:
        digest = super()._digest()
        for ingredient in self.preparation.ingredients():
            digest.update(ingredient)
        return digest

    @property
    def subjects(self) -> pd.Index:
        """The rows' labels in the user's table."""
        return self.preparation.index[self.position]

    @property
    def people(self) -> int:
        """How many people the rows belong to."""
        return len(self) if self.subject is None else len(np.unique(self.subject))

    @property
    def size(self) -> str:
        """How large the data are, for a message."""
        return f"{len(self):,} rows and {len(self.exposure_names):,} exposures"

    @property
    def labels(self) -> dict[str, str]:
        """Each column in use and its label: from ``labels=``, else the file's, else its name."""
        return dict(self.preparation.labels)

    @property
    def outcome_levels(self) -> tuple[str, str] | None:
        """The names of the others and of the cases, if the outcome has words for them."""
        return self.preparation.cohort.eligible.outcome.levels

    def label(self, name: str) -> str:
        """What a reader calls a column, or a term, level or pair that is made of columns."""
        return label_of(name, self.preparation.labels)

    def level_name(self, covariate: str, value: Any) -> str:
        """What a reader calls this value of a covariate."""
        named = {each.name: each.named_codes for each in self.preparation.encoding.variables}
        return named.get(covariate, {}).get(label(value), str(value))

    def in_level(self, position: int) -> Mask:
        """``[row]``: who is in the level at this position of ``levels``."""
        return np.asarray(np.reshape(self.modifier == position, (len(self), -1)).any(axis=1))

    def level_coordinates(self) -> dict[str, Any]:
        """Coordinates of the ``level`` dimension, which name each level's modifier if several."""
        found: dict[str, Any] = {"level": list(self.modifier_levels)}
        if len(self.preparation.options.modifiers) > 1:
            found["modifier"] = "level", [level.modifier for level in self.levels]
            found["level_name"] = "level", [level.name for level in self.levels]
        return found

    def completed(self, rng: np.random.Generator) -> list[CohortData]:
        """One complete data set per imputation, sharing percentiles; just these if complete."""
        with memory_explained("Imputation", self.size, "Give fewer imputations=."):
            return self.preparation.completed(self, rng)

    def split(
        self, held_out: Mask, rng: np.random.Generator, most: int | None = None
    ) -> list[tuple[CohortData, CohortData]]:
        """Complete (training, held-out) data per imputation, learned from training rows alone.
        ``most`` limits the imputations."""
        count = min(self.preparation.imputations, most or self.preparation.imputations)
        return self.preparation.split(self, held_out, rng, count)

    def prepare(self, table: pd.DataFrame, *, covariates: bool = True) -> Rows:
        """New rows in the original units, prepared as these were."""
        return new_rows(self, table, covariates=covariates)

    def covariate_profile(self, at: Mapping[str, Any]) -> Rows:
        """One row: median exposures, and covariates typical unless given ``at`` other values."""
        return covariate_profile(self, at)

    @property
    def knows_detection(self) -> bool:
        """Whether flags, limits or cells such as ``<0.05`` say which values were not detected."""
        return bool(self.preparation.cohort.eligible.assays.censored.any())

    @property
    def imputations(self) -> int:
        """How many data sets ``completed`` returns."""
        return self.preparation.imputations if self.preparation.pending else 1

    @property
    def options(self) -> dict[str, Any]:
        """The options of ``load`` that are not defaults, as plain data and without wildcards."""
        return self.preparation.options.plain()

    def reload(self, **changes: Any) -> CohortData:
        """The same source, loaded with these options changed; ``None`` restores a default."""
        source = self.preparation.source
        data = source.reload(source, self.preparation.options, changes)
        if self.category is None or not data.outcome_kind.by_category:
            return data
        # The comparison stays the same, though another category may now be the commonest.
        names = [self.categories[k] for k in (self.category, self.reference)]
        if not set(names) <= set(data.categories):
            raise MixhubError(f"These rows lack {names[0]!r} or {names[1]!r}.")
        category, reference = map(data.categories.index, names)
        return attrs.evolve(data, category=category, reference=reference)

    # All but the correlations describe the data as loaded, whichever rows were taken since.

    @property
    def notes(self) -> list[str]:
        """Sentences on what ``load`` assumed, and on what may be a mistake."""
        return [*notes.notes(self.preparation), *on_curvature(self.curved_covariates)]

    @functools.cached_property
    def curved_covariates(self) -> list[str]:
        """The covariates that enter as straight lines and plainly are not."""
        return curved_covariates(self)

    def small_terms(self) -> list[str]:
        """The terms whose coefficients, fitted to these rows, describe fewer than five people."""
        return small_terms(self.preparation, self.position)

    def flow(self) -> pd.DataFrame:
        """The rows ``dropped`` at each step, and those ``remaining``."""
        return describe.flow(self.preparation.cohort)

    def table_one(self, by: str | None = None) -> pd.DataFrame:
        """Weighted summaries of the analysed rows, in the original units and before imputation.

        ``by`` names the outcome, a covariate or an exposure. The summaries are then within its
        levels or quartiles, with tests that allow for the design.
        """
        if by is None:
            return describe.table_one(self.preparation)
        return table_one_by(self.preparation, by)

    def exposure_table(self) -> pd.DataFrame:
        """The analysed rows' limits, detection, geometric means and percentiles, weighted."""
        return describe.exposure_table(self.preparation)

    def weight_table(self) -> pd.DataFrame:
        """The analysed rows' weights, as they were given: their spread, the largest, and the
        number of equally weighted rows that they are worth."""
        return weight_table(self.preparation.cohort.analysed().weights)

    def detection(self) -> pd.DataFrame:
        """Measurements and non-detects by exposure, before rows that lack exposures are dropped."""
        return describe.detection(self.preparation.cohort)

    def correlations(self, method: str = "spearman") -> pd.DataFrame:
        """Unweighted ``spearman`` or ``pearson`` correlations of the prepared exposures."""
        return describe.correlations(self, method)

    def exclusions(self) -> pd.DataFrame:
        """The analysed against the dropped members of the subset, unweighted."""
        return describe.exclusions(self.preparation)
