"""The PRO loss, Eq. 1."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from prompt_opt.common.checks import check_choice
from prompt_opt.common.compiling import compiled
from prompt_opt.common.frames import rows_like
from prompt_opt.common.types import ArrayLike
from prompt_opt.metrics.blocks import by_row
from prompt_opt.targets import GradesLike, as_sample_weight, as_term_weights

TERM_NAMES = ("relevant vs irrelevant", "relevant vs threshold", "irrelevant vs threshold", "order of relevant")

_TIE_COSTS = {"half": 0.5, "strict": 0.0}


@compiled
def _errors(higher: float, lower: np.ndarray, tie: float) -> float:
    below = level = 0
    for j in range(len(lower)):
        below += higher < lower[j]
        level += higher == lower[j]
    return below + tie * level


@compiled
def _instance_terms(grades: np.ndarray, scores: np.ndarray, tie: float, terms: np.ndarray) -> None:
    for i in range(len(grades)):
        relevant = scores[i][grades[i] > 0]
        irrelevant = scores[i][grades[i] == 0]
        levels = grades[i][grades[i] > 0]
        order = np.argsort(levels)
        relevant = relevant[order]
        levels = levels[order]
        r = len(relevant)
        m = len(irrelevant)
        lesser = 0
        for a in range(r):
            if levels[a] > levels[lesser]:
                lesser = a
            terms[i, 0] += _errors(relevant[a], irrelevant, tie)
            terms[i, 3] += _errors(relevant[a], relevant[:lesser], tie)
        terms[i, 0] /= max(r * m, 1)
        terms[i, 1] = _errors(0.0, -relevant, tie) / max(r, 1)
        terms[i, 2] = _errors(0.0, irrelevant, tie) / max(m, 1)
        terms[i, 3] /= max(r * (r - 1) // 2, 1)


def row_terms(grades: np.ndarray, scores: np.ndarray, tie: float) -> np.ndarray:
    """The n × 4 terms of each instance, with a tie costing `tie`."""
    terms = np.zeros((len(grades), 4))
    _instance_terms(grades, scores, tie, terms)
    return terms


def pro_loss_terms(
    Y: GradesLike,
    scores: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    ties: str = "half",
    mask: ArrayLike | None = None,
) -> np.ndarray:
    """Eq. 1's four terms, each the share of its pairs that are misordered, averaged over instances.

    A tie between scores costs ½, or nothing with `ties="strict"`. A term with no pairs is 0.

    Parameters
    ----------
    Y : array-like of shape (n, q)
        Grades.
    scores : array-like of shape (n, q)
    sample_weight : array-like of shape (n,), optional
    ties : str
        "half" or "strict".
    mask : array-like of shape (n, q), optional
        True where a label is unknown.

    Returns
    -------
    ndarray of shape (4,)
        In the order of `TERM_NAMES`.

    Examples
    --------
    >>> pro_loss_terms([[2, 1, 0]], [[1, 2, -1]]).tolist()
    [0.0, 0.0, 0.0, 1.0]
    """
    terms = by_row(partial(row_terms, tie=_TIE_COSTS[check_choice("ties", ties, _TIE_COSTS)]), Y, scores, mask)
    weights = as_sample_weight(rows_like(sample_weight, Y, "Y and sample_weight"), len(terms))
    return np.average(terms, axis=0, weights=weights)


def pro_loss(
    Y: GradesLike,
    scores: ArrayLike,
    term_weights: Sequence[float] = (1, 1, 1, 1),
    *,
    sample_weight: ArrayLike | None = None,
    ties: str = "half",
    mask: ArrayLike | None = None,
) -> float:
    """Eq. 1: the weighted sum of `pro_loss_terms`, from 0 to 4 at unit weights.

    Parameters
    ----------
    Y : array-like of shape (n, q)
        Grades.
    scores : array-like of shape (n, q)
    term_weights : four floats
    sample_weight : array-like of shape (n,), optional
    ties : str
        "half" or "strict".
    mask : array-like of shape (n, q), optional
        True where a label is unknown.

    Returns
    -------
    float

    Examples
    --------
    >>> pro_loss([[2, 1, 0]], [[1, 2, -1]])
    1.0
    """
    terms = pro_loss_terms(Y, scores, sample_weight=sample_weight, ties=ties, mask=mask)
    return float(as_term_weights(term_weights) @ terms)
