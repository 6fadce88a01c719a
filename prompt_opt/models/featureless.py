"""The model with no features: the loss below which something was learned."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from prompt_opt.models.folds import best_threshold
from prompt_opt.objective.surrogates import Surrogate
from prompt_opt.targets import Grades, as_sample_weight

MOST_CELLS = 1_000_000  # of the rows that are looked at, evenly spaced


def featureless_scores(grades: Grades, sample_weight: ArrayLike | None = None) -> np.ndarray:
    """One score for each label, the same in every row: the logistic surrogate's best, at its best threshold."""
    weights = as_sample_weight(sample_weight, len(grades))
    rows = np.flatnonzero(weights)
    rows = rows[:: -(-len(rows) * grades.shape[1] // MOST_CELLS)]
    grades = grades[rows]
    surrogate = Surrogate(grades, sample_weight=weights[rows] / weights[rows].mean())

    def objective(outputs: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = surrogate.first_order(np.tile(outputs, (len(rows), 1)))
        return value + 0.005 * outputs @ outputs, slopes.sum(axis=0) + 0.01 * outputs

    scores = minimize(objective, np.zeros(grades.shape[1] + 1), jac=True, method="L-BFGS-B", tol=1e-6).x[:-1]
    return scores - best_threshold(grades, np.tile(scores, (len(rows), 1)))
