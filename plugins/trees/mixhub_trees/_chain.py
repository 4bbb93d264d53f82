"""One Markov chain over sums of trees, on plain arrays."""

import numpy as np
from scipy import special

from mixhub.numerics import Array

from ._draws import Draws
from ._leaves import redraw_precision, rescale
from ._likelihoods import OutcomeModel
from ._moves import LEAF, MAX_DEPTH, N_NODES, Prior, Trees, flatten, sweep
from ._rows import Bytes, Singles, SortedBins

# Dirichlet parameters this large make every column equally likely, whatever the other trees use.
UNIFORM = 1e9
_PROPOSALS = 800  # In a sweep.
_ROWS_PER_SLIDE = 1000
_SWEEPS_FOLLOWED = 25


def choose_cuts(values: Array, limit: int, spacing: str) -> Array:
    """At most ``limit`` cut points: evenly spaced, or between distinct values at quantiles.

    The "normal" quantiles are even in normal scores. Plain ones put half the cuts between the
    quartiles, which makes the prior roughest just where contrasts are read and stiff in the tails;
    even cuts leave few in the bulk of a skewed column.
    """
    distinct = np.unique(values)
    between = distinct[:-1] / 2 + distinct[1:] / 2
    shares = np.arange(1, limit + 1) / (limit + 1)
    if spacing == "even":
        return distinct[0] + shares * (distinct[-1] - distinct[0])
    if between.size <= limit:
        return between
    if spacing == "normal":
        shares = special.ndtr((1 - 2 * shares) * special.ndtri(1 / len(values)))
    below = np.searchsorted(distinct, np.quantile(values, shares, method="lower"))
    return between[np.unique(np.minimum(below, between.size - 1))]


def bin_columns(columns: Array, cuts: list[Array]) -> Bytes:
    """[column, row]: how many cut points lie below each value of ``columns`` [row, column]."""
    bins = np.empty(columns.shape[::-1], np.uint8)
    for j, points in enumerate(cuts):
        bins[j] = np.searchsorted(points, columns[:, j])
    return bins


def depth_prior(base: float, power: float) -> tuple[Array, Array]:
    """[node]: the log prior probabilities that it splits and that it does not."""
    depth = np.log2(np.maximum(np.arange(N_NODES), 1)).astype(int)
    split = base / (1.0 + depth) ** power
    return np.log(split), np.where(depth < MAX_DEPTH, np.log1p(-split), 0.0)


class TreeChain:
    """Starts from bare roots, and discards ``burn_in`` sweeps. The leaves' precision starts at the
    prior's, and is learned if it may rise to a ``tightest`` one, perhaps with moves that also
    ``stretch`` the leaves."""

    def __init__(
        self,
        likelihood: OutcomeModel,
        columns: SortedBins,
        prior: Prior,
        rng: np.random.Generator,
        *,
        n_trees: int,
        burn_in: int,
        tightest: float = 0.0,
        stretch: bool = False,
    ) -> None:
        self.likelihood, self.columns, self.rng = likelihood, columns, rng
        n_columns, n_rows = columns.bins.shape
        self.bounds = prior.rate, tightest
        self.stretch, self.fit, self.sweeps = stretch and prior.rate < tightest, np.zeros(n_rows), 0
        self.trees = Trees(
            rule=np.full((n_trees, N_NODES), LEAF, np.int64),
            value=np.zeros((n_trees, N_NODES)),
            uses=np.zeros(n_columns),
        )
        # With many rows, taking a tree out of the fit and back costs more than a proposal.
        # Many trees make enough proposals between them, and few rows pin no cut in its place.
        self.moves = min(1 + n_rows // 400, 3, max(_PROPOSALS // n_trees, 1))
        self.slides = min(n_rows // _ROWS_PER_SLIDE, 2)
        # A sparse prior at the start would lock in whichever columns happened to be tried first.
        self.prior = prior._replace(concentration=np.full(n_columns, UNIFORM))
        for step in range(burn_in):
            if step == burn_in // 4:
                self.prior = self.prior._replace(concentration=prior.concentration)
            self._sweep(tuning=True)

    def run(self, n_draws: int, thin: int) -> Draws:
        """Go on from where the chain stands, keeping every ``thin``-th sweep."""
        kept = []
        for _ in range(n_draws):
            for _ in range(thin):
                self._sweep(tuning=False)
            kept.append(_record(self.trees, self.columns, self.likelihood))
        return Draws.join(kept)

    def _sweep(self, *, tuning: bool) -> None:
        likelihood, rng = self.likelihood, self.rng
        likelihood.update(rng, tuning)
        before = likelihood.state.copy()
        rows = likelihood.state, likelihood.state_weight, likelihood.mass
        sweep(self.trees, self.prior, self.columns, *rows, self.moves, self.slides, rng)
        if self.bounds[0] < self.bounds[1]:
            self.prior = redraw_precision(self.prior, self.trees, self.bounds, rng)
        if self.stretch:
            self._follow_fit(before)
            self.prior = rescale(self.prior, self.trees, self.fit, likelihood, self.bounds, rng)

    def _follow_fit(self, before: Singles) -> None:
        """Bring the sum of trees up to date after a sweep from the state ``before``. Stretching
        multiplies its rounding error, so now and then it is taken afresh from the trees."""
        likelihood = self.likelihood
        self.sweeps += 1
        if self.sweeps % _SWEEPS_FOLLOWED:
            self.fit += likelihood.added_since(before)
        else:
            no_lines = np.zeros((len(self.fit), likelihood.coefficients.size))
            draw = _record(self.trees, self.columns, likelihood).mean(self.columns.bins, no_lines)
            self.fit = (draw - likelihood.centre) / likelihood.scale


def _record(trees: Trees, columns: SortedBins, likelihood: OutcomeModel) -> Draws:
    counts = trees.uses.astype(np.int64)
    splits, jumps = np.empty((counts.sum(), 3), np.uint16), np.empty(counts.sum())
    constant, scale = flatten(trees, columns, splits, jumps), likelihood.scale
    return Draws(
        splits=splits,
        jumps=scale * jumps,
        counts=counts[None],
        constant=np.array([likelihood.centre + scale * constant]),
        coefficients=scale * likelihood.coefficients[None],
        residual_sd=np.array([scale * likelihood.variance**0.5]),
    )
