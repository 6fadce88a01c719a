"""Functions of earlier releases whose work is now done by methods."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from prompt_opt.common.types import Matrix
from prompt_opt.common.workers import Workers
from prompt_opt.models.folds import Search, search_grid
from prompt_opt.objective import Problem, Shard
from prompt_opt.objective.certificate import dual_bound
from prompt_opt.objective.design import Design, Ridge
from prompt_opt.targets import Grades


def net_flows(problem: Problem, fill: np.ndarray, span: slice) -> tuple[np.ndarray, float]:
    """G and Σα on a span of instances."""
    pairs, limits = problem.pairs.part(span), problem.loss.fill_range
    fill = problem.pairs.checked_fill(fill)[problem.pairs.rows_of(span)]
    return pairs.flows(fill, problem.lam, limits), problem.lam * pairs.cost_sum(np.clip(fill, *limits, dtype=float))


def primal_value(problem: Problem, weights: np.ndarray, workers: Workers | None = None) -> float:
    """P(w), for weights as the design arranges them."""
    return problem.primal_value(weights, problem.shards(workers=workers))


def dual_terms(problem: Problem, fill: np.ndarray, workers: Workers) -> tuple[float, np.ndarray]:
    """Σα and Aᵀα, for the hinge."""
    shards = problem.shards(fill, workers)
    return shards.total(Shard.dual_loss_sum), shards.total(Shard.adjoint)


def dual_value(problem: Problem, fill: np.ndarray, workers: Workers | None = None) -> float:
    """D(α)."""
    return dual_bound(problem, problem.shards(fill, workers)).value


def fill_from_alpha(problem: Problem, alpha: ArrayLike) -> np.ndarray:
    """α/(lam·C), clipped and in stored order."""
    return np.clip(problem.fill_of(alpha), *problem.loss.fill_range)


def ridge_for(design: Design, dtype: np.dtype) -> Ridge:
    """`design.ridge(dtype)`."""
    return design.ridge(dtype)


def cross_validate_grid(
    models: Sequence[BaseEstimator],
    parameter: str,
    values: Sequence[object],
    X: Matrix,
    grades: Grades | np.ndarray,
    search: Search,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    tune_threshold: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The losses and thresholds of `search_grid`."""
    options = {"sample_weight": sample_weight, "groups": groups}
    return search_grid(models, parameter, values, X, grades, search, tune_threshold=tune_threshold, **options)[:2]
