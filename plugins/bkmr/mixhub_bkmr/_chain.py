"""One Markov chain: a walk on a cheap likelihood, accepted or not by the accurate one.

This is the surrogate transition method (Liu 2001, section 9.4). The walk is reversible for the
cheap posterior, so correcting its end point by the ratio of the two likelihoods leaves the
accurate posterior invariant, however poor the cheap one is.
"""

import math
from collections import deque
from functools import cached_property
from random import Random
from typing import NamedTuple

import attrs
import numpy as np

from mixhub.numerics import Array

from . import _probit
from ._design import Points, Responses
from ._emulator import Evaluation
from ._functions import Function
from ._marginal import Accuracy, Exact, LowRank, Marginal, Noise
from ._moves import Moves
from ._prior import KernelState
from ._surrogate import Surrogate

EXACT_POINTS = 300  # Up to here the exact likelihood costs little more than the walks.
EXACT_IF_NEEDED = 1500  # Points up to which the exact likelihood is affordable now and then.
SLICES = _probit.elliptical_slice, _probit.steepness_slice, _probit.elliptical_slice


@attrs.frozen(eq=False)
class Tuning:
    """What warm-up learns. The chains share it. While draws are kept, only the moves change."""

    responses: Responses
    moves: Moves
    surrogate: Accuracy
    largest_rank: int  # that warm-up may give the surrogate
    target: Accuracy | None  # None is the exact likelihood.
    steps: int  # in a walk
    sketch_size: int = 1000
    sketch: Points | None = None
    corrected: bool = False  # Whether the surrogate adds the fit that its features miss.
    averaged: bool = False  # Record each Gaussian part's conditional mean, in place of a draw.
    all_slices: float = 1.0  # A probit iteration's chance of all the SLICES, and not just one.

    @cached_property
    def break_even(self) -> float:
        """The included inputs at which the surrogate costs as much as the exact likelihood."""
        return max((self.responses.design.n_points / 55) ** 2, 10)

    @cached_property
    def cheap(self) -> Surrogate:
        return Surrogate(self.responses, self.surrogate, self.sketch, corrected=self.corrected)

    def walks_exactly(self, state: KernelState) -> bool:
        """Whether an exact target serves as its own surrogate at ``state``."""
        if self.target is not None:
            return False
        # A short expansion underrates some rough kernels so far that a chain would stick there.
        scales = state.scales.tolist()
        rough = self.responses.design.n_points <= EXACT_POINTS and sum(scales) > 1
        return rough or len(scales) - scales.count(0.0) > self.break_even


class Draw(NamedTuple):
    """All the parameters at one iteration."""

    state: KernelState
    deviation: float  # the residual standard deviation
    coefficients: Array
    function: Function


class Trace:
    """The record of one chain's consecutive iterations."""

    def __init__(self, profiles: Array, quota: int) -> None:
        self.profiles, self.quota = profiles, quota
        self.states: list[KernelState] = []
        self.deviations: list[float] = []
        self.coefficients: list[Array] = []
        self.contrasts: list[Array] = []  # between consecutive profiles
        self.draws: list[Draw] = []  # evenly spaced, and fewer than twice the quota
        self.spacing = 1
        self.gaps: list[float] = []  # the change in the surrogate's error over each walk
        self.accepted = 0
        self.evaluations: deque[Evaluation] = deque(maxlen=3000)  # the surrogate's latest
        self.checks: list[float] = []  # errors of the low-rank log likelihood
        self.expansion = np.zeros(())  # the probit likelihood's, summed over some iterations
        self.remainders: list[float] = []  # at the same iterations

    def add(self, draw: Draw) -> None:
        if len(self.states) % self.spacing == 0:
            self.draws.append(draw)
            if len(self.draws) == 2 * self.quota:
                self.draws, self.spacing = self.draws[::2], 2 * self.spacing
        self.states.append(draw.state)
        self.deviations.append(draw.deviation)
        self.coefficients.append(draw.coefficients)
        values = draw.function(self.profiles)
        self.contrasts.append(values[1::2] - values[::2])


def approximation_error(traces: list[Trace]) -> float:
    """The root mean square of the checks on the low-rank log likelihood."""
    return math.sqrt(np.mean([error**2 for part in traces for error in part.checks] or 0.0))


class SurrogateChain:
    """A chain with its own random numbers, so that threads cannot change its draws."""

    def __init__(
        self, tuning: Tuning, state: KernelState, rng: np.random.Generator, rank: int
    ) -> None:
        self.rng, self.random = rng, Random(int(rng.integers(2**63)))
        self.noise = Noise.draw(tuning.responses.design, rank, rng)
        self._restart(tuning, state)

    @property
    def state(self) -> KernelState:
        return self.model.state

    def run(self, tuning: Tuning, iterations: int, record: Trace) -> None:
        """Add ``iterations`` to ``record``, then check the low-rank form where they ended."""
        if tuning is not self.tuning:
            self._restart(tuning, self.state)
        for _ in range(iterations):
            self._move_kernel(record)
            record.add(self._draw_rest())
            if self.probit and (len(record.states) <= 25 or len(record.states) % 10 == 0):
                expansion = _probit.expansion(tuning.responses.design, self.latent.predictor)
                record.expansion = record.expansion + expansion
                record.remainders.append(_probit.remainder(tuning.responses, self.latent.predictor))
        if tuning.target is not None and tuning.target is not tuning.surrogate:
            error = self.model.log_likelihood - self._reference(tuning.target).log_likelihood
            if math.isfinite(error):
                record.checks.append(error)

    def _reference(self, target: Accuracy) -> Marginal:
        responses = self.tuning.responses
        if responses.design.n_points <= EXACT_IF_NEEDED:
            return Exact(responses, self.state)
        finer = Accuracy(target.tolerance / 5, 2 * target.max_rank, 2 * target.sample_size)
        return LowRank(responses, self.state, finer)

    def _restart(self, tuning: Tuning, state: KernelState) -> None:
        self.tuning, self.probit = tuning, tuning.responses.design.probit
        while True:
            self.model, self.cheap = self._target(state), self._surrogate(state)
            if math.isfinite(self.model.log_likelihood + self.cheap):
                break
            # Rounding has defeated a factorisation. A weaker signal is better conditioned.
            state = KernelState(state.scales, state.signal / 10, state.cluster_signal / 10)
            if not state.signal:
                raise FloatingPointError("The covariates' cross-product has no Cholesky factor.")
        if self.probit:
            self.latent = self.model.latent(self.noise)
            self.mean = self.model.mean()

    def _surrogate(self, state: KernelState) -> float:
        tuning = self.tuning
        if tuning.walks_exactly(state):
            return Exact(tuning.responses, state).log_likelihood
        return tuning.cheap(state)

    def _target(self, state: KernelState) -> Marginal:
        if self.tuning.target is None:
            return Exact(self.tuning.responses, state)
        return LowRank(self.tuning.responses, state, self.tuning.target)

    def _draw_rest(self) -> Draw:
        """Update all but the kernel's parameters."""
        if self.probit:
            for move in SLICES if self.random.random() < self.tuning.all_slices else SLICES[:1]:
                self.noise, self.latent = move(
                    self.model, self.mean, self.noise, self.latent, self.rng
                )
            deviation = spread = 1.0
            coefficients, surface = self.latent.coefficients, self.latent.surface
        else:
            deviation = self.model.draw_deviation(self.rng)
            spread = 0.0 if self.tuning.averaged else deviation
            coefficients, surface = self.model.draw(spread, self.rng)
        function = self.model.function(surface, spread, self.rng)
        return Draw(self.state, deviation, coefficients, function)

    def _move_kernel(self, record: Trace) -> None:
        tuning, steps = self.tuning, self.tuning.steps
        if self.random.random() < 0.2:
            # Short walks get the chain out of places that the surrogate underrates.
            steps = int(steps ** self.random.random())

        def surrogate(state: KernelState) -> float:
            if math.isfinite(value := self._surrogate(state)):
                record.evaluations.append((*state, value))
            return value

        state, cheap = tuning.moves.walk(self.state, self.cheap, surrogate, steps, self.random)
        if state is self.state:
            return
        model = self._target(state)
        log_ratio = (model.log_likelihood - cheap) - (self.model.log_likelihood - self.cheap)
        if not math.isfinite(log_ratio):
            return
        record.gaps.append(log_ratio)
        if self.probit:
            latent = model.latent(self.noise)
            log_ratio += _probit.remainder(tuning.responses, latent.predictor)
            log_ratio -= _probit.remainder(tuning.responses, self.latent.predictor)
        if -self.random.expovariate(1) < log_ratio:
            record.accepted += 1
            self.model, self.cheap = model, cheap
            if self.probit:
                self.latent, self.mean = latent, model.mean()
