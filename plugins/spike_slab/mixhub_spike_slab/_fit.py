"""Fits the model: pilot runs, the chains, and what is reported from them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from mixhub import Context, MixtureData, NotApplicable, Note
from mixhub.numerics import (
    Adjustment,
    Array,
    Convergence,
    IntArray,
    convergence,
    likelihood,
    require_at_most,
    run_chains,
    watched_contrasts,
)
from mixhub_spike_slab._calibration import calibrated
from mixhub_spike_slab._dictionary import Dictionary, dictionary
from mixhub_spike_slab._features import Features
from mixhub_spike_slab._intervals import with_inference
from mixhub_spike_slab._model import AveragedModel, Training
from mixhub_spike_slab._posterior import Posterior
from mixhub_spike_slab._regression import AllRows, Clock, Episode, Regression, episodes
from mixhub_spike_slab._selection import describe, list_in_doubt, select, time_notes
from mixhub_spike_slab._shortlist import ADDED, ROUNDS, log_evidence
from mixhub_spike_slab._subsample import Subsample

if TYPE_CHECKING:
    from mixhub_spike_slab import SpikeSlabConfig

MAX_PAIRS = 7_500
MAX_EXPOSURES = 1_000  # Of more, the chains consider a shortlist.
_SUBSAMPLE = 10_000  # Rows that give the information, if there are over twice as many.
# Curved pairs and triples need all their exposures active, so little is lost by offering them
# only to the exposures that a pilot run found most probable.
_LEADING = 7
_PILOTS, _PILOT_SWEEPS = 6, 100
# A pilot's terms join the expansion point from this probability on, and the point has settled
# when moving it changes the log likelihood by less than this.
_FITTED, _SETTLED = 0.1, 2.0
_LONGEST = 16  # Chains that disagree are run again, up to this many times as long.
_IN_DOUBT = 4  # So are chains whose list could differ with the seed, this many times as long.
_PREDICTING_DRAWS = 500
# Keeps a category without cases finite: its log odds or log rate has a prior deviation of 5.
_COVARIATE_RIDGE = 1 / 25


def fit_spike_slab(data: MixtureData, config: SpikeSlabConfig, context: Context) -> AveragedModel:
    count = len(data.exposure_names)
    possible = math.comb(count, 2) if data.screened_pairs is None else len(data.screened_pairs)
    pairs = None
    if config.pairs or (config.pairs is None and possible <= MAX_PAIRS):
        require_at_most(possible, MAX_PAIRS, "pairs", "Use pairs=False")
        pairs = data.pairs
    if data.design.clustered and np.ptp(data.unit) == 0:
        raise NotApplicable("All rows are in one cluster, so chance cannot be told from an effect.")
    parts, clock = episodes(data, config.time_varying)
    timed = len(parts) > 1  # Events at one time show no change with time.
    uncut = Episode(likelihood(data), 0.0) if timed else parts[0]
    adjustment, ridge = _adjustment(data, uncut)
    features = Features.of(data, config.n_basis)
    if count > MAX_EXPOSURES and pairs is None:  # A screen's pairs need all their exposures.
        features = features.take(_shortlist(data, features, uncut, adjustment, ridge))
    some = Subsample.of(data, _SUBSAMPLE // 2 if context.rough else _SUBSAMPLE)
    some_parts = parts if some.data is data else episodes(data, config.time_varying, some.data)[0]

    def candidates(**further: Any) -> tuple[Dictionary, Regression]:
        terms, design = dictionary(some.data, features, adjustment(some.data), **further)
        everyone = AllRows(data, parts, uncut, adjustment, terms.columns)
        steady = design.shape[1] - int(terms.timed.sum())
        all_rows = None if some.data is data else everyone
        paired = terms.paired(some.data, adjustment.width)
        return terms, Regression(some_parts, design, steady, some.chance, all_rows, paired)

    pilot, penalty = _piloted(data, *candidates(), ridge, ridge)
    leading = np.argsort(-pilot.active.mean(axis=0), kind="stable")[:_LEADING]
    terms, regression = candidates(pairs=pairs, leading=leading, timed=timed)
    quadratic = _piloted(data, terms, regression, ridge, penalty)[0].quadratic

    def run(iterations: int) -> tuple[tuple[Posterior, AveragedModel], Convergence]:
        context.progress(f"{iterations:,} sweeps a chain")
        seeds = context.rng.integers(2**31, size=config.chains)
        posterior = Posterior.sampled(data, terms, quadratic, iterations, seeds)
        model = _averaged(posterior, adjustment, clock, config.chains, uncut, context.rng)
        if context.rough:
            return (posterior, model), Convergence(1.0, np.inf)
        return (posterior, model), _diagnosed(posterior, model, data, config.chains)

    longest = _LONGEST * config.iterations
    (posterior, model), report = run_chains(run, config.iterations, longest)
    in_doubt = list_in_doubt(posterior.active.mean(axis=0), report.diagnostics.ess, config.fdr)
    if in_doubt and report.iterations < _IN_DOUBT * config.iterations:
        (posterior, model), report = run_chains(run, _IN_DOUBT * config.iterations, longest)
    description = describe(posterior, data)
    model = attrs.evolve(
        model,
        selection=select(posterior, data, pairs, config),
        description=description if context.rough else description.assign(report.variables()),
        converged=report.converged,
        notes=report.notes() + time_notes(description) + _limits(data, terms, config, pairs),
    )
    if data.outcome_kind.timed:
        training = Training(some.data.as_rows(), some_parts, data.as_rows(), parts)
        model = attrs.evolve(model, training=training)
        if context.rough and some.data is not data:
            model = model.at_mean()  # So many rows leave the draws too close to change a mean.
    if not context.intervals:
        return model
    return with_inference(model, posterior, regression, ridge, data, context.rng)


def _limits(
    data: MixtureData, terms: Dictionary, config: SpikeSlabConfig, pairs: IntArray | None
) -> tuple[str, ...]:
    """What the number of exposures left out of the model."""
    count, notes = len(data.exposure_names), []
    if pairs is None and config.pairs is None:
        notes.append(Note(f"{count:,} exposures are too many to pair, so none interact."))
    if len(terms.exposures) < count:
        text = (
            f"The chains considered the {len(terms.exposures)} exposures with most evidence. The "
            "others are given a probability of zero."
        )
        notes.append(Note(text))
    return tuple(notes)


def _shortlist(
    data: MixtureData, features: Features, part: Episode, adjustment: Adjustment, ridge: Array
) -> IntArray:
    """The positions of the exposures for the chains to consider."""
    adjusting, listed = adjustment(data), np.arange(0)
    regression, penalty = Regression((part,), adjusting, len(ridge)), ridge
    for _ in range(ROUNDS):
        if len(listed):
            terms, design = dictionary(data, features.take(listed), adjusting)
            regression = Regression((part,), design, design.shape[1])
            penalty = _piloted(data, terms, regression, ridge, ridge)[1]
        evidence = log_evidence(data, features, regression, penalty)
        evidence[listed] = -np.inf
        listed = np.union1d(listed, np.argsort(-evidence, kind="stable")[:ADDED])
    return listed


def _adjustment(data: MixtureData, part: Episode) -> tuple[Adjustment, Array]:
    """The intercept and covariates, scaled as by Gelman et al. (2008), and their penalty."""
    loss = part.likelihood
    scale = [np.ptp(z) if len(np.unique(z)) < 3 else 2 * z.std() for z in data.covariates.T]
    adjustment = Adjustment.standardised(data, loss.has_intercept, np.array(scale))
    ridge = np.full(adjustment.width, 0.0 if loss.quadratic else _COVARIATE_RIDGE)
    ridge[: int(loss.has_intercept)] = 0
    return adjustment, ridge


def _piloted(
    data: MixtureData, terms: Dictionary, regression: Regression, ridge: Array, penalty: Array
) -> tuple[Posterior, Array]:
    """Move the point of expansion to the mode of what short runs find, until it settles.

    The first point is the mode under ``penalty``, without any later columns. Since terms only
    join once they have passed a test on residuals that they had no part in, none can get in by
    absorbing outliers. Returns the last run, and the penalty that gives the last point.
    """
    penalty = np.pad(
        penalty, (0, regression.design.shape[1] - len(penalty)), constant_values=np.inf
    )
    point, loss = regression.mode(penalty)
    for _ in range(_PILOTS):
        quadratic = calibrated(regression, data, point, penalty, len(ridge))
        # The seed is fixed, so that every fit to these data samples the same posterior.
        pilot = Posterior.sampled(data, terms, quadratic, _PILOT_SWEEPS, np.zeros(1, int))
        variance = np.where(pilot.probability > _FITTED, pilot.mean_square, 0)[terms.term_of]
        with np.errstate(divide="ignore"):
            proposed = np.r_[ridge, quadratic.dispersion / variance]
        moved, moved_loss = regression.mode(proposed, point)
        if abs(loss - moved_loss) < _SETTLED * quadratic.dispersion:
            break
        point, loss, penalty = moved, moved_loss, proposed
    return pilot, penalty


def _averaged(
    posterior: Posterior,
    adjustment: Adjustment,
    clock: Clock,
    chains: int,
    part: Episode,
    rng: np.random.Generator,
) -> AveragedModel:
    quadratic, used = posterior.quadratic, np.flatnonzero(posterior.mean)
    by_chain = np.arange(len(posterior.active)).reshape(chains, -1)
    draws = posterior.draws[by_chain[:, :: -(-by_chain.size // _PREDICTING_DRAWS)].ravel()]
    errors = rng.standard_normal((draws.shape[0], len(quadratic.uncertainty)))
    adjusting = quadratic.level - draws @ quadratic.response + errors @ quadratic.uncertainty
    return AveragedModel(
        link=part.likelihood.link,
        adjustment=adjustment,
        columns=posterior.dictionary.columns.take(used),
        timed=posterior.dictionary.timed[used],
        mean=(quadratic.level - posterior.mean @ quadratic.response, posterior.mean[used]),
        draws=(adjusting, draws[:, used]),
        clock=clock,
    )


def _diagnosed(
    posterior: Posterior, model: AveragedModel, data: MixtureData, chains: int
) -> Convergence:
    """Judge the chains by the mixture's contrast, and by each exposure that is in doubt."""
    mixture = convergence(watched_contrasts(model.predict_draws, data, chains, singles=False))
    doubtful = np.abs(posterior.active.mean(axis=0) - 0.5) < 0.4
    if not doubtful.any():
        return mixture
    activity = convergence(posterior.active[:, doubtful].reshape(chains, -1, doubtful.sum()))
    return Convergence(max(mixture.r_hat, activity.r_hat), min(mixture.ess, activity.ess))
