"""From real scores to the whole-number intensities that BRIGHTER is judged on."""

import numpy as np


def pearson(grades: np.ndarray, predicted: np.ndarray) -> float:
    """Pearson's r, or 0 if either side is constant."""
    return float(np.corrcoef(grades, predicted)[0, 1]) if np.ptp(grades) and np.ptp(predicted) else 0.0


def intensity(scores: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """The number of cuts that each score is above."""
    return (scores[:, None] > cuts).sum(axis=1)


def best_cuts(scores: np.ndarray, grades: np.ndarray, highest: int = 3) -> np.ndarray:
    """One label's cuts, from held-out scores.

    They start where each grade is as frequent as in truth. Each in turn then moves to the percentile of the scores
    that gives the highest r.
    """
    cuts = np.quantile(scores, [np.mean(grades <= grade) for grade in range(highest)])
    percentiles = np.percentile(scores, range(101))
    for place in [*range(highest)] * 3:
        tried = np.tile(cuts, (1 + len(percentiles), 1))
        tried[1:, place] = percentiles
        cuts = max(tried, key=lambda each: pearson(grades, intensity(scores, each)))
    return cuts


def mean_pearson(held_out: np.ndarray, Y_held_out: np.ndarray, scores: np.ndarray, Y: np.ndarray) -> float:
    """The mean over labels of r between the true and the predicted intensities, with cuts from the held-out rows."""
    cuts = map(best_cuts, held_out.T, Y_held_out.T)
    return float(np.mean([pearson(Y[:, j], intensity(scores[:, j], each)) for j, each in enumerate(cuts)]))
