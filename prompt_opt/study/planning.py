"""From data sets, methods and splits to a list of runs, each with the key of its result."""

import json
import uuid
from collections.abc import Collection, Mapping
from operator import attrgetter
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from prompt_opt import __version__
from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.types import Fold, Folds, MatrixLike
from prompt_opt.datasets import Dataset
from prompt_opt.datasets.orders import simulate_order
from prompt_opt.features.scaling import Standardiser
from prompt_opt.features.table_encoder import TableEncoder, as_features
from prompt_opt.metrics import Metric
from prompt_opt.selection.splits import make_splits
from prompt_opt.study.keys import array_digest, has_source, method_identity, run_key
from prompt_opt.study.records import Record
from prompt_opt.study.trial import Data, Trial
from prompt_opt.targets import Grades, GradesLike
from prompt_opt.targets.copies import joined_by_copies
from prompt_opt.targets.preferences import Preferences
from prompt_opt.targets.weights import as_groups

DataSource: TypeAlias = str | Dataset | tuple[MatrixLike, GradesLike]


def as_data(source: Dataset | tuple[MatrixLike, GradesLike]) -> Data:
    """A set's features and grades. A table stays uncoded, so that its words are learned on each training part."""
    X, Y = attrgetter("X", "Y")(source) if hasattr(source, "X") else source
    if isinstance(source, Dataset) and source.table is not None:
        X = source.table
    return X, Grades.of(Y, X=X).masked()


def feature_step(source: object) -> BaseEstimator | None:
    """What a `Dataset` needs to learn from each training part: its words and categories, or the means of its gaps."""
    if not isinstance(source, Dataset) or source.X.ndim == 1:
        return None
    if source.table is not None:
        return TableEncoder(ids=(), **source.roles())
    has_gaps = np.isnan(source.X.data if is_sparse(source.X) else source.X).any()
    return Standardiser(scale=False) if has_gaps else None


def split_groups(X: MatrixLike, groups: np.ndarray | None, parts: int = 2) -> np.ndarray | None:
    """The groups that no split may divide: those that are given, joined where rows have the same features."""
    features = as_features(X)
    units = joined_by_copies(features, np.arange(features.shape[0]), as_groups(groups), parts)
    if groups is None and len(np.unique(units)) == len(units):
        return None
    return units


def _simulated(source: DataSource, Y: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Model-labelled grades for all the rows of one split, from the labels of its training rows."""
    X = source.X if isinstance(source, Dataset) else source[0]
    coder = Standardiser(scale=False)
    if isinstance(X, pd.DataFrame) or (np.ndim(X) == 1 and not is_sparse(X)):
        coder = TableEncoder(text=() if np.ndim(X) == 2 else "x1")
    return simulate_order(coder.fit(_safe_indexing(X, train)).transform(X), Y, train=train)


def _folds(splits: Folds, X: MatrixLike, Y: np.ndarray, groups: np.ndarray | None, seed: int) -> list[Fold]:
    if isinstance(splits, int | np.integer):
        return make_splits(Y, int(splits), groups=split_groups(X, groups), seed=seed)
    rows = np.arange(len(Y))
    if hasattr(splits, "split"):
        relevant = Grades.of(Y).relevance().values > 0
        splits = splits.split(X, relevant) if groups is None else splits.split(X, relevant, groups)
    folds = [(rows[train], rows[test]) for train, test in splits]
    if not folds or any(np.intersect1d(*fold).size for fold in folds):
        raise ValueError("splits must give at least one (train, test) pair, with no row on both sides.")
    if groups is not None and any(np.intersect1d(groups[train], groups[test]).size for train, test in folds):
        raise ValueError(
            "The data set has groups, and these splits put a group on both sides. Give a number of splits or a "
            "splitter such as GroupKFold, or give (data.X, data.Y) to ignore the groups."
        )
    return folds


def _as_array(Y: np.ndarray | Preferences) -> np.ndarray:
    if isinstance(Y, Preferences):
        return np.r_[Y.shape, Y.instance, Y.higher, Y.lower, Y.weight, Y.tied]
    return Y


def _after(step: BaseEstimator | None, estimator: BaseEstimator) -> BaseEstimator:
    return estimator if step is None else Pipeline([("features", step), ("method", estimator)])


class Plan(NamedTuple):
    runs: list[Record]  # each with its data set, method, split, seed and key
    trials: dict[str, Trial]  # by key
    without_source: list[str]  # the methods with code that has no source file, whose stored runs cannot be trusted


def plan_study(
    data: Mapping[str, Data],
    estimators: Mapping[str, BaseEstimator],
    splits: Folds | Mapping[str, Folds],
    metrics: Mapping[str, Metric],
    seed: int,
    keep_scores: bool,
    features: Mapping[str, BaseEstimator],
    fewer_splits: Mapping[tuple[str, str], int],
    groups: Mapping[str, np.ndarray | None],
    shared: Mapping[str, Collection[str]],
    unordered: Mapping[str, DataSource],
) -> Plan:
    """Every method on every split. No two methods share a run, even if they are described alike.

    A key covers this package's version. `shared` has the keys of other studies' usable runs, by the version that made
    them, and a run takes such a key if there is one. The `unordered` sets get model-labelled orders.
    """
    plan = Plan([], {}, [])
    for dataset, (X, Y) in data.items():
        recipes = {method: _after(features.get(dataset), estimator) for method, estimator in estimators.items()}
        identities = {method: method_identity(recipe) for method, recipe in recipes.items()}
        described = [json.dumps(identity, sort_keys=True) for identity in identities.values()]
        for place, method in enumerate(recipes):
            if described[place] in described[:place]:
                identities[method] = [identities[method], method]
        plan.without_source.extend(m for m in recipes if m not in plan.without_source and not has_source(identities[m]))
        digests = [array_digest(X), array_digest(_as_array(Y))]
        own_splits = splits[dataset] if isinstance(splits, Mapping) else splits
        for split, fold in enumerate(_folds(own_splits, X, Y, groups[dataset], seed)):
            run_seed = int(np.random.SeedSequence([seed, split, 1]).generate_state(1)[0] >> 1)
            rows = [array_digest(side) for side in fold]
            simulated = _simulated(unordered[dataset], Y, fold[0]) if dataset in unordered else None
            if simulated is not None:
                digests[1] = array_digest(simulated)
            for method, estimator in recipes.items():
                if split >= fewer_splits.get((dataset, method), np.inf):
                    continue
                keys = (run_key(digests, rows, [each, identities[method]], run_seed) for each in (__version__, *shared))
                own, *others = keys
                key = next((each for each, version in zip(others, shared, strict=True) if each in shared[version]), own)
                if method in plan.without_source:
                    key = uuid.uuid4().hex[:24]
                plan.runs.append({"dataset": dataset, "method": method, "split": split, "seed": run_seed, "key": key})
                plan.trials[key] = Trial(key, dataset, estimator, *fold, run_seed, metrics, keep_scores, simulated)
    return plan
