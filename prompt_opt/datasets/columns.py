"""From a file's named columns to a `Dataset`: which are labels, and what grades they hold."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from prompt_opt.common.checks import check_choice
from prompt_opt.common.matrices import dense, is_sparse
from prompt_opt.datasets.coding import column_coding, feature_matrix, uncoded_table
from prompt_opt.datasets.dataset import Dataset, brief
from prompt_opt.datasets.files import DataError, check_shape
from prompt_opt.datasets.frame import Columns, ColumnSpec, Frame, select
from prompt_opt.datasets.label_cells import as_labels, cells_of, grades_of
from prompt_opt.datasets.tag_column import TagStyle, read_tags
from prompt_opt.features.cells import DATE_ORDERS, as_number, numbers, refuse_first
from prompt_opt.features.codings import Coding, Verbatim
from prompt_opt.features.roles import is_named_as_identifier
from prompt_opt.targets import as_grades, as_masked, grades_from_ranks
from prompt_opt.targets.ratings import cut_off

_LABELS_AT_ONCE = 200


def checked_grades(Y: np.ndarray, ranks: bool, error: Callable[[int, int, str], DataError]) -> np.ndarray:
    """Validate a matrix of labels in which NaN is unknown."""
    unknown = np.isnan(Y)
    bad = np.isinf(Y) | ((Y < 0) & (ranks or not (np.abs(Y[~unknown]) == 1).all()))
    for row, k in np.argwhere(bad)[:1]:
        raise error(row, k, f"{Y[row, k]:g} is no grade. Grades are 0 or more, unless all are -1 or +1")
    return as_masked(as_grades(grades_from_ranks(Y) if ranks else Y, unknown))


def with_cut_off(Y: np.ndarray, ranks: bool, cut: float | None) -> np.ndarray:
    """Grades below `cut`, or ranks past it, made irrelevant."""
    return Y if cut is None else np.where(cut < Y, 0, Y) if ranks else cut_off(Y, cut)


def _grade_columns(frame: Frame, labels: list[int], ranks: bool, cut: float | None, notes: list[str]) -> np.ndarray:
    check_shape(frame.values.shape[0], len(labels))
    Y = np.array(dense(frame.values[:, labels]))
    for k, j in enumerate(labels):
        if words := frame.categories.get(j):
            values = np.array(list(map(as_number, words)), dtype=float)
            known = np.flatnonzero(~np.isnan(Y[:, k]))
            codes = Y[known, k].astype(int)
            for at in np.flatnonzero(np.isnan(values[codes]))[:1]:
                raise frame.error(known[at], j, f"{words[codes[at]]!r} is no grade; a label column holds numbers")
            Y[known, k] = values[codes]
        if not frame.types_declared and np.isnan(Y[:, k]).any():
            blank = np.array(frame.texts(j)) == ""
            if blank.any() and not ranks and not blank.all():
                problem = "an empty label is ambiguous: write 0 for irrelevant or ? for unknown"
                raise frame.error(blank.argmax(), j, problem)
            Y[blank & ranks, k] = 0
    if (Y > 1).any() and not ranks:
        notes.append(f"labels go up to {np.nanmax(Y):g} and are read as grades, where larger is more relevant")
    Y = with_cut_off(Y, ranks, cut)
    return checked_grades(Y, ranks, lambda row, k, problem: frame.error(row, labels[k], problem))


def _lookalikes(words: Iterable[str]) -> Iterator[str]:
    """A note for each word that differs from an earlier one only in case, spacing or a full stop."""
    seen: dict[str, str] = {}
    for word in words:
        first = seen.setdefault("".join(unicodedata.normalize("NFKC", word).casefold().split()).rstrip("."), word)
        if first != word:
            yield f"{first!r} and {word!r} look alike, but are read as different"


class Roles(NamedTuple):
    """What the user says of columns, beyond the labels, identifiers and categories."""

    text: ColumnSpec | None = None
    drop: ColumnSpec | None = None
    groups: str | None = None
    weights: str | None = None
    date_order: str | None = None
    relevant_from: float | None = None
    key: str | None = None  # the identifier by which a second file's labels are matched
    sparse_labels: bool = False


def read_labels(
    frame: Frame,
    labels: list[int],
    ranks: bool,
    tags: TagStyle | None,
    cut: float | None,
    notes: list[str],
    keep_sparse: bool = False,
) -> tuple[np.ndarray, list[str], str | None]:
    """Grades, label names, and the name of the column of tags if that is what the labels are."""
    words = frame.words(labels[0]) if len(labels) == 1 else []
    if len(labels) == 1 and (tags or frame.lists_tags or any(as_number(word) is None for word in words)):
        if cut is not None:
            raise DataError("--relevant-from applies to grades, ratings or ranks, and these labels are tags")
        return *read_tags(frame, labels[0], tags or TagStyle(), notes, keep_sparse), frame.names[labels[0]]
    if keep_sparse and is_sparse(frame.values) and len(labels) > _LABELS_AT_ONCE and not ranks:
        batches = gen_batches(len(labels), _LABELS_AT_ONCE)
        remarks = list[str]()
        parts = [cells_of(grades_of(_grade_columns(frame, labels[some], False, cut, remarks))) for some in batches]
        notes += remarks[:1]
        return as_labels(sparse.hstack(parts, "csr"), True), [frame.names[j] for j in labels], None
    Y = _grade_columns(frame, labels, ranks, cut, notes) if labels else np.zeros((frame.values.shape[0], 0))
    return Y, [frame.names[j] for j in labels], None


def _one_column(frame: Frame, name: str | None, role: str) -> list[int]:
    if len(found := select([name] if name else [], frame.names, role)) > 1:
        raise DataError(f"{role} must name one column, and {name!r} names {len(found)}")
    return found


def _row_weights(frame: Frame, j: int) -> np.ndarray:
    weights = numbers(frame.cells(j))
    refuse_first(frame.spelled(j), ~(weights >= 0), "is no weight; a weight is a number, 0 or more")
    return weights


def _find_columns(
    frame: Frame, free: list[int], ids: ColumnSpec | None, nominal: ColumnSpec | None, roles: Roles, notes: list[str]
) -> tuple[dict[str, Coding], list[int]]:
    """The coding of each free column that is a feature, and the places of the identifiers."""
    text = set(select(roles.text or frame.declared_text, frame.names, "text"))
    forced = set(select(nominal or [], frame.names, "nominal"))
    identifiers = select(ids or [], frame.names, "identifiers")
    order = roles.date_order and check_choice("date_order", roles.date_order, DATE_ORDERS)
    columns = {}
    for j in sorted(set(free) - set(identifiers)):
        if not isinstance(coding := column_coding(frame, j, text, forced, order, ids is None), str):
            columns[frame.names[j]] = coding
            continue
        identifiers.append(j)
        if not is_named_as_identifier(frame.names[j]):
            notes.append(
                f"{frame.names[j]!r} is text that seldom repeats, with {len(frame.words(j))} values, so it is an "
                "identifier and no feature; --text or --nominal would use it"
            )
    return columns, identifiers


def to_dataset(
    frame: Frame,
    labels: ColumnSpec | None,
    ids: ColumnSpec | None,
    nominal: ColumnSpec | None,
    ranks: bool,
    columns: Columns | None,
    tags: TagStyle | None = None,
    roles: Roles | None = None,
) -> Dataset:
    """Split a frame into labels, identifiers and features. Given `columns`, code those and no others.

    Given `tags`, a single label column holds tags, whatever it looks like.
    """
    if frame.values.shape[0] == 0:
        raise DataError("it has no data rows")
    spec = frame.declared_labels if labels is None else labels
    notes = list(frame.notes)
    roles = roles or Roles()
    if spec is None:
        raise DataError(
            "it does not say which columns are labels. Give --labels (labels= in Python), such as 'last:5', "
            f"'a,b,c' or one column of tags. The columns are {brief(frame.names, 12)}"
        )
    label_columns = select(spec, frame.names)
    Y, label_names, tags_column = read_labels(
        frame, label_columns, ranks, tags, roles.relevant_from, notes, roles.sparse_labels
    )
    groups = _one_column(frame, roles.groups, "groups")
    weights = _one_column(frame, roles.weights, "weights")
    dropped = select(roles.drop or [], frame.names, "drop")
    key = _one_column(frame, roles.key, "the items")
    free = sorted(set(range(len(frame.names))) - {*label_columns, *groups, *weights, *dropped, *key})
    with frame.locating():
        if columns is None:
            columns, id_columns = _find_columns(frame, free, ids, nominal, roles, notes)
        else:
            id_columns = [j for j in select(ids or [], frame.names, "identifiers") if j not in label_columns]
        X, feature_names = feature_matrix(frame, columns, notes)
        table = uncoded_table(frame, columns)
        row_weights = _row_weights(frame, *weights) if weights else frame.weights
    if not X.shape[1] and not any(isinstance(coding, Verbatim) for coding in columns.values()):
        raise DataError("no column is left for features")
    for words in (label_names, *(values for values in columns.values() if isinstance(values, list))):
        notes += islice(_lookalikes(words), 3)
    for role, places in (("dropped", dropped), ("the rows' groups", groups), ("the rows' weights", weights)):
        notes += [f"{role}: {brief([frame.names[j] for j in places])}"] * bool(places)
    identifiers = {frame.names[j]: frame.texts(j) for j in sorted({*id_columns, *key})}
    data = Dataset(X, Y, label_names, feature_names, "", dict(columns), identifiers, tags_column, notes=notes)
    data.labels_are_listed = tags_column is not None
    data.table = table
    data.weights = row_weights
    data.groups = np.array(frame.texts(*groups), dtype=object) if groups else None
    return data
