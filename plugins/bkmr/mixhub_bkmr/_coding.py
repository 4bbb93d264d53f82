"""Between prepared rows and the well-scaled columns that the sampler works on."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub import MixhubError, Unidentified
from mixhub.numerics import Adjustment, Array, IntArray, LogTime

if TYPE_CHECKING:
    from mixhub import MixtureData, Rows

    from . import BkmrConfig


@attrs.frozen(eq=False)
class KernelInputs:
    """The columns inside the kernel: exposures, then any covariates, then perhaps log time."""

    exposures: IntArray  # positions; a constant exposure is left out
    covariates: IntArray
    time: bool
    names: tuple[str, ...]
    centre: Array | float = 0.0
    scale: Array | float = 1.0

    @classmethod
    def of(cls, data: MixtureData, config: BkmrConfig) -> KernelInputs:
        exposures = np.flatnonzero(np.ptp(data.exposures, axis=0) > 0)
        if not len(exposures):
            raise Unidentified(f"No exposure varies in these {len(data):,} rows.")
        if config.kernel_time and data.period is None:
            raise MixhubError("kernel_time applies only to survival outcomes. Leave it out.")
        covariates = _positions(config.kernel_covariates, data)
        time = config.kernel_time and data.period_columns > 0
        names = [data.exposure_names[place] for place in exposures]
        names += [data.covariate_names[place] for place in covariates]
        if time:
            names.append("log time")
        raw = cls(exposures, covariates, time, tuple(names))
        values = raw(data)
        scale = values.std(axis=0, ddof=1)
        if not config.standardize:
            scale[: len(exposures)] = 1.0
        return attrs.evolve(raw, centre=values.mean(axis=0), scale=scale)

    def __call__(self, rows: Rows) -> Array:
        """``[row, input]``."""
        columns = [rows.exposures[:, self.exposures], rows.covariates[:, self.covariates]]
        if self.time:
            columns.append(LogTime()(rows))
        return (np.column_stack(columns) - self.centre) / self.scale


def _positions(wanted: bool | tuple[str, ...], data: MixtureData) -> IntArray:
    names = data.covariate_names[: len(data.covariate_names) - data.period_columns]
    if isinstance(wanted, bool):
        wanted = names if wanted else ()
    for name in wanted:
        if name not in names:
            raise MixhubError(
                f"kernel_covariates names {name!r}, which is not a covariate column that varies in "
                f"these rows. Choose from: {', '.join(names) or 'none'}; or give True for all."
            )
    return np.flatnonzero([name in wanted or name == data.mediator for name in names])


@attrs.frozen(eq=False)
class LinearPart:
    """Orthogonal covariates of unit variance, and a continuous outcome's residuals from them."""

    adjustment: Adjustment
    fitted: Array  # [1 + covariate]: least-squares coefficients taken out of the outcome
    scale: float  # of what is left

    @classmethod
    def of(cls, data: MixtureData, *, probit: bool) -> LinearPart:
        rows, count = data.covariates.shape
        if rows < count + 5:
            raise Unidentified(
                f"'bkmr' needs at least five more rows than covariate columns, and has {rows} rows "
                f"for {count}. Use fewer covariates."
            )
        adjustment = Adjustment.orthonormal(data, intercept=True)
        if probit:
            if np.ptp(data.outcome) == 0:
                raise Unidentified(f"{data.outcome_name!r} is the same in all {rows:,} rows.")
            return cls(adjustment, np.zeros(count + 1), 1.0)
        columns = adjustment(data)
        fitted = columns.T @ data.outcome / rows
        scale = float((data.outcome - columns @ fitted).std())
        if scale <= 1e-12 * np.abs(data.outcome).max():
            raise Unidentified(
                f"{data.outcome_name!r} is constant, or the covariates fix it exactly, so nothing "
                "is left for the exposures to explain."
            )
        return cls(adjustment, fitted, scale)

    def outcome(self, data: MixtureData) -> Array:
        return (data.outcome - self.adjustment(data) @ self.fitted) / self.scale

    def restore(self, coefficients: Array) -> Array:
        """The sampler's coefficients [..., 1 + covariate] in the outcome's units."""
        return self.fitted + self.scale * coefficients
