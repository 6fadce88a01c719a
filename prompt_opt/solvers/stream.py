"""Preconditioned L-BFGS that stores nothing for a pair or an instance, so that its memory goes by the weights alone.

Each step is one pass, with the multipliers that the weights imply. Under ½‖w‖² the duality gap is then exactly
½‖gradient‖² plus the mismatch that rounding off the loss's kink causes. The rounding narrows whenever the steps
have settled. Any other penalty acts on a copy of the weights, as in `lbfgs`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from prompt_opt.common.partitions import Partitions
from prompt_opt.objective import Problem
from prompt_opt.objective.certificate import ImplicitDuals
from prompt_opt.objective.curvature import Curvature
from prompt_opt.objective.row_blocks import RowBlock
from prompt_opt.solvers.protocol import CheapIterate, Iterate, Solver, Task
from prompt_opt.solvers.quasi_newton import lbfgs_steps
from prompt_opt.solvers.splitting import PenaltySplit

FIRST_WIDTH = 4.0
NARROWING = 0.5  # of the rounding, in margins


LARGEST_GRAM = 2000


def _curvature(problem: Problem, pieces: Partitions[RowBlock]) -> Curvature:
    """All of XᵀX where that costs no more than some passes, and otherwise its diagonal and the features' mean."""
    n = problem.n_instances
    d = int(problem.design.widths[0])
    in_a_row = pieces.total(lambda piece: piece.X.size) / n
    outputs = problem.pairs.n_outputs
    # Each step multiplies the weights by d × d matrices. With many outputs that soon costs more than the pass itself.
    is_cheap = d * d <= (50 if outputs < 100 else 3) * n * in_a_row
    whole = 0 < d <= LARGEST_GRAM and is_cheap and d <= 10 * in_a_row + 3000 / outputs
    moments = pieces.total(partial(RowBlock.moments, height=d, whole=whole))
    if not whole:
        return Curvature.about_mean(moments[0], moments[1], n)
    eigenvalues, axes = np.linalg.eigh(moments[1:])
    return Curvature(np.maximum(eigenvalues, 0), axes)


class _Point(NamedTuple):
    """Weights, with what one pass says of them. No array here is ever changed."""

    weights: np.ndarray
    offer: np.ndarray  # the weights, or their proximal point
    gradient: np.ndarray
    push: np.ndarray  # the penalty's part of the gradient
    curvature: np.ndarray  # of the loss in each output, as a mean over instances
    loss: float  # 0 where it would have cost a pass of its own
    mismatch: float

    @property
    def residual(self) -> float:
        return float(np.vdot(self.gradient, self.gradient)) / 2

    @property
    def objective(self) -> float:
        """Under ½‖w‖²."""
        return float(np.vdot(self.weights, self.weights)) / 2 + self.loss


class _Descent:
    """The state of one solve, as a `SmoothFunction`."""

    def __init__(self, task: Task) -> None:
        problem = task.problem
        dtype = task.scaled_dual.dtype if problem.regulariser.is_ridge else np.dtype(np.float64)
        self.problem = problem
        self.pieces = problem.pieces(task.workers)
        if "moments" not in task.memory:
            task.memory["moments"] = _curvature(problem, self.pieces)
        self.moments = task.memory["moments"]
        self.width = FIRST_WIDTH
        self.copy: PenaltySplit | None = None
        self.gains: list[float] = []
        self.passes = 0
        shape = (problem.design.widths[0], problem.pairs.n_outputs)
        self.point = self._visit(np.zeros(shape, dtype) if task.weights is None else task.weights.astype(dtype))
        while task.weights is not None and problem.regulariser.is_ridge and self._narrower_is_better():
            pass
        typical = problem.lam * problem.total_cost / (problem.n_instances * shape[1])
        self.floor = 1e-3 * typical
        self.rho = np.maximum(self.point.curvature, 0.3 * typical)
        if not problem.regulariser.is_ridge:
            sigma = np.sqrt(typical * (np.mean(self.moments.spread + self.moments.mean**2) or 1))
            adjoint = self.point.push - self.point.gradient
            self.copy = PenaltySplit(task, float(sigma), adjoint)
            self.most_sigma = 1000 * sigma
            self.point = self._visit(self.point.weights)

    def _visit(self, weights: np.ndarray) -> _Point:
        self.passes += 1
        lam = self.problem.lam
        loss = self.problem.loss
        sums = self.pieces.total(partial(RowBlock.sums, weights=weights, loss=loss, width=self.width, exact=False))
        offer, push = self.copy.trial(weights) if self.copy else (weights, weights)
        gradient = sums.scaled_adjoint(-lam)
        gradient += push
        curvature = lam * sums.curvature / self.problem.n_instances
        return _Point(weights, offer, gradient, push, curvature, lam * sums.loss, lam * sums.mismatch)

    def _narrower_is_better(self) -> bool:
        """Find the rounding that a warm start was made under, by its gap."""
        if self.problem.loss.smooth or self.width < 1e-6:
            return False
        self.width *= NARROWING
        old = self.point
        new = self._visit(self.point.weights)
        if better := new.residual + new.mismatch < old.residual + old.mismatch:
            self.point = new
        else:
            self.width /= NARROWING
        return better

    @property
    def gradient(self) -> np.ndarray:
        return self.point.gradient

    @property
    def dtype(self) -> np.dtype:
        return self.point.weights.dtype

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        # A diagonal flatters the loss's curvature where few pairs are near their margin, as when steps are many.
        trust = 1.0 if self.moments.axes is not None else max(0.95 ** max(len(self.gains) - 30, 0), 0.03)
        return self.moments.solve_for_margins(gradient, trust * self.rho, self.copy.sigma if self.copy else 1.0)

    def line(self, direction: np.ndarray) -> Callable[[float], float]:
        old = self.point

        def slope_at(length: float) -> float:
            self.point = old  # frees the last trial
            self.point = self._visit(old.weights + length * direction)
            return float(np.vdot(self.point.gradient, direction))

        return slope_at

    def accept(self, length: float) -> None:
        self.rho += 0.15 * (np.maximum(self.point.curvature, self.floor) - self.rho)

    def has_settled(self) -> bool:
        """Whether the rounding costs more than further steps would gain, by the gradient or by the last fifth."""
        lately = sum(self.gains[-1 - len(self.gains) // 5 :])
        return self.point.mismatch > min(self.point.residual / 3, 5 * lately)

    def narrow(self) -> None:
        self.width *= NARROWING
        self.point = self._visit(self.point.weights)

    def refine(self) -> None:
        """Go on in double precision."""
        self.point = self._visit(self.point.weights.astype(np.float64))

    def drift(self) -> float:
        """What an update of the penalty's multiplier would gain."""
        return float(np.sum((self.point.push - self.copy.multiplier) ** 2)) / self.copy.sigma if self.copy else 0.0

    def update_multiplier(self, copy: PenaltySplit, steps_taken: int) -> None:
        old = self.point
        copy.multiplier = self.point.push
        copy.sigma *= 1.3 if steps_taken <= 5 and copy.sigma < self.most_sigma else 1 / 1.3 if steps_taken > 30 else 1
        offer, push = copy.trial(old.weights)
        self.point = old._replace(offer=offer, push=push, gradient=old.gradient + (push - old.push))


@dataclass(frozen=True)
class Stream(Solver):
    """The solver for many labels, many rows or many machines. It reads the data in blocks, and stores no multiplier.

    Parameters
    ----------
    max_iter : int
        Steps, where `solve` sets no limit.
    memory : int
        Past steps that shape the next one. Each takes twice the room of the weights.

    Examples
    --------
    >>> from prompt_opt import Problem, solve
    >>> solve(Problem.from_data([[1.0], [-1.0]], [[1], [0]]), Stream(memory=3)).converged
    True
    """

    max_iter: int = 10_000
    memory: int = 4
    stores_multipliers: ClassVar[bool] = False
    between_checks: ClassVar[int] = 20

    def obstacle(self, problem: Problem) -> str | None:
        return None if problem.design.all_common else "needs features that all labels share"

    def __call__(self, task: Task) -> Iterator[Iterate]:
        descent = _Descent(task)
        gains = lbfgs_steps(descent, self.memory)
        steps_taken = 0
        fruitless = 0
        refused = 0
        for n_iter in range(1, (task.max_iter or self.max_iter) + 1):
            gain = next(gains)
            descent.gains += [gain] if gain else []
            steps_taken = steps_taken + 1
            allowed = task.tol * descent.point.objective
            point = descent.point
            done = descent.copy is None and point.residual + point.mismatch <= 0.99 * allowed
            scaled_dual = ImplicitDuals(task.problem, point.weights, descent.width)
            yield (Iterate if done else CheapIterate)(
                n_iter, partial(np.asarray, point.offer), scaled_dual, descent.passes
            )
            fruitless = 0 if gain > 1e-9 * allowed else fruitless + 1
            refused = refused + done
            if point.weights.dtype == np.float32 and (fruitless > 3 or refused > 2):
                descent.refine()
                fruitless = 0
            elif fruitless > 20 and not gain:
                return
            if descent.copy and steps_taken >= 3 and gain < 0.3 * descent.drift():
                descent.update_multiplier(descent.copy, steps_taken)
                steps_taken = 0
            elif point.mismatch > 0.7 * allowed and descent.has_settled():
                descent.narrow()
            del point, scaled_dual


stream = Stream()
