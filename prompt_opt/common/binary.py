"""Fitting any scikit-learn binary learner to one label, and reading a real score from it."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import validate_data

from prompt_opt.common.estimator import MatrixEstimator, atomic_fit, readable_by, seeded
from prompt_opt.common.frames import rows_like
from prompt_opt.common.matrices import compact, is_sparse
from prompt_opt.common.types import ArrayLike, Matrix, MatrixLike

# The score of a label that is always, or negated never, relevant in training: beyond any real margin.
CERTAIN = 1e9


@dataclass(frozen=True)
class Constant:
    """The model of a label that never varies."""

    score: float

    def decision_function(self, X: Matrix) -> np.ndarray:
        return np.full(X.shape[0], self.score)


def _needs_no_checks(learner: BaseEstimator, X: Matrix) -> bool:
    """Whether our own learner is given a sound X. In many small fits, scikit-learn's checks cost the most."""
    if not (isinstance(learner, BinaryClassifier) and isinstance(X, np.ndarray | sparse.csr_matrix)):
        return False
    kind = type(learner)
    values = X.data if is_sparse(X) else X
    unchanged = kind.fit is BinaryClassifier.fit and kind.decision_function is BinaryClassifier.decision_function
    return unchanged and X.ndim == 2 and X.dtype == np.float64 and all(X.shape) and bool(np.isfinite(values).all())


def _seeded_copy(value: Any, seed: int) -> Any:
    """`seeded`, without its costly look at signatures where the learner is ours."""
    if not isinstance(value, BinaryClassifier):
        return seeded(value, seed) if isinstance(value, BaseEstimator) else deepcopy(value)
    twin = object.__new__(type(value))
    for name, parameter in vars(value).items():
        if not name.endswith("_"):
            setattr(twin, name, seed if name == "random_state" and parameter is None else _seeded_copy(parameter, seed))
    return twin


def fit_binary(estimator: BaseEstimator, X: Matrix, y: np.ndarray, seed: int) -> Any:
    """Fit a seeded clone to true/false targets; one class gives a `Constant`, and no rows a tie."""
    if y.all() or not y.any():
        return Constant(CERTAIN * (int(y.any()) - int((~y).any())))
    if _needs_no_checks(estimator, X):
        model = _seeded_copy(estimator, seed)
        model.classes_ = np.arange(2)
        model.n_features_in_ = X.shape[1]
        model._fit(compact(X), y.astype(bool))
        return model
    return seeded(estimator, seed).fit(readable_by(estimator, X), y.astype(np.int64))


def binary_scores(model: BaseEstimator, X: Matrix) -> np.ndarray:
    """Above 0 for the positive class: the margin, else the log-odds, else ±1."""
    if _needs_no_checks(model, X) and getattr(model, "n_features_in_", None) == X.shape[1]:
        return model._margins(X)
    X = readable_by(model, X)
    if hasattr(model, "decision_function") and getattr(model, "probability", None) is not True:
        return np.ravel(model.decision_function(X))
    if hasattr(model, "predict_proba"):
        logs = np.log(np.maximum(model.predict_proba(X), 1e-17))
        return logs[:, 1] - logs[:, 0]
    return 2.0 * model.predict(X) - 1


class BinaryClassifier(ClassifierMixin, MatrixEstimator):
    """The scikit-learn front of a two-class learner. Subclasses write `_fit` and `_margins`."""

    def _fit(self, X: Matrix, y: np.ndarray) -> None:
        raise NotImplementedError

    def _margins(self, X: Matrix) -> np.ndarray:
        raise NotImplementedError

    @atomic_fit
    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        X, y = self._training_data(X, y)
        self._fit(compact(X), y)
        return self

    def decision_function(self, X: MatrixLike) -> np.ndarray:
        """One score a row, above 0 for the second class."""
        return self._margins(self._new_features(X))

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
        tags.target_tags.multi_output = False
        tags.target_tags.single_output = True
        tags.classifier_tags.multi_class = False
        return tags
