"""Bayesian kernel machine regression (Bobb et al. 2015), from prepared data to a fitted model.

    y_i = h(z_i) + x_i' beta + b_cluster(i) + e_i,    e_i ~ Normal(0, sigma^2)
    cov(h(z), h(z')) = sigma^2 lambda exp(-sum_m r_m (z_m - z'_m)^2)

A binary outcome is the sign of ``y_i``, with ``sigma = 1``. An excluded exposure has ``r_m = 0``.
`_prior` has the priors, `_marginal` integrates out all that is Gaussian, and `_chain` samples the
rest.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub import MixhubError
from mixhub.numerics import debiased_members, require_at_most, watched_profiles

from ._coding import KernelInputs, LinearPart
from ._design import KernelDesign
from ._figures import along_values
from ._model import BkmrModel
from ._prior import Space
from ._sampler import sample

if TYPE_CHECKING:
    from mixhub import Context, MixtureData

    from . import BkmrConfig

MAX_INPUTS = 300
MAX_EXACT_POINTS = 3000
WATCHED_ROWS = 64  # A rough run is judged by its predictions, at this many random rows.

# A probit model with flat priors has no posterior if a category has no cases. These normal priors,
# for the intercept and for covariates of unit variance, are otherwise as good as flat.
INTERCEPT_DEVIATION, COEFFICIENT_DEVIATION = 100.0, 10.0


def fit_bkmr(data: MixtureData, config: BkmrConfig, context: Context) -> BkmrModel:
    # A fixed order of rows gives each the same random numbers, however the file was sorted.
    keys = [data.outcome, *data.covariates.T, *data.exposures.T[:3]]
    data = data.take(np.lexsort(keys))
    probit = data.kind == "binary"
    inputs, linear = KernelInputs.of(data, config), LinearPart.of(data, probit=probit)
    require_at_most(len(inputs.names), MAX_INPUTS, "columns in its kernel", "Use enet")
    values = inputs(data)
    precision = np.zeros(linear.adjustment.width)
    if probit:
        precision[0], precision[1:] = INTERCEPT_DEVIATION**-2, COEFFICIENT_DEVIATION**-2
    design = KernelDesign.from_rows(
        values,
        linear.adjustment(data),
        linear.outcome(data),
        probit=probit,
        clusters=data.unit if data.design.clustered else None,
        prior_precision=precision,
    )
    if config.exact and design.n_points > MAX_EXACT_POINTS:
        raise MixhubError(
            f"exact=True is limited to {MAX_EXACT_POINTS:,} distinct rows, and these data have "
            f"{design.n_points:,}. Leave it out: the low-rank form's error is checked as it runs."
        )
    deviation = np.sqrt(design.covariance.diagonal())
    space = Space(
        _groups(data, inputs, config.selection),
        design.covariance / np.outer(deviation, deviation),
        data.design.clustered,
    )
    profiles = inputs(watched_profiles(data))
    # A constant exposure is not in the kernel, and has no contrast.
    profiles = profiles.reshape(-1, 2, len(inputs.names))[np.append(0, 1 + inputs.exposures)]
    profiles = np.concatenate(profiles)
    if context.rough:
        rows = context.rng.integers(len(values), size=WATCHED_ROWS)
        profiles = np.vstack([profiles[:2], values[rows]])
    posterior, report = sample(design, space, np.ascontiguousarray(profiles.T), config, context)
    model = BkmrModel(
        "probit" if probit else "identity",
        posterior,
        report,
        inputs,
        linear,
        data.exposure_names,
        data.covariate_names,
        dict(data.groups),
        data.design.clustered,
        along_values(data),
    )
    if context.rough:
        return model
    variance = float(np.mean((linear.scale * posterior.deviation) ** 2))
    pairs = () if config.interaction_intervals else ("interaction", "reri", "single_interaction")
    return attrs.evolve(model, **debiased_members(model, data, variance, context.rng, pairs))


def _groups(data: MixtureData, inputs: KernelInputs, selection: str) -> list[list[int]]:
    """Sets of kernel inputs, of which at most one is included."""
    if selection == "none":
        return []
    place = {int(exposure): column for column, exposure in enumerate(inputs.exposures)}
    if selection == "componentwise":
        return [[column] for column in place.values()]
    if not data.groups:
        raise MixhubError(
            "selection='hierarchical' needs chemical groups. Give groups= when loading the data."
        )
    alone = np.flatnonzero(data.group_codes() < 0)
    groups = [*data.groups.values(), *alone[:, None].tolist()]
    columns = ([place[member] for member in members if member in place] for members in groups)
    return [members for members in columns if members]
