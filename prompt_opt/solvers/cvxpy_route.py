"""The problem as the paper states it, with the explicit A, through cvxpy."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from prompt_opt.common.workers import interruptible
from prompt_opt.objective import Group, Logistic, Nuclear, Problem, RowBlock
from prompt_opt.objective.backends import check_size, cvxpy_solver, run_backend, size_obstacle
from prompt_opt.solvers.protocol import Iterate, Solver, Task

if TYPE_CHECKING:
    import cvxpy as cp

# Clarabel holds a dense matrix of side⁴/4 entries for a semidefinite cone, and SCS one of side².
MAX_SIDES = {"clarabel": 160, "scs": 2500}

# Options persist between solves, so each call passes them all.
OPTIONS: dict[str, Callable[[float, int | None], dict[str, float]]] = {
    "osqp": lambda eps, steps: {"eps_abs": eps, "eps_rel": eps, "max_iter": steps or 50_000, "polishing": True},
    "ecos": lambda eps, steps: {"abstol": eps**2, "reltol": eps / 2, "feastol": eps / 10, "max_iters": steps or 200},
    "clarabel": lambda eps, steps: {
        "tol_gap_abs": eps**2,
        "tol_gap_rel": eps / 2,
        "tol_feas": eps / 10,
        "max_iter": steps or 200,
        "max_threads": 1,
    },
    "scs": lambda eps, steps: {"eps_abs": eps / 10, "eps_rel": eps / 10, "max_iters": steps or 50_000},
}


# These catch Ctrl-C themselves, and report it as a status.
_INTERRUPTED: dict[str, Callable[[Any], bool]] = {
    "osqp": lambda raw: raw.info.status == "interrupted",
    "ecos": lambda raw: raw["info"]["exitFlag"] == -4,
    "scs": lambda raw: raw["info"]["status_val"] == -5,
}


class _Statement(NamedTuple):
    program: "cp.Problem"
    w: "cp.Variable"
    margins: "cp.Constraint"
    lam: "cp.Parameter"


def _state(problem: Problem, backend: str) -> _Statement:
    check_size(
        f"solver={backend!r}", problem.n_constraints, problem.n_nonzeros, "Use solver='auto', which never forms it."
    )
    import cvxpy as cp

    if backend.upper() not in cp.installed_solvers():
        raise ImportError(f"solver={backend!r} needs its package: pip install {backend}")
    w = cp.Variable(problem.n_weights)
    lam = cp.Parameter(nonneg=True)
    losses, margins = problem.loss.constrained(problem.constraint_matrix() @ w + problem.shift)
    objective = cp.Minimize(problem.regulariser.expression(w) + lam * (problem.costs @ losses))
    return _Statement(cp.Problem(objective, [margins]), w, margins, lam)


def _run(program: "cp.Problem", backend: str, options: dict[str, float]) -> bool:
    """Solve, and tell whether there is a point to certify. The backend's own verdict counts for nothing."""
    import cvxpy as cp

    try:
        data, chain, inverse = program.get_problem_data(cvxpy_solver(backend), solver_opts=options)
    except cp.SolverError as error:
        raise ValueError(f"solver={backend!r} lacks a cone that this problem needs. Use 'clarabel'.") from error
    raw = chain.solve_via_data(program, data, warm_start=True, solver_opts=options)
    if backend in _INTERRUPTED and _INTERRUPTED[backend](raw):
        raise KeyboardInterrupt
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            program.unpack_results(raw, chain, inverse)
    except cp.SolverError:
        return False
    return True


def through_cvxpy(backend: str, task: Task) -> Iterator[Iterate]:
    """Tighten the backend's tolerances tenfold for as long as the certificate asks for more."""
    problem = task.problem
    if backend not in task.memory.programs:
        task.memory.programs[backend] = interruptible(partial(_state, problem, backend), waits_at_exit=True)
    program, w, margins, lam = task.memory.programs[backend]
    lam.value = problem.lam
    n_iter = 0
    eps = min(task.tol, 1e-2)
    while True:
        steps = task.max_iter and task.max_iter - n_iter
        solved = run_backend(partial(_run, program, backend, OPTIONS[backend](eps, steps)), backend)
        if not solved or w.value is None or not np.isfinite(np.r_[w.value, margins.dual_value]).all():
            return
        n_iter += program.solver_stats.num_iters
        scaled_dual = problem.scaled_dual_of(margins.dual_value)
        weights = problem.regulariser.snapped(
            problem.design.arrange(w.value), problem.row_blocks(scaled_dual).total(RowBlock.adjoint)
        )
        yield Iterate(n_iter, weights.copy, scaled_dual)
        eps /= 10
        if eps < 1e-13 or program.status == "user_limit" or (task.max_iter and n_iter >= task.max_iter):
            return


def _penalty_is(problem: Problem, *kinds: type) -> bool:
    return isinstance(problem.penalty, kinds) and problem.penalty_ratio > 0


@dataclass(frozen=True)
class Cvxpy(Solver):
    """A general solver, through cvxpy, on the explicit constraint matrix.

    Parameters
    ----------
    backend : str
        A key of `OPTIONS`.

    Examples
    --------
    >>> from prompt_opt import Problem, solve
    >>> problem = Problem.from_data([[1.0], [-1.0]], [[1], [0]])
    >>> solve(problem, Cvxpy("osqp")).converged
    True
    """

    backend: str = "clarabel"

    @property
    def name(self) -> str:
        return self.backend

    @property
    def passes(self) -> float:
        return np.nan  # its steps are factorisations, and no passes

    def obstacle(self, problem: Problem) -> str | None:
        if self.backend == "osqp" and (type(problem.loss) is Logistic or _penalty_is(problem, Group, Nuclear)):
            return "takes only quadratic programs"
        if self.backend == "ecos" and _penalty_is(problem, Nuclear):
            return "has no semidefinite cone, which the nuclear norm needs"
        if (
            _penalty_is(problem, Nuclear)
            and problem.design.widths[0] + len(problem.design.widths) > MAX_SIDES[self.backend]
        ):
            return f"would need a cone that is too large: features and labels may total {MAX_SIDES[self.backend]}"
        return size_obstacle(problem.n_constraints, problem.n_nonzeros)

    def __call__(self, task: Task) -> Iterator[Iterate]:
        return through_cvxpy(self.backend, task)
