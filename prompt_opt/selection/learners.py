"""Any learner as a path of the cross-validation loop."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import has_fit_parameter

from prompt_opt.common.estimator import readable_by, seeded, with_parameters
from prompt_opt.common.types import Fold, Folds, MatrixLike, Seed
from prompt_opt.features.table_encoder import as_features
from prompt_opt.selection.splits import check_partition, make_folds, split_instances
from prompt_opt.targets.grades import GradesLike
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.learners import label_scores, training_targets


def with_value(model: BaseEstimator, parameter: str | None, value: Any, seed: Seed) -> BaseEstimator:
    """A clone with one value to try, or with a dict of them if `parameter` is None. Estimators get the seed."""

    def ready(each: object) -> object:
        unseeded = isinstance(each, BaseEstimator) and getattr(each, "random_state", None) is None
        return seeded(each, seed) if unseeded else each

    settings = value if parameter is None else {parameter: value}
    return with_parameters(model, {name: ready(each) for name, each in settings.items()})


def score_path(
    model: BaseEstimator,
    parameter: str | None,
    values: Sequence[object],
    rows: Instances,
    fold: Fold,
    seed: Seed = None,
) -> Iterator[np.ndarray]:
    """Yield the scores of a fold's held-out rows for each value, as `with_value` sets it."""
    train, test = split_instances(model, rows, fold)
    if getattr(model, "path_parameter", "") == parameter:  # it can start each fit from the last
        yield from clone(model).score_path(train.X, train.grades, test.X, values, train.weights)
        return
    for value in values:
        learner = fit_learner(with_value(model, parameter, value, seed), train)
        yield label_scores(learner, readable_by(learner, test.X), test.offset)


def fit_learner(learner: BaseEstimator, rows: Instances) -> BaseEstimator:
    """Fit any learner, with X and Y in the form that it takes. Weights and groups are passed only if they matter."""
    options = {}
    if (rows.weights != 1).any():
        options["sample_weight"] = rows.weights
    if rows.groups is not None and (has_fit_parameter(learner, "groups") or hasattr(learner, "cv")):
        options["groups"] = rows.groups
    if rows.offset is not None:
        options["offset"] = rows.offset
    for name in options:
        if not has_fit_parameter(learner, name):
            raise ValueError(f"{type(learner).__name__} takes no {name}.")
    # Our own learners take the grades as they are, with their names and however sparse.
    targets = rows.grades if hasattr(learner, "predict_tags") else training_targets(learner, rows.grades)
    return learner.fit(readable_by(learner, rows.X), targets, **options)


def in_row_order(by_fold: Sequence[np.ndarray], folds: Sequence[Fold]) -> np.ndarray:
    """The folds' held-out scores as one matrix."""
    return np.vstack(by_fold)[np.argsort(np.concatenate([test for _, test in folds]))]


def out_of_fold_scores(
    estimator: BaseEstimator, X: MatrixLike, Y: GradesLike, cv: Folds = 5, random_state: Seed = None
) -> np.ndarray:
    """Score each row by a model that was fitted without it.

    Use this in place of `cross_val_predict(method="decision_function")`, which re-codes each column of Y.

    Parameters
    ----------
    estimator : estimator
    X, Y
        Features and grades.
    cv, random_state
        As in `PROMPTCV`. Each row must be in exactly one test fold.

    Returns
    -------
    ndarray of shape (n, q)

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> data = load_ranked_digits(60)
    >>> out_of_fold_scores(PROMPT(), data.X, data.Y, cv=2).shape
    (60, 10)
    """
    rows = Instances.of(X, Y)
    roles = {role: getattr(estimator, role) for role in ("text", "nominal", "drop", "ids") if hasattr(estimator, role)}
    folds = make_folds(cv, rows.with_features(as_features(X, **roles)), random_state)
    check_partition(folds, np.arange(len(rows)))
    return in_row_order([next(score_path(estimator, None, [{}], rows, fold)) for fold in folds], folds)
