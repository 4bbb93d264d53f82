"""Learning the proposals, the probit's stand-in and the accuracy of both likelihoods."""

import math

import attrs
import numpy as np
from scipy.special import ndtri

from . import _probit
from ._chain import EXACT_IF_NEEDED, Trace, Tuning, approximation_error
from ._design import KernelDesign, Responses
from ._emulator import Emulator
from ._marginal import Accuracy, LowRank, choose
from ._moves import Moves
from ._prior import KernelState, Space
from ._sketch import sketch

AIMED_ERROR = 0.25  # Root mean square error of the low-rank log likelihood that is left alone.
# Up to this rank a step's cost is mostly overhead, so the surrogate may as well be more accurate.
FREE_RANK, LEAST_TOLERANCE = 12, 0.25
# The median change in the surrogate's error over a walk at which it is corrected, or else refined.
NOTABLE_GAP, LARGE_GAP = 0.3, 0.55
MANY_INCLUDED = 6  # With fewer exposures in the kernel, the surrogate is too cheap to emulate.


def first_tuning(
    design: KernelDesign, space: Space, state: KernelState, largest_rank: int
) -> Tuning:
    """A start that uses only the cheap likelihood."""
    surrogate = Accuracy(tolerance=1.0, max_rank=min(largest_rank, 60), sample_size=200)
    rows = len(design.outcome)
    if design.probit:
        predictor = np.full(rows, ndtri(design.outcome.mean()))
        for _ in range(4):  # Newton steps towards the mode at this state.
            responses = _probit.working_responses(design, _probit.expansion(design, predictor))
            predictor = LowRank(responses, state, surrogate).mean().predictor
    else:
        responses = Responses(design, design.outcome, np.ones(rows))
    moves = Moves(space)
    return Tuning(responses, moves, surrogate, largest_rank, surrogate, moves.sweep)


def learn_proposals(tuning: Tuning, space: Space, traces: list[Trace]) -> Tuning:
    """Fit the moves, and a binary outcome's normal stand-in, to what the chains have seen."""
    moves, responses = learn_moves(space, traces), tuning.responses
    if responses.design.probit:
        mean = np.mean([part.expansion / len(part.remainders) for part in traces], axis=0)
        responses = _probit.working_responses(responses.design, mean)
    tuning = attrs.evolve(tuning, responses=responses, moves=moves)
    return _fit_surrogate(tuning, tuning.surrogate.tolerance)


def learn_moves(space: Space, traces: list[Trace]) -> Moves:
    history = [state for part in traces for state in part.states[len(part.states) // 3 :]]
    if np.mean([np.count_nonzero(state.scales) for state in history]) < MANY_INCLUDED:
        return Moves(space, history)
    evaluations = [each for part in traces for each in part.evaluations]
    return Moves(space, history, Emulator.fit(evaluations, clustered=space.clustered))


def _fit_surrogate(tuning: Tuning, tolerance: float) -> Tuning:
    """Fit the surrogate's rank, and its sketch of many rows, to likely states.

    Without a limit on the rank, most of the time would go to wild proposals that fail.
    """
    history = tuning.moves.history
    free = attrs.evolve(tuning.surrogate, tolerance=tolerance, max_rank=tuning.largest_rank)
    states = history[:: math.ceil(len(history) / 30)]
    ranks = [len(choose(tuning.responses, state, free).steps) for state in states]
    if np.median(ranks) < FREE_RANK and tolerance > LEAST_TOLERANCE:
        return _fit_surrogate(tuning, tolerance / 2)
    rank = min(int(1.2 * np.quantile(ranks, 0.9)) + 15, tuning.largest_rank)
    surrogate = attrs.evolve(free, max_rank=rank)
    points = sketch(tuning.responses, history, surrogate, tuning.sketch_size)
    return attrs.evolve(tuning, surrogate=surrogate, sketch=points)


def learn_accuracy(
    tuning: Tuning, traces: list[Trace], max_rank: int, *, may_be_exact: bool
) -> Tuning:
    """Refine whichever likelihood has proved too coarse, and shorten walks that seldom pay."""
    target, steps = tuning.target, tuning.steps
    if target is not None and approximation_error(traces) > AIMED_ERROR:
        if may_be_exact and tuning.responses.design.n_points <= EXACT_IF_NEEDED:
            target = None
        else:
            rank = min(max(2 * target.max_rank, max_rank // 2), max_rank)
            target = Accuracy(target.tolerance / 3, rank, 2 * target.sample_size)
    gaps = [gap for part in traces for gap in part.gaps]
    usual_gap = np.median(np.abs(gaps or 0.0))
    # The correction is dear, and pays only in a walk of a few long leaps.
    correctable = tuning.moves.leap_steps and tuning.responses.design.n_points <= EXACT_IF_NEEDED
    if usual_gap > NOTABLE_GAP and correctable and not tuning.corrected:
        tuning = attrs.evolve(tuning, corrected=True)
    elif usual_gap > LARGE_GAP:
        tuning = attrs.evolve(
            tuning, largest_rank=3 * tuning.largest_rank // 2, sketch_size=2 * tuning.sketch_size
        )
        tuning = _fit_surrogate(tuning, tuning.surrogate.tolerance / 2)
    if sum(part.accepted for part in traces) < 0.3 * len(gaps):
        steps = max(steps // 2, 5)
    # Where the probit's remainder hardly varies, one slice gives a nearly independent draw.
    remainders = [remainder for part in traces for remainder in part.remainders]
    all_slices = 0.25 if remainders and np.std(remainders) < 0.3 else 1.0
    return attrs.evolve(tuning, target=target, steps=steps, all_slices=all_slices)
