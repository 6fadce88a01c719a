"""From a table file's columns to labels, weights, groups and features."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
from scipy import sparse

from prompt_opt.common.cells import CellError, numbers, refuse_first
from prompt_opt.common.matrices import dense
from prompt_opt.common.output import without_guard
from prompt_opt.common.tables import ColumnSpec, as_table, column_list, expected_labels, unnested
from prompt_opt.common.types import Matrix
from prompt_opt.datasets.examples import located
from prompt_opt.datasets.readers.arrays import stays_sparse
from prompt_opt.datasets.readers.files import check_shape
from prompt_opt.datasets.readers.formats import File
from prompt_opt.datasets.readers.number_marks import with_numbers
from prompt_opt.features.columns import is_sparse_column, sparse_columns
from prompt_opt.features.roles import is_named_as_identifier
from prompt_opt.targets.columns import LabelStyle, numeric_grades, read_labels
from prompt_opt.targets.grades import HOLDS_GRADES, NAN_IS_UNKNOWN, Grades, SparseGrades


class TableFile:
    """A file's table, with numbers in its columns of numbers, and its label columns found."""

    def __init__(
        self,
        file: File,
        labels: ColumnSpec | None,
        as_typed: Callable[[list[str]], Iterable[str]],
        may_be_one_column: bool = False,
    ) -> None:
        """`as_typed` picks the columns whose cells must stay as they were typed, as 007 must in an identifier."""
        self.path = file.path
        with file.named_in_errors():
            table = file.table(labels, may_be_one_column)
        self.declared = table.attrs
        table.attrs = {}  # pandas would copy them for every column
        self.notes = list(self.declared.get("notes", ()))
        self.table = table
        with self.located():
            if not len(table):
                raise ValueError("it has no data rows")
            table = as_table(table)
            labels = self.declared.get("labels") if labels is None else labels
            table = unnested(table, expected_labels(list(table.columns), labels))
            self.names = list(table.columns)
            self.label_columns = expected_labels(self.names, labels)
            keep = {*as_typed(self.names), *filter(is_named_as_identifier, self.names)} - set(self.label_columns)
            self.table, self.holds_tags = with_numbers(table, file.writing.marks, keep, self.label_columns, self.notes)
        self.typed = table

    def located(self) -> AbstractContextManager[None]:
        return located(self.path, self.table)

    def one_column(self, name: str | None, role: str) -> str | None:
        if len(found := column_list(name and [name], self.names, role)) > 1:
            raise ValueError(f"{role} must name one column, and {name!r} names {len(found)}")
        return found[0] if found else None

    def grades(self, columns: list[str], style: LabelStyle, known: Sequence[str] = ()) -> tuple[Grades, bool]:
        """The grades in these columns, and whether the rows list their labels."""
        if not columns:
            return Grades(np.zeros((len(self.table), 0)), []), False
        labels = self.table[columns]
        if all(map(is_sparse_column, labels.dtypes)) and len(columns) > 1:
            return matrix_grades(sparse_columns(labels), columns, style), False
        if len(columns) == 1 and (style.holds_tags or style.tag_separator or style.ordered_tags or self.holds_tags):
            cells = self.typed[columns[0]].astype(object).map(_tag_cell)
            labels = (cells.fillna("?") if self.declared.get(NAN_IS_UNKNOWN) else cells).to_frame()
            style = replace(style, holds_tags=True)
        elif len(columns) == 1:
            style = replace(style, holds_tags=False)
        labels.attrs = {key: self.declared.get(key) for key in (NAN_IS_UNKNOWN, HOLDS_GRADES)}
        return read_labels(labels, style, known, self.notes, lists_ordered=False)

    def weights(self, name: str | None) -> np.ndarray | None:
        if name is None:
            return self.declared.get("weights")
        weights = numbers(self.table[name])
        refuse_first(self.typed[name], ~(weights >= 0), "is no weight; a weight is a number, 0 or more")
        return weights


def _tag_cell(cell: object) -> object:
    return without_guard(cell.strip()) if isinstance(cell, str) else cell


def matrix_grades(Y: Matrix, names: list[str], style: LabelStyle) -> Grades:
    """Validate a file's matrix of labels, in which NaN is unknown. It stays sparse if it can."""
    if not Y.shape[1]:
        return Grades(np.zeros(Y.shape), [])
    if not stays_sparse(Y) or style.ranks or style.relevant_from is not None:
        check_shape(*Y.shape)
        return numeric_grades(dense(Y).astype(np.float64), names, style)
    cells = sparse.csr_matrix(Y, dtype=np.float64)
    cells.sum_duplicates()
    cells.eliminate_zeros()
    for entry in np.flatnonzero(np.isinf(cells.data) | (cells.data < 0))[:1]:
        row = int(np.searchsorted(cells.indptr, entry, "right")) - 1
        raise CellError(names[cells.indices[entry]], row, f"{cells.data[entry]:g} is no grade. Grades are 0 or more")
    return SparseGrades(cells, names)
