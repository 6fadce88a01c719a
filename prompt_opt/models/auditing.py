"""The training rows whose tags are most likely wrong."""

from typing import cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from prompt_opt.common.checks import check_count
from prompt_opt.common.types import ArrayLike, MatrixLike
from prompt_opt.models.prompt import PROMPT
from prompt_opt.models.row_effects import can_leave_out, chosen_settings, learner_and_rows, left_out_scores
from prompt_opt.selection.calibration import calibrate
from prompt_opt.selection.criteria import Criterion
from prompt_opt.selection.learners import in_row_order, score_path
from prompt_opt.selection.splits import make_folds
from prompt_opt.targets import GradesLike, format_tags, grades_from_scores
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.names import fitted_label_names

FOLDS = 5


def _unseen_scores(learner: BaseEstimator, rows: Instances) -> np.ndarray:
    """Each row's scores from a model that has not learned from it: by leave-one-out if it can, or else by folds."""
    if can_leave_out(learner):
        return left_out_scores(learner, rows)
    settings = chosen_settings(learner) if isinstance(learner, PROMPT) else clone(learner)
    folds = make_folds(FOLDS, rows, 0)
    return in_row_order([next(score_path(settings, None, [{}], rows, fold)) for fold in folds], folds)


def surprise(grades: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """−log p(the least likely given tag) − log(1 − p(the likeliest tag that is not given)), for each row."""
    weakest_given = np.where(grades > 0, log_odds, np.inf).min(axis=1)
    strongest_absent = np.where(grades == 0, log_odds, -np.inf).max(axis=1)
    return np.logaddexp(0, -weakest_given) + np.logaddexp(0, strongest_absent)


def audit(
    model: BaseEstimator,
    X: MatrixLike,
    Y: GradesLike | str,
    top: int | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    offset: ArrayLike | None = None,
) -> pd.DataFrame:
    """List the training rows, from the one whose tags are most likely wrong.

    Each row is judged by a model that has not learned from it: by `leave_one_out_scores` where that applies, and
    otherwise by five folds. Those scores are calibrated, and a row's score is its surprise: −log of the probability
    of its least likely tag, plus −log of the probability that the likeliest other tag is absent.

    Parameters
    ----------
    model : estimator
        Any fitted learner of ours, alone or in a `TableRanker` or a Pipeline.
    X, Y, sample_weight, mask, offset
        As they were given to `fit`.
    top : int, optional
        The most rows to list. By default, all that have a known label.

    Returns
    -------
    DataFrame
        The table's identifiers, and the columns `given`, `suggested` and `score`, under X's index or the rows' numbers.

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> X, Y = [[x] for x in range(-9, 10)], ["oak", *["elm"] * 8, *["oak"] * 10]
    >>> audit(PROMPT(loss="logistic").fit(X, Y), X, Y, top=1)[["given", "suggested"]]
      given suggested
    0   oak       elm
    """
    learner, rows = learner_and_rows(model, X, Y, sample_weight, mask, offset)
    if not rows.grades.has_irrelevant:
        raise ValueError("Every known label is relevant, so no row has a wrong tag to find.")
    grades = rows.grades.values
    scores = _unseen_scores(learner, rows)
    calibration = calibrate(grades, scores, Criterion("f1"), rows.weights)
    surprises = surprise(grades, calibration.log_odds(scores))
    order = np.argsort(-surprises, kind="stable")
    order = order[~np.isnan(grades).all(axis=1)[order]][: None if top is None else check_count("top", top)]

    names = fitted_label_names(model) or [str(k) for k in range(grades.shape[1])]
    suggested = grades_from_scores(calibration.rethresholded(scores[order]))
    found = pd.DataFrame(
        {
            "given": [format_tags(row, names) for row in np.nan_to_num(grades[order])],
            "suggested": [format_tags(row, names) for row in suggested],
            "score": surprises[order],
        },
        X.index[order] if isinstance(X, pd.DataFrame) else order,
    )
    identifiers = [name for name in getattr(model, "identifiers_", ()) if name in getattr(X, "columns", ())]
    for place, name in enumerate(identifiers):
        found.insert(place, name, cast(pd.DataFrame, X)[name].to_numpy()[order], allow_duplicates=True)
    return found
