"""Running several chains until they agree."""

from __future__ import annotations

import math
import operator
import time
from functools import partial
from random import Random
from typing import TYPE_CHECKING

import attrs
import numpy as np
from threadpoolctl import ThreadpoolController

from mixhub import Context
from mixhub.numerics import Array, ChainReport, Convergence, in_threads, run_chains

from . import _warmup
from ._chain import EXACT_POINTS, SurrogateChain, Trace
from ._design import KernelDesign
from ._marginal import Accuracy
from ._posterior import LARGEST_ERROR, KernelPosterior, collect, diagnose, diagnose_rough
from ._prior import Space

if TYPE_CHECKING:
    from . import BkmrConfig

LONGEST_WALK = 100  # Steps. More would mostly be lost to the walks that are rejected.
LONGEST_IN_LEAPS = 250  # The same when most steps are on the emulator, and so cheap.
ROUGH_STEPS = 25  # The same in a rough run, unless exposures are many.
BATCH = 25  # Iterations between progress reports, and between checks of the low-rank error.

_BLAS = ThreadpoolController()  # Finding the libraries is slow, so it is done once.


def sample(
    design: KernelDesign, space: Space, profiles: Array, config: BkmrConfig, context: Context
) -> tuple[KernelPosterior, ChainReport]:
    """Draw from the posterior, watching contrasts between ``profiles`` [input, 2 x contrast].

    Consecutive profiles form a contrast: first the mixture's, then one for each exposure.
    In a rough run those after the first are instead random rows of the data.
    """
    if context.rough:
        config = attrs.evolve(
            config,
            chains=min(config.chains, 2),
            draws=min(config.draws, 150),
            max_iterations=min(config.max_iterations, 300),
        )
    with _BLAS.limit(limits=1):
        run = _Run(design, space, profiles, config, context)
        run.warm_up()
        aim, rough = config.effective_samples, context.rough
        return run_chains(
            run.extend, run.shortest, run.longest, resumes=True, effective=aim, rough=rough
        )


class _Run:
    def __init__(
        self,
        design: KernelDesign,
        space: Space,
        profiles: Array,
        config: BkmrConfig,
        context: Context,
    ) -> None:
        self.design, self.space, self.profiles, self.config = design, space, profiles, config
        self.cores, self.progress, self.rough = context.cores, context.progress, context.rough
        self.longest = config.iterations or config.max_iterations
        self.shortest = config.iterations or min(50 if self.rough else 100, self.longest)
        random = Random(int(context.rng.integers(2**63)))
        starts = [space.start(random) for _ in range(config.chains)]
        # Beyond this rank the surrogate would cost too large a part of what it saves.
        rank = int((3 if self.rough else 4) * math.sqrt(design.n_points))
        rank = min(max(rank, 40), 400, config.max_rank)
        tuning = _warmup.first_tuning(design, space, starts[0], rank)
        self.tuning = attrs.evolve(tuning, averaged=self.rough and not design.probit)
        self.chains = [
            SurrogateChain(self.tuning, start, own, config.max_rank)
            for start, own in zip(starts, context.rng.spawn(config.chains), strict=True)
        ]
        # Iterations so far, the seconds that one takes, and the share of the work that is done.
        self.done, self.pace, self.share = 0, 0.0, 0.0
        # Runs commonly need about as many iterations a chain as effective samples in all.
        self.typical = int(min(max(config.effective_samples, self.shortest), self.longest))
        self.kept, self.expected = self._fresh(), self.shortest
        self.restarts = 0 if self.rough else 2

    def _advance(self, traces: list[Trace], length: int, expected: int) -> list[Trace]:
        """Extend each chain's trace to ``length``, of ``expected`` iterations in all."""
        while (count := min(BATCH, length - len(traces[0].states))) > 0:
            if self.pace and not self.rough:
                self._report(expected - len(traces[0].states))
            started = time.perf_counter()
            runs = [
                partial(chain.run, self.tuning, count, trace)
                for chain, trace in zip(self.chains, traces, strict=True)
            ]
            in_threads(operator.call, runs, self.cores)
            self.done, self.pace = self.done + count, (time.perf_counter() - started) / count
        return traces

    def _report(self, left: int) -> None:
        self.share, seconds = max(self.share, self.done / (self.done + left)), self.pace * left
        wait = f"{seconds / 60:.0f} minutes" if seconds > 120 else f"{max(seconds, 1):.0f} s"
        text = f"BKMR: about {wait} to go, after {self.done:,} iterations a chain"
        self.progress(text, self.share)

    def _fresh(self) -> list[Trace]:
        quota = math.ceil(self.config.draws / self.config.chains)
        return [Trace(self.profiles, quota) for _ in self.chains]

    def warm_up(self) -> None:
        config = self.config
        for length in (5, 8, 12) if self.rough else (8, 15, 25):
            self._walk_sweeps(1, self.tuning.surrogate)
            # These walks are a third as long as the run's, which the time estimate allows for.
            traces = self._advance(self._fresh(), length, 3 * self.typical)
            self.tuning = _warmup.learn_proposals(self.tuning, self.space, traces)
        if self.rough:
            self._walk_sweeps(1, None if config.exact else self.tuning.surrogate)
            return
        exact = self.design.n_points <= EXACT_POINTS if config.exact is None else config.exact
        # Skewed exposures would meet the tolerance only at a rank that the checks show is needless.
        rank = min(max(3 * self.tuning.surrogate.max_rank, 200), config.max_rank)
        self._walk_sweeps(3, None if exact else Accuracy(0.1, rank, 1000))
        self._retune(self._advance(self._fresh(), BATCH, self.typical))

    def _walk_sweeps(self, sweeps: int, target: Accuracy | None) -> None:
        most = LONGEST_IN_LEAPS if self.tuning.moves.leap_steps else LONGEST_WALK
        if self.rough:
            most = max(ROUGH_STEPS, len(self.space.groups) // 2)
        steps = min(sweeps * self.tuning.moves.sweep, most)
        sizes = [np.count_nonzero(state.scales) for state in self.tuning.moves.history]
        exact = self.config.exact is not False and np.mean(sizes or 0) > self.tuning.break_even
        self.tuning = attrs.evolve(self.tuning, target=None if exact else target, steps=steps)

    def _retune(self, traces: list[Trace]) -> None:
        tuning = _warmup.learn_proposals(self.tuning, self.space, traces)
        may_be_exact = self.config.exact is None
        self.tuning = _warmup.learn_accuracy(
            tuning, traces, self.config.max_rank, may_be_exact=may_be_exact
        )
        self._advance(self._fresh(), 5, self.typical)  # The chains settle after the change.

    def extend(self, length: int) -> tuple[KernelPosterior, Convergence]:
        """Keep ``length`` iterations of each chain, starting again if they prove badly tuned."""
        config = self.config
        if self.kept[0].states and self.tuning.moves.emulator and not self.rough:
            # The emulator needs more evaluations than a warm-up gives. Chains whose proposals
            # change ever more rarely keep their limit (Chimisov et al. 2018).
            moves = _warmup.learn_moves(self.space, self.kept)
            self.tuning = attrs.evolve(self.tuning, moves=moves)
        self._advance(self.kept, length, max(self.expected, length))
        posterior = collect(self.kept, self.tuning, config.draws, self.rough)
        if self.rough:
            return posterior, diagnose_rough(posterior, self.tuning, config.effective_samples)
        found = diagnose(posterior, self.space.clustered)
        needed = math.ceil(length * config.effective_samples / max(found.ess, 1))
        slow = needed > self.longest and length < 4 * self.shortest
        coarse = posterior.approximation_error > LARGEST_ERROR
        if (slow or coarse) and self.restarts and length < self.longest:
            # The warm-up was too short: what has been drawn so far becomes part of it.
            self._retune(self.kept)
            self.kept, self.restarts = self._fresh(), self.restarts - 1
            return self.extend(length)
        self.expected = min(needed, self.longest)
        return posterior, found
