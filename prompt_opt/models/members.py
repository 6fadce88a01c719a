"""The models that AutoPROMPT blends. On one set of features all are linear, and share what is decomposed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from prompt_opt.common.matrices import is_sparse
from prompt_opt.common.types import Fold, Matrix
from prompt_opt.models.mixture import Mixer
from prompt_opt.objective import Problem
from prompt_opt.objective.grade_pairs import pairs_from_grades
from prompt_opt.objective.spectrum import Spectrum, shrinkage
from prompt_opt.solvers import Solution, solve
from prompt_opt.solvers.driver import iterate_path
from prompt_opt.targets import Grades, as_term_weights

# lam times the mean ‖x‖², so that one grid suits any features.
STRENGTHS = 10 ** np.arange(-1, 4.1, 0.5)
LARGEST_RIDGE = 4000  # features or rows, whichever are fewer


class Training(NamedTuple):
    """What every member is trained and judged on."""

    grades: Grades
    term_weights: Sequence[float]
    sample_weight: np.ndarray
    folds: list[Fold]
    mixer: Mixer
    n_jobs: int | None


class Member(NamedTuple):
    """A model at the lam that validation chose."""

    kind: str
    lam: float
    held_out: np.ndarray  # its out-of-fold scores
    refit: Callable[[], np.ndarray]  # its stacked weights, from all the rows


def _lams(problem: Problem) -> list[float]:
    design = problem.design
    return (STRENGTHS * design.n_instances / (design.mean_squared_norm * design.widths[0])).tolist()


def _best(path: Iterable[tuple[float, np.ndarray]], mixer: Mixer) -> tuple[float, np.ndarray]:
    """Follow a path of (lam, held-out scores) until its loss turns up or levels off: its far end is the dearest."""
    tried: list[tuple[float, float, np.ndarray]] = []
    for lam, scores in path:
        tried.append((mixer.loss(scores), lam, scores))
        least = min(tried, key=lambda each: each[0])
        # The start of a path is flat too, so a plateau counts only in its second half.
        level = 2 * len(tried) > len(STRENGTHS) and tried[-1][0] > 0.9995 * tried[-2][0]
        if level or (len(tried) > 2 and tried[-1][0] > 1.002 * least[0]):
            break
    return least[1:]


def margin_members(problem: Problem, training: Training) -> Iterator[Member]:
    """PROMPT itself. A fold is the whole problem with no pairs for the held-out rows, so the features are shared."""
    grades, lams, term_weights = training.grades, _lams(problem), as_term_weights(training.term_weights)

    def along_lams(train: np.ndarray) -> Iterator[Solution]:
        weights = training.sample_weight * np.isin(np.arange(len(grades)), train)
        fold = replace(problem, pairs=pairs_from_grades(grades.values, term_weights, weights))
        return iterate_path(fold, lams, n_jobs=training.n_jobs)

    def held_out(solutions: Sequence[Solution]) -> tuple[float, np.ndarray]:
        outputs = np.empty(problem.pairs.label_at.shape)
        for (_, test), solution in zip(training.folds, solutions, strict=True):
            outputs[test] = problem.outputs(solution.w)[test]
        return solutions[0].lam, outputs[:, :-1] - outputs[:, -1:]

    paths = zip(*(along_lams(train) for train, _ in training.folds), strict=True)
    lam, scores = _best(map(held_out, paths), training.mixer)
    yield Member("margin", lam, scores, lambda: solve(problem.with_lam(lam), n_jobs=training.n_jobs).w)


class _Regression:
    """Weighted ridge regression on some rows, for any targets and lam from one decomposition."""

    def __init__(self, X: Matrix, rows: np.ndarray, weights: np.ndarray) -> None:
        self.rows, self.roots = rows, np.sqrt(weights[rows])[:, None]
        self.spectrum = Spectrum(
            sparse.csr_matrix(X[rows].multiply(self.roots)) if is_sparse(X) else self.roots * X[rows]
        )

    def weights(self, targets: np.ndarray, lam: float) -> np.ndarray:
        """Feature-major weights for targets with NaN where unknown. Those take their label's mean."""
        targets = np.ma.masked_invalid(targets[self.rows])
        means = np.ma.filled(targets.mean(axis=0), 0)
        along = self.spectrum.basis.T @ (self.roots * np.ma.filled(targets - means, 0))
        W = self.spectrum.weights(shrinkage(self.spectrum.eigenvalues, np.array([lam])) * along)
        W[-1] += means
        return W


def least_squares_members(problem: Problem, training: Training) -> Iterator[Member]:
    """Ridge regression on relevance, and on the grades scaled so that each row's best is 1."""
    X, grades, everything = problem.design.common, training.grades.values, np.arange(len(training.grades))
    if min(X.shape) > LARGEST_RIDGE:
        return
    by_fold = [(_Regression(X, train, training.sample_weight), test) for train, test in training.folds]
    whole = cache(lambda: _Regression(X, everything, training.sample_weight))

    def held_out(targets: np.ndarray, lam: float) -> tuple[float, np.ndarray]:
        scores = np.empty(grades.shape)
        for regression, test in by_fold:
            scores[test] = X[test] @ regression.weights(targets, lam)
        return lam, scores

    def refit(targets: np.ndarray, lam: float) -> np.ndarray:
        return problem.design.stack(np.pad(whole().weights(targets, lam), ((0, 0), (0, 1))))

    relevance = np.sign(grades)
    scaled = grades / np.maximum(np.nan_to_num(grades).max(axis=1, keepdims=True), np.finfo(float).tiny)
    for kind, targets in (("least squares on relevance", relevance), ("least squares on grades", scaled)):
        lam, scores = _best((held_out(targets, lam / 10) for lam in _lams(problem)), training.mixer)
        yield Member(kind, lam, scores, partial(refit, targets, lam))
        if np.array_equal(relevance, scaled, equal_nan=True):
            return


FAMILIES = {"margin": margin_members, "least_squares": least_squares_members}
