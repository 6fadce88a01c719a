"""Writing files whole or not at all, and keeping users' text as text."""

import csv
import io
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path


def _is_stream(path: Path) -> bool:
    """A pipe or a device, which can be written to but not replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def _is_read_from(path: Path, source: str | Path) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(0) if str(source) == "-" else os.stat(source))
    except OSError:
        return False


def check_output(path: str | Path, *inputs: str | Path) -> None:
    """Raise now if `path` could not be written, or is one of `inputs`, so that no work is done in vain."""
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the name of a file.")
    if path.is_file() and any(_is_read_from(path, each) for each in inputs):
        raise ValueError(f"Writing {path} would overwrite this command's input.")
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"Cannot write {path}: it is read-only.")
    if not _is_stream(path):
        with _naming(path):
            tempfile.TemporaryFile(dir=next(filter(Path.exists, Path(os.path.realpath(path)).parents))).close()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise type(error)(f"Cannot write {path}: {error.strerror or error}.") from error


def _replace(target: Path, pieces: Iterable[bytes]) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            stream.writelines(pieces)
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: str | Path, content: str | bytes | Iterator[str] | Iterator[bytes]) -> Path:
    """Replace the file in one step, so that no reader and no crash meets half of it.

    The file keeps its mode, a link keeps pointing at it, and a pipe or a device is simply written to.
    """
    path = Path(path)
    pieces = [content] if isinstance(content, str | bytes) else chain([next(content, "")], content)
    data = (piece.encode() if isinstance(piece, str) else piece for piece in pieces)
    check_output(path)
    with _naming(path):
        if _is_stream(path):
            with open(path, "wb") as stream:
                stream.writelines(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    return path


def csv_text(rows: Iterable[Sequence[object]], separator: str = ",") -> str:
    """CSV in which an apostrophe stands before any text that a spreadsheet would run as a formula."""

    def guarded(cell: object) -> object:
        if (
            isinstance(cell, str)
            and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
            and not re.fullmatch(r"-\d+", cell)
        ):
            return "'" + cell
        return cell

    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(map(guarded, row) for row in rows)
    return text.getvalue()


def without_guard(text: str) -> str:
    """Drop the apostrophe that `csv_text` and spreadsheets put before a cell that looks like a formula."""
    return text[1:] if text[:2] in ("'=", "'+", "'-", "'@") else text
