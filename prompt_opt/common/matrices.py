"""Dense and CSR matrices, treated alike."""

from typing import TypeGuard

import numpy as np
from scipy import sparse

from prompt_opt.common.types import Matrix

# Below this share of non-zeros, products are faster in CSR than in BLAS.
SPARSE_DENSITY = 0.2


def is_sparse(X: object) -> TypeGuard[sparse.csr_matrix]:
    """`scipy.sparse.issparse`, in a form that a type checker follows."""
    return sparse.issparse(X)


def compact(X: Matrix) -> Matrix:
    """Return X in float64, as canonical CSR if it is sparse or mostly zeros."""
    if not is_sparse(X):
        X = np.ascontiguousarray(X, dtype=np.float64)
        nonzero = X != 0
        if np.count_nonzero(nonzero) >= SPARSE_DENSITY * X.size:
            return X
        # Several times faster than scipy's route through COO.
        flat = np.flatnonzero(nonzero)
        starts = np.searchsorted(flat, np.arange(X.shape[0] + 1) * X.shape[1])
        return sparse.csr_matrix((X.ravel()[flat], flat % X.shape[1], starts), shape=X.shape)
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
    return np.bincount(X.indices, X.data**2, X.shape[1]) if is_sparse(X) else np.einsum("ij,ij->j", X, X)
