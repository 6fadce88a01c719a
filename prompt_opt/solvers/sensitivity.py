"""Derivatives of the solution, by implicit differentiation. They are the same whichever solver found it.

The solution w has ∇P(w) = 0. So for any input θ of the problem, dw/dθ = −H⁻¹ ∂∇P/∂θ, where H is the Hessian. For a
function L of the solution, one linear solve gives v = H⁻¹ ∇L, and then dL/dθ = −∂(v·∇P)/∂θ for every θ at once.
"""

import warnings
from functools import cached_property

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from prompt_opt.objective import Problem
from prompt_opt.objective.grade_pairs import pairs_from_grades
from prompt_opt.objective.hessian import Hessian, check_differentiable
from prompt_opt.targets.grades import Grades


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
        problem = self.problem
        return -problem.loss.differentiate(problem.pairs, self.outputs, problem.lam, np.empty(problem.n_constraints))

    @cached_property
    def gradient(self) -> np.ndarray:
        """∇P, which is 0 but for the solver's tolerance."""
        return self.problem.regulariser.gradient(self.weights) + self.problem.design.adjoint(self.output_gradient)

    @cached_property
    def hessian(self) -> Hessian:
        return self.problem.hessian_at(self.problem.pairs.margins(self.outputs))

    def refined(self) -> "Optimum":
        """After Newton steps down to rounding. Each that is taken shortens the gradient, and so narrows the gap."""
        best = self
        small = 1e-11 * np.linalg.norm(self.weights)
        for _ in range(8):
            if (length := np.linalg.norm(best.gradient)) <= small:
                break
            step = best.hessian.solve(best.gradient, max(0.3 * small / length, 1e-8))
            following = Optimum(self.problem, best.weights - step)
            if not np.linalg.norm(following.gradient) < length:
                break
            if all(map(np.array_equal, following.hessian.rows, best.hessian.rows)):
                following.hessian = best.hessian  # the squared hinge kept its active pairs, so the factor serves again
            best = following
        return best


class Sensitivity:
    """The derivatives of some L(w) in a problem's inputs. `gradient` is ∇L, and `tol` is for the linear solve."""

    def __init__(self, optimum: Optimum, gradient: np.ndarray, tol: float) -> None:
        self.optimum = optimum
        self.v = optimum.hessian.solve(gradient, tol)
        self.moved = optimum.problem.design.outputs(self.v)  # how the outputs move along v
        if not optimum.hessian.is_solved:
            warnings.warn(
                "The linear solve behind these derivatives stopped short, so they are inexact. Scale the features, or "
                "lower lam.",
                ConvergenceWarning,
                stacklevel=3,
            )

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

    def row_weights(self, grades: Grades, term_weights: np.ndarray, surrogate: str = "full") -> np.ndarray:
        """dL in each row's weight, under these term weights.

        The pairs are made anew at unit row weights, since the problem has none for a row or a term of weight 0.
        """
        problem = self.optimum.problem
        pairs = pairs_from_grades(grades, term_weights, np.ones(len(grades)), surrogate)
        pairs = pairs.with_offset(problem.pairs.offset)
        output_duals = problem.loss.differentiate(pairs, self.optimum.outputs, problem.lam, np.empty(len(pairs)))
        return np.einsum("ik,ik->i", output_duals, self.moved)

    def term_weights(self, grades: Grades, row_weights: np.ndarray) -> np.ndarray:
        """dL in each of the four terms' weights, under these row weights."""
        return np.array([row_weights @ self.row_weights(grades, one_term) for one_term in np.eye(4)])
