"""From a solved problem's weights to scores."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from prompt_opt.common.matrices import as_sparse, float_types, is_large, is_sparse
from prompt_opt.common.products import Csr, add_product, add_rows
from prompt_opt.common.row_blocks import row_spans
from prompt_opt.common.types import ArrayLike, Matrix, MatrixLike
from prompt_opt.objective.base_problem import BaseProblem
from prompt_opt.targets import grades_from_scores

_MANY_WEIGHTS = 1_000_000


@dataclass(frozen=True, eq=False)
class SparseWeights:
    """w with a sparse row for each output. The threshold has weights for only its last `threshold_width` features."""

    matrix: sparse.csr_matrix
    threshold_width: int

    @classmethod
    def of(cls, problem: BaseProblem, weights: "np.ndarray | SparseWeights") -> "SparseWeights":
        """From arranged weights."""
        if isinstance(weights, SparseWeights):
            return weights
        width, threshold_width = map(int, problem.design.widths[[0, -1]])
        w = problem.design.stack(weights)
        whole = np.insert(w, len(w) - threshold_width, np.zeros(width - threshold_width))
        return cls(as_sparse(whole.reshape(-1, width)), threshold_width)

    def __len__(self) -> int:
        return (self.matrix.shape[0] - 1) * self.matrix.shape[1] + self.threshold_width

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        """Stacked."""
        w = self.matrix.astype(dtype or np.float64).toarray().ravel()
        w[len(self) - self.threshold_width : len(self)] = w[len(w) - self.threshold_width :].copy()
        return w[: len(self)]


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """scores = X coefᵀ + intercept, the threshold's output already subtracted.

    Attributes
    ----------
    coef : ndarray of shape (q, d)
    intercept : ndarray of shape (q,)

    Examples
    --------
    >>> from prompt_opt import Problem, solve
    >>> problem = Problem.from_data([[1.0], [-1.0]], [[1], [0]])
    >>> LinearPredictor.from_weights(problem, solve(problem).w).predict([[2.0]]).tolist()
    [[1]]
    """

    coef: np.ndarray
    intercept: np.ndarray

    def __post_init__(self) -> None:
        if np.size(self.coef) >= _MANY_WEIGHTS:  # products read the transpose, and would copy it each time
            object.__setattr__(self, "coef", np.asfortranarray(self.coef))

    @classmethod
    def from_weights(cls, problem: BaseProblem, w: ArrayLike) -> "LinearPredictor":
        """The predictor for any stacked w of a problem whose labels share their features."""
        if not problem.design.all_common:
            raise ValueError("This problem has per-label blocks, so its scores are not linear in one X.")
        W = problem.check_weights(w).reshape(problem.n_labels + 1, -1)
        d = W.shape[1] - problem.design.fit_intercept
        coef = np.subtract(W[:-1, :d], W[-1, :d], order="F" if problem.n_labels * d >= _MANY_WEIGHTS else "C")
        coef = problem.penalty.within_bounds(coef) if problem.penalty_ratio else coef
        return cls(coef, (W[:-1, d:] - W[-1, d:]).sum(axis=1))

    def embed(self, X: Matrix) -> None:
        return None

    def __call__(self, X: Matrix, embedded: None = None) -> np.ndarray:
        if not (is_large(X) or (is_sparse(X) and X.size * len(self.coef) >= 100 * _MANY_WEIGHTS)):
            return X @ self.coef.T + self.intercept
        scores = np.tile(self.intercept, (X.shape[0], 1))
        for span in [slice(None)] if is_sparse(X) else row_spans(*X.shape):
            add_product(X[span].astype(np.float64, copy=False), self.coef.T, scores[span])
        return scores

    def decision_function(self, X: MatrixLike) -> np.ndarray:
        """n × q scores."""
        X = check_array(X, accept_sparse="csr", dtype=float_types(X))
        if X.shape[1] != self.coef.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but the model has {self.coef.shape[1]}.")
        return self(X)

    def predict(self, X: MatrixLike) -> np.ndarray:
        """n × q, 0 or 1."""
        return (self.decision_function(X) > 0).astype(np.int64)

    def predict_grades(self, X: MatrixLike) -> np.ndarray:
        """0 for an irrelevant label, and 1 … k from the least to the most relevant."""
        return grades_from_scores(self.decision_function(X))


@dataclass(frozen=True, eq=False)
class SparsePredictor:
    """A linear predictor that keeps a solution's sparse weights as they are, with a row for each feature."""

    weights: sparse.csr_matrix  # features × outputs. The intercepts, if any, are the last row
    threshold_width: int
    n_features: int

    @classmethod
    def of(cls, weights: SparseWeights, fit_intercept: bool) -> "SparsePredictor":
        return cls(weights.matrix.T.tocsr(), weights.threshold_width, weights.matrix.shape[1] - fit_intercept)

    @property
    def stacked(self) -> SparseWeights:
        return SparseWeights(self.weights.T.tocsr(), self.threshold_width)

    def _less_threshold(self, rows: slice | np.ndarray) -> np.ndarray:
        outputs = self.weights[rows].toarray()
        return np.subtract(outputs[:, :-1], outputs[:, -1:], dtype=np.float64)

    @property
    def coef(self) -> np.ndarray:
        return self._less_threshold(slice(self.n_features)).T

    def coef_rows(self, labels: Iterable[int]) -> Iterator[np.ndarray]:
        """Rows of `coef`, one at a time."""
        by_output = self.weights[: self.n_features].T.tocsr()
        threshold = by_output[-1].toarray()[0].astype(np.float64)
        return (by_output[k].toarray()[0] - threshold for k in labels)

    @cached_property
    def intercept(self) -> np.ndarray:
        return self._less_threshold(slice(self.n_features, None)).sum(axis=0)

    def embed(self, X: Matrix) -> None:
        return None

    def __call__(self, X: Matrix, embedded: None = None) -> np.ndarray:
        X = sparse.csr_matrix(X, dtype=np.float64)
        X = sparse.csr_matrix((X.data, X.indices, X.indptr), (X.shape[0], self.weights.shape[0]))
        if X.nnz * self.weights.shape[1] < 4 * _MANY_WEIGHTS:  # too little to load numba for
            used = np.unique(X.indices)
            outputs = (X[:, used] @ self.weights[used]).toarray()
        else:
            outputs = np.zeros((X.shape[0], self.weights.shape[1]))
            add_rows(Csr.of(self.weights, self.weights.dtype), Csr.of(X), 0, 1.0, outputs)
        scores = outputs[:, :-1] - outputs[:, -1:]
        scores += self.intercept
        return scores
