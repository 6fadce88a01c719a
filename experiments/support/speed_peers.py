"""LIBLINEAR and skglm on the explicit A, each at the loosest of its tolerances that is accurate enough."""

import multiprocessing
import warnings
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection

import numba
import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from prompt_opt import Problem
from prompt_opt.solvers.timing import fastest
from support.speed_problems import generated

Fit = Callable[[sparse.csr_matrix, np.ndarray, float], np.ndarray]  # from A, signed costs and a tolerance to w


def signed_rows(problem: Problem) -> tuple[sparse.csr_matrix, np.ndarray]:
    """A and C with every other row's sign changed, so that a classifier sees two classes."""
    A = problem.constraint_matrix()
    signs = np.resize([1.0, -1.0], problem.n_constraints)
    A.data *= np.repeat(signs.astype(np.int8), np.diff(A.indptr))
    return A, signs * problem.costs


def _liblinear(loss: str, penalty: str, dual: bool, A: sparse.csr_matrix, costs: np.ndarray, tol: float) -> np.ndarray:
    options = {"dual": dual, "fit_intercept": False, "tol": tol, "max_iter": 10**8, "random_state": 0}
    if loss == "logistic":
        model = LogisticRegression(l1_ratio=float(penalty == "l1"), solver="liblinear", **options)
    else:
        model = LinearSVC(penalty, **options)
    return model.fit(A, np.sign(costs), np.abs(costs)).coef_[0]


class WeightedLoss:
    """A datafit for skglm, whose own take no weights. Its y holds the signed costs."""

    def __init__(self, logistic: bool) -> None:
        self.logistic = logistic

    def get_spec(self) -> tuple:
        return (("logistic", numba.boolean),)

    def params_to_dict(self) -> dict[str, bool]:
        return {"logistic": self.logistic}

    def initialize_sparse(self, data: np.ndarray, indptr: np.ndarray, indices: np.ndarray, y: np.ndarray) -> None:
        pass

    def value(self, y: np.ndarray, w: np.ndarray, Xw: np.ndarray) -> float:
        z = np.sign(y) * Xw
        return np.sum(np.abs(y) * (np.log1p(np.exp(-z)) if self.logistic else np.maximum(1 - z, 0) ** 2))

    def raw_grad(self, y: np.ndarray, Xw: np.ndarray) -> np.ndarray:
        z = np.sign(y) * Xw
        return -y * (1 / (1 + np.exp(z)) if self.logistic else 2 * np.maximum(1 - z, 0))

    def raw_hessian(self, y: np.ndarray, Xw: np.ndarray) -> np.ndarray:
        z = np.sign(y) * Xw
        return np.abs(y) * (1 / (2 + 2 * np.cosh(z)) if self.logistic else 2.0 * (z < 1) + 1e-6)

    def gradient(self, X: np.ndarray, y: np.ndarray, Xw: np.ndarray) -> np.ndarray:
        return X.T @ self.raw_grad(y, Xw)

    def gradient_sparse(
        self, data: np.ndarray, indptr: np.ndarray, indices: np.ndarray, y: np.ndarray, Xw: np.ndarray
    ) -> np.ndarray:
        slopes = self.raw_grad(y, Xw)
        gradient = np.zeros(len(indptr) - 1)
        for j in range(len(gradient)):
            for entry in range(indptr[j], indptr[j + 1]):
                gradient[j] += data[entry] * slopes[indices[entry]]
        return gradient


def _skglm(loss: str, penalty: str, A: sparse.csr_matrix, costs: np.ndarray, tol: float) -> np.ndarray:
    from skglm import penalties, solvers

    if penalty == "l1":
        solver = solvers.ProxNewton(max_iter=1000, tol=tol, fit_intercept=False)
        term = penalties.L1(1.0)
    else:
        solver = solvers.LBFGS(max_iter=10**5, tol=tol)
        term = penalties.L2(1.0)
    return solver.solve(A.tocsc(), costs, WeightedLoss(loss == "logistic"), term)[0]


def peers(loss: str, penalty: str) -> dict[str, tuple[Fit, float]]:
    """Each peer that solves this problem, with its loosest tolerance worth trying."""
    found: dict[str, tuple[Fit, float]] = {"LIBLINEAR primal": (partial(_liblinear, loss, penalty, False), 0.1)}
    if penalty == "l2":
        found = {"LIBLINEAR dual": (partial(_liblinear, loss, penalty, True), 10.0), **found}
    return {**found, "skglm": (partial(_skglm, loss, penalty), 3.0)}


def _timed(pipe: Connection, fit: Callable[[], np.ndarray], budget: float) -> None:
    pipe.send(fastest(fit, budget))


def _within(seconds: float, fit: Callable[[], np.ndarray]) -> tuple[float, np.ndarray] | None:
    """Time a fit in a fork, which shares the matrix and the compiled code and can be stopped."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_timed, args=(theirs, fit, min(0.5, seconds)))
    child.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(seconds + min(seconds, 1)) else None
    finally:
        child.kill()
        child.join()


def race(
    problem_of: Callable[[], Problem], loss: str, penalty: str, target: float, cap: float
) -> dict[str, float | None]:
    """Each peer's seconds to an objective of `target`, with A's assembly. None: past the cap, or an earlier peer."""
    warnings.simplefilter("ignore")
    _skglm(loss, penalty, *signed_rows(Problem.from_data(*generated(40, 10, 4, 2), fit_intercept=False)), 1e-3)
    assembly, (A, costs) = fastest(lambda: signed_rows(problem_of()), 1)
    problem = problem_of()
    seconds = dict[str, float | None]()
    for name, (fit, loosest) in peers(loss, penalty).items():
        seconds[name] = None
        for tol in loosest / 10 ** np.arange(0, 6, 0.5):
            if cap <= assembly or not (found := _within(cap - assembly, partial(fit, A, costs, tol))):
                break
            if problem.objective(found[1]) <= target:
                seconds[name] = assembly + found[0]
                cap = min(cap, assembly + found[0])
                break
    return seconds
