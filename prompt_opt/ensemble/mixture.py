"""Weights over several models' scores, and a threshold for each row: two small convex problems."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from prompt_opt.common.types import ArrayLike
from prompt_opt.objective.surrogates import Surrogate
from prompt_opt.selection.calibration import row_summaries, score_deviation
from prompt_opt.targets import Grades, as_sample_weight, as_term_weights

_RIDGE = 1e-4  # on standardised coefficients, a row; it keeps them finite where the scores make no error

MAX_COMPARED = 5000


def _fitted(
    surrogate: Surrogate, scores: np.ndarray, summaries: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The a ≥ 0 and t at which outputs of [Σ aₘ·scoresₘ, summaries·t] have the least loss, and that loss a row."""
    m, n = scores.shape[:2]
    spread = np.array([score_deviation(each, weights) for each in scores]) + 1e-12
    size = np.sqrt(np.average(summaries**2, 0, weights)) + 1e-12
    scores = scores / spread[:, None, None]
    summaries = summaries / size

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        outputs = np.column_stack([np.tensordot(point[:m], scores, 1), summaries @ point[m:]])
        value, slope = surrogate.first_order(outputs)
        gradient = np.r_[np.tensordot(scores, slope[:, :-1], 2), slope[:, -1] @ summaries]
        return value / n + _RIDGE * point @ point / 2, gradient / n + _RIDGE * point

    start = np.r_[np.full(m, 1 / m), np.zeros(len(size))]
    bounds = [(0, None)] * m + [(None, None)] * len(size)
    found = minimize(objective, start, jac=True, bounds=bounds, method="L-BFGS-B", options={"ftol": 1e-8})
    return found.x[:m] / spread, found.x[m:] / size, float(found.fun)


class Mixer:
    """Fits a blend to held-out scores of one Y, under the logistic `surrogate`."""

    def __init__(self, grades: Grades, term_weights: Sequence[float], sample_weight: ArrayLike | None = None) -> None:
        self.weights = weights = as_sample_weight(sample_weight, len(grades))
        self.surrogate = Surrogate(grades, "logistic", term_weights, weights / weights.mean())
        # Comparing two models needs no more than some thousands of rows.
        self.sample = slice(None, None, -(-len(grades) // MAX_COMPARED))
        few = weights[self.sample]
        self.sampled = Surrogate(grades[self.sample], "logistic", term_weights, few / few.mean())
        at_threshold = (as_term_weights(term_weights) * [0, 1, 1, 0]).tolist()
        self.cut = Surrogate(grades, "logistic", at_threshold, weights / weights.mean()) if any(at_threshold) else None

    def loss(self, scores: np.ndarray) -> float:
        """One model's loss at its best scale and shift. It is a smoother guide than the PRO loss."""
        scores = scores[self.sample]
        return _fitted(self.sampled, scores[None], np.ones((len(scores), 1)), self.weights[self.sample])[2]

    def blend(self, scores: Sequence[np.ndarray]) -> tuple[np.ndarray, float]:
        """A weight for each model, and the one threshold that goes with them."""
        weights, (shift,), _ = _fitted(self.surrogate, np.array(scores), np.ones((len(scores[0]), 1)), self.weights)
        return weights, shift

    def threshold(self, blended: np.ndarray) -> np.ndarray:
        """The threshold's coefficients on `row_summaries`, which are 0 where they cannot be fitted."""
        if self.cut is not None and np.ptp(blended):
            (scale,), threshold, _ = _fitted(self.cut, blended[None], row_summaries(blended), self.weights)
            if scale > 0:
                return threshold / scale
        return np.zeros(4)


def above_threshold(blended: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    """Blended scores less each row's own threshold. No row's order changes."""
    return blended - (row_summaries(blended) @ threshold)[:, None]
