"""A preconditioner from the features' first two moments, which pieces of the data can add up."""

from functools import partial

import numpy as np

from prompt_opt.common.compiling import compiled
from prompt_opt.common.partitions import Partitions
from prompt_opt.objective import Problem
from prompt_opt.objective.row_blocks import RowBlock

LARGEST_GRAM = 2000


@compiled
def _solve_about_mean(
    spread: np.ndarray, mean: np.ndarray, rho: np.ndarray, sigma: float, G: np.ndarray, out: np.ndarray
) -> None:
    """(σI + ρₖ·(diag(spread) + mean·meanᵀ))⁻¹ gₖ by Sherman–Morrison, whose subtraction needs double precision."""
    along = np.zeros(len(rho))
    length = np.zeros(len(rho))
    for j in range(len(G)):
        for k in range(len(rho)):
            share = mean[j] / (sigma + rho[k] * spread[j])
            along[k] += share * G[j, k]
            length[k] += share * mean[j]
    for k in range(len(rho)):
        along[k] *= rho[k] / (1 + rho[k] * length[k])
    for j in range(len(G)):
        for k in range(len(rho)):
            out[j, k] = (G[j, k] - mean[j] * along[k]) / (sigma + rho[k] * spread[j])


class Moments:
    """Roughly inverts σI + ρₖXᵀX for each output k.

    It has all of XᵀX where that costs no more than some passes, and otherwise its diagonal and the features' mean.
    """

    def __init__(self, problem: Problem, pieces: Partitions[RowBlock]) -> None:
        n = problem.n_instances
        d = int(problem.design.widths[0])
        outputs = problem.pairs.n_outputs
        in_a_row = pieces.total(lambda piece: piece.X.size) / n
        whole = 0 < d <= LARGEST_GRAM and d * d <= 50 * n * in_a_row and d <= 10 * in_a_row + 3000 / outputs
        found = pieces.total(partial(RowBlock.moments, height=d, whole=whole))
        self.axes: np.ndarray | None = None
        if whole:
            eigenvalues, self.axes = np.linalg.eigh(found[1:])
            self.spread = np.maximum(eigenvalues, 0)
            self.mean = np.zeros(d)
        else:
            self.mean = found[0] / np.sqrt(n)
            self.spread = np.maximum(found[1] - self.mean**2, 0)
        self.mean_squared_norm = float(np.mean(self.spread + self.mean**2)) or 1.0

    def solve(self, G: np.ndarray, rho: np.ndarray, sigma: float) -> np.ndarray:
        # What all outputs have in common changes no margin, so only σ acts on it.
        common = G.mean(axis=1, keepdims=True)
        step = G - common
        if self.axes is None:
            _solve_about_mean(self.spread, self.mean, rho, sigma, step, step)
        else:
            step[:] = self.axes @ (self.axes.T @ step / (sigma + self.spread[:, None] * rho))
        step += common / sigma - step.mean(axis=1, keepdims=True)
        return step
