"""The built-in losses, with compiled sums over pairs."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from prompt_opt.common.checks import check_choice
from prompt_opt.common.compiling import compiled
from prompt_opt.objective.loss import CoordinateStep, Loss
from prompt_opt.objective.pairs import END, FIRST, HIGHER, PairArrays, Pairs

if TYPE_CHECKING:
    import cvxpy as cp


@compiled
def _slack_total(pairs: PairArrays, outputs: np.ndarray, squared: bool) -> float:
    s = np.empty(outputs.shape[1])
    total = 0.0
    is_shifted = len(pairs.shift) > 0
    for i in range(len(outputs)):
        for slot in range(len(s)):
            s[slot] = outputs[i, pairs.label_at[i, slot]] - outputs[i, -1]  # a huge part in common would swallow the 1
        for run in range(pairs.run_start[i], pairs.run_start[i + 1]):
            margin_left = 1.0 - s[pairs.slots[run, HIGHER]]
            first = np.uint64(pairs.slots[run, FIRST])
            row = np.uint64(pairs.row_start[run])
            run_total = 0.0
            for j in range(np.uint64(pairs.slots[run, END]) - first):
                slack = margin_left + s[first + j] - (pairs.shift[row + j] if is_shifted else 0.0)
                run_total += 0.0 if slack < 0.0 else slack * slack if squared else slack  # lets NaN through
            total += pairs.run_cost[run] * run_total
    return total


@compiled
def _quadratic_dual_total(pairs: PairArrays, scaled_dual: np.ndarray, scale: float, step: CoordinateStep) -> float:
    total = 0.0
    for run in range(len(pairs.run_cost)):
        run_total = 0.0
        for row in range(np.uint64(pairs.row_start[run]), np.uint64(pairs.row_start[run + 1])):
            held = np.float64(scaled_dual[row])
            f = scale * (0.0 if held < 0.0 else step.top if held > step.top else held)  # lets NaN through
            run_total += f - 0.5 * step.softness * f * f
        total += pairs.run_cost[run] * run_total
    return total


@compiled
def _differentiate(
    pairs: PairArrays, levels: np.ndarray, logistic: bool, lam: float, scaled_dual: np.ndarray, output_duals: np.ndarray
) -> None:
    """`levels` are the outputs, or for the logistic loss their exponentials: σ(b − a) = eᵇ/(eᵃ + eᵇ)."""
    s = np.empty(levels.shape[1])
    net = np.empty(levels.shape[1])
    is_shifted = len(pairs.shift) > 0
    for i in range(len(levels)):
        for slot in range(len(s)):
            s[slot] = levels[i, pairs.label_at[i, slot]]
            net[slot] = 0.0
        for run in range(pairs.run_start[i], pairs.run_start[i + 1]):
            higher = s[pairs.slots[run, HIGHER]]
            first = np.uint64(pairs.slots[run, FIRST])
            cap = lam * pairs.run_cost[run]
            row = np.uint64(pairs.row_start[run])
            run_total = 0.0
            for j in range(np.uint64(pairs.slots[run, END]) - first):
                lower = s[first + j] - (pairs.shift[row + j] if is_shifted else 0.0)
                f = lower / (higher + lower) if logistic else 2.0 * max(1.0 - higher + lower, 0.0)
                scaled_dual[row + j] = f
                net[first + j] -= cap * f
                run_total += f
            net[pairs.slots[run, HIGHER]] += cap * run_total
        for slot in range(len(s)):
            output_duals[i, pairs.label_at[i, slot]] = net[slot]


def _differentiated(
    pairs: Pairs, levels: np.ndarray, logistic: bool, lam: float, scaled_dual: np.ndarray
) -> np.ndarray:
    output_duals = np.empty(pairs.label_at.shape)
    _differentiate(
        pairs.arrays, pairs.checked_outputs(levels), logistic, lam, pairs.checked_dual(scaled_dual), output_duals
    )
    return output_duals


class _Compiled(Loss):
    """A loss whose sums over pairs do not go through `value`, so that a subclass could not change them."""

    def __init_subclass__(cls) -> None:
        if cls.__module__ != __name__:
            raise TypeError("A built-in loss is compiled and would ignore your changes. Subclass Loss itself.")


class _SlackLoss(_Compiled):
    """A function of the slack max(0, 1 − z)."""

    coordinate_step: CoordinateStep
    work = 4

    def conjugate(self, u: np.ndarray) -> np.ndarray:
        return u + self.coordinate_step.softness * u**2 / 2

    def prox(self, z: np.ndarray, step: np.ndarray) -> np.ndarray:
        return z + step * np.clip((1 - z) / (step + self.coordinate_step.softness), *self.fill_range)

    def total(self, pairs: Pairs, outputs: np.ndarray) -> float:
        return _slack_total(pairs.arrays, pairs.plus_offset(outputs), self.smooth)

    def dual_total(self, pairs: Pairs, scaled_dual: np.ndarray, scale: float) -> float:
        return _quadratic_dual_total(pairs.arrays, pairs.checked_dual(scaled_dual), float(scale), self.coordinate_step)


class Hinge(_SlackLoss):
    """ℓ(z) = max(0, 1 − z), the loss of Eq. 3."""

    fill_range = (0.0, 1.0)
    coordinate_step = CoordinateStep(0.0, 1.0)

    def value(self, z: np.ndarray) -> np.ndarray:
        return np.maximum(1 - z, 0)

    def derivative(self, z: np.ndarray) -> np.ndarray:
        return np.where(z < 1, -1.0, 0.0)

    def curvature(self, z: np.ndarray) -> np.ndarray:
        return np.zeros_like(z)

    def expression(self, z: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.pos(1 - z)

    def constrained(self, margins: "cp.Expression") -> tuple["cp.Expression", "cp.Constraint"]:
        import cvxpy as cp

        slack = cp.Variable(margins.shape, nonneg=True)
        return slack, margins >= 1 - slack


class SquaredHinge(_SlackLoss):
    """ℓ(z) = max(0, 1 − z)²."""

    smooth = True
    coordinate_step = CoordinateStep(0.5, np.inf)

    def value(self, z: np.ndarray) -> np.ndarray:
        return np.maximum(1 - z, 0) ** 2

    def derivative(self, z: np.ndarray) -> np.ndarray:
        return -2 * np.maximum(1 - z, 0)

    def curvature(self, z: np.ndarray) -> np.ndarray:
        return np.where(z < 1, 2.0, 0.0)

    def expression(self, z: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.square(cp.pos(1 - z))

    def constrained(self, margins: "cp.Expression") -> tuple["cp.Expression", "cp.Constraint"]:
        import cvxpy as cp

        slack = cp.Variable(margins.shape)
        return cp.square(slack), margins >= 1 - slack

    def differentiate(self, pairs: Pairs, outputs: np.ndarray, lam: float, scaled_dual: np.ndarray) -> np.ndarray:
        return _differentiated(pairs, pairs.plus_offset(outputs), False, lam, scaled_dual)


class Logistic(_Compiled):
    """ℓ(z) = log(1 + e⁻ᶻ)."""

    smooth = True
    fill_range = (0.0, 1.0)
    work = 100

    def value(self, z: np.ndarray) -> np.ndarray:
        return np.log1p(np.exp(-np.abs(z))) - np.minimum(z, 0)  # several times faster than logaddexp

    def conjugate(self, u: np.ndarray) -> np.ndarray:
        return (1 + u) * np.log(np.maximum(1 + u, 1e-300)) - u * np.log(np.maximum(-u, 1e-300))

    def derivative(self, z: np.ndarray) -> np.ndarray:
        return -expit(-z)

    def curvature(self, z: np.ndarray) -> np.ndarray:
        tail = np.exp(-np.abs(z))
        return tail / (1 + tail) ** 2

    def expression(self, z: "cp.Expression") -> "cp.Expression":
        import cvxpy as cp

        return cp.logistic(-z)

    def differentiate(self, pairs: Pairs, outputs: np.ndarray, lam: float, scaled_dual: np.ndarray) -> np.ndarray:
        # The compiled loop takes exponentials of the outputs, which must stay within double precision.
        levels = pairs.plus_offset(outputs)
        if pairs.shift is not None or not -700 < levels.min() <= levels.max() < 700:
            return super().differentiate(pairs, outputs, lam, scaled_dual)
        return _differentiated(pairs, np.exp(levels), True, lam, scaled_dual)


LOSSES: dict[str, Loss] = {"hinge": Hinge(), "squared_hinge": SquaredHinge(), "logistic": Logistic()}


def as_loss(loss: str | Loss) -> Loss:
    """A `Loss`, given itself or its name."""
    return loss if isinstance(loss, Loss) else LOSSES[check_choice("loss", loss, LOSSES)]
