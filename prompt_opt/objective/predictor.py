"""From a solved problem's weights to scores."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from prompt_opt.common.types import Matrix, MatrixLike
from prompt_opt.objective.program import Program
from prompt_opt.targets import grades_from_scores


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

    @classmethod
    def from_weights(cls, problem: Program, w: ArrayLike) -> "LinearPredictor":
        """The predictor for any stacked w of a problem whose labels share their features."""
        if not problem.design.all_common:
            raise ValueError("This problem has per-label blocks, so its scores are not linear in one X.")
        W = problem.check_weights(w).reshape(problem.n_labels + 1, -1)
        W = W[:-1] - W[-1]
        if not problem.design.fit_intercept:
            return cls(W, np.zeros(len(W)))
        return cls(W[:, :-1].copy(), W[:, -1].copy())

    def embed(self, X: Matrix) -> None:
        return None

    def __call__(self, X: Matrix, embedded: None = None) -> np.ndarray:
        return X @ self.coef.T + self.intercept

    def decision_function(self, X: MatrixLike) -> np.ndarray:
        """n × q scores."""
        X = check_array(X, accept_sparse="csr", dtype=np.float64)
        if X.shape[1] != self.coef.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but the model has {self.coef.shape[1]}.")
        return self(X)

    def predict(self, X: MatrixLike) -> np.ndarray:
        """n × q, 0 or 1."""
        return (self.decision_function(X) > 0).astype(np.int64)

    def predict_grades(self, X: MatrixLike) -> np.ndarray:
        """0 for an irrelevant label, and 1 … k from the least to the most relevant."""
        return grades_from_scores(self.decision_function(X))
