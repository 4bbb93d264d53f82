"""The prior, and draws of the parameters that it leaves to be learned. See ``_sampler``."""

# ruff: noqa: NPY002  Inside a kernel, np.random is numba's own per-thread generator.

import math

import numpy as np

from mixhub.numerics import Array, subkernel
from mixhub_spike_slab._dictionary import LINEAR
from mixhub_spike_slab._moves import append, draw_variance, eligible
from mixhub_spike_slab._state import SLAB_DF, Record, Target

# No candidate is likelier in than out before its own evidence is seen. Otherwise several real
# effects would carry a null exposure into the list with them.
MAX_SHARE = 0.5
# By kind of term. Products must be rarer than curves: among correlated exposures, one product can
# pass for two curves. The limits on products were set by simulation.
MAX_RATE = (1.0, 1.0, 0.25, 0.05, 0.05, MAX_SHARE)
# How many exposures' worth of evidence ties a group's share to the overall one.
GROUP_STRENGTH = 30.0


def typical_variance(information: Array, noise: float) -> float:
    """The variance of a typical effect per standard deviation, given ``information [line]``.

    A slab narrower than the standard error could not be told from the spike, so it is that of an
    effect that explains 0.5% of the noise, plus four squared standard errors. Both numbers were
    set by simulation.
    """
    return 0.005 * noise + 4 / max(information.mean(), 1e-3 / noise)


@subkernel
def _log_density(share: float, tallies: Record) -> float:
    """Of the counts in one tally, or in several groups, given the overall share."""
    if len(tallies) == 1:
        return tallies[0].on * math.log(share) + tallies[0].off * math.log(1 - share)
    a, b, total = GROUP_STRENGTH * share, GROUP_STRENGTH * (1 - share), 0.0
    for g in range(len(tallies)):
        total += math.lgamma(a + tallies[g].on) + math.lgamma(b + tallies[g].off)
    return total - len(tallies) * (math.lgamma(a) + math.lgamma(b))


@subkernel
def _draw_share(tallies: Record) -> float:
    """A slice sampler's step (Neal 2003) for the uniform share that the first tally holds."""
    share, low, high = tallies[0].share, 0.0, tallies[0].most
    level = _log_density(share, tallies) + math.log(1 - np.random.random())
    while True:
        proposal = tallies[0].share = low + (high - low) * np.random.random()
        if _log_density(proposal, tallies) >= level:
            return proposal
        low, high = (proposal, high) if proposal < share else (low, proposal)


@subkernel
def draw_activity(exposures: Record, groups: Record) -> None:
    """Draw the overall share of active exposures, and each one's log odds."""
    for g in range(len(groups)):
        groups[g].on, groups[g].off = 0.0, groups[g].unlisted
    for j in range(len(exposures)):
        groups[exposures[j].group].on += exposures[j].active
        groups[exposures[j].group].off += not exposures[j].active
    overall = _draw_share(groups)
    for g in range(len(groups)):
        group = groups[g]
        if len(groups) == 1:
            group.on, group.off = overall, 1 - overall
        else:  # The odds of a beta variable are a ratio of gamma variables.
            group.on = np.random.standard_gamma(GROUP_STRENGTH * overall + group.on) + 1e-12
            group.off = np.random.standard_gamma(GROUP_STRENGTH * (1 - overall) + group.off)
    for j in range(len(exposures)):
        group = groups[exposures[j].group]
        exposures[j].log_odds = math.log(group.on / group.off)


@subkernel
def draw_slabs(target: Target, state: Record) -> None:
    """Draw each term's variance, which makes its t slab normal, and each kind's inclusion rate."""
    information, columns, terms, exposures, _, kinds = target
    for kind in range(len(kinds)):
        kinds[kind].on = kinds[kind].off = 0.0
    for index in range(len(terms)):
        term = terms[index]
        kinds[term.kind].on += term.included
        kinds[term.kind].off += eligible(term, exposures) & (not term.included)
        term.slab_variance = 0.0  # Most are never needed, so the moves draw it.
    place = 0
    for i in range(state.count):
        term, squares = terms[state.terms[i]], SLAB_DF * state.typical
        for _ in range(term.first, term.stop):
            squares += state.coefficients[place] * state.coefficients[place]
            place += 1
        df = SLAB_DF + term.stop - term.first
        term.slab_variance = draw_variance(squares, df)
    state.size = 0
    for i in range(state.count):  # The factor depends on the variances.
        term = terms[state.terms[i]]
        append(information, columns, state, term)
        state.size += term.stop - term.first
    for kind in range(len(kinds)):
        if kind != LINEAR:
            _draw_share(kinds[kind : kind + 1])
