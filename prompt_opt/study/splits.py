"""Splits that keep groups together or labels in proportion."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import StratifiedGroupKFold

from prompt_opt.common.checks import check_count
from prompt_opt.common.types import Fold
from prompt_opt.study.planning import half_splits
from prompt_opt.targets import GradesLike, as_grades


def _rarest_labels(relevant: np.ndarray) -> np.ndarray:
    """Each row's rarest relevant label, or q if it has none."""
    counts = np.where(relevant, relevant.sum(axis=0), np.inf)
    return np.where(relevant.any(axis=1), counts.argmin(axis=1), relevant.shape[1])


def _whole_groups(groups: ArrayLike, k: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold. In random order, each group joins the fold with the fewest rows."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    fold, totals = np.empty(len(sizes), int), np.zeros(k)
    for each in rng.permutation(len(sizes)):
        fold[each] = totals.argmin()
        totals[fold[each]] += sizes[each]
    return fold[group]


def _folds(relevant: np.ndarray, k: int, groups: ArrayLike | None, stratify: bool, seed: int) -> list[Fold]:
    rows, strata = np.arange(len(relevant)), _rarest_labels(relevant)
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
    relevant = as_grades(Y) > 0
    if not (folds or stratify or groups is not None):
        return half_splits(len(relevant), count, seed)
    k = check_count("folds", count, 2) if folds else 2
    if (units := len(relevant) if groups is None else len(set(np.asarray(groups)))) < k:
        raise ValueError(f"{units} {'rows' if groups is None else 'groups'} are too few for {k} parts.")
    seeds = np.random.SeedSequence(seed).generate_state(1 if folds else check_count("splits", count)) >> 1
    found = [_folds(relevant, k, groups, stratify, int(each)) for each in seeds]
    return found[0] if folds else [both[0] for both in found]
