"""A problem's objective in cvxpy, as the start of a convex model of your own."""

from collections.abc import Iterable

import cvxpy as cp
import numpy as np

from prompt_opt.objective.backends import check_size, cvxpy_solver, run_backend
from prompt_opt.objective.base_problem import BaseProblem
from prompt_opt.objective.penalties import Group, Nuclear
from prompt_opt.objective.predictor import LinearPredictor


class ConvexModel:
    """The pieces of min regulariser + lam · loss subject to constraints, in cvxpy.

    Parameters
    ----------
    problem : Problem

    Attributes
    ----------
    w : cvxpy.Variable
        The stacked weights. `W`, `coef` and `intercept` are views of it, where labels share their features.
    outputs : cvxpy.Expression of shape (n, q + 1)
        The training outputs. As variables, they keep each margin to two non-zeros.
    margins : cvxpy.Expression
        Aw + b, with an entry for each of `problem.rows()`.
    loss, regulariser : cvxpy.Expression
        Σ C·ℓ(Aw) without lam, and Ω(w).
    constraints : list
        Those that tie `outputs` to `w`. Every program needs them.

    Examples
    --------
    >>> from prompt_opt import Problem
    >>> model = Problem.from_data([[1.0], [-1.0]], [[1], [0]]).to_cvxpy()
    >>> program = model.solve(constraints=[model.coef <= 0.5])
    >>> model.predictor().coef.round(3).tolist()
    [[0.5]]
    """

    def __init__(self, problem: BaseProblem) -> None:
        design = problem.design
        width = problem.pairs.n_outputs
        blocks = (design.block(k) for k in range(width))
        advice = "Use fewer rows, or write the constraints as a Penalty with a prox, such as Bounds, and use PROMPT."
        check_size("cvxpy", problem.n_constraints, 2 * problem.n_constraints + sum(b.size for b in blocks), advice)
        self.problem = problem
        self.lam = problem.lam
        self.w = cp.Variable(problem.n_weights, name="w")
        flat = cp.Variable(design.n_instances * width)
        self.outputs = cp.reshape(flat, (design.n_instances, width), order="F")
        self.constraints = [flat == problem.feature_matrix() @ self.w]
        self.regulariser = problem.regulariser.expression(self.w)
        self.margins = cp.Constant(0)
        self.loss = cp.Constant(0)
        if problem.n_constraints:
            self.margins = problem.difference_matrix() @ flat + problem.shift
            self.loss = problem.costs @ problem.loss.expression(self.margins)

    @property
    def W(self) -> cp.Expression:
        """The weights with a row per label and the threshold's last. The intercept is the last column."""
        if not self.problem.design.all_common:
            raise AttributeError("Per-label blocks differ in width, so their weights form no matrix. Use w.")
        return cp.reshape(self.w, (self.problem.n_labels + 1, -1), order="C")

    @property
    def coef(self) -> cp.Expression:
        """The q × d weights of the scores: each label's less the threshold's, as in a fitted model's `coef_`."""
        W = _coefficients(self)
        return W[:-1] - np.ones((self.problem.n_labels, 1)) @ W[-1:]

    @property
    def intercept(self) -> cp.Expression:
        """The q intercepts of the scores."""
        return (self.W[:-1, -1] - self.W[-1, -1]) * float(self.problem.design.fit_intercept)

    def solve(
        self, regulariser: cp.Expression | None = None, constraints: Iterable[cp.Constraint] = (), **options: object
    ) -> cp.Problem:
        """Minimise `regulariser` + lam · loss under further `constraints`, and return cvxpy's program.

        `options` go to cvxpy. Only cvxpy's status vouches for the result: there is no duality-gap certificate.
        """
        penalty = self.regulariser if regulariser is None else regulariser
        backend = options.pop("solver", "CLARABEL")
        solver = cvxpy_solver(backend) if isinstance(backend, str) else backend
        program = cp.Problem(cp.Minimize(penalty + self.lam * self.loss), [*self.constraints, *constraints])
        self.w.value = None  # a failed solve must not leave the last one's weights
        run_backend(lambda: program.solve(solver=solver, **options), str(backend), bool(options.get("verbose")))
        if program.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
            self.w.value = None
            raise ValueError(f"cvxpy found no solution: its status is {program.status!r}.")
        return program

    def predictor(self) -> LinearPredictor:
        """The solved weights with `decision_function`, `predict` and `predict_grades`."""
        if self.w.value is None:
            raise ValueError("Solve a program that uses these variables first.")
        return LinearPredictor.from_weights(self.problem, self.w.value)


def _coefficients(model: ConvexModel) -> cp.Expression:
    return model.W[:, :-1] if model.problem.design.fit_intercept else model.W


def group_sparse_penalty(model: ConvexModel) -> cp.Expression:
    """Σⱼ ‖W[:, j]‖₂ over features j, which drops a feature for all labels at once. Intercepts are free.

    Parameters
    ----------
    model : ConvexModel

    Returns
    -------
    cvxpy.Expression

    Examples
    --------
    >>> from prompt_opt import Problem
    >>> problem = Problem.from_data([[1.0], [-1.0]], [[1], [0]])
    >>> model = problem.to_cvxpy()
    >>> model.solve(group_sparse_penalty(model)).status
    'optimal'
    """
    return Group().expression(_coefficients(model))


def low_rank_penalty(model: ConvexModel) -> cp.Expression:
    """The nuclear norm of W, which makes the labels share a few directions. Intercepts are free.

    Parameters
    ----------
    model : ConvexModel

    Returns
    -------
    cvxpy.Expression

    Examples
    --------
    >>> from prompt_opt import Problem
    >>> problem = Problem.from_data([[1.0], [-1.0]], [[1], [0]])
    >>> model = problem.to_cvxpy()
    >>> model.solve(low_rank_penalty(model)).status
    'optimal'
    """
    return Nuclear().expression(_coefficients(model))
