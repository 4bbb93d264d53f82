"""A report's sections, with their figures drawn and their tables and figures numbered."""

import functools
import io
import warnings
from collections import Counter
from collections.abc import Iterable
from typing import Any

import attrs
import matplotlib as mpl
from matplotlib.backends.backend_svg import FigureCanvasSVG

from mixhub.reporting.parts import Cited, Picture, Section, Table
from mixhub.results.view import NothingToShow
from mixhub.results.wording import listed

_DPI = 300
# Journals ask for TrueType fonts in a PDF. No file holds a date, so that a rerun gives the same.
_SAVING: Any = {"svg.fonttype": "none", "svg.hashsalt": "mixhub", "pdf.fonttype": 42}
_FORMATS: dict[str, dict[str, Any]] = {
    "svg": {"metadata": {"Date": None, "Creator": None}},
    "pdf": {"metadata": {"CreationDate": None}},
    "png": {"dpi": _DPI, "pil_kwargs": {"compress_level": 3}},
}


@attrs.frozen(eq=False, slots=False)
class Drawn:
    """A figure that is laid out once, for all the formats in which it is saved."""

    figure: Any
    name: str
    caption: str
    supplementary: bool
    number: str = ""

    @classmethod
    def of(cls, picture: Picture) -> "Drawn | None":
        try:
            figure = picture.plot(picture.result, **picture.options)
        except NothingToShow:
            return None
        # In a document the title belongs to the caption, where an author can edit it.
        caption = f"{figure.caption.rstrip('.')}. {picture.note}".strip()
        figure.suptitle("").set_in_layout(False)
        for axes in figure.axes:
            for axis in axes.xaxis, axes.yaxis:
                if not axis.get_label_text():  # Placing no label would measure every tick again.
                    axis.set_label_coords(0, 0)
        if (engine := figure.get_layout_engine()) is not None:
            # Left to ``savefig``, the layout would cost a whole extra drawing for each format.
            FigureCanvasSVG(figure)
            figure.set_dpi(72)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing")
                engine.execute(figure)
            figure.set_layout_engine(None)
        name = picture.options.get("variable", picture.plot.__name__)
        return cls(figure, name, caption, picture.supplementary)

    def image(self, kind: str) -> bytes:
        """The figure as a file of this kind: svg, pdf or png."""
        image = io.BytesIO()
        with mpl.rc_context(_SAVING), warnings.catch_warnings():
            if kind == "svg":  # The reader's fonts draw the text.
                warnings.filterwarnings("ignore", "Glyph .* missing")
            self.figure.savefig(image, format=kind, **_FORMATS[kind])
        return image.getvalue()

    @functools.cached_property
    def png(self) -> bytes:
        return self.image("png")


def _cited(numbers: list[str]) -> str:
    """Such as "Tables 4 and S1, Figure 3"."""
    by_kind: dict[str, list[str]] = {}
    for kind, number in map(str.split, numbers):
        by_kind.setdefault(kind, []).append(number)
    for own in by_kind.values():
        own.sort(key=lambda number: number.startswith("S"))
    return ", ".join(
        f"{kind}s {listed(own)}" if len(own) > 1 else f"{kind} {own[0]}"
        for kind, own in by_kind.items()
    )


@attrs.frozen
class Document:
    """Its sections hold only text, ``Points``, numbered tables and ``Drawn`` figures."""

    title: str
    sections: list[Section]

    @classmethod
    def of(cls, title: str, sections: Iterable[Section], *, figures: bool = True) -> "Document":
        sections, counts = list(sections), Counter[str]()
        numbered: dict[Any, Table | Drawn] = {}
        for section in sections:
            for part in section.parts:
                item = Drawn.of(part) if figures and isinstance(part, Picture) else part
                if isinstance(item, Table | Drawn):
                    apart = item.supplementary or section.place == "supplement"
                    series = "Table " if isinstance(item, Table) else "Figure "
                    series += "S" if apart else ""
                    counts[series] += 1
                    number = f"{series}{counts[series]}"
                    caption = item.caption
                    if section.outcome not in caption:
                        caption = f"{caption.rstrip('.')}. Outcome: {section.outcome}."
                    changes: dict[str, Any] = {"number": number, "caption": caption}
                    numbered[part] = attrs.evolve(item, supplementary=apart, **changes)

        def finished(part: Any) -> Any:
            if isinstance(part, Cited):
                numbers = [numbered[each].number for each in part.sources if each in numbered]
                return f"{part.text.rstrip('.')} ({_cited(numbers)})." if numbers else part.text
            return numbered.get(part) if isinstance(part, Table | Picture) else part

        done = [attrs.evolve(each, parts=[*map(finished, each.parts)]) for each in sections]
        return cls(title, [section for section in done if section.parts])

    @property
    def tables(self) -> list[Table]:
        """The manuscript's, and then the supplement's."""
        found = [part for each in self.sections for part in each.parts if isinstance(part, Table)]
        return sorted(found, key=lambda table: table.supplementary)

    @property
    def figures(self) -> list[Drawn]:
        return [part for each in self.sections for part in each.parts if isinstance(part, Drawn)]
