"""Grades: the one validation of Y, the type of its result, and conversion from ranks and scores."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, cast

import numpy as np
import pandas as pd
from scipy import sparse

from prompt_opt.common.checks import check_count
from prompt_opt.common.frames import as_pandas, cells_like, column_names, columns_named, rows_like
from prompt_opt.common.matrices import SPARSE_DENSITY, dense, is_large, is_sparse, row_count
from prompt_opt.common.row_blocks import LazyRows
from prompt_opt.common.types import ArrayLike, MatrixLike, short_name
from prompt_opt.targets.tags import TagRow, holds_no_tag, holds_tags, tag_matrix, with_unknown_rows

# A key in a DataFrame's `attrs`. Without it NaN is refused, since a pivot table also has NaN for "irrelevant".
NAN_IS_UNKNOWN = "nan_is_unknown"
HOLDS_GRADES = "holds_grades"  # another such key: these are no ranks, whatever they look like
MAX_DENSE_CELLS = 2_000_000_000


class Listed(NamedTuple):
    """The relevant and the unknown (NaN) labels. Row i has entries `start[i]` to `start[i + 1]`."""

    start: np.ndarray
    label: np.ndarray
    grade: np.ndarray


@dataclass(frozen=True, eq=False)
class Grades:
    """Validated grades, with the unknown ones marked and the labels' names. Anything that takes Y takes these.

    Attributes
    ----------
    values : ndarray of shape (n, q)
        Above 0 is relevant, larger is more relevant, 0 is irrelevant and NaN is unknown. For a sparse Y, lists of
        tags or a large Y of mostly zeros, it is made only when asked for.
    label_names : list of str or None
        Known if Y was a DataFrame or lists of tags.

    Examples
    --------
    >>> grades = Grades.of(["oak > elm", "elm"], mask=[[0, 0], [0, 1]])
    >>> grades.label_names, grades.values.tolist()
    (['elm', 'oak'], [[1.0, 2.0], [1.0, nan]])
    """

    values: np.ndarray
    label_names: list[str] | None = None

    @classmethod
    def of(
        cls,
        Y: "GradesLike",
        mask: ArrayLike | None = None,
        *,
        X: MatrixLike | None = None,
        known_names: Sequence[str] = (),
    ) -> "Grades":
        """Validate a matrix, a DataFrame or lists of tags. `mask` is true where a label is unknown.

        Given X, there must be a row for each of its rows, and DataFrames are paired by their index. Tags get
        a column for each of `known_names`, and then one for each other tag in alphabetical order.
        """
        if hasattr(Y, "_checked"):  # `Preferences`
            return Y._checked(mask, X, known_names)
        Y = rows_like(as_pandas(Y), X, "X and Y")
        mask = cells_like(rows_like(as_pandas(mask), X, "X and mask"), Y, "Y and mask")
        names = Y.label_names if isinstance(Y, Grades) else column_names(Y)
        if holds_tags(Y) or (known_names and holds_no_tag(Y)):
            cells, names = tag_matrix(cast(Iterable[TagRow], Y), known_names)
            Y = SparseGrades(cells)
        if isinstance(Y, SparseGrades) and names:
            mask = columns_named(mask, names, "mask")
        n_rows = None if X is None else row_count(X)
        if isinstance(Y, SparseGrades) or (is_sparse(Y) and Y.ndim == 2 and min(Y.shape)):
            return SparseGrades(_checked_cells(Y, mask, n_rows), names)
        grades = cls(as_grades(Y, mask, n_rows), names)
        if is_large(grades.values) and np.count_nonzero(grades.values) < SPARSE_DENSITY * grades.values.size:
            return SparseGrades(sparse.csr_matrix(grades.listed()[::-1], grades.shape), names)
        return grades

    @property
    def mask(self) -> np.ndarray:
        """True where a label is unknown."""
        return np.isnan(self.values)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray | slice) -> "Grades":
        return Grades(self.values[rows], self.label_names)

    def masked(self) -> np.ndarray:
        """An array for any library: a masked one if a label is unknown."""
        return as_masked(self.values)

    def listed(self) -> Listed:
        """The entries that are not 0, in order of their labels."""
        flat = np.flatnonzero(self.values != 0)
        n, q = self.shape
        return Listed(np.searchsorted(flat, np.arange(n + 1) * q), flat % max(q, 1), self.values.ravel()[flat])

    def as_csr(self) -> sparse.csr_matrix:
        """The entries that are not 0, with NaN for unknown."""
        start, label, grade = self.listed()
        return sparse.csr_matrix((grade, label, start), self.shape)

    def with_labels(self, names: list[str]) -> "Grades":
        """Listed labels under all these names. A row lacks the new ones, unless nothing is known of it."""
        start, label, grade = self.listed()
        n, q = self.shape
        place = {name: k for k, name in enumerate(names)}
        places = np.array([place[name] for name in self.label_names or ()], dtype=np.int64)
        cells = sparse.csr_matrix((grade, places[label], start), (n, len(names))).sorted_indices()
        unknown_counts = np.bincount(np.repeat(np.arange(n), np.diff(start)), np.isnan(grade), n)
        return SparseGrades(with_unknown_rows(cells, unknown_counts == (q or -1)), names)

    @property
    def has_irrelevant(self) -> bool:
        """Whether any label is known to be irrelevant. If none is, only the order can be learned, or be wrong."""
        return len(self.listed().grade) < len(self) * self.shape[1]

    def relevance(self) -> "Grades":
        """Grades that say which labels are relevant."""
        return self

    def row_signatures(self) -> np.ndarray:
        """A number for each row, which any change in its labels moves."""
        cells = self.as_csr()
        cells.data = np.where(np.isnan(cells.data), -1, np.log1p(cells.data))
        return cells @ np.random.RandomState(1).standard_normal(self.shape[1])

    def extremes(self) -> np.ndarray:
        """Each label's lowest and highest known grade, as two rows."""
        return np.array([np.fmin.reduce(self.values), np.fmax.reduce(self.values)])

    def warn_if_uniform(self) -> None:
        """Warn if every row has the same grades, as far as they are known."""
        lowest, highest = self.extremes()
        if not (highest > lowest).any() or (len(lowest) == 1 and lowest[0] != 0):
            warnings.warn(
                "There is nothing to learn: every row has the same relevant labels in the same order, so the "
                "features play no part and a loss of 0 says nothing. Check what was taken as the labels.",
                stacklevel=4,
            )


class SparseGrades(Grades):
    """Grades held as `cells`, a CSR matrix in which NaN is unknown."""

    cells: sparse.csr_matrix

    def __init__(self, cells: sparse.csr_matrix, label_names: list[str] | None = None) -> None:
        vars(self).update(cells=cells, label_names=label_names)

    @cached_property
    def values(self) -> np.ndarray:  # type: ignore[override]
        if len(self) * self.shape[1] > MAX_DENSE_CELLS:
            raise ValueError(
                f"This needs all {len(self):,} × {self.shape[1]:,} grades as an array, past the limit of "
                f"{MAX_DENSE_CELLS:,}. A linear PROMPT or PROMPTCV, and the metrics, keep Y sparse."
            )
        return self.cells.toarray()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape

    def __len__(self) -> int:
        return self.cells.shape[0]

    def __getitem__(self, rows: np.ndarray | slice) -> "SparseGrades":
        return SparseGrades(self.cells[rows], self.label_names)

    def listed(self) -> Listed:
        return Listed(self.cells.indptr, self.cells.indices, self.cells.data)

    def extremes(self) -> np.ndarray:
        _, label, grade = self.listed()
        q = self.shape[1]
        lowest, highest = both = np.tile(np.where(np.bincount(label, minlength=q) < len(self), 0, np.nan), (2, 1))
        np.fmin.at(lowest, label, grade)
        np.fmax.at(highest, label, grade)
        return both

    def __repr__(self) -> str:
        return f"SparseGrades({len(self):,} × {self.shape[1]:,}, {self.cells.nnz:,} listed)"


if TYPE_CHECKING:
    GradesLike: TypeAlias = MatrixLike | Grades | LazyRows | Sequence[TagRow]
else:
    GradesLike = short_name("GradesLike")


def _check_rows(count: int, n_rows: int | None) -> None:
    if n_rows is not None and count != n_rows:
        raise ValueError(f"X has {n_rows} rows but Y has {count}: inconsistent numbers of samples.")


def _checked_cells(Y: "sparse.csr_matrix | SparseGrades", mask: ArrayLike | None, n: int | None) -> sparse.csr_matrix:
    """`as_grades` for a sparse Y, whose mask may be sparse too."""
    _check_rows(Y.shape[0], n)
    if isinstance(Y, SparseGrades) and mask is None:
        return Y.cells
    cells = sparse.csr_matrix(Y.cells if isinstance(Y, SparseGrades) else Y, copy=True)
    cells.sum_duplicates()
    unknown = np.isnan(cells.data) & isinstance(Y, SparseGrades)
    hidden = sparse.csr_matrix(cells.shape, dtype=bool)
    if mask is not None:
        given = mask if is_sparse(mask) else np.asarray(mask)
        marks = sparse.csr_matrix(given).data if is_sparse(given) else given
        if given.shape != cells.shape or not np.isin(marks, (0, 1)).all():
            raise ValueError(f"mask must be a true/false array of Y's shape {cells.shape}.")
        hidden = sparse.csr_matrix(given.astype(bool))
        hidden.eliminate_zeros()
        unknown |= np.asarray(hidden[cells.tocoo().coords]).ravel() if cells.nnz else False
    # One more entry stands for the zeros, beside which −1 is no grade.
    has_zeros = cells.shape[0] * cells.shape[1] > (cells.astype(bool) + hidden).nnz
    cells.data = as_grades(np.append(cells.data, 0), np.append(unknown, not has_zeros))[:-1, 0]
    return cells + hidden * np.nan


def as_grades(Y: GradesLike, mask: ArrayLike | None = None, n_rows: int | None = None) -> np.ndarray:
    """Return Y as a new n × q float array: above 0 relevant, 0 irrelevant, NaN unknown.

    An entry is unknown where `mask` is true or Y is a masked array that hides it. A matrix of only
    −1 and +1 means 0/1. A vector is one label.
    """
    if Y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    mask = cells_like(mask, Y, "Y and mask")
    Y = as_masked(Y.values) if isinstance(Y, Grades) else Y
    unknown = np.ma.getmaskarray(Y) if isinstance(Y, np.ma.MaskedArray) else None
    if getattr(Y, "attrs", {}).get(NAN_IS_UNKNOWN):
        unknown = np.isnan(np.asarray(Y, dtype=np.float64))
    try:
        values = np.asarray(Y.toarray() if is_sparse(Y) else Y)
        if values.dtype.kind == "c":
            raise ValueError("complex numbers have no order")
        grades = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Y must be a matrix of numeric grades ({error}). "
            "For lists of tags, see prompt_opt.targets.grades_from_tags."
        ) from error
    if mask is not None:
        mask = np.asarray(dense(mask))
        if mask.shape != grades.shape or not np.isin(mask, (0, 1)).all():
            raise ValueError(f"mask must be a true/false array of Y's shape {grades.shape}.")
        unknown = mask.astype(bool) if unknown is None else unknown | mask.astype(bool)
    if grades.ndim not in (1, 2) or grades.size == 0:
        raise ValueError(f"Y must be a matrix with at least one row and one label, got shape {grades.shape}.")
    _check_rows(len(grades), n_rows)
    known = grades if unknown is None else grades[~unknown]
    if not np.isfinite(known).all():
        raise ValueError("Y contains NaN or infinite values. Mark unknown labels with a mask instead.")
    if (known < 0).any():
        if not (np.abs(known) == 1).all():
            raise ValueError(
                f"Y contains the negative grade {known.min():g}. Grades are 0 or more, unless Y holds only -1 and +1."
            )
        np.maximum(grades, 0, out=grades)
    if unknown is not None:
        grades[unknown] = np.nan
    return grades.reshape(len(grades), -1)


def grades_by_rows(Y: GradesLike, mask: ArrayLike | None = None) -> LazyRows:
    """`as_grades`, for which a sparse Y is never made dense as a whole."""
    if isinstance(Y, LazyRows) and mask is None:
        return Y
    if isinstance(Y, SparseGrades) or is_sparse(Y):
        grades = Grades.of(Y, mask)
        return LazyRows(grades.shape, lambda span: grades[span].values)
    values = as_grades(Y, mask)
    return LazyRows(values.shape, values.__getitem__)


def as_relevance(Y: GradesLike, n_rows: int | None = None) -> np.ndarray:
    """Return Y > 0, for learners that need every label known."""
    grades = as_grades(Y, n_rows=n_rows)
    if np.isnan(grades).any():
        raise ValueError("Y has unknown labels, and this learner needs every label known.")
    return grades > 0


def as_masked(grades: np.ndarray) -> np.ndarray:
    """Turn an array with NaN for unknown into a Y that can be passed on."""
    unknown = np.isnan(grades)
    return np.ma.MaskedArray(grades, unknown) if unknown.any() else grades


def grades_from_ranks(ranks: ArrayLike) -> np.ndarray:
    """Convert ranks to grades: grade = the row's last rank + 1 − rank.

    Parameters
    ----------
    ranks : array-like of shape (n, q)
        1 is best, and 0 or NaN is irrelevant.

    Returns
    -------
    ndarray or DataFrame
        A masked array keeps its mask, and a DataFrame its index and columns.

    Examples
    --------
    >>> grades_from_ranks([[1, 2, 0]]).tolist()
    [[2.0, 1.0, 0.0]]
    """
    unknown = np.ma.getmaskarray(ranks) if isinstance(ranks, np.ma.MaskedArray) else None
    values = np.asarray(ranks, dtype=np.float64)
    values = np.where(np.isnan(values) if unknown is None else np.isnan(values) | unknown, 0, values)
    if (values < 0).any():
        raise ValueError("Ranks must be 1 or more, with 0 or NaN for an irrelevant label.")
    values = as_grades(values)
    grades = np.where(values > 0, values.max(axis=1, keepdims=True) + 1 - values, 0)
    if hasattr(ranks, "columns") and hasattr(ranks, "index"):
        table = pd.DataFrame(grades, ranks.index, ranks.columns)
        table.attrs[HOLDS_GRADES] = True
        return table
    return grades if unknown is None else np.ma.MaskedArray(grades, unknown.reshape(grades.shape).copy())


def best_labels(scores: np.ndarray, k: int) -> np.ndarray:
    """Each row's k highest scoring labels, best first. Of equal scores the earlier label wins."""
    if 8 * check_count("k", k) > scores.shape[1] or np.isnan(scores).any():
        return np.argsort(-scores, axis=1, kind="stable")[:, :k]
    rows, labels = np.nonzero(scores >= np.partition(scores, -k, axis=1)[:, [-k]])
    order = np.lexsort((-scores[rows, labels], rows))
    return labels[order][np.searchsorted(rows, np.arange(len(scores)))[:, None] + np.arange(k)]


def grades_from_scores(scores: np.ndarray, k: int | None = None, gap: float = 0.0) -> np.ndarray:
    """Grade the labels that score above 0 from 1 upwards; the others get 0. Equal scores share a grade.

    Parameters
    ----------
    scores : ndarray of shape (n, q)
    k : int, optional
        Grade each row's k best labels instead, whatever their sign.
    gap : float
        A label whose score is within this of the next lower one's shares that one's grade.

    Returns
    -------
    ndarray of int

    Examples
    --------
    >>> grades_from_scores(np.array([[0.2, -1, 3]])).tolist()
    [[1, 0, 2]]
    """
    scores = np.asarray(scores)
    taken = scores > 0 if k is None else np.zeros(scores.shape, dtype=bool)
    if k is not None:
        np.put_along_axis(taken, best_labels(scores, k), True, axis=1)
    rows, labels = np.nonzero(taken)
    order = np.lexsort((scores[rows, labels], rows))
    labels = labels[order]
    rising = scores[rows, labels]
    begins_level = np.r_[True, (np.diff(rows) > 0) | (rising[1:] > rising[:-1] + gap)][: len(rows)]
    # A grade is 1 more than the count of the row's labels below its level.
    level_starts = np.maximum.accumulate(np.where(begins_level, np.arange(len(rows)), 0))
    grades = np.zeros(scores.shape, np.int64)
    grades[rows, labels] = level_starts - np.searchsorted(rows, rows) + 1
    return grades


def all_above_zero(scores: np.ndarray) -> np.ndarray:
    """Each row's scores, shifted so that every label is predicted."""
    return scores - scores.min(axis=1, keepdims=True) + 1


def has_orders(Y: GradesLike) -> bool:
    """Whether some row grades one relevant label above another."""
    cells = (Y if isinstance(Y, Grades) else Grades.of(Y)).as_csr().tocoo()
    rows = cells.row[cells.data > 0]
    grades = cells.data[cells.data > 0]
    return bool(((np.diff(rows) == 0) & (np.diff(grades) != 0)).any())
