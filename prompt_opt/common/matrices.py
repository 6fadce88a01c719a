"""Dense and CSR matrices, treated alike."""

import hashlib
import math
import mmap
from collections.abc import Sized
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from prompt_opt.common.types import Matrix

# Below this share of non-zeros, products are faster in CSR than in BLAS.
SPARSE_DENSITY = 0.2
LARGE_ARRAY = 10_000_000  # cells, from which an array is not copied or made whole without need


def is_sparse(X: object) -> TypeGuard[sparse.csr_matrix]:
    """`scipy.sparse.issparse`, in a form that a type checker follows."""
    return type(X) is not np.ndarray and sparse.issparse(X)  # the first test is far quicker


def row_count(table: Any) -> int:
    """Of a matrix, a table or a sequence of rows."""
    if getattr(table, "shape", None):
        return table.shape[0]
    return len(table if isinstance(table, Sized) else np.atleast_1d(np.asarray(table)))


def is_large(X: object) -> bool:
    """Whether this is a dense matrix of `LARGE_ARRAY` cells or more."""
    return not is_sparse(X) and math.prod(getattr(X, "shape", ())) >= LARGE_ARRAY


def is_mapped(X: object) -> bool:
    """Whether an array is a view of a file."""
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)


def float_types(X: object) -> list[DTypeLike]:
    """The `dtype` for scikit-learn's checks under which a large array of real numbers is left as it is."""
    own = getattr(X, "dtype", np.dtype(np.float32))
    return [np.float64, own] if is_large(X) and own.kind in "biuf" else [np.float64]


def as_sparse(X: np.ndarray) -> sparse.csr_matrix:
    """Several times faster than scipy's route through COO."""
    flat = np.flatnonzero(X != 0)
    starts = np.searchsorted(flat, np.arange(X.shape[0] + 1) * X.shape[1])
    return sparse.csr_matrix((X.ravel()[flat], flat % X.shape[1], starts), shape=X.shape)


def compact(X: Matrix) -> Matrix:
    """Return X in float64, as canonical CSR if it is sparse or mostly zeros."""
    if not is_sparse(X):
        X = np.ascontiguousarray(X, dtype=np.float64)
        return X if np.count_nonzero(X != 0) >= SPARSE_DENSITY * X.size else as_sparse(X)
    if isinstance(X, sparse.csr_matrix) and X.dtype == np.float64 and X.has_canonical_format:
        return X
    X = sparse.csr_matrix(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    return X


def dense(X: Matrix) -> np.ndarray:
    """Return X as an array."""
    return X.toarray() if is_sparse(X) else X


def side_by_side(*parts: Matrix) -> Matrix:
    """Join columns, staying sparse if any part is."""
    if any(is_sparse(part) for part in parts):
        return sparse.hstack([sparse.csr_matrix(part) for part in parts], format="csr")
    return np.hstack(parts)


def padded(width: int, lanes: int) -> int:
    """Round a row up to whole vector registers."""
    return -(-width // lanes) * lanes


def row_nonzeros(block: Matrix) -> np.ndarray:
    """The count of non-zero features in each instance."""
    return np.diff(block.indptr) if is_sparse(block) else np.count_nonzero(block, axis=1)


def squared_column_norms(X: Matrix) -> np.ndarray:
    """‖X[:, j]‖² for each column."""
    if is_sparse(X):
        return np.bincount(X.indices, X.data**2, X.shape[1])
    return np.einsum("ij,ij->j", X, X, dtype=np.float64)


def canonical(X: Matrix) -> Matrix:
    """A CSR matrix with no repeated entries and the narrowest indices, as many library routines assume."""
    if not is_sparse(X) or (X.has_canonical_format and (X.indices.dtype == np.int32 or X.nnz >= 2**31)):
        return X
    X = sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape, copy=True)  # this narrows the indices
    X.sum_duplicates()
    return X


def large_offsets(X: Matrix) -> np.ndarray:
    """For each column, the constant to subtract before distances are computed. It is 0 for most columns.

    ‖x‖² − 2x·z + ‖z‖² loses the distance to rounding if a column, such as Unix time, lies far from 0 beside the
    range of the data. Such a column has no zeros, so sparse data stays sparse without its offset.
    """
    first, last = dense(X[[0, -1]])
    if np.abs(first).max() <= 1000 * np.abs(first - last).max():  # the usual case, seen without a pass over X
        return np.zeros(X.shape[1])
    widest = np.max(dense(X.max(axis=0)) - dense(X.min(axis=0)))
    return np.where(np.abs(first) > 1000 * widest, first, 0.0)


def shifted(X: Matrix, offsets: np.ndarray) -> Matrix:
    """X less a constant in each column."""
    if not offsets.any():
        return X
    if not is_sparse(X):
        return X - offsets
    return compact(X - sparse.csr_matrix(np.ones((X.shape[0], 1))) @ sparse.csr_matrix(offsets))


def near_origin(X: Matrix, reference: Matrix) -> tuple[Matrix, Matrix]:
    """Both matrices less the reference's `large_offsets`, which changes no distance between their rows."""
    offsets = large_offsets(reference)
    return shifted(X, offsets), shifted(reference, offsets)


def row_digests(X: Matrix, rows: np.ndarray) -> np.ndarray:
    """64 bits for each of these rows, which equal rows share, in any process."""

    def content(row: int) -> bytes:
        if not is_sparse(X):
            return (X[row] + 0.0).tobytes()  # the sum turns −0 into 0
        span = slice(X.indptr[row], X.indptr[row + 1])
        stored = X.data[span] != 0
        return X.indices[span][stored].astype(np.int64).tobytes() + X.data[span][stored].tobytes()

    return np.frombuffer(b"".join(hashlib.sha1(content(row)).digest()[:8] for row in rows.tolist()), np.uint64)


def distinct_rows(X: Matrix, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The place of each different row's first occurrence, and the total weight of its copies."""
    _, first, kind = np.unique(row_digests(X, np.arange(X.shape[0])), return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.bincount(kind, weights)[order]


def squared_row_norms(X: Matrix) -> np.ndarray:
    """‖x‖² for each row."""
    return np.ravel(X.power(2).sum(axis=1)) if is_sparse(X) else np.einsum("ij,ij->i", X, X, dtype=np.float64)
