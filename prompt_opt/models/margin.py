"""The estimator that solves one `Problem`: PROMPT, RankSVM and BSVM differ only in how they pose it."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np

from prompt_opt.common.checks import check_positive
from prompt_opt.common.estimator import atomic_fit, fixed_seed, keep_if_interrupted
from prompt_opt.common.partitions import Partitions
from prompt_opt.common.types import ArrayLike, Matrix, MatrixLike
from prompt_opt.models.base import LabelRanker
from prompt_opt.models.predictors import Predictor
from prompt_opt.models.representations import Formulation
from prompt_opt.objective import LinearPredictor
from prompt_opt.objective.predictor import SparsePredictor, SparseWeights
from prompt_opt.solvers import Solution
from prompt_opt.solvers.driver import iterate_path
from prompt_opt.targets import GradesLike
from prompt_opt.targets.instances import Instances


class MarginRanker(LabelRanker):
    """Subclasses have `solver`, `tol`, `max_iter`, `n_jobs` and `random_state`, and write `build_problem`."""

    path_parameter: ClassVar[str]  # the parameter that plays lam's part
    warm_start = False
    offset_scale = 1.0

    def build_problem(self, data: Partitions[Instances], seed: int) -> Formulation:
        """The problem without its offset, and the way from its weights to a predictor."""
        raise NotImplementedError

    def _formulate(self, data: Partitions[Instances], seed: int = 0) -> Formulation:
        problem, predictor = self.build_problem(data, seed)
        if data.is_local and data.only.offset is not None and self.offset_scale:
            problem = replace(problem, pairs=problem.pairs.with_offset(self.offset_scale * data.only.offset))
        problem.design.column_names = list(getattr(self, "feature_names_in_", ()))
        return problem, predictor

    def _solutions(
        self, data: Partitions[Instances], values: Sequence[float], start: Any = None
    ) -> Iterator[tuple[Solution, Predictor]]:
        """Solve at each value of `path_parameter`, from the last solution."""
        for value in values:
            check_positive(self.path_parameter, value)
        seed = fixed_seed(self.random_state)
        problem, predictor = self._formulate(data, seed)
        if problem.n_constraints == 0:
            warnings.warn("There is nothing to learn: no two labels of any row form a pair with a cost.", stacklevel=4)
        if start is not None and len(start) != problem.n_weights and problem.design.derived:
            start = None  # a kernel has other landmarks now
        if start is not None and len(start) != problem.n_weights:
            raise ValueError(
                f"A warm start needs the same features and labels: it has {len(start):,} weights, and this problem "
                f"has {problem.n_weights:,}."
            )
        if getattr(self, "converged_", False) and self.solver_ == "dcd" and not problem.loss.smooth:
            start = None  # dcd works on multipliers. At a kink the weights do not settle them, and a guess slows it.

        def keep_best_point(reached: Solution) -> None:
            if self.warm_start and reached.history:
                keep_if_interrupted(self._keep(reached, predictor(reached.stacked)))

        options = {"max_iter": self.max_iter, "n_jobs": self.n_jobs, "random_state": seed}
        path = iterate_path(
            problem, values, self.solver, self.tol, start=start, on_interrupt=keep_best_point, **options
        )
        del start  # it may be large
        for solution in path:
            yield solution, predictor(solution.stacked)

    def _keep(self, solution: Solution, predictor: Predictor) -> Self:
        self.predictor_ = predictor
        self.stacked_ = None if isinstance(predictor, SparsePredictor) else solution.w  # it has them already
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
        start = self._weights() if self.warm_start and hasattr(self, "predictor_") else None
        data = self._training_data(X, y, sample_weight, mask, offset=offset)
        return self._keep(*next(self._solutions(data, [getattr(self, self.path_parameter)], start)))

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
        data = model._training_data(X, y, sample_weight)
        yield from model._scores_along(data, model._new_features(X_new), values)

    def _scores_along(
        self, data: Partitions[Instances], X_new: Matrix, values: Sequence[float]
    ) -> Iterator[np.ndarray]:
        embedded = None
        for _, predictor in self._solutions(data, values):
            if embedded is None:
                embedded = predictor.embed(X_new)
            yield predictor(X_new, embedded)  # type: ignore[arg-type]  # each predictor takes its own kind

    def _offset_scale(self) -> float:
        return self.offset_scale

    def _raw_scores(self, X: MatrixLike, offset: np.ndarray | None) -> np.ndarray:
        scores = self.predictor_(self._new_features(X))
        return scores if offset is None else scores + self._offset_scale() * offset

    def _weights(self) -> np.ndarray | SparseWeights:
        return cast(SparsePredictor, self.predictor_).stacked if self.stacked_ is None else self.stacked_

    @property
    def w_(self) -> np.ndarray:
        return np.asarray(self._weights())

    def _linear_predictor(self) -> LinearPredictor | SparsePredictor:
        if not isinstance(self.predictor_, LinearPredictor | SparsePredictor):
            raise AttributeError("Only a linear model has coef_ and intercept_.")
        return self.predictor_

    @property
    def coef_(self) -> np.ndarray:
        """q × d weights of a linear model's scores. A sparse model makes this array each time that it is asked for."""
        return self._linear_predictor().coef

    @property
    def intercept_(self) -> np.ndarray:
        return self._linear_predictor().intercept


CERTIFICATE = ("objective_", "lower_bound_", "gap_", "converged_", "solver_", "n_iter_")
