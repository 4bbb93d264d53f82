"""Which methods take their intervals from the same model, and so are one piece of evidence."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import linalg

from mixhub.fitting.provenance import as_json

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array
    from mixhub.fitting.fit import Fit
    from mixhub.fitting.fitted import Fitted

# Comparing wider models would cost as much as fitting them, and their width all but names them.
_WIDEST_COMPARED = 500
_SPARE_ROWS = 100


class IntervalModel(NamedTuple):
    """The model behind a method's intervals.

    Two regressions are the same model if their terms span the same space, however those are named,
    scaled or solved for. ``probe`` is a fixed vector's projection on that space. A model without
    a gradient is known by its method and options alone.
    """

    key: tuple[Any, ...]
    probe: Array
    refitted: bool

    @classmethod
    def of(cls, fit: Fit, *, resampled: bool) -> IntervalModel:
        """``resampled`` says that the intervals are a bootstrap of the method's own fit."""
        own = fit.fits[0]
        source = own if resampled else own.inference
        inner, refitted = source.innermost, source is not own
        if not resampled and inner is not None and _is_regression(inner):
            record, rows = inner.record, len(inner.data)
            weighted = inner.data.design.is_survey
            key = record.link, record.target, record.within_clusters, rows, weighted
            width = len(record.covariance)  # type: ignore[arg-type]
            if width > _WIDEST_COMPARED:
                return cls((*key, width), np.zeros(0), refitted)
            return cls(key, _projection(inner), refitted)
        ignored = ("label",) if resampled else ("label", "screen")
        options = {k: v for k, v in sorted(fit.method.describe().items()) if k not in ignored}
        return cls((as_json(options),), np.zeros(0), refitted)

    def is_same(self, other: IntervalModel) -> bool:
        return self.key == other.key and np.allclose(self.probe, other.probe, atol=1e-4)


def _is_regression(fitted: Fitted) -> bool:
    record = fitted.record
    linearised = record.gradient is not None and record.covariance is not None
    return linearised and record.predict_draws is None and record.estimates is None


def _projection(fitted: Fitted) -> Array:
    assert fitted.record.gradient is not None
    rng, rows = np.random.default_rng(0), fitted.data.as_rows()
    sample = rng.permutation(len(rows))[: _WIDEST_COMPARED + _SPARE_ROWS]
    terms = np.nan_to_num(np.asarray(fitted.record.gradient(rows.take(sample)), dtype=float))
    # A hazard's model may or may not have a constant.
    terms = np.c_[np.ones(len(sample)), terms / np.abs(terms).max(axis=0).clip(1e-300)]
    probe = rng.normal(size=len(sample))
    return terms @ linalg.lstsq(terms, probe, cond=1e-9, lapack_driver="gelsy")[0]


def shared_labels(models: Mapping[str, IntervalModel]) -> dict[str, str]:
    """For each method, the first with the same model; preferably one whose own fit that is."""
    candidates = sorted(models, key=lambda label: models[label].refitted)
    return {
        label: next(other for other in candidates if model.is_same(models[other]))
        for label, model in models.items()
    }
