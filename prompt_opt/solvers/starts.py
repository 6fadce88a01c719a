"""The point from which a solve starts: the user's, or one that is carried over from the last lam of a path."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from prompt_opt.common.workers import Workers
from prompt_opt.objective import Problem, RowBlock
from prompt_opt.objective.implied import implied_dual
from prompt_opt.solvers.solution import Solution


def carried_dual(problem: Problem, last: Solution, dtype: type, workers: Workers) -> np.ndarray:
    """The last lam's multipliers. Under ½‖w‖² they are scaled by the factor that is best for a linear dual."""
    scaled_dual = np.asarray(last.scaled_dual)
    if not problem.regulariser.is_ridge:
        return np.multiply(scaled_dual, min(1, last.lam / problem.lam), dtype=dtype)  # α stays within the dual ball
    blocks = problem.row_blocks(scaled_dual, workers)
    gain = blocks.total(RowBlock.dual_loss_sum)
    adjoint = blocks.total(RowBlock.adjoint)
    squared_norm = float(np.vdot(adjoint, adjoint))
    return np.multiply(scaled_dual, gain / squared_norm if squared_norm > gain > 0 else 1, dtype=dtype)


def first_point(problem: Problem, start: Any, dtype: type, streams: bool) -> tuple[Any, np.ndarray]:
    """Arranged weights and multipliers to begin from."""
    if start is None:
        return None, np.zeros(0 if streams else problem.n_constraints, dtype)
    w = problem.check_weights(start.w if isinstance(start, Solution) else start)
    if streams:
        return problem.design.arrange(w.astype(dtype)), np.empty(0, dtype)
    if isinstance(start, Solution) and len(start.scaled_dual) == problem.n_constraints:
        scaled_dual = np.asarray(start.scaled_dual)
    else:
        scaled_dual = implied_dual(problem.loss, problem.pairs.margins(problem.outputs(w)), width=0.5)
    return problem.design.arrange(w).copy(), np.clip(scaled_dual, *problem.loss.fill_range).astype(dtype)


def carried_weights(trail: Sequence[tuple[float, np.ndarray]], lam: float) -> np.ndarray | None:
    """The last weights, moved on most of the way that the last two suggest, against log lam."""
    if len(trail) < 2 or trail[0][0] == trail[1][0]:
        return trail[-1][1] if trail else None
    (before, earlier), (last, weights) = trail
    return weights + 0.7 * np.clip(np.log(lam / last) / np.log(last / before), 0, 1) * (weights - earlier)
