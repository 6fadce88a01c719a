"""Which solver `auto` runs, and when it gives way to the next.

Costs are modelled from the problem's shape, roughly in nanoseconds; only their ratios matter. No clock
is read, so a seed always gives the same result.
"""

from collections.abc import Sequence

import numpy as np

from prompt_opt.common.matrices import is_sparse, squared_row_norms
from prompt_opt.common.types import Matrix
from prompt_opt.objective import L1, Hinge, Problem
from prompt_opt.objective.certificate import MAX_MULTIPLIERS
from prompt_opt.objective.grade_pairs import GradedPairs
from prompt_opt.objective.hessian import factorising_work
from prompt_opt.objective.loss import Loss
from prompt_opt.objective.losses import Logistic, SquaredHinge
from prompt_opt.objective.partitioned_problem import PartitionedProblem
from prompt_opt.objective.penalties import Penalty
from prompt_opt.solvers.dcd import stiffness
from prompt_opt.solvers.protocol import Stage, Task
from prompt_opt.solvers.registry import SOLVERS, obstacle
from prompt_opt.solvers.solution import Check

PATIENCE = 1000  # iterations
TINY = 100_000  # rows of A × features
LARGEST_FALLBACK = 12e9  # bytes that a stored solver may need, if it is to take over from `stream`


def plan(problem: Problem, decomposed: bool) -> list[Stage]:
    """The solvers that apply, in the order to try them.

    On a tiny problem, Clarabel comes last. Bad scaling stalls a first-order method, but hardly slows that one.
    """
    stages = _own_stages(problem, decomposed)
    has_cvxpy_form = type(problem.loss).expression is not Loss.expression and (
        type(problem.penalty).expression is not Penalty.expression
    )
    is_tiny = problem.n_constraints * problem.design.widths.max() <= TINY and problem.n_weights <= 300
    if is_tiny and has_cvxpy_form and not obstacle(SOLVERS["clarabel"], problem):
        stages.append(Stage("clarabel", 1e7, 2e8))
    return stages


def _own_stages(problem: Problem, decomposed: bool) -> list[Stage]:
    if type(problem.loss) is Hinge and problem.regulariser.is_ridge:
        return _plan_for_equation_3(problem, decomposed) or [Stage("lbfgs")]
    names = [name for name in _order_for_family(problem) if not obstacle(SOLVERS[name], problem)] or ["lbfgs"]
    # The first-order solvers' steps cost about the same, so each gives way once it is far past its usual count.
    step = 1e5 + 0.3 * problem.design.work + 3 * problem.n_constraints
    return [_ipm_stage(problem) if name == "ipm" else Stage(name, step, PATIENCE * step) for name in names]


def _order_for_family(problem: Problem) -> list[str]:
    loss = problem.loss
    is_ridge = problem.regulariser.is_ridge
    thin = is_sparse(problem.design.common) and problem.design.all_common
    mostly_pairs = 4 * problem.n_constraints > problem.design.work  # so that a method with few passes wins
    if loss.coordinate_step is None:
        return (["cd", "lbfgs"] if thin or mostly_pairs else ["lbfgs"]) if loss.smooth else ["admm"]
    if not loss.smooth:
        return ["dcd", "admm", "ipm"] if thin else ["admm", "ipm"]
    # Under the squared hinge few pairs settle, so with many an instance a sweep costs far more than a gradient.
    if thin:
        sweeps_are_dear = mostly_pairs and not is_ridge
        return ["cd" if type(problem.penalty) is L1 else "lbfgs", "dcd"] if sweeps_are_dear else ["dcd", "admm"]
    sweeps_are_cheap = is_ridge and problem.n_constraints < 30 * problem.design.n_instances
    return ["admm", "lbfgs"] if sweeps_are_cheap else ["lbfgs", "admm"]


def _ipm_stage(problem: Problem) -> Stage:
    n = problem.design.n_instances
    size = problem.n_weights
    step = 0.03 * n * size**2 + 0.015 * size**3 + 200 * problem.n_constraints + 2e6
    # Its count of steps grows with the rows, so on many rows it is no quick way out of a slow finish.
    return Stage("ipm", step, 25 * max(1, np.sqrt(n / 300)) * step)


def _newton_stage(problem: Problem) -> Stage:
    """For the hinge. Its cost is infinite where the Hessian is too large to factorise."""
    at_margin = min(problem.n_constraints, problem.n_weights + 0.05 * problem.n_constraints)
    step = factorising_work(problem.design, at_margin) + 20 * problem.n_constraints + problem.design.work + 5e5
    # Few rows are nearly separable, and the pairs at their margin then take longer to find.
    steps = 70 if problem.design.n_instances < 20 * problem.design.widths.max() else 30
    return Stage("newton", step, np.inf if obstacle(SOLVERS["newton"], problem) else steps * step)


def _share_in_typical_columns(X: Matrix) -> float:
    """Roughly the share of ‖x‖² that slows admm. Its ridge solve takes a few huge or shifted columns in its stride."""
    if is_sparse(X):
        return 1.0
    sample = X[:: 1 + len(X) // 200]
    variances = sample.var(axis=0)
    if not variances.any():
        return 1.0
    typical = len(variances) * np.median(variances[variances > 0])
    return min(1.0, 10 * typical / squared_row_norms(sample).mean())


def _plan_for_equation_3(problem: Problem, decomposed: bool) -> list[Stage]:
    design = problem.design
    width = problem.pairs.n_outputs
    X = design.common
    shared = design.all_common
    n = design.n_instances
    rank = min(X.shape)
    sweep = 5e4 + 2.0 * problem.n_constraints + 300 * n + 5 * n * width
    hardness = 1 + (stiffness(problem) if shared else 100)

    # With far more rows than features, a first-order method comes near quickly, and then creeps.
    creeping = max(1, n / (30 * design.widths.max())) ** 0.4
    stages = []
    if not obstacle(SOLVERS["admm"], problem):
        step = (
            sweep
            + 0.06 * n * rank * (width + 4)
            + (0 if shared else n * (problem.n_weights - X.shape[1] * (width - 1)))
        )
        setup = 0 if decomposed else 0.2 * rank**3 + 0.1 * X.size * rank
        iterations = 35 * (1 + (hardness - 1) * (_share_in_typical_columns(X) if shared else 1)) ** 0.35
        stages.append(Stage("admm", step, setup + step * creeping * min(iterations, 2000)))
    if not obstacle(SOLVERS["dcd"], problem):
        step = sweep + 0.4 * X.size * (width + 16)
        # Dense features tend to be correlated, which coordinate descent pays for and a ridge solve does not.
        passes = 15 + 5 * hardness**0.55 if is_sparse(X) else 45 + 3.6 * hardness**0.8
        stages.append(Stage("dcd", step, step * creeping * passes))
    stages.sort(key=lambda stage: stage.total_cost)
    if stages and stages[0].solver == "admm":
        del stages[1:]  # where admm is slow, dcd is slower
    newton = _newton_stage(problem)
    last = [] if obstacle(SOLVERS["ipm"], problem) else [_ipm_stage(problem)]
    if newton.total_cost < (last[0].total_cost if last else np.inf):
        # It nearly always finishes, so a solver goes before it only if that promises to be faster.
        stages = [
            stage for place, stage in enumerate(stages) if (5 if place else 1) * stage.total_cost < newton.total_cost
        ] + [newton]
    return stages + last


def plan_for(task: Task) -> list[Stage]:
    """`plan`, given what the task remembers from earlier values of lam."""
    return plan(task.problem, decomposed="ridge" in task.memory)


def prefers_stream(problem: Problem) -> bool:
    """Whether to begin with no stored multipliers: because they are too many, or because that is faster.

    Under a smooth loss few pairs ever settle, so dcd and admm visit them one by one, where `stream` takes them in
    vector registers. Under the squared hinge it needs many steps on nearly separable data, such as 0/1 words.
    """
    design = problem.design
    if problem.is_large:
        return True
    is_compiled = type(problem.loss) in (SquaredHinge, Logistic) and isinstance(problem.pairs, GradedPairs)
    if not (is_compiled and problem.regulariser.is_ridge and design.all_common):
        return False
    if problem.n_constraints * design.widths.max() <= TINY or design.outsized_column():
        return False
    if type(problem.loss) is Logistic:
        return True
    if is_sparse(design.common):
        return bool(squared_row_norms(design.common).mean() < 4)
    return problem.n_constraints >= 30 * problem.n_instances or problem.n_instances > 20 * design.widths.max()


def streamed_stages(problem: Problem) -> list[Stage]:
    """`stream`, and should it stall, solvers that store the multipliers where those fit. Costs are in its passes."""
    if isinstance(problem, PartitionedProblem):
        fits = (
            problem.is_thin and problem.stored_bytes < LARGEST_FALLBACK and not obstacle(SOLVERS["spread-dcd"], problem)
        )
        return [Stage("stream", 1), Stage("spread-dcd", 1, PATIENCE / 7)][: 1 + fits]
    fits = problem.stored_bytes < LARGEST_FALLBACK and problem.n_constraints <= MAX_MULTIPLIERS
    return [Stage("stream", 1), Stage("auto", 1, PATIENCE / 2)][: 1 + fits]


def iterations_left(checks: Sequence[Check], tol: float) -> float:
    """Extrapolate the gap's fall over the later half of one solver's checks."""
    last = checks[-1]
    earlier = [check for check in checks if 2 * check.n_iter <= last.n_iter + checks[0].n_iter and check is not last]
    if not earlier or not earlier[-1].gap > last.gap:
        return np.inf
    rate = np.log(earlier[-1].gap / last.gap) / (last.n_iter - earlier[-1].n_iter)
    return float(np.log(last.gap / tol) / rate)


def stalled(n_iter: int, left: float, stage: Stage, following: Stage) -> bool:
    """Whether half the next solver's cost is spent already, and finishing would cost more than all of it."""
    spent = n_iter * stage.step_cost
    return n_iter >= 40 and 2 * spent > following.total_cost and left * stage.step_cost > following.total_cost
