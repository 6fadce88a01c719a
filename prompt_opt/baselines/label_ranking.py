"""Calibrated label ranking (Fürnkranz, Hüllermeier, Loza Mencía and Brinker, 2008)."""

from itertools import chain, combinations, islice

import numpy as np
from sklearn.base import BaseEstimator

from lift import LinearSVM
from prompt_opt.baselines.base import Baseline
from prompt_opt.common.binary import binary_scores, fit_binary
from prompt_opt.common.estimator import draw_seeds
from prompt_opt.common.processes import map_labels
from prompt_opt.common.types import Matrix, Seed


def _fit_pairs(estimator: BaseEstimator, X: Matrix, first: np.ndarray, later: np.ndarray, seeds: list[int]) -> list:
    """One label against each later one, on the rows where they differ, and then against the calibration label."""
    subsets = [*map(np.flatnonzero, first != later.T), np.arange(len(first))]
    return [fit_binary(estimator, X[rows], first[rows], seed) for rows, seed in zip(subsets, seeds, strict=True)]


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
        self.estimator = estimator
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, X: Matrix, relevant: np.ndarray, grades: np.ndarray) -> None:
        learner = LinearSVM(calibrate=False) if self.estimator is None else self.estimator
        q = relevant.shape[1]
        pairs = list(combinations(range(q + 1), 2))  # the calibration label is last
        seeds = iter(draw_seeds(self.random_state, len(pairs)))
        tasks = [(learner, X, relevant[:, j], relevant[:, j + 1 :], list(islice(seeds, q - j))) for j in range(q)]
        models = chain.from_iterable(map_labels(_fit_pairs, tasks, self.n_jobs, "CLR"))
        self.estimators_ = dict(zip(pairs, models, strict=True))

    def _scores(self, X: Matrix) -> np.ndarray:
        q = len(self.classes_)
        votes = np.zeros((q + 1, X.shape[0]))
        tie_break = np.zeros((q, X.shape[0]))
        for (j, k), model in self.estimators_.items():
            margin = binary_scores(model, X)
            lead = np.sign(margin) / 2  # over the half vote that every label has from each pair
            votes[j] += lead
            votes[k] -= lead
            if k == q:
                tie_break[j] = margin / (1 + np.abs(margin)) / 4
        return (votes[:q] - votes[q] + tie_break).T
