"""Rough inverses of the Hessian, with which gradient methods precondition their steps."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from prompt_opt.common.compiling import compiled
from prompt_opt.common.matrices import is_sparse, squared_column_norms
from prompt_opt.common.types import Matrix
from prompt_opt.objective.spectrum import Spectrum


@compiled
def _solve_about_mean(
    spread: np.ndarray, mean: np.ndarray, rho: np.ndarray, sigma: float, G: np.ndarray, out: np.ndarray
) -> None:
    """(σI + ρₖ·(diag(spread) + mean·meanᵀ))⁻¹ gₖ by Sherman–Morrison, whose subtraction needs double precision."""
    along = np.zeros(len(rho))
    length = np.zeros(len(rho))
    for j in range(len(G)):
        for k in range(len(rho)):
            share = mean[j] / (sigma + rho[k] * spread[j])
            along[k] += share * G[j, k]
            length[k] += share * mean[j]
    for k in range(len(rho)):
        along[k] *= rho[k] / (1 + rho[k] * length[k])
    for j in range(len(G)):
        for k in range(len(rho)):
            out[j, k] = (G[j, k] - mean[j] * along[k]) / (sigma + rho[k] * spread[j])


class Curvature:
    """XᵀX, exactly as eigenvalues along `axes`, or roughly as diag(`spread`) + mean·meanᵀ.

    The rough form suits sparse features, which are nearly uncorrelated apart from their common mean.
    """

    def __init__(self, spread: np.ndarray, axes: np.ndarray | None = None, mean: np.ndarray | None = None) -> None:
        self.spread = spread
        self.axes = axes
        self.mean = np.zeros(len(spread)) if mean is None else mean

    @classmethod
    def about_mean(cls, sums: np.ndarray, squares: np.ndarray, n: int) -> "Curvature":
        """From the sums of X's columns and of their squares."""
        mean = sums / np.sqrt(n)
        return cls(np.maximum(squares - mean**2, 0), mean=mean)

    @classmethod
    def of(cls, X: Matrix, spectrum: Spectrum | None) -> "Curvature":
        if spectrum is not None:
            return cls(spectrum.eigenvalues, spectrum.axes)
        if not is_sparse(X):  # a kernel's features, whose columns are orthogonal already
            return cls(squared_column_norms(X))
        return cls.about_mean(X.T @ np.ones(X.shape[0]), squared_column_norms(X), X.shape[0])

    def solve(self, G: np.ndarray, rho: np.ndarray, sigma: float) -> np.ndarray:
        """(σI + ρₖXᵀX)⁻¹ gₖ for each column k of G. One ρ may serve all the columns."""
        if self.axes is None:
            if len(G) != len(self.spread):  # the compiled loop checks no bounds
                raise ValueError(f"G must have {len(self.spread)} rows, got {len(G)}.")
            rho = np.full(G.shape[1], rho, np.float64)
            step = np.empty(G.shape, G.dtype)
            _solve_about_mean(self.spread, self.mean, rho, float(sigma), np.ascontiguousarray(G), step)
            return step
        diagonal = sigma + self.spread[:, None] * rho
        along = self.axes.T @ G
        if self.axes.shape[0] == self.axes.shape[1]:
            return self.axes @ (along / diagonal)
        return self.axes @ (along / diagonal - along / sigma) + G / sigma  # off the axes, only σ acts

    def solve_for_margins(self, G: np.ndarray, rho: np.ndarray, sigma: float) -> np.ndarray:
        """`solve` where all outputs share X. What they have in common changes no margin, so only σ acts on it."""
        averaging = np.full((G.shape[1], 1), 1 / G.shape[1], G.dtype)
        common = G @ averaging
        step = self.solve(G - common, rho, sigma)
        step += common / sigma - step @ averaging
        return step


@compiled
def _add_lengths(inverse: np.ndarray, share: np.ndarray, lengths: np.ndarray) -> None:
    for j in range(len(share)):
        for k in range(len(lengths)):
            lengths[k] += np.float64(share[j, k]) ** 2 / inverse[j, k]


@compiled
def _solve_by_weight(
    inverse: np.ndarray, share: np.ndarray, lengths: np.ndarray, G: np.ndarray, out: np.ndarray
) -> None:
    """Sherman–Morrison for each output, with the part that all outputs have in common passed through unchanged."""
    width = G.shape[1]
    along = np.zeros(width)
    common = np.empty(len(G))
    for j in range(len(G)):
        total = 0.0
        for k in range(width):
            total += G[j, k]
        common[j] = mean = total / width
        for k in range(width):
            along[k] += share[j, k] * (G[j, k] - mean)
    along /= lengths
    for j in range(len(G)):
        mean = common[j]
        total = 0.0
        for k in range(width):
            step = (G[j, k] - mean) * inverse[j, k] - share[j, k] * along[k]
            out[j, k] = step
            total += step
        shift = out.dtype.type(mean - total / width)
        for k in range(width):
            out[j, k] += shift


class CurvatureByWeight:
    """I + Σᵢ hᵢₖ·xᵢxᵢᵀ for each output k, as a diagonal about that output's own weighted mean of the rows.

    h is the loss's second derivative. With many labels, each label's h is 0 on most rows, and the others are unlike the
    average row. A model for each label then halves the steps. The features must be nearly uncorrelated.
    """

    def __init__(self, totals: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> None:
        """From Σᵢ hᵢₖ, Σᵢ hᵢₖ·xᵢⱼ and Σᵢ hᵢₖ·xᵢⱼ²."""
        # Output k's model is diag(1 + squares − m²) + m·mᵀ, where m = sums/√totals.
        m = sums / np.sqrt(np.maximum(totals, 1e-30)).astype(sums.dtype)
        diagonal = np.square(m)
        np.subtract(squares, diagonal, out=diagonal)
        np.maximum(diagonal, 0, out=diagonal)
        diagonal += 1
        self.inverse = np.reciprocal(diagonal, out=diagonal)
        self.share = np.multiply(m, self.inverse, out=m)
        self.lengths = np.ones(len(totals))
        _add_lengths(self.inverse, self.share, self.lengths)

    def solve(self, G: np.ndarray) -> np.ndarray:
        if G.shape != self.inverse.shape:  # the compiled loop checks no bounds
            raise ValueError(f"G must have shape {self.inverse.shape}, got {G.shape}.")
        step = np.empty(G.shape, G.dtype)
        _solve_by_weight(self.inverse, self.share, self.lengths, np.ascontiguousarray(G), step)
        return step


Preconditioner: TypeAlias = Callable[[np.ndarray, np.ndarray, float], np.ndarray]  # of a gradient, ρ and σ
