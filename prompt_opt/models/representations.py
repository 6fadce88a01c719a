"""The three ways to show X to PROMPT. Each gives a problem, and a way back from its weights to a predictor."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
from sklearn.base import clone

from lift.blocks import BlockTransformer
from prompt_opt.common.matrices import dense
from prompt_opt.common.types import Matrix
from prompt_opt.models.kernels import KernelMap
from prompt_opt.models.predictors import BlockPredictor, KernelPredictor, Predictor
from prompt_opt.models.spread import Spread
from prompt_opt.objective import LinearPredictor, Problem
from prompt_opt.objective.block_design import BlockDesign
from prompt_opt.objective.penalties import as_penalty
from prompt_opt.targets import Grades, GradesLike

Posed = tuple[Problem, Callable[[np.ndarray], Predictor]]


def linear(X: Matrix | Spread, Y: GradesLike, **options: Any) -> Posed:
    """Every output is linear in X."""
    problem = X.problem(**options) if isinstance(X, Spread) else Problem.from_data(X, Y, **options)
    return problem, partial(LinearPredictor.from_weights, problem)


def kernelised(X: Matrix, Y: GradesLike, kernel_map: KernelMap, max_landmarks: int, seed: int, **options: Any) -> Posed:
    """Every output is linear in the kernel's features."""
    if not (as_penalty(options.get("penalty", "l2")).rotation_invariant or options.get("penalty_ratio") == 0):
        raise ValueError(
            f"The penalty {options['penalty']!r} depends on the axes of the features, and a kernel's features have "
            "no axes of their own. Use 'l2' or 'nuclear'."
        )
    features, projection = kernel_map.fit_transform(X, max_landmarks, seed)
    problem = Problem.from_data(features, Y, **options)
    problem.design.derived = True

    def predictor(w: np.ndarray) -> KernelPredictor:
        inner = LinearPredictor.from_weights(problem, w)
        return KernelPredictor(kernel_map, projection @ inner.coef.T, inner.intercept)

    return problem, predictor


def label_specific(X: Matrix, Y: GradesLike, features: BlockTransformer, seed: int, **options: Any) -> Posed:
    """Label k's output is linear in its own block, centred on the training mean, and in X if appended."""
    if not isinstance(features, BlockTransformer):
        raise TypeError(
            f"features must give a block per label, as LIFTFeatures does; got {features!r}. "
            "An ordinary transformer belongs in a Pipeline."
        )
    X = X.astype(np.float64, copy=False)
    common = X if features.append_original else None
    features = clone(features).set_params(append_original=False)
    if features.random_state is None:
        features.set_params(random_state=seed)
    targets = Grades.of(Y).masked()
    blocks = [dense(block) for block in features.fit(X, targets).training_blocks(X, targets)]
    # Without an intercept to absorb it, centring would change the model.
    means = [block.mean(axis=0) * bool(options["fit_intercept"]) for block in blocks]
    centred = [block - mean for block, mean in zip(blocks, means, strict=True)]
    problem = Problem.from_blocks(centred, Y, common=common, **options)

    def predictor(w: np.ndarray) -> BlockPredictor:
        design = cast(BlockDesign, problem.design)
        own = [w[index] for index in design.own_index]
        biases = np.array([weights[-1] if design.fit_intercept else 0.0 for weights in own])
        coefs = [weights[: len(mean)] for weights, mean in zip(own, means, strict=False)]
        intercept = biases[:-1] - biases[-1] - [coef @ mean for coef, mean in zip(coefs, means, strict=True)]
        return BlockPredictor(features, coefs, LinearPredictor(w[design.common_index].T, intercept))

    return problem, predictor
