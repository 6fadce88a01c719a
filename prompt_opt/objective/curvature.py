"""An inverse of σI + ρXᵀX, with which gradient methods precondition their steps."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from prompt_opt.common.matrices import squared_column_norms
from prompt_opt.common.types import Matrix
from prompt_opt.objective.spectrum import Spectrum


class Curvature:
    """Exact, given X's spectrum. Without one it keeps the diagonal, which suits sparse features."""

    def __init__(self, X: Matrix, spectrum: Spectrum | None) -> None:
        self.eigenvalues = squared_column_norms(X) if spectrum is None else spectrum.eigenvalues
        self.axes = None if spectrum is None else spectrum.axes

    def solve(self, G: np.ndarray, rho: np.ndarray, sigma: float) -> np.ndarray:
        """(σI + ρₖXᵀX)⁻¹ gₖ for each column k of G."""
        diagonal = sigma + self.eigenvalues[:, None] * rho
        if self.axes is None:
            return G / diagonal
        along = self.axes.T @ G
        if self.axes.shape[0] == self.axes.shape[1]:
            return self.axes @ (along / diagonal)
        return self.axes @ (along / diagonal - along / sigma) + G / sigma


Preconditioner: TypeAlias = Callable[[np.ndarray, np.ndarray, float], np.ndarray]  # of a gradient, ρ and σ
