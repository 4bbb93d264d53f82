"""The 32 settings of Hao et al. (2025): five of 20 or 40 exposures act, in four ways."""

import functools
import itertools
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import mixhub as mh
from mixhub.numerics import Array
from mixhub_scenarios import exposures as source

CONTINUOUS = ("LM", "LMI", "NM", "NMI")
BINARY = ("Logit", "LogitI", "Nlogit", "NlogitI")

# The intercept, and the multiples of the main effects and of the products. The paper gives none;
# these match its prevalences and its elastic net's results at R squared 0.2.
_LOGIT = {
    "Logit": (-2.5, 0.5, 0.0),
    "LogitI": (-2.46, 0.3, 0.1),
    "Nlogit": (-4.24, 0.34, 0.0),
    "NlogitI": (-4.35, 0.28, 0.28),
}


def signal(setting: str, active: Array) -> Array:
    """The paper's mean function of the five ``active [row, 5]``; for binary, the log odds."""
    x1, x2, x3, x4, x5 = active.T
    main = active.sum(axis=1)
    if setting.startswith("N"):
        main = np.maximum(x1, 0) + np.exp(x2) + np.abs(x3) + x4**2 + (x5 + 1) ** 2
        active = active * np.column_stack([x1 > 0, x2 < 0, x3 > 0.5, x4 > 0, x5 < 0.5])
    products = (active.sum(axis=1) ** 2 - (active**2).sum(axis=1)) / 2
    intercept, mains, pairs = _LOGIT.get(setting, (0.0, 1.0, float(setting.endswith("I"))))
    return intercept + mains * main + pairs * products


def _calibrate(setting: str, r_squared: float, values: Array) -> tuple[float, float, float]:
    """A shift and a multiple of the signal ``values``, and the noise's standard deviation."""
    if setting in CONTINUOUS:
        noise = np.sqrt(values.var() * (1 - r_squared) / r_squared) if r_squared else 1.0
        return 0.0, float(r_squared > 0), noise
    if r_squared == 0.2:
        return 0.0, 1.0, 0.0
    # The prevalence is kept, and the risk's variance made proportional to R squared.
    risk = special.expit(values)

    def shift(multiple: float) -> float:
        gap = lambda a: special.expit(a + multiple * values).mean() - risk.mean()  # noqa: E731
        return optimize.brentq(gap, -200, 200, xtol=1e-6)

    def excess(multiple: float) -> float:
        return (
            special.expit(shift(multiple) + multiple * values).var() - risk.var() * r_squared / 0.2
        )

    multiple = optimize.brentq(excess, 0, 30, xtol=1e-4) if r_squared else 0.0
    return shift(multiple), multiple, 0.0


@functools.cache
def _calibrated(setting: str, r_squared: float) -> tuple[float, float, float]:
    correlation = source.block_correlation([2, 2, 1], [0.6] * 3, 0.1)
    active = source.correlated_normal(np.random.default_rng(0), 400_000, correlation)
    return _calibrate(setting, r_squared, signal(setting, active))


def simulate(
    setting: str,
    rng: np.random.Generator,
    *,
    n: int = 500,
    test: int = 500,
    p: int = 20,
    r_squared: float = 0.2,
    errors: str = "normal",
    pool: Any = None,
) -> mh.Simulation:
    """``errors="skewed"`` makes the noise log-normal, and ``"unequal"`` makes it grow with the
    mean. With a ``pool`` of real exposures, five of them chosen at random act, standardised."""
    source.require_rows(n, test)
    source.require_share("r_squared", r_squared, 0.99 if setting in CONTINUOUS else 0.5)
    source.require_among("errors", errors, "normal", "skewed", "unequal")
    groups, rows = None, n + test
    if pool is None:
        if p not in range(6, 5001):
            raise mh.MixhubError(f"p must be a whole number from 6 to 5,000, not {p!r}.")
        outer = round(0.35 * p)
        sizes, names = [outer, p - 2 * outer, outer], source.numbered(p)
        matrix = source.correlated_normal(
            rng, rows, source.block_correlation(sizes, [0.6] * 3, 0.1)
        )
        active, percentiles = [0, 1, outer, outer + 1, p - outer], source.normal_percentiles(p)
        groups = {"A": names[:outer], "B": names[outer:-outer], "C": names[-outer:]}
        shift, multiple, noise = _calibrated(setting, r_squared)
    else:
        real = source.real_exposures(pool, 5)
        names, scaled = list(real), ((real - real.mean()) / real.std()).to_numpy()
        matrix, active = (
            source.drawn_from(rng, scaled, rows),
            rng.permutation(len(names))[:5].tolist(),
        )
        percentiles = functools.partial(np.quantile, scaled, axis=0)
        shift, multiple, noise = _calibrate(setting, r_squared, signal(setting, scaled[:, active]))

    def mean(at: mh.Rows) -> Array:
        linear = shift + multiple * signal(setting, at.exposures[:, active])
        return linear if setting in CONTINUOUS else special.expit(linear)

    expected = mean(mh.Rows(exposures=matrix, covariates=matrix[:, :0]))
    residual = rng.standard_normal(rows)
    if errors == "skewed":
        residual = (np.exp(residual) - source.LOGNORMAL_MEAN) / source.LOGNORMAL_SD
    if errors == "unequal":
        spread = np.exp(0.4 * special.ndtri(stats.rankdata(expected) / (rows + 1)))
        residual *= spread / np.sqrt(np.mean(spread**2))
    outcome = expected + noise * residual if setting in CONTINUOUS else rng.binomial(1, expected)
    table = pd.DataFrame(matrix, columns=names).assign(outcome=outcome)
    acting = [names[j] for j in active] if r_squared else []
    truth = mh.Truth(
        exposures=acting,
        pairs=list(itertools.combinations(acting, 2)) if setting.endswith("I") else [],
        mean=mean,
        percentiles=percentiles,
    )
    data = mh.load(table, outcome="outcome", exposures=names, groups=groups)
    return mh.Simulation(data, truth, test=test)


def scenarios() -> list[mh.Scenario]:
    shapes = ["linear", "linear with products", "nonlinear", "nonlinear with interactions"] * 2
    large, weak = {"n": 1000, "test": 1000, "p": 40}, {"r_squared": 0.1}
    variants: dict[str, Any] = {"": {}, "/weak": weak, "/large": large, "/large-weak": large | weak}
    return [
        mh.Scenario(
            f"roadmap/{setting}{suffix}",
            functools.partial(simulate, setting, **parameters),
            population={"n": 100_000},
            description=f"{'Binary' if setting in BINARY else 'Continuous'} outcome, {shape}",
            citation="Hao et al. 2025",
        )
        for suffix, parameters in variants.items()
        for setting, shape in zip(CONTINUOUS + BINARY, shapes, strict=True)
    ]
