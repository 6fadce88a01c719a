"""Matching the labels of some data with a model's, by name."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from prompt_opt.common.binary import CERTAIN
from prompt_opt.common.types import MatrixLike
from prompt_opt.targets.grades import Grades, GradesLike
from prompt_opt.targets.learners import label_scores
from prompt_opt.targets.tags import holds_tags


def fitted_label_names(model: BaseEstimator) -> list[str] | None:
    """The names that a learner was fitted with, if any, even inside a Pipeline or a search."""
    while model is not None and not hasattr(model, "label_names_"):
        model = model[-1] if isinstance(model, Pipeline) else getattr(model, "best_estimator_", None)
    return getattr(model, "label_names_", None)


def align_labels(
    grades: np.ndarray, names: Sequence[str], scores: np.ndarray, model_names: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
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
    seen = grades[:, [place.pop(name) for name in model_names]]
    unseen = grades[:, list(place.values())]
    padded = np.pad(scores, ((0, 0), (0, len(place))), constant_values=2 * min(-CERTAIN, scores.min()))
    return np.hstack([seen, np.where(unseen > 0, unseen, np.nan)]), padded


def matched(
    model: BaseEstimator, X: MatrixLike, Y: GradesLike, mask: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Y's grades, with NaN for unknown, and the model's scores for X, over the same rows and labels."""
    known, scores = fitted_label_names(model), label_scores(model, X)
    if not known and holds_tags(Y):
        raise ValueError("Y holds tags, but the model was fitted without label names. Give Y as a matrix.")
    grades, numbered = Grades.of(Y, mask, X=X, known_names=known or ()), [str(k) for k in range(scores.shape[1])]
    names, model_names = grades.label_names or numbered, known or numbered
    if grades.label_names and (known or set(names) == set(numbered)):
        return align_labels(grades.values, names, scores, model_names)
    return grades.values, scores
