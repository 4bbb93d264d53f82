"""mixhub's likelihoods as one PyTensor operation.

A model of your own need not have one: an ordinary ``observed=`` variable works. This one exists
because PyMC has no partial likelihood with Efron's ties, delayed entry and strata, and because the
outcome's kind is data to it. One compiled model then fits all four kinds, where each would cost
about 25 s to compile and under 1 s to sample.
"""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

from mixhub.numerics import Array, State, derivatives


def packed(state: State) -> dict[str, Array]:
    """A likelihood's data as the two vectors that ``Loss`` takes."""
    integers = [state.code], state.first, state.stop, state.steps, state.opens
    return {
        "reals": np.concatenate([state.outcome, state.weights, state.event_weight]),
        "integers": np.concatenate(integers, dtype=np.int64),
    }


@numba.njit(fastmath=False)  # Explicit, or it and the kernel would inherit their caller's.
def _loss_and_gradient(eta: Array, reals: Array, integers: Array) -> tuple[Array, Array]:
    # nutpie's arrays are read-only, for which numba would compile the kernel a second time.
    reals, integers, rows = reals.copy(), integers.copy(), len(eta)
    times = len(reals) - 2 * rows
    spans = (len(integers) - 1) // 2 - times
    steps = 1 + 2 * spans
    opens = np.empty(times, dtype=np.bool_)
    for k in range(times):
        opens[k] = integers[steps + times + k]
    state = State(
        integers[0],
        reals[:rows],
        reals[rows : 2 * rows],
        integers[1 : 1 + spans],
        integers[1 + spans : steps],
        integers[steps : steps + times],
        reals[2 * rows :],
        opens,
    )
    gradient, curvature = np.empty(rows), np.empty(rows)
    loss = derivatives(state, np.ascontiguousarray(eta), gradient, curvature)
    return np.array(loss), gradient


class Loss(Op):
    """The negative log likelihood and its gradient, from ``eta [row]`` and ``packed`` data."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, list(inputs), [pt.dscalar(), pt.dvector()])

    def perform(self, node: Apply, inputs: Sequence[Any], outputs: Any) -> None:
        outputs[0][0], outputs[1][0] = _loss_and_gradient(*inputs)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[position == 0, False] for position in range(len(node.inputs))]

    def pullback(self, inputs: Sequence[Any], outputs: Any, output_grads: Any) -> list[Any]:
        return [output_grads[0] * outputs[1], *(DisconnectedType()() for _ in inputs[1:])]

    if not hasattr(Op, "pullback"):  # PyMC 5
        L_op = pullback


@register_funcify_and_cache_key(Loss)
def _compiled_loss(op: Loss, **_: Any) -> tuple[Callable[..., tuple[Array, Array]], str]:
    """With a key, PyTensor keeps compiled models on disk, until this file or a kernel changes."""
    kernels = sorted(Path(inspect.getfile(State)).parent.glob("*.py"))
    source = b"".join(path.read_bytes() for path in (Path(__file__), *kernels))
    return _loss_and_gradient, hashlib.sha256(source).hexdigest()
