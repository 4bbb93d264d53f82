"""One method on one kind of outcome, with the fits that its checks share."""

from __future__ import annotations

import functools
from collections.abc import Callable

import attrs
import numpy as np

from mixhub.contract.arrays import Array
from mixhub.contract.errors import NotApplicable
from mixhub.contract.registry import Registry
from mixhub.contract.specs import Method, MethodSpec
from mixhub.data.cohort_data import CohortData
from mixhub.fitting.fit import Fit
from mixhub.outcomes import outcome_kind
from mixhub.testing.answers import answer
from mixhub.testing.samples import Sample


class Irrelevant(Exception):
    """The method has nothing of the sort that a check tests, which is then neither passed nor
    skipped."""


@attrs.frozen(eq=False, slots=False)
class Trial:
    """``supplied`` are the author's data. Simulated ones have exposures ``like`` theirs."""

    method: Method
    kind: str
    registry: Registry
    seed: int = 0
    supplied: CohortData | None = None
    like: CohortData | None = None

    @property
    def spec(self) -> MethodSpec:
        return self.registry.spec(self.method.name)

    @functools.cached_property
    def simulated(self) -> Trial:
        """The trial for checks that need to know the truth."""
        if self.supplied is None:
            return self
        return attrs.evolve(self, supplied=None, like=self.supplied)

    def sample(self, rows: int = 300) -> Sample:
        if self.like is not None:
            rows = max(rows, 10 * len(self.like.exposure_names))
        sample = Sample.draw(self.kind, rows, self.seed, self.like)
        competing = self.spec.can("competing") and outcome_kind(self.kind).timed
        return attrs.evolve(sample, clustered=self.spec.can("needs_clusters"), competing=competing)

    @functools.cached_property
    def _data(self) -> CohortData:
        return self.sample().data() if self.supplied is None else self.supplied

    @property
    def data(self) -> CohortData:
        """A new copy each time, so that a method that changes its input fails only one check."""
        return self._data.copy()

    def run(self, data: CohortData, repeat: int = 1, *, intervals: bool = False) -> Fit:
        fit = Fit(self.method, data, self.seed + repeat, self.registry)
        return fit.run([data], intervals=intervals)

    @functools.cached_property
    def full(self) -> Fit:
        """The fit as a user would get it, with what intervals need."""
        return self.run(self.data, intervals=True)

    @functools.cached_property
    def quick(self) -> Fit:
        """The fit as a split would get it."""
        return self.run(self.data)

    @functools.cached_property
    def mild(self) -> Fit:
        """A fit to weak effects, for which any model is nearly right and no row has leverage."""
        sample = self.sample(500)
        return self.run(sample.data(0.25 * sample.eta), intervals=True)

    @property
    def predicts(self) -> bool:
        """Whether the model has predictions, and not only estimates of its own."""
        return self.full.fits[0].record.target is not None

    @property
    def knows_slopes(self) -> bool:
        """Whether the simulated slopes are those of the model's target. They are a quantile's
        only where the noise is added to the linear predictor."""
        target = self.full.fits[0].record.target
        return self.predicts and (target == "mean" or outcome_kind(self.kind).link == "identity")

    def require_slopes(self) -> None:
        if not self.predicts:
            raise NotApplicable(
                "the truth of a method's own estimates is not known here. Measure their bias with "
                "mixhub.study"
            )
        if not self.knows_slopes:
            target = self.full.fits[0].record.target
            raise NotApplicable(f"the true effects are not known for a target of {target}")

    def require_within_noise(
        self,
        found: Array,
        usual: Array,
        change: str,
        *,
        allowed: float = 0.0,
        again: Callable[[int], Array] | None = None,
    ) -> None:
        """A random method may move as far as another seed would move it. ``again(repeat)`` is
        the ``usual`` answer with another seed, by default that on the trial's data."""

        def size(values: Array) -> float:
            # The level of predictions is left out, since a hazard's is arbitrary.
            return float(np.std(values) if self.predicts else np.linalg.norm(values))

        again = again or (lambda repeat: answer(self.run(self.data, repeat), self.data))
        moved, allowed = size(found - usual), max(allowed, 0.01 * size(usual))
        # A few estimates say less about the noise than a prediction for every row.
        for repeat in range(2, 6 if self.predicts else 20):
            if moved <= allowed:
                return
            allowed = max(allowed, 3 * size(again(repeat) - usual))
        require(
            moved <= allowed,
            f"{change} moved the answer, of size {size(usual):.2g}, by {moved:.2g}",
        )


def require(holds: object, problem: str) -> None:
    if not holds:
        raise AssertionError(problem)
