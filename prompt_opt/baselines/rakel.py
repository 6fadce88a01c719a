"""Random k-labelsets (Tsoumakas, Katakis and Vlahavas, 2011)."""

from math import comb
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator
from sklearn.multiclass import OneVsOneClassifier

from lift import LinearSVM
from prompt_opt.baselines.base import Baseline
from prompt_opt.common.checks import check_count
from prompt_opt.common.estimator import draw_seeds, seeded
from prompt_opt.common.processes import map_labels
from prompt_opt.common.types import Matrix, Seed


def draw_labelsets(q: int, size: int, count: int, seed: int) -> list[tuple[int, ...]]:
    """`count` distinct sets, or all there are. The first ones cover every label, even if that takes more."""
    rng = np.random.default_rng(seed)
    cover = np.resize(rng.permutation(q), (-(-q // size), size))
    labelsets = dict.fromkeys(tuple(sorted(row)) for row in cover.tolist())
    while len(labelsets) < min(count, comb(q, size)):
        labelsets[tuple(sorted(rng.choice(q, size, replace=False).tolist()))] = None
    return list(labelsets)


def _fit_member(estimator: BaseEstimator, X: Matrix, relevant: np.ndarray, seed: int) -> tuple[np.ndarray, Any]:
    combinations, target = np.unique(relevant, axis=0, return_inverse=True)
    return combinations, seeded(estimator, seed).fit(X, target) if len(combinations) > 1 else None


def _member_votes(combinations: np.ndarray, model: BaseEstimator, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """The predicted combination's 0/1 votes, and each label's share of the learner's confidence."""
    if model is None:
        return combinations, combinations
    if hasattr(model, "predict_proba"):
        confidence = model.predict_proba(X)
    elif hasattr(model, "decision_function"):
        margins = model.decision_function(X)
        confidence = softmax(np.column_stack([-margins, margins]) if margins.ndim == 1 else margins, axis=1)
    else:
        confidence = np.eye(len(combinations))[model.predict(X)]
    return combinations[confidence.argmax(axis=1)], confidence @ combinations


class RAkEL(Baseline):
    """`n_members` (by default 2q) multi-class learners, each of the combinations of `k` random labels.

    A label's score is its share of its members' votes, minus ½. Ties are broken by less than half a vote,
    from the members' confidence. The default `estimator` is a linear SVM for each pair of combinations, as in LIBSVM.

    Parameters
    ----------
    estimator : multi-class classifier, optional
    k : int
        Labels in each set.
    n_members : int, optional
    n_jobs : int, optional
        Learners fitted at once. It never changes the result.
    random_state : int, optional
        Seeds all that is random.

    Attributes
    ----------
    labelsets_ : list of tuple
    members_ : list
        Each set's combinations and learner.

    Examples
    --------
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> data = load_ranked_digits(60)
    >>> RAkEL(random_state=0).fit(data.X, data.Y).decision_function(data.X).shape
    (60, 10)
    """

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        k: int = 3,
        n_members: int | None = None,
        *,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.k = k
        self.n_members = n_members
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, X: Matrix, relevant: np.ndarray, grades: np.ndarray) -> None:
        q = relevant.shape[1]
        (seed,) = draw_seeds(self.random_state, 1)
        count = 2 * q if self.n_members is None else check_count("n_members", self.n_members)
        self.labelsets_ = draw_labelsets(q, min(check_count("k", self.k), q), count, seed)
        learner = OneVsOneClassifier(LinearSVM(calibrate=False)) if self.estimator is None else self.estimator
        seeds = draw_seeds(seed, len(self.labelsets_))
        tasks = [(learner, X, relevant[:, labels], seed) for labels, seed in zip(self.labelsets_, seeds, strict=True)]
        self.members_ = map_labels(_fit_member, tasks, self.n_jobs, "RAkEL")

    def _scores(self, X: Matrix) -> np.ndarray:
        votes, confidence = np.zeros((2, X.shape[0], len(self.classes_)))
        for labels, (combinations, model) in zip(self.labelsets_, self.members_, strict=True):
            hard, soft = _member_votes(combinations, model, X)
            votes[:, labels] += hard
            confidence[:, labels] += soft
        voters = np.bincount(np.ravel(self.labelsets_))
        return (votes + (confidence / voters - 0.5) / 2) / voters - 0.5
