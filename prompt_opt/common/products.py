"""Products of a dense or CSR matrix with a dense one. The CSR loops vectorise, where scipy's do not."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.utils import gen_batches

from prompt_opt.common.compiling import compiled
from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.types import Matrix

LARGE_PRODUCT = 10_000_000  # multiply-adds


@compiled
def _gather(starts: np.ndarray, columns: np.ndarray, values: np.ndarray, W: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(starts) - 1):
        for entry in range(starts[i], starts[i + 1]):
            value = values[entry]
            feature = np.uint64(columns[entry])
            for k in range(W.shape[1]):
                out[i, k] += value * W[feature, k]


@compiled
def _gather_four(starts: np.ndarray, columns: np.ndarray, values: np.ndarray, W: np.ndarray, out: np.ndarray) -> None:
    """`_gather` for a flattened W of four columns, whose sums stay in registers."""
    for i in range(len(starts) - 1):
        a = b = c = d = 0.0
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            value = values[entry]
            at = 4 * np.int64(np.uint32(columns[entry]))
            a = a + value * W[at]
            b = b + value * W[at + 1]
            c = c + value * W[at + 2]
            d = d + value * W[at + 3]
        out[i, 0] = a
        out[i, 1] = b
        out[i, 2] = c
        out[i, 3] = d


@compiled
def _scatter(starts: np.ndarray, columns: np.ndarray, values: np.ndarray, G: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(starts) - 1):
        for entry in range(starts[i], starts[i + 1]):
            value = values[entry]
            feature = np.uint64(columns[entry])
            for k in range(G.shape[1]):
                out[feature, k] += value * G[i, k]


def _is_wide(X: sparse.csr_matrix, W: np.ndarray) -> bool:
    """Whether X W is enough work to pay for copying W in strips, and for compiling their loop."""
    is_large = W.shape[1] >= 128 or (X.format == "csr" and X.size * W.shape[1] >= LARGE_PRODUCT)
    return is_large and X.size >= 3 * len(W) and X.dtype == W.dtype


def add_product(X: Matrix, W: np.ndarray, out: np.ndarray) -> None:
    """out += X W. X may also be the transpose of a CSR matrix."""
    _check_inner(X.shape[1], W)
    if out.shape != (X.shape[0], W.shape[1]):
        raise ValueError(f"This product has shape {(X.shape[0], W.shape[1])}, not {out.shape}.")
    if not is_sparse(X):
        out += X @ W
    elif _is_wide(X, W):
        from prompt_opt.common.wide_products import add_wide_product  # it loads numba

        add_wide_product(X.tocsr(), W, out)
    else:
        (_gather if X.format == "csr" else _scatter)(X.indptr, X.indices, X.data, W, out)


def _check_inner(length: int, factor: np.ndarray) -> None:
    """The compiled loops check no bounds."""
    if factor.ndim != 2 or len(factor) != length:
        raise ValueError(f"This product needs a matrix of {length} rows, got shape {factor.shape}.")


def product(X: Matrix, W: np.ndarray) -> np.ndarray:
    """X W."""
    _check_inner(X.shape[1], W)
    if not is_sparse(X):
        return X @ W
    if W.shape[1] < 16:
        out = np.empty((X.shape[0], W.shape[1] + 3))
        for k in range(0, W.shape[1], 4):
            four = np.zeros((len(W), 4))
            four[:, : W.shape[1] - k] = W[:, k : k + 4]
            _gather_four(X.indptr, X.indices, X.data, four.ravel(), out[:, k : k + 4])
        return out[:, : W.shape[1]].copy()
    out = np.zeros((X.shape[0], W.shape[1]), np.result_type(X.dtype, W, np.float32))
    add_product(X, np.ascontiguousarray(W), out)
    return out


def transposed_product(X: Matrix, G: np.ndarray) -> np.ndarray:
    """Xᵀ G."""
    _check_inner(X.shape[0], G)
    if not is_sparse(X):
        return np.ascontiguousarray((G.T @ X).T)  # BLAS is faster this way round
    out = np.zeros((X.shape[1], G.shape[1]), np.result_type(X.dtype, G, np.float32))
    add_product(X.T, np.ascontiguousarray(G), out)
    return out


def row_slice(X: Matrix, span: slice) -> Matrix:
    """X[span], with no copy when the span is all of X."""
    return X if span.indices(X.shape[0])[:2] == (0, X.shape[0]) else X[span]


def gram(X: Matrix) -> np.ndarray:
    """X Xᵀ as an array, for X dense or sparse in either orientation."""
    if not is_sparse(X):
        return X @ X.T
    X = X.tocsr()
    if X.nnz <= 0.01 * np.prod(X.shape):
        return (X @ X.T).toarray()
    batches = gen_batches(X.shape[0], max(1, min(128, 4_000_000 // X.shape[1])))
    return np.hstack([product(X, X[batch].toarray().T) for batch in batches])


class Csr(NamedTuple):
    """A sparse matrix as compiled loops take it. Unsigned indices spare them a check for negative ones."""

    start: np.ndarray
    column: np.ndarray
    value: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csr_matrix, dtype: DTypeLike = np.float64) -> "Csr":
        index = np.require(matrix.indices, np.int32, ["C", "W"]).view(np.uint32)
        return cls(matrix.indptr.astype(np.uint64), index, np.require(matrix.data, dtype, ["C", "W"]))


@compiled
def add_rows(X: Csr, coefficients: Csr, first: int, sign: float, weights: np.ndarray) -> None:
    """Add sign · (row first + k of the coefficients) · X to row k of the weights."""
    for k in range(len(weights)):
        for cell in range(coefficients.start[first + k], coefficients.start[first + k + 1]):
            i = coefficients.column[cell]
            coefficient = sign * coefficients.value[cell]
            for entry in range(X.start[i], X.start[i + 1]):
                weights[k, X.column[entry]] += coefficient * X.value[entry]
