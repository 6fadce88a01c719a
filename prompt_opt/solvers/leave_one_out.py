"""Each training row's outputs had its unit been left out, by one Newton step. docs/maths.md derives it.

A unit has the gradient g and the Hessian B in its rows' outputs. With T the inverse of the whole Hessian as those rows
see it, the step without the unit moves their outputs by T (I − BT)⁻¹ g, by Woodbury's identity.
"""

import numpy as np
from scipy import linalg, sparse

from prompt_opt.common.matrices import dense
from prompt_opt.common.row_blocks import row_spans
from prompt_opt.objective.hessian import LARGEST_FACTORISED
from prompt_opt.solvers.sensitivity import Optimum

MOST_WORK = 2e11  # multiply-adds, which take some seconds
LARGEST_UNIT = 0.02  # of the rows. One step cannot follow the change that more makes


def is_affordable(n_features: int, width: int, units: np.ndarray) -> bool:
    """Whether the exact Hessian can be inverted, and each unit's own system solved. `width` counts outputs."""
    sizes = np.unique(units, return_counts=True)[1].astype(float)
    n_weights = n_features * width
    work = len(units) * n_weights**2 + 10 * np.sum((sizes * width) ** 3)
    are_small = sizes.max() <= max(3, LARGEST_UNIT * len(units))
    return bool(n_weights <= LARGEST_FACTORISED and work <= MOST_WORK and are_small)


def _output_hessians(optimum: Optimum) -> sparse.csr_matrix:
    """Each row's Hessian in its own outputs, flattened. It is the Laplacian of the row's active pairs."""
    instance, higher, lower, curvature = optimum.hessian.rows
    n, width = optimum.outputs.shape
    cells = np.concatenate([a * width + b for a in (higher, lower) for b in (higher, lower)])
    values = np.concatenate([curvature, -curvature, -curvature, curvature])
    return sparse.csr_matrix((values, (np.tile(instance, 4), cells)), (n, width * width))


def left_out_outputs(optimum: Optimum, units: np.ndarray) -> np.ndarray:
    """n × (q + 1), without any offset. All labels must share their features."""
    X = optimum.problem.design.common
    width = optimum.outputs.shape[1]
    d = X.shape[1]
    lower = np.tril(linalg.lapack.dpotri(optimum.hessian.factor[0], lower=True)[0])
    inverse = lower + np.tril(lower, -1).T
    hessians = _output_hessians(optimum)
    outputs = optimum.outputs.copy()
    _, unit, sizes = np.unique(units, return_inverse=True, return_counts=True)
    for size in np.unique(sizes).tolist():  # units of one size are solved together
        rows = np.flatnonzero(sizes[unit] == size)
        members = rows[np.argsort(unit[rows], kind="stable")].reshape(-1, size)
        for span in row_spans(len(members), size * width * max(size * width, d)):
            some = members[span].ravel()
            count = len(some) // size
            features = dense(X[some]).reshape(count, size, d)
            T = np.empty((count, size, width, size, width))
            for k in range(width):
                along = features.reshape(-1, d) @ inverse[k * d : (k + 1) * d, k * d :]
                block = (along.reshape(count, -1, d) @ features.mT).reshape(count, size, width - k, size)
                T[:, :, k, :, k:] = block.transpose(0, 1, 3, 2)
                T[:, :, k:, :, k] = block.transpose(0, 3, 2, 1)
            B = hessians[some].toarray().reshape(count, size, width, width)
            BT = (B @ T.reshape(count, size, width, -1)).reshape(count, size * width, -1)
            gradients = optimum.output_gradient[some].reshape(count, -1, 1)
            changes = T.reshape(BT.shape) @ np.linalg.solve(np.eye(size * width) - BT, gradients)
            outputs[some] += changes.reshape(-1, width)
    return outputs
