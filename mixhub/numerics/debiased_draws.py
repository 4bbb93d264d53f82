"""Posterior intervals that the prior does not shrink.

The prior of a kernel or of trees pulls a modest product most of the way to zero, and its posterior
interval then misses. So each draw ``h`` gets back what it leaves unexplained along some columns
``X``, by one step of weighted least squares:

    h + X (step + noise),    step = (X'WX)^-1 X'W (response - h),    noise ~ Normal(0, cov(step))

Along ``X`` the draws then have the centre and spread of an unpenalised regression, whatever the
prior, and across it they keep the shapes that the model found. The response is the outcome, or the
working response at the posterior mean.

For pairs, ``X`` is a quadratic surface. An indirect effect multiplies two shrunken slopes, and
misses likewise; its ``X`` holds the lines, and each exposure's product with the mediator.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from mixhub.contract.errors import Unidentified
from mixhub.numerics.linear import invert, root, varying_columns
from mixhub.numerics.links import LINKS
from mixhub.numerics.small_sample import informative_rows
from mixhub.numerics.terms import Covariates, Linear, Mapped, Products, Tensor, Terms

if TYPE_CHECKING:
    from collections.abc import Sequence

    from mixhub.contract.arrays import Array, IntArray
    from mixhub.data.mixture import MixtureData, Rows

# Least squares needs only spare rows. One step for cases needs enough to be near its optimum.
_ROWS_PER_TERM, _CASES_PER_TERM = 2, 5
_MOST_CELLS = 50_000_000
_ROWS_AT_ONCE = 10_000
_LEAST_RISK = 1e-6  # Keeps the step finite in a category without cases.


@attrs.frozen(eq=False, repr=False, slots=False)
class DebiasedDraws:
    """``X`` is an intercept, and the ``kept`` columns of the covariates and ``terms`` less their
    ``means``. The correction is worked out on first use, since it reads every draw at every row."""

    shrunken: Any
    data: MixtureData
    residual_variance: float
    terms: Terms
    kept: IntArray
    means: Array
    seed: int

    @property
    def link(self) -> str:
        return self.shrunken.link

    @property
    def additive(self) -> bool:
        return getattr(self.shrunken, "additive", False) and not self.terms.uses_covariates

    def predict(self, rows: Rows) -> Array:
        return self.predict_draws(rows).mean(axis=0)

    def predict_draws(self, rows: Rows) -> Array:
        return self.shrunken.predict_draws(rows) + self._corrections @ self._columns(rows).T

    def _columns(self, rows: Rows) -> Array:
        centred = self.terms.design(rows, intercept=False)[:, self.kept] - self.means
        return np.column_stack([np.ones(len(rows)), centred])

    @cached_property
    def _corrections(self) -> Array:
        """``[draw, column]``."""
        data, columns = self.data, self._columns(self.data)
        held = self.shrunken.predict_draws(data.as_rows()) if len(data) <= _ROWS_AT_ONCE else None
        mean = self.shrunken.predict(data) if held is None else held.mean(axis=0)
        score, weight = self._score_and_weight(mean)
        covariance = inverse = invert(columns.T * weight @ columns)
        if data.design.clustered:
            covariance = data.sandwich(columns * score[:, None] @ inverse)
        steps = (score + weight * mean) @ columns
        for first in range(0, len(data), _ROWS_AT_ONCE):
            part = slice(first, first + _ROWS_AT_ONCE)
            draws = self.shrunken.predict_draws(data.as_rows().take(part)) if held is None else held
            steps = steps - draws * weight[part] @ columns[part]
        directions = root(covariance)
        noise = np.random.default_rng(self.seed).standard_normal((len(steps), len(directions)))
        return steps @ inverse + (noise - noise.mean(axis=0)) @ directions

    def _score_and_weight(self, eta: Array) -> tuple[Array, Array]:
        """``[row]``: the log likelihood's slope in ``eta``, and its expected curvature."""
        link, data = LINKS[self.link], self.data
        if self.link == "identity":
            weight = data.weights / self.residual_variance
            return weight * (data.outcome - eta), weight
        risk = link.inverse(eta).clip(_LEAST_RISK, 1 - _LEAST_RISK)
        slope = link.slope(link.apply(risk))
        gain = data.weights * slope / (risk * (1 - risk))
        return gain * (data.outcome - risk), gain * slope


def debiased_members(
    model: Any,
    data: MixtureData,
    residual_variance: float,
    rng: np.random.Generator,
    over_pairs: Sequence[str] = ("interaction", "reri"),
) -> dict[str, Any]:
    """The ``pair_inference``, ``mediation_inference`` and ``withheld_estimands`` of a ``model``
    with draws. The last has the reason wherever one of the others cannot be made."""
    withheld: dict[str, str] = {}
    members: dict[str, Any] = {"withheld_estimands": withheld}
    wanted: dict[str, tuple[Any, Sequence[str]]] = {
        "mediation_inference": (_paths, ("mediation", "single_mediation"))
    }
    if over_pairs and len(data.exposure_names) > 1:
        wanted["pair_inference"] = _pairs, over_pairs
    for member, (build, estimands) in wanted.items():
        try:
            terms = build(data, model.link)
            kept, means = _estimable(terms, data)
        except Unidentified as obstacle:
            reason = f"the prior shrinks these effects too far to cover, and {obstacle}"
            withheld |= dict.fromkeys(estimands, reason)
        else:
            seed = int(rng.integers(2**63))
            members[member] = DebiasedDraws(
                model, data, residual_variance, terms, kept, means, seed
            )
    return members


def _pairs(data: MixtureData, link: str) -> Terms:
    """Without squares, a product of close exposures would stand in for the curve of either."""
    count = int(np.count_nonzero(np.ptp(data.exposures, axis=0)))
    _require_room(data, link, count * (count + 3) // 2)
    lines = _centred_lines(data)
    products = Products.of(data, np.column_stack(np.triu_indices(count, 1)), lines)
    squares = Products.of(data, np.column_stack(np.diag_indices(count)), lines)
    return Terms(Terms(lines, products), squares)


def _paths(data: MixtureData, link: str) -> Terms:
    mediator = Covariates.of(data, False, "mediator")
    _require_room(data, link, len(data.exposure_names) * (1 + len(mediator.names)))
    lines = _centred_lines(data)
    return Terms(lines, Tensor(lines, mediator))


def _centred_lines(data: MixtureData) -> Mapped:
    lines = Linear.of(data, np.flatnonzero(np.ptp(data.exposures, axis=0)))
    return Mapped(lines.names, lines, np.eye(len(lines.names)), lines(data).mean(axis=0))


def _require_room(data: MixtureData, link: str, terms: int) -> None:
    width, informative = 1 + len(data.covariate_names) + terms, informative_rows(data)
    if informative < width * (_ROWS_PER_TERM if link == "identity" else _CASES_PER_TERM):
        raise Unidentified(
            f"{width:,} terms cannot be debiased with {informative:,} informative rows"
        )
    if width * len(data) > _MOST_CELLS:
        raise Unidentified(f"debiasing is limited to {_MOST_CELLS:,} rows times terms")


def _estimable(terms: Terms, data: MixtureData) -> tuple[IntArray, Array]:
    """The columns that add something, and their means. Every term of the first block must. Those
    of the second need not, such as the square of an exposure with two values."""
    columns, needed = terms.design(data, intercept=False), terms.blocks[0].names
    kept = varying_columns(columns)
    if len(lost := np.setdiff1d(range(len(needed)), kept - len(data.covariate_names))):
        raise Unidentified(f"{needed[lost[0]]!r} cannot be told apart from the other terms")
    return kept, columns.mean(axis=0)[kept]
