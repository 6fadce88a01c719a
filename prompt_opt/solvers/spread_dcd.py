"""dcd across a cluster, where each worker keeps its blocks' multipliers.

In a round every thread makes a pass over its own blocks, from the same weights. It counts its own changes as many
times as there are threads, which makes their sum safe (CoCoA+, Ma and others, 2015). The weights are then made anew
from all the multipliers, so a block that was lost and begun again costs only rounds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from prompt_opt.common.matrices import padded, squared_column_norms
from prompt_opt.objective import Problem
from prompt_opt.objective.certificate import RemoteDuals
from prompt_opt.objective.row_blocks import RowBlock
from prompt_opt.objective.shared_design import SharedDesign
from prompt_opt.solvers.dcd import SWEEPS, first_kappa, recency_at, sparse_rows
from prompt_opt.solvers.protocol import CheapIterate, Iterate, Solver, Task
from prompt_opt.solvers.sweeps import dcd_pass, scratch_for


def _with_multipliers(lam: float, dtype: np.dtype, block: RowBlock) -> RowBlock:
    design = SharedDesign(block.design.given, block.pairs.n_outputs, block.design.fit_intercept)
    return replace(block, design=design, lam=lam, scaled_dual=np.zeros(len(block.pairs), dtype))


def _sizes(block: RowBlock) -> np.ndarray:
    """Each output's cost, and then Σ‖x‖²."""
    return np.append(
        block.pairs.label_costs * block.design.n_instances, squared_column_norms(block.design.common).sum()
    )


def _round(weights: np.ndarray, curvature: float, seed: int, blocks: Sequence[RowBlock], threads: int) -> np.ndarray:
    """One thread's pass. It returns its blocks' Aᵀα."""
    W = np.zeros((len(weights), padded(weights.shape[1], 8)), weights.dtype)
    rng = np.random.default_rng(seed)
    W[:, : weights.shape[1]] = weights
    for place in rng.permutation(len(blocks)):
        block = blocks[place]
        rows = sparse_rows(block.design.common, W.dtype)
        order = rng.permutation(block.design.n_instances)
        settings = (scratch_for(block.pairs), SWEEPS, block.loss.coordinate_step)
        dcd_pass(block.pairs.arrays, rows, order, block.lam, threads / curvature, block.scaled_dual, W, *settings)
    return sum(map(RowBlock.adjoint, blocks), np.zeros(1)).astype(weights.dtype)


@dataclass(frozen=True)
class SpreadDCD(Solver):
    """What `auto` turns to on a cluster when `stream` stalls on sparse features."""

    max_iter: int = 10_000
    stores_multipliers: ClassVar[bool] = False  # none in this process
    between_checks: ClassVar[int] = 10

    @property
    def name(self) -> str:
        return "spread-dcd"

    def obstacle(self, problem: Problem) -> str | None:
        if problem.is_local:
            return "is for data on a cluster"
        takes = problem.loss.coordinate_step is not None and problem.regulariser.is_ridge
        return None if takes else "needs the hinge or the squared hinge, and the penalty l2"

    def __call__(self, task: Task) -> Iterator[Iterate]:
        n = task.problem.n_instances
        dtype = task.scaled_dual.dtype
        problem = task.problem
        blocks = problem.thread_blocks().map(partial(_with_multipliers, problem.lam, dtype))
        *costs, squares = blocks.total(_sizes)
        kappa, decay = first_kappa(problem.lam * max(costs) * squares / (2 * n * n))
        # The threads' changes overlap, which only a κ that lasts keeps from slowing the rounds many times over.
        threads = blocks.total_by_thread(lambda *_: 1)
        kappa = kappa * np.sqrt(threads / 2)
        decay = decay ** (0.1 / threads)
        centre = problem.design.zeros() if task.weights is None else task.weights
        average = centre
        adjoint = np.zeros_like(centre)
        for n_iter in range(1, (task.max_iter or self.max_iter) + 1):
            weights = ((adjoint + kappa * centre) / (1 + kappa)).astype(dtype)
            adjoint = blocks.total_by_thread(partial(_round, weights, 1 + kappa, int(task.rng.integers(2**31))))
            centre = (adjoint + kappa * centre) / (1 + kappa)
            average = average + recency_at(n_iter) * (centre - average)
            kappa = kappa * decay
            yield CheapIterate(n_iter, average.copy, RemoteDuals(problem, blocks))


spread_dcd = SpreadDCD()
