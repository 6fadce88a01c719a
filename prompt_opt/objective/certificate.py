"""The duality gap, which judges every solver alike."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from prompt_opt.common.partitions import Partitions
from prompt_opt.objective.pieces import Piece, Sums
from prompt_opt.objective.program import Program
from prompt_opt.objective.shards import Shard, Shards

MOST_MULTIPLIERS = 1_000_000_000  # that are made on demand


class Bound(NamedTuple):
    """D(scale·α), where `scale` ≤ 1 brings α into the domain of the penalty's conjugate."""

    value: float
    scale: float


def dual_bound(problem: Program, shards: Shards) -> Bound:
    """D(α) = −lam · Σ C·ℓ*(−α/(lam·C)) − Ω*(Aᵀα) for the shards' multipliers, clipped and scaled to be feasible."""
    pull = shards.total(Shard.adjoint)
    if not np.isfinite(pull).all():
        return Bound(-np.inf, 1.0)
    scale = problem.regulariser.dual_scale(pull)
    loss_part = shards.total(lambda shard: shard.dual_loss_sum(scale))
    value = float(loss_part - problem.regulariser.conjugate(pull if scale == 1 else scale * pull))
    return Bound(-np.inf if np.isnan(value) else value, scale)


@dataclass(frozen=True, eq=False)
class Unstored(ABC):
    """Multipliers that are no array in this process."""

    problem: Program

    def __len__(self) -> int:
        return self.problem.n_constraints

    @abstractmethod
    def bracket(self, weights: np.ndarray, pieces: Partitions[Piece], offered: np.ndarray) -> tuple[float, Bound]:
        """P at `weights`, which are the `offered` ones in double precision, and D at these multipliers."""


@dataclass(frozen=True, eq=False)
class Held(Unstored):
    """Multipliers that stay with their shards, on other machines. It is for ½‖w‖², whose dual needs no scaling."""

    shards: Partitions[Shard]

    def bracket(self, weights: np.ndarray, pieces: Partitions[Piece], offered: np.ndarray) -> tuple[float, Bound]:
        def sums(shard: Shard) -> Sums:
            # One task reads one copy, so both parts of D are of the same multipliers even if a worker dies.
            shard = replace(shard, fill=shard.fill.copy())
            return Sums(shard.loss_sum(weights), shard.dual_loss_sum(), 0.0, np.zeros(0), shard.adjoint())

        found, regulariser = self.shards.total(sums), self.problem.regulariser
        value = float(found.dual - regulariser.conjugate(found.pull))
        return regulariser.value(weights) + found.loss, Bound(-np.inf if np.isnan(value) else value, 1.0)


@dataclass(frozen=True, eq=False)
class Implied(Unstored):
    """The fill that some weights imply, as `objective.implied` defines it. As an array, it is made on demand."""

    weights: np.ndarray
    width: float

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        if len(self) > MOST_MULTIPLIERS:
            raise ValueError(
                f"The {len(self):,} multipliers are past the limit of {MOST_MULTIPLIERS:,} for an array. The solver "
                "stored none, and `lower_bound` covers them all."
            )
        fill, end = np.empty(len(self), dtype), 0
        for piece in self.problem.pieces().parts:
            for part in piece.fills(self.weights.astype(np.float64), self.problem.loss, self.width):
                fill[end : (end := end + len(part))] = part
        return fill

    def bracket(self, weights: np.ndarray, pieces: Partitions[Piece], offered: np.ndarray) -> tuple[float, Bound]:
        lam, regulariser, same = self.problem.lam, self.problem.regulariser, offered is self.weights
        visit = partial(Piece.sums, loss=self.problem.loss, width=self.width)
        own = weights if same else self.weights.astype(np.float64)
        sums = pieces.total(partial(visit, weights=own))
        loss = sums.loss if same else pieces.total(partial(visit, weights=weights, pull=False)).loss
        objective, pull = regulariser.value(weights) + lam * loss, sums.scaled_pull(lam)
        if not np.isfinite(pull.sum()):
            return objective, Bound(-np.inf, 1.0)
        if (scale := regulariser.dual_scale(pull)) != 1:
            sums, pull = pieces.total(partial(visit, weights=own, scale=scale, pull=False)), scale * pull
        value = float(lam * sums.dual - regulariser.conjugate(pull))
        return objective, Bound(-np.inf if np.isnan(value) else value, scale)


def relative_gap(objective: float, lower_bound: float) -> float:
    """(P − D)/P. It is 0 for a problem with no rows, where both are 0."""
    if lower_bound >= objective:
        return 0.0
    return (objective - lower_bound) / objective if 0 < objective < np.inf else np.inf


def certify(problem: Program, w: ArrayLike, alpha: ArrayLike) -> tuple[float, float, float]:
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
    objective, bound = problem.objective(w), dual_bound(problem, problem.shards(problem.fill_of(alpha)))
    return objective, bound.value, relative_gap(objective, bound.value)
