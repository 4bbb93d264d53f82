"""The groups within which outcomes are correlated, and the terms of a model of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from scipy import sparse

from mixhub import Customary, NotApplicable, parameter_table
from mixhub.numerics import (
    NEARLY_SEPARATED,
    BasisModel,
    Covariates,
    Linear,
    QuantileScores,
    Tensor,
    Term,
    Terms,
    bias_reduced,
    fit_basis,
    signed_weights,
)

if TYPE_CHECKING:
    import xarray as xr

    from mixhub import MixtureData
    from mixhub.numerics import Array, IntArray

    from ._options import CorrelatedConfig


@attrs.frozen(eq=False)
class Groups:
    """The subjects if they have several rows, else the clusters. ``name`` says which.

    ``code [row]`` numbers them from 0, and ``weights [group]`` are the means of their rows'.
    """

    name: str
    code: IntArray
    sizes: IntArray
    weights: Array
    members: sparse.csr_array  # [group, row]

    @classmethod
    def of(cls, data: MixtureData) -> Groups:
        name, labels = ("cluster", data.unit) if data.subject is None else ("subject", data.subject)
        _, code, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        members = sparse.csr_array((np.ones(len(code)), (code, np.arange(len(code)))))
        return cls(name, code, sizes, members @ data.weights / sizes, members)

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def row_weights(self) -> Array:
        """``[row]``: its group's weight."""
        return self.weights[self.code]

    def totals(self, values: Array) -> Array:
        """``[group, ...]`` from ``[row, ...]``."""
        return (self.members @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])

    def products(self, left: Array, right: Array) -> Array:
        """``[group, a, b]``: each group's cross product of ``[row, a]`` and ``[row, b]``."""
        return np.stack([self.totals(column[:, None] * right) for column in left.T], axis=1)

    def is_constant(self, values: Array) -> bool:
        """Whether ``values [row]`` are the same within every group."""
        means = self.totals(values) / self.sizes
        return bool(np.abs(values - means[self.code]).max() <= 1e-9 * np.abs(values).max())


@attrs.frozen(eq=False, kw_only=True)
class CorrelatedModel(BasisModel):
    """``variances`` describe the outcome within groups, by the names that a summary gives them."""

    ranks: bool
    within_clusters: str | None = None
    models_clusters: bool = False
    conditional_on: str | None = None
    customary: Customary | None = None
    variances: dict[str, float] = attrs.field(factory=dict)

    def summary(self) -> xr.Dataset:
        """On quantile scores, ``psi`` sums the exposures' coefficients, and ``psi:time`` those of
        their products with the visit."""
        names, sums = list(self.names), np.eye(len(self.names))
        members, *crossed = self.terms.blocks
        first, count = self.term_columns.start, len(members.names)
        if self.ranks:
            visit = [name for each in crossed for name in each.right.names]  # type: ignore[attr-defined]
            psi = np.zeros((1 + len(visit), len(names)))
            psi[0, first : first + count] = 1
            psi[1:, first + count :] = np.tile(np.eye(len(visit)), count)
            names, sums = (
                ["psi", *(f"psi:{name}" for name in visit), *names],
                np.vstack([psi, sums]),
            )
        se = np.nan if self.withheld else self.standard_errors(sums)
        summary = parameter_table(names, sums @ self.coefficients, se, self.df)
        if self.ranks:
            weights = signed_weights(self.coefficients[first : first + count])
            summary = summary.assign_coords(exposure=list(members.names))
            summary["weight"] = "exposure", weights
        return summary.assign(self.variances)


def visit_times(data: MixtureData) -> Array | None:
    """``[row]``, unless there are no visits or they are categories."""
    return data.visit if data.visit_name in data.covariate_names else None


def independent_fit(
    data: MixtureData, config: CorrelatedConfig, intervals: bool
) -> CorrelatedModel:
    """The fit that ignores the groups: a start, which refuses terms that cannot be estimated."""
    members: Term = Linear.of(data)
    notes, customary = [], None
    if config.quantiles is not None:
        members = QuantileScores.of(data, config.quantiles)
        notes = members.notes
        step = f"one of its {config.quantiles} quantile groups"
        when = ", at time 0 or the reference visit" if config.slope else ""
        customary = Customary(["psi"], f"psi, the effect of raising every exposure by {step}{when}")
    crossed = Covariates.of(data, False, "mediator")
    if config.slope:
        if data.visit_name is None or not data.covariate_columns[data.visit_name]:
            raise NotApplicable(
                "slope=True needs visits at different times. Load the data with subject=, visit= "
                "and repeated=True."
            )
        crossed = Covariates.of(data, [data.visit_name], "visit")
    terms = Terms(members, Tensor(members, crossed)) if crossed.names else Terms(members)
    model = fit_basis(terms, data, intervals=False)
    fields: dict[str, Any] = attrs.asdict(model, recurse=False) | {
        "notes": tuple(notes),
        "quantile_groups": config.quantiles or 4,
        # There is no bias-reduced fit of correlated rows to fall back on.
        "withheld": NEARLY_SEPARATED if intervals and bias_reduced(model, data) else None,
    }
    return CorrelatedModel(**fields, ranks=config.quantiles is not None, customary=customary)
