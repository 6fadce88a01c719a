"""Tuning any learner as PROMPT is tuned."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags

from prompt_opt.common.estimator import all_or_nothing, is_pairwise, readable_by, seeded
from prompt_opt.common.types import Folds, MatrixLike, Seed
from prompt_opt.models.base import LabelRanker
from prompt_opt.models.folds import Search, search_grid, with_value
from prompt_opt.targets import GradesLike, label_scores, training_targets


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
        tune_threshold: bool = False,
        cv: Folds = 5,
        term_weights: Sequence[float] = (1, 1, 1, 1),
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator, self.parameter, self.values = estimator, parameter, values
        self.tune_threshold, self.cv, self.term_weights = tune_threshold, cv, term_weights
        self.n_jobs, self.random_state = n_jobs, random_state

    @all_or_nothing
    def fit(self, X: MatrixLike, y: GradesLike, mask: ArrayLike | None = None) -> Self:
        X, grades = self._training_data(X, y, mask)
        name = self.parameter if isinstance(self.parameter, str) else None
        values = list(self.values if name else ParameterGrid(self.parameter))
        if not values:
            raise ValueError("values must not be empty.")
        model = seeded(self.estimator, self.random_state)
        search = Search(self.cv, self.term_weights, self.random_state, self.n_jobs)
        losses, thresholds, *_ = search_grid(
            [model], name, values, X, grades, search, tune_threshold=self.tune_threshold
        )
        self.cv_losses_, best = losses[0], int(losses[0].mean(axis=1).argmin())
        self.best_params_, self.threshold_ = (
            ({name: values[best]} if name else values[best]),
            float(thresholds[0, best]),
        )
        winner = with_value(model, name, values[best], self.random_state)
        self.best_estimator_ = winner.fit(readable_by(winner, X), training_targets(winner, grades))
        return self

    def decision_function(self, X: MatrixLike) -> np.ndarray:
        X = self._new_features(X)
        return label_scores(self.best_estimator_, readable_by(self.best_estimator_, X)) - self.threshold_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_pairwise(self.estimator)
        return tags
