"""From a solved problem's weights to scores."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import check_array

from prompt_opt.common.matrices import float_types, is_large, is_sparse
from prompt_opt.common.products import add_product
from prompt_opt.common.row_blocks import row_spans
from prompt_opt.common.types import ArrayLike, Matrix, MatrixLike
from prompt_opt.objective.base_problem import BaseProblem
from prompt_opt.targets import grades_from_scores

_MANY_WEIGHTS = 1_000_000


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
