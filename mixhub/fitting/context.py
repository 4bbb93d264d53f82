"""What core lends to a method while it fits."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from mixhub.contract import specs
from mixhub.contract.errors import MixhubError
from mixhub.fitting.dispatch import dispatch

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from mixhub.contract.arrays import Array, IntArray, Mask
    from mixhub.contract.registry import Registry
    from mixhub.data.mixture import MixtureData
    from mixhub.fitting.fitted import Fitted


def silent(message: str, share: float | None = None) -> None:
    """Show no progress."""


@attrs.frozen(eq=False)
class Context:
    """Randomness, folds and nested fits for the rows being fitted.

    Every fold, holdout and resample keeps a sampling unit's rows together, and does not depend
    on the order of the rows. Each takes ``data=`` for a part of those rows.

    ``intervals`` is False where only predictions and selections will be used, as in splits and
    resamples, so that inference can be skipped. ``rough`` is True where those
    may also come from a short run of a sampler. ``cores`` is how many threads the method may
    use; its answer must not depend on that. ``progress(message, share=None)`` tells the user.
    """

    rng: np.random.Generator
    data: MixtureData
    registry: Registry
    intervals: bool = True
    cores: int = 1
    progress: Callable[..., None] = silent
    rough: bool = False

    def folds(self, k: int | Sequence[int], data: MixtureData | None = None) -> IntArray:
        """``[row]``: folds numbered from 0, with cases spread evenly; fewer than ``k`` if units
        are. A label for each row, in place of ``k``, gives the user's own folds."""
        data = self.data if data is None else data
        if not isinstance(k, Integral):
            if np.shape(k) != (len(data),) or len(np.unique(k)) < 2:
                raise MixhubError(
                    f"folds must be a count, or a label for each of the {len(data):,} rows "
                    "being fitted, with at least two labels. Inside splits, give a count."
                )
            return np.unique(k, return_inverse=True)[1]
        if k < 2:
            raise MixhubError(f"folds must be at least 2, not {k}.")
        return _shuffled_units(data, self.rng) % int(k)

    def holdout(self, share: float, data: MixtureData | None = None) -> Mask:
        """``[row]``: True for about ``share`` of the units, and of the cases."""
        return holdout(self.data if data is None else data, share, self.rng)

    def resamples(self, count: int, data: MixtureData | None = None) -> Iterator[Array]:
        """Bootstrap multipliers ``[row]`` of the weights, which respect the survey design."""
        data = self.data if data is None else data
        return (multipliers[data.unit] for multipliers in data.design.resample(count, self.rng))

    def fit(
        self,
        method: specs.MethodLike,
        data: MixtureData,
        *,
        intervals: bool = False,
        **options: Any,
    ) -> Fitted:
        """Fit any registered method, with screening and discrete time where they apply."""
        return dispatch(specs.method(method, **options), self.nested(data, intervals=intervals))

    def nested(self, data: MixtureData, *, intervals: bool) -> Context:
        """The context of a fit inside this one, with a stream of its own."""
        rng = self.rng.spawn(1)[0]
        return attrs.evolve(self, rng=rng, data=data, intervals=intervals, rough=not intervals)


def holdout(data: MixtureData, share: float, rng: np.random.Generator) -> Mask:
    """``[row]``: True for about ``share`` of the units, and of the cases."""
    place = _shuffled_units(data, rng)
    units = place.max() + 1
    held = np.clip(round(share * units), 1, units - 1)
    start = rng.integers(units)
    return (place * held + start) // units != ((place + 1) * held + start) // units


def _shuffled_units(data: MixtureData, rng: np.random.Generator) -> IntArray:
    """``[row]``: its unit's place in a random order that puts units with cases together."""
    units, unit = np.unique(data.unit, return_inverse=True)
    if len(units) < 2:
        raise MixhubError(
            "Folds and splits keep each cluster whole, and these rows are all in one cluster. "
            "Leave out clusters=, or use a method that needs no tuning."
        )
    key = rng.random(len(units)) + data.outcome_kind.fold_groups(data.outcome, unit)
    return np.argsort(np.argsort(key))[unit]
