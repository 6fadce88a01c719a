"""The solvers, by name."""

from collections.abc import Callable, Iterator

from prompt_opt.objective import Hinge, Problem
from prompt_opt.solvers import admm, cd, cvxpy_route, dcd, ipm, lbfgs, newton, spread_dcd, stream, working_set
from prompt_opt.solvers.protocol import Iterate, Solver, Task

SOLVERS: dict[str, Callable[[Task], Iterator[Iterate]]] = {
    "dcd": dcd.dcd,
    "admm": admm.admm,
    "newton": newton.newton,
    "ipm": ipm.ipm,
    "lbfgs": lbfgs.lbfgs,
    "cd": cd.cd,
    "stream": stream.stream,
    "working-set": working_set.WorkingSet(),
    "spread-dcd": spread_dcd.spread_dcd,
    **{backend: cvxpy_route.Cvxpy(backend) for backend in cvxpy_route.OPTIONS},
}


MAX_STORED = 4_000_000_000  # multipliers


def stores_multipliers(solver: object) -> bool:
    return getattr(solver, "stores_multipliers", True)


def obstacle(solver: object, problem: Problem) -> str | None:
    """What a solver declares against a problem. A bare function declares nothing, and was written for Eq. 3."""
    if stores_multipliers(solver) and not problem.is_local:
        return "needs all the rows in one process"
    if stores_multipliers(solver) and problem.n_constraints > MAX_STORED:
        return f"would store {problem.n_constraints:,} multipliers, past the limit of {MAX_STORED:,}"
    if isinstance(solver, Solver):
        return solver.obstacle(problem)
    return (
        None
        if type(problem.loss) is Hinge and problem.regulariser.is_ridge and not problem.pairs.is_shifted
        else "solves only Eq. 3 itself"
    )


def check_supported(name: str, solver: object, problem: Problem) -> None:
    """Refuse a problem that the solver cannot take, and name those that can."""
    if reason := obstacle(solver, problem):
        able = ", ".join(repr(other) for other in SOLVERS if not obstacle(SOLVERS[other], problem))
        raise ValueError(f"solver={name!r} {reason}. Use solver='auto', or one of {able}.")
