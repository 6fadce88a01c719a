"""The one state of a smooth solve: weights, a penalty, and a loss that some `LossTerm` evaluates."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Protocol

import numpy as np

from prompt_opt.solvers.protocol import Iterate
from prompt_opt.solvers.quasi_newton import lbfgs_steps
from prompt_opt.solvers.splitting import PenaltySplit


class LossTerm(Protocol):
    """The loss as a function of the weights. It is held at a current point."""

    @property
    def dtype(self) -> np.dtype:
        """The precision in which past steps are kept."""

    def gradient(self) -> np.ndarray:
        """At the current point, as a new array."""

    def precondition(self, gradient: np.ndarray, sigma: float) -> np.ndarray:
        """Roughly (σI + the loss's Hessian)⁻¹ gradient."""

    def line(self, direction: np.ndarray) -> Callable[[float, np.ndarray], float]:
        """The slope along `direction`, as a function of the step's length and of the weights that it reaches."""

    def accept(self, length: float) -> None:
        """Move to the length that was tried last."""


class Descent:
    """The loss plus ½‖w‖², as a `SmoothFunction`. With a `split`, another penalty's Moreau envelope takes that place.

    No array here is ever changed, so a solver may yield them.
    """

    def __init__(self, loss: LossTerm, weights: np.ndarray, split: PenaltySplit | None = None) -> None:
        self.loss = loss
        self.split = split
        self.largest_sigma = 1000 * self.sigma  # past it, the multiplier is lost in the rounding of the weights
        self.weights = self._trial = weights
        self.refresh()

    @property
    def sigma(self) -> float:
        """The penalty's curvature."""
        return self.split.sigma if self.split else 1.0

    @property
    def dtype(self) -> np.dtype:
        return self.loss.dtype

    @property
    def residual(self) -> float:
        """½‖gradient‖². Under ½‖w‖² and a smooth loss, that is the duality gap."""
        return float(np.vdot(self.gradient, self.gradient)) / 2

    def _penalise(self, weights: np.ndarray) -> None:
        self.proximal_point, self.penalty_gradient = self.split.trial(weights) if self.split else (weights, weights)

    def _add_gradients(self) -> None:
        self.gradient = self.loss.gradient()
        self.gradient += self.penalty_gradient

    def refresh(self) -> None:
        """Take in a change of the weights, the loss or the penalty's envelope."""
        self._penalise(self.weights)
        self._add_gradients()

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        return self.loss.precondition(gradient, self.sigma)

    def line(self, direction: np.ndarray) -> Callable[[float], float]:
        loss_slope = self.loss.line(direction)
        direction = direction.astype(self.weights.dtype, copy=False)

        def slope_at(length: float) -> float:
            self._trial = self.weights + (direction if length == 1 else length * direction)
            self._penalise(self._trial)
            return float(np.vdot(self.penalty_gradient, direction)) + loss_slope(length, self._trial)

        return slope_at

    def accept(self, length: float) -> None:
        self.weights = self._trial
        self.loss.accept(length)
        self._add_gradients()

    def drift(self) -> float:
        """What an update of the penalty's multiplier would gain."""
        if self.split is None:
            return 0.0
        change = self.penalty_gradient - self.split.multiplier
        return float(np.vdot(change, change)) / self.sigma

    def update_multiplier(self, steps_taken: int) -> None:
        """A larger σ needs fewer updates but more steps between them, so it follows the count of steps."""
        if self.split is not None:
            self.split.multiplier = self.penalty_gradient
            if steps_taken <= 5 and self.sigma < self.largest_sigma:
                self.split.sigma *= 1.3
            elif steps_taken > 30:
                self.split.sigma /= 1.3
        self.refresh()


class Relaxed(LossTerm, Protocol):
    """A `LossTerm` that a solver drives. It may stand for a loss with a kink, and then comes nearer to it in time."""

    def iterate(self, n_iter: int, descent: Descent) -> Iterate:
        """The current point, for the driver."""

    def drift(self) -> float:
        """What an update of the loss's own multipliers would gain."""

    def recentre(self) -> None:
        """Update those multipliers."""

    def adapt(self, descent: Descent, gains: list[float]) -> None:
        """After a step, clear rounding errors or narrow the kink, as the gains of the steps so far call for."""


def descend(loss: Relaxed, descent: Descent, memory: int, max_iter: int) -> Iterator[Iterate]:
    """The augmented Lagrangian's outer loop. Multipliers are updated when that would gain more than a step does."""
    gains: list[float] = []
    since_update = 0
    for gain in islice(lbfgs_steps(descent, memory), max_iter):
        gains.append(gain)
        since_update += 1
        yield loss.iterate(len(gains), descent)
        loss.adapt(descent, gains)
        if not any(gains[-20:]) and len(gains) > 20:  # rounding leaves no way down
            return
        if since_update >= 3 and gain < 0.3 * (loss.drift() + descent.drift()):
            loss.recentre()
            descent.update_multiplier(since_update)
            since_update = 0
