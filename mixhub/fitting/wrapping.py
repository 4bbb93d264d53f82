"""A scikit-learn estimator, or a pair of functions, as a method."""

from __future__ import annotations

import inspect
import itertools
from typing import TYPE_CHECKING, Any

import attrs
import cloudpickle
import numpy as np

from mixhub.contract.errors import MixhubError
from mixhub.contract.hookspecs import hookimpl
from mixhub.contract.registry import default_registry
from mixhub.contract.specs import Method, MethodSpec, NoOptions, method
from mixhub.numerics.linear import solve
from mixhub.numerics.links import relink

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping

    from mixhub.contract.arrays import Array
    from mixhub.data.mixture import MixtureData, Rows
    from mixhub.fitting.context import Context


@attrs.frozen
class ByValue:
    """Pickles what a notebook defined, which plain pickle can only name."""

    value: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (cloudpickle.dumps(self.value),)


def _restore(pickled: bytes) -> ByValue:
    return ByValue(cloudpickle.loads(pickled))


@attrs.frozen(eq=False)
class _Deconfounding:
    """Keeps confounding out of a learner that would shrink the covariates like any other column.

    A measured outcome is given less the covariates' part, their ``slopes`` in a regression on all
    columns. No other outcome can be, so the exposures are given less their own regression on the
    covariates, ``leaning``. Neither changes a learner that is linear and unpenalised.
    """

    centre: Array  # [covariate]
    slopes: Array  # [covariate]
    leaning: Array  # [covariate, exposure]

    @classmethod
    def of(cls, data: MixtureData, wanted: bool) -> _Deconfounding:
        count, exposures = data.covariates.shape[1], data.exposures.shape[1]
        centre = np.average(data.covariates, axis=0, weights=data.weights) if count else np.empty(0)
        none = cls(centre, np.zeros(count), np.zeros((count, exposures)))
        if not (wanted and count):
            return none
        if data.outcome_kind.link != "identity":
            return attrs.evolve(
                none, leaning=_slopes(data.covariates, data.exposures, data.weights)
            )
        # With too many exposures to fit, the covariates keep all that they share with them.
        crowded = count + exposures > len(data) / 2
        columns = data.covariates if crowded else np.hstack([data.covariates, data.exposures])
        return attrs.evolve(none, slopes=_slopes(columns, data.outcome, data.weights)[:count])

    def predictors(self, rows: Rows) -> Array:
        exposures = rows.exposures - (rows.covariates - self.centre) @ self.leaning
        return np.hstack([exposures, rows.covariates])

    def offset(self, rows: Rows) -> Array:
        return (rows.covariates - self.centre) @ self.slopes


def _slopes(columns: Array, target: Array, weights: Array) -> Array:
    centred = columns - np.average(columns, axis=0, weights=weights)
    weighted = centred.T * weights
    return solve(weighted @ centred, weighted @ target)


def prediction_floor(data: MixtureData) -> float:
    """Stands for a predicted mean of 0, as a tree can give, whose log would swamp every ratio."""
    return 0.1 / len(data)


def require_means(mean: Array, link: str) -> None:
    """Refuse predictions that cannot be means under the logit or the log link."""
    if (mean < 0).any() or (link == "logit" and (mean > 1).any()):
        wanted = "a probability" if link == "logit" else "a mean count or a relative hazard"
        raise MixhubError(
            f"A wrapped predict must return {wanted}, not the link scale; it returned "
            f"values from {mean.min():.3g} to {mean.max():.3g}."
        )


@attrs.frozen
class WrappedModel:
    link: str
    state: ByValue
    function: ByValue
    deconfounding: _Deconfounding
    floor: float  # Also for means just above 0, which an overconfident classifier gives.

    def predict(self, rows: Rows) -> Array:
        predictors = self.deconfounding.predictors(rows)
        mean = np.asarray(self.function.value(self.state.value, predictors), dtype=float)
        if self.link != "identity":
            require_means(mean, self.link)
            mean = mean.clip(self.floor, 1 - self.floor if self.link == "logit" else None)
        return relink(mean.ravel(), "identity", self.link) + self.deconfounding.offset(rows)


@attrs.frozen
class _Plugin:
    spec: MethodSpec
    fit: ByValue
    predict: ByValue
    adjust: bool

    @hookimpl
    def mixhub_methods(self) -> list[MethodSpec]:
        return [self.spec]

    @hookimpl
    def mixhub_fit(self, data: MixtureData, context: Context) -> WrappedModel:
        offered = {"weights": data.weights.copy(), "rng": context.rng}
        asked = inspect.signature(self.fit.value).parameters
        extras = {name: value for name, value in offered.items() if name in asked}
        deconfounding = _Deconfounding.of(data, self.adjust)
        outcome = data.outcome - deconfounding.offset(data)
        state = self.fit.value(deconfounding.predictors(data), outcome, **extras)
        link, floor = data.outcome_kind.link, prediction_floor(data)
        return WrappedModel(link, ByValue(state), self.predict, deconfounding, floor)


@attrs.frozen
class _Estimator:
    """A scikit-learn estimator as a pair of functions."""

    estimator: Any

    @property
    def weight_parameter(self) -> str | None:
        from sklearn.utils.validation import has_fit_parameter

        step, last = getattr(self.estimator, "steps", [("", self.estimator)])[-1]
        prefix = f"{step}__" if step else ""
        return f"{prefix}sample_weight" if has_fit_parameter(last, "sample_weight") else None

    def fit(self, predictors: Array, outcome: Array, weights: Array, rng: Any) -> Any:
        from sklearn.base import clone

        fresh = clone(self.estimator)
        unseeded = [k for k, v in fresh.get_params().items() if "random_state" in k and v is None]
        fresh.set_params(**{name: int(rng.integers(2**31)) for name in unseeded})
        weighted = {self.weight_parameter: weights} if self.weight_parameter else {}
        return fresh.fit(predictors, outcome, **weighted)

    @staticmethod
    def predict(fitted: Any, predictors: Array) -> Array:
        if hasattr(fitted, "predict_proba"):
            return fitted.predict_proba(predictors)[:, 1]
        return fitted.predict(predictors)


def wrap(
    estimator: Any = None,
    name: str | None = None,
    *,
    fit: Callable[..., Any] | None = None,
    predict: Callable[[Any, Array], Any] | None = None,
    outcomes: str | Iterable[str] | None = None,
    bootstrap: bool = False,
    adjust: bool = True,
) -> Method:
    """Register a scikit-learn ``estimator``, or ``fit`` and ``predict`` functions, as a method.

    ``fit(predictors, outcome)`` returns anything, and is also given ``weights`` and ``rng`` if it
    names them. ``predict(fitted, predictors)`` returns the mean or the probability. The predictors
    are the exposures and then the covariates. So that a learner that shrinks leaves no confounding,
    the covariates' linear part is first taken out of a continuous outcome, or else out of the
    exposures; ``adjust=False`` passes both as they are.

    ``outcomes`` defaults to binary for a classifier, which also gives survival, and otherwise to
    continuous. There is no interval unless ``bootstrap=True``: pass that only for a learner that
    neither shrinks nor searches. Giving a name again replaces that method; default names are
    numbered instead.
    """
    registry, named = default_registry(), name is not None
    if isinstance(estimator, type):
        raise MixhubError(f"wrap takes an instance, such as {estimator.__name__}(), not the class.")
    if estimator is not None and fit is predict is None and hasattr(estimator, "get_params"):
        from sklearn.base import is_classifier

        if is_classifier(estimator) and not hasattr(estimator, "predict_proba"):
            raise MixhubError(
                f"{type(estimator).__name__} gives no probabilities. Wrap it in "
                "sklearn.calibration.CalibratedClassifierCV first."
            )
        adapter = _Estimator(estimator)
        fit, predict, weights = adapter.fit, adapter.predict, bool(adapter.weight_parameter)
        name = name or type(estimator).__name__
        outcomes = outcomes or ("binary" if is_classifier(estimator) else None)
    elif estimator is None and callable(fit) and callable(predict):
        weights = "weights" in inspect.signature(fit).parameters
        name = name or getattr(fit, "__name__", "wrapped").replace("<lambda>", "wrapped")
    else:
        raise MixhubError("wrap takes a scikit-learn estimator, or both fit= and predict=.")
    if not named:  # Or the estimators of a loop would each replace the last.
        stem, numbers = name, itertools.count(2)
        while name in registry.offers():
            name = f"{stem}_{next(numbers)}"
    held = {"weights": weights, "shrinks": not bootstrap}
    spec = wrapped_spec(name, outcomes or "continuous", held)
    if "survival" in spec.outcomes:
        raise MixhubError("For survival, wrap a classifier with outcomes='binary'.")
    return register_wrapped(_Plugin(spec, ByValue(fit), ByValue(predict), adjust), name)


def wrapped_spec(
    name: str, outcomes: str | Iterable[str], held: Mapping[str, bool], config: type = NoOptions
) -> MethodSpec:
    """``held`` says of each capability whether the method has it."""
    try:
        return MethodSpec(name, outcomes, config, capabilities=[k for k in held if held[k]])
    except ValueError as error:
        raise MixhubError(f"Cannot wrap {name!r}: {error.args[0]}") from error


def register_wrapped(plugin: object, name: str) -> Method:
    """Register the plugin of one method, in place of any wrapped one of that name."""
    registry = default_registry()
    if any(provider.package for provider, _ in registry.offers().get(name, ())):
        raise MixhubError(f"{name!r} is an installed method. Give the wrapped one another name.")
    registry.register(plugin, name, replace=True)
    return method(name)
