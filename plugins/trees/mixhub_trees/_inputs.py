"""The columns that BART's trees split on, and those of its linear part."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub import MixhubError, numerics

from ._chain import bin_columns, choose_cuts

if TYPE_CHECKING:
    from mixhub import MixtureData, Rows
    from mixhub.numerics import Array

    from . import BartConfig
    from ._rows import Bytes

_ROWS_PER_LINE = 10  # Or cases. With fewer, lines that are not shrunk overfit.


@attrs.frozen(eq=False)
class SmoothPart:
    """The exposures' standardised lines, their products with log time, perhaps a term for their
    products of three, and ``slight`` bends.

    ``limits [(least, mean, greatest, SD), exposure]``.
    """

    limits: Array
    bends: numerics.Terms
    log_time: numerics.LogTime | None
    cube: numerics.CubedComponent | None

    @classmethod
    def of(cls, data: MixtureData) -> SmoothPart:
        z, log_time = data.exposures, None
        sd = np.where(np.ptp(z, axis=0) > 0, z.std(axis=0), np.inf)
        if data.period is not None and np.ptp(data.period) > 0:
            of_events = np.log(data.period[data.outcome > 0])
            log_time = numerics.LogTime(of_events.mean(), of_events.std() or 1.0)
        limits = np.array([z.min(axis=0), z.mean(axis=0), z.max(axis=0), sd])
        bends = numerics.Smooth.bends(data)
        return cls(limits, bends, log_time, _cube_if_needed(data, bends))

    @property
    def slight(self) -> int:
        return len(self.bends.names)

    def __call__(self, rows: Rows) -> list[Array]:
        least, mean, greatest, sd = self.limits
        z = rows.exposures.clip(least, greatest)  # Like the trees, flat beyond the data.
        lines = (z - mean) / sd
        blocks = [lines]
        if self.log_time is not None:
            blocks.append(lines * self.log_time(rows))
        if self.cube is not None:
            blocks.append(self.cube(rows))
        return [*blocks, self.bends(attrs.evolve(rows.as_rows(), exposures=z))]


def _cube_if_needed(data: MixtureData, bends: numerics.Terms) -> numerics.CubedComponent | None:
    """Small trees miss a smooth product of three, which then bends the splines."""
    cube = numerics.CubedComponent.of(data.exposures)
    terms = numerics.Terms(numerics.Linear.of(data), bends, cube)
    if len(terms.names) > numerics.MAX_TERMS:
        return None
    try:
        model = numerics.full_model(terms, data)
    except MixhubError:
        return None
    assert model.covariance is not None
    needed = model.coefficients[-1] ** 2 > cube.WORTHWHILE * model.covariance[-1, -1]
    return cube if needed else None


@attrs.frozen(eq=False)
class Inputs:
    """Turns rows into bins for the trees and standardised columns for the linear part."""

    predictors: numerics.Predictors
    cuts: list[Array]
    adjustment: numerics.Adjustment
    smooth: SmoothPart | None

    @classmethod
    def of(cls, data: MixtureData, config: BartConfig) -> Inputs:
        predictors = numerics.Predictors.of(data, every_level=config.linear_covariates)
        spacing = config.cut_spacing
        cuts = [choose_cuts(values, config.cuts, spacing) for values in predictors.columns(data)]
        linear = np.arange(0)
        if config.linear_covariates:
            linear = numerics.varying_columns(data.covariates)
        # An indicator keeps its unit step, however rare it is.
        spread = np.maximum(data.covariates.std(axis=0), np.ptp(data.covariates, axis=0) / 4)
        adjustment = numerics.Adjustment.standardised(data, False, spread, linear)
        wanted = config.linear_exposures and config.linear_covariates and not config.sparse
        enough = numerics.informative_rows(data) >= _ROWS_PER_LINE * len(data.exposure_names)
        return cls(predictors, cuts, adjustment, SmoothPart.of(data) if wanted and enough else None)

    def __call__(self, rows: Rows) -> tuple[Bytes, Array]:
        """Bins [column, row] and the linear part [row, column]."""
        linear = self.adjustment(rows)
        if self.smooth is not None:  # Small trees need an intercept.
            linear = np.column_stack([np.ones(len(rows)), linear, *self.smooth(rows)])
        return bin_columns(self.predictors(rows), self.cuts), linear
