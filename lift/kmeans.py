"""k-means for many small runs on dense or CSR rows.

It is scikit-learn's algorithm (greedy k-means++, then Lloyd), with no set-up per run. It keeps each row's inner
product with each cluster's sum, and updates those only through the features in which a sum has changed.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from prompt_opt.common.compiling import compiled
from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.products import product
from prompt_opt.common.types import Matrix

MAX_ITER = 300
AddInner = Callable[[np.ndarray, np.ndarray, np.ndarray], None]  # (vectors, to, inner): inner[to] += vectors Xᵀ


@compiled
def _add_squares(starts: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(sums)):
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            sums[i] += values[entry] ** 2


def squared_norms(X: Matrix) -> np.ndarray:
    """‖x‖² for each row."""
    if not is_sparse(X):
        return np.einsum("ij,ij->i", X, X)
    norms = np.zeros(X.shape[0])
    _add_squares(X.indptr, X.data, norms)
    return norms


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
        source = X[rows[j]]
        target = sums[to[j]]
        for feature in range(len(source)):
            target[feature] += source[feature]


def _group_sums(X: Matrix, rows: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count, X.shape[1]))
    if is_sparse(X):
        _add_sparse_rows(X.indptr, X.indices, X.data, rows, group, sums)
    else:
        _add_dense_rows(X, rows, group, sums)
    return sums


def group_means(X: Matrix, rows: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The mean of X[rows] in each group, for groups numbered from 0 with none empty."""
    sizes = np.bincount(group)
    return _group_sums(X, rows, group, len(sizes)) / sizes[:, None]


@compiled
def _add_through_columns(
    starts: np.ndarray, rows: np.ndarray, values: np.ndarray, vectors: np.ndarray, to: np.ndarray, inner: np.ndarray
) -> None:
    for j in range(len(to)):
        target = inner[to[j]]
        for feature in range(vectors.shape[1]):
            factor = vectors[j, feature]
            if factor != 0:
                for entry in range(np.uint64(starts[feature]), np.uint64(starts[feature + 1])):
                    target[np.uint32(rows[entry])] += factor * values[entry]


def _add_through_rows(X: np.ndarray, vectors: np.ndarray, to: np.ndarray, inner: np.ndarray) -> None:
    inner[to] += vectors @ X.T


def _inner_adder(X: Matrix) -> AddInner:
    if not is_sparse(X):
        return partial(_add_through_rows, X)
    columns = X.tocsc()
    return partial(_add_through_columns, columns.indptr, columns.indices, columns.data)


@compiled
def _best_candidate(inner: np.ndarray, candidates: np.ndarray, norms: np.ndarray, nearest: np.ndarray) -> int:
    """The candidate that leaves the least total of `nearest`, the squared distances to a centre; these are updated."""
    best = 0
    least = np.inf
    for j in range(len(candidates)):
        total = 0.0
        own = norms[candidates[j]]
        for i in range(len(norms)):
            distance = norms[i] + own - 2 * inner[j, i]
            total += distance if distance < nearest[i] else nearest[i]
        if total < least:
            best = j
            least = total
    for i in range(len(norms)):
        nearest[i] = min(max(norms[i] + norms[candidates[best]] - 2 * inner[best, i], 0), nearest[i])
    return best


def _seed_centres(
    X: Matrix, add_inner: AddInner, norms: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Rows chosen as centres, and their inner products with every row."""
    centres = np.empty((count, X.shape[1]))
    inner = np.empty((count, len(norms)))
    nearest = np.full(len(norms), np.inf)
    trials = rng.integers(len(norms), size=1)
    for j in range(count):
        places = np.arange(len(trials))
        with_candidates = np.zeros((len(trials), len(norms)))
        candidates = _group_sums(X, trials, places, len(trials))
        add_inner(candidates, places, with_candidates)
        best = _best_candidate(with_candidates, trials, norms, nearest)
        centres[j] = candidates[best]
        inner[j] = with_candidates[best]
        reach = nearest.cumsum()
        trials = np.searchsorted(reach, rng.random(2 + int(np.log(count))) * reach[-1])
    return centres, inner


@compiled
def _reassign(
    inner: np.ndarray, sums: np.ndarray, sizes: np.ndarray, norms: np.ndarray, cluster: np.ndarray
) -> np.ndarray:
    """Move each row to its nearest centre, and return which clusters gained or lost a row."""
    least = np.full(len(norms), np.inf)
    nearest = np.zeros(len(norms), np.int64)
    squares = np.zeros(len(sums))
    changed = np.zeros(len(sums), np.bool_)
    for j in range(len(sums)):
        square = 0.0
        factor = 2 / sizes[j]
        for feature in range(sums.shape[1]):
            square += sums[j, feature] ** 2
        squares[j] = square = square / sizes[j] ** 2
        for i in range(len(norms)):
            distance = square - factor * inner[j, i]
            closer = distance < least[i]
            nearest[i] = j if closer else nearest[i]
            least[i] = distance if closer else least[i]
    for i in range(len(norms)):
        j = cluster[i]
        # A gain within rounding would send duplicate rows back and forth between equal centres.
        if j != nearest[i] and squares[j] - 2 / sizes[j] * inner[j, i] - least[i] > 1e-13 * norms[i]:
            changed[j] = changed[nearest[i]] = True
            cluster[i] = nearest[i]
    return changed


def kmeans(X: Matrix, count: int, seed: int) -> np.ndarray:
    """Return `count` centres. With fewer distinct rows than that, some centres repeat."""
    cluster = np.zeros(X.shape[0], dtype=np.intp)
    if count == 1:
        return group_means(X, np.arange(X.shape[0]), cluster)
    norms = squared_norms(X)
    add_inner = _inner_adder(X)
    sizes = np.ones(count)
    sums, inner = _seed_centres(X, add_inner, norms, count, np.random.default_rng(seed))
    _reassign(inner, sums, sizes, norms, cluster)
    stale = np.ones(count, dtype=bool)
    for _ in range(MAX_ITER):
        members = np.bincount(cluster, minlength=count)
        stale &= members > 0  # an emptied cluster keeps its centre
        moved = np.flatnonzero(stale)
        rows = np.flatnonzero(stale[cluster])
        new = _group_sums(X, rows, (stale.cumsum() - 1)[cluster[rows]], len(moved))
        add_inner(new - sums[moved], moved, inner)
        sums[moved] = new
        sizes[moved] = members[moved]
        stale = _reassign(inner, sums, sizes, norms, cluster)
        if not stale.any():
            break
    return sums / sizes[:, None]
