"""The design in which each label has a block of features of its own."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from prompt_opt.common.matrices import compact, dense, side_by_side
from prompt_opt.common.products import gram, product, row_slice, transposed_product
from prompt_opt.common.types import Matrix
from prompt_opt.objective.curvature import Curvature, Preconditioner
from prompt_opt.objective.design import Design
from prompt_opt.objective.spectrum import Spectrum, shrinkage


class BlockDesign(Design):
    """Label k uses [its own block, the common features, 1]; the threshold uses its own block and 1."""

    all_common = False

    def __init__(self, blocks: Sequence[Matrix], common: Matrix | None, fit_intercept: bool) -> None:
        self.n_instances = blocks[0].shape[0]
        self.fit_intercept = fit_intercept
        ones = np.ones((self.n_instances, int(fit_intercept)))
        self.own = [side_by_side(block, ones) if block.shape[1] else ones for block in blocks]
        self.common = ones[:, :0] if common is None else compact(common)
        common_widths = [self.common.shape[1]] * (len(blocks) - 1) + [0]
        self.widths = np.array([own.shape[1] for own in self.own]) + common_widths
        self.work = float(sum(own.size for own in self.own) + self.common.size * len(blocks))
        self._split = [block.shape[1] for block in blocks]
        self.has_own_features = any(self._split)
        self._ends = np.cumsum(self.widths)
        self._common_starts = self._ends - self.widths + self._split

    @cached_property
    def _is_intercept(self) -> np.ndarray:
        return np.isin(np.arange(self._ends[-1]), self._ends - 1) & self.fit_intercept

    @cached_property
    def common_index(self) -> np.ndarray:
        """Where in w the weights of the common features stand, with a column for each label."""
        return self._common_starts[:-1] + np.arange(self.common.shape[1])[:, None]

    @cached_property
    def own_index(self) -> list[np.ndarray]:
        """Where in w each output's own block and intercept stand."""
        places = zip(self._ends, self.widths, self._common_starts, strict=True)
        return [np.r_[end - width : start, end - self.fit_intercept : end] for end, width, start in places]

    def _keep_rows(self, span: slice | np.ndarray) -> None:
        self.own = [own[span] for own in self.own]
        self.common = self.common[span]

    def distinct_blocks(self) -> list[Matrix]:
        return [self.block(output) for output in range(len(self.own))]

    def split(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The blocks differ in width, so W is one long row."""
        return weights[None, ~self._is_intercept], weights[self._is_intercept]

    def join(self, W: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        weights = np.empty(len(self._is_intercept), W.dtype)
        weights[~self._is_intercept] = W[0]
        weights[self._is_intercept] = intercepts
        return weights

    def preconditioner(self) -> Preconditioner:
        common = self._common_curvature()
        own = [Curvature.of(block, Spectrum(block) if min(block.shape) <= 2000 else None) for block in self.own]

        def solve(gradient: np.ndarray, rho: np.ndarray, sigma: float) -> np.ndarray:
            step = np.empty_like(gradient)
            step[self.common_index] = common.solve(gradient[self.common_index], rho[:-1], sigma)
            for k, (curvature, index) in enumerate(zip(own, self.own_index, strict=True)):
                step[index] = curvature.solve(gradient[index, None], rho[k : k + 1], sigma)[:, 0]
            return step

        return solve

    def ridge(self, dtype: np.dtype) -> "BlockRidge":
        return BlockRidge(self, dtype)

    def block(self, output: int) -> Matrix:
        """The features of one output."""
        own = self.own[output]
        split = self._split[output]
        if output == len(self.own) - 1:
            return own
        return side_by_side(own[:, :split], self.common, dense(own[:, split:]))

    def arrange(self, w: np.ndarray) -> np.ndarray:
        """Blocks work on the stacked weights as they are."""
        return w

    def zeros(self) -> np.ndarray:
        return np.zeros(self.widths.sum())

    def stack(self, weights: np.ndarray) -> np.ndarray:
        return weights

    def outputs(self, weights: np.ndarray, span: slice = slice(None)) -> np.ndarray:
        """Each output's features times its weights, on a span of instances."""
        outputs = np.column_stack(
            [row_slice(own, span) @ weights[index] for own, index in zip(self.own, self.own_index, strict=True)]
        )
        outputs[:, :-1] += product(row_slice(self.common, span), weights[self.common_index])
        return outputs

    def adjoint(self, output_duals: np.ndarray, span: slice = slice(None)) -> np.ndarray:
        """The transpose of `outputs`."""
        w = np.empty(self.widths.sum())
        for own, index, output_dual in zip(self.own, self.own_index, output_duals.T.copy(), strict=True):
            w[index] = row_slice(own, span).T @ output_dual
        w[self.common_index] = transposed_product(row_slice(self.common, span), output_duals[:, :-1].copy())
        return w


class BlockRidge:
    """One decomposition of the common features serves every label; its own block Φ is then eliminated.

    With F the common features' shrinkage and B = UᵀΦ, the own weights solve
    (I/ρ + ΦᵀΦ − BᵀFB) b = Φᵀt − BᵀFUᵀt, and the common part's coordinates are F(Uᵀt − Bb).
    """

    def __init__(self, design: BlockDesign, dtype: np.dtype) -> None:
        self.design = design
        self.spectrum = design.spectrum
        self.basis = self.spectrum.basis.astype(dtype, copy=False)
        self.width = len(design.own)
        self.work = self.basis.size * self.width / 4 + sum(own.size for own in design.own)
        self.grams = [gram(own.T) for own in design.own]
        self.overlaps = [transposed_product(own, self.spectrum.basis).T.copy() for own in design.own]
        self.own_weights = [np.zeros(own.shape[1]) for own in design.own]
        self.coordinates = np.zeros((self.basis.shape[1], self.width))
        self.ends = self.coordinates.size + np.cumsum([0] + [own.shape[1] for own in design.own])

    def set_penalty(self, penalty: np.ndarray) -> None:
        self.shrinkage = shrinkage(self.spectrum.eigenvalues, penalty).T.copy()
        self.shrinkage[-1] = 0  # the threshold has no common features
        self.inverses = []
        for own_gram, B, F, rho in zip(self.grams, self.overlaps, self.shrinkage, penalty, strict=True):
            curvature = dense(own_gram) - B.T @ (F[:, None] * B)
            floor = 1 / rho + 1e-14 * np.trace(own_gram)
            self.inverses.append(np.linalg.inv(curvature + floor * np.eye(len(curvature))))

    def project(self, targets: np.ndarray, span: slice) -> np.ndarray:
        common = targets.T.astype(self.basis.dtype) @ self.basis[span]
        own = [t @ row_slice(block, span) for block, t in zip(self.design.own, targets.T.copy(), strict=True)]
        return np.concatenate([common.ravel(), *own])

    def update(self, projection: np.ndarray) -> None:
        common = projection[: self.ends[0]].reshape(self.shrinkage.shape)
        for k, (B, F, inverse) in enumerate(zip(self.overlaps, self.shrinkage, self.inverses, strict=True)):
            self.own_weights[k] = inverse @ (projection[self.ends[k] : self.ends[k + 1]] - (F * common[k]) @ B)
            self.coordinates[:, k] = F * (common[k] - B @ self.own_weights[k])

    def outputs(self, span: slice) -> np.ndarray:
        own = [row_slice(block, span) @ b for block, b in zip(self.design.own, self.own_weights, strict=True)]
        return np.column_stack(own) + self.basis[span] @ self.coordinates.astype(self.basis.dtype)

    def weights(self) -> np.ndarray:
        return self.exact_weights()

    def exact_weights(self) -> np.ndarray:
        w = np.empty(self.design.widths.sum())
        w[self.design.common_index] = self.spectrum.weights(self.coordinates[:, :-1])
        for index, b in zip(self.design.own_index, self.own_weights, strict=True):
            w[index] = b
        return w
