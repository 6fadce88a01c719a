"""`read_dataset`: one entry for every file format."""

import lzma
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.io.matlab import MatReadError

from prompt_opt.common.matrices import is_sparse
from prompt_opt.datasets import arrays
from prompt_opt.datasets.arff import read_arff
from prompt_opt.datasets.coding import coded_names
from prompt_opt.datasets.columns import to_dataset
from prompt_opt.datasets.dataset import Dataset
from prompt_opt.datasets.files import DataError, decode, plain_name, read_bytes
from prompt_opt.datasets.frame import Columns, ColumnSpec, Frame
from prompt_opt.datasets.svmlight import read_svmlight
from prompt_opt.datasets.tag_column import TagStyle

FORMATS = {
    **{f".{name}": name for name in ("arff", "mat", "npz", "xlsx", "csv", "svmlight")},
    **dict.fromkeys((".tsv", ".tab", ".txt"), "csv"),
    **dict.fromkeys((".svm", ".libsvm"), "svmlight"),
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


@dataclass(frozen=True)
class Layout:
    """How a training file was read, so that later files are read alike."""

    columns: Columns
    label_names: list[str]
    tags_column: str | None = None
    identifiers: tuple[str, ...] = ()
    ranks: bool = False
    tag_separator: str | None = None
    ordered_tags: bool = False

    @property
    def feature_names(self) -> list[str]:
        return [coded for name, values in self.columns.items() for coded in coded_names(name, values)]

    @classmethod
    def of(
        cls, data: Dataset, ranks: bool = False, tag_separator: str | None = None, ordered_tags: bool = False
    ) -> "Layout":
        columns = data.columns or dict.fromkeys(data.feature_names)
        return cls(
            columns, data.label_names, data.tags_column, tuple(data.identifiers), ranks, tag_separator, ordered_tags
        )


def _frame(
    kind: str,
    content: bytes,
    path: Path,
    labels: ColumnSpec | None,
    encoding: str,
    sheet: str | None,
    decimal: str | None,
    header: bool,
) -> Frame:
    if kind == "arff":
        return read_arff(decode(content, encoding), plain_name(path), find_labels=labels is None)
    from prompt_opt.datasets import tables  # pandas is slow to import

    if decimal not in (None, ".", ","):
        raise DataError(f"decimal must be '.' or ',', got {decimal!r}")
    if kind == "xlsx":
        return tables.read_workbook(content, sheet, decimal, labels, header)
    return tables.read_delimited(decode(content, encoding), decimal, labels, header)


def _tag_style(layout: Layout | None, separator: str | None, ordered: bool) -> TagStyle | None:
    """How tags are written, if the flags or the training file say that there are tags."""
    if layout and layout.tags_column:
        return TagStyle(separator or layout.tag_separator, ordered or layout.ordered_tags, layout.label_names)
    return TagStyle(separator, ordered) if separator or ordered else None


def _check_features(data: Dataset, locate: Callable[[int], str]) -> None:
    values = data.X.data if is_sparse(data.X) else data.X
    if np.isinf(values).any():
        rows, columns = (abs(data.X) == np.inf).nonzero()
        raise DataError(f"{locate(rows[0])}, column {data.feature_names[columns[0]]!r}: the value is infinite")
    if missing := np.isnan(values).sum():
        data.notes.append(f"{missing} feature values are missing; a model imputes them from its training data")
    if unknown := data.mask.sum():
        data.notes.append(f"{unknown} of {data.mask.size} label entries are unknown")


def read_dataset(
    path: str | Path,
    labels: ColumnSpec | None = None,
    *,
    ids: ColumnSpec | None = None,
    nominal: ColumnSpec | None = None,
    ranks: bool = False,
    features: str | Sequence[str] | None = None,
    orientation: str | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
    header: bool = True,
    tag_separator: str | None = None,
    ordered_tags: bool = False,
    layout: Layout | None = None,
    verbose: bool = False,
) -> Dataset:
    """Read ARFF, .mat, .npz, svmlight, CSV, TSV or xlsx, plain or compressed. docs/formats.md has the rules.

    Parameters
    ----------
    path : str or Path
    labels : int, str or sequence, optional
        The label columns, as a count (negative from the end), "last:5", names, a pattern like "tag_*", or one
        column of tags. For .mat and .npz, the variable.
    ids, nominal : optional
        Columns to carry along as identifiers, or to one-hot code, named as for `labels`.
    ranks : bool
        The labels are ranks, where 1 is best.
    features, orientation : str, optional
        For .mat and .npz, the features' variable and where the instances are.
    format, encoding, decimal, sheet : str, optional
        Where the suffix, UTF-8, the numbers or the workbook leave them open.
    header : bool
        False if a table has none. Its columns are then x1, x2 and so on.
    tag_separator, ordered_tags
        As in `grades_from_tags`.
    layout : Layout, optional
        Read the features as a model's training file was read. Labels may then be absent.
    verbose : bool
        Print `describe()`, which says what was taken as labels, features and identifiers.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> _ = Path("trees.csv").write_text("height,tags\\n1.5,oak > elm\\n0.3,elm\\n")
    >>> read_dataset("trees.csv").label_names
    ['elm', 'oak']
    """
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"{path}: no such file.")
    kind = format or FORMATS.get(plain_name(path).suffix.lower(), "")
    columns, ranks = layout.columns if layout else None, ranks or bool(layout and layout.ranks)
    try:
        if kind not in FORMATS.values():
            raise DataError(f"its format is unknown. Give --format, one of {', '.join(sorted(set(FORMATS.values())))}")
        content, locate = read_bytes(path), lambda row: f"row {row + 1}"
        if kind == "svmlight":
            data = read_svmlight(decode(content, encoding), columns)
        elif kind in ("mat", "npz"):
            variables = arrays.mat_variables(content) if kind == "mat" else arrays.npz_variables(content)
            data = arrays.from_variables(
                variables, features, labels or None, orientation, ranks, len(columns) if columns else None
            )
        else:
            expected = labels if layout is None or labels is not None else [*filter(None, [layout.tags_column])]
            frame = _frame(kind, content, path, expected, encoding, sheet, decimal, header)
            tags = _tag_style(layout, tag_separator, ordered_tags)
            if layout is not None:
                wanted = {layout.tags_column, *([] if layout.tags_column else layout.label_names)}
                labels = [name for name in frame.names if name in wanted] if labels is None else labels
                ids = [name for name in layout.identifiers if name in frame.names] if ids is None else ids
            data, locate = to_dataset(frame, labels, ids, nominal, ranks, columns, tags), frame.locate
        if columns is not None and list(data.columns) != list(columns):
            raise DataError(f"its {len(data.columns)} feature columns are not the model's {len(columns)}, by name")
        _check_features(data, locate)
    except DataError as error:
        raise DataError(f"{path}: {error}.") from None
    except _DAMAGE as error:
        raise DataError(f"{path}: cannot be read as {kind}: {error}") from error
    data.name = plain_name(path).stem
    if verbose:
        print(data.describe())
    return data
