"""The fitted model: predictions, inclusion probabilities and the draws behind them."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import xarray as xr

from mixhub import Note, shown
from mixhub.numerics import posterior_table

from ._figures import figures
from ._posterior import LARGEST_ERROR

if TYPE_CHECKING:
    from collections.abc import Iterator

    from mixhub import Model, Rows
    from mixhub.numerics import Array, ChainReport, IntArray

    from ._coding import KernelInputs, LinearPart
    from ._posterior import KernelPosterior


def _keys(values: Array) -> IntArray:
    """``[column, row]``: a random 64-bit number for each distinct value in each column."""
    rng, keys = np.random.default_rng(0), np.empty(values.shape, np.int64)
    for key, column in zip(keys, values, strict=True):
        levels, level = np.unique(column, return_inverse=True)
        key[:] = rng.integers(-(2**63), 2**63, len(levels))[level]
    return keys


def _distinct(keys: IntArray) -> tuple[IntArray, IntArray]:
    """One position for each distinct row of the keyed columns, and which of them each row is."""
    return np.unique(np.bitwise_xor.reduce(keys), return_index=True, return_inverse=True)[1:]


@attrs.frozen(eq=False, repr=False)
class BkmrModel:
    """Predictions are averaged over the random intercepts, so they hold for a new cluster."""

    link: str
    posterior: KernelPosterior
    report: ChainReport
    inputs: KernelInputs
    linear: LinearPart
    exposure_names: tuple[str, ...]
    covariate_names: tuple[str, ...]
    groups: dict[str, tuple[int, ...]]
    clustered: bool
    along: Array  # [exposure, point]: where bivariate curves are read
    pair_inference: Model | None = None
    mediation_inference: Model | None = None
    withheld_estimands: dict[str, str] = attrs.field(factory=dict)

    def predict(self, rows: Rows) -> Array:
        """``[row]``: the mean of the draws."""
        return sum(self.each_draw(rows), np.zeros(len(rows))) / len(self.posterior.draws)

    def predict_draws(self, rows: Rows) -> Array:
        """``[draw, row]``."""
        return np.array(list(self.each_draw(rows)))

    def each_draw(self, rows: Rows) -> Iterator[Array]:
        """``[row]`` of one draw after another."""
        # Rows that differ only in excluded exposures are read once. That saves most of the work
        # on profiles, and leaves no rounding error in a contrast that is zero.
        points, columns = np.ascontiguousarray(self.inputs(rows).T), self.linear.adjustment(rows)
        point_keys = _keys(points)
        adjusted, covariates_of = _distinct(_keys(rows.covariates.T))
        columns = columns[adjusted]

        @functools.lru_cache(16)
        def distinct_points(*active: int) -> tuple[Array, IntArray]:
            first, point_of = _distinct(point_keys[list(active)])
            return points.take(first, axis=1), point_of

        for draw in self.posterior.draws:
            distinct, point_of = distinct_points(*np.flatnonzero(draw.state.scales).tolist())
            values = self.linear.scale * draw.function(distinct)[point_of]
            values += (columns @ self.linear.restore(draw.coefficients))[covariates_of]
            if self.clustered and self.link == "probit":
                values /= np.sqrt(1 + draw.state.cluster_signal)
            yield values

    @property
    def additive(self) -> bool:
        return len(self.inputs.names) == len(self.inputs.exposures)

    @property
    def converged(self) -> bool:
        return self.report.converged and not self.posterior.approximation_error > LARGEST_ERROR

    @property
    def notes(self) -> list[Note]:
        notes = list(self.report.notes("max_iterations, or iterations if given"))
        if (error := self.posterior.approximation_error) > LARGEST_ERROR:
            text = (
                f"BKMR's low-rank log likelihood errs by {error:.1f}, more than the "
                f"{LARGEST_ERROR} allowed. Raise max_rank, or try exact=True."
            )
            notes.append(Note(text, "caution"))
        return notes

    @property
    def _included(self) -> Array:
        """``[chain, iteration, exposure]``."""
        scales, exposures = self.posterior.scales, self.inputs.exposures
        included = np.zeros((*scales.shape[:2], len(self.exposure_names)), dtype=bool)
        included[..., exposures] = scales[..., : len(exposures)] > 0
        return included

    @property
    def inclusion(self) -> Array:
        """``[exposure]``: posterior inclusion probabilities."""
        return self._included.mean(axis=(0, 1))

    def _variances(self) -> dict[str, Array]:
        """Each ``[chain, iteration]``."""
        posterior = self.posterior
        residual = (self.linear.scale * posterior.deviation) ** 2
        variances = {"signal_ratio": posterior.signal}
        if self.link == "identity":
            variances["residual_variance"] = residual
        if self.clustered:
            variances["cluster_variance"] = residual * posterior.cluster_signal
        return variances

    def _coefficients(self) -> Array:
        """``[chain, iteration, covariate]``, in the original units."""
        restored = self.linear.restore(self.posterior.coefficients)
        return self.linear.adjustment.original(restored)[..., 1:]

    def summary(self) -> xr.Dataset:
        """Posterior means and 95% intervals, groups' inclusion probabilities and diagnostics."""
        posterior, variances = self.posterior, self._variances()
        # Kept apart from the coefficients, which get normal intervals under imputation.
        components = posterior_table(list(variances), np.dstack(list(variances.values())))
        table = posterior_table(self.covariate_names, self._coefficients())
        if posterior.averaged:
            table = table.where(table["stat"] == "estimate")
        summary = table.assign(
            variance_components=components["parameters"].rename(term="component"),
            exact_likelihood=int(posterior.exact),
            approximation_error=posterior.approximation_error,
        ).assign(self.report.variables())
        return summary.assign(self._group_inclusion()) if self.groups else summary

    def tables(self) -> list[Any]:
        return figures(self.along, self.inclusion, self.pair_inference)

    def _group_inclusion(self) -> dict[str, xr.DataArray]:
        """The chance of any member of a group, and of each member given that there is one."""
        included, inclusion = self._included, self.inclusion
        of_group, conditional = [], np.full(len(inclusion), np.nan)
        for members in map(list, self.groups.values()):
            of_group.append(included[..., members].any(axis=2).mean())
            conditional[members] = inclusion[members] / (of_group[-1] or np.nan)
        by_level = {"by_level": 1}
        return {
            "group_inclusion": shown(
                xr.DataArray(of_group, {"group": list(self.groups)}, attrs=by_level),
                caption="BKMR's posterior probability that any member of a group is in the model",
            ),
            "conditional_inclusion": shown(
                xr.DataArray(conditional, {"exposure": list(self.exposure_names)}, attrs=by_level),
                caption="BKMR's posterior probability of each exposure, given that its group is in",
            ),
        }

    def to_arviz(self) -> xr.Dataset:
        """Every kept iteration of every chain, in the form that ArviZ's functions take."""
        posterior, dims = self.posterior, ("chain", "draw")
        chains, length = posterior.signal.shape
        variables = {
            "mixture_contrast": (dims, self.linear.scale * posterior.contrasts[..., 0]),
            "included": ((*dims, "exposure"), self._included.astype(np.int8)),
            "kernel_scale": ((*dims, "input"), posterior.scales),
            "coefficient": ((*dims, "covariate"), self._coefficients()),
            **{name: (dims, values) for name, values in self._variances().items()},
        }
        if not self.covariate_names:
            del variables["coefficient"]
        coordinates = {
            "chain": np.arange(chains),
            "draw": np.arange(length),
            "exposure": list(self.exposure_names),
            "input": list(self.inputs.names),
            "covariate": list(self.covariate_names),
        }
        return xr.Dataset(variables, coordinates)
