"""The LIFT paper's six metrics. Each is f(Y, scores), and a label is predicted above 0.

Unknown labels (`mask`, or a masked Y) are left out of every pair, rank and denominator. docs/maths.md
says how ties, empty rows and constant labels count; `left_out` counts what each metric skips.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from prompt_opt.metrics.pro import checked, mean_or_nan, row_terms
from prompt_opt.targets import GradesLike, as_grades


def _ranks(scores: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each label, how many labels of `among` score at least as high."""
    return rankdata(np.where(among, -scores, np.inf), axis=1, method="max")


def _has_both(grades: np.ndarray, axis: int) -> np.ndarray:
    return (grades > 0).any(axis=axis) & (grades == 0).any(axis=axis)


def hamming_loss(Y: GradesLike, scores: ArrayLike, *, mask: ArrayLike | None = None) -> float:
    """The share of (instance, label) entries on the wrong side of 0.

    Parameters
    ----------
    Y : array-like of shape (n, q)
        Grades.
    scores : array-like of shape (n, q)
    mask : array-like of shape (n, q), optional
        True where a label is unknown.

    Returns
    -------
    float
        NaN if nothing is left to count.

    Examples
    --------
    >>> round(hamming_loss([[1, 0, 0, 0]], [[1, 2, -1, -2]]), 4)
    0.25
    """
    grades, scores = checked(Y, scores, mask)
    return mean_or_nan(((grades > 0) != (scores > 0))[grades >= 0])


def one_error(Y: GradesLike, scores: ArrayLike, *, mask: ArrayLike | None = None) -> float:
    """How often the top label is irrelevant. Labels tied for the top share the error.

    Parameters
    ----------
    Y : array-like of shape (n, q)
        Grades.
    scores : array-like of shape (n, q)
    mask : array-like of shape (n, q), optional
        True where a label is unknown.

    Returns
    -------
    float
        NaN if nothing is left to count.

    Examples
    --------
    >>> round(one_error([[1, 0, 0, 0]], [[1, 2, -1, -2]]), 4)
    1.0
    """
    grades, scores = checked(Y, scores, mask)
    counted = (grades > 0).any(axis=1)
    grades, scores = grades[counted], np.where(grades >= 0, scores, -np.inf)[counted]
    top = scores == scores.max(axis=1, keepdims=True)
    return mean_or_nan((top & (grades == 0)).sum(axis=1) / top.sum(axis=1))


def coverage(Y: GradesLike, scores: ArrayLike, *, mask: ArrayLike | None = None) -> float:
    """(rank of the last relevant label − 1)/q, where tied labels all take their worst rank.

    Parameters
    ----------
    Y : array-like of shape (n, q)
        Grades.
    scores : array-like of shape (n, q)
    mask : array-like of shape (n, q), optional
        True where a label is unknown.

    Returns
    -------
    float
        NaN if nothing is left to count.

    Examples
    --------
    >>> round(coverage([[1, 0, 0, 0]], [[1, 2, -1, -2]]), 4)
    0.25
    """
    grades, scores = checked(Y, scores, mask)
    counted = (grades > 0).any(axis=1)
    grades, scores = grades[counted], scores[counted]
    last = np.where(grades > 0, scores, np.inf).min(axis=1, keepdims=True)
    return mean_or_nan((((scores >= last) & (grades >= 0)).sum(axis=1) - 1) / (grades >= 0).sum(axis=1))


def ranking_loss(Y: GradesLike, scores: ArrayLike, *, mask: ArrayLike | None = None) -> float:
    """The share of (relevant, irrelevant) pairs that are misordered or tied.

    Parameters
    ----------
    Y : array-like of shape (n, q)
        Grades.
    scores : array-like of shape (n, q)
    mask : array-like of shape (n, q), optional
        True where a label is unknown.

    Returns
    -------
    float
        NaN if nothing is left to count.

    Examples
    --------
    >>> round(ranking_loss([[1, 0, 0, 0]], [[1, 2, -1, -2]]), 4)
    0.3333
    """
    grades, scores = checked(Y, scores, mask)
    return mean_or_nan(row_terms(grades, scores, 1.0)[_has_both(grades, axis=1), 0])


def average_precision(Y: GradesLike, scores: ArrayLike, *, mask: ArrayLike | None = None) -> float:
    """The mean, over relevant labels, of the share of labels ranked as high that are relevant.

    Parameters
    ----------
    Y : array-like of shape (n, q)
        Grades.
    scores : array-like of shape (n, q)
    mask : array-like of shape (n, q), optional
        True where a label is unknown.

    Returns
    -------
    float
        NaN if nothing is left to count.

    Examples
    --------
    >>> round(average_precision([[1, 0, 0, 0]], [[1, 2, -1, -2]]), 4)
    0.5
    """
    grades, scores = checked(Y, scores, mask)
    relevant = grades > 0
    precision = (relevant * _ranks(scores, relevant) / _ranks(scores, grades >= 0)).sum(axis=1)
    counted = relevant.any(axis=1)
    return mean_or_nan(precision[counted] / relevant.sum(axis=1)[counted])


def macro_auc(Y: GradesLike, scores: ArrayLike, *, mask: ArrayLike | None = None) -> float:
    """The mean over labels of the share of (positive, negative) instances in order; a tie counts ½.

    Parameters
    ----------
    Y : array-like of shape (n, q)
        Grades.
    scores : array-like of shape (n, q)
    mask : array-like of shape (n, q), optional
        True where a label is unknown.

    Returns
    -------
    float
        NaN if every label is constant.

    Examples
    --------
    >>> macro_auc([[1], [0], [0]], [[1], [2], [-1]])
    0.5
    """
    grades, scores = checked(Y, scores, mask)
    counted = _has_both(grades, axis=0)
    grades, scores = grades[:, counted], scores[:, counted]
    ranks = rankdata(np.where(grades >= 0, scores, np.inf), axis=0)
    positives, negatives = (grades > 0).sum(axis=0), (grades == 0).sum(axis=0)
    return mean_or_nan(((ranks * (grades > 0)).sum(axis=0) - positives * (positives + 1) / 2) / (positives * negatives))


def left_out(Y: GradesLike, *, mask: ArrayLike | None = None) -> dict[str, int]:
    """How many rows each metric skips, or for macro AUC how many labels.

    Parameters
    ----------
    Y : array-like of shape (n, q)
        Grades.
    mask : array-like of shape (n, q), optional
        True where a label is unknown.

    Returns
    -------
    dict
        A count for each metric.

    Examples
    --------
    >>> left_out([[1, 0], [0, 0]])["coverage"]
    1
    """
    grades = as_grades(Y, mask)
    empty = int((~(grades > 0).any(axis=1)).sum())
    return {
        "one_error": empty,
        "coverage": empty,
        "ranking_loss": int((~_has_both(grades, axis=1)).sum()),
        "average_precision": empty,
        "macro_auc": int((~_has_both(grades, axis=0)).sum()),
    }
