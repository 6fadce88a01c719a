"""What passes between `solve` and a solver.

A solver is a generator: it takes a `Task`, and yields an `Iterate` after each step. It never judges its
own accuracy; `solve` certifies iterates and stops asking for more.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from prompt_opt.common.partitions import Partitions
from prompt_opt.common.workers import Workers
from prompt_opt.objective import Problem
from prompt_opt.objective.bases import Basis
from prompt_opt.objective.certificate import UnstoredDuals
from prompt_opt.objective.curvature import Curvature, Preconditioner
from prompt_opt.objective.design import Ridge
from prompt_opt.objective.row_blocks import RowBlock
from prompt_opt.solvers.watch import Watch


@dataclass
class Memory:
    """What solvers keep from one lam to the next along a path, since the features stay the same."""

    ridge: Ridge | None = None  # admm's decomposition
    admm_penalty: tuple[float, np.ndarray] | None = None  # its last lam, and each output's ρ there
    preconditioner: Preconditioner | None = None  # lbfgs's
    basis: Basis | None = None  # in which stream works, with the copies of the features that each thread keeps
    batches: list[dict[Any, Any]] = field(default_factory=list)
    feature_curvature: Curvature | None = None  # stream's preconditioner where it has no basis
    programs: dict[str, Any] = field(default_factory=dict)  # cvxpy's, in which lam is a parameter


@dataclass
class Task:
    """A problem, the point to start from, and the settings of one solve."""

    problem: Problem
    weights: np.ndarray | None  # as the design arranges them; None for a cold start
    # α / (lam·C), which a solver may overwrite, or empty if it stores none. Its type is the working precision.
    scaled_dual: np.ndarray
    tol: float
    max_iter: int | None
    workers: Workers
    rng: np.random.Generator
    memory: Memory
    expected_iterations: dict[str, int] = field(default_factory=dict)  # by solver, from the last lam
    watch: Watch = field(default_factory=Watch)

    def row_blocks(self, work: float = 0) -> Partitions[RowBlock]:
        """The problem's instances in pieces, each viewing its own part of `scaled_dual`."""
        return self.problem.row_blocks(self.scaled_dual, self.workers, work)


class Iterate(NamedTuple):
    """A point to certify at once. The weights are computed only if they are asked for."""

    n_iter: int
    weights: Callable[[], Any]  # as the design arranges them, or `SparseWeights`
    scaled_dual: np.ndarray | UnstoredDuals | None  # None leaves it to the driver to derive them from the weights
    passes: float | None = None  # over the data so far, if that does not follow from `Solver.passes`

    @property
    def wants_certifying(self) -> bool:
        return True


class CheapIterate(Iterate):
    """A point after a step that cost no more than a certificate, so that it is certified only now and then."""

    @property
    def wants_certifying(self) -> bool:
        return False


@dataclass(frozen=True)
class Solver(ABC):
    """An algorithm, with its settings as fields. Pass an instance to `solve` to change them.

    Attributes
    ----------
    name : str
        What `Solution.solver` calls it.

    Examples
    --------
    >>> from prompt_opt import Problem, solve
    >>> from prompt_opt.solvers import DCD
    >>> solve(Problem.from_data([[1.0], [-1.0]], [[1], [0]]), DCD(sweeps=2)).solver
    'dcd'
    """

    stores_multipliers: ClassVar[bool] = True  # if not, it yields `UnstoredDuals` ones
    between_checks: ClassVar[int] = 3  # the fewest iterations between certificates that it does not ask for

    @property
    def passes(self) -> float:
        """Passes over the data in an iteration, where a pass is one product with X and one with Xᵀ."""
        return 1.0

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def obstacle(self, problem: Problem) -> str | None:
        """Why this solver cannot take the problem, in words that follow its name; or None if it can."""
        return None

    @abstractmethod
    def __call__(self, task: Task) -> Iterator[Iterate]:
        """Yield a point after each step."""
