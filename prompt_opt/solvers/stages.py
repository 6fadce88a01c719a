"""One solve at one lam: run a solver, certify its iterates, and turn to the next solver if it stalls."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from prompt_opt.common.progress import progress_bar
from prompt_opt.objective.certificate import ImplicitDuals
from prompt_opt.solvers.best import Best, stacked
from prompt_opt.solvers.protocol import Iterate, Task
from prompt_opt.solvers.registry import SOLVERS, stores_multipliers
from prompt_opt.solvers.solution import Solution
from prompt_opt.solvers.stopping import cannot_converge, has_stalled, iterations_left
from prompt_opt.solvers.watch import Progress

MANY_WEIGHTS = 10_000_000  # past which a certificate, with its copies in double precision, costs many steps
AnySolver = Callable[[Task], Iterator[Iterate]]


def _progress(best: Best, iterate: Iterate, solver: str, n_iter: int) -> Progress:
    def weights() -> np.ndarray:
        return np.array(stacked(best.problem, iterate.weights()), dtype=np.float64)

    return Progress(solver, n_iter, best.task.watch.seconds, best.objective, best.bound.value, best.gap, weights)


def _run(best: Best, name: str, solver: AnySolver, has_fallback: Callable[[], bool]) -> bool:
    """Run one solver until the gap closes, it ends, or it stalls. Return whether it gave way to a fallback."""
    task = best.task
    watch = task.watch
    first_check = len(best.history)
    earlier = best.n_iter
    earlier_passes = watch.passes
    fewest = getattr(solver, "between_checks", 3)
    if task.problem.n_weights > MANY_WEIGHTS and not stores_multipliers(solver):
        fewest = max(fewest, 50)
    due = max(fewest, int(0.9 * task.expected_iterations.get(name, 0)))
    unchecked = None
    progress = progress_bar(f"lam {task.problem.lam:g}, {name}", initial=earlier)
    try:
        for iterate in watch.timed(partial(solver, task)):
            n_iter = earlier + iterate.n_iter
            watch.passes = earlier_passes + (iterate.passes or iterate.n_iter * getattr(solver, "passes", 1.0))
            progress.update()
            is_due = iterate.n_iter >= due or iterate.wants_certifying
            unchecked = iterate
            if is_due or watch.keeps_trace:
                best.certify(iterate, name, n_iter)
                unchecked = None
            is_stopped = watch.should_stop(partial(_progress, best, iterate, name, n_iter))
            if is_stopped or (unchecked is None and best.gap <= task.tol):
                break
            if not is_due:
                continue
            progress.set_postfix_str(f"gap {best.gap:.1e}, aiming at {task.tol:g}", refresh=False)
            if not iterate.wants_certifying:
                checks = best.history[first_check:]
                left = iterations_left(checks, task.tol) if len(checks) > 1 else iterate.n_iter / 4
                if task.max_iter is None and cannot_converge(checks, task.problem):
                    return False
                if has_stalled(name, iterate.n_iter, left) and has_fallback():
                    return True
                due = iterate.n_iter + max(fewest, iterate.n_iter // 20, int(min(left, 4 + iterate.n_iter / 2)))
        if unchecked is not None:
            best.certify(unchecked, name, earlier + unchecked.n_iter)
    except KeyboardInterrupt:
        if watch.on_interrupt:
            watch.on_interrupt(best.solution(name, task.tol))
        raise
    finally:
        progress.close()
    return False


def solve_task(
    task: Task, name: str, solver: AnySolver, fallbacks: Callable[[], list[str]], is_resumed: bool
) -> tuple[Solution, np.ndarray]:
    """The solution, and its arranged weights. If every fallback fails, a first solver that gave way goes on."""
    problem = task.problem
    best = Best(task)
    if problem.n_weights == 0 or best.objective == 0:  # nothing to choose: every margin stays at 0
        scaled_dual: np.ndarray | ImplicitDuals = ImplicitDuals(problem, best.weights, 1.0)
        if len(task.scaled_dual) == problem.n_constraints:
            scaled_dual = -problem.loss.derivative(problem.pairs.margins_at_zero())
        best.certify(Iterate(0, lambda: best.weights, scaled_dual), name, 0)
        return best.solution(name, task.tol), best.weights
    if is_resumed and task.scaled_dual.size:  # a solver's first steps may lose some of what it was given
        best.certify(Iterate(0, lambda: np.asarray(task.weights), task.scaled_dual), name, 0)

    budget = task.max_iter
    gave_way = _run(best, name, solver, lambda: bool(fallbacks()))
    waiting = None
    while best.gap > task.tol and best.n_iter != budget and not task.watch.stopped_by:
        if waiting is None:
            waiting = [*fallbacks(), name] if gave_way else fallbacks()
        if not waiting:
            break
        name, *waiting = waiting
        task.max_iter = budget and budget - best.n_iter
        task.weights = problem.design.arrange(np.asarray(stacked(problem, best.weights)))
        if stores_multipliers(SOLVERS[name]):
            task.scaled_dual = np.array(best.scaled_dual, task.scaled_dual.dtype)
        _run(best, name, SOLVERS[name], partial(bool, waiting))
    return best.solution(name, task.tol), best.weights
