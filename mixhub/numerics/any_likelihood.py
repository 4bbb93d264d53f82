"""Whichever likelihood a ``State`` holds, for compiled solvers."""

from mixhub.contract.arrays import Array
from mixhub.numerics.compiled import kernel
from mixhub.numerics.cox_kernels import cox_derivatives
from mixhub.numerics.likelihood_kernels import COX, ORDINAL, State, rowwise_derivatives
from mixhub.numerics.ordinal import ordinal_derivatives


@kernel
def derivatives(state: State, eta: Array, gradient: Array, curvature: Array) -> float:
    """Return the weighted negative log likelihood, and fill its derivatives in ``eta [row]``.

    The gaussian loss is half the residual sum of squares. Cox's ``curvature`` is the expected
    count of events, a diagonal upper bound of the Hessian, and the ordinal one is a bound too.
    """
    if state.code == COX:
        return cox_derivatives(state, eta, gradient, curvature)
    if state.code == ORDINAL:
        return ordinal_derivatives(state, eta, gradient, curvature)
    return rowwise_derivatives(state, eta, gradient, curvature)
