"""A fit to some of the columns, answering for all of them."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import xarray as xr

from mixhub.contract.labels import pair_coordinates
from mixhub.data.mixture import MAX_PAIRED_EXPOSURES
from mixhub.estimands.spread import Spread, Tangents
from mixhub.fitting.fitted import Fitted

if TYPE_CHECKING:
    from collections.abc import Callable

    from mixhub.contract.arrays import Array, IntArray
    from mixhub.contract.model import Model
    from mixhub.data.mixture import MixtureData, Rows
    from mixhub.estimands.survival import SurvivalCurves


def _of_inner(member: str) -> Any:
    return property(operator.attrgetter(f"inner.{member}"))


@attrs.frozen(eq=False, slots=False)
class Wrapped(Fitted):
    """A fit that translates ``data`` for an ``inner`` one, which is given the rows ``_seen``."""

    inner: Fitted
    data: MixtureData

    spec = _of_inner("spec")
    model = _of_inner("model")
    record = _of_inner("record")
    link = _of_inner("link")
    notes = _of_inner("notes")
    innermost = _of_inner("innermost")
    proportional = _of_inner("proportional")
    selects = _of_inner("selects")
    select = _of_inner("select")
    summary = _of_inner("summary")

    def around(self, model: Model) -> Fitted:
        return attrs.evolve(self, inner=self.inner.around(model))

    def _seen(self, rows: Rows) -> Rows:
        return rows

    def predict(self, rows: Rows) -> Array:
        return self.inner.predict(self._seen(rows))

    def score(self, rows: Rows, part: str = "total") -> Array:
        return self.inner.score(self._seen(rows), part)

    def survival(
        self, rows: Rows, times: Array, tangents: Tangents = Tangents.NONE
    ) -> SurvivalCurves:
        return self.inner.survival(self._seen(rows), times, tangents)


@attrs.frozen(eq=False, slots=False)
class Outermost(Wrapped):
    """A wrapper around any other, which has its own source of intervals."""

    def beside(self, inner: Fitted, part: Callable[[Fitted], Fitted | None]) -> Fitted:
        """The same wrapping around ``inner``. Any further fit gives way to that ``part`` of it."""
        return attrs.evolve(self, inner=inner)

    def around(self, model: Model) -> Fitted:
        return self.beside(self.inner.around(model), lambda fit: fit)

    @property
    def before_screening(self) -> Fitted | None:
        whole = self.inner.before_screening
        return whole and self.beside(whole, lambda fit: fit.before_screening)

    @property
    def inference(self) -> Fitted:
        full = self.inner.inference
        return self if full is self.inner else self.beside(full, lambda fit: fit.inference)

    @property
    def by_exposure(self) -> dict[int, Fitted] | None:
        def of(exposure: int, part: Fitted) -> Fitted:
            return self.beside(part, lambda fit: (fit.by_exposure or {}).get(exposure))

        parts = self.inner.by_exposure
        return parts and {exposure: of(exposure, part) for exposure, part in parts.items()}


@attrs.frozen(eq=False, slots=False)
class SubsetFit(Wrapped):
    """``inner`` saw only the exposures and covariate columns at these positions."""

    exposures: IntArray
    covariates: IntArray

    def _seen(self, rows: Rows) -> Rows:
        return attrs.evolve(
            rows.as_rows(),
            exposures=rows.exposures.take(self.exposures, axis=1),
            covariates=rows.covariates.take(self.covariates, axis=1),
            ranks=None if rows.ranks is None else rows.ranks.take(self.exposures, axis=1),
        )

    def link_values(self, rows: Rows, tangents: Tangents = Tangents.NONE) -> Spread:
        return self.inner.link_values(self._seen(rows), tangents)

    def gradient(self, rows: Rows) -> Array | None:
        return self.inner.gradient(self._seen(rows))


@attrs.frozen(eq=False, slots=False)
class ScreenedFit(SubsetFit):
    """A fit to the exposures that another method chose.

    Having been chosen for their association, they would give intervals that are too narrow and
    too far from zero. Intervals and tests therefore come from ``unscreened``, the same method
    on every exposure, which is the reason instead if that could not be fitted.
    """

    chosen: xr.Dataset
    unscreened: Fitted | str

    @property
    def selects(self) -> bool:
        return True

    @property
    def notes(self) -> tuple[str, ...]:
        if self.inner.selects:
            return self.inner.notes
        caveat = (
            "; the method itself may not use every pair in it" if "pair" in self.chosen.dims else ""
        )
        return *self.inner.notes, f"The selection is the screen's{caveat}."

    @property
    def innermost(self) -> Fitted | None:
        return None if isinstance(self.unscreened, str) else self.unscreened.innermost

    @property
    def before_screening(self) -> Fitted | None:
        return None if isinstance(self.unscreened, str) else self.unscreened

    @property
    def inference(self) -> Fitted:
        if isinstance(self.unscreened, str):
            return self.around(_Withheld(self.link, self.unscreened))  # type: ignore[arg-type]
        return self.unscreened.inference

    @property
    def by_exposure(self) -> dict[int, Fitted] | None:
        parts = super().by_exposure
        kept = np.unique(self.data.chemical_codes[self.exposures])
        return parts and {int(kept[k]): part for k, part in parts.items()}

    def select(self) -> xr.Dataset:
        if not (self.inner.selects and len(self.exposures)):
            return self.chosen
        # A rate that holds for one selection does not for a second among those that it chose.
        return self._widen(self.inner.select(), fill=0.0).drop_vars("target_fdr", errors="ignore")

    def summary(self) -> xr.Dataset:
        own = self.inner.summary() if len(self.exposures) else xr.Dataset()
        zeros = {"weight": 0.0} if "weight" in own else {}
        own = self._widen(own, fill=zeros)
        full = xr.Dataset() if isinstance(self.unscreened, str) else self.unscreened.summary()
        if "parameters" not in own:
            return own
        own = own.drop_vars("refitted", errors="ignore")
        if (tested := full.get("refitted", full.get("parameters"))) is not None:
            own["refitted"] = tested.reindex_like(own["parameters"])
        if "parameter_df" in own and "parameter_df" in full:
            own["parameter_df"] = full["parameter_df"].reindex(term=own["term"], fill_value=np.inf)
        return own.assign(parameters=own["parameters"].where(own["stat"] == "estimate"))

    def _widen(self, found: xr.Dataset, fill: Any) -> xr.Dataset:
        names = self.data.exposure_names
        if "exposure" in found.dims:
            by_column = found["exposure"].isin(names).all()
            every = names if by_column else self.data.chemical_names
            found = found.reindex(exposure=list(every), fill_value=fill)
        if "pair" in found.dims and len(names) > MAX_PAIRED_EXPOSURES:
            return found.drop_dims("pair")
        if "pair" in found.dims:
            place = np.zeros((len(names),) * 2, dtype=int)
            place[np.triu_indices(len(names), 1)] = np.arange(len(self.data.pairs))
            kept = place[np.ix_(self.exposures, self.exposures)]
            found = (
                found.drop_vars(["first", "second"])
                .assign_coords(pair=kept[np.triu_indices(len(kept), 1)])
                .reindex(pair=np.arange(len(self.data.pairs)), fill_value=fill)
                .assign_coords(pair_coordinates(names))
            )
        return found


@attrs.frozen
class _Withheld:
    link: str
    withheld: str
