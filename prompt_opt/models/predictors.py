"""Predictors: all that prediction needs of a solved problem, as plain arrays.

`embed(X)` is the part of scoring that does not depend on the weights, so a path computes it once.
"""

from dataclasses import dataclass

import numpy as np

from lift.blocks import BlockTransformer
from prompt_opt.common.types import Matrix
from prompt_opt.features.kernels import KernelMap
from prompt_opt.objective import LinearPredictor
from prompt_opt.objective.predictor import SparsePredictor


@dataclass(frozen=True, eq=False)
class KernelPredictor:
    """scores = k(X, landmarks) · dual_coef + intercept."""

    kernel_map: KernelMap
    dual_coef: np.ndarray
    intercept: np.ndarray

    def embed(self, X: Matrix) -> np.ndarray:
        return self.kernel_map.similarities(X)

    def __call__(self, X: Matrix, embedded: np.ndarray | None = None) -> np.ndarray:
        outputs = self.kernel_map.apply(X, self.dual_coef) if embedded is None else embedded @ self.dual_coef
        return outputs + self.intercept


@dataclass(frozen=True, eq=False)
class BlockPredictor:
    """score k = φₖ(x) · block_coef[k] + the linear part, which holds the intercepts."""

    features: BlockTransformer
    block_coef: list[np.ndarray]
    linear: LinearPredictor

    def embed(self, X: Matrix) -> list[Matrix]:
        return list(self.features.iter_blocks(X))

    def __call__(self, X: Matrix, embedded: list[Matrix] | None = None) -> np.ndarray:
        blocks = self.features.iter_blocks(X) if embedded is None else embedded
        own = np.column_stack([block @ coef for block, coef in zip(blocks, self.block_coef, strict=True)])
        return own + (self.linear(X) if self.linear.coef.size else self.linear.intercept)


Predictor = SparsePredictor | LinearPredictor | KernelPredictor | BlockPredictor
