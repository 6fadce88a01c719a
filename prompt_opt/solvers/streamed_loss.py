"""A `LossTerm` that makes a pass over the data for every point, and keeps nothing for a pair or an instance."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from prompt_opt.common.partitions import Partitions
from prompt_opt.common.workers import Workers
from prompt_opt.objective import Problem
from prompt_opt.objective.bases import Basis, suitable_basis
from prompt_opt.objective.curvature import Curvature, CurvatureByWeight
from prompt_opt.objective.passes import Sums, feature_moments, one_pass
from prompt_opt.objective.row_blocks import RowBlock
from prompt_opt.objective.shared_design import InPlaceDesign
from prompt_opt.solvers.protocol import Memory

FIRST_WIDTH = 4.0  # of the rounding of a kink, in margins
LARGEST_GRAM = 2000
STEPS_A_CURVATURE = 3  # it costs up to a pass of its own, so it is not measured at every step


def _feature_curvature(problem: Problem, blocks: Partitions[RowBlock]) -> Curvature:
    """All of XᵀX where that costs no more than some passes, and otherwise its diagonal and the features' mean."""
    n = problem.n_instances
    d = int(problem.design.widths[0])
    in_a_row = blocks.total(lambda block: block.design.given.size) / n
    outputs = problem.pairs.n_outputs
    # Each step multiplies the weights by d × d matrices. With many outputs that soon costs more than the pass itself.
    is_cheap = d * d <= (50 if outputs < 100 else 3) * n * in_a_row
    whole = 0 < d <= LARGEST_GRAM and is_cheap and d <= 10 * in_a_row + 3000 / outputs
    moments = blocks.total(partial(feature_moments, whole=whole))
    if not whole:
        return Curvature.about_mean(moments[0], moments[1], n)
    eigenvalues, axes = np.linalg.eigh(moments[1:])
    return Curvature(np.maximum(eigenvalues, 0), axes)


class _ByOutput:
    """The loss's Hessian as ρₖXᵀX for each output k."""

    by: Literal["output", "weight"] = "output"

    def __init__(self, problem: Problem, features: Curvature) -> None:
        self.features = features
        self.factor = problem.lam / problem.n_instances
        self.typical = self.factor * problem.total_cost / problem.pairs.n_outputs
        self.rho = np.empty(0)
        self.updates = 0

    def update(self, sums: Sums) -> None:
        seen = self.factor * sums.curvature
        if self.updates:
            self.rho += 0.35 * (np.maximum(seen, 1e-3 * self.typical) - self.rho)
        else:
            self.rho = np.maximum(seen, 0.3 * self.typical)
        self.updates += 1

    def solve(self, gradient: np.ndarray, sigma: float) -> np.ndarray:
        # A diagonal overestimates the curvature when few pairs are active, as after many steps, so we scale it down.
        trust = 1.0 if self.features.axes is not None else max(0.86 ** max(self.updates - 10, 0), 0.03)
        return self.features.solve_for_margins(gradient, trust * self.rho, sigma)


class _ByWeight:
    """The loss's Hessian as a `CurvatureByWeight`, under ½‖w‖²."""

    by: Literal["output", "weight"] = "weight"

    def __init__(self, lam: float) -> None:
        self.lam = lam
        self.totals = self.moments = np.empty(0)

    def update(self, sums: Sums) -> None:
        """A running mean, since a pair that has just left its margin often comes back."""
        recency = 0.6 if self.totals.size else 1.0
        totals = np.multiply(sums.curvature, self.lam * recency, out=sums.curvature)
        moments = np.multiply(sums.moments, self.lam * recency, out=sums.moments)
        if self.totals.size:
            totals += (1 - recency) * self.totals
            moments += np.multiply(self.moments, 1 - recency, out=self.moments)
        self.totals = totals
        self.moments = moments
        self.model = CurvatureByWeight(totals, *moments)

    def solve(self, gradient: np.ndarray, sigma: float) -> np.ndarray:
        return self.model.solve(gradient)


class StreamedLoss:
    """It works in `basis`. `memory` keeps what depends on the features alone, for other problems on the same rows."""

    def __init__(self, problem: Problem, workers: Workers, memory: Memory) -> None:
        is_first = memory.basis is None and memory.feature_curvature is None
        if is_first and problem.is_local and problem.regulariser.is_ridge:
            memory.basis = suitable_basis(problem.design)
        self.curvature: _ByOutput | _ByWeight
        if memory.basis is None:
            self.basis = Basis(np.empty((0, 0)))
            self.blocks = problem.thread_blocks(workers)
            memory.feature_curvature = memory.feature_curvature or _feature_curvature(problem, self.blocks)
            self.curvature = _ByOutput(problem, memory.feature_curvature)
        else:
            self.basis = memory.basis
            design = InPlaceDesign(self.basis.groups, problem.pairs.n_outputs, problem.design.fit_intercept)
            problem = replace(problem, design=design)
            blocks = problem.thread_blocks(workers).parts
            memory.batches = memory.batches or [{} for _ in blocks]
            cached = [replace(block, cache=cache) for block, cache in zip(blocks, memory.batches, strict=True)]
            self.blocks = Partitions(cached, workers)
            self.curvature = _ByWeight(problem.lam)
        self.problem = problem
        self.width = FIRST_WIDTH
        self.passes = 0
        self.steps = 0

    def visit(self, weights: np.ndarray, curvature_by: Literal["output", "weight"] | None = None) -> None:
        """Make these weights the current point."""
        self.passes += 1
        vars(self).pop("sums", None)  # frees the last point's arrays
        self.sums: Sums = self.blocks.total(
            partial(one_pass, weights=weights, width=self.width, exact=False, curvature_by=curvature_by)
        )
        self.value = self.problem.lam * self.sums.loss
        self.mismatch = self.problem.lam * self.sums.mismatch

    def begin_at(self, weights: np.ndarray) -> None:
        """Visit these weights, and measure the curvature there."""
        self.visit(weights, self.curvature.by)
        self.curvature.update(self.sums)

    def first_weights(self, dtype: np.dtype) -> np.ndarray:
        """A cold start: intercepts that go most of a Newton step, so that most pairs are near their margin.

        The whole step would put a rare label's pairs just on it, where the curvature tells nothing.
        """
        weights = self.problem.design.zeros().astype(dtype)
        if self.problem.design.fit_intercept and self.problem.loss.smooth and self.problem.n_labels >= 30:
            self.visit(weights, "output")
            lam = self.problem.lam
            weights[-1, :-1] = 0.8 * lam * self.sums.adjoint[-1, :-1] / (1 + lam * self.sums.curvature[:-1])
            weights[-1] -= weights[-1].mean()
        return weights

    @property
    def dtype(self) -> np.dtype:
        return self.sums.adjoint.dtype

    def gradient(self) -> np.ndarray:
        return -self.problem.lam * self.sums.adjoint

    def precondition(self, gradient: np.ndarray, sigma: float) -> np.ndarray:
        return self.curvature.solve(gradient, sigma)

    def line(self, direction: np.ndarray) -> Callable[[float, np.ndarray], float]:
        self.steps += 1

        def slope_at(_: float, weights: np.ndarray) -> float:
            self.visit(weights, None if self.steps % STEPS_A_CURVATURE else self.curvature.by)
            return -self.problem.lam * float(np.vdot(self.sums.adjoint, direction))

        return slope_at

    def accept(self, length: float) -> None:
        if self.sums.curvature.size:
            self.curvature.update(self.sums)
