"""One imputation by iterated random forests (Stekhoven and Bühlmann 2012)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

if TYPE_CHECKING:
    from collections.abc import Sequence

    from mixhub.contract.arrays import Array, Mask
    from mixhub.data.impute.chain import Column

TREES, ROUNDS = 50, 3


def forest_imputation(columns: Sequence[Column], training: Mask, rng: np.random.Generator) -> Array:
    """``[row, column]``. The outcome is no predictor: without noise, that would inflate effects."""
    values = np.column_stack([column.values for column in columns])
    missing = np.isnan(values)
    for j, column in enumerate(columns):
        observed = np.sort(values[column.donors(training), j])
        values[missing[:, j], j] = observed[len(observed) // 2]
    order = np.argsort(missing[training].sum(axis=0), kind="stable")
    for seeds in rng.integers(2**31, size=(ROUNDS if len(columns) > 1 else 0, len(columns))):
        for j in order[missing.any(axis=0)[order]]:
            others = np.hstack([c.expand(values[:, k]) for k, c in enumerate(columns) if k != j])
            discrete = columns[j].levels or np.isin(values[training, j], (0, 1)).all()
            forest = (RandomForestClassifier if discrete else RandomForestRegressor)(
                TREES,
                max_features="sqrt",
                min_samples_split=2 if discrete else 6,
                random_state=seeds[j],
            )
            seen = columns[j].donors(training)
            forest.fit(others[seen], values[seen, j])
            values[missing[:, j], j] = forest.predict(others[missing[:, j]])
    return values
