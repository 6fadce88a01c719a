"""The features of LIFT-IG and LIFT-MLF (section 4.4.2). Use them as `LIFT(features=...)`."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import xlogy
from sklearn.metrics import pairwise_distances
from sklearn.utils import gen_batches

from lift.blocks import BlockTransformer
from lift.features import check_ratio, cluster_count
from prompt_opt.common.checks import check_count
from prompt_opt.common.matrices import dense, is_sparse, near_origin
from prompt_opt.common.types import Matrix, Seed


def _entropy_sum(positives: Any, size: Any) -> Any:
    """size · the entropy of a split into `positives` and the rest."""
    return xlogy(size, size) - xlogy(positives, positives) - xlogy(size - positives, size - positives)


def information_gain(X: Matrix, y: np.ndarray) -> np.ndarray:
    """H(y) − H(y | x ≤ t) in nats, for each column's best threshold t."""
    n, d = X.shape
    total = y.sum()
    entries = sparse.coo_matrix(X)
    # A column's zeros are sorted as one entry that weighs as much as all of them.
    column = np.r_[entries.col, np.arange(d)]
    value = np.r_[entries.data, np.zeros(d)]
    weights = [
        np.r_[each, whole - np.bincount(entries.col, each, d)]
        for each, whole in ((np.ones(entries.nnz), n), (1.0 * y[entries.row], total))
    ]
    order = np.lexsort((value, column))
    column = column[order]
    value = value[order]
    cuts = np.flatnonzero((np.diff(value) > 0) & (np.diff(column) == 0))
    size = weights[0][order].cumsum()[cuts] - n * column[cuts].astype(np.float64)
    below = weights[1][order].cumsum()[cuts] - total * column[cuts].astype(np.float64)
    gain = _entropy_sum(total, n) - _entropy_sum(below, size) - _entropy_sum(total - below, n - size)
    best = np.zeros(d)
    np.maximum.at(best, column[cuts], gain / n)
    return best


class InformationGainFeatures(BlockTransformer):
    """Eq. 7: the 2mₖ original features of highest information gain for label k, with mₖ from Eq. 2.

    Parameters
    ----------
    ratio : float
        r of Eq. 2.
    random_state : int, optional
    append_original : bool
        Append X to each block.
    n_jobs : int, optional
        Labels learned at once. It never changes the result.

    Attributes
    ----------
    learned_ : list of ndarray
        Each label's columns, best first.

    Examples
    --------
    >>> features = InformationGainFeatures().fit([[0, 1], [1, 1], [8, 0], [9, 0]], [[1], [1], [0], [0]])
    >>> features.transform_blocks([[1, 1]])[0].shape
    (1, 2)
    """

    def __init__(
        self, ratio: float = 0.1, random_state: Seed = None, *, append_original: bool = False, n_jobs: int | None = None
    ) -> None:
        self.ratio = ratio
        self.random_state = random_state
        self.append_original = append_original
        self.n_jobs = n_jobs

    def check_parameters(self) -> None:
        check_ratio("ratio", self.ratio)

    def learn(self, X: Matrix, positives: np.ndarray, negatives: np.ndarray, seed: int) -> np.ndarray:
        count = 2 * cluster_count(self.ratio, len(positives), len(negatives))
        if count == 0:
            return np.empty(0, dtype=np.intp)
        rows = np.r_[positives, negatives]
        known = X[rows].tocsc() if is_sparse(X) else X[rows]
        y = np.arange(len(rows)) < len(positives)
        gains = [information_gain(known[:, batch], y) for batch in gen_batches(X.shape[1], 256)]
        return np.argsort(-np.concatenate(gains).round(12), kind="stable")[:count]

    def apply(self, X: Matrix, learned: np.ndarray, positives: np.ndarray | None = None) -> np.ndarray:
        return dense(X[:, learned])


def _to_centroid(X: Matrix, rows: Matrix, metric: str) -> np.ndarray:
    centroid = np.asarray(rows.mean(axis=0)).reshape(1, -1)
    return pairwise_distances(X, centroid, metric=metric)


class MetaLevelFeatures(BlockTransformer):
    """Eq. 8: the L2, L1 and cosine distances to label k's `n_neighbors` nearest positives under each,
    then the L2 and cosine distances to the positives' centroid.

    A training row is not its own neighbour. With too few positives, the farthest distance repeats.

    Parameters
    ----------
    n_neighbors : int
    random_state : int, optional
    append_original : bool
        Append X to each block.
    n_jobs : int, optional
        Labels learned at once. It never changes the result.

    Attributes
    ----------
    learned_ : list
        Each label's positive rows.

    Examples
    --------
    >>> features = MetaLevelFeatures(1).fit([[0, 1], [1, 1], [8, 0], [9, 0]], [[1], [1], [0], [0]])
    >>> features.transform_blocks([[1, 1]])[0].shape
    (1, 5)
    """

    def __init__(
        self,
        n_neighbors: int = 10,
        random_state: Seed = None,
        *,
        append_original: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.random_state = random_state
        self.append_original = append_original
        self.n_jobs = n_jobs

    def check_parameters(self) -> None:
        check_count("n_neighbors", self.n_neighbors)

    def learn(self, X: Matrix, positives: np.ndarray, negatives: np.ndarray, seed: int) -> Matrix:
        return X[positives]

    def _nearest(self, X: Matrix, learned: Matrix, metric: str, selves: np.ndarray) -> np.ndarray:
        distances = pairwise_distances(X, learned, metric=metric)
        has_self = selves >= 0
        distances[has_self, selves[has_self]] = np.inf
        available = learned.shape[0] - has_self[:, None]
        places = np.minimum(np.arange(self.n_neighbors), available - 1)
        return np.take_along_axis(np.sort(distances, axis=1), places, axis=1)

    def apply(self, X: Matrix, learned: Matrix, positives: np.ndarray | None = None) -> np.ndarray:
        if learned.shape[0] == 0:
            return np.empty((X.shape[0], 0))
        selves = np.full(X.shape[0], -1)
        if positives is not None and len(positives) > 1:
            selves[positives] = np.arange(len(positives))
        # The shift comes from the positives. One taken from their centroid alone would make a sparse X dense.
        operands = {"l2": near_origin(X, learned), "l1": (X, learned), "cosine": (X, learned)}
        batches = list(gen_batches(X.shape[0], 2048))
        nearest = [
            np.vstack([self._nearest(rows[batch], reference, metric, selves[batch]) for batch in batches])
            for metric, (rows, reference) in operands.items()
        ]
        return np.hstack(nearest + [_to_centroid(*operands[metric], metric) for metric in ("l2", "cosine")])
