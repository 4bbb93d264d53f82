"""The cheap likelihood that the chains walk on. A target corrects it, so it may err a little."""

import math

from ._design import Points, Responses
from ._expansion import integrate_out
from ._marginal import Accuracy, LowRank, log_likelihood
from ._prior import KernelState

SINGLE_RANGE = 1e5  # Up to this ratio of the data's precision to the prior's, 7 digits are enough.


class Surrogate:
    """`LowRank`'s log likelihood, on all the points or a ``sketch`` of them.

    One that is ``corrected`` adds its `missed_fit`, and always uses all the points.
    """

    def __init__(
        self,
        responses: Responses,
        accuracy: Accuracy,
        sketch: Points | None = None,
        *,
        corrected: bool = False,
    ) -> None:
        self.responses, self.accuracy, self.corrected = responses, accuracy, corrected
        design = responses.design
        self._fixed_arguments = (
            *responses.sample(accuracy.sample_size),
            design.covariance,
            responses.mean_weight,
            accuracy.tolerance,
            accuracy.max_rank,
            *(sketch or responses.points),
            design.cluster,
            design.n_clusters,
        )
        precision = responses.mean_weight * design.n_points
        self._single_below = 0.0 if design.n_clusters else SINGLE_RANGE / precision

    def __call__(self, state: KernelState) -> float:
        single = bool(state.signal < self._single_below)
        if not self.corrected:
            parts = integrate_out(*self._fixed_arguments, *state, single)
            return log_likelihood(self.responses.design, *parts)
        model = LowRank(self.responses, state, self.accuracy, single=single)
        value = model.log_likelihood
        return value + model.missed_fit() if math.isfinite(value) else value
