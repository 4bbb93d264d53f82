"""The ``--out`` folder, which holds one whole run: the earlier one, or else the new one."""

import contextlib
import gc
import hashlib
import json
import secrets
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import xarray as xr

import mixhub as mh
from mixhub.cli.analysis_file import Analysis
from mixhub.reporting.report import document_of, write_document
from mixhub.reporting.spreadsheets import write_csv, write_workbook
from mixhub.reporting.tidy import tidy
from mixhub.results.files import atomic_write, replace_together, require_replaceable

_WORD, _WORKBOOK = "report.docx", "tables.xlsx"
_ALWAYS = ("result.nc", "analysis.toml", "report.html", _WORD, _WORKBOOK)
_FIGURES, _TABLES = "figures", "tables"
_LISTING = ".files.json"  # The files that are ours to replace, with their hashes.
_FIRST_LISTING = ".tables.json"  # Version 0.1 listed its CSV files, which lay at the top.


def require_writable(out: Path, sources: list[Path]) -> None:
    """Found out now, not after an hour of fitting."""
    if (out / _WORKBOOK).resolve() in {source.resolve() for source in sources}:
        raise mh.MixhubError(f"The run would replace its own data, {_WORKBOOK}. Change --out.")
    for name in _FIGURES, _TABLES:
        if (out / name).is_file():
            raise mh.MixhubError(f"The run needs a folder where {out / name} is. Change --out.")
    with atomic_write(out / ".writable"):
        pass
    (out / ".writable").unlink()
    require_replaceable([*(out / name for name in _ALWAYS), *_earlier_files(out, sources)])


def write_run(result: xr.Dataset, analysis: Analysis, out: Path) -> None:
    """Finish every file in a new folder inside ``out``, and only then replace the earlier run."""
    new = out / f"unfinished-{secrets.token_hex(4)}"
    ours = _earlier_files(out, analysis.sources)
    try:
        mh.save(result, new / "result.nc")
        analysis.write(new / "analysis.toml", read_from=out)
        _write_report(result, new)
        written = {out / name: new / name for name in _ALWAYS}
        for path in sorted(new.glob("*/*")):
            written[_beside_the_users(out / path.relative_to(new), ours)] = path
        hashes = {path.relative_to(out).as_posix(): _hash(own) for path, own in written.items()}
        _write(new / _LISTING, json.dumps(hashes).encode())
        edited = _edited_document(out)
        # An earlier run's other files would pass for this one's.
        replace_together(
            edited | written | {out / _LISTING: new / _LISTING}, removed=ours - written.keys()
        )
    except BaseException:
        _keep_the_result(new)
        raise
    finally:
        shutil.rmtree(new, ignore_errors=True)
    for kept in edited:
        print(f"Your own {_WORD} is kept as {kept}.", file=sys.stderr)


@contextlib.contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Figures are many small objects that live to the end, so searching them finds no garbage."""
    usual = gc.get_threshold()
    gc.set_threshold(20_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_collecting_seldom()
def _write_report(result: xr.Dataset, folder: Path) -> None:
    document, long = document_of(result), tidy(result)
    write_csv(long, folder / _TABLES)
    write_workbook(long, folder / _WORKBOOK, document.tables)
    for name in "report.html", _WORD:
        write_document(document, folder / name)
    for drawn in document.figures:
        name = f"{drawn.number.replace(' ', '_')}_{drawn.name}"
        _write(folder / _FIGURES / f"{name}.png", drawn.png)
        _write(folder / _FIGURES / f"{name}.pdf", drawn.image("pdf"))


def _write(path: Path, contents: bytes) -> None:
    with atomic_write(path) as partial:
        partial.write_bytes(contents)


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _listed(out: Path, listing: str) -> dict[str, str]:
    return json.loads((out / listing).read_text()) if (out / listing).is_file() else {}


def _earlier_files(out: Path, sources: list[Path]) -> set[Path]:
    """The earlier run's figures and CSV files, but for any that this run reads."""
    paths = {out / Path(name).name for name in _listed(out, _FIRST_LISTING)}
    if (out / _FIRST_LISTING).is_file():
        paths.add(out / _FIRST_LISTING)
    for name in map(Path, _listed(out, _LISTING)):
        if name.parent.as_posix() in (_FIGURES, _TABLES):
            paths.add(out / name)
    read = {source.resolve() for source in sources}
    return {path for path in paths if path.resolve() not in read}


def _beside_the_users(path: Path, ours: set[Path]) -> Path:
    """``path``, or a longer name where it would replace a file of the user's."""
    while path.exists() and path not in ours:
        path = path.with_stem(f"{path.stem}_new")
    return path


def _edited_document(out: Path) -> dict[Path, Path]:
    """The Word document by a new name, if an author has written in it."""
    path = out / _WORD
    if not path.is_file() or _hash(path) == _listed(out, _LISTING).get(_WORD):
        return {}
    return {path.with_stem(f"{path.stem}-edited-{_hash(path)[:8]}"): path}


def _keep_the_result(new: Path) -> None:
    """It may have taken hours, and everything else can be made from it."""
    with contextlib.suppress(OSError):
        kept = (new / "result.nc").rename(new.with_suffix(".nc"))
        print(f"The new result is kept as {kept}.", file=sys.stderr)
