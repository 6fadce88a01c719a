"""What any learner is given as Y, and how its answer is read as scores. Studies and searches all go by this."""

from collections.abc import Callable, Sized

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from prompt_opt.common import row_blocks
from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.row_blocks import LazyRows
from prompt_opt.common.types import MatrixLike
from prompt_opt.targets.grades import Grades, as_relevance, best_labels

Answer = Callable[[BaseEstimator, MatrixLike, np.ndarray | None], np.ndarray]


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


def _offset_argument(offset: np.ndarray | None) -> dict[str, np.ndarray]:
    """Other libraries' learners have no such parameter, so it is passed only where there is an offset."""
    return {} if offset is None else {"offset": offset}


def label_scores(model: BaseEstimator, X: MatrixLike, offset: np.ndarray | None = None) -> np.ndarray:
    """n × q scores, above 0 for a predicted label: `decision_function`, or else `predict_proba` − ½."""
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(X, **_offset_argument(offset)))
        return scores[:, None] if np.ndim(scores) == 1 else scores
    return label_probabilities(model, X, offset) - 0.5


def scores_by_rows(
    model: BaseEstimator, X: MatrixLike, n_labels: int, offset: np.ndarray | None = None, read: Answer = label_scores
) -> LazyRows:
    """A model's n × q answers. If they are many, they are computed a block at a time, whenever that is asked for."""
    n, *_ = getattr(X, "shape", None) or [len(X) if isinstance(X, Sized) else 0]
    if n * n_labels <= 5 * row_blocks.BLOCK_CELLS:
        scores = read(model, X, offset)
        return LazyRows(scores.shape, scores.__getitem__)
    X = X.tocsr() if is_sparse(X) else X

    def rows(span: slice) -> np.ndarray:
        features = X[span] if isinstance(X, list | tuple) else _safe_indexing(X, span)
        return read(model, features, None if offset is None else offset[span])

    return LazyRows((n, rows(slice(0, 1)).shape[1]), rows)


def top_labels(
    model: BaseEstimator, X: MatrixLike, n_labels: int, k: int, offset: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Each row's k best labels, their scores, and their probabilities if the model has any."""
    scores = scores_by_rows(model, X, n_labels, offset)
    chances = None
    if hasattr(model, "predict_proba"):
        chances = scores_by_rows(model, X, n_labels, offset, label_probabilities)
    found = []
    for span in row_blocks.row_spans(*scores.shape):
        best = best_labels(block := scores[span], k)
        values = [block] if chances is None else [block, chances[span]]
        found.append([best, *(np.take_along_axis(each, best, 1) for each in values)])
    best, top_scores, *confidences = map(np.concatenate, zip(*found, strict=True))
    return best, top_scores, confidences[0] if confidences else None


def label_probabilities(model: BaseEstimator, X: MatrixLike, offset: np.ndarray | None = None) -> np.ndarray:
    """n × q probabilities, from any of scikit-learn's forms of `predict_proba`."""
    probabilities = model.predict_proba(X, **_offset_argument(offset))
    classes = getattr(model, "classes_", None)
    if isinstance(probabilities, list):  # scikit-learn's multi-output form, one array per label
        probabilities = np.column_stack([p @ c for p, c in zip(probabilities, model.classes_, strict=True)])
    elif getattr(model[-1] if isinstance(model, Pipeline) else model, "n_outputs_", None) == 1:
        probabilities = (probabilities @ classes)[:, None]
    return np.asarray(probabilities)
