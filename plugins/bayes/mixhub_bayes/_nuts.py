"""The No-U-Turn sampler (Hoffman and Gelman 2014), with multinomial draws (Betancourt 2017).

It is ours so that it can be cached on disk with the density. nutpie compiles a PyMC model again in
every process, which takes ten times as long as sampling it, and has no documented way to take
a density that is already compiled.
"""

import math
from typing import NamedTuple

import numpy as np

from mixhub.numerics import Array, Mask, kernel, subkernel

from ._density import Posterior, log_density

_LONGEST = 1024  # Points in a trajectory.
_DIVERGENT = 1000.0  # An error in the energy that no sound step makes.
_FIRST_STEP = 0.1


class _Path(NamedTuple):
    """A trajectory ``[time, parameter]``. It starts at time 0, and earlier times wrap around."""

    position: Array
    momentum: Array
    gradient: Array


class Chain:
    """One chain. ``scales [parameter]`` are the units in which it moves."""

    def __init__(self, posterior: Posterior, rng: np.random.Generator) -> None:
        self.posterior, self.rng, size = posterior, rng, posterior.size
        self.position, self.scales = rng.uniform(-1, 1, size), np.ones(size)
        self.path = _Path(*np.empty((3, _LONGEST, size)))
        # Iterations so far, the mean shortfall in acceptance, the log step, and its average.
        self.tuning = np.array([0.0, 0.0, math.log(_FIRST_STEP), math.log(_FIRST_STEP)])
        self.positions: list[Array] = []
        self.gradients: list[Array] = []

    def warm_up(self, count: int, target_accept: float, rescale: bool) -> None:
        """Tune the step for ``count`` more iterations, and then perhaps the scales."""
        positions, gradients, _ = self._run(count, target_accept)
        self.positions.append(positions)
        self.gradients.append(gradients)
        if rescale:
            # For a normal posterior this ratio is the variance, even before the chain has mixed.
            recent = slice(len(self.positions) // 2, None)
            moved = np.vstack(self.positions[recent]).std(axis=0)
            pulled = np.vstack(self.gradients[recent]).std(axis=0)
            known = (np.ptp(positions, axis=0) > 0) & (pulled > 0)
            self.scales[known] = np.sqrt(moved[known] / pulled[known])

    def draw(self, count: int) -> tuple[Array, Mask]:
        """The next positions ``[draw, parameter]``, and whether each draw diverged."""
        positions, _, diverging = self._run(count, 0.0)
        return positions, diverging

    def _run(self, count: int, target_accept: float) -> tuple[Array, Array, Mask]:
        positions, gradients = np.empty((2, count, len(self.position)))
        found = positions, gradients, np.empty(count, dtype=bool)
        self.path.position[0] = self.position
        _iterate(
            self.posterior, self.path, self.scales, self.tuning, target_accept, self.rng, *found
        )
        self.position = positions[-1]
        return found


@kernel
def _iterate(
    posterior: Posterior,
    path: _Path,
    scales: Array,
    tuning: Array,
    target_accept: float,
    rng: np.random.Generator,
    positions: Array,
    gradients: Array,
    diverging: Mask,
) -> None:
    """Fill the last three, from time 0 of ``path``. A ``target_accept`` of 0 holds the step."""
    density = log_density(posterior, path.position[0], path.gradient[0])
    for draw in range(len(positions)):
        step = math.exp(tuning[2] if target_accept else tuning[3])
        time, density, accepted, diverging[draw] = _transition(
            posterior, path, density, scales, step, rng
        )
        for j in range(len(scales)):
            positions[draw, j] = path.position[0, j] = path.position[time, j]
            gradients[draw, j] = path.gradient[0, j] = path.gradient[time, j]
        if target_accept:
            _tune_step(tuning, target_accept - accepted)


@subkernel
def _tune_step(tuning: Array, shortfall: float) -> None:
    """Dual averaging, with the constants of Hoffman and Gelman."""
    tuning[0] += 1
    tuning[1] += (shortfall - tuning[1]) / (tuning[0] + 10)
    tuning[2] = math.log(10 * _FIRST_STEP) - math.sqrt(tuning[0]) / 0.05 * tuning[1]
    tuning[3] += (tuning[2] - tuning[3]) * tuning[0] ** -0.75


@subkernel
def _transition(
    posterior: Posterior,
    path: _Path,
    density: float,
    scales: Array,
    step: float,
    rng: np.random.Generator,
) -> tuple[int, float, float, bool]:
    """Double the trajectory until it turns back. Return the time that is drawn from it, the log
    density there, the mean acceptance probability, and whether it diverged."""
    energy = -density
    for j in range(len(scales)):
        path.momentum[0, j] = rng.standard_normal()
        energy += path.momentum[0, j] ** 2 / 2
    first = last = steps = 0
    chosen, log_total, accepted = (0, density), 0.0, 0.0
    while last - first + 1 < _LONGEST:
        way = 1 if rng.random() < 0.5 else -1
        time = last if way > 0 else first
        proposed, log_added = chosen, -math.inf
        for count in range(1, last - first + 2):
            density, kinetic = _leapfrog(posterior, path, time, way, scales, step)
            time, steps = time + way, steps + 1
            log_weight = energy + density - kinetic
            if not -_DIVERGENT < log_weight < math.inf:
                return chosen[0], chosen[1], accepted / steps, True
            accepted += math.exp(log_weight) if log_weight < 0 else 1.0
            log_added = np.logaddexp(log_added, log_weight)
            if rng.random() < math.exp(log_weight - log_added):
                proposed = time, density
            # An extension is void if any of the halves, quarters and so on that end here turns.
            span = 2
            while count % span == 0:
                if _turns(path, time - span + 1 if way > 0 else time, span, scales):
                    return chosen[0], chosen[1], accepted / steps, False
                span *= 2
        if rng.random() < math.exp(log_added - log_total):
            chosen = proposed
        log_total = np.logaddexp(log_total, log_added)
        first, last = (first, time) if way > 0 else (time, last)
        if _turns(path, first, last - first + 1, scales):
            break
    return chosen[0], chosen[1], accepted / steps, False


@subkernel
def _leapfrog(
    posterior: Posterior, path: _Path, time: int, way: int, scales: Array, step: float
) -> tuple[float, float]:
    """Fill the point at ``time + way``; return its log density and kinetic energy."""
    position, momentum, gradient = path
    then, step = time + way, step * way
    for j in range(len(scales)):
        momentum[then, j] = momentum[time, j] + step / 2 * scales[j] * gradient[time, j]
        position[then, j] = position[time, j] + step * scales[j] * momentum[then, j]
    density, kinetic = log_density(posterior, position[then], gradient[then]), 0.0
    for j in range(len(scales)):
        momentum[then, j] += step / 2 * scales[j] * gradient[then, j]
        kinetic += momentum[then, j] ** 2 / 2
    return density, kinetic


@subkernel
def _turns(path: _Path, first: int, span: int, scales: Array) -> bool:
    """Whether the ends of a span draw together. Each half is tried too, with one point of the
    other, since ends that have gone full circle draw apart again."""
    middle, last = first + span // 2, first + span - 1
    for start, end in ((first, last), (first, middle), (middle - 1, last)):
        leaving = arriving = 0.0
        for j in range(len(scales)):
            distance = (path.position[end, j] - path.position[start, j]) / scales[j]
            leaving += distance * path.momentum[start, j]
            arriving += distance * path.momentum[end, j]
        if leaving < 0 or arriving < 0:
            return True
    return False
