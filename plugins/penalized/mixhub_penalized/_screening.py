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
    from ._reader import Reader

# A group is a candidate once its slope is this share of the penalty. So many join at a time, or as
# many as are there already.
_NEAR = 0.85
_JOINING = 300
_SHORT = 0.8  # The last penalty over the first.


@attrs.define(eq=False)
class Screening:
    """Follows one path, a segment at a time. ``latest`` holds the slopes where the last ended."""

    samples: Sequence[Sample]
    by_sample: Sequence[Penalty]
    reader: Reader
    tolerance: float
    latest: Array | None = None

    def solve(self, penalties: Array, starts: Sequence[Array]) -> list[Solved]:
        """What ``Sample.solve`` would give for each sample."""
        problem, initial = self.samples[0].problem, np.array(starts)
        bounds = np.array([each.lasso for each in self.by_sample])[:, None] * penalties[:, None]
        bounds = bounds.clip(1e-100)
        chosen = problem.group_norms(initial).max(axis=0) > 0
        slopes = self._slopes(initial[:, None]) if self.latest is None else self.latest
        urgency = (slopes / bounds[:, -1:]).max(axis=(0, 1))
        # Over a short step, a group that is out at both ends is out in between.
        short = len(self.samples) > 1 and penalties[-1] > _SHORT * penalties[0]
        checked = slice(-1 if short else 0, None)
        while True:
            waiting = np.flatnonzero(~chosen & (urgency >= min(_NEAR, urgency.max())))
            room = max(_JOINING, chosen.sum())
            chosen[waiting[np.argsort(-urgency[waiting])[:room]]] = True
            solved = self._among(chosen, penalties, starts)
            slopes = self._slopes(np.array([each.coefficients[checked] for each in solved]))
            urgency = (slopes / bounds[:, checked]).max(axis=(0, 1))
            if not (urgency[~chosen] > 1).any():
                self.latest = slopes[:, -1:]
                return solved

    def _among(self, chosen: Mask, penalties: Array, starts: Sequence[Array]) -> list[Solved]:
        narrow, kept = self.samples[0].problem.narrowed(chosen)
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

    def _slopes(self, coefficients: Array) -> Array:
        """``[sample, fit, group]``: the size of the loss's gradient at ``coefficients [sample, fit,
        column]``. A group stays out while that is below its penalty."""
        samples, (count, fits, width) = self.samples, coefficients.shape
        etas = self.reader.predict(coefficients.reshape(-1, width))
        gradients = [samples[k // fits].loss.derivatives(eta)[1] for k, eta in enumerate(etas)]
        slopes = self.reader.project(np.array(gradients)).reshape(count, fits, width)
        scales = np.array([each.scale for each in samples])
        return samples[0].problem.group_norms(slopes * scales[:, None])
