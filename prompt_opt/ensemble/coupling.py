"""A coupling between labels: each label's score is corrected by a linear function of all the scores."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.optimize import minimize

from prompt_opt.ensemble.context import FoldContext
from prompt_opt.objective import LinearPredictor
from prompt_opt.objective.surrogates import Surrogate
from prompt_opt.selection.search import Path, search

PENALTIES = (300, 60, 12, 2.5)
MAX_LABELS = 300  # it has a weight for each two labels


def _path(
    surrogate: Surrogate, scores: np.ndarray, penalties: Sequence[float], weights: np.ndarray
) -> Iterator[LinearPredictor]:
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
    for penalty in penalties:
        point = minimize(objective, point, (penalty,), "L-BFGS-B", jac=True, options={"ftol": 1e-6}).x
        W = steps * point.reshape(q + 1, q)
        yield LinearPredictor(np.eye(q) + W[:-1].T, 10 * W[-1] - centre @ W[:-1])


def fit_coupling(scores: np.ndarray, training: FoldContext) -> tuple[LinearPredictor | None, np.ndarray]:
    """The coupling for a blend's held-out scores, or None if none gains on the folds, and the scores under it.

    Those scores are held out from the coupling too.
    """
    if not 1 < scores.shape[1] <= MAX_LABELS:
        return None, scores

    def path(weights: np.ndarray, penalties: Sequence[float]) -> Iterator[LinearPredictor]:
        surrogate = Surrogate(training.rows.grades, "logistic", training.term_weights, weights)
        return _path(surrogate, scores, penalties, training.rows.weights)

    def along_penalties(weights: np.ndarray) -> Iterator[np.ndarray]:
        yield scores  # with no coupling
        yield from (coupling(scores) for coupling in path(weights, PENALTIES))

    folds = list(map(along_penalties, training.fold_weights))
    best = search(Path(folds, 1 + len(PENALTIES)), training.held_out_loss).best
    if best.place == 0:
        return None, scores
    *_, coupling = path(training.rows.weights, PENALTIES[: best.place])
    return coupling, training.held_out(best.outcomes)
