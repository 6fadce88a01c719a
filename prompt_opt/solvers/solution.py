"""A solver's result, with its certificate."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from prompt_opt.objective.certificate import UnstoredDuals, relative_gap
from prompt_opt.objective.pairs import Pairs
from prompt_opt.objective.predictor import SparseWeights


class Check(NamedTuple):
    """The certificate at one moment of a solve."""

    solver: str
    n_iter: int
    seconds: float
    objective: float
    lower_bound: float
    passes: float | None = None  # over the data, in a trace

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.lower_bound)


@dataclass(frozen=True, eq=False)
class Solution:
    """Weights and multipliers with lower_bound = D(α) ≤ optimum ≤ P(w) = objective.

    Attributes
    ----------
    w, alpha : ndarray
        The stacked weights, and one multiplier for each row of A. Where a solver stored no array, one is made
        when it is asked for. alpha is refused past 1,000 million rows.
    objective, lower_bound, gap : float
        P(w), D(α) and (P − D)/P, computed outside the solver.
    converged : bool
        Whether gap ≤ tol.
    solver : str
        The solver that ran last.
    n_iter : int
    lam : float
    history : tuple of Check
        The certificate each time that it was computed, for the best point so far.
    trace : tuple of Check
        From `time_solvers(raw=True)`: each iterate's own objective and bound, with the solver's own seconds.

    Examples
    --------
    >>> from prompt_opt import Problem, solve
    >>> found = solve(Problem.from_data([[1.0], [-1.0]], [[1], [0]]))
    >>> found.converged and found.lower_bound <= 0.25 <= found.objective
    True
    """

    stacked: np.ndarray | SparseWeights = field(repr=False)
    objective: float
    lower_bound: float
    gap: float
    converged: bool
    solver: str
    n_iter: int
    lam: float
    history: tuple[Check, ...] = field(repr=False)
    scaled_dual: np.ndarray | UnstoredDuals = field(repr=False)  # α / (lam·C), in stored order
    pairs: Pairs = field(repr=False)
    fill_range: tuple[float, float] = field(default=(0.0, 1.0), repr=False)
    dual_scale: float = field(default=1.0, repr=False)
    trace: tuple[Check, ...] = field(default=(), repr=False)

    @cached_property
    def w(self) -> np.ndarray:
        return np.asarray(self.stacked)

    @cached_property
    def alpha(self) -> np.ndarray:
        """One multiplier per row of A, at which D is `lower_bound`. For the hinge, 0 ≤ α ≤ lam·C."""
        scaled_dual = np.array(self.scaled_dual, np.float64)
        scaled_dual.clip(*self.fill_range, out=scaled_dual)
        scaled_dual *= self.dual_scale * self.lam * self.pairs.costs()
        return self.pairs.as_given(scaled_dual)
