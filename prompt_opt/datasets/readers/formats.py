"""Which format a file has, and its reader."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from scipy.io.matlab import MatReadError

from prompt_opt.common.tables import ColumnSpec
from prompt_opt.datasets.readers.arff import read_arff
from prompt_opt.datasets.readers.arrays import Variables, mat_variables, npz_variables
from prompt_opt.datasets.readers.delimited import read_delimited
from prompt_opt.datasets.readers.fasttext import PREFIX, read_fasttext
from prompt_opt.datasets.readers.files import DataError, decode, plain_name, read_bytes
from prompt_opt.datasets.readers.number_marks import Marks
from prompt_opt.datasets.readers.typed_tables import read_json, read_parquet
from prompt_opt.datasets.readers.workbook import read_workbook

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
    MatReadError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    SyntaxError,  # an XML parser's errors
    AttributeError,
    ArithmeticError,
    RuntimeError,
)
_SVMLIGHT_LINE = re.compile(r"\s*(\d+(, ?\d+)*)?(\s*(?<![^\s])\d+:[-+.\deE]+)+\s*(#.*)?")


class Writing(NamedTuple):
    """How a file is written, as far as the user has said."""

    encoding: str = "utf-8"
    marks: Marks = Marks()
    sheet: str | None = None
    header: bool = True


def _format_of(path: Path, content: bytes) -> str:
    """By the suffix. svmlight and fastText have none of their own, and are known by their first lines."""
    suffix = plain_name(path).suffix.lower()
    if suffix == ".txt" or suffix not in FORMATS:
        lines = [line for line in content[:100_000].decode("latin-1").splitlines()[:20] if line.strip()]
        if 2 * sum(PREFIX in line for line in lines) > len(lines):
            return "fasttext"
        if any(_SVMLIGHT_LINE.fullmatch(line.removeprefix("ï»¿")) for line in lines):
            return "svmlight"
    return FORMATS.get(suffix, "")


@dataclass(frozen=True)
class File:
    path: Path
    kind: str
    content: bytes
    writing: Writing

    @classmethod
    def open(cls, path: str | Path, format: str | None, writing: Writing) -> "File":
        if not (path := Path(path)).is_file():
            raise FileNotFoundError(f"{path}: no such file.")
        with cls(path, format or _format_of(path, b"") or "data", b"", writing).named_in_errors():
            content = read_bytes(path)
            if (kind := format or _format_of(path, content)) not in FORMATS.values():
                raise DataError(
                    f"its format is unknown. Give --format, one of {', '.join(sorted(set(FORMATS.values())))}"
                )
        return cls(path, kind, content, writing)

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            raise DataError(f"{self.path}: {error}.") from None
        except _DAMAGE as error:
            raise DataError(f"{self.path}: cannot be read as {self.kind}: {error}") from error

    @property
    def text(self) -> str:
        return decode(self.content, self.writing.encoding)

    @property
    def holds_matrices(self) -> bool:
        return self.kind in ("mat", "npz")

    def variables(self) -> Variables:
        return (mat_variables if self.kind == "mat" else npz_variables)(self.content)

    def table(self, labels: ColumnSpec | None, may_be_one_column: bool = False) -> pd.DataFrame:
        """The file as a table. `labels` are the label columns expected."""
        match self.kind:
            case "arff":
                return read_arff(self.text, plain_name(self.path), find_labels=labels is None)
            case "xlsx":
                return read_workbook(self.content, self.writing.sheet, labels, self.writing.header)
            case "parquet":
                return read_parquet(self.content)
            case "jsonl":
                return read_json(self.text)
            case "fasttext":
                return read_fasttext(self.text)
            case "csv":
                return read_delimited(self.text, self.writing.header, may_be_one_column)
        raise DataError(f"a table is needed here, and it is a {self.kind} file")
