"""The duality gap, which judges every solver alike."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from prompt_opt.objective.program import Program
from prompt_opt.objective.shards import Shard, Shards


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
