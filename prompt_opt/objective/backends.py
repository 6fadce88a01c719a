"""The limits and manners of cvxpy's backends."""

import io
import threading
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from functools import cache
from typing import Any, TypeVar

from scipy import sparse

from prompt_opt.common.workers import abandonment, interruptible

Result = TypeVar("Result")
_STDOUT = threading.RLock()

# cvxpy takes about 200 bytes a non-zero, and OSQP minutes, at this size.
MAX_NONZEROS = 25_000_000

MAX_ROWS = 2_000_000


def size_obstacle(rows: int, nonzeros: int) -> str | None:
    """Why cvxpy could not hold a matrix of this size, if it could not."""
    if nonzeros <= MAX_NONZEROS and rows <= MAX_ROWS:
        return None
    return (
        f"would need a matrix of {rows:,} rows and {nonzeros:,} non-zeros, which is too large: "
        f"the limits are {MAX_ROWS:,} and {MAX_NONZEROS:,}"
    )


def check_size(route: str, rows: int, nonzeros: int, advice: str) -> None:
    """Refuse, before assembly, a problem that cvxpy could not hold."""
    if reason := size_obstacle(rows, nonzeros):
        raise ValueError(f"{route} {reason}. {advice}")


@cache
def _stoppable_clarabel() -> Any:
    """cvxpy's interface to Clarabel, which stops at its next iteration once Ctrl-C has left the call."""
    import clarabel
    from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL, dims_to_solver_cones

    class StoppableClarabel(CLARABEL):
        def name(self) -> str:
            return "STOPPABLE_CLARABEL"

        def solve_via_data(
            self, data: Any, warm_start: bool, verbose: bool, solver_opts: Any, solver_cache: Any = None
        ) -> Any:
            # There is no warm start. Clarabel's keeps the scaling of the first lam, and then fails at a far one.
            quadratic = sparse.triu(data.get("P", sparse.csc_array((data["c"].size,) * 2))).tocsc()
            cones = dims_to_solver_cones(data[self.DIMS])
            settings = self.parse_solver_opts(verbose, solver_opts)
            solver = clarabel.DefaultSolver(quadratic, data["c"], data["A"], data["b"], cones, settings)
            abandoned = abandonment()
            solver.set_termination_callback(lambda _: abandoned.is_set())
            return solver.solve()

    return StoppableClarabel()


def cvxpy_solver(backend: str) -> Any:
    """What cvxpy takes as `solver`. OSQP, ECOS and SCS catch Ctrl-C themselves."""
    return _stoppable_clarabel() if backend.upper() == "CLARABEL" else backend.upper()


def run_backend(call: Callable[[], Result], backend: str, verbose: bool = False) -> Result:
    """Make a long call that Ctrl-C can leave. OSQP prints remarks even when it is told not to, so they are dropped."""
    chatty = backend.upper() == "OSQP" and not verbose
    with _STDOUT if chatty else nullcontext(), redirect_stdout(io.StringIO()) if chatty else nullcontext():
        return interruptible(call, waits_at_exit=True)
