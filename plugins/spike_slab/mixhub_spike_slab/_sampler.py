"""One compiled chain over which terms are in the model.

With covariates z, and columns B_t for each term t of the exposures x,

    link(mean)   = z' alpha + sum_t gamma_t B_t(x) b_t
    a_j          ~ Bernoulli(pi)                    exposure j is active
    gamma_t      = a_j                              for j's line
    gamma_t      ~ Bernoulli(rho_k * product of a_j over t's exposures)    for a term of kind k
    pi           ~ Uniform(0, 1/2)
    rho_k        ~ Uniform(0, MAX_RATE[k])
    b_t          ~ Normal(0, v_t I),   v_t ~ 4 s^2 / chi-squared(4)

so that each slab is Student's t, with the scale s of ``typical_variance``. With chemical groups,
each has its own share ~ Beta(30 pi, 30 (1 - pi)) in place of pi. The heredity is Chipman's (1996),
and curves enter whole as in Scheipl et al. (2012). The likelihood is the quadratic of
``_calibration``, from which alpha has been integrated out.

A sweep draws the shares and variances, then a and gamma with b integrated out, and then b.
"""

# ruff: noqa: NPY002  Inside a kernel, np.random is numba's own per-thread generator.

from typing import NamedTuple

import numpy as np

from mixhub.numerics import Array, IntArray, Mask, kernel, subkernel
from mixhub_spike_slab._calibration import Quadratic
from mixhub_spike_slab._dictionary import LINEAR, Dictionary
from mixhub_spike_slab._moves import move, scan
from mixhub_spike_slab._prior import MAX_RATE, MAX_SHARE, draw_activity, draw_slabs
from mixhub_spike_slab._state import (
    COLUMN,
    EXPOSURE,
    MAX_COLUMNS,
    SUBMODEL,
    TALLY,
    TERM,
    Record,
    Target,
)


class Sweeps(NamedTuple):
    """Per kept sweep: the columns in the model (padded with -1), a draw of their coefficients and
    the active exposures; and the coefficients' posterior mean."""

    columns: IntArray
    draws: Array
    active: Mask
    mean: Array


@subkernel
def _draw_coefficients(state: Record, columns: Record, spread: float) -> None:
    """With no ``spread``, their conditional mean."""
    values = state.coefficients
    for i in range(state.size):
        values[i] = state.solved[i] + (spread * np.random.standard_normal() if spread else 0.0)
    for i in range(state.size - 1, -1, -1):
        values[i] *= state.factor[i, i]
        for k in range(i):
            values[k] -= state.factor[i, k] * values[i]
        values[i] /= columns[state.columns[i]].scale


@subkernel
def _neighbour(cumulative: Array, exposure: int) -> int:
    """By bisection."""
    low, high, chance = 0, len(cumulative) - 1, np.random.random()
    while low < high:
        middle = (low + high) // 2
        if cumulative[exposure, middle] < chance:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _sample(
    target: Target,
    state: Record,
    groups: Record,
    neighbours: Array,
    kept: Sweeps,
    burn_in: int,
    thin: int,
    seed: int,
) -> None:
    np.random.seed(seed)
    columns, exposures = target.columns, target.exposures
    for sweep in range(-burn_in, len(kept.draws) * thin):
        draw_activity(exposures, groups)
        draw_slabs(target, state)
        scan(target, state)
        for turn in range(2 * len(exposures)):
            # Switch an exposure on or off; then, if it is on, grow it again or swap it.
            j, active = turn // 2, exposures[turn // 2].active
            other = _neighbour(neighbours, j) if turn % 2 else -1
            if other < 0 or active != exposures[other].active or (other == j and active):
                move(target, state, j if active else other, other if active else j)
        if sweep >= 0:
            _draw_coefficients(state, columns, 0.0)
            for i in range(state.size):
                kept.mean[state.columns[i]] += state.coefficients[i] / (len(kept.draws) * thin)
        _draw_coefficients(state, columns, 1.0)
        if sweep >= 0 and sweep % thin == 0:
            draw = sweep // thin
            for j in range(len(exposures)):
                kept.active[draw, j] = exposures[j].active
            for i in range(state.size):
                kept.columns[draw, i], kept.draws[draw, i] = state.columns[i], state.coefficients[i]


def sample(
    dictionary: Dictionary,
    quadratic: Quadratic,
    typical: float,
    group: IntArray,
    neighbours: Array,
    *,
    draws: int,
    thin: int,
    seed: int,
) -> Sweeps:
    """One chain, from the empty model. ``group`` numbers the group of every exposure in the data,
    and ``neighbours [exposure, exposure]`` holds cumulative swap probabilities."""
    count, width = len(dictionary.exposures), len(quadratic.score)
    columns, first = np.zeros(len(quadratic.unscaled), COLUMN), len(quadratic.unscaled) - width
    columns["diagonal"] = quadratic.unscaled.diagonal()
    columns["scale"][first:] = quadratic.scale
    columns["score"][first:] = quadratic.score / quadratic.scale
    terms, exposures = np.zeros(len(dictionary.kind), TERM), np.zeros(count, EXPOSURE)
    terms["first"], terms["stop"] = first + dictionary.start[:-1], first + dictionary.start[1:]
    terms["kind"], terms["members"] = dictionary.kind, dictionary.members
    owner, own = np.nonzero(dictionary.membership)
    ends = np.searchsorted(owner, np.arange(count + 1))
    exposures["first"], exposures["stop"] = ends[:-1], ends[1:]
    exposures["group"] = group[dictionary.exposures]
    groups, kinds = np.zeros(group.max() + 1, TALLY), np.zeros(len(MAX_RATE), TALLY)
    groups["share"] = groups["most"] = MAX_SHARE
    groups["unlisted"] = np.bincount(np.delete(group, dictionary.exposures), minlength=len(groups))
    kinds["share"], kinds["most"] = np.divide(MAX_RATE, 2), MAX_RATE
    kinds["share"][LINEAR] = 1
    state = np.zeros(1, SUBMODEL)[0]
    state["typical"] = typical
    target = Target(quadratic.unscaled, columns, terms, exposures, own.copy(), kinds)
    shape = draws, min(MAX_COLUMNS, width)
    kept = Sweeps(
        np.full(shape, -1), np.zeros(shape), np.zeros((draws, count), bool), np.zeros(len(columns))
    )
    _sample(target, state, groups, neighbours, kept, max(draws * thin // 10, 20), thin, seed)
    return kept._replace(columns=(kept.columns - first).clip(-1), mean=kept.mean[first:])
