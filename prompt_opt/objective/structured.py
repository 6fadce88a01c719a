"""Penalties that bring in what is known beforehand: bounds on the weights, and which labels are related."""

from typing import TYPE_CHECKING

import numpy as np

from prompt_opt.common.compiling import compiled
from prompt_opt.common.matrices import dense
from prompt_opt.common.types import ArrayLike
from prompt_opt.objective.penalties import Penalty

if TYPE_CHECKING:
    import cvxpy as cp


@compiled
def _project(W: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
    """Move each feature's weights to the nearest point at which every label's, less the threshold's, is in bounds.

    W and the bounds have a row for each feature. Given the threshold's weight t, each label is simply clipped. The
    squared distance is then convex and piecewise quadratic in t, so Newton's method within a bracket ends exactly.
    """
    q = W.shape[1] - 1
    for j in range(len(W)):
        t = W[j, q]
        low = -np.inf
        high = np.inf
        for _ in range(100):
            slope = t - W[j, q]
            curvature = 1.0
            for k in range(q):
                excess = t + min(max(W[j, k] - t, lower[j, k]), upper[j, k]) - W[j, k]
                is_clipped = not lower[j, k] <= W[j, k] - t <= upper[j, k]
                slope += excess if is_clipped else 0.0
                curvature += is_clipped
            step = slope / curvature
            if abs(step) <= 1e-15 * (1 + abs(t)):
                break
            if slope > 0:
                high = t
            else:
                low = t
            t = t - step if low < t - step < high else (low + high) / 2
        for k in range(q):
            W[j, k] = t + min(max(W[j, k] - t, lower[j, k]), upper[j, k])
        W[j, q] = t


class Bounds(Penalty):
    """½‖W‖², with each entry of `coef_` = W[label] − W[threshold] between two bounds. Intercepts are free.

    A lower bound of 0 makes the model non-negative, and so monotone in every feature.

    Parameters
    ----------
    lower, upper : float or array-like
        Anything that broadcasts to `coef_`'s shape, q × d. A vector has a bound for each feature.

    Examples
    --------
    >>> from prompt_opt import PROMPT
    >>> PROMPT(10, penalty=Bounds(0, 0.5)).fit([[1.0], [-1.0]], [[1, 0], [0, 1]]).coef_.round(2).tolist()
    [[0.5], [0.0]]
    """

    parameters = ("lower", "upper")

    def __init__(self, lower: ArrayLike = -np.inf, upper: ArrayLike = np.inf) -> None:
        self.lower = np.array(lower, dtype=np.float64)
        self.upper = np.array(upper, dtype=np.float64)
        if not ((self.lower <= self.upper) & (self.lower < np.inf) & (self.upper > -np.inf)).all():
            raise ValueError("Each lower bound must be at most its upper bound, and none may be NaN.")

    def check_shape(self, n_labels: int, n_features: int) -> None:
        try:
            self._by_feature((n_labels, n_features))
        except ValueError:
            raise ValueError(f"The bounds must broadcast to the shape of coef_, {(n_labels, n_features)}.") from None

    def _by_feature(self, shape: tuple[int, ...]) -> list[np.ndarray]:
        return [np.broadcast_to(bound, shape).T.copy() for bound in (self.lower, self.upper)]

    def project(self, W: np.ndarray) -> np.ndarray:
        by_feature = np.array(W.T, dtype=np.float64, order="C")
        _project(by_feature, *self._by_feature(W[:-1].shape))
        return by_feature.T

    def within_bounds(self, coef: np.ndarray) -> np.ndarray:
        clipped = coef.clip(self.lower, self.upper)
        return np.where(np.abs(clipped - coef) <= 1e-9 * (1 + np.abs(coef)), clipped, coef)

    def value(self, W: np.ndarray) -> float:
        coef = W[:-1] - W[-1]
        rounding = 1e-12 * np.abs(W).max(initial=0)
        is_feasible = ((coef >= self.lower - rounding) & (coef <= self.upper + rounding)).all()
        return 0.5 * float(np.vdot(W.T, W.T)) if is_feasible else np.inf

    def conjugate(self, V: np.ndarray) -> float:
        W = self.project(V).T  # where ⟨V, W⟩ − ½‖W‖² is largest within the bounds
        return float(np.vdot(V.T, W) - 0.5 * np.vdot(W, W))

    def prox(self, W: np.ndarray, step: float) -> np.ndarray:
        return self.project(W / (1 + step))

    def expression(self, W: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        coef = W[:-1] - np.ones((W.shape[0] - 1, 1)) @ W[-1:]
        constraints = []
        for sign, bound in ((1, self.lower), (-1, self.upper)):
            limits = np.broadcast_to(bound, coef.shape)
            if (finite := np.isfinite(limits)).any():
                constraints.append(sign * coef[finite] >= sign * limits[finite])
        return cp.sum_squares(W) / 2 + (cp.transforms.indicator(constraints) if constraints else 0)


class LabelGraph(Penalty):
    """½‖W‖² + ½ Σ over j < k of edges[j, k] · ‖W[j] − W[k]‖², which pulls related labels' weights together.

    Parameters
    ----------
    edges : array-like of shape (q, q)
        Symmetric and not negative. The diagonal does not count.

    Examples
    --------
    >>> LabelGraph([[0, 2], [2, 0]]).value(np.array([[1.0], [0.0], [0.0]]))
    1.5
    """

    parameters = ("edges",)
    rotation_invariant = True

    def __init__(self, edges: ArrayLike) -> None:
        self.edges = np.array(dense(edges), dtype=np.float64)
        is_square = self.edges.ndim == 2 and self.edges.shape[0] == self.edges.shape[1]
        if not (
            is_square
            and np.isfinite(self.edges).all()
            and (self.edges >= 0).all()
            and np.allclose(self.edges, self.edges.T)
        ):
            raise ValueError("edges must be a symmetric q × q matrix of finite numbers, 0 or more.")
        # The penalty is ½ tr(WᵀMW), where M is the identity plus the graph's Laplacian. The threshold has no edge.
        padded_edges = np.pad(self.edges, (0, 1))
        self.matrix = np.diag(1 + padded_edges.sum(axis=1)) - padded_edges
        self._eigenvalues, self._axes = np.linalg.eigh(self.matrix)

    def check_shape(self, n_labels: int, n_features: int) -> None:
        if len(self.edges) != n_labels:
            raise ValueError(f"edges has {len(self.edges)} labels, but the problem has {n_labels}.")

    def value(self, W: np.ndarray) -> float:
        return 0.5 * float(np.vdot(W, self.matrix @ W))

    def conjugate(self, V: np.ndarray) -> float:
        return 0.5 * float(((self._axes.T @ V) ** 2).sum(axis=1) @ (1 / self._eigenvalues))

    def prox(self, W: np.ndarray, step: float) -> np.ndarray:
        return ((W.T @ self._axes / (1 + step * self._eigenvalues)) @ self._axes.T).T

    def expression(self, W: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.sum_squares(np.linalg.cholesky(self.matrix).T @ W) / 2

    def __repr__(self) -> str:
        return f"LabelGraph({len(self.edges)} labels)"
