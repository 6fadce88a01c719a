"""A blend of any learners."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from prompt_opt.common.binary import CERTAIN
from prompt_opt.common.estimator import all_or_nothing, is_pairwise, readable_by, seeded
from prompt_opt.common.frames import weights_like
from prompt_opt.common.processes import map_labels
from prompt_opt.common.types import Folds, MatrixLike, Seed
from prompt_opt.models.base import LabelRanker
from prompt_opt.models.calibration import Calibrated, calibrate
from prompt_opt.models.folds import make_folds, out_of_fold_scores
from prompt_opt.models.mixture import Mixer, above_threshold
from prompt_opt.targets import GradesLike, label_scores, training_targets


def _finite_range(scores: np.ndarray) -> tuple[float, float]:
    """A little past the real scores. A learner marks a constant label by ±CERTAIN, which would swamp a sum."""
    real = scores[np.abs(scores) < CERTAIN / 10]
    return (float(real.min() - real.std()), float(real.max() + real.std())) if real.size else (-1.0, 1.0)


def _bounded(scores: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    return np.where(np.abs(scores) < CERTAIN / 10, scores, np.clip(scores, *limits))


class Blend(Calibrated, LabelRanker):
    """A weighted sum of learners' scores, less a threshold that follows each row's own scores.

    The weights are not negative, and the threshold is linear in a row's highest, second and mean score. Both
    are fitted to out-of-fold scores under the logistic `surrogate`. The learners are then refitted on all rows.

    Parameters
    ----------
    estimators : sequence of estimators, or of (name, estimator)
        Anything with `fit`, and `decision_function` or `predict_proba`. One alone gets just the threshold.
    cv, threshold, term_weights, n_jobs, random_state
        As in `PROMPTCV`. Each row must be in exactly one test fold.

    Attributes
    ----------
    weights_ : ndarray
    threshold_ : ndarray of shape (4,)
        The coefficients of 1 and of the highest, second and mean score.
    estimators_ : list
        The refitted learners, with None where the weight is 0.

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> data = load_ranked_digits(60)
    >>> Blend([PROMPT(0.1), PROMPT(kernel="rbf")]).fit(data.X, data.Y).weights_.shape
    (2,)
    """

    def __init__(
        self,
        estimators: Sequence[BaseEstimator | tuple[str, BaseEstimator]],
        cv: Folds = 3,
        *,
        threshold: str = "pro_loss",
        term_weights: Sequence[float] = (1, 1, 1, 1),
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimators, self.cv, self.term_weights = estimators, cv, term_weights
        self.n_jobs, self.random_state, self.threshold = n_jobs, random_state, threshold

    def _members(self) -> list[BaseEstimator]:
        return [each[1] if isinstance(each, tuple) else each for each in self.estimators]

    @all_or_nothing
    def fit(self, X: MatrixLike, y: GradesLike, mask: ArrayLike | None = None, groups: ArrayLike | None = None) -> Self:
        """Fit to grades y. `mask` is true where a label is unknown, and `groups` goes to the splitter."""
        self._check_threshold()
        groups = weights_like(groups, X, y)
        X, grades = self._training_data(X, y, mask)
        if not (members := [seeded(each, self.random_state) for each in self._members()]):
            raise ValueError("estimators must not be empty.")
        folds = make_folds(self.cv, grades.values, self.random_state, groups)
        tasks = [(each, readable_by(each, X), grades, folds) for each in members]
        held_out = map_labels(out_of_fold_scores, tasks, self.n_jobs, "Blend")
        self.ranges_ = list(map(_finite_range, held_out))
        held_out = list(map(_bounded, held_out, self.ranges_))
        self.weights_, self.threshold_ = Mixer(grades, self.term_weights).fit(held_out)
        scores = above_threshold(np.tensordot(self.weights_, held_out, 1), self.threshold_)
        self.calibration_ = calibrate(grades.values, scores, self.threshold)
        self.estimators_ = [
            each.fit(readable_by(each, X), training_targets(each, grades)) if weight else None
            for each, weight in zip(members, self.weights_, strict=True)
        ]
        return self

    def _scores(self, X: MatrixLike) -> np.ndarray:
        X = self._new_features(X)
        blended = np.zeros((X.shape[0], len(self.classes_)))
        for each, weight, limits in zip(self.estimators_, self.weights_, self.ranges_, strict=True):
            if weight:
                blended += weight * _bounded(label_scores(each, readable_by(each, X)), limits)
        return above_threshold(blended, self.threshold_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = any(map(is_pairwise, self._members()))
        return tags
