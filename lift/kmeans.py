"""k-means for many small runs on dense or CSR rows.

It is scikit-learn's algorithm (greedy k-means++, then Lloyd), with vectorised sparse products, no set-up
per run, and distances recomputed only for centres that moved.
"""

import numpy as np
from scipy import sparse

from prompt_opt.common.compiling import compiled
from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.products import product
from prompt_opt.common.types import Matrix

MAX_ITER = 300


def squared_norms(X: Matrix) -> np.ndarray:
    """‖x‖² for each row."""
    if not is_sparse(X):
        return np.einsum("ij,ij->i", X, X)
    return sparse.csr_matrix((X.data**2, X.indices, X.indptr), X.shape) @ np.ones(X.shape[1])


def squared_distances(X: Matrix, norms: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """‖x − c‖² for each row and centre, given `norms` = ‖x‖²."""
    distances = product(X, -2 * centres.T)
    distances += norms[:, None]
    distances += squared_norms(centres)
    return np.maximum(distances, 0, out=distances)


@compiled
def _add_sparse_rows(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, rows: np.ndarray, to: np.ndarray, sums: np.ndarray
) -> None:
    for j in range(len(rows)):
        target = sums[to[j]]
        for entry in range(np.uint64(starts[rows[j]]), np.uint64(starts[rows[j] + 1])):
            target[np.uint32(columns[entry])] += values[entry]


@compiled
def _add_dense_rows(X: np.ndarray, rows: np.ndarray, to: np.ndarray, sums: np.ndarray) -> None:
    for j in range(len(rows)):
        source, target = X[rows[j]], sums[to[j]]
        for feature in range(len(source)):
            target[feature] += source[feature]


def group_means(X: Matrix, rows: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The mean of X[rows] in each group, for groups numbered from 0 with none empty."""
    sizes = np.bincount(group)
    sums = np.zeros((len(sizes), X.shape[1]))
    if is_sparse(X):
        _add_sparse_rows(X.indptr, X.indices, X.data, rows, group, sums)
    else:
        _add_dense_rows(X, rows, group, sums)
    return sums / sizes[:, None]


def _seed_centres(X: Matrix, norms: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    centres, distances = np.empty((count, X.shape[1])), np.empty((X.shape[0], count))
    nearest, trials = np.full(X.shape[0], np.inf), rng.integers(X.shape[0], size=1)
    for j in range(count):
        candidates = group_means(X, trials, np.arange(len(trials)))
        to_candidates = squared_distances(X, norms, candidates).T.copy()
        best = np.minimum(to_candidates, nearest).sum(axis=1).argmin()
        centres[j], distances[:, j] = candidates[best], to_candidates[best]
        nearest = np.minimum(nearest, to_candidates[best])
        reach = nearest.cumsum()
        trials = np.searchsorted(reach, rng.random(2 + int(np.log(count))) * reach[-1])
    return centres, distances


def kmeans(X: Matrix, count: int, seed: int) -> np.ndarray:
    """Return `count` centres. With fewer distinct rows than that, some centres repeat."""
    if count == 1:
        return group_means(X, np.arange(X.shape[0]), np.zeros(X.shape[0], dtype=np.intp))
    norms = squared_norms(X)
    centres, distances = _seed_centres(X, norms, count, np.random.default_rng(seed))
    cluster, stale = distances.argmin(axis=1), np.ones(count, dtype=bool)
    for _ in range(MAX_ITER):
        rows = np.flatnonzero(stale[cluster])
        moved, group = np.unique(cluster[rows], return_inverse=True)
        centres[moved] = group_means(X, rows, group)
        distances[:, moved] = squared_distances(X, norms, centres[moved])
        nearest = distances.argmin(axis=1)
        rows = np.flatnonzero(nearest != cluster)
        # A gain within rounding would send duplicate rows back and forth between equal centres.
        rows = rows[distances[rows, cluster[rows]] - distances[rows, nearest[rows]] > 1e-13 * norms[rows]]
        if not rows.size:
            break
        stale[:] = False
        stale[cluster[rows]] = stale[nearest[rows]] = True
        cluster[rows] = nearest[rows]
    return centres
