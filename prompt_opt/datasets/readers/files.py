"""Opening data files, within stated limits."""

import bz2
import gzip
import io
import lzma
import unicodedata
import zipfile
from collections.abc import Callable
from pathlib import Path

MAX_BYTES = 1 << 30  # of a file, after decompression
MAX_CELLS = 500_000_000  # of one dense matrix
MAX_COLUMNS = 5_000_000
MAX_LABELS = 1_000_000
DECOMPRESSORS: dict[str, Callable[..., io.BufferedIOBase]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


class DataError(ValueError):
    """A file cannot be read as asked. `read_dataset` puts the file's name in front."""


def plain_name(path: Path) -> Path:
    """The path without a compression suffix."""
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


def read_bytes(path: Path) -> bytes:
    """The file's content, decompressed."""
    check_bytes(path.stat().st_size)
    with DECOMPRESSORS.get(path.suffix.lower(), open)(path, "rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    check_bytes(len(content))
    return content


def composed(text: str) -> str:
    """One spelling for an accented letter, whichever system typed it."""
    return unicodedata.normalize("NFC", text)


def decode(content: bytes, encoding: str) -> str:
    """Text with plain line ends."""
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"line {line} is not {encoding} text. Save the file as UTF-8, or name its encoding, such as "
            "--encoding cp1252 or --encoding utf-16"
        ) from error
    if "\0" in text:
        raise DataError(f"it is not {encoding} text. Name its encoding, such as --encoding utf-16-le")
    return composed(text)
