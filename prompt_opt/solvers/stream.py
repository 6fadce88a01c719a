"""Preconditioned L-BFGS that stores nothing for a pair or an instance, so that its memory goes by the weights alone.

Each step is one pass, with the multipliers that the weights imply. Under ½‖w‖² the duality gap is then exactly
½‖gradient‖² plus the mismatch that rounding off the loss's kink causes. The rounding narrows whenever the steps
have settled. Any other penalty acts on a copy of the weights, as in `lbfgs`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, cast

import numpy as np

from prompt_opt.objective import Problem
from prompt_opt.objective.bases import Basis
from prompt_opt.objective.certificate import ImplicitDuals
from prompt_opt.objective.curvature import Curvature
from prompt_opt.solvers.descent import Descent, descend
from prompt_opt.solvers.protocol import CheapIterate, Iterate, Solver, Task
from prompt_opt.solvers.splitting import PenaltySplit
from prompt_opt.solvers.streamed_loss import StreamedLoss

NARROWING = 0.5  # the factor by which the rounding of a kink narrows


def _find_width(loss: StreamedLoss, weights: np.ndarray) -> None:
    """Set the rounding to the one that a warm start was made under, which is where its gap is least."""

    def gap() -> float:
        loss.visit(weights)
        return Descent(loss, weights).residual + loss.mismatch

    least = gap()
    while loss.width > 1e-6:
        loss.width *= NARROWING
        if not (narrower := gap()) < least:
            loss.width /= NARROWING
            return
        least = narrower


def _lifted(basis: Basis, weights: np.ndarray) -> np.ndarray:
    return basis.lift(weights.astype(np.float64))


class _NarrowingLoss(StreamedLoss):
    """A `Relaxed` loss with no multipliers of its own. Its kink's rounding narrows whenever the steps have settled."""

    def __init__(self, task: Task) -> None:
        super().__init__(task.problem, task.workers, task.memory)
        self.task = task
        self.allowed = 0.0  # the gap that the tolerance allows at the current point
        self.residual = 0.0
        self.times_done = 0  # that the gap seemed closed, of which the certificate has refused all so far

    def first_descent(self) -> Descent:
        task = self.task
        problem = task.problem
        is_ridge = problem.regulariser.is_ridge
        dtype = task.scaled_dual.dtype if is_ridge else np.dtype(np.float64)
        if task.weights is None:
            weights = self.first_weights(dtype)
        else:
            weights = self.basis.project(task.weights).astype(dtype)
            if is_ridge and not problem.loss.smooth:
                _find_width(self, weights)
        self.begin_at(weights)
        if is_ridge:
            task.weights = None  # they may be far larger than in the basis
            return Descent(self, weights)
        features = cast(Curvature, task.memory.feature_curvature)
        typical = problem.lam * problem.total_cost / (problem.n_instances * problem.pairs.n_outputs)
        sigma = np.sqrt(typical * (np.mean(features.spread + features.mean**2) or 1))
        return Descent(self, weights, PenaltySplit(task, float(sigma), -self.gradient()))

    def iterate(self, n_iter: int, descent: Descent) -> Iterate:
        self.allowed = self.task.tol * (float(np.vdot(descent.weights, descent.weights)) / 2 + self.value)
        self.residual = descent.residual
        is_done = descent.split is None and self.residual + self.mismatch <= 0.99 * self.allowed
        self.times_done += is_done
        duals = ImplicitDuals(self.task.problem, descent.weights if descent.split else None, self.width)
        offered = partial(_lifted, self.basis, descent.proximal_point)
        return (Iterate if is_done else CheapIterate)(n_iter, offered, duals, self.passes)

    def adapt(self, descent: Descent, gains: list[float]) -> None:
        has_stalled = len(gains) > 3 and max(gains[-4:]) <= 1e-9 * self.allowed
        # The rounding must cost more than further steps would gain, by the gradient or by the last fifth of them.
        has_settled = self.mismatch > min(self.residual / 3, 5 * sum(gains[-1 - len(gains) // 5 :]))
        if self.dtype == np.float32 and (has_stalled or self.times_done > 2):
            descent.weights = descent.weights.astype(np.float64)
        elif has_settled and self.mismatch > 0.7 * self.allowed:
            self.width *= NARROWING
        else:
            return
        self.visit(descent.weights)
        descent.refresh()

    def drift(self) -> float:
        return 0.0

    def recentre(self) -> None:
        """It has no multipliers to update."""


@dataclass(frozen=True)
class Stream(Solver):
    """The solver for many labels, many rows or many machines. It reads the data in blocks, and stores no multiplier.

    Parameters
    ----------
    max_iter : int
        Steps, where `solve` sets no limit.
    memory : int, optional
        Past steps that shape the next one. Each takes twice the space of the weights. The default is 10 up to
        100,000 weights, and then 4.

    Examples
    --------
    >>> from prompt_opt import Problem, solve
    >>> solve(Problem.from_data([[1.0], [-1.0]], [[1], [0]]), Stream(memory=3)).converged
    True
    """

    max_iter: int = 10_000
    memory: int | None = None
    stores_multipliers: ClassVar[bool] = False
    between_checks: ClassVar[int] = 20

    def obstacle(self, problem: Problem) -> str | None:
        return None if problem.design.all_common else "needs features that all labels share"

    def __call__(self, task: Task) -> Iterator[Iterate]:
        loss = _NarrowingLoss(task)
        descent = loss.first_descent()
        memory = self.memory or (10 if descent.weights.size <= 100_000 else 4)
        return descend(loss, descent, memory, task.max_iter or self.max_iter)


stream = Stream()
