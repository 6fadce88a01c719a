"""Labels in a file of their own: a table with a row for each item, a matrix, or a long table of ratings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from prompt_opt.common.matrices import dense, is_sparse
from prompt_opt.common.types import Matrix
from prompt_opt.datasets.arrays import LABEL_NAMES, from_matrices, stays_sparse
from prompt_opt.datasets.columns import read_labels, with_cut_off
from prompt_opt.datasets.dataset import Dataset, brief
from prompt_opt.datasets.files import DataError, check_shape
from prompt_opt.datasets.formats import File, Writing
from prompt_opt.datasets.frame import ColumnSpec, Frame, select
from prompt_opt.datasets.label_cells import as_labels, cells_of, grades_of, with_unknown_rows
from prompt_opt.datasets.tag_column import TagStyle
from prompt_opt.features.cells import numbers, refuse_first
from prompt_opt.features.roles import is_named_as_identifier
from prompt_opt.targets import as_masked, grades_from_ratings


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


@dataclass
class Labels:
    """Grades, with NaN for unknown, and the items that they belong to if the file names them."""

    grades: Matrix
    names: list[str]
    key: str | None = None
    items: list[str] | None = None
    tags_column: str | None = None
    notes: tuple[str, ...] = ()


def _marked(Y: Matrix) -> Matrix:
    """With NaN for unknown."""
    return np.ma.filled(Y, np.nan) if isinstance(Y, np.ndarray) else cells_of(grades_of(Y))


def _named(frame: Frame, given: str | None, usual: tuple[str, ...], flag: str) -> int:
    found = (
        select([given], frame.names, flag) if given else [j for j, n in enumerate(frame.names) if n.lower() in usual]
    )
    if len(found) != 1:
        raise DataError(f"name its column of each {flag} with --{flag}. The columns are {brief(frame.names, 12)}")
    return found[0]


def _read_ratings(file: File, how: Ratings, shared: list[str], ranks: bool, cut: float | None) -> Labels:
    """`shared` has the names of the features' columns."""
    frame = file.frame([])
    common = tuple(name.lower() for name in frame.names if name in shared)
    places = {
        "item": _named(frame, how.item, common if len(common) == 1 else ("item",), "item"),
        "label": _named(frame, how.label, ("label", "tag"), "label"),
    }
    if how.rater or "rater" in map(str.lower, frame.names):
        places["rater"] = _named(frame, how.rater, ("rater",), "rater")
    rating = _named(frame, how.rating, ("rating", "rank"), "rating")
    with frame.locating():
        for role, j in places.items():
            refuse_first(frame.spelled(j), frame.spelled(j).to_numpy() == "", f"is no {role}")
        long = pd.DataFrame(
            {role: frame.texts(j) for role, j in places.items()} | {"rating": numbers(frame.cells(rating))}
        )
    check_shape(long["item"].nunique(), long["label"].nunique())
    ranks = ranks or frame.names[rating].lower() == "rank"
    rater = "rater" if "rater" in places else None
    try:
        grades = grades_from_ratings(long, rater=rater, combine=how.combine, relevant_from=cut, ranks=ranks)
    except ValueError as error:
        raise DataError(str(error).replace("relevant_from", "--relevant-from").rstrip(".")) from error
    note = f"{len(long)} {'ranks' if ranks else 'ratings'} in {file.path.name} are combined by {how.combine}"
    return Labels(
        grades.to_numpy(), list(grades.columns), frame.names[places["item"]], list(grades.index), notes=(note,)
    )


def _read_label_matrix(file: File, ranks: bool, cut: float | None, keep_sparse: bool) -> Labels:
    variables = {name: value for name, value in file.variables().items() if value.ndim == 2}
    found = [value for name, value in variables.items() if len(variables) == 1 or name.lower() in LABEL_NAMES]
    if len(found) != 1:
        raise DataError(f"it must hold one matrix, or one called Y; it has {brief(list(variables))}")
    if not stays_sparse(Y := found[0], keep_sparse and not ranks and cut is None):
        check_shape(*Y.shape)
        Y = with_cut_off(dense(Y).astype(np.float64), ranks, cut)
    data = from_matrices(np.empty((Y.shape[0], 1)), Y, ranks)
    return Labels(_marked(data.Y), data.label_names)


def _read_label_table(
    file: File,
    spec: ColumnSpec | None,
    shared: list[str],
    ranks: bool,
    tags: TagStyle | None,
    cut: float | None,
    keep_sparse: bool,
) -> Labels:
    """Without `spec`, every column is a label but for an identifier and any that the features have too."""
    frame = file.frame(spec, least_columns=1)
    notes = list[str]()
    spec = frame.declared_labels if spec is None else spec
    keys = [j for j, name in enumerate(frame.names) if name in shared and file.writing.header]
    others = [j for j, name in enumerate(frame.names) if j not in keys and not is_named_as_identifier(name)]
    labels = others if spec is None else select(spec, frame.names)
    if not labels or not frame.values.shape[0]:
        raise DataError("it has no labels")
    keys = [j for j in keys if j not in labels]
    keys = [j for j in keys if is_named_as_identifier(frame.names[j])] if len(keys) > 1 else keys
    if len(keys) > 1:
        raise DataError(f"it shares several identifiers with the features: {brief([frame.names[j] for j in keys])}")
    Y, names, tags_column = read_labels(frame, labels, ranks, tags, cut, notes, keep_sparse)
    key, items = (frame.names[keys[0]], frame.texts(keys[0])) if keys else (None, None)
    for row in np.flatnonzero(pd.Index(items or []).duplicated())[:1]:
        raise frame.error(row, keys[0], "this item has a row already. For a line a rating, use --ratings")
    return Labels(_marked(Y), names, key, items, tags_column, tuple(notes))


def read_second_file(
    source: str | Path | Ratings,
    writing: Writing,
    spec: ColumnSpec | None,
    shared: list[str],
    ranks: bool,
    tags: TagStyle | None,
    cut: float | None,
    keep_sparse: bool = False,
) -> Labels:
    file = File.open(source.path if isinstance(source, Ratings) else source, None, writing)
    with file.named_in_errors():
        if isinstance(source, Ratings):
            labels = _read_ratings(file, source, shared, ranks, cut)
            if labels.key not in shared:
                raise DataError(f"its items are in {labels.key!r}, and the features have no column of that name")
            return labels
        if file.holds_matrices:
            return _read_label_matrix(file, ranks, cut, keep_sparse)
        return _read_label_table(file, spec, shared, ranks, tags, cut, keep_sparse)


def with_labels(data: Dataset, labels: Labels, also: Sequence[str] = ()) -> Dataset:
    """The features with their labels, matched by the items' names if there are any, and otherwise by position.

    The labels in `also` that the file lacks are added as unknown.
    """
    names = [*labels.names, *sorted(set(also) - set(labels.names))]
    grades = labels.grades
    notes = [*data.notes, *labels.notes]
    n = data.X.shape[0]
    if added := len(names) - len(labels.names):
        grades = np.pad(grades, ((0, 0), (0, added)), constant_values=np.nan)
    if labels.key is None:
        if (count := grades.shape[0]) != n:
            raise DataError(f"it has {n} rows and its labels have {count}, and they share no column to match by")
        notes.append("labels and features are matched by position, since the files share no column")
    else:
        rows = pd.Index(labels.items).get_indexer(data.identifiers[labels.key])
        if (rows < 0).all():
            raise DataError(f"no item in its column {labels.key!r} is in the labels' file")
        grades = grades[rows]
        grades = (
            with_unknown_rows(grades, rows < 0) if is_sparse(grades) else np.where(rows[:, None] < 0, np.nan, grades)
        )
        notes.append(f"labels and features are matched by {labels.key!r}")
        if unlabelled := int((rows < 0).sum()):
            notes.append(f"{unlabelled} rows are not in the labels' file, so their labels are unknown")
        if unused := labels.grades.shape[0] - len(np.unique(rows[rows >= 0])):
            notes.append(f"{unused} items of the labels' file have no features, and are left out")
    listed = labels.tags_column is not None
    return replace(
        data,
        Y=as_labels(grades, True) if is_sparse(grades) else as_masked(grades),
        label_names=names,
        tags_column=labels.tags_column,
        notes=notes,
        labels_are_listed=listed,
    )
