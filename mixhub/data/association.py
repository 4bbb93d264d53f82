"""Tests that groups of people differ in a number or a category, under the sampling design."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np
from scipy import special

from mixhub.contract.tables import Wald
from mixhub.numerics.joint_test import joint_p_value

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, IntArray, Mask
    from mixhub.data.design import Design
    from mixhub.data.prepare.cohort import Sample

MOST_CELLS = 200  # Each is a column of influences, as long as the data.


class Tested(NamedTuple):
    p_value: float = np.nan
    test: str = ""


@attrs.frozen(eq=False)
class Domain:
    """Some rows of a design, with their ``weights`` and sampling ``unit``."""

    design: Design
    weights: Array
    unit: IntArray

    @classmethod
    def of(cls, design: Design, sample: Sample) -> Domain:
        """A mean or a share is not conditional on matched sets, so they count as clusters."""
        if "matched" in sample.structure:
            design = attrs.evolve(design, clustered=True)
        return cls(design, sample.weights, sample.unit)

    def where(self, keep: Mask) -> Domain:
        return Domain(self.design, self.weights[keep], self.unit[keep])

    @property
    def df(self) -> float:
        return min(self.design.df(self.unit), len(self.unit) - 1.0)

    def means(self, values: Array, members: Mask) -> tuple[Array, Array]:
        """The weighted means of ``values [row, 1 or column]`` among ``members [row, 1 or column]``,
        and their covariance."""
        shares = self.weights[:, None] * members
        shares = shares / shares.sum(axis=0)
        means = (shares * values).sum(axis=0)
        deviations = self.design.deviations(shares * (values - means), self.unit)
        covariance = deviations.T @ deviations
        if np.isinf(self.design.df(self.unit)):  # Only then is the sandwich left uncorrected.
            covariance *= len(deviations) / (len(deviations) - 1)
        return means, covariance


def compare_means(values: Array, group: Array, domain: Domain) -> Tested:
    """The Wald test of a design's regression on the groups; without a design, Welch's (1951)."""
    seen = ~np.isnan(values + group)
    codes = np.unique(group[seen])
    groups = [values.compress(seen & (group == code)) for code in codes]
    contrasts = len(groups) - 1
    if contrasts < 1 or any(np.ptp(each) == 0 for each in groups):
        return Tested()
    if not domain.design.is_complex:
        return _welch(groups)
    domain = domain.where(seen)
    means, covariance = domain.means(values[seen, None], group[seen, None] == codes)
    gaps = np.diff(np.eye(contrasts + 1), axis=0)
    covariance, df = gaps @ covariance @ gaps.T, domain.df - contrasts
    if df < 1 or np.linalg.matrix_rank(covariance, hermitian=True) < contrasts:
        return Tested()
    return Tested(joint_p_value([Wald(gaps @ means, covariance, df, sandwich=False)]), "Wald")


def _welch(groups: list[Array]) -> Tested:
    count, sizes = len(groups), np.array([len(each) for each in groups])
    means = np.array([each.mean() for each in groups])
    precision = sizes / np.array([each.var(ddof=1) for each in groups])
    between = precision @ (means - np.average(means, weights=precision)) ** 2 / (count - 1)
    unevenness = ((1 - precision / precision.sum()) ** 2 / (sizes - 1)).sum() / (count**2 - 1)
    statistic = between / (1 + 2 * (count - 2) * unevenness)
    return Tested(special.fdtrc(count - 1, 1 / (3 * unevenness), statistic), "Welch")


def compare_shares(level: Array, group: Array, domain: Domain) -> Tested:
    """Pearson's test; under a design, with Rao and Scott's (1984) second-order correction."""
    seen = ~np.isnan(level + group)
    (levels, row), (groups, column) = (
        np.unique(codes[seen], return_inverse=True) for codes in (level, group)
    )
    shape, domain = (len(levels), len(groups)), domain.where(seen)
    if min(shape) < 2 or (cells := shape[0] * shape[1]) > MOST_CELLS:
        return Tested()
    cell = row * shape[1] + column
    shares = np.bincount(cell, domain.weights, cells) / domain.weights.sum()
    table = shares.reshape(shape)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0))
    discrepancy = ((table - expected) ** 2 / expected).sum()  # Pearson's statistic over n.
    interactions = np.kron(*(np.diff(np.eye(size), axis=0) for size in shape))
    if not domain.design.is_complex:
        return Tested(special.chdtrc(len(interactions), len(cell) * discrepancy), "chi-square")
    everyone = np.ones((len(cell), 1), dtype=bool)
    covariance = domain.means(cell[:, None] == np.arange(cells), everyone)[1]
    scaled = interactions * np.divide(1, shares, out=np.zeros(cells), where=shares > 0)
    multinomial = np.linalg.pinv(scaled @ interactions.T, hermitian=True)
    design_effects = multinomial @ scaled @ covariance @ scaled.T
    if not (total := np.trace(design_effects)) > 1e-9 / len(cell):
        return Tested()
    df = total**2 / np.trace(design_effects @ design_effects)
    return Tested(special.fdtrc(df, df * domain.df, discrepancy / total), "Rao-Scott")
