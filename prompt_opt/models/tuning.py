"""Tuning any learner as PROMPT is tuned."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags

from prompt_opt.common.estimator import atomic_fit, is_pairwise, readable_by, seeded
from prompt_opt.common.types import ArrayLike, Folds, MatrixLike, Seed
from prompt_opt.metrics.registry import Metric
from prompt_opt.models.base import LabelRanker
from prompt_opt.selection.criteria import Criterion
from prompt_opt.selection.learners import fit_learner, score_path, with_value
from prompt_opt.selection.search import Path, search
from prompt_opt.selection.splits import make_folds
from prompt_opt.targets import GradesLike, label_scores


class TunedByPROLoss(LabelRanker):
    """Any learner with its parameters, and optionally one threshold for all labels, chosen as PROMPTCV does.

    Parameters
    ----------
    estimator : estimator
        Anything with `fit`, and `decision_function` or `predict_proba`. `takes_grades` decides whether it is
        given grades or 0/1.
    parameter : str or dict
        The name of the parameter to choose, or a grid: a dict from several names to their values.
    values : sequence, optional
        The values to try. They are cloned, and so never fitted.
    metric : str or Metric
        As in `PROMPTCV`, but judged at the learner's own threshold unless that is tuned.
    tune_threshold : bool
        Also choose one number to subtract from every score.
    cv, term_weights, n_jobs, random_state
        As in `PROMPTCV`.

    Attributes
    ----------
    best_params_ : dict
    best_estimator_ : estimator
    threshold_ : float
    cv_losses_ : ndarray of shape (values, folds)

    Examples
    --------
    >>> from prompt_opt.baselines import RankSVM
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> data = load_ranked_digits(60)
    >>> TunedByPROLoss(RankSVM(), "C", [0.1, 1], cv=2).fit(data.X, data.Y).decision_function(data.X).shape
    (60, 10)
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        parameter: str | Mapping[str, Sequence[object]],
        values: Sequence[object] = (),
        *,
        metric: str | Metric = "pro_loss",
        tune_threshold: bool = False,
        cv: Folds = 5,
        term_weights: Sequence[float] = (1, 1, 1, 1),
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.parameter = parameter
        self.values = values
        self.metric = metric
        self.tune_threshold = tune_threshold
        self.cv = cv
        self.term_weights = term_weights
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: MatrixLike, y: GradesLike, mask: ArrayLike | None = None) -> Self:
        rows = self._training_data(X, y, mask=mask).only
        name = self.parameter if isinstance(self.parameter, str) else None
        values = list(self.values if name else ParameterGrid(self.parameter))
        if not values:
            raise ValueError("values must not be empty.")
        criterion = Criterion(self.metric, self.term_weights)
        model = seeded(self.estimator, self.random_state)
        folds = make_folds(self.cv, rows, self.random_state)
        held_out = [rows.grades[test].values for _, test in folds]

        def cut(by_fold: list[np.ndarray]) -> float:
            if not self.tune_threshold:
                return 0.0
            scores = np.vstack(by_fold)
            return criterion.cut(np.vstack(held_out), scores, np.ones(len(scores)))

        def judge(by_fold: list[np.ndarray]) -> list[float]:
            shift = cut(by_fold)
            pairs = zip(held_out, by_fold, strict=True)
            return [criterion.as_scored(Y, np.ones(len(Y)), scores - shift) for Y, scores in pairs]

        paths = [score_path(model, name, values, rows, fold, self.random_state) for fold in folds]
        found = search(Path(paths, len(values), n_jobs=self.n_jobs, title="search"), judge).best
        self.cv_losses_ = found.losses
        self.best_params_ = {name: values[found.place]} if name else values[found.place]
        self.threshold_ = cut(found.outcomes)
        self.best_estimator_ = fit_learner(with_value(model, name, values[found.place], self.random_state), rows)
        return self

    def _raw_scores(self, X: MatrixLike, offset: np.ndarray | None) -> np.ndarray:
        X = self._new_features(X)
        return label_scores(self.best_estimator_, readable_by(self.best_estimator_, X)) - self.threshold_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_pairwise(self.estimator)
        return tags
