"""Binary relevance: one binary learner per label. With the default learner it is the paper's BSVM."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from prompt_opt.baselines.base import constant_scores
from prompt_opt.common.binary import binary_scores, fit_binary
from prompt_opt.common.estimator import atomic_fit, draw_seeds
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.processes import map_labels
from prompt_opt.common.types import ArrayLike, Matrix, MatrixLike, Seed
from prompt_opt.models.margin import MarginRanker
from prompt_opt.models.representations import Formulation
from prompt_opt.objective import LinearPredictor, Problem
from prompt_opt.targets import GradesLike
from prompt_opt.targets.instances import Instances


def _fit_known(estimator: BaseEstimator, X: Matrix, grades: np.ndarray, seed: int) -> Any:
    known = np.flatnonzero(grades >= 0)
    return fit_binary(estimator, X[known], grades[known] > 0, seed)


class BinaryRelevance(MarginRanker):
    """For each label, `estimator`, or by default min ½‖w‖² + C Σ max(0, 1 − y w·[x, 1]).

    The default runs on PROMPT's solvers, with their certificate; `C`, `solver`, `tol` and `max_iter`
    apply to it alone. With `hard_outputs`, scores are ±1, as the LIFT paper's BR seems to be scored.

    Parameters
    ----------
    estimator : binary classifier, optional
    C : float
        The weight of the default learner's loss.
    hard_outputs : bool
    solver, tol, max_iter, n_jobs, random_state
        As in `PROMPT`.

    Attributes
    ----------
    estimators_ : list
        One for each label, if `estimator` is given. The default has the attributes of `PROMPT`.

    Examples
    --------
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> data = load_ranked_digits(60)
    >>> BinaryRelevance(C=0.1).fit(data.X, data.Y).decision_function(data.X).shape
    (60, 10)
    """

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        C: float = 1.0,
        *,
        hard_outputs: bool = False,
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.C = C
        self.hard_outputs = hard_outputs
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    path_parameter = "C"

    def build_problem(self, data: Partitions[Instances], seed: int) -> Formulation:
        """Label k gets a threshold of its own, output q + k. The two split w evenly, so their norms add up
        to half of w's, and a cost of ½ keeps C's meaning."""
        X, grades = data.only.X, data.only.grades
        q = grades.shape[1]
        constant = constant_scores(grades.values)
        instance, label = np.nonzero((grades.values >= 0) & (constant == 0))
        relevant = grades.values[instance, label] > 0
        cost = data.only.weights[instance] / 2
        problem = Problem.from_rows(X, instance, label + q * ~relevant, label + q * relevant, cost, n_labels=2 * q - 1)

        def predictor(w: np.ndarray) -> LinearPredictor:
            W = np.subtract(*w.reshape(2, q, -1)) * (constant == 0)[:, None]
            return LinearPredictor(W[:, :-1], W[:, -1] + constant)

        return problem, predictor

    @atomic_fit
    def fit(  # type: ignore[override]  # it takes no offset
        self, X: MatrixLike, y: GradesLike, sample_weight: ArrayLike | None = None, mask: ArrayLike | None = None
    ) -> Self:
        """Fit to grades y. `mask` is true where a label is unknown."""
        if self.estimator is None:
            return super().fit(X, y, sample_weight, mask)
        if sample_weight is not None:
            raise ValueError("sample_weight applies to the default learner only.")
        rows = self._training_data(X, y, mask=mask).only
        columns = rows.grades.values.T
        seeds = draw_seeds(self.random_state, len(columns))
        tasks = [(self.estimator, rows.X, column, seed) for column, seed in zip(columns, seeds, strict=True)]
        self.estimators_ = map_labels(_fit_known, tasks, self.n_jobs, "Binary relevance")
        return self

    def _output(self, scores: np.ndarray) -> np.ndarray:
        return np.where(scores > 0, 1.0, -1.0) if self.hard_outputs else scores

    def score_path(
        self,
        X: MatrixLike,
        y: GradesLike,
        X_new: MatrixLike,
        values: Sequence[float],
        sample_weight: ArrayLike | None = None,
    ) -> Iterator[np.ndarray]:
        if self.estimator is not None:
            raise ValueError("C applies to the default learner only; tune 'estimator__C' instead.")
        return map(self._output, super().score_path(X, y, X_new, values, sample_weight))

    def _raw_scores(self, X: MatrixLike, offset: np.ndarray | None) -> np.ndarray:
        if self.estimator is None:
            return self._output(super()._raw_scores(X, offset))
        X = self._new_features(X)
        return self._output(np.column_stack([binary_scores(model, X) for model in self.estimators_]))
