"""Which of a frame's columns are identifiers or nominal, and how features are coded as numbers."""

import re

import numpy as np
from scipy import sparse

from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.types import Matrix
from prompt_opt.datasets.dataset import brief
from prompt_opt.datasets.files import DataError, check_shape
from prompt_opt.datasets.frame import Columns, Frame, as_number

_LOOKS_NUMERIC = re.compile(r"[-+(<>~]?[$€£]?[\d.,' \xa0\u202f]*\d\.?([eE][-+]?\d+)?\)? ?[%€$]?")
_IDENTIFIER_NAME = re.compile(r"(?i:^(id|index|uuid|row|unnamed: \d+)$|[_ .-]id$)|[a-z]I[dD]$")


def _spoilt_number(frame: Frame, j: int) -> int | None:
    """In a typed table's column that is mostly numbers, the first row whose text keeps it from being numeric."""
    if frame.types_declared or j not in frame.categories:
        return None
    cells = {row: cell for row, cell in enumerate(frame.texts(j)) if not np.isnan(frame.values[row, j])}
    odd = [row for row, cell in cells.items() if as_number(cell) is None]
    numeric = {row for row, cell in cells.items() if _LOOKS_NUMERIC.fullmatch(cell)}
    if not odd or 2 * len(numeric) < len(cells):
        return None
    return next((row for row in odd if row not in numeric), odd[0])


def is_identifier(frame: Frame, j: int) -> bool:
    """Text that never repeats, or whole numbers under a name like `id` (which in ARFF must not repeat)."""
    named, n = bool(_IDENTIFIER_NAME.search(frame.names[j])), frame.values.shape[0]
    if not named and (len(frame.categories.get(j, [])) < max(n, 3) or _spoilt_number(frame, j) is not None):
        return False
    cells = frame.column(j)
    return bool(((named and not frame.types_declared) or len(np.unique(cells)) == n) and not (cells % 1 > 0).any())


def seldom_repeats(frame: Frame, j: int) -> bool:
    """Text such as titles, with ten or more values of which most rows have their own. It is no category."""
    if j not in frame.categories or (frame.types_declared and j not in frame.free_text):
        return False
    cells = frame.column(j)
    counts = np.unique(cells[~np.isnan(cells)], return_counts=True)[1]
    return len(counts) >= 10 and 2 * (counts == 1).sum() > counts.sum() and _spoilt_number(frame, j) is None


def coded_names(name: str, values: list[str] | None) -> list[str]:
    """The columns of X that one column of a file becomes. Two values need only one."""
    return [name] if values is None else [f"{name}={value}" for value in (values[-1:] if len(values) <= 2 else values)]


def nominal_values(frame: Frame, j: int) -> list[str] | None:
    """A feature's values, or None if it is numeric: `{0,1}` and yes/no are numbers in either order."""
    words = frame.words(j)
    if set(map(as_number, words)) <= {0, 1}:
        return None
    if (row := _spoilt_number(frame, j)) is not None:
        advice = "Correct it, empty it if it is missing, give --decimal, or name the column with --nominal or --ids"
        raise frame.error(
            row, j, f"{frame.texts(j)[row]!r} is no plain number, though the column looks numeric. {advice}"
        )
    return sorted(words)


def distinct_texts(frame: Frame, j: int) -> list[str]:
    """The values of a column that the user calls nominal. There `NA` is a value, and only empty or `?` is missing."""
    return sorted(set(frame.texts(j)) - {"", "?"})


def _coded(frame: Frame, j: int, values: list[str] | None, notes: list[str]) -> np.ndarray:
    """One feature's columns of X, under the coding `values`."""
    cells, words = frame.column(j), frame.categories.get(j)
    missing = np.isnan(cells)
    if values is None:
        numbers = np.array([as_number(word) for word in words or ()], dtype=float)
        coded = np.where(missing, np.nan, numbers[np.nan_to_num(cells).astype(int)]) if words else cells
        for row in np.flatnonzero(np.isnan(coded) & ~missing)[:1]:
            raise frame.error(row, j, f"{frame.texts(j)[row]!r} is no number")
        return coded[:, None]
    check_shape(len(cells), len(values))
    place = {value: k for k, value in enumerate(values)}
    codes = np.array([place.get(text, -1) for text in frame.texts(j)])
    for row in np.flatnonzero((codes < 0) & ~missing)[:1]:
        notes.append(str(frame.error(row, j, f"{frame.texts(j)[row]!r} is new, and such values count as missing")))
    indicators = np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(len(values)))
    return indicators[:, -1:] if len(values) <= 2 else indicators


def feature_matrix(frame: Frame, columns: Columns, notes: list[str]) -> tuple[Matrix, list[str]]:
    place = {name: j for j, name in enumerate(frame.names)}
    if absent := [name for name in columns if name not in place]:
        raise DataError(f"it lacks {len(absent)} of the model's feature columns: {brief(absent)}")
    parts, sources, names = [frame.values], [], []
    width = frame.values.shape[1]
    for name, values in columns.items():
        j = place[name]
        if values is None and frame.categories.get(j, ["0", "1"]) == ["0", "1"]:  # its codes are its values
            sources.append(j)
        else:
            parts.append(_coded(frame, j, values, notes))
            sources += range(width, width + parts[-1].shape[1])
            width += parts[-1].shape[1]
        names += coded_names(name, values)
    stack = sparse.hstack([*map(sparse.csr_matrix, parts)], "csr") if is_sparse(frame.values) else np.hstack(parts)
    X: Matrix = stack[:, sources]
    return (X.sorted_indices() if is_sparse(X) else np.ascontiguousarray(X)), names
