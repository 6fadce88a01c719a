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

from scipy.io.matlab import MatReadError

from prompt_opt.datasets import arrays
from prompt_opt.datasets.arff import read_arff
from prompt_opt.datasets.fasttext import PREFIX, read_fasttext
from prompt_opt.datasets.files import DataError, decode, plain_name, read_bytes
from prompt_opt.datasets.frame import ColumnSpec, Frame
from prompt_opt.datasets.grid import Marks
from prompt_opt.datasets.tables import is_one_column, read_delimited, read_one_column, read_workbook
from prompt_opt.datasets.typed_tables import read_json_lines, read_parquet

FORMATS = {
    **{f".{name}": name for name in ("arff", "mat", "npz", "xlsx", "csv", "svmlight", "parquet", "jsonl", "fasttext")},
    **dict.fromkeys((".tsv", ".tab", ".txt"), "csv"),
    **dict.fromkeys((".svm", ".libsvm"), "svmlight"),
    **{".xarff": "arff", ".pq": "parquet", ".ndjson": "jsonl"},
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

    def variables(self) -> arrays.Variables:
        return (arrays.mat_variables if self.kind == "mat" else arrays.npz_variables)(self.content)

    def frame(self, labels: ColumnSpec | None, least_columns: int = 2) -> Frame:
        """The file as a table. `labels` are the label columns expected, which may hold tags."""
        _, marks, sheet, header = self.writing
        match self.kind:
            case "arff":
                return read_arff(self.text, plain_name(self.path), find_labels=labels is None)
            case "xlsx":
                return read_workbook(self.content, sheet, marks.decimal, labels, header, marks.thousands)
            case "parquet":
                return read_parquet(self.content, marks, labels)
            case "jsonl":
                return read_json_lines(self.text, marks, labels)
            case "fasttext":
                return read_fasttext(self.text)
            case "csv" if least_columns == 1 and is_one_column(text := self.text, header):
                return read_one_column(text, header)
            case "csv":
                return read_delimited(self.text, marks.decimal, labels, header, marks.thousands)
        raise DataError(f"a table is needed here, and it is a {self.kind} file")
