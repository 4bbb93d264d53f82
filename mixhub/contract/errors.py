"""The errors that mixhub raises on purpose, and the wording that they share."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator
from numbers import Integral, Real


class MixhubError(Exception):
    """Bad input. The message names the cause and what to try."""


class NotApplicable(MixhubError):
    """A method declines these data. Comparisons record it as skipped, not failed."""


class Unidentified(MixhubError):
    """The data cannot determine the model: separation, collinearity or too few rows."""


@contextlib.contextmanager
def concerning(subject: str) -> Iterator[None]:
    """An error begins by saying which of several things it is about, if there is a ``subject``."""
    try:
        yield
    except MixhubError as error:
        if not subject:
            raise
        raise MixhubError(f"{subject}: {error}") from error


def suggest(name: object, known: Iterable[str], *, most: int = 30) -> str:
    """A sentence offering the nearest of the ``known`` names, or else listing them."""
    known = list(known)
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if close := difflib.get_close_matches(str(name).casefold(), by_folded, n=3):
        return "Did you mean " + " or ".join(repr(by_folded[match]) for match in close) + "?"
    if not known:
        return "There are none."
    return f"Choose from: {first_few(known, most)}" + ("" if len(known) > most else ".")


def first_few(texts: Iterable[str], most: int) -> str:
    """A list for a message, with dots in place of all after the first ``most``."""
    texts = list(texts)
    return ", ".join(texts if len(texts) <= most else [*texts[:most], "..."])


def require_count(option: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise MixhubError(
            f"{option} must be a whole number from {least} to {most:,}, not {value!r}."
        )


def require_share(option: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise MixhubError(f"{option} must be a share between 0 and 1, not {value!r}.")
