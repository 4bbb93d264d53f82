"""An outcome of ordered or unordered categories."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mixhub.contract.errors import MixhubError, first_few
from mixhub.data.files.table import recode
from mixhub.data.prepare.codes import require_no_codes

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array
    from mixhub.data.files.table import Table
    from mixhub.data.options import Options
    from mixhub.outcomes.categorical import Categorical


def is_ordered(table: Table, name: str) -> bool:
    """Whether the column is an ordered Categorical, as R's ordered factors become."""
    return bool(getattr(table.dtypes[table.position(name)], "ordered", False))


def read_categories(
    table: Table, name: str, kind: Categorical, options: Options
) -> tuple[Array, tuple[str, ...]]:
    """Each row's position among the categories, or NaN; and their names."""
    if numeric := table.column(name).dtype.kind in "biuf":
        require_no_codes(table, name, table.numbers(name), options)
    codes, levels = table.categories(name, named=True)
    if len(levels) > kind.most_categories:
        raise MixhubError(
            f"{name!r} has {len(levels):,} levels, and the limit for kind={kind.name!r} is "
            f"{kind.most_categories}. Merge some, or use kind='continuous'."
        )
    if not kind.ordered or numeric or is_ordered(table, name):
        return codes, tuple(levels)
    numbers = pd.to_numeric(pd.Series(levels), errors="coerce").to_numpy(float)
    if np.isnan(numbers).any():
        shown = first_few(map(repr, levels), 6)
        raise MixhubError(
            f"{name!r} has the levels {shown}, whose order is not known. Make it an ordered "
            "Categorical, or code it as numbers and name them in level_labels=."
        )
    order = numbers.argsort()
    return recode(codes, order.argsort()), tuple(levels[k] for k in order)
