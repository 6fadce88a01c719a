"""A kernel as explicit features, so that every solver and the certificate apply unchanged."""

import operator
import re
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np
from sklearn.metrics.pairwise import additive_chi2_kernel, manhattan_distances, pairwise_kernels
from sklearn.utils import check_random_state, gen_batches

from prompt_opt.common.checks import check_count, check_positive
from prompt_opt.common.matrices import dense, distinct_rows, near_origin
from prompt_opt.common.memory import memory_limit
from prompt_opt.common.row_blocks import row_spans
from prompt_opt.common.types import Matrix, Seed
from prompt_opt.common.workers import interruptible
from prompt_opt.features.column_stats import ColumnStats
from prompt_opt.targets.weights import as_counts, as_sample_weight

KERNELS = ("linear", "rbf", "poly", "polynomial", "laplacian", "cosine", "chi2", "precomputed")
WITH_GAMMA = ("rbf", "poly", "polynomial", "laplacian", "chi2")

SMALL_BYTES = 100_000_000  # features of this size fit anywhere


def _not_negative(X: Matrix) -> np.ndarray:
    if X.min() < 0:
        raise ValueError("The chi2 kernel needs features that are not negative, such as counts. Do not centre them.")
    return np.array(dense(X))  # scikit-learn's routine takes neither sparse nor read-only input


def _typical_distance(X: Matrix, kernel: str | Callable, weights: np.ndarray) -> float:
    """The inverse of the default gamma."""
    if kernel in ("laplacian", "chi2"):
        first, counts = distinct_rows(X, as_counts(weights))
        step = -(-len(first) // 500)
        rows = X[first[::step]].astype(np.float64)
        counts = counts[::step]
        distances = manhattan_distances(rows) if kernel == "laplacian" else -additive_chi2_kernel(_not_negative(rows))
        return counts @ distances @ counts / max(counts.sum() * (counts.sum() - 1), 1) / 1.2
    stats = reduce(operator.add, (ColumnStats.of(X[span], weights[span]) for span in row_spans(X.shape[0], _width(X))))
    total_variance = float(stats.variance.sum())
    if kernel == "rbf":
        return total_variance
    # Inner products do change when a column is shifted, so the spread of the columns' means counts too.
    return total_variance + X.shape[1] * float(stats.mean.var())


def _width(X: Matrix) -> int:
    """The stored values in a typical row."""
    return X.size // X.shape[0]


def other_columns(X: Matrix, columns: Sequence[int]) -> np.ndarray:
    others = np.setdiff1d(np.arange(X.shape[1]), columns)
    if not 0 < len(others) == X.shape[1] - len(columns):
        raise ValueError(f"linear_columns must be different numbers below {X.shape[1]}, and must leave a column out.")
    return others


def resolve_gamma(
    gamma: float | str, X: Matrix, kernel: str | Callable = "rbf", weights: np.ndarray | None = None
) -> float:
    """A number, or `"scale"`, or a multiple such as `"4*scale"`.

    For the RBF kernel the scale is 1 over the sum of the columns' variances. For the polynomial one it is
    1/(d · variance of all entries of X), as in scikit-learn. For the Laplacian and chi2 kernels it is 1.2 over the
    mean of their distance, among up to 500 different rows. Rows count by their `weights`.
    """
    if not isinstance(gamma, str):
        return check_positive("gamma", gamma)
    if not (written := re.fullmatch(r"(?:(\d*\.?\d+)\*)?scale", gamma)):
        raise ValueError(f"gamma must be a number above 0, 'scale' or a multiple like '4*scale'; got {gamma!r}.")
    inverse = _typical_distance(X, kernel, as_sample_weight(weights, X.shape[0]))
    return check_positive("gamma", float(written[1] or 1) / (inverse if inverse > 0 else 1))


def landmark_count(n_rows: float, most: int, fewest: int, power: float) -> int:
    """A kernel costs rows × landmarks², so past `most` rows a search takes most · (most/rows)^power landmarks."""
    return max(fewest, int(most * min(1, most / n_rows) ** power))


def _check_memory(n_rows: int, n_landmarks: int) -> None:
    """Refuse features that cannot fit. A solve holds them about four times over, in float64."""
    bytes_per_landmark = 32 * n_rows
    if (needed := bytes_per_landmark * n_landmarks) > SMALL_BYTES and needed > (limit := memory_limit()):
        raise ValueError(
            f"Kernel features for {n_rows:,} rows and {n_landmarks:,} landmarks need about {needed / 1e9:.1f} GB, and "
            f"there are {limit / 1e9:.1f} GB. Give max_landmarks={max(1, limit // (2 * bytes_per_landmark))} "
            "(--landmarks) or fewer."
        )


def _landmark_rows(X: Matrix, count: int, random_state: Seed, weights: np.ndarray) -> np.ndarray:
    """Every row that has weight, or else `count` different rows, drawn in proportion to their weight."""
    rows = np.flatnonzero(weights)
    if len(rows) <= count:
        return rows
    first, totals = distinct_rows(X, weights)
    if np.count_nonzero(totals) <= count:
        return first[totals > 0]
    return np.sort(check_random_state(random_state).choice(first, count, replace=False, p=totals / totals.sum()))


class KernelMap:
    """φ(x) = k(x, landmarks) U Λ^(−½), where k(landmarks, landmarks) = U Λ Uᵀ.

    With every training row a landmark, φ(x)·φ(x′) = k(x, x′) on the training set and the problem is the
    exact kernel one. With a random `max_landmarks` of them it is Nyström's approximation.
    """

    feature_weights: np.ndarray | None = None  # if set, they multiply the features before the kernel sees them
    linear_columns: list[int] | None = None  # the kernel does not see these. Their mean product is added to it

    def __init__(self, kernel: str | Callable, gamma: float, degree: int, coef0: float) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.degree = check_count("degree", degree)
        self.coef0 = coef0
        if not np.isfinite(coef0):
            raise ValueError(f"coef0 must be a finite number, got {coef0!r}.")

    def fit_transform(
        self, X: Matrix, max_landmarks: int, random_state: Seed, weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the training features, and the matrix that takes similarities to features."""
        n = X.shape[0]
        count = check_count("max_landmarks", max_landmarks)
        if self.kernel == "precomputed" and X.shape[1] != n:
            raise ValueError(f"A precomputed kernel must be square at fit, got shape {X.shape}.")
        _check_memory(n, min(n, count))
        rows = _landmark_rows(X, count, random_state, as_sample_weight(weights, n))
        self.landmarks: Matrix = rows if self.kernel == "precomputed" else X[rows].astype(np.float64)
        vectors, roots = self._spectrum(X)
        projection = vectors / roots
        return (vectors * roots if len(rows) == n else self.apply(X, projection)), projection

    def projection(self, X: Matrix) -> np.ndarray:
        """The matrix of `fit_transform` again, from the same landmarks. X is the training data."""
        vectors, roots = self._spectrum(X)
        return vectors / roots

    def _spectrum(self, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """U and √Λ."""
        K = self.similarities(X[self.landmarks] if self.kernel == "precomputed" else self.landmarks)
        eigenvalues, vectors = interruptible(partial(np.linalg.eigh, K))
        scale = np.abs(eigenvalues).max()
        if np.abs(K - K.T).max() > 1e-6 * scale or eigenvalues[0] < -1e-6 * scale:
            raise ValueError("The kernel matrix is not symmetric and positive semidefinite.")
        kept = eigenvalues > 1e-12 * scale
        if not kept.any():
            raise ValueError("The kernel matrix is zero.")
        return vectors[:, kept], np.sqrt(eigenvalues[kept])

    def similarities(self, X: Matrix) -> np.ndarray:
        """k(X, landmarks). A callable kernel takes two matrices, as in `SVC`."""
        if self.kernel == "precomputed":
            return dense(X[:, self.landmarks]).astype(np.float64, copy=False)
        X = X.astype(np.float64, copy=False)
        if not self.linear_columns:
            return self._kernel_of(X, self.landmarks)
        own, others = self.linear_columns, other_columns(X, self.linear_columns)
        products = dense(X[:, own] @ self.landmarks[:, own].T) / len(own)
        return self._kernel_of(X[:, others], self.landmarks[:, others]) + products

    def _kernel_of(self, X: Matrix, landmarks: Matrix) -> np.ndarray:
        if self.feature_weights is not None:
            X = dense(X) * self.feature_weights
            landmarks = dense(landmarks) * self.feature_weights
        if self.kernel == "rbf":
            X, landmarks = near_origin(X, landmarks)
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
        products = np.empty((X.shape[0], coefficients.shape[1]))
        for batch in gen_batches(X.shape[0], 2048):
            products[batch] = self.similarities(X[batch]) @ coefficients
        return products
