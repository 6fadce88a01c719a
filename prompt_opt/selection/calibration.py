"""From out-of-fold scores to probabilities, and to a threshold for F1 or the Hamming loss."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.utils.metaestimators import available_if

from prompt_opt.cluster.prediction import partitionwise
from prompt_opt.common.checks import check_choice
from prompt_opt.common.types import MatrixLike
from prompt_opt.selection.cuts import THRESHOLDS, best_cut
from prompt_opt.targets.offsets import with_offset
from prompt_opt.targets.weights import as_counts, as_sample_weight


def row_summaries(scores: np.ndarray) -> np.ndarray:
    """1, and each row's highest, second highest and mean score."""
    ordered = np.sort(scores, axis=1)
    return np.column_stack([np.ones(len(scores)), ordered[:, -1], ordered[:, -2:][:, 0], scores.mean(axis=1)])


def score_deviation(scores: np.ndarray, weights: np.ndarray) -> float:
    """The standard deviation of all the scores, with each row counted by its weight."""
    mean = np.average(scores.mean(axis=1), weights=weights)
    return float(np.sqrt(np.average(((scores - mean) ** 2).mean(axis=1), weights=weights)))


@dataclass(frozen=True, eq=False)
class Calibration:
    """The log-odds of a label are slope · score + `row_summaries` · shift. The slope is above 0, so orders stay."""

    slope: float
    shift: np.ndarray
    cut: float | None = None  # in log-odds; None leaves the scores' own threshold
    n_labels: int | None = None  # that are summarised, if others were added after the fit

    def log_odds(self, scores: np.ndarray) -> np.ndarray:
        return self.slope * scores + (row_summaries(scores[:, : self.n_labels]) @ self.shift)[:, None]

    def rethresholded(self, scores: np.ndarray) -> np.ndarray:
        """Each row's scores, shifted so that 0 is at the cut."""
        return scores if self.cut is None else (self.log_odds(scores) - self.cut) / self.slope


def calibrate(
    grades: np.ndarray,
    scores: np.ndarray,
    threshold: str = "pro_loss",
    weights: np.ndarray | None = None,
    by_row: bool = True,
) -> Calibration:
    """One logistic fit over all known cells, to Platt's targets, which keep it finite where no error was made.

    Unless `by_row`, a label's probability depends on its own score alone.
    """
    counts = as_counts(as_sample_weight(weights, len(scores)))
    summaries = row_summaries(scores) * [1, by_row, by_row, by_row]
    known = grades >= 0
    cells = known * counts[:, None]
    positives = cells[grades > 0].sum()
    negatives = cells[grades == 0].sum()
    targets = np.where(grades > 0, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    centre = np.average(summaries, 0, counts) * [0, 1, 1, 1]
    total = max(cells.sum(), 1)
    # One scale for all, since a summary that hardly varies should not get a huge coefficient.
    mean = np.average(scores.mean(axis=1), weights=counts)
    spread = score_deviation(scores, counts) or 1.0
    size = np.array([1, spread, spread, spread])
    standard = (scores - mean) / spread
    inputs = (summaries - centre) / size

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        logits = point[0] * standard + (inputs @ point[1:])[:, None]
        # log(1 + eᶻ) and its slope, from one exponential that cannot overflow.
        tail = np.exp(-np.abs(logits))
        softplus = np.log1p(tail) + np.maximum(logits, 0)
        errors = cells * (np.where(logits > 0, 1, tail) / (1 + tail) - targets)
        value = np.vdot(cells, softplus - targets * logits) + 0.005 * point[2:] @ point[2:]
        gradient = np.r_[np.vdot(errors, standard), errors.sum(axis=1) @ inputs] + 0.01 * np.r_[0, 0, point[2:]]
        return value / total, gradient / total

    bounds = [(1e-3, None)] + [(None, None)] * 4
    start = np.array([1, np.log((positives + 1) / (negatives + 1)), 0, 0, 0])
    point = minimize(objective, start, jac=True, bounds=bounds, options={"ftol": 1e-12, "gtol": 1e-7}).x
    slope = float(point[0] / spread)
    shift = point[1:] / size
    shift[0] -= shift @ centre + slope * mean
    if threshold == "pro_loss" or not known.any():
        return Calibration(slope, shift)
    log_odds = Calibration(slope, shift).log_odds(scores)
    return Calibration(slope, shift, best_cut(grades, log_odds, threshold, weights=counts))


class Calibrated:
    """For a learner that has out-of-fold scores. It sets `calibration_`, and writes `_scores`."""

    threshold: str | None
    calibration_: Calibration | None = None  # a model file of format 1 has none

    def _scores(self, X: MatrixLike) -> np.ndarray:
        """The scores at the PRO loss's own threshold."""
        raise NotImplementedError

    def _cut_measure(self) -> str:
        """What the cut is tuned for. By default that follows the metric."""
        if self.threshold is None:
            return "pro_loss" if getattr(self, "metric", "pro_loss") == "pro_loss" else "f1"
        return check_choice("threshold", self.threshold, THRESHOLDS)

    @partitionwise
    def decision_function(self, X: MatrixLike, *, offset: ArrayLike | None = None) -> np.ndarray:
        """n × q scores, above 0 for the labels that `threshold` takes."""
        scores = self._scores(with_offset(X, offset))
        return scores if self.calibration_ is None else self.calibration_.rethresholded(scores)

    @available_if(lambda self: self.calibration_ is not None or not hasattr(self, "classes_"))
    @partitionwise
    def predict_proba(self, X: MatrixLike, *, offset: ArrayLike | None = None) -> np.ndarray:
        """n × q probabilities that a label is relevant. Within a row they are in the order of the scores."""
        scores = self._scores(with_offset(X, offset))
        return expit(cast(Calibration, self.calibration_).log_odds(scores))
