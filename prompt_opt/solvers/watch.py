"""Watching a solve from outside: its callback, its time limit and its clock."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from prompt_opt.common.workers import Item
from prompt_opt.solvers.solution import Solution


@dataclass(frozen=True)
class Progress:
    """What a callback is told after each iteration.

    Attributes
    ----------
    solver : str
    n_iter : int
    seconds : float
        The solver's own time so far, without certificates and callbacks.
    objective, lower_bound, gap : float
        The best certificate so far. It is brought up to date only now and then.
    w : ndarray
        This iteration's stacked weights, which are computed only if they are asked for.

    Examples
    --------
    >>> from prompt_opt import Problem, solve
    >>> problem = Problem.from_data([[1.0], [-1.0]], [[1], [0]])
    >>> solve(problem, callback=lambda progress: progress.n_iter == 1).n_iter
    1
    """

    solver: str
    n_iter: int
    seconds: float
    objective: float
    lower_bound: float
    gap: float
    _weights: Callable[[], np.ndarray] = field(repr=False)

    @cached_property
    def w(self) -> np.ndarray:
        return self._weights()


@dataclass
class Watch:
    """The state of one solve's watching."""

    callback: Callable[[Progress], object] | None = None
    time_limit: float | None = None
    keeps_trace: bool = False  # certify every iterate, and record it as it is
    on_interrupt: Callable[[Solution], None] | None = None  # it gets the best point so far after Ctrl-C
    began: float = field(default_factory=time.perf_counter)
    seconds: float = 0.0  # spent inside the solvers
    passes: float = 0.0
    stopped_by: str | None = None  # "callback" or "time_limit"

    def timed(self, start: Callable[[], Iterator[Item]]) -> Iterator[Item]:
        """A solver's iterates, with the time that it takes to make them added to `seconds`."""
        resumed = time.perf_counter()
        for item in start():
            self.seconds += time.perf_counter() - resumed
            yield item
            resumed = time.perf_counter()

    def should_stop(self, progress: Callable[[], Progress]) -> bool:
        """Call the callback, and look at the clock. Under a trace the limit is on the solver's own time."""
        if self.callback is not None and self.callback(progress()):
            self.stopped_by = "callback"
        elif self.time_limit is not None:
            spent = self.seconds if self.keeps_trace else time.perf_counter() - self.began
            self.stopped_by = "time_limit" if spent >= self.time_limit else None
        return self.stopped_by is not None
