"""From a file's named columns to a `Dataset`: which are labels, and what grades they hold."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np

from prompt_opt.common.matrices import dense
from prompt_opt.datasets.coding import (
    coded_names,
    distinct_texts,
    feature_matrix,
    is_identifier,
    nominal_values,
    seldom_repeats,
)
from prompt_opt.datasets.dataset import Dataset, brief
from prompt_opt.datasets.files import DataError, check_shape
from prompt_opt.datasets.frame import Columns, ColumnSpec, Frame, as_number, select
from prompt_opt.datasets.tag_column import TagStyle, read_tags
from prompt_opt.targets import as_grades, as_masked, grades_from_ranks


def checked_grades(Y: np.ndarray, ranks: bool, error: Callable[[int, int, str], DataError]) -> np.ndarray:
    """Validate a matrix of labels in which NaN is unknown."""
    unknown = np.isnan(Y)
    bad = np.isinf(Y) | ((Y < 0) & (ranks or not (np.abs(Y[~unknown]) == 1).all()))
    for row, k in np.argwhere(bad)[:1]:
        raise error(row, k, f"{Y[row, k]:g} is no grade. Grades are 0 or more, unless all are -1 or +1")
    return as_masked(as_grades(grades_from_ranks(Y) if ranks else Y, unknown))


def _grade_columns(frame: Frame, labels: list[int], ranks: bool, notes: list[str]) -> np.ndarray:
    check_shape(frame.values.shape[0], len(labels))
    Y = np.array(dense(frame.values[:, labels]))
    for k, j in enumerate(labels):
        if words := frame.categories.get(j):
            numbers, known = (np.array(list(map(as_number, words)), dtype=float), np.flatnonzero(~np.isnan(Y[:, k])))
            codes = Y[known, k].astype(int)
            for at in np.flatnonzero(np.isnan(numbers[codes]))[:1]:
                raise frame.error(known[at], j, f"{words[codes[at]]!r} is no grade; a label column holds numbers")
            Y[known, k] = numbers[codes]
    if not frame.types_declared:
        for k, j in enumerate(labels):
            blank = np.array(frame.texts(j)) == ""
            if blank.any() and not ranks and not blank.all():
                raise frame.error(
                    blank.argmax(), j, "an empty label is ambiguous: write 0 for irrelevant or ? for unknown"
                )
            Y[blank & ranks, k] = 0
    if (Y > 1).any() and not ranks:
        notes.append(f"labels go up to {np.nanmax(Y):g} and are read as grades, where larger is more relevant")
    return checked_grades(Y, ranks, lambda row, k, problem: frame.error(row, labels[k], problem))


def _lookalikes(words: Iterable[str]) -> Iterator[str]:
    """A note for each word that differs from an earlier one only in case, spacing or a full stop."""
    seen: dict[str, str] = {}
    for word in words:
        first = seen.setdefault("".join(unicodedata.normalize("NFKC", word).casefold().split()).rstrip("."), word)
        if first != word:
            yield f"{first!r} and {word!r} look alike, but are read as different"


def to_dataset(
    frame: Frame,
    labels: ColumnSpec | None,
    ids: ColumnSpec | None,
    nominal: ColumnSpec | None,
    ranks: bool,
    columns: Columns | None,
    tags: TagStyle | None = None,
) -> Dataset:
    """Split a frame into labels, identifiers and features. Given `columns`, code those and no others.

    Given `tags`, a single label column holds tags, whatever it looks like.
    """
    if frame.values.shape[0] == 0:
        raise DataError("it has no data rows")
    spec, notes = frame.declared_labels if labels is None else labels, list(frame.notes)
    if spec is None:
        raise DataError(
            "it does not say which columns are labels. Give --labels (labels= in Python), such as 'last:5', "
            f"'a,b,c' or one column of tags. The columns are {brief(frame.names, 12)}"
        )
    label_columns = select(spec, frame.names)
    label_names, tags_column = [frame.names[j] for j in label_columns], None
    words = frame.words(label_columns[0]) if len(label_columns) == 1 else []
    if len(label_columns) == 1 and (tags or frame.lists_tags or any(as_number(word) is None for word in words)):
        tags_column = label_names[0]
        Y, label_names = read_tags(frame, label_columns[0], tags or TagStyle(), notes)
    elif label_columns:
        Y = _grade_columns(frame, label_columns, ranks, notes)
    else:
        Y = np.zeros((frame.values.shape[0], 0))

    others = sorted(set(range(len(frame.names))) - set(label_columns))
    if columns is None:
        forced = set(select(nominal or [], frame.names, "nominal"))
        found = [j for j in others if j not in forced and is_identifier(frame, j)] if ids is None else None
        id_columns = select(ids or [], frame.names, "identifiers") if found is None else found
        for j in others:
            if j not in forced and j not in id_columns and ids is None and seldom_repeats(frame, j):
                id_columns.append(j)
                notes.append(
                    f"{frame.names[j]!r} is text that seldom repeats, so it is an identifier and no feature; "
                    f"--nominal would make {len(frame.words(j))} columns of it"
                )
        columns = {
            frame.names[j]: (distinct_texts if j in forced else nominal_values)(frame, j)
            for j in sorted(set(others) - set(id_columns))
        }
    else:
        id_columns = [j for j in select(ids or [], frame.names, "identifiers") if j in others]
    if not columns:
        raise DataError("no column is left for features")
    X, feature_names = feature_matrix(frame, columns, notes)
    if coded := {name: len(coded_names(name, values)) for name, values in columns.items() if values is not None}:
        notes.append(f"nominal features are one-hot coded, as {sum(coded.values())} columns: {brief(list(coded))}")
    for words in (label_names, *filter(None, columns.values())):
        notes += islice(_lookalikes(words), 3)
    identifiers = {frame.names[j]: frame.texts(j) for j in sorted(id_columns)}
    data = Dataset(X, Y, label_names, feature_names, "", dict(columns), identifiers, tags_column, notes=notes)
    data.labels_are_listed = tags_column is not None
    return data
