"""The parameters that papers quote for a method, on the scale that they quote them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mixhub.contract.records import Scale
from mixhub.estimands.gate import LARGEST_RATIO, is_beyond
from mixhub.numerics.quantile_scores import QuantileScores

if TYPE_CHECKING:
    import xarray as xr

    from mixhub.fitting.fitted import Fitted


def scale_marks(scale: Scale, description: str) -> dict[str, Any]:
    """The attributes by which a report shows an estimate on a scale of its own."""
    marked = {"shown_as": "estimate", "caption": description, "scale": scale.name}
    return marked | {
        "scale_label": scale.label,
        "null": scale.null,
        "is_ratio": int(scale.is_ratio),
    }


def _on_ties(fitted: Fitted) -> str:
    if not fitted.contrasts_ranks:
        return ""
    fewer = QuantileScores.of(fitted.data, fitted.record.quantile_groups).collapsed
    counts = " or ".join(map(str, sorted({*fewer.values()})))
    return f", where ties leave {len(fewer)} of the exposures only {counts} groups" if fewer else ""


def customary(fitted: Fitted, summary: xr.Dataset) -> dict[str, Any]:
    """``customary [term, stat]``: rows of the pooled ``summary``, from the model with limits."""
    named = fitted.record.customary
    if named is None or "parameters" not in summary:
        return {}
    table = summary.variables["refitted" if "refitted" in summary else "parameters"]
    link = named.link or fitted.record.link
    scale = fitted.data.outcome_kind.scale_on(link, fitted.data)
    scale = scale or Scale(link, 0.0, False, f"difference on the {link} scale")
    quoted = summary.get_index("term").isin(named.terms)
    values = np.where(quoted[:, None], table.transpose("term", "stat").values, np.nan)
    if scale.is_ratio:
        on_scale = summary.get_index("stat").isin(["estimate", "lower", "upper"])
        values[:, on_scale] = np.exp(values[:, on_scale])
        if fitted.data.outcome_kind.can_separate:  # The gate that effects pass.
            estimate, lower, upper = values[:, on_scale].T
            vacuous = is_beyond(upper / lower, LARGEST_RATIO**2)
            values[np.ix_(vacuous, summary.get_index("stat") != "estimate")] = np.nan
            values[is_beyond(estimate)] = np.nan
    marks = scale_marks(scale, named.description + _on_ties(fitted)) | {"customary": 1}
    return {"customary": (("term", "stat"), values, marks)}
