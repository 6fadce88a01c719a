"""From data sets, methods and splits to a list of runs, each with the key of its result."""

import uuid
from collections.abc import Mapping
from operator import attrgetter
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from prompt_opt.common.checks import check_count
from prompt_opt.common.types import Fold, Folds, MatrixLike
from prompt_opt.datasets import Dataset, load_dataset
from prompt_opt.metrics import METRICS, Metric
from prompt_opt.study.keys import array_digest, describe, format_1_settings, is_vouched_for, method_identity, run_key
from prompt_opt.study.records import Record, Store
from prompt_opt.study.trial import Data, Trial
from prompt_opt.targets import Grades, GradesLike

DataSource: TypeAlias = str | Dataset | tuple[MatrixLike, GradesLike]


def half_splits(n: int, count: int, seed: int = 0) -> list[Fold]:
    """Random halves for training and testing. Asking for more splits keeps the earlier ones.

    Parameters
    ----------
    n : int
        Rows.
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


def as_data(source: DataSource) -> Data:
    data = load_dataset(source) if isinstance(source, str) else source
    X, Y = attrgetter("X", "Y")(data) if hasattr(data, "X") else data
    return X, Grades.of(Y, X=X).masked()


def _folds(splits: Folds, X: MatrixLike, Y: np.ndarray, seed: int) -> list[Fold]:
    if isinstance(splits, int | np.integer):
        return half_splits(len(Y), int(splits), seed)
    rows = np.arange(len(Y))
    folds = [
        (rows[train], rows[test]) for train, test in (splits.split(X, Y > 0) if hasattr(splits, "split") else splits)
    ]
    if not folds or any(np.intersect1d(*fold).size for fold in folds):
        raise ValueError("splits must give at least one (train, test) pair, with no row on both sides.")
    return folds


def _after(step: BaseEstimator | None, estimator: BaseEstimator) -> BaseEstimator:
    return estimator if step is None else Pipeline([("features", step), ("method", estimator)])


class Plan(NamedTuple):
    runs: list[Record]  # each with its data set, method, split, seed and key
    trials: dict[str, Trial]  # by key
    unvouched: list[str]  # the methods with code that has no source file, whose stored runs cannot be trusted


def plan_study(
    data: Mapping[str, Data],
    estimators: Mapping[str, BaseEstimator],
    splits: Folds | Mapping[str, Folds],
    metrics: Mapping[str, Metric],
    seed: int,
    store: Store | None,
    features: Mapping[str, BaseEstimator],
    fewer_splits: Mapping[tuple[str, str], int],
) -> Plan:
    """Every method on every split. A run that the store has under a key of format 1 keeps that key."""
    # Keys of format 1 covered the metrics, which were either these or the default ones.
    old_metrics = [describe(metrics), describe(METRICS)]
    plan = Plan([], {}, [])
    for dataset, (X, Y) in data.items():
        recipes = {method: _after(features.get(dataset), estimator) for method, estimator in estimators.items()}
        identities = {method: method_identity(recipe) for method, recipe in recipes.items()}
        old_settings = {method: format_1_settings(recipe) for method, recipe in recipes.items()}
        plan.unvouched.extend(m for m in recipes if m not in plan.unvouched and not is_vouched_for(identities[m]))
        digests = [array_digest(X), array_digest(Y)]
        for split, fold in enumerate(_folds(splits[dataset] if isinstance(splits, Mapping) else splits, X, Y, seed)):
            run_seed, rows = int(np.random.SeedSequence([seed, split, 1]).generate_state(1)[0] >> 1), describe(fold)
            for method, estimator in recipes.items():
                if split >= fewer_splits.get((dataset, method), np.inf):
                    continue
                key = run_key(digests, rows, identities[method], run_seed)
                if store and old_settings[method] and not store.find(key):
                    old_keys = (run_key(digests, rows, old_settings[method], run_seed, each) for each in old_metrics)
                    key = next((old for old in old_keys if (store.find(old) or {}).get("status") == "ok"), key)
                if method in plan.unvouched:
                    key = uuid.uuid4().hex[:24]
                plan.runs.append({"dataset": dataset, "method": method, "split": split, "seed": run_seed, "key": key})
                plan.trials[key] = Trial(key, dataset, estimator, *fold, run_seed, metrics, store is not None)
    return plan
