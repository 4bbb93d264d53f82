"""The designs of the GFLM paper: effects on quartile scores, planted in any exposure matrix."""

import functools
from typing import Any

import numpy as np
import pandas as pd

import mixhub as mh
from mixhub.numerics import LINKS, Array, QuantileScores
from mixhub_scenarios import exposures as source


@functools.cache
def _stand_in() -> pd.DataFrame:
    """37 exposures with about the spread of correlations of the paper's nutrients."""
    correlation = source.block_correlation([10, 9, 9, 9], [0.75, 0.6, 0.5, 0.4], 0.3)
    matrix = source.correlated_normal(np.random.default_rng(0), 6000, correlation)
    return pd.DataFrame(matrix, columns=source.numbered(37))


def simulate(
    rng: np.random.Generator,
    *,
    n: int = 1500,
    test: int = 0,
    positive: float = 0.0,
    negative: float = 0.0,
    causal: float = 0.25,
    kind: str = "continuous",
    pool: Any = None,
) -> mh.Simulation:
    """``positive`` and ``negative`` are the total effects of a quartile in each direction, each
    spread evenly over a random share ``causal`` of the exposures in ``pool``."""
    source.require_rows(n, test)
    for name, share in ("positive", positive), ("negative", negative), ("causal", causal):
        source.require_share(name, share, 0.5 if name == "causal" and negative else 1)
    source.require_among("kind", kind, "continuous", "binary")
    real = _stand_in() if pool is None else source.real_exposures(pool, 2)
    names, rows = list(real), n + test
    count = max(int(causal * len(names)), 1)
    effects, order = np.zeros(len(names)), rng.permutation(len(names))
    effects[order[:count]], effects[order[count : 2 * count]] = positive / count, -negative / count
    table = pd.DataFrame(source.drawn_from(rng, real.to_numpy(), rows), columns=names).assign(
        z1=rng.standard_normal(rows),
        z2=rng.binomial(1, 0.5, rows),
        outcome=rng.standard_normal(rows),
    )
    columns: dict[str, Any] = {"outcome": "outcome", "exposures": names, "covariates": ["z1", "z2"]}
    noise = mh.load(table, **columns)
    scores = QuantileScores.of(noise, 4)

    def mean(at: mh.Rows) -> Array:
        adjusting = at.covariates.sum(axis=1) * (1 - positive - negative) / 2
        linear = np.log(0.25) + adjusting + scores(at) @ effects
        return LINKS[mh.outcome_kind(kind).link].inverse(linear)

    outcome = mean(noise) + noise.outcome if kind == "continuous" else rng.binomial(1, mean(noise))
    truth = mh.Truth(
        exposures={name: float(np.sign(x)) for name, x in zip(names, effects, strict=True) if x},
        pairs=[],
        mean=mean,
        parameters=dict.fromkeys(["total", "psi"], positive - negative),
    )
    return mh.Simulation(mh.load(table.assign(outcome=outcome), **columns), truth, test=test)


def scenarios() -> list[mh.Scenario]:
    designs: dict[str, Any] = {
        "null": ("No exposure acts", {}),
        "one-direction": ("Some exposures raise the outcome", {"positive": 0.25}),
        "two-direction": ("Some raise it and some lower it", {"positive": 0.25, "negative": 0.25}),
    }
    return [
        mh.Scenario(
            f"gflm/{name}",
            functools.partial(simulate, **parameters),
            description=description,
            citation="Generalized Functional Linear Models: Efficient Modeling for "
            "High-dimensional Correlated Mixture Exposures",
        )
        for name, (description, parameters) in designs.items()
    ]
