"""The LIFT paper's six metrics. Each is f(Y, scores), and a label is predicted above 0.

Unknown labels (`mask`, or a masked Y) are left out of every pair, rank and denominator. docs/maths.md
says how ties, empty rows and constant labels count; `left_out` counts what each metric skips.
"""

import numpy as np

from prompt_opt.common.compiling import compiled
from prompt_opt.common.types import ArrayLike
from prompt_opt.metrics.blocks import blocks, label_counts, mean_or_nan, places, row_mean
from prompt_opt.metrics.pro import row_terms
from prompt_opt.targets import GradesLike
from prompt_opt.targets.grades import grades_by_rows


def _has_both(grades: np.ndarray) -> np.ndarray:
    return (grades > 0).any(axis=1) & (grades == 0).any(axis=1)


def top_errors(grades: np.ndarray, scores: np.ndarray) -> np.ndarray:
    counted = (grades > 0).any(axis=1)
    scores = np.where(grades >= 0, scores, -np.inf)[counted]
    grades = grades[counted]
    top = scores == scores.max(axis=1, keepdims=True)
    return (top & (grades == 0)).sum(axis=1) / top.sum(axis=1)


def _depths(grades: np.ndarray, scores: np.ndarray) -> np.ndarray:
    counted = (grades > 0).any(axis=1)
    grades = grades[counted]
    scores = scores[counted]
    last = np.where(grades > 0, scores, np.inf).min(axis=1, keepdims=True)
    return (((scores >= last) & (grades >= 0)).sum(axis=1) - 1) / (grades >= 0).sum(axis=1)


def _precisions(grades: np.ndarray, scores: np.ndarray) -> np.ndarray:
    row, _, level, relevant = places(grades, scores)
    counts = np.bincount(row)
    return np.bincount(row, relevant / level)[counts > 0] / counts[counts > 0]


@compiled
def _add_wins(grades: np.ndarray, scores: np.ndarray, start: np.ndarray, rising: np.ndarray, tally: np.ndarray) -> None:
    """For each label: its negatives, and how often a positive beats one. `rising` has each label's positives."""
    for i in range(len(grades)):
        for k in range(grades.shape[1]):
            if grades[i, k] == 0:
                tally[0, k] += 1
                for with_ties in (False, True):
                    low = start[k]
                    high = start[k + 1]
                    while low < high:
                        middle = (low + high) // 2
                        if rising[middle] > scores[i, k] or (with_ties and rising[middle] == scores[i, k]):
                            high = middle
                        else:
                            low = middle + 1
                    tally[1, k] += (start[k + 1] - low) / 2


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
    known, relevant, predicted, hits = label_counts(Y, scores, mask).sum(axis=0).tolist()
    return (relevant + predicted - 2 * hits) / known if known else float("nan")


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
    return row_mean(top_errors, Y, scores, mask)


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
    return row_mean(_depths, Y, scores, mask)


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
    return row_mean(lambda grades, scores: row_terms(grades, scores, 1.0)[_has_both(grades), 0], Y, scores, mask)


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
    return row_mean(_precisions, Y, scores, mask)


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
    found = [(np.nonzero(grades > 0)[1], block[grades > 0]) for grades, block in blocks(Y, scores, mask)]
    labels, values = map(np.concatenate, zip(*found, strict=True))
    q = grades_by_rows(Y, mask).shape[1]
    positives = np.bincount(labels, minlength=q)
    rising = values[np.lexsort((values, labels))]
    tally = np.zeros((2, q))
    for block in blocks(Y, scores, mask):
        _add_wins(*block, np.r_[0, positives.cumsum()], rising, tally)
    pairs = positives * tally[0]
    return mean_or_nan(tally[1, pairs > 0] / pairs[pairs > 0])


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
    empty = one_sided = 0
    relevant = irrelevant = np.zeros(1, bool)
    for grades in grades_by_rows(Y, mask).blocks():
        empty = empty + int((~(grades > 0).any(axis=1)).sum())
        one_sided = one_sided + int((~_has_both(grades)).sum())
        relevant = relevant | (grades > 0).any(axis=0)
        irrelevant = irrelevant | (grades == 0).any(axis=0)
    return {
        "one_error": empty,
        "coverage": empty,
        "ranking_loss": one_sided,
        "average_precision": empty,
        "macro_auc": int((~(relevant & irrelevant)).sum()),
    }
