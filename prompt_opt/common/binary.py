"""Fitting any scikit-learn binary learner to one label, and reading a real score from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import validate_data

from prompt_opt.common.estimator import MatrixEstimator, readable_by, seeded
from prompt_opt.common.frames import rows_like
from prompt_opt.common.types import Matrix, MatrixLike

# The score of a label that is always, or negated never, relevant in training: beyond any real margin.
CERTAIN = 1e9


@dataclass(frozen=True)
class Constant:
    """The model of a label that never varies."""

    score: float

    def decision_function(self, X: Matrix) -> np.ndarray:
        return np.full(X.shape[0], self.score)


def fit_binary(estimator: BaseEstimator, X: Matrix, y: np.ndarray, seed: int) -> Any:
    """Fit a seeded clone to true/false targets; one class gives a `Constant`, and no rows a tie."""
    if y.all() or not y.any():
        return Constant(CERTAIN * (int(y.any()) - int((~y).any())))
    return seeded(estimator, seed).fit(readable_by(estimator, X), y.astype(np.int64))


def binary_scores(model: BaseEstimator, X: Matrix) -> np.ndarray:
    """Above 0 for the positive class: the margin, else the log-odds, else ±1."""
    X = readable_by(model, X)
    if hasattr(model, "decision_function") and getattr(model, "probability", None) is not True:
        return np.ravel(model.decision_function(X))
    if hasattr(model, "predict_proba"):
        logs = np.log(np.maximum(model.predict_proba(X), 1e-17))
        return logs[:, 1] - logs[:, 0]
    return 2.0 * model.predict(X) - 1


class BinaryClassifier(ClassifierMixin, MatrixEstimator):
    """The scikit-learn front of a two-class learner with a `decision_function`."""

    def _training_data(self, X: MatrixLike, y: ArrayLike) -> tuple[Matrix, np.ndarray]:
        X, y = validate_data(self, X, rows_like(y, X, "X and y"), accept_sparse="csr", dtype=np.float64)
        check_classification_targets(y)
        self.classes_, index = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            found = "one class" if len(self.classes_) == 1 else f"a {type_of_target(y)} target"
            raise ValueError(f"Only binary classification is supported. y holds {found}.")
        return X, index == 1

    def predict(self, X: MatrixLike) -> np.ndarray:
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(np.intp)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.single_output = False, True
        tags.classifier_tags.multi_class = False
        return tags
