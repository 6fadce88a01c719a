"""The one search for a cut: the score above which a label is predicted."""

from collections.abc import Callable, Sequence

import numpy as np

from prompt_opt.targets.weights import as_term_weights

MEASURES = ("pro_loss", "f1", "hamming")


def best_cut(
    grades: np.ndarray,
    scores: np.ndarray,
    measure: str = "pro_loss",
    term_weights: Sequence[float] | None = None,
    weights: np.ndarray | None = None,
) -> float:
    """The t for which scores − t has the least PRO loss, the highest micro-F1 or the least Hamming loss.

    It lies in the middle of a gap between two scores. Unknown labels (NaN) count for nothing.
    """
    relevant = grades > 0
    irrelevant = grades == 0
    hit_worth = false_cost = np.ones(len(grades)) if weights is None else weights
    if measure == "pro_loss":
        terms = as_term_weights(term_weights)
        hit_worth = hit_worth * terms[1] / np.maximum(relevant.sum(axis=1), 1)
        false_cost = false_cost * terms[2] / np.maximum(irrelevant.sum(axis=1), 1)

    # The best cut is just below a relevant label's score, so only those levels are tried, from the highest down.
    levels = np.unique(-scores[relevant])

    def taken(cells: np.ndarray, worth: np.ndarray) -> np.ndarray:
        """The worth of these cells that is above the cut, with no level taken, then one, and so on."""
        first_level = np.searchsorted(levels, -scores[cells])
        by_level = np.bincount(first_level, np.repeat(worth, cells.sum(axis=1)), len(levels) + 1)
        return np.r_[0, by_level[:-1].cumsum()]

    hits = taken(relevant, hit_worth)
    false_alarms = taken(irrelevant, false_cost)
    merit = 2 * hits / np.maximum(hits[-1] + hits + false_alarms, 1e-300) if measure == "f1" else hits - false_alarms
    best = int(np.argmax(merit >= merit.max() - 1e-12 * abs(merit).max()))  # rounding must not decide a tie
    if best == 0:
        return float(scores.max() + 1)
    lowest_taken = -levels[best - 1]
    left = scores[(relevant | irrelevant) & (scores < lowest_taken)]
    return float((lowest_taken + left.max()) / 2 if left.size else lowest_taken - 1)


def best_cut_by(loss: Callable[[np.ndarray], float], scores: np.ndarray, start: float) -> float:
    """The t for which scores − t has the least loss, among cuts that take an eighth to 8 times what `start` does."""
    falling = -np.sort(-scores, axis=None)
    counts = max(int(np.count_nonzero(scores > start)), 1) * 2 ** (np.arange(-9, 10) / 3)
    places = counts.round().astype(int).clip(1, max(scores.size - 1, 1))
    cuts = (falling[places - 1] + falling[places % scores.size]) / 2
    losses = {cut: loss(scores - cut) for cut in (start, cuts[0], cuts[-1])}
    if not np.allclose(list(losses.values()), losses[start], rtol=1e-9, atol=0):  # else it judges only the order
        losses |= {cut: loss(scores - cut) for cut in np.unique(cuts[1:-1])}
        return float(min(losses, key=lambda cut: np.nan_to_num(losses[cut], nan=np.inf)))
    return start
