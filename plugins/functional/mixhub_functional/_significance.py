"""Tests that the whole effect curve is zero."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np
from scipy import special

from mixhub.numerics import CentredDesign, Terms, newton, profile_out, root, solve

from ._basis import association, standardised
from ._quadratic_forms import mixture_tail, ratio_tail

if TYPE_CHECKING:
    from mixhub import MixtureData
    from mixhub.numerics import Array, Likelihood

TESTS = ("likelihood_ratio", "global")
_CELLS_AT_ONCE = 2_000_000


@attrs.frozen(eq=False)
class Null:
    """The model of the covariates alone. If ``robust``, tests rest on a sandwich."""

    data: MixtureData
    loss: Likelihood
    adjusting: Array  # [row, column]
    eta: Array
    robust: bool
    design_df: float

    @classmethod
    def of(cls, data: MixtureData, ties: str, robust: bool, design_df: float) -> Null:
        design = CentredDesign.of(Terms(), data, ties)
        loss, adjusting = design.loss, design.columns
        eta = np.full(len(data), loss.null_intercept())
        if data.covariate_names:
            eta = newton(loss, adjusting, offset=eta).eta
        return cls(data, loss, adjusting, eta, robust, design_df)

    def residualised(self, columns: Array) -> Array:
        """``columns [row, column]`` less what the covariates explain of their score."""
        fixed = self.adjusting.shape[1]
        information = self.loss.information(self.eta, np.hstack([self.adjusting, columns]))
        return columns - self.adjusting @ profile_out(information, fixed).projection

    def dispersion(self, eta: Array, terms: int) -> tuple[float, int]:
        """Of a fit with this many further terms, and its residual degrees of freedom."""
        df = len(eta) - self.adjusting.shape[1] - terms
        return self.loss.dispersion(eta, len(eta) - df), df


def fixed_order_tests(null: Null, columns: Array, eta: Array, published: bool) -> Array:
    """``[test]``: p values for adding ``columns [row, function]``, whose fit is ``eta [row]``."""
    data, loss, size = null.data, null.loss, columns.shape[1]
    columns = null.residualised(columns)
    _, gradient, variance = loss.derivatives(null.eta)
    drop = max(2 * (loss.loss(null.eta) - loss.loss(eta)), 0)
    squared_score = ((gradient @ columns) ** 2).sum()
    if null.robust:
        # Rao and Scott's correction: each statistic is a weighted sum of squared normals.
        spread = root(data.sandwich(loss.scores(null.eta, columns)))
        relative = spread @ solve(loss.information(null.eta, columns), spread.T)
        forms = (drop, relative), (squared_score, spread @ spread.T)
        return np.array(
            [mixture_tail(x, np.linalg.eigvalsh(form), null.design_df) for x, form in forms]
        )
    dispersion, df = null.dispersion(eta, size)
    ratio_p = special.chdtrc(size, drop / dispersion)
    if loss.quadratic and not published:
        ratio_p = special.fdtrc(size, df, drop / dispersion / size)
    if data.outcome_kind.timed:
        weights = np.linalg.eigvalsh(loss.information(null.eta, columns))
        return np.array([ratio_p, mixture_tail(squared_score, weights, np.inf)])
    # The statistic of Goeman et al. 2011.
    reach = np.ones(len(data)) if loss.quadratic else (columns**2).sum(axis=1)
    ratio, scale = squared_score / max(gradient**2 @ reach, 1e-300), np.sqrt(variance)[:, None]
    global_p = ratio_tail(ratio, scale * columns, variance * reach, scale * null.adjusting)
    return np.array([ratio_p, global_p])


def reordering_tests(
    null: Null, scores: Array, basis: Array, count: int, rng: np.random.Generator
) -> Array:
    """``[test]``: p values that allow for ordering the exposures by their association.

    Given the covariates' fit, the outcome enters the ordering and both statistics only through
    its residuals' products with the exposures and with their ``scores [row, exposure]``. Those
    are drawn from their joint null distribution, and each draw is ordered afresh and given
    ``basis [place, function]``. The likelihood ratio is represented by its score statistic.
    """
    data, loss = null.data, null.loss
    columns = null.residualised(np.hstack([standardised(data), scores]))
    contributions = loss.scores(null.eta, columns)
    information = loss.information(null.eta, columns)
    dispersion, df = null.dispersion(null.eta, 0)
    spread = root(data.sandwich(contributions) if null.robust else dispersion * information)
    normal = rng.standard_normal((count, len(spread)))
    # The spread is itself an estimate, from the clusters or from the events' risk sets.
    events = float(data.outcome.sum()) if data.outcome_kind.timed else np.inf
    spread_df = min(null.design_df if null.robust else np.inf, events)
    if np.isfinite(spread_df):
        normal /= np.sqrt(rng.chisquare(spread_df, (count, 1)) / spread_df)
    elif loss.quadratic and not null.robust:
        # The residual sum of squares is given too, which makes the test exact.
        rest = rng.chisquare(max(df - len(spread), 1e-9), count)
        normal /= np.sqrt(((normal**2).sum(axis=1) + rest) / df)[:, None]
    by_value, by_score = np.hsplit(np.vstack([contributions.sum(axis=0), normal @ spread]), 2)
    associations = association(data) + by_value - by_value[0]
    places = np.argsort(np.argsort(-associations, axis=1, kind="stable"), axis=1)
    information = information[len(basis) :, len(basis) :]
    statistics = []
    for draws in np.array_split(np.arange(count + 1), 1 + count * basis.size // _CELLS_AT_ONCE):
        loadings = basis[places[draws]]  # [draw, exposure, function]
        score = by_score[draws, None] @ loadings
        gram = loadings.swapaxes(1, 2) @ information @ loadings
        trace = np.trace(gram, axis1=1, axis2=2)[:, None, None]
        step = np.linalg.solve(gram + 1e-12 * trace * np.eye(gram.shape[1]), score.swapaxes(1, 2))
        statistics.append(np.hstack([score @ step, score @ score.swapaxes(1, 2) / trace])[..., 0])
    found = np.vstack(statistics)
    return (found >= found[0]).mean(axis=0)
