"""Derivatives of the solution, by implicit differentiation. They are the same whichever solver found it.

The solution w has ∇P(w) = 0. So for any input θ of the problem, dw/dθ = −H⁻¹ ∂∇P/∂θ, where H is the Hessian. For a
function L of the solution, one linear solve gives v = H⁻¹ ∇L, and then dL/dθ = −∂(v·∇P)/∂θ for every θ at once.
"""

from functools import cached_property

import numpy as np

from prompt_opt.objective import Problem
from prompt_opt.objective.grade_pairs import pairs_from_labels
from prompt_opt.objective.hessian import Hessian, check_differentiable
from prompt_opt.solvers.quasi_newton import line_search
from prompt_opt.targets.grades import Grades

MOST_NEWTON_STEPS = 200


class Optimum:
    """A smooth problem at its solution, whose `weights` are arranged as the design does."""

    def __init__(self, problem: Problem, weights: np.ndarray) -> None:
        check_differentiable(problem.loss, problem.penalty, problem.penalty_ratio)
        self.problem = problem
        self.weights = weights
        self.outputs = problem.design.outputs(weights)

    @cached_property
    def output_gradient(self) -> np.ndarray:
        """The derivative of lam · Σ C·ℓ in each of the n × (q + 1) outputs."""
        return self.problem.output_gradient(self.outputs)

    @cached_property
    def gradient(self) -> np.ndarray:
        """∇P, which is 0 but for the solver's tolerance."""
        return self.problem.regulariser.gradient(self.weights) + self.problem.design.adjoint(self.output_gradient)

    @cached_property
    def hessian(self) -> Hessian:
        return self.problem.hessian_at(self.problem.pairs.margins(self.outputs))

    def _newton_step(self, tol: float) -> "Optimum":
        """With a line search, since a whole step overshoots where pairs become active on the way."""
        problem = self.problem
        direction = -self.hessian.solve_arranged(self.gradient, tol)
        moved = problem.design.outputs(direction)

        def slope_at(length: float) -> float:
            of_penalty = np.vdot(problem.regulariser.gradient(self.weights + length * direction), direction)
            return float(of_penalty + np.vdot(problem.output_gradient(self.outputs + length * moved), moved))

        length = line_search(slope_at, float(np.vdot(self.gradient, direction)), (0.1, 0.1))
        following = Optimum(problem, self.weights + length * direction)
        if all(map(np.array_equal, following.hessian.rows, self.hessian.rows)):
            following.hessian = self.hessian  # the squared hinge kept its active pairs, so the factor serves again
        return following

    def finished(self, precision: float) -> "Optimum":
        """After Newton steps, until ‖∇P‖ ≤ precision · ‖w‖ or rounding allows no more.

        P is 1-strongly convex, so w is then that near the optimum. A small gap is not enough for a derivative: under
        the squared hinge the Hessian jumps with each pair that is on the wrong side of its margin.
        """
        point = best = self
        small = precision * max(float(np.linalg.norm(self.weights)), 1e-300)
        without_gain = 0
        for _ in range(MOST_NEWTON_STEPS):
            length = np.linalg.norm(point.gradient)
            if length <= small or without_gain == 3:
                break
            following = point._newton_step(float(np.clip(0.3 * small / length, 1e-4, 0.1)))
            if np.linalg.norm(following.gradient) < 0.9 * np.linalg.norm(best.gradient):
                best = following
            elif len(following.hessian.rows.cost) == len(point.hessian.rows.cost):
                without_gain += 1
            point = following
        # Rounding in the sum over the pairs sets a floor, which grows with lam and with the features.
        floor = 1e-12 * np.linalg.norm(self.output_gradient) * np.sqrt(self.problem.design.mean_squared_norm)
        if np.linalg.norm(best.gradient) > max(small, 1e-6 * np.linalg.norm(best.weights), floor):
            raise ValueError(
                "The solve could not be finished to the precision that a derivative needs. Scale the features, or "
                "lower lam."
            )
        return best


class Sensitivity:
    """The derivatives of some L(w) in a problem's inputs. `gradient` is ∇L, and `tol` is for the linear solve."""

    def __init__(self, optimum: Optimum, gradient: np.ndarray, tol: float) -> None:
        self.optimum = optimum
        self.v = optimum.hessian.solve_checked(gradient, tol)
        self.moved = optimum.problem.design.outputs(self.v)  # how the outputs move along v

    @cached_property
    def outputs(self) -> np.ndarray:
        """dL/dO for constants O that are added to the outputs. The first q columns are for an offset."""
        return -self.optimum.hessian.in_outputs(self.moved)

    def features(self) -> np.ndarray:
        """dL/dX, for features that all labels share. X acts through the outputs XW, and again through Xᵀ in ∇P."""
        optimum = self.optimum
        d = len(self.v) - optimum.problem.design.fit_intercept
        return self.outputs @ optimum.weights[:d].T - optimum.output_gradient @ self.v[:d].T

    def lam(self) -> float:
        """dL/dlam."""
        return -float(np.vdot(self.optimum.output_gradient, self.moved)) / self.optimum.problem.lam

    def row_weights(
        self, grades: Grades, term_weights: np.ndarray, surrogate: str = "full", ties: bool = False
    ) -> np.ndarray:
        """dL in each row's weight, under these term weights.

        The pairs are made anew at unit row weights, since the problem has none for a row or a term of weight 0.
        """
        problem = self.optimum.problem
        pairs = pairs_from_labels(grades, term_weights, np.ones(len(grades)), surrogate, ties)
        pairs = pairs.with_offset(problem.pairs.offset)
        output_duals = problem.loss.differentiate(pairs, self.optimum.outputs, problem.lam, np.empty(len(pairs)))
        return np.einsum("ik,ik->i", output_duals, self.moved)

    def term_weights(self, grades: Grades, row_weights: np.ndarray) -> np.ndarray:
        """dL in each of the four terms' weights, under these row weights."""
        return np.array([row_weights @ self.row_weights(grades, one_term) for one_term in np.eye(4)])
