"""LIFT, Eq. 4 and 5: for each label, build its features and fit a binary learner on them."""

from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import label_ranking_average_precision_score

from lift.blocks import BlockTransformer
from lift.features import LIFTFeatures
from lift.svm import LinearSVM
from prompt_opt.common.binary import BinaryClassifier, binary_scores, fit_binary
from prompt_opt.common.estimator import MultiLabelClassifier, atomic_fit, draw_seeds, readable_by
from prompt_opt.common.frames import weights_like
from prompt_opt.common.matrices import compact, dense, is_sparse
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.processes import map_labels
from prompt_opt.common.types import ArrayLike, Matrix, MatrixLike, Seed
from prompt_opt.targets import Grades, GradesLike, as_masked, as_relevance
from prompt_opt.targets.digest import Digest
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.names import matched_by_rows


def _chosen_features(features: BlockTransformer | None, ratio: float) -> BlockTransformer:
    chosen = LIFTFeatures(ratio) if features is None else clone(features)
    chosen.check_parameters()
    return chosen


class BinaryLIFT(BinaryClassifier):
    """A two-class learner that clusters and then classifies. Its parameters are those of `LIFT`.

    As the base learner of calibrated label ranking or of classifier chains, it gives their LIFTed versions.

    Parameters
    ----------
    ratio, random_state, estimator, features
        As in `LIFT`.

    Attributes
    ----------
    learned_
        What the features need, such as the cluster centres.
    estimator_ : estimator

    Examples
    --------
    >>> BinaryLIFT(random_state=0).fit([[0], [1], [8], [9]], ["a", "a", "b", "b"]).predict([[8.5]]).tolist()
    ['b']
    """

    def __init__(
        self,
        ratio: float = 0.1,
        random_state: Seed = None,
        *,
        estimator: BaseEstimator | None = None,
        features: BlockTransformer | None = None,
    ) -> None:
        self.ratio = ratio
        self.random_state = random_state
        self.estimator = estimator
        self.features = features

    def _fit(self, X: Matrix, y: np.ndarray) -> None:
        positives = np.flatnonzero(y)
        clustering_seed, learner_seed = draw_seeds(self.random_state, 2)
        self.features_ = _chosen_features(self.features, self.ratio)
        self.learned_ = self.features_.learn(X, positives, np.flatnonzero(~y), clustering_seed)
        learner = LinearSVM() if self.estimator is None else self.estimator
        block = readable_by(learner, self.features_.block(X, self.learned_, positives))
        self.estimator_ = fit_binary(learner, block, y, learner_seed)
        self.sparse_ = is_sparse(block)

    def _margins(self, X: Matrix) -> np.ndarray:
        block = self.features_.block(compact(X), self.learned_)
        return binary_scores(self.estimator_, block if self.sparse_ else dense(block))


class LIFT(MultiLabelClassifier):
    """Multi-label learning with label-specific features (Zhang and Wu).

    Any grade above 0 is positive. A label that is never relevant in training ranks last.

    Parameters
    ----------
    ratio : float
        r of Eq. 2, in (0, 1].
    random_state : int, optional
    estimator : binary classifier, optional
        By default a calibrated linear SVM at C = 1. The score is its margin if it has one, and otherwise its
        log-odds.
    features : BlockTransformer, optional
        In place of `LIFTFeatures(ratio)`.
    n_jobs : int, optional
        Labels fitted at once. It never changes the result.
    progress : bool
        Show a bar on a terminal once a fit has taken two seconds.

    Attributes
    ----------
    estimators_ : list
        One `BinaryLIFT` for each label that varies.
    classes_ : ndarray
        The labels' numbers, 0 to q − 1.
    label_names_ : list of str or None
        Their names, if Y had any.

    Examples
    --------
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> data = load_ranked_digits(60)
    >>> LIFT(random_state=0).fit(data.X, data.Y).decision_function(data.X).shape
    (60, 10)
    """

    def __init__(
        self,
        ratio: float = 0.1,
        random_state: Seed = None,
        *,
        estimator: BaseEstimator | None = None,
        features: BlockTransformer | None = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.ratio = ratio
        self.random_state = random_state
        self.estimator = estimator
        self.features = features
        self.n_jobs = n_jobs
        self.progress = progress

    @atomic_fit
    def fit(self, X: MatrixLike, y: GradesLike) -> Self:
        features = _chosen_features(self.features, self.ratio)
        packed = compact(self._training_features(X))
        grades = Grades.of(y, X=X)
        grades.warn_if_uniform()
        relevant = as_relevance(grades)
        self.label_names_ = grades.label_names
        self.digest_ = Digest.of(Partitions([Instances(packed, grades, np.ones(len(grades)))]))
        self.classes_ = np.arange(relevant.shape[1])
        learner = BinaryLIFT(estimator=self.estimator, features=features)
        seeds = draw_seeds(
            features.random_state if self.random_state is None else self.random_state, len(self.classes_)
        )
        tasks = [(learner, packed, column, seed) for column, seed in zip(relevant.T, seeds, strict=True)]
        self.estimators_ = map_labels(fit_binary, tasks, self.n_jobs, "LIFT" if self.progress else None)
        return self

    def decision_function(self, X: MatrixLike) -> np.ndarray:
        """n × q scores; with the default learner, calibrated log-odds."""
        packed: Matrix = compact(self._new_features(X))
        return np.column_stack(map_labels(binary_scores, [(model, packed) for model in self.estimators_]))

    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        """σ(score). It is calibrated only if the learner's scores are log-odds."""
        return expit(self.decision_function(X))

    def score(self, X: MatrixLike, y: GradesLike, sample_weight: ArrayLike | None = None) -> float:
        """scikit-learn's label-ranking average precision."""
        grades, scores = map(np.asarray, matched_by_rows(self, X, y))
        # A label that was never seen, and so ranks last, changes this measure only where it is relevant.
        relevant = np.hstack(
            [as_relevance(as_masked(grades[:, : len(self.classes_)])), grades[:, len(self.classes_) :] > 0]
        )
        weights = weights_like(sample_weight, X, y)
        return float(label_ranking_average_precision_score(relevant, scores, sample_weight=weights))
