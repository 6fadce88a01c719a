"""A penalty as it acts on all of a design's weights, intercepts included."""

from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from prompt_opt.objective.design import Design
from prompt_opt.objective.penalties import L2, Penalty
from prompt_opt.objective.structured import LabelGraph

if TYPE_CHECKING:
    import cvxpy as cp

_RIDGE = L2()


@dataclass(frozen=True, eq=False)
class Regulariser:
    """Ω(w) = ½‖b‖² + (1 − ρ)/2 · ‖W‖² + ρ · N(W), for intercepts b and ratio ρ, on arranged weights."""

    design: Design
    penalty: Penalty
    ratio: float

    def __post_init__(self) -> None:
        if isinstance(self.ratio, bool) or not isinstance(self.ratio, Real) or not 0 <= float(self.ratio) <= 1:
            raise ValueError(f"penalty_ratio must be a number from 0 to 1, got {self.ratio!r}.")
        if not (self.design.all_common or self.penalty.entrywise):
            raise ValueError(
                f"The penalty {self.penalty!r} compares the labels' weights for the same feature, but with "
                "per-label blocks each label has features of its own. Use 'l1' or 'l2'."
            )
        self.penalty.check_shape(len(self.design.widths) - 1, int(self.design.widths[0]) - self.design.fit_intercept)

    @property
    def is_ridge(self) -> bool:
        """Whether Ω(w) is just ½‖w‖²."""
        return type(self.penalty) is L2 or self.ratio == 0

    @property
    def label_matrix(self) -> np.ndarray:
        """The M for which a quadratic Ω(w) is ½‖b‖² + ½ tr(WᵀMW)."""
        identity = np.eye(len(self.design.widths))
        if type(self.penalty) is LabelGraph:
            return (1 - self.ratio) * identity + self.ratio * self.penalty.matrix
        return identity

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        """∇Ω(w) for a quadratic Ω. It is also the product of Ω's Hessian with w."""
        if self.is_ridge:
            return weights
        W, b = self.design.split(weights)
        return self.design.join(self.label_matrix @ W, b)

    def value(self, weights: np.ndarray) -> float:
        """Ω(w)."""
        if self.is_ridge:
            return _RIDGE.value(weights)
        W, b = self.design.split(weights)
        return _RIDGE.value(b) + (1 - self.ratio) * _RIDGE.value(W.T) + self.ratio * float(self.penalty.value(W))

    def prox(self, weights: np.ndarray, step: float) -> np.ndarray:
        """argmin Ω(u) + ‖u − w‖²/(2·step)."""
        if self.is_ridge:
            return _RIDGE.prox(weights, step)
        W, b = self.design.split(weights)
        shrunk = 1 + step * (1 - self.ratio)
        W = W / shrunk if shrunk > 1 else W
        return self.design.join(self.penalty.prox(W, step * self.ratio / shrunk), _RIDGE.prox(b, step))

    def snapped(self, weights: np.ndarray, adjoint: np.ndarray) -> np.ndarray:
        """A short proximal step along Aᵀα. It leaves an optimum where it is, but makes its zeros exact."""
        if self.is_ridge:
            return weights
        step = 1e-2 * max(np.abs(weights).max(), 1e-3) / max(np.abs(adjoint).max(), self.ratio)
        return self.prox(weights + step * adjoint, step)

    def dual_scale(self, adjoint: np.ndarray) -> float:
        """The largest s ≤ 1 at which Ω*(s · adjoint) is finite."""
        return 1.0 if self.ratio < 1 else float(self.penalty.dual_scale(self.design.split(adjoint)[0]))

    def conjugate(self, adjoint: np.ndarray) -> float:
        """Ω*(adjoint). Below a ratio of 1, the supremum is reached at a proximal point of N."""
        if self.is_ridge:
            return _RIDGE.conjugate(adjoint)
        V, b = self.design.split(adjoint)
        if self.ratio == 1:
            return _RIDGE.conjugate(b) + float(self.penalty.conjugate(V))
        ridge = 1 - self.ratio
        W = self.penalty.prox(V / ridge, self.ratio / ridge)
        reached = float(np.vdot(V.T, W.T)) - ridge * _RIDGE.value(W.T) - self.ratio * float(self.penalty.value(W))
        # Rounding may put a constraint's own projection outside it, which must not pass for a high bound.
        return _RIDGE.conjugate(b) + reached if np.isfinite(reached) else np.inf

    def expression(self, w: "cp.Expression") -> "cp.Expression":
        """Ω(w) in cvxpy, for stacked weights."""
        import cvxpy as cp

        if self.is_ridge:
            return _RIDGE.expression(w)
        entries, intercepts = self.design.split(self.design.arrange(np.arange(w.size)))
        W = cp.reshape(w[entries.ravel()], entries.shape, order="C")
        total = self.ratio * self.penalty.expression(W)
        if self.ratio < 1:
            total += (1 - self.ratio) * _RIDGE.expression(W)
        return total + _RIDGE.expression(w[intercepts]) if len(intercepts) else total
