"""A baseline hazard for any risk score, with its uncertainty."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from mixhub.estimands.spread import Spread, Tangents
from mixhub.estimands.survival import SurvivalCurves, widths_before
from mixhub.numerics.cox import CoxLikelihood, Steps
from mixhub.numerics.likelihoods import likelihood
from mixhub.numerics.linear import root

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from mixhub.contract.arrays import Array, IntArray
    from mixhub.contract.model_record import ModelRecord
    from mixhub.data.mixture import MixtureData, Rows

# Survival is integrated over this many intervals of time from the mean and variance of the
# baseline in each. That is within about a millionth of the sum over every event time.
_INTERVALS = 32


class _Fitted(NamedTuple):
    """The cumulative baseline at each time and then its mean over each interval."""

    edges: Array
    shift: Array  # [draw]
    levels: Array  # [draw, stratum, time + interval]
    variance: Array  # [draw, stratum, interval]
    directions: Array | None  # [direction, parameter], the model's share of each tangent


class _Shares(NamedTuple):
    """The share of each of the baseline's steps that counts towards each level.

    A step counts wholly towards later times and intervals, and towards its own interval's mean by
    the fraction of that which is left. So each interval needs only two sums over its own steps.
    """

    by_step: sparse.csc_array  # [sum, step]
    by_level: sparse.csr_array  # [sum, level]

    @classmethod
    def of(
        cls, when: Array, stratum: IntArray, present: IntArray, edges: Array, times: Array
    ) -> _Shares:
        """Of steps that come ``when``, for the levels of each of the ``present`` strata."""
        counted, count = np.isin(stratum, present) & (when <= edges[-1]), len(edges)
        end = edges.searchsorted(when[counted])
        left = (edges[end] - when[counted]) / np.diff(edges, prepend=-np.inf)[end]
        first = 2 * count * present.searchsorted(stratum[counted]) + end
        entries = np.c_[np.ones(len(end)), left].ravel(), np.c_[first, first + count].ravel()
        by_step = sparse.csc_array(
            (*entries, np.r_[0, 2 * np.cumsum(counted)]), (2 * count * len(present), len(when))
        )
        whole = np.hstack([edges[:, None] <= times, np.triu(np.ones((count, count - 1)))])
        partly = np.hstack([np.zeros((count, len(times))), np.eye(count, count - 1, -1)])
        each = [sparse.coo_array(np.vstack([whole, partly]))] * len(present)
        return cls(by_step, sparse.csr_array(sparse.block_diag(each)))

    def sums(self, steps: Array) -> Array:
        return self.by_level.T @ (self.by_step @ steps)


@attrs.frozen(eq=False, slots=False)
class Baseline:
    """Breslow's or Efron's baseline for ``model``, fitted to ``data`` on first use.

    A model with a covariance gets the joint variance of its coefficients and the baseline. One
    with draws gets a baseline per draw, from the gamma posterior of each step.
    """

    model: ModelRecord
    data: MixtureData
    link_values: Callable[[Rows], Spread]
    tangents: Tangents = Tangents.NONE

    @functools.cached_property
    def _fits(self) -> dict[tuple[bytes, bytes], _Fitted]:
        return {}

    def curves(self, rows: Rows, times: Array) -> SurvivalCurves:
        """Proportional-hazards curves for ``rows``."""
        strata = rows.baseline_codes()
        present, stratum = np.unique(strata, return_inverse=True)
        key = times.tobytes(), present.tobytes()
        if key not in self._fits:
            self._fits[key] = self._fit(times, present)
        edges, shift, levels, variance, directions = self._fits[key]
        eta = self.link_values(rows).values - shift[:, None]
        if linearised := directions is not None:
            assert self.model.gradient is not None
            eta = np.vstack([eta, directions @ self.model.gradient(rows).T])
        risk = Spread(eta[..., None], linearised).exp()
        stratum = stratum if len(present) > 1 else stratum[:1]
        cumulative = Spread(levels[:, stratum, : len(times)], linearised)
        log_hazard = eta[..., None] + cumulative.log().values
        survival = (-(risk * cumulative)).exp().values

        widths = widths_before(edges, times)
        mean, draws = levels[:, stratum, len(times) :], len(shift)
        restricted = np.empty_like(survival)
        for part in np.array_split(np.arange(draws), 1 + draws * len(rows) // 20_000):
            relative = risk.values[part]
            alive = np.exp(-relative * mean[part])
            alive *= 1 + relative**2 * variance[part][:, stratum] / 2
            restricted[part] = alive @ widths
            if linearised and len(part):
                restricted[1:] = -risk.values[1:] * ((alive * mean[0]) @ widths)
                for level in range(len(present)):
                    own = strata == present[level]
                    slope = (relative * alive)[0, own, :, None] * widths
                    restricted[1:, own] -= np.tensordot(
                        levels[1:, level, len(times) :], slope, (1, 1)
                    )
        return SurvivalCurves(log_hazard, survival, restricted, linearised)

    def directions(self, influence: Array) -> Array:
        """``[direction, parameter]``, for a model that linearises its own curves from
        ``influence [row, parameter]``. There are none if no interval is wanted."""
        if self.tangents is Tangents.NONE:
            return influence[:0]
        return self.tangents.of_influence(influence, self.data)

    @functools.cached_property
    def _cox(self) -> CoxLikelihood:
        cox = likelihood(self.data, self.model.ties)
        assert isinstance(cox, CoxLikelihood)
        return cox

    @functools.cached_property
    def _single(self) -> list[Steps]:
        """The steps of a model without draws, once they are known. They serve every time."""
        return []

    def _steps(self) -> tuple[int, Iterable[Steps]]:
        """How many draws there are, and the baseline's steps under each."""
        if self._single:
            return 1, self._single
        source = self.model.baseline_model
        etas = source.predict(self.data)[None] if source else self.link_values(self.data).values
        gradient = np.empty((len(self.data), 0))
        if self.tangents is not Tangents.NONE and self.model.gradient:
            gradient = self.model.gradient(self.data)
        if len(etas) > 1:
            return len(etas), (self._cox.steps(eta, gradient) for eta in etas)
        self._single.append(self._cox.steps(etas[0], gradient))
        return 1, self._single

    def _fit(self, times: Array, present: IntArray) -> _Fitted:
        cox = self._cox
        when, stratum = (np.repeat(x, cox.state.steps) for x in (cox.event_times, cox.event_strata))
        early = np.unique(cox.event_times[(cox.event_times < times.max()) & (cox.state.steps > 0)])
        edges = np.unique(np.r_[0, early[:: max(1, len(early) // _INTERVALS)], times])
        shares = _Shares.of(when, stratum, present, edges, times)
        spans = [slice(*np.searchsorted(stratum, [level, level + 1])) for level in present]
        count, every_steps = self._steps()
        rng = np.random.default_rng(0)  # Fixed: a draw must mean the same in every call.
        shift, squared = np.empty(count), np.zeros(len(when))
        levels, squares = np.empty((2, count, len(present), len(times) + len(edges) - 1))
        for draw, steps in enumerate(every_steps):
            hazard = cox.hazard_steps(steps.total, rng if count > 1 else None)
            for span in spans:  # The steps of the baseline's square.
                squared[span] = hazard[span] * (2 * np.cumsum(hazard[span]) - hazard[span])
            shift[draw] = steps.shift
            levels[draw].flat, squares[draw].flat = shares.sums(hazard), shares.sums(squared)
        variance = (squares - levels**2)[..., len(times) :].clip(0)
        if self.tangents is Tangents.NONE:
            return _Fitted(edges, shift, levels, variance, None)
        directions, changes = self._directions(steps, shares)
        levels = np.concatenate([levels, changes.reshape(-1, *levels.shape[1:])])
        return _Fitted(edges, shift, levels, variance, directions)

    def _directions(self, steps: Steps, shares: _Shares) -> tuple[Array, Array]:
        """Joint tangents of the coefficients and of the baseline's levels."""
        per_event, by_level = shares.by_step @ sparse.diags_array(1 / steps.total), shares.by_level
        events = per_event @ sparse.diags_array(steps.weight)
        if self.data.design.is_complex:
            assert self.model.influence is not None
            own = self._cox.martingale(steps, (per_event.T @ by_level).toarray())
            joint = self.tangents.of_influence(np.hstack([self.model.influence, own]), self.data)
        else:
            assert self.model.covariance is not None
            own = (by_level.T @ (events @ per_event.T) @ by_level).toarray()
            joint = block_diag(root(self.model.covariance), root(own))
        directions, changes = np.split(joint, [steps.means.shape[1]], axis=1)
        # Raising a coefficient lowers the baseline, in proportion to the risk sets' means.
        return directions, changes - directions @ (by_level.T @ (events @ steps.means)).T
