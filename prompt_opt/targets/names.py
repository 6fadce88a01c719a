"""Matching the labels of some data with a model's, by name."""

from collections.abc import Sequence

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from prompt_opt.common.binary import CERTAIN
from prompt_opt.common.frames import as_pandas
from prompt_opt.common.row_blocks import LazyRows
from prompt_opt.common.types import ArrayLike, MatrixLike
from prompt_opt.targets.grades import Grades, GradesLike, SparseGrades, grades_by_rows
from prompt_opt.targets.learners import Answer, label_scores, scores_by_rows
from prompt_opt.targets.preferences import as_labels
from prompt_opt.targets.tags import holds_tags


def fitted_label_names(model: BaseEstimator) -> list[str] | None:
    """The names that a learner was fitted with, if any, even inside a Pipeline or a search."""
    while model is not None and not hasattr(model, "label_names_"):
        model = model[-1] if isinstance(model, Pipeline) else getattr(model, "best_estimator_", None)
    return getattr(model, "label_names_", None)


def grades_for(model: BaseEstimator, X: MatrixLike, Y: GradesLike, mask: ArrayLike | None = None) -> Grades:
    """Y's grades for the model's labels alone, in its order."""
    known = fitted_label_names(model)
    grades = Grades.of(as_labels(Y, X), mask, X=X, known_names=known or ())
    if known and grades.label_names and grades.label_names != known:
        place = {name: k for k, name in enumerate(grades.label_names)}
        if absent := [name for name in known if name not in place]:
            raise ValueError(f"Y lacks {len(absent)} of the model's labels, such as {absent[0]!r}.")
        grades = SparseGrades(grades.as_csr()[:, [place[name] for name in known]], known)
    if grades.shape[1] != len(model.classes_):
        raise ValueError(f"Y has {grades.shape[1]} labels, but the model has {len(model.classes_)}.")
    return grades


def aligned_by_rows(
    grades: LazyRows, names: Sequence[str], scores: LazyRows, model_names: Sequence[str]
) -> tuple[LazyRows, LazyRows]:
    """Grades and scores over the model's labels, and then over the data's others.

    A label that the model never saw ranks last where it is relevant. Elsewhere it is unknown (NaN), since
    to count it as rightly rejected would reward the model for each misspelt tag.
    """
    if list(names) == list(model_names):
        return grades, scores
    place = {name: k for k, name in enumerate(names)}
    if absent := [name for name in model_names if name not in place]:
        raise ValueError(f"Y lacks {len(absent)} of the model's labels, such as {absent[0]!r}.")
    if len(place) < len(names):
        raise ValueError("Y has two labels of one name, so they cannot be matched with the model's.")
    seen = [place.pop(name) for name in model_names]
    unseen = list(place.values())

    def reordered(span: slice) -> np.ndarray:
        block = grades[span].take(seen + unseen, axis=1)
        block[:, len(seen) :][block[:, len(seen) :] == 0] = np.nan
        return block

    def padded(span: slice) -> np.ndarray:
        block = scores[span]
        return np.pad(block, ((0, 0), (0, len(unseen))), constant_values=2 * min(-CERTAIN, block.min()))

    return LazyRows(grades.shape, reordered), LazyRows((len(scores), scores.shape[1] + len(unseen)), padded)


def matched_by_rows(
    model: BaseEstimator,
    X: MatrixLike,
    Y: GradesLike,
    mask: ArrayLike | None = None,
    offset: np.ndarray | None = None,
    read: Answer = label_scores,
) -> tuple[LazyRows, LazyRows]:
    """Y's grades, with NaN for unknown, and the model's scores for X, over the same rows and labels."""
    known = fitted_label_names(model)
    Y = model.grades_of(X, Y) if hasattr(model, "grades_of") else as_pandas(Y)  # it may know how Y is written
    if not known and holds_tags(Y):
        raise ValueError("Y holds tags, but the model was fitted without label names. Give Y as a matrix.")
    grades = Grades.of(Y, mask, X=X, known_names=known or ())
    scores = scores_by_rows(model, X, grades.shape[1], offset, read)
    numbered = [str(k) for k in range(scores.shape[1])]
    names = grades.label_names or numbered
    model_names = known or numbered
    if grades.label_names and (known or set(names) == set(numbered)):
        return aligned_by_rows(grades_by_rows(grades), names, scores, model_names)
    return grades_by_rows(grades), scores
