"""Direct and indirect effects through one mediator, by g-computation.

With ``Y(a, b)`` the mean outcome when the exposures are at ``a`` and the mediator is distributed as
it is at ``b``, averaged over the observed covariates (Pearl 2001; VanderWeele 2015):

    direct   = Y(high, low)  - Y(low, low)       the pure direct effect
    indirect = Y(high, high) - Y(high, low)      the total indirect effect

A continuous mediator is normal about its model's mean, and is integrated out by Gauss-Hermite
quadrature. The error of that mean moves the nodes' weights and not the nodes, so that every draw or
tangent of the outcome's model is read at the same rows. The two models' errors are independent.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from mixhub.contract.errors import MixhubError
from mixhub.contract.records import Estimand
from mixhub.estimands import intervals, population
from mixhub.estimands.contrasts import Contrast, Plan
from mixhub.estimands.evaluate import Predictions, as_summands, crossed, from_summands, predict
from mixhub.estimands.intervals import STATS, Estimates, Interval
from mixhub.estimands.profiles import HELD, HIGH, LOW, Profiles, Settings
from mixhub.estimands.spread import Spread, Tangents, normal_draws
from mixhub.estimands.stand_ins import StandIns
from mixhub.outcomes import Measure

if TYPE_CHECKING:
    from mixhub.contract.arrays import Array, IntArray
    from mixhub.data.mixture import Rows
    from mixhub.estimands.inquiry import Inquiry
    from mixhub.estimands.question import Question
    from mixhub.fitting.fit import Fit
    from mixhub.fitting.mediated import Mediated

PATHS = ["direct", "indirect", "total"]
MIXTURE, SINGLE = "mediation", "single_mediation"

# The three means: which end the exposures are at, and at which the mediator is distributed.
_EXPOSURES_AT, _MEDIATOR_AT = np.array([0, 1, 1]), np.array([0, 0, 1])
_PLUS, _MINUS = np.array([1, 2, 2]), np.array([0, 1, 0])

_NODES, _NODES_UNDER_DRAWS = 7, 5
# Rows that stand in for a larger cohort. Calibrated, they leave an error far below the interval's.
_ROWS = {MIXTURE: 2000, SINGLE: 100}
_ROWS_UNDER_DRAWS = 24
MAX_EXPOSURES = 100  # For each one's own effects, whose cost grows as their cube.


@attrs.frozen(eq=False)
class MediationPlan(Plan):
    """``profiles`` come in pairs, low and then high, each of which gives three means. Covariates
    are averaged over, or else held as the profiles have them."""

    most_rows: int

    def predict(self, fitted: Any, tangents: Tangents = Tangents.NONE) -> Predictions:
        rows, share = self._cohort(fitted)
        means = []
        for first in range(0, len(self.profiles), 2):
            ends, total = self.profiles.rows(slice(first, first + 2)), dict[str, Spread]()
            for positions, weight in population.in_parts(fitted.inner, rows, share, 3 * _NODES):
                part = _means(fitted, ends, rows.take(positions), weight, self.times, tangents)
                total = {k: v + total[k] if total else v for k, v in part.items()}
            means.append(total)
        joined = {name: Spread.joined([each[name] for each in means]) for name in means[0]}
        return from_summands(joined)

    def _cohort(self, fitted: Mediated) -> tuple[Rows, Array]:
        """The rows to average over, whose last covariate is the mediator, and their shares."""
        data, held = fitted.data, self.profiles.rows(slice(1))
        if not self.average:
            covariates = np.c_[held.covariates, data.typical[-1]]
            return attrs.evolve(held, covariates=covariates), np.ones(1)
        rows, share = data.as_rows(), population.shares(data)
        most = _ROWS_UNDER_DRAWS if fitted.record.predict_draws else self.most_rows
        if len(rows) <= most:
            return rows, share
        alike = _with_mediator(crossed(held, rows), np.full(len(rows), data.typical[-1]))
        scores = [fitted.predict(alike), fitted.mediator.predict(fitted.mediator_rows(alike))]
        chosen, share = _stand_ins(np.column_stack(scores), share, most)
        return rows.take(chosen), share


def _stand_ins(scores: Array, share: Array, count: int) -> tuple[IntArray, Array]:
    """Rows spread evenly over two ``scores [row, 2]``, with shares that reproduce the scores'
    means, variances and covariance."""
    scores = scores - share @ scores
    scores /= np.sqrt(share @ scores**2).clip(1e-9)
    order = np.lexsort([scores[:, 1], scores[:, 0].round(0)])
    chosen = population.systematic_sample(order, share, count)
    moments = np.c_[scores, scores**2, scores.prod(axis=1)]
    weights = StandIns.calibrated(chosen, np.full(count, 1 / count), share, moments, 1e-3).weights
    return chosen, weights / weights.sum()


def _with_mediator(rows: Rows, values: Array) -> Rows:
    return attrs.evolve(rows, covariates=np.c_[rows.covariates[:, :-1], values])


def _means(
    fitted: Mediated, ends: Rows, rows: Rows, share: Array, times: Array | None, tangents: Tangents
) -> Predictions:
    """These rows' part of the three means, as ``[draw, 3, time]``."""
    has_draws = fitted.record.predict_draws is not None
    at_ends = fitted.mediator_rows(crossed(ends, rows))
    expected = predict(fitted.mediator, at_ends, None, Tangents.FEW if has_draws else tangents)
    mediator = expected["mean"].linear(lambda v: v.reshape(len(v), 2, -1, 1)[:, _MEDIATOR_AT])
    nodes, weights, slopes = _quadrature(
        mediator.estimate, fitted.deviation, _NODES_UNDER_DRAWS if has_draws else _NODES
    )
    repeated = rows.take(np.repeat(np.arange(len(rows)), nodes.shape[-1]))
    asked = _with_mediator(crossed(ends.take(_EXPOSURES_AT), repeated), nodes.ravel())
    predicted, found = predict(fitted.inner, asked, times, tangents, rough=True), {}
    for name, outcome in as_summands(predicted).items():
        values = outcome.values.reshape(len(outcome.values), *nodes.shape, -1)
        total = np.einsum("mrk,dmrkt->dmt", weights * share[:, None], values)
        shifts = _shifts(mediator, outcome)[..., 0] * share
        if outcome.linearised:
            moved = np.einsum("dmr,mrt->dmt", shifts, slopes @ values[0])
            found[name] = Spread(np.concatenate([total, moved]), True)
        else:
            found[name] = Spread(total + np.einsum("dmr,dmrt->dmt", shifts, slopes @ values))
    return found


def _quadrature(mean: Array, deviation: float | None, count: int) -> tuple[Array, Array, Array]:
    """The mediator's values and weights ``[..., node]`` about ``mean [..., 1]``, and the weights'
    slopes ``[node]`` in that mean. Without a ``deviation`` it is binary."""
    if deviation is None:
        slopes = np.array([-1.0, 1.0])
        return np.zeros_like(mean) + np.arange(2), np.array([1, 0]) + slopes * mean, slopes
    scores, weights = np.polynomial.hermite_e.hermegauss(count)
    weights /= weights.sum()
    nodes = mean + deviation * scores
    return nodes, np.broadcast_to(weights, nodes.shape), weights * scores / deviation


def _shifts(mediator: Spread, outcome: Spread) -> Array:
    """The errors of the mediator's mean: as tangents if the outcome's are, else one a draw."""
    if outcome.linearised:
        return mediator.changes
    draws = len(outcome.values)
    if mediator.linearised:
        return normal_draws(mediator.changes, draws)
    paired = mediator.values[np.arange(draws) * len(mediator.values) // draws]
    return paired - paired.mean(axis=0)


def plan_of(name: str, settings: Settings, question: Question) -> MediationPlan:
    """For the ``MIXTURE``'s effects, or for each ``SINGLE`` exposure's."""
    data, profiles = settings.data, Profiles(settings)
    average = not question.at.keys() - {*data.exposure_names, *data.chemical_names}
    if name == MIXTURE:
        profiles.add([LOW, HIGH])
        contrast = Contrast([_PLUS], [_MINUS], dims=("path",))
    else:
        profiles.add(HELD, profiles.exposures[:, None], [LOW, HIGH])
        first = 3 * profiles.exposures[:, None]
        contrast = Contrast([first + _PLUS], [first + _MINUS], dims=("exposure", "path"))
    contrast = contrast._replace(measures=data.outcome_kind.scales(data))
    return MediationPlan({name: contrast}, profiles, question.times(data), average, _ROWS[name])


def _proportion(imputed: list[Estimates], name: str, table: Array, scale: int) -> Array:
    """``[..., time, 1, stat]``: indirect over total on one ``scale``, where the interval of the
    total in ``table [..., path, time, scale, stat]`` excludes no effect."""
    total = table[..., PATHS.index("total"), :, scale : scale + 1, :]
    clear = (total[..., STATS.index("lower")] > 0) | (total[..., STATS.index("upper")] < 0)
    if not clear.any():
        return np.full_like(total, np.nan)

    def paths(values: Array) -> list[Array]:
        return [values[..., PATHS.index(k), :, scale : scale + 1] for k in ("indirect", "total")]

    shares = []
    with np.errstate(divide="ignore", invalid="ignore"):
        for each in imputed:
            (indirect, whole), (part, of) = paths(each.centre[name]), paths(each.spread[name])
            share = indirect / whole
            if each.scale is None:
                spread = (part - share * of) / whole
            else:  # A draw that leaves the exposures out has no effect, and so mediates none.
                spread = np.where(of == 0, 0, part / of)
            shares.append(
                attrs.evolve(
                    each, estimate={name: share}, centre={name: share}, spread={name: spread}
                )
            )
        found = intervals.summarise(shares, name, [Measure("mean")])
    return np.where(clear[..., None], found, np.nan)


def _derive(inquiry: Inquiry) -> dict[str, Any]:
    data = inquiry.data
    if data.mediator_values is None:
        return {}
    if reason := population.declined(inquiry.fit.fits[0]):
        return {"mediation_interval": ((), f"no estimate: {reason}")}
    names = [MIXTURE]
    if SINGLE_MEDIATION in inquiry.asked and len(data.exposure_names) <= MAX_EXPOSURES:
        names.append(SINGLE)
    plans = [plan_of(name, inquiry.settings, inquiry.question) for name in names]
    contrasts = {name: each for plan in plans for name, each in plan.contrasts.items()}
    try:
        interacts = inquiry.question.mediator_interaction in (None, True)
        fit = inquiry.fit.with_mediator(interacts=interacts)
    except MixhubError as error:
        return {"mediation_interval": ((), f"no estimate: {str(error).rstrip('.')}")}
    imputed = inquiry.estimate(fit, plans)
    inquiry.labels["path"] = PATHS
    variables: dict[str, Any] = {
        "mediation_interval": ((), str(Interval.of(imputed))),
        "mediation_additive": ((), float(fit.fits[0].inference.record.additive)),
        "mediation_converged": ((), float(fit.converged)),
    }
    if not fit.converged:
        inquiry.cautions.append("A model behind the direct and indirect effects did not converge.")
    scale = list(data.outcome_kind.scales(data)).index(str(population.difference_scale(data)))
    tables = {k: inquiry.summarise(imputed, k, each).table for k, each in contrasts.items()}
    for name, contrast in contrasts.items():
        variables[name] = inquiry.variable(tables[name], contrast)
        share = contrast._replace(dims=contrast.dims[:-1], measures={"": Measure("mean")})
        proportion = _proportion(imputed, name, tables[name], scale)
        variables[name.replace(MIXTURE, "proportion_mediated")] = inquiry.variable(
            proportion, share
        )
    if data.modifier is not None:

        def in_level(level: Fit) -> Array:
            found = inquiry.estimate(level, plans[:1])
            return inquiry.summarise(found, MIXTURE, contrasts[MIXTURE]).table

        variables[f"{MIXTURE}_by_level"] = population.in_each_level(
            inquiry, fit, in_level, tables[MIXTURE], contrasts[MIXTURE]
        )
    for name in _CAPTIONS.keys() & variables.keys():
        variables[name] = *variables[name], {"shown_as": "effect", "caption": _CAPTIONS[name]}
    return variables


_CAPTIONS = {
    "proportion_mediated": "The share of the mixture's effect that is mediated, where it is clear",
    SINGLE: "Each exposure's direct and indirect effects, with the others held",
    "single_proportion_mediated": "The share of each clear effect that is mediated",
    f"{MIXTURE}_by_level": "The mixture's direct and indirect effects within each subgroup",
}

MEDIATION = Estimand(
    MIXTURE,
    ("path",),
    lambda fitted: True,  # A method that declines says why.
    derive=_derive,
    description="The mixture's direct effect, and its indirect effect through the mediator",
    joint=False,
    by_window=True,
    scored=True,
)
SINGLE_MEDIATION = Estimand(
    SINGLE,
    ("exposure", "path"),
    lambda fitted: True,
    # The two share their fits, so they are made together.
    derive=lambda inquiry: {} if MEDIATION in inquiry.asked else _derive(inquiry),
    joint=False,
    scored=True,
)
