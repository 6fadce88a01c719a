"""The models that AutoPROMPT blends, and the way that any member of a `KernelBlend` is tuned."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.types import Fold, Matrix
from prompt_opt.models.kernels import KernelMap
from prompt_opt.models.mixture import Mixer
from prompt_opt.models.predictors import KernelPredictor
from prompt_opt.objective import LinearPredictor, Problem
from prompt_opt.objective.grade_pairs import pairs_from_grades
from prompt_opt.objective.spectrum import Spectrum, shrinkage
from prompt_opt.solvers import solve
from prompt_opt.solvers.driver import iterate_path
from prompt_opt.targets import Grades, as_term_weights

# lam times the mean ‖x‖², so that one grid suits any features.
STRENGTHS = 10 ** np.arange(-1, 4.1, 0.5)
FOLD_TOL, FINAL_TOL = 3e-3, 1e-3  # duality gaps
LARGEST_RIDGE = 4000  # features or rows, whichever are fewer


class View(NamedTuple):
    """The training data under one kernel. The problem's features end with a column of ones."""

    problem: Problem
    kernel_map: KernelMap | None = None
    projection: np.ndarray | None = None
    by_fold: Sequence["View"] = ()  # for a kernel that learned from Y: the one that each fold's own rows give

    @property
    def lams(self) -> list[float]:
        design = self.problem.design
        return (STRENGTHS * design.n_instances / (design.mean_squared_norm * design.widths[0])).tolist()

    def predictor(self, W: np.ndarray) -> LinearPredictor | KernelPredictor:
        """From weights with a row for each of the problem's features to a function of X."""
        if self.kernel_map is None:
            return LinearPredictor(W[:-1].T.copy(), W[-1].copy())
        return KernelPredictor(self.kernel_map, self.projection @ W[:-1], W[-1].copy())


class Training(NamedTuple):
    """What every member is trained and judged on."""

    grades: Grades
    term_weights: Sequence[float]
    sample_weight: np.ndarray
    folds: list[Fold]
    mixer: Mixer
    n_jobs: int | None
    seed: int = 0

    @property
    def fold_weights(self) -> np.ndarray:
        """Folds × rows: each row's weight in that fold's fit, which is 0 where it is held out."""
        return np.array([self.sample_weight * np.isin(np.arange(len(self.grades)), train) for train, _ in self.folds])

    def fold_views(self, view: View) -> Iterator[tuple[View, np.ndarray]]:
        """Each fold's view, with its `fold_weights`."""
        return zip(view.by_fold or [view] * len(self.folds), self.fold_weights, strict=True)

    def held_out(self, by_fold: Iterable[np.ndarray]) -> np.ndarray:
        """From each fold's outputs for all rows, those of the fold that held each row out."""
        parts = [outputs[test] for outputs, (_, test) in zip(by_fold, self.folds, strict=True)]
        return np.vstack(parts)[np.argsort(np.concatenate([test for _, test in self.folds]))]

    def regression_targets(self) -> dict[str, np.ndarray]:
        """Relevance, and the grades scaled so that each row's best is 1 if those differ from it."""
        grades = self.grades.values
        scaled = grades / np.maximum(np.nan_to_num(grades).max(axis=1, keepdims=True), np.finfo(float).tiny)
        same = np.array_equal(np.sign(grades), scaled, equal_nan=True)
        return {"relevance": np.sign(grades)} | ({} if same else {"grades": scaled})

    def best(self, values: Iterable[float], paths: Sequence[Iterator[np.ndarray]]) -> tuple[float, np.ndarray]:
        """The best of `values` and its held-out scores. Each fold's path yields the scores of all rows at each value.

        It stops when the loss turns up or levels off, since a path's far end is the dearest.
        """
        tried: list[tuple[float, float, np.ndarray]] = []
        for value in values:
            scores = self.held_out(map(next, paths))
            tried.append((self.mixer.loss(scores), value, scores))
            least = min(tried, key=lambda each: each[0])
            # The start of a path is flat too, so a plateau counts only in its second half.
            level = 2 * len(tried) > len(STRENGTHS) and tried[-1][0] > 0.9995 * tried[-2][0]
            if level or (len(tried) > 2 and tried[-1][0] > 1.002 * least[0]):
                break
        return least[1:]


class Member(NamedTuple):
    """A model at the lam that validation chose."""

    kind: str
    lam: float
    held_out: np.ndarray  # its out-of-fold scores
    refit: Callable[[], Callable[[Matrix], np.ndarray]]  # fits all the rows, and returns the function from X to scores


Family: TypeAlias = Callable[[View, Training], Iterator[Member]]


def margin_members(view: View, training: Training) -> Iterator[Member]:
    """PROMPT itself. A fold takes its rows of the whole problem's features, so the kernel is decomposed once."""
    problem, term_weights = view.problem, as_term_weights(training.term_weights)

    def along_lams(seen: View, weights: np.ndarray) -> Iterator[np.ndarray]:
        rows, design = np.flatnonzero(weights), seen.problem.design
        pairs = pairs_from_grades(training.grades.values[rows], term_weights, weights[rows])
        fold = replace(problem, design=design.part(rows), pairs=pairs)
        for solution in iterate_path(fold, view.lams, tol=FOLD_TOL, n_jobs=training.n_jobs):
            outputs = seen.problem.outputs(solution.w)
            yield outputs[:, :-1] - outputs[:, -1:]

    def refit() -> LinearPredictor | KernelPredictor:
        W = problem.design.arrange(solve(problem.with_lam(lam), tol=FINAL_TOL, n_jobs=training.n_jobs).w)
        return view.predictor(W[:, :-1] - W[:, -1:])

    lam, scores = training.best(view.lams, [along_lams(*fold) for fold in training.fold_views(view)])
    yield Member("margin", lam, scores, refit)


class _Regression:
    """Weighted ridge regression round the labels' means, for any targets, lam and rows from one decomposition."""

    def __init__(self, X: Matrix, weights: np.ndarray) -> None:
        self.X, self.roots = X, np.sqrt(weights)[:, None]
        self.spectrum = Spectrum(sparse.csr_matrix(X.multiply(self.roots)) if is_sparse(X) else self.roots * X)

    def weights(self, targets: np.ndarray, lam: float, kept: np.ndarray) -> np.ndarray:
        """Feature-major weights from the rows that are `kept`. Unknown targets take their label's mean."""
        known = kept[:, None] & ~np.isnan(targets)
        weights = known * self.roots**2
        means = (weights * np.nan_to_num(targets)).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
        root = np.sqrt(shrinkage(self.spectrum.eigenvalues, np.array([lam])))
        along = root * (self.spectrum.basis.T @ (self.roots * np.where(known, targets - means, 0)))
        # Leaving rows out takes BᵀB from the normal equations, where B is the scaled basis on those rows.
        B = self.spectrum.basis[~kept] * root.T
        if len(B) > B.shape[1]:
            along = np.linalg.solve(np.eye(B.shape[1]) - B.T @ B, along)
        elif len(B):
            along += B.T @ np.linalg.solve(np.eye(len(B)) - B @ B.T, B @ along)
        W = self.spectrum.weights(root * along)
        W[-1] += means
        return W


def least_squares_members(view: View, training: Training) -> Iterator[Member]:
    """Ridge regression on each of the `regression_targets`."""
    if min(view.problem.design.common.shape) > LARGEST_RIDGE:
        return
    lams = [lam / 10 for lam in view.lams]
    regression = cache(lambda design: _Regression(design.common, training.sample_weight))

    def along_lams(targets: np.ndarray, seen: View, weights: np.ndarray) -> Iterator[np.ndarray]:
        fitted = regression(seen.problem.design)
        return (fitted.X @ fitted.weights(targets, lam, weights > 0) for lam in lams)

    def refit(targets: np.ndarray, lam: float) -> LinearPredictor | KernelPredictor:
        return view.predictor(regression(view.problem.design).weights(targets, lam, np.ones(len(targets), bool)))

    for name, targets in training.regression_targets().items():
        lam, scores = training.best(lams, [along_lams(targets, *fold) for fold in training.fold_views(view)])
        yield Member(f"least squares on {name}", lam, scores, partial(refit, targets, lam))


FAMILIES: dict[str, Family] = {"margin": margin_members, "least_squares": least_squares_members}
