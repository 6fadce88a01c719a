"""The limits and manners of cvxpy's backends."""

import io
import threading
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from typing import TypeVar

from prompt_opt.common.workers import interruptible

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


def run_backend(call: Callable[[], Result], backend: str, verbose: bool = False) -> Result:
    """Make a long call that Ctrl-C can leave. OSQP prints remarks even when it is told not to, so they are dropped."""
    chatty = backend.upper() == "OSQP" and not verbose
    with _STDOUT if chatty else nullcontext(), redirect_stdout(io.StringIO()) if chatty else nullcontext():
        return interruptible(call)
