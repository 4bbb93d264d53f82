"""Gross outliers and huge weights, and whether a plain regression's answer rests on them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np

from mixhub.contract.records import Note
from mixhub.numerics import CoxLikelihood, Likelihood, invert, newton, quantile
from mixhub.numerics.likelihoods import RateLikelihood

if TYPE_CHECKING:
    from collections.abc import Iterator

    from mixhub.contract.arrays import Array, IntArray, Mask
    from mixhub.data.prepare.cohort import Sample
    from mixhub.data.prepare.preparation import Preparation

_MOST_ROWS = 5  # More than this many are a tail of the distribution, and no accident.
_MOST_COLUMNS = 3  # That are tried; each costs a fit.
_WIDEST = 200  # Columns of the regression, beyond which the exposures enter as one.
_MOVED = np.array([0.5, 1.0])  # Standard errors: of the mixture's effect, and of one exposure's.


class _Suspect(NamedTuple):
    distance: float
    rows: IntArray
    name: str
    exposure: int | None


def _gross(values: Array) -> tuple[float, IntArray]:
    """The few rows that are twice as far from the median as any other, and six standard deviations
    of the others; and how many of those the nearest is."""
    ordered = np.sort(values[~np.isnan(values)])
    if most := min(_MOST_ROWS, len(ordered) // 10):
        median = (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
        ends = np.concatenate([ordered[: most + 1], ordered[-most - 1 :]])
        far = ends[np.argsort(-np.abs(ends - median))[: most + 1]]
        distance = np.abs(far - median)
        for last in np.flatnonzero(distance[:-1] > 2 * distance[1:])[::-1]:
            rest = ordered[np.abs(ordered - median) < distance[last]]
            vast = distance[last] > 10 * distance[last + 1]
            if 0 < 6 * rest.std() < distance[last] and (
                vast or not _in_skewed_tail(far[last], rest)
            ):
                rows = np.flatnonzero(np.abs(values - median) >= distance[last])
                return distance[last] / rest.std(), rows
    return 0.0, np.arange(0)


def _in_skewed_tail(value: float, rest: Array) -> bool:
    """Concentrations and weights have long tails, which are ordinary on the log scale."""
    if min(value, rest.min()) < 0 or value == 0:
        return False
    logs = np.log(rest[rest > 0])
    return bool(abs(np.log(value) - logs.mean()) < 4 * logs.std())


def on_outliers(preparation: Preparation, sample: Sample) -> Iterator[Note]:
    """A caution for each column whose few gross values move the answer."""
    options, outcome = preparation.options, sample.outcome
    exposures = sample.assays.prepared(preparation.dilution)
    response = outcome.analysed(options)
    suspects = [_Suspect(*_gross(exposures[:, j]), k, j) for j, k in enumerate(sample.assays.names)]
    if outcome.categories:  # The plain regression is then of the two sides of the reference.
        beyond = np.not_equal if outcome.outcome_kind.by_category else np.greater
        response = 1.0 * beyond(response, outcome.reference)
    suspects.append(_Suspect(*_gross(response), outcome.name, None))
    if options.weights:
        suspects.append(_Suspect(*_gross(sample.weights), options.weights, None))
    suspects = sorted((s for s in suspects if len(s.rows)), key=lambda s: -s.distance)
    if not suspects:
        return
    covariates = preparation.encoding(sample.covariate_values())
    regression = _Regression(
        sample, response, _filled(exposures), _filled(covariates), options.weighted_quantiles
    )
    everyone = np.ones(len(sample), dtype=bool)
    for suspect in suspects[:_MOST_COLUMNS]:
        others = everyone.copy()
        others[suspect.rows] = False
        whole, whole_se = regression.effects(everyone, suspect.exposure)
        rest, se = regression.effects(others, suspect.exposure)
        # A far exposure pins the slope near zero, with an interval too narrow to hold the rest's.
        moved = np.abs(whole - rest) > _MOVED * np.where(whole_se < se / 4, whole_se, se)
        if moved.any():
            k = int(moved.argmax())
            figures = np.array([whole[k], rest[k]])
            yield _caution(preparation, sample, suspect, figures, own=k == 1)


def _filled(columns: Array) -> Array:
    return np.where(np.isnan(columns), np.nanmean(columns, axis=0), columns)


@attrs.frozen(eq=False)
class _Regression:
    sample: Sample
    response: Array
    exposures: Array
    covariates: Array
    weighted_quantiles: bool

    def effects(self, rows: Mask, exposure: int | None) -> tuple[Array, Array]:
        """From the first to the third quartile, on the link scale: the effect of all the exposures
        and then of this one, with their standard errors. NaN where there is no fit."""
        weights, exposures = self.sample.weights[rows], self.exposures[rows]
        weights = weights / weights.mean()
        counted = weights if self.weighted_quantiles else None
        steps = np.array([np.ptp(quantile(x, [0.25, 0.75], counted)) for x in exposures.T])
        own = np.arange(len(steps)) == exposure
        contrasts = np.array([steps, steps * own])
        if len(steps) + self.covariates.shape[1] > min(_WIDEST, len(weights) / 2):
            index = own * 1.0 if own.any() else 1 / np.where(steps > 0, steps, np.inf)
            exposures, contrasts = (exposures @ index)[:, None], (contrasts @ index)[:, None]
            contrasts[0] *= not own.any()
        likelihood = self._likelihood(rows, weights)
        design = np.hstack([exposures, self.covariates[rows]])
        design -= design.mean(axis=0)
        if likelihood.has_intercept:
            design = np.column_stack([design, np.ones(len(design))])
        fit = newton(likelihood, design)
        count = exposures.shape[1]
        if not fit.converged or (fit.diverging < count).any():
            return np.full(2, np.nan), np.full(2, np.nan)
        influence = likelihood.scores(fit.eta, design) @ invert(fit.information)[:, :count]
        return contrasts @ fit.coefficients[:count], np.linalg.norm(influence @ contrasts.T, axis=0)

    def _likelihood(self, rows: Mask, weights: Array) -> Likelihood:
        outcome, strata = self.sample.outcome.where(rows), self.sample.baseline_strata
        if outcome.person_time is not None:
            return RateLikelihood.of_counts(outcome.values, outcome.person_time, weights)
        if outcome.time is None:
            return Likelihood.of(
                "binary" if outcome.categories else outcome.kind, self.response[rows], weights
            )
        codes = None if strata is None else strata.values[rows].astype(np.int64)
        return CoxLikelihood.of_times(outcome.time, outcome.values, weights, outcome.entry, codes)


def _caution(
    preparation: Preparation, sample: Sample, suspect: _Suspect, figures: Array, own: bool
) -> Note:
    cohort, options, kind = preparation.cohort, preparation.options, sample.outcome.outcome_kind
    places = [
        f"{options.averaged_within or 'row'} {label}" for label in preparation.index[suspect.rows]
    ]
    if cohort.lines is not None:
        lines = cohort.lines[cohort.included][suspect.rows]
        places = [f"{row} (line {n} of the file)" for row, n in zip(places, lines, strict=True)]
    whole, rest = np.exp(figures.clip(max=700)) if kind.usual_ratio else figures
    scale = kind.usual_ratio or ("a difference in logs" if options.log_outcome else "a difference")
    moved = repr(suspect.name) if own else "all the exposures"
    them = "it" if len(places) == 1 else "them"
    return Note(
        f"{suspect.name!r} is far outside its other values in {', '.join(places)}. In a plain "
        f"adjusted regression, moving {moved} from the first to the third quartile gives {scale} "
        f"of {whole:.3g} with {them} and {rest:.3g} without. Check {them} for errors.",
        "caution",
    )
