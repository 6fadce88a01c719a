"""The smooth losses beside the peer that a referee would write: scipy's L-BFGS, preconditioned and with no A."""

from statistics import geometric_mean

import numpy as np
from scipy import sparse
from scipy.optimize import OptimizeResult, minimize
from scipy.special import expit

from prompt_opt import Problem, solve
from prompt_opt.common.matrices import dense
from prompt_opt.common.types import Matrix
from prompt_opt.study import Table
from support.benchmark import Benchmark, Result, in_turn
from support.protocol import words
from support.speed_family import SMOOTH, TOL
from support.speed_problems import MAIN_SETS, training_half, warm_up

TYPICAL_CURVATURE = {"logistic": 0.1, "squared_hinge": 0.7}


def by_scipy(X: Matrix, Y: np.ndarray, loss: str, target: float) -> float:
    """Minimise at lam 1 until the objective is down to `target`, which the peer is told for nothing."""
    problem = Problem.from_data(X, Y, loss=loss)
    X = np.c_[dense(X), np.ones(len(Y))]
    X = sparse.csr_matrix(X) if np.mean(X != 0) < 0.2 else X
    width = Y.shape[1] + 1
    rows = problem.rows()
    higher = rows.instance * width + rows.higher
    lower = rows.instance * width + rows.lower
    costs = problem.costs
    # The change of variables W = axes · (scale ∘ V) makes the Hessian about the identity.
    if sparse.issparse(X):
        spread = np.ravel(X.power(2).sum(axis=0))
    else:
        spread, axes = np.linalg.eigh(X.T @ X)
        X = X @ axes
    mean_costs = (np.bincount(rows.higher, costs, width) + np.bincount(rows.lower, costs, width)) / len(Y)
    scale = 1 / np.sqrt(1 + np.outer(spread.clip(0), TYPICAL_CURVATURE[loss] * mean_costs))

    def objective(v: np.ndarray) -> tuple[float, np.ndarray]:
        W = scale * v.reshape(-1, width)
        outputs = (X @ W).ravel()
        margins = outputs[higher] - outputs[lower]
        if loss == "logistic":
            values = np.logaddexp(0, -margins)
            slopes = -costs * expit(-margins)
        else:
            shortfall = np.maximum(1 - margins, 0)
            values = shortfall**2
            slopes = -2 * costs * shortfall
        by_output = np.bincount(higher, slopes, outputs.size) - np.bincount(lower, slopes, outputs.size)
        gradient = W + X.T @ by_output.reshape(-1, width)
        return np.vdot(W, W) / 2 + costs @ values, (scale * gradient).ravel()

    def stop(intermediate_result: OptimizeResult) -> None:
        if intermediate_result.fun <= target:
            raise StopIteration

    options = {"maxiter": 10**5, "maxfun": 10**5, "ftol": 0, "gtol": 0}
    return minimize(
        objective, np.zeros(X.shape[1] * width), jac=True, method="L-BFGS-B", callback=stop, options=options
    ).fun


def beside_scipy(name: str, loss: str) -> Result:
    X, Y = training_half(name)
    warm_up(loss=loss)
    # This objective is above the optimum, so any error favours the peer.
    best = solve(Problem.from_data(X, Y, loss=loss), tol=1e-4)
    target = best.objective / (1 - TOL)
    (ours, theirs), (found, reached) = in_turn(
        lambda: solve(Problem.from_data(X, Y, loss=loss)), lambda: by_scipy(X, Y, loss, target)
    )
    if not (found.converged and best.lower_bound <= reached <= target):
        return {"failure": "stalled"}
    return {"ours": ours, "theirs": theirs, "solver": found.solver, "n_iter": found.n_iter}


def smooth_tables(bench: Benchmark) -> list[Table]:
    rows = []
    notes = []
    for loss in SMOOTH:
        ratios = []
        for name in MAIN_SETS:
            if "failure" in (found := bench.result(beside_scipy, name, loss)):
                rows.append([words(loss), name, found["failure"], "", "", "", ""])
                continue
            ratios.append(found["theirs"] / found["ours"])
            ours = [f"{found['ours']:.3g}", found["solver"].upper(), str(found["n_iter"])]
            rows.append([words(loss), name, *ours, f"{found['theirs']:.3g}", f"{ratios[-1]:.1f}"])
        if ratios:
            notes.append(
                f"{words(loss).capitalize()}, on {len(ratios)} of {len(MAIN_SETS)} problems: "
                f"geometric mean {geometric_mean(ratios):.1f}×, least {min(ratios):.1f}×."
            )
    method = (
        "The peer whitens dense features by their eigenvectors, and scales sparse ones by their norms. "
        f"Set-up is included. scipy's L-BFGS-B is told the optimum and stops within {TOL:g} of it; ours must certify "
        "that gap. The runs are made in turn, and each time is the median of up to five."
    )
    header = ["Loss", "Problem", "Ours", "Solver", "Iterations", "scipy", "Times faster"]
    return [
        Table("CPU seconds at λ = 1, beside whitened, matrix-free scipy", header, rows, [*notes, method, bench.note])
    ]
