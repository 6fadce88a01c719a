"""The duality gap, which judges every solver alike."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from prompt_opt.common.partitions import Partitions
from prompt_opt.common.types import ArrayLike
from prompt_opt.common.workers import Workers
from prompt_opt.objective.passes import Sums, implied_duals, one_pass
from prompt_opt.objective.problem import Problem
from prompt_opt.objective.row_blocks import RowBlock

MAX_MULTIPLIERS = 1_000_000_000  # that are made on demand


class Bound(NamedTuple):
    """D(scale·α), where `scale` ≤ 1 brings α into the domain of the penalty's conjugate."""

    value: float
    scale: float


def dual_bound(problem: Problem, blocks: Partitions[RowBlock], adjoint: np.ndarray | None = None) -> Bound:
    """D(α) = −lam · Σ C·ℓ*(−α/(lam·C)) − Ω*(Aᵀα) for the blocks' multipliers, clipped and scaled to be feasible."""
    adjoint = blocks.total(RowBlock.adjoint) if adjoint is None else adjoint
    if not np.isfinite(adjoint).all():
        return Bound(-np.inf, 1.0)
    scale = problem.regulariser.dual_scale(adjoint)
    loss_part = blocks.total(lambda block: block.dual_loss_sum(scale))
    value = float(loss_part - problem.regulariser.conjugate(adjoint if scale == 1 else scale * adjoint))
    return Bound(-np.inf if np.isnan(value) else value, scale)


@dataclass(frozen=True, eq=False)
class UnstoredDuals(ABC):
    """Multipliers that are no array in this process."""

    problem: Problem

    def __len__(self) -> int:
        return self.problem.n_constraints

    def _as_array(self) -> np.ndarray:
        raise ValueError("These multipliers stay on the workers.")

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        if len(self) > MAX_MULTIPLIERS:
            raise ValueError(
                f"The {len(self):,} multipliers are past the limit of {MAX_MULTIPLIERS:,} for an array. The solver "
                "stored none, and `lower_bound` covers them all."
            )
        return np.asarray(self._as_array(), dtype)

    @abstractmethod
    def bracket(self, weights: np.ndarray, workers: Workers) -> tuple[float, Bound]:
        """P at `weights`, and D at these multipliers."""


@dataclass(frozen=True, eq=False)
class RemoteDuals(UnstoredDuals):
    """Multipliers that stay with their blocks, on other machines. It is for ½‖w‖², whose dual needs no scaling."""

    blocks: Partitions[RowBlock]

    def bracket(self, weights: np.ndarray, workers: Workers) -> tuple[float, Bound]:
        def sums(block: RowBlock) -> Sums:
            # One task reads one copy, so both parts of D are of the same multipliers even if a worker dies.
            block = replace(block, scaled_dual=block.scaled_dual.copy())
            return Sums(block.loss_sum(weights), block.dual_loss_sum(), 0.0, block.adjoint(), np.zeros(0), np.zeros(0))

        found = self.blocks.total(sums)
        regulariser = self.problem.regulariser
        value = float(found.dual - regulariser.conjugate(found.adjoint))
        return regulariser.value(weights) + found.loss, Bound(-np.inf if np.isnan(value) else value, 1.0)


@dataclass(frozen=True, eq=False)
class ImplicitDuals(UnstoredDuals):
    """The multipliers that some weights imply, as `objective.implied` defines them. An array is made on demand."""

    weights: np.ndarray | None  # a solver leaves it as None for the weights that it offers
    width: float

    def _as_array(self) -> np.ndarray:
        scaled_dual = np.empty(len(self))
        end = 0
        for block in self.problem.thread_blocks().parts:
            for part in implied_duals(block, np.asarray(self.weights, np.float64), self.width):
                scaled_dual[end : (end := end + len(part))] = part
        return scaled_dual

    def bracket(self, weights: np.ndarray, workers: Workers) -> tuple[float, Bound]:
        blocks = self.problem.thread_blocks(workers)
        lam = self.problem.lam
        regulariser = self.problem.regulariser
        same = weights is self.weights
        visit = partial(one_pass, width=self.width)
        own = weights if same else np.asarray(self.weights, np.float64)
        sums = blocks.total(partial(visit, weights=own))
        loss = sums.loss if same else blocks.total(partial(visit, weights=weights, with_adjoint=False)).loss
        objective = regulariser.value(weights) + lam * loss
        adjoint = sums.scaled_adjoint(lam)
        if not np.isfinite(adjoint.sum()):
            return objective, Bound(-np.inf, 1.0)
        if (scale := regulariser.dual_scale(adjoint)) != 1:
            sums = blocks.total(partial(visit, weights=own, scale=scale, with_adjoint=False))
            adjoint = scale * adjoint
        value = float(lam * sums.dual - regulariser.conjugate(adjoint))
        return objective, Bound(-np.inf if np.isnan(value) else value, scale)


def relative_gap(objective: float, lower_bound: float) -> float:
    """(P − D)/P. It is 0 for a problem with no rows, where both are 0."""
    if lower_bound >= objective:
        return 0.0
    return (objective - lower_bound) / objective if 0 < objective < np.inf else np.inf


def certify(problem: Problem, w: ArrayLike, alpha: ArrayLike) -> tuple[float, float, float]:
    """Bracket the optimum with any weights and any multipliers.

    Parameters
    ----------
    problem : Problem
    w : array-like of shape (n_weights,)
    alpha : array-like of shape (n_constraints,)
        It is clipped, and for a pure norm penalty scaled, until it is feasible.

    Returns
    -------
    objective, lower_bound, gap : float
        P(w), D(α) and (P − D)/P.

    Examples
    --------
    >>> from prompt_opt import Problem
    >>> problem = Problem.from_data([[1.0]], [[1]], fit_intercept=False)
    >>> certify(problem, w=[0.5, -0.5], alpha=[0.5])
    (0.25, 0.25, 0.0)
    """
    objective = problem.objective(w)
    bound = dual_bound(problem, problem.row_blocks(problem.scaled_dual_of(alpha)))
    return objective, bound.value, relative_gap(objective, bound.value)
