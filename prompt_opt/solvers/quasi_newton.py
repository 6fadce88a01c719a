"""The parts of L-BFGS that know nothing of our problem: its memory of steps, and a line search on slopes."""

from collections.abc import Callable

import numpy as np

from prompt_opt.common.compiling import compiled


@compiled
def _one_loop(
    order: np.ndarray, left: np.ndarray, right: np.ndarray, inverses: np.ndarray, shares: np.ndarray, q: np.ndarray
) -> None:
    """For each stored step in order: q += (its share − left·q/curvature) · right. The share is replaced."""
    for j in order:
        a, b, along = left[j], right[j], q.dtype.type(0)
        for e in range(len(q)):
            along += a[e] * q[e]
        factor = q.dtype.type(shares[j] - inverses[j] * along)
        shares[j] = inverses[j] * along
        for e in range(len(q)):
            q[e] += factor * b[e]


class Secants:
    """The last `count` steps, with their changes of gradient."""

    def __init__(self, count: int, size: int, dtype: np.dtype) -> None:
        self.steps, self.changes = np.empty((2, count, size), dtype)
        self.inverses, self.added = np.empty(count), 0

    def add(self, step: np.ndarray, change: np.ndarray) -> None:
        if (curvature := float(np.vdot(step, change))) > 0:
            place, self.added = self.added % len(self.steps), self.added + 1
            self.steps[place], self.changes[place], self.inverses[place] = step.ravel(), change.ravel(), 1 / curvature

    def forget(self) -> None:
        self.added = 0

    def direction(self, gradient: np.ndarray, precondition: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The two-loop recursion, round a preconditioner that is scaled to fit the last step."""
        count, dtype = len(self.steps), self.steps.dtype
        order, shares = np.arange(max(0, self.added - count), self.added) % count, np.zeros(count)
        q = np.negative(gradient, dtype=dtype, order="C")
        _one_loop(order[::-1].copy(), self.steps, self.changes, self.inverses, shares, q.ravel())
        q = np.ascontiguousarray(precondition(q), dtype)
        if self.added:
            change = self.changes[order[-1]].reshape(q.shape)
            q /= self.inverses[order[-1]] * np.vdot(change, precondition(change))
        _one_loop(order, self.changes, self.steps, self.inverses, shares, q.ravel())
        return q


def flat_length(slope_at: Callable[[float], float], first_slope: float) -> float:
    """A length at which the slope of a convex function has flattened. It is the last that was tried."""
    length, low, high = 1.0, (0.0, first_slope), None
    for _ in range(30):
        tried, slope = length, slope_at(length)
        if 0.9 * first_slope <= slope <= -0.5 * first_slope:
            break
        low, high = ((length, slope), high) if slope < 0 else (low, (length, slope))
        if high is None:
            length *= 3
        else:
            length = low[0] + (high[0] - low[0]) * min(0.9, max(0.1, low[1] / (low[1] - high[1])))
    return tried
