"""Multipliers for a solver that yields only weights.

Any weights imply feasible multipliers, as `objective.implied` says. Far from the optimum those give a poor bound, so
they are mixed with the best so far, at the share that gives the highest. Every mixture is feasible too.
"""

import numpy as np
from scipy.optimize import minimize_scalar

from prompt_opt.common.partitions import Partitions
from prompt_opt.objective.certificate import dual_bound
from prompt_opt.objective.implied import implied_dual
from prompt_opt.objective.problem import Problem
from prompt_opt.objective.row_blocks import RowBlock, with_multipliers


class DerivedDuals:
    """Keeps the best multipliers so far, and the width at which a kink is best rounded off."""

    def __init__(self, blocks: Partitions[RowBlock], problem: Problem) -> None:
        self.problem = problem
        self.blocks = blocks
        self.width = 1.0
        self.best = np.zeros(problem.n_constraints)
        self.best_adjoint = self._adjoint(self.best)

    def _adjoint(self, scaled_dual: np.ndarray) -> np.ndarray:
        return with_multipliers(self.blocks, scaled_dual).total(RowBlock.adjoint)

    def _mix_in(self, new: np.ndarray) -> float:
        """Move the best toward `new` as far as raises the bound. Return the bound at `new` itself."""
        adjoint = self._adjoint(new)

        def mixture(share: float) -> tuple[np.ndarray, np.ndarray]:
            return self.best + share * (new - self.best), self.best_adjoint + share * (adjoint - self.best_adjoint)

        def bound(share: float) -> float:
            scaled_dual, mixed_adjoint = mixture(share)
            return max(
                dual_bound(self.problem, with_multipliers(self.blocks, scaled_dual), mixed_adjoint).value, -1e100
            )

        # The best share may be tiny, so it is sought by its logarithm.
        found = minimize_scalar(
            lambda log: -bound(np.exp(log)), bounds=(-14, 0), method="bounded", options={"xatol": 0.2}
        )
        bounds = {share: bound(share) for share in (0.0, float(np.exp(found.x)), 1.0)}
        share = max(bounds, key=bounds.__getitem__)
        self.best, self.best_adjoint = mixture(share)
        return bounds[1.0]

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        loss = self.problem.loss
        margins = self.problem.pairs.margins(self.problem.design.outputs(weights))
        widths = [self.width] if loss.smooth else [3 * self.width, self.width, self.width / 3]
        own_bounds = {width: self._mix_in(implied_dual(loss, margins, width)) for width in widths}
        self.width = float(np.clip(max(own_bounds, key=own_bounds.__getitem__), 1e-6, 4))
        return self.best
