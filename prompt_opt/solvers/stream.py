"""Preconditioned L-BFGS that stores nothing for a pair or an instance, so that its memory goes by the weights alone.

Each step is one pass, with the multipliers that the weights imply. Under ½‖w‖² the duality gap is then exactly
½‖gradient‖² plus the mismatch that rounding off the loss's kink causes. The rounding narrows whenever the steps
have settled. Any other penalty acts on a copy of the weights, as in `lbfgs`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from prompt_opt.objective import Problem
from prompt_opt.objective.bases import Basis
from prompt_opt.objective.certificate import ImplicitDuals
from prompt_opt.solvers.descent import Descent
from prompt_opt.solvers.protocol import CheapIterate, Iterate, Solver, Task
from prompt_opt.solvers.quasi_newton import lbfgs_steps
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


def _begin(task: Task) -> tuple[StreamedLoss, Descent]:
    problem = task.problem
    is_ridge = problem.regulariser.is_ridge
    dtype = task.scaled_dual.dtype if is_ridge else np.dtype(np.float64)
    loss = StreamedLoss(problem, task.workers, task.memory)
    weights = loss.first_weights(dtype) if task.weights is None else loss.basis.project(task.weights).astype(dtype)
    if task.weights is not None and is_ridge and not problem.loss.smooth:
        _find_width(loss, weights)
    loss.begin_at(weights)
    if is_ridge:
        task.weights = None  # they may be far larger than in the basis
        return loss, Descent(loss, weights)
    features = task.memory["moments"]
    typical = problem.lam * problem.total_cost / (problem.n_instances * problem.pairs.n_outputs)
    sigma = np.sqrt(typical * (np.mean(features.spread + features.mean**2) or 1))
    return loss, Descent(loss, weights, PenaltySplit(task, float(sigma), -loss.gradient()))


def _lifted(basis: Basis, weights: np.ndarray) -> np.ndarray:
    return basis.lift(weights.astype(np.float64))


def _has_settled(loss: StreamedLoss, residual: float, gains: list[float]) -> bool:
    """Whether the rounding costs more than further steps would gain, by the gradient or by the last fifth of them."""
    lately = sum(gains[-1 - len(gains) // 5 :])
    return loss.mismatch > min(residual / 3, 5 * lately)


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
        loss, descent = _begin(task)
        steps = lbfgs_steps(descent, self.memory or (10 if descent.weights.size <= 100_000 else 4))
        gains: list[float] = []
        steps_taken = 0
        fruitless = 0
        refused = 0
        for n_iter in range(1, (task.max_iter or self.max_iter) + 1):
            gain = next(steps)
            gains += [gain] if gain else []
            steps_taken += 1
            allowed = task.tol * (float(np.vdot(descent.weights, descent.weights)) / 2 + loss.value)
            residual = descent.residual
            is_done = descent.split is None and residual + loss.mismatch <= 0.99 * allowed
            duals = ImplicitDuals(task.problem, descent.weights if descent.split else None, loss.width)
            offered = partial(_lifted, loss.basis, descent.proximal_point)
            yield (Iterate if is_done else CheapIterate)(n_iter, offered, duals, loss.passes)
            fruitless = 0 if gain > 1e-9 * allowed else fruitless + 1
            refused += is_done
            if loss.dtype == np.float32 and (fruitless > 3 or refused > 2):  # go on in double precision
                descent.weights = descent.weights.astype(np.float64)
                loss.visit(descent.weights)
                descent.refresh()
                fruitless = 0
            elif fruitless > 20 and not gain:
                return
            if descent.split and steps_taken >= 3 and gain < 0.3 * descent.drift():
                descent.update_multiplier(steps_taken)
                steps_taken = 0
            elif loss.mismatch > 0.7 * allowed and _has_settled(loss, residual, gains):
                loss.width *= NARROWING
                loss.visit(descent.weights)
                descent.refresh()


stream = Stream()
