"""Proximal Newton for a smooth loss under the l1 penalty, with coordinate descent on each label's weights.

The loss's curvature is kept for each instance and output, but not between outputs, so each step is q + 1
weighted lassos. They visit only the weights that are not zero or want to leave it, which on sparse features
are few. A halving search then checks that the true curvature along the step is not far above the model's.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from prompt_opt.common.compiling import compiled
from prompt_opt.objective import L1, Problem
from prompt_opt.objective.loss import in_blocks
from prompt_opt.solvers.protocol import CheapIterate, Iterate, Solver, Task


class SparseColumns(NamedTuple):
    """X in CSC form, with each column's share of |w| and of ½w² in Ω."""

    starts: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    l1: np.ndarray
    l2: np.ndarray


@compiled
def _weighted_lasso(
    X: SparseColumns, gradient: np.ndarray, curvature: np.ndarray, w: np.ndarray, pulled: np.ndarray, epochs: int
) -> None:
    """Lower g·δ + ½ Σ hᵢ(xᵢ·δ)² + Ω(w + δ), moving w by δ and keeping `pulled` at h·Xδ."""
    active = np.empty(len(w), np.int64)
    diagonal = np.empty(len(w))
    count = 0
    for j in range(len(w)):
        if w[j] != 0.0 or abs(gradient[j]) > X.l1[j]:
            along = 1e-12
            for e in range(X.starts[j], X.starts[j + 1]):
                along += X.values[e] ** 2 * curvature[X.rows[e]]
            active[count] = j
            diagonal[count] = along
            count += 1
    first_gain = 0.0
    for _ in range(epochs):
        gain = 0.0
        kept = 0
        for place in range(count):
            j = active[place]
            along = diagonal[place]
            free = along * w[j] - gradient[j]
            for e in range(X.starts[j], X.starts[j + 1]):
                free -= X.values[e] * pulled[X.rows[e]]
            new = np.sign(free) * max(abs(free) - X.l1[j], 0.0) / (along + X.l2[j])
            change = new - w[j]
            w[j] = new
            if change != 0.0:
                gain += along * change**2
                for e in range(X.starts[j], X.starts[j + 1]):
                    pulled[X.rows[e]] += change * X.values[e] * curvature[X.rows[e]]
            active[kept] = j
            diagonal[kept] = along
            kept += new != 0.0 or change != 0.0
        count = kept
        first_gain = first_gain or gain
        if gain <= 0.05 * first_gain:
            break


def _centre(W: np.ndarray, X: SparseColumns) -> None:
    """A shift of one feature's weights for all outputs changes no margin, which the model cannot see: take the best."""
    crowded = np.flatnonzero((X.l1 == 1) & (2 * np.count_nonzero(W, axis=1) > W.shape[1]))
    W[crowded] -= np.quantile(W[crowded], 0.5, axis=1, method="lower", keepdims=True) if len(crowded) else 0
    W[X.l1 == 0] -= W[X.l1 == 0].mean(axis=1, keepdims=True)


@dataclass(frozen=True)
class CD(Solver):
    """Primal coordinate descent, for a smooth loss with the l1 penalty on sparse features. It runs on one thread.

    Parameters
    ----------
    max_iter : int
        Newton steps, where `solve` sets no limit.
    epochs : int
        The most passes over a label's active weights in one step.

    Examples
    --------
    >>> from prompt_opt import Problem, solve
    >>> solve(Problem.from_data([[1.0], [-1.0]], [[1], [0]], 5, loss="logistic", penalty="l1"), CD()).converged
    True
    """

    max_iter: int = 5000
    epochs: int = 20

    def obstacle(self, problem: Problem) -> str | None:
        if not problem.design.all_common:
            return "needs features that all labels share"
        return None if problem.loss.smooth and type(problem.penalty) is L1 else "needs a smooth loss and the l1 penalty"

    def __call__(self, task: Task) -> Iterator[Iterate]:
        loss = task.problem.loss
        pairs = task.problem.pairs
        design = task.problem.design
        problem = task.problem
        matrix = sparse.csc_matrix(design.common)
        differentiate = partial(loss.differentiate, pairs, lam=problem.lam, scaled_dual=task.scaled_dual)
        l1 = problem.penalty_ratio * (np.arange(matrix.shape[1]) < matrix.shape[1] - design.fit_intercept)
        X = SparseColumns(
            matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data, 1.0 * l1, 1.0 - l1
        )
        W = design.zeros() if task.weights is None else task.weights
        outputs = design.outputs(W)
        output_duals = differentiate(outputs)
        curvature = np.zeros(outputs.shape[::-1])
        for n_iter in range(1, (task.max_iter or self.max_iter) + 1):
            if n_iter <= 3 or n_iter % 4 == 0:
                # It may only halve at a time, since a pair that has gone flat can come back.
                fresh = pairs.output_duals(in_blocks(loss.curvature, pairs.margins(outputs)), problem.lam, lower_sign=1)
                curvature = np.maximum(np.ascontiguousarray(fresh.T), curvature / 2 + 1e-9 * problem.lam)
            target = W.T.copy()
            pulled = np.zeros_like(curvature)
            for state in zip(
                np.ascontiguousarray(-design.adjoint(output_duals).T), curvature, target, pulled, strict=True
            ):
                _weighted_lasso(X, *state, self.epochs)
            change = np.ascontiguousarray((pulled / curvature).T)
            modelled = np.vdot(pulled.T, change)
            length = 1.0
            before = output_duals
            while (
                np.vdot(before - (output_duals := differentiate(outputs + length * change)), change) > 1.5 * modelled
                and length > 1e-9
            ):
                length /= 2
            W = target.T.copy() if length == 1 else W + length * (target.T - W)
            outputs = outputs + length * change
            _centre(W, X)
            yield CheapIterate(n_iter, W.copy, task.scaled_dual)


cd = CD()
