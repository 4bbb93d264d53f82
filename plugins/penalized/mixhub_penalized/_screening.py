"""Sparse fits of a wide problem, in the few groups that may enter (Qian et al. 2020).

Every sample and penalty is solved in the same candidates. One matrix product then checks all those
fits against the other groups, where a solver would read every column again for each of them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np

from ._problem import Penalty, Solved

if TYPE_CHECKING:
    from collections.abc import Sequence

    from mixhub.numerics import Array, Mask

    from ._problem import Sample

# A group is a candidate once its slope is this share of the penalty. So many join at a time, or as
# many as are there already.
_NEAR = 0.85
_JOINING = 300
_SHORT = 0.8  # The last penalty over the first.


@attrs.define(eq=False)
class Screening:
    """Follows one path, a segment at a time. ``latest`` holds the slopes ``[sample, 1, group]``
    where the columns were last read, and ``gradients [sample, 1, row]`` the loss's there."""

    samples: Sequence[Sample]
    by_sample: Sequence[Penalty]
    rough: bool
    tolerance: float
    latest: Array | None = None
    gradients: Array | None = None

    def solve(self, penalties: Array, starts: Sequence[Array]) -> list[Solved]:
        """What ``Sample.solve`` would give for each sample."""
        problem, initial = self.samples[0].problem, np.array(starts)
        bounds = np.array([each.lasso for each in self.by_sample])[:, None] * penalties[:, None]
        bounds = bounds.clip(1e-100)
        chosen = problem.group_norms(initial).max(axis=0) > 0
        if (slopes := self.latest) is None:
            slopes = self._read(self._gradients(initial[:, None]))
        urgency = (slopes / bounds[:, -1:]).max(axis=(0, 1))
        # Over a short step, a group that is out at both ends is out in between.
        short = len(self.samples) > 1 and penalties[-1] > _SHORT * penalties[0]
        checked = slice(-1 if short else 0, None)
        while True:
            waiting = np.flatnonzero(~chosen & (urgency >= min(_NEAR, urgency.max())))
            room = max(_JOINING, chosen.sum())
            chosen[waiting[np.argsort(-urgency[waiting])[:room]]] = True
            solved = self._among(chosen, penalties, starts)
            gradients = self._gradients(np.array([each.coefficients[checked] for each in solved]))
            if (self._at_most(gradients) <= bounds[:, checked])[..., ~chosen].all():
                return solved
            urgency = (self._read(gradients) / bounds[:, checked]).max(axis=(0, 1))
            if not (urgency[~chosen] > 1).any():
                return solved

    def _among(self, chosen: Mask, penalties: Array, starts: Sequence[Array]) -> list[Solved]:
        narrow, kept = self.samples[0].problem.narrowed(chosen, self.rough)
        terms, solved = kept[narrow.fixed :], []
        for sample, penalty, start in zip(self.samples, self.by_sample, starts, strict=True):
            part = attrs.evolve(
                sample, problem=narrow, sd=sample.sd[terms], scale=sample.scale[kept]
            )
            own = Penalty(penalty.lasso[chosen], penalty.ridge[terms])
            path = np.zeros((len(penalties), len(kept)))
            found = part.solve(own, penalties, start[kept], self.tolerance)
            path[:, kept] = found.coefficients
            solved.append(found._replace(coefficients=path))
        return solved

    def _gradients(self, coefficients: Array) -> Array:
        """The loss's, ``[sample, fit, row]``, at ``coefficients [sample, fit, column]``."""
        samples, (count, fits, width) = self.samples, coefficients.shape
        etas = samples[0].problem.reader(self.rough).predict(coefficients.reshape(-1, width))
        gradients = [samples[k // fits].loss.derivatives(eta)[1] for k, eta in enumerate(etas)]
        return np.reshape(gradients, (count, fits, -1))

    def _read(self, gradients: Array) -> Array:
        """``[sample, fit, group]``: the size of the loss's slope. A group stays out while that is
        below its penalty."""
        problem, (count, fits, rows) = self.samples[0].problem, gradients.shape
        slopes = problem.reader(self.rough).project(gradients.reshape(-1, rows))
        scales = np.array([each.scale for each in self.samples])
        slopes = problem.group_norms(slopes.reshape(count, fits, -1) * scales[:, None])
        self.latest, self.gradients = slopes[:, -1:], gradients[:, -1:]
        return slopes

    def _at_most(self, gradients: Array) -> Array:
        """A bound on ``_read`` that reads no column, by the Cauchy-Schwarz inequality."""
        problem = self.samples[0].problem
        moved = np.sqrt((gradients - self.gradients) ** 2 @ (1 / problem.loss.weights))
        lengths = np.r_[np.zeros(problem.fixed), np.sqrt(problem.squares)]
        lengths = problem.group_norms(np.array([each.scale * lengths for each in self.samples]))
        return self.latest + moved[..., None] * lengths[:, None]
