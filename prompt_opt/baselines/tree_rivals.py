"""Extra trees, boosted trees and LambdaMART. Trees take the features as they are, so these use no kernel."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.special import expit
from scipy.stats import rankdata

from prompt_opt.common.extras import extra
from prompt_opt.common.matrices import dense, is_sparse, side_by_side
from prompt_opt.common.types import Matrix
from prompt_opt.common.workers import worker_count
from prompt_opt.ensemble.context import FoldContext, KernelFeatures, Member
from prompt_opt.ensemble.forest import grow_forest

if TYPE_CHECKING:
    from lightgbm import Booster

Scores = Callable[[Matrix], np.ndarray]
ROUNDS = (10, 20, 40, 60, 90, 130, 200, 300, 450)


def _where_held_out(model: Scores, X: Matrix, weights: np.ndarray) -> np.ndarray:
    """Scores for the rows of no weight, and 0 for the others, whose scores would only cost time."""
    found = model(X[weights == 0])
    scores = np.zeros((len(weights), found.shape[1]))
    scores[weights == 0] = found
    return scores


def forest_members(view: KernelFeatures, training: FoldContext) -> Iterator[Member]:
    """For each target, forests with leaves of 1 and of 5 rows: 100 trees a fold, and 300 in the end."""
    X = view.problem.design.common[:, :-1]

    for (name, targets), leaf in product(training.regression_targets().items(), (1, 5)):
        grow = partial(grow_forest, X, targets, training=training, min_samples_leaf=leaf, max_features="sqrt")
        scores = training.held_out_by(partial(grow, n_estimators=100), X)
        yield Member(f"extra trees on {name}", leaf, scores, partial(grow, training.rows.weights, n_estimators=300))


def _with_labels(X: Matrix, q: int) -> Matrix:
    """A row for each instance and label, which ends with the label's number."""
    return side_by_side(X[np.repeat(np.arange(X.shape[0]), q)], np.tile(np.arange(q), X.shape[0])[:, None])


@dataclass(frozen=True)
class _Trees:
    """A LightGBM model's scores, added to constant outputs."""

    booster: "Booster"
    start: np.ndarray
    row_per_label: bool = False

    def __call__(self, X: Matrix) -> np.ndarray:
        rows = _with_labels(X, len(self.start)) if self.row_per_label else X
        return self.start + dense(self.booster.predict(rows, raw_score=True, num_threads=1)).reshape(X.shape[0], -1)


def _boosted_member(
    kind: str, growing: Callable[[np.ndarray, Sequence[int]], Iterator[_Trees]], X: Matrix, training: FoldContext
) -> Member:
    """Choose the rounds as lam is chosen. `growing` yields the model after each count of rounds."""

    def along_rounds(weights: np.ndarray) -> Iterator[np.ndarray]:
        return (_where_held_out(trees, X, weights) for trees in growing(weights, ROUNDS))

    rounds, scores = training.best(ROUNDS, list(map(along_rounds, training.fold_weights)))
    return Member(kind, rounds, scores, lambda: next(growing(training.rows.weights, [int(rounds)])))


def _booster(X: Matrix, training: FoldContext, settings: dict[str, object], **data: object) -> "Booster":
    lightgbm = extra("lightgbm", "Boosted trees")
    threads = {"num_threads": worker_count(training.n_jobs), "deterministic": True, "force_col_wise": True}
    settings = {"learning_rate": 0.1, "max_bin": 31, "lambda_l2": 1.0, "seed": training.seed, **threads, **settings}
    settings |= {"metric": "None", "verbosity": -1}
    rows = lightgbm.Dataset(sparse.csr_matrix(X) if is_sparse(X) else X, params=settings, **data).construct()
    if not any(rows.feature_num_bin(j) for j in range(X.shape[1])):
        raise ValueError("No feature can be split: there are too few rows for boosted trees, or none varies.")
    return lightgbm.Booster(settings, rows)


def boosted_members(view: KernelFeatures, training: FoldContext) -> Iterator[Member]:
    """Trees for each label, under the logistic loss on relevance and the squared loss on the grades."""
    X = view.problem.design.common[:, :-1]
    q = view.problem.n_labels
    settings = {"objective": "custom", "num_class": q, "num_leaves": 8, "min_data_in_leaf": 5, "feature_fraction": 0.3}

    def growing(targets: np.ndarray, logistic: bool, weights: np.ndarray, counts: Sequence[int]) -> Iterator[_Trees]:
        rows = np.flatnonzero(weights)
        targets = targets[rows]
        weights = weights[rows, None]
        booster = _booster(X[rows], training, settings, label=np.zeros(len(rows)))
        mean = ((weights * targets).sum(axis=0) + 0.5) / (weights.sum() + 1)
        start = np.log(mean / (1 - mean)) if logistic else mean

        def slopes(outputs: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
            fitted = start + outputs.reshape(targets.shape)
            fitted = expit(fitted) if logistic else fitted
            return weights * (fitted - targets), weights * (fitted * (1 - fitted) if logistic else np.ones(q))

        for count in np.diff(counts, prepend=0):
            for _ in range(count):
                booster.update(fobj=slopes)
            yield _Trees(booster, start)

    for name, targets in training.regression_targets().items():
        yield _boosted_member(f"boosted trees on {name}", partial(growing, targets, name == "relevance"), X, training)


def lambdamart_members(view: KernelFeatures, training: FoldContext) -> Iterator[Member]:
    """An instance is a query, and its labels are the documents. A label's gain is its grade's rank in the row."""
    X = view.problem.design.common[:, :-1]
    grades = training.rows.grades.values
    q = view.problem.n_labels
    gains = rankdata(grades, "dense", axis=1) - (grades == 0).any(axis=1, keepdims=True)
    settings: dict[str, object] = {"objective": "lambdarank", "label_gain": list(range(q + 1))}
    # Without the label's number a tree can tell no two documents apart, so every tree may use every column.
    settings |= {
        "lambdarank_truncation_level": q,
        "min_data_in_leaf": 5,
        "max_bin_by_feature": [15] * X.shape[1] + [q + 2],
    }
    settings |= {"min_data_per_group": 5, "max_cat_to_onehot": q + 1}

    def growing(leaves: int, weights: np.ndarray, counts: Sequence[int]) -> Iterator[_Trees]:
        rows = np.flatnonzero(weights)
        data = {"label": gains[rows].ravel(), "group": [q] * len(rows), "weight": np.repeat(weights[rows], q)}
        options = {**settings, "num_leaves": leaves}
        booster = _booster(_with_labels(X[rows], q), training, options, categorical_feature=[X.shape[1]], **data)
        for count in np.diff(counts, prepend=0):
            for _ in range(count):
                booster.update()
            yield _Trees(booster, np.zeros(q), row_per_label=True)

    yield _boosted_member("LambdaMART", partial(growing, 31), X, training)
