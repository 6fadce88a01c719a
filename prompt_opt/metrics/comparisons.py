"""Measures for comparisons, and for rankings with ties."""

import numpy as np

from prompt_opt.common.frames import columns_named
from prompt_opt.common.row_blocks import row_spans
from prompt_opt.common.types import ArrayLike
from prompt_opt.metrics.blocks import blocks, mean_or_nan
from prompt_opt.targets.grades import Grades, GradesLike
from prompt_opt.targets.preferences import Preferences
from prompt_opt.targets.weights import as_sample_weight


def entry_margins(y: Preferences, scores: np.ndarray) -> np.ndarray:
    """For each entry, its higher label's score less its lower one's. The threshold's is 0."""
    outputs = np.column_stack([scores, np.zeros(len(scores))])
    return outputs[y.instance, y.higher] - outputs[y.instance, y.lower]


def preference_sums(y: Preferences, scores: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """The weight of the entries that are wrong, and that of all."""
    margins = entry_margins(y, scores)
    errors = np.where(y.tied, margins != 0, (1 - np.sign(margins)) / 2)
    weights = y.weight * row_weights[y.instance]
    return np.array([weights @ errors, weights.sum()])


def preference_loss(
    y: GradesLike, scores: ArrayLike, *, sample_weight: ArrayLike | None = None, mask: ArrayLike | None = None
) -> float:
    """The weighted share of the entries that the scores get wrong.

    The threshold's score is 0. Equal scores get a tied entry right, and any other half wrong.

    Parameters
    ----------
    y : Preferences
        Or grades, which stand for `Preferences.from_grades`.
    scores : array-like of shape (n, q)
    sample_weight : array-like of shape (n,), optional
    mask : array-like of shape (n, q), optional
        For grades: true where a label is unknown.

    Returns
    -------
    float
        NaN if no entry has weight.

    Examples
    --------
    >>> preference_loss(Preferences([0, 0], [0, 1], [1, 2], shape=(1, 3), weight=[3, 1]), [[2, 0, 1]])
    0.25
    """
    if isinstance(y, Preferences):
        given = y._checked(mask, None, ())
        values = np.asarray(columns_named(scores, y.label_names, "scores") if y.label_names else scores, np.float64)
        if values.shape != y.shape or np.isnan(values).any():
            raise ValueError(f"scores must be numbers in the shape {y.shape}, got {values.shape}.")
    else:
        grades, values = map(np.vstack, zip(*blocks(y, scores, mask), strict=True))
        given = Preferences.from_grades(Grades(grades))
    wrong, total = preference_sums(given, values, as_sample_weight(sample_weight, len(values)))
    return float(wrong / total) if total else np.nan


def row_tau_x(grades: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """NaN for a row with under two known labels."""
    found = []
    for span in row_spans(len(grades), grades.shape[1] ** 2):
        true, ours = grades[span], predicted[span]
        known = ~np.isnan(true)
        is_pair = known[:, :, None] & known[:, None, :] & ~np.eye(true.shape[1], dtype=bool)
        agrees = (true[:, :, None] >= true[:, None, :]) == (ours[:, :, None] >= ours[:, None, :])
        counts = is_pair.sum(axis=(1, 2))
        found.append(2 * (agrees & is_pair).sum(axis=(1, 2)) / np.where(counts, counts, np.nan) - 1)
    return np.concatenate(found)


def tau_x(Y: GradesLike, grades: ArrayLike, *, mask: ArrayLike | None = None) -> float:
    """Emond and Mason's rank correlation for rankings with ties, averaged over the rows.

    It is the mean of a·b over all ordered pairs of labels (j, k). a is 1 if Y grades j at least as high as k, and else
    −1, and b is the same for `grades`. Irrelevant labels are tied.

    Parameters
    ----------
    Y : array-like of shape (n, q)
    grades : array-like of shape (n, q)
        The predicted ones, as from `predict_grades`.
    mask : array-like of shape (n, q), optional
        True where a label is unknown.

    Returns
    -------
    float

    Examples
    --------
    >>> round(tau_x([[2, 1, 1]], [[3, 2, 1]]), 4)
    0.6667
    """
    by_row = np.concatenate([row_tau_x(*block) for block in blocks(Y, grades, mask)])
    return mean_or_nan(by_row[~np.isnan(by_row)])
