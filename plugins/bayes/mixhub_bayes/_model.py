"""Fitted models. They hold only arrays, so they pickle."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np
import xarray as xr

from mixhub import Customary, parameter_table, selection
from mixhub.numerics import Array, BasisModel, ChainReport, IntArray, posterior_table

if TYPE_CHECKING:
    from mixhub import MixtureData, Rows

CREDIBLE = [0.025, 0.975]


def _pooled(draws: Array) -> Array:
    return draws.reshape(-1, draws.shape[-1])


def _evidence(draws: Array) -> Array:
    """``[column]``: the level of the widest central credible interval that excludes zero."""
    return np.abs(np.sign(_pooled(draws)).mean(axis=0))


@attrs.frozen(eq=False, kw_only=True)
class PosteriorModel(BasisModel):
    """``draws [chain, draw, column]`` of the coefficients, whose mean is ``coefficients``.

    ``extras`` holds the other draws. ``credible`` asks for the posterior's own intervals.
    """

    draws: Array
    extras: xr.Dataset
    report: ChainReport
    credible: bool
    inference: BasisModel | None = None

    def predict_draws(self, rows: Rows) -> Array:
        """``[draw, row]``, from at most 2,000 evenly spaced draws."""
        draws = _pooled(self.draws)
        return draws[:: -(-len(draws) // 2000)] @ self.gradient(rows).T

    def select(self, data: MixtureData, threshold: float) -> xr.Dataset:
        """An exposure counts through its own term or through any of its pairs."""
        evidence = _evidence(self.draws[..., self.term_columns])
        own, paired = np.split(evidence, [len(data.exposure_names)])
        if not len(paired):
            return selection(data, own >= threshold, own)
        for members in data.pairs.T:
            np.maximum.at(own, members, paired)
        return selection(data, own >= threshold, own, paired >= threshold, paired)

    def reported(self) -> tuple[tuple[str, ...], Array]:
        """The summary's terms, and each as a combination ``[term, column]`` of coefficients."""
        return self.names, np.eye(len(self.names))

    def summary(self) -> xr.Dataset:
        """Posterior means. Debiased errors, limits and tests are in ``refitted``."""
        names, combinations = self.reported()
        draws, full = _pooled(self.draws) @ combinations.T, self.inference
        if self.credible:
            summary = posterior_table(names, draws)
        elif full is not None and full.covariance is not None:
            centre = combinations @ full.coefficients
            se = np.sqrt((combinations @ full.covariance * combinations).sum(axis=1))
            summary = parameter_table(names, draws.mean(axis=0), se, full.df, refitted=centre)
        else:
            summary = parameter_table(names, draws.mean(axis=0))
        divergences = int(self.extras["diverging"].sum())
        return summary.assign(self.report.variables() | {"divergences": divergences})

    def to_arviz(self) -> xr.Dataset:
        """Every kept draw of every chain, in the form that ArviZ's functions take."""
        names, combinations = self.reported()
        chains, length, _ = self.draws.shape
        return (
            self.extras.drop_vars("diverging")
            .assign(coefficient=(("chain", "draw", "term"), self.draws @ combinations.T))
            .assign_coords(chain=np.arange(chains), draw=np.arange(length))
            .assign_coords(term=parameter_table(names, np.zeros(len(names)))["term"])
        )


@attrs.frozen(eq=False, kw_only=True)
class IndexModel(PosteriorModel):
    """Each exposure's coefficient is its weight times the slope of its index, ``index_of``."""

    index_names: tuple[str, ...]
    index_of: IntArray  # [exposure]

    def reported(self) -> tuple[tuple[str, ...], Array]:
        # Weights sum to 1, so an index's slope is the sum of its members' coefficients.
        fixed = self.term_columns.start
        position = np.r_[np.arange(fixed), fixed + self.index_of]
        names = self.names[:fixed] + self.index_names
        return names, (np.arange(len(names))[:, None] == position).astype(float)

    @property
    def customary(self) -> Customary:
        step = f"one of {self.quantile_groups} quantile groups"
        words = f"the index's slope, the effect of raising the weighted index by {step}"
        return Customary(self.index_names, words)

    def _slopes(self) -> Array:
        """``[chain, draw, exposure]``: the slope of each exposure's index."""
        together = self.index_of[:, None] == self.index_of
        return self.draws[..., self.term_columns] @ together

    def select(self, data: MixtureData, threshold: float) -> xr.Dataset:
        weight = self.extras["weight"].mean(("chain", "draw")).to_numpy()
        equal_share = 1 / np.bincount(self.index_of)[self.index_of]
        # Weights sum to 1 even in an index of noise, so the index must have an effect too.
        selected = (weight >= equal_share - 1e-9) & (_evidence(self._slopes()) >= threshold)
        size = np.abs(self.coefficients[self.term_columns])
        return selection(data, selected, size / size.sum())

    def summary(self) -> xr.Dataset:
        """Also the weights, which are negative where their index's slope is."""
        weights = _pooled(self.extras["weight"].to_numpy())
        weights = weights * np.sign(self._slopes().mean(axis=(0, 1)))
        lower, upper = np.quantile(weights, CREDIBLE, axis=0)
        return (
            super()
            .summary()
            .assign_coords(exposure=self.extras["exposure"])
            .assign(
                weight=("exposure", weights.mean(axis=0)),
                weight_sd=("exposure", weights.std(axis=0, ddof=1)),
                weight_lower=("exposure", lower),
                weight_upper=("exposure", upper),
            )
        )
