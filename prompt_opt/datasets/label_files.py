"""Labels in a file of their own: a table with a row for each item, a matrix, or a long table of ratings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from prompt_opt.common.cells import CellError, by_text, numbers, refuse_first
from prompt_opt.common.output import without_guard
from prompt_opt.common.tables import ColumnSpec, brief, column_list
from prompt_opt.datasets.examples import located
from prompt_opt.datasets.readers.arrays import LABEL_NAMES
from prompt_opt.datasets.readers.files import DataError, check_shape
from prompt_opt.datasets.readers.formats import File, Writing
from prompt_opt.datasets.table_files import TableFile, matrix_grades
from prompt_opt.features.columns import NumberedColumns
from prompt_opt.features.roles import is_named_as_identifier
from prompt_opt.targets.columns import LabelStyle
from prompt_opt.targets.grades import Grades, SparseGrades
from prompt_opt.targets.ratings import grades_from_ratings
from prompt_opt.targets.tags import with_unknown_rows


@dataclass(frozen=True)
class Ratings:
    """A long table of ratings, to give to `read_dataset` beside a table of features.

    Parameters
    ----------
    path : str or Path
    item, label, rating, rater : str, optional
        Its columns, which by default have these names. `item` also names the features' column of items, and by
        default is the one name that the files share. A column called `rank` holds ranks.
    combine : str
        As in `grades_from_ratings`.

    Examples
    --------
    >>> from prompt_opt.datasets import read_dataset
    >>> _ = Path("trees.csv").write_text("item,height\\nnorth,1.5\\nsouth,0.3\\n")
    >>> _ = Path("votes.csv").write_text("item,label,rating\\nsouth,oak,5\\nnorth,oak,2\\n")
    >>> read_dataset("trees.csv", labels_file=Ratings("votes.csv"), relevant_from=3).Y.tolist()
    [[0.0], [5.0]]
    """

    path: str | Path
    item: str | None = None
    label: str | None = None
    rating: str | None = None
    rater: str | None = None
    combine: str = "mean"


class LabelFile(NamedTuple):
    """Grades, and the items that they belong to if the file names them in a column `key`."""

    grades: Grades
    key: str | None = None
    items: Sequence[str] = ()
    tags_column: str | None = None
    notes: Sequence[str] = ()


def _texts(cells: pd.Series) -> np.ndarray:
    return by_text(cells, without_guard, object)


def _read_ratings(file: File, how: Ratings, shared: list[str], style: LabelStyle) -> LabelFile:
    """`shared` has the names of the features' columns."""
    numeric = {"rating", "rank", (how.rating or "").lower()}
    source = TableFile(file, [], lambda names: [name for name in names if name.lower() not in numeric])

    def column(role: str, *usual: str) -> str:
        given = source.one_column(getattr(how, role), role)
        found = [given] if given else [name for name in source.names if name.lower() in usual]
        if len(found) != 1:
            raise ValueError(f"name its column of each {role} with --{role}. The columns are {brief(source.names, 12)}")
        return found[0]

    with source.located():
        common = [name.lower() for name in source.names if name in shared]
        columns = {
            "item": column("item", common[0] if len(common) == 1 else "item"),
            "label": column("label", "label", "tag"),
        }
        if how.rater or "rater" in map(str.lower, source.names):
            columns["rater"] = column("rater", "rater")
        if columns["item"] not in shared:
            raise ValueError(f"its items are in {columns['item']!r}, and the features have no column of that name")
        rating = column("rating", "rating", "rank")
        long = pd.DataFrame({role: _texts(source.table[name]) for role, name in columns.items()})
        for role, name in columns.items():
            refuse_first(source.table[name], (long[role] == "").to_numpy(), f"is no {role}")
        long["rating"] = numbers(source.table[rating])
        check_shape(long["item"].nunique(), long["label"].nunique())
        ranks = bool(style.ranks) or rating.lower() == "rank"
        rater = "rater" if "rater" in columns else None
        grades = grades_from_ratings(
            long, rater=rater, combine=how.combine, relevant_from=style.relevant_from, ranks=ranks
        )
    note = f"{len(long)} {'ranks' if ranks else 'ratings'} in {file.path.name} are combined by {how.combine}"
    return LabelFile(Grades(grades.to_numpy(), list(grades.columns)), columns["item"], list(grades.index), notes=[note])


def _read_label_matrix(file: File, style: LabelStyle) -> LabelFile:
    with file.named_in_errors():
        variables = {name: value for name, value in file.variables().items() if value.ndim == 2}
        found = [value for name, value in variables.items() if len(variables) == 1 or name.lower() in LABEL_NAMES]
        if len(found) != 1:
            raise DataError(f"it must hold one matrix, or one called Y; it has {brief(list(variables))}")
    with located(file.path, None):
        return LabelFile(matrix_grades(found[0], list(NumberedColumns(found[0].shape[1], "label")), style))


def _read_label_table(
    file: File, spec: ColumnSpec | None, shared: list[str], style: LabelStyle, known: Sequence[str]
) -> LabelFile:
    """Without `spec`, every column is a label but for an identifier and any that the features have too."""
    shared = shared if file.writing.header else []
    source = TableFile(file, spec, lambda _: shared, may_be_one_column=True)
    if not source.label_columns and spec is None:
        spec = [name for name in source.names if name not in shared and not is_named_as_identifier(name)]
        source = TableFile(file, spec, lambda _: shared, may_be_one_column=True)
    with source.located():
        labels = source.label_columns or column_list(spec, source.names, "labels")
        if not labels:
            raise ValueError("it has no labels")
        keys = [name for name in source.names if name in shared and name not in labels]
        keys = list(filter(is_named_as_identifier, keys)) if len(keys) > 1 else keys
        if len(keys) > 1:
            raise ValueError(f"it shares several identifiers with the features: {brief(keys)}")
        grades, listed = source.grades(labels, style, known)
        items = _texts(source.table[keys[0]]).tolist() if keys else []
        for row in np.flatnonzero(pd.Index(items).duplicated())[:1]:
            raise CellError(keys[0], row, "this item has a row already. For a line a rating, use --ratings")
    return LabelFile(grades, keys[0] if keys else None, items, labels[0] if listed else None, source.notes)


def read_label_file(
    source: str | Path | Ratings,
    writing: Writing,
    spec: ColumnSpec | None,
    shared: list[str],
    style: LabelStyle,
    known: Sequence[str],
) -> LabelFile:
    """`shared` has the names of the features' columns, and `known` those of a model's labels."""
    file = File.open(source.path if isinstance(source, Ratings) else source, None, writing._replace(sheet=None))
    if file.holds_matrices:
        return _read_label_matrix(file, style)
    if not isinstance(source, Ratings):
        return _read_label_table(file, spec, shared, style, known)
    found = _read_ratings(file, source, shared, style)
    # Nobody rated the model's other labels, so they are unknown.
    names = list(dict.fromkeys([*(found.grades.label_names or ()), *known]))
    padding = ((0, 0), (0, len(names) - found.grades.shape[1]))
    return found._replace(grades=Grades(np.pad(found.grades.values, padding, constant_values=np.nan), names))


def matched_rows(labels: LabelFile, n_rows: int, keys: pd.Series | None, notes: list[str]) -> Grades:
    """The grades in the order of the features' rows: by their `keys` if the files share a column, or by position."""
    notes += labels.notes
    if keys is None:
        if len(labels.grades) != n_rows:
            counts = f"it has {n_rows} rows and its labels have {len(labels.grades)}"
            raise ValueError(f"{counts}, and they share no column to match by")
        notes.append("labels and features are matched by position, since the files share no column")
        return labels.grades
    rows = pd.Index(labels.items).get_indexer(_texts(keys))
    if (rows < 0).all():
        raise ValueError(f"no item in its column {labels.key!r} is in the labels' file")
    notes.append(f"labels and features are matched by {labels.key!r}")
    if unlabelled := int((rows < 0).sum()):
        notes.append(f"{unlabelled} rows are not in the labels' file, so their labels are unknown")
    if unused := len(labels.grades) - len(np.unique(rows[rows >= 0])):
        notes.append(f"{unused} items of the labels' file have no features, and are left out")
    return SparseGrades(with_unknown_rows(labels.grades.as_csr()[rows], rows < 0), labels.grades.label_names)


def read_descriptions(path: str | Path) -> dict[str, str]:
    """A table whose first two columns have each tag and words that describe it."""
    source = TableFile(File.open(path, None, Writing()), [], list)
    if len(source.names) < 2:
        raise DataError(f"{path}: it needs a column of tags and a column of their descriptions.")
    return dict(zip(*(_texts(source.table[name]) for name in source.names[:2]), strict=True))
