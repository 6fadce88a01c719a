"""Measures from retrieval and classification, so that a method is not judged by the PRO loss alone.

Tied scores share the places that they span, which gives the mean over all ways to break the ties.
"""

from functools import partial

import numpy as np
import pandas as pd

from prompt_opt.common.checks import check_choice, check_count
from prompt_opt.common.compiling import compiled
from prompt_opt.common.frames import column_names, columns_named
from prompt_opt.common.types import ArrayLike
from prompt_opt.metrics.blocks import by_row, label_counts, mean_or_nan, places, row_mean, set_counts
from prompt_opt.metrics.standard import top_errors
from prompt_opt.targets import Grades, GradesLike


def _worth(grades: np.ndarray, values: np.ndarray, by_place: np.ndarray, gains: np.ndarray | int = 1) -> np.ndarray:
    """For each row, the sum over its relevant labels of their gain times the worth of the place that they earn."""
    row, above, level, _ = places(grades, values)
    total = np.r_[0, np.cumsum(by_place)]
    return np.bincount(row, gains * (total[level] - total[above]) / (level - above), len(grades))


def _top(k: int, q: int) -> np.ndarray:
    return np.arange(q) < check_count("k", k)


def row_ndcg(grades: np.ndarray, scores: np.ndarray, k: int | None = None) -> np.ndarray:
    """The NDCG of each row that has a relevant label."""
    q = grades.shape[1]
    discounts = _top(q if k is None else k, q) / np.log2(np.arange(q) + 2)
    gains = grades[grades > 0]
    found = _worth(grades, scores, discounts, gains)
    best = _worth(grades, grades, discounts, gains)
    return found[best > 0] / best[best > 0]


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

    return row_mean(partial(row_ndcg, k=k), Y, scores, mask)


def _hits(Y: GradesLike, scores: ArrayLike, k: int, mask: ArrayLike | None) -> np.ndarray:
    """Three rows: each instance's relevant labels among its top k, its known labels, and its relevant ones."""

    def counts(grades: np.ndarray, scores: np.ndarray) -> np.ndarray:
        hits = _worth(grades, scores, _top(k, grades.shape[1]))
        return np.column_stack([hits, (grades >= 0).sum(axis=1), (grades > 0).sum(axis=1)])

    return by_row(counts, Y, scores, mask).T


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
    hits, known, _ = _hits(Y, scores, k, mask)
    return mean_or_nan(hits[known > 0] / np.minimum(known[known > 0], k))


def label_propensities(Y: GradesLike, a: float = 0.55, b: float = 1.5) -> np.ndarray | pd.Series:
    """Each label's chance of being recorded where it is relevant, by the model of Jain, Prabhu and Varma (2016).

    A label in m of n training rows has 1/(1 + C·(m + b)^−a), where C = (log n − 1)·(b + 1)^a.

    Parameters
    ----------
    Y : array-like of shape (n, q)
        The training grades.
    a, b : float
        The defaults are those that are used for most data sets.

    Returns
    -------
    ndarray of shape (q,)

    Examples
    --------
    >>> label_propensities([[1, 1]] + [[1, 0]] * 99).round(2).tolist()
    [0.68, 0.22]
    """
    grades = Grades.of(Y)
    counts = (grades.as_csr() > 0).getnnz(axis=0)
    chances = 1 / (1 + max(np.log(len(grades)) - 1, 0) * (b + 1) ** a * (counts + b) ** -a)
    return pd.Series(chances, grades.label_names) if grades.label_names else chances


def propensity_scored_precision_at_k(
    Y: GradesLike, scores: ArrayLike, k: int, propensities: ArrayLike, *, mask: ArrayLike | None = None
) -> float:
    """PSP@k: the sum of 1/propensity over the relevant labels in each row's top k, as a share of the most possible.

    Parameters
    ----------
    Y, scores, k, mask
        As in `precision_at_k`.
    propensities : array-like of shape (q,)
        From `label_propensities` of the training labels. A Series is matched with named labels by name.

    Returns
    -------
    float

    Examples
    --------
    >>> propensity_scored_precision_at_k([[1, 1, 0]], [[2, 1, 0]], 1, [0.8, 0.2, 0.5])
    0.25
    """
    names = getattr(Y, "label_names", None) or column_names(Y) or column_names(scores)
    if names and isinstance(propensities, pd.Series | dict):
        propensities = columns_named(pd.DataFrame([dict(propensities)]), names, "propensities").iloc[0]
    chances = np.asarray(propensities, dtype=np.float64)

    def sums(grades: np.ndarray, scores: np.ndarray) -> np.ndarray:
        if chances.shape != grades.shape[1:] or not ((chances > 0) & (chances <= 1)).all():
            raise ValueError(f"propensities must be {grades.shape[1]} numbers above 0 and at most 1.")
        worths = (grades > 0) / chances
        top = _top(k, grades.shape[1])
        return np.column_stack([_worth(grades, order, top, worths[grades > 0]) for order in (scores, worths)])

    found, best = by_row(sums, Y, scores, mask).sum(axis=0)
    return float(found / best) if best else float("nan")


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
    hits, _, relevant = _hits(Y, scores, k, mask)
    return mean_or_nan(hits[relevant > 0] / relevant[relevant > 0])


@compiled
def _count_pairs(grades: np.ndarray, scores: np.ndarray, rising: np.ndarray, counts: np.ndarray) -> None:
    """For each row: concordant less discordant pairs, pairs of unequal grade, and pairs of unequal score.

    `rising` has its known labels' scores in order, and then NaN.
    """
    for i in range(len(grades)):
        g = grades[i]
        s = scores[i]
        agreement = graded = scored = lower = 0
        for a in range(len(g)):
            if g[a] > 0:
                for b in range(len(g)):
                    agreement += (g[b] < g[a]) * (np.int64(s[b] < s[a]) - np.int64(s[b] > s[a]))
                    graded += g[b] < g[a]
            lower = a if a and rising[i, a] > rising[i, a - 1] else lower
            scored += 0 if np.isnan(rising[i, a]) else lower
        counts[i, 0] = agreement
        counts[i, 1] = graded
        counts[i, 2] = scored


def _taus(grades: np.ndarray, scores: np.ndarray) -> np.ndarray:
    rising = np.sort(np.where(grades >= 0, scores, np.nan), axis=1)
    _count_pairs(grades, scores, rising, counts := np.empty((len(grades), 3)))
    agreement, graded, scored = counts[counts[:, 1] > 0].T
    return agreement / np.sqrt(graded * np.maximum(scored, 1))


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
    return row_mean(_taus, Y, scores, mask)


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
    by_instance = check_choice("average", average, ("micro", "macro", "samples")) == "samples"
    counts = by_row(set_counts, Y, scores, mask) if by_instance else label_counts(Y, scores, mask)
    known, relevant, predicted, hits = (counts.sum(axis=0, keepdims=True) if average == "micro" else counts).T
    return mean_or_nan((2 * hits / np.maximum(relevant + predicted, 1))[known > 0])


def _overlaps(Y: GradesLike, scores: ArrayLike, mask: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """|relevant ∩ predicted| and |relevant ∪ predicted|, in the rows that have any known label."""
    known, relevant, predicted, hits = by_row(set_counts, Y, scores, mask).T
    return hits[known > 0], (relevant + predicted - hits)[known > 0]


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
    both, either = _overlaps(Y, scores, mask)
    return mean_or_nan(np.where(either, both / np.maximum(either, 1), 1))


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
    return mean_or_nan(np.equal(*_overlaps(Y, scores, mask)))


def best_first(Y: GradesLike, scores: ArrayLike, *, mask: ArrayLike | None = None) -> float:
    """How often the top label has the row's highest grade. Rows whose grades are all equal are skipped."""

    def shares(grades: np.ndarray, scores: np.ndarray) -> np.ndarray:
        highest = np.fmax.reduce(grades, axis=1, keepdims=True)
        counted = (grades < highest).any(axis=1)
        is_best = np.where(grades >= 0, grades == highest, np.nan)
        return 1 - top_errors(is_best[counted], scores[counted])

    return row_mean(shares, Y, scores, mask)
