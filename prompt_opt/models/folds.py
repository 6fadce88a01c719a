"""Cross-validation by PRO loss, the same for PROMPT and for every baseline."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import GroupKFold, KFold, check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import delayed

from prompt_opt.common.checks import check_count
from prompt_opt.common.estimator import is_pairwise, readable_by, seeded, with_parameters
from prompt_opt.common.processes import process_pool, with_progress
from prompt_opt.common.types import Fold, Folds, Matrix, MatrixLike, Seed
from prompt_opt.metrics import pro_loss
from prompt_opt.targets import (
    Grades,
    GradesLike,
    as_grades,
    as_sample_weight,
    as_term_weights,
    label_scores,
    training_targets,
)


class Search(NamedTuple):
    """How settings are compared: the folds, the weights of the loss's terms, the folds' seed, and the cores."""

    cv: Folds = 5
    term_weights: Sequence[float] = (1, 1, 1, 1)
    random_state: Seed = None
    n_jobs: int | None = None


def make_folds(cv: Folds, grades: np.ndarray, random_state: Seed, groups: ArrayLike | None = None) -> list[Fold]:
    """A number means shuffled folds, since files are often sorted by label. A group stays in one fold."""
    if isinstance(cv, Integral):
        kind, seed = KFold if groups is None else GroupKFold, 0 if random_state is None else random_state
        cv = kind(check_count("cv", cv, 2), shuffle=True, random_state=seed)
    return list(check_cv(cv).split(grades, grades > 0, groups))


def check_partition(folds: Sequence[Fold], n_rows: int) -> None:
    """Out-of-fold scores need each row held out once."""
    if not np.array_equal(np.sort(np.concatenate([test for _, test in folds])), np.arange(n_rows)):
        raise ValueError("cv must put every row in exactly one test fold.")


def split_features(estimator: BaseEstimator, X: MatrixLike, train: np.ndarray, test: np.ndarray) -> tuple[Any, Any]:
    """The rows of X for a fold; a precomputed kernel also keeps only the training columns."""
    if is_pairwise(estimator):
        X = _safe_indexing(X, train, axis=1)
    return _safe_indexing(X, train), _safe_indexing(X, test)


def out_of_fold_scores(
    estimator: BaseEstimator, X: MatrixLike, Y: GradesLike, cv: Folds = 5, random_state: Seed = None
) -> np.ndarray:
    """Score each row by a model that was fitted without it.

    Use this in place of `cross_val_predict(method="decision_function")`, which re-codes each column of Y.

    Parameters
    ----------
    estimator : estimator
    X, Y
        Features and grades.
    cv, random_state
        As in `PROMPTCV`. Each row must be in exactly one test fold.

    Returns
    -------
    ndarray of shape (n, q)

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> data = load_ranked_digits(60)
    >>> out_of_fold_scores(PROMPT(), data.X, data.Y, cv=2).shape
    (60, 10)
    """
    grades = Grades.of(Y, X=X)
    folds = make_folds(cv, grades.values, random_state)
    check_partition(folds, len(grades))
    scores = np.empty(grades.shape)
    for train, test in folds:
        X_train, X_test = split_features(estimator, X, train, test)
        scores[test] = label_scores(clone(estimator).fit(X_train, training_targets(estimator, grades[train])), X_test)
    return scores


def best_threshold(Y: GradesLike, scores: np.ndarray, term_weights: Sequence[float] = (1, 1, 1, 1)) -> float:
    """The t that minimises the PRO loss of scores − t: the middle of the best gap between two scores."""
    grades, (_, above, below, _) = as_grades(Y), as_term_weights(term_weights)
    relevant, irrelevant = grades > 0, grades == 0
    # What the loss gains when the threshold passes above an entry.
    gain = above * relevant / np.maximum(relevant.sum(axis=1, keepdims=True), 1)
    gain -= below * irrelevant / np.maximum(irrelevant.sum(axis=1, keepdims=True), 1)
    levels, level_of = np.unique(scores.ravel(), return_inverse=True)
    cuts = np.r_[levels[0] - 1, (levels[:-1] + levels[1:]) / 2, levels[-1] + 1]
    return float(cuts[np.r_[0, np.bincount(level_of, gain.ravel()).cumsum()].argmin()])


def with_value(model: BaseEstimator, parameter: str | None, value: Any, seed: Seed) -> BaseEstimator:
    """A clone with one value to try, or with a dict of them if `parameter` is None. Estimators get the seed."""

    def ready(each: object) -> object:
        unseeded = isinstance(each, BaseEstimator) and getattr(each, "random_state", None) is None
        return seeded(each, seed) if unseeded else each

    settings = value if parameter is None else {parameter: value}
    return with_parameters(model, {name: ready(each) for name, each in settings.items()})


def _fold_scores(
    model: BaseEstimator,
    parameter: str | None,
    values: Sequence[object],
    X: Matrix,
    grades: Grades,
    fold: Fold,
    weights: np.ndarray | None,
    seed: Seed,
) -> Iterator[np.ndarray]:
    train, test = fold
    X_train, X_test = split_features(model, X, train, test)
    options = {} if weights is None else {"sample_weight": weights[train]}
    if getattr(model, "path_parameter", "") == parameter:
        yield from clone(model).score_path(X_train, grades[train].masked(), X_test, values, **options)
        return
    for value in values:
        each = with_value(model, parameter, value, seed)
        each.fit(readable_by(each, X_train), training_targets(each, grades[train]), **options)
        yield label_scores(each, readable_by(each, X_test))


class GridResult(NamedTuple):
    losses: np.ndarray  # held-out PRO losses: models × values × folds
    thresholds: np.ndarray  # models × values
    rows: np.ndarray  # the held-out rows, fold after fold
    best_scores: np.ndarray  # their scores under the winner


def search_grid(
    models: Sequence[BaseEstimator],
    parameter: str | None,
    values: Sequence[object],
    X: Matrix,
    grades: Grades | np.ndarray,
    search: Search,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    tune_threshold: bool = False,
) -> GridResult:
    """Cross-validate each model at each value."""
    grades = grades if isinstance(grades, Grades) else Grades(grades)
    folds = make_folds(search.cv, grades.values, search.random_state, groups)
    weights = None if sample_weight is None else as_sample_weight(sample_weight, len(grades))
    if weights is not None:
        folds = [(train, test) for train, test in folds if weights[train].any() and weights[test].any()]
    if not folds:
        raise ValueError("cv gave no fold with weighted rows on both sides.")
    held_out = [grades[test].masked() for _, test in folds]
    losses, thresholds = (np.empty((len(models), len(values), len(folds))), np.zeros((len(models), len(values))))
    least, best_scores = np.inf, np.empty(0)
    collect = delayed(lambda *arguments: list(_fold_scores(*arguments)))
    with process_pool(search.n_jobs) as parallel:
        for m, model in enumerate(models):
            by_fold = parallel(
                collect(model, parameter, values, X, grades, fold, weights, search.random_state) for fold in folds
            )
            by_fold = with_progress(by_fold, f"search {m + 1} of {len(models)}", len(folds))
            for v, scores in enumerate(zip(*by_fold, strict=True)):
                if tune_threshold:
                    thresholds[m, v] = best_threshold(np.ma.vstack(held_out), np.vstack(scores), search.term_weights)
                for f, (_, test) in enumerate(folds):
                    fold_weights = None if weights is None else weights[test]
                    shifted = scores[f] - thresholds[m, v]
                    losses[m, v, f] = pro_loss(held_out[f], shifted, search.term_weights, sample_weight=fold_weights)
                if losses[m, v].mean() < least:
                    least, best_scores = losses[m, v].mean(), np.vstack(scores)
    return GridResult(losses, thresholds, np.concatenate([test for _, test in folds]), best_scores)
