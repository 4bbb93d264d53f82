"""Refusing input that is too large, before any time or memory goes to it."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from mixhub.contract.errors import MixhubError, NotApplicable

MAX_CELLS = 250_000_000
_COPIES_OF_A_DESIGN = 3  # Itself, its rows scaled by their curvature, and their scores.
_SLIGHT = 100e6  # Bytes that are not worth asking the system about.


def require_at_most(count: int, limit: int, what: str, advice: str) -> None:
    """Refuse more than ``limit`` of ``what``. Fewer exposures always help, so ``advice`` is the
    method's own alternative, as a clause."""
    if count > limit:
        raise NotApplicable(
            f"This model needs {count:,} {what}, and the limit is {limit:,}. "
            f"{advice}, or choose exposures first with screen=."
        )


def require_size(rows: int, columns: int, advice: str = "Use a simpler model") -> None:
    """Refuse a design matrix above 2 GB, or one whose fit would need more memory than is free.
    ``advice`` is as in ``require_at_most``."""
    shape = f"{rows:,} rows by {columns:,} terms"
    require_at_most(rows * columns, MAX_CELLS, f"cells ({shape})", advice)
    remedy = f"{advice}, or choose exposures first with screen=."
    require_memory(_COPIES_OF_A_DESIGN * rows * columns, f"A model of {shape}", remedy)


def require_memory(cells: float, what: str, remedy: str) -> None:
    """Refuse work that holds more numbers at once than there is memory for."""
    if 8 * cells > _SLIGHT and 8 * cells > (free := free_memory()):
        raise NotApplicable(
            f"{what} would take about {8 * cells / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} "
            f"GB are free. {remedy}"
        )


@contextlib.contextmanager
def memory_explained(who: str, size: str, remedy: str) -> Iterator[None]:
    """For a lack of memory that could not be foreseen."""
    try:
        yield
    except MemoryError as error:
        detail = f" {error}." if str(error) else ""
        raise MixhubError(f"{who} ran out of memory on {size}.{detail} {remedy}") from error


def free_memory() -> float:
    """The bytes that this process may still take, within a container's or a scheduler's limit."""
    free = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        free += [limit - used.rss for limit in _control_group_limits()]
        if (addresses := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
            free.append(addresses - used.vms)
    return max(min(free), 0)


def _control_group_limits(root: Path = Path("/")) -> Iterator[int]:
    """Those of this process's group and of the groups above it, in either version of cgroups."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, path = line.split(":", 2)
            name = "memory.limit_in_bytes" if controller else "memory.max"
            own = Path(path.lstrip("/"))
            for group in own, *own.parents:
                with contextlib.suppress(OSError, ValueError):  # No such file, or "max".
                    yield int((root / "sys/fs/cgroup" / controller / group / name).read_text())
