"""A blend of any learners."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from prompt_opt.common.binary import CERTAIN
from prompt_opt.common.estimator import is_pairwise, readable_by, seeded
from prompt_opt.common.progress import progress_bar
from prompt_opt.common.types import Folds, MatrixLike, Seed
from prompt_opt.ensemble.base import BlendBase, Mixture
from prompt_opt.ensemble.context import FoldContext, Member
from prompt_opt.ensemble.mixture import above_threshold
from prompt_opt.selection.learners import fit_learner, in_row_order, score_path
from prompt_opt.selection.search import Path, search
from prompt_opt.selection.thresholds import Threshold
from prompt_opt.targets import label_scores


def finite_range(scores: np.ndarray) -> tuple[float, float]:
    """A little past the real scores. A learner marks a constant label by ±CERTAIN, which would swamp a sum."""
    real = scores[np.abs(scores) < CERTAIN / 10]
    return (float(real.min() - real.std()), float(real.max() + real.std())) if real.size else (-1.0, 1.0)


def bounded(scores: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    return np.where(np.abs(scores) < CERTAIN / 10, scores, np.clip(scores, *limits))


class Blend(BlendBase):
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

    couples_labels = False

    def __init__(
        self,
        estimators: Sequence[BaseEstimator | tuple[str, BaseEstimator]],
        cv: Folds = 3,
        *,
        threshold: Threshold = "pro_loss",
        term_weights: Sequence[float] = (1, 1, 1, 1),
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimators = estimators
        self.cv = cv
        self.term_weights = term_weights
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.threshold = threshold

    def _learners(self) -> list[BaseEstimator]:
        return [each[1] if isinstance(each, tuple) else each for each in self.estimators]

    def _members(self, context: FoldContext) -> tuple[list[Member], FoldContext]:
        if not (learners := [seeded(each, self.random_state) for each in self._learners()]):
            raise ValueError("estimators must not be empty.")
        rows = context.rows
        if rows.X.shape[1] != len(rows) and any(map(is_pairwise, learners)):
            raise ValueError("A precomputed kernel must be square. Drop any rows of weight 0, and their columns.")
        members = []
        self.ranges_ = []
        for learner in progress_bar("Blend", learners):
            paths = [score_path(learner, None, [{}], rows, fold) for fold in context.folds]
            found = search(Path(paths, 1, n_jobs=self.n_jobs), lambda _: 0)
            scores = in_row_order(found.best.outcomes, context.folds)
            self.ranges_.append(finite_range(scores))
            refit = partial(fit_learner, learner, rows)
            members.append(Member(type(learner).__name__, np.nan, bounded(scores, self.ranges_[-1]), refit))
        return members, context

    def _keep(self, mixture: Mixture, context: FoldContext) -> None:
        self.weights_ = mixture.weights
        # The shift lowers every score, and so each row's highest, second and mean score too.
        self.threshold_ = mixture.threshold.copy()
        self.threshold_[0] += mixture.shift * (1 - mixture.threshold[1:].sum())
        pairs = zip(mixture.members, mixture.weights, strict=True)
        self.estimators_ = [member.refit() if weight else None for member, weight in pairs]

    def _raw_scores(self, X: MatrixLike, offset: np.ndarray | None) -> np.ndarray:
        X = self._new_features(X)
        blended = np.zeros((X.shape[0], len(self.classes_)))
        for each, weight, limits in zip(self.estimators_, self.weights_, self.ranges_, strict=True):
            if weight:
                blended += weight * bounded(label_scores(each, readable_by(each, X)), limits)
        return above_threshold(blended, self.threshold_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = any(map(is_pairwise, self._learners()))
        return tags
