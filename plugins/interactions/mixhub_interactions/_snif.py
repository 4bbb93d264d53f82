"""Selection of nonlinear interactions by a forward stepwise search (Narisetty and others 2019).

From the covariates alone, each step adds the term that most lowers -2 log L + k log n, for k
parameters: an exposure's line, its two nonlinear columns, or the products of two terms that are
already in. The best model on that path is kept. With clusters or overdispersed counts, a term's
gain in likelihood is first divided by its design effect (Rao and Scott 1984).
"""

from __future__ import annotations

import heapq
from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np

from mixhub import Note
from mixhub.numerics import (
    Array,
    IntArray,
    Likelihood,
    effective_rows,
    informative_rows,
    require_size,
)

from ._adjusted import Adjusted
from ._candidates import Refit, Scores
from ._features import FeatureProducts, Features, columns, mains
from ._model import InteractionModel

if TYPE_CHECKING:
    from mixhub import MixtureData

    from ._config import SnifConfig

# The nonlinear block, 3u^2(1 - u) and u^3, as [power, column].
_NONLINEAR = np.array([[0.0, 0], [3, 0], [-3, 1]])
# A candidate is refitted while it could win by gaining this multiple of what its next Newton step
# promises. Where a class is being emptied the true gain is up to twice the promise.
_OPTIMISM = 2.0
# Above this dispersion, extra-Poisson noise would pass for signal.
_OVERDISPERSED = 1.05
_FEWEST_PAST_BEST, _MOST_PAST_BEST = 5, 25


class Term(NamedTuple):
    label: str
    products: IntArray  # [column, 2]
    variable: int | None  # None for a pair


class Step(NamedTuple):
    label: str
    criterion: float
    products: IntArray  # Of the whole model.
    coefficients: Array
    eta: Array
    separated: bool = False


@attrs.frozen
class Criterion:
    """BIC or AIC from a loss. Unequal weights count as Kish's effective number of rows."""

    size: float
    total: float
    charge: float
    floor: float | None  # The least loss that is not rounding error, for a continuous outcome.

    @classmethod
    def of(cls, data: MixtureData, loss: Likelihood, name: str) -> Criterion:
        size, total = effective_rows(data.weights), data.weights.sum()
        counted = size * (data.weights @ data.outcome / total if data.outcome_kind.timed else 1)
        floor = 1e-12 * total * data.outcome.var() + 1e-300 if loss.quadratic else None
        return cls(size, total, np.log(max(counted, 2)) if name == "bic" else 2.0, floor)

    def deviance(self, loss: Array | float) -> Array:
        """Minus twice the log likelihood. A continuous outcome's variance is charged for here."""
        if self.floor is None:
            return np.asarray(2 * self.size / self.total * loss)
        variance = 2 * np.maximum(loss, self.floor) / self.total
        return self.size * (np.log(2 * np.pi * variance) + 1) + self.charge

    def dispersion(self, loss: float) -> float:
        """The variance of a score for each unit of information that ``deviance`` assumes."""
        variance = 1.0 if self.floor is None else 2 * max(loss, self.floor) / self.total
        return variance * self.total / self.size


class ForwardSearch:
    """The model so far, and the terms that heredity allows next."""

    def __init__(
        self, data: MixtureData, features: Features, null: Refit, criterion: Criterion, robust: bool
    ) -> None:
        self.data, self.robust = data, robust
        self.fit, self.criterion, self.values = null, criterion, features.values(data)
        self.scale = np.sqrt((self.values**2).mean(axis=1)).clip(1e-100)
        self.values /= self.scale[:, None]
        self.allowed = {frozenset(pair) for pair in features.pairs(data).tolist()}
        blocks = features.block(np.arange(len(features.variables)))
        named = list(enumerate(features.variables))
        linear = [Term(name, mains(blocks[j, :1]), j) for j, name in named]
        count = features.n_exposures
        curved = [Term(f"nl({name})", mains(blocks[j, 1:]), j) for j, name in named[:count]]
        self.parents = linear[count:]
        self.terms: list[Term] = []
        self.starts, self.columns = np.zeros(1, dtype=np.int64), np.empty((0, len(data)))
        self._offer(linear[:count] + curved)
        self.products = np.empty((0, 2), dtype=np.int64)
        start = criterion.deviance(null.loss) + criterion.charge * len(null.design)
        self.path = [self._record("(start)", float(start))]

    def _offer(self, terms: list[Term]) -> None:
        if terms:
            ends = self.starts[-1] + np.cumsum([len(term.products) for term in terms])
            require_size(self.columns.shape[1], ends[-1])
            built = columns(self.values, np.concatenate([term.products for term in terms]))
            self.terms += terms
            self.starts = np.concatenate([self.starts, ends])
            self.columns = np.concatenate([self.columns, built])

    def _record(self, label: str, criterion: float, separated: bool = False) -> Step:
        fit = self.fit
        coefficients = fit.coefficients.copy()
        coefficients[len(fit.design) - len(self.products) :] /= self.scale[self.products].prod(1)
        return Step(label, criterion, self.products, coefficients, fit.eta, separated)

    def _best(self, scores: Scores) -> tuple[int, Refit, float] | None:
        """Best-first search: always refine the candidate whose hopeful criterion is least.

        Returns the winner's position, its fit and its criterion.
        """
        fit = self.fit
        optimism = 1.0 if fit.likelihood.quadratic else _OPTIMISM
        effects, deviance = self._design_effects(scores), self.criterion.deviance(fit.loss)
        charged = self.path[-1].criterion + self.criterion.charge * scores.rank

        def criterion(loss: Array | float, term: int | slice) -> Array:
            return charged[term] + (self.criterion.deviance(loss) - deviance) / effects[term]

        hopes = criterion(fit.loss - optimism * scores.gain, slice(None))
        # Rounded, so that a linear term wins an exact tie with its own nonlinear block.
        listed = hopes.round(8).tolist()
        queue = [(listed[term], term) for term in np.flatnonzero(scores.rank).tolist()]
        heapq.heapify(queue)
        refits: dict[int, Refit] = {}
        while queue:
            term = heapq.heappop(queue)[1]
            if term not in refits:
                own = self._new_columns(scores, term)
                step = scores.step[own]
                step = np.concatenate([scores.projection[:, own] @ -step, step])
                refits[term] = fit.widened(self.columns[own], step)
            refit = refits[term]
            if not refit.finished:
                refit.advance()
                hope = criterion(refit.loss - optimism * refit.remaining, term)
                heapq.heappush(queue, (round(float(hope), 8), term))
            elif self._is_linear(term) or not self._separates(refit):
                return term, refit, float(criterion(refit.loss, term))
        return None

    def _design_effects(self, scores: Scores) -> Array:
        """``[term]``: the sandwich variance of its score over the model's, and at least 1."""
        if not self.robust:
            return np.ones(len(self.terms))
        fit, data, loss = self.fit, self.data, self.fit.likelihood
        adjusted = self.columns.T - fit.design.T @ scores.projection
        deviations = data.design.deviations(loss.scores(fit.eta, adjusted), data.unit)
        information = fit.derivatives[2] @ adjusted**2
        information -= (loss.risk_set_means(fit.eta, adjusted) ** 2).sum(axis=0)
        assumed = self.criterion.dispersion(fit.loss) * np.where(scores.new, information, np.inf)
        ratios = np.add.reduceat((deviations**2).sum(axis=0) / assumed, self.starts[:-1])
        return (ratios / scores.rank.clip(1)).clip(1)

    def _new_columns(self, scores: Scores, term: int) -> IntArray:
        start, stop = self.starts[term : term + 2]
        return start + scores.new[start:stop].nonzero()[0]

    def _is_linear(self, term: int) -> bool:
        return self.terms[term].variable is not None and len(self.terms[term].products) == 1

    def _separates(self, refit: Refit) -> bool:
        added = len(refit.design) - len(self.fit.design)
        return not refit.likelihood.quadratic and refit.diverges_in(added)

    def advance(self) -> bool:
        """Add the best term; say if the search can go on."""
        scores = Scores.of(self.fit, self.columns, self.starts)
        if (found := self._best(scores)) is None:
            return False
        position, refit, criterion = found
        term, separated = self.terms[position], self._separates(refit)
        own = self._new_columns(scores, position) - self.starts[position]
        self.fit, self.products = refit, np.concatenate([self.products, term.products[own]])
        self.path.append(self._record(term.label, criterion, separated))
        if term.variable is not None:
            partners = (
                other
                for other in self.parents
                if frozenset((term.variable, other.variable)) in self.allowed
            )
            self._offer([_pair(term, other) for other in partners])
            self.parents.append(term)
        return not separated

    def run(self, steps: int | None, usual: int, most_parameters: float) -> Step:
        """Search, and return the best model on the path."""
        best = 0
        while len(self.fit.design) < most_parameters:
            taken = len(self.path) - 1
            limit = min(max(usual, best + _FEWEST_PAST_BEST), best + _MOST_PAST_BEST)
            if taken >= (steps or limit):
                break
            going = self.advance()
            if self.path[-1].criterion < self.path[best].criterion:
                best = len(self.path) - 1
            if not going:
                break
        return self.path[best]


def _pair(*terms: Term) -> Term:
    first, second = sorted(terms, key=lambda term: term.products[0, 0])
    products = [(a, b) for a in first.products[:, 0] for b in second.products[:, 0]]
    return Term(f"{first.label}:{second.label}", np.array(products), None)


def _covariates_only(loss: Likelihood, adjusting: Array) -> Refit:
    start = loss.start(len(adjusting))
    eta = start @ adjusting
    fit = Refit(loss, adjusting, start, eta, loss.derivatives(eta), np.zeros(len(start)))
    fit.plan()
    while not fit.finished:
        fit.advance()
    return fit


def fit_snif(data: MixtureData, config: SnifConfig) -> InteractionModel:
    adjusted = Adjusted.of(data, config.covariate_pairs, config.ties)
    loss, features = adjusted.loss, adjusted.features(degree=3, orient=config.orient)
    in_units = features.span[:, None, None] * np.array([[1.0], [0], [0]])
    features = attrs.evolve(features, maps=np.dstack([in_units, features.spanning(_NONLINEAR)]))
    null = _covariates_only(loss, adjusted.columns)
    criterion = Criterion.of(data, loss, config.criterion)
    # Near saturation the loss collapses, and the criterion would reward noise.
    fixed = len(null.design)
    most_parameters = fixed + min((len(data) - fixed) / 3, informative_rows(data))
    limits = config.steps, len(data.exposure_names) + 1, most_parameters
    search = ForwardSearch(data, features, null, criterion, robust=data.design.clustered)
    best = search.run(*limits)
    dispersion = loss.dispersion(best.eta, len(best.coefficients))
    if not (search.robust or loss.quadratic) and dispersion > _OVERDISPERSED:
        search = ForwardSearch(data, features, null, criterion, robust=True)
        best = search.run(*limits)

    names = (
        "",
        *(f for name in features.variables for f in (name, f"nl({name})[1]", f"nl({name})[2]")),
    )
    separation = f"{best.label!r} separates the outcome, so its coefficient has no finite value."
    return adjusted.model(
        FeatureProducts.among(features, best.products, names),
        best.coefficients,
        extras={
            "snif_criterion": ("snif_step", [step.criterion for step in search.path]),
            "snif_step": [f"{number}. {step.label}" for number, step in enumerate(search.path)],
        },
        converged=not best.separated,
        notes=(Note(separation, "caution"),) if best.separated else (),
    )
