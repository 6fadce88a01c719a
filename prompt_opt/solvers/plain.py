"""A researcher's own solver: a plain generator of w and α."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from prompt_opt.solvers.protocol import CheapIterate, Iterate, Solver, Task

PlainSolver: TypeAlias = Callable[..., Iterable[tuple[ArrayLike, ArrayLike]]]


@dataclass(frozen=True)
class Plain(Solver):
    """Runs `steps(problem)`, which yields stacked weights and one multiplier for each row of A.

    If it has a parameter `start`, that gets the stacked weights to begin from: zeros, the caller's, or along a
    path those of the last lam.
    """

    steps: PlainSolver
    max_iter: int = 100_000

    @property
    def name(self) -> str:
        return getattr(getattr(self.steps, "func", self.steps), "__name__", type(self.steps).__name__)

    def __call__(self, task: Task) -> Iterator[Iterate]:
        design = task.problem.design
        problem = task.problem
        start = np.zeros(problem.n_weights) if task.weights is None else design.stack(task.weights).copy()
        options = {"start": start} if "start" in inspect.signature(self.steps).parameters else {}
        for n_iter, point in enumerate(islice(self.steps(problem, **options), task.max_iter or self.max_iter), 1):
            if not isinstance(point, tuple | list) or len(point) != 2:
                raise ValueError(f"Solver {self.name!r} must yield pairs (w, alpha), got {type(point).__name__}.")
            weights = design.arrange(problem.check_weights(point[0]))
            yield CheapIterate(n_iter, weights.copy, problem.scaled_dual_of(point[1]))
