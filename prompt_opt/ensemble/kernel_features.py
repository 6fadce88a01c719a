"""The kernels under which a `KernelBlend` sees its training data."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from prompt_opt.common.matrices import is_sparse, squared_row_norms
from prompt_opt.common.types import Matrix
from prompt_opt.ensemble.context import FoldContext, KernelFeatures, label_means
from prompt_opt.features.kernels import KernelMap, resolve_gamma
from prompt_opt.objective import Problem


def linear_view(X: Matrix, training: FoldContext) -> KernelFeatures:
    options: dict[str, Any] = {"term_weights": training.term_weights, "sample_weight": training.rows.weights}
    problem = Problem.from_data(X, training.rows.grades, loss="logistic", **options)
    return KernelFeatures(
        problem, float(np.average(squared_row_norms(problem.design.common), weights=training.rows.weights))
    )


def _kernel_view(
    X: Matrix,
    training: FoldContext,
    landmarks: int,
    kernel: str,
    gamma: str = "scale",
    weights: np.ndarray | None = None,
) -> KernelFeatures:
    stretched = X if weights is None else X * weights
    kernel_map = KernelMap(kernel, resolve_gamma(gamma, stretched, kernel, training.rows.weights), 3, 1.0)
    kernel_map.feature_weights = weights
    features, projection = kernel_map.fit_transform(X, landmarks, training.seed, training.rows.weights)
    view = linear_view(features, training)
    view.problem.design.derived = True
    return view._replace(kernel_map=kernel_map, projection=projection)


def feature_weights(X: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The variance of the targets that each feature explains alone, scaled to a mean of 1. NaN is unknown."""
    known = weights[:, None] * ~np.isnan(targets)
    means = label_means(targets, weights)
    X = X - np.average(X, axis=0, weights=weights)
    spread = weights @ X**2
    explained = ((X.T @ (known * np.nan_to_num(targets - means))) ** 2).sum(axis=1)
    explained = np.divide(explained, spread, out=np.zeros(len(spread)), where=spread > 1e-12 * spread.max())
    return explained / explained.mean() if explained.any() else np.ones(len(explained))


def _weighted_view(X: np.ndarray, training: FoldContext, landmarks: int) -> KernelFeatures:
    """The weights learn from Y, so each fold gets its own: otherwise held-out scores would flatter this kernel."""
    *_, targets = training.regression_targets().values()
    whole, *folds = (
        _kernel_view(X, training, landmarks, "laplacian", weights=feature_weights(X, targets, rows))
        for rows in (training.rows.weights, *training.fold_weights)
    )
    return whole._replace(by_fold=folds)


def kernel_views(X: Matrix, training: FoldContext, landmarks: int) -> dict[str, Callable[[], KernelFeatures]]:
    """Each kernel's name, and the way to make it. Sparse rows differ mostly in length, which the cosine takes out."""
    view = partial(_kernel_view, X, training, landmarks)
    views: dict[str, Callable[[], KernelFeatures]] = {"linear": partial(linear_view, X, training)}
    if not abs(X).max():
        return views
    views |= {"rbf": partial(view, "rbf"), "laplacian": partial(view, "laplacian")}
    if is_sparse(X):
        return views | {"cosine": partial(view, "cosine")}
    narrow = partial(view, "rbf", "4*scale")
    weighted = partial(_weighted_view, X, training, landmarks)
    return views | {"narrow rbf": narrow, "weighted laplacian": weighted}
