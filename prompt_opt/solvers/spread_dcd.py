"""dcd across a cluster, where each worker keeps its shards' multipliers.

In a round every thread makes a pass over its own shards, from the same weights. It counts its own changes as many
times as there are threads, which makes their sum safe (CoCoA+, Ma and others, 2015). The weights are then made anew
from all the multipliers, so a shard that was lost and begun again costs only rounds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from prompt_opt.common.matrices import padded, squared_column_norms
from prompt_opt.objective import Loss, Problem, Shard
from prompt_opt.objective.certificate import RemoteDuals
from prompt_opt.objective.row_blocks import RowBlock
from prompt_opt.objective.shared_design import SharedDesign
from prompt_opt.solvers.dcd import SWEEPS, first_kappa, recency_at, sparse_rows
from prompt_opt.solvers.protocol import CheapIterate, Iterate, Solver, Task
from prompt_opt.solvers.sweeps import dcd_pass, scratch


def _shard(loss: Loss, lam: float, intercept: bool, dtype: np.dtype, piece: RowBlock) -> Shard:
    design = SharedDesign(piece.X, piece.pairs.n_outputs, intercept)
    return Shard(design, piece.pairs, loss, lam, np.zeros(len(piece.pairs), dtype), slice(0, design.n_instances))


def _sizes(shard: Shard) -> np.ndarray:
    """Each output's cost, and then Σ‖x‖²."""
    return np.append(
        shard.pairs.label_costs * shard.design.n_instances, squared_column_norms(shard.design.common).sum()
    )


def _round(weights: np.ndarray, curvature: float, seed: int, shards: Sequence[Shard], threads: int) -> np.ndarray:
    """One thread's pass. It returns its shards' Aᵀα."""
    W = np.zeros((len(weights), padded(weights.shape[1], 8)), weights.dtype)
    rng = np.random.default_rng(seed)
    W[:, : weights.shape[1]] = weights
    for place in rng.permutation(len(shards)):
        shard = shards[place]
        rows = sparse_rows(shard.design.common, W.dtype)
        order = rng.permutation(shard.design.n_instances)
        settings = (scratch(shard.pairs), SWEEPS, shard.loss.coordinate_step)
        dcd_pass(shard.pairs.arrays, rows, order, shard.lam, threads / curvature, shard.scaled_dual, W, *settings)
    return sum(map(Shard.adjoint, shards), np.zeros(1)).astype(weights.dtype)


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
        shards = problem.pieces().map(partial(_shard, problem.loss, problem.lam, problem.design.fit_intercept, dtype))
        *costs, squares = shards.total(_sizes)
        kappa, decay = first_kappa(problem.lam * max(costs) * squares / (2 * n * n))
        # The threads' changes overlap, which only a κ that lasts keeps from slowing the rounds many times over.
        threads = shards.total_by_thread(lambda *_: 1)
        kappa = kappa * np.sqrt(threads / 2)
        decay = decay ** (0.1 / threads)
        centre = problem.design.arrange(np.zeros(problem.n_weights)) if task.weights is None else task.weights
        average = centre
        adjoint = np.zeros_like(centre)
        for n_iter in range(1, (task.max_iter or self.max_iter) + 1):
            weights = ((adjoint + kappa * centre) / (1 + kappa)).astype(dtype)
            adjoint = shards.total_by_thread(partial(_round, weights, 1 + kappa, int(task.rng.integers(2**31))))
            centre = (adjoint + kappa * centre) / (1 + kappa)
            average = average + recency_at(n_iter) * (centre - average)
            kappa = kappa * decay
            yield CheapIterate(n_iter, average.copy, RemoteDuals(problem, shards))


spread_dcd = SpreadDCD()
