"""How kernels are compiled."""

import functools
import gc
import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

#: For ``kernel(fastmath=VECTORISED)``: sums may be reordered, and so vectorised, while infinities
#: and NaN keep their meaning.
VECTORISED = {"reassoc", "contract"}

# Unless it is stated, a kernel inherits fastmath from whichever caller compiles it first.
_DEFAULTS = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}


class _Compiling(event.Listener):
    """Times the wait when a kernel is not yet in the cache, and explains it once."""

    def __init__(self) -> None:
        self.told, self.collecting, self.depth = False, True, 0
        self.seconds = {time.perf_counter: 0.0, time.process_time: 0.0}  # By each clock.
        self.began = dict(self.seconds)

    def on_start(self, event: Any) -> None:
        if not self.depth:
            self.began = {clock: clock() for clock in self.seconds}
            # The compiler makes millions of small objects, and searching them slows it.
            self.collecting = gc.isenabled()
            gc.disable()
        self.depth += 1
        if not self.told and getattr(event.data["dispatcher"], "is_mixhub_kernel", False):
            self.told = True
            logging.getLogger("mixhub").warning(
                "Compiling numerical kernels. This takes some seconds, on first use only."
            )

    def on_end(self, event: Any) -> None:
        if self.depth == 1:
            self.seconds = {clock: clock() - working_time(clock) for clock in self.seconds}
            if self.collecting:
                gc.enable()
        self.depth -= 1


_compiling = _Compiling()
event.register("numba:compile", _compiling)


def working_time(clock: Callable[[], float] = time.perf_counter) -> float:
    """A clock that stops while kernels compile, which says nothing of how long work will take."""
    return (_compiling.began[clock] if _compiling.depth else clock()) - _compiling.seconds[clock]


def kernel(function: Function | None = None, **options: Any) -> Any:
    """``numba.njit``, cached on disk where there is a writable place, and free of the GIL."""
    if function is None:
        return functools.partial(kernel, **options)
    options = {"nogil": True, **_DEFAULTS, **options}
    try:
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the home folder is writable.
        compiled = numba.njit(**options)(function)
    compiled.is_mixhub_kernel = True
    return cast(Function, compiled)


def subkernel(function: Function | None = None, **options: Any) -> Any:
    """For a function that only kernels call. It is compiled and cached with them, in far less time
    than a ``kernel``, which needs a way in from Python. Called from Python, it is not compiled."""
    if function is None:
        return functools.partial(subkernel, **options)
    return register_jitable(**_DEFAULTS | options)(function)
