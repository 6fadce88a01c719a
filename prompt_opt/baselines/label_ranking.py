"""Calibrated label ranking (Fürnkranz, Hüllermeier, Loza Mencía and Brinker, 2008)."""

from itertools import combinations
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from lift import LinearSVM
from prompt_opt.baselines.base import Baseline
from prompt_opt.common.binary import binary_scores, fit_binary
from prompt_opt.common.estimator import draw_seeds
from prompt_opt.common.processes import map_labels
from prompt_opt.common.types import Matrix, Seed


def _fit_pair(estimator: BaseEstimator, X: Matrix, first: np.ndarray, second: np.ndarray | None, seed: int) -> Any:
    rows = np.arange(len(first)) if second is None else np.flatnonzero(first != second)
    return fit_binary(estimator, X[rows], first[rows], seed)


class CalibratedLabelRanking(Baseline):
    """One binary learner per pair of labels, and one per label against a calibration label.

    A label's score is its votes minus the calibration label's. A pair with no training rows gives half a
    vote to each. Ties are broken by less than a quarter vote, from the margin against the calibration label.
    The default `estimator` is a linear SVM; `BinaryLIFT()` gives LIFTed CLR.

    Parameters
    ----------
    estimator : binary classifier, optional
    n_jobs : int, optional
        Learners fitted at once. It never changes the result.
    random_state : int, optional
        Seeds all that is random.

    Attributes
    ----------
    estimators_ : dict
        A learner for each pair of labels. The calibration label is number q.

    Examples
    --------
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> data = load_ranked_digits(60)
    >>> CalibratedLabelRanking().fit(data.X, data.Y).decision_function(data.X).shape
    (60, 10)
    """

    def __init__(
        self, estimator: BaseEstimator | None = None, *, n_jobs: int | None = None, random_state: Seed = None
    ) -> None:
        self.estimator, self.n_jobs, self.random_state = estimator, n_jobs, random_state

    def _fit(self, X: Matrix, relevant: np.ndarray, grades: np.ndarray) -> None:
        learner = LinearSVM(calibrate=False) if self.estimator is None else self.estimator
        columns = [*relevant.T, None]  # the calibration label is last
        pairs = list(combinations(range(len(columns)), 2))
        seeds = draw_seeds(self.random_state, len(pairs))
        tasks = [(learner, X, columns[j], columns[k], seed) for (j, k), seed in zip(pairs, seeds, strict=True)]
        self.estimators_ = dict(zip(pairs, map_labels(_fit_pair, tasks, self.n_jobs, "CLR"), strict=True))

    def _scores(self, X: Matrix) -> np.ndarray:
        q = len(self.classes_)
        votes, tie_break = np.zeros((q + 1, X.shape[0])), np.zeros((q, X.shape[0]))
        for (j, k), model in self.estimators_.items():
            margin = binary_scores(model, X)
            votes[j] += (1 + np.sign(margin)) / 2
            votes[k] += (1 - np.sign(margin)) / 2
            if k == q:
                tie_break[j] = margin / (1 + np.abs(margin)) / 4
        return (votes[:q] - votes[q] + tie_break).T
