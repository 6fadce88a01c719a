"""Measures from retrieval and classification, so that a method is not judged by the PRO loss alone.

Tied scores share the places that they span, which gives the mean over all ways to break the ties.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from prompt_opt.common.checks import check_choice, check_count
from prompt_opt.common.compiling import compiled
from prompt_opt.metrics.pro import checked, mean_or_nan
from prompt_opt.targets import GradesLike


def _worth(values: np.ndarray, known: np.ndarray, by_place: np.ndarray) -> np.ndarray:
    """For each label, the worth of the place that its value earns among the known ones."""
    first, last = (rankdata(np.where(known, -values, np.inf), method, axis=1).astype(int) for method in ("min", "max"))
    total = np.r_[0, np.cumsum(by_place)]
    return (total[last] - total[first - 1]) / (last - first + 1)


def _top(k: int, q: int) -> np.ndarray:
    return np.arange(q) < check_count("k", k)


def ndcg(Y: GradesLike, scores: ArrayLike, k: int | None = None, *, mask: ArrayLike | None = None) -> float:
    """Σ grade/log₂(1 + place) over the top k places, as a share of the best order's. Rows with no label are skipped.

    Parameters
    ----------
    Y : array-like of shape (n, q)
        Grades.
    scores : array-like of shape (n, q)
    k : int, optional
        By default, all places.
    mask : array-like of shape (n, q), optional
        True where a label is unknown.

    Returns
    -------
    float

    Examples
    --------
    >>> ndcg([[2, 1, 0]], [[1, 2, -1]], k=1)
    0.5
    """
    grades, scores = checked(Y, scores, mask)
    gains, known, q = np.nan_to_num(grades), grades >= 0, grades.shape[1]
    discounts = _top(q if k is None else k, q) / np.log2(np.arange(q) + 2)
    found, best = ((gains * _worth(values, known, discounts)).sum(axis=1) for values in (scores, gains))
    return mean_or_nan(found[best > 0] / best[best > 0])


def _hits(Y: GradesLike, scores: ArrayLike, k: int, mask: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    grades, scores = checked(Y, scores, mask)
    return grades, ((grades > 0) * _worth(scores, grades >= 0, _top(k, grades.shape[1]))).sum(axis=1)


def precision_at_k(Y: GradesLike, scores: ArrayLike, k: int, *, mask: ArrayLike | None = None) -> float:
    """The share of the top k known labels that are relevant, averaged over rows.

    Parameters
    ----------
    Y : array-like of shape (n, q)
        Grades.
    scores : array-like of shape (n, q)
    k : int
    mask : array-like of shape (n, q), optional
        True where a label is unknown.

    Returns
    -------
    float

    Examples
    --------
    >>> precision_at_k([[2, 1, 0]], [[1, 2, -1]], 1)
    1.0
    """
    grades, hits = _hits(Y, scores, k, mask)
    places = np.minimum((grades >= 0).sum(axis=1), k)
    return mean_or_nan(hits[places > 0] / places[places > 0])


def recall_at_k(Y: GradesLike, scores: ArrayLike, k: int, *, mask: ArrayLike | None = None) -> float:
    """The share of a row's relevant labels that are among its top k. Rows with no label are skipped.

    Parameters
    ----------
    Y : array-like of shape (n, q)
        Grades.
    scores : array-like of shape (n, q)
    k : int
    mask : array-like of shape (n, q), optional
        True where a label is unknown.

    Returns
    -------
    float

    Examples
    --------
    >>> recall_at_k([[2, 1, 0]], [[1, 2, -1]], 1)
    0.5
    """
    grades, hits = _hits(Y, scores, k, mask)
    relevant = (grades > 0).sum(axis=1)
    return mean_or_nan(hits[relevant > 0] / relevant[relevant > 0])


@compiled
def _count_pairs(grades: np.ndarray, scores: np.ndarray, counts: np.ndarray) -> None:
    """For each row: concordant less discordant pairs, pairs of unequal grade, and pairs of unequal score."""
    for i in range(len(grades)):
        known = grades[i] >= 0
        g, s = grades[i][known], scores[i][known]
        agreement = graded = scored = 0.0
        for a in range(len(g)):
            for b in range(a):
                by_grade, by_score = np.sign(g[a] - g[b]), np.sign(s[a] - s[b])
                agreement, graded, scored = agreement + by_grade * by_score, graded + by_grade**2, scored + by_score**2
        counts[i, 0], counts[i, 1], counts[i, 2] = agreement, graded, scored


def kendall_tau(Y: GradesLike, scores: ArrayLike, *, mask: ArrayLike | None = None) -> float:
    """Kendall's tau-b between a row's grades and scores, over all labels, averaged over rows.

    Rows whose grades are all equal are skipped. A row whose scores are all equal counts as 0.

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

    Examples
    --------
    >>> round(kendall_tau([[2, 1, 0]], [[1, 2, -1]]), 3)
    0.333
    """
    grades, scores = checked(Y, scores, mask)
    _count_pairs(grades, scores, counts := np.empty((len(grades), 3)))
    agreement, graded, scored = counts[counts[:, 1] > 0].T
    return mean_or_nan(agreement / np.sqrt(graded * np.maximum(scored, 1)))


def f1(Y: GradesLike, scores: ArrayLike, average: str = "micro", *, mask: ArrayLike | None = None) -> float:
    """2·hits/(relevant + predicted), over all cells ("micro"), or averaged over labels ("macro") or rows ("samples").

    A label or row with nothing relevant and nothing predicted counts as 0, as in scikit-learn.

    Parameters
    ----------
    Y : array-like of shape (n, q)
        Grades.
    scores : array-like of shape (n, q)
    average : str
    mask : array-like of shape (n, q), optional
        True where a label is unknown.

    Returns
    -------
    float

    Examples
    --------
    >>> f1([[2, 1, 0]], [[1, 2, -1]])
    1.0
    """
    grades, scores = checked(Y, scores, mask)
    axes = {"micro": None, "macro": 0, "samples": 1}
    axis, relevant, predicted = axes[check_choice("average", average, axes)], grades > 0, (scores > 0) & (grades >= 0)
    shares = 2 * (relevant & predicted).sum(axis) / np.maximum(relevant.sum(axis) + predicted.sum(axis), 1)
    return mean_or_nan(np.asarray(shares)[(grades >= 0).any(axis)])


def _label_sets(Y: GradesLike, scores: ArrayLike, mask: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """Relevant and predicted labels among the known ones, in the rows that have any known."""
    grades, scores = checked(Y, scores, mask)
    rows = (grades >= 0).any(axis=1)
    return (grades > 0)[rows], ((scores > 0) & (grades >= 0))[rows]


def jaccard(Y: GradesLike, scores: ArrayLike, *, mask: ArrayLike | None = None) -> float:
    """The mean of |relevant ∩ predicted| / |relevant ∪ predicted|. A row with neither counts as 1.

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

    Examples
    --------
    >>> jaccard([[2, 0, 0]], [[1, 2, -1]])
    0.5
    """
    relevant, predicted = _label_sets(Y, scores, mask)
    either = (relevant | predicted).sum(axis=1)
    return mean_or_nan(np.where(either, (relevant & predicted).sum(axis=1) / np.maximum(either, 1), 1))


def subset_accuracy(Y: GradesLike, scores: ArrayLike, *, mask: ArrayLike | None = None) -> float:
    """The share of rows whose predicted labels are exactly the relevant ones.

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

    Examples
    --------
    >>> subset_accuracy([[2, 1, 0]], [[1, 2, -1]])
    1.0
    """
    relevant, predicted = _label_sets(Y, scores, mask)
    return mean_or_nan((relevant == predicted).all(axis=1))
