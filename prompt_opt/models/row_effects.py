"""What a fitted model owes to each training row, from the derivatives of its solution."""

from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from prompt_opt.common.estimator import draw_seeds
from prompt_opt.common.frames import weights_like
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.types import ArrayLike, MatrixLike
from prompt_opt.common.workers import blas_threads, worker_count
from prompt_opt.models.prompt import PROMPT
from prompt_opt.models.prompt_cv import PROMPTCV
from prompt_opt.models.representations import KernelRepresentation
from prompt_opt.models.table_ranker import TableRanker
from prompt_opt.models.tag_names import name_offset
from prompt_opt.objective import Problem
from prompt_opt.objective.hessian import check_differentiable
from prompt_opt.objective.losses import as_loss
from prompt_opt.objective.penalties import as_penalty
from prompt_opt.solvers import solve
from prompt_opt.solvers.leave_one_out import left_out_outputs
from prompt_opt.solvers.sensitivity import Optimum, Sensitivity
from prompt_opt.targets import Grades, GradesLike, as_term_weights
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.names import fitted_label_names, grades_for

LEFT_OUT_TOL = 1e-4
INFLUENCE_TOL = 1e-6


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
        grades = Grades.of(Y, mask, X=X, known_names=fitted_label_names(model) or ())
        weights = weights_like(sample_weight, X, Y)
        return learner_and_rows(
            model[-1], model[:-1].transform(X) if len(model) > 1 else X, grades, weights, None, offset
        )
    if isinstance(model, TableRanker):
        if offset is not None:
            raise ValueError("TableRanker takes no offset.")
        has_column = sample_weight is None and model.weights in getattr(X, "columns", ())
        weights = weights_like(cast(Any, X)[model.weights] if has_column else sample_weight, X, None)
        features = model._features(X)
        grades = Grades.of(model.grades_of(X, Y), mask, X=X)
        return learner_and_rows(model.learner_, features, grades, weights, None, name_offset(model, features))
    if getattr(model, "takes_offset_", False) != (offset is not None):
        raise ValueError(f"This model was fitted with {'no' if offset is not None else 'an'} offset.")
    rows = Instances.of(X, grades_for(model, X, Y, mask), weights_like(sample_weight, X, Y), offset=offset)
    return model, rows.with_features(model._new_features(X)) if hasattr(model, "_new_features") else rows


def chosen_settings(learner: BaseEstimator) -> PROMPT:
    """The `PROMPT` whose problem this learner solved."""
    if not isinstance(learner, PROMPT):
        raise ValueError(
            f"{type(learner).__name__} is no single PROMPT problem, so it has no Hessian. Use PROMPTCV with a smooth "
            "loss, or out_of_fold_scores."
        )
    return learner._chosen() if isinstance(learner, PROMPTCV) else learner


def can_leave_out(learner: BaseEstimator) -> bool:
    """Whether `left_out_scores` takes this learner."""
    if not isinstance(learner, PROMPT) or (settings := chosen_settings(learner)).features is not None:
        return False
    try:
        check_differentiable(as_loss(settings.loss), as_penalty(settings.penalty), settings.penalty_ratio)
    except ValueError:
        return False
    return True


class _Fit(NamedTuple):
    settings: PROMPT
    optimum: Optimum
    representation: Any


def _solved(learner: PROMPT, rows: Instances, tol: float) -> _Fit:
    """The learner's problem on these rows, solved more tightly from its own weights."""
    settings = chosen_settings(learner)
    if settings.features is not None:
        raise ValueError(
            "Label-specific features are made from every row's labels, so no Newton step can take a row out of them. "
            "Use a kernel in their place, or out_of_fold_scores."
        )
    (seed,) = draw_seeds(0 if settings.random_state is None else settings.random_state, 1)
    problem, representation = settings._formulate(Partitions([rows]), seed)
    problem = problem.with_lam(settings.lam)
    check_differentiable(problem.loss, problem.penalty, problem.penalty_ratio)
    start = learner.w_ if len(learner.w_) == problem.n_weights else None
    found = solve(problem, tol=min(tol, settings.tol), start=start, n_jobs=settings.n_jobs)
    return _Fit(settings, Optimum(problem, problem.design.arrange(found.w)), representation)


def left_out_scores(learner: PROMPT, rows: Instances) -> np.ndarray:
    """At the PRO loss's own threshold."""
    with blas_threads(worker_count(getattr(learner, "n_jobs", None))):
        optimum = _solved(learner, rows, LEFT_OUT_TOL).optimum
        outputs = optimum.problem.pairs.plus_offset(left_out_outputs(optimum))
    return outputs[:, :-1] - outputs[:, -1:]


def leave_one_out_scores(
    model: BaseEstimator,
    X: MatrixLike,
    Y: GradesLike | str,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    offset: ArrayLike | None = None,
) -> np.ndarray:
    """Each training row's scores as if it had been left out of the fit, by one Newton step and with no refit.

    The Hessian is exact up to 1,000 weights, and approximate past that. The settings, the scaling, the vocabulary, a
    kernel's landmarks and any tuned threshold stay those of the whole fit.

    Parameters
    ----------
    model : estimator
        A fitted `PROMPT` or `PROMPTCV`, alone or in a `TableRanker` or a Pipeline. It may have a kernel. It needs a
        smooth loss, and the penalty "l2" or a `LabelGraph`.
    X, Y, sample_weight, mask, offset
        As they were given to `fit`.

    Returns
    -------
    ndarray or DataFrame of shape (n, q)
        In the form of the model's `decision_function`.

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> X, Y = [[1.0], [2.0], [-1.0], [-2.0], [1.5]], [[1], [1], [0], [0], [0]]
    >>> model = PROMPT(loss="logistic").fit(X, Y)
    >>> bool(leave_one_out_scores(model, X, Y)[4, 0] > model.decision_function(X)[4, 0])
    True
    """
    learner, rows = learner_and_rows(model, X, Y, sample_weight, mask, offset)
    scores = left_out_scores(learner, rows)
    if (calibration := getattr(learner, "calibration_", None)) is not None:
        scores = calibration.rethresholded(scores, learner.threshold)
    return model._answer(scores, X) if isinstance(model, TableRanker) else scores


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
    test = learner_and_rows(model, X_test, Y_test, np.ones(np.shape(X_test)[0]), offset=test_offset)[1]
    settings, optimum, representation = _solved(learner, rows, INFLUENCE_TOL)
    features, shift = test.X, test.offset
    on_test = Problem.from_data(
        representation.features(features) if isinstance(representation, KernelRepresentation) else features,
        test.grades,
        1 / len(test.grades),
        settings.term_weights,
        settings.fit_intercept,
        surrogate=settings.surrogate,
        loss=settings.loss,
        offset=None if shift is None else settings.offset_scale * shift,
    )
    gradient = on_test.design.adjoint(Optimum(on_test, optimum.weights).output_gradient)
    sensitivity = Sensitivity(optimum, gradient, INFLUENCE_TOL)
    return sensitivity.row_weights(rows.grades, as_term_weights(settings.term_weights), settings.surrogate)
