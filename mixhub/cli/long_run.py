"""What lets a comparison that is stopped carry on, and be followed meanwhile."""

import contextlib
import logging
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from mixhub.fitting.provenance import resolve_seed
from mixhub.harness.execution.time_left import LOG
from mixhub.results.files import atomic_write

_QUIET_SECONDS = 10


def unfinished(out: Path) -> Path:
    """The folder of the fits and the seed of a run into ``out``, until that run is written."""
    return out / ".unfinished"


def kept_seed(out: Path, asked: int | None) -> int:
    """Without one that is ``asked`` for, the stopped run's: its fits hold for no other."""
    file = unfinished(out) / "seed"
    seed = resolve_seed(int(file.read_text()) if asked is None and file.is_file() else asked)
    with atomic_write(file) as partial:
        partial.write_text(str(seed))
    return seed


class _NowAndThen(logging.Handler):
    """Prints a line only once some time has passed, so that a short run prints none."""

    def __init__(self) -> None:
        super().__init__()
        self.last = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        if time.monotonic() - self.last >= _QUIET_SECONDS or hasattr(record, "at_once"):
            self.last = time.monotonic()
            print(self.format(record), file=sys.stderr, flush=True)


@contextlib.contextmanager
def followed(out: Path | None, printed: bool) -> Iterator[None]:
    """Progress is ``printed`` now and then, and all of it is added to ``run.log``."""
    handlers: list[logging.Handler] = [_NowAndThen()] if printed else []
    if out is not None:
        handlers.append(logging.FileHandler(out / "run.log", encoding="utf-8", delay=True))
        handlers[-1].setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    level, propagate = LOG.level, LOG.propagate
    LOG.setLevel(logging.INFO)
    LOG.propagate = False
    for handler in handlers:
        LOG.addHandler(handler)
    try:
        yield
    finally:
        LOG.setLevel(level)
        LOG.propagate = propagate
        for handler in handlers:
            LOG.removeHandler(handler)
            handler.close()
