"""The eigendecomposition that makes every ridge solve on a feature matrix two products."""

import math
from functools import cached_property

import numpy as np

from prompt_opt.common.matrices import dense, squared_column_norms
from prompt_opt.common.products import gram, product, transposed_product
from prompt_opt.common.types import Matrix
from prompt_opt.common.workers import interruptible

# The decomposition takes 8·size² bytes, and about three minutes at this size.
LARGEST_DECOMPOSITION = 12_000
_QUICK_DECOMPOSITION = 1_000


def outsized_column(X: Matrix) -> tuple[int, float] | None:
    """The largest column and its norm over the lower median norm, if that is past 100,000."""
    norms = np.sqrt(squared_column_norms(X))
    sizes = np.sort(norms[norms > 0])
    ratio = sizes[-1] / sizes[(len(sizes) - 1) // 2] if len(sizes) else 1
    return (int(norms.argmax()), float(ratio)) if ratio > 1e5 else None


def shrinkage(eigenvalues: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """ρλ/(1 + ρλ) for each eigenvalue λ and penalty ρ."""
    scaled = np.outer(eigenvalues, penalty)
    return scaled / (1 + scaled)


class Spectrum:
    """X Xᵀ = U diag(eigenvalues) Uᵀ, from the smaller of XᵀX and XXᵀ, less the null space."""

    def __init__(self, X: Matrix) -> None:
        size = min(X.shape)
        if size > LARGEST_DECOMPOSITION:
            raise ValueError(
                f"This needs the decomposition of a {size:,} × {size:,} matrix, past the limit of "
                f"{LARGEST_DECOMPOSITION:,}."
            )
        self._X = X
        self._tall = X.shape[0] >= X.shape[1]
        if size > _QUICK_DECOMPOSITION or X.size > 1e7:
            interruptible(self._decompose)
        else:
            self._decompose()

    def _decompose(self) -> None:
        eigenvalues, vectors = np.linalg.eigh(gram(self._X.T if self._tall else self._X))
        kept = eigenvalues > 1e-15 * eigenvalues.max(initial=0)
        swamped = eigenvalues < 1e-10 * eigenvalues.max(initial=0)
        if swamped.any() and math.prod(self._X.shape) <= 1e8 and outsized_column(self._X):
            # Squaring would lose the other columns in the large one's rounding.
            left, singular, right = np.linalg.svd(dense(self._X), full_matrices=False)
            kept = singular > 1e-15 * singular[0]
            self._tall = True
            self.eigenvalues = singular[kept] ** 2
            self.basis = np.ascontiguousarray(left[:, kept])
            self._to_weights = right[kept].T / singular[kept]
            return
        self.eigenvalues = eigenvalues[kept]
        vectors = np.ascontiguousarray(vectors[:, kept])
        self._to_weights = vectors / (np.sqrt(self.eigenvalues) if self._tall else self.eigenvalues)
        self.basis = product(self._X, self._to_weights) if self._tall else vectors

    @cached_property
    def axes(self) -> np.ndarray:
        """The matching eigenvectors of XᵀX."""
        scaled = self._to_weights * np.sqrt(self.eigenvalues)
        return scaled if self._tall else transposed_product(self._X, scaled)

    def weights(self, coordinates: np.ndarray) -> np.ndarray:
        """The W of least norm for which X W = U coordinates."""
        mapped = self._to_weights @ coordinates
        return mapped if self._tall else transposed_product(self._X, mapped)
