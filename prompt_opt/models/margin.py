"""The estimator that solves one `Problem`: PROMPT, RankSVM and BSVM differ only in how they pose it."""

import copy
import inspect
import warnings
from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from prompt_opt.common.checks import check_positive
from prompt_opt.common.cluster import client_for
from prompt_opt.common.estimator import all_or_nothing, draw_seeds
from prompt_opt.common.frames import weights_like
from prompt_opt.common.types import Matrix, MatrixLike
from prompt_opt.models.base import LabelRanker
from prompt_opt.models.partitionwise import partitionwise
from prompt_opt.models.predictors import Predictor
from prompt_opt.models.representations import Posed
from prompt_opt.models.spread import Spread
from prompt_opt.objective import LinearPredictor
from prompt_opt.solvers import Solution
from prompt_opt.solvers.driver import iterate_path
from prompt_opt.targets import Grades, GradesLike


class MarginRanker(LabelRanker):
    """Subclasses have `solver`, `tol`, `max_iter`, `n_jobs` and `random_state`, and write `_pose`."""

    path_parameter: ClassVar[str]  # the parameter that plays lam's part
    warm_start = False

    def _pose(self, X: Matrix | Spread, grades: Grades, sample_weight: ArrayLike | None, seed: int) -> Posed:
        raise NotImplementedError

    def _reads_partitions(self) -> bool:
        """Whether `_pose` takes a `Spread`."""
        return False

    def _prepared(
        self, X: MatrixLike, y: GradesLike, weights: ArrayLike | None, mask: ArrayLike | None, groups: ArrayLike | None
    ) -> tuple[Matrix | Spread, Grades, ArrayLike | None, ArrayLike | None]:
        """Validated features, grades, weights and groups. A `Spread` holds them all, and the grades only sum it up."""
        if (client := client_for(X)) and self._reads_partitions():
            X = Spread.of(client, X, y, weights, mask, groups)
        if not isinstance(X, Spread):
            weights, groups = weights_like(weights, X, y), weights_like(groups, X, y)
            return *self._training_data(X, y, mask), weights, groups
        self._training_data(pd.DataFrame(np.zeros((len(X.extremes), X.n_features)), None, X.feature_names), X.extremes)
        return X, X.extremes, None, None

    def _solved(
        self,
        X: Matrix | Spread,
        grades: Grades,
        sample_weight: ArrayLike | None,
        values: Sequence[float],
        start: np.ndarray | None = None,
    ) -> Iterator[tuple[Solution, Predictor]]:
        for value in values:
            check_positive(self.path_parameter, value)
        (seed,) = draw_seeds(0 if self.random_state is None else self.random_state, 1)
        problem, predictor = self._pose(X, grades, sample_weight, seed)
        problem.design.column_names = list(getattr(self, "feature_names_in_", ()))
        if problem.n_constraints == 0:
            warnings.warn("There is nothing to learn: no two labels of any row form a pair with a cost.", stacklevel=4)
        if start is not None and len(start) != problem.n_weights:
            raise ValueError(
                f"A warm start needs the same features and labels: it has {len(start):,} weights, and this problem "
                f"has {problem.n_weights:,}."
            )
        options = {"max_iter": self.max_iter, "n_jobs": self.n_jobs, "random_state": seed, "start": start}
        try:
            for solution in iterate_path(problem, values, self.solver, self.tol, **options):
                yield solution, predictor(solution.w)
        except KeyboardInterrupt as stop:
            if self.warm_start and (reached := vars(stop).pop("solution", None)) and reached.history:
                vars(stop)["fitted"] = vars(copy.copy(self)._keep(reached, predictor(reached.w)))
            raise

    def _keep(self, solution: Solution, predictor: Predictor) -> Self:
        self.predictor_ = predictor
        self.w_, self.objective_, self.lower_bound_ = solution.w, solution.objective, solution.lower_bound
        self.gap_, self.converged_, self.n_iter_ = solution.gap, solution.converged, solution.n_iter
        self.solver_, self.history_ = solution.solver, solution.history
        return self

    @all_or_nothing
    def fit(
        self, X: MatrixLike, y: GradesLike, sample_weight: ArrayLike | None = None, mask: ArrayLike | None = None
    ) -> Self:
        """Fit to grades y. `mask` is true where a label is unknown."""
        start = getattr(self, "w_", None) if self.warm_start else None
        features, grades, weights, _ = self._prepared(X, y, sample_weight, mask, None)
        return self._keep(*next(self._solved(features, grades, weights, [getattr(self, self.path_parameter)], start)))

    def score_path(
        self,
        X: MatrixLike,
        y: GradesLike,
        X_new: MatrixLike,
        values: Sequence[float],
        sample_weight: ArrayLike | None = None,
    ) -> Iterator[np.ndarray]:
        """Yield the scores of `X_new` for each of `values` of `path_parameter`, warm-starting each fit."""
        model, weights = copy.copy(self), weights_like(sample_weight, X, y)  # a fitted self stays as it is
        X, grades = model._training_data(X, y)
        X_new, embedded = model._new_features(X_new), None
        for _, predictor in model._solved(X, grades, weights, values):
            embedded = predictor.embed(X_new) if embedded is None else embedded
            yield predictor(X_new, embedded)  # type: ignore[arg-type]  # each predictor takes its own kind

    @partitionwise
    def decision_function(self, X: MatrixLike) -> np.ndarray:
        """n × q scores: each label's output minus the threshold's."""
        X = self._new_features(X)
        return self.predictor_(X)

    def _linear_predictor(self) -> LinearPredictor:
        if not isinstance(self.predictor_, LinearPredictor):
            raise AttributeError("Only a linear model has coef_ and intercept_.")
        return self.predictor_

    @property
    def scorer_(self) -> Predictor:
        """Another name for `predictor_`."""
        return self.predictor_

    @scorer_.setter
    def scorer_(self, predictor: Predictor) -> None:
        self.predictor_ = predictor

    def __setstate__(self, state: dict[str, object]) -> None:
        """A pickle from an earlier release lacks the newer parameters, and has the predictor as `scorer_`."""
        declared = inspect.signature(type(self).__init__).parameters.values()
        defaults = {each.name: each.default for each in declared if each.default is not each.empty}
        super().__setstate__(defaults | {"predictor_" if name == "scorer_" else name: v for name, v in state.items()})

    @property
    def coef_(self) -> np.ndarray:
        """q × d weights of a linear model's scores."""
        return self._linear_predictor().coef

    @property
    def intercept_(self) -> np.ndarray:
        return self._linear_predictor().intercept
