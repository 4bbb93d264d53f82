"""One interface to every likelihood, and those that are a sum over rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Self

import attrs
import numpy as np
from scipy import special

from mixhub.contract.errors import MixhubError
from mixhub.numerics import likelihood_kernels as kernels

if TYPE_CHECKING:
    from collections.abc import Callable

    from mixhub.contract.arrays import Array, Mask
    from mixhub.data.mixture import MixtureData

    Expansion = tuple[float, Array, Callable[[], Array]]

_CACHED_CELLS = 200_000


def _floats(values: Array) -> Array:
    return np.ascontiguousarray(values, dtype=float)


def _dots(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->i", left, right)


def weighted_gram(design: Array, weights: Array) -> Array:
    """``X' diag(weights) X``, in parts: a scaled copy of a tall design would cost more than it."""
    roots, width = np.sqrt(weights)[:, None], design.shape[1]
    size = max(_CACHED_CELLS // max(width, 1), 4 * width)
    scaled = design[:size] * roots[:size]
    gram = scaled.T @ scaled
    for first in range(size, len(design), size):
        scaled = design[first : first + size] * roots[first : first + size]
        gram += scaled.T @ scaled
    return gram


@attrs.frozen(eq=False)
class Likelihood:
    """A weighted loss in the linear predictor ``eta [row]``. Get one from :func:`likelihood`.

    A row of weight zero counts for nothing, so ``reweighted`` gives folds and resamples.
    Compiled solvers pass ``state`` to ``mixhub.numerics.derivatives``. ``quadratic`` says that one
    Newton step finds the optimum, and ``separable`` that a perfect fit can lie at infinity.
    ``least_dispersion`` bounds the dispersion if that is estimated, and is None if it is 1.
    A ``profiled`` loss fits a baseline or thresholds to whichever rows have weight. A ``joint`` one
    is one category's view of a model that ``fit_basis`` fits to all.
    """

    kind: ClassVar[str]
    code: ClassVar[int]
    link: ClassVar[str]
    has_intercept: ClassVar[bool] = True
    quadratic: ClassVar[bool] = False
    separable: ClassVar[bool] = False
    profiled: ClassVar[bool] = False
    joint: ClassVar[bool] = False
    least_dispersion: ClassVar[float | None] = None
    firth_weight: ClassVar[int] = 0  # Of the penalty that removes the slopes' small-sample bias.
    _kernel = staticmethod(kernels.rowwise_derivatives)

    state: kernels.State

    @staticmethod
    def of(kind: str, outcome: Array, weights: Array) -> Likelihood:
        """The likelihood of a continuous, binary or count outcome, from arrays."""
        if kind not in _ROWWISE:
            raise MixhubError(f"kind must be one of {', '.join(_ROWWISE)}, not {kind!r}.")
        chosen, none = _ROWWISE[kind], np.empty(0, dtype=np.int64)
        risk_sets = none, none, none, np.empty(0), np.empty(0, dtype=bool)
        return chosen(kernels.State(chosen.code, _floats(outcome), _floats(weights), *risk_sets))

    @property
    def weights(self) -> Array:
        return self.state.weights

    @property
    def free_variance(self) -> bool:
        """Whether data with the right mean can have another variance."""
        return self.least_dispersion is not None

    def reweighted(self, weights: Array) -> Self:
        return attrs.evolve(self, state=self.state._replace(weights=_floats(weights)))

    def take(self, rows: Mask) -> Self:
        """The loss of these rows alone, unless it is ``profiled``."""
        outcome, weights = self.state.outcome[rows], self.state.weights[rows]
        return attrs.evolve(self, state=self.state._replace(outcome=outcome, weights=weights))

    def derivatives(self, eta: Array) -> tuple[float, Array, Array]:
        """The loss, and its gradient and (for Cox, bounding) curvature ``[row]``."""
        gradient, curvature = np.empty(len(eta)), np.empty(len(eta))
        loss = self._kernel(self.state, _floats(eta), gradient, curvature)
        return loss, gradient, curvature

    def loss(self, eta: Array) -> float:
        return self.derivatives(eta)[0]

    def saturated_loss(self) -> float:
        return 0.0

    def deviance(self, eta: Array) -> float:
        return 2 * (self.loss(eta) - self.saturated_loss())

    def null_intercept(self) -> float:
        """The best constant prediction."""
        return 0.0

    def start(self, columns: int) -> Array:
        """Coefficients that give the best constant prediction, the intercept (if any) first."""
        coefficients = np.zeros(columns)
        if self.has_intercept:
            coefficients[0] = self.null_intercept()
        return coefficients

    def dispersion(self, eta: Array, parameters: float) -> float:
        """What multiplies the inverse information in a model-based covariance."""
        if self.least_dispersion is None:
            return 1.0
        _, residual, variance = self.derivatives(eta)
        residual_df = max(np.count_nonzero(self.weights) - parameters, 1)
        pearson = float((residual**2 / variance.clip(1e-300)).sum() / residual_df)
        return max(pearson, self.least_dispersion)

    def _mean_outcome(self) -> float:
        return float(np.average(self.state.outcome, weights=self.state.weights))

    def information(self, eta: Array, design: Array, curvature: Array | None = None) -> Array:
        """The exact Hessian in the coefficients of ``design [row, column]``."""
        if curvature is None:
            return self.expansion(eta, design)[2]()
        information = weighted_gram(design, curvature)
        if self.profiled:
            means = self.risk_set_means(eta, design)
            information -= means.T @ means
        return information

    def risk_set_means(self, eta: Array, design: Array) -> Array:
        """``M [step, column]``, for building the information ``X' diag(curvature) X - M' M`` in
        parts. Only a profiled likelihood has any steps."""
        return np.empty((0, design.shape[1]))

    def hessian_product(self, eta: Array) -> Callable[[Array], Array]:
        """Multiplication by the Hessian in ``eta``, ``[row]`` to ``[row]``."""
        curvature = self.derivatives(eta)[2]
        return lambda change: curvature * change

    def expansion(self, eta: Array, design: Array) -> Expansion:
        """The loss, its gradient ``[row]``, and a function that gives the information there."""
        loss, gradient, curvature = self.derivatives(eta)
        return loss, gradient, lambda: self.information(eta, design, curvature)

    def trace_gradient(self, eta: Array, design: Array) -> Array:
        """``[row]``: the derivative in ``eta`` of the information's trace, which REML needs."""
        raise NotImplementedError

    def scores(self, eta: Array, design: Array) -> Array:
        """``[row, column]``: each row's weighted contribution to the score."""
        return design * -self.derivatives(eta)[1][:, None]


@attrs.frozen(eq=False)
class GaussianLikelihood(Likelihood):
    """Half the residual sum of squares."""

    kind = "continuous"
    code = kernels.GAUSSIAN
    link = "identity"
    quadratic = True
    least_dispersion = 1e-300

    def null_intercept(self) -> float:
        return self._mean_outcome()

    def trace_gradient(self, eta: Array, design: Array) -> Array:
        return np.zeros(len(eta))


@attrs.frozen(eq=False)
class BinomialLikelihood(Likelihood):
    kind = "binary"
    code = kernels.BINOMIAL
    link = "logit"
    separable = True
    firth_weight = 1

    def null_intercept(self) -> float:
        return float(special.logit(np.clip(self._mean_outcome(), 1e-10, 1 - 1e-10)))

    def trace_gradient(self, eta: Array, design: Array) -> Array:
        return self.derivatives(eta)[2] * -np.tanh(eta / 2) * _dots(design, design)


@attrs.frozen(eq=False)
class PoissonLikelihood(Likelihood):
    kind = "count"
    code = kernels.POISSON
    link = "log"
    least_dispersion = 1.0

    def saturated_loss(self) -> float:
        count = self.state.outcome
        return float(self.state.weights @ (count - special.xlogy(count, count)))

    def null_intercept(self) -> float:
        return float(np.log(max(self._mean_outcome(), 1e-10)))

    def trace_gradient(self, eta: Array, design: Array) -> Array:
        return self.derivatives(eta)[2] * _dots(design, design)


@attrs.frozen(eq=False)
class RateLikelihood(PoissonLikelihood):
    """Counts y in ``person_time`` t, with ``eta`` the log rate.

    The loss t exp(eta) - y eta is that of the rate y / t with weight t, so ``state`` holds those
    and no solver needs an offset. ``weights`` stay the rows' own.
    """

    person_time: Array
    row_weights: Array

    @classmethod
    def of_counts(cls, counts: Array, person_time: Array, weights: Array) -> RateLikelihood:
        state = Likelihood.of(cls.kind, counts / person_time, weights * person_time).state
        return cls(state, person_time, weights)

    @property
    def weights(self) -> Array:
        return self.row_weights

    def reweighted(self, weights: Array) -> Self:
        state = self.state._replace(weights=weights * self.person_time)
        return attrs.evolve(self, state=state, row_weights=weights)

    def take(self, rows: Mask) -> Self:
        time, weights = self.person_time[rows], self.row_weights[rows]
        return attrs.evolve(
            self, state=super().take(rows).state, person_time=time, row_weights=weights
        )


_ROWWISE: dict[str, type[Likelihood]] = {
    each.kind: each for each in (GaussianLikelihood, BinomialLikelihood, PoissonLikelihood)
}
CANONICAL_LINK = {kind: each.link for kind, each in _ROWWISE.items()} | {"survival": "log"}


def likelihood(data: MixtureData, ties: str = "efron") -> Likelihood:
    """The likelihood that suits the outcome, with the data's weights, entry and strata."""
    return data.outcome_kind.likelihood(data, ties)
