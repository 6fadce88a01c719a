"""Rows with the same features, which no fold or split may divide.

A model that is tested on a copy of a training row is rewarded for remembering it, so validation would choose too large
a lam and too sure a calibration.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import entr

from prompt_opt.common.matrices import row_digests
from prompt_opt.common.types import Matrix

SAMPLE_CELLS = 100_000  # stored values from which the entropy of a row is estimated
BY_CHANCE = 0.05  # the chance repeats of a typical row, past which repeats are a property of the features


def _entropy(X: Matrix) -> float:
    """The sum of the columns' entropies, so that exp(−entropy) is about the probability of a typical row."""
    cells = sparse.coo_matrix(X)
    cells.eliminate_zeros()
    n, d = cells.shape
    _, counts = np.unique(cells.col + 1j * cells.data, return_counts=True)  # of each value in each column
    zeros = n - np.bincount(cells.col, minlength=d)
    return float(entr(counts / n).sum() + entr(zeros / n).sum())


def repeat_by_chance(distinct: Matrix, n_rows: int) -> bool:
    """Whether features with these different rows take so few values that new rows will repeat the training ones.

    That is so for a category or two. Holding out all the rows of a value would then hide what can be learned of it.
    """
    return _entropy(distinct) < np.log(n_rows / BY_CHANCE)


def copy_digests(X: Matrix, rows: np.ndarray, n_rows: int) -> np.ndarray | None:
    """A number for each of these rows, which its copies share. It is None if `n_rows` such rows repeat by chance."""
    digests = row_digests(X, rows)
    first = np.sort(np.unique(digests, return_index=True)[1])
    step = max(1, len(first) * (X.size // X.shape[0]) // SAMPLE_CELLS)
    return None if repeat_by_chance(X[rows[first[::step]]], n_rows) else digests


def joined_by_copies(X: Matrix, rows: np.ndarray, groups: np.ndarray | None, n_parts: int) -> np.ndarray:
    """The groups of these rows, joined so that copies of a row share one. With no groups, each row starts alone.

    Copies that would fill more than one of `n_parts` equal parts, as of an empty text, are left to be divided.
    """
    n = len(rows)
    alone = np.arange(n) if groups is None else groups
    digests = copy_digests(X, rows, n) if n > 1 else None
    if digests is None:
        return alone
    _, first, kind, sizes = np.unique(digests, return_index=True, return_inverse=True, return_counts=True)
    joined = np.where(sizes[kind] * n_parts > n, np.arange(n), first[kind])
    if groups is not None:
        # A graph of the groups, with an edge from each row's group to that of its first copy.
        edges = sparse.coo_matrix((np.ones(n), (groups, groups[joined])), (groups.max() + 1,) * 2)
        joined = connected_components(edges, directed=False)[1][groups]
    largest_allowed = max(n / n_parts, np.bincount(alone).max())
    if np.bincount(joined).max() > largest_allowed or len(np.unique(joined)) < n_parts:
        return alone
    return joined
