"""The best certified point of a solve."""

import time
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from prompt_opt.common.partitions import Partitions
from prompt_opt.objective import Problem
from prompt_opt.objective.certificate import Bound, ImplicitDuals, UnstoredDuals, dual_bound, relative_gap
from prompt_opt.objective.predictor import SparseWeights
from prompt_opt.objective.row_blocks import RowBlock, with_multipliers
from prompt_opt.solvers.derived_duals import DerivedDuals
from prompt_opt.solvers.protocol import Iterate, Task
from prompt_opt.solvers.solution import Check, Solution

# Past this many rows the best multipliers are not copied aside: the bound is that of the latest.
MAX_ROWS_COPIED = 20_000_000


def stacked(problem: Problem, weights: np.ndarray | SparseWeights) -> np.ndarray | SparseWeights:
    return weights if isinstance(weights, SparseWeights) else problem.design.stack(weights)


class Best:
    """The lowest objective and the highest bound so far, with the points that gave them."""

    def __init__(self, task: Task) -> None:
        problem = task.problem
        zero = np.zeros(1)
        self.task = task
        self.problem = problem
        self.began = time.perf_counter()
        self.weights: Any = problem.design.zeros()
        self.shape = self.weights.shape
        # Past the limit the multipliers are not copied aside, so only a certificate of them gives a bound.
        self.scaled_dual: np.ndarray | UnstoredDuals = (
            np.zeros_like(task.scaled_dual) if task.scaled_dual.size <= MAX_ROWS_COPIED else task.scaled_dual
        )
        if len(self.scaled_dual) < problem.n_constraints:
            self.scaled_dual = ImplicitDuals(problem, np.broadcast_to(zero, self.weights.shape), 1.0)
        cost = problem.lam * problem.total_cost
        regulariser = problem.regulariser
        self.objective = problem.loss_at_zero()
        bound = 0.0 - float(cost * problem.loss.conjugate(zero)[0])
        if not regulariser.is_ridge:  # whose value and conjugate are 0 there, and whose weights may be very many
            self.objective += regulariser.value(self.weights)
            bound -= regulariser.conjugate(self.weights)
        self.bound = Bound(bound, 0.0)
        self.history: list[Check] = []
        self.trace: list[Check] = []

    @cached_property
    def blocks(self) -> Partitions[RowBlock]:
        return self.task.row_blocks()

    @cached_property
    def derived_duals(self) -> DerivedDuals:
        return DerivedDuals(self.blocks, self.problem)

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.bound.value)

    @property
    def n_iter(self) -> int:
        return self.history[-1].n_iter if self.history else 0

    def certify(self, iterate: Iterate, solver: str, n_iter: int) -> None:
        """Compute P and D at the iterate, and keep whichever is an improvement."""
        offered = iterate.weights()
        scaled_dual = iterate.scaled_dual
        weights: Any
        if isinstance(offered, SparseWeights):
            weights = offered
        elif isinstance(scaled_dual, ImplicitDuals) and scaled_dual.weights is None:
            weights = np.ascontiguousarray(offered, np.float64)
            scaled_dual = replace(scaled_dual, weights=weights)
        else:
            weights = np.array(offered, dtype=np.float64, order="C")  # a solver may go on changing its own
        if isinstance(weights, np.ndarray) and weights.shape != self.shape:
            raise ValueError(f"Solver {solver!r} gave weights of shape {weights.shape}, not {self.shape}.")
        if scaled_dual is None:
            scaled_dual = self.derived_duals(weights)
        if isinstance(scaled_dual, UnstoredDuals):
            objective, bound = scaled_dual.bracket(weights, self.task.workers)
        else:
            scaled_dual = self.problem.pairs.checked_dual(scaled_dual)
            objective = self.problem.primal_value(weights, self.blocks)
            bound = dual_bound(self.problem, with_multipliers(self.blocks, scaled_dual))
        if (watch := self.task.watch).keeps_trace:
            self.trace.append(Check(solver, n_iter, watch.seconds, objective, bound.value, watch.passes))
        if objective < self.objective:
            self.objective = objective
            self.weights = weights
        if not isinstance(scaled_dual, UnstoredDuals) and scaled_dual.size > MAX_ROWS_COPIED:
            self.bound = bound
            self.scaled_dual = scaled_dual
        elif bound.value > self.bound.value:
            self.bound = bound
            self.scaled_dual = scaled_dual if isinstance(scaled_dual, UnstoredDuals) else scaled_dual.copy()
        if self.bound.value > self.objective + 1e-6 * abs(self.objective) + 1e-12:
            raise ValueError(
                f"The lower bound {self.bound.value:g} exceeds the objective {self.objective:g}, so a conjugate "
                "or a prox is wrong. Test yours with check_loss and check_penalty."
            )
        self.history.append(Check(solver, n_iter, time.perf_counter() - self.began, self.objective, self.bound.value))

    def solution(self, solver: str, tol: float) -> Solution:
        return Solution(
            stacked=stacked(self.problem, self.weights),
            objective=self.objective,
            lower_bound=self.bound.value,
            gap=self.gap,
            converged=self.gap <= tol,
            solver=solver,
            n_iter=self.n_iter,
            lam=self.problem.lam,
            history=tuple(self.history),
            scaled_dual=self.scaled_dual,
            pairs=self.problem.pairs,
            fill_range=self.problem.loss.fill_range,
            dual_scale=self.bound.scale,
            trace=tuple(self.trace),
        )
