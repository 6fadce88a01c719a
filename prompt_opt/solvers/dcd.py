"""Dual coordinate descent on max Σα − ½‖Aᵀα‖², 0 ≤ α ≤ lam·C, an instance at a time.

Each pass works on P(w) + (κ/2)‖w − centre‖², whose weights are (Aᵀα + κ·centre)/(1 + κ), and the centre
then moves to the new weights. That lengthens the dual steps by 1 + κ. κ decays to 0, which leaves plain
coordinate descent and its guarantee. The weights offered are a running average, as the last ones are noisy.

Any other penalty acts on a copy of the weights between passes, and κ then stays to tie the two together.

A pass runs on one thread, as each instance needs the last one's step. Threads that share the weights fight
over cache lines and lose updates, and threads with their own copies need several times the passes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from prompt_opt.common.compiling import compiled
from prompt_opt.common.matrices import is_sparse, padded
from prompt_opt.common.types import Matrix
from prompt_opt.objective import Problem, RowBlock
from prompt_opt.solvers.protocol import CheapIterate, Iterate, Solver, Task
from prompt_opt.solvers.splitting import PenaltySplit
from prompt_opt.solvers.sweeps import SparseRows, dcd_pass, scratch_for

MAX_ITER = 3000
SWEEPS = 4


def stiffness(problem: Problem) -> float:
    """lam · the dearest output's cost an instance · mean ‖x‖² / 2, with which the count of passes grows."""
    X = problem.design.common
    pairs = problem.pairs
    values = X.data if is_sparse(X) else X
    return float(problem.lam * pairs.label_costs.max() * np.vdot(values, values) / (2 * X.shape[0]))


def first_kappa(stiff: float) -> tuple[float, float]:
    """κ, and the factor by which it decays each pass."""
    kappa = min(0.45 * stiff**0.85, 3000)
    return kappa, 1 - min(0.45 / np.sqrt(kappa + 1), 0.15)


def recency_at(n_iter: int) -> float:
    """The share of the newest weights in the running average."""
    return min(1.0, max(2 / n_iter, min(0.33, 12 / n_iter)))


def sparse_rows(X: Matrix, dtype: np.dtype) -> SparseRows:
    X = sparse.csr_matrix(X)
    # A row of zeros has outputs of 0 whatever its multipliers, so any small norm sends them to their caps.
    squared_norms = np.maximum(np.asarray(X.power(2).sum(axis=1)).ravel(), 1e-100)
    return SparseRows(X.indptr.astype(np.int64), X.indices.astype(np.uint32), X.data.astype(dtype), squared_norms)


@compiled
def _move_centre(
    W: np.ndarray, centre: np.ndarray, average: np.ndarray, kappa: float, new_kappa: float, recency: float
) -> None:
    for j in range(len(W)):
        weight = W[j]
        average[j] += recency * (weight - average[j])
        W[j] += kappa / (1.0 + new_kappa) * (weight - centre[j])
        centre[j] = weight


class _Passes:
    """The weights W, padded to whole vector registers, and passes over the instances that change them."""

    def __init__(self, task: Task, sweeps: int) -> None:
        problem = task.problem
        dtype = task.scaled_dual.dtype
        X = problem.design.common
        width = problem.pairs.n_outputs
        self.rows = sparse_rows(X, dtype)
        self.W = np.zeros((X.shape[1], padded(width, 32 if width > 16 else 8)), dtype)
        self.task = task
        self.settings = (scratch_for(problem.pairs), sweeps, problem.loss.coordinate_step)
        self.spans = task.workers.spans(X.shape[0], problem.design.work + 4 * problem.n_constraints)

    def run(self, curvature: float) -> None:
        """One pass, in which W moves by Aᵀ·Δα / curvature."""
        problem = self.task.problem
        task = self.task
        order = task.rng.permutation(problem.design.n_instances)
        for span in self.spans:
            dcd_pass(
                problem.pairs.arrays,
                self.rows,
                order[span],
                problem.lam,
                1 / curvature,
                task.scaled_dual,
                self.W,
                *self.settings,
            )


def _under_ridge(task: Task, passes: _Passes, iterations: range) -> Iterator[Iterate]:
    W = passes.W
    width = task.problem.pairs.n_outputs
    workers = task.workers
    kappa, decay = first_kappa(stiffness(task.problem))
    centre = np.zeros_like(W)
    if task.weights is not None:
        centre[:, :width] = task.weights
        W[:, :width] = (task.row_blocks().total(RowBlock.adjoint) + kappa * centre[:, :width]) / (1 + kappa)
    average = W.copy()

    def move_centre(recency: float, rows: slice) -> None:
        _move_centre(W[rows].ravel(), centre[rows].ravel(), average[rows].ravel(), kappa, kappa * decay, recency)

    for n_iter in iterations:
        passes.run(1 + kappa)
        list(workers.map(partial(move_centre, recency_at(n_iter)), workers.spans(len(W), W.size)))
        kappa *= decay
        yield CheapIterate(n_iter, lambda: average[:, :width].astype(np.float64), task.scaled_dual)


def _under_any_penalty(task: Task, passes: _Passes, iterations: range) -> Iterator[Iterate]:
    W = passes.W[:, : task.problem.pairs.n_outputs]
    split = PenaltySplit(task, 0.15 * stiffness(task.problem) ** 0.85 + 1e-12)
    rebalance_at = 8.0
    for n_iter in iterations:
        if n_iter % 100 == 1:  # also clears the rounding that single precision gathers
            adjoint = task.row_blocks().total(RowBlock.adjoint)
        centre = split.centre
        W[:] = centre + adjoint / split.sigma
        passes.run(split.sigma)
        adjoint = split.sigma * (W - centre)
        split.update(W, 1.3)
        if n_iter >= rebalance_at:
            split.rebalance()
            rebalance_at += 8 + rebalance_at / 20
        yield CheapIterate(n_iter, split.weights.copy, task.scaled_dual)


@dataclass(frozen=True)
class DCD(Solver):
    """Dual coordinate descent, for sparse features with many labels.

    Parameters
    ----------
    max_iter : int
        Passes over the instances, where `solve` sets no limit.
    sweeps : int
        Sweeps over an instance's unsettled pairs in each pass. The squared hinge, whose pairs never quite
        settle, takes half as many.

    Examples
    --------
    >>> from prompt_opt import Problem, solve
    >>> problem = Problem.from_data([[1.0], [-1.0]], [[1], [0]])
    >>> solve(problem, DCD(sweeps=2)).converged
    True
    """

    max_iter: int = MAX_ITER
    sweeps: int = SWEEPS

    def obstacle(self, problem: Problem) -> str | None:
        if not problem.design.all_common:
            return "needs features that all labels share"
        return "needs the hinge or the squared hinge" if problem.loss.coordinate_step is None else None

    def __call__(self, task: Task) -> Iterator[Iterate]:
        sweeps = -(-self.sweeps // 2) if task.problem.loss.smooth else self.sweeps
        passes = _Passes(task, sweeps)
        iterations = range(1, (task.max_iter or self.max_iter) + 1)
        return (_under_ridge if task.problem.regulariser.is_ridge else _under_any_penalty)(task, passes, iterations)


dcd = DCD()
