"""`solve`, and the loop over a path of lam that it is one step of."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from prompt_opt.common.checks import check_choice, check_count, check_positive
from prompt_opt.common.types import ArrayLike, Seed
from prompt_opt.common.workers import Workers, blas_threads, worker_count
from prompt_opt.objective import Problem
from prompt_opt.objective.predictor import SparseWeights
from prompt_opt.solvers import auto
from prompt_opt.solvers.plain import Plain, PlainSolver
from prompt_opt.solvers.protocol import Memory, Solver, Task
from prompt_opt.solvers.registry import SOLVERS, check_supported, stores_multipliers
from prompt_opt.solvers.solution import Solution
from prompt_opt.solvers.stages import AnySolver, solve_task
from prompt_opt.solvers.starts import carried_dual, carried_weights, first_point
from prompt_opt.solvers.stopping import warn_of_gap
from prompt_opt.solvers.watch import Progress, Watch
from prompt_opt.solvers.working_set import WorkingSet

# Solvers work in single precision down to this gap; the certificate is always in double.
SINGLE_PRECISION_TOL = 1e-4

SolverChoice: TypeAlias = str | Solver | PlainSolver


def _given_solver(choice: SolverChoice, problem: Problem) -> tuple[str, AnySolver | None]:
    """The solver's name, and the solver itself unless the choice is left to `auto`. It must take the problem."""
    solver: AnySolver | None
    if callable(choice):
        solver = choice if isinstance(choice, Solver) else Plain(choice)
        name = solver.name
    else:
        name = check_choice("solver", choice, ("auto", *SOLVERS))
        solver = SOLVERS.get(name)
    if solver is not None and problem.n_weights and problem.total_cost:
        check_supported(name, solver, problem)
    return name, solver


def _plan(problem: Problem, last: Solution | None) -> tuple[str, Callable[[], list[str]]]:
    """The solver that `auto` starts with, and its fallbacks. Along a path, a fallback that took over stays."""
    if not (problem.n_weights and problem.total_cost):
        return "stream" if problem.is_large else "admm", list
    first = auto.first_choice(problem)
    fallbacks = cache(partial(auto.fallbacks, problem))
    if last and last.converged and last.history[0].solver != last.solver and last.solver in fallbacks():
        first = last.solver
    return first, lambda: [name for name in fallbacks() if name != first]


def iterate_path(
    problem: Problem,
    lams: Iterable[float],
    solver: SolverChoice = "auto",
    tol: float = 1e-3,
    *,
    max_iter: int | None = None,
    n_jobs: int | None = None,
    random_state: Seed | np.random.Generator = 0,
    start: Solution | ArrayLike | SparseWeights | None = None,
    callback: Callable[[Progress], object] | None = None,
    time_limit: float | None = None,
    trace: bool = False,
    on_interrupt: Callable[[Solution], None] | None = None,
) -> Iterator[Solution]:
    """Solve at each lam in the order given, each from the last solution, holding one at a time."""
    name, given = _given_solver(solver, problem)
    if check_positive("tol", tol) >= 1:
        raise ValueError(f"tol is a relative gap and must be below 1, got {tol!r}.")
    if max_iter is not None:
        check_count("max_iter", max_iter)
    if time_limit is not None:
        check_positive("time_limit", time_limit)
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    rng = np.random.default_rng(random_state)
    threads = worker_count(n_jobs)
    dtype = np.float32 if tol >= SINGLE_PRECISION_TOL else np.float64
    memory = Memory()
    solution: Solution | None = None
    trail: deque[tuple[float, np.ndarray]] = deque(maxlen=2)
    for lam in lams:
        problem = problem.with_lam(lam)
        fallbacks: Callable[[], list[str]] = list
        if given is None:
            name, fallbacks = _plan(problem, solution)
        chosen = given or SOLVERS[name]
        streams = not stores_multipliers(chosen) and (problem.design.all_common or isinstance(chosen, WorkingSet))
        with Workers(threads) as workers, blas_threads(1):
            earlier = start if solution is None else solution
            earlier = earlier.stacked if isinstance(earlier, Solution) else earlier
            first: Any
            if isinstance(chosen, WorkingSet) and isinstance(earlier, SparseWeights):
                first, scaled_dual = earlier, np.empty(0, dtype)
            elif solution is None:
                first, scaled_dual = first_point(problem, start, dtype, streams)
            else:
                first = carried_weights(trail, lam)
                scaled_dual = np.empty(0, dtype) if streams else carried_dual(problem, solution, dtype, workers)
            watch = Watch(callback, time_limit, trace, on_interrupt)
            task = Task(problem, first, scaled_dual, tol, max_iter, workers, rng, memory, watch=watch)
            is_resumed = start is not None
            start = first = earlier = None  # they may be large, and the task lets its own go when it can
            # A clearly larger lam seldom takes fewer iterations, so earlier certificates would be wasted.
            harder = solution and lam > 1.5 * solution.lam and problem.regulariser.is_ridge
            if solution and harder and len({check.solver for check in solution.history}) == 1:
                task.expected_iterations[solution.solver] = solution.n_iter
            solution, weights = solve_task(task, name, chosen, fallbacks, is_resumed)
        if isinstance(weights, np.ndarray):
            trail.append((lam, weights))
        if not solution.converged and task.watch.stopped_by != "callback":
            warn_of_gap(problem, solution, given is None, tol, task.watch.stopped_by == "time_limit")
        yield solution


def solve(
    problem: Problem,
    solver: SolverChoice = "auto",
    tol: float = 1e-3,
    *,
    max_iter: int | None = None,
    n_jobs: int | None = None,
    random_state: Seed | np.random.Generator = 0,
    start: Solution | ArrayLike | None = None,
    callback: Callable[[Progress], object] | None = None,
    time_limit: float | None = None,
) -> Solution:
    """Find w and α with P(w) − D(α) ≤ tol · P(w), or warn and return the best found.

    Parameters
    ----------
    problem : Problem
    solver : str, Solver or generator function
        "auto" or a key of `SOLVERS`; a `Solver` with settings of its own; or f(problem), which yields w or
        (w, alpha).
    tol : float
        The relative duality gap to reach.
    max_iter : int, optional
        By default each solver has its own limit.
    n_jobs : int, optional
        Threads, which share the instances. dcd's passes stay on one.
    random_state : int, optional
        Seeds dcd's order of instances.
    start : Solution or array-like, optional
        An earlier solution, or stacked weights, to begin from.
    callback : callable, optional
        Called with a `Progress` after every iteration. If it returns True, the solve stops.
    time_limit : float, optional
        Seconds after which no further iteration begins.

    Returns
    -------
    Solution

    Examples
    --------
    >>> from prompt_opt import Problem
    >>> problem = Problem.from_data([[1.0], [-1.0]], [[1], [0]])
    >>> round(solve(problem, tol=1e-6).objective, 4)
    0.25
    """
    path = iterate_path(
        problem,
        [problem.lam],
        solver,
        tol,
        max_iter=max_iter,
        n_jobs=n_jobs,
        random_state=random_state,
        start=start,
        callback=callback,
        time_limit=time_limit,
    )
    return next(path)
