"""Extra trees as a member of a blend. They follow the sharp, local changes that a few hundred landmarks smooth over."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from prompt_opt.common.matrices import dense, is_sparse
from prompt_opt.common.types import Matrix
from prompt_opt.ensemble.context import NO_KERNEL, FoldContext, KernelFeatures, Member, label_means

# These two are the defaults of Geurts, Ernst and Wehenkel (2006) for regression.
TREES = 100
MIN_SPLIT = 5  # rows in a node that is split
MAX_FEATURES = 16  # tried at a split
ROWS_AT_ONCE = 500


@dataclass(frozen=True, eq=False)
class Forest:
    """Regression trees as plain arrays, which any later version can load. scores = the sum of the leaves reached.

    A node from 0 up is a split. Node −1 − k is leaf k.
    """

    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray  # splits × 2: the next node if the feature is at most the threshold, and if it is above
    leaves: np.ndarray  # leaves × labels

    def __post_init__(self) -> None:
        if ((self.children >= 0) & (self.children <= np.arange(len(self.children))[:, None])).any():
            raise ValueError("A tree's children must come after their parent.")

    @classmethod
    def of(cls, forest: Any) -> "Forest":
        """The same function as the forest's `predict`."""
        trees = [each.tree_ for each in forest.estimators_]
        starts = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
        is_split = np.concatenate([tree.children_left >= 0 for tree in trees])
        renumbered = np.where(is_split, np.cumsum(is_split) - 1, -np.cumsum(~is_split)).astype(np.int32)
        children = [start + np.c_[t.children_left, t.children_right] for start, t in zip(starts, trees, strict=True)]
        values = np.concatenate([tree.value[:, :, 0] for tree in trees])
        return cls(
            roots=renumbered[starts],
            features=np.concatenate([tree.feature for tree in trees])[is_split].astype(np.int32),
            thresholds=np.concatenate([tree.threshold for tree in trees])[is_split],
            children=renumbered[np.concatenate(children)[is_split]],
            leaves=(values[~is_split] / len(trees)).astype(np.float32),
        )

    def times(self, weight: float) -> "Forest":
        return replace(self, leaves=np.float32(weight) * self.leaves)

    def _leaves_reached(self, X: np.ndarray) -> np.ndarray:
        """Rows × trees. Every row goes down every tree, a level at a time."""
        nodes = np.tile(self.roots, len(X))
        moving = np.flatnonzero(nodes >= 0)
        while len(moving):
            splits = nodes[moving]
            is_above = X[moving // len(self.roots), self.features[splits]] > self.thresholds[splits]
            nodes[moving] = self.children[splits, is_above.astype(np.intp)]
            moving = moving[nodes[moving] >= 0]
        return (-1 - nodes).reshape(len(X), -1)

    def __call__(self, X: Matrix) -> np.ndarray:
        scores = np.empty((X.shape[0], self.leaves.shape[1]))
        for rows in gen_batches(X.shape[0], ROWS_AT_ONCE):
            with np.errstate(over="ignore"):
                rounded = dense(X[rows]).astype(np.float32)  # as scikit-learn grew them
            scores[rows] = self.leaves[self._leaves_reached(rounded)].sum(axis=1, dtype=np.float64)
        return scores


def _min_split(n_rows: int, n_labels: int) -> int:
    """Large tables get coarser trees, which keeps a forest under about 40 MB."""
    return max(MIN_SPLIT, n_rows * max(n_labels, 10) // 20_000)


def grow_forest(X: Matrix, targets: np.ndarray, weights: np.ndarray, training: FoldContext, **settings: Any) -> Forest:
    """Extra trees on the rows of positive weight. `settings` are those of `ExtraTreesRegressor`."""
    from sklearn.ensemble import ExtraTreesRegressor

    rows = np.flatnonzero(weights)
    forest = ExtraTreesRegressor(n_jobs=training.n_jobs, random_state=training.seed, **settings)
    y = targets[rows] if targets.shape[1] > 1 else targets[rows, 0]
    return Forest.of(forest.fit(X[rows], y, weights[rows]))


def _grown(X: np.ndarray, targets: np.ndarray, weights: np.ndarray, training: FoldContext) -> Forest:
    """Unknown targets take their label's mean. Equal rows are merged, so that a weight acts as repeated rows do."""
    n_features = X.shape[1]
    targets = np.where(np.isnan(targets), label_means(targets, weights), targets)
    rows, places = np.unique(np.c_[X, targets][weights > 0].astype(np.float32), axis=0, return_inverse=True)
    return grow_forest(
        rows[:, :n_features],
        rows[:, n_features:],
        np.bincount(places.ravel(), weights[weights > 0]),
        training,
        n_estimators=TREES,
        min_samples_split=_min_split(len(rows), targets.shape[1]),
        max_features=min(n_features, MAX_FEATURES),
    )


def tree_members(view: KernelFeatures, training: FoldContext) -> Iterator[Member]:
    """One forest on the grades. It takes the features themselves, and only dense ones: on words it is slow and weak."""
    X = view.problem.design.common
    if view.kernel_map is not None or is_sparse(X):
        return
    X = X[:, :-1]
    *_, (name, targets) = training.regression_targets().items()
    scores = training.held_out_by(lambda weights: _grown(X, targets, weights, training), X)
    refit = partial(_grown, X, targets, training.rows.weights, training)
    yield Member(f"extra trees on {name}", _min_split(*targets.shape), scores, refit, NO_KERNEL)
