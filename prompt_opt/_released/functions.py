"""Functions of earlier releases whose work is now done by methods."""

import numpy as np
from numpy.typing import ArrayLike

from prompt_opt.common.workers import Workers
from prompt_opt.objective import Problem, Shard
from prompt_opt.objective.certificate import dual_bound
from prompt_opt.objective.design import Design, Ridge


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
