"""The design in which every output uses the same features."""

from functools import cached_property

import numpy as np

from prompt_opt.common.matrices import compact, is_large, is_mapped, padded, side_by_side
from prompt_opt.common.products import product, row_slice, transposed_product
from prompt_opt.common.types import Matrix
from prompt_opt.objective.curvature import Preconditioner
from prompt_opt.objective.design import Design
from prompt_opt.objective.spectrum import shrinkage

LARGEST_COPIED = 60_000_000  # cells


class SharedDesign(Design):
    """Every output uses the same features; the intercept is a last feature of 1."""

    all_common = True

    def __init__(self, X: Matrix, n_outputs: int, fit_intercept: bool) -> None:
        X = compact(X)
        self.common = side_by_side(X, np.ones((X.shape[0], int(fit_intercept))))
        self.n_instances = X.shape[0]
        self.fit_intercept = fit_intercept
        self.widths = np.full(n_outputs, self.matrix.shape[1])
        self.work = float(self.matrix.size * n_outputs)  # multiply-adds in one product

    @property
    def matrix(self) -> Matrix:
        return self.common

    @property
    def column_groups(self) -> list[Matrix]:
        """`given` as matrices side by side, each dense or sparse."""
        return [self.given]

    def _keep_rows(self, span: slice | np.ndarray) -> None:
        self.common = self.common[span]

    def distinct_blocks(self) -> list[Matrix]:
        return [self.common]

    def split(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """W has a row for each output and a column for each feature."""
        d = len(weights) - self.fit_intercept
        return weights[:d].T, weights[d:].ravel()

    def join(self, W: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        return np.concatenate([W.T, intercepts.reshape(-1, len(W))])

    def preconditioner(self) -> Preconditioner:
        return self._common_curvature().solve_for_margins

    def ridge(self, dtype: np.dtype) -> "SharedRidge":
        return SharedRidge(self, dtype)

    def block(self, output: int) -> Matrix:
        """The features of one output."""
        return self.matrix

    def arrange(self, w: np.ndarray) -> np.ndarray:
        """Lay stacked weights out as `outputs` takes them: feature-major."""
        return np.ascontiguousarray(w.reshape(len(self.widths), -1).T)

    def zeros(self) -> np.ndarray:
        return np.zeros((self.widths[0], len(self.widths)))

    def stack(self, weights: np.ndarray) -> np.ndarray:
        """Undo `arrange`."""
        return weights.T.ravel()

    def outputs(self, weights: np.ndarray, span: slice = slice(None)) -> np.ndarray:
        """X W on a span of instances."""
        return product(row_slice(self.matrix, span), weights)

    def adjoint(self, output_duals: np.ndarray, span: slice = slice(None)) -> np.ndarray:
        """Xᵀ G for the output_duals G of a span of instances, laid out as by `arrange`."""
        return transposed_product(row_slice(self.matrix, span), output_duals)


class InPlaceDesign(SharedDesign):
    """Matrices of any type, side by side. They are copied only for a solver that needs them whole and in float64."""

    def __init__(self, groups: list[Matrix], n_outputs: int, fit_intercept: bool) -> None:
        self._groups = groups
        self.n_instances = groups[0].shape[0]
        self.fit_intercept = fit_intercept
        self.widths = np.full(n_outputs, sum(X.shape[1] for X in groups) + fit_intercept)
        self.work = float((sum(X.size for X in groups) + self.n_instances * fit_intercept) * n_outputs)

    @property
    def column_groups(self) -> list[Matrix]:
        return [self.common] if "common" in vars(self) else self._groups

    @property
    def given(self) -> Matrix:
        return self.column_groups[0] if len(self.column_groups) == 1 else self.common

    @cached_property
    def common(self) -> Matrix:  # type: ignore[override]
        return side_by_side(*map(compact, self._groups), np.ones((self.n_instances, int(self.fit_intercept))))

    def _keep_rows(self, span: slice | np.ndarray) -> None:
        if "common" in vars(self):
            super()._keep_rows(span)
        else:
            self._groups = [X[span] for X in self._groups]


def shared_design(X: Matrix, n_outputs: int, fit_intercept: bool) -> SharedDesign:
    if stays_in_place(X):
        return InPlaceDesign([X], n_outputs, fit_intercept)
    return SharedDesign(X, n_outputs, fit_intercept)


def stays_in_place(X: Matrix) -> bool:
    """Whether X is large, and either too large to copy or not float64 in memory."""
    return is_large(X) and (X.dtype != np.float64 or is_mapped(X) or X.size > LARGEST_COPIED)


class SharedRidge:
    """With XXᵀ = U diag(λ) Uᵀ, output k is U diag(ρₖλ/(1 + ρₖλ)) Uᵀ targetₖ.

    U is orthonormal, so single precision is safe however the features are scaled or shifted.
    """

    def __init__(self, design: SharedDesign, dtype: np.dtype) -> None:
        self.spectrum = design.spectrum
        self.n_outputs = len(design.widths)
        self.basis = self.spectrum.basis.astype(dtype, copy=False)
        self.width = padded(self.n_outputs, 8)
        self.work = self.basis.size * self.width / 4
        self.shrinkage, self.coordinates = np.zeros((2, self.basis.shape[1], self.width), dtype)

    def set_penalty(self, penalty: np.ndarray) -> None:
        self.shrinkage[:, : self.n_outputs] = shrinkage(self.spectrum.eigenvalues, penalty)

    def project(self, targets: np.ndarray, span: slice) -> np.ndarray:
        return self.basis[span].T @ targets.astype(self.basis.dtype, copy=False)

    def update(self, projection: np.ndarray) -> None:
        self.coordinates = self.shrinkage * projection

    def outputs(self, span: slice) -> np.ndarray:
        return self.basis[span] @ self.coordinates

    def exact_weights(self) -> np.ndarray:
        return self.spectrum.weights(self.coordinates[:, : self.n_outputs])

    def weights(self) -> np.ndarray:
        W = self.exact_weights()
        # What all outputs have in common changes no margin and only adds to the norm.
        return W - W.mean(axis=1, keepdims=True)
