"""What the certificates so far say of a solve's future, and what a user is told if it stops short."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from prompt_opt.objective import Problem
from prompt_opt.solvers.solution import Check, Solution

PATIENCE = {"dcd": 200, "stream": 200, "newton": 60}  # iterations before a solver may give way
USUAL_PATIENCE = 1000


def iterations_left(checks: Sequence[Check], tol: float) -> float:
    """Extrapolate the gap's fall over the later half of one solver's checks."""
    last = checks[-1]
    earlier = [check for check in checks if 2 * check.n_iter <= last.n_iter + checks[0].n_iter and check is not last]
    if not earlier or not earlier[-1].gap > last.gap:
        return np.inf
    rate = np.log(earlier[-1].gap / last.gap) / (last.n_iter - earlier[-1].n_iter)
    return float(np.log(last.gap / tol) / rate)


def has_stalled(solver: str, n_iter: int, left: float) -> bool:
    """Whether a solver has had its patience, and would need three times its iterations again."""
    return n_iter >= PATIENCE.get(solver, USUAL_PATIENCE) and left > 3 * n_iter


def _lacks_a_bound(problem: Problem, gap: float) -> bool:
    """Whether a user's own penalty gives no bound, as one does that costs nothing along some direction."""
    is_own = type(problem.penalty).__module__.partition(".")[0] != "prompt_opt"
    return gap > 0.99 and is_own and problem.penalty_ratio == 1


def cannot_converge(checks: Sequence[Check], problem: Problem) -> bool:
    """Whether the gap has stopped moving, and a badly scaled column or a penalty with no bound explains why."""
    last = checks[-1]
    halfway = [check for check in checks if 100 <= check.n_iter - checks[0].n_iter <= last.n_iter / 2]
    if not halfway or last.gap <= 0.9 * halfway[-1].gap:
        return False
    has_settled = last.objective > (1 - 1e-5) * halfway[-1].objective
    return (has_settled and _lacks_a_bound(problem, last.gap)) or problem.design.outsized_column() is not None


def warn_of_gap(problem: Problem, solution: Solution, is_auto: bool, tol: float, out_of_time: bool) -> None:
    if out_of_time:
        advice = "It reached its time_limit."
    elif _lacks_a_bound(problem, solution.gap):
        advice = (
            f"{type(problem.penalty).__name__} gives no lower bound, as when a penalty costs nothing along some "
            "direction. Give a penalty_ratio below 1, which adds a share of l2. For a graph of labels, use LabelGraph."
        )
    elif column := problem.design.outsized_column():
        advice = f"In X, {column}. Scale the features, as Standardiser does, or drop that column."
    elif is_auto:
        advice = "Try a higher max_iter, scaled features or a smaller lam."
    else:
        advice = "Try solver='auto', a higher max_iter, scaled features or a smaller lam."
    warnings.warn(
        f"Solver {solution.solver!r} stopped after {solution.n_iter} iterations at lam={solution.lam:g} with a "
        f"duality gap of {solution.gap:.2e}, above tol={tol:g}. Its best point is returned. {advice}",
        ConvergenceWarning,
        stacklevel=4,
    )
