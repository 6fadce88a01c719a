"""Opening data files, within stated limits."""

import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import os
import select
import stat
import sys
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

import pandas as pd

from prompt_opt.common.cells import AmbiguousCell, CellError

MAX_BYTES = 1 << 30  # of a file, after decompression
MAX_CELLS = 500_000_000  # of one dense matrix
MAX_COLUMNS = 5_000_000
MAX_LABELS = 1_000_000
PAUSE = 0.05  # seconds
STANDARD_INPUT = Path("-")


class DataError(ValueError):
    """A file cannot be read as asked. `read_dataset` puts the file's name in front."""


class AmbiguousRows(DataError):
    """Some rows have two readings, between which later rows might decide."""


@dataclass(frozen=True)
class Writing:
    """How a file is written, as far as the user has said. All but the last three are arguments of `read_dataset`."""

    format: str | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    header_rows: int | None = None
    decimal: str | None = None
    thousands: str | None = None
    sheet: str | None = None
    features: str | Sequence[str] | None = None
    orientation: str | None = None
    usual_header_rows: int | None = None  # those of a model's training file
    model_columns: frozenset[str] | None = None  # only for `predict`, which keeps every row and checks no data
    guessed: dict[str, Any] = field(default_factory=dict)  # so far in this file. Its blocks share the one dict

    @property
    def flags(self) -> dict[str, Any]:
        """What the user has said of the file's structure. Its numbers' marks are not among that."""
        names = ("format", "encoding", "separator", "header_rows", "sheet", "features", "orientation")
        return {name: getattr(self, name) for name in names if getattr(self, name) != getattr(Writing, name)}

    @property
    def has_header(self) -> bool:
        return (self.usual_header_rows if self.header_rows is None else self.header_rows) != 0


def _unzipped(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.startswith("__MACOSX") and not name.endswith("/")]
        if len(members) != 1:
            raise DataError(f"it must hold one file, and holds {len(members)}. Unpack it")
        return archive.open(members[0])


DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _unzipped,
}


def plain_name(path: Path) -> Path:
    """The path without a compression suffix. A zip file may keep the name of its content inside."""
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        with _unzipped(path) as member:
            return path.with_name(Path(member.name).name)
    return path.with_suffix("") if path.suffix.lower() in DECOMPRESSORS else path


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise DataError(f"it expands past the limit of {MAX_BYTES:,} bytes")


def check_shape(*shape: int, is_sparse: bool = False, advice: str = "") -> None:
    """Refuse a matrix that is declared larger than the limits, before making it."""
    cells = 1
    for length in shape:
        cells *= int(length)
    if (max(shape) > 10 * MAX_COLUMNS or shape[-1] > MAX_COLUMNS) if is_sparse else cells > MAX_CELLS:
        limit = f"{MAX_COLUMNS:,} columns" if is_sparse else f"{MAX_CELLS:,} cells"
        size = " × ".join(f"{n:,}" for n in shape)
        raise DataError(f"it declares a matrix of {size}, past the limit of {limit}" + f". {advice}" * bool(advice))


def check_archive(content: bytes) -> None:
    """Refuse a zip archive (.npz, .xlsx) by the sizes that it declares, which its reader cannot exceed."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()))


def opened(path: Path) -> AbstractContextManager[IO[bytes]]:
    """The file's content, decompressed."""
    if path == STANDARD_INPUT:
        return nullcontext(sys.stdin.buffer)
    return DECOMPRESSORS.get(path.suffix.lower(), partial(open, mode="rb"))(path)


def arrived(stream: IO[bytes], size: int) -> bytes:
    """Up to `size` bytes. From a pipe it is what has come before a pause, so that no answer waits for later rows."""
    try:
        is_pipe = (
            isinstance(stream, io.BufferedReader)
            and os.name == "posix"
            and not stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
        )
    except OSError:  # it is no file at all
        is_pipe = False
    if not is_pipe or os.name != "posix":
        return stream.read(size)
    content = bytearray()
    while len(content) < size and (not content or select.select([stream], [], [], PAUSE)[0]):
        piece = cast(io.BufferedReader, stream).read1(min(size - len(content), 1 << 16))
        if not piece:
            break
        content += piece
    return bytes(content)


def fingerprint(path: str | Path) -> str | None:
    """Of a file's length and its first bytes, by which a model knows its training file."""
    if not Path(path).is_file():
        return None
    with open(path, "rb") as stream:
        return f"{Path(path).stat().st_size}-{hashlib.sha256(stream.read(1 << 20)).hexdigest()[:16]}"


def composed(text: str) -> str:
    """One spelling for an accented letter, whichever system typed it."""
    return unicodedata.normalize("NFC", text)


def decoded(pieces: Iterable[bytes], encoding: str) -> Iterator[str]:
    """The text of each piece, with plain line ends. An empty piece ends the file."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    line = 1
    for place, piece in enumerate(pieces):
        try:
            text = decoder.decode(piece, final=not piece)
        except UnicodeError as error:
            line += piece.count(b"\n", 0, getattr(error, "start", 0))
            raise DataError(
                f"line {line} is not {encoding} text. Save the file as UTF-8, or name its encoding, such as "
                "--encoding cp1252 or --encoding utf-16"
            ) from error
        if "\0" in text:
            raise DataError(f"it is not {encoding} text. Name its encoding, such as --encoding utf-16-le")
        yield text if place else text.removeprefix("\ufeff")
        line += text.count("\n")


def place_of(error: CellError, X: object) -> str:
    """The error under its cell's place in the file, which a reader keeps in the table's index."""
    if not isinstance(X, pd.DataFrame) or X.index.names[-1] not in ("line", "row"):
        return f"row {error.row + 1}, column {error.column!r}: {error.problem}"
    *files, number = X.index[error.row] if X.index.nlevels > 1 else [X.index[error.row]]
    return ", ".join([*files, f"{X.index.names[-1]} {number}", f"column {error.column!r}: {error.problem}"])


@contextmanager
def located(path: object, X: object, kinds: type[ValueError] = ValueError) -> Iterator[None]:
    """Put the file's name in front of an error of these `kinds`, and give an error in a cell its line."""
    try:
        yield
    except kinds as error:
        cause = place_of(error, X) if isinstance(error, CellError) else str(error).rstrip(".")
        raise (AmbiguousRows if isinstance(error, AmbiguousCell) else DataError)(f"{path}: {cause}.") from None
