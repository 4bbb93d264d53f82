"""Runs chains until they converge, with smaller steps if they diverge."""

from __future__ import annotations

from operator import methodcaller
from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub.numerics import (
    Array,
    ChainReport,
    Convergence,
    Mask,
    convergence,
    in_threads,
    run_chains,
)

from ._nuts import Chain

if TYPE_CHECKING:
    from collections.abc import Callable

    import xarray as xr

    from mixhub import Context

    from . import SamplerConfig
    from ._density import Posterior

_EFFECTIVE = 400  # Draws are cheap here, so enough are taken for steady credible limits.
_RETRIES = 2  # With a higher acceptance rate, after divergences.
_BATCH = 50  # The most iterations for which a kernel runs, deaf to an interrupt.


@attrs.frozen(eq=False)
class Samples:
    """What is kept of each draw, and how the sampler fared."""

    draws: xr.Dataset
    diverging: Mask  # [chain, draw]
    diverged: bool
    target_accept: float


def sample(
    posterior: Posterior,
    kept: Callable[[Array], xr.Dataset],
    config: SamplerConfig,
    context: Context,
) -> tuple[Samples, ChainReport]:
    """Sample until all that is ``kept`` of the positions ``[chain, draw, parameter]`` converges."""
    # Splits and ensembles use only the posterior mean, which settles long before the tails do.
    rough = context.rough
    chains = min(config.chains, 2) if rough else config.chains
    shortest = config.iterations or (250 if rough else 1000)
    target, retries = config.target_accept, _RETRIES

    def attempt(length: int) -> tuple[Samples, Convergence]:
        nonlocal target, retries
        context.progress(f"Sampling {chains} chains of {length:,} draws")
        seeds = context.rng.integers(2**63, size=chains)
        running = [Chain(posterior, np.random.default_rng(seed)) for seed in seeds]
        _warm_up(running, max(150 if rough else 500, length // 4), target, context.cores)
        positions, diverging = _draw(running, length, context.cores)
        diverged = bool(diverging.mean() > (0.01 if rough else 0))
        if diverged and retries:
            target, retries = 1 - (1 - target) / 5, retries - 1
            return attempt(length)
        draws = kept(positions)
        found = convergence(np.dstack([values.to_numpy() for values in draws.values()]))
        return Samples(draws, diverging, diverged, target), found

    longest = config.iterations or 4 * shortest
    return run_chains(attempt, shortest, longest, effective=0 if rough else _EFFECTIVE, rough=rough)


def _warm_up(chains: list[Chain], length: int, target_accept: float, cores: int) -> None:
    """The scales are renewed often at first, and in the last fifth only the step is tuned."""
    done = 0
    while done < length:
        count = min(max(10, done // 5), _BATCH, length - done)
        done += count
        batch = methodcaller("warm_up", count, target_accept, rescale=done <= 0.8 * length)
        in_threads(batch, chains, cores)


def _draw(chains: list[Chain], length: int, cores: int) -> tuple[Array, Mask]:
    positions = np.empty((len(chains), length, len(chains[0].position)))
    diverging = np.empty((len(chains), length), dtype=bool)
    for start in range(0, length, _BATCH):
        stop = min(start + _BATCH, length)
        for chain, drawn in enumerate(
            in_threads(methodcaller("draw", stop - start), chains, cores)
        ):
            positions[chain, start:stop], diverging[chain, start:stop] = drawn
    return positions, diverging
