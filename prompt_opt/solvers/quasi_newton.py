"""The one L-BFGS loop. It knows nothing of our problem, and needs only slopes, not values."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from prompt_opt.common.compiling import compiled


@compiled
def _one_loop(
    order: np.ndarray, left: np.ndarray, right: np.ndarray, inverses: np.ndarray, shares: np.ndarray, q: np.ndarray
) -> None:
    """For each stored step in order: q += (its share − left·q/curvature) · right. The share is replaced."""
    for j in order:
        a = left[j]
        b = right[j]
        along = q.dtype.type(0)
        for e in range(len(q)):
            along += a[e] * q[e]
        factor = q.dtype.type(shares[j] - inverses[j] * along)
        shares[j] = inverses[j] * along
        for e in range(len(q)):
            q[e] += factor * b[e]


class LBFGSMemory:
    """The last `count` steps, with their changes of gradient."""

    def __init__(self, count: int, size: int, dtype: np.dtype) -> None:
        self.steps, self.changes = np.empty((2, count, size), dtype)
        self.inverses = np.empty(count)
        self.added = 0

    def add(self, step: np.ndarray, change: np.ndarray) -> None:
        if (curvature := float(np.vdot(step, change))) > 0:
            place = self.added % len(self.steps)
            self.added = self.added + 1
            self.steps[place] = step.ravel()
            self.changes[place] = change.ravel()
            self.inverses[place] = 1 / curvature

    def forget(self) -> None:
        self.added = 0

    def direction(self, gradient: np.ndarray, precondition: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The two-loop recursion, round a preconditioner that is scaled to fit the last step."""
        count = len(self.steps)
        dtype = self.steps.dtype
        order = np.arange(max(0, self.added - count), self.added) % count
        shares = np.zeros(count)
        q = np.negative(gradient, dtype=dtype, order="C")
        _one_loop(order[::-1].copy(), self.steps, self.changes, self.inverses, shares, q.ravel())
        q = np.ascontiguousarray(precondition(q), dtype)
        if self.added:
            change = self.changes[order[-1]].reshape(q.shape)
            q /= self.inverses[order[-1]] * np.vdot(change, precondition(change))
        _one_loop(order, self.changes, self.steps, self.inverses, shares, q.ravel())
        return q


def line_search(
    slope_at: Callable[[float], float], first_slope: float, flat: tuple[float, float] = (0.9, 0.5)
) -> float:
    """A length at which the slope of a convex function has flattened. It is the last that was tried.

    `flat` has the steepest slopes that will do, downhill and uphill, as shares of the first.
    """
    length = 1.0
    low = (0.0, first_slope)
    high = None
    for _ in range(30):
        tried = length
        slope = slope_at(length)
        if flat[0] * first_slope <= slope <= -flat[1] * first_slope:
            break
        low, high = ((length, slope), high) if slope < 0 else (low, (length, slope))
        if high is None:
            length *= 3
        else:
            length = low[0] + (high[0] - low[0]) * min(0.9, max(0.1, low[1] / (low[1] - high[1])))
    return tried


class SmoothFunction(Protocol):
    """A convex function, held at a current point that the loop moves."""

    @property
    def gradient(self) -> np.ndarray:
        """At the current point. The array must stay as it is when the point moves."""

    @property
    def dtype(self) -> np.dtype:
        """The precision in which past steps are kept."""

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        """Roughly the inverse Hessian times a gradient."""

    def line(self, direction: np.ndarray) -> Callable[[float], float]:
        """The function's slope along `direction`, as a function of the step's length."""

    def accept(self, length: float) -> None:
        """Move to the length that was tried last."""


def lbfgs_steps(function: SmoothFunction, memory: int) -> Iterator[float]:
    """Take steps for ever, and yield what each gained to first order: 0 if rounding leaves no way down.

    The caller may change the function a little between steps.
    """
    history = LBFGSMemory(memory, function.gradient.size, function.dtype)
    while True:
        if history.steps.dtype != function.dtype:
            history = LBFGSMemory(memory, function.gradient.size, function.dtype)
        yield _step(function, history)


def _step(function: SmoothFunction, history: LBFGSMemory) -> float:
    gradient = function.gradient
    direction = history.direction(gradient, function.precondition)
    first_slope = float(np.vdot(gradient, direction))
    if not first_slope < 0:
        history.forget()
        return 0.0
    length = line_search(function.line(direction), first_slope)
    function.accept(length)
    direction *= length
    history.add(direction, function.gradient - gradient)
    return -first_slope * length
