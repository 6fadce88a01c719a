"""What a fitted model owes to each training row, from the derivatives of its solution."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from prompt_opt.common.estimator import with_parameters
from prompt_opt.common.matrices import row_count
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.types import ArrayLike, MatrixLike
from prompt_opt.common.workers import blas_threads, worker_count
from prompt_opt.models.predictors import KernelPredictor
from prompt_opt.models.prompt import PROMPT
from prompt_opt.models.table_ranker import TableRanker
from prompt_opt.models.training_rows import as_training_rows, learner_and_rows
from prompt_opt.objective import Problem
from prompt_opt.objective.hessian import check_differentiable
from prompt_opt.objective.losses import as_loss
from prompt_opt.objective.penalties import as_penalty
from prompt_opt.selection.learners import score_path
from prompt_opt.selection.splits import make_folds
from prompt_opt.solvers import solve
from prompt_opt.solvers.leave_one_out import is_affordable, left_out_outputs
from prompt_opt.solvers.sensitivity import Optimum, Sensitivity
from prompt_opt.targets import GradesLike, as_term_weights
from prompt_opt.targets.instances import Instances

FEWEST_FOLDS = 10
ROWS_TIMES_FOLDS = 5000  # few rows get more folds, which cost little and vary less
PRECISION = 1e-6  # of the solution, and of the linear solve behind an influence


class Scores(np.ndarray):
    """An array with `attrs`, as a DataFrame has. Whatever is computed from it is a plain array."""

    attrs: dict[str, str]

    def __array_wrap__(self, array: np.ndarray, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)


def _check_differentiable(learner: BaseEstimator) -> None:
    if not isinstance(learner, PROMPT):
        raise ValueError(
            f"{type(learner).__name__} is no single PROMPT problem, so it has no Hessian. Use PROMPTCV with a smooth "
            "loss, or out_of_fold_scores."
        )
    settings = learner._chosen()
    if settings.features is not None:
        raise ValueError(
            "Label-specific features are made from every row's labels, so no Newton step can take a row out of them. "
            "Use a kernel in their place, or out_of_fold_scores."
        )
    check_differentiable(as_loss(settings.loss), as_penalty(settings.penalty), settings.penalty_ratio)


def _is_differentiable(learner: BaseEstimator) -> bool:
    try:
        _check_differentiable(learner)
    except ValueError:
        return False
    return True


def _as_linear(learner: PROMPT, *parts: Instances) -> tuple[Any, ...]:
    """The learner's settings and some rows, with a kernel turned into the features of the fit's own landmarks.

    The first of the `parts` is the training data.
    """
    settings = with_parameters(learner._chosen(), {"kernel": "linear", "warm_start": False})
    if not isinstance(learner.predictor_, KernelPredictor):
        return settings, *parts
    kernel_map = learner.predictor_.kernel_map
    projection = kernel_map.projection(parts[0].X)
    return settings, *(rows.with_features(kernel_map.apply(rows.X, projection)) for rows in parts)


def _problem(settings: PROMPT, rows: Instances) -> Problem:
    return settings._formulate(Partitions([rows]))[0].with_lam(settings.lam)


def _optimum(problem: Problem, learner: PROMPT) -> Optimum:
    """From the learner's own weights."""
    start = learner.w_ if len(learner._weights()) == problem.n_weights else None
    found = solve(problem, tol=1e-4, start=start, n_jobs=learner.n_jobs)
    return Optimum(problem, problem.design.arrange(found.w)).finished(PRECISION)


def _scores_by_folds(learner: BaseEstimator, rows: Instances, units: np.ndarray, count: int) -> np.ndarray:
    """Each fold starts from nothing. Rows of no weight are dealt too, since they need scores."""
    dealt = Instances(np.empty((len(rows), 0)), rows.grades, np.ones(len(rows)), units)
    scores = np.empty(rows.grades.shape)
    for train, test in make_folds(count, dealt, 0):
        scores[test] = next(score_path(learner, None, [{}], rows, (train, test)))
    return scores


def left_out_scores(learner: BaseEstimator, rows: Instances, n_folds: int) -> tuple[np.ndarray, str]:
    """Each training row's scores from a model that has not learned from its unit, and how they were found."""
    units = replace(rows, weights=np.ones(len(rows))).units(2)
    n_folds = min(n_folds, len(np.unique(units)))
    if not isinstance(learner, PROMPT):
        return _scores_by_folds(clone(learner), rows, units, n_folds), f"{n_folds} folds"
    settings, rows = _as_linear(learner, rows)
    rows = replace(rows, groups=None)
    has_one_design = _is_differentiable(learner) and not settings.flat_threshold
    if has_one_design and is_affordable(rows.X.shape[1] + 1, rows.grades.shape[1] + 1, units):
        with blas_threads(worker_count(learner.n_jobs)):
            optimum = _optimum(_problem(settings, rows), learner)
            outputs = optimum.problem.pairs.plus_offset(left_out_outputs(optimum, units))
        return outputs[:, :-1] - outputs[:, -1:], "a Newton step"
    # lam multiplies a sum over the rows, so a fold gets the total weight that a refit without one unit has.
    settings.lam *= (1 - 1 / len(np.unique(units))) / (1 - 1 / n_folds)
    return _scores_by_folds(settings, rows, units, n_folds), f"{n_folds} folds"


def leave_one_out_scores(
    model: BaseEstimator,
    X: MatrixLike,
    Y: GradesLike | str,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    offset: ArrayLike | None = None,
) -> np.ndarray:
    """Each training row's scores as if it had been left out of the fit, along with its copies and its group.

    They come from one Newton step with the exact Hessian where that is affordable, and otherwise from ten folds, or
    more where the rows are few. The settings, the scaling, the vocabulary, a kernel's landmarks and any tuned threshold
    stay those of the whole fit.

    Parameters
    ----------
    model : estimator
        A fitted `PROMPT` or `PROMPTCV`, alone or in a `TableRanker` or a Pipeline. It may have a kernel. It needs a
        smooth loss, and the penalty "l2" or a `LabelGraph`.
    X, Y, sample_weight, mask, offset
        As they were given to `fit`. Any other rows are refused.

    Returns
    -------
    ndarray or DataFrame of shape (n, q)
        In the form of the model's `decision_function`. Its `attrs["method"]` says how it was computed.

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> X, Y = [[1.0], [2.0], [-1.0], [-2.0], [1.5]], [[1], [1], [0], [0], [0]]
    >>> model = PROMPT(loss="logistic").fit(X, Y)
    >>> bool(leave_one_out_scores(model, X, Y)[4, 0] > model.decision_function(X)[4, 0])
    True
    """
    learner, rows = learner_and_rows(model, X, Y, sample_weight, mask, offset)
    _check_differentiable(learner)
    n_folds = max(FEWEST_FOLDS, ROWS_TIMES_FOLDS // len(rows))
    scores, method = left_out_scores(learner, as_training_rows(learner, rows), n_folds)
    answer = learner._thresholded(scores).view(Scores)
    if isinstance(model, TableRanker):
        answer = model._answer(answer, X)
    answer.attrs = {"method": method}
    return answer


def influence(
    model: BaseEstimator,
    X: MatrixLike,
    Y: GradesLike | str,
    X_test: MatrixLike,
    Y_test: GradesLike | str,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    test_offset: ArrayLike | None = None,
) -> np.ndarray:
    """The derivative of the test rows' mean surrogate loss in each training row's weight.

    A row with a positive value harms those test rows. The surrogate has the model's own loss and term weights.

    Parameters
    ----------
    model, X, Y, sample_weight, mask, offset
        As in `leave_one_out_scores`.
    X_test, Y_test, test_offset
        The test rows. Mark their unknown labels by a masked array.

    Returns
    -------
    ndarray of shape (n,)

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> X, Y = [[1.0], [2.0], [-1.0], [-2.0], [1.5]], [[1], [1], [0], [0], [0]]
    >>> model = PROMPT(loss="logistic").fit(X, Y)
    >>> int(influence(model, X, Y, [[1.4]], [[1]]).argmax())
    4
    """
    learner, rows = learner_and_rows(model, X, Y, sample_weight, mask, offset)
    _check_differentiable(learner)
    test = learner_and_rows(model, X_test, Y_test, np.ones(row_count(X_test)), offset=test_offset)[1]
    settings, rows, test = _as_linear(learner, as_training_rows(learner, rows), test)
    with blas_threads(worker_count(learner.n_jobs)):
        optimum = _optimum(_problem(settings, rows), learner)
        on_test = _problem(settings, test).with_lam(1 / len(test))
        gradient = on_test.design.adjoint(Optimum(on_test, optimum.weights).output_gradient)
        sensitivity = Sensitivity(optimum, gradient, PRECISION)
        return sensitivity.row_weights(
            rows.grades, as_term_weights(settings.term_weights), settings.surrogate, settings.ties
        )
