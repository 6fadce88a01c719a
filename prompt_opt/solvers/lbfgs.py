"""Preconditioned L-BFGS, inside an augmented Lagrangian for whatever is not smooth.

A penalty other than ½‖w‖², or a loss with a kink, is replaced by its Moreau envelope about the current
multipliers, which are updated whenever the steps have become small beside their change. So it needs only a
derivative or a prox, and takes every loss, penalty and design. The line search needs no product with X,
since the outputs are linear in the step, and no value, since it reads only slopes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from prompt_opt.objective import RowBlock
from prompt_opt.solvers.descent import Descent, descend
from prompt_opt.solvers.protocol import CheapIterate, Iterate, Solver, Task
from prompt_opt.solvers.splitting import PenaltySplit, first_sigma

_KINK_WIDTH = 0.5  # in margins: how far the envelope rounds a loss's kink


class _Line:
    """One block's outputs along a line of weights. Each method returns a sum."""

    def __init__(self, block: RowBlock, weights: np.ndarray) -> None:
        self.block = block
        self.outputs = block.design.outputs(weights)
        self.anchor = None if block.loss.smooth else block.scaled_dual.astype(np.float64)
        self.output_duals = self.trial_duals = self._differentiate(self.outputs)
        self.dtype = np.dtype(np.float64) if block.design.outsized_column() else block.scaled_dual.dtype
        self.rounded = block.design.in_precision(self.dtype)

    def _differentiate(self, outputs: np.ndarray) -> np.ndarray:
        pairs = self.block.pairs
        loss = self.block.loss
        lam = self.block.lam
        scaled_dual = self.block.scaled_dual
        if self.anchor is None:
            return loss.differentiate(pairs, outputs, lam, scaled_dual)
        free = pairs.margins(outputs) - _KINK_WIDTH * self.anchor
        scaled_dual[:] = (loss.prox(free, np.full(len(free), _KINK_WIDTH)) - free) / _KINK_WIDTH
        return pairs.output_duals(scaled_dual, lam)

    def adjoint(self) -> np.ndarray:
        return self.block.design.adjoint(self.output_duals)

    def aim(self, direction: np.ndarray) -> int:
        self.direction = self.rounded.outputs(direction.astype(self.dtype, copy=False)).astype(np.float64)
        return 0

    def slope(self, length: float) -> float:
        """The loss's slope along the line, at this length."""
        self.trial = self.outputs + length * self.direction
        self.trial_duals = self._differentiate(self.trial)
        return -float(np.vdot(self.trial_duals, self.direction))

    def accept(self) -> np.ndarray:
        """Move to the last trial, and return each output's ‖ΔG‖² and the direction's squared norm."""
        self.change = self.trial_duals - self.output_duals
        self.output_duals = self.trial_duals
        self.outputs = self.trial
        return np.array([np.einsum("ik,ik->k", each, each) for each in (self.change, self.direction)])

    def adjoint_of_change(self) -> np.ndarray:
        return self.rounded.adjoint(self.change.astype(self.dtype))

    def refresh(self, weights: np.ndarray) -> np.ndarray:
        """Clear the rounding that sums of changes gather, and return the adjoint."""
        self.outputs = self.block.design.outputs(weights)
        self.output_duals = self._differentiate(self.outputs)
        return self.adjoint()

    def drift(self) -> float:
        """How far the multipliers are from the envelope's centre."""
        block = self.block
        return block.lam * _KINK_WIDTH * block.pairs.cost_sum((block.scaled_dual - self.anchor) ** 2)

    def recentre(self) -> np.ndarray:
        self.anchor = self.block.scaled_dual.astype(np.float64)
        self.output_duals = self._differentiate(self.outputs)
        return self.adjoint()


class _HeldLoss:
    """A `Relaxed` loss that holds every output and multiplier."""

    def __init__(self, task: Task, weights: np.ndarray) -> None:
        problem = task.problem
        self.total = task.workers.total
        self.lines = [_Line(block, weights) for block in task.row_blocks().parts]
        self.scaled_dual = task.scaled_dual
        self.has_kink = not problem.loss.smooth
        task.memory.preconditioner = task.memory.preconditioner or problem.design.preconditioner()
        self.preconditioner = task.memory.preconditioner
        self.dtype = self.lines[0].dtype
        costs = problem.pairs.label_costs
        self.curvature = 0.3 * problem.lam * np.maximum(costs, 1e-3 * costs.mean())  # of the loss in each output
        self.adjoint = self.total(_Line.adjoint, self.lines)

    def gradient(self) -> np.ndarray:
        return -self.adjoint

    def precondition(self, gradient: np.ndarray, sigma: float) -> np.ndarray:
        return self.preconditioner(gradient, self.curvature, sigma)

    def line(self, direction: np.ndarray) -> Callable[[float, np.ndarray], float]:
        self.total(partial(_Line.aim, direction=direction), self.lines)
        return lambda length, _: self.total(partial(_Line.slope, length=length), self.lines)

    def accept(self, length: float) -> None:
        # Each output's curvature moves part of the way to ‖change of slope‖/‖change of output‖.
        slope_change, output_change = np.sqrt(self.total(_Line.accept, self.lines))
        ratio = slope_change / np.maximum(length * output_change * self.curvature, 1e-300)
        self.curvature *= np.minimum(np.maximum(ratio, 0.1), 10) ** 0.3
        self.adjoint = self.adjoint + self.total(_Line.adjoint_of_change, self.lines)

    def iterate(self, n_iter: int, descent: Descent) -> Iterate:
        return CheapIterate(n_iter, descent.proximal_point.copy, self.scaled_dual)

    def adapt(self, descent: Descent, gains: list[float]) -> None:
        if len(gains) % 40 == 0:
            self.adjoint = self.total(partial(_Line.refresh, weights=descent.weights), self.lines)
            descent.refresh()

    def drift(self) -> float:
        return self.total(_Line.drift, self.lines) if self.has_kink else 0.0

    def recentre(self) -> None:
        if self.has_kink:
            self.adjoint = self.total(_Line.recentre, self.lines)


@dataclass(frozen=True)
class LBFGS(Solver):
    """L-BFGS with an augmented Lagrangian: the fastest for smooth losses, and able to take any problem.

    Parameters
    ----------
    max_iter : int
        Steps, where `solve` sets no limit.
    memory : int
        Past steps that shape the next one.

    Examples
    --------
    >>> from prompt_opt import Problem, solve
    >>> solve(Problem.from_data([[1.0], [-1.0]], [[1], [0]], loss="logistic"), LBFGS(memory=3)).converged
    True
    """

    max_iter: int = 30_000
    memory: int = 6

    def __call__(self, task: Task) -> Iterator[Iterate]:
        problem = task.problem
        weights = problem.design.zeros() if task.weights is None else task.weights
        split = None if problem.regulariser.is_ridge else PenaltySplit(task, first_sigma(problem))
        loss = _HeldLoss(task, weights)
        return descend(loss, Descent(loss, weights, split), self.memory, task.max_iter or self.max_iter)


lbfgs = LBFGS()
