"""A linear SVM with Platt-calibrated outputs: LIFT's default learner."""

import numpy as np
from scipy.special import expit
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from lift.hinge import fit_subsets
from prompt_opt.common.binary import BinaryClassifier
from prompt_opt.common.checks import check_count, check_positive
from prompt_opt.common.types import Matrix, MatrixLike, Seed

# Calibration may flatten the margins but never reverse them, as held-out noise on a rare label would.
MIN_SLOPE = 1e-3


def platt(margins: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The slope and offset that minimise the log loss of σ(slope · margin + offset) on Platt's targets."""
    positives = y.sum()
    negatives = (~y).sum()
    targets = np.where(y, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    centre = margins.mean()
    prior = np.log(targets.mean() / (1 - targets.mean()))
    design = np.array([margins - centre, np.ones_like(margins)])

    def loss(point: np.ndarray) -> float:
        logits = point @ design
        return np.logaddexp(0, logits).sum() - targets @ logits

    point = np.array([0, prior])
    value = loss(point)
    for _ in range(100):
        p = expit(point @ design)
        gradient = design @ (p - targets)
        step = np.linalg.solve((design * (p * (1 - p))) @ design.T + 1e-10 * np.eye(2), gradient)
        if step @ gradient < 1e-9:
            break
        while (trial := loss(point - step)) > value:
            step /= 2
        point = point - step
        value = trial
    slope, offset = point if point[0] > MIN_SLOPE else (MIN_SLOPE, prior)
    return float(slope), float(offset - slope * centre)


def _calibration(outputs: np.ndarray, fold: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Platt's slope and offset from each row's held-out output, for use with fit 0, the first column of `outputs`.

    Where w is nearly 0, a fit's intercept and the length of its w are nearly arbitrary, and a sigmoid would blow up
    their differences between fits. So each fit's outputs are first standardised by their own mean and deviation.
    """
    mean = outputs.mean(axis=0)
    deviation = outputs.std(axis=0)
    deviation[deviation < 1e-9] = 1  # such outputs differ only by rounding
    held_out = ((outputs - mean) / deviation)[np.arange(len(y)), fold]
    slope, offset = platt(held_out, y)
    return slope / deviation[0], offset - slope * mean[0] / deviation[0]


class LinearSVM(BinaryClassifier):
    """min ½‖w‖² + C Σ max(0, 1 − y(w·x + b)), with b unregularised as in LIBSVM.

    With `calibrate`, the score is the log-odds of a sigmoid fitted to margins held out by `cv` stratified
    folds, or to the training margins if a class has one row. `coef_` and `intercept_` give that score.
    `tol` bounds the relative duality gap, summed over the folds.

    Parameters
    ----------
    C : float
        The weight of the loss.
    calibrate : bool
    cv : int
    tol : float
    random_state : int, optional
        Seeds the folds.

    Attributes
    ----------
    coef_, intercept_ : ndarray

    Examples
    --------
    >>> LinearSVM(random_state=0).fit([[0], [1], [8], [9]], ["a", "a", "b", "b"]).predict([[8.5]]).tolist()
    ['b']
    """

    def __init__(
        self, C: float = 1.0, *, calibrate: bool = True, cv: int = 5, tol: float = 5e-3, random_state: Seed = None
    ) -> None:
        self.C = C
        self.calibrate = calibrate
        self.cv = cv
        self.tol = tol
        self.random_state = random_state

    def _fit(self, X: Matrix, y: np.ndarray) -> None:
        n = len(y)
        cross_validated = self.calibrate and min(y.sum(), (~y).sum()) > 1
        n_folds = min(check_count("cv", self.cv, 2), n) if cross_validated else 0
        fold = np.zeros(n, dtype=np.intp)  # fit 0 uses every row, and fit f leaves fold f out
        if n_folds:
            fold[np.lexsort((check_random_state(self.random_state).random(n), y))] = 1 + np.arange(n) % n_folds
        subsets = np.vstack([np.ones(n, dtype=bool), fold != np.arange(1, n_folds + 1)[:, None]])
        weights, intercepts = fit_subsets(X, y, subsets, check_positive("C", self.C), check_positive("tol", self.tol))
        slope, offset = _calibration(X @ weights.T + intercepts, fold, y) if self.calibrate else (1, 0)
        self.coef_ = slope * weights[:1]
        self.intercept_ = slope * intercepts[:1] + offset

    def _margins(self, X: Matrix) -> np.ndarray:
        return X @ self.coef_[0] + self.intercept_[0]

    @available_if(lambda self: self.calibrate)
    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        scores = self.decision_function(X)
        return expit(np.column_stack([-scores, scores]))
