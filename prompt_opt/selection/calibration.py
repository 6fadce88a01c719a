"""From out-of-fold scores to probabilities, and to the sets that a threshold takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
from scipy.optimize import minimize

from prompt_opt.selection.criteria import Criterion
from prompt_opt.selection.thresholds import Threshold, Thresholds
from prompt_opt.targets.grades import Grades
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.weights import as_counts, as_sample_weight


def row_summaries(scores: np.ndarray) -> np.ndarray:
    """1, and each row's highest, second highest and mean score."""
    ordered = np.partition(scores, max(scores.shape[1] - 2, 0), axis=1)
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
    thresholds: Thresholds = Thresholds({"default": None})
    n_labels: int | None = None  # that are summarised, if others were added after the fit
    held_out: Mapping[str, float] = field(default_factory=dict)  # measures of those scores, at the default cut
    gap: float = 0.0  # within which predicted labels are level

    def log_odds(self, scores: np.ndarray) -> np.ndarray:
        return self.slope * scores + (row_summaries(scores[:, : self.n_labels]) @ self.shift)[:, None]

    def rethresholded(self, scores: np.ndarray, threshold: Threshold = None) -> np.ndarray:
        """Each row's scores, shifted so that 0 is at the cut.

        With a cut for each label, the labels that pass come first. Among them, and among the others, the order stays.
        """
        if (cut := self.thresholds.cut(threshold)) is None:
            return scores
        log_odds = self.log_odds(scores)
        if np.ndim(cut):
            cuts = np.pad(cut, (0, scores.shape[1] - np.size(cut)), "median")  # for labels that were added
            cut = np.where(log_odds > cuts, cuts.min(), cuts.max())
        return (log_odds - cut) / self.slope


def calibrate(
    grades: np.ndarray,
    scores: np.ndarray,
    criterion: Criterion | None = None,
    weights: np.ndarray | None = None,
    by_row: bool = True,
    examples: np.ndarray | None = None,
    units: np.ndarray | None = None,
) -> Calibration:
    """One logistic fit over all known cells, to Platt's targets, which keep it finite where no error was made.

    Unless `by_row`, a label's probability depends on its own score alone. The default cut is for the `criterion`, and
    `examples` and `units` are for `Thresholds.of`.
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
    found = Calibration(slope, shift)
    log_odds = found.log_odds(scores)
    is_own = criterion is None or criterion.metric == "pro_loss" or not known.any()
    default = None if is_own else cast(Criterion, criterion).cut(grades, log_odds, counts)
    rows = Instances(log_odds, Grades(grades), counts, units)
    found = replace(found, thresholds=Thresholds.of(rows, default, examples))
    return replace(found, held_out=_measures(grades, found.rethresholded(scores), counts))


def _measures(grades: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    known = grades >= 0
    relevant = grades > 0
    predicted = known & (scores > 0)
    first = np.where(known, scores, -np.inf).argmax(axis=1)
    hits, n_predicted, n_relevant = (weights @ each.sum(axis=1) for each in (predicted & relevant, predicted, relevant))
    return {
        "NDCG": float(1 - Criterion("ndcg")(grades, scores, weights)),
        "P@1": float(weights @ relevant[np.arange(len(grades)), first] / (weights @ known.any(axis=1) or 1)),
        "F1": float(2 * hits / (n_predicted + n_relevant or 1)),
    }
