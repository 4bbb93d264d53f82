"""Where the methods of a comparison agree."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from mixhub.contract.arrays import Array
from mixhub.contract.records import SCALES
from mixhub.estimands.intervals import STATS


def consensus(result: Mapping[str, xr.Variable], scale: str) -> dict[str, xr.Variable]:
    """By exposure, and by pair where any method selects pairs:

    ``consensus`` is the share of selecting families that select it, ``consensus_frequency`` their
    mean selection frequency over splits, and ``consensus_rank`` its mean rank in importance, 1
    being the most important. ``consensus_positive`` is the share whose own effect for it is an
    increase on the usual ``scale``, among those that give it any.

    A family's methods share one vote, since five variants of the lasso are not five opinions.
    """
    found, of = {}, {name: each.values for name, each in result.items()}
    # A screened method repeats its screen's vote.
    voting = of["screen"] == ""
    if np.isnan(of["selected"][voting]).all():
        voting[:] = True
    family = np.where(of["family"] == "", of["method_name"], of["family"])
    families = [voting & (family == each) for each in np.unique(family[voting])]

    for prefix, dim, effect in ("", "exposure", "single"), ("pair_", "pair", "interaction"):
        if f"{prefix}selected" not in of:
            continue
        importance = pd.DataFrame(np.abs(of[f"{prefix}importance"]))
        votes = {
            "": of[f"{prefix}selected"],
            "_frequency": of[f"{prefix}selection_frequency"],
            "_rank": importance.rank(axis=1, ascending=False).to_numpy(),
        }
        if effect in of:
            usual = of[effect].reshape(*importance.shape, -1, of[effect].shape[-1])[:, :, 0]
            shrunken, estimate = (usual[..., STATS.index(k)] for k in ("shrunken", "estimate"))
            change = np.where(np.isnan(shrunken), estimate, shrunken) - SCALES[scale].null
            counted = (np.abs(change) > 0) & (of["target"] == "mean")[:, None]
            votes["_positive"] = np.where(counted, change > 0, np.nan)
        for ending, values in votes.items():
            shares = mean_of_known(np.array([mean_of_known(values[each]) for each in families]))
            found[f"{prefix}consensus{ending}"] = xr.Variable(dim, shares, {"voters": "families"})
    return found


def mean_of_known(values: Array, axis: int = 0) -> Array:
    """As ``nanmean``, which warns where there is none."""
    count = np.count_nonzero(~np.isnan(values), axis=axis)
    return np.nansum(values, axis=axis) / np.where(count > 0, count, np.nan)
