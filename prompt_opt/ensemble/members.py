"""The models that AutoPROMPT blends: PROMPT itself, ridge regression, and the trees of `forest`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy import sparse

from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.types import Matrix
from prompt_opt.ensemble.context import FINAL_TOL, FOLD_TOL, Family, FoldContext, KernelFeatures, Member, label_means
from prompt_opt.ensemble.forest import tree_members
from prompt_opt.models.predictors import KernelPredictor
from prompt_opt.objective import LinearPredictor
from prompt_opt.objective.grade_pairs import pairs_from_grades
from prompt_opt.objective.spectrum import Spectrum, shrinkage
from prompt_opt.solvers import solve
from prompt_opt.solvers.driver import iterate_path
from prompt_opt.targets import as_term_weights

LARGEST_RIDGE = 4000  # features or rows, whichever are fewer


def margin_folds(view: KernelFeatures, training: FoldContext) -> list[Iterator[np.ndarray]]:
    """Each fold's path. It takes its rows of the whole problem's features, so the kernel is decomposed once."""
    problem = view.problem
    term_weights = as_term_weights(training.term_weights)

    def along_lams(seen: KernelFeatures, weights: np.ndarray) -> Iterator[np.ndarray]:
        rows = np.flatnonzero(weights)
        design = seen.problem.design
        pairs = pairs_from_grades(training.rows.grades.values[rows], term_weights, weights[rows])
        fold = replace(problem, design=design.part(rows), pairs=pairs)
        for solution in iterate_path(fold, view.lams, tol=FOLD_TOL):
            outputs = seen.problem.outputs(solution.w)
            yield outputs[:, :-1] - outputs[:, -1:]

    return [along_lams(*fold) for fold in training.fold_views(view)]


def margin_members(view: KernelFeatures, training: FoldContext) -> Iterator[Member]:
    """PROMPT itself."""
    problem = view.problem

    def refit() -> LinearPredictor | KernelPredictor:
        W = problem.design.arrange(solve(problem.with_lam(lam), tol=FINAL_TOL, n_jobs=training.n_jobs).w)
        return view.predictor(W[:, :-1] - W[:, -1:])

    lam, scores = training.best(view.lams, margin_folds(view, training))
    yield Member("margin", lam, scores, refit)


class _Regression:
    """Weighted ridge regression round the labels' means, for any targets, lam and rows from one decomposition."""

    def __init__(self, X: Matrix, weights: np.ndarray) -> None:
        self.X = X
        self.roots = np.sqrt(weights)[:, None]
        self.spectrum = Spectrum(sparse.csr_matrix(X.multiply(self.roots)) if is_sparse(X) else self.roots * X)

    def path(self, targets: np.ndarray, lams: Sequence[float], kept: np.ndarray) -> Iterator[np.ndarray]:
        """Feature-major weights at each lam, from the rows that are `kept`. Unknown targets take their label's mean."""
        known = kept[:, None] & ~np.isnan(targets)
        means = label_means(targets, kept * self.roots[:, 0] ** 2)
        projected = self.spectrum.basis.T @ (self.roots * np.where(known, targets - means, 0))
        left_out = self.spectrum.basis[~kept]
        overlap = left_out.T @ left_out if len(left_out) > left_out.shape[1] else None
        for lam in lams:
            root = np.sqrt(shrinkage(self.spectrum.eigenvalues, np.array([lam])))
            along = root * projected
            # Leaving rows out takes BᵀB from the normal equations, where B is the scaled basis on those rows.
            if overlap is not None:
                along = np.linalg.solve(np.eye(len(overlap)) - root * overlap * root.T, along)
            elif len(left_out):
                B = left_out * root.T
                along += B.T @ np.linalg.solve(np.eye(len(B)) - B @ B.T, B @ along)  # Woodbury's identity
            W = self.spectrum.weights(root * along)
            W[-1] += means
            yield W


def least_squares_members(view: KernelFeatures, training: FoldContext) -> Iterator[Member]:
    """Ridge regression on each of the `regression_targets`."""
    if min(view.problem.design.common.shape) > LARGEST_RIDGE:
        return
    lams = [lam / 10 for lam in view.lams]
    regression = cache(lambda design: _Regression(design.common, training.rows.weights))

    def along_lams(targets: np.ndarray, seen: KernelFeatures, weights: np.ndarray) -> Iterator[np.ndarray]:
        fitted = regression(seen.problem.design)
        return (fitted.X @ W for W in fitted.path(targets, lams, weights > 0))

    def refit(targets: np.ndarray, lam: float) -> LinearPredictor | KernelPredictor:
        return view.predictor(next(regression(view.problem.design).path(targets, [lam], np.ones(len(targets), bool))))

    for name, targets in training.regression_targets().items():
        lam, scores = training.best(lams, [along_lams(targets, *fold) for fold in training.fold_views(view)])
        yield Member(f"least squares on {name}", lam, scores, partial(refit, targets, lam))


FAMILIES: dict[str, Family] = {"margin": margin_members, "least_squares": least_squares_members, "trees": tree_members}
