"""A kernel as explicit features, so that every solver and the certificate apply unchanged."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.metrics.pairwise import additive_chi2_kernel, manhattan_distances, pairwise_kernels
from sklearn.utils import check_random_state, gen_batches

from prompt_opt.common.checks import check_count, check_positive
from prompt_opt.common.matrices import dense, is_large, is_sparse
from prompt_opt.common.row_blocks import row_spans
from prompt_opt.common.types import Matrix, Seed
from prompt_opt.common.workers import interruptible

KERNELS = ("linear", "rbf", "poly", "polynomial", "laplacian", "cosine", "chi2", "precomputed")
WITH_GAMMA = ("rbf", "poly", "polynomial", "laplacian", "chi2")


def _not_negative(X: Matrix) -> np.ndarray:
    if X.min() < 0:
        raise ValueError("The chi2 kernel needs features that are not negative, such as counts. Do not centre them.")
    return np.array(dense(X))  # scikit-learn's routine takes neither sparse nor read-only input


def _inverse_scale(X: Matrix, kernel: str | Callable) -> float:
    if kernel not in ("laplacian", "chi2") and is_large(X):
        mean = X.mean(dtype=np.float64)
        return sum(float(np.square(X[span] - mean).sum()) for span in row_spans(*X.shape)) / len(X)
    if kernel not in ("laplacian", "chi2"):
        return X.shape[1] * (X.multiply(X).mean() - X.mean() ** 2 if is_sparse(X) else X.var())
    rows = X[:: -(-X.shape[0] // 500)].astype(np.float64)
    distances = manhattan_distances(rows) if kernel == "laplacian" else -additive_chi2_kernel(_not_negative(rows))
    return distances.sum() / max(len(distances) * (len(distances) - 1), 1) / 1.2


def resolve_gamma(gamma: float | str, X: Matrix, kernel: str | Callable = "rbf") -> float:
    """A number, or `"scale"`, or a multiple such as `"4*scale"`.

    The scale is 1/(d · variance of all entries of X), as in scikit-learn. For the Laplacian and chi2 kernels
    it is 1.2 over the mean of their distance, among up to 500 evenly spaced rows.
    """
    if not isinstance(gamma, str):
        return check_positive("gamma", gamma)
    if not (written := re.fullmatch(r"(?:(\d*\.?\d+)\*)?scale", gamma)):
        raise ValueError(f"gamma must be a number above 0, 'scale' or a multiple like '4*scale'; got {gamma!r}.")
    inverse = _inverse_scale(X, kernel)
    return check_positive("gamma", float(written[1] or 1) / (inverse if inverse > 0 else 1))


class KernelMap:
    """φ(x) = k(x, landmarks) U Λ^(−½), where k(landmarks, landmarks) = U Λ Uᵀ.

    With every training row a landmark, φ(x)·φ(x′) = k(x, x′) on the training set and the problem is the
    exact kernel one. With a random `max_landmarks` of them it is Nyström's approximation.
    """

    feature_weights: np.ndarray | None = None  # if set, they multiply the features before the kernel sees them

    def __init__(self, kernel: str | Callable, gamma: float, degree: int, coef0: float) -> None:
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, check_count("degree", degree), coef0
        if not np.isfinite(coef0):
            raise ValueError(f"coef0 must be a finite number, got {coef0!r}.")

    def fit_transform(self, X: Matrix, max_landmarks: int, random_state: Seed) -> tuple[np.ndarray, np.ndarray]:
        """Return the training features, and the matrix that takes similarities to features."""
        n, count = X.shape[0], check_count("max_landmarks", max_landmarks)
        if self.kernel == "precomputed" and X.shape[1] != n:
            raise ValueError(f"A precomputed kernel must be square at fit, got shape {X.shape}.")
        rows = np.arange(n) if n <= count else np.sort(check_random_state(random_state).choice(n, count, False))
        self.landmarks: Matrix = rows if self.kernel == "precomputed" else X[rows].astype(np.float64)
        K = self.similarities(X[rows])
        eigenvalues, vectors = interruptible(partial(np.linalg.eigh, K))
        scale = np.abs(eigenvalues).max()
        if np.abs(K - K.T).max() > 1e-6 * scale or eigenvalues[0] < -1e-6 * scale:
            raise ValueError("The kernel matrix is not symmetric and positive semidefinite.")
        kept = eigenvalues > 1e-12 * scale
        if not kept.any():
            raise ValueError("The kernel matrix is zero.")
        roots, vectors = np.sqrt(eigenvalues[kept]), vectors[:, kept]
        projection = vectors / roots
        return (vectors * roots if n <= count else self.apply(X, projection)), projection

    def similarities(self, X: Matrix) -> np.ndarray:
        """k(X, landmarks). A callable kernel takes two matrices, as in `SVC`."""
        if self.kernel == "precomputed":
            return dense(X[:, self.landmarks]).astype(np.float64, copy=False)
        X, landmarks = X.astype(np.float64, copy=False), self.landmarks
        if self.feature_weights is not None:
            X, landmarks = dense(X) * self.feature_weights, dense(landmarks) * self.feature_weights
        if callable(self.kernel):
            K = np.asarray(dense(self.kernel(X, landmarks)), dtype=np.float64)
        else:
            settings = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
            both = map(_not_negative, (X, landmarks)) if self.kernel == "chi2" else (X, landmarks)
            K = pairwise_kernels(*both, self.kernel, filter_params=True, **settings)
        if K.shape != (X.shape[0], self.landmarks.shape[0]) or not np.isfinite(K).all():
            raise ValueError(
                "kernel(A, B) must give a finite matrix with a row per row of A and a column per row of B."
            )
        return K

    def apply(self, X: Matrix, coefficients: np.ndarray) -> np.ndarray:
        """k(X, landmarks) · coefficients, a batch of rows at a time."""
        return np.vstack([self.similarities(X[batch]) @ coefficients for batch in gen_batches(X.shape[0], 2048)])
