"""The model with no features: the loss below which something was learned."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.optimize import minimize
from sklearn.base import BaseEstimator

from prompt_opt.common.partitions import Partitions
from prompt_opt.models.calibrated import Calibrated
from prompt_opt.objective.surrogates import Surrogate
from prompt_opt.selection.cuts import best_cut
from prompt_opt.targets import Grades
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.preferences import Preferences
from prompt_opt.targets.weights import as_counts, as_term_weights

MAX_CELLS = 1_000_000  # of the rows that are looked at, evenly spaced
MANY_LABELS = 200


def _threshold_costs(rows: Instances) -> np.ndarray:
    """What each label would cost below the threshold, and above it."""
    start, label, grade = rows.grades.listed()
    q = rows.grades.shape[1]
    owner = np.repeat(np.arange(len(rows.grades)), np.diff(start))
    relevant = np.bincount(owner, grade > 0, len(rows.grades))
    missed = rows.weights / np.maximum(relevant, 1)
    taken = rows.weights / np.maximum(q - np.diff(start), 1)
    below = np.bincount(label, missed[owner] * (grade > 0), q)
    return np.array([below, np.maximum(taken.sum() - np.bincount(label, taken[owner], q), 0)])


def _sample(cells: int, rows: Instances) -> tuple[np.ndarray, np.ndarray]:
    taken = np.flatnonzero(rows.weights)
    taken = taken[:: max(1, -(-len(taken) * rows.grades.shape[1] // cells))]
    return rows.grades[taken].values, rows.weights[taken]


def featureless_scores(
    parts: Partitions[Instances], term_weights: Sequence[float] | None = None, cut_measure: str = "pro_loss"
) -> np.ndarray:
    """One score for each label, the same in every row: the logistic surrogate's best, at its best cut.

    The rows' weights and the terms' weights count as they do for the model that it is compared with.
    """
    if parts.is_local and isinstance(labels := parts.parts[0].grades, Preferences):  # each label's mean net wins
        return parts.only.weights @ labels.net_wins() / parts.only.weights.sum()
    terms = as_term_weights(term_weights)
    shapes = np.array(parts.each(lambda rows: rows.grades.shape))
    n = shapes[:, 0].sum()
    q = shapes[0, 1]
    scores = None
    if q > MANY_LABELS and n * q > MAX_CELLS:
        # A sample would miss most labels. They get the log-odds that are best for the threshold's two terms.
        costs = terms[1:3, None] * parts.total(_threshold_costs)
        scores = np.subtract(*np.log(costs + 1e-9 * (costs.max() or 1)))
        if cut_measure == "pro_loss":
            return scores
    samples = parts.map(lambda rows: _sample(-(-MAX_CELLS * len(rows.grades) // n), rows))
    return samples.together(partial(_best_constants, scores, terms.tolist(), cut_measure))


def _best_constants(
    scores: np.ndarray | None, term_weights: list[float], cut_measure: str, samples: list[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """Fit the scores to the samples, unless they are given, and shift them to their best cut."""
    grades, weights = map(np.concatenate, zip(*samples, strict=True))
    n, q = grades.shape
    if scores is None:
        surrogate = Surrogate(Grades(grades), "logistic", term_weights, as_counts(weights))

        def objective(outputs: np.ndarray) -> tuple[float, np.ndarray]:
            value, slopes = surrogate.first_order(np.tile(outputs, (n, 1)))
            return value + 0.005 * outputs @ outputs, slopes.sum(axis=0) + 0.01 * outputs

        scores = minimize(objective, np.zeros(q + 1), jac=True, method="L-BFGS-B", tol=1e-6).x[:-1]
    return scores - best_cut(grades, np.tile(scores, (n, 1)), cut_measure, term_weights, weights)


def featureless_like(learner: BaseEstimator, parts: Partitions[Instances]) -> np.ndarray:
    """`featureless_scores` under a learner's own term weights, and cut as its scores are."""
    cut_measure = learner._cut_measure() if isinstance(learner, Calibrated) else "pro_loss"
    return featureless_scores(parts, getattr(learner, "term_weights", None), cut_measure)
