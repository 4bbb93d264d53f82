"""Smoothing parameters by restricted maximum likelihood.

The criterion is the Laplace approximation of Wood (2011). Each round replaces the log likelihood
by a quadratic, and the change in the information's determinant by a line. That leaves the gradient,
and so the optimum, exact, while a round's work on the rows is the same however many smoothing
parameters there are.

Most penalties end at infinity. So a large model starts with all of them there, wakes those that
the data call for, and works only in the columns that these leave standing.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np
from scipy.linalg import blas, lapack

from mixhub.contract.errors import MixhubError
from mixhub.numerics.bias_reduction import determinant_slope
from mixhub.numerics.descent import line_search
from mixhub.numerics.dormant import Dormant
from mixhub.numerics.linear import invert_factor
from mixhub.numerics.small_sample import is_nearly_quadratic

if TYPE_CHECKING:
    from scipy import sparse

    from mixhub.contract.arrays import Array, Mask
    from mixhub.numerics.covariance import CentredDesign
    from mixhub.numerics.likelihoods import Likelihood

# Log smoothing parameters stay this near to where penalty and information are comparable.
_MARGIN = 13.0
_LONGEST_STEP = 3.0
_FAINT = 1e-2  # A slope at which a long step risks little.
_TRUSTED = 0.5  # How far a round's smoothing may move a typical row's linear predictor.
_LARGE = 500_000_000  # Multiplications to form and invert the information.
_LIGHT_ROUNDS = 20
_SHEDDING_ROUNDS = 4
_ROUNDS = 100


class _Precision(NamedTuple):
    flat: float  # A slope of the restricted log likelihood that counts as zero.
    distance: float  # The search ends at such a squared move of the fit, in standard errors,
    step: float  # and such a change in the log smoothing parameters.
    steps: int  # Newton steps in a round.


_FINE = _Precision(flat=1e-4, distance=1e-6, step=0.01, steps=20)
# Among hundreds of parameters some always crawl along a flat criterion, and change no answer.
_COARSE = _Precision(flat=1e-2, distance=0.1, step=np.inf, steps=4)


class Point(NamedTuple):
    """The penalised optimum of a quadratic log likelihood at one choice of smoothing."""

    criterion: float  # The negative restricted log likelihood, up to a constant
    log_smoothing: Array  # [penalty]
    ridge: Array  # [column]: the penalty's diagonal
    coefficients: Array
    factor: Array  # Cholesky's, of information plus penalty
    dispersion: float


@attrs.frozen(eq=False)
class Working:
    """The loss ``(b' information b / 2 - b' target) / dispersion`` with diagonal penalties.

    ``drift`` is the slope in ``b`` of half the log determinant of information plus penalty.
    With finite ``df`` the dispersion is estimated too: it is ``dispersion`` where ``b`` is zero,
    and falls as ``b`` explains the outcome.
    """

    information: Array
    target: Array
    drift: Array
    roughness: sparse.csr_array  # [penalty, column]
    dispersion: float
    df: float = np.inf

    def at(self, log_smoothing: Array) -> Point:
        ridge = np.exp(log_smoothing) @ self.roughness
        factor, failed = _factor(self.information, ridge)
        if failed:
            return Point(np.inf, log_smoothing, ridge, self.target, factor, self.dispersion)
        coefficients = lapack.dpotrs(factor, self.target, lower=True)[0]
        explained = self.target @ coefficients / self.dispersion
        misfit, left = -explained / 2, max(1 - explained / self.df, 1e-12)
        if np.isfinite(self.df):
            misfit = self.df / 2 * np.log(left)
        determinants = np.log(factor.diagonal()).sum() - np.log(ridge[ridge > 0]).sum() / 2
        criterion = misfit + determinants + self.drift @ coefficients
        return Point(criterion, log_smoothing, ridge, coefficients, factor, self.dispersion * left)

    def derivatives(self, point: Point, inverse: Array) -> tuple[Array, Array]:
        """The criterion's gradient and Hessian in the log smoothing parameters, once no column is
        free of penalty."""
        smoothing, prior = np.exp(point.log_smoothing), 1 / point.ridge
        slope = point.coefficients / point.dispersion - 2 * inverse @ self.drift
        by_column = slope * point.coefficients + inverse.diagonal() - prior
        gradient = smoothing * (self.roughness @ by_column) / 2
        kernel = inverse * (np.outer(slope, point.coefficients) + inverse / 2)
        kernel.flat[:: len(kernel) + 1] -= prior**2 / 2
        cross = self.roughness @ (self.roughness @ kernel).T
        penalised = self.roughness @ point.coefficients**2 / point.dispersion
        cross = (cross + cross.T + np.outer(penalised, penalised) / self.df) / 2
        return gradient, np.diag(gradient) - cross * np.outer(smoothing, smoothing)

    def within(self, kept: Mask, point: Point) -> Working:
        """The same problem in the ``kept`` columns. The others are solved for exactly, with their
        penalties held where they are at ``point``."""
        factor = _factor(self.information[np.ix_(~kept, ~kept)], point.ridge[~kept])[0]
        sides = np.vstack([self.information[kept], self.target, self.drift])[:, ~kept]
        halved = blas.dtrsm(1.0, factor, sides.T, lower=True)
        absorbed = halved.T @ halved
        target = self.target[kept] - absorbed[-2, :-2]
        return Working(
            self.information[np.ix_(kept, kept)] - absorbed[:-2, :-2],
            target,
            self.drift[kept] - absorbed[-1, :-2],
            self.roughness[:, kept],
            point.dispersion + target @ point.coefficients[kept] / self.df,
            self.df,
        )


def _factor(information: Array, ridge: Array) -> tuple[Array, int]:
    total = information.copy()
    total.flat[:: len(total) + 1] += ridge
    return lapack.dpotrf(total.T, lower=True, overwrite_a=True)


def _edf(point: Point) -> Array:
    """``[column]``: effective parameters."""
    half = lapack.dtrtri(point.factor, lower=True)[0]
    return 1 - point.ridge * np.einsum("ij,ij->j", half, half)


def _active(point: Point, edf: Array, flat: float) -> Mask:
    """``[column]``: those whose penalty bears on the criterion. Most are soon smoothed away."""
    penalty = point.ridge * point.coefficients**2 / point.dispersion
    return (point.ridge > 0) & (edf + penalty > flat)


class Smoothing(NamedTuple):
    values: Array  # [penalty]
    coefficients: Array
    converged: bool
    kept: Mask  # [column]: the others are smoothed away, and their coefficients are zero
    information: Array | None  # Of the kept columns, if one Gram matrix served every round.


def given_smoothing(penalty: tuple[float, ...], count: int, each: str) -> Array:
    """``[count]`` from the user's option. An error says that there is one for ``each``."""
    if len(penalty) not in (1, count):
        several = f", or {count}: one for {each}" if count > 1 else ""
        raise MixhubError(f"penalty has {len(penalty)} values. Give one{several}.")
    return np.ones(count) * penalty


def choose_smoothing(
    centred: CentredDesign,
    roughness: sparse.csr_array,
    start: Array,
    dispersion: float | None = None,
) -> Smoothing:
    """Alternate the best smoothing for a quadratic with a Newton step in the coefficients.

    The ``dispersion`` is estimated along with them, unless it is given.
    """
    loss, (rows, width) = centred.loss, centred.columns.shape
    coefficients, eta, exact = start.copy(), centred.columns @ start, loss.quadratic
    dormant, kept = None, np.ones(width, bool)
    design, used = centred.columns, kept  # The columns of ``design``, among which are those kept.
    if (rows + width) * width**2 > _LARGE:
        dormant = Dormant.of(centred, roughness, eta)
        low, guess, high = _range(dormant.own, roughness)
        log_smoothing, kept = high, roughness.sum(axis=0) == 0
        variance = dispersion or loss.dispersion(eta, kept.sum())
    else:
        rough, information = roughness, centred.information(eta)
        low, log_smoothing, high = _range(information.diagonal(), roughness)
    inflation = _design_effect(centred, roughness, eta)
    previous, reach = np.zeros(len(low)), np.full(len(low), 2 * _LONGEST_STEP)
    precision, waking, steady = _COARSE if dormant else _FINE, bool(dormant), True
    for done in range(_ROUNDS):
        if dormant:
            if waking and steady:
                log_smoothing, gain = dormant.wake(coefficients, variance, log_smoothing, guess)
                waking = not done or gain > 1 + len(low) / 20  # Noise alone gives a quarter each.
            # Columns leave only at first, or one at the threshold would come and go for ever.
            standing = dormant.standing(log_smoothing) | (kept & (done > _SHEDDING_ROUNDS))
            if not done or (standing != kept).any():
                kept, coefficients = standing, coefficients * standing
                if dormant.gram is None:  # Otherwise a copy would cost more than it saves.
                    design, used = centred.columns.compress(kept, axis=1), kept
                eta, rough = design @ coefficients[used], roughness[:, kept]
            information = dormant.information(eta, design, kept)
        elif done and not exact:
            information = centred.information(eta)
        own, among = coefficients[kept], kept[used]
        working, origin = _quadratic(loss, design, among, eta, information, rough, own, dispersion)
        working = attrs.evolve(
            working, dispersion=working.dispersion * inflation, df=working.df / inflation
        )
        point = working.at(log_smoothing)
        while np.isinf(point.criterion) and (point.log_smoothing < high).any():
            point = working.at(np.minimum(point.log_smoothing + _LONGEST_STEP, high))
        edf = _edf(point)
        if dormant:
            dormant.observe(kept, point.ridge, edf)
        if not exact:
            drift, total = working.drift, information + np.diag(point.ridge)
            if not (dormant and is_nearly_quadratic(centred.data, edf.sum())):
                columns = design if among.all() else design.compress(among, axis=1)
                drift = determinant_slope(loss, eta, columns, total, edf)
            noise = inflation * (dispersion or loss.dispersion(eta, edf.sum()))
            point = point._replace(dispersion=noise)
            working = attrs.evolve(working, drift=drift, dispersion=point.dispersion)
        bounds = np.clip(point.log_smoothing + np.outer([-1, 1], reach), low, high)
        # The first quadratics are far from the last: followed too far they lead to other optima.
        inner = precision._replace(steps=4) if done < 2 else precision
        best = _best_smoothing(working, point, edf, bounds, inner)
        limit = np.inf if exact else _TRUSTED**2 * loss.derivatives(eta)[2].sum()
        point = _trusted(working, point, best, limit)
        moved, variance = origin + point.coefficients - own, point.dispersion
        step, distance = point.log_smoothing - log_smoothing, moved @ information @ moved / variance
        steady = bool(distance < edf.sum())  # The fit moved by less than its own noise.
        short = distance < precision.distance and abs(step).max() < precision.step
        if settled := short and not waking:
            break
        # The approximation changes between rounds, which can swing a parameter back and forth.
        # Damping those swings also slows the rest, so it is light until it proves to be needed.
        swung = (step * previous < 0) & (np.abs(step) > np.abs(previous) / 3)
        grown = np.maximum(reach, 1.5 * np.abs(step))
        if done < _LIGHT_ROUNDS:
            swung &= np.abs(step) > np.maximum(np.abs(previous) / 2, 0.01)
            grown = 3 * reach
        reach = np.where(swung, np.abs(step) / 2, grown).clip(1e-3)
        previous, log_smoothing = step, point.log_smoothing
        coefficients[kept], eta = _descend(loss, design, among, own, eta, moved, point.ridge)
    lasting = information if dormant and dormant.gram is not None else None
    return Smoothing(np.exp(point.log_smoothing), coefficients, bool(settled), kept, lasting)


def _design_effect(centred: CentredDesign, roughness: sparse.csr_array, eta: Array) -> float:
    """The most by which clusters or weights inflate the variance of one penalty's scores.

    The noise is taken to be that much larger (Rao and Scott 1981). Otherwise REML reads the
    clusters' own means as a curve in an exposure that they share, and passes through each.
    """
    data, loss = centred.data, centred.loss
    if not data.design.is_complex:
        return 1.0
    _, gradient, curvature = loss.derivatives(eta)
    dispersion, largest = loss.dispersion(eta, centred.first_term), 1.0
    for own in np.split(roughness.indices, roughness.indptr[1:-1]):
        columns = centred.columns[:, own]
        actual = data.sandwich(columns * gradient[:, None]).trace()
        largest = max(largest, actual / max(dispersion * (curvature @ columns**2).sum(), 1e-300))
    return largest


def _quadratic(
    loss: Likelihood,
    design: Array,
    kept: Mask,
    eta: Array,
    information: Array,
    roughness: sparse.csr_array,
    coefficients: Array,
    dispersion: float | None,
) -> tuple[Working, Array]:
    """The loss expanded about ``coefficients``, and the origin ``[column]`` of that quadratic.

    The free columns are measured from where they are, or a large mean would swamp the rest.
    """
    free = roughness.sum(axis=0) == 0
    origin, gradient = coefficients * free, loss.derivatives(eta)[1]
    target, df = information @ (coefficients - origin) - (gradient @ design)[kept], np.inf
    if loss.quadratic and dispersion is None:
        dispersion = loss.dispersion(_predict(design, kept, origin), free.sum())
        df = len(design) - free.sum()
    no_drift = np.zeros(len(origin))
    return Working(information, target, no_drift, roughness, dispersion or 1.0, df), origin


def _best_smoothing(
    working: Working, point: Point, edf: Array, bounds: Array, precision: _Precision
) -> Array:
    """Newton steps in the log smoothing parameters, within ``bounds``, on the active columns."""
    low, high = bounds

    def evaluate(log_smoothing: Array) -> Point:
        return working.at(np.clip(log_smoothing, low, high))

    for _ in range(precision.steps):
        active = _active(point, edf, precision.flat)
        if not active.any():
            break
        if active.mean() < 0.8 or not point.ridge.all():
            working = working.within(active, point)
            point = working.at(point.log_smoothing)
            if np.isinf(point.criterion):
                break
        inverse = invert_factor(point.factor)
        edf = 1 - point.ridge * inverse.diagonal()
        gradient, hessian = working.derivatives(point, inverse)
        room = np.where(gradient < 0, high - point.log_smoothing, point.log_smoothing - low)
        free = (room > 1e-6) & (np.abs(gradient) > precision.flat)
        if not free.any():
            break
        step = np.zeros(len(low))
        step[free] = _newton_step(gradient[free], hessian[np.ix_(free, free)])
        # On the way to infinity the criterion decays exponentially, and Newton's steps stay at 1.
        fading = np.abs(gradient + hessian.diagonal()) < -gradient / 10
        step[fading & (step > 0.8) & (gradient > -_FAINT)] = _LONGEST_STEP
        reached = line_search(evaluate, point.log_smoothing, step, point.criterion)
        if reached is None:
            break
        point = reached[1]
    return point.log_smoothing


def _trusted(working: Working, point: Point, best: Array, limit: float) -> Point:
    """A point towards the ``best`` log smoothing, whose coefficients are within a squared distance
    ``limit``, where the quadratic holds. With few events, going further ends in separation."""
    for size in 0.5 ** np.arange(6):
        trial = working.at(point.log_smoothing + size * (best - point.log_smoothing))
        moved = trial.coefficients - point.coefficients
        if np.isfinite(trial.criterion) and moved @ working.information @ moved < limit:
            break
    return trial if np.isfinite(trial.criterion) else point


def _range(diagonal: Array, roughness: sparse.csr_array) -> tuple[Array, Array, Array]:
    """Each log smoothing parameter's lower bound, start and upper bound."""
    penalties = roughness.tocoo()
    balance = np.log(diagonal.clip(1e-300)[penalties.col] / penalties.data)
    least, most = np.full(penalties.shape[0], np.inf), np.full(penalties.shape[0], -np.inf)
    np.minimum.at(least, penalties.row, balance)
    np.maximum.at(most, penalties.row, balance)
    # A two-valued exposure has nothing to penalise.
    least, most = np.nan_to_num(least, posinf=0), np.nan_to_num(most, neginf=0)
    return least - _MARGIN, most - 1, most + _MARGIN


def _newton_step(gradient: Array, hessian: Array) -> Array:
    """A bounded step that goes downhill even where the criterion is not convex."""
    values, vectors = np.linalg.eigh(hessian)
    lengths = -(gradient @ vectors) / np.abs(values).clip(1e-12)
    return vectors @ lengths.clip(-_LONGEST_STEP, _LONGEST_STEP)


def _predict(design: Array, kept: Mask, coefficients: Array) -> Array:
    every = np.zeros(len(kept))
    every[kept] = coefficients
    return design @ every


def _descend(
    loss: Likelihood,
    design: Array,
    kept: Mask,
    coefficients: Array,
    eta: Array,
    step: Array,
    ridge: Array,
) -> tuple[Array, Array]:
    """Take as much of ``step`` as lowers the true penalised loss."""

    def evaluate(trial: Array) -> tuple[float, Array]:
        moved = _predict(design, kept, trial)
        return loss.loss(moved) + ridge @ trial**2 / 2, moved

    objective = loss.loss(eta) + ridge @ coefficients**2 / 2
    reached = line_search(evaluate, coefficients, step, objective)
    return (coefficients, eta) if reached is None else (reached[0], reached[1][1])


def cautious(smoothing: Array, roughness: sparse.csr_array, inverse: Array) -> Array:
    """The smaller smoothing at which each penalty's variance component is one standard error above
    its estimate, given the ``inverse`` of information plus penalty."""
    ridge = smoothing @ roughness
    learned = np.diag(np.divide(1, ridge, out=np.zeros_like(ridge), where=ridge > 0)) - inverse
    fisher = roughness.multiply(roughness @ learned**2).sum(axis=1) * smoothing**2 / 2
    # The variance component 1 / smoothing has a relative error of fisher ** -0.5.
    return smoothing / (1 + fisher.clip(1e-30) ** -0.5)
