"""The frame of the baselines that are built from other learners."""

from typing import Self

import numpy as np

from prompt_opt.common.binary import CERTAIN
from prompt_opt.common.estimator import atomic_fit, readable_by
from prompt_opt.common.matrices import compact, dense, is_sparse
from prompt_opt.common.types import Matrix, MatrixLike
from prompt_opt.common.workers import blas_threads
from prompt_opt.models.base import LabelRanker
from prompt_opt.targets import GradesLike, as_relevance


def constant_scores(grades: np.ndarray) -> np.ndarray:
    """−CERTAIN for a label that is never relevant, +CERTAIN for one that always is, and 0 for the others."""
    seen = (grades > 0).any(axis=0)
    missed = (grades == 0).any(axis=0)
    return CERTAIN * np.where(seen, ~missed, -1)


class Baseline(LabelRanker):
    """Subclasses write `_fit` and `_scores`. A label that is constant in training ranks first or last."""

    def _fit(self, X: Matrix, relevant: np.ndarray, grades: np.ndarray) -> None:
        raise NotImplementedError

    def _scores(self, X: Matrix) -> np.ndarray:
        raise NotImplementedError

    @atomic_fit
    def fit(self, X: MatrixLike, y: GradesLike) -> Self:
        rows = self._training_data(X, y).only
        X = readable_by(getattr(self, "estimator", None), compact(rows.X))
        self.constant_ = constant_scores(rows.grades.values)
        self.sparse_ = is_sparse(X)
        self._fit(X, as_relevance(rows.grades), rows.grades.values)
        return self

    def _raw_scores(self, X: MatrixLike, offset: np.ndarray | None) -> np.ndarray:
        X = self._new_features(X)
        X = compact(X) if self.sparse_ else dense(X)
        with blas_threads(1):
            return np.where(self.constant_, self.constant_, self._scores(X))
