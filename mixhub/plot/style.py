"""What the figures share: colours, text and axes."""

import io
import textwrap
from collections.abc import Sequence
from itertools import compress
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mixhub.plot import ticks
from mixhub.plot.shown import Shown
from mixhub.results.wording import capital, printable

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", (0, (5, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)), (0, (2.5, 2.5)), (0, (1, 2.5)))
WIDTH = 7.0  # Inches: the two columns of a journal's page.

RC: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # Finding a place for it would measure every tick label again.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "text.usetex": False,
    "text.parse_math": True,
}


class _Figure(Figure):
    """Shows in a notebook without pyplot, which would keep every figure alive."""

    caption = ""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", dpi=110)
        return image.getvalue()


def text(label: object, width: int = 40) -> str:
    """A user's label as plain text: wrapped, and with no dollar sign read as mathematics."""
    return "\n".join(textwrap.wrap(printable(str(label)), width)).replace("$", r"\$")


def short(label: object, width: int = 34) -> str:
    """A label on one line, shortened in the middle if it must be."""
    label, half = " ".join(str(label).split()), width // 2
    return text(label if len(label) <= width else f"{label[:half]}…{label[1 - half :]}", width)


def canvas(height: float, rows: int = 1, columns: int = 1, **shared: Any) -> tuple[Figure, Any]:
    drawn = _Figure(figsize=(WIDTH, height), layout="constrained")
    return drawn, drawn.subplots(rows, columns, squeeze=False, **shared).ravel()


def panels(count: int, height: float, across: int = 3, **shared: Any) -> tuple[Figure, Any]:
    """``count`` small axes, each ``height`` inches tall."""
    rows = -(-count // across)
    columns = -(-count // rows)
    drawn, axes = canvas(0.9 + height * rows, rows, columns, **shared)
    for position in range(count, len(axes)):
        axes[position].remove()
        axes[position - columns].tick_params(labelbottom=True)
    return drawn, axes[:count]


def by_method(
    view: Shown,
    frame: pd.DataFrame,
    height: float,
    across: int = 3,
    letters: int = 30,
    **shared: Any,
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """A panel for each method in ``frame``, with its rows. Titles wrap at so many ``letters``."""
    groups = frame.groupby("method", sort=False)
    drawn, axes = panels(groups.ngroups, height, across, **shared)
    for axis, (method, _) in zip(axes, groups, strict=True):
        axis.set_title(text(view.title(method), letters if groups.ngroups > 1 else 60))
    return drawn, [(axis, own) for axis, (_, own) in zip(axes, groups, strict=True)]


def title(drawn: Any, words: str) -> None:
    """Above the figure. A report moves it into the caption."""
    drawn.caption = capital(words)
    drawn.suptitle(text(drawn.caption, 108), fontsize=8.5, x=0.01, ha="left")


def of_all(shown: int, view: Shown) -> str:
    total = view.result.sizes["exposure"]
    return f" ({shown} of the {total} exposures)" if shown < total else ""


def rows_of(axis: Axes, labels: Sequence[object], width: int = 34) -> None:
    """Name the rows, first at the top."""
    axis.set_yticks(range(len(labels)), [short(label, width) for label in labels])
    axis.set_ylim(len(labels) - 0.5, -0.5)


def effect_title(view: Shown, width: int = 90) -> str:
    return text(f"{capital(view.effect_label)} (95% CI)", width)


def effect_axis(axis: Axes, view: Shown, which: str = "x") -> None:
    """Mark no effect, and put ratios on a log scale with plain numbers."""
    line = axis.axvline if which == "x" else axis.axhline
    line(view.no_effect, color="0.6", lw=0.8, zorder=0)
    if view.is_ratio and not view.percent:
        log_axis(axis, which)


def exposure_axis(axis: Axes, view: Shown, exposure: str, letters: int = 30) -> None:
    """In the exposure's own units, on a log scale if it was analysed on one."""
    logged = compress(view.result.indexes["exposure"], view.about.get("log_exposures", ()))
    if exposure in logged:
        log_axis(axis)
    else:
        axis.locator_params("x", nbins=4 if letters > 20 else 3)
    axis.set_xlabel(text(view.heading(exposure), letters))


def log_axis(axis: Axes, which: str = "x") -> None:
    axis.set(**{f"{which}scale": "log"})
    scale = getattr(axis, f"{which}axis")
    scale.set_major_locator(ticks.RoundTicks())
    scale.set_major_formatter(ticker.StrMethodFormatter(ticks.FORMAT))
    scale.set_minor_locator(ticker.NullLocator())


def intervals(axis: Axes, frame: pd.DataFrame, at: Any, **look: Any) -> None:
    """Estimates as points, and their intervals as lines."""
    usual: dict[str, Any] = {"color": COLOURS[0], "marker": "o", "ms": 4.5, "ls": ""}
    look = usual | look
    axis.hlines(at, frame["lower"], frame["upper"], color=look["color"], lw=1.3)
    axis.plot(frame["estimate"], at, **look)


def line_look(position: int) -> dict[str, Any]:
    """Both colour and dashes change, so that a line shows through another that lies on it."""
    colour, dashes = COLOURS[position % len(COLOURS)], _DASHES[position % len(_DASHES)]
    return {"color": colour, "ls": dashes, "lw": 1.5}


def band(axis: Axes, x: Any, frame: pd.DataFrame, position: int = 0, shaded: bool = True) -> None:
    look = line_look(position)
    axis.plot(x, frame["estimate"], **look)
    if shaded:
        axis.fill_between(x, frame["lower"], frame["upper"], color=look["color"], alpha=0.13, lw=0)


def closed(view: Shown, curve: pd.DataFrame) -> pd.DataFrame:
    """With a band that closes at the reference, where the effect is none by definition."""
    reference = curve["estimate"].where(curve["estimate"] == view.no_effect)
    return curve.fillna({"lower": reference, "upper": reference})


def legend(drawn: Figure, labels: Sequence[str]) -> None:
    keys = [Line2D([], [], **line_look(k)) for k in range(len(labels))]
    names = [text(label, 28) for label in labels]
    drawn.legend(keys, names, loc="outside lower center", ncols=min(len(keys), 4), handlelength=3.2)


def heat(axis: Axes, table: pd.DataFrame, **colours: Any) -> Any:
    """A labelled heat map, whose labels shrink to fit. Missing cells are grey."""
    colour_map = mpl.colormaps[colours.pop("cmap")].with_extremes(bad="0.88")
    image = axis.imshow(
        table.to_numpy(float), aspect="auto", interpolation="none", cmap=colour_map, **colours
    )
    rows_of(axis, list(table.index))
    axis.set_xticks(range(table.shape[1]), [short(label) for label in table.columns], rotation=90)
    axis.tick_params(length=0, labelsize=float(np.clip(430 / table.shape[1], 6, 9)))
    axis.spines[:].set_visible(False)
    return image
