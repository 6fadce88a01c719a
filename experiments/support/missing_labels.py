"""Label ranking's protocol for incomplete rankings (Cheng, Hühn and Hüllermeier, 2009)."""

from typing import Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline


def incomplete(Y: np.ndarray, share: float, seed: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Hide each label with this probability, and return the grades and the mask.

    Only the order of the labels that are left is kept, since their old grades would tell where the hidden ones stood.
    The one that is r-th lowest of m gets its expected place among all q, which is r·(q + 1)/(m + 1).
    """
    mask = np.random.default_rng(seed).random(Y.shape) < share
    places = rankdata(np.where(mask, np.inf, Y), axis=1)
    known = (~mask).sum(axis=1, keepdims=True)
    return np.where(mask, 0, places * (Y.shape[1] + 1) / (known + 1)), mask


class WithMissingLabels(BaseEstimator):
    """A learner that is shown `incomplete` training rankings."""

    def __init__(self, learner: BaseEstimator, share: float, random_state: int | None = None) -> None:
        self.learner = learner
        self.share = share
        self.random_state = random_state

    def fit(self, X: np.ndarray, Y: np.ndarray) -> Self:
        grades, mask = incomplete(np.asarray(Y), self.share, self.random_state)
        keyword = f"{self.learner.steps[-1][0]}__mask" if isinstance(self.learner, Pipeline) else "mask"
        self.learner_ = clone(self.learner).fit(X, grades, **{keyword: mask})
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return self.learner_.decision_function(X)
