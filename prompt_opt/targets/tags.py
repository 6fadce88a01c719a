"""From rows of tags to a matrix of grades."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias, cast

import numpy as np
from scipy import sparse

from prompt_opt.targets.tag_text import tag_parser

TagRow: TypeAlias = str | Iterable[str | Iterable[str]] | None
_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


def _is_empty_cell(row: object) -> bool:
    """None, NaN or pandas' NA: what an empty cell becomes in a DataFrame."""
    return row is None or (isinstance(row, float) and np.isnan(row)) or type(row).__name__ == "NAType"


def tag_grades(row: TagRow) -> dict[str, int]:
    """Grade one row's tags. A string is parsed, a list is ordered best first, and a set is unordered."""
    groups: Sequence[str | Iterable[str]]
    if row is None or _is_empty_cell(row):
        groups = []
    elif isinstance(row, str):
        groups = tag_parser([row])(row)
    elif not isinstance(row, Iterable):
        raise ValueError(f"{row!r} stands among rows of tags, but is neither text nor a list")
    else:
        groups = [row] if isinstance(row, set | frozenset) else list(row)
    graded: dict[str, int] = {}
    for place, group in enumerate(groups):
        for tag in map(str, group if isinstance(group, _COLLECTIONS) else [group]):
            if graded.setdefault(tag, len(groups) - place) != len(groups) - place:
                raise ValueError(f"the tag {tag!r} stands at two places in one order")
    return graded


def tag_matrix(
    rows: Iterable[TagRow], first_names: Sequence[str] = (), separator: str | None = None, ordered: bool = False
) -> tuple[sparse.csr_matrix, list[str]]:
    """Grades and names, with a column for each of `first_names` and then the other tags in alphabetical order."""
    rows = list(rows)
    parse = tag_parser([row for row in rows if isinstance(row, str)], separator, ordered, first_names)
    return graded_matrix([tag_grades(parse(row) if isinstance(row, str) else row) for row in rows], first_names)


def graded_matrix(
    graded: Sequence[Mapping[str, int]], first_names: Sequence[str] = ()
) -> tuple[sparse.csr_matrix, list[str]]:
    """`tag_matrix`, for rows that `tag_grades` has graded."""
    names = [*first_names, *sorted({tag for row in graded for tag in row} - set(first_names))]
    column = {name: k for k, name in enumerate(names)}
    starts = np.cumsum([0, *map(len, graded)])
    grades = np.array([grade for row in graded for grade in row.values()], dtype=np.float64)
    labels = np.array([column[tag] for row in graded for tag in row], dtype=np.int64)
    return sparse.csr_matrix((grades, labels, starts), (len(graded), len(names))).sorted_indices(), names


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
        `a, b`, `a|b` or `['a', 'b']`; or an empty cell.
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
    return grades.toarray(), names


def _as_rows(Y: object) -> Iterable[object]:
    is_vector = getattr(Y, "ndim", 0) == 1 and cast(np.ndarray, Y).dtype.kind in "OUT"
    return cast(Iterable[object], Y) if is_vector or isinstance(Y, list | tuple) else ()


def holds_tags(Y: object) -> bool:
    """Tell lists of tags from a matrix of numbers."""

    def has_text(item: object) -> bool:
        if isinstance(item, np.ndarray) and item.dtype.kind not in "OUT":
            return False
        return isinstance(item, str) or (isinstance(item, _COLLECTIONS) and any(map(has_text, item)))

    return any(map(has_text, _as_rows(Y)))


def holds_no_tag(Y: object) -> bool:
    """Whether these are rows of tags that all happen to be empty."""
    rows = list(_as_rows(Y))
    return bool(rows) and all(_is_empty_cell(row) or (isinstance(row, _COLLECTIONS) and not len(row)) for row in rows)
