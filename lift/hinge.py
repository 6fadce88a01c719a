"""The linear SVM, min ½‖w‖² + C Σ max(0, 1 − y(w·x + b)), fitted to several subsets of rows at once.

Calibration needs one fit per fold and one on all rows. On narrow dense rows they share ADMM's one eigendecomposition.
Other rows go to coordinate ascent. LIBSVM, with one Gram matrix, takes what either leaves unsolved.
"""

import numpy as np
from scipy import sparse

from lift.sparse_hinge import fit_rows
from prompt_opt.common.compiling import compiled
from prompt_opt.common.matrices import dense, is_sparse, padded
from prompt_opt.common.products import gram
from prompt_opt.common.types import Matrix

MAX_ITER = 20_000
LARGEST_GRAM = 8000  # rows; half a gigabyte
TILE_CELLS = 100_000  # of the basis: a tile is used twice while it is in the cache


@compiled
def _proximal_step(
    outputs: np.ndarray, split: np.ndarray, alpha: np.ndarray, caps: np.ndarray, penalty: float, relaxation: float
) -> None:
    """Update the margins z and their multipliers, and overwrite `outputs` with the ridge target z + α/ρ."""
    inverse = outputs.dtype.type(1 / penalty)
    one = outputs.dtype.type(1)
    zero = outputs.dtype.type(0)
    rho = outputs.dtype.type(penalty)
    relax = outputs.dtype.type(relaxation)
    for j in range(len(outputs)):
        free = split[j] + relax * (outputs[j] - split[j]) - alpha[j] * inverse
        multiplier = min(max(rho * (one - free), zero), caps[j])
        alpha[j] = multiplier
        split[j] = free + multiplier * inverse
        outputs[j] = free + (multiplier + multiplier) * inverse


@compiled
def _iterate(
    basis: np.ndarray,
    caps: np.ndarray,
    split: np.ndarray,
    alpha: np.ndarray,
    coordinates: np.ndarray,
    shrinkage: np.ndarray,
    penalty: float,
    count: int,
) -> np.ndarray:
    """The coordinates after `count` iterations. The first four arrays come as tiles of instances."""
    outputs = np.empty_like(caps[0])
    part = np.empty_like(coordinates)
    total = np.empty_like(coordinates)
    for _ in range(count):
        total[:] = 0
        for tile in range(len(basis)):
            np.dot(coordinates, basis[tile], outputs)
            _proximal_step(outputs.ravel(), split[tile].ravel(), alpha[tile].ravel(), caps[tile].ravel(), penalty, 1.8)
            np.dot(outputs, basis[tile].T, part)
            for fit in range(len(total)):
                for j in range(len(shrinkage)):
                    total[fit, j] += part[fit, j] * shrinkage[j]
        coordinates, total = total, coordinates
    return coordinates


def _dual_value(alpha: np.ndarray, sides: np.ndarray, basis: np.ndarray, eigenvalues: np.ndarray) -> float:
    """Σα − ½‖Σ αyx‖² over all fits, after each one's heavier class has its α scaled down so that Σ αy = 0."""
    sums = (alpha @ sides.transpose(0, 2, 1)).sum(axis=0)
    level = sums.min(axis=1, keepdims=True)
    balanced = alpha * ((level / (sums + 1e-30)) @ sides)
    coordinates = (balanced @ basis.transpose(0, 2, 1)).sum(axis=0)
    return 2 * level.sum() - (coordinates[:, :-1] ** 2 @ eigenvalues).sum() / 2


def _tiled(rows: np.ndarray, count: int, dtype: type) -> np.ndarray:
    """The n columns of `rows` as `count` tiles side by side, padded with zeros."""
    width = padded(-(-rows.shape[1] // count), 16)
    tiles: np.ndarray = np.zeros((count, len(rows), width), dtype)
    for tile, start in enumerate(range(0, rows.shape[1], width)):
        tiles[tile, :, : rows.shape[1] - start] = rows[:, start : start + width]
    return tiles


def _by_admm(X: np.ndarray, y: np.ndarray, subsets: np.ndarray, C: float, tol: float) -> tuple[np.ndarray, np.ndarray]:
    n, d = X.shape
    mean = X.mean(axis=0)
    dtype = np.float32 if tol >= 1e-4 else np.float64
    centred = X - mean
    eigenvalues, axes = np.linalg.eigh(centred.T @ centred)
    kept = eigenvalues > 1e-14 * eigenvalues.max()
    to_weights = axes[:, kept] / np.sqrt(eigenvalues[kept])
    eigenvalues = eigenvalues[kept]
    # Orthonormal directions, the last for the intercept, with each instance signed so that outputs are margins.
    directions = np.full((len(eigenvalues) + 1, n), n**-0.5)
    np.matmul(to_weights.T, centred.T, out=directions[:-1])
    directions *= 2.0 * y - 1
    count = -(-n // max(64, TILE_CELLS // max(d, 100)))
    basis, caps, sides = (_tiled(rows, count, dtype) for rows in (directions, C * subsets, np.array([y, ~y])))
    split, alpha, earlier_split, earlier_alpha = np.zeros((4, *caps.shape), dtype)
    coordinates = np.zeros((len(subsets), len(directions)), dtype)
    penalty = 0.1 * C
    wait = 10.0
    n_iter = 0
    shrinkage = np.append(1 - 1 / (1 + penalty * eigenvalues), 1).astype(dtype)
    while n_iter < MAX_ITER:
        coordinates = _iterate(basis, caps, split, alpha, coordinates, shrinkage, penalty, int(wait))
        n_iter = n_iter + int(wait)
        wait = wait * 1.1
        hinge = np.vdot(caps, np.maximum(1 - coordinates @ basis, 0))
        primal = (coordinates[:, :-1] ** 2 @ (0.5 / eigenvalues)).sum() + hinge
        if primal - _dual_value(alpha, sides, basis, eigenvalues) <= tol * primal:
            weights = coordinates[:, :-1] @ to_weights.T
            return weights, coordinates[:, -1] * n**-0.5 - weights @ mean
        moved = np.linalg.norm(alpha - earlier_alpha), np.linalg.norm(split - earlier_split)
        penalty *= float(min(max(0.35 * moved[0] / (penalty * moved[1]), 0.1), 10)) ** 0.5 if all(moved) else 1
        earlier_alpha[:] = alpha
        earlier_split[:] = split
        shrinkage[:-1] = 1 - 1 / (1 + penalty * eigenvalues)
        coordinates = ((split + alpha / penalty) @ basis.transpose(0, 2, 1)).sum(axis=0) * shrinkage
    return _by_libsvm(X, y, subsets, C, tol)  # as when far-apart classes leave an objective below single precision


def _by_libsvm(X: Matrix, y: np.ndarray, subsets: np.ndarray, C: float, tol: float) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.svm import SVC

    K = gram(X) if X.shape[0] <= LARGEST_GRAM else None
    weights = []
    intercepts = []
    for rows in map(np.flatnonzero, subsets):
        model = SVC(C=C, kernel="linear" if K is None else "precomputed", tol=min(tol, 1e-3), max_iter=10**7)
        model.fit(X[rows] if K is None else K.take(rows, axis=0).take(rows, axis=1), y[rows])
        weights.append(X[rows[model.support_]].T @ dense(model.dual_coef_)[0])
        intercepts.append(model.intercept_[0])
    return np.array(weights), np.array(intercepts)


def _by_ascent(X: Matrix, y: np.ndarray, subsets: np.ndarray, C: float, tol: float) -> tuple[np.ndarray, np.ndarray]:
    packed = X if is_sparse(X) else sparse.csr_matrix(X)
    fits = []
    # Each fold starts cold: a start from the full fit would leak its held-out rows into the calibration.
    for rows in map(np.flatnonzero, subsets):
        if (fit := fit_rows(packed, y, rows, C, min(tol, 1e-3))) is None:
            return _by_libsvm(X, y, subsets, C, tol)
        fits.append(fit)
    return np.array([weights for weights, _ in fits]), np.array([intercept for _, intercept in fits])


def fit_subsets(X: Matrix, y: np.ndarray, subsets: np.ndarray, C: float, tol: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a w and a b for each row of the true/false matrix `subsets`. Each must hold both classes."""
    narrow = not is_sparse(X) and X.shape[1] <= X.shape[0]
    return (_by_admm if narrow else _by_ascent)(X, y, subsets, C, tol)
