"""Metropolis-Hastings moves of the kernel's parameters.

Every move is reversible and is picked with a probability that does not depend on the state; one
that cannot be made is a rejection. So no move probability enters an acceptance ratio, and any
fixed number of steps is reversible too, which lets a whole walk serve as one proposal.
"""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate
from random import Random

import numpy as np

from mixhub.numerics import Array

from ._blocks import Blocks
from ._emulator import Emulator
from ._prior import (
    LEAST_SCALE,
    SIGNAL_MEAN,
    KernelState,
    Proposal,
    Space,
    log_scale_prior,
    log_signal_prior,
    prior_scale,
)

Move = Callable[[KernelState, Random], Proposal]

FIRST_STEP = 1.5  # In the log of a variance ratio, until the warm-up has learned a better one.
SHORTEST_LEAP = 4  # Steps on the emulator. With fewer, a leap is no better than a single step.
SINGLE_STEPS = 0.15  # Their share among leaps.


def _ridge_terms(scales: Array) -> tuple[float, float]:
    """What the likely log signal is nearly linear in.

    The signal falls as the scales start to bend the function, since the data fix little more than
    their product. It rises again once the kernel is so rough that most of it acts as noise.
    """
    total = LEAST_SCALE + sum(scales.tolist())
    roughness = total / (1 + total)
    return math.log(roughness), roughness**2


def _pick(cumulative: Sequence[float] | Array, random: Random) -> int:
    return bisect(cumulative, random.random() * cumulative[-1], 0, len(cumulative) - 1)


def _metropolis(
    propose: Move,
    state: KernelState,
    value: float,
    log_likelihood: Callable[[KernelState], float],
    steps: int,
    random: Random,
) -> tuple[KernelState, float]:
    for _ in range(steps):
        if (proposal := propose(state, random)) is None:
            continue
        new, log_ratio = proposal
        proposed = log_likelihood(new)
        if -random.expovariate(1) < log_ratio + proposed - value:
            state, value = new, proposed
    return state, value


class Moves:
    """Proposals, tuned to ``history``: states from an earlier part of the warm-up."""

    def __init__(
        self, space: Space, history: Sequence[KernelState] = (), emulator: Emulator | None = None
    ) -> None:
        self.groups, self.history, self.emulator = space.groups, history, emulator
        self.group_of = {member: group for group in space.groups for member in group}
        self.members = list(self.group_of)
        size = len(space.correlation)
        scales = np.array([state.scales for state in history]).reshape(-1, size)
        included = scales > 0
        count = included.sum(axis=0)
        inclusion = (count + 0.5) / (len(history) + 1)
        logs = np.log(np.where(included, scales, 1.0))
        # Two made-up draws keep the proposals wide for an exposure that was seldom seen.
        centre = (logs.sum(axis=0) + 2 * math.log(2 * LEAST_SCALE)) / (count + 2)
        width = np.sqrt((((logs - centre) ** 2 * included).sum(axis=0) + 1) / (count + 2))
        # Lists, because NumPy's scalars are slow one at a time.
        self.centre, self.width = centre.tolist(), width.tolist()
        self.ridge, self.signal_step, self.cluster_step = [-1.0, 0.0], FIRST_STEP, FIRST_STEP
        if history:
            self._learn_variance_ratios(history)

        # Effort goes to inclusions that are in doubt, and to the scales of likely exposures.
        doubt = (np.sqrt(inclusion * (1 - inclusion)) + 0.05)[self.members]
        self.flips = doubt.cumsum().tolist()
        self.resizes = (inclusion**4 * (0.5 + 1.5 * width**2) + 0.01).cumsum().tolist()
        self.partners = np.outer(inclusion + 0.05, inclusion + 0.05) ** 0.5
        self.partners *= np.outer(1.05 - inclusion, 1.05 - inclusion) ** 0.5
        self.partners *= space.correlation**2 + 0.05
        for group in space.groups:
            self.partners[np.ix_(group, group)] *= 5
        np.fill_diagonal(self.partners, 0)
        weights = self._weights(space, scales, float(doubt.sum()))
        self.kinds = [kind for kind, weight in weights.items() if weight]
        self.chances = list(accumulate(weight for weight in weights.values() if weight))

    def _weights(self, space: Space, scales: Array, unsure: float) -> dict[Move, float]:
        """How often each move is tried in a sweep. ``unsure`` sums the inclusions' standard
        deviations, so an exposure in real doubt counts about a half.

        The weights decide only how fast the chain mixes, never what it converges to. Their
        proportions follow the reasons below; the exact values are not critical.
        """
        # About one flip for each doubtful exposure, until block moves do that work for less.
        flips = min(3 * unsure, 8 + 0.25 * unsure)
        can_swap = self.partners.sum() > 0 and len(self.members) > 1
        blocks = unsure if len(self.groups) > 1 else 0.0
        # What moves the kernel as a whole mixes most slowly, and is what an emulator guesses best.
        overall = 2.0 if self.emulator else 1.0
        learned, blind = Blocks(space, scales), Blocks(space, scales[:0])
        return {
            self._flip: flips,
            # Needed only between close exposures, where neither an add nor a drop is accepted.
            self._swap: 0.2 * flips if can_swap else 0.0,
            # The number included mixes most slowly, and only a shift of the odds changes it much.
            learned.reflect: 0.5 * blocks,
            learned.shift_odds: 0.8 * blocks * overall,
            # A fifth of block moves ignore the warm-up, in case it has missed a mode.
            blind.reflect: 0.1 * blocks,
            blind.shift_odds: 0.2 * blocks * overall,
            # Rare, because it is rejected whenever there is a signal.
            self._renew: 0.05 * unsure,
            # For each exposure that is nearly always in, and more often if its scale ranges widely.
            self._resize: self.resizes[-1],
            # All else depends on the signal and on the scales' common size, so each gets a few
            # tries a sweep, and more as inclusions change more.
            self._stretch: (2.0 + 0.05 * unsure) * overall,
            self._signal: (2.0 + 0.1 * unsure) * overall,
            self._shift: 3.0 if self.history else 0.0,
            self._cluster_signal: 1.5 if space.clustered else 0.0,
        }

    def _learn_variance_ratios(self, history: Sequence[KernelState]) -> None:
        signal, cluster_signal = np.log([state[1:] for state in history]).T
        terms = np.array([_ridge_terms(state.scales) for state in history])
        terms -= terms.mean(axis=0)
        # A penalty keeps the first guess wherever the history has not varied.
        gram = terms.T @ terms + np.diag([1e-3 * len(history), 0.2])
        ridge = self.ridge + np.linalg.solve(gram, terms.T @ (signal - terms @ self.ridge))
        self.ridge = np.clip(ridge, [-3, 0], [0, 8]).tolist()
        self.signal_step = 2.4 * float((signal - terms @ self.ridge).std()) + 0.05
        self.cluster_step = 2.4 * float(cluster_signal.std()) + 0.05

    @property
    def sweep(self) -> int:
        """Steps in which each parameter is tried about once."""
        return math.ceil(self.chances[-1])

    @cached_property
    def leap_steps(self) -> int:
        """The mean steps in a leap, or 0 if leaps would be too short to pay.

        A sweep renews the emulator's error, so a leap of this length changes it by 1 or 2.
        """
        if self.emulator is None:
            return 0
        steps = int(self.sweep / max(self.emulator.error**2, 2))
        return steps if steps >= SHORTEST_LEAP else 0

    def walk(
        self,
        state: KernelState,
        value: float,
        log_likelihood: Callable[[KernelState], float],
        steps: int,
        random: Random,
    ) -> tuple[KernelState, float]:
        """Go about as far as ``steps`` steps from ``state``, whose log likelihood is ``value``."""
        if not self.leap_steps:
            return _metropolis(self._step, state, value, log_likelihood, steps, random)
        leaps = math.ceil(2 * steps / self.leap_steps)  # About half are accepted.
        return _metropolis(self._leap, state, value, log_likelihood, leaps, random)

    def _step(self, state: KernelState, random: Random) -> Proposal:
        proposal = self.kinds[_pick(self.chances, random)](state, random)
        if proposal is None or proposal[1] == -math.inf:
            return None
        new, log_ratio = proposal
        if new.signal == state.signal and random.random() < 0.85:
            new = self._along_ridge(state, new, random)
        return new, log_ratio + log_signal_prior(new.signal) - log_signal_prior(state.signal)

    def _leap(self, state: KernelState, random: Random) -> Proposal:
        """A short walk on the emulator. Some single steps remain, for where it guesses badly."""
        if self.emulator is None or random.random() < SINGLE_STEPS:
            return self._step(state, random)
        before, steps = self.emulator(state), random.randint(2, 2 * self.leap_steps)
        new, after = _metropolis(self._step, state, before, self.emulator, steps, random)
        return None if new is state else (new, before - after)

    def _along_ridge(self, old: KernelState, new: KernelState, random: Random) -> KernelState:
        """Let the signal follow the scales, by a shift that the reverse move undoes."""
        before, after, slopes = _ridge_terms(old.scales), _ridge_terms(new.scales), self.ridge
        shift = slopes[0] * (after[0] - before[0]) + slopes[1] * (after[1] - before[1])
        return new.with_signal(new.signal * math.exp(shift * random.uniform(0.6, 1.2)))

    def _draw_scale(self, column: int, random: Random) -> float:
        if random.random() < 0.5:
            return prior_scale(random)
        return math.exp(random.gauss(self.centre[column], self.width[column]))

    def _log_scale_weight(self, column: int, scale: float) -> float:
        """The log of the prior over the density of `_draw_scale`."""
        if scale < LEAST_SCALE:
            return -math.inf
        distance = (math.log(scale) - self.centre[column]) / self.width[column]
        normal = math.exp(-(distance**2) / 2) / (self.width[column] * math.sqrt(2 * math.pi))
        return -math.log(0.5 + 0.5 * normal * scale / LEAST_SCALE)

    def _flip(self, state: KernelState, random: Random) -> Proposal:
        """Add or drop one exposure."""
        column = self.members[_pick(self.flips, random)]
        scales = state.scales.tolist()
        group, old = self.group_of[column], scales[column]
        if not old and len(group) > 1 and state.scales[group].any():
            return None
        others = len([member for member in self.members if scales[member]]) - bool(old)
        log_odds = math.log((others + 1) / (len(self.groups) - others) / len(group))
        scale = old or self._draw_scale(column, random)
        log_ratio = log_odds + self._log_scale_weight(column, scale)
        if old:
            return state.with_scales({column: 0.0}), -log_ratio
        return state.with_scales({column: scale}), log_ratio

    def _renew(self, state: KernelState, random: Random) -> Proposal:
        """Start again from the prior. Without a signal, far-apart states fit equally well."""
        changes, share = dict.fromkeys(self.members, 0.0), random.random()
        for group in self.groups:
            if random.random() < share:
                changes[random.choice(group)] = prior_scale(random)
        signal = random.expovariate(1 / SIGNAL_MEAN)
        log_ratio = log_signal_prior(state.signal) - log_signal_prior(signal)
        return state.with_scales(changes).with_signal(signal), log_ratio

    def _swap(self, state: KernelState, random: Random) -> Proposal:
        """Replace an exposure, most often by a close one."""
        included = [member for member in self.members if state.scales[member]]
        if not included:
            return None
        old = random.choice(included)
        forward = self._vacancies(old, included)
        if not forward.any():
            return None
        new = self.members[_pick(forward.cumsum(), random)]
        backward = self._vacancies(new, [new if member == old else member for member in included])
        log_ratio = math.log(forward.sum() / backward.sum())
        log_ratio += math.log(len(self.group_of[old]) / len(self.group_of[new]))
        scale = state.scales[old]
        if random.random() < 0.5:
            log_ratio -= self._log_scale_weight(old, scale)
            scale = self._draw_scale(new, random)
            log_ratio += self._log_scale_weight(new, scale)
        return state.with_scales({old: 0.0, new: scale}), log_ratio

    def _vacancies(self, leaving: int, included: list[int]) -> Array:
        """Weights [member] of the exposures that could replace ``leaving``."""
        weights = self.partners[leaving].copy()
        weights[[m for other in included if other != leaving for m in self.group_of[other]]] = 0
        return weights[self.members]

    def _resize(self, state: KernelState, random: Random) -> Proposal:
        """Change one scale, by a step or afresh."""
        column = _pick(self.resizes, random)
        if not (old := state.scales[column]):
            return None
        if random.random() < 0.3:
            new = old * math.exp(random.gauss(0, 2 * self.width[column]))
            log_ratio = log_scale_prior(new) - log_scale_prior(old)
        else:
            new = self._draw_scale(column, random)
            log_ratio = self._log_scale_weight(column, new) - self._log_scale_weight(column, old)
        return state.with_scales({column: new}), log_ratio

    def _stretch(self, state: KernelState, random: Random) -> Proposal:
        """Raise every scale's distance from its bound to a power, trading it against the signal."""
        scales = enumerate(state.scales.tolist())
        heights = {column: math.log(scale / LEAST_SCALE) for column, scale in scales if scale}
        step = random.gauss(0, 1.8 / math.sqrt(len(heights) + 3))  # The prior fixes their mean.
        power = math.exp(step)
        if not heights or power * max(heights.values()) > 40:
            return None
        changes = {k: LEAST_SCALE * math.exp(power * height) for k, height in heights.items()}
        log_ratio = len(heights) * step + (1 - power) * sum(heights.values())
        return state.with_scales(changes), log_ratio

    def _shift(self, state: KernelState, random: Random) -> Proposal:
        """Move along the difference of two earlier states (ter Braak and Vrugt 2008)."""
        first, second = random.choice(self.history), random.choice(self.history)
        own, ahead, behind = state.scales.tolist(), first.scales.tolist(), second.scales.tolist()
        shared = [k for k, scale in enumerate(own) if scale and ahead[k] and behind[k]]
        if not shared or first.signal == second.signal:
            return None
        size = 1.7 / math.sqrt(len(shared) + 1) * random.uniform(0.6, 1.2)
        changes, log_ratio = {}, 0.0
        for column in shared:
            changes[column] = own[column] * (ahead[column] / behind[column]) ** size
            log_ratio += log_scale_prior(changes[column]) - log_scale_prior(own[column])
        signal = state.signal * (first.signal / second.signal) ** size
        return state.with_scales(changes).with_signal(signal), log_ratio

    def _signal(self, state: KernelState, random: Random) -> Proposal:
        # A warm-up that stuck learns too short a step, so one in three ignores it.
        step = random.gauss(0, random.choice((self.signal_step / 2, self.signal_step, FIRST_STEP)))
        return state.with_signal(state.signal * math.exp(step)), 0.0

    def _cluster_signal(self, state: KernelState, random: Random) -> Proposal:
        new = state.cluster_signal * math.exp(random.gauss(0, self.cluster_step))
        log_ratio = log_signal_prior(new) - log_signal_prior(state.cluster_signal)
        return state._replace(cluster_signal=new), log_ratio
