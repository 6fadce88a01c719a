"""Solving along a path of lam, and the values that a path takes when none are given."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from prompt_opt.common.checks import check_lams
from prompt_opt.objective import PENALTIES, Norm, Problem, RowBlock
from prompt_opt.objective.certificate import MAX_MULTIPLIERS
from prompt_opt.objective.shared_design import SharedDesign
from prompt_opt.solvers.driver import SolverChoice, iterate_path, solve
from prompt_opt.solvers.solution import Solution

DEFAULT_LAMS = tuple(10 ** (exponent / 2) for exponent in range(-8, 5))
_SPARSE_STEPS = 10 ** (np.arange(13) / 4)


def first_lam(problem: Problem) -> float | None:
    """The lam just before the first weight leaves zero, or None if the penalty makes no zeros.

    W = 0 is optimal while Aᵀα, at the best intercepts, lies within ρ times the dual norm's ball. That gives a
    start which is safe. At a kink α is not unique, so solves then step up to the last lam with W = 0.
    """
    penalty = problem.penalty
    design = problem.design
    if problem.regulariser.is_ridge or not isinstance(penalty, Norm) or not problem.n_constraints:
        return None
    if not problem.is_local or problem.n_constraints > MAX_MULTIPLIERS:
        raise ValueError("Under this penalty the default values of lam need all the multipliers in memory. Give lams.")
    no_features = SharedDesign(np.empty((design.n_instances, 0)), problem.pairs.n_outputs, design.fit_intercept)
    intercepts = replace(problem, design=no_features, penalty=PENALTIES["l2"])

    def dual_size(scaled_dual: np.ndarray, lam: float) -> float:
        adjoint = problem.with_lam(lam).row_blocks(scaled_dual).total(RowBlock.adjoint)
        return penalty.dual_norm(design.split(adjoint)[0]) / problem.penalty_ratio

    lam = 1.0
    scaled_dual = -problem.loss.derivative(problem.pairs.margins_at_zero())
    for _ in range(8):
        if (size := dual_size(scaled_dual, lam)) < 1e-9:  # the features explain nothing that the intercepts do not
            return None
        if abs(size - 1) < 0.01:
            break
        lam /= size
        scaled_dual = np.asarray(solve(intercepts.with_lam(lam), tol=1e-4).scaled_dual)
    lam /= max(1, dual_size(scaled_dual, lam))
    if not problem.loss.smooth and ((scaled_dual > 0.01) & (scaled_dual < 0.99)).any():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            for solution in iterate_path(problem, lam * 1.1 ** np.arange(1, 25), tol=1e-5, max_iter=300):
                if design.split(design.arrange(solution.w))[0].any():
                    break
                lam = solution.lam / 1.1
    return 0.97 * float(lam)  # just short of it, so that the path begins at exactly 0


def default_lams(problem: Problem) -> list[float]:
    """The values of lam that `solve_path` and `PROMPTCV` try by default.

    Parameters
    ----------
    problem : Problem

    Returns
    -------
    list of float
        Under a norm penalty, 13 values over three decades from where the first weight leaves zero. Otherwise
        1e-4 to 100, in steps of √10.

    Examples
    --------
    >>> from prompt_opt import Problem
    >>> problem = Problem.from_data([[2.0]], [[1]], fit_intercept=False, loss="logistic", penalty="l1")
    >>> round(default_lams(problem)[0], 3)
    0.97
    """
    first = first_lam(problem)
    return list(DEFAULT_LAMS) if first is None else (first * _SPARSE_STEPS).tolist()


def solve_path(
    problem: Problem,
    lams: Iterable[float] | None = None,
    solver: SolverChoice = "auto",
    tol: float = 1e-3,
    **options: Any,
) -> list[Solution]:
    """Solve at several values of lam, from the smallest up, each from the last solution.

    Parameters
    ----------
    problem : Problem
    lams : iterable of float, optional
        By default, `default_lams(problem)`.
    solver, tol, **options
        As in `solve`.

    Returns
    -------
    list of Solution
        One for each lam, in the order given.

    Examples
    --------
    >>> from prompt_opt import Problem
    >>> problem = Problem.from_data([[1.0], [-1.0]], [[1], [0]])
    >>> [found.lam for found in solve_path(problem, [1, 0.1])]
    [1.0, 0.1]
    """
    values = default_lams(problem) if lams is None else check_lams(lams)
    ascending = sorted(set(values))
    solved = dict(zip(ascending, iterate_path(problem, ascending, solver, tol, **options), strict=True))
    return [solved[lam] for lam in values]
