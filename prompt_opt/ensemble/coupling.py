"""A coupling between labels: each label's score is corrected by a linear function of all the scores."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from prompt_opt.ensemble.context import FoldContext
from prompt_opt.objective import LinearPredictor
from prompt_opt.objective.surrogates import Surrogate

PENALTIES = (300, 60, 12, 2.5)
MAX_LABELS = 300  # it has a weight for each two labels


def _path(
    surrogate: Surrogate, scores: np.ndarray, penalties: Sequence[float], weights: np.ndarray
) -> list[LinearPredictor]:
    """For each penalty, the s + (s − mean)·C + b that minimises the surrogate plus penalty · (‖C‖² + ‖b‖²/100)."""
    n, q = scores.shape
    centre = np.average(scores, 0, weights)
    inputs = np.column_stack([scores - centre, np.full(n, 10.0)])
    own = np.column_stack([scores, np.zeros(n)])
    steps = 1 / np.sqrt(1 + np.average(inputs**2, 0, weights))[:, None]  # so that the weights are alike in curvature

    def objective(point: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        W = steps * point.reshape(q + 1, q)
        value, slope = surrogate.first_order(own + np.pad(inputs @ W, ((0, 0), (0, 1))))
        return value + penalty * np.vdot(W, W), (steps * (inputs.T @ slope[:, :-1] + 2 * penalty * W)).ravel()

    point = np.zeros((q + 1) * q)
    found = []
    for penalty in penalties:
        point = minimize(objective, point, (penalty,), "L-BFGS-B", jac=True, options={"ftol": 1e-6}).x
        W = steps * point.reshape(q + 1, q)
        found.append(LinearPredictor(np.eye(q) + W[:-1].T, 10 * W[-1] - centre @ W[:-1]))
    return found


def fit_coupling(scores: np.ndarray, training: FoldContext) -> tuple[LinearPredictor | None, np.ndarray]:
    """The coupling for a blend's held-out scores, or None if none gains on the folds, and the scores under it.

    Those scores are held out from the coupling too.
    """
    if not 1 < scores.shape[1] <= MAX_LABELS:
        return None, scores

    def path(weights: np.ndarray, penalties: Sequence[float]) -> list[LinearPredictor]:
        surrogate = Surrogate(training.grades, "logistic", training.term_weights, weights)
        return _path(surrogate, scores, penalties, training.sample_weight)

    by_penalty = zip(*(path(weights, PENALTIES) for weights in training.fold_weights), strict=True)
    tried = [scores, *(training.held_out(coupling(scores) for coupling in folds) for folds in by_penalty)]
    best = int(np.argmin([training.loss(each) for each in tried]))
    return (path(training.sample_weight, PENALTIES[:best])[-1] if best else None), tried[best]
