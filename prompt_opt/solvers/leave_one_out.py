"""Each training row's outputs had it been left out, by one Newton step from the solution. docs/maths.md derives it.

Row i has the gradient gᵢ and the Hessian Bᵢ in its own outputs. Without the row, the step moves those outputs by
Sᵢ gᵢ, where Sᵢ is the inverse of the other rows' Hessian, as seen from the row's features.
"""

import numpy as np
from scipy import linalg, sparse

from prompt_opt.common.matrices import dense
from prompt_opt.common.row_blocks import row_spans
from prompt_opt.objective.implied import to_output_duals
from prompt_opt.objective.pairs import Rows
from prompt_opt.solvers.sensitivity import Optimum

LARGEST_EXACT = 1000  # weights
MOST_ROTATED = 100  # outputs. Among more, each is so loosely tied to any other that they are taken one by one


def _by_kind(rows: Rows, n: int, width: int) -> sparse.csr_matrix:
    """Each instance's curvatures, in the column higher · width + lower."""
    return sparse.csr_matrix((rows.cost, (rows.instance, rows.higher * width + rows.lower)), (n, width * width))


def _laplacians(ties: np.ndarray) -> np.ndarray:
    """From the curvatures between outputs, in the last two axes, to the Hessians in the outputs."""
    ties = ties + np.swapaxes(ties, -1, -2)
    return ties.sum(axis=-1)[..., None] * np.eye(ties.shape[-1]) - ties


def _exact_changes(optimum: Optimum) -> np.ndarray:
    """With Tᵢ the inverse of the whole Hessian as seen from row i, Woodbury's identity gives Sᵢ = Tᵢ (I − BᵢTᵢ)⁻¹."""
    X = optimum.problem.design.common
    n, width = optimum.outputs.shape
    d = X.shape[1]
    lower = np.tril(linalg.lapack.dpotri(optimum.hessian.factor[0], lower=True)[0])
    inverse = lower + np.tril(lower, -1).T
    by_kind = _by_kind(optimum.hessian.rows, n, width)
    changes = np.empty((n, width))
    for span in row_spans(n, width * max(width, d)):
        rows = dense(X[span])
        T = np.empty((len(rows), width, width))
        for k in range(width):
            along = (rows @ inverse[k * d : (k + 1) * d, k * d :]).reshape(len(rows), width - k, d)
            T[:, k, k:] = T[:, k:, k] = (along @ rows[:, :, None])[:, :, 0]
        B = _laplacians(by_kind[span].toarray().reshape(-1, width, width))
        changes[span] = (T @ np.linalg.solve(np.eye(width) - B @ T, optimum.output_gradient[span, :, None]))[:, :, 0]
    return changes


def _variances(basis: np.ndarray, eigenvalues: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """The diagonal of each Sᵢ, if the outputs are independent. XXᵀ = basis · diag(eigenvalues) · basisᵀ.

    Along each axis of the features, an output's Hessian is 1 + eigenvalue · (a mean of the rows' curvatures). That is
    exact if all rows have one curvature. The second round counts a row less if it is stiff, as it then yields less.
    """
    shares = np.square(basis)  # of each row in each axis; a column sums to 1
    counts = np.ones_like(curvatures)
    for _ in range(2):
        means = (shares.T @ (counts * curvatures)) / (shares.T @ counts)
        inverse = eigenvalues[:, None] / (1 + eigenvalues[:, None] * means)
        leverages = shares @ (means * inverse)
        variances = (shares @ inverse) / np.maximum(1 - leverages, 1e-12)
        counts = 1 / (1 + curvatures * variances)
    return variances


def _approximate_changes(optimum: Optimum) -> np.ndarray:
    """The outputs are rotated so that the penalty and the rows' mean Hessian are both diagonal."""
    problem = optimum.problem
    spectrum = problem.design.spectrum
    n, width = optimum.outputs.shape
    if width > MOST_ROTATED and problem.regulariser.is_ridge:
        duals, curvatures = optimum.outputs.copy(), np.empty((n, width))
        to_output_duals(problem.loss, problem.pairs, duals, 1.0, 1.0, False, curvatures)
        return -problem.lam * duals * _variances(spectrum.basis, spectrum.eigenvalues, problem.lam * curvatures)
    by_kind = _by_kind(optimum.hessian.rows, n, width)
    mean = _laplacians(np.asarray(by_kind.mean(axis=0)).reshape(width, width))
    axes = linalg.eigh(mean, problem.regulariser.label_matrix)[1]
    curvatures = np.zeros((n, width))
    by_higher = by_kind.tocsc()
    for higher in range(width):
        curvatures += by_higher[:, higher * width : (higher + 1) * width] @ (axes[higher] - axes) ** 2
    variances = _variances(spectrum.basis, spectrum.eigenvalues, curvatures)
    return (variances * (optimum.output_gradient @ axes)) @ axes.T


def left_out_outputs(optimum: Optimum) -> np.ndarray:
    """n × (q + 1), without any offset. All labels must share their features."""
    is_small = optimum.problem.n_weights <= LARGEST_EXACT
    return optimum.outputs + (_exact_changes if is_small else _approximate_changes)(optimum)
