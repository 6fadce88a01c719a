"""What any learner is given as Y, and how its answer is read as scores. Studies and searches all go by this."""

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline

from prompt_opt.common.types import MatrixLike
from prompt_opt.targets.grades import Grades, as_relevance


def takes_grades(learner: BaseEstimator) -> bool:
    """False for a scikit-learn classifier, which would take each grade for a class, and true for all else.

    A classifier that does take grades says so by a true `takes_grades` attribute, as ours do. A Pipeline or
    a search follows the learner inside it.

    Parameters
    ----------
    learner : estimator

    Returns
    -------
    bool

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> takes_grades(RandomForestClassifier())
    False
    """
    if hasattr(learner, "takes_grades"):
        return bool(learner.takes_grades)
    if isinstance(learner, Pipeline):
        return takes_grades(learner[-1])
    if not (hasattr(learner, "__sklearn_tags__") and is_classifier(learner)):
        return True
    inner = getattr(learner, "estimator", None)
    return hasattr(inner, "__sklearn_tags__") and is_classifier(inner) and takes_grades(inner)


def training_targets(learner: BaseEstimator, grades: Grades) -> np.ndarray:
    """The grades, or 0/1 for a learner that does not take them."""
    return grades.masked() if takes_grades(learner) else as_relevance(grades).astype(np.int64)


def label_scores(model: BaseEstimator, X: MatrixLike) -> np.ndarray:
    """n × q scores, above 0 for a predicted label: `decision_function`, or else `predict_proba` − ½."""
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(X))
        return scores[:, None] if np.ndim(scores) == 1 else scores
    return label_probabilities(model, X) - 0.5


def label_probabilities(model: BaseEstimator, X: MatrixLike) -> np.ndarray:
    """n × q probabilities, from any of scikit-learn's forms of `predict_proba`."""
    probabilities, classes = model.predict_proba(X), getattr(model, "classes_", None)
    if isinstance(probabilities, list):  # scikit-learn's multi-output form, one array per label
        probabilities = np.column_stack([p @ c for p, c in zip(probabilities, model.classes_, strict=True)])
    elif getattr(model[-1] if isinstance(model, Pipeline) else model, "n_outputs_", None) == 1:
        probabilities = (probabilities @ classes)[:, None]
    return np.asarray(probabilities)
