"""Dividing rows into training and test parts, for a study or for a search."""

import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, check_cv
from sklearn.utils import _safe_indexing

from prompt_opt.common.checks import check_count
from prompt_opt.common.estimator import is_pairwise
from prompt_opt.common.types import ArrayLike, Fold, Folds, MatrixLike, Seed
from prompt_opt.targets import Grades, GradesLike
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.weights import as_groups


def _rarest_labels(relevant: np.ndarray) -> np.ndarray:
    """Each row's rarest relevant label, or q if it has none."""
    counts = np.where(relevant, relevant.sum(axis=0), np.inf)
    return np.where(relevant.any(axis=1), counts.argmin(axis=1), relevant.shape[1])


def _whole_groups(groups: ArrayLike, k: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold. In random order, each group joins the fold with the fewest rows."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    fold = np.empty(len(sizes), int)
    totals = np.zeros(k)
    for each in rng.permutation(len(sizes)):
        fold[each] = totals.argmin()
        totals[fold[each]] += sizes[each]
    return fold[group]


def _folds(relevant: np.ndarray, k: int, groups: ArrayLike | None, stratify: bool, seed: int) -> list[Fold]:
    rows = np.arange(len(relevant))
    strata = _rarest_labels(relevant)
    rng = np.random.default_rng(seed)
    if groups is not None and stratify:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of labels with fewer rows than folds
            return list(StratifiedGroupKFold(k, shuffle=True, random_state=seed).split(rows, strata, groups))
    if groups is not None:
        fold = _whole_groups(groups, k, rng)
    else:  # rows of one rarest label, and within it of one label set, stand together and are dealt round
        keys = (np.unique(relevant, axis=0, return_inverse=True)[1].ravel(), strata) if stratify else ()
        fold = np.argsort(np.lexsort((rng.random(len(rows)), *keys))) % k
    return [(rows[fold != f], rows[fold == f]) for f in (np.arange(k) + seed) % k]


def make_splits(
    Y: GradesLike,
    count: int,
    *,
    folds: bool = False,
    groups: ArrayLike | None = None,
    stratify: bool = False,
    seed: int = 0,
) -> list[Fold]:
    """Random halves or k folds, for `run_study`.

    Parameters
    ----------
    Y : array-like of shape (n, q)
    count : int
        Of the halves or the folds.
    folds : bool
    groups : array-like of shape (n,), optional
        Rows of one group stay on one side.
    stratify : bool
        Spread each label evenly, the rarest first.
    seed : int

    Returns
    -------
    list of (train, test)

    Examples
    --------
    >>> sorted(test.tolist() for _, test in make_splits(np.eye(4), 2, folds=True, groups=["a", "b", "a", "b"]))
    [[0, 2], [1, 3]]
    """
    relevant = Grades.of(Y).relevance().values > 0
    groups = as_groups(groups)
    if not (folds or stratify or groups is not None):
        return half_splits(len(relevant), count, seed)
    k = check_count("folds", count, 2) if folds else 2
    if (units := len(relevant) if groups is None else len(set(np.asarray(groups)))) < k:
        raise ValueError(f"{units} {'rows' if groups is None else 'groups'} are too few for {k} parts.")
    seeds = np.random.SeedSequence(seed).generate_state(1 if folds else check_count("splits", count)) >> 1
    found = [_folds(relevant, k, groups, stratify, int(each)) for each in seeds]
    return found[0] if folds else [both[0] for both in found]


def half_splits(n: int, count: int, seed: int = 0) -> list[Fold]:
    """Random halves for training and testing. Asking for more splits keeps the earlier ones.

    Parameters
    ----------
    n : int
        Instances.
    count : int
    seed : int

    Returns
    -------
    list of (train, test)

    Examples
    --------
    >>> [(len(train), len(test)) for train, test in half_splits(5, 2)]
    [(2, 3), (2, 3)]
    """
    check_count("The number of rows", n, 2)
    orders = (np.random.default_rng([seed, split]).permutation(n) for split in range(check_count("splits", count)))
    return [(np.sort(order[: n // 2]), np.sort(order[n // 2 :])) for order in orders]


def check_partition(folds: Sequence[Fold], rows: np.ndarray) -> None:
    """Out-of-fold scores need each of these rows held out once."""
    if not np.array_equal(np.sort(np.concatenate([test for _, test in folds])), rows):
        raise ValueError("cv must put every row in exactly one test fold.")


def split_features(estimator: BaseEstimator, X: MatrixLike, train: np.ndarray, test: np.ndarray) -> tuple[Any, Any]:
    """The rows of X for a fold; a precomputed kernel also keeps only the training columns."""
    if is_pairwise(estimator):
        X = _safe_indexing(X, train, axis=1)
    return _safe_indexing(X, train), _safe_indexing(X, test)


def split_instances(estimator: BaseEstimator, data: Instances, fold: Fold) -> tuple[Instances, Instances]:
    """A fold's training rows and its test rows."""
    train, test = fold
    if is_pairwise(estimator):
        data = data.with_features(_safe_indexing(data.X, train, axis=1))
    return data[train], data[test]


def fold_count(n_rows: int, n_labels: int) -> int:
    """The default number of folds. With more data each fold's estimate is surer, so fewer folds are needed."""
    size = n_rows * max(1, n_labels / 50)
    return 5 if size <= 600 else 3 if size <= 10_000 else 2


def _among(side: ArrayLike, rows: np.ndarray) -> np.ndarray:
    """The row numbers in one side of a fold, given as numbers or as a mask, that are among `rows`."""
    side = np.asarray(side)
    side = np.flatnonzero(side) if side.dtype == bool else side
    return side[np.isin(side, rows)]


def make_folds(cv: Folds | None, data: Instances, random_state: Seed) -> list[Fold]:
    """The folds of a search, from a number, a splitter or (train, test) pairs.

    A number means shuffled folds, since files are often sorted by label. A unit stays in one fold.
    Rows of no weight are left out before the others are dealt, so that they change nothing.
    """
    rows = np.flatnonzero(data.weights)
    groups = as_groups(data.groups)
    if cv is not None and not isinstance(cv, Integral):
        grades = data.grades.relevance().values
        folds = check_cv(cv).split(grades, grades > 0, groups)
        return [(_among(train, rows), _among(test, rows)) for train, test in folds]
    count = fold_count(len(rows), data.grades.shape[1]) if cv is None else check_count("cv", cv, 2)
    units = data.units(count)
    n_units = len(np.unique(units))
    if n_units < count:
        name = "rows" if groups is None else "groups"
        raise ValueError(f"{n_units} {name} are too few for {count} folds (n_samples={len(rows)}). Lower cv (--cv).")
    seed = 0 if random_state is None else random_state
    if groups is None and n_units == len(rows):
        sides = KFold(count, shuffle=True, random_state=seed).split(rows)
    else:
        sides = GroupKFold(count, shuffle=True, random_state=seed).split(rows, groups=units)
    return [(rows[train], rows[test]) for train, test in sides]
