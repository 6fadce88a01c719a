"""The three ways to show X to PROMPT. Each gives a problem, and a way back from its weights to a predictor."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from sklearn.base import clone

from lift.blocks import BlockTransformer
from prompt_opt.common.matrices import dense
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.types import Matrix
from prompt_opt.features.kernels import KernelMap
from prompt_opt.models.predictors import BlockPredictor, KernelPredictor, Predictor
from prompt_opt.objective import LinearPredictor, Problem
from prompt_opt.objective.block_design import BlockDesign
from prompt_opt.objective.partitioned_problem import PartitionedProblem
from prompt_opt.objective.penalties import as_penalty
from prompt_opt.objective.predictor import SparsePredictor, SparseWeights
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.weights import as_counts

Formulation = tuple[Problem, Callable[[Any], Predictor]]  # from `Solution.stacked`

MAX_REPEATS = 20  # the mean weight past which label-specific features see the weights scaled down


def _linear_predictor(problem: Problem, w: np.ndarray | SparseWeights) -> Predictor:
    if isinstance(w, np.ndarray) and problem.design.all_common:
        return LinearPredictor.from_weights(problem, w)
    return SparsePredictor.of(SparseWeights.of(problem, w), problem.design.fit_intercept)


def linear(data: Partitions[Instances], flat_threshold: bool = False, **options: Any) -> Formulation:
    """Every output is linear in X. A flat threshold has its intercept alone."""
    if not data.is_local:
        if flat_threshold or "ties" in options:
            raise ValueError("flat_threshold and ties need all the rows in one process.")
        problem: Problem = PartitionedProblem.of(data, **options)
        return problem, partial(_linear_predictor, problem)
    rows = data.only
    problem = Problem.from_data(rows.X, rows.grades, sample_weight=rows.weights, **options)
    if flat_threshold:
        blocks = [np.empty((len(rows), 0))] * problem.pairs.n_outputs
        problem = replace(problem, design=BlockDesign(blocks, rows.X, problem.design.fit_intercept))
    return problem, partial(_linear_predictor, problem)


def kernelised(rows: Instances, kernel_map: KernelMap, max_landmarks: int, seed: int, **options: Any) -> Formulation:
    """Every output is linear in the kernel's features."""
    if not (as_penalty(options.get("penalty", "l2")).rotation_invariant or options.get("penalty_ratio") == 0):
        raise ValueError(
            f"The penalty {options['penalty']!r} depends on the axes of the features, and a kernel's features have "
            "no axes of their own. Use 'l2' or 'nuclear'."
        )
    features, projection = kernel_map.fit_transform(rows.X, max_landmarks, seed, rows.weights)
    problem = Problem.from_data(features, rows.grades, sample_weight=rows.weights, **options)
    problem.design.derived = True

    def predictor(w: np.ndarray) -> KernelPredictor:
        inner = LinearPredictor.from_weights(problem, w)
        return KernelPredictor(kernel_map, projection @ inner.coef.T, inner.intercept)

    return problem, predictor


def _training_blocks(features: BlockTransformer, X: Matrix, Y: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Fit the transformer, which knows no weights, to each row as often as its weight says. Return X's blocks."""
    counts = as_counts(weights)
    counts *= min(1, MAX_REPEATS * len(counts) / counts.sum())
    copies = np.where(counts > 0, np.maximum(counts.round(), 1), 0).astype(int)
    rows = np.repeat(np.arange(len(Y)), copies)
    repeated = X if (copies == 1).all() else X[rows]
    blocks = features.fit(repeated, Y[rows]).training_blocks(repeated, Y[rows])
    # Each row takes its first copy's block. One of no weight takes a neighbour's, which never counts.
    first = np.minimum(copies.cumsum() - copies, len(rows) - 1)
    return [dense(block)[first] for block in blocks]


def label_specific(rows: Instances, features: BlockTransformer, seed: int, **options: Any) -> Formulation:
    """Label k's output is linear in its own block, centred on the training mean, and in X if appended."""
    if not isinstance(features, BlockTransformer):
        raise TypeError(
            f"features must give a block per label, as LIFTFeatures does; got {features!r}. "
            "An ordinary transformer belongs in a Pipeline."
        )
    X = rows.X.astype(np.float64, copy=False)
    common = X if features.append_original else None
    features = clone(features).set_params(append_original=False)
    if features.random_state is None:
        features.set_params(random_state=seed)
    weights = rows.weights
    blocks = _training_blocks(features, X, rows.grades.relevance().masked(), weights)
    # Without an intercept to absorb it, centring would change the model.
    means = [weights @ block / weights.sum() * bool(options["fit_intercept"]) for block in blocks]
    centred = [block - mean for block, mean in zip(blocks, means, strict=True)]
    problem = Problem.from_blocks(centred, rows.grades, sample_weight=weights, common=common, **options)

    def predictor(w: np.ndarray) -> BlockPredictor:
        w = np.asarray(w)
        design = cast(BlockDesign, problem.design)
        own = [w[index] for index in design.own_index]
        biases = np.array([part[-1] if design.fit_intercept else 0.0 for part in own])
        coefs = [part[: len(mean)] for part, mean in zip(own, means, strict=False)]
        intercept = biases[:-1] - biases[-1] - [coef @ mean for coef, mean in zip(coefs, means, strict=True)]
        return BlockPredictor(features, coefs, LinearPredictor(w[design.common_index].T, intercept))

    return problem, predictor
