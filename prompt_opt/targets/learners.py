"""What any learner is given as Y, and how its answer is read as scores. Studies and searches all go by this."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from prompt_opt.common import row_blocks
from prompt_opt.common.matrices import is_sparse, row_count
from prompt_opt.common.row_blocks import LazyRows
from prompt_opt.common.types import MatrixLike
from prompt_opt.targets.grades import Grades, as_relevance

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


class Answers(NamedTuple):
    """All that a model says of some rows, from one pass over them."""

    ranking: np.ndarray  # scores in the model's own order, which a cut for each label does not change
    scores: np.ndarray
    probabilities: np.ndarray | None


def label_answers(model: BaseEstimator, X: MatrixLike, offset: np.ndarray | None = None) -> Answers:
    if isinstance(model, Pipeline):
        return label_answers(model[-1], model[:-1].transform(X) if len(model) > 1 else X, offset)
    if hasattr(model, "_answers"):
        return model._answers(X, offset)
    scores = label_scores(model, X, offset)
    return Answers(scores, scores, label_probabilities(model, X, offset) if hasattr(model, "predict_proba") else None)


def in_blocks(X: MatrixLike, n_labels: int, offset: np.ndarray | None) -> Iterator[tuple[MatrixLike, Any]]:
    """X with its offset, whole or, if the answers would be many, a block of rows at a time."""
    n = row_count(X)
    if n * n_labels <= 5 * row_blocks.BLOCK_CELLS:
        return iter([(X, offset)])
    X = X.tocsr() if is_sparse(X) else X
    return (_some_rows(X, offset, span) for span in row_blocks.row_spans(n, n_labels))


def _some_rows(X: Any, offset: np.ndarray | None, span: slice) -> tuple[MatrixLike, np.ndarray | None]:
    features = X[span] if isinstance(X, list | tuple) else _safe_indexing(X, span)
    return features, None if offset is None else offset[span]


def scores_by_rows(
    model: BaseEstimator, X: MatrixLike, n_labels: int, offset: np.ndarray | None = None, read: Answer = label_scores
) -> LazyRows:
    """A model's n × q answers. If they are many, they are computed a block at a time, whenever that is asked for."""
    n = row_count(X)
    if n * n_labels <= 5 * row_blocks.BLOCK_CELLS:
        scores = read(model, X, offset)
        return LazyRows(scores.shape, scores.__getitem__)
    X = X.tocsr() if is_sparse(X) else X

    def rows(span: slice) -> np.ndarray:
        return read(model, *_some_rows(X, offset, span))

    return LazyRows((n, rows(slice(0, 1)).shape[1]), rows)


def label_probabilities(model: BaseEstimator, X: MatrixLike, offset: np.ndarray | None = None) -> np.ndarray:
    """n × q probabilities, from any of scikit-learn's forms of `predict_proba`."""
    probabilities = model.predict_proba(X, **_offset_argument(offset))
    classes = getattr(model, "classes_", None)
    if isinstance(probabilities, list):  # scikit-learn's multi-output form, one array per label
        probabilities = np.column_stack([p @ c for p, c in zip(probabilities, model.classes_, strict=True)])
    elif getattr(model[-1] if isinstance(model, Pipeline) else model, "n_outputs_", None) == 1:
        probabilities = (probabilities @ classes)[:, None]
    return np.asarray(probabilities)
