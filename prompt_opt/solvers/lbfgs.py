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

from prompt_opt.common.matrices import is_sparse
from prompt_opt.objective import Shard
from prompt_opt.objective.design import Design
from prompt_opt.objective.spectrum import LARGEST_DECOMPOSITION
from prompt_opt.solvers.protocol import CheapIterate, Iterate, Solver, Task
from prompt_opt.solvers.quasi_newton import lbfgs_steps
from prompt_opt.solvers.splitting import PenaltySplit, first_sigma

_KINK_WIDTH = 0.5  # in margins: how far the envelope rounds a loss's kink


class _Line:
    """One shard's outputs along a line of weights. Each method returns a sum."""

    def __init__(self, shard: Shard, weights: np.ndarray) -> None:
        self.shard = shard
        self.outputs = shard.design.outputs(weights)
        self.anchor = None if shard.loss.smooth else shard.scaled_dual.astype(np.float64)
        self.output_duals = self.trial_duals = self._differentiate(self.outputs)
        self.dtype = np.dtype(np.float64) if shard.design.outsized_column() else shard.scaled_dual.dtype
        self.rounded = shard.design.in_precision(self.dtype)

    def _differentiate(self, outputs: np.ndarray) -> np.ndarray:
        pairs = self.shard.pairs
        loss = self.shard.loss
        lam = self.shard.lam
        scaled_dual = self.shard.scaled_dual
        if self.anchor is None:
            return loss.differentiate(pairs, outputs, lam, scaled_dual)
        free = pairs.margins(outputs) - _KINK_WIDTH * self.anchor
        scaled_dual[:] = (loss.prox(free, np.full(len(free), _KINK_WIDTH)) - free) / _KINK_WIDTH
        return pairs.output_duals(scaled_dual, lam)

    def adjoint(self) -> np.ndarray:
        return self.shard.design.adjoint(self.output_duals)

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
        self.outputs = self.shard.design.outputs(weights)
        self.output_duals = self._differentiate(self.outputs)
        return self.adjoint()

    def drift(self) -> float:
        """How far the multipliers are from the envelope's centre."""
        shard = self.shard
        return (
            0.0
            if self.anchor is None
            else shard.lam * _KINK_WIDTH * shard.pairs.cost_sum((shard.scaled_dual - self.anchor) ** 2)
        )

    def recentre(self) -> np.ndarray:
        self.anchor = self.shard.scaled_dual.astype(np.float64)
        self.output_duals = self._differentiate(self.outputs)
        return self.adjoint()


class _Descent:
    """The state of one solve, as a `SmoothFunction`."""

    def __init__(self, task: Task) -> None:
        design = task.problem.design
        problem = task.problem
        self.total = task.workers.total
        self.smooth = problem.loss.smooth
        self.weights = design.arrange(np.zeros(problem.n_weights)) if task.weights is None else task.weights
        self.copy = None if problem.regulariser.is_ridge else PenaltySplit(task, first_sigma(problem))
        self.most_sigma = 1000 * self.copy.sigma if self.copy else 0  # past it, U is lost in the rounding of w
        self.lines = [_Line(shard, self.weights) for shard in task.shards()]
        if "preconditioner" not in task.memory:
            task.memory["preconditioner"] = design.preconditioner(_worth_decomposing(design))
        self.preconditioner = task.memory["preconditioner"]
        self.dtype = self.lines[0].dtype
        costs = problem.pairs.label_costs
        self.curvature = 0.3 * problem.lam * np.maximum(costs, 1e-3 * costs.mean())  # of the loss in each output
        self.adjoint = self.total(_Line.adjoint, self.lines)
        self._penalise(self.weights)

    def _penalise(self, weights: np.ndarray) -> None:
        """Set the point to offer, and the gradient of the penalty or its envelope."""
        self.offer, self.push = self.copy.trial(weights) if self.copy else (weights, weights)

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        return self.preconditioner(gradient, self.curvature, self.copy.sigma if self.copy else 1.0)

    def line(self, direction: np.ndarray) -> Callable[[float], float]:
        self.total(partial(_Line.aim, direction=direction), self.lines)
        direction = direction.astype(np.float64)

        def slope_at(length: float) -> float:
            self.trial = self.weights + length * direction
            self._penalise(self.trial)
            return float(np.vdot(self.push, direction)) + self.total(partial(_Line.slope, length=length), self.lines)

        return slope_at

    def accept(self, length: float) -> None:
        # Each output's curvature moves part of the way to ‖change of slope‖/‖change of output‖.
        slope_change, output_change = np.sqrt(self.total(_Line.accept, self.lines))
        ratio = slope_change / np.maximum(length * output_change * self.curvature, 1e-300)
        self.curvature *= np.minimum(np.maximum(ratio, 0.1), 10) ** 0.3
        self.weights = self.trial
        self.adjoint = self.adjoint + self.total(_Line.adjoint_of_change, self.lines)

    @property
    def gradient(self) -> np.ndarray:
        return self.push - self.adjoint

    def refresh(self) -> None:
        self.adjoint = self.total(partial(_Line.refresh, weights=self.weights), self.lines)

    def drift(self) -> float:
        """What an update of the multipliers would gain."""
        change = self.push - self.copy.multiplier if self.copy else 0.0
        return self.total(_Line.drift, self.lines) + (
            float(np.vdot(change, change)) / self.copy.sigma if self.copy else 0
        )

    def update_multipliers(self, steps_taken: int) -> None:
        """A larger σ needs fewer updates but more steps between them, so it follows the count of steps."""
        if self.copy:
            self.copy.multiplier = self.push
            self.copy.sigma *= (
                1.3 if steps_taken <= 5 and self.copy.sigma < self.most_sigma else 1 / 1.3 if steps_taken > 30 else 1
            )
            self._penalise(self.weights)
        if not self.smooth:
            self.adjoint = self.total(_Line.recentre, self.lines)


def _worth_decomposing(design: Design) -> bool:
    """Dense features tend to be correlated. For sparse ones, the spectrum would cost more than it saves."""
    if design.derived:  # a kernel's features are orthogonal already
        return False
    return min(design.common.shape) <= (LARGEST_DECOMPOSITION // 3 if not is_sparse(design.common) else 300)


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
        descent = _Descent(task)
        gains = lbfgs_steps(descent, self.memory)
        steps_taken = 0
        fruitless = 0
        is_plain = descent.smooth and descent.copy is None
        for n_iter in range(1, (task.max_iter or self.max_iter) + 1):
            gain = next(gains)
            steps_taken = steps_taken + 1
            yield CheapIterate(n_iter, descent.offer.copy, task.scaled_dual)
            if n_iter % 40 == 0:
                descent.refresh()
            if (fruitless := 0 if gain else fruitless + 1) > 20:
                return
            if not is_plain and steps_taken >= 3 and gain < 0.3 * descent.drift():
                descent.update_multipliers(steps_taken)
                steps_taken = 0


lbfgs = LBFGS()
