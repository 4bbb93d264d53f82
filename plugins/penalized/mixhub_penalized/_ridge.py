"""Ridge fits of many columns, by Newton's method with conjugate gradients.

Each step solves (H + R) d = -(g + R b), for the ridge R (Nocedal and Wright 2006, section 7.1).
A ridge keeps every column, so its Hessian would cost the rows times their square. Here it is only
ever multiplied by a vector, and all samples move in step, so that each reading of the columns
serves them all. Arrays are ``[sample, ...]``.
"""

from __future__ import annotations

import functools
from collections import deque
from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub.numerics import descend, invert

from ._problem import Solved

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from mixhub.numerics import Array, Mask

    from ._problem import Penalty, Sample
    from ._reader import Reader

_GRADIENT_STEPS = 1000
# A Newton step that will be corrected anyway is solved until this share of its error is left.
_ROUGH = 1e-3
_REMEMBERED = 24
_DAMPING = 1e-5  # Keeps nearly repeated directions from magnifying single precision's error.


@attrs.define(eq=False)
class Ridge:
    """Follows one path, a segment at a time.

    A point is the coefficients and then eta, which saves reading the columns at each trial.
    ``slope`` is the loss's gradient at ``point``. ``seen`` holds the latest directions, each with
    its change in eta, and their products with a Hessian that never changes.
    """

    samples: Sequence[Sample]
    by_sample: Sequence[Penalty]
    reader: Reader
    tolerance: float
    point: Array | None = None
    slope: Array | None = None
    seen: deque[tuple[Array, Array]] = attrs.field(factory=lambda: deque(maxlen=_REMEMBERED))

    @functools.cached_property
    def scale(self) -> Array:
        return np.array([each.scale for each in self.samples])

    def solve(self, penalties: Array, starts: Sequence[Array]) -> list[Solved]:
        """What ``Sample.solve`` would give for each sample, if no penalty has a lasso part."""
        samples, width = self.samples, self.scale.shape[1]
        given = zip(samples, self.by_sample, strict=True)
        ridge, floor = np.swapaxes([each.ridges(own, self.tolerance) for each, own in given], 0, 1)
        if self.point is None:
            b = np.array([each.scaled(start) for each, start in zip(samples, starts, strict=True)])
            self.point = self._with_eta(b)
        path, losses, converged = [], [], True
        for penalty in penalties:
            self.point, reached = self._minimise(penalty * ridge + floor, self.point)
            b, eta = np.hsplit(self.point, [width])
            path.append(b * self.scale)
            losses.append([each.loss.loss(own) for each, own in zip(samples, eta, strict=True)])
            converged &= reached
        by_fit = zip(np.swapaxes(path, 0, 1), np.transpose(losses), strict=True)
        return [Solved(*each, converged) for each in by_fit]

    def _with_eta(self, b: Array) -> Array:
        return np.hstack([b, self.reader.predict(b * self.scale)])

    def _project(self, by_row: Array) -> Array:
        return self.reader.project(by_row) * self.scale

    def _minimise(self, ridge: Array, start: Array) -> tuple[Array, bool]:
        width, quadratic = ridge.shape[1], self.samples[0].loss.quadratic

        def evaluate(point: Array) -> tuple[float, Array, Array]:
            b, eta = np.hsplit(point, [width])
            found = (
                each.loss.derivatives(own) for each, own in zip(self.samples, eta, strict=True)
            )
            loss, gradient, curvature = map(np.array, zip(*found, strict=True))
            return loss.sum() + (ridge * b**2).sum() / 2, gradient, curvature

        def step(point: Array, local: tuple[float, Array, Array]) -> tuple[Array, float]:
            (b, eta), (_, gradient, curvature) = np.hsplit(point, [width]), local
            if self.slope is None or point is not start:
                self.slope = self._project(gradient)
            slope, precondition = (
                self.slope + ridge * b,
                self._preconditioner(eta, curvature, ridge),
            )
            distance = _dots(slope, precondition(slope))
            if distance.max() < self.tolerance:
                return np.zeros_like(point), 0.0
            wanted = np.maximum(0 if quadratic else _ROUGH * distance, self.tolerance / 2)
            move, residual, solved = self._step(eta, slope, ridge, precondition, wanted)
            self.slope = -residual - ridge * (b + move[:, :width])
            return move, 0.0 if quadratic and solved else distance.max()

        found = descend(evaluate, step, start, tolerance=self.tolerance)
        if not found.converged:
            self.slope = None
        return found.point + found.move if found.converged else found.point, found.converged

    def _step(
        self,
        eta: Array,
        slope: Array,
        ridge: Array,
        precondition: Callable[[Array], Array],
        wanted: Array,
    ) -> tuple[Array, Array, bool]:
        """Newton's move, to an error in deviance of about ``wanted``; and its residual."""
        hessians = [
            each.loss.hessian_product(own) for each, own in zip(self.samples, eta, strict=True)
        ]
        width, move, residual = slope.shape[1], np.zeros_like(np.hstack([slope, eta])), -slope
        if self.seen:
            move, residual = self._among_seen(slope, ridge)
        direction = precondition(residual)
        error = _dots(residual, direction)
        for _ in range(_GRADIENT_STEPS):
            if not (going := error > wanted).any():
                return move, residual, True
            moved = self._with_eta(direction)
            bent = [times(own[width:]) for times, own in zip(hessians, moved, strict=True)]
            image = self._project(np.array(bent))
            if self.samples[0].loss.quadratic:
                self.seen.append((moved, image))
            image = image + ridge * direction
            length = _ratio(error, _dots(direction, image), going)
            move, residual = move + length * moved, residual - length * image
            eased = precondition(residual)
            error, before = _dots(residual, eased), error
            direction = eased + _ratio(error, before, going) * direction
        return move, residual, False

    def _among_seen(self, slope: Array, ridge: Array) -> tuple[Array, Array]:
        """The best move in the directions already seen, which needs no reading of the columns; and
        the residual it leaves. Neighbouring penalties call for much the same directions."""
        moves, images = (np.stack(each, axis=1) for each in zip(*self.seen, strict=True))
        directions = moves[..., : slope.shape[1]]
        images += directions * ridge[:, None]
        system = directions @ images.mT
        diagonal = np.einsum("sii->si", system)
        diagonal[:] = np.where(diagonal > 0, diagonal * (1 + _DAMPING), 1)
        amounts = np.linalg.solve(system, directions @ -slope[..., None]).mT
        return (amounts @ moves)[:, 0], -slope - (amounts @ images)[:, 0]

    def _preconditioner(
        self, eta: Array, curvature: Array, ridge: Array
    ) -> Callable[[Array], Array]:
        """A rough inverse of the Hessian: exact in the unpenalised columns, and in the terms
        knowing only the few steep directions that correlated exposures make."""
        problem = self.samples[0].problem
        fixed, (directions, variances) = problem.fixed, problem.steepest
        free = problem.columns[:fixed].T
        inverses = np.array(
            [
                invert(
                    each.loss.information(eta[k], free, curvature[k]) + np.diag(ridge[k, :fixed])
                )
                for k, each in enumerate(self.samples)
            ]
        )
        shrinkage = ridge[:, fixed:].mean(axis=1, keepdims=True)
        eased = 1 / (curvature.sum(axis=1, keepdims=True) * variances + shrinkage).clip(1e-12)

        def precondition(slope: Array) -> Array:
            own, terms = slope[:, :fixed, None], slope[:, fixed:]
            steep = (terms @ directions * (eased - eased[:, :1])) @ directions.T
            terms = (steep + terms * eased[:, :1]) * (self.scale[:, fixed:] > 0)
            return np.hstack([(inverses @ own)[..., 0], terms])

        return precondition


def _dots(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->i", left, right)


def _ratio(above: Array, below: Array, going: Mask) -> Array:
    return np.divide(above, below, out=np.zeros(len(above)), where=going & (below > 0))[:, None]
