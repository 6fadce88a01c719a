"""`read_dataset`: one entry for every file format."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from prompt_opt.common.cells import CellError, by_text, texts
from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.tables import ColumnSpec, OptionalColumns, brief, column_list, expected_labels
from prompt_opt.datasets.dataset import Dataset
from prompt_opt.datasets.examples import Examples, Layout, located
from prompt_opt.datasets.label_files import LabelFile, Ratings, matched_rows, read_label_file
from prompt_opt.datasets.readers.arrays import from_variables
from prompt_opt.datasets.readers.files import DataError, plain_name
from prompt_opt.datasets.readers.formats import File, Writing
from prompt_opt.datasets.readers.number_marks import Marks
from prompt_opt.datasets.readers.svmlight import read_svmlight
from prompt_opt.datasets.table_files import TableFile, matrix_grades
from prompt_opt.features.columns import NumberedColumns, lookalikes, other_slots
from prompt_opt.features.pretrained import Picture
from prompt_opt.features.roles import holds_image_paths
from prompt_opt.features.slots import Columns, Verbatim
from prompt_opt.targets.columns import LabelStyle
from prompt_opt.targets.grades import Grades


@dataclass(frozen=True)
class Reading:
    """How to read a file. The fields are the arguments of `read_dataset`."""

    labels: ColumnSpec | None = None
    ids: ColumnSpec | None = None
    nominal: ColumnSpec | None = None
    text: ColumnSpec | None = None
    drop: ColumnSpec | None = None
    groups: str | None = None
    weights: str | None = None
    date_order: str | None = None
    encoder: str | None = None
    ranks: bool | None = None
    tag_separator: str | None = None
    ordered_tags: bool = False
    relevant_from: float | None = None
    labels_file: str | Path | Ratings | None = None
    features: str | Sequence[str] | None = None
    orientation: str | None = None
    format: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    thousands: str | None = None
    sheet: str | None = None
    header: bool | None = None
    layout: Layout | None = None

    @property
    def style(self) -> LabelStyle:
        """What the user says of the labels, and for the rest what the model remembers."""
        earlier = self.layout or Layout({}, [])
        return LabelStyle(
            earlier.ranks if self.ranks is None else self.ranks,
            self.tag_separator or earlier.tag_separator,
            self.ordered_tags or earlier.ordered_tags,
            earlier.relevant_from if self.relevant_from is None else self.relevant_from,
            bool(earlier.tags_column) or None,
        )

    @property
    def writing(self) -> Writing:
        header = (self.layout.header if self.layout else True) if self.header is None else self.header
        return Writing(self.encoding, Marks(self.decimal, self.thousands), self.sheet, header)

    @property
    def known_labels(self) -> list[str]:
        return self.layout.label_names if self.layout else []

    def label_file(self, shared: list[str]) -> LabelFile | None:
        if self.labels_file is None:
            return None
        return read_label_file(self.labels_file, self.writing, self.labels, shared, self.style, self.known_labels)

    def layout_of(self, columns: Columns, grades: Grades, tags_column: str | None) -> Layout:
        style = self.style
        written = (style.ranks, style.tag_separator, style.ordered_tags, style.relevant_from, self.writing.header)
        return Layout(columns, grades.label_names or [], tags_column, (), *written)


def _from_matrices(file: File, how: Reading) -> Examples:
    expected = how.layout.columns if how.layout else None
    second = how.label_file([])
    with file.named_in_errors():
        if given := [role for role in ("text", "drop", "groups", "weights", "encoder") if getattr(how, role)]:
            raise DataError(f"--{given[0]} names a table's column, and this is a {file.kind} file")
        if file.kind == "svmlight":
            found = read_svmlight(file.text, expected)
        else:
            width = len(expected) if expected else 0 if second else None
            found = from_variables(
                file.variables(), how.features, None if second else how.labels or None, how.orientation, width
            )
    X = found.X
    notes = list(found.notes)
    listed = found.first_index is not None
    columns = (
        NumberedColumns(X.shape[1])
        if found.first_index is None
        else NumberedColumns(X.shape[1], "f", found.first_index)
    )
    with located(file.path, None):
        if not all(X.shape):
            raise ValueError("it has no data")
        if expected is not None and (len(columns), next(iter(columns))) != (len(expected), next(iter(expected))):
            raise ValueError(f"its {len(columns)} feature columns are not the model's {len(expected)}, by name")
        if np.isinf(X.data if is_sparse(X) else X).any():
            rows, places = (abs(X) == np.inf).nonzero()
            raise CellError(list(columns)[places[0]], rows[0], "the value is infinite")
        if second:
            grades = matched_rows(second, X.shape[0], None, notes)
        else:
            names = (
                found.label_names if found.label_names is not None else list(NumberedColumns(found.Y.shape[1], "label"))
            )
            grades = matrix_grades(found.Y, names, LabelStyle() if listed else how.style)
    if listed and how.layout and not second:
        grades = grades.with_labels(list(dict.fromkeys([*how.known_labels, *(grades.label_names or ())])))
    layout = how.layout_of(columns, grades, second.tags_column if second else None)
    return Examples(
        X, grades, layout, labels_are_listed=listed or bool(layout.tags_column), n_train=found.n_train, notes=notes
    )


def _opened(file: File, how: Reading) -> TableFile:
    """The table, with the label columns that the user names, or else those of the model's training file."""
    layout = how.layout
    labels = [] if how.labels_file else how.labels

    def as_typed(names: list[str]) -> set[str]:
        specs = (how.ids, how.nominal, how.text, how.groups and [how.groups])
        typed = {name for spec in specs if spec for name in expected_labels(names, spec)}
        if layout:
            coded_as_text = (name for name, slot in other_slots(layout.columns).items() if type(slot) is not Verbatim)
            typed |= {*layout.identifiers, *coded_as_text}
        return typed

    if layout is None or labels is not None:
        return TableFile(file, labels, as_typed, bool(layout) and len(cast(Layout, layout).columns) == 1)
    wanted = layout.label_columns or ([layout.tags_column] if layout.tags_column else layout.label_names)
    return TableFile(file, OptionalColumns(wanted), as_typed, len(layout.columns) == 1)


def _picture_columns(table: pd.DataFrame, how: Reading) -> list[str]:
    if how.layout:
        return [
            name
            for name, slot in other_slots(how.layout.columns).items()
            if isinstance(slot, Picture) and name in table
        ]
    return [name for name, cells in table.items() if holds_image_paths(cells)] if how.encoder else []


def _from_table(file: File, how: Reading) -> Examples:
    source = _opened(file, how)
    names = source.names
    notes = source.notes
    second = how.label_file(names)
    with source.located():
        if second:
            labels = []
            keys = source.typed[second.key] if second.key else None
            grades = matched_rows(second, len(source.table), keys, notes)
            tags_column = second.tags_column
            listed = tags_column is not None
        else:
            spec = source.declared.get("labels") if how.labels is None and not how.layout else how.labels
            labels = source.label_columns if spec is None else column_list(spec, names, "labels")
            if spec is None and not how.layout and len(labels) != 1:
                raise ValueError(
                    "it does not say which columns are labels. Give --labels (labels= in Python), such as 'last:5', "
                    f"'a,b,c' or one column of tags. The columns are {brief(names, 12)}"
                )
            grades, listed = source.grades(labels, how.style, how.known_labels)
            tags_column = labels[0] if listed and len(labels) == 1 else None
        groups = source.one_column(how.groups, "groups")
        weights = source.one_column(how.weights, "weights")
        dropped = column_list(how.drop, names, "drop")
        taken = {*labels, *dropped, groups, weights}
        roles: dict[str, Any] = {"date_order": how.date_order, "encoder": how.encoder}
        for role, spec in (
            ("text", how.text or source.declared.get("text")),
            ("nominal", how.nominal),
            ("ids", how.ids),
        ):
            if spec is not None:
                roles[role] = [name for name in column_list(spec, names, role) if name not in taken]
        table = source.table.drop(columns=[name for name in names if name in taken])
        if second and second.key:
            table[second.key] = source.typed[second.key]
            roles["drop"] = [second.key]  # it is an identifier, whichever others are found
        for name in _picture_columns(table, how):  # their paths are relative to the table's own file
            table[name] = [text and str(file.path.parent / text) for text in texts(table[name])]
        row_weights = source.weights(weights)
    for role, columns in (
        ("dropped", dropped),
        ("the rows' groups", [groups] * bool(groups)),
        ("the rows' weights", [weights] * bool(weights)),
    ):
        notes += [f"{role}: {brief(columns)}"] * bool(columns)
    notes += islice(lookalikes(grades.label_names or ()), 3)
    layout = how.layout_of(how.layout.columns if how.layout else {}, grades, tags_column)
    layout = replace(layout, label_columns=tuple(labels if listed else ()))
    row_groups = by_text(source.table[groups], str, object) if groups else None
    return Examples(
        table,
        grades,
        layout,
        "",
        roles,
        listed,
        row_weights,
        row_groups,
        notes=notes,
        dropped=dropped + roles.get("drop", []),
    )


def read_examples(path: str | Path, how: Reading) -> Examples:
    """Read any file, and leave its features as they are."""
    file = File.open(path, how.format, how.writing)
    examples = (_from_matrices if file.holds_matrices or file.kind == "svmlight" else _from_table)(file, how)
    examples.name = plain_name(Path(path)).stem
    grades = examples.grades
    cells = len(grades) * grades.shape[1]
    if unknown := np.isnan(grades.listed().grade).sum():
        examples.notes.append(f"{unknown} of {cells} label entries are unknown")
    if grades.shape[1] > 1 and unknown < cells and not grades.has_irrelevant:
        note = "every known label is relevant, so only their order is learned; --relevant-from sets a cut-off"
        examples.notes.append(note)
    return examples


def read_dataset(
    path: str | Path,
    labels: ColumnSpec | None = None,
    *,
    ids: ColumnSpec | None = None,
    nominal: ColumnSpec | None = None,
    ranks: bool | None = None,
    features: str | Sequence[str] | None = None,
    orientation: str | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    tag_separator: str | None = None,
    ordered_tags: bool = False,
    text: ColumnSpec | None = None,
    drop: ColumnSpec | None = None,
    groups: str | None = None,
    weights: str | None = None,
    date_order: str | None = None,
    encoder: str | None = None,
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
    ranks : bool, optional
        True if the labels are ranks, where 1 is best, and False if they are grades. It must be given if every row of a
        table's labels holds the numbers 1 to q once.
    features, orientation : str, optional
        For .mat and .npz, the features' variable and where the instances are.
    format, encoding, decimal, thousands, date_order, sheet : str, optional
        Where the suffix, UTF-8, the numbers, the dates or the workbook leave them open.
    header : bool
        False if a table has none. Its columns are then x1, x2 and so on.
    tag_separator, ordered_tags
        As in `grades_from_tags`.
    encoder : str, optional
        As in `TableEncoder`. Paths of images are relative to the file.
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
    arguments = locals()
    how = Reading(**{each.name: arguments[each.name] for each in fields(Reading)})
    examples = read_examples(path, how)
    with located(path, examples.X):
        data = Dataset.of(examples, layout, sparse_labels)
    if verbose:
        print(data.describe())
    return data
