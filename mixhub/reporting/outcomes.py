"""The report of several outcomes: all of them together, and then each by itself."""

from collections.abc import Iterator

import attrs
import pandas as pd
import xarray as xr

from mixhub.reporting import comparison, footnotes, methods_text
from mixhub.reporting.parts import Cited, Part, Section, table
from mixhub.results.outcomes import across_outcomes, each_outcome, stacked_by
from mixhub.results.view import View
from mixhub.results.wording import SIGNIFICANCE, cells, listed, p_value

_CAPTIONS = {"mixture": "All exposures together", "single": "Each exposure"}


def title(result: xr.Dataset, names: list[str]) -> str:
    if stacked_by(result) == "category":
        view = View.of(result)
        return f"A chemical mixture and {view.label(view.about['outcome'])}"
    if len(names) > 3:
        return f"A chemical mixture and {len(names)} outcomes"
    outcomes = (View.of(each).outcome for each in each_outcome(result).values())
    return f"Associations of a chemical mixture with {listed(outcomes)}"


def sections(result: xr.Dataset) -> Iterator[Section]:
    own = each_outcome(result)
    views = {name: View.at_each_time(each)[0] for name, each in own.items()}
    across = "categories" if stacked_by(result) == "category" else "outcomes"
    later = []
    for position, (name, each) in enumerate(own.items()):
        for section in comparison.results(each):
            if across == "categories" and section.title == comparison.PARTICIPANTS:
                # Every category is fitted to the same people.
                if not position:
                    later.append(section)
                continue
            if position and section.title == comparison.PARTICIPANTS:
                # Much the same people have been described for the first outcome.
                section = attrs.evolve(section, place="supplement")
            heading = f"{views[name].heading(name)}: {section.title}"
            section = attrs.evolve(
                section, title=heading, outcome=_named(views[name], name, across)
            )
            if section.place == "opening":
                yield section
            else:
                later.append(section)
    yield from later
    tested = [name for name in _CAPTIONS if f"{name}_q" in result]
    together = [part for name in tested for part in _together(result, views, name, across)]
    yield Section(f"All {across}", together)
    yield from methods_text.sections(list(views.values()), across)


def _named(view: View, name: str, across: str) -> str:
    """Categories share their outcome's name, which alone would not tell them apart."""
    return f"{view.outcome} = {name}" if across == "categories" else view.outcome


def _together(
    result: xr.Dataset, views: dict[str, View], variable: str, across: str
) -> Iterator[Part]:
    keys = ["method", "exposure"] if variable == "single" else ["method"]
    tests, pieces = across_outcomes(result, variable), []
    for name, view in views.items():
        if view.has(variable):
            frame = view.frame(variable)
            own = tests.loc[tests["outcome"] == name, [*keys, "q_value"]]
            frame = frame.assign(cell=cells(view, frame)).merge(own, on=keys, how="left")
            frame["by"] = frame["method"].map(view.name)
            frame["method"] = frame["method"].map(view.title)
            frame["of"] = f"{view.heading(name)}: {footnotes.measure(view)}"
            frame["named"] = _named(view, name, across)
            if "exposure" in keys:
                frame["rank"] = view.ranks(frame["exposure"])
                frame["exposure"] = frame["exposure"].map(view.heading)
            pieces.append(frame)
    if not pieces:
        return
    frame = pd.concat(pieces, ignore_index=True)
    columns = {"": frame["of"]} | {key.capitalize(): frame[key] for key in reversed(keys)}
    columns["Estimate (95% CI)"] = frame["cell"]
    columns |= {name: frame[f"{name}_value"].map(p_value) for name in ("p", "q")}
    family = f"{across} and exposures" if keys[1:] else across
    notes = [
        "CI, confidence interval.",
        *dict.fromkeys(footnotes.from_splines(view, variable) for view in views.values()),
        f"Estimates compare {next(iter(views.values())).result.attrs['profile_contrast']}.",
        f"Each method's q values control the false discovery rate across the {family} "
        "(Benjamini and Hochberg 1995).",
    ]
    together = table(
        pd.DataFrame(columns),
        f"{_CAPTIONS[variable]}, for all {across}.",
        footnotes=notes,
        grouped=True,
        supplementary=variable == "single" and "mixture_q" in result,
        ranks=frame["rank"].to_numpy() if "rank" in frame else None,
    )
    if variable == "mixture" and frame["q_value"].notna().any():
        found = frame[frame["q_value"] < SIGNIFICANCE].groupby("named", sort=False)["by"]
        held = "; and with ".join(f"{name}, by {listed(methods)}" for name, methods in found)
        opening = f"At a false discovery rate of 5% across the {across}, the mixture was associated"
        yield Cited(f"{opening} with {held or 'none of them'}.", [together])
    yield together
