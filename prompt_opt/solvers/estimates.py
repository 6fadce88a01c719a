"""Weights near the optimum with no certificate, for a search that only compares them on held-out rows.

Under a smooth loss, the objective is within 1% of its optimum after a third of the steps that the gap needs to close.
The rest go to the stiffest directions of the gradient, which hardly move a score.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from prompt_opt.common.workers import Workers, blas_threads, worker_count
from prompt_opt.objective import Problem
from prompt_opt.solvers.auto import first_choice, is_tiny
from prompt_opt.solvers.descent import Descent
from prompt_opt.solvers.protocol import Memory
from prompt_opt.solvers.quasi_newton import lbfgs_steps
from prompt_opt.solvers.starts import carried_weights
from prompt_opt.solvers.streamed_loss import StreamedLoss

SETTLED = 0.01  # the share of the objective that the last steps together may gain, to first order
LAST_STEPS = 3
MAX_STEPS = 300


def can_estimate(problem: Problem) -> bool:
    """Whether this is a problem for `stream`, and large enough for a rough fit to save any time."""
    if not (problem.n_weights and problem.total_cost) or is_tiny(problem):
        return False
    return problem.loss.smooth and problem.regulariser.is_ridge and first_choice(problem) == "stream"


def estimate_path(
    problem: Problem, lams: Iterable[float], start: np.ndarray | None, memory: Memory, n_jobs: int | None
) -> Iterator[np.ndarray]:
    """Arranged weights in single precision for each lam, each from the last. `memory` is as for `StreamedLoss`."""
    trail: deque[tuple[float, np.ndarray]] = deque(maxlen=2)
    for lam in lams:
        with Workers(worker_count(n_jobs)) as workers, blas_threads(1):
            loss = StreamedLoss(problem.with_lam(lam), workers, memory)
            weights = carried_weights(trail, lam)
            if weights is None:
                weights = loss.first_weights(np.dtype(np.float32)) if start is None else loss.basis.project(start)
            loss.begin_at(weights.astype(np.float32, copy=False))
            descent = Descent(loss, weights.astype(np.float32, copy=False))
            gains: deque[float] = deque([np.inf], maxlen=LAST_STEPS)
            for gain in islice(lbfgs_steps(descent, memory=4), MAX_STEPS):
                gains.append(gain)
                if sum(gains) < SETTLED * (np.vdot(descent.weights, descent.weights) / 2 + loss.value):
                    break
            trail.append((lam, descent.weights))
            weights = loss.basis.lift(descent.weights)
        del loss, descent
        yield weights
