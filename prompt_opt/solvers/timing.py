"""Timing solvers side by side, as the speed benchmark does."""

import copy
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from sklearn.exceptions import ConvergenceWarning

from prompt_opt.objective import Problem
from prompt_opt.solvers.driver import SolverChoice, iterate_path, solve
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
    problem: Problem,
    solvers: Mapping[str, SolverChoice],
    tol: float = 1e-3,
    *,
    raw: bool = False,
    seeds: Sequence[int] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Time each solver on one thread, from a cold start and under the same certificate.

    Each time is the least of up to five runs, after one step to compile. No solver gains from a decomposition
    that another has made. `plot_convergence(result, against="seconds")` draws the gaps against time.

    Parameters
    ----------
    problem : Problem
    solvers : mapping
        From a name to anything that `solve` takes as its solver.
    raw : bool
        Run once, and record every iterate as it is in `trace`. Certificates and callbacks are off that clock.
    seeds : sequence of int, optional
        Run each solver with each `random_state`. `plot_convergence` then draws bands.
    tol, **options
        As in `solve`.

    Returns
    -------
    dict of Solution
        Or of lists of them, with `seeds`. The seconds are in `history`, or with `raw` in `trace`.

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

    def run(solver: SolverChoice, **seed: Any) -> Solution:
        if not raw:
            return timed_solution(cold, solver, tol=tol, **options | seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the trace shows how far it got
            return next(iterate_path(cold(), [problem.lam], solver, tol, trace=True, **options, **seed))

    if seeds is None:
        return {name: run(solver) for name, solver in solvers.items()}
    return {name: [run(solver, random_state=seed) for seed in seeds] for name, solver in solvers.items()}
