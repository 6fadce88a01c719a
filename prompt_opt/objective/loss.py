"""What a loss must say of itself, and what follows from that."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from prompt_opt.objective.pairs import Pairs

if TYPE_CHECKING:
    import cvxpy as cp

_BLOCK = 12_000


def in_blocks(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """function(values) in double precision, a block at a time so that NumPy's temporaries stay in the cache."""
    result = np.empty(len(values))
    for start in range(0, len(values), _BLOCK):
        result[start : start + _BLOCK] = function(values[start : start + _BLOCK].astype(np.float64, copy=False))
    return result


class CoordinateStep(NamedTuple):
    """A loss whose dual is −ℓ*(−f) = f − softness·f²/2 for 0 ≤ f ≤ top, so that one f has a closed-form best."""

    softness: float
    top: float


class Loss(ABC):
    """A convex loss ℓ(z) ≥ 0 of a pair's margin z. Write `value`, `conjugate` and `derivative` in NumPy.

    Each works on a whole array. The certificate is only as right as `conjugate`: test it with `check_loss`.

    Attributes
    ----------
    smooth : bool
        Whether the derivative is continuous, which allows faster solvers.
    fill_range : (float, float)
        The range of −ℓ′. A multiplier α is clipped so that α/(lam·C) lies within it.

    Examples
    --------
    >>> class Squared(Loss):
    ...     smooth, fill_range = True, (-np.inf, np.inf)
    ...     def value(self, z): return (1 - z) ** 2
    ...     def derivative(self, z): return 2 * (z - 1)
    ...     def conjugate(self, u): return u + u**2 / 4
    >>> Squared().prox(np.zeros(1), np.full(1, 0.5)).round(6).tolist()
    [0.5]
    """

    smooth: bool = False
    fill_range: tuple[float, float] = (0.0, np.inf)
    coordinate_step: CoordinateStep | None = None
    work: float = 400  # of one pair in rough multiply-adds, which also keeps a block's temporaries small

    @abstractmethod
    def value(self, z: np.ndarray) -> np.ndarray:
        """ℓ(z)."""

    @abstractmethod
    def conjugate(self, u: np.ndarray) -> np.ndarray:
        """ℓ*(u) = sup (uz − ℓ(z)), for −u within `fill_range`."""

    @abstractmethod
    def derivative(self, z: np.ndarray) -> np.ndarray:
        """ℓ′(z); at a kink, any slope between the two."""

    def curvature(self, z: np.ndarray) -> np.ndarray:
        """ℓ″(z), by default from a central difference."""
        return (self.derivative(z + 1e-5) - self.derivative(z - 1e-5)) / 2e-5

    def prox(self, z: np.ndarray, step: np.ndarray) -> np.ndarray:
        """argmin ℓ(x) + (x − z)²/(2·step). The default bisects; a loss with a kink is far faster with its own."""
        radius = -step * self.derivative(z) / 2  # the answer lies between z and z + 2·radius
        x = z + radius
        radius = np.abs(radius)
        for _ in range(45 + int(np.log2(np.clip(radius.max(initial=1), 1, 1e100)))):
            radius = radius / 2
            x = x - radius * np.sign(x - z + step * self.derivative(x))
        return x

    def expression(self, z: "cp.Expression") -> "cp.Expression":
        """ℓ(z) in cvxpy, for the solvers that go through it."""
        raise ValueError(f"{type(self).__name__} has no cvxpy form. Write its `expression`.")

    def constrained(self, margins: "cp.Expression") -> tuple["cp.Expression", "cp.Constraint"]:
        """ℓ of a new variable, and the constraint that ties it to the margins, whose dual is α."""
        import cvxpy as cp

        z = cp.Variable(margins.shape)
        return self.expression(z), z == margins

    def total(self, pairs: Pairs, outputs: np.ndarray) -> float:
        """Σ C·ℓ(z)."""
        return pairs.cost_sum(in_blocks(self.value, pairs.margins(outputs)))

    def dual_total(self, pairs: Pairs, scaled_dual: np.ndarray, scale: float) -> float:
        """−Σ C·ℓ*(−scale·scaled_dual), with scaled_dual clipped to its range."""
        return -pairs.cost_sum(in_blocks(lambda f: self.conjugate(-scale * f.clip(*self.fill_range)), scaled_dual))

    def shifted_dual_total(self, pairs: Pairs, scaled_dual: np.ndarray, scale: float) -> float:
        """The losses' whole part of the dual at lam 1: `dual_total`, less αᵀb for the rows' shifts b."""
        total = self.dual_total(pairs, scaled_dual, scale)
        if pairs.shift is not None:
            total -= scale * pairs.cost_sum(scaled_dual.clip(*self.fill_range) * pairs.shift)
        if pairs.offset is not None:
            output_duals = pairs.output_duals(scaled_dual, limits=self.fill_range)
            total -= scale * float(np.einsum("ik,ik->", output_duals[:, :-1], pairs.offset))
        return total

    def differentiate(self, pairs: Pairs, outputs: np.ndarray, lam: float, scaled_dual: np.ndarray) -> np.ndarray:
        """Set `scaled_dual` to −ℓ′(z), and return minus the gradient of lam·Σ C·ℓ in the outputs."""
        np.negative(in_blocks(self.derivative, pairs.margins(outputs)), out=scaled_dual)
        return pairs.output_duals(scaled_dual, lam)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"
