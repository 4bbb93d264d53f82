"""What the sampler reads, and what it keeps of the current model.

These are NumPy records because a kernel passes one as a single address. As separate arrays they
take twice as long to compile, and are counted in and out of every call.
"""

from typing import Any, NamedTuple

import numpy as np

from mixhub.numerics import Array, IntArray

MAX_COLUMNS = 300  # A multiple of four, for ``append``.
SLAB_DF = 4.0

Record = Any  # One of the types below, or an array of them.

# The chain works in each coefficient times its ``scale``, whose information is the unscaled one.
# The diagonal is repeated here so that what a candidate needs is in one line of the cache.
COLUMN = np.dtype([(name, float) for name in ("scale", "diagonal", "score")])
# Its columns are from ``first`` to ``stop``, and its exposures are padded with -1.
TERM = np.dtype(
    [
        ("first", int),
        ("stop", int),
        ("kind", int),
        ("members", int, 3),
        ("slab_variance", float),
        ("included", bool),
    ],
    align=True,
)
# Its terms are ``Target.own[first:stop]``.
EXPOSURE = np.dtype(
    [("first", int), ("stop", int), ("group", int), ("log_odds", float), ("active", bool)],
    align=True,
)
# For a group of exposures or a kind of term: how many are in and out of the model, how many are
# out because they are not candidates, and the share that are in a priori, with its limit.
TALLY = np.dtype([(name, float) for name in ("on", "off", "unlisted", "share", "most")])
# The ``count`` included terms and their ``size`` columns in order, the Cholesky factor of their
# posterior precision, the solved right-hand side, and a draw of their coefficients.
SUBMODEL = np.dtype(
    [
        ("count", int),
        ("size", int),
        ("terms", int, MAX_COLUMNS),
        ("columns", np.uint64, MAX_COLUMNS),  # Unsigned, which spares a check at every use.
        ("factor", float, (MAX_COLUMNS, MAX_COLUMNS)),
        ("solved", float, MAX_COLUMNS),
        ("coefficients", float, MAX_COLUMNS),
        ("rotations", float, (2, MAX_COLUMNS)),
        ("typical", float),  # the slab's squared scale
    ]
)


class Target(NamedTuple):
    """A quadratic log likelihood in the terms' coefficients, and their layout."""

    information: Array
    columns: Record
    terms: Record
    exposures: Record
    own: IntArray
    kinds: Record
