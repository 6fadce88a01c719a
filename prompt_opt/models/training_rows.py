"""Rows as a fitted model's last step sees them, and whether they are the ones that it was fitted to."""

from dataclasses import replace
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from prompt_opt.common.frames import weights_like
from prompt_opt.common.types import ArrayLike, MatrixLike
from prompt_opt.models.table_ranker import TableRanker
from prompt_opt.targets.grades import GradesLike
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.names import fitted_label_names, grades_for


def learner_and_rows(
    model: BaseEstimator,
    X: MatrixLike,
    Y: GradesLike | str,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    offset: ArrayLike | None = None,
) -> tuple[Any, Instances]:
    """A fitted model's last step, and these rows as that step sees them, with its labels in its order."""
    check_is_fitted(model)
    if isinstance(model, Pipeline):
        rows = Instances.of(X, Y, sample_weight, mask, offset=offset, known_names=fitted_label_names(model) or ())
        features = model[:-1].transform(X) if len(model) > 1 else X
        return learner_and_rows(model[-1], features, rows.grades, rows.weights, None, rows.offset)
    if isinstance(model, TableRanker):
        model._new_offset(X, offset)
        rows = model._labelled_rows(X, Y, sample_weight, mask)
        return learner_and_rows(model.learner_, rows.X, rows.grades, rows.weights, None, rows.offset)
    if getattr(model, "takes_offset_", False) != (offset is not None):
        raise ValueError(f"This model was fitted with {'no' if offset is not None else 'an'} offset.")
    rows = Instances.of(X, grades_for(model, X, Y, mask), weights_like(sample_weight, X, Y), offset=offset)
    return model, rows.with_features(model._new_features(X)) if hasattr(model, "_new_features") else rows


def as_training_rows(learner: Any, rows: Instances) -> Instances:
    """The rows with the groups that the fit had. It raises unless they are the learner's training rows."""
    if learner.digest_ is None:
        raise ValueError("This model is of a release that kept no digest of its training rows. Fit it again.")
    difference = learner.digest_.difference(rows)
    if difference:
        raise ValueError(
            f"These are not the rows that the model was fitted to: {difference}. Give the same rows, labels, weights, "
            "mask and offset as to fit, or fit the model to these."
        )
    return replace(rows, groups=learner.digest_.groups)
