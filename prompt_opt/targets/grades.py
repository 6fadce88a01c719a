"""Grades: the one validation of Y, the type of its result, and conversion from ranks and scores."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from prompt_opt.common.checks import check_count
from prompt_opt.common.frames import cells_like, column_names, columns_named, rows_like
from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.types import MatrixLike
from prompt_opt.targets.tags import TagRow, holds_no_tag, holds_tags, tag_matrix

# A key in a DataFrame's `attrs`. Without it NaN is refused, since a pivot table also has NaN for "irrelevant".
NAN_IS_UNKNOWN = "nan_is_unknown"


@dataclass(frozen=True, eq=False)
class Grades:
    """Validated grades, with the unknown ones marked and the labels' names. Anything that takes Y takes these.

    Attributes
    ----------
    values : ndarray of shape (n, q)
        Above 0 is relevant, larger is more relevant, 0 is irrelevant and NaN is unknown.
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
        Y = rows_like(Y, X, "X and Y")
        mask = cells_like(rows_like(mask, X, "X and mask"), Y, "Y and mask")
        names = Y.label_names if isinstance(Y, Grades) else column_names(Y)
        if holds_tags(Y) or (known_names and holds_no_tag(Y)):
            Y, names = tag_matrix(cast(Iterable[TagRow], Y), known_names)
            mask = columns_named(mask, names, "mask")
        return cls(as_grades(Y, mask, None if X is None else _row_count(X)), names)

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

    def warn_if_uniform(self) -> None:
        """Warn if every row has the same grades, as far as they are known."""
        if not (np.fmax.reduce(self.values) > np.fmin.reduce(self.values)).any() or (
            self.shape[1] == 1 and not (self.values == 0).any()
        ):
            warnings.warn(
                "There is nothing to learn: every row has the same relevant labels in the same order, so the "
                "features play no part and a loss of 0 says nothing. Check what was taken as the labels.",
                stacklevel=4,
            )


GradesLike: TypeAlias = MatrixLike | Grades | Sequence[TagRow]


def _row_count(X: MatrixLike) -> int:
    return (getattr(X, "shape", None) or np.shape(np.asarray(X)))[0]


def as_grades(Y: GradesLike, mask: ArrayLike | None = None, n_rows: int | None = None) -> np.ndarray:
    """Return Y as a new n × q float array: above 0 relevant, 0 irrelevant, NaN unknown.

    An entry is unknown where `mask` is true or Y is a masked array that hides it. A matrix of only
    −1 and +1 means 0/1. A vector is one label.
    """
    if Y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    mask, Y = cells_like(mask, Y, "Y and mask"), Y.masked() if isinstance(Y, Grades) else Y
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
        mask = np.asarray(mask)
        if mask.shape != grades.shape or not np.isin(mask, (0, 1)).all():
            raise ValueError(f"mask must be a true/false array of Y's shape {grades.shape}.")
        unknown = mask.astype(bool) if unknown is None else unknown | mask.astype(bool)
    if grades.ndim not in (1, 2) or grades.size == 0:
        raise ValueError(f"Y must be a matrix with at least one row and one label, got shape {grades.shape}.")
    if n_rows is not None and len(grades) != n_rows:
        raise ValueError(f"X has {n_rows} rows but Y has {len(grades)}: inconsistent numbers of samples.")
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
        return cast(Callable[..., np.ndarray], type(ranks))(grades, index=ranks.index, columns=ranks.columns)
    return grades if unknown is None else np.ma.MaskedArray(grades, unknown.reshape(grades.shape).copy())


def best_labels(scores: np.ndarray, k: int) -> np.ndarray:
    """Each row's k highest scoring labels, best first. Of equal scores the earlier label wins."""
    return np.argsort(-scores, axis=1, kind="stable")[:, : check_count("k", k)]


def grades_from_scores(scores: np.ndarray, k: int | None = None) -> np.ndarray:
    """Grade the labels that score above 0 from 1 upwards; the others get 0. Equal scores share a grade.

    Parameters
    ----------
    scores : ndarray of shape (n, q)
    k : int, optional
        Grade each row's k best labels instead, whatever their sign.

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
    ranks = rankdata(np.where(taken, scores, -np.inf), axis=1, method="min").astype(np.int64)
    return np.where(taken, ranks - (~taken).sum(axis=1, keepdims=True), 0)


def named_grades(
    Y: GradesLike, mask: ArrayLike | None = None, n_rows: int | None = None, known_names: Sequence[str] = ()
) -> tuple[np.ndarray, list[str] | None]:
    """The `values` and `label_names` of `Grades.of`."""
    grades = Grades.of(Y, mask, X=None if n_rows is None else np.empty((n_rows, 0)), known_names=known_names)
    return grades.values, grades.label_names
