"""Timing solvers side by side, as the speed benchmark does."""

import copy
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from sklearn.exceptions import ConvergenceWarning

from prompt_opt.objective import Problem
from prompt_opt.solvers.driver import SolverChoice, solve
from prompt_opt.solvers.solution import Solution

Result = TypeVar("Result")


def fastest(function: Callable[[], Result], budget: float = 3.0) -> tuple[float, Result]:
    """The least of up to five timings, repeated only while they total under `budget` seconds."""
    runs: list[tuple[float, Result]] = []
    while len(runs) < 5 and sum(seconds for seconds, _ in runs) < budget:
        began = time.perf_counter()
        value = function()
        runs.append((time.perf_counter() - began, value))
    return min(runs, key=lambda run: run[0])


def timed_solution(make: Callable[[], Problem], solver: SolverChoice, **options: Any) -> Solution:
    """The fastest of a few solves, with the problem's set-up counted in each check's `seconds`."""
    seconds, found = fastest(lambda: solve(make(), solver, **options))
    set_up = seconds - found.history[-1].seconds if found.history else 0
    return replace(found, history=tuple(check._replace(seconds=check.seconds + set_up) for check in found.history))


def time_solvers(
    problem: Problem, solvers: Mapping[str, SolverChoice], tol: float = 1e-3, **options: Any
) -> dict[str, Solution]:
    """Time each solver on one thread, from a cold start and under the same certificate.

    Each time is the least of up to five runs, after one step to compile. No solver gains from a decomposition
    that another has made. `plot_convergence(result, against="seconds")` draws the gaps against time.

    Parameters
    ----------
    problem : Problem
    solvers : mapping
        From a name to anything that `solve` takes as its solver.
    tol, **options
        As in `solve`.

    Returns
    -------
    dict of Solution
        The seconds are in `history`.

    Examples
    --------
    >>> from prompt_opt import Problem
    >>> found = time_solvers(Problem.from_data([[1.0], [-1.0]], [[1], [0]]), {"ours": "auto", "OSQP": "osqp"})
    >>> all(each.converged and each.history[-1].seconds > 0 for each in found.values())
    True
    """

    def cold() -> Problem:
        design = copy.copy(problem.design)
        vars(design).pop("spectrum", None)
        return replace(problem, design=design)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for solver in solvers.values():
            solve(problem, solver, tol, max_iter=1)
    return {name: timed_solution(cold, solver, tol=tol, **options) for name, solver in solvers.items()}
