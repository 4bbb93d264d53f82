"""From a call's arguments to what its figure shows: every plot's checks and shared options."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import matplotlib as mpl
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from mixhub.contract.errors import MixhubError, suggest
from mixhub.contract.records import SCALES
from mixhub.plot import style
from mixhub.plot.shown import Shown, chosen
from mixhub.results.view import NothingToShow, View, one_outcome

Drawing = Iterator[pd.DataFrame | Figure]

EFFECTS = "compare or a fit's effects()"

# By figure: the variable or attribute that it draws.
_NEEDS: dict[str, str] = {}


def figure(
    needs: str = "", source: str = "", *, every_time: bool = False
) -> Callable[[Callable[..., Drawing]], Callable[..., Any]]:
    """Make a public plot from a generator that yields its numbers and then its figure.

    It draws any variable that it ``needs``, which comes from ``source``. Of several times it
    shows the first, unless it has room for ``every_time``.
    """

    def publish(draw: Callable[..., Drawing]) -> Callable[..., Any]:
        name, own = draw.__name__, list(inspect.signature(draw).parameters.values())[1:]
        _NEEDS[name] = needs

        @functools.wraps(draw)
        def plot(
            result: xr.Dataset,
            *arguments: Any,
            scale: str | None = None,
            time: float | Sequence[float] | None = None,
            methods: Sequence[str] | None = None,
            outcome: str | None = None,
            numbers: bool = False,
            **options: Any,
        ) -> Any:
            for option in options:
                if option not in known:
                    raise MixhubError(f"{name} has no option {option!r}. {suggest(option, known)}")
            view = _narrowed(one_outcome(result, outcome), scale, time, methods, every_time)
            if needs and not _holds(view, needs):
                others = [other for other, its in sorted(_NEEDS.items()) if _holds(view, its)]
                refusal = f"No method in this result gives {needs!r}, which comes from {source}."
                if others:
                    refusal += f" Figures to try instead: {', '.join(others)}."
                raise NothingToShow(refusal)
            drawing = draw(view, *arguments, **options)
            frame = next(drawing)
            with mpl.rc_context(style.RC):
                return frame if numbers else next(drawing)

        first, _, *shared, _ = inspect.signature(plot, follow_wrapped=False).parameters.values()
        known = [parameter.name for parameter in (*shared, *own)]
        every = sorted([first, *shared, *own], key=lambda parameter: parameter.kind)
        plot.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
        return plot

    return publish


def _holds(view: View, name: str) -> bool:
    return view.has(name) or name in view.result.attrs


def _narrowed(result: xr.Dataset, scale: Any, time: Any, methods: Any, every_time: bool) -> Shown:
    """The result on the scale, at the time and with the methods that a figure is asked for."""
    if isinstance(result, xr.Dataset) and "scale" in result.coords and "scale" not in result.dims:
        result = result.expand_dims("scale")  # The user picked one, and it must keep its name.
    whole = View.of(result)
    if result.attrs.get("result") == "sensitivity":
        raise NothingToShow(
            "A result of sensitivity analyses has no figures. Its tables come from mixhub.tidy, "
            "and compare(..., sensitivity=True) puts them in the report."
        )
    scales = result.indexes["scale"].tolist() if "scale" in result.dims else [*SCALES]
    # One fit's effects do not describe the data, but only a logged outcome has these two scales.
    logged = bool(whole.about.get("log_outcome", scales == ["difference", "ratio"]))
    if "scale" not in result.dims or (logged and "ratio" in scales):
        scales = ["percent", *scales]
    if scale == "percent" and scale not in scales:
        raise MixhubError(
            f"A percent change needs the ratios of a logged outcome. {suggest('', scales)}"
        )
    if not isinstance(scale, str | None):
        raise MixhubError(f"A figure shows one scale, not {scale!r}. {suggest('', scales)}")
    scale = scales[0] if scale is None else chosen("scale", scale, scales)[0]
    percent = scale == "percent" and "scale" in result.dims
    view = View.of(
        result,
        scale="ratio" if percent else scale if "scale" in result.dims else None,
        time=_times(result, time, every_time),
        methods=None if methods is None else chosen("method", methods, whole.result["model"].data),
    )
    return Shown(**attrs.asdict(view, recurse=False), logged=logged, percent=percent)


def _times(result: xr.Dataset, asked: Any, several: bool) -> Any:
    """The time to show, or a list of them."""
    held = np.atleast_1d(result["time"]).tolist() if "time" in result.coords else []
    if asked is None:
        return held if several and len(held) > 1 else None
    if not held:
        raise MixhubError("time= chooses among a survival result's times. This result has none.")
    # The default time is a percentile, which the user knows only as the figures print it.
    printed = {f"{time:.4g}": time for time in held}
    choices = f"Choose from: {', '.join(printed)}."
    known = {float(label): time for label, time in printed.items()} | {time: time for time in held}
    times = np.ravel(asked).tolist()
    for time in times:
        if time not in list(known):
            raise MixhubError(
                f"This result has no time {time!r}. {choices} "
                "For others, give time= to compare or effects()."
            )
    times = list(dict.fromkeys(known[time] for time in times))
    if not times or (len(times) > 1 and not several):
        raise MixhubError(f"Name one time for this figure, not {asked!r}. {choices}")
    return times if len(times) > 1 else times[0]
