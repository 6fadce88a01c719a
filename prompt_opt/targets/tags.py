"""From rows of tags to a matrix of grades."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from numbers import Real
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd
from scipy import sparse

from prompt_opt.common.cells import MISSING, CellError, cell_text, commonest_spellings, distinct, merging_notes
from prompt_opt.common.output import without_guard
from prompt_opt.targets.tag_text import COLLECTIONS, tag_reader, tags_in

TagRow: TypeAlias = str | Iterable[str | Iterable[str]] | None

NO_TAGS = (*filter(None, MISSING), "None", "<NA>")  # a row of just such a word is unknown
MAX_UNKNOWN_CELLS = 500_000_000


def _is_empty_cell(row: object) -> bool:
    """None, NaN or pandas' NA: what an empty cell becomes in a DataFrame."""
    return row is None or (isinstance(row, float) and np.isnan(row)) or type(row).__name__ == "NAType"


def _graded(value: object, ordered: bool) -> dict[str, int]:
    """Grade one row's tags. A tuple holds groups of equals, best first. So does a list, if `ordered`."""
    if isinstance(value, tuple) or (ordered and isinstance(value, list | np.ndarray)):
        groups = [tags for item in value if (tags := tags_in(item))]
    else:
        groups = [[tag] for tag in tags_in(value)] if ordered and isinstance(value, Mapping) else [tags_in(value)]
    graded: dict[str, int] = {}
    for place, group in enumerate(groups):
        for tag in filter(None, group):
            if graded.setdefault(tag, len(groups) - place) != len(groups) - place:
                raise ValueError(f"the tag {tag!r} stands at two places in one order")
    return graded


def _as_vectors(values: Sequence[object]) -> np.ndarray | None:
    """Lists of numbers of one length, such as [0, 1, 0], as a matrix, unless they may all be lists of numbered tags."""
    lists = [value for value in values if isinstance(value, list | np.ndarray)]
    if not lists or len(lists) < len(values) or len(set(map(len, lists))) > 1 or len(lists[0]) < 2:
        return None
    if not all(isinstance(entry, Real | np.bool_) for each in lists for entry in each):
        return None
    matrix = np.array(lists, dtype=np.float64)
    has_repeats = (np.diff(np.sort(matrix, axis=1)) == 0).any()
    return matrix if (matrix >= 0).all() and (has_repeats or (matrix % 1).any() or matrix.max() <= 1) else None


def with_unknown_rows(cells: sparse.csr_matrix, unknown: np.ndarray) -> sparse.csr_matrix:
    """The grades with NaN throughout the rows that are `unknown`."""
    if int(unknown.sum()) * cells.shape[1] > MAX_UNKNOWN_CELLS:
        raise ValueError(
            f"the unknown labels are past the limit of {MAX_UNKNOWN_CELLS:,}. Drop the rows that have them"
        )
    marks = sparse.csr_matrix(unknown[:, None]) @ sparse.csr_matrix(np.full((1, cells.shape[1]), np.nan))
    return (cells + marks).sorted_indices()


def _distinct_rows(rows: Iterable[TagRow]) -> tuple[list[Any], np.ndarray]:
    """The rows with each text only once, and every row's place among them. An empty cell is ""."""
    if isinstance(getattr(rows, "dtype", None), pd.StringDtype):
        words, found = distinct(cast(pd.Series, rows))
        return list(map(without_guard, words)), found
    place: dict[object, int] = {}
    cells: list[Any] = []
    places = []
    for number, row in enumerate(rows):
        if not isinstance(row, str):
            row = "" if _is_empty_cell(row) else cell_text(row) if isinstance(row, Real) else row
        places.append(place.setdefault(row if isinstance(row, str) else number, len(place)))
        if len(cells) < len(place):
            cells.append(without_guard(cell_text(row)) if isinstance(row, str) else row)
    return cells, np.array(places, dtype=np.int64)


def _in_one_spelling(
    rows: list[dict[str, int]], repeats: list[int], known: Sequence[str], notes: list[str]
) -> list[dict[str, int]]:
    """Tags that differ only in case are one, under the known or else the commonest spelling, unless a row has both."""
    tags = set(known).union(*rows)
    if len({tag.casefold() for tag in tags}) == len(tags):
        return rows
    counts: dict[str, float] = defaultdict(float, dict.fromkeys(known, np.inf))
    apart: set[str] = set()
    for row, repeat in zip(rows, repeats, strict=True):
        apart.update(word for word, count in Counter(map(str.casefold, row)).items() if count > 1)
        for tag in row:
            counts[tag] += repeat
    merged = {
        tag: usual
        for tag, usual in commonest_spellings(counts).items()
        if tag != usual and counts[tag] < np.inf and tag.casefold() not in apart
    }
    notes += merging_notes(merged)
    return [{merged.get(tag, tag): grade for tag, grade in row.items()} for row in rows]


def tag_matrix(
    rows: Iterable[TagRow],
    first_names: Sequence[str] = (),
    separator: str | None = None,
    ordered: bool = False,
    lists_ordered: bool = True,
    notes: list[str] | None = None,
) -> tuple[sparse.csr_matrix, list[str]]:
    """Grades and names, with a column for each of `first_names` and then the other tags in alphabetical order.

    A row is unknown if it is `?`, or a word like `NA` that is no tag anywhere else. `ordered` says that a text with
    no `>` lists its tags best first, and `lists_ordered` says so of a real list. `notes` gets what was guessed.
    """
    notes = [] if notes is None else notes
    column = getattr(rows, "name", None) or "labels"
    cells, places = _distinct_rows(rows)
    read = tag_reader({cell for cell in cells if isinstance(cell, str)} - set(NO_TAGS), separator, first_names, notes)

    def each(function: Callable[..., Any], *columns: Iterable[Any]) -> Iterator[Any]:
        for place, arguments in enumerate(zip(*columns, strict=True)):
            try:
                yield function(*arguments)
            except ValueError as error:
                raise CellError(column, int(np.argmax(places == place)), str(error)) from error

    is_absent = np.array([isinstance(cell, str) and cell in ("", *NO_TAGS) for cell in cells], dtype=bool)
    values = list(
        each(lambda cell, absent: () if absent else read(cell) if isinstance(cell, str) else cell, cells, is_absent)
    )
    if (vectors := _as_vectors(list(compress(values, ~is_absent)))) is not None:
        matrix = np.full((len(cells), vectors.shape[1]), np.nan)
        matrix[~is_absent] = vectors
        return sparse.csr_matrix(matrix)[places], [str(k) for k in range(vectors.shape[1])]
    graded = list(each(_graded, values, (ordered or (lists_ordered and not isinstance(cell, str)) for cell in cells)))
    graded = _in_one_spelling(graded, np.bincount(places).tolist(), first_names, notes)

    tags = {tag for row in graded for tag in row} | set(first_names)
    unknown = np.zeros(len(cells), bool)
    for i in np.flatnonzero(is_absent):
        if cells[i] in tags and cells[i] != "?":
            graded[i] = {str(cells[i]): 1}
        else:
            unknown[i] = cells[i] != ""
    names = [*first_names, *sorted(tags - set(first_names))]
    number = {name: k for k, name in enumerate(names)}
    starts = np.cumsum([0, *map(len, graded)])
    grades = np.array([grade for row in graded for grade in row.values()], dtype=np.float64)
    labels = np.array([number[tag] for row in graded for tag in row], dtype=np.int64)
    found = sparse.csr_matrix((grades, labels, starts), (len(graded), len(names))).sorted_indices()
    return with_unknown_rows(found[places], unknown[places]), names


def grades_from_tags(
    rows: Iterable[TagRow],
    label_names: Sequence[str] | None = None,
    *,
    tag_separator: str | None = None,
    ordered_tags: bool = False,
) -> tuple[np.ndarray, list[str]]:
    """Convert rows of tags to grades.

    Parameters
    ----------
    rows : iterable
        Each is a list such as `["cattle", ("mountain", "road")]`, best first; a set; text such as `a > b = c`,
        `a, b`, `a|b` or `['a', 'b']`; an empty cell; or `?` for unknown.
    label_names : sequence of str, optional
        The columns to make. By default, the tags in alphabetical order.
    tag_separator : str, optional
        What stands between the tags of a text, where that is not clear from the texts.
    ordered_tags : bool
        Texts without `>` list their tags best first. By default they are in no order.

    Returns
    -------
    grades : ndarray of shape (n, q)
    label_names : list of str

    Examples
    --------
    >>> grades, names = grades_from_tags(["oak|elm", "elm"], ordered_tags=True)
    >>> names, grades.tolist()
    (['elm', 'oak'], [[1.0, 2.0], [1.0, 0.0]])
    """
    given = [] if label_names is None else list(label_names)
    grades, names = tag_matrix(rows, given, tag_separator, ordered_tags)
    if label_names is not None and (strangers := names[len(given) :]):
        raise ValueError(f"These tags are not among the label names: {strangers}.")
    values = grades.toarray()
    return (np.ma.masked_invalid(values) if np.isnan(values).any() else values), names


def _as_rows(Y: object) -> Iterable[object]:
    is_vector = getattr(Y, "ndim", 0) == 1 and cast(np.ndarray, Y).dtype.kind in "OUT"
    return cast(Iterable[object], Y) if is_vector or isinstance(Y, list | tuple) else ()


def holds_tags(Y: object) -> bool:
    """Tell lists of tags from a matrix of numbers."""

    def has_text(item: object) -> bool:
        if isinstance(item, np.ndarray) and item.dtype.kind not in "OUT":
            return False
        return isinstance(item, str | Mapping) or (isinstance(item, COLLECTIONS) and any(map(has_text, item)))

    return any(map(has_text, _as_rows(Y)))


def holds_no_tag(Y: object) -> bool:
    """Whether these are rows of tags that all happen to be empty."""
    rows = list(_as_rows(Y))
    return bool(rows) and all(_is_empty_cell(row) or (isinstance(row, COLLECTIONS) and not len(row)) for row in rows)
