"""The linear SVM, min ½‖w‖² + C Σ max(0, 1 − y(w·x + b)), fitted to several subsets of rows at once.

Calibration needs one fit per fold and one on all rows. Both routes here share their costly part among
these: ADMM shares one eigendecomposition, and LIBSVM one Gram matrix.
"""

import numpy as np
from sklearn.svm import SVC

from prompt_opt.common.compiling import compiled
from prompt_opt.common.matrices import dense, is_sparse
from prompt_opt.common.products import gram
from prompt_opt.common.types import Matrix

MAX_ITER = 20_000
LARGEST_GRAM = 8000  # rows; half a gigabyte


@compiled
def _proximal_step(
    outputs: np.ndarray, split: np.ndarray, alpha: np.ndarray, caps: np.ndarray, penalty: float, relaxation: float
) -> None:
    """Update the margins z and their multipliers, and overwrite `outputs` with the ridge target z + α/ρ."""
    inverse = outputs.dtype.type(1 / penalty)
    one, zero = outputs.dtype.type(1), outputs.dtype.type(0)
    rho, relax = outputs.dtype.type(penalty), outputs.dtype.type(relaxation)
    for j in range(len(outputs)):
        free = split[j] + relax * (outputs[j] - split[j]) - alpha[j] * inverse
        multiplier = min(max(rho * (one - free), zero), caps[j])
        alpha[j], split[j] = multiplier, free + multiplier * inverse
        outputs[j] = free + (multiplier + multiplier) * inverse


def _dual_values(alpha: np.ndarray, y: np.ndarray, basis: np.ndarray, eigenvalues: np.ndarray) -> np.ndarray:
    """Σα − ½‖Σ αyx‖², after the heavier class's α is scaled down so that Σ αy = 0."""
    positive, negative = alpha[:, y].sum(axis=1, keepdims=True), alpha[:, ~y].sum(axis=1, keepdims=True)
    level = np.minimum(positive, negative)
    balanced = alpha * np.where(y, level / (positive + 1e-30), level / (negative + 1e-30))
    return 2 * level[:, 0] - (balanced @ basis)[:, :-1] ** 2 @ eigenvalues / 2


def _by_admm(X: np.ndarray, y: np.ndarray, subsets: np.ndarray, C: float, tol: float) -> tuple[np.ndarray, np.ndarray]:
    mean, dtype = X.mean(axis=0), np.float32 if tol >= 1e-4 else np.float64
    X = X - mean
    eigenvalues, axes = np.linalg.eigh(X.T @ X)
    kept = eigenvalues > 1e-14 * eigenvalues.max()
    eigenvalues, to_weights = eigenvalues[kept], axes[:, kept] / np.sqrt(eigenvalues[kept])
    # Orthonormal columns, the last for the intercept, with each row signed so that outputs are margins.
    basis = np.column_stack([X @ to_weights, np.full(len(X), len(X) ** -0.5)]).astype(dtype)
    basis[~y] *= -1
    caps = (C * subsets).astype(dtype)
    outputs, split, alpha, earlier_split, earlier_alpha = np.zeros((5, *caps.shape), dtype)
    penalty, wait, due = 0.1 * C, 10.0, 10.0
    shrinkage = np.append(1 - 1 / (1 + penalty * eigenvalues), 1).astype(dtype)
    for n_iter in range(1, MAX_ITER + 1):
        _proximal_step(outputs.ravel(), split.ravel(), alpha.ravel(), caps.ravel(), penalty, 1.8)
        checking = n_iter >= due
        if checking:
            moved = np.linalg.norm(alpha - earlier_alpha), np.linalg.norm(split - earlier_split)
            penalty *= float(np.clip(0.35 * moved[0] / (penalty * moved[1]), 0.1, 10)) ** 0.5 if all(moved) else 1
            shrinkage[:-1] = 1 - 1 / (1 + penalty * eigenvalues)
            outputs[:], earlier_alpha[:], earlier_split[:] = split + alpha / penalty, alpha, split
            wait *= 1.1
            due += wait
        coordinates = (outputs @ basis) * shrinkage
        np.matmul(coordinates, basis.T, out=outputs)
        if checking:
            primal = coordinates[:, :-1] ** 2 @ (0.5 / eigenvalues) + (caps * np.maximum(1 - outputs, 0)).sum(axis=1)
            gap = 1 - _dual_values(alpha, y, basis, eigenvalues).sum() / primal.sum()
            if gap <= tol:
                break
    else:  # as when far-apart classes leave an objective below single precision
        return _by_libsvm(X + mean, y, subsets, C, tol)
    weights = coordinates[:, :-1] @ to_weights.T
    return weights, coordinates[:, -1] * len(X) ** -0.5 - weights @ mean


def _by_libsvm(X: Matrix, y: np.ndarray, subsets: np.ndarray, C: float, tol: float) -> tuple[np.ndarray, np.ndarray]:
    K = gram(X) if X.shape[0] <= LARGEST_GRAM else None
    weights, intercepts = [], []
    for rows in map(np.flatnonzero, subsets):
        model = SVC(C=C, kernel="linear" if K is None else "precomputed", tol=min(tol, 1e-3), max_iter=10**7)
        model.fit(X[rows] if K is None else K.take(rows, axis=0).take(rows, axis=1), y[rows])
        weights.append(X[rows[model.support_]].T @ dense(model.dual_coef_)[0])
        intercepts.append(model.intercept_[0])
    return np.array(weights), np.array(intercepts)


def fit_subsets(X: Matrix, y: np.ndarray, subsets: np.ndarray, C: float, tol: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a w and a b for each row of the true/false matrix `subsets`. Each must hold both classes."""
    narrow = not is_sparse(X) and X.shape[1] <= X.shape[0]
    return (_by_admm if narrow else _by_libsvm)(X, y, subsets, C, tol)
