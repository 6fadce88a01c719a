"""LSEP and maximum-entropy label-distribution learning, on any kernel's features."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np
from scipy.special import log_softmax, softmax, xlogy
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning

from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.products import product, transposed_product
from prompt_opt.common.types import Matrix
from prompt_opt.ensemble.context import FINAL_TOL, FOLD_TOL, FoldContext, KernelFeatures, Member
from prompt_opt.objective.curvature import Curvature
from prompt_opt.solvers.descent import Descent
from prompt_opt.solvers.quasi_newton import lbfgs_steps

# From n × q outputs to each row's loss, and the gradient.
RowLoss: TypeAlias = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
LossOf: TypeAlias = Callable[[np.ndarray], RowLoss]  # of the grades
MAX_STEPS = 2000


def lsep_loss(grades: np.ndarray) -> RowLoss:
    """log(1 + Σ exp(f_v − f_u)) over the pairs in which u is graded above v (Li, Song and Luo, 2017)."""
    rising = np.argsort(grades, axis=1)
    below, above = (rankdata(sign * grades, "min", axis=1).astype(np.intp) - 1 for sign in (1, -1))

    def sums(values: np.ndarray, order: np.ndarray, counts: np.ndarray) -> np.ndarray:
        running = np.zeros_like(values)
        np.cumsum(np.take_along_axis(values, order[:, :-1], 1), axis=1, out=running[:, 1:])
        return np.take_along_axis(running, counts, 1)

    def loss(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        levels = np.exp(np.clip(outputs, -300, 300))
        as_higher = sums(levels, rising, below) / levels
        as_lower = sums(1 / levels, rising[:, ::-1], above) * levels
        total = as_higher.sum(axis=1)
        return np.log1p(total), (as_lower - as_higher) / (1 + total[:, None])

    return loss


def divergence_loss(grades: np.ndarray) -> RowLoss:
    """KL(grades / their sum ‖ softmax(f)), as in Geng's maximum-entropy model. A row of zeros costs nothing."""
    shares = grades / np.maximum(grades.sum(axis=1, keepdims=True), 1e-300)
    entropy = -xlogy(shares, shares).sum(axis=1)
    counted = shares.sum(axis=1, keepdims=True)

    def loss(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs = log_softmax(outputs, axis=1)
        return -(shares * logs).sum(axis=1) - entropy, counted * np.exp(logs) - shares

    return loss


class SmoothFit:
    """Minimises ½‖W‖² + lam · Σ weight·loss by L-BFGS. It is the `LossTerm` of that descent.

    The objective is 1-strongly convex, so ½‖gradient‖² is its duality gap, and `tol` means what it does for PROMPT.
    """

    outputs: np.ndarray
    slopes: np.ndarray
    loss_gradient: np.ndarray
    lam: float
    dtype = np.dtype(np.float32)

    def __init__(self, view: KernelFeatures, loss: LossOf, grades: np.ndarray, weights: np.ndarray) -> None:
        rows = np.flatnonzero(weights)
        design = view.problem.design.part(rows)
        self.loss = loss(grades[rows])
        self.weights = weights[rows]
        self.X = design.common
        self.rounded = self.X.astype(np.float32)
        correlated = view.kernel_map is None and not is_sparse(self.X) and min(self.X.shape) <= 4000
        self.curvature = Curvature.of(self.X, design.spectrum if correlated else None)
        self.W = np.zeros((self.X.shape[1], view.problem.n_labels))
        self.rho = 0.1  # the loss's curvature in an output, as last seen

    def _move_to(self, outputs: np.ndarray) -> None:
        values, self.slopes = self.loss(outputs)
        self.slopes *= self.lam * self.weights[:, None]
        self.value = self.lam * float((self.weights * values).sum())
        self.outputs = outputs

    def gradient(self) -> np.ndarray:
        return self.loss_gradient.copy()

    def precondition(self, gradient: np.ndarray, sigma: float) -> np.ndarray:
        return self.curvature.solve(gradient, np.array([self.lam * self.rho]), sigma)

    def line(self, direction: np.ndarray) -> Callable[[float, np.ndarray], float]:
        self.before = outputs, _ = (self.outputs, self.slopes)
        moved = product(self.rounded, direction).astype(np.float64)

        def slope_at(length: float, _: np.ndarray) -> float:
            self._move_to(outputs + length * moved)
            return float(np.vdot(self.slopes, moved))

        return slope_at

    def accept(self, length: float) -> None:
        outputs, slopes = self.before
        change = self.slopes - slopes
        seen = np.linalg.norm(change) / max(self.lam * float(np.linalg.norm(self.outputs - outputs)), 1e-300)
        self.rho *= float(np.clip(seen / self.rho, 0.1, 10)) ** 0.3
        self.loss_gradient += transposed_product(self.rounded, change.astype(np.float32))

    def solve(self, lam: float, tol: float) -> np.ndarray:
        """Go on from the last weights, and return the new ones."""
        self.lam = lam
        self._move_to(product(self.X, self.W))
        self.loss_gradient = transposed_product(self.X, self.slopes)
        descent = Descent(self, self.W)
        steps = lbfgs_steps(descent, memory=6)
        for _ in range(MAX_STEPS):
            if descent.residual <= tol * (np.vdot(descent.weights, descent.weights) / 2 + self.value):
                break
            next(steps)
        else:
            warnings.warn(f"L-BFGS stopped short of a gap of {tol:g} at lam={lam:g}.", ConvergenceWarning, stacklevel=2)
        self.W = descent.weights
        return self.W


@dataclass(frozen=True)
class _Shares:
    logits: Callable[[Matrix], np.ndarray]

    def __call__(self, X: Matrix) -> np.ndarray:
        return softmax(self.logits(X), axis=1)


def _member(kind: str, loss: LossOf, view: KernelFeatures, training: FoldContext) -> Member:
    def along_lams(seen: KernelFeatures, weights: np.ndarray) -> Iterator[np.ndarray]:
        fit = SmoothFit(seen, loss, training.rows.grades.values, weights)
        return (product(seen.problem.design.common, fit.solve(lam, FOLD_TOL)) for lam in view.lams)

    @cache
    def refit() -> Callable[[Matrix], np.ndarray]:
        return view.predictor(
            SmoothFit(view, loss, training.rows.grades.values, training.rows.weights).solve(lam, FINAL_TOL)
        )

    lam, scores = training.best(view.lams, [along_lams(*fold) for fold in training.fold_views(view)])
    return Member(kind, lam, scores, refit)


def lsep_members(view: KernelFeatures, training: FoldContext) -> Iterator[Member]:
    yield _member("LSEP", lsep_loss, view, training)


def maximum_entropy_members(view: KernelFeatures, training: FoldContext) -> Iterator[Member]:
    """The blend may take the predicted distribution, or its logits."""
    logits = _member("maximum entropy, logits", divergence_loss, view, training)
    yield logits
    yield Member("maximum entropy", logits.lam, softmax(logits.held_out, axis=1), lambda: _Shares(logits.refit()))
