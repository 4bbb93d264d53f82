"""Paths of penalties, and their cross-validation."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import attrs
import numpy as np

from mixhub.numerics import (
    Array,
    Tuning,
    cross_validate,
    held_out_deviance,
)

from ._expanded_folds import expanded_folds
from ._problem import Penalty, Sample, Solved
from ._ridge import Ridge
from ._screening import Screening

# A costly path is followed a segment at a time, since the dense end would be nearly all the work.
# It stops once it is dense and the held-out deviance is well past its minimum.
_SEGMENT, _SHORT_SEGMENT = 10, 3
_DENSE = 100
_PAST_ROWS = 2000
# An automatic path ends where no smaller penalty lowers the deviance by this much.
_NEGLIGIBLE = 0.02
_SATURATED = 1e-3  # Or where this share of a binary outcome's deviance is left, as in glmnet.
_EXACT, _SINGLE = 1e-20, 1e-9
_MANY_CELLS = 2_000_000
_TOLERANCE_ROWS = 500  # In larger data the tolerance is per this many rows.


@attrs.frozen(eq=False)
class Path:
    """The fits to all rows at descending ``penalties``, with their cross-validation if any."""

    penalties: Array
    by_sample: list[Array]  # [penalty, column], of the problem's own columns; the folds' follow
    tuning: Tuning | None
    converged: bool

    @property
    def coefficients(self) -> Array:
        return self.by_sample[0]


@attrs.frozen(eq=False)
class PenaltySearch:
    """``samples`` are all rows and then each fold's training rows."""

    samples: Sequence[Sample]
    tolerance: float
    null_loss: float
    dispersion: float  # The size of one row's deviance, which makes tolerances free of units.
    slack: float = 1.0  # A path's tolerance is so many times the usual.

    @classmethod
    def of(cls, samples: Sequence[Sample], tolerance: float) -> PenaltySearch:
        loss, null_loss = samples[0].loss, samples[0].null()[0]
        if loss.quadratic:
            dispersion = max(2 * null_loss, 1e-12 * samples[0].outcome_sd ** 2)
        else:
            dispersion = max(float(loss.state.weights @ loss.state.outcome), 1.0)
        # A group's step is set by its steepest direction, so it understates the way left to go.
        tolerance /= np.diff(samples[0].problem.starts).max() ** 2
        per_row = tolerance / min(len(loss.weights), _TOLERANCE_ROWS)
        return cls(samples, per_row * dispersion, null_loss, dispersion)

    @property
    def rough(self) -> bool:
        """Whether the path is worth following in single precision, and may be."""
        problem = self.samples[0].problem
        return problem.columns.size > _MANY_CELLS and self.tolerance > _SINGLE * self.dispersion

    def largest_penalty(self, lasso: Array) -> float:
        """The smallest lambda that keeps every term out, given its multiples ``[group]``."""
        whole = self.samples[0]
        largest = float((whole.problem.group_norms(whole.scale * whole.null()[1]) / lasso).max())
        # The margin keeps rounding error from selecting a term there.
        return largest * (1 + 1e-8) or 1.0

    def follow(
        self, by_sample: Sequence[Penalty], penalties: Array, *, automatic: bool, patience: int = 5
    ) -> Path:
        """Fit and cross-validate. An ``automatic`` path may end before its last penalty."""
        folds, fits = self.samples[1:], []
        segments = self._segments(by_sample, penalties, automatic)

        def deviances() -> Iterator[Array]:
            for solved in segments:
                fits.append(solved)
                yield _held_out(folds, solved[1:], self.rough)

        def stop(tuning: Tuning) -> bool:
            return automatic and _is_dense(fits[-1][0]) and self._past_minimum(tuning, patience)

        problem = self.samples[0].problem
        totals = np.array([problem.loss.weights[fold.held_out].sum() for fold in folds])
        if not folds:
            tuning, fits = None, list(segments)
        elif automatic and problem.nearly_quadratic and not (problem.has_gram or problem.costly):
            alone = attrs.evolve(self, samples=self.samples[:1])
            (exact,) = next(alone._segments(by_sample, penalties, automatic))
            followed = penalties[: len(exact.losses)]
            solved, held = expanded_folds(self.samples, by_sample, followed, exact, self.tolerance)
            tuning, fits = Tuning.of_folds(held, totals), [[exact, *solved]]
        else:
            tuning = cross_validate(deviances(), totals, stop)
        paths = [np.vstack([part.coefficients for part in own]) for own in zip(*fits, strict=True)]
        converged = all(each.converged for solved in fits for each in solved)
        return Path(penalties[: len(paths[0])], paths, tuning, converged)

    def _segments(
        self, by_sample: Sequence[Penalty], penalties: Array, automatic: bool
    ) -> Iterator[list[Solved]]:
        """Every sample's fits, a segment of the path at a time."""
        (whole, *folds), tolerance = self.samples, self.slack * self.tolerance
        problem = whole.problem
        latest = [problem.null] * len(self.samples)
        if not (problem.wide or (automatic and problem.costly)):
            # In one go, the fit to all rows shows how far the folds need go.
            solved = _solver([whole], by_sample[:1], tolerance, self.rough)(penalties, latest[:1])
            kept = self._useful(solved[0].losses, complete=True) if automatic else len(penalties)
            if folds:
                solve = _solver(folds, by_sample[1:], tolerance, self.rough)
                solved += solve(penalties[:kept], latest[1:])
            yield [each.first(kept) for each in solved]
            return
        dense, solve = False, _solver(self.samples, by_sample, tolerance, self.rough)
        while len(penalties):
            length = _SHORT_SEGMENT if dense or problem.wide else _SEGMENT
            part, penalties = np.split(penalties, [length])
            solved = solve(part, latest)
            kept = self._useful(solved[0].losses, complete=False) if automatic else len(part)
            yield [each.first(kept) for each in solved]
            if kept < len(part):
                return
            latest, dense = [each.coefficients[-1] for each in solved], _is_dense(solved[0])

    def _past_minimum(self, tuning: Tuning, patience: int) -> bool:
        """Whether the least deviance is so many penalties back, and an error below the last.
        In large data that would take thousands of noise terms, so the margin narrows."""
        best, rows = tuning.choose(), len(self.samples[0].held_out)
        margin = tuning.se[best] * np.sqrt(min(_PAST_ROWS / rows, 1))
        return best + patience < len(tuning.mean) and tuning.mean[-1] > tuning.mean[best] + margin

    def _useful(self, losses: Array, complete: bool) -> int:
        """How many penalties pass before the fit stops improving or is all but perfect."""
        loss = self.samples[0].loss
        best = loss.saturated_loss()
        done = (losses - best < _SATURATED * (self.null_loss - best)) & loss.separable
        if complete:
            dispersion = 2 * losses[-1] if loss.quadratic else 1.0
            done |= 2 * len(loss.weights) * (losses - losses[-1]) < _NEGLIGIBLE * dispersion
        return int(np.argmax(done)) + 1 if done.any() else len(losses)

    def at(
        self, penalty: Penalty, value: float, starts: Sequence[Array] | Array, *, exact: bool = True
    ) -> list[Solved]:
        """The fits at one lambda, of as many samples as there are ``starts``. ``exact`` ones are
        solved to rounding error."""
        count, tolerance = len(starts), _EXACT * self.dispersion if exact else self.tolerance
        rough = self.rough and not exact
        solve = _solver(self.samples[:count], [penalty] * count, tolerance, rough)
        return solve(np.array([value]), list(starts))


def _is_dense(solved: Solved) -> bool:
    return int(np.count_nonzero(solved.coefficients[-1])) > _DENSE


def _solver(
    samples: Sequence[Sample], by_sample: Sequence[Penalty], tolerance: float, rough: bool
) -> Callable[[Array, Sequence[Array]], list[Solved]]:
    """What gives each sample's fits at some penalties, from its start. It suits the problem's
    width and the penalty."""
    problem = samples[0].problem
    if problem.costly and not by_sample[0].lasso.any():
        return Ridge(samples, by_sample, problem.reader(rough), tolerance).solve
    if problem.wide:
        return Screening(samples, by_sample, rough, tolerance).solve

    def solve(penalties: Array, starts: Sequence[Array]) -> list[Solved]:
        given = zip(samples, by_sample, starts, strict=True)
        return [each.solve(penalty, penalties, start, tolerance) for each, penalty, start in given]

    return solve


def _held_out(folds: Sequence[Sample], solved: Sequence[Solved], rough: bool) -> Array:
    """``[fold, penalty]``: the deviance of the rows left out."""
    problem, found = folds[0].problem, []
    loss, count, together = problem.loss, len(solved[0].losses), None
    if problem.wide:  # One reading of the columns serves every fold.
        stacked = np.vstack([each.coefficients for each in solved])
        together = problem.reader(rough).predict(stacked).reshape(len(folds), count, -1)
    for k, (fold, (coefficients, losses, _)) in enumerate(zip(folds, solved, strict=True)):
        held = fold.held_out
        if loss.profiled:
            # As held_out_deviance has it, but the solver already knows the training rows' share.
            etas = coefficients @ problem.columns if together is None else together[k]
            everyone = np.array([loss.loss(eta) for eta in etas])
            training = (losses - fold.loss.saturated_loss()) * loss.weights[~held].sum()
            found.append(2 * (everyone - loss.saturated_loss() - training))
        else:
            if together is None:
                etas = coefficients @ problem.columns.compress(held, axis=1)
            else:
                etas = together[k].compress(held, axis=1)
            found.append(held_out_deviance(loss.take(held), etas, held[held]))
    return np.array(found)
