"""A semismooth Newton method under ½‖w‖², whose Hessian has only the active pairs.

A smooth loss is minimised as it is. The hinge goes through an augmented Lagrangian: with the multipliers' last values
as the anchor, a pair's scaled dual is f = clip(anchor + σ·(1 − z), 0, 1). Only the pairs with 0 < f < 1, which are at
their margin, then have curvature. When the gradient is a small part of the gap, the anchor moves to f and σ doubles.
The count of steps hardly depends on lam, on the rows or on the features' scale.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import linalg

from prompt_opt.common.compiling import compiled
from prompt_opt.common.types import Matrix
from prompt_opt.objective import Hinge, Problem
from prompt_opt.objective.hessian import LARGEST_FACTORISED, Hessian, cholesky, normal_matrix, output_blocks
from prompt_opt.objective.loss import in_blocks
from prompt_opt.solvers.protocol import CheapIterate, Iterate, Solver, Task
from prompt_opt.solvers.quasi_newton import line_search

MAX_PAIRS = 50_000_000  # each takes about 60 bytes
FIRST_SIGMA = 0.5
LARGEST_SIGMA = 1e6
STEPS_AN_UPDATE = 12  # the most between two updates of the anchor


@compiled
def _clipped_sum(free: np.ndarray, change: np.ndarray, step: float, caps: np.ndarray) -> float:
    total = 0.0
    for pair in range(len(free)):
        f = free[pair] - step * change[pair]
        f = f if f > 0.0 else 0.0
        total += caps[pair] * change[pair] * (f if f < 1.0 else 1.0)
    return total


@compiled
def _hinge_sums(
    margins: np.ndarray, anchor: np.ndarray, sigma: float, caps: np.ndarray, free: np.ndarray, scaled_dual: np.ndarray
) -> tuple[float, float]:
    """Fill in f before and after its clipping, and return Σ cap·max(0, 1 − z) and Σ cap·f·(1 − z)."""
    value = products = 0.0
    for pair in range(len(margins)):
        slack = 1.0 - margins[pair]
        free[pair] = f = anchor[pair] + sigma * slack
        f = f if f > 0.0 else 0.0
        scaled_dual[pair] = f = f if f < 1.0 else 1.0
        value += caps[pair] * (slack if slack > 0.0 else 0.0)
        products += caps[pair] * f * slack
    return value, products


class _SmoothPairs:
    """Each pair's loss as a function of its margin."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.loss = problem.loss
        self.caps = problem.lam * problem.pairs.costs()

    def move_to(self, margins: np.ndarray) -> None:
        self.margins = margins
        self.scaled_dual = -in_blocks(self.loss.derivative, margins)
        self.value = float(self.caps @ in_blocks(self.loss.value, margins))
        self.mismatch = 0.0  # the part of the gap that is not ½‖gradient‖²

    def newton_step(self, gradient: np.ndarray) -> np.ndarray:
        """H⁻¹ gradient."""
        return self.problem.hessian_at(self.margins).solve_arranged(gradient, 0.03)

    def slope(self, change: np.ndarray, length: float) -> float:
        """Of the loss along a change of the margins."""
        return float((self.caps * change) @ in_blocks(self.loss.derivative, self.margins + length * change))


class _HingePairs:
    """As `_SmoothPairs`, for the hinge's augmented Lagrangian. `value` is the hinge's own."""

    def __init__(self, problem: Problem, anchor: np.ndarray) -> None:
        self.problem = problem
        self.caps = caps = problem.lam * problem.pairs.costs()
        self.was_active = np.zeros(len(caps), bool)
        self.normal = np.empty((0, 0))  # Aᵀ diag(lam·C) A over the pairs that were active
        self.anchor = anchor.astype(np.float64).clip(0, 1)
        self.sigma = FIRST_SIGMA
        self.free, self.scaled_dual = np.empty((2, len(caps)))

    def move_to(self, margins: np.ndarray) -> None:
        self.margins = margins
        self.value, products = _hinge_sums(margins, self.anchor, self.sigma, self.caps, self.free, self.scaled_dual)
        self.mismatch = self.value - products

    @cached_property
    def _blocks(self) -> list[Matrix]:
        return output_blocks(self.problem.design)

    def _normal_matrix(self, chosen: np.ndarray, signs: np.ndarray | float = 1.0) -> np.ndarray:
        return normal_matrix(self._blocks, self.problem.pairs.rows(chosen)._replace(cost=signs * self.caps[chosen]))

    def newton_step(self, gradient: np.ndarray) -> np.ndarray:
        """With few pairs at their margin, no cheap preconditioner is near H, so it is factorised where it can be."""
        problem = self.problem
        is_active = (self.free > 0) & (self.free < 1)
        if problem.n_weights > LARGEST_FACTORISED:
            rows = problem.pairs.rows(np.flatnonzero(is_active))
            return Hessian(problem.regulariser, rows, problem.lam * self.sigma).solve_arranged(gradient, 0.03)
        # Few pairs enter or leave from one step to the next, so only those are added or taken away.
        changed = np.flatnonzero(is_active != self.was_active)
        if len(changed) < np.count_nonzero(is_active) and self.normal.size:
            self.normal += self._normal_matrix(changed, np.where(is_active[changed], 1.0, -1.0))
        else:
            self.normal = self._normal_matrix(np.flatnonzero(is_active))
        self.was_active = is_active
        hessian = self.sigma * self.normal
        np.fill_diagonal(hessian, hessian.diagonal() + 1)
        step = linalg.cho_solve(cholesky(hessian), problem.design.stack(gradient), check_finite=False)
        return problem.design.arrange(step)

    def slope(self, change: np.ndarray, length: float) -> float:
        return -_clipped_sum(self.free, change, self.sigma * length, self.caps)

    def update_anchor(self) -> None:
        self.anchor[:] = self.scaled_dual
        if self.sigma > 1000:  # it would magnify the rounding that the sums of changes have gathered
            self.normal = np.empty((0, 0))
        self.sigma = min(2 * self.sigma, LARGEST_SIGMA)
        self.move_to(self.margins)


def _step(
    problem: Problem, loss: _SmoothPairs | _HingePairs, weights: np.ndarray, gradient: np.ndarray
) -> np.ndarray | None:
    """Move the loss along Newton's direction, and return the new weights, or None if rounding leaves no way down."""
    try:
        direction = -loss.newton_step(gradient)
    except np.linalg.LinAlgError:
        return None
    first_slope = float(np.vdot(gradient, direction))
    if not first_slope < 0:
        return None
    change = problem.pairs.differences(problem.design.outputs(direction))
    along = float(np.vdot(weights, direction))
    squared_length = float(np.vdot(direction, direction))
    length = line_search(
        lambda length: along + length * squared_length + loss.slope(change, length), first_slope, (0.1, 0.1)
    )
    change *= length
    loss.move_to(np.add(loss.margins, change, out=change))
    return weights + length * direction


@dataclass(frozen=True)
class Newton(Solver):
    """Semismooth Newton: for the hinge at a large lam, many rows or tight gaps, with up to a few thousand weights.

    Parameters
    ----------
    max_iter : int
        Newton steps, where `solve` sets no limit.

    Examples
    --------
    >>> from prompt_opt import Problem, solve
    >>> solve(Problem.from_data([[1.0], [-1.0]], [[1], [0]], lam=100), Newton(max_iter=30)).converged
    True
    """

    max_iter: int = 300
    between_checks: ClassVar[int] = 20

    @property
    def passes(self) -> float:
        return np.nan  # its steps are linear solves, and no passes

    def obstacle(self, problem: Problem) -> str | None:
        if not (problem.regulariser.is_ridge and (problem.loss.smooth or type(problem.loss) is Hinge)):
            return "needs the hinge or a smooth loss, and the penalty l2"
        return f"takes up to {MAX_PAIRS:,} pairs" if problem.n_constraints > MAX_PAIRS else None

    def __call__(self, task: Task) -> Iterator[Iterate]:
        problem = task.problem
        design = problem.design
        loss = _SmoothPairs(problem) if problem.loss.smooth else _HingePairs(problem, task.scaled_dual)
        weights = design.zeros() if task.weights is None else task.weights
        loss.move_to(problem.pairs.margins(design.outputs(weights)))

        def gradient_at(weights: np.ndarray) -> np.ndarray:
            return weights - design.adjoint(problem.pairs.output_duals(loss.scaled_dual, problem.lam))

        gradient = gradient_at(weights)
        since_update = 0
        for n_iter in range(1, (task.max_iter or self.max_iter) + 1):
            moved = _step(problem, loss, weights, gradient)
            weights = weights if moved is None else moved
            since_update += 1
            gradient = gradient_at(weights)
            residual = float(np.vdot(gradient, gradient)) / 2
            objective = float(np.vdot(weights, weights)) / 2 + loss.value
            is_done = residual + loss.mismatch <= 0.99 * task.tol * objective
            yield (Iterate if is_done else CheapIterate)(n_iter, weights.copy, loss.scaled_dual)
            is_settled = moved is None or residual < 0.1 * loss.mismatch or since_update >= STEPS_AN_UPDATE
            if isinstance(loss, _HingePairs) and is_settled:
                loss.update_anchor()
                gradient = gradient_at(weights)
                since_update = 0
            elif moved is None:
                return


newton = Newton()
