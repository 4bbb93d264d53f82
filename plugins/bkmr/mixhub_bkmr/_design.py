"""The data as the sampler sees them: distinct points in the kernel, with Gaussian responses."""

from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np
from scipy import sparse

from mixhub.numerics import Array, IntArray, root

PROBES = 32  # Made-up points that stand for the profiles at which effects are read.


@attrs.frozen(eq=False, slots=False)
class KernelDesign:
    """Rows, grouped into points: rows at one point share their kernel inputs and their cluster."""

    inputs: Array  # [input, point], centred
    point: IntArray  # [row]
    cluster: IntArray  # [point]
    n_clusters: int  # 0 without random intercepts
    covariates: Array  # [row, column], of full rank, with the intercept
    prior_precision: Array  # [column]; 0 is a flat prior
    outcome: Array  # [row]
    probit: bool

    @classmethod
    def from_rows(
        cls,
        inputs: Array,
        covariates: Array,
        outcome: Array,
        *,
        probit: bool = False,
        clusters: IntArray | None = None,
        prior_precision: Array | None = None,
    ) -> "KernelDesign":
        """Group ``inputs`` [row, input]; a subject's person-periods become one point."""
        codes = np.zeros(len(inputs), np.int64)
        if clusters is not None:
            codes = np.unique(clusters, return_inverse=True)[1]
        _, first, point = np.unique(
            np.column_stack([codes, inputs]), axis=0, return_index=True, return_inverse=True
        )
        return cls(
            np.ascontiguousarray(inputs[first].T),
            point.ravel(),
            codes[first],
            0 if clusters is None else int(codes.max()) + 1,
            np.asfortranarray(covariates),
            np.zeros(covariates.shape[1]) if prior_precision is None else prior_precision,
            outcome,
            probit,
        )

    @cached_property
    def n_points(self) -> int:
        return self.inputs.shape[1]

    @cached_property
    def covariance(self) -> Array:
        return self.inputs @ self.inputs.T / self.n_points

    @cached_property
    def membership(self) -> sparse.csr_array:
        """Sums rows into points."""
        rows = np.arange(len(self.point))
        return sparse.csr_array((np.ones(len(rows)), (self.point, rows)))


class Points(NamedTuple):
    """All that a Gaussian likelihood depends on."""

    inputs: Array  # [input, point]
    columns: Array  # [covariate, then response; point]: weighted means of each point's rows
    weights: Array  # [point]: precisions
    within: Array  # [column, column]: cross products about those means, and the prior's precision


def subsample(inputs: Array, weights: Array, size: int) -> tuple[IntArray, Array]:
    """About ``size`` points, taken systematically, and the chance that each had.

    Outlying points carry the features of high degree, so they are taken more often.
    """
    deviations = inputs.std(axis=1, keepdims=True).clip(1e-300)
    reach = np.abs(inputs / deviations).max(axis=0, initial=0.0)
    need = weights * (1 + reach.clip(max=5) ** 4)
    chance = (size * need / need.sum()).clip(max=1) if len(need) > size else np.ones(len(need))
    order = np.argsort(reach, kind="stable")
    taken = order[np.diff(np.floor(np.cumsum(chance[order]) + 0.5), prepend=0) > 0]
    return taken, chance[taken]


class Responses:
    """Independent normal responses [row] with known relative precisions.

    They are the outcome itself if it is continuous, and stand in for it if it is binary.
    """

    def __init__(self, design: KernelDesign, values: Array, precision: Array) -> None:
        self.design, self.values, self.precision = design, values, precision
        weights = design.membership @ precision
        self.mean_weight = float(weights.mean())
        columns = np.column_stack([design.covariates, values])
        means = design.membership @ (precision[:, None] * columns) / weights[:, None]
        deviations = columns - means[design.point]
        within = deviations.T @ (precision[:, None] * deviations)
        within += np.diag(np.append(design.prior_precision, 0.0))
        self.within_root = np.zeros_like(within[:-1, :-1])  # [direction, covariate]
        directions = root(within[:-1, :-1])
        self.within_root[: len(directions)] = directions
        self.points = Points(design.inputs, np.ascontiguousarray(means.T), weights, within)
        self._samples: dict[int, tuple[Array, Array]] = {}

    def sample(self, size: int) -> tuple[Array, Array]:
        """About ``size`` points [input, point] on which to choose features, and their weights.

        Probes with unrelated inputs keep the features that matter where one of two close exposures
        moves alone.
        """
        if size not in self._samples:
            inputs, _, weights, _ = self.points
            taken, chance = subsample(inputs, weights, size)
            grid = np.quantile(inputs, np.linspace(0.05, 0.95, PROBES), axis=1).T
            probes = np.random.default_rng(0).permuted(grid, axis=1)
            self._samples[size] = (
                np.ascontiguousarray(np.column_stack([inputs[:, taken], probes])),
                np.append(weights[taken] / chance, [self.mean_weight / 2] * PROBES),
            )
        return self._samples[size]
