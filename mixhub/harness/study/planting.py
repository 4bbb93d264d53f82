"""Known effects planted in the user's own exposures and covariates."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from mixhub.harness.study.scenario import Simulation, Truth
from mixhub.harness.study.within_subject import plant_within_subjects

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, IntArray, Mask
    from mixhub.data.cohort_data import CohortData
    from mixhub.data.mixture import Rows

SHAPES = ("linear", "nonlinear", "interacting", "null")

_COVARIATE_SHARE = 0.1
# A threshold, a plateau and a hockey stick with a dip: all higher at high exposure.
_CURVES: tuple[Callable[[Array], Array], ...] = (
    lambda z: np.maximum(z, 0) * 1.7,
    lambda z: np.tanh(2 * z) * 1.25,
    lambda z: (z + 0.5) ** 2 / 1.7,
)


def blinded(data: CohortData, rng: np.random.Generator) -> CohortData:
    """Complete data whose outcomes are sorted, so that nothing ties one to its subject.

    The usual imputation learns from the outcome, so missing values are drawn here without it.
    """
    values = np.hstack([data.exposures, data.covariates])
    if np.isnan(values).any():
        try:
            from sklearn.impute import IterativeImputer
        except ImportError:  # Before scikit-learn 1.10, which warns of this import.
            from sklearn.experimental import enable_iterative_imputer  # noqa: F401
            from sklearn.impute import IterativeImputer

        seed = int(rng.integers(2**31))
        values = IterativeImputer(
            sample_posterior=True, max_iter=3, skip_complete=True, random_state=seed
        ).fit_transform(values)
    exposures, covariates = map(np.ascontiguousarray, np.hsplit(values, [data.exposures.shape[1]]))
    follow_up = None if data.time is None else data.follow_up
    times = data.time_at_risk if follow_up is None else follow_up
    order = np.lexsort([data.outcome, times])
    detached: dict[str, Any] = {
        "outcome": data.outcome[order],
        "time": None if follow_up is None else follow_up[order],
        "entry": None,
    }
    return attrs.evolve(
        data,
        **({} if data.outcome_kind.plants_in_place else detached),
        exposures=exposures,
        covariates=covariates,
        person_time=None if data.person_time is None else data.person_time[order],
        baseline_strata=None,
        percentiles=attrs.evolve(
            data.percentiles, values=exposures[data.representative], imputations=1, given=None
        ),
        preparation=attrs.evolve(data.preparation, pending=False),
    )


def plant(
    data: CohortData,
    rng: np.random.Generator,
    shape: str,
    effect_size: float,
    active: int,
    correlation: float = 0.0,
) -> Simulation:
    """A new outcome, distributed like the ``blinded`` one, from ``active`` random exposures.

    Beyond what the covariates explain, they account for ``effect_size`` of its variance, on the
    latent scale unless it is continuous. Two outcomes of one subject have this ``correlation``.
    """
    chosen = rng.choice(len(data.chemical_names), 0 if shape == "null" else active, replace=False)
    pairs = list(itertools.pairwise(range(len(chosen)))) if shape == "interacting" else []
    summed = np.zeros((len(data.exposure_names), len(chosen)))
    for k, chemical in enumerate(chosen):
        summed[_planted_run(data.chemical_codes == chemical, rng), k] = 1
    totals = data.exposures @ summed
    centre, spread = totals.mean(axis=0), totals.std(axis=0)

    def effect(rows: Rows) -> Array:
        z = (rows.exposures @ summed - centre) / spread
        bounded = z.clip(-3, 3)  # Or a few outliers would carry a whole square or product.
        if shape == "nonlinear":
            return sum(curve(x) for curve, x in zip(itertools.cycle(_CURVES), bounded.T))  # type: ignore[return-value]
        return z.sum(axis=1) + sum(bounded[:, a] * bounded[:, b] for a, b in pairs)

    noise = data.outcome_kind.noise_variance(data)
    slopes = rng.standard_normal(data.covariates.shape[1]) / _nonzero(data.covariates.std(axis=0))
    slopes *= np.sqrt(_odds(_COVARIATE_SHARE) * noise) / _nonzero((data.covariates @ slopes).std())
    adjusting, raw = np.column_stack([np.ones(len(data)), data.covariates]), effect(data)
    unexplained = raw - adjusting @ np.linalg.lstsq(adjusting, raw)[0]
    size = np.sqrt(_odds(effect_size) * noise) / _nonzero(unexplained.std())

    def predictor(rows: Rows) -> Array:
        return size * effect(rows) + rows.covariates @ slopes

    fields, known = plant_within_subjects(data, predictor, correlation, rng)
    names = [data.chemical_names[j] for j in chosen]
    truth = Truth(exposures=names, pairs=[(names[a], names[b]) for a, b in pairs], **known)
    return Simulation(attrs.evolve(data, **fields), truth)


def _planted_run(own: Mask, rng: np.random.Generator) -> IntArray:
    """The columns in which a chemical acts: a random run of a third of its ``own``."""
    columns = np.flatnonzero(own)
    if len(columns) == 1:
        return columns
    length = -(-len(columns) // 3)
    return columns[rng.integers(len(columns) - length + 1) :][:length]


def _odds(share: float) -> float:
    return share / (1 - share)


def _nonzero(spread: Any) -> Any:
    return np.where(spread > 1e-12, spread, 1)
