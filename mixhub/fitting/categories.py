"""The fit of an outcome whose categories are each compared with a reference."""

from __future__ import annotations

from functools import partialmethod
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import xarray as xr

from mixhub.contract.records import cautions
from mixhub.contract.stacking import stack

if TYPE_CHECKING:
    from mixhub.data.cohort_data import CohortData
    from mixhub.fitting.fit import Fit


@attrs.frozen(eq=False, repr=False)
class CategoryFits:
    """Answers as a ``Fit`` does, with the dimension ``category``."""

    data: CohortData
    by_category: dict[str, Fit]

    def __repr__(self) -> str:
        return "\n".join([repr(self._first).splitlines()[0], *self.notes])

    @property
    def _first(self) -> Fit:
        return next(iter(self.by_category.values()))

    @property
    def seed(self) -> int:
        return self._first.seed

    @property
    def model(self) -> dict[str, Any]:
        return {name: fit.model for name, fit in self.by_category.items()}

    @property
    def converged(self) -> bool:
        return all(fit.converged for fit in self.by_category.values())

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for fit in self.by_category.values() for note in fit.notes))

    def _joined(self, member: str, /, *arguments: Any, **options: Any) -> Any:
        found = [getattr(fit, member)(*arguments, **options) for fit in self.by_category.values()]
        tables = [each.to_dataset() if isinstance(each, xr.DataArray) else each for each in found]
        stacked, first = stack(tables, {"category": list(self.by_category)}), found[0]
        joined: Any = stacked[first.name] if isinstance(first, xr.DataArray) else stacked
        joined.attrs = {
            name: value
            for name, value in first.attrs.items()
            if all(name in each.attrs and np.array_equal(each.attrs[name], value) for each in found)
        }
        joined.attrs["reference"] = self.data.categories[self.data.reference]
        if "notes" in first.attrs:
            joined.attrs["notes"] = "\n".join(self.notes)
            joined.attrs["cautions"] = "\n".join(cautions(self.notes))
            joined.attrs["converged"] = int(self.converged)
        return joined

    select = partialmethod(_joined, "select")
    summary = partialmethod(_joined, "summary")
    effects = partialmethod(_joined, "effects")
    score = partialmethod(_joined, "score")
    risk_strata = partialmethod(_joined, "risk_strata")
