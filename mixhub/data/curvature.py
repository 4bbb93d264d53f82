"""Covariates that enter as straight lines and plainly are not.

What a line misses of a confounder, the exposures that go with it can take the credit for.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np

from mixhub.contract.errors import MixhubError
from mixhub.contract.records import Note
from mixhub.numerics import Linear, Spline, Terms, fit_basis, informative_rows
from mixhub.numerics.joint_test import joint_p_value
from mixhub.numerics.splines import KNOT_QUANTILES

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array
    from mixhub.data.mixture import MixtureData, Rows

_LEVEL = 0.001  # For all the covariates together: only what is plain should reach the opening.
_FEWEST_VALUES = 10
_ROWS_A_TERM = 5
_MOST_EXPOSURES = 100


@attrs.frozen(eq=False)
class _Bend:
    """What a natural spline in one covariate column adds to its line."""

    names: tuple[str, ...]
    column: int
    spline: Spline

    def __call__(self, rows: Rows) -> Array:
        return self.spline(rows.covariates[:, self.column])[:, 1:-1]


def curved_covariates(data: MixtureData) -> list[str]:
    """Those whose spline improves on their line, by a robust Wald test on the complete rows."""
    data = data.for_plugin()
    if np.isnan(data.exposures.sum() + data.covariates.sum()):
        data = data.take(~np.isnan(data.exposures.sum(axis=1) + data.covariates.sum(axis=1)))
    bends = {}
    for name, columns in data.covariate_columns.items():
        values = data.covariates[:, columns[0]] if len(columns) == 1 else np.empty(0)
        if len(np.unique(values)) >= _FEWEST_VALUES:
            knots = np.unique(np.quantile(values, KNOT_QUANTILES))
            if len(knots) > 2:
                bends[name] = _Bend((name,) * (len(knots) - 2), columns[0], Spline.natural(knots))
    terms = Terms(*bends.values())
    room = informative_rows(data) / _ROWS_A_TERM - len(terms.names) - len(data.covariate_names)
    if not bends or room < 0:
        return []
    if len(data.exposure_names) <= min(room, _MOST_EXPOSURES):
        terms = Terms(*bends.values(), Linear.of(data))
    try:
        model = fit_basis(terms, data, robust=True)
    except MixhubError:  # The methods will say why.
        return []
    return [
        name
        for name, (_, span) in zip(bends, terms.spans(), strict=False)
        if joint_p_value([model.wald(span, adjusted=False)]) < _LEVEL / len(bends)
    ]


def on_curvature(curved: list[str]) -> list[Note]:
    if not curved:
        return []
    text = (
        f"The outcome is plainly not a straight line in {', '.join(map(repr, curved))}, and an "
        "exposure can take the credit for what a line misses. To adjust for the curve, load the "
        f"data with splines={curved!r}."
    )
    return [Note(text, "caution")]
