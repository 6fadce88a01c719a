"""`solve`: run solvers, certify their iterates and keep the best."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from prompt_opt.common.checks import check_choice, check_count, check_positive
from prompt_opt.common.progress import progress_bar
from prompt_opt.common.types import Seed
from prompt_opt.common.workers import Workers, blas_threads, worker_count
from prompt_opt.objective import Problem, RowBlock
from prompt_opt.objective.certificate import ImplicitDuals, UnstoredDuals
from prompt_opt.objective.implied import implied_dual
from prompt_opt.solvers import auto
from prompt_opt.solvers.best import Best
from prompt_opt.solvers.plain import Plain, PlainSolver
from prompt_opt.solvers.protocol import Iterate, Solver, Stage, Task
from prompt_opt.solvers.registry import SOLVERS, check_supported, stores_multipliers
from prompt_opt.solvers.solution import Check, Solution
from prompt_opt.solvers.watch import Progress, Watch

# Solvers work in single precision down to this gap; the certificate is always in double.
SINGLE_PRECISION_TOL = 1e-4


MANY_WEIGHTS = 10_000_000  # past which a certificate, with its copies in double precision, costs many steps
SolverChoice: TypeAlias = str | Solver | PlainSolver


def _lacks_a_bound(problem: Problem, gap: float) -> bool:
    """Whether a user's own penalty gives no bound, as one does that costs nothing along some direction."""
    is_own = type(problem.penalty).__module__.partition(".")[0] != "prompt_opt"
    return gap > 0.99 and is_own and problem.penalty_ratio == 1


def _hopeless(checks: Sequence[Check], problem: Problem) -> bool:
    """Whether the gap has stopped moving, and a badly scaled column or a penalty with no bound explains why."""
    last = checks[-1]
    halfway = [check for check in checks if 100 <= check.n_iter - checks[0].n_iter <= last.n_iter / 2]
    if not halfway or last.gap <= 0.9 * halfway[-1].gap:
        return False
    has_settled = last.objective > (1 - 1e-5) * halfway[-1].objective
    return (has_settled and _lacks_a_bound(problem, last.gap)) or problem.design.outsized_column() is not None


def _progress(best: Best, iterate: Iterate, solver: str, n_iter: int) -> Progress:
    def weights() -> np.ndarray:
        return np.array(best.problem.design.stack(iterate.weights()), dtype=np.float64)

    return Progress(solver, n_iter, best.task.watch.seconds, best.objective, best.bound.value, best.gap, weights)


def _run_stage(
    task: Task, best: Best, solver: Callable[[Task], Iterator[Iterate]], stage: Stage, following: Stage | None
) -> None:
    """Run one solver until the gap closes, it ends, or it should give way."""
    first_check = len(best.history)
    earlier = best.n_iter
    fewest = getattr(solver, "between_checks", 3)
    if task.problem.n_weights > MANY_WEIGHTS and not stores_multipliers(solver):
        fewest = max(fewest, 50)
    due = max(fewest, int(0.9 * task.expected_iterations.get(stage.solver, 0)))
    unchecked = None
    watch = task.watch
    earlier_passes = watch.passes
    progress = progress_bar(f"lam {task.problem.lam:g}, {stage.solver}", initial=earlier)
    try:
        for iterate in watch.timed(partial(solver, task)):
            n_iter = earlier + iterate.n_iter
            watch.passes = earlier_passes + (iterate.passes or iterate.n_iter * getattr(solver, "passes", 1.0))
            progress.update()
            is_due = iterate.n_iter >= due or iterate.wants_certifying
            unchecked = iterate
            if is_due or watch.keeps_trace:
                best.certify(iterate, stage.solver, n_iter)
                unchecked = None
            is_stopped = watch.should_stop(partial(_progress, best, iterate, stage.solver, n_iter))
            if is_stopped or (unchecked is None and best.gap <= task.tol):
                break
            if not is_due:
                continue
            progress.set_postfix_str(f"gap {best.gap:.1e}, aiming at {task.tol:g}", refresh=False)
            if not iterate.wants_certifying:
                checks = best.history[first_check:]
                left = auto.iterations_left(checks, task.tol) if len(checks) > 1 else iterate.n_iter / 4
                if following and auto.stalled(iterate.n_iter, left, stage, following):
                    return
                if task.max_iter is None and _hopeless(checks, task.problem):
                    return
                due = iterate.n_iter + max(fewest, iterate.n_iter // 20, int(min(left, 4 + iterate.n_iter / 2)))
        if unchecked is not None:
            best.certify(unchecked, stage.solver, earlier + unchecked.n_iter)
    except KeyboardInterrupt as stop:
        vars(stop)["solution"] = best.solution(stage.solver, task.tol)  # for a caller that will go on from it
        raise
    finally:
        progress.close()


def _chosen(solver: SolverChoice) -> tuple[str, Callable[[Task], Iterator[Iterate]] | None]:
    """A name for the solver, and the solver itself unless the choice is left to `auto`."""
    if callable(solver):
        solver = solver if isinstance(solver, Solver) else Plain(solver)
        return solver.name, solver
    return check_choice("solver", solver, ("auto", *SOLVERS)), SOLVERS.get(solver)


def _streams(problem: Problem, choice: SolverChoice) -> bool:
    """Whether the solve begins with no stored multipliers. It refuses a problem that the solver cannot take."""
    name, solver = _chosen(choice)
    if solver is not None and problem.n_weights and problem.total_cost:
        check_supported(name, solver, problem)
    if solver is None:
        return auto.prefers_stream(problem)
    return not stores_multipliers(solver) and problem.design.all_common


def _solve_task(task: Task, choice: SolverChoice, streams: bool, resumed: bool) -> tuple[Solution, np.ndarray]:
    problem = task.problem
    best = Best(task)
    budget = task.max_iter
    name, solver = _chosen(choice)
    streams = streams and not task.scaled_dual.size  # a path that gave it up does not go back
    if problem.n_weights == 0 or best.objective == 0:  # nothing to choose: every margin stays at 0
        if task.scaled_dual.size:
            task.scaled_dual[:] = -problem.loss.derivative(problem.pairs.margins_at_zero())
        scaled_dual = ImplicitDuals(problem, best.weights, 1.0) if streams else task.scaled_dual
        best.certify(Iterate(0, lambda: best.weights, scaled_dual), name, 0)
        return best.solution(name, task.tol), best.weights
    if resumed and not streams:  # a solver's first steps may lose some of what it was given
        best.certify(Iterate(0, lambda: np.asarray(task.weights), task.scaled_dual), name, 0)
    stages = [Stage(name)] if solver else auto.streamed_stages(problem) if streams else auto.plan_for(task)
    while True:
        stage, *stages = stages
        _run_stage(task, best, solver or SOLVERS[stage.solver], stage, stages[0] if stages else None)
        task.max_iter = budget and budget - best.n_iter
        if best.gap <= task.tol or task.max_iter == 0 or task.watch.stopped_by or not stages:
            return best.solution(stage.solver, task.tol), best.weights
        if stages[0].solver == "auto":
            task.scaled_dual = np.empty(problem.n_constraints, task.scaled_dual.dtype)
            stages = auto.plan_for(task)
        task.weights = best.weights
        if task.scaled_dual.size:
            task.scaled_dual[:] = best.scaled_dual


def _warn_of_gap(problem: Problem, solution: Solution, choice: SolverChoice, tol: float, out_of_time: bool) -> None:
    if out_of_time:
        advice = "It reached its time_limit."
    elif _lacks_a_bound(problem, solution.gap):
        advice = (
            f"{type(problem.penalty).__name__} gives no lower bound, as when a penalty costs nothing along some "
            "direction. Give a penalty_ratio below 1, which adds a share of l2. For a graph of labels, use LabelGraph."
        )
    elif column := problem.design.outsized_column():
        advice = f"In X, {column}. Scale the features, as Standardiser does, or drop that column."
    else:
        advice = (
            "Try " + "solver='auto', " * (choice != "auto") + "a higher max_iter, scaled features or a smaller lam."
        )
    warnings.warn(
        f"Solver {solution.solver!r} stopped after {solution.n_iter} iterations at lam={solution.lam:g} with a "
        f"duality gap of {solution.gap:.2e}, above tol={tol:g}. Its best point is returned. {advice}",
        ConvergenceWarning,
        stacklevel=4,
    )


def _carried_dual(problem: Problem, last: Solution, dtype: type, workers: Workers) -> np.ndarray:
    """The last lam's multipliers. Under ½‖w‖² they are scaled by the factor that is best for a linear dual."""
    scaled_dual = np.asarray(last.scaled_dual)
    if not problem.regulariser.is_ridge:
        return np.multiply(scaled_dual, min(1, last.lam / problem.lam), dtype=dtype)  # α stays within the dual ball
    blocks = problem.row_blocks(scaled_dual, workers)
    gain = blocks.total(RowBlock.dual_loss_sum)
    adjoint = blocks.total(RowBlock.adjoint)
    squared_norm = float(np.vdot(adjoint, adjoint))
    return np.multiply(scaled_dual, gain / squared_norm if squared_norm > gain > 0 else 1, dtype=dtype)


def _first_point(
    problem: Problem, start: Solution | ArrayLike | None, dtype: type, streams: bool
) -> tuple[np.ndarray | None, np.ndarray]:
    """Arranged weights and multipliers to begin from."""
    if start is None:
        return None, np.zeros(0 if streams else problem.n_constraints, dtype)
    w = problem.check_weights(start.w if isinstance(start, Solution) else start)
    if streams:
        return problem.design.arrange(w.astype(dtype)), np.empty(0, dtype)
    if isinstance(start, Solution) and len(start.scaled_dual) == problem.n_constraints:
        scaled_dual = np.asarray(start.scaled_dual)
    else:
        scaled_dual = implied_dual(problem.loss, problem.pairs.margins(problem.outputs(w)), width=0.5)
    return problem.design.arrange(w).copy(), np.clip(scaled_dual, *problem.loss.fill_range).astype(dtype)


def carried_weights(trail: Sequence[tuple[float, np.ndarray]], lam: float) -> np.ndarray | None:
    """The last weights, moved on most of the way that the last two suggest, against log lam."""
    if len(trail) < 2 or trail[0][0] == trail[1][0]:
        return trail[-1][1] if trail else None
    (before, earlier), (last, weights) = trail
    return weights + 0.7 * np.clip(np.log(lam / last) / np.log(last / before), 0, 1) * (weights - earlier)


def iterate_path(
    problem: Problem,
    lams: Iterable[float],
    solver: SolverChoice = "auto",
    tol: float = 1e-3,
    *,
    max_iter: int | None = None,
    n_jobs: int | None = None,
    random_state: Seed | np.random.Generator = 0,
    start: Solution | ArrayLike | None = None,
    callback: Callable[[Progress], object] | None = None,
    time_limit: float | None = None,
    trace: bool = False,
) -> Iterator[Solution]:
    """Solve at each lam in the order given, each from the last solution, holding one at a time."""
    streams = _streams(problem, solver)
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
    memory: dict[str, Any] = {}
    solution: Solution | None = None
    trail: deque[tuple[float, np.ndarray]] = deque(maxlen=2)
    for lam in lams:
        problem = problem.with_lam(lam)
        with Workers(threads) as workers, blas_threads(1):
            if solution is None:
                first, scaled_dual = _first_point(problem, start, dtype, streams)
            elif isinstance(solution.scaled_dual, UnstoredDuals):
                first = carried_weights(trail, lam)
                scaled_dual = np.empty(0, dtype)
            else:
                first = carried_weights(trail, lam)
                scaled_dual = _carried_dual(problem, solution, dtype, workers)
            task = Task(
                problem,
                first,
                scaled_dual,
                tol,
                max_iter,
                workers,
                rng,
                memory,
                watch=Watch(callback, time_limit, trace),
            )
            is_resumed = start is not None
            start = first = None  # they may be large, and the task lets its own go when it can
            # A clearly larger lam seldom takes fewer iterations, so earlier certificates would be wasted.
            harder = solution and lam > 1.5 * solution.lam and problem.regulariser.is_ridge
            if solution and harder and len({check.solver for check in solution.history}) == 1:
                task.expected_iterations[solution.solver] = solution.n_iter
            solution, weights = _solve_task(task, solver, streams, is_resumed)
        trail.append((lam, weights))
        if not solution.converged and task.watch.stopped_by != "callback":
            _warn_of_gap(problem, solution, solver, tol, task.watch.stopped_by == "time_limit")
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
