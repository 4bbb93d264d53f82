"""Exposure matrices to simulate from, and checks on the designs' parameters."""

import functools
import os
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import mixhub as mh
from mixhub.numerics import Array

MAX_ROWS = 5_000_000
LOGNORMAL_MEAN, LOGNORMAL_SD = np.exp(0.5), np.sqrt(np.exp(2) - np.exp(1))


def require_rows(n: object, test: object) -> None:
    for name, value, least in ("n", n, 20), ("test", test, 0):
        if not isinstance(value, Integral) or not least <= int(value) <= MAX_ROWS:
            raise mh.MixhubError(
                f"{name} must be a whole number from {least} to {MAX_ROWS:,}, not {value!r}."
            )


def require_share(name: str, value: object, most: float = 0.99) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= most:
        raise mh.MixhubError(f"{name} must be a number from 0 to {most}, not {value!r}.")


def require_among(name: str, value: object, *choices: str) -> None:
    if value not in choices:
        raise mh.MixhubError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def numbered(count: int) -> list[str]:
    """Names for exposures, from x1."""
    return [f"x{j + 1}" for j in range(count)]


def block_correlation(sizes: Sequence[int], within: Sequence[float], between: float) -> Array:
    block = np.repeat(np.arange(len(sizes)), sizes)
    correlation = np.where(block[:, None] == block, np.asarray(within)[block], between)
    np.fill_diagonal(correlation, 1)
    return correlation


def correlated_normal(rng: np.random.Generator, rows: int, correlation: Array) -> Array:
    return rng.standard_normal((rows, len(correlation))) @ np.linalg.cholesky(correlation).T


def _normal_percentiles(exposures: int, levels: Array) -> Array:
    return np.outer(special.ndtri(levels), np.ones(exposures))


def normal_percentiles(exposures: int) -> Any:
    return functools.partial(_normal_percentiles, exposures)


def real_exposures(pool: Any, least: int) -> pd.DataFrame:
    """The complete rows of a user's exposures: loaded data, a DataFrame, an array or a file."""
    if isinstance(pool, mh.MixtureData):
        pool = pd.DataFrame(pool.exposures, columns=pool.exposure_names)
    try:
        table = mh.read(pool) if isinstance(pool, str | os.PathLike) else pd.DataFrame(pool)
        table = table.astype(float).dropna().rename(columns=str)
    except (TypeError, ValueError) as error:
        raise mh.MixhubError(
            f"pool must hold numeric exposures and nothing else: {error}"
        ) from error
    if table.shape[1] < least or len(table) < 20:
        raise mh.MixhubError(f"pool needs at least {least} exposures and 20 complete rows.")
    return table


def drawn_from(rng: np.random.Generator, pool: Array, rows: int) -> Array:
    """Rows of the pool, each used once before any is used again."""
    rounds = [rng.permutation(len(pool)) for _ in range(-(-rows // len(pool)))]
    return pool[np.concatenate(rounds)[:rows]]
