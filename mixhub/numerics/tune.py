"""Cross-validation and its rules."""

from collections.abc import Callable, Iterable, Sequence

import attrs
import numpy as np
from numpy.typing import ArrayLike

from mixhub.contract.arrays import Array, IntArray, Mask
from mixhub.numerics import likelihood_kernels as kernels
from mixhub.numerics.compiled import kernel
from mixhub.numerics.likelihoods import Likelihood


@attrs.frozen(eq=False)
class Tuning:
    """Mean held-out deviance per unit of weight, and its standard error, ``[candidate]``."""

    mean: Array
    se: Array

    @classmethod
    def of_folds(cls, deviance: Array, weight: Array) -> "Tuning":
        """From each fold's total ``deviance [fold, candidate]`` and total ``weight [fold]``."""
        total = weight.sum()
        mean = deviance.sum(axis=0) / total
        variance = weight @ (deviance / weight[:, None] - mean) ** 2 / total
        return cls(mean, np.sqrt(variance / (len(weight) - 1)))

    def choose(self, rule: str = "min") -> int:
        """The best candidate, or by ``"1se"`` the first within one standard error of it.

        Candidates run from simplest to most complex; those with a NaN are passed over.
        """
        best = int(np.nanargmin(self.mean))
        if rule == "min":
            return best
        return int(np.argmax(self.mean <= self.mean[best] + self.se[best]))


def _losses(likelihood: Likelihood, etas: Array) -> Array:
    if likelihood.profiled:
        return np.array([likelihood.loss(eta) for eta in etas])
    return _rowwise_losses(likelihood.state, np.ascontiguousarray(etas, float))


@kernel
def _rowwise_losses(state: kernels.State, etas: Array) -> Array:
    losses = np.empty(len(etas))
    gradient, curvature = np.empty(etas.shape[1]), np.empty(etas.shape[1])
    for candidate in range(len(etas)):
        losses[candidate] = kernels.rowwise_derivatives(state, etas[candidate], gradient, curvature)
    return losses


def held_out_deviance(likelihood: Likelihood, etas: Array, held_out: Mask) -> Array:
    """``[candidate]``: the held-out rows' deviance under ``etas [candidate, row]``, all rows.

    If profiled, it is the deviance of all rows less that of the training rows (Verweij and van
    Houwelingen 1993), since a small fold has few risk sets, and would fit its own thresholds.
    """
    return _held_out_deviance(likelihood, held_out)(etas)


def _held_out_deviance(likelihood: Likelihood, held_out: Mask) -> Callable[[Array], Array]:
    def deviance(of: Likelihood) -> Callable[[Array], Array]:
        least = of.saturated_loss()
        return lambda etas: 2 * (_losses(of, etas) - least)

    if not likelihood.profiled:
        return deviance(likelihood.reweighted(likelihood.weights * held_out))
    everyone = deviance(likelihood)
    training = deviance(likelihood.reweighted(likelihood.weights * ~held_out))
    return lambda etas: everyone(etas) - training(etas)


def held_out_masks(folds: IntArray) -> list[Mask]:
    """Each fold's rows, from the labels ``[row]`` that ``context.folds`` gives."""
    return [folds == fold for fold in np.unique(folds)]


def cross_validate(
    losses: Iterable[ArrayLike], weight: Array, stop: Callable[[Tuning], bool] | None = None
) -> Tuning:
    """Take candidates in turn, until they run out or ``stop`` says so of those so far.

    ``losses`` yields the total held-out loss ``[fold]`` of a candidate, or ``[fold, candidate]`` of
    several, and ``weight [fold]`` is what each total is over. A generator fits only what is used.
    """
    found = []
    for each in losses:
        found.append(np.reshape(each, (len(weight), -1)))
        if stop is not None and stop(Tuning.of_folds(np.hstack(found), weight)):
            break
    return Tuning.of_folds(np.hstack(found), weight)


class Folds:
    """Each fold's ``training`` rows, from the ``labels [row]`` that ``context.folds`` gives."""

    def __init__(self, likelihood: Likelihood, labels: IntArray) -> None:
        masks = held_out_masks(labels)
        self.training = [~mask for mask in masks]
        self._deviances = [_held_out_deviance(likelihood, mask) for mask in masks]
        self._weight = np.array([likelihood.weights[mask].sum() for mask in masks])

    def follow(
        self, candidates: Iterable[Sequence[Array]], stop: Callable[[Tuning], bool] | None = None
    ) -> Tuning:
        """Cross-validate ``candidates``, which are each fold's linear predictors of all rows."""

        def deviances(etas: Sequence[Array]) -> Array:
            found = [each(eta[None]) for each, eta in zip(self._deviances, etas, strict=True)]
            return np.minimum(found, 1e100)  # An overflow would leave no standard error.

        return cross_validate(map(deviances, candidates), self._weight, stop)


def tune(
    path: Callable[[Mask], Iterable[Array]],
    likelihood: Likelihood,
    folds: IntArray,
    stop: Callable[[Tuning], bool] | None = None,
) -> Tuning:
    """Cross-validate on deviance.

    ``path(training)`` fits every candidate to the rows in that mask and returns linear
    predictors ``[candidate, row]`` for all rows. ``folds [row]`` comes from ``context.folds``.
    If ``path`` yields them instead, the folds advance in step, and ``stop`` can end them early.
    """
    parts = Folds(likelihood, folds)
    return parts.follow(zip(*map(path, parts.training), strict=True), stop)
