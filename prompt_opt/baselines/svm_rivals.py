"""One SVM a label, and one a pair of labels, on any kernel. Thousands of small problems share one Gram matrix."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import gen_batches

from prompt_opt.common.compiling import compiled
from prompt_opt.common.products import gram, transposed_product
from prompt_opt.common.types import Matrix
from prompt_opt.ensemble.context import FINAL_TOL, FOLD_TOL, FoldContext, KernelFeatures, Member

MAX_ROWS = 15_000
MAX_CELLS = 50_000_000  # of the Gram matrix, and of rows × SVMs
MAX_PASSES = 20_000


@compiled
def _descend(
    K: np.ndarray, y: np.ndarray, caps: np.ndarray, tol: float, coef: np.ndarray, outputs: np.ndarray, seed: int
) -> int:
    """Dual coordinate descent on each SVM, where coef = α·y and outputs = coef·K. It counts those left unfinished."""
    np.random.seed(seed)  # noqa: NPY002 - numba's own generator
    unfinished = 0
    for svm in range(len(y)):
        a = coef[svm]
        f = outputs[svm]
        sign = y[svm]
        rows = np.flatnonzero(sign * caps)
        for done in range(MAX_PASSES + 1):
            norm = slack = total = 0.0
            for i in rows:
                norm = norm + a[i] * f[i]
                total = total + a[i] * sign[i]
                slack += caps[i] * max(1.0 - sign[i] * f[i], 0.0)
            if norm + slack - total <= tol * (norm / 2 + slack):
                break
            unfinished += done == MAX_PASSES
            if done % 4 == 0:
                np.random.shuffle(rows)  # noqa: NPY002
            for i in rows:
                alpha = a[i] * sign[i] + (1.0 - sign[i] * f[i]) / K[i, i]
                step = sign[i] * min(max(alpha, 0.0), caps[i]) - a[i]
                if step != 0.0:
                    a[i] += step
                    column = K[i]
                    for j in range(len(f)):
                        f[j] += step * column[j]
    return unfinished


class KernelSVMs:
    """min ½‖w‖² + C Σ weight·max(0, 1 − y w·φ) for each row of `y`, in which 0 leaves an instance out."""

    def __init__(self, K: np.ndarray, y: np.ndarray, weights: np.ndarray) -> None:
        self.K = K
        self.y = y
        self.weights = weights
        self.coef, self.outputs = np.zeros((2, *y.shape))

    def solve(self, C: float, tol: float) -> np.ndarray:
        """Go on from the last C, which must be no larger, and return the outputs: instances × SVMs."""
        short = sum(
            _descend(self.K, self.y[some], C * self.weights, tol, self.coef[some], self.outputs[some], 0)
            for some in gen_batches(len(self.y), 16)
        )
        if short:
            warnings.warn(
                f"{short} SVMs stopped short of a gap of {tol:g} at C={C:g}.", ConvergenceWarning, stacklevel=2
            )
        return self.outputs.T


def soft_votes(margins: np.ndarray, q: int) -> np.ndarray:
    """Each label's votes less the calibration label's, from a margin for each pair of `np.triu_indices(q + 1, 1)`."""
    first, second = np.triu_indices(q + 1, 1)
    votes = np.tanh(margins) @ (np.eye(q + 1)[first] - np.eye(q + 1)[second])
    return votes[:, :-1] - votes[:, -1:]


@dataclass(frozen=True)
class _Votes:
    margins: Callable[[Matrix], np.ndarray]
    q: int

    def __call__(self, X: Matrix) -> np.ndarray:
        return soft_votes(self.margins(X), self.q)


def _member(kind: str, y: np.ndarray, view: KernelFeatures, training: FoldContext, votes: bool) -> Member:
    X = view.problem.design.common
    q = view.problem.n_labels
    y = np.ascontiguousarray(y.T, dtype=np.int8)
    costs = [lam / 10 for lam in view.lams]
    similarities = cache(lambda design: gram(design.common).astype(np.float32))

    def along_costs(seen: KernelFeatures, weights: np.ndarray) -> Iterator[np.ndarray]:
        svms = KernelSVMs(similarities(seen.problem.design), y, weights)
        return (soft_votes(svms.solve(C, FOLD_TOL), q) if votes else svms.solve(C, FOLD_TOL) for C in costs)

    def refit() -> Callable[[Matrix], np.ndarray]:
        whole = KernelSVMs(gram(X).astype(np.float32), y, training.rows.weights)
        whole.solve(C, FINAL_TOL)
        margins = view.predictor(transposed_product(X, whole.coef.T))
        return _Votes(margins, q) if votes else margins

    C, scores = training.best(costs, [along_costs(*fold) for fold in training.fold_views(view)])
    return Member(kind, C, scores, refit)


def _check_size(n: int, count: int) -> None:
    if n > MAX_ROWS or n * count > MAX_CELLS:
        raise ValueError(
            f"{count:,} SVMs on {n:,} rows are past the limits of {MAX_ROWS:,} rows and {MAX_CELLS:,} rows × SVMs."
        )


def svm_members(view: KernelFeatures, training: FoldContext) -> Iterator[Member]:
    _check_size(*training.rows.grades.shape)
    yield _member("SVM", 2 * (training.rows.grades.values > 0) - 1, view, training, votes=False)


def pairwise_members(view: KernelFeatures, training: FoldContext) -> Iterator[Member]:
    """Calibrated label ranking on the grades: a pair's SVM learns from the rows that grade its labels apart."""
    n, q = training.rows.grades.shape
    grades = training.rows.grades.values
    _check_size(n, q * (q + 1) // 2)
    first, second = np.triu_indices(q + 1, 1)
    levels = np.column_stack([np.where(grades > 0, grades, -1), np.zeros(n)])
    yield _member("pairwise SVMs", np.sign(levels[:, first] - levels[:, second]), view, training, votes=True)
