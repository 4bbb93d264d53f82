"""Writing files so that Ctrl-C or a full disk never damages an earlier one."""

import contextlib
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from mixhub.contract.errors import MixhubError


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces ``path`` only if the block succeeds.

    It has the same folder and suffix. Missing folders are made, and a file that is replaced keeps
    its permissions. A failure of the disk is raised as ``MixhubError``.
    """
    with _staged(path) as partial:
        yield partial
        _finish(partial, _real(path))
        partial.replace(_real(path))


def require_replaceable(paths: Iterable[Path]) -> None:
    """Windows cannot replace a file that a program such as Excel has open."""
    for path in paths:
        with _explained(path), contextlib.suppress(FileNotFoundError):
            path.open("rb+").close()


def replace_together(sources: Mapping[Path, Path], removed: Collection[Path]) -> None:
    """Give each path a copy of its source, and delete the ``removed``: all of that, or none."""
    with contextlib.ExitStack() as staging:

        def copy(source: Path, beside: Path) -> Path:
            with _explained(beside):
                partial = staging.enter_context(_staged(beside))
                shutil.copyfile(source, partial)
                _finish(partial, _real(beside))
            return partial

        new = {path: copy(source, path) for path, source in sources.items()}
        earlier = {path: copy(path, path) for path in (*sources, *removed) if path.is_file()}
        with _uninterrupted(), contextlib.ExitStack() as undo:
            for path in (*sources, *removed):
                target = _real(path) if path in new else path
                with _explained(path):
                    if path in new:
                        new[path].replace(target)
                    else:
                        target.unlink(missing_ok=True)
                if path in earlier:
                    undo.callback(earlier[path].replace, target)
                else:
                    undo.callback(target.unlink, missing_ok=True)
            undo.pop_all()


def _real(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(Path(path).expanduser()))


@contextlib.contextmanager
def _explained(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = ""
        if isinstance(error, PermissionError):
            advice = " If it is open in another program, such as Excel, close it there."
        raise MixhubError(
            f"Cannot write {path}: {error.strerror or error}.{advice} "
            "Any earlier file there is unchanged."
        ) from error


@contextlib.contextmanager
def _staged(path: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty file beside ``path``, and no more public, which is gone after the block."""
    target = _real(path)
    partial = target.parent / f".partial-{secrets.token_hex(6)}{target.suffix}"
    try:
        with _explained(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            partial.touch(exist_ok=False)
            if target.is_file():
                partial.chmod(target.stat().st_mode | 0o600)
            yield partial
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ignore Ctrl-C, for the moment in which several finished files replace the earlier ones."""
    if threading.current_thread() is not threading.main_thread():  # Only that one hears signals.
        yield
        return
    earlier = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)


def _finish(partial: Path, target: Path) -> None:
    with partial.open("rb+") as written:
        os.fsync(written.fileno())
    if target.is_file():
        shutil.copymode(target, partial)
