"""A researcher's own solver: a plain generator of w, or of w and α."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias, cast

import numpy as np

from prompt_opt.common.types import ArrayLike
from prompt_opt.solvers.protocol import CheapIterate, Iterate, Solver, Task

PlainSolver: TypeAlias = Callable[..., Iterable[ArrayLike | tuple[ArrayLike, ArrayLike]]]


@dataclass(frozen=True)
class Plain(Solver):
    """Runs `steps(problem)`, which yields stacked weights, alone or with one multiplier for each row of A.

    If it has a parameter `start`, that gets the stacked weights to begin from: zeros, the caller's, or along a
    path those of the last lam. A parameter `rng` gets a seeded NumPy generator. An attribute `passes` says how much of
    the data an iteration reads, if that is not all of it once.
    """

    steps: PlainSolver
    max_iter: int = 100_000

    @property
    def name(self) -> str:
        return getattr(getattr(self.steps, "func", self.steps), "__name__", type(self.steps).__name__)

    @property
    def passes(self) -> float:
        return getattr(self.steps, "passes", getattr(getattr(self.steps, "func", None), "passes", 1.0))

    def __call__(self, task: Task) -> Iterator[Iterate]:
        design = task.problem.design
        problem = task.problem
        start = np.zeros(problem.n_weights) if task.weights is None else design.stack(task.weights).copy()
        wanted = inspect.signature(self.steps).parameters
        options = {name: value for name, value in {"start": start, "rng": task.rng}.items() if name in wanted}
        for n_iter, point in enumerate(islice(self.steps(problem, **options), task.max_iter or self.max_iter), 1):
            is_pair = isinstance(point, tuple | list) and len(point) == 2 and np.ndim(point[0]) == 1
            w, alpha = cast(tuple, point) if is_pair else (point, None)
            weights = design.arrange(problem.check_weights(w))
            yield CheapIterate(n_iter, weights.copy, None if alpha is None else problem.scaled_dual_of(alpha))
