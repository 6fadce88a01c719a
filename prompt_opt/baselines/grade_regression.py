"""A multi-output regressor as a label ranker."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge

from prompt_opt.baselines.base import Baseline
from prompt_opt.common.checks import check_choice
from prompt_opt.common.estimator import seeded
from prompt_opt.common.types import Matrix, Seed


class GradeRegression(Baseline):
    """Regress each row's grades, scaled so that its best is 1; the score is the prediction minus ½.

    `targets="relevance"` regresses 0/1 instead, which for a forest gives its class probabilities. The
    default `estimator` is ridge regression. Tune the threshold with `TunedByPROLoss`.

    Parameters
    ----------
    estimator : multi-output regressor, optional
    targets : str
        "grades" or "relevance".
    random_state : int, optional

    Attributes
    ----------
    estimator_ : estimator
        The fitted regressor.

    Examples
    --------
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> data = load_ranked_digits(60)
    >>> GradeRegression().fit(data.X, data.Y).decision_function(data.X).shape
    (60, 10)
    """

    def __init__(
        self, estimator: BaseEstimator | None = None, targets: str = "grades", *, random_state: Seed = None
    ) -> None:
        self.estimator = estimator
        self.targets = targets
        self.random_state = random_state

    def _fit(self, X: Matrix, relevant: np.ndarray, grades: np.ndarray) -> None:
        if check_choice("targets", self.targets, ("grades", "relevance")) == "relevance":
            grades = 1.0 * relevant
        targets = np.divide(grades, grades.max(axis=1, keepdims=True), out=np.zeros_like(grades), where=relevant)
        learner = seeded(Ridge() if self.estimator is None else self.estimator, self.random_state)
        self.estimator_ = learner.fit(X, targets if targets.shape[1] > 1 else targets[:, 0])

    def _scores(self, X: Matrix) -> np.ndarray:
        return self.estimator_.predict(X).reshape(X.shape[0], -1) - 0.5
