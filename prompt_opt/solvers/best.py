"""The best certified point of a solve."""

import time
from functools import cached_property

import numpy as np

from prompt_opt.objective.certificate import Bound, Implied, Unstored, dual_bound, relative_gap
from prompt_opt.objective.shards import Shards
from prompt_opt.solvers.protocol import Iterate, Task
from prompt_opt.solvers.solution import Check, Solution

# Past this many rows the best multipliers are not copied aside: the bound is that of the latest.
MOST_ROWS_COPIED = 20_000_000


class Best:
    """The lowest objective and the highest bound so far, with the points that gave them."""

    def __init__(self, task: Task) -> None:
        problem, zero = task.problem, np.zeros(1)
        self.task, self.problem, self.began = task, problem, time.perf_counter()
        self.weights = problem.design.arrange(np.zeros(problem.n_weights))
        # Past the limit the multipliers are not copied aside, so only a certificate of them gives a bound.
        self.fill: np.ndarray | Unstored = np.zeros_like(task.fill) if task.fill.size <= MOST_ROWS_COPIED else task.fill
        if len(self.fill) < problem.n_constraints:
            self.fill = Implied(problem, np.broadcast_to(zero, self.weights.shape), 1.0)
        cost, regulariser = problem.lam * problem.total_cost, problem.regulariser
        self.objective = float(cost * problem.loss.value(zero)[0] + regulariser.value(self.weights))
        self.bound = Bound(
            0.0 - float(cost * problem.loss.conjugate(zero)[0] + regulariser.conjugate(self.weights)), 0.0
        )
        self.history: list[Check] = []

    @cached_property
    def shards(self) -> Shards:
        return self.task.shards()

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.bound.value)

    @property
    def n_iter(self) -> int:
        return self.history[-1].n_iter if self.history else 0

    def certify(self, iterate: Iterate, solver: str, n_iter: int) -> None:
        """Compute P and D at the iterate, and keep whichever is an improvement."""
        offered, fill = iterate.weights(), iterate.fill
        weights = np.array(offered, dtype=np.float64, order="C")
        if weights.shape != self.weights.shape:
            raise ValueError(f"Solver {solver!r} gave weights of shape {weights.shape}, not {self.weights.shape}.")
        if isinstance(fill, Unstored):
            objective, bound = fill.bracket(weights, self.problem.pieces(self.task.workers), offered)
        else:
            fill = self.problem.pairs.checked_fill(fill)
            objective = self.problem.primal_value(weights, self.shards)
            bound = dual_bound(self.problem, self.shards if fill is self.task.fill else self.shards.holding(fill))
        if objective < self.objective:
            self.objective, self.weights = objective, weights
        if not isinstance(fill, Unstored) and fill.size > MOST_ROWS_COPIED:
            self.bound, self.fill = bound, fill
        elif bound.value > self.bound.value:
            self.bound, self.fill = bound, fill if isinstance(fill, Unstored) else fill.copy()
        if self.bound.value > self.objective + 1e-6 * abs(self.objective) + 1e-12:
            raise ValueError(
                f"The lower bound {self.bound.value:g} exceeds the objective {self.objective:g}, so a conjugate "
                "or a prox is wrong. Test yours with check_loss and check_penalty."
            )
        self.history.append(Check(solver, n_iter, time.perf_counter() - self.began, self.objective, self.bound.value))

    def solution(self, solver: str, tol: float) -> Solution:
        return Solution(
            w=self.problem.design.stack(self.weights),
            objective=self.objective,
            lower_bound=self.bound.value,
            gap=self.gap,
            converged=self.gap <= tol,
            solver=solver,
            n_iter=self.n_iter,
            lam=self.problem.lam,
            history=tuple(self.history),
            fill=self.fill,
            pairs=self.problem.pairs,
            fill_range=self.problem.loss.fill_range,
            dual_scale=self.bound.scale,
        )
