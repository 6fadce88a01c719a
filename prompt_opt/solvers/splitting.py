"""The penalty's half of a splitting method, which leaves the other half a plain quadratic."""

import numpy as np

from prompt_opt.objective import Problem, RowBlock
from prompt_opt.solvers.protocol import Task


class PenaltySplit:
    """A copy V of the weights that bears Ω, tied to them by a multiplier U and a term (σ/2)‖w − V‖².

    V is always a proximal point, so its zeros are exact, and U is a subgradient of Ω at V.
    """

    def __init__(self, task: Task, sigma: float, adjoint: np.ndarray | None = None) -> None:
        self.regulariser = task.problem.regulariser
        self.sigma = sigma
        design = task.problem.design
        self.weights = self.multiplier = design.zeros()
        if task.weights is not None:
            adjoint = task.row_blocks().total(RowBlock.adjoint) if adjoint is None else adjoint
            self.multiplier = self.trial(task.weights + adjoint / sigma)[1]
            self.weights = task.weights
        self._earlier = self.weights, self.multiplier

    @property
    def centre(self) -> np.ndarray:
        """The point toward which σ pulls the other half's weights."""
        return self.weights - self.multiplier / self.sigma

    def trial(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The V and U that these weights would lead to."""
        shifted = weights + self.multiplier / self.sigma
        proximal_point = self.regulariser.prox(shifted, 1 / self.sigma)
        shifted -= proximal_point
        return proximal_point, np.multiply(shifted, self.sigma, out=shifted)

    def update(self, weights: np.ndarray, relaxation: float = 1.0) -> None:
        relaxed = weights if relaxation == 1 else self.weights + relaxation * (weights - self.weights)
        self.weights, self.multiplier = self.trial(relaxed)

    def rebalance(self) -> None:
        """Move σ part of the way to ‖ΔU‖/‖ΔV‖ since the last call."""
        moved, pulled = (
            np.linalg.norm(a - b) for a, b in zip((self.weights, self.multiplier), self._earlier, strict=True)
        )
        if moved > 0 and pulled > 0:
            self.sigma *= float(np.clip(pulled / (self.sigma * moved), 0.1, 10)) ** 0.3
        self._earlier = self.weights, self.multiplier


def first_sigma(problem: Problem) -> float:
    """The geometric mean of the intercepts' curvature, 1, and the loss's along a typical feature."""
    return float(np.sqrt(0.3 * problem.lam * problem.pairs.label_costs.mean() * problem.design.mean_squared_norm))
