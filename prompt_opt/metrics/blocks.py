"""Grades and scores, checked and visited a block of rows at a time, so that a metric needs little memory."""

from collections.abc import Callable, Iterator

import numpy as np

from prompt_opt.common.compiling import compiled
from prompt_opt.common.frames import cells_like
from prompt_opt.common.row_blocks import LazyRows, row_spans
from prompt_opt.common.types import ArrayLike
from prompt_opt.targets import GradesLike
from prompt_opt.targets.grades import grades_by_rows

OfBlock = Callable[[np.ndarray, np.ndarray], np.ndarray]


def blocks(Y: GradesLike, scores: ArrayLike, mask: ArrayLike | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Validated grades, with NaN for unknown, and scores of the same shape."""
    grades = grades_by_rows(Y, mask)
    given = scores if isinstance(scores, LazyRows) else np.asarray(cells_like(scores, Y, "Y and scores"))
    if isinstance(given, np.ndarray) and given.ndim == 1:
        given = given[:, None]
    if given.shape != grades.shape:
        raise ValueError(f"Y has shape {grades.shape} but scores has shape {given.shape}.")
    for span in row_spans(*grades.shape):
        if not np.isfinite(block := np.array(given[span], dtype=np.float64, order="C")).all():
            raise ValueError("scores contains NaN or infinite values.")
        yield grades[span], block


def by_row(function: OfBlock, Y: GradesLike, scores: ArrayLike, mask: ArrayLike | None) -> np.ndarray:
    """The blocks' results, one after the other."""
    return np.concatenate([function(*block) for block in blocks(Y, scores, mask)])


def row_mean(function: OfBlock, Y: GradesLike, scores: ArrayLike, mask: ArrayLike | None) -> float:
    """The mean of a function that gives a value for each row that counts."""
    return mean_or_nan(by_row(function, Y, scores, mask))


def mean_or_nan(values: np.ndarray) -> float:
    return float(values.mean()) if values.size else float("nan")


def label_counts(Y: GradesLike, scores: ArrayLike, mask: ArrayLike | None = None) -> np.ndarray:
    """`set_counts` for each label."""
    return np.sum([set_counts(*block, axis=0) for block in blocks(Y, scores, mask)], axis=0)


def set_counts(grades: np.ndarray, scores: np.ndarray, axis: int = 1) -> np.ndarray:
    """Four columns, which count the cells that are known, relevant, predicted, and both of the last."""
    known = grades >= 0
    relevant = grades > 0
    predicted = (scores > 0) & known
    return np.column_stack([each.sum(axis) for each in (known, relevant, predicted, relevant & predicted)])


@compiled
def _count_places(grades: np.ndarray, values: np.ndarray, places: np.ndarray) -> None:
    found = 0
    for i in range(len(grades)):
        for k in range(grades.shape[1]):
            if grades[i, k] > 0:
                own = values[i, k]
                above = 0
                level = 0
                relevant = 0
                for j in range(grades.shape[1]):
                    above += (values[i, j] > own) & (grades[i, j] >= 0)
                    level += (values[i, j] >= own) & (grades[i, j] >= 0)
                    relevant += (values[i, j] >= own) & (grades[i, j] > 0)
                places[0, found] = i
                places[1, found] = above
                places[2, found] = level
                places[3, found] = relevant
                found += 1


def places(grades: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Four rows, with a column for each relevant cell.

    They hold its row, and how many of that row's labels have a higher value, a value as high, and a value as high
    and are relevant. Unknown labels do not count.
    """
    _count_places(grades, values, found := np.empty((4, np.count_nonzero(grades > 0)), np.int64))
    return found
