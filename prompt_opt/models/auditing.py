"""The training rows whose tags are most likely wrong."""

from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from sklearn.base import BaseEstimator

from prompt_opt.common.checks import check_count
from prompt_opt.common.estimator import readable_by
from prompt_opt.common.types import ArrayLike, MatrixLike
from prompt_opt.models.row_effects import left_out_scores
from prompt_opt.models.training_rows import as_training_rows, learner_and_rows
from prompt_opt.selection.calibration import Calibration, calibrate
from prompt_opt.selection.criteria import Criterion
from prompt_opt.selection.held_out import CALIBRATION_CELLS
from prompt_opt.targets import GradesLike, format_tags, grades_from_scores, label_scores
from prompt_opt.targets.grades import has_orders
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.names import fitted_label_names

FOLDS = 5
USUAL_SHARE = 0.005  # of the rows, which seem reversed where none is


def _unseen_scores(learner: Any, rows: Instances) -> tuple[np.ndarray, str]:
    """Each row's scores from a model that has not learned from it, and how they were found."""
    if not hasattr(learner, "digest_"):  # another library's learner, which may or may not have seen these rows
        return left_out_scores(learner, rows, FOLDS)
    digest = learner.digest_
    if digest is None or digest.difference(rows) is None or digest.has_seen_many(rows):
        return left_out_scores(learner, as_training_rows(learner, rows), FOLDS)
    return label_scores(learner, readable_by(learner, rows.X), rows.offset), "the model's own scores"


def _ordered_pairs(grades: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each two relevant labels of different grades: their row, and the higher one's score less the lower one's."""
    rows, labels = np.nonzero(grades > 0)
    tags = pd.DataFrame({"row": rows, "grade": grades[rows, labels], "score": scores[rows, labels]})
    pairs = tags.merge(tags, on="row", suffixes=("", "_lower"))
    pairs = pairs[pairs["grade"] > pairs["grade_lower"]]
    return pairs["row"].to_numpy(), (pairs["score"] - pairs["score_lower"]).to_numpy()


def order_surprise(grades: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The log-odds that a row's order is reversed, as a surprise: log(1 + the odds). It is 0 with no order.

    A pair is in its given order with the probability σ(slope · difference of scores), where the slope is fitted to all
    the pairs. The odds for a row are those of its pairs, tempered by √(their number) since they are not independent.
    Where the likeliest share of reversed rows is several times `USUAL_SHARE`, the surprise counts that many times,
    or once for each of the row's pairs if those are fewer.
    """
    rows, differences = _ordered_pairs(grades, scores)
    if not differences.any():
        return np.zeros(len(grades))
    differences = differences / np.abs(differences).mean()
    slope = minimize_scalar(lambda slope: np.logaddexp(0, -slope * differences).sum(), bounds=(0, 10)).x
    counts = np.bincount(rows, minlength=len(grades))
    log_odds = -slope * np.bincount(rows, differences, len(grades)) / np.sqrt(np.maximum(counts, 1))

    def misfit(share: float) -> float:
        return -np.logaddexp(np.log(share) + log_odds[counts > 0], np.log1p(-share)).sum()

    share = minimize_scalar(misfit, bounds=(1e-4, 0.5)).x
    return np.minimum(max(1, share / USUAL_SHARE), counts) * np.logaddexp(0, log_odds)


def surprise(grades: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """−log p(the least likely given tag) − log(1 − p(the likeliest tag that is not given)), for each row."""
    weakest_given = np.where(grades > 0, log_odds, np.inf).min(axis=1)
    strongest_absent = np.where(grades == 0, log_odds, -np.inf).max(axis=1)
    return np.logaddexp(0, -weakest_given) + np.logaddexp(0, strongest_absent)


def _calibration(rows: Instances, scores: np.ndarray) -> Calibration:
    """From a sample of the rows that have weight."""
    weighted = np.flatnonzero(rows.weights)
    sample = weighted[:: -(-len(weighted) * scores.shape[1] // (CALIBRATION_CELLS // 4))]
    return calibrate(rows.grades[sample].values, scores[sample], Criterion("f1"), rows.weights[sample])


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
    """List the rows, from the one whose tags or whose order of tags is most likely wrong.

    Each row is judged by a model that has not learned from it. The training rows are judged by `leave_one_out_scores`
    where a Newton step applies, and otherwise by five folds. New rows are judged by the model's own scores.
    docs/derivatives.md defines a row's score.

    Parameters
    ----------
    model : estimator
        Any fitted learner of ours, alone or in a `TableRanker` or a Pipeline.
    X, Y, sample_weight, mask, offset
        As they were given to `fit`, or else new rows. Part of the training rows, or a mixture, is refused.
    top : int, optional
        The most rows to list. By default, all that have a known label.

    Returns
    -------
    DataFrame
        The table's identifiers, and the columns `given`, `suggested` and `score`, under X's index or the rows' numbers.
        Its `attrs["method"]` says how the rows were judged.

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> X, Y = [[x] for x in range(-9, 10)], ["oak", *["elm"] * 8, *["oak"] * 10]
    >>> audit(PROMPT(loss="logistic").fit(X, Y), X, Y, top=1)[["given", "suggested"]]
      given suggested
    0   oak       elm
    """
    learner, rows = learner_and_rows(model, X, Y, sample_weight, mask, offset)
    if not (rows.grades.has_irrelevant or has_orders(rows.grades)):
        raise ValueError("Every known label is relevant and none is in an order, so there is nothing to find.")
    grades = rows.grades.values
    scores, method = _unseen_scores(learner, rows)
    surprises = order_surprise(grades, scores)
    if rows.grades.has_irrelevant:
        calibration = _calibration(rows, scores)
        surprises += surprise(grades, calibration.log_odds(scores))
    order = np.argsort(-surprises, kind="stable")
    order = order[~np.isnan(grades).all(axis=1)[order]][: None if top is None else check_count("top", top)]

    names = fitted_label_names(model) or [str(k) for k in range(grades.shape[1])]
    if rows.grades.has_irrelevant:
        suggested = grades_from_scores(calibration.rethresholded(scores[order]))
    else:
        suggested = grades_from_scores(scores[order], len(names))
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
    found.attrs = {"method": method}
    return found
