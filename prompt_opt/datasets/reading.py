"""`read_dataset`: one entry for every file format."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from prompt_opt.common.cells import CellError, texts
from prompt_opt.common.checks import settings_of
from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.tables import ColumnSpec, brief, column_list, present_columns
from prompt_opt.datasets.dataset import Dataset
from prompt_opt.datasets.label_files import LabelFile, Ratings, declared_labels, read_label_file, usual_labels
from prompt_opt.datasets.readers.arrays import from_variables
from prompt_opt.datasets.readers.blocks import blocks
from prompt_opt.datasets.readers.files import AmbiguousRows, DataError, Writing, fingerprint, located, plain_name
from prompt_opt.datasets.readers.formats import ColumnHints, File
from prompt_opt.datasets.readers.svmlight import read_svmlight
from prompt_opt.features.calendar import Calendar
from prompt_opt.features.columns import NumberedColumns, other_slots
from prompt_opt.features.dates import dates, find_date_order
from prompt_opt.features.examples import Examples, Layout, Roles, labels_of
from prompt_opt.features.long_form import items_of_lines, joined_lines
from prompt_opt.features.pretrained import Picture
from prompt_opt.features.roles import holds_image_paths
from prompt_opt.features.slots import Verbatim
from prompt_opt.targets.columns import Labels, LabelStyle, labels_in_matrix, matrix_grades
from prompt_opt.targets.grades import Grades
from prompt_opt.targets.preferences import Preferences


@dataclass(frozen=True)
class Reading:
    """The arguments of `read_dataset`, each with the step that needs it."""

    writing: Writing = Writing()
    roles: Roles = Roles()
    style: LabelStyle = LabelStyle(ordered_lists=False)
    labels: ColumnSpec | None = None
    labels_file: str | Path | Ratings | None = None
    layout: Layout | None = None

    @classmethod
    def of(cls, header: bool | None = None, **options: Any) -> "Reading":
        if strangers := options.keys() - OPTIONS:
            raise TypeError(f"Reading a file takes no argument {min(strangers)!r}.")
        if header is not None and options.get("header_rows") is None:
            options["header_rows"] = None if header else 0
        if not (options.get("header_rows") or 0) >= 0:
            raise ValueError("header_rows must be 0 or more.")
        style = replace(settings_of(LabelStyle, options), ordered_lists=False)
        parts = {"writing": settings_of(Writing, options), "roles": settings_of(Roles, options), "style": style}
        found = settings_of(cls, options | parts).like(options.get("layout"))
        return replace(found, writing=replace(found.writing, usual_header_rows=None)) if header else found

    def like(self, layout: Layout | None) -> "Reading":
        """For new rows of a model. What the user has not said is as in its training file."""
        if layout is None:
            return self
        writing = replace(self.writing, usual_header_rows=layout.header_rows)
        if layout.marks and writing.decimal is None and writing.thousands is None:
            writing = replace(writing, decimal=layout.marks[0], thousands=layout.marks[1])
        return replace(self, writing=writing, style=self.style.over(layout.style), layout=layout)

    def of_file(self, path: str | Path) -> "Reading":
        """With nothing guessed yet. A model's own training file gets the flags that `fit` had."""
        flags = {}
        if self.layout and self.layout.fingerprint and self.layout.fingerprint == fingerprint(path):
            flags = {**self.layout.flags, **self.writing.flags}
        return replace(self, writing=replace(self.writing, guessed={}, **flags))

    @property
    def may_be_one_column(self) -> bool:
        return self.layout is not None and len(self.layout.columns) == 1

    def label_file(self, features: pd.DataFrame) -> LabelFile | None:
        if self.labels_file is None:
            return None
        known = self.layout.label_names if self.layout else []
        return read_label_file(self.labels_file, self.writing, self.labels, features, self.style, known)

    def label_columns(self, names: list[str]) -> list[str]:
        """Those that the user names, or else those of the model's training file, as far as they are there."""
        if self.labels_file or self.labels is not None:
            return present_columns(None if self.labels_file else self.labels, names)
        if self.layout is None:
            return usual_labels(names)
        wanted = {*self.layout.label_columns} or {*self.layout.label_names}
        return present_columns([name for name in names if name in wanted], names) or usual_labels(names)

    def typed_columns(self, names: list[str]) -> set[str]:
        """Those whose cells must stay as they were typed."""
        specs = (self.roles.ids, self.roles.nominal, self.roles.text, [self.roles.groups or ""])
        typed = {name for spec in specs for name in present_columns(spec, names)}
        if self.layout:
            slots = other_slots(self.layout.columns)
            typed |= {*self.layout.identifiers, *(name for name in slots if type(slots[name]) is not Verbatim)}
        return typed


OPTIONS = {each.name for kind in (Writing, Roles, LabelStyle) for each in fields(kind)} - {"guessed"} | {
    "labels",
    "labels_file",
    "layout",
    "header",
}


def _from_matrices(file: File, how: Reading) -> Examples:
    expected = how.layout.columns if how.layout else None
    with file.named_in_errors():
        if given := [role for role in ("text", "drop", "groups", "weights", "encoder") if getattr(how.roles, role)]:
            raise DataError(f"--{given[0]} names a table's column, and this is a {file.kind} file")
        if file.kind == "svmlight":
            found = read_svmlight(file.text, expected)
        else:
            width = len(expected) if expected else 0 if how.labels_file else None
            variable = None if how.labels_file else how.labels or None
            found = from_variables(file.variables(), how.writing.features, variable, how.writing.orientation, width)
    X = found.X
    second = how.label_file(pd.DataFrame(index=range(X.shape[0])))
    first = found.first_index
    columns = NumberedColumns(X.shape[1]) if first is None else NumberedColumns(X.shape[1], "f", first)
    with located(file.path, None):
        if not all(X.shape):
            raise ValueError("it has no data")
        if expected is not None and (len(columns), next(iter(columns))) != (len(expected), next(iter(expected))):
            raise ValueError(f"its {len(columns)} feature columns are not the model's {len(expected)}, by name")
        if np.isinf(X.data if is_sparse(X) else X).any():
            rows, places = (abs(X) == np.inf).nonzero()
            raise CellError(list(columns)[places[0]], rows[0], "the value is infinite")
        if second:
            grades, style, notes, _ = second.labels
        elif file.kind == "svmlight":  # each row lists its labels
            listed = found.label_names or []
            names = list(dict.fromkeys([*(how.layout.label_names if how.layout else ()), *listed]))
            grades = matrix_grades(found.Y, listed, LabelStyle()).with_labels(names)
            style, notes = replace(how.style, holds_tags=True), []
        else:
            names = found.label_names or list(NumberedColumns(found.Y.shape[1], "label"))
            grades, style, notes, _ = labels_in_matrix(found.Y, names, how.style)
    layout = Layout(columns, grades.label_names or [], tuple(second.columns if second else ()), style=style)
    return Examples(X, grades, np.ones(len(grades)), layout=layout, n_train=found.n_train, notes=[*found.notes, *notes])


def _labelled(table: pd.DataFrame, columns: list[str], declared: dict[Any, Any], how: Reading) -> tuple[Any, Labels]:
    """The table and its labels. Where it has a line for each tag, an item's lines are joined."""
    cells = declared_labels(table, columns, declared)
    labels = labels_of(table, cells, how.style, how.layout.label_names if how.layout else ())._replace(columns=columns)
    is_said = how.style.tag_separator or how.writing.model_columns is not None
    items = None if is_said else items_of_lines(table.drop(columns=columns), labels)
    if items is None:
        return table, labels
    return table.iloc[np.unique(items, return_index=True)[1]], joined_lines(labels, items)


def _with_dates_read(table: pd.DataFrame, how: Reading) -> pd.DataFrame:
    """Where a model does not know whether the day or the month is first, a file settles it once for all its blocks."""
    for name, slot in other_slots(cast(Layout, how.layout).columns).items():
        if isinstance(slot, Calendar) and slot.order is None and name in table and table[name].dtype.kind == "O":
            order = how.roles.date_order or how.writing.guessed.get(f"order of {name}") or find_date_order(table[name])
            if order:
                how.writing.guessed[f"order of {name}"] = order
                table = table.assign(**{name: dates(table[name], order).to_numpy()})
    return table


def _from_table(file: File, how: Reading) -> Examples:
    is_tags = bool(how.style.holds_tags or how.style.tag_separator or how.style.ordered_tags)
    finds_labels = how.labels is None and not how.layout and not how.labels_file
    table, declared = file.table(
        ColumnHints(how.label_columns, how.typed_columns, is_tags, finds_labels, how.may_be_one_column)
    )
    names = list(table.columns)
    second = how.label_file(table)
    with located(file.path, table):
        spec = declared.get("labels") if finds_labels else None if second else how.labels
        columns = how.label_columns(names) if spec is None else column_list(spec, names, "labels")
        if finds_labels and not columns:
            raise ValueError(
                "it does not say which columns are labels. Give --labels (labels= in Python), such as 'last:5', "
                f"'a,b,c' or one column of tags. The columns are {brief(names, 12)}"
            )
        if second:
            y = second.labels
        elif columns:
            table, y = _labelled(table, columns, declared, how)
        else:
            y = Labels(Grades(np.zeros((len(table), 0)), []), how.style)
        if how.layout:
            table = _with_dates_read(table, how)
        roles = replace(how.roles, text=how.roles.text or declared.get("text"))
        # An ARFF file declares its attributes, and some of the field's own sets have one that equals a label.
        examples = Examples.from_table(table, y, roles, how.style, how.layout, may_copy_labels=file.kind == "arff")
    marks = file.writing.guessed.get("marks")
    layout = replace(
        examples.layout, header_rows=declared.get("header_rows"), marks=None if marks == (".", "") else marks
    )
    if second:
        keys = [second.key] if second.key else []
        layout = replace(layout, label_columns=tuple(second.columns), identifiers=tuple(keys))
        examples.roles["drop"] = [key for key in keys if key in examples.X]  # an identifier, whichever others are found
    pictures = [name for name, slot in other_slots(layout.columns).items() if isinstance(slot, Picture)]
    for name, cells in examples.X.items() if pictures or roles.encoder else ():
        if name in pictures or (not how.layout and holds_image_paths(cells)):  # they are relative to the table's file
            examples.paths[name] = cells.copy()
            examples.X[name] = [text and str(file.path.parent / text) for text in texts(cells)]
    weights = examples.weights
    if roles.weights is None and declared.get("weights") is not None:
        weights = declared["weights"]
    notes = [*declared["notes"], *examples.notes]
    return replace(examples, layout=layout, weights=weights, notes=notes, has_optional_fields=file.kind == "jsonl")


def _examples_in(file: File, how: Reading) -> Examples:
    examples = (_from_matrices if file.holds_matrices or file.kind == "svmlight" else _from_table)(file, how)
    examples = replace(examples, name=plain_name(file.path).stem)
    grades = examples.grades
    if isinstance(grades, Preferences):
        return examples
    cells = len(grades) * grades.shape[1]
    if unknown := np.isnan(grades.listed().grade).sum():
        examples.notes.append(f"{unknown} of {cells} label entries are unknown")
    if grades.shape[1] > 1 and unknown < cells and not grades.has_irrelevant:
        note = "every known label is relevant, so only their order is learned; --relevant-from sets a cut-off"
        examples.notes.append(note)
    return examples


def read_examples(path: str | Path, how: Reading) -> Examples:
    """Read any file, and leave its features as they are."""
    how = how.of_file(path)
    examples = _examples_in(File.open(path, how.writing), how)
    flags = how.writing.flags
    return replace(
        examples, layout=replace(examples.layout, flags=flags, fingerprint=fingerprint(path) if flags else None)
    )


def read_in_blocks(path: str | Path, how: Reading) -> Iterator[Examples]:
    """`read_examples`, a block of rows at a time. A block that has two readings waits for a later one to decide."""
    how = how.of_file(path)
    waiting: deque[File] = deque()
    for file in blocks(path, how.writing, how.may_be_one_column):
        waiting.append(file)
        with suppress(AmbiguousRows):
            if len(waiting) > 1:
                _examples_in(file, how)
            while waiting:
                yield _examples_in(waiting[0], how)
                waiting.popleft()
    for file in waiting:
        yield _examples_in(file, how)


def read_dataset(
    path: str | Path,
    labels: ColumnSpec | None = None,
    *,
    sparse_labels: bool = False,
    verbose: bool = False,
    **options: Any,
) -> Dataset:
    """Read a table, or a file in one of the field's formats, plain or compressed. docs/formats.md has the rules.

    Parameters
    ----------
    path : str or Path
    labels : int, str or sequence, optional
        The label columns, as a count (negative from the end), "last:5", names, a pattern like "tag_*", or one
        column of tags. For .mat and .npz, the variable.
    sparse_labels : bool
        Keep Y sparse if the file lists tags or labels, or holds a sparse matrix of them.
    verbose : bool
        Print `describe()`, which says what was taken as labels, features and identifiers.

    Other Parameters
    ----------------
    ids, nominal, text, dates, drop : optional
        Columns that are identifiers, categories, free text or dates, or are left out, named as for `labels`.
    groups, weights : str, optional
        The columns of the rows' groups and weights.
    labels_file : str, Path or Ratings, optional
        A second file, which has the labels. `labels` then names its columns.
    ranks : bool, optional
        True if the labels are ranks, where 1 is best, and False if they are grades. It must be given if the rows of
        the labels count up from 1.
    relevant_from : float, optional
        The least grade that is relevant, or with `ranks` the worst rank.
    tag_separator : str, optional
        What stands between a cell's tags, such as "|" or "space".
    ordered_tags : bool, optional
        True if cells or columns list their tags best first, and False if several columns of tags are in no order.
    blank : str, optional
        What an empty label means: "unknown" or "irrelevant".
    separator : str, optional
        What stands between the cells of a CSV file, such as ";" or "tab".
    header_rows : int, optional
        The rows above the data, titles included and empty ones not. With 0, the columns are x1, x2 and so on.
    header : bool, optional
        False is `header_rows=0`.
    features, orientation : str, optional
        For .mat and .npz, the features' variable and where the instances are.
    format, encoding, decimal, thousands, date_order, sheet : str, optional
        Where the suffix, UTF-8, the numbers, the dates or the workbook leave them open.
    encoder : str, optional
        As in `TableEncoder`. Paths of images are relative to the file.
    layout : Layout, optional
        Read the features as a model's training file was read. Labels may then be absent.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> _ = Path("trees.csv").write_text("height,tags\\n1.5,oak > elm\\n0.3,elm\\n")
    >>> read_dataset("trees.csv").label_names
    ['elm', 'oak']
    """
    how = Reading.of(labels=labels, **options)
    examples = read_examples(path, how)
    with located(path, examples.X):
        data = Dataset.of(examples, how.layout, sparse_labels)
    if verbose:
        print(data.describe())
    return data
