"""Decisions from inclusion draws."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from scipy import sparse

from mixhub import MixtureData, Note, selection, shown
from mixhub.numerics import Array, IntArray, Mask, control_fdr
from mixhub_spike_slab._dictionary import KINDS
from mixhub_spike_slab._posterior import Posterior, correlation

if TYPE_CHECKING:
    from mixhub_spike_slab import SpikeSlabConfig

SET_PROBABILITY = 0.95
# Exposures less correlated than this are separate findings, not stand-ins for one signal.
SET_CORRELATION = 0.5


def list_in_doubt(probability: Array, draws: float, fdr: float) -> bool:
    """Whether the Monte Carlo error of so many independent ``draws`` could change the list."""
    margin = np.sqrt(probability * (1 - probability) / draws)
    fewest, most = (control_fdr(probability + change, fdr) for change in (-margin, margin))
    return bool((fewest != most).any())


def signal_sets(included: Mask, correlations: Array) -> tuple[Array, Array]:
    """Disjoint sets that each hold an active exposure in 95% of ``included [draw, exposure]``.

    Each grows from its most probable member by the correlated exposure that covers most of the
    remaining draws. Returns ``[exposure]``: its set's number from 1 and probability, or NaN.
    """
    number, probability = np.full((2, included.shape[1]), np.nan)
    found = 0
    for seed in np.argsort(-included.mean(axis=0), kind="stable"):
        free = np.isnan(number) & (np.abs(correlations[seed]) >= SET_CORRELATION)
        if not free[seed]:
            continue
        members, covered = [seed], included[:, seed]
        while covered.mean() < SET_PROBABILITY:
            gain = np.where(free, included[~covered].sum(axis=0), 0)
            if not gain.any():
                break
            members.append(int(gain.argmax()))
            covered = covered | included[:, members[-1]]
        else:
            for member in members[::-1]:  # A later member may have made an earlier one needless.
                rest = [other for other in members if other != member]
                if included[:, rest].any(axis=1).mean() >= SET_PROBABILITY:
                    members = rest
            found += 1
            number[members], probability[members] = found, included[:, members].any(axis=1).mean()
    return number, probability


def select(
    posterior: Posterior, data: MixtureData, pairs: IntArray | None, config: SpikeSlabConfig
) -> xr.Dataset:
    active = posterior.active
    probability, count = active.mean(axis=0), active.shape[1]
    by_pair: list[Array] = []
    if pairs is not None:
        place = np.full((count + 1, count + 1), -1)
        place[tuple(pairs.T)] = np.arange(len(pairs))
        members = posterior.dictionary.members
        holds = place[members[:, [0, 0, 1]], members[:, [1, 2, 2]]]
        term, slot = np.nonzero(holds >= 0)
        within = sparse.csr_array(
            (np.ones(len(term)), (term, holds[term, slot])), (len(members), len(pairs))
        )
        pair_probability = (posterior.included @ within > 0).sum(axis=0) / len(active)
        by_pair = [control_fdr(pair_probability, config.fdr), pair_probability]
    lines = posterior.quadratic.information(count)
    everyone = len(data.exposure_names)
    number, certainty = signal_sets(active, correlation(lines))
    sets = posterior.spread(number, everyone, np.nan), posterior.spread(certainty, everyone, np.nan)
    probability = posterior.spread(probability, everyone)
    selected = control_fdr(probability, config.fdr)
    return selection(
        data, selected, probability, *by_pair, fdr=config.fdr, posterior=True, sets=sets
    )


def describe(posterior: Posterior, data: MixtureData) -> xr.Dataset:
    terms, membership = posterior.dictionary, posterior.dictionary.membership
    shapes = np.zeros((len(terms.exposures), len(KINDS)))
    for kind in np.unique(terms.kind):
        own = terms.kind == kind
        involved = posterior.included[:, own] @ sparse.csr_array(membership[:, own].T) > 0
        shapes[:, kind] = involved.sum(axis=0) / len(posterior.active)
    described = xr.Dataset(
        {
            "shape_probability": (
                ("exposure", "shape"),
                posterior.spread(shapes, len(data.exposure_names)),
            )
        },
        {"exposure": list(data.exposure_names), "shape": list(KINDS)},
    )
    if not data.groups:
        return described
    by_group = [
        posterior.active[:, np.isin(terms.exposures, members)].any(axis=1).mean()
        for members in data.groups.values()
    ]
    groups = xr.DataArray(by_group, {"group": list(data.groups)})
    caption = "The probability that at least one exposure in each group acts."
    return described.assign(group_probability=shown(groups, caption=caption))


def time_notes(description: xr.Dataset) -> tuple[str, ...]:
    probability = description["shape_probability"].sel(shape="time").to_series()
    if not (names := ", ".join(probability.index[probability > 0.5])):
        return ()
    text = (
        f"The effects of {names} more likely than not change with time, so a hazard ratio holds "
        "only at its own time. Give several times to see how."
    )
    return (Note(text, "caution"),)
