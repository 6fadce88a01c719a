"""The estimator that solves one `Problem`: PROMPT, RankSVM and BSVM differ only in how they pose it."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from prompt_opt.cluster.data import PartitionedData, gathered
from prompt_opt.cluster.partitions import client_for, is_lazy
from prompt_opt.cluster.prediction import partitionwise
from prompt_opt.common.checks import check_positive
from prompt_opt.common.estimator import atomic_fit, draw_seeds
from prompt_opt.common.frames import weights_like
from prompt_opt.common.types import Matrix, MatrixLike
from prompt_opt.models.base import LabelRanker
from prompt_opt.models.predictors import Predictor
from prompt_opt.models.representations import Posed
from prompt_opt.objective import LinearPredictor
from prompt_opt.solvers import Solution
from prompt_opt.solvers.driver import iterate_path
from prompt_opt.targets import Grades, GradesLike
from prompt_opt.targets.offsets import WithOffset, as_offset, split_offset, with_offset

Features: TypeAlias = Matrix | PartitionedData | WithOffset


class MarginRanker(LabelRanker):
    """Subclasses have `solver`, `tol`, `max_iter`, `n_jobs` and `random_state`, and write `build_problem`."""

    path_parameter: ClassVar[str]  # the parameter that plays lam's part
    warm_start = False
    offset_scale = 1.0
    takes_offset_ = False  # whether it was fitted with an offset, and so needs one to predict

    def build_problem(
        self, X: Matrix | PartitionedData, grades: Grades, sample_weight: ArrayLike | None, seed: int
    ) -> Posed:
        raise NotImplementedError

    def _reads_partitions(self) -> bool:
        """Whether `build_problem` takes a `PartitionedData`."""
        return False

    def _prepared(
        self, X: MatrixLike, y: GradesLike, weights: ArrayLike | None, mask: ArrayLike | None, groups: ArrayLike | None
    ) -> tuple[Features, Grades, ArrayLike | None, ArrayLike | None]:
        """Validated features, grades, weights and groups. Partitions hold their own, and give an outline."""
        if isinstance(X, WithOffset):
            features, grades, weights, groups = self._prepared(X.X, y, weights, mask, groups)
            return WithOffset(features, as_offset(X.offset, grades.shape, grades.label_names)), grades, weights, groups
        if (client := client_for(X)) and self._reads_partitions():
            X = PartitionedData.of(client, X, y, weights, mask, groups)
        if not isinstance(X, PartitionedData):
            if not client and any(map(is_lazy, (X, y, weights, groups))):
                X, y, weights, groups = gathered(X, y, weights, groups)
            weights = weights_like(weights, X, y)
            groups = weights_like(groups, X, y)
            return *self._training_data(X, y, mask), weights, groups
        self._training_data(pd.DataFrame(np.zeros((len(X.extremes), X.n_features)), None, X.feature_names), X.extremes)
        return X, X.extremes, None, None

    def _posed(self, X: Features, grades: Grades, sample_weight: ArrayLike | None, seed: int) -> Posed:
        """`build_problem`, with the offset that X may carry."""
        X, offset = split_offset(X)
        problem, predictor = self.build_problem(X, grades, sample_weight, seed)
        if offset is not None and self.offset_scale:
            problem = replace(problem, pairs=problem.pairs.with_offset(self.offset_scale * offset))
        problem.design.column_names = list(getattr(self, "feature_names_in_", ()))
        return problem, predictor

    def _solved(
        self,
        X: Features,
        grades: Grades,
        sample_weight: ArrayLike | None,
        values: Sequence[float],
        start: np.ndarray | None = None,
    ) -> Iterator[tuple[Solution, Predictor]]:
        for value in values:
            check_positive(self.path_parameter, value)
        (seed,) = draw_seeds(0 if self.random_state is None else self.random_state, 1)
        problem, predictor = self._posed(X, grades, sample_weight, seed)
        if problem.n_constraints == 0:
            warnings.warn("There is nothing to learn: no two labels of any row form a pair with a cost.", stacklevel=4)
        if start is not None and len(start) != problem.n_weights:
            raise ValueError(
                f"A warm start needs the same features and labels: it has {len(start):,} weights, and this problem "
                f"has {problem.n_weights:,}."
            )
        options = {"max_iter": self.max_iter, "n_jobs": self.n_jobs, "random_state": seed}
        path = iterate_path(problem, values, self.solver, self.tol, start=start, **options)
        del start  # it may be large
        try:
            for solution in path:
                yield solution, predictor(solution.w)
        except KeyboardInterrupt as stop:
            if self.warm_start and (reached := vars(stop).pop("solution", None)) and reached.history:
                vars(stop)["fitted"] = vars(copy.copy(self)._keep(reached, predictor(reached.w)))
            raise

    def _keep(self, solution: Solution, predictor: Predictor) -> Self:
        self.predictor_ = predictor
        self.w_ = solution.w
        self.objective_ = solution.objective
        self.lower_bound_ = solution.lower_bound
        self.gap_ = solution.gap
        self.converged_ = solution.converged
        self.n_iter_ = solution.n_iter
        self.solver_ = solution.solver
        self.history_ = solution.history
        return self

    @atomic_fit
    def fit(
        self,
        X: MatrixLike,
        y: GradesLike,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """Fit to grades y. `mask` is true where a label is unknown.

        `offset` has n × q fixed scores that are added to the labels' outputs. Every prediction then needs one too.
        """
        start = getattr(self, "w_", None) if self.warm_start else None
        features, grades, weights, _ = self._prepared(with_offset(X, offset), y, sample_weight, mask, None)
        self.takes_offset_ = isinstance(features, WithOffset)
        values = [getattr(self, self.path_parameter)]
        return self._keep(*next(self._solved(features, grades, weights, values, start)))

    def score_path(
        self,
        X: MatrixLike,
        y: GradesLike,
        X_new: MatrixLike,
        values: Sequence[float],
        sample_weight: ArrayLike | None = None,
    ) -> Iterator[np.ndarray]:
        """Yield the scores of `X_new` for each of `values` of `path_parameter`, warm-starting each fit."""
        model = copy.copy(self)  # a fitted self stays as it is
        features, grades, weights, _ = model._prepared(X, y, sample_weight, None, None)
        X_new, offset = split_offset(X_new)
        X_new = model._new_features(X_new)
        added = 0 if offset is None else self.offset_scale * offset
        embedded = None
        for _, predictor in model._solved(features, grades, weights, values):
            embedded = predictor.embed(X_new) if embedded is None else embedded
            yield predictor(X_new, embedded) + added  # type: ignore[arg-type]  # each predictor takes its own kind

    @partitionwise
    def decision_function(self, X: MatrixLike, *, offset: ArrayLike | None = None) -> np.ndarray:
        """n × q scores: each label's output minus the threshold's."""
        return self._scores_with(with_offset(X, offset), self.offset_scale)

    def _scores_with(self, X: MatrixLike, offset_scale: float) -> np.ndarray:
        X, offset = split_offset(X)
        X = self._new_features(X)
        if self.takes_offset_ != (offset is not None):
            fitted = "with an offset, so it needs one" if self.takes_offset_ else "with no offset, so it takes none"
            raise ValueError(f"This model was fitted {fitted} to predict.")
        scores = self.predictor_(X)
        shift = as_offset(offset, scores.shape, self.label_names_)
        return scores if shift is None else scores + offset_scale * shift

    def _linear_predictor(self) -> LinearPredictor:
        if not isinstance(self.predictor_, LinearPredictor):
            raise AttributeError("Only a linear model has coef_ and intercept_.")
        return self.predictor_

    @property
    def coef_(self) -> np.ndarray:
        """q × d weights of a linear model's scores."""
        return self._linear_predictor().coef

    @property
    def intercept_(self) -> np.ndarray:
        return self._linear_predictor().intercept


CERTIFICATE = ("objective_", "lower_bound_", "gap_", "converged_", "solver_", "n_iter_")
