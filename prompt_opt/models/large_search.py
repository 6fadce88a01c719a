"""Cross-validation of linear models where X is not to be copied, nor all held-out scores kept.

A fold is the whole data with some rows at a weight of 0. Each partition sums its own held-out loss, and keeps the
scores of a few rows for the calibration.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import NamedTuple

import numpy as np
import pandas as pd

from prompt_opt.common.checks import check_count
from prompt_opt.common.estimator import draw_seeds
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.processes import with_progress
from prompt_opt.common.row_blocks import row_spans
from prompt_opt.metrics.pro import row_terms
from prompt_opt.models.calibration import Calibration, calibrate
from prompt_opt.models.folds import Search, make_folds
from prompt_opt.models.margin import MarginRanker
from prompt_opt.models.predictors import Predictor
from prompt_opt.models.spread import Rows, Spread
from prompt_opt.targets import as_term_weights

CALIBRATION_CELLS = 2_000_000


class _HeldOut(NamedTuple):
    """One partition's result for one model."""

    terms: np.ndarray  # the weighted sums of Eq. 1's four terms, and the sum of the weights
    sample: Rows  # with scores as its X


def _held_out(predictor: Predictor, cells: int, rows: Rows) -> _HeldOut:
    taken, terms, q = np.flatnonzero(rows.weights), np.zeros(4), rows.grades.shape[1]
    for span in row_spans(len(taken), max(q, rows.X.size // rows.X.shape[0])):
        some = taken[span]
        terms += rows.weights[some] @ row_terms(rows.grades[some].values, predictor(rows.X[some]), 0.5)
    few = taken[:: max(1, -(-len(taken) * q // cells))]
    sample = Rows(predictor(rows.X[few]).astype(np.float32), rows.grades[few], rows.weights[few])
    return _HeldOut(np.append(terms, rows.weights.sum()), sample)


def _calibrated(threshold: str, found: list[_HeldOut]) -> Calibration:
    samples = [(each.sample.grades.values, each.sample.X, each.sample.weights) for each in found]
    grades, scores, weights = (np.concatenate(each, dtype=np.float64) for each in zip(*samples, strict=True))
    return calibrate(grades, scores, threshold, weights)


def _in_fold(fold: int, count: int, seed: int, held_out: bool, rows: Rows, number: int) -> Rows:
    """Rows are dealt to the folds at random, or by a hash of their group, which needs no word between partitions."""
    if rows.groups is None:
        folds = np.random.default_rng([seed, number]).permutation(len(rows.grades)) + number
    else:
        folds = pd.util.hash_array(rows.groups.astype(str).astype(object), hash_key=f"{seed:016d}") >> np.uint64(8)
    return rows.reweighted((folds % count == fold) == held_out)


def _folds(data: Rows | Spread, search: Search) -> Iterator[tuple[Rows | Spread, Partitions[Rows]]]:
    if isinstance(data, Rows):
        # Few splitters read Y, which need not be dense for the others.
        labels = np.empty((len(data.grades), 0)) if isinstance(search.cv, Integral) else data.grades.values
        for sides in make_folds(search.cv, labels, search.random_state, data.groups):
            train, test = (data.reweighted(np.bincount(side, minlength=len(labels))) for side in sides)
            if train.weights.any() and test.weights.any():
                yield train, Partitions([test])
        return
    if not isinstance(search.cv, Integral):
        raise ValueError("On partitions, cv must be a number of folds. Groups are kept together if they are given.")
    count, numbers = check_count("cv", search.cv, 2), range(len(data.parts.parts))
    (seed,) = draw_seeds(0 if search.random_state is None else search.random_state, 1)
    for fold in range(count):
        kept, held_out = (data.parts.map(partial(_in_fold, fold, count, seed, side), numbers) for side in (False, True))
        if all(side.total(lambda rows: rows.weights.sum()) for side in (kept, held_out)):
            yield replace(data, parts=kept), held_out


def search_in_place(
    models: Sequence[MarginRanker], lams: Sequence[float], data: Rows | Spread, search: Search, threshold: str
) -> tuple[np.ndarray, Calibration]:
    """The held-out losses, as models × lams × folds, and the winner's calibration."""
    if not (folds := list(_folds(data, search))):
        raise ValueError("cv gave no fold with weighted rows on both sides.")
    losses, found = np.empty((len(models), len(lams), len(folds))), {}
    for m, model in enumerate(models):
        for f, (train, test) in enumerate(with_progress(folds, f"search {m + 1} of {len(models)}", len(folds))):
            X, grades, weights = (train, train.extremes, None) if isinstance(train, Spread) else train[:3]
            cells = max(1, CALIBRATION_CELLS // (len(folds) * len(test.parts)))
            for v, (_, predictor) in enumerate(model._solved(X, grades, weights, lams)):
                found[m, v, f] = test.map(partial(_held_out, predictor, cells))
                *terms, weight = found[m, v, f].total(lambda each: each.terms)
                losses[m, v, f] = as_term_weights(search.term_weights) @ terms / weight
    m, v = map(int, np.unravel_index(losses.mean(axis=2).argmin(), losses.shape[:2]))
    first, *others = (found[m, v, f] for f in range(len(folds)))
    return losses, first.together(partial(_calibrated, threshold), *others)
