"""Other methods under AutoPROMPT's protocol."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import ParameterGrid

from prompt_opt.baselines.smooth_rivals import lsep_members, maximum_entropy_members
from prompt_opt.baselines.svm_rivals import pairwise_members, svm_members
from prompt_opt.baselines.tree_rivals import boosted_members, forest_members, lambdamart_members
from prompt_opt.common.checks import check_choice
from prompt_opt.common.estimator import readable_by, seeded
from prompt_opt.common.types import Folds, Matrix, Seed
from prompt_opt.ensemble.blend import bounded, finite_range
from prompt_opt.ensemble.context import Family, FoldContext, KernelFeatures, Member
from prompt_opt.ensemble.kernel_blend import KernelBlend
from prompt_opt.ensemble.kernel_features import linear_view
from prompt_opt.ensemble.members import least_squares_members
from prompt_opt.features.kernels import KernelMap
from prompt_opt.metrics.registry import Metric
from prompt_opt.selection.learners import fit_learner, in_row_order, score_path, with_value
from prompt_opt.selection.search import Path, search
from prompt_opt.selection.thresholds import Threshold
from prompt_opt.targets import as_relevance
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.learners import label_scores

RIVALS: dict[str, Family] = {
    "ridge": least_squares_members,
    "svm": svm_members,
    "pairwise": pairwise_members,
    "lsep": lsep_members,
    "maximum_entropy": maximum_entropy_members,
    "extra_trees": forest_members,
    "boosted_trees": boosted_members,
    "lambdamart": lambdamart_members,
}
_TREES = ("extra_trees", "boosted_trees", "lambdamart")


def estimator_members(
    estimator: BaseEstimator, grid: Sequence[dict[str, object]], view: KernelFeatures, training: FoldContext
) -> Iterator[Member]:
    """A user's estimator on one kernel's features, at the best of its settings."""
    estimator = seeded(estimator, training.seed)

    def rows_of(seen: KernelFeatures) -> Instances:
        return training.rows.with_features(seen.problem.design.common[:, :-1])

    def held_out(by_fold: list[np.ndarray]) -> np.ndarray:
        scores = in_row_order(by_fold, training.folds)
        return bounded(scores, finite_range(scores))

    seen_by_fold = zip(training.fold_views(view), training.folds, strict=True)
    paths = [score_path(estimator, None, grid, rows_of(seen), fold, training.seed) for (seen, _), fold in seen_by_fold]
    found = search(
        Path(paths, len(grid), n_jobs=training.n_jobs), lambda by_fold: training.loss(held_out(by_fold))
    ).best
    scores = held_out(found.outcomes)

    def refit() -> "_OnKernel":
        learner = fit_learner(with_value(estimator, None, grid[found.place], training.seed), rows_of(view))
        return _OnKernel(learner, view.kernel_map, view.projection, finite_range(scores))

    yield Member(f"{type(estimator).__name__} {grid[found.place]}", found.place, scores, refit)


@dataclass(frozen=True)
class _OnKernel:
    learner: BaseEstimator
    kernel_map: KernelMap | None
    projection: np.ndarray | None
    limits: tuple[float, float]

    def __call__(self, X: Matrix) -> np.ndarray:
        features = X if self.kernel_map is None else self.kernel_map.apply(X, cast(np.ndarray, self.projection))
        return bounded(label_scores(self.learner, readable_by(self.learner, features)), self.limits)


class Rival(KernelBlend):
    """Another method, with all that AutoPROMPT has: its scaling, kernels, folds, blend, coupling and threshold.

    Parameters
    ----------
    method : str or estimator
        Any estimator with `fit`, and `decision_function` or `predict_proba`, which gets each kernel as features.
        Ours are "ridge" on relevance and on the grades; "svm", one a label; "pairwise" label ranking on the grades;
        "lsep"; "maximum_entropy" label-distribution learning; "extra_trees"; or, with the `lightgbm` extra,
        "boosted_trees" or "lambdamart". Trees use no kernel. Only "ridge" takes unknown labels.
    grid : dict, optional
        For an estimator: from the names of its parameters to the values to try, on each kernel.
    random_state, cv, metric, threshold, term_weights, max_landmarks, n_jobs, progress
        As in `AutoPROMPT`.

    Attributes
    ----------
    members_, cv_loss_
        As in `AutoPROMPT`. For trees, `lam` is the size of a leaf or the number of rounds. For an
        estimator it is the place in the grid, and `kind` has the settings.

    Examples
    --------
    >>> from prompt_opt.datasets import load_ranked_digits
    >>> data = load_ranked_digits(40)
    >>> Rival("ridge", cv=2).fit(data.X, data.Y).decision_function(data.X).shape
    (40, 10)
    """

    def __init__(
        self,
        method: str | BaseEstimator = "ridge",
        grid: Mapping[str, Sequence[object]] | None = None,
        random_state: Seed = None,
        *,
        cv: Folds | None = None,
        metric: str | Metric = "pro_loss",
        threshold: Threshold = None,
        term_weights: Sequence[float] | None = None,
        max_landmarks: int | None = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.method = method
        self.grid = grid
        self.random_state = random_state
        self.cv = cv
        self.metric = metric
        self.threshold = threshold
        self.term_weights = term_weights
        self.max_landmarks = max_landmarks
        self.n_jobs = n_jobs
        self.progress = progress

    def _families(self) -> Sequence[Family]:
        if not (self.grid is None or (isinstance(self.grid, Mapping) and not isinstance(self.method, str))):
            raise ValueError("grid is a dict of an estimator's parameters. Give a seed by name, as random_state=.")
        if not isinstance(self.method, str):
            return [partial(estimator_members, self.method, list(ParameterGrid(self.grid or {})))]
        return [RIVALS[check_choice("method", self.method, RIVALS)]]

    def _views(self, X: Matrix, training: FoldContext) -> Mapping[str, Callable[[], KernelFeatures]]:
        if isinstance(self.method, str) and self.method != "ridge":
            as_relevance(training.rows.grades)
        return {"linear": partial(linear_view, X, training)} if self.method in _TREES else super()._views(X, training)
