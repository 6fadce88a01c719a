"""The gap within which predicted labels are level, as held-out rows choose it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from prompt_opt.metrics.comparisons import entry_margins, row_tau_x
from prompt_opt.selection.calibration import Calibration
from prompt_opt.targets.grades import all_above_zero, grades_from_scores
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.preferences import Preferences

N_GAPS = 40
CUTS = np.arange(-2, 2.1, 0.25).tolist()  # in log-odds
MOST_PAIRS = 2_000_000  # of the rows that are looked at


def _agreement(rows: Instances, gap: float) -> float:
    """The weighted sum of tau_x. An entry counts 1 if it is right, −1 if reversed, and 0 if just one side is a tie."""
    labels, predicted = rows.grades, grades_from_scores(rows.X, gap=gap)
    if not isinstance(labels, Preferences):
        return float(rows.weights @ np.nan_to_num(row_tau_x(labels.values, predicted)))
    signs = np.sign(entry_margins(labels, predicted - 0.5))  # the threshold lies between the grades 0 and 1
    return float(np.where(labels.tied, signs == 0, signs) @ (labels.weight * rows.weights[labels.instance]))


def _best_gap(folds: Sequence[Instances]) -> float:
    scores = np.vstack([rows.X for rows in folds])
    steps = np.diff(np.sort(np.where(scores > 0, scores, np.nan), axis=1))
    if np.isnan(steps).all():
        return 0.0
    gaps = np.r_[0, np.nanquantile(steps, np.linspace(0, 1, N_GAPS)[1:])]
    values = np.array([sum(_agreement(rows, gap) for rows in folds) for gap in gaps])
    smoothed = np.convolve(np.pad(values, 1, "edge"), np.ones(3) / 3, "valid")  # it varies less by chance
    return float(gaps[smoothed.argmax()]) if values.argmax() else 0.0


def with_gap(calibration: Calibration, folds: Sequence[Instances]) -> Calibration:
    """The calibration with the gap, and the default cut, of the best tau_x. Each fold's X has its held-out scores."""
    has_irrelevant = any(rows.grades.has_irrelevant for rows in folds)
    every = 1 + sum(len(rows) * rows.X.shape[1] ** 2 for rows in folds) // MOST_PAIRS
    folds = [rows[::every] for rows in folds]
    if not has_irrelevant:
        return replace(calibration, gap=_best_gap([rows.with_features(all_above_zero(rows.X)) for rows in folds]))

    def cut_by(each: Calibration) -> list[Instances]:
        return [rows.with_features(each.rethresholded(rows.X)) for rows in folds]

    # The irrelevant labels are one more tie, so the cut counts too.
    thresholds = calibration.thresholds
    others = (replace(thresholds, named={**thresholds.named, "default": cut}) for cut in CUTS)
    choices = [calibration, *(replace(calibration, thresholds=each) for each in others)]
    gap = _best_gap(cut_by(calibration))
    best = max(choices, key=lambda each: sum(_agreement(rows, gap) for rows in cut_by(each)))
    return replace(best, gap=_best_gap(cut_by(best)))
