"""Which format a file has, and its reader."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import pandas as pd

from prompt_opt.common.tables import table_or_matrix
from prompt_opt.datasets.readers.arff import read_arff
from prompt_opt.datasets.readers.arrays import Variables, mat_variables, npz_variables
from prompt_opt.datasets.readers.delimited import read_delimited
from prompt_opt.datasets.readers.fasttext import PREFIX, read_fasttext
from prompt_opt.datasets.readers.files import (
    MAX_BYTES,
    STANDARD_INPUT,
    DataError,
    Writing,
    arrived,
    check_bytes,
    composed,
    decoded,
    located,
    opened,
    plain_name,
)
from prompt_opt.datasets.readers.number_marks import with_numbers
from prompt_opt.datasets.readers.typed_tables import read_json, read_parquet
from prompt_opt.features.roles import is_named_as_identifier

FORMATS = {
    **{f".{name}": name for name in ("arff", "mat", "npz", "xlsx", "csv", "svmlight", "parquet", "jsonl", "fasttext")},
    **dict.fromkeys((".tsv", ".tab", ".txt"), "csv"),
    **dict.fromkeys((".svm", ".libsvm"), "svmlight"),
    **{".xarff": "arff", ".pq": "parquet", ".ndjson": "jsonl", ".json": "jsonl"},
}
# What the libraries beneath raise on a damaged file.
_DAMAGE = (
    ValueError,
    OSError,
    EOFError,
    LookupError,
    TypeError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    SyntaxError,  # an XML parser's errors
    AttributeError,
    ArithmeticError,
    RuntimeError,
)
_SVMLIGHT_LINE = re.compile(r"\s*(\d+(, ?\d+)*)?(\s*(?<![^\s])\d+:[-+.\deE]+)+\s*(#.*)?")


class ColumnHints(NamedTuple):
    """What a reader must know of the columns, before it has seen their names."""

    labels: Callable[[list[str]], list[str]] = lambda names: []
    typed: Callable[[list[str]], Iterable[str]] = list  # these stay as they were typed, as 007 must in an identifier
    holds_tags: bool = False
    finds_labels: bool = False  # the file's own word on its labels counts
    may_be_one_column: bool = False

    def as_typed(self, names: list[str]) -> tuple[set[str], set[str]]:
        """The columns that stay text for now, and the label columns, in which `?` and an empty cell differ."""
        labels = self.labels(names)
        return {*self.typed(names), *filter(is_named_as_identifier, names), *labels[: len(labels) == 1]}, set(labels)


def _format_of(path: Path, start: bytes) -> str:
    """By the suffix. svmlight and fastText have none of their own, and are known by their first lines, as a pipe is."""
    suffix = plain_name(path).suffix.lower()
    if suffix == ".txt" or suffix not in FORMATS:
        text = start[:100_000].decode("latin-1").removeprefix("ï»¿")
        lines = [line for line in text.splitlines()[:20] if line.strip()]
        if 2 * sum(PREFIX in line for line in lines) > len(lines):
            return "fasttext"
        if any(map(_SVMLIGHT_LINE.fullmatch, lines)):
            return "svmlight"
        if path == STANDARD_INPUT:
            return "jsonl" if re.match(r"\s*\[?\s*\{", text) else "csv"
    return FORMATS.get(suffix, "")


@dataclass(frozen=True)
class File:
    """A file's content, or one block of its rows under a copy of its head."""

    path: Path
    kind: str
    content: bytes
    writing: Writing
    skipped: int = 0  # lines or rows between the head and this block

    @classmethod
    @contextmanager
    def begun(cls, path: str | Path, writing: Writing, size: int) -> Iterator[tuple["File", IO[bytes]]]:
        """The file's first bytes, and the stream of the others."""
        if not (path := Path(path)).exists() and path != STANDARD_INPUT or path.is_dir():
            raise FileNotFoundError(f"{path}: no such file.")
        with ExitStack() as stack:
            with cls(path, writing.format or FORMATS.get(path.suffix.lower(), "data"), b"", writing).named_in_errors():
                stream = stack.enter_context(opened(path))
                start = arrived(stream, size)
                while start.count(b"\n") < 2 - start.startswith(b"{") and len(start) < size:  # a header and a row
                    if not (more := arrived(stream, size - len(start))):
                        break
                    start += more
                if (kind := writing.format or _format_of(path, start)) not in FORMATS.values():
                    raise DataError(
                        f"its format is unknown. Give --format, one of {', '.join(sorted(set(FORMATS.values())))}"
                    )
            yield cls(path, kind, start, writing), stream

    def completed(self, stream: IO[bytes]) -> "File":
        with self.named_in_errors():
            check_bytes(self.path.stat().st_size if self.path.is_file() else 0)
            check_bytes(len(content := self.content + stream.read(MAX_BYTES + 1 - len(self.content))))
        return replace(self, content=content)

    @classmethod
    def open(cls, path: str | Path, writing: Writing) -> "File":
        size = Path(path).stat().st_size if Path(path).is_file() else 0
        # A plain file comes in one piece, which saves a copy.
        with cls.begun(path, writing, 100_000 + size * (size <= MAX_BYTES)) as (start, stream):
            return start.completed(stream)

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            cause = re.sub(r"^line (\d+)", lambda line: f"line {int(line[1]) + self.skipped}", str(error))
            raise DataError(f"{self.path}: {cause}.") from None
        except _DAMAGE as error:
            raise DataError(f"{self.path}: cannot be read as {self.kind}: {error}") from error

    @property
    def text(self) -> str:
        return composed("".join(filter(None, decoded([self.content, b""], self.writing.encoding))))

    @property
    def holds_matrices(self) -> bool:
        return self.kind in ("mat", "npz")

    def variables(self) -> Variables:
        from scipy.io.matlab import MatReadError

        try:
            return (mat_variables if self.kind == "mat" else npz_variables)(self.content)
        except MatReadError as error:
            raise ValueError(error) from error

    def _cells(self, hints: ColumnHints) -> pd.DataFrame:
        match self.kind:
            case "arff":
                return read_arff(self.text, plain_name(self.path), find_labels=hints.finds_labels)
            case "xlsx":
                from prompt_opt.datasets.readers.workbook import read_workbook  # openpyxl is slow to load

                return read_workbook(self.content, self.writing, hints.labels)
            case "parquet":
                return read_parquet(self.content, self.skipped)
            case "jsonl":
                return read_json(self.text)
            case "fasttext":
                return read_fasttext(self.text)
            case "csv":
                return read_delimited(self.text, self.writing, hints.as_typed, hints.may_be_one_column)
        raise DataError(f"a table is needed here, and it is a {self.kind} file")

    def table(self, hints: ColumnHints) -> tuple[pd.DataFrame, dict[Any, Any]]:
        """The file as a table, with numbers in its columns of numbers, and what the file declares."""
        with self.named_in_errors():
            table = self._cells(hints)
        declared = {"notes": [], **table.attrs}
        table.attrs = {}  # pandas would copy them for every column
        table = table_or_matrix(table.set_axis(table.index + self.skipped)) if table.size else table
        with located(self.path, table):
            if not (table.size or (len(table) and self.writing.model_columns)):  # a block of JSON may be all {}
                raise ValueError("it has no data rows")
            names = list(table.columns)
            keep = {*hints.typed(names), *filter(is_named_as_identifier, names)} - set(labels := hints.labels(names))
            keep |= set(labels if len(labels) == 1 and hints.holds_tags else ())
            return with_numbers(table, self.writing, keep, labels, declared["notes"]), declared
