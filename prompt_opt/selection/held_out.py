"""Folds and their held-out losses for data of any size: in memory, too large to copy, or on a cluster.

Where X is not to be copied, a fold is the whole data with some rows at a weight of 0. Each partition sums its own
held-out loss, and keeps the scores of only as many rows as the calibration needs.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from prompt_opt.common.checks import check_count
from prompt_opt.common.estimator import fixed_seed
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.row_blocks import row_spans
from prompt_opt.common.types import Folds, Seed
from prompt_opt.selection.calibration import Calibration, calibrate
from prompt_opt.selection.criteria import Criterion
from prompt_opt.selection.splits import fold_count, make_folds
from prompt_opt.selection.ties import with_gap
from prompt_opt.targets.copies import copy_digests
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.preferences import Preferences

CALIBRATION_CELLS = 2_000_000
MOST_AT_ONCE = 50_000_000  # scores
FEWEST_FOR_ONE_FOLD = 600  # rows


class HeldOut(NamedTuple):
    """One partition's result for one model."""

    sums: np.ndarray  # as from `Criterion.sums`
    sample: Instances  # with scores as its X


def held_out(criterion: Criterion, cells: int, predict: Callable[[Instances], np.ndarray], rows: Instances) -> HeldOut:
    """Judge the rows that have weight, a block at a time, and keep about `cells` of their scores."""
    taken = np.flatnonzero(rows.weights)
    q = rows.grades.shape[1]
    every = max(1, -(-len(taken) * q // cells))
    sums = np.zeros(2)
    kept = []
    is_whole = not criterion.is_quick and len(taken) * q <= MOST_AT_ONCE  # such a metric may be no mean over rows
    for span in [slice(0, len(taken))] if is_whole else row_spans(len(taken), max(q, rows.X.size // len(rows))):
        block = rows[taken[span]]
        scores = predict(block)
        sums += criterion.sums_for(block.grades, scores, block.weights)
        kept.append(scores[-span.start % every :: every].copy())
    few = taken[::every]
    units = None if rows.groups is None else rows.groups[few]
    return HeldOut(sums, Instances(np.vstack(kept), rows.grades[few], rows.weights[few], units))


def fold_losses(by_fold: list[Partitions[HeldOut]]) -> list[float]:
    sums = [parts.total(operator.attrgetter("sums")) for parts in by_fold]
    return [total / (weight or 1) for total, weight in sums]


def calibrate_on(
    by_fold: list[Partitions[HeldOut]], criterion: Criterion, ties: bool = False, **options: Any
) -> Calibration:
    """The calibration from the kept scores, which is computed where they lie."""
    first, *others = by_fold
    return first.together(partial(_calibrate, criterion, ties, options), *others)


def _calibrate(criterion: Criterion, ties: bool, options: dict[str, Any], found: list[HeldOut]) -> Calibration:
    samples = [each.sample for each in found]
    grades = np.vstack([sample.grades.relevance().values for sample in samples])
    scores = np.vstack([sample.X for sample in samples])
    weights = np.concatenate([sample.weights for sample in samples])
    units = None if samples[0].groups is None else np.concatenate([sample.groups for sample in samples])
    calibration = calibrate(grades, scores, criterion, weights, units=units, **options)
    if isinstance(samples[0].grades, Preferences):
        calibration = replace(calibration, held_out={})  # those measures are for grades
    return with_gap(calibration, samples) if ties else calibration


def _fold_keys(seed: int, n_rows: int, rows: Instances, number: int) -> np.ndarray:
    """A random number for each row of a partition, whose remainder is its fold.

    It is a hash of the row's group, or else of its features, so that partitions agree with no word between them.
    """
    n = len(rows.grades)
    alike = rows.groups if rows.groups is not None or not n else copy_digests(rows.X, np.arange(n), n_rows)
    if alike is None:
        return np.random.default_rng([seed, number]).permutation(n) + (number << 40) + number
    return pd.util.hash_array(alike.astype(str).astype(object), hash_key=f"{seed:016d}") >> np.uint64(8)


def unit_numbers(data: Partitions[Instances]) -> Partitions[np.ndarray]:
    """Each row's unit, so that held-out rows can be counted by their units, each once."""
    if not data.is_local:
        return data.map(partial(_fold_keys, 0, data.total(len)), range(len(data.parts)))
    units = np.full(len(data.only), -1)
    units[data.only.weights > 0] = data.only.units(2)
    return Partitions([units])


def _is_in_fold(fold: int, count: int, keys: np.ndarray) -> np.ndarray:
    return keys % count == fold


def _weight(rows: Instances) -> float:
    return rows.weights.sum()


Side: TypeAlias = Partitions[np.ndarray]  # how many times each row is on one side of a fold


def _sides(data: Partitions[Instances], cv: Folds | None, random_state: Seed) -> Iterator[tuple[Side, Side]]:
    if data.is_local:
        for fold in make_folds(cv, data.only, random_state):
            train, test = (Partitions[np.ndarray]([np.bincount(side, minlength=len(data.only))]) for side in fold)
            yield train, test
        return
    if not isinstance(cv, Integral):
        raise ValueError("On partitions, cv must be a number of folds. Groups are kept together if they are given.")
    count = check_count("cv", cv, 2)
    seed = fixed_seed(random_state)
    keys = data.map(partial(_fold_keys, seed, data.total(len)), range(len(data.parts)))
    for number in range(count):
        test = keys.map(partial(_is_in_fold, number, count))
        yield test.map(np.logical_not), test


def on_side(data: Partitions[Instances], side: Side) -> Partitions[Instances]:
    """A view of the data, in which the other side's rows have a weight of 0."""
    return data.map(Instances.reweighted, side.parts)


def fold_sides(data: Partitions[Instances], cv: Folds | None, random_state: Seed) -> list[tuple[Side, Side]]:
    """The training side and the test side of each fold that has weight on both."""
    most = None
    if cv is None:
        n_rows = data.total(lambda rows: int(np.count_nonzero(rows.weights)))
        cv = fold_count(n_rows, data.each(lambda rows: rows.grades.shape[1])[0])
        if cv == 2 and n_rows >= FEWEST_FOR_ONE_FOLD:  # on much data, a third of it tells settings apart
            cv, most = 3, 1
    folds = _sides(data, cv, random_state)
    usable = list(islice((fold for fold in folds if all(on_side(data, side).total(_weight) for side in fold)), most))
    if not usable:
        raise ValueError("cv gave no fold with weighted rows on both sides.")
    return usable
