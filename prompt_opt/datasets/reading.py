"""`read_dataset`: one entry for every file format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from prompt_opt.common.matrices import is_sparse
from prompt_opt.datasets import arrays
from prompt_opt.datasets.columns import Roles, to_dataset, with_cut_off
from prompt_opt.datasets.dataset import Dataset
from prompt_opt.datasets.files import DataError, plain_name
from prompt_opt.datasets.formats import FORMATS, File, Writing
from prompt_opt.datasets.frame import Columns, ColumnSpec
from prompt_opt.datasets.grid import Marks
from prompt_opt.datasets.label_files import Ratings, read_second_file, with_labels
from prompt_opt.datasets.svmlight import read_svmlight
from prompt_opt.datasets.tag_column import TagStyle
from prompt_opt.features.codings import coded_names

__all__ = ["FORMATS", "Layout", "read_dataset"]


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
    relevant_from: float | None = None

    @property
    def feature_names(self) -> list[str]:
        return [coded for name, values in self.columns.items() for coded in coded_names(name, values)]

    @classmethod
    def of(
        cls,
        data: Dataset,
        ranks: bool = False,
        tag_separator: str | None = None,
        ordered_tags: bool = False,
        relevant_from: float | None = None,
    ) -> "Layout":
        columns = data.columns or dict.fromkeys(data.feature_names)
        style = (ranks, tag_separator, ordered_tags, relevant_from)
        return cls(columns, data.label_names, data.tags_column, tuple(data.identifiers), *style)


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


def _remark_on_labels(data: Dataset) -> None:
    listed = data.grades.listed().grade
    cells = data.Y.shape[0] * data.Y.shape[1]
    if unknown := np.isnan(listed).sum():
        data.notes.append(f"{unknown} of {cells} label entries are unknown")
    if data.Y.shape[1] > 1 and unknown < cells == len(listed):
        data.notes.append(
            "every known label is relevant, so only their order is learned; --relevant-from sets a cut-off"
        )


def _from_matrices(
    file: File,
    labels: ColumnSpec | None,
    features: ColumnSpec | None,
    orientation: str | None,
    ranks: bool,
    width: int | None,
    cut: float | None,
    sparse_labels: bool,
) -> Dataset:
    settings = (orientation, ranks and cut is None, width, sparse_labels and cut is None)
    data = arrays.from_variables(file.variables(), features, labels or None, *settings)
    if cut is not None and data.Y.shape[1]:
        Y = np.ma.filled(data.Y, np.nan)
        data.Y = arrays.from_matrices(data.X, with_cut_off(Y, ranks, cut), ranks).Y
    return data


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
    text: ColumnSpec | None = None,
    drop: ColumnSpec | None = None,
    groups: str | None = None,
    weights: str | None = None,
    date_order: str | None = None,
    thousands: str | None = None,
    relevant_from: float | None = None,
    labels_file: str | Path | Ratings | None = None,
    sparse_labels: bool = False,
    layout: Layout | None = None,
    verbose: bool = False,
) -> Dataset:
    """Read a table, or a file in one of the field's formats, plain or compressed. docs/formats.md has the rules.

    Parameters
    ----------
    path : str or Path
    labels : int, str or sequence, optional
        The label columns, as a count (negative from the end), "last:5", names, a pattern like "tag_*", or one
        column of tags. For .mat and .npz, the variable.
    ids, nominal, text, drop : optional
        Columns that are identifiers, categories or free text, or are left out, named as for `labels`.
    groups, weights : str, optional
        The columns of the rows' groups and weights.
    labels_file : str, Path or Ratings, optional
        A second file, which has the labels. `labels` then names its columns.
    relevant_from : float, optional
        The least grade that is relevant, or with `ranks` the worst rank.
    ranks : bool
        The labels are ranks, where 1 is best.
    features, orientation : str, optional
        For .mat and .npz, the features' variable and where the instances are.
    format, encoding, decimal, thousands, date_order, sheet : str, optional
        Where the suffix, UTF-8, the numbers, the dates or the workbook leave them open.
    header : bool
        False if a table has none. Its columns are then x1, x2 and so on.
    tag_separator, ordered_tags
        As in `grades_from_tags`.
    sparse_labels : bool
        Keep Y sparse if the file lists tags or labels, or holds a sparse matrix of them.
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
    writing = Writing(encoding, Marks(decimal, thousands), sheet, header)
    columns = layout.columns if layout else None
    ranks = ranks or bool(layout and layout.ranks)
    cut = layout.relevant_from if layout and relevant_from is None else relevant_from
    tags = _tag_style(layout, tag_separator, ordered_tags)
    own = labels if labels_file is None else []
    file = File.open(path, format, writing)
    with file.named_in_errors():
        expected = own if layout is None or own is not None else [*filter(None, [layout.tags_column])]
        frame = None if file.holds_matrices or file.kind == "svmlight" else file.frame(expected)
    second = None
    if labels_file is not None:
        names = frame.names if frame else []
        second = read_second_file(
            labels_file, writing._replace(sheet=None), labels, names, ranks, tags, cut, sparse_labels
        )
    with file.named_in_errors():
        if frame is None:
            if given := [
                name
                for name, value in {"text": text, "drop": drop, "groups": groups, "weights": weights}.items()
                if value
            ]:
                raise DataError(f"--{given[0]} names a table's column, and this is a {file.kind} file")
            width = len(columns) if columns else 0 if second else None
            data = (
                read_svmlight(file.text, columns, sparse_labels)
                if file.kind == "svmlight"
                else _from_matrices(file, own, features, orientation, ranks, width, cut, sparse_labels)
            )
        else:
            if layout is not None:
                wanted = {layout.tags_column, *([] if layout.tags_column else layout.label_names)}
                own = [name for name in frame.names if name in wanted] if own is None else own
                ids = [name for name in layout.identifiers if name in frame.names] if ids is None else ids
            roles = Roles(text, drop, groups, weights, date_order, cut, second.key if second else None, sparse_labels)
            data = to_dataset(frame, own, ids, nominal, ranks, columns, tags, roles)
        if columns is not None and list(data.columns) != list(columns):
            raise DataError(f"its {len(data.columns)} feature columns are not the model's {len(columns)}, by name")
        _check_features(data, frame.locate if frame else lambda row: f"row {row + 1}")
        if second:
            data = with_labels(data, second, layout.label_names if layout and isinstance(labels_file, Ratings) else ())
    _remark_on_labels(data)
    data.name = plain_name(Path(path)).stem
    if verbose:
        print(data.describe())
    return data
