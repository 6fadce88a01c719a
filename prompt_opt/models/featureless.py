"""The model with no features: the loss below which something was learned."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from prompt_opt.common.partitions import Partitions
from prompt_opt.models.folds import best_threshold
from prompt_opt.models.spread import Rows
from prompt_opt.objective.surrogates import Surrogate
from prompt_opt.targets import Grades, as_sample_weight

MOST_CELLS = 1_000_000  # of the rows that are looked at, evenly spaced
MANY_LABELS = 200


def _threshold_costs(rows: Rows) -> np.ndarray:
    """What each label would cost below the threshold, and above it."""
    (start, label, grade), q = rows.grades.listed(), rows.grades.shape[1]
    owner = np.repeat(np.arange(len(rows.grades)), np.diff(start))
    relevant = np.bincount(owner, grade > 0, len(rows.grades))
    missed, taken = rows.weights / np.maximum(relevant, 1), rows.weights / np.maximum(q - np.diff(start), 1)
    below = np.bincount(label, missed[owner] * (grade > 0), q)
    return np.array([below, np.maximum(taken.sum() - np.bincount(label, taken[owner], q), 0)])


def _sample(cells: int, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    taken = np.flatnonzero(rows.weights)
    taken = taken[:: max(1, -(-len(taken) * rows.grades.shape[1] // cells))]
    return rows.grades[taken].values, rows.weights[taken]


def featureless_scores(grades: Grades, sample_weight: ArrayLike | None = None) -> np.ndarray:
    """One score for each label, the same in every row: the logistic surrogate's best, at its best threshold."""
    rows = Rows(np.empty((len(grades), 0)), grades, as_sample_weight(sample_weight, len(grades)))
    return featureless_of_parts(Partitions([rows]))


def featureless_of_parts(parts: Partitions[Rows]) -> np.ndarray:
    """A sample would miss most of many labels. Those get the log-odds that are best for the threshold's two terms."""
    shapes = np.array(parts.each(lambda rows: rows.grades.shape))
    if (q := shapes[0, 1]) > MANY_LABELS and shapes[:, 0].sum() * q > MOST_CELLS:
        costs = parts.total(_threshold_costs)
        return np.subtract(*np.log(costs + 1e-9 * (costs.max() or 1)))
    n = shapes[:, 0].sum()
    return parts.map(lambda rows: _sample(-(-MOST_CELLS * len(rows.grades) // n), rows)).together(_best_constants)


def _best_constants(samples: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    values, weights = map(np.concatenate, zip(*samples, strict=True))
    grades = Grades(values)
    surrogate = Surrogate(grades, sample_weight=weights / weights.mean())

    def objective(outputs: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = surrogate.first_order(np.tile(outputs, (len(grades), 1)))
        return value + 0.005 * outputs @ outputs, slopes.sum(axis=0) + 0.01 * outputs

    scores = minimize(objective, np.zeros(grades.shape[1] + 1), jac=True, method="L-BFGS-B", tol=1e-6).x[:-1]
    return scores - best_threshold(grades, np.tile(scores, (len(grades), 1)))
