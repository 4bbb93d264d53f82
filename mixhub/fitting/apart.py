"""A method's imputations fitted in separate processes, and brought together to be pooled."""

from __future__ import annotations

import io
import pickle
import pkgutil
from typing import TYPE_CHECKING, Any

import attrs
import cloudpickle
import numpy as np

from mixhub.estimands.builtin import find_estimands
from mixhub.estimands.inquiry import Inquiry

if TYPE_CHECKING:
    from collections.abc import Sequence

    from mixhub.data.cohort_data import CohortData
    from mixhub.estimands.intervals import Estimates
    from mixhub.estimands.question import Question
    from mixhub.fitting.fit import Fit
    from mixhub.fitting.fitted import Fitted

_DESCRIBING = "design", "percentiles", "preparation"


@attrs.frozen(eq=False)
class Imputed:
    """One imputation's fit and contrasts. It reaches another process as bytes, which only name
    what is ``shared`` with every worker. They are empty if the model cannot be pickled."""

    data: CohortData
    fitted: Fitted
    estimates: Estimates
    shared: dict[str, Any]

    @classmethod
    def of(
        cls, fit: Fit, completed: Sequence[CohortData], imputation: int, question: Question
    ) -> Imputed:
        """What ``fit.run(completed)`` and its effects would find in this imputation."""
        original, own = completed[imputation], completed[imputation].copy()
        fitted = fit.fitted(own, imputation)
        copies = tuple(own if each is original else each for each in completed)
        fit = attrs.evolve(fit, completed=copies, fits=(fitted,) * len(completed))
        inquiry = Inquiry(fit, question, find_estimands(question.estimands, fit.registry))
        estimates = inquiry.in_imputation(imputation)
        shared = {  # A model may rely on a change that it made to its rows.
            name: value
            for name, value in _shared(fit, own).items()
            if not isinstance(value, np.ndarray) or np.array_equal(value, getattr(original, name))
        }
        return cls(own, fitted, estimates, shared)

    def __reduce__(self) -> tuple[Any, ...]:
        stream = io.BytesIO()
        try:
            _Pickler(stream, self.shared).dump((self.data, self.fitted, self.estimates))
        except Exception:  # An object's own __reduce__ can raise anything.
            return bytes, ()
        return bytes, (stream.getvalue(),)


def gathered(
    fit: Fit, completed: Sequence[CohortData], imputed: Sequence[Imputed | bytes]
) -> tuple[Fit, dict[int, Estimates]]:
    """The whole fit, and the contrasts that are known. What could not travel is fitted again,
    from the same seed."""
    copies, fits, known = [], [], {}
    for k, each in enumerate(imputed):
        if isinstance(each, Imputed):
            data, fitted, known[k] = each.data, each.fitted, each.estimates
        else:
            data = completed[k].copy()
            try:
                data, fitted, known[k] = _Unpickler(io.BytesIO(each), _shared(fit, data)).load()
            except Exception:
                fitted = fit.fitted(data, k)
        copies.append(data)
        fits.append(fitted)
    return attrs.evolve(fit, completed=tuple(copies), fits=tuple(fits)), known


def _shared(fit: Fit, data: CohortData) -> dict[str, Any]:
    fields = attrs.asdict(data, recurse=False).items()
    large = {k: v for k, v in fields if isinstance(v, np.ndarray) or k in _DESCRIBING}
    return large | {"registry": fit.registry}


class _Pickler(cloudpickle.Pickler):
    def __init__(self, stream: io.BytesIO, shared: dict[str, Any]) -> None:
        super().__init__(stream)
        self.names = {id(value): name for name, value in shared.items()}

    def persistent_id(self, value: Any) -> str | None:
        return self.names.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        if type(value).__module__.startswith("numba.") and hasattr(value, "is_mixhub_kernel"):
            # By its name, since a copy would be compiled again.
            return pkgutil.resolve_name, (f"{value.__module__}:{value.__qualname__}",)
        return super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, shared: dict[str, Any]) -> None:
        super().__init__(stream)
        self.shared = shared

    def persistent_load(self, name: str) -> Any:
        return self.shared[name]
