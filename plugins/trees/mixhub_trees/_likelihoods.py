"""The outcome models of BART: all that a chain updates between two sweeps over the trees.

Each holds the arrays that `_moves.sweep` reads, and the coefficients of a linear part whose
prior is too weak to shrink anything that the data inform. Its last ``slight`` columns are the
exception: they have unit variance, and a prior standard deviation of two standard errors.
"""

import numpy as np
from scipy import linalg, special, stats

from mixhub.numerics import Array

from ._rows import Singles

# The linear part's columns have unit range or spread; this only keeps separated data proper.
_LINEAR_PRECISION = 1 / 10.0**2
_SLIGHT = 2.0  # Standard errors. The posterior then keeps four fifths of a term.
_RESIDUAL_DEGREES = 3.0
_RESIDUAL_QUANTILE = 0.9


class OutcomeModel:
    """``linear`` is [row, column] and may have no columns. Weights are positive frequencies."""

    log_gamma = False
    state: Singles
    state_weight: Singles
    mass: Singles
    #: The linear predictor is ``centre + scale * (trees + linear @ coefficients)``.
    centre: float
    scale = 1.0
    #: The prior puts the sum of trees within this distance of zero, at ``shrinkage`` SDs.
    reach: float
    #: Of the whole sample about a constant, in units of ``scale``: 1 / its squared standard error.
    information: float
    coefficients: Array
    #: Of the residuals, in units of ``scale``, where the outcome has one.
    variance = float("nan")

    def update(self, rng: np.random.Generator, tuning: bool) -> None:
        """Draw the linear part and the latent variables, given the trees."""
        raise NotImplementedError

    def gain(self, change: Singles) -> float:
        """What `add` would add to the log likelihood, given the latent variables."""
        if self.log_gamma:
            return float(self.mass @ change - (self.state * self.state_weight) @ np.expm1(change))
        return float((self.mass * change) @ (self.state - change / 2))

    def add(self, change: Singles) -> None:
        """Add ``change [row]`` to the linear predictor."""
        self.state[:] = self.state * np.exp(change) if self.log_gamma else self.state - change

    def added_since(self, state: Singles) -> Singles:
        """[row]: how the linear predictor has changed since it had this ``state``."""
        return np.log(self.state / state) if self.log_gamma else state - self.state

    def _prior_precisions(self, linear: Array, slight: int) -> Array:
        precisions = _LINEAR_PRECISION, self.information / _SLIGHT**2
        return np.repeat(precisions, [linear.shape[1] - slight, slight])


class _NormalLeaves(OutcomeModel):
    def __init__(self, target: Array, weights: Array, linear: Array, slight: int) -> None:
        self.weights = weights
        self.state = target.astype(np.float32)
        self.mass = self.state_weight = weights.astype(np.float32)
        # On these axes the coefficients are independent, whatever the residual variance.
        prior_sd = self._prior_precisions(linear, slight) ** -0.5
        gram = linear.T @ (weights[:, None] * linear) * np.outer(prior_sd, prior_sd)
        self._precisions, axes = np.linalg.eigh(gram)
        self._axes = prior_sd[:, None] * axes
        self._rotated = linear @ self._axes
        self._position = np.zeros(linear.shape[1])
        self.coefficients = self._position

    def _draw_linear(self, variance: float, rng: np.random.Generator) -> None:
        if not self._position.size:
            return
        score = (self.weights * self.state) @ self._rotated + self._precisions * self._position
        precision = self._precisions.clip(0) / variance + 1
        position = (score / variance + rng.standard_normal(score.size) * precision**0.5) / precision
        self.state -= self._rotated @ (position - self._position)
        self._position, self.coefficients = position, self._axes @ position


class Gaussian(_NormalLeaves):
    """Normal errors, with the priors of Chipman, George and McCulloch (2010)."""

    reach = 0.5

    def __init__(
        self, outcome: Array, weights: Array, linear: Array, rough_sd: float, slight: int = 0
    ) -> None:
        self.centre = float(np.average(outcome, weights=weights))
        self.scale = float(np.ptp(outcome))
        self.variance = (rough_sd / self.scale) ** 2
        self._prior_squares = self.variance * stats.chi2.isf(_RESIDUAL_QUANTILE, _RESIDUAL_DEGREES)
        self._count = float(weights.sum())
        self.information = self._count / self.variance
        super().__init__((outcome - self.centre) / self.scale, weights, linear, slight)

    def update(self, rng: np.random.Generator, tuning: bool) -> None:
        self._draw_linear(self.variance, rng)
        squares = self._prior_squares + float((self.weights * self.state) @ self.state)
        self.variance = squares / rng.chisquare(_RESIDUAL_DEGREES + self._count)
        self.mass[:] = self.weights / self.variance


class Probit(_NormalLeaves):
    """Truncated normal latent outcomes (Albert and Chib 1993). Rows have no weights."""

    reach = 3.0

    def __init__(self, outcome: Array, linear: Array, slight: int = 0) -> None:
        self.centre = float(special.ndtri(outcome.mean()))
        self.information = outcome.size * stats.norm.pdf(self.centre) ** 2 / outcome.var()
        self._sign = 2 * outcome - 1
        self._latent = np.full(outcome.size, self.centre)
        super().__init__(np.zeros(outcome.size), np.ones(outcome.size), linear, slight)

    def update(self, rng: np.random.Generator, tuning: bool) -> None:
        fitted = self._latent - self.state
        margin = self._sign * fitted
        # Rejection settles most rows at the cost of one normal draw; the rest are inverted.
        noise = rng.standard_normal(margin.size)
        rejected = np.flatnonzero(noise > margin)
        noise[rejected] = special.ndtri_exp(
            special.log_ndtr(margin[rejected]) - rng.standard_exponential(rejected.size)
        )
        self.state[:] = -self._sign * noise
        self._latent = fitted + self.state
        self._draw_linear(1.0, rng)


class Logit(OutcomeModel):
    """Gamma latent exposures (Murray 2021), given which the likelihood is Poisson's.

    With odds ``o``, ``(1 + o) ** -w`` is the mean of ``exp(-g * o)`` over ``g ~ Gamma(w)``. That
    is exact for fractional weights, and loses almost no information where events are rare, which
    is where normal and Polya-gamma latent variables mix worst.
    """

    log_gamma = True
    reach = float(special.logit(0.975))

    def __init__(self, outcome: Array, weights: Array, linear: Array, slight: int = 0) -> None:
        share = float(np.average(outcome, weights=weights))
        self.centre = float(special.logit(share))
        self.information = float(weights.sum()) * share * (1 - share)
        if share > 0.5:  # Model the rarer outcome.
            outcome, share, self.scale = 1 - outcome, 1 - share, -1.0
        self.weights = weights
        self.state = np.full(outcome.size, share / (1 - share), np.float32)
        self.state_weight = (weights * (1 - share)).astype(np.float32)
        self.mass = (weights * outcome).astype(np.float32)
        self.coefficients = np.zeros(linear.shape[1])
        self._linear = np.ascontiguousarray(linear.T, np.float32)
        self._event_sums = (weights * outcome) @ linear
        self._prior = self._prior_precisions(linear, slight)
        self._tuned = 0
        self._step = 0.5

    def update(self, rng: np.random.Generator, tuning: bool) -> None:
        self.state_weight[:] = rng.standard_gamma(self.weights) / (1 + self.state)
        if self.coefficients.size:
            self._move_linear(rng, tuning)

    def _move_linear(self, rng: np.random.Generator, tuning: bool) -> None:
        """A preconditioned Langevin move; at step 1 it draws from the normal approximation."""
        if tuning and self._tuned % 25 == 0:
            linear = self._linear.astype(np.float64)
            information = (linear * (self.weights * self.state / (1 + self.state))) @ linear.T
            information[np.diag_indices_from(information)] += self._prior
            self._root = linalg.inv(linalg.cholesky(information))

        def drift(coefficients: Array, expected: Singles) -> Array:
            score = self._event_sums - self._linear @ expected - self._prior * coefficients
            return self._step * (score @ self._root)

        spread = (self._step * (2 - self._step)) ** 0.5
        noise = rng.standard_normal(self.coefficients.size)
        expected = self.state * self.state_weight
        jump = drift(self.coefficients, expected) + spread * noise
        change = self._root @ jump
        proposal = self.coefficients + change
        # A wild proposal overflows, and is then rejected.
        with np.errstate(over="ignore", invalid="ignore"):
            growth = np.expm1(change.astype(np.float32) @ self._linear)
            extra = expected * growth
            back = (jump + drift(proposal, expected + extra)) / spread
            log_ratio = (
                self._event_sums @ change
                - extra.sum(dtype=np.float64)
                - 0.5 * self._prior * change @ (proposal + self.coefficients)
                + 0.5 * (noise @ noise - back @ back)
            )
        accepted = bool(-rng.standard_exponential() < log_ratio)
        if accepted:
            self.coefficients = proposal
            self.add(change.astype(np.float32) @ self._linear)
        if tuning:
            self._tuned += 1
            self._step = min(1.0, self._step * float(np.exp(0.3 * (accepted - 0.6))))
