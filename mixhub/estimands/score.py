"""Risk scores."""

import numpy as np

from mixhub.contract.arrays import Array
from mixhub.contract.model import Model
from mixhub.data.mixture import MixtureData, Rows


def default_score(model: Model, data: MixtureData, rows: Rows, part: str = "total") -> Array:
    """The model's prediction; or, for ``part="exposures"``, its change from median exposures
    with the covariates held typical."""
    if part == "total":
        return model.predict(rows)
    predicted = model.predict(data.typical_rows(np.vstack([rows.exposures, data.percentiles(0.5)])))
    return predicted[:-1] - predicted[-1]
