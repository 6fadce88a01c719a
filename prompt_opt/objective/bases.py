"""Orthonormal bases for the weights, in which features are fewer or less correlated.

With W = QV and QᵀQ = I, ‖W‖ = ‖V‖ and XW = (XQ)V. So under ½‖w‖², the problem on the features XQ is the same problem,
provided that Q spans the rows of X. The intercepts, in a last row of the weights, take no part.
"""

import numpy as np
from scipy import linalg

from prompt_opt.common.matrices import dense, is_sparse
from prompt_opt.common.products import add_product, gram, product
from prompt_opt.common.types import Matrix
from prompt_opt.common.workers import interruptible
from prompt_opt.objective.design import Design
from prompt_opt.objective.shared_design import LARGEST_COPIED, InPlaceDesign
from prompt_opt.objective.spectrum import Spectrum

LARGEST_BASIS = 4000  # features or rows that are decomposed
FEW_FEATURES = 128  # that are decorrelated even if they are sparse
FEWEST_DENSE = 16  # columns of a sparse matrix that are worth a dense product of their own


class Basis:
    """The features' own axes. `groups` are the features in the basis, as matrices side by side."""

    def __init__(self, X: Matrix) -> None:
        self.groups = [X]

    def lift(self, V: np.ndarray) -> np.ndarray:
        """QV."""
        return V

    def project(self, W: np.ndarray) -> np.ndarray:
        """QᵀW."""
        return W


class PrincipalAxes(Basis):
    """The dense columns, such as an embedding, on their principal axes. The sparse ones come first, unchanged."""

    def __init__(self, X: Matrix, is_dense: np.ndarray) -> None:
        self.sparse_columns = np.flatnonzero(~is_dense)
        self.dense_columns = np.flatnonzero(is_dense)
        values = dense(X if is_dense.all() else X[:, self.dense_columns])
        if values.shape[0] < values.shape[1]:
            self.axes = Spectrum(values).axes
        else:
            centred = values - values.mean(axis=0)
            self.axes = np.linalg.eigh(centred.T @ centred)[1]
        self.groups = [values @ self.axes] if is_dense.all() else [X[:, self.sparse_columns], values @ self.axes]

    def lift(self, V: np.ndarray) -> np.ndarray:
        kept, rotated, intercepts = np.split(V, np.cumsum([len(self.sparse_columns), self.axes.shape[1]]))
        d = len(self.sparse_columns) + len(self.dense_columns)
        W = np.empty((d + len(intercepts), V.shape[1]), V.dtype)
        W[self.sparse_columns] = kept
        W[self.dense_columns] = self.axes.astype(V.dtype) @ rotated
        W[d:] = intercepts
        return W

    def project(self, W: np.ndarray) -> np.ndarray:
        d = len(self.sparse_columns) + len(self.dense_columns)
        return np.vstack([W[self.sparse_columns], self.axes.T.astype(W.dtype) @ W[self.dense_columns], W[d:]])


class RowSpace(Basis):
    """The span of the rows, by Cholesky's factor XXᵀ = LLᵀ, for far more features than rows.

    The features are L. With P the rows that the pivoting found independent, Q = X[P]ᵀ L[P]⁻ᵀ. Rows of text are nearly
    orthogonal, so L is nearly diagonal, which suits a diagonal preconditioner better than eigenvectors do.
    """

    def __init__(self, X: Matrix) -> None:
        factor, pivots, rank, _ = linalg.lapack.dpstrf(gram(X), lower=True, overwrite_a=True)
        factor = np.tril(factor[:, :rank])
        self.groups = [factor[np.argsort(pivots)]]
        self.triangle = factor[:rank]
        self.rows = X[pivots[:rank] - 1]

    def lift(self, V: np.ndarray) -> np.ndarray:
        rank, d = self.rows.shape
        by_row = linalg.solve_triangular(self.triangle, V[:rank], trans="T", lower=True, check_finite=False)
        W = np.zeros((d + len(V) - rank, V.shape[1]), V.dtype)
        add_product(self.rows.T.astype(V.dtype), np.ascontiguousarray(by_row, V.dtype), W[:d])
        W[d:] = V[rank:]
        return W

    def project(self, W: np.ndarray) -> np.ndarray:
        d = self.rows.shape[1]
        outputs = product(self.rows.astype(W.dtype), W[:d])
        V = linalg.solve_triangular(self.triangle, outputs, lower=True, check_finite=False)
        return np.vstack([V.astype(W.dtype), W[d:]])


def _step_work(stored: float, dense_cells: float, weights: float) -> float:
    """Roughly the nanoseconds of a gradient step for one label, from the features' sizes."""
    return 0.2 * stored + 0.06 * dense_cells + 20 * weights


def suitable_basis(design: Design) -> Basis | None:
    """The basis in which gradient steps cost least, or None for dense features that are too large to decompose."""
    if isinstance(design, InPlaceDesign):
        return None
    n = design.n_instances
    d = int(design.widths[0]) - design.fit_intercept
    X = design.common[:, :d]
    if design.derived or not d:  # a kernel's features are orthogonal already
        return Basis(X)
    if not is_sparse(X):
        if min(n, d) > LARGEST_BASIS or X.size > LARGEST_COPIED:
            return None
        is_dense = np.ones(d, bool)
        return PrincipalAxes(X, is_dense) if X.size * d < 1e9 else interruptible(lambda: PrincipalAxes(X, is_dense))
    counts = np.bincount(X.indices, minlength=d)
    is_dense = counts > n / 2
    if not FEWEST_DENSE <= is_dense.sum() <= min(LARGEST_BASIS, LARGEST_COPIED / n):
        is_dense[:] = False
    if d <= FEW_FEATURES and n * d <= LARGEST_COPIED / 10:
        is_dense[:] = True
    own = _step_work(counts[~is_dense].sum(), n * is_dense.sum(), d)
    factorising = 0.02 * n**3 + 0.3 * n * X.nnz
    in_row_space = _step_work(0, n * n, n) + factorising / (40 * len(design.widths))  # for a solve of 40 steps
    if n <= LARGEST_BASIS and in_row_space < own and design.outsized_column() is None:
        return interruptible(lambda: RowSpace(X))
    return PrincipalAxes(X, is_dense) if is_dense.any() else Basis(X)
