"""Folds and their held-out losses for data of any size: in memory, too large to copy, or on a cluster.

Where X is not to be copied, a fold is the whole data with some rows at a weight of 0. Each partition sums its own
held-out loss, and keeps the scores of only as many rows as the calibration needs.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from prompt_opt.cluster.data import PartitionedData
from prompt_opt.common.checks import check_count
from prompt_opt.common.estimator import draw_seeds
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.row_blocks import row_spans
from prompt_opt.common.types import Folds, Matrix, Seed
from prompt_opt.selection.calibration import Calibration, calibrate
from prompt_opt.selection.copies import copy_digests
from prompt_opt.selection.criteria import Criterion
from prompt_opt.selection.splits import fold_count, make_folds
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.offsets import split_offset

CALIBRATION_CELLS = 2_000_000
MOST_AT_ONCE = 50_000_000  # scores
FEWEST_FOR_ONE_FOLD = 600  # rows
TrainingData: TypeAlias = Instances | PartitionedData


class HeldOut(NamedTuple):
    """One partition's result for one model."""

    sums: np.ndarray  # as from `Criterion.sums`
    sample: Instances  # with scores as its X


def held_out(criterion: Criterion, cells: int, predict: Callable[[Matrix], np.ndarray], rows: Instances) -> HeldOut:
    """Judge the rows that have weight, a block at a time, and keep about `cells` of their scores."""
    taken = np.flatnonzero(rows.weights)
    q = rows.grades.shape[1]
    every = max(1, -(-len(taken) * q // cells))
    X = split_offset(rows.X)[0]
    sums = np.zeros(2)
    kept = []
    is_whole = not criterion.is_quick and len(taken) * q <= MOST_AT_ONCE  # such a metric may be no mean over rows
    for span in [slice(0, len(taken))] if is_whole else row_spans(len(taken), max(q, X.size // X.shape[0])):
        block = taken[span]
        scores = predict(rows.X[block])
        sums += criterion.sums(rows.grades[block].values, scores, rows.weights[block])
        kept.append(scores[-span.start % every :: every].copy())
    few = taken[::every]
    return HeldOut(sums, Instances(np.vstack(kept), rows.grades[few], rows.weights[few]))


def fold_losses(by_fold: list[Partitions[HeldOut]]) -> list[float]:
    sums = [parts.total(operator.attrgetter("sums")) for parts in by_fold]
    return [total / (weight or 1) for total, weight in sums]


def calibrate_on(by_fold: list[Partitions[HeldOut]], criterion: Criterion, **options: Any) -> Calibration:
    """The calibration from the kept scores, which is computed where they lie."""
    first, *others = by_fold
    return first.together(partial(_calibrate, criterion, options), *others)


def _calibrate(criterion: Criterion, options: dict[str, Any], found: list[HeldOut]) -> Calibration:
    samples = [each.sample for each in found]
    grades = np.vstack([sample.grades.values for sample in samples])
    scores = np.vstack([sample.X for sample in samples])
    return calibrate(grades, scores, criterion, np.concatenate([sample.weights for sample in samples]), **options)


def _fold_keys(seed: int, n_rows: int, rows: Instances, number: int) -> np.ndarray:
    """A random number for each row of a partition, whose remainder is its fold.

    It is a hash of the row's group, or else of its features, so that partitions agree with no word between them.
    """
    n = len(rows.grades)
    alike = rows.groups if rows.groups is not None or not n else copy_digests(rows.X, np.arange(n), n_rows)
    if alike is None:
        return np.random.default_rng([seed, number]).permutation(n) + number
    return pd.util.hash_array(alike.astype(str).astype(object), hash_key=f"{seed:016d}") >> np.uint64(8)


def _in_fold(fold: int, count: int, held_out: bool, rows: Instances, keys: np.ndarray) -> Instances:
    return rows.reweighted((keys % count == fold) == held_out)


def _plan(cv: Folds | None, n_rows: int, n_labels: int) -> tuple[Folds | None, int | None]:
    """The folds to make, and how many of them to use if not all. On much data, a third of it tells settings apart."""
    return (3, 1) if cv is None and n_rows >= FEWEST_FOR_ONE_FOLD and fold_count(n_rows, n_labels) == 2 else (cv, None)


def weighted_folds(
    data: TrainingData, cv: Folds | None, random_state: Seed
) -> Iterator[tuple[TrainingData, Partitions[Instances]]]:
    """Each fold's training data and held-out rows, which are views of `data` under other weights."""
    if isinstance(data, Instances):
        asked, used = _plan(cv, int(np.count_nonzero(data.weights)), data.grades.shape[1])
        X = split_offset(data.X)[0]
        for sides in make_folds(asked, X, data.grades, random_state, data.groups, data.weights)[:used]:
            train, test = (data.reweighted(np.bincount(side, minlength=len(data.grades))) for side in sides)
            if train.weights.any() and test.weights.any():
                yield train, Partitions([test])
        return
    if cv is not None and not isinstance(cv, Integral):
        raise ValueError("On partitions, cv must be a number of folds. Groups are kept together if they are given.")
    n_rows = data.parts.total(lambda rows: len(rows.grades))
    asked, used = _plan(cv, n_rows, data.extremes.shape[1])
    count = fold_count(n_rows, data.extremes.shape[1]) if asked is None else check_count("cv", asked, 2)
    numbers = range(len(data.parts.parts))
    (seed,) = draw_seeds(0 if random_state is None else random_state, 1)
    keys = data.parts.map(partial(_fold_keys, seed, n_rows), numbers).parts
    for fold in range(count)[:used]:
        kept = data.parts.map(partial(_in_fold, fold, count, False), keys)
        left_out = data.parts.map(partial(_in_fold, fold, count, True), keys)
        if all(side.total(lambda rows: rows.weights.sum()) for side in (kept, left_out)):
            yield replace(data, parts=kept), left_out
