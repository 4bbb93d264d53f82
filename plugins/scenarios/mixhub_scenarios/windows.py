"""Weekly exposures that act in known windows."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
import pandas as pd

import mixhub as mh
from mixhub.numerics import LINKS, Array
from mixhub_scenarios.exposures import numbered, require_among, require_rows, require_share

# Each piece is a chemical, a form, the shares of the time at which it starts and ends, and the
# sum of its slopes.
Piece = tuple[int, str, float, float, float]
SHAPES: dict[str, list[Piece]] = {
    "null": [],
    "box_and_dip": [(0, "box", 0.27, 0.49, 1.2), (1, "bell", 0.62, 0.92, -0.7)],
    "short": [(0, "box", 0.5, 0.58, 0.8)],
    "broad": [(0, "bell", 0.1, 0.8, 1.0), (2, "box", 0.6, 1.0, 0.7)],
    "weak": [(0, "box", 0.3, 0.5, 0.4), (1, "bell", 0.5, 0.9, 0.4)],
    "opposed": [(0, "box", 0.05, 0.3, 0.9), (0, "box", 0.68, 0.92, -0.9)],
    "decay": [(1, "decay", 0.0, 0.4, 1.1), (2, "triangle", 0.45, 0.75, -0.8)],
    "steps": [(0, "box", 0.35, 0.75, 0.7), (0, "box", 0.55, 0.75, 0.6), (1, "box", 0.86, 1.0, 0.6)],
    "shared": [(j, "triangle", 0.3, 0.65, 0.6) for j in range(3)],
    "diffuse": [(0, "box", 0.0, 1.0, 0.35), (1, "box", 0.0, 1.0, 0.35), (2, "box", 0.1, 0.25, 0.9)],
}
_FORMS: dict[str, Callable[[Array], Array]] = {
    "box": np.ones_like,
    "bell": lambda along: (along * (1 - along)) ** 2,
    "triangle": lambda along: 0.5 - abs(along - 0.5),
    "decay": lambda along: 0.05**along,
}


def true_lags(shape: str, chemicals: int, windows: int) -> Array:
    """``[chemical, window]``."""
    lags = np.zeros((chemicals, windows))
    for chemical, form, start, end, total in SHAPES[shape]:
        first = min(round(start * windows), windows - 1)
        length = max(round(end * windows) - first, 1)
        values = _FORMS[form](np.arange(1, length + 1) / (length + 1))
        lags[chemical, first : first + length] += total * values / values.sum()
    return lags


def simulate(
    shape: str,
    rng: np.random.Generator,
    n: int = 500,
    test: int = 0,
    kind: str = "continuous",
    chemicals: int = 3,
    windows: int = 37,
    autocorrelation: float = 0.8,
    size: float = 1.0,
) -> mh.Simulation:
    """Exposures have a standard deviation of 0.5. A third of their variance is the person's, and
    the rest an autoregressive series; different chemicals correlate at 0.4."""
    require_rows(n, test)
    require_share("autocorrelation", autocorrelation)
    require_among("kind", kind, "continuous", "binary", "survival")
    if chemicals not in range(3, 51) or windows not in range(2, 401):
        raise mh.MixhubError("chemicals must be from 3 to 50, and windows from 2 to 400.")
    rows, steps = n + test, np.arange(windows)
    over_time = (1 + 2 * autocorrelation ** abs(steps - steps[:, None])) / 3
    series = rng.standard_normal((rows, chemicals + 1, windows)) @ np.linalg.cholesky(over_time).T
    exposures = 0.5 * (0.6**0.5 * series[:, 1:] + 0.4**0.5 * series[:, :1]).reshape(rows, -1)
    confounder = 0.6 * series[:, 0].mean(axis=1) + 0.9 * rng.standard_normal(rows)
    lags = size * true_lags(shape, chemicals, windows)

    def predictor(exposures: Array, confounder: Array) -> Array:
        return exposures @ lags.ravel() + 0.3 * confounder

    def eta(rows: mh.Rows) -> Array:
        return predictor(rows.exposures, rows.covariates[:, 0])

    names = numbered(chemicals)
    columns = {name: [f"{name}_w{week + 1}" for week in steps] for name in names}
    outcome = mh.outcome_kind(kind).draw(predictor(exposures, confounder), rng)
    table = pd.DataFrame(exposures, columns=np.ravel(list(columns.values())))
    table = table.assign(confounder=confounder, **outcome)
    roles: dict = {role: role for role in outcome}
    data = mh.load(table, windows=columns, covariates="confounder", **roles)
    truth = mh.Truth(
        exposures=[name for name, own in zip(names, lags, strict=True) if own.any()],
        mean=lambda rows: LINKS[mh.outcome_kind(kind).link].inverse(eta(rows)),
        survival=lambda rows, times: np.exp(-np.outer(np.exp(eta(rows)), times)),
    )
    return mh.Simulation(data, truth, test=test)


def scenarios() -> list[mh.Scenario]:
    return [
        mh.Scenario(
            f"windows/{shape}",
            functools.partial(simulate, shape),
            description=f"Weekly exposures with known windows: {shape.replace('_', ' ')}",
        )
        for shape in SHAPES
    ]
