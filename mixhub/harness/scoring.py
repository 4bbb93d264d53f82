"""Which measures an outcome gets, and where a continuous one is cut into cases."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from mixhub.contract.errors import MixhubError, NotApplicable
from mixhub.harness.metrics import BUILT_IN, HeldOut, Metric
from mixhub.numerics.percentiles import quantile

if TYPE_CHECKING:
    from mixhub.contract.registry import Registry
    from mixhub.data.mixture import MixtureData
    from mixhub.fitting.fitted import Fitted
    from mixhub.harness.study.scenario import Truth


@attrs.frozen(kw_only=True)
class Cut:
    """Where a continuous outcome or a count becomes a case.

    ``cut`` is a percentile of the training rows, from 0 to 1, and ``cut_value`` a value in the
    original units. With ``tail="both"``, either is two numbers: the lower, then the upper.
    """

    cut: float | Sequence[float] | None = None
    cut_value: float | Sequence[float] | None = None
    tail: str = "upper"

    def __attrs_post_init__(self) -> None:
        if self.tail not in ("upper", "lower", "both"):
            raise MixhubError(f"tail must be 'upper', 'lower' or 'both', not {self.tail!r}.")
        if self.cut is not None and self.cut_value is not None:
            raise MixhubError("Give cut (a percentile) or cut_value, not both.")
        option, given = (
            ("cut", self.cut) if self.cut_value is None else ("cut_value", self.cut_value)
        )
        if given is None:
            return
        numbers = np.atleast_1d(np.array(given, dtype=object))
        if len(numbers) != len(self.tails) or not all(isinstance(x, Real) for x in numbers):
            wanted = "two numbers, lower then upper" if self.tail == "both" else "one number"
            raise MixhubError(f"With tail={self.tail!r}, {option} must be {wanted}, not {given!r}.")
        if option == "cut" and not all(0 < level < 1 for level in numbers):
            raise MixhubError(
                f"cut is a percentile between 0 and 1, not {given!r}. For a value of the outcome, "
                "use cut_value."
            )

    @property
    def tails(self) -> tuple[str, ...]:
        return ("lower", "upper") if self.tail == "both" else (self.tail,)

    @property
    def levels(self) -> list[float]:
        """The percentile in each tail, for when there is no ``cut_value``."""
        usual = [0.9 if tail == "upper" else 0.1 for tail in self.tails]
        return list(np.atleast_1d(usual if self.cut is None else self.cut))

    def describe(self) -> dict[str, Any]:
        return attrs.asdict(self, filter=lambda _, value: value is not None)

    def require_suits(self, data: MixtureData) -> None:
        if not data.outcome_kind.takes_cut:
            if self.describe() != Cut().describe():
                raise MixhubError(
                    f"cut, cut_value and tail apply to continuous outcomes and counts, and "
                    f"{data.outcome_name!r} is {data.kind}. Leave them out."
                )
        elif self.cut_value is not None:
            outcome = np.exp(data.outcome) if data.log_outcome else data.outcome / data.time_at_risk
            low, high = np.nanmin(outcome), np.nanmax(outcome)
            if not all(low <= value <= high for value in np.atleast_1d(self.cut_value)):
                raise MixhubError(
                    f"cut_value={self.cut_value!r} is outside the range of "
                    f"{data.outcome_name!r}, {low:g} to {high:g}."
                )

    def values(self, training: MixtureData) -> dict[str, float | None]:
        """The cut in each tail, on the prepared scale."""
        if not training.outcome_kind.takes_cut:
            return {"upper": None}
        if self.cut_value is not None:
            cuts = np.atleast_1d(self.cut_value)
            cuts = np.log(cuts) if training.log_outcome else cuts
        else:
            cuts = quantile(training.outcome / training.time_at_risk, self.levels, training.weights)
        return dict(zip(self.tails, map(float, cuts), strict=True))


@attrs.frozen
class Scorer:
    """The metrics that suit one kind of outcome, each by its label and with its tail."""

    metrics: dict[str, tuple[Metric, str]]
    cut: Cut

    @classmethod
    def of(
        cls,
        data: MixtureData,
        cut: Cut,
        registry: Registry,
        own: Sequence[Metric] = (),
        *,
        truth: bool = False,
        held_out: bool = True,
    ) -> Scorer:
        """``own`` are the caller's, beside the plugins'. ``truth`` and ``held_out`` say whether
        the truth is known, and whether any rows are held out."""
        cut.require_suits(data)
        known = registry.named("mixhub_metrics", Metric, BUILT_IN)
        added = list(known.values())[len(BUILT_IN) :]
        suited = [known[name] for name in data.outcome_kind.metrics]
        suited += [metric for metric in added if data.kind in metric.outcomes]
        for metric in own:
            if known.setdefault(metric.name, metric) is not metric:
                raise MixhubError(f"There is a metric {metric.name!r} already. Use another name.")
            if data.kind in metric.outcomes:
                suited.append(metric)
        suited = [metric for metric in suited if (truth if metric.needs_truth else held_out)]
        metrics = {metric.name: (metric, cut.tails[-1]) for metric in suited}
        if cut.tail == "both":
            metrics |= {f"{m.name}_lower": (m, "lower") for m in suited if m.uses_cut}
        return cls(metrics, cut)

    def held_out(
        self,
        fitted: Fitted,
        training: MixtureData,
        data: MixtureData | None,
        time: float | None,
        truth: Truth | None = None,
    ) -> dict[str, HeldOut]:
        """The fit's predictions, by tail."""
        cuts = self.cut.values(training)
        return {
            tail: HeldOut(fitted, training, data, time, cuts[tail], tail, truth) for tail in cuts
        }

    def __call__(self, by_tail: dict[str, HeldOut], notes: list[str]) -> dict[str, float]:
        """Every measure. One that fails is NaN, and says why in ``notes``."""
        found = dict.fromkeys(self.metrics, np.nan)
        for label, (metric, tail) in self.metrics.items():
            try:
                found[label] = float(metric.measure(by_tail[tail]))
            except NotApplicable:
                continue
            except Exception as error:
                notes.append(f"No held-out {label}: {error}")
        return found
