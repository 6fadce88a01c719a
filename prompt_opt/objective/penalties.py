"""Penalties on the weights: what one must say of itself, and the built-in ones."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from prompt_opt.common.checks import check_choice

if TYPE_CHECKING:
    import cvxpy as cp


class Penalty(ABC):
    """A convex penalty N(W) ≥ 0. Write `value` and `prox` in NumPy, and for a `penalty_ratio` of 1 `conjugate`.

    W has a row for each label, then one for the threshold, and a column for each feature. The intercepts are
    not in it. A constraint is a penalty that is infinite outside its set. The certificate is only as right as
    `conjugate` and `prox`: test them with `check_penalty`.

    Attributes
    ----------
    entrywise : bool
        N is a sum of one function over W's entries, so it also has a meaning on per-label blocks.
    rotation_invariant : bool
        N does not change when the features are rotated, so it also has a meaning under a kernel.

    Examples
    --------
    >>> class Box(Penalty):
    ...     entrywise = True
    ...     def value(self, W): return 0 if np.abs(W).max() <= 1 else np.inf
    ...     def conjugate(self, V): return np.abs(V).sum()
    ...     def prox(self, W, step): return np.clip(W, -1, 1)
    >>> Box().prox(np.array([[3.0, 0.5]]), 1).tolist()
    [[1.0, 0.5]]
    """

    entrywise: bool = False
    rotation_invariant: bool = False

    @abstractmethod
    def value(self, W: np.ndarray) -> float:
        """N(W)."""

    def conjugate(self, V: np.ndarray) -> float:
        """N*(V) = sup (⟨V, W⟩ − N(W)). It is needed only at a `penalty_ratio` of 1."""
        raise ValueError(f"{type(self).__name__} has no `conjugate`. Write it, or give a penalty_ratio below 1.")

    def check_shape(self, n_labels: int, n_features: int) -> None:  # noqa: B027
        """Raise if the penalty was made for weights of another shape."""

    def within_bounds(self, coef: np.ndarray) -> np.ndarray:
        """A model's `coef_`, with any rounding taken out that put it outside a constraint."""
        return coef

    @abstractmethod
    def prox(self, W: np.ndarray, step: float) -> np.ndarray:
        """argmin N(U) + ‖U − W‖²/(2·step)."""

    def dual_scale(self, V: np.ndarray) -> float:
        """The largest s ≤ 1 at which N*(s·V) is finite. Write it if N* can be infinite."""
        return 1.0

    def expression(self, W: "cp.Expression") -> "cp.Expression":
        """N(W) in cvxpy, for the solvers that go through it."""
        raise ValueError(f"{type(self).__name__} has no cvxpy form. Write its `expression`.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


class Norm(Penalty):
    """A penalty that is a norm. Write `value`, `prox` and `dual_norm`; the conjugate follows.

    Attributes
    ----------
    entrywise, rotation_invariant : bool
        As in `Penalty`.

    Examples
    --------
    >>> class Frobenius(Norm):
    ...     def value(self, W): return np.linalg.norm(W)
    ...     def dual_norm(self, V): return np.linalg.norm(V)
    ...     def prox(self, W, step): return W * (1 - step / max(np.linalg.norm(W), step))
    >>> Frobenius().conjugate(np.ones((2, 2)))
    inf
    """

    @abstractmethod
    def dual_norm(self, V: np.ndarray) -> float:
        """sup ⟨V, W⟩ over N(W) ≤ 1."""

    def conjugate(self, V: np.ndarray) -> float:
        return 0.0 if self.dual_norm(V) <= 1 else np.inf

    def dual_scale(self, V: np.ndarray) -> float:
        # A hair inside the ball, so that rounding cannot leave it.
        return 1 / max(1.0, self.dual_norm(V) * (1 + 1e-10))


class L2(Penalty):
    """N(W) = ½‖W‖², the penalty of Eq. 3."""

    entrywise = rotation_invariant = True

    def value(self, W: np.ndarray) -> float:
        return 0.5 * float(np.vdot(W, W))

    def conjugate(self, V: np.ndarray) -> float:
        return 0.5 * float(np.vdot(V, V))

    def prox(self, W: np.ndarray, step: float) -> np.ndarray:
        return W / (1 + step)

    def expression(self, W: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.sum_squares(W) / 2


class L1(Norm):
    """N(W) = Σ |W|, which sets single weights to zero."""

    entrywise = True

    def value(self, W: np.ndarray) -> float:
        return float(np.abs(W).sum())

    def dual_norm(self, V: np.ndarray) -> float:
        return float(np.abs(V).max(initial=0))

    def prox(self, W: np.ndarray, step: float) -> np.ndarray:
        return W - np.clip(W, -step, step)

    def expression(self, W: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.sum(cp.abs(W))


def _feature_norms(W: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("kj,kj->j", W, W))


class Group(Norm):
    """N(W) = Σⱼ ‖W[:, j]‖₂ over the features j, which drops a feature for all labels at once."""

    def value(self, W: np.ndarray) -> float:
        return float(_feature_norms(W).sum())

    def dual_norm(self, V: np.ndarray) -> float:
        return float(_feature_norms(V).max())

    def prox(self, W: np.ndarray, step: float) -> np.ndarray:
        return W * (1 - step / np.maximum(_feature_norms(W), step))

    def expression(self, W: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.sum(cp.norm(W, 2, axis=0))


class Nuclear(Norm):
    """N(W) = the sum of W's singular values, which makes the labels share a few directions."""

    rotation_invariant = True

    def value(self, W: np.ndarray) -> float:
        return float(linalg.svdvals(W).sum()) if np.isfinite(W).all() else np.inf

    def dual_norm(self, V: np.ndarray) -> float:
        return float(linalg.svdvals(V)[0]) if np.isfinite(V).all() else np.inf

    def prox(self, W: np.ndarray, step: float) -> np.ndarray:
        if W.shape[0] > W.shape[1]:
            return self.prox(W.T, step).T
        # The small Gram matrix is several times faster than an SVD, and exact enough unless the step is tiny.
        precise = W.astype(np.float64, copy=False)
        squares, left = np.linalg.eigh(precise @ precise.T)
        if squares[-1] > 1e8 * step**2:
            left, singular, _ = np.linalg.svd(precise, full_matrices=False)
            squares = singular**2
        kept = squares > step**2
        left = left[:, kept]
        factors = 1 - step / np.sqrt(squares[kept])
        return ((precise.T @ left) @ (left * factors).T).T.astype(W.dtype, copy=False)

    def expression(self, W: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.normNuc(W)


PENALTIES: dict[str, Penalty] = {"l2": L2(), "l1": L1(), "group": Group(), "nuclear": Nuclear()}


def as_penalty(penalty: str | Penalty) -> Penalty:
    """A `Penalty`, given itself or its name."""
    return penalty if isinstance(penalty, Penalty) else PENALTIES[check_choice("penalty", penalty, PENALTIES)]
